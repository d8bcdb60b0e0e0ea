//! A block-diagonal approximation LLᵀ of the Hessian. In the coordinates Lᵀx, L-BFGS starts as Newton's method.

use faer::{Mat, MatMut};

use crate::core::{Error, Result};
use crate::numerics::linalg::Cholesky;

/// The fraction by which each diagonal entry of a semidefinite block is increased.
const RELATIVE_JITTER: f64 = 1e-10;
/// What is also added to each diagonal entry. A column that is saturated at every node has no curvature at
/// all, and the objective is of order 1.
const ABSOLUTE_JITTER: f64 = 1e-12;

/// The estimates of a row's information that a preconditioner can be made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Information {
    /// The Hessian itself.
    Observed,
    /// The covariance of the rows' scores, as in the BHHH algorithm. It is the Hessian where the model holds.
    Empirical,
    /// The information that known latents would give. It has a block for each column, and underlies the EM algorithm.
    CompleteData,
}

/// A diagonal block of a matrix, with the indices of its parameters.
pub(super) struct Block {
    pub indices: Vec<usize>,
    pub matrix: Mat<f64>,
}

/// The indices and the Cholesky factor of each block.
pub(super) struct Preconditioner(Vec<(Vec<usize>, Cholesky)>);

impl Preconditioner {
    /// Factorises positive definite `blocks`.
    pub(super) fn from_definite(blocks: impl IntoIterator<Item = Block>) -> Result<Self> {
        let factorise = |block: Block| match Cholesky::new(block.matrix) {
            Some(factor) => Ok((block.indices, factor)),
            None => Err(Error::numerical("the curvature of the likelihood overflowed")),
        };
        blocks.into_iter().map(factorise).collect::<Result<_>>().map(Self)
    }

    /// Factorises positive semidefinite `matrices` that follow one another along the diagonal, after adding
    /// a small jitter to their diagonals.
    pub(super) fn from_semidefinite(mut matrices: Vec<Mat<f64>>) -> Result<Self> {
        for matrix in &mut matrices {
            for a in 0..matrix.nrows() {
                matrix[(a, a)] += RELATIVE_JITTER * matrix[(a, a)] + ABSOLUTE_JITTER;
            }
        }
        Self::from_definite(consecutive_blocks(0, matrices))
    }

    /// Replaces the `gradient` g in the parameters by L⁻¹g, the gradient in the preconditioned
    /// coordinates.
    pub(super) fn whiten_gradient(&self, gradient: &mut [f64]) {
        self.solve_blocks(gradient, Cholesky::forward);
    }

    /// Replaces the `step` s in the preconditioned coordinates by L⁻ᵀs, the step in the parameters.
    pub(super) fn unwhiten_step(&self, step: &mut [f64]) {
        self.solve_blocks(step, Cholesky::backward);
    }

    /// Applies a triangular `solve` with each block's factor to that block's entries of `vector`.
    fn solve_blocks(&self, vector: &mut [f64], solve: impl Fn(&Cholesky, MatMut<'_, f64>)) {
        for (indices, factor) in &self.0 {
            let mut part: Vec<f64> = indices.iter().map(|&r| vector[r]).collect();
            solve(factor, MatMut::from_column_major_slice_mut(&mut part, indices.len(), 1));
            for (&r, value) in indices.iter().zip(part) {
                vector[r] = value;
            }
        }
    }
}

/// The `matrices` as blocks that follow one another along the diagonal, from the index `first`.
pub(super) fn consecutive_blocks(
    first: usize,
    matrices: Vec<Mat<f64>>,
) -> impl Iterator<Item = Block> {
    let mut indices = first..;
    matrices.into_iter().map(move |matrix| Block {
        indices: indices.by_ref().take(matrix.nrows()).collect(),
        matrix,
    })
}

/// Adds `blocks` to `matrix`, one after another along its diagonal from the index `first`.
pub(super) fn add_diagonal_blocks(matrix: &mut Mat<f64>, mut first: usize, blocks: Vec<Mat<f64>>) {
    for block in blocks {
        let mut part = matrix.submatrix_mut(first, first, block.nrows(), block.nrows());
        part += &block;
        first += block.nrows();
    }
}
