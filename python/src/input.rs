//! Python's tables of input, as the library's frames.
//!
//! An array is borrowed while the interpreter's lock is held, and a frame is made of that view after
//! the lock is released, since checking a large table takes time.

use latentkit::faer::MatRef;
use latentkit::faer::sparse::{SparseRowMatRef, SymbolicSparseRowMatRef};
use latentkit::{Absent, Frame, LabelType, Source, Sparse, memory};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::failure::{Failure, Outcome};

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

/// The memory of a table. Only a large, dense one stays in single precision.
#[derive(FromPyObject)]
enum Cells<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

/// `latentkit._tables.Table`, which says what the fields hold.
#[derive(FromPyObject)]
struct Table<'py> {
    label: String,
    shape: (usize, usize),
    names: Option<Names>,
    codings: Vec<Coding>,
    values: Cells<'py>,
    strides: (usize, usize),
    sparsity: Option<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>)>,
    absent_is_missing: bool,
}

/// `latentkit._tables.Rows`
#[derive(FromPyObject)]
pub(crate) struct Rows<'py> {
    values: Table<'py>,
    weights: Option<Table<'py>>,
    targets: Option<Table<'py>>,
    as_is: bool,
}

/// The values of a table, in Python's memory.
#[derive(Clone, Copy)]
enum Values<'a> {
    Dense(MatRef<'a, f64>),
    Single(MatRef<'a, f32>),
    Csr { row_starts: &'a [u32], columns: &'a [u32], cells: &'a [f64], absent: Absent },
}

/// A [`Table`] that can be used without the interpreter's lock.
struct TableView<'a> {
    label: &'a str,
    shape: (usize, usize),
    names: Option<&'a Names>,
    codings: &'a [Coding],
    values: Values<'a>,
}

/// [`Rows`] that can be used without the interpreter's lock.
pub(crate) struct RowsView<'a> {
    values: TableView<'a>,
    weights: Option<TableView<'a>>,
    targets: Option<TableView<'a>>,
    as_is: bool,
}

impl Table<'_> {
    /// Views `cells` with this table's shape and strides.
    fn matrix<'a, T>(&self, cells: &'a [T]) -> MatRef<'a, T> {
        let (n, d) = self.shape;
        match self.strides {
            (row_stride, 1) => {
                MatRef::from_column_major_slice_with_stride(cells, d, n, row_stride).transpose()
            }
            (_, column_stride) => {
                MatRef::from_column_major_slice_with_stride(cells, n, d, column_stride)
            }
        }
    }

    fn view(&self) -> PyResult<TableView<'_>> {
        let values = match (&self.values, &self.sparsity) {
            (Cells::Double(cells), Some((row_starts, columns))) => Values::Csr {
                row_starts: row_starts.as_slice()?,
                columns: columns.as_slice()?,
                cells: cells.as_slice()?,
                absent: if self.absent_is_missing { Absent::Missing } else { Absent::Zero },
            },
            (Cells::Double(cells), None) => Values::Dense(self.matrix(cells.as_slice()?)),
            (Cells::Single(cells), _) => Values::Single(self.matrix(cells.as_slice()?)),
        };
        let names = self.names.as_ref();
        Ok(TableView {
            label: &self.label,
            shape: self.shape,
            names,
            codings: &self.codings,
            values,
        })
    }
}

impl Rows<'_> {
    /// Borrows the memory of the tables.
    pub(crate) fn view(&self) -> PyResult<RowsView<'_>> {
        Ok(RowsView {
            values: self.values.view()?,
            weights: self.weights.as_ref().map(Table::view).transpose()?,
            targets: self.targets.as_ref().map(Table::view).transpose()?,
            as_is: self.as_is,
        })
    }
}

fn parse_label_type(name: &str) -> Outcome<LabelType> {
    serde_json::from_value(name.into()).map_err(Failure::input)
}

impl<'a> TableView<'a> {
    /// A frame that reads Python's memory in place.
    fn borrowed_frame(&self) -> Outcome<Frame<'a>> {
        let (n, d) = self.shape;
        Frame::require_room_for_shape(n, d)?;
        self.with_labels(match self.values {
            Values::Dense(matrix) => Frame::new(matrix),
            Values::Single(matrix) => Frame::from_single_precision(matrix),
            Values::Csr { row_starts, columns, cells, absent } => {
                let pattern = SymbolicSparseRowMatRef::new_checked(n, d, row_starts, None, columns);
                let table = Sparse::new(SparseRowMatRef::new(pattern, cells), absent)?;
                Frame::from_sparse(table)
            }
        })
    }

    /// Gives `frame` the name of this table, and the labels of its columns and categories.
    fn with_labels<'f>(&self, frame: Frame<'f>) -> Outcome<Frame<'f>> {
        let mut frame = frame.called(self.label).indexed_from_zero();
        if let Some(names) = self.names {
            let label_type = parse_label_type(&names.label_type)?;
            frame = frame.with_names(names.labels.clone())?.with_name_type(label_type);
        }
        for given in self.codings {
            let coding = latentkit::Coding {
                labels: given.labels.clone(),
                is_ordered: given.is_ordered,
                label_type: parse_label_type(&given.label_type)?,
            };
            frame = frame.with_coding(given.column, coding);
        }
        Ok(frame)
    }
}

impl<'a> RowsView<'a> {
    /// The number of columns of the observations.
    pub(crate) fn columns(&self) -> usize {
        self.values.shape.1
    }

    /// A source that reads Python's memory in place.
    pub(crate) fn borrowed_source(&self) -> Outcome<Source<'a>> {
        self.source(TableView::borrowed_frame)
    }

    /// A source that owns copies of the tables, or `None` if any is sparse or in single precision, or
    /// if they have more than `max_cells` in all.
    pub(crate) fn copied_source(&self, max_cells: usize) -> Outcome<Option<Source<'static>>> {
        let mut cells = 0;
        for table in
            [Some(&self.values), self.weights.as_ref(), self.targets.as_ref()].into_iter().flatten()
        {
            let Values::Dense(matrix) = table.values else { return Ok(None) };
            cells += matrix.nrows() * matrix.ncols();
        }
        if cells > max_cells || memory::require(8.0 * cells as f64, String::new).is_err() {
            return Ok(None);
        }
        let copy = |table: &TableView<'a>| match table.values {
            Values::Dense(matrix) => table.with_labels(Frame::copy_from(matrix)),
            _ => unreachable!("every table was found to be dense"),
        };
        self.source(copy).map(Some)
    }

    /// Converts the values, weights and targets with `to_frame`, and bundles them as the library's
    /// input for a fit.
    fn source<'f>(
        &self,
        to_frame: impl Fn(&TableView<'a>) -> Outcome<Frame<'f>>,
    ) -> Outcome<Source<'f>> {
        let mut source = Source::new(to_frame(&self.values)?).as_is(self.as_is);
        if let Some(weights) = &self.weights {
            source = source.with_weights(to_frame(weights)?);
        }
        if let Some(targets) = &self.targets {
            source = source.with_targets(to_frame(targets)?, &[]);
        }
        Ok(source)
    }
}
