//! Affine maps in double precision, the form in which fitted layers are stored and applied.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::{Result, blocks};
use crate::numerics::{linalg, stored};

/// The map h ↦ Wh + b, where W is outputs × inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Affine {
    #[serde(with = "stored")]
    pub weights: Mat<f64>,
    pub intercepts: Vec<f64>,
}

/// The scalar map x ↦ scale · x + shift.
#[derive(Clone, Copy)]
pub(crate) struct ScaleShift<T = f64> {
    pub scale: T,
    pub shift: T,
}

impl ScaleShift {
    /// The map x ↦ scale · x.
    pub(super) fn from_scale(scale: f64) -> Self {
        Self { scale, shift: 0.0 }
    }
}

/// One output of a signed permutation, which is input `index` times `sign`.
#[derive(Clone, Copy)]
pub(super) struct SignedIndex {
    pub index: usize,
    pub sign: f64,
}

impl Affine {
    /// Builds the map from the entries of the augmented matrix [W b], whose last column is b.
    pub(super) fn from_fn(
        outputs: usize,
        inputs: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Self {
        Self {
            weights: Mat::from_fn(outputs, inputs, &entry),
            intercepts: (0..outputs).map(|i| entry(i, inputs)).collect(),
        }
    }

    /// The map h ↦ W(h − centre).
    pub(super) fn from_centre(weights: MatRef<'_, f64>, centre: &[f64]) -> Self {
        let intercept = |row: faer::RowRef<'_, f64>| -> f64 {
            row.iter().zip(centre).map(|(weight, mean)| -weight * mean).sum()
        };
        let intercepts = weights.row_iter().map(intercept).collect();
        Self { weights: weights.to_owned(), intercepts }
    }

    /// The linear map h ↦ Wh.
    pub(super) fn linear(weights: MatRef<'_, f64>) -> Self {
        Self::from_centre(weights, &vec![0.0; weights.ncols()])
    }

    pub(super) fn identity(size: usize) -> Self {
        Self::from_fn(size, size, |i, j| f64::from(i == j))
    }

    /// The map that reorders its inputs and flips their signs, with output i given by `order[i]`.
    pub(super) fn signed_permutation(order: &[SignedIndex]) -> Self {
        let entry = |i: usize, j: usize| if order[i].index == j { order[i].sign } else { 0.0 };
        Self::from_fn(order.len(), order.len(), entry)
    }

    pub(super) fn inputs(&self) -> usize {
        self.weights.ncols()
    }

    pub(super) fn outputs(&self) -> usize {
        self.weights.nrows()
    }

    /// Entry (i, j) of the augmented matrix [W b].
    pub(super) fn entry(&self, i: usize, j: usize) -> f64 {
        if j < self.inputs() { self.weights[(i, j)] } else { self.intercepts[i] }
    }

    /// Applies the map to every row of `rows`.
    pub(super) fn apply(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        let mut results = Mat::zeros(rows.nrows(), self.outputs());
        for (j, &intercept) in self.intercepts.iter().enumerate() {
            results.col_as_slice_mut(j).fill(intercept);
        }
        linalg::multiply_add(results.as_mut(), 1.0, rows, self.weights.transpose());
        results
    }

    /// The composition that applies this map first and `next` second.
    pub(super) fn then(&self, next: &Self) -> Self {
        let intercepts = MatRef::from_row_major_slice(&self.intercepts, 1, self.outputs());
        Self {
            weights: linalg::product(next.weights.as_ref(), self.weights.as_ref()),
            intercepts: next.apply(intercepts).row(0).iter().copied().collect(),
        }
    }

    /// The composition that applies this map, and then the scalar map `rescaling(i)` to output i.
    pub(super) fn rescale_outputs(&self, rescaling: impl Fn(usize) -> ScaleShift) -> Self {
        Self::from_fn(self.outputs(), self.inputs(), |i, j| {
            let ScaleShift { scale, shift } = rescaling(i);
            scale * self.entry(i, j) + if j == self.inputs() { shift } else { 0.0 }
        })
    }

    /// The inverse map y ↦ W⁺(y − b), where W⁺ is the pseudo-inverse.
    pub(super) fn inverse(&self) -> Result<Self> {
        let weights = linalg::pseudo_inverse(self.weights.as_ref(), 0.0)?;
        Ok(Self::from_centre(weights.as_ref(), &self.intercepts))
    }

    /// Whether a map read from a file has `inputs` inputs, some outputs, and an intercept for each.
    pub(super) fn is_valid(&self, inputs: usize) -> bool {
        self.inputs() == inputs && self.outputs() > 0 && self.intercepts.len() == self.outputs()
    }
}

/// The number of outputs of `layers` applied in turn to `inputs` values, or `None` if their shapes
/// do not match.
pub(super) fn output_width(layers: &[Affine], inputs: usize) -> Option<usize> {
    layers.iter().try_fold(inputs, |width, layer| layer.is_valid(width).then(|| layer.outputs()))
}

/// Applies a row-wise `map` with `outputs` outputs to a block of rows at a time, so that the values
/// of wide hidden layers stay in the cache.
pub(super) fn map_row_blocks(
    rows: MatRef<'_, f64>,
    outputs: usize,
    map: impl Fn(MatRef<'_, f64>) -> Mat<f64>,
) -> Mat<f64> {
    const BLOCK_ROWS: usize = 512;
    let mut results = Mat::zeros(rows.nrows(), outputs);
    for block in blocks(0..rows.nrows(), BLOCK_ROWS) {
        let mapped = map(rows.subrows(block.start, block.len()));
        results.subrows_mut(block.start, block.len()).copy_from(mapped);
    }
    results
}

/// Replaces each entry of `matrix` by `map(column, entry)`.
pub(super) fn map_entries(matrix: &mut Mat<f64>, map: impl Fn(usize, f64) -> f64) {
    for j in 0..matrix.ncols() {
        for value in matrix.col_as_slice_mut(j) {
            *value = map(j, *value);
        }
    }
}
