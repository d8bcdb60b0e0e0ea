//! A copy of some rows of the data, with whatever accompanies them.

use faer::{Mat, MatRef};

use crate::interface::{Context, Data, Error, Place, Result};

pub(super) struct RowSubset {
    pub values: Mat<f64>,
    pub weights: Option<Mat<f64>>,
    pub targets: Option<Mat<f64>>,
    pub offsets: Option<Vec<f64>>,
}

impl RowSubset {
    pub fn of(data: &Data<'_>, rows: &[usize]) -> Self {
        let pick = |m: MatRef<'_, f64>| Mat::from_fn(rows.len(), m.ncols(), |i, j| m[(rows[i], j)]);
        Self {
            values: pick(data.values()),
            weights: data.weights().map(pick),
            targets: data.targets().map(pick),
            offsets: data.offsets().map(|offsets| rows.iter().map(|&i| offsets[i]).collect()),
        }
    }

    /// These rows in the `kept` columns only.
    pub fn of_columns(&self, kept: &[usize]) -> Self {
        let pick = |m: &Mat<f64>| Mat::from_fn(m.nrows(), kept.len(), |i, j| m[(i, kept[j])]);
        Self {
            values: pick(&self.values),
            weights: self.weights.as_ref().map(pick),
            targets: self.targets.clone(),
            offsets: self.offsets.clone(),
        }
    }

    pub fn data(&self) -> Result<Data<'_>> {
        self.data_with(self.values.as_ref())
    }

    /// These rows with other `values` in their cells.
    pub fn data_with<'a>(&'a self, values: MatRef<'a, f64>) -> Result<Data<'a>> {
        let data = Data::new(values)?;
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
    context.clone().with_threads(1).with_progress(|_| ())
}
