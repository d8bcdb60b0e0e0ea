//! Columns that never vary. They say nothing of the latent, and their intercepts would be infinite
//! or their noise 0, so the model is fitted without them and then widened to answer for all columns.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::{AxisRotation, Data, Error, Input, Place, Result, Table, TableRows};
use crate::numerics::stored;

/// Which columns of a table the model has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The places of the columns that vary, rising.
    pub kept: Vec<usize>,
    /// The place and the value of each other column.
    pub constants: Vec<(usize, f64)>,
}

impl Layout {
    /// The layout of `data`. Refuses if too few columns vary for `rank`.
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
        let constants: Vec<_> = constant.iter().map(|&j| (j, data.summaries()[j].max)).collect();
        Ok(Self { kept, constants })
    }

    /// Whether every column varies.
    pub(super) fn is_whole_table(&self) -> bool {
        self.constants.is_empty()
    }

    /// The columns of the whole table.
    pub(super) fn columns(&self) -> usize {
        self.kept.len() + self.constants.len()
    }

    /// The kept columns of `values`.
    pub(super) fn narrowed(&self, values: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(values.nrows(), self.kept.len(), |i, j| values[(i, self.kept[j])])
    }

    /// `matrix`, which has a row for each kept column, with rows of `filler` for the others.
    pub(super) fn widened(&self, matrix: MatRef<'_, f64>, filler: f64) -> Mat<f64> {
        let mut all = Mat::full(self.columns(), matrix.ncols(), filler);
        for (&j, row) in self.kept.iter().zip(matrix.row_iter()) {
            all.row_mut(j).copy_from(row);
        }
        all
    }

    /// The same for one value of each kept column.
    pub(super) fn widened_list<T: Copy>(&self, values: &[T], filler: T) -> Vec<T> {
        let mut all = vec![filler; self.columns()];
        self.kept.iter().zip(values).for_each(|(&j, &value)| all[j] = value);
        all
    }

    /// The `cells` of some rows in the kept columns, with each constant column at its value.
    pub(super) fn widened_cells(&self, cells: MatRef<'_, f64>) -> Mat<f64> {
        let mut all = self.widened(cells.transpose(), 0.0).transpose().to_owned();
        self.constants.iter().for_each(|&(j, value)| all.col_mut(j).fill(value));
        all
    }

    /// `table` with blanks for the constant columns.
    pub(super) fn widened_table(&self, mut table: Table) -> Table {
        match &mut table.rows {
            TableRows::Variables => table.values = self.widened(table.values.as_ref(), f64::NAN),
            TableRows::Pairs(pairs) => {
                pairs.iter_mut().for_each(|pair| *pair = (self.kept[pair.0], self.kept[pair.1]));
            }
            _ => {}
        }
        table
    }

    /// Where a `place` among the kept columns is in the whole table.
    pub(super) fn widened_place(&self, place: &Place) -> Place {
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

    pub(super) fn widened_error(&self, error: Error) -> Error {
        let place = self.widened_place(error.place());
        error.at(place)
    }
}

/// A fit's layout, and its coefficients for all columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Widened {
    pub layout: Layout,
    #[serde(with = "stored")]
    pub slopes: Mat<f64>,
    #[serde(with = "stored")]
    pub basis: Mat<f64>,
    pub intercepts: Vec<f64>,
}

impl Widened {
    /// Whether it suits a saved fit whose own slopes have this `shape`.
    pub(super) fn is_valid(&self, shape: (usize, usize)) -> bool {
        let Layout { kept, constants } = &self.layout;
        let d = self.layout.columns();
        kept.len() == shape.0
            && kept.is_sorted_by(|a, b| a < b)
            && kept.iter().chain(constants.iter().map(|(j, _)| j)).all(|&j| j < d)
            && self.slopes.shape() == (d, shape.1)
            && self.basis.shape() == (d, shape.1)
            && self.intercepts.len() == d
    }
}

/// A rotation of all columns' loadings, as the kept columns see it.
pub(super) struct NarrowedTurn<'a> {
    pub turn: &'a dyn AxisRotation,
    pub layout: &'a Layout,
}

impl AxisRotation for NarrowedTurn<'_> {
    fn on_scores(&self) -> Mat<f64> {
        self.turn.on_scores()
    }

    fn on_loadings(&self) -> Mat<f64> {
        self.turn.on_loadings()
    }

    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let all = self.turn.differential(self.layout.widened(change, 0.0).as_ref())?;
        Ok(self.layout.narrowed(all.transpose()).transpose().to_owned())
    }
}
