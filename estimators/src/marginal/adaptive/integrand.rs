//! The joint density of a row and its latent, and the search for its mode in the latent.
//!
//! A *pattern* is a distinct row, and there are P of them. A cell's *loss* is minus its log-likelihood
//! given the latent. Its *surrogate loss* is the same where that is smooth and convex, and otherwise a
//! similar function that is.

use std::sync::OnceLock;

use faer::Mat;

use super::affine_map::AffineMap;
use super::exponential_row::{ExponentialRow, PackedCoefficients};
use crate::core::{Error, Result};
use crate::likelihood::CellLikelihood;
use crate::marginal::columns::{Column, Columns};
use crate::marginal::latent::LatentDensity;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::Patterns;
use crate::marginal::problem::Problem;
use crate::numerics::linalg::solve_small;

/// Newton's method has found the mode when the squared length of its step, in posterior deviations, is below this.
const MODE_TOLERANCE: f64 = 1e-7;

/// The tolerance of the first Newton step for randomised Sobol nodes, which need not be centred exactly.
const LOOSE_MODE_TOLERANCE: f64 = 1.0;

const MAX_NEWTON_STEPS: usize = 100;
const MAX_HALVINGS: u32 = 30;

/// A model at given parameters, and the patterns whose likelihoods it is to integrate.
pub(crate) struct Integrand<'a> {
    pub columns: &'a Columns,
    pub patterns: &'a Patterns,
    pub layout: ParameterLayout,
    /// Only the columns' parameters are read from it.
    pub point: &'a [f64],
    pub likelihoods: Vec<Box<dyn CellLikelihood>>,
    pub latent: LatentDensity,
    /// The coefficients of columns that share an exponential family, packed when first needed.
    pub packed: OnceLock<Option<PackedCoefficients>>,
}

/// An observed cell of a pattern.
pub(super) struct Cell {
    pub column: usize,
    pub value: f64,
    /// What the row adds to the cell's predictor.
    pub offset: f64,
}

impl<'a> Integrand<'a> {
    /// The integrand of `problem` at `point`.
    pub(crate) fn at(problem: &Problem<'a>, point: &'a [f64]) -> Result<Self> {
        let Problem { columns, patterns, layout, .. } = *problem;
        let likelihoods = columns
            .likelihoods(layout.auxiliary(point))
            .ok_or_else(|| Error::numerical("the thresholds of a column are out of order"))?;
        let latent = problem.latent.density(layout.latent(point));
        Ok(Self { columns, patterns, layout, point, likelihoods, latent, packed: OnceLock::new() })
    }

    /// The number of parameters, with those of the latent.
    pub(super) fn parameter_count(&self) -> usize {
        self.layout.latent_start() + self.latent.parameter_count()
    }

    /// The observed cells of pattern `p`.
    pub(super) fn cells(&self, p: usize) -> impl Iterator<Item = Cell> {
        let offset = self.patterns.offset(p);
        let values = self.patterns.values.col_as_slice(p).iter().enumerate();
        values.filter(move |&(j, _)| self.patterns.is_observed(j, p)).map(
            move |(column, &value)| {
                let has_offset = offset != 0.0 && self.columns[column].takes_offsets();
                Cell { column, value, offset: if has_offset { offset } else { 0.0 } }
            },
        )
    }

    /// The P × k posterior modes under a normal latent.
    pub(crate) fn posterior_modes(&self) -> Mat<f64> {
        let mode = |p: usize| self.laplace_approximation(p, None, false).centre;
        let modes: Vec<Vec<f64>> = (0..self.patterns.len()).map(mode).collect();
        Mat::from_fn(modes.len(), self.layout.rank, |p, a| modes[p][a])
    }

    /// The map from N(0, I) to the Laplace approximation of pattern `p`'s posterior, under a normal latent
    /// and the surrogate losses.
    ///
    /// Newton's method with step halving begins at `start`, or at 0 if that is `None`. If `is_loose`, it
    /// ends after the first step when that step's squared Newton decrement is below
    /// [`LOOSE_MODE_TOLERANCE`].
    pub(super) fn laplace_approximation(
        &self,
        p: usize,
        start: Option<&[f64]>,
        is_loose: bool,
    ) -> AffineMap {
        let k = self.layout.rank;
        let mut mode = start.map_or_else(|| vec![0.0; k], <[f64]>::to_vec);
        let mut gradient = vec![0.0; k];
        let mut hessian = vec![0.0; k * k];
        let mut step = vec![0.0; k];
        let mut trial = vec![0.0; k];
        let mut cholesky = AffineMap::identity(k).factor;
        let mut row = self.exponential_row(p);
        // Only a logarithmic link needs the care of a cold start.
        let cold_start = start.is_none() && self.columns.iter().any(Column::takes_offsets);
        let mut loss =
            self.posterior_loss(p, row.as_mut(), &mode, cold_start, &mut gradient, &mut hessian);
        'newton: for iteration in 0..MAX_NEWTON_STEPS {
            step.copy_from_slice(&gradient);
            // This leaves the Cholesky factor in `hessian`.
            if !solve_small(&mut hessian, &mut step, 0.0) {
                break;
            }
            cholesky.copy_from_slice(&hessian);
            let squared_decrement: f64 = step.iter().zip(&gradient).map(|(s, g)| s * g).sum();
            let tolerance =
                if is_loose && iteration == 0 { LOOSE_MODE_TOLERANCE } else { MODE_TOLERANCE };
            if loss.is_finite() && squared_decrement < tolerance {
                mode.iter_mut().zip(&step).for_each(|(u, step)| *u -= step);
                break;
            }
            for halvings in 0..MAX_HALVINGS {
                for a in 0..k {
                    trial[a] = mode[a] - step[a] / f64::from(1 << halvings);
                }
                let trial_loss = self.posterior_loss(
                    p,
                    row.as_mut(),
                    &trial,
                    false,
                    &mut gradient,
                    &mut hessian,
                );
                if trial_loss < loss {
                    loss = trial_loss;
                    mode.copy_from_slice(&trial);
                    continue 'newton;
                }
            }
            break;
        }
        AffineMap::from_precision(mode, &cholesky)
    }

    /// Pattern `p` in vector form, if all columns share an exponential family.
    fn exponential_row(&self, p: usize) -> Option<ExponentialRow<'_>> {
        let pack = |family| PackedCoefficients::new(family, self.layout, self.point);
        let packed = self.packed.get_or_init(|| self.columns.grid_family().map(pack));
        Some(packed.as_ref()?.row(self.patterns, p))
    }

    /// ½‖u‖² plus the surrogate losses of pattern `p` at the latent `u`, which is minus the log posterior
    /// up to a constant. Writes its `gradient`, and the lower triangle of its `hessian`. `row` is the same
    /// pattern in vector form, if it has one.
    ///
    /// If `cold_start`, a cell whose family suggests a predictor that fits its value has its loss expanded
    /// to second order about that predictor, as in the first step of iteratively reweighted least squares.
    /// The result is then infinite, so that any step improves on it.
    fn posterior_loss(
        &self,
        p: usize,
        row: Option<&mut ExponentialRow<'_>>,
        u: &[f64],
        cold_start: bool,
        gradient: &mut [f64],
        hessian: &mut [f64],
    ) -> f64 {
        let k = u.len();
        let mut loss = 0.5 * u.iter().map(|u| u * u).sum::<f64>();
        gradient.copy_from_slice(u);
        hessian.fill(0.0);
        hessian.iter_mut().step_by(k + 1).for_each(|diagonal| *diagonal = 1.0);
        if let Some(row) = row.filter(|_| !cold_start) {
            return loss + row.add_losses(u, gradient, hessian);
        }
        for Cell { column: j, value, offset } in self.cells(p) {
            let likelihood = &self.likelihoods[j];
            let intercept = self.point[self.layout.intercept_index(j)];
            let slopes = &self.point[self.layout.slope_indices(j)];
            let x = offset + intercept + slopes.iter().zip(u).map(|(v, u)| v * u).sum::<f64>();
            let initial = if cold_start { likelihood.initial_predictor(value) } else { None };
            let expansion_point = initial.unwrap_or(x);
            let cell = likelihood.surrogate_loss(value, expansion_point);
            loss += if initial.is_some() { f64::INFINITY } else { cell.loss };
            let derivative = cell.slope + cell.curvature * (x - expansion_point);
            for (a, (entry, row)) in gradient.iter_mut().zip(hessian.chunks_mut(k)).enumerate() {
                *entry += derivative * slopes[a];
                let factor = cell.curvature * slopes[a];
                row[..=a].iter_mut().zip(slopes).for_each(|(entry, v)| *entry += factor * v);
            }
        }
        loss
    }
}
