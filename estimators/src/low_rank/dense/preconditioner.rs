//! The block-diagonal preconditioner of the columns' parameters.
//!
//! The parameters θ of a column are its loadings, then its intercept if it has one. Its block is the
//! curvature of the objective in θ, which a pass over the data accumulates in [`PassTotals`].

use super::problem::{PassTotals, Problem};
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lanes::{self, LANES, Lanes, lower_triangle, packed_index};

/// The Cholesky factor L of each column's curvature LLᵀ. In the coordinates Lᵀθ, Newton's step is minus the gradient.
///
/// The lanes hold sixteen columns here, and not rows. A vector in these coordinates is flat, and padded with zeros.
pub(crate) struct Preconditioner {
    width: usize,
    ridge: f64,
    factors: Vec<Lanes>,
}

impl Preconditioner {
    /// Factors the curvatures in `totals`, which must come from a pass that accumulated them, with the ridge added.
    pub(crate) fn new(problem: &Problem<'_>, totals: &PassTotals) -> Self {
        let d = problem.tiles.columns;
        let width = problem.width();
        let ridge = problem.ridge;
        let mut factors = Vec::new();
        for first in (0..d).step_by(LANES) {
            let start = factors.len();
            factors.extend(lower_triangle(width).map(|(a, b)| {
                let penalty = if a == b && a < problem.rank { ridge } else { 0.0 };
                across_columns(first, d, |j| totals.curvature.get(j, packed_index(a, b)) + penalty)
            }));
            lanes::cholesky_in_place(&mut factors[start..], width);
        }
        Self { width, ridge, factors }
    }

    /// Returns L⁻¹g for each column, where g is the objective's gradient at `columns`: that of the loss,
    /// from `totals`, plus that of the ridge term.
    pub(crate) fn gradient(&self, columns: &ColumnParameters, totals: &PassTotals) -> Vec<f64> {
        let (d, k) = columns.loadings.shape();
        let penalty = |j, a| if a < k { self.ridge * columns.loadings[(j, a)] } else { 0.0 };
        let mut gradient = Vec::new();
        let mut block = Vec::new();
        for (first, factor) in self.blocks() {
            block.clear();
            block.extend(
                (0..self.width).map(|a| {
                    across_columns(first, d, |j| totals.gradient.get(j, a) + penalty(j, a))
                }),
            );
            lanes::forward_substitute(factor, &mut block);
            gradient.extend(block.iter().flat_map(|lanes| lanes.0));
        }
        gradient
    }

    /// Returns `columns` with each θ moved to θ + `length` × L⁻ᵀ `step`.
    pub(crate) fn take_step(
        &self,
        columns: &ColumnParameters,
        step: &[f64],
        length: f64,
    ) -> ColumnParameters {
        let (d, k) = columns.loadings.shape();
        let mut moved = columns.clone();
        let mut block = Vec::new();
        for ((first, factor), step) in self.blocks().zip(step.chunks(self.width * LANES)) {
            block.clear();
            block.extend(step.as_chunks().0.iter().map(|&step| Lanes(step) * length));
            lanes::back_substitute(factor, &mut block);
            for (a, changes) in block.iter().enumerate() {
                let parameters =
                    if a < k { moved.loadings.col_as_slice_mut(a) } else { &mut moved.intercepts };
                for (parameter, change) in parameters[first..d].iter_mut().zip(changes.0) {
                    *parameter += change;
                }
            }
        }
        moved
    }

    /// Returns ½‖`gradient`‖², the decrease that Newton's step predicts from the preconditioned
    /// `gradient`.
    pub(crate) fn predicted_decrease(gradient: &[f64]) -> f64 {
        0.5 * gradient.iter().map(|slope| slope * slope).sum::<f64>()
    }

    /// Yields the first column and the packed factors of each block of sixteen columns.
    fn blocks(&self) -> impl Iterator<Item = (usize, &[Lanes])> {
        (0..).step_by(LANES).zip(self.factors.chunks(packed_index(self.width, 0)))
    }
}

/// Collects `value` of the sixteen columns from `first` on, with zeros beyond the last of the d.
fn across_columns(first: usize, d: usize, value: impl Fn(usize) -> f64) -> Lanes {
    Lanes::from_fn(|l| if first + l < d { value(first + l) } else { 0.0 })
}
