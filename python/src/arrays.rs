//! Between NumPy's arrays and the library's matrices.

use latentkit::faer::sparse::{SparseRowMatRef, SymbolicSparseRowMatRef};
use latentkit::faer::{Mat, MatRef};
use latentkit::{Absent, Frame, LabelType, Sparse, TableRows};
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::job::{Failure, Outcome};

pub(crate) type Array<'py> = Bound<'py, PyArray2<f64>>;

/// A copy of `matrix`, a row after another.
pub(crate) fn array<'py>(py: Python<'py>, matrix: MatRef<'_, f64>) -> PyResult<Array<'py>> {
    let (rows, columns) = matrix.shape();
    let mut values = Vec::new();
    values.try_reserve_exact(rows * columns).map_err(|_| {
        PyMemoryError::new_err(format!("an array of {rows} × {columns} does not fit in memory"))
    })?;
    matrix.row_iter().for_each(|row| values.extend(row.iter()));
    PyArray1::from_vec(py, values).reshape([matrix.nrows(), matrix.ncols()])
}

pub(crate) fn optional_array<'py>(
    py: Python<'py>,
    matrix: Option<MatRef<'_, f64>>,
) -> PyResult<Option<Array<'py>>> {
    matrix.map(|matrix| array(py, matrix)).transpose()
}

/// A copy of `array`.
pub(crate) fn matrix(array: &PyReadonlyArray2<'_, f64>) -> Mat<f64> {
    let view = array.as_array();
    Mat::from_fn(view.nrows(), view.ncols(), |i, j| view[(i, j)])
}

/// `latentkit._labels.Names`
#[derive(FromPyObject)]
struct Names {
    labels: Vec<String>,
    label_type: String,
}

/// `latentkit._labels.Coding`
#[derive(FromPyObject)]
struct Coding {
    column: usize,
    labels: Vec<String>,
    is_ordered: bool,
    label_type: String,
}

fn label_type(name: &str) -> Outcome<LabelType> {
    serde_json::from_value(name.into()).map_err(Failure::input)
}

/// `latentkit._tables.Table`, which says what the fields hold.
#[derive(FromPyObject)]
pub(crate) struct Table<'py> {
    label: String,
    pub shape: (usize, usize),
    names: Option<Names>,
    codings: Vec<Coding>,
    values: PyReadonlyArray1<'py, f64>,
    strides: (usize, usize),
    listed: Option<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>)>,
    absent_is_missing: bool,
}

impl Table<'_> {
    /// What makes a frame of the same memory, once the interpreter's lock is released.
    pub(crate) fn lend<'a>(&'a self) -> PyResult<Lent<'a>> {
        let Self { label, shape, names, codings, strides, .. } = self;
        let (values, (n, d)) = (self.values.as_slice()?, *shape);
        let absent = if self.absent_is_missing { Absent::Missing } else { Absent::Zero };
        let listed = match &self.listed {
            Some((starts, columns)) => Some((starts.as_slice()?, columns.as_slice()?)),
            None => None,
        };
        Ok(Box::new(move || {
            Frame::require_room_for_shape(n, d)?;
            let mut frame = match (listed, *strides) {
                (Some((starts, columns)), _) => {
                    let pattern = SymbolicSparseRowMatRef::new_checked(n, d, starts, None, columns);
                    Frame::from_sparse(Sparse::new(SparseRowMatRef::new(pattern, values), absent)?)
                }
                (None, (step, 1)) => Frame::new(
                    MatRef::from_column_major_slice_with_stride(values, d, n, step).transpose(),
                ),
                (None, (_, step)) => {
                    Frame::new(MatRef::from_column_major_slice_with_stride(values, n, d, step))
                }
            };
            frame = frame.called(label).indexed_from_zero();
            frame.take_quickest_form();
            if let Some(names) = names {
                frame = frame
                    .with_names(names.labels.clone())?
                    .with_name_type(label_type(&names.label_type)?);
            }
            for given in codings {
                let coding = latentkit::Coding {
                    labels: given.labels.clone(),
                    is_ordered: given.is_ordered,
                    label_type: label_type(&given.label_type)?,
                };
                frame = frame.with_coding(given.column, coding);
            }
            Ok(frame)
        }))
    }
}

pub(crate) type Lent<'a> = Box<dyn FnOnce() -> Outcome<Frame<'a>> + Send + 'a>;

/// A table's name, what its rows stand for, their pairs of indices if they are pairs, its headings and its values.
pub(crate) type Labelled<'py> =
    (String, &'static str, Vec<(usize, usize)>, Vec<String>, Array<'py>);

pub(crate) fn labelled(py: Python<'_>, table: latentkit::Table) -> PyResult<Labelled<'_>> {
    let (rows, pairs) = match table.rows {
        TableRows::Variables => ("variable", Vec::new()),
        TableRows::Observations => ("row", Vec::new()),
        TableRows::Tasks => ("task", Vec::new()),
        TableRows::Cells(cells) => ("cell", cells),
        TableRows::Pairs(pairs) => ("pair", pairs),
        TableRows::Numbered(heading) => (heading, Vec::new()),
        _ => ("number", Vec::new()),
    };
    Ok((table.name, rows, pairs, table.columns, array(py, table.values.as_ref())?))
}
