//! An owned copy of some rows of the data, such as a fold or a bootstrap resample.

use faer::MatRef;

use crate::core::{Block, Context, Data, Error, Place, Result, Sparse};

/// Selected rows, with their weights, targets and offsets. A sparse table stays sparse.
pub(super) struct RowSubset {
    values: Values,
    weights: Option<Dense>,
    targets: Option<Dense>,
    pub offsets: Option<Vec<f64>>,
}

enum Values {
    Dense(Dense),
    Sparse(Box<Sparse<'static>>),
}

/// A dense table with the layout of the one that it was copied from, which makes copying quickest.
#[derive(Clone)]
struct Dense {
    cells: Vec<f64>,
    shape: (usize, usize),
    is_row_major: bool,
}

impl Dense {
    fn from_fn(shape: (usize, usize), cell: impl Fn(usize, usize) -> f64) -> Self {
        let (n, d) = shape;
        let mut cells = Vec::with_capacity(n * d);
        (0..d).for_each(|j| cells.extend((0..n).map(|i| cell(i, j))));
        Self { cells, shape, is_row_major: false }
    }

    /// Copies these `rows` of `matrix`.
    fn gather(matrix: MatRef<'_, f64>, rows: &[usize]) -> Self {
        let shape = (rows.len(), matrix.ncols());
        let mut cells = Vec::with_capacity(shape.0 * shape.1);
        let by_rows = matrix.try_as_row_major();
        match by_rows {
            Some(matrix) => {
                rows.iter().for_each(|&i| cells.extend_from_slice(matrix.row(i).as_slice()))
            }
            None => {
                matrix.col_iter().for_each(|column| cells.extend(rows.iter().map(|&i| column[i])))
            }
        }
        Self { cells, shape, is_row_major: by_rows.is_some() }
    }

    fn view(&self) -> MatRef<'_, f64> {
        let view = if self.is_row_major {
            MatRef::from_row_major_slice
        } else {
            MatRef::from_column_major_slice
        };
        view(&self.cells, self.shape.0, self.shape.1)
    }

    fn select_columns(&self, columns: &[usize]) -> Self {
        let view = self.view();
        Self::from_fn((view.nrows(), columns.len()), |i, j| view[(i, columns[j])])
    }
}

impl RowSubset {
    /// Copies these `rows` of `data`. A row may be repeated.
    pub fn new(data: &Data<'_>, rows: &[usize]) -> Self {
        let pick = |matrix: MatRef<'_, f64>| Dense::gather(matrix, rows);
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
        let pick = |table: &Dense| table.select_columns(columns);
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
                let view = values.view();
                let cell = |i: usize, j: usize| if masked[j] { f64::NAN } else { view[(i, j)] };
                Values::Dense(Dense::from_fn(view.shape(), cell))
            }
            Values::Sparse(table) => {
                let block = Block { rows: vec![true; table.shape().0], columns: masked.to_vec() };
                Values::Sparse(table.with_hidden(block).into())
            }
        };
        self.with_cells(values, self.weights.clone())
    }

    /// Returns a subset with the same targets and offsets, and other values and weights.
    fn with_cells(&self, values: Values, weights: Option<Dense>) -> Self {
        Self { values, weights, targets: self.targets.clone(), offsets: self.offsets.clone() }
    }

    /// Divides each column by its entry of `scales`, unless that is 0.
    pub fn divide_columns(&mut self, scales: &[f64]) {
        let divide = |j: usize, y: f64| if scales[j] > 0.0 { y / scales[j] } else { y };
        match &mut self.values {
            Values::Dense(values) => {
                let (n, d) = values.shape;
                if values.is_row_major {
                    values
                        .cells
                        .iter_mut()
                        .zip((0..d).cycle())
                        .for_each(|(y, j)| *y = divide(j, *y));
                } else {
                    for (j, column) in values.cells.chunks_mut(n.max(1)).enumerate() {
                        column.iter_mut().for_each(|y| *y = divide(j, *y));
                    }
                }
            }
            Values::Sparse(table) => table.map_stored(|_, j, y| divide(j, y)),
        }
    }

    /// Borrows the subset as input for a fit.
    pub fn data(&self) -> Result<Data<'_>> {
        let mut data = match &self.values {
            Values::Dense(values) => Data::new(values.view())?,
            Values::Sparse(table) => Data::from_sparse(table)?,
        };
        if let Some(weights) = &self.weights {
            data = data.with_weights(weights.view())?;
        }
        if let Some(targets) = &self.targets {
            data = data.with_targets(targets.view())?;
        }
        if let Some(offsets) = &self.offsets {
            data = data.with_offsets(offsets)?;
        }
        Ok(data)
    }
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
