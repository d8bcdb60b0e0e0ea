//! One row's posterior, on nodes of its own.

use std::f64::consts::TAU;

use faer::{ColRef, Mat, MatRef};

use super::hermite::{Ladder, Rule};
use crate::families::Family;
use crate::marginal::latent::Bumps;
use crate::marginal::patterns::Patterns;
use crate::numerics::linalg::{self, Cholesky};

/// Newton's method has found the mode when it could gain less than this in log density.
const AT_MODE: f64 = 1e-9;
const MOST_STEPS: usize = 100;

/// A model, and the patterns whose likelihoods it is to integrate.
#[derive(Clone, Copy)]
pub(crate) struct Integrand<'a> {
    pub family: Family,
    pub patterns: &'a Patterns,
    /// Each column's intercept and k slopes in turn.
    pub coefficients: &'a [f64],
    /// `None` for the normal latent.
    pub bumps: Option<&'a Bumps>,
}

/// The Gaussian that matches a row's posterior under a normal latent, at its mode.
pub(super) struct Placement {
    mode: Vec<f64>,
    /// T, k × k: a node is the mode plus zT.
    spread: Mat<f64>,
    log_determinant: f64,
}

/// One row's posterior on Q nodes.
pub(super) struct RowPosterior {
    /// Q × (k + 1): a column of ones, then the nodes.
    pub design: Mat<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    /// Q × d: the slope of each cell's loss, which is its mean less its value.
    pub slopes: Mat<f64>,
    pub curvatures: Mat<f64>,
    /// Q × M: each bump's density over the mixture's.
    pub ratios: Mat<f64>,
    /// Less that of a perfect fit of every cell.
    pub log_likelihood: f64,
}

impl Integrand<'_> {
    /// k + 1
    pub(super) fn width(&self) -> usize {
        self.coefficients.len() / self.patterns.columns()
    }

    /// The observed cells of pattern `p`, with their columns' coefficients.
    fn cells(&self, p: usize) -> impl Iterator<Item = (f64, &[f64])> {
        let cells =
            self.patterns.values.col_as_slice(p).iter().zip(self.coefficients.chunks(self.width()));
        cells
            .zip(0..)
            .filter(move |(_, j)| self.patterns.exposure(*j, p) > 0.0)
            .map(|((&y, column), _)| (y, column))
    }

    /// Minus the log posterior at `u`, with its gradient and the lower triangle of its Hessian.
    ///
    /// With `at_guesses`, each cell's loss is expanded about its own guess, which makes one Newton step a good start.
    fn expand(&self, p: usize, u: &[f64], at_guesses: bool) -> (f64, Mat<f64>, Mat<f64>) {
        let (k, offset) = (u.len(), self.patterns.offset(p));
        let mut cost = 0.5 * u.iter().map(|u| u * u).sum::<f64>();
        let (mut gradient, mut hessian) =
            (Mat::from_fn(k, 1, |a, _| u[a]), Mat::<f64>::identity(k, k));
        for (y, column) in self.cells(p) {
            let v = &column[1..];
            let x = offset + column[0] + v.iter().zip(u).map(|(v, u)| v * u).sum::<f64>();
            let about = if at_guesses { self.family.link(y + 0.5) } else { x };
            let cell = self.family.at_one(y, about);
            cost += cell.loss;
            for a in 0..k {
                gradient[(a, 0)] += (cell.slope + cell.curvature * (x - about)) * v[a];
                (0..=a).for_each(|b| hessian[(a, b)] += cell.curvature * v[a] * v[b]);
            }
        }
        (cost, gradient, hessian)
    }

    /// The mode of pattern `p` by Newton's method, which needs no earlier result.
    pub(super) fn placement(&self, p: usize) -> Placement {
        let k = self.width() - 1;
        let mut mode = vec![0.0; k];
        let (mut cost, mut gradient, mut hessian) =
            self.expand(p, &mode, self.family.is_log_linear());
        if self.family.is_log_linear() {
            cost = f64::INFINITY;
        }
        let mut spread = Mat::<f64>::identity(k, k);
        let mut log_determinant = 0.0;
        for _ in 0..MOST_STEPS {
            let Some(factor) = Cholesky::new(hessian.clone()) else { break };
            spread = Mat::identity(k, k);
            factor.forward(spread.as_mut());
            log_determinant = -0.5 * factor.pivots().map(f64::ln).sum::<f64>();
            factor.forward(gradient.as_mut());
            if cost.is_finite() && gradient.squared_norm_l2() < AT_MODE {
                break;
            }
            factor.backward(gradient.as_mut());
            let trial = |halvings: i32| {
                let u: Vec<f64> =
                    (0..k).map(|a| mode[a] - 0.5_f64.powi(halvings) * gradient[(a, 0)]).collect();
                (self.expand(p, &u, false), u)
            };
            let Some(better) = (0..30).map(trial).find(|((lower, ..), _)| *lower < cost) else {
                break;
            };
            ((cost, gradient, hessian), mode) = better;
        }
        Placement { mode, spread, log_determinant }
    }

    /// The posterior of pattern `p` on `rule`, placed by `placement`.
    pub(super) fn posterior(&self, p: usize, placement: &Placement, rule: &Rule) -> RowPosterior {
        let ((size, k), d) = (rule.nodes.shape(), self.patterns.columns());
        let mut design =
            Mat::from_fn(size, k + 1, |_, c| if c == 0 { 1.0 } else { placement.mode[c - 1] });
        linalg::multiply_add(
            design.subcols_mut(1, k),
            1.0,
            rule.nodes.as_ref(),
            placement.spread.as_ref(),
        );
        let nodes = design.subcols(1, k);

        let mut losses: Vec<f64> =
            rule.log_weights.iter().map(|log| -log - placement.log_determinant).collect();
        let mut ratios =
            self.bumps.map_or_else(|| Mat::zeros(size, 0), |bumps| bumps.densities(nodes));
        for (q, loss) in losses.iter_mut().enumerate() {
            let Some(Bumps { roots, .. }) = self.bumps else {
                *loss +=
                    0.5 * (nodes.row(q).iter().map(|u| u * u).sum::<f64>() + k as f64 * TAU.ln());
                continue;
            };
            let density: f64 =
                ratios.row(q).iter().zip(roots).map(|(bump, root)| bump * root * root).sum();
            ratios.row_mut(q).iter_mut().for_each(|bump| *bump /= density);
            *loss -= density.ln();
        }

        let (mut slopes, mut curvatures) =
            (Mat::full(size, d, self.patterns.offset(p)), Mat::zeros(size, d));
        let coefficients = MatRef::from_column_major_slice(self.coefficients, k + 1, d);
        linalg::multiply_add(slopes.as_mut(), 1.0, design.as_ref(), coefficients);
        for j in 0..d {
            let cell =
                (self.patterns.values[(j, p)], f64::from(self.patterns.exposure(j, p) > 0.0));
            self.family.at_nodes(
                cell,
                slopes.col_as_slice_mut(j),
                &mut losses,
                curvatures.col_as_slice_mut(j),
            );
        }
        let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
        // A node too unlikely to count can have a slope large enough to count all the same.
        let weight = |loss: &f64| if loss - least > 300.0 { 0.0 } else { (least - loss).exp() };
        let mut weights: Vec<f64> = losses.iter().map(weight).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        RowPosterior {
            design,
            weights,
            slopes,
            curvatures,
            ratios,
            log_likelihood: total.ln() - least,
        }
    }

    /// From `level` up, the first that the next confirms within `accuracy`, their gap, and the posterior on that next.
    pub(super) fn confirmed(
        &self,
        p: usize,
        ladder: &Ladder,
        mut level: usize,
        accuracy: f64,
    ) -> (usize, f64, RowPosterior) {
        let placement = self.placement(p);
        let mut rough = self.posterior(p, &placement, ladder.rule(level)).log_likelihood;
        loop {
            let fine = self.posterior(p, &placement, ladder.rule(level + 1));
            let gap = (fine.log_likelihood - rough).abs();
            if gap <= accuracy || level >= ladder.top() {
                return (level, gap, fine);
            }
            (level, rough) = (level + 1, fine.log_likelihood);
        }
    }
}

impl RowPosterior {
    /// The posterior means of the columns of the Q × m `functions`.
    pub(super) fn means(&self, functions: MatRef<'_, f64>) -> Vec<f64> {
        let weights = ColRef::from_slice(&self.weights).as_mat();
        linalg::product(functions.transpose(), weights).col_as_slice(0).to_vec()
    }
}
