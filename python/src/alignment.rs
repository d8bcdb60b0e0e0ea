//! Matches the rows or columns of two Python tables by their labels, as the library does for files.

use latentkit::{Alignment, Counting, RowLabels};
use pyo3::prelude::*;

use crate::failure::Failure;

/// `latentkit._labels.Axis`: the labels of a table's rows or columns.
#[derive(FromPyObject)]
pub(crate) struct Axis {
    /// What messages call the table.
    table: String,
    labels: Vec<String>,
}

impl Axis {
    fn as_rows(&self) -> RowLabels<'_> {
        let labels = self.labels.iter().map(String::as_str).collect();
        RowLabels { table: &self.table, labels, counting: Counting::DefaultIndex }
    }

    /// The positions to take from this table under `alignment`, or `None` if it stays as it is.
    fn order(&self, alignment: latentkit::Result<Alignment>) -> PyResult<Option<Vec<usize>>> {
        match alignment.map_err(Failure::from)? {
            Alignment::Order(order) => Ok(Some(order)),
            Alignment::Same | Alignment::Position => Ok(None),
        }
    }
}

/// The order that matches the rows of `table` to those of `reference`, or `None` if they need no reordering.
#[pyfunction]
pub(crate) fn align_rows(reference: Axis, table: Axis) -> PyResult<Option<Vec<usize>>> {
    let alignment = table.as_rows().align_with(&reference.as_rows(), |row| format!("row {row}"));
    table.order(alignment.map_err(|error| error.into_error(&table.table)))
}

/// The positions of the `wanted` columns in `table`, or `None` if they need no reordering.
#[pyfunction]
pub(crate) fn align_columns(wanted: Vec<String>, table: Axis) -> PyResult<Option<Vec<usize>>> {
    table.order(
        latentkit::align_columns(&wanted, &table.labels)
            .map_err(|error| error.into_error(&table.table)),
    )
}
