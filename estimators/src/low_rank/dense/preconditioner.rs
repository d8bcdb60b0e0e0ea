//! The columns' steps, in the coordinates of their own curvature.

use super::problem::{Problem, Totals};
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lanes::{self, LANES, Lanes, lower_triangle, packed_index};

/// Each column's curvature as LLᵀ. In the coordinates Lᵀθ, Newton's step is minus the gradient.
///
/// Here the lanes hold columns. A vector in these coordinates is flat, and padded with zeros.
pub(crate) struct Preconditioner {
    width: usize,
    ridge: f64,
    factors: Vec<Lanes>,
}

impl Preconditioner {
    /// Needs the `totals` of a pass that added up a curvature.
    pub(crate) fn new(problem: &Problem<'_>, totals: &Totals) -> Self {
        let (d, width, ridge) = (problem.tiles.columns, problem.width(), problem.ridge);
        let mut factors = Vec::new();
        for first in (0..d).step_by(LANES) {
            let start = factors.len();
            factors.extend(lower_triangle(width).map(|(a, b)| {
                let penalty = if a == b && a < problem.rank { ridge } else { 0.0 };
                across(first, d, |j| totals.curvature.get(j, packed_index(a, b)) + penalty)
            }));
            lanes::cholesky_in_place(&mut factors[start..], width);
        }
        Self { width, ridge, factors }
    }

    /// The objective's gradient at `columns`, whose pass gave `totals`.
    pub(crate) fn gradient(&self, columns: &ColumnParameters, totals: &Totals) -> Vec<f64> {
        let (d, k) = columns.loadings.shape();
        let penalty = |j, a| if a < k { self.ridge * columns.loadings[(j, a)] } else { 0.0 };
        let (mut gradient, mut block) = (Vec::new(), Vec::new());
        for (first, factor) in self.blocks() {
            block.clear();
            block.extend(
                (0..self.width)
                    .map(|a| across(first, d, |j| totals.gradient.get(j, a) + penalty(j, a))),
            );
            lanes::forward_substitute(factor, &mut block);
            gradient.extend(block.iter().flat_map(|lanes| lanes.0));
        }
        gradient
    }

    /// `columns` moved by `length` times `step`.
    pub(crate) fn moved(
        &self,
        columns: &ColumnParameters,
        step: &[f64],
        length: f64,
    ) -> ColumnParameters {
        let (d, k) = columns.loadings.shape();
        let (mut moved, mut block) = (columns.clone(), Vec::new());
        for ((first, factor), step) in self.blocks().zip(step.chunks(self.width * LANES)) {
            block.clear();
            block.extend(step.as_chunks().0.iter().map(|&step| Lanes(step) * length));
            lanes::back_substitute(factor, &mut block);
            for (a, changes) in block.iter().enumerate() {
                let parameters =
                    if a < k { moved.loadings.col_as_slice_mut(a) } else { &mut moved.intercepts };
                parameters[first..d].iter_mut().zip(changes.0).for_each(|(x, change)| *x += change);
            }
        }
        moved
    }

    /// The fall in the objective that Newton's step for this `gradient` predicts.
    pub(crate) fn gain(gradient: &[f64]) -> f64 {
        0.5 * gradient.iter().map(|slope| slope * slope).sum::<f64>()
    }

    fn blocks(&self) -> impl Iterator<Item = (usize, &[Lanes])> {
        (0..).step_by(LANES).zip(self.factors.chunks(packed_index(self.width, 0)))
    }
}

/// The `value`s of the sixteen columns from `first`, with zeros beyond the last.
fn across(first: usize, d: usize, value: impl Fn(usize) -> f64) -> Lanes {
    Lanes::from_fn(|l| if first + l < d { value(first + l) } else { 0.0 })
}
