//! The objective on a grid and its gradient, from the expected sufficient statistics of the E-step.
//!
//! The grid has Q nodes u in k dimensions, and there are d columns. A cell's *exposure* is the exponential
//! of its row's offset, or 0 if it is missing. A learned latent is a mixture, whose parameters are the
//! square roots of its components' weights.

use faer::{ColRef, Mat};

use super::posterior::{GridPosterior, PosteriorBlock};
use crate::core::{Context, Result, Work};
use crate::likelihood::Family;
use crate::marginal::latent::GridPrior;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::Patterns;
use crate::marginal::problem::slope_limit_penalty;
use crate::numerics::linalg;

/// The step of the finite differences of the gradient. Natural parameters have no units.
const DIFFERENCE_STEP: f64 = 1e-6;

/// The E-step runs in at most this many parallel parts, each with sums of its own.
const MAX_PARTS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct GridLikelihood<'a> {
    pub family: Family,
    pub patterns: &'a Patterns,
    pub layout: ParameterLayout,
    pub prior: &'a GridPrior,
    pub context: &'a Context,
}

/// Means over the rows of posterior expectations.
pub(super) struct Expectations {
    log_likelihood: f64,
    /// (k + 1) × d: the mean of y (1, u) for each column.
    statistics: Mat<f64>,
    /// For each of the Q nodes: the mean posterior probability, then its product with each row of the exposures.
    masses: Mat<f64>,
}

impl Expectations {
    /// For each node, the mean of its posterior probability times the exposure of column `j`.
    pub(super) fn exposure_masses(&self, patterns: &Patterns, j: usize) -> &[f64] {
        self.masses.col_as_slice(1 + patterns.exposure_row(j))
    }
}

impl<'a> GridLikelihood<'a> {
    /// The posterior at `point`, and the prior weights of the nodes.
    pub(super) fn posterior(&self, point: &'a [f64]) -> (GridPosterior<'a>, Vec<f64>) {
        let weights = self.prior.weights(self.layout.latent(point));
        let coefficients = self.layout.coefficients(point);
        (
            GridPosterior::new(
                self.family,
                coefficients,
                self.prior.nodes(),
                &weights,
                self.patterns,
            ),
            weights,
        )
    }

    /// The E-step: the means over the rows of the log-likelihood, of each cell times the posterior mean of
    /// (1, u), and of the nodes' posterior probabilities, alone and times the exposures.
    pub(super) fn expectations(&self, posterior: &GridPosterior<'_>) -> Expectations {
        let Patterns { values, exposures, proportions, .. } = self.patterns;
        let nodes = posterior.design.nrows();
        let mass_columns = 1 + exposures.nrows();
        let empty = || Expectations {
            log_likelihood: 0.0,
            statistics: Mat::zeros(self.layout.block_size(), self.layout.columns),
            masses: Mat::zeros(nodes, mass_columns),
        };
        let add = |sums: &mut Expectations, block: &PosteriorBlock<'_>| {
            let first = block.patterns.start;
            let count = block.patterns.len();
            let proportions = &proportions[block.patterns.clone()];
            sums.log_likelihood +=
                proportions.iter().zip(block.log_likelihoods).map(|(w, l)| w * l).sum::<f64>();
            let weighted_means = linalg::scale_columns(block.design_means, proportions);
            let observed = values.subcols(first, count).transpose();
            linalg::multiply_add(sums.statistics.as_mut(), 1.0, weighted_means.as_ref(), observed);
            let weighted_exposures = Mat::from_fn(count, mass_columns, |i, e| {
                proportions[i] * if e == 0 { 1.0 } else { exposures[(e - 1, first + i)] }
            });
            linalg::multiply_add(
                sums.masses.as_mut(),
                1.0,
                block.weights,
                weighted_exposures.as_ref(),
            );
        };
        self.context.count(Work::flops(2 * nodes * mass_columns), self.patterns.len());
        let parts = posterior.fold(self.context, MAX_PARTS, empty, add);
        let total = parts.into_iter().reduce(|mut total, part| {
            total.log_likelihood += part.log_likelihood;
            total.statistics += part.statistics;
            total.masses += part.masses;
            total
        });
        total.unwrap_or_else(empty)
    }

    /// For each component m of a learned latent, the mean over the rows of p(row | component m) / p(row),
    /// given the nodes' prior `weights`. At a minimum it is 1 where the component has weight, and at most 1
    /// elsewhere. The list is empty for a fixed latent.
    pub(super) fn likelihood_ratios(&self, expected: &Expectations, weights: &[f64]) -> Vec<f64> {
        let GridPrior::Mixture { components, .. } = self.prior else { return Vec::new() };
        let by_node: Vec<f64> = expected
            .masses
            .col(0)
            .iter()
            .zip(weights)
            .map(|(mass, weight)| mass / weight)
            .collect();
        let ratios = linalg::product(components.transpose(), ColRef::from_slice(&by_node).as_mat());
        ratios.col_as_slice(0).to_vec()
    }

    /// Minus the mean log-likelihood at `point`, plus the penalty on slopes beyond their limit, plus for a
    /// mixture the sum of its weights less 1. The prior on the slopes is left out. Writes the `gradient`.
    pub(super) fn objective(&self, point: &'a [f64], gradient: &mut [f64]) -> f64 {
        let (posterior, weights) = self.posterior(point);
        let expected = self.expectations(&posterior);

        // By Fisher's identity the gradient is the mean of (fitted − observed) × (1, u).
        let GridPosterior { design, means: mut fitted, .. } = posterior;
        for j in 0..fitted.ncols() {
            let masses = expected.exposure_masses(self.patterns, j);
            fitted
                .col_as_slice_mut(j)
                .iter_mut()
                .zip(masses)
                .for_each(|(mean, mass)| *mean *= mass);
        }
        let by_coefficient =
            linalg::product(design.transpose(), fitted.as_ref()) - &expected.statistics;
        self.layout.coefficients_mut(gradient).copy_from(by_coefficient);
        let mut objective =
            slope_limit_penalty(self.layout, point, gradient) - expected.log_likelihood;

        let roots = self.layout.latent(point);
        if !roots.is_empty() {
            objective += roots.iter().map(|root| root * root).sum::<f64>() - 1.0;
            let by_root = &mut gradient[self.layout.latent_start()..];
            for (m, ratio) in self.likelihood_ratios(&expected, &weights).into_iter().enumerate() {
                by_root[m] = 2.0 * roots[m] * (1.0 - ratio);
            }
        }
        objective
    }

    /// A row's mean observed information at `point`, by finite differences of the gradient.
    pub(crate) fn observed_information(&self, point: &[f64]) -> Result<Mat<f64>> {
        let count = point.len();
        let gradient_after = |r: usize, step: f64| -> Result<Vec<f64>> {
            self.context.checkpoint(0, 0)?;
            let mut moved = point.to_vec();
            moved[r] += step;
            let mut gradient = vec![0.0; count];
            self.objective(&moved, &mut gradient);
            Ok(gradient)
        };
        let here = gradient_after(0, 0.0)?;
        let moved =
            (0..count).map(|r| gradient_after(r, DIFFERENCE_STEP)).collect::<Result<Vec<_>>>()?;
        Ok(Mat::from_fn(count, count, |r, s| {
            (moved[r][s] - here[s] + moved[s][r] - here[r]) / (2.0 * DIFFERENCE_STEP)
        }))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::marginal::latent::{Grid, Sieve};
    use crate::marginal::problem::SLOPE_LIMIT;
    use crate::numerics::minimise;
    use crate::simd;

    const ROWS: usize = 300;
    const LAYOUT: ParameterLayout = ParameterLayout { columns: 5, rank: 2, auxiliary_count: 0 };

    /// Runs `check` on the likelihood, a point, the cells and the offsets of every family and latent, with and without missing cells.
    fn on_each_model(check: impl Fn(GridLikelihood<'_>, &[f64], &Mat<f64>, &[f64])) {
        let context = &Context::default().with_threads(1);
        let mut rng = context.rng(0);
        let sieve = Sieve::for_rows(100, 2);
        for case in 0..8 {
            let (family, largest) = [(Family::Bernoulli, 1), (Family::Poisson, 3)][case % 2];
            let has_missing = case & 2 > 0;
            let sieve = (case & 4 > 0).then_some(&sieve);
            let y = Mat::from_fn(ROWS, 5, |i, j| {
                if has_missing && (i + j) % 7 == 0 {
                    f64::NAN
                } else {
                    f64::from(rng.random_range(0..=largest))
                }
            });
            let offsets: Vec<f64> =
                (0..ROWS as i32).map(|i| 0.3 * f64::from(i % largest)).collect();
            let patterns = &Patterns::new(Some(family), y.as_ref(), Some(&offsets), context);
            let prior = &GridPrior::new(Grid::for_normal(2).unwrap(), sieve);
            let mut point: Vec<f64> = (0..15).map(|_| rng.random_range(-0.7..0.7)).collect();
            if family == Family::Bernoulli {
                point[1] = SLOPE_LIMIT + 3.0;
            }
            point.extend(sieve.map_or(Vec::new(), Sieve::normal_roots));
            check(
                GridLikelihood { family, patterns, layout: LAYOUT, prior, context },
                &point,
                &y,
                &offsets,
            );
        }
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        on_each_model(|likelihood, point, _, _| {
            let error = minimise::gradient_error(point, &mut |x, gradient| {
                likelihood.objective(x, gradient)
            });
            assert!(error < 1e-6, "{error}");
        });
    }

    #[test]
    fn every_instruction_set_matches_a_sum_over_rows_nodes_and_cells() {
        on_each_model(|likelihood, point, y, offsets| {
            let nodes = likelihood.prior.nodes();
            let weights = likelihood.prior.weights(&point[15..]);
            let probability = |i: usize, j: usize, q: usize| {
                let signal = point[3 * j + 1] * nodes[(q, 0)] + point[3 * j + 2] * nodes[(q, 1)];
                let rate = (offsets[i] + point[3 * j] + signal).exp();
                match (likelihood.family, y[(i, j)]) {
                    (_, cell) if cell.is_nan() => 1.0,
                    (Family::Bernoulli, cell) => rate.powf(cell) / (1.0 + rate),
                    (_, cell) => rate.powf(cell) / rate.exp() / [1.0, 1.0, 2.0, 6.0][cell as usize],
                }
            };
            let joint =
                |i, q: usize| weights[q] * (0..5).map(|j| probability(i, j, q)).product::<f64>();
            let log_likelihood = |i| (0..weights.len()).map(|q| joint(i, q)).sum::<f64>().ln();
            let reference = (0..ROWS).map(log_likelihood).sum::<f64>() / ROWS as f64;
            simd::on_each_arch(|| {
                let expected = likelihood.expectations(&likelihood.posterior(point).0);
                assert!((expected.log_likelihood - reference).abs() < 1e-12);
            });
        });
    }
}
