//! An owned copy of some rows of the data, such as a fold or a bootstrap resample.

use faer::{Mat, MatRef};

use crate::core::{Block, Context, Data, Error, Place, Result, Sparse, blocks};

/// Selected rows, with their weights, targets and offsets. A sparse table stays sparse.
pub(super) struct RowSubset {
    values: Values,
    weights: Option<Mat<f64>>,
    targets: Option<Mat<f64>>,
    pub offsets: Option<Vec<f64>>,
}

enum Values {
    Dense(Mat<f64>),
    Sparse(Box<Sparse<'static>>),
}

impl RowSubset {
    /// Copies these `rows` of `data`. A row may be repeated.
    pub fn new(data: &Data<'_>, rows: &[usize]) -> Self {
        let pick = |matrix: MatRef<'_, f64>| gather_rows(matrix, rows);
        Self {
            values: match data.sparse() {
                Some(table) => Values::Sparse(table.select_rows(rows).into()),
                None => Values::Dense(pick(data.values())),
            },
            weights: data.weights().map(pick),
            targets: data.targets().map(pick),
            offsets: data.offsets().map(|offsets| rows.iter().map(|&i| offsets[i]).collect()),
        }
    }

    /// Returns a copy that has only these `columns`.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let pick = |m: &Mat<f64>| Mat::from_fn(m.nrows(), columns.len(), |i, j| m[(i, columns[j])]);
        let values = match &self.values {
            Values::Dense(values) => Values::Dense(pick(values)),
            Values::Sparse(table) => Values::Sparse(table.select_columns(columns).into()),
        };
        self.with_cells(values, self.weights.as_ref().map(pick))
    }

    /// Returns a copy in which every cell of the `masked` columns is missing.
    pub fn mask_columns(&self, masked: &[bool]) -> Self {
        let values = match &self.values {
            Values::Dense(values) => {
                let cell = |i: usize, j: usize| if masked[j] { f64::NAN } else { values[(i, j)] };
                Values::Dense(Mat::from_fn(values.nrows(), values.ncols(), cell))
            }
            Values::Sparse(table) => {
                let block = Block { rows: vec![true; table.shape().0], columns: masked.to_vec() };
                Values::Sparse(table.with_hidden(block).into())
            }
        };
        self.with_cells(values, self.weights.clone())
    }

    /// Returns a subset with the same targets and offsets, and other values and weights.
    fn with_cells(&self, values: Values, weights: Option<Mat<f64>>) -> Self {
        Self { values, weights, targets: self.targets.clone(), offsets: self.offsets.clone() }
    }

    /// Divides each column by its entry of `scales`, unless that is 0.
    pub fn divide_columns(&mut self, scales: &[f64]) {
        let divide = |j: usize, y: f64| if scales[j] > 0.0 { y / scales[j] } else { y };
        match &mut self.values {
            Values::Dense(values) => {
                for j in 0..scales.len() {
                    values.col_as_slice_mut(j).iter_mut().for_each(|y| *y = divide(j, *y));
                }
            }
            Values::Sparse(table) => table.map_stored(|_, j, y| divide(j, y)),
        }
    }

    /// Borrows the subset as input for a fit.
    pub fn data(&self) -> Result<Data<'_>> {
        let mut data = match &self.values {
            Values::Dense(values) => Data::new(values.as_ref())?,
            Values::Sparse(table) => Data::from_sparse(table)?,
        };
        if let Some(weights) = &self.weights {
            data = data.with_weights(weights.as_ref())?;
        }
        if let Some(targets) = &self.targets {
            data = data.with_targets(targets.as_ref())?;
        }
        if let Some(offsets) = &self.offsets {
            data = data.with_offsets(offsets)?;
        }
        Ok(data)
    }
}

/// Copies these `rows` of `matrix`. It takes a few at a time, so that those of a row-major matrix stay in
/// the cache until all their cells are read.
fn gather_rows(matrix: MatRef<'_, f64>, rows: &[usize]) -> Mat<f64> {
    const BLOCK_ROWS: usize = 32;
    let height = if matrix.col_stride() == 1 { BLOCK_ROWS } else { rows.len().max(1) };
    let mut copy = Mat::zeros(rows.len(), matrix.ncols());
    for block in blocks(0..rows.len(), height) {
        for (j, column) in matrix.col_iter().enumerate() {
            let cells = copy.col_as_slice_mut(j)[block.clone()].iter_mut();
            cells.zip(&rows[block.clone()]).for_each(|(cell, &i)| *cell = column[i]);
        }
    }
    copy
}

/// Returns the indices of at most `limit` of `n` rows, at a constant stride.
pub(super) fn strided_rows(n: usize, limit: usize) -> Vec<usize> {
    (0..n).step_by(n.div_ceil(limit)).collect()
}

/// Renumbers the rows named by an `error` that arose on a copy of these `rows`, as in the original data.
pub(super) fn with_original_rows(error: Error, rows: &[usize]) -> Error {
    let place = match error.place().clone() {
        Place::Rows(input, found) => Place::Rows(input, found.iter().map(|&i| rows[i]).collect()),
        Place::Cells(input, found) => {
            Place::Cells(input, found.iter().map(|&(i, j)| (rows[i], j)).collect())
        }
        other => other,
    };
    error.at(place)
}

/// The context for one of many fits that run in parallel. It has one thread, and reports no
/// progress and no notices.
pub(super) fn worker_context(context: &Context) -> Context {
    context.clone().with_threads(1).with_progress(|_| ()).with_notices(|_| ())
}
