//! The linear layer, and the flat vector that holds a network's parameters.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::batch::Batch;
use crate::supervised::affine::Affine;

/// Hands out consecutive parts of a parameter vector. Gradients and moments share its layout.
#[derive(Default)]
pub(crate) struct ParameterRanges {
    pub length: usize,
}

impl ParameterRanges {
    pub(crate) fn take(&mut self, count: usize) -> Range<usize> {
        self.length += count;
        self.length - count..self.length
    }
}

/// `into` = a b, or `into` += a b.
pub(crate) fn multiply(into: MatMut<'_, f32>, how: Accum, a: MatRef<'_, f32>, b: MatRef<'_, f32>) {
    matmul(into, how, a, b, 1.0, Par::Seq);
}

/// h ↦ Wh + b. Its parameters are W column by column, and then b if it has one.
#[derive(Clone)]
pub(crate) struct Linear {
    pub at: Range<usize>,
    pub inputs: usize,
    pub outputs: usize,
    /// The inputs, and one more with an intercept.
    pub columns: usize,
}

impl Linear {
    pub(crate) fn new(
        ranges: &mut ParameterRanges,
        inputs: usize,
        outputs: usize,
        intercept: bool,
    ) -> Self {
        let columns = inputs + usize::from(intercept);
        Self { at: ranges.take(outputs * columns), inputs, outputs, columns }
    }

    /// This layer's part of `vector`, as the matrix [W b].
    pub(crate) fn matrix<'a>(&self, vector: &'a [f32]) -> MatRef<'a, f32> {
        MatRef::from_column_major_slice(&vector[self.at.clone()], self.outputs, self.columns)
    }

    pub(crate) fn matrix_mut<'a>(&self, vector: &'a mut [f32]) -> MatMut<'a, f32> {
        let cells = &mut vector[self.at.clone()];
        MatMut::from_column_major_slice_mut(cells, self.outputs, self.columns)
    }

    pub(crate) fn forward(&self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        outputs.resize(inputs.rows());
        let weights = self.matrix(parameters).transpose();
        multiply(outputs.matrix_mut(), Accum::Replace, inputs.matrix(self.columns), weights);
    }

    /// Writes the gradient, summed over the rows, given the derivatives `by_outputs`.
    pub(crate) fn gradient(&self, inputs: &Batch, by_outputs: &Batch, gradient: &mut [f32]) {
        let by_outputs = by_outputs.matrix(self.outputs).transpose();
        multiply(
            self.matrix_mut(gradient),
            Accum::Replace,
            by_outputs,
            inputs.matrix(self.columns),
        );
    }

    /// Carries the derivatives `by_outputs` back to the inputs.
    pub(crate) fn backward(
        &self,
        parameters: &[f32],
        by_outputs: &Batch,
        how: Accum,
        by_inputs: &mut Batch,
    ) {
        let weights = self.matrix(parameters).subcols(0, self.inputs);
        multiply(by_inputs.matrix_mut(), how, by_outputs.matrix(self.outputs), weights);
    }

    /// The layer in double precision.
    pub(crate) fn read(&self, parameters: &[f32]) -> Affine {
        let matrix = self.matrix(parameters);
        let cell = |i, j| if j < self.columns { f64::from(matrix[(i, j)]) } else { 0.0 };
        Affine::from_fn(self.outputs, self.inputs, cell)
    }

    pub(crate) fn write(&self, map: &Affine, parameters: &mut [f32]) {
        let mut matrix = self.matrix_mut(parameters);
        for j in 0..self.columns {
            for i in 0..self.outputs {
                matrix[(i, j)] = map.cell(i, j) as f32;
            }
        }
    }
}
