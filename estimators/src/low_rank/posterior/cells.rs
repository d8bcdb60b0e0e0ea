//! The observed cells of a table, listed row by row with their relative weights.

use crate::core::{Absent, Data, Sparse};
use crate::numerics::order::quantile;

/// The cells that are observed with a positive weight.
pub(crate) struct ObservedCells<'a> {
    pub(super) table: Sparse<'a>,
    /// Each listed cell's weight, divided by `weight_unit`.
    pub(super) weights: Vec<f64>,
    /// The median weight.
    pub(super) weight_unit: f64,
    offsets: Option<Vec<f64>>,
}

/// Weights are capped at this multiple of the median. It already fixes a cell's fitted value, and more would
/// only add rounding error.
const MAX_RELATIVE_WEIGHT: f64 = 1e6;

impl<'a> ObservedCells<'a> {
    /// Lists the cells of `data` that are observed with a positive weight. The weights are divided by
    /// their median, and capped at [`MAX_RELATIVE_WEIGHT`].
    pub(crate) fn new(data: &Data<'a>) -> Self {
        let table = match data.sparse_fill() {
            Some(Absent::Missing) => data.to_sparse(),
            _ => Sparse::from_dense(data.values(), data.weights(), Absent::Missing),
        };
        let Some(mut weights) = table.weights().filter(|all| !all.is_empty()).map(<[f64]>::to_vec)
        else {
            return Self {
                weights: vec![1.0; table.stored_values().len()],
                table,
                weight_unit: 1.0,
                offsets: None,
            };
        };
        let weight_unit = quantile(&mut weights.clone(), 0.5);
        weights
            .iter_mut()
            .for_each(|weight| *weight = (*weight / weight_unit).min(MAX_RELATIVE_WEIGHT));
        Self { table, weights, weight_unit, offsets: None }
    }

    pub(crate) fn with_offsets(self, offsets: Option<Vec<f64>>) -> Self {
        Self { offsets, ..self }
    }

    /// Returns the offset of row `i`, which is 0 if the rows have none.
    pub(super) fn offset(&self, i: usize) -> f64 {
        self.offsets.as_ref().map_or(0.0, |offsets| offsets[i])
    }

    /// Returns the number of observed cells.
    pub(crate) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        self.table.shape()
    }

    /// Returns the column and the value of each observed cell in row `i`.
    pub(crate) fn row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        self.table.row_entries(i)
    }

    /// Approximates the largest singular value of a matrix with unit-variance noise in the observed cells.
    ///
    /// It is √r + √c, where a cell has on average r observed cells in its row and c in its column.
    pub(crate) fn noise_spectral_norm(&self) -> f64 {
        let rows = (0..self.shape().0).map(|i| self.table.span(i).len());
        let columns = self.table.summaries().iter().map(|column| column.observed);
        let square = |count: usize| (count as f64).powi(2);
        let totals = [rows.map(square).sum::<f64>(), columns.map(square).sum()];
        totals.iter().map(|total| (total / self.len() as f64).sqrt()).sum()
    }
}
