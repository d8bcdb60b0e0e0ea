//! Columns that never vary say nothing of the latent, and their intercepts would be infinite or their
//! noise 0. So the model is fitted to the varying columns alone, and its results are expanded to all columns.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::{AxisRotation, Data, Error, Input, Place, Result, Table, TableRows};
use crate::numerics::stored;

/// Which columns of a table the model has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct VaryingColumns {
    /// The indices of the columns that vary, in increasing order.
    pub kept: Vec<usize>,
    /// The index and the value of each other column.
    pub constants: Vec<(usize, f64)>,
}

impl VaryingColumns {
    /// Finds the columns of `data` that vary, and refuses if they are too few for `rank`.
    pub(super) fn new(data: &Data<'_>, rank: usize) -> Result<Self> {
        let constant = data.constant_columns();
        let kept: Vec<usize> =
            (0..data.columns()).filter(|j| constant.binary_search(j).is_err()).collect();
        if kept.len() < rank {
            let detail = format!(
                "every observed value is the same, which leaves too few columns for rank {rank}"
            );
            return Err(Error::data(detail).at(Place::columns(constant)));
        }
        let constants = constant.iter().map(|&j| (j, data.summaries()[j].max)).collect();
        Ok(Self { kept, constants })
    }

    pub(super) fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    /// The number of columns of the whole table.
    fn total(&self) -> usize {
        self.kept.len() + self.constants.len()
    }

    /// The varying columns of `values`.
    pub(super) fn select(&self, values: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(values.nrows(), self.kept.len(), |i, j| values[(i, self.kept[j])])
    }

    /// Expands a `matrix` that has a row for each varying column, with rows of `filler` for the others.
    pub(super) fn expand_rows(&self, matrix: MatRef<'_, f64>, filler: f64) -> Mat<f64> {
        let mut all = Mat::full(self.total(), matrix.ncols(), filler);
        for (&j, row) in self.kept.iter().zip(matrix.row_iter()) {
            all.row_mut(j).copy_from(row);
        }
        all
    }

    /// Expands a list of one value for each varying column, with `filler` for the others.
    pub(super) fn expand_list<T: Copy>(&self, values: &[T], filler: T) -> Vec<T> {
        let mut all = vec![filler; self.total()];
        self.kept.iter().zip(values).for_each(|(&j, &value)| all[j] = value);
        all
    }

    /// Expands `cells`, which has a column for each varying column, to the whole table, with each constant
    /// column at its value.
    pub(super) fn expand_cells(&self, cells: MatRef<'_, f64>) -> Mat<f64> {
        let mut all = self.expand_rows(cells.transpose(), 0.0).transpose().to_owned();
        self.constants.iter().for_each(|&(j, value)| all.col_mut(j).fill(value));
        all
    }

    /// Expands a `table` of results, with blanks for the constant columns.
    pub(super) fn expand_table(&self, mut table: Table) -> Table {
        match &mut table.rows {
            TableRows::Variables => {
                table.values = self.expand_rows(table.values.as_ref(), f64::NAN)
            }
            TableRows::Pairs(pairs) => {
                pairs.iter_mut().for_each(|pair| *pair = (self.kept[pair.0], self.kept[pair.1]));
            }
            _ => {}
        }
        table
    }

    /// Converts a `place` among the varying columns to one in the whole table.
    pub(super) fn expand_place(&self, place: &Place) -> Place {
        match place {
            Place::Columns(Input::Values, columns) => {
                Place::columns(columns.iter().map(|&j| self.kept[j]))
            }
            Place::Cells(Input::Values, cells) => {
                Place::Cells(Input::Values, cells.iter().map(|&(i, j)| (i, self.kept[j])).collect())
            }
            other => other.clone(),
        }
    }

    /// Makes an `error` about the varying columns point into the whole table.
    pub(super) fn expand_error(&self, error: Error) -> Error {
        let place = self.expand_place(error.place());
        error.at(place)
    }
}

/// The coefficients of a fit that left columns out, with zeros for those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ExpandedCoefficients {
    #[serde(rename = "layout")]
    pub varying: VaryingColumns,
    #[serde(with = "stored")]
    pub slopes: Mat<f64>,
    #[serde(with = "stored")]
    pub basis: Mat<f64>,
    pub intercepts: Vec<f64>,
}

impl ExpandedCoefficients {
    /// Whether they suit a loaded fit of so many varying `columns` at this `rank`.
    pub(super) fn is_valid(&self, columns: usize, rank: usize) -> bool {
        let VaryingColumns { kept, constants } = &self.varying;
        let d = self.varying.total();
        kept.len() == columns
            && kept.is_sorted_by(|a, b| a < b)
            && kept.iter().chain(constants.iter().map(|(j, _)| j)).all(|&j| j < d)
            && self.slopes.shape() == (d, rank)
            && self.basis.shape() == (d, rank)
            && self.intercepts.len() == d
    }
}

/// A rotation of the loadings of all columns, restricted to the varying ones.
pub(super) struct RestrictedRotation<'a> {
    pub rotation: &'a dyn AxisRotation,
    pub varying: &'a VaryingColumns,
}

impl AxisRotation for RestrictedRotation<'_> {
    fn on_scores(&self) -> Mat<f64> {
        self.rotation.on_scores()
    }

    fn on_loadings(&self) -> Mat<f64> {
        self.rotation.on_loadings()
    }

    fn uses_rotation_scale(&self) -> bool {
        self.rotation.uses_rotation_scale()
    }

    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let all = self.rotation.differential(self.varying.expand_rows(change, 0.0).as_ref())?;
        Ok(self.varying.select(all.transpose()).transpose().to_owned())
    }
}
