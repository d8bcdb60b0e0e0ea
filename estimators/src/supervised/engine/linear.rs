//! The linear layer, and the flat vector that holds a network's parameters.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::batch::Batch;
use crate::supervised::affine::Affine;

/// Assigns consecutive ranges of a flat parameter vector to layers. Gradients and the optimisers'
/// state use the same layout.
#[derive(Default)]
pub(crate) struct ParameterLayout {
    pub length: usize,
}

impl ParameterLayout {
    /// Reserves the next `count` parameters.
    pub(crate) fn allocate(&mut self, count: usize) -> Range<usize> {
        self.length += count;
        self.length - count..self.length
    }
}

/// Computes the matrix product ab on one thread, and stores it in or adds it to `result`.
pub(crate) fn multiply(
    result: MatMut<'_, f32>,
    mode: Accum,
    a: MatRef<'_, f32>,
    b: MatRef<'_, f32>,
) {
    matmul(result, mode, a, b, 1.0, Par::Seq);
}

/// The layer h ↦ Wh + b. Its parameters are W in column-major order, and then b if it has one.
#[derive(Clone)]
pub(crate) struct Linear {
    /// The layer's range in the parameter vector.
    pub range: Range<usize>,
    pub inputs: usize,
    pub outputs: usize,
    /// The number of columns of [W b], which is `inputs`, plus 1 if there is an intercept.
    pub columns: usize,
}

impl Linear {
    /// Reserves the parameters of a layer in `layout`. It has b only if `intercept` is true.
    pub(crate) fn new(
        layout: &mut ParameterLayout,
        inputs: usize,
        outputs: usize,
        intercept: bool,
    ) -> Self {
        let columns = inputs + usize::from(intercept);
        Self { range: layout.allocate(outputs * columns), inputs, outputs, columns }
    }

    /// Views this layer's range of a parameter or gradient `vector` as the matrix [W b].
    pub(crate) fn matrix<'a>(&self, vector: &'a [f32]) -> MatRef<'a, f32> {
        MatRef::from_column_major_slice(&vector[self.range.clone()], self.outputs, self.columns)
    }

    /// The mutable form of [`matrix`](Self::matrix).
    pub(crate) fn matrix_mut<'a>(&self, vector: &'a mut [f32]) -> MatMut<'a, f32> {
        let cells = &mut vector[self.range.clone()];
        MatMut::from_column_major_slice_mut(cells, self.outputs, self.columns)
    }

    /// Writes Wh + b to `outputs` for each row h of `inputs`.
    pub(crate) fn forward(&self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        outputs.resize(inputs.rows());
        let weights = self.matrix(parameters).transpose();
        multiply(outputs.matrix_mut(), Accum::Replace, inputs.matrix(self.columns), weights);
    }

    /// Writes the gradient with respect to [W b], summed over the rows, into `gradient`.
    pub(crate) fn parameter_gradient(
        &self,
        inputs: &Batch,
        output_gradient: &Batch,
        gradient: &mut [f32],
    ) {
        let transposed = output_gradient.matrix(self.outputs).transpose();
        let inputs = inputs.matrix(self.columns);
        multiply(self.matrix_mut(gradient), Accum::Replace, transposed, inputs);
    }

    /// Computes Wᵀg for each row g of `output_gradient`. As `mode` says, the result replaces or is
    /// added to `input_gradient`.
    pub(crate) fn backward(
        &self,
        parameters: &[f32],
        output_gradient: &Batch,
        mode: Accum,
        input_gradient: &mut Batch,
    ) {
        let weights = self.matrix(parameters).subcols(0, self.inputs);
        multiply(input_gradient.matrix_mut(), mode, output_gradient.matrix(self.outputs), weights);
    }

    /// Reads the layer out of `parameters` in double precision. A missing intercept is read as 0.
    pub(crate) fn read(&self, parameters: &[f32]) -> Affine {
        let matrix = self.matrix(parameters);
        let entry = |i, j| if j < self.columns { f64::from(matrix[(i, j)]) } else { 0.0 };
        Affine::from_fn(self.outputs, self.inputs, entry)
    }

    /// Writes `map` into this layer's range of `parameters`.
    pub(crate) fn write(&self, map: &Affine, parameters: &mut [f32]) {
        let mut matrix = self.matrix_mut(parameters);
        for j in 0..self.columns {
            for i in 0..self.outputs {
                matrix[(i, j)] = map.entry(i, j) as f32;
            }
        }
    }
}
