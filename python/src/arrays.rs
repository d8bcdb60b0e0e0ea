//! Copies between NumPy's arrays and the library's matrices and tables.

use latentkit::faer::{Mat, MatMut, MatRef};
use latentkit::{Table, TableRows, linalg};
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

pub(crate) type Array<'py> = Bound<'py, PyArray2<f64>>;

/// Copies `matrix` to a C-ordered array.
pub(crate) fn array<'py>(py: Python<'py>, matrix: MatRef<'_, f64>) -> PyResult<Array<'py>> {
    filled_array(py, matrix.shape(), |into| {
        linalg::copy(into, matrix);
        Ok(())
    })
}

/// Makes a C-ordered array of this shape, whose every cell `fill` must write.
pub(crate) fn filled_array<'py>(
    py: Python<'py>,
    (rows, columns): (usize, usize),
    fill: impl FnOnce(MatMut<'_, f64>) -> PyResult<()>,
) -> PyResult<Array<'py>> {
    // Unlike the constructors of the crate `numpy`, this raises a MemoryError and does not panic.
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array: Array<'py> =
        EMPTY.import(py, "numpy", "empty")?.call1(((rows, columns),))?.cast_into()?;
    fill(MatMut::from_row_major_slice_mut(array.readwrite().as_slice_mut()?, rows, columns))?;
    Ok(array)
}

/// Copies `matrix` to an array, if there is one.
pub(crate) fn optional_array<'py>(
    py: Python<'py>,
    matrix: Option<MatRef<'_, f64>>,
) -> PyResult<Option<Array<'py>>> {
    matrix.map(|matrix| array(py, matrix)).transpose()
}

/// Copies `array` to a matrix.
pub(crate) fn matrix(array: &PyReadonlyArray2<'_, f64>) -> Mat<f64> {
    let view = array.as_array();
    Mat::from_fn(view.nrows(), view.ncols(), |i, j| view[(i, j)])
}

/// One of the library's tables of results. Python gets it as a dictionary.
#[derive(IntoPyObject)]
pub(crate) struct ResultTable<'py> {
    name: String,
    /// What the rows stand for, such as `variable`.
    row_kind: &'static str,
    /// The two indices of each row, if the rows are cells or pairs of variables.
    pairs: Vec<(usize, usize)>,
    columns: Vec<String>,
    values: Array<'py>,
}

/// Copies `tables` for Python.
pub(crate) fn result_tables<'py>(
    py: Python<'py>,
    tables: &[Table],
) -> PyResult<Vec<ResultTable<'py>>> {
    let convert = |table: &Table| {
        let (row_kind, pairs) = match &table.rows {
            TableRows::Variables => ("variable", Vec::new()),
            TableRows::Observations => ("row", Vec::new()),
            TableRows::Tasks => ("task", Vec::new()),
            TableRows::Cells(cells) => ("cell", cells.clone()),
            TableRows::Pairs(pairs) => ("pair", pairs.clone()),
            TableRows::Numbered(heading) => (*heading, Vec::new()),
            _ => ("number", Vec::new()),
        };
        let values = array(py, table.values.as_ref())?;
        Ok(ResultTable {
            name: table.name.clone(),
            row_kind,
            pairs,
            columns: table.columns.clone(),
            values,
        })
    };
    tables.iter().map(convert).collect()
}
