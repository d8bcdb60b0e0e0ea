//! The objective for each row, and its gradient.
//!
//! The parameters are each column's intercept and k slopes in turn, then one number aₘ for each bump,
//! whose weight is aₘ². Squares let a weight reach 0 at a regular minimum, where a softmax would run
//! off. The weights are not normalised: the cost has Σ aₘ² − 1 added, which makes them sum to 1 at
//! every minimum.

use faer::{ColRef, Mat, MatRef};

use super::posterior::{Posterior, PosteriorBlock};
use crate::core::{Context, Result, Work};
use crate::likelihood::Family;
use crate::marginal::coefficients::wall;
use crate::marginal::latent::{NodeWeights, Quadrature};
use crate::marginal::patterns::Patterns;
use crate::numerics::linalg;

/// The step of the differences of the gradient. Natural parameters have no units.
const STEP: f64 = 1e-6;

#[derive(Clone, Copy)]
pub(crate) struct Likelihood<'a> {
    pub family: Family,
    pub patterns: &'a Patterns,
    pub quadrature: &'a Quadrature,
    pub context: &'a Context,
}

/// Sums over the patterns' posteriors, weighted by their shares.
pub(super) struct Expectations {
    log_likelihood: f64,
    /// (k + 1) × d: the mean of y (1, u).
    statistics: Mat<f64>,
    /// Q rows: the share of the rows at a node, then that times each row of the exposures.
    pub masses: Mat<f64>,
}

impl<'a> Likelihood<'a> {
    /// k + 1
    pub(super) fn width(&self) -> usize {
        self.quadrature.nodes.ncols() + 1
    }

    /// How many of the parameters are intercepts and slopes.
    pub(super) fn coefficients(&self) -> usize {
        self.width() * self.patterns.columns()
    }

    /// The posterior at `point`, and the nodes' prior weights.
    pub(super) fn posterior(&self, point: &'a [f64]) -> (Posterior<'a>, Vec<f64>) {
        let (coefficients, roots) = point.split_at(self.coefficients());
        let coefficients =
            MatRef::from_column_major_slice(coefficients, self.width(), self.patterns.columns());
        let weights = self.quadrature.weights(roots);
        let prior = (self.quadrature.nodes.as_ref(), weights.as_slice());
        (Posterior::new(self.family, coefficients, prior, self.patterns), weights)
    }

    pub(super) fn expected(&self, posterior: &Posterior<'_>) -> Expectations {
        let Patterns { values, exposures, shares, .. } = self.patterns;
        let empty = || Expectations {
            log_likelihood: 0.0,
            statistics: Mat::zeros(self.width(), values.nrows()),
            masses: Mat::zeros(posterior.design.nrows(), 1 + exposures.nrows()),
        };
        let add = |sums: &mut Expectations, block: &PosteriorBlock<'_>| {
            let (first, count) = (block.patterns.start, block.patterns.len());
            let shares = &shares[block.patterns.clone()];
            sums.log_likelihood +=
                shares.iter().zip(block.log_likelihoods).map(|(s, l)| s * l).sum::<f64>();
            let centres = linalg::scale_columns(block.centres, shares);
            let observed = values.subcols(first, count).transpose();
            linalg::multiply_add(sums.statistics.as_mut(), 1.0, centres.as_ref(), observed);
            let loads = Mat::from_fn(count, 1 + exposures.nrows(), |i, e| {
                shares[i] * if e == 0 { 1.0 } else { exposures[(e - 1, first + i)] }
            });
            linalg::multiply_add(sums.masses.as_mut(), 1.0, block.weights, loads.as_ref());
        };
        let loads = posterior.design.nrows() * (1 + exposures.nrows());
        self.context.count(Work::flops(2 * loads), self.patterns.len());
        let parts = posterior.fold(self.context, 16, empty, add);
        let total = parts.into_iter().reduce(|mut total, part| {
            total.log_likelihood += part.log_likelihood;
            total.statistics += part.statistics;
            total.masses += part.masses;
            total
        });
        total.unwrap_or_else(empty)
    }

    /// For each bump, the mean over the rows of its likelihood over the mixture's.
    /// At a minimum it is 1 where the bump has weight, and less elsewhere.
    pub(super) fn pulls(&self, expected: &Expectations, weights: &[f64]) -> Vec<f64> {
        let NodeWeights::Mixture(bumps) = &self.quadrature.shape else { return Vec::new() };
        let ratios: Vec<f64> = expected
            .masses
            .col(0)
            .iter()
            .zip(weights)
            .map(|(mass, weight)| mass / weight)
            .collect();
        let pulls = linalg::product(bumps.transpose(), ColRef::from_slice(&ratios).as_mat());
        pulls.col_as_slice(0).to_vec()
    }

    /// Minus the mean log-likelihood at `point`, with the wall and the weights' term.
    pub(super) fn cost(&self, point: &'a [f64], gradient: &mut [f64]) -> f64 {
        let (posterior, weights) = self.posterior(point);
        let expected = self.expected(&posterior);
        let (coefficients, roots) = point.split_at(self.coefficients());
        let (by_coefficient, by_root) = gradient.split_at_mut(coefficients.len());
        let mut cost = -expected.log_likelihood;

        let Posterior { design, means: mut fitted, .. } = posterior;
        for j in 0..fitted.ncols() {
            let masses = expected.masses.col_as_slice(1 + self.patterns.exposure_row(j));
            fitted
                .col_as_slice_mut(j)
                .iter_mut()
                .zip(masses)
                .for_each(|(mean, mass)| *mean *= mass);
        }
        let excess = linalg::product(design.transpose(), fitted.as_ref()) - &expected.statistics;
        by_coefficient
            .iter_mut()
            .zip(excess.col_iter().flat_map(|column| column.iter()))
            .for_each(|(slope, excess)| *slope = *excess);
        cost += wall(coefficients, self.width(), by_coefficient);

        if !roots.is_empty() {
            cost += roots.iter().map(|root| root * root).sum::<f64>() - 1.0;
            let pulls = self.pulls(&expected, &weights);
            for ((slope, root), pull) in by_root.iter_mut().zip(roots).zip(pulls) {
                *slope = 2.0 * root * (1.0 - pull);
            }
        }
        cost
    }

    /// A row's mean information at `point`, by differences of the gradient.
    pub(crate) fn information(&self, point: &[f64]) -> Result<Mat<f64>> {
        let count = point.len();
        let gradient = |shifted: Option<usize>| {
            self.context.checkpoint(0, 0)?;
            let (mut moved, mut gradient) = (point.to_vec(), vec![0.0; count]);
            shifted.into_iter().for_each(|r| moved[r] += STEP);
            self.cost(&moved, &mut gradient);
            Ok(gradient)
        };
        let (here, moved) =
            (gradient(None)?, (0..count).map(|r| gradient(Some(r))).collect::<Result<Vec<_>>>()?);
        Ok(Mat::from_fn(count, count, |r, s| {
            (moved[r][s] - here[s] + moved[s][r] - here[r]) / (2.0 * STEP)
        }))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::marginal::coefficients::SLOPE_LIMIT;
    use crate::marginal::latent::{Grid, Sieve};
    use crate::numerics::minimise;
    use crate::simd;

    /// Runs `check` on every family and latent, with and without missing cells and offsets.
    fn on_each_model(check: impl Fn(Likelihood<'_>, &[f64], &Mat<f64>, &[f64])) {
        let context = Context::default().with_threads(1);
        let mut rng = context.rng(0);
        let sieve = Sieve::for_rows(100, 2);
        for case in 0..8 {
            let (family, most) = [(Family::Bernoulli, 1), (Family::Poisson, 3)][case % 2];
            let (holed, sieve) = (case & 2 > 0, (case & 4 > 0).then_some(&sieve));
            let y = Mat::from_fn(300, 5, |i, j| match holed && (i + j) % 7 == 0 {
                true => f64::NAN,
                false => f64::from(rng.random_range(0..=most)),
            });
            let offsets: Vec<f64> = (0..300).map(|i| 0.3 * f64::from(i % most)).collect();
            let patterns = Patterns::new(Some(family), y.as_ref(), Some(&offsets));
            let quadrature = Quadrature::on(Grid::for_normal(2), sieve);
            let mut point: Vec<f64> = (0..15).map(|_| rng.random_range(-0.7..0.7)).collect();
            if family == Family::Bernoulli {
                point[1] = SLOPE_LIMIT + 3.0;
            }
            point.extend(sieve.map_or(Vec::new(), Sieve::normal_roots));
            let likelihood = Likelihood {
                family,
                patterns: &patterns,
                quadrature: &quadrature,
                context: &context,
            };
            check(likelihood, &point, &y, &offsets);
        }
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        on_each_model(|likelihood, point, _, _| {
            let error = minimise::gradient_error(point, &mut |x, slope| likelihood.cost(x, slope));
            assert!(error < 1e-6, "{error}");
        });
    }

    #[test]
    fn every_instruction_set_matches_a_sum_over_rows_nodes_and_cells() {
        on_each_model(|likelihood, point, y, offsets| {
            let nodes = &likelihood.quadrature.nodes;
            let weights = likelihood.quadrature.weights(&point[15..]);
            let chance = |i: usize, j: usize, q: usize| {
                let slopes = point[3 * j + 1] * nodes[(q, 0)] + point[3 * j + 2] * nodes[(q, 1)];
                let rate = (offsets[i] + point[3 * j] + slopes).exp();
                match (likelihood.family, y[(i, j)]) {
                    (_, cell) if cell.is_nan() => 1.0,
                    (Family::Bernoulli, cell) => rate.powf(cell) / (1.0 + rate),
                    (_, cell) => rate.powf(cell) / rate.exp() / [1.0, 1.0, 2.0, 6.0][cell as usize],
                }
            };
            let at_node =
                |i, q: usize| weights[q] * (0..5).map(|j| chance(i, j, q)).product::<f64>();
            let of_row = |i| (0..weights.len()).map(|q| at_node(i, q)).sum::<f64>().ln();
            let plain = (0..300).map(of_row).sum::<f64>() / 300.0;
            simd::on_each_arch(|| {
                let expected = likelihood.expected(&likelihood.posterior(point).0);
                assert!((expected.log_likelihood - plain).abs() < 1e-12);
            });
        });
    }
}
