//! The library's rule for matching rows and columns, for tables that Python holds.

use latentkit::{Alignment, Counting, RowLabels};
use pyo3::prelude::*;

use crate::job::Failure;

/// What messages call a table, and its labels as text.
#[derive(FromPyObject)]
pub(crate) struct Labelled(String, Vec<String>);

impl Labelled {
    fn rows(&self) -> RowLabels<'_> {
        let labels = self.1.iter().map(String::as_str).collect();
        RowLabels { table: &self.0, labels, counting: Counting::DefaultIndex }
    }

    /// The positions to take from this table, unless it stays as it is.
    fn order(&self, alignment: Result<Alignment, String>) -> PyResult<Option<Vec<usize>>> {
        match alignment.map_err(|fault| Failure::input(format!("{}: {fault}", self.0)))? {
            Alignment::Order(order) => Ok(Some(order)),
            Alignment::Same | Alignment::Position => Ok(None),
        }
    }
}

#[pyfunction]
pub(crate) fn align_rows(leader: Labelled, table: Labelled) -> PyResult<Option<Vec<usize>>> {
    let alignment = table.rows().align_with(&leader.rows(), |row| format!("row {row}"));
    table.order(alignment.map_err(|fault| fault.0))
}

#[pyfunction]
pub(crate) fn align_columns(wanted: Vec<String>, table: Labelled) -> PyResult<Option<Vec<usize>>> {
    table.order(latentkit::align_columns(&wanted, &table.1).map_err(|fault| fault.0))
}
