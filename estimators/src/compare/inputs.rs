//! Checks the matrices that are to be compared.

use faer::MatRef;

use crate::core::{Data, Error, Input, Place, Result, memory, require_cells};

/// Refuses matrices with different numbers of rows, or too large for the copies and cross-products that a comparison makes.
pub(super) fn require_comparable(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<()> {
    if a.nrows() != b.nrows() {
        return Err(Error::data(format!(
            "the two matrices have {} and {} rows",
            a.nrows(),
            b.nrows()
        )));
    }
    let rows = a.nrows() as f64;
    let columns = (a.ncols() + b.ncols()) as f64;
    memory::require(8.0 * columns * (4.0 * rows + columns), || {
        format!("comparing {rows} rows of {} and {} columns", a.ncols(), b.ncols())
    })
}

/// Wraps `matrix`, and refuses missing and infinite cells.
pub(super) fn require_finite(matrix: MatRef<'_, f64>) -> Result<Data<'_>> {
    require_cells(Input::Values, matrix, f64::is_finite, "cannot be compared")?;
    Data::new(matrix)
}

/// Wraps the true values, and refuses constant columns as well as cells that are not finite.
pub(super) fn require_varying(truth: MatRef<'_, f64>) -> Result<Data<'_>> {
    let truth = require_finite(truth)?;
    match truth.constant_columns() {
        constant if constant.is_empty() => Ok(truth),
        constant => Err(Error::data("the true values never vary, so there is nothing to recover")
            .at(Place::columns(constant))),
    }
}
