//! A copy of some rows of the data, with whatever accompanies them.

use faer::{Mat, MatRef};

use crate::core::{Block, Context, Data, Error, Place, Result, Sparse};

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
    pub fn of(data: &Data<'_>, rows: &[usize]) -> Self {
        let pick = |m: MatRef<'_, f64>| Mat::from_fn(rows.len(), m.ncols(), |i, j| m[(rows[i], j)]);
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

    /// These rows in the `kept` columns only.
    pub fn of_columns(&self, kept: &[usize]) -> Self {
        let pick = |m: &Mat<f64>| Mat::from_fn(m.nrows(), kept.len(), |i, j| m[(i, kept[j])]);
        let values = match &self.values {
            Values::Dense(values) => Values::Dense(pick(values)),
            Values::Sparse(table) => Values::Sparse(table.select_columns(kept).into()),
        };
        self.with(values, self.weights.as_ref().map(pick))
    }

    /// These rows with the cells of the `hidden` columns missing.
    pub fn hiding(&self, hidden: &[bool]) -> Self {
        let values = match &self.values {
            Values::Dense(values) => {
                let shown = |i: usize, j: usize| if hidden[j] { f64::NAN } else { values[(i, j)] };
                Values::Dense(Mat::from_fn(values.nrows(), values.ncols(), shown))
            }
            Values::Sparse(table) => {
                let block = Block { rows: vec![true; table.shape().0], columns: hidden.to_vec() };
                Values::Sparse(table.with_hidden(block).into())
            }
        };
        self.with(values, self.weights.clone())
    }

    fn with(&self, values: Values, weights: Option<Mat<f64>>) -> Self {
        Self { values, weights, targets: self.targets.clone(), offsets: self.offsets.clone() }
    }

    /// Divides each column by its entry of `scales`, unless that is 0.
    pub fn divide(&mut self, scales: &[f64]) {
        let divided = |j: usize, y: f64| if scales[j] > 0.0 { y / scales[j] } else { y };
        match &mut self.values {
            Values::Dense(values) => {
                (0..scales.len()).for_each(|j| {
                    values.col_as_slice_mut(j).iter_mut().for_each(|y| *y = divided(j, *y))
                });
            }
            Values::Sparse(table) => table.map_stored(|_, j, y| divided(j, y)),
        }
    }

    pub fn data(&self) -> Result<Data<'_>> {
        let data = match &self.values {
            Values::Dense(values) => Data::new(values.as_ref())?,
            Values::Sparse(table) => Data::from_sparse(table)?,
        };
        let data = self.weights.iter().try_fold(data, |data, w| data.with_weights(w.as_ref()))?;
        let data = self.targets.iter().try_fold(data, |data, t| data.with_targets(t.as_ref()))?;
        self.offsets.iter().try_fold(data, |data, offsets| data.with_offsets(offsets))
    }
}

/// `error`, met on a copy of `rows`, with its place counted in the whole data.
pub(super) fn in_whole(error: Error, rows: &[usize]) -> Error {
    let place = match error.place().clone() {
        Place::Rows(input, at) => Place::Rows(input, at.iter().map(|&i| rows[i]).collect()),
        Place::Cells(input, at) => {
            Place::Cells(input, at.iter().map(|&(i, j)| (rows[i], j)).collect())
        }
        other => other,
    };
    error.at(place)
}

/// The context of one among many fits: they run side by side, and only their count is progress.
pub(super) fn for_one_of_many(context: &Context) -> Context {
    context.clone().with_threads(1).with_progress(|_| ()).with_notices(|_| ())
}
