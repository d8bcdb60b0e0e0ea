//! Coordinates in which a linear layer's inputs are white.
//!
//! A layer that undoes an ill-conditioned mixing needs large weights on directions of small
//! variance. Adam moves every weight by about its learning rate, so it finds them only if it is run
//! on the weights of whitened inputs.

use faer::{Accum, Mat, MatMut, MatRef};

use super::batch::Batch;
use super::elimination::Elimination;
use super::linear::{Linear, multiply};
use super::loss::scale;

/// The weight that the second moment keeps when a batch joins it.
const MEMORY: f32 = 0.7;

/// No direction is treated as smaller than this share of the mean variance.
const DAMPING: f32 = 1e-3;

/// The change of coordinates for one linear layer with an intercept.
pub(crate) struct Whitener {
    layer: Linear,
    /// The running second moment of the inputs and the constant 1.
    moment: Vec<f32>,
    weight: f32,
    factor: Elimination,
    product: Mat<f32>,
    /// The standard deviation of each output, when last observed.
    pub spreads: Vec<f32>,
}

impl Whitener {
    pub(crate) fn new(layer: &Linear) -> Self {
        Self {
            layer: layer.clone(),
            moment: vec![0.0; layer.columns * layer.columns],
            weight: 0.0,
            factor: Elimination::new(layer.columns),
            product: Mat::zeros(layer.outputs, layer.columns),
            spreads: vec![1.0; layer.outputs],
        }
    }

    /// Updates the coordinates from one batch of the layer's inputs.
    pub(crate) fn observe(&mut self, parameters: &[f32], inputs: &Batch) {
        let (size, values) = (self.layer.columns, inputs.matrix(self.layer.columns));
        scale(&mut self.moment, MEMORY * self.weight);
        let moment = MatMut::from_column_major_slice_mut(&mut self.moment, size, size);
        multiply(moment, Accum::Add, values.transpose(), values);
        self.weight = MEMORY * self.weight + inputs.rows() as f32;
        scale(&mut self.moment, self.weight.recip());
        let variance = self.moment.iter().step_by(size + 1).sum::<f32>() / size as f32;
        self.factor.whiten(&self.moment, DAMPING * variance);

        let (weights, product) = (self.layer.matrix(parameters), &mut self.product);
        let moment = MatRef::from_column_major_slice(&self.moment, size, size);
        multiply(product.as_mut(), Accum::Replace, weights, moment);
        for (i, spread) in self.spreads.iter_mut().enumerate() {
            let square: f32 = (0..size).map(|j| product[(i, j)] * weights[(i, j)]).sum();
            let mean = product[(i, size - 1)];
            *spread = (square - mean * mean).max(f32::EPSILON * square).sqrt();
        }
    }

    /// Takes the layer's part of `gradient` into the white coordinates.
    pub(crate) fn enter(&mut self, gradient: &mut [f32]) {
        times(self.layer.matrix_mut(gradient), self.factor.transposed(), &mut self.product);
    }

    /// Takes the layer's part of `direction` back to the weights' own coordinates.
    pub(crate) fn leave(&mut self, direction: &mut [f32]) {
        let triangle = self.factor.transposed().transpose();
        times(self.layer.matrix_mut(direction), triangle, &mut self.product);
    }
}

/// `matrix` = `matrix` `right`
fn times(mut matrix: MatMut<'_, f32>, right: MatRef<'_, f32>, product: &mut Mat<f32>) {
    multiply(product.as_mut(), Accum::Replace, matrix.as_ref(), right);
    matrix.copy_from(product);
}
