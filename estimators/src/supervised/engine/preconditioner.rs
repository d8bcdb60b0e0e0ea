//! A preconditioner that whitens the inputs of a linear layer.
//!
//! A layer that inverts an ill-conditioned mixing needs large weights on directions of small
//! variance. Adam moves every weight by about its learning rate, so it finds them only if it is run
//! on the weights of whitened inputs.

use faer::{Accum, Mat, MatMut, MatRef};

use super::batch::Batch;
use super::elimination::Elimination;
use super::linear::{Linear, multiply};
use super::loss::scale;

/// The forgetting factor of the running second moment.
const DECAY: f32 = 0.7;

/// This fraction of the mean variance is added to the variance in every direction.
const DAMPING: f32 = 1e-3;

/// The whitening of the inputs of one linear layer that has an intercept.
pub(crate) struct Preconditioner {
    layer: Linear,
    /// The running second moment matrix of the inputs and the constant 1.
    second_moment: Vec<f32>,
    /// The number of rows behind `second_moment`, with older ones discounted.
    effective_rows: f32,
    /// It holds U, the inverse Cholesky factor of `second_moment`.
    factor: Elimination,
    scratch: Mat<f32>,
    /// The standard deviation of each of the layer's outputs at the last update.
    pub output_deviations: Vec<f32>,
}

impl Preconditioner {
    pub(crate) fn new(layer: &Linear) -> Self {
        Self {
            layer: layer.clone(),
            second_moment: vec![0.0; layer.columns * layer.columns],
            effective_rows: 0.0,
            factor: Elimination::new(layer.columns),
            scratch: Mat::zeros(layer.outputs, layer.columns),
            output_deviations: vec![1.0; layer.outputs],
        }
    }

    /// Adds a batch of the layer's inputs to the running second moment, and recomputes the whitening
    /// and the outputs' standard deviations.
    pub(crate) fn update(&mut self, parameters: &[f32], inputs: &Batch) {
        let size = self.layer.columns;
        let values = inputs.matrix(size);
        scale(&mut self.second_moment, DECAY * self.effective_rows);
        let sums = MatMut::from_column_major_slice_mut(&mut self.second_moment, size, size);
        multiply(sums, Accum::Add, values.transpose(), values);
        self.effective_rows = DECAY * self.effective_rows + inputs.rows() as f32;
        scale(&mut self.second_moment, self.effective_rows.recip());
        let mean_variance = self.second_moment.iter().step_by(size + 1).sum::<f32>() / size as f32;
        self.factor.inverse_cholesky(&self.second_moment, DAMPING * mean_variance);

        let weights = self.layer.matrix(parameters);
        let second_moment = MatRef::from_column_major_slice(&self.second_moment, size, size);
        multiply(self.scratch.as_mut(), Accum::Replace, weights, second_moment);
        for (i, deviation) in self.output_deviations.iter_mut().enumerate() {
            let mean_square: f32 = (0..size).map(|j| self.scratch[(i, j)] * weights[(i, j)]).sum();
            let mean = self.scratch[(i, size - 1)];
            *deviation = (mean_square - mean * mean).max(f32::EPSILON * mean_square).sqrt();
        }
    }

    /// Converts the layer's block G of `gradient` to the whitened coordinates, as GU.
    pub(crate) fn whiten_gradient(&mut self, gradient: &mut [f32]) {
        right_multiply(self.layer.matrix_mut(gradient), self.factor.result(), &mut self.scratch);
    }

    /// Converts the layer's block D of a step's `direction` back to the weights' coordinates, as DUᵀ.
    pub(crate) fn unwhiten_direction(&mut self, direction: &mut [f32]) {
        let transposed = self.factor.result().transpose();
        right_multiply(self.layer.matrix_mut(direction), transposed, &mut self.scratch);
    }
}

/// Replaces `matrix` by its product with `right`. It overwrites `scratch`.
fn right_multiply(mut matrix: MatMut<'_, f32>, right: MatRef<'_, f32>, scratch: &mut Mat<f32>) {
    multiply(scratch.as_mut(), Accum::Replace, matrix.as_ref(), right);
    matrix.copy_from(scratch);
}
