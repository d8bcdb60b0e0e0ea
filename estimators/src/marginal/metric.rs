//! A block-diagonal curvature LLᵀ, in whose coordinates L-BFGS starts as Newton's method.

use faer::{Mat, MatMut};

use crate::core::{Error, Result};
use crate::numerics::linalg::Cholesky;

/// Each block's parameters, and its factor.
pub(super) struct Metric(Vec<(Vec<usize>, Cholesky)>);

impl Metric {
    /// From blocks that follow one another, and are at least semidefinite.
    pub(super) fn of_blocks(blocks: impl IntoIterator<Item = Mat<f64>>) -> Result<Self> {
        let mut parameters = 0..;
        let definite = |mut block: Mat<f64>| {
            // A column that is saturated at every node has no curvature at all; the cost is of order 1.
            (0..block.nrows()).for_each(|a| block[(a, a)] += 1e-10 * block[(a, a)] + 1e-12);
            (parameters.by_ref().take(block.nrows()).collect(), block)
        };
        Self::exactly(blocks.into_iter().map(definite))
    }

    /// From definite blocks, each with its parameters.
    pub(super) fn exactly(
        blocks: impl IntoIterator<Item = (Vec<usize>, Mat<f64>)>,
    ) -> Result<Self> {
        let factors =
            blocks.into_iter().map(|(parameters, block)| Some((parameters, Cholesky::new(block)?)));
        let factors: Option<_> = factors.collect();
        factors
            .map(Self)
            .ok_or_else(|| Error::numerical("the curvature of the likelihood overflowed"))
    }

    /// Takes a step in the metric's coordinates to one in the parameters: L⁻ᵀx.
    pub(super) fn to_parameters(&self, step: &mut [f64]) {
        self.for_each_block(step, Cholesky::backward);
    }

    /// Takes a gradient in the parameters to one in the metric's coordinates: L⁻¹g.
    pub(super) fn to_coordinates(&self, gradient: &mut [f64]) {
        self.for_each_block(gradient, Cholesky::forward);
    }

    fn for_each_block(&self, vector: &mut [f64], solve: impl Fn(&Cholesky, MatMut<'_, f64>)) {
        for (parameters, lower) in &self.0 {
            let mut part: Vec<f64> = parameters.iter().map(|&r| vector[r]).collect();
            solve(lower, MatMut::from_column_major_slice_mut(&mut part, lower.size(), 1));
            parameters.iter().zip(part).for_each(|(&r, value)| vector[r] = value);
        }
    }
}
