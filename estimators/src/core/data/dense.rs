//! Dense tables in double or single precision.
//!
//! A large table of `f32` is read in place by the passes that dominate PCA, which then move half the
//! bytes and multiply twice as fast. Any other code gets a copy in `f64`, which is made on first use.

use std::ops::Range;
use std::sync::OnceLock;

use faer::{Mat, MatRef};

/// A dense table of `f32` values.
#[derive(Clone, Debug)]
pub struct SinglePrecision<'a> {
    values: MatRef<'a, f32>,
    /// The transpose in double precision, so that the rows are contiguous.
    widened: OnceLock<Mat<f64>>,
}

impl<'a> SinglePrecision<'a> {
    /// Views n × d `values`, in which NaN is a missing cell.
    pub fn new(values: MatRef<'a, f32>) -> Self {
        Self { values, widened: OnceLock::new() }
    }

    /// The values as they were given.
    pub fn values(&self) -> MatRef<'a, f32> {
        self.values
    }

    /// The values in double precision. The first call copies them.
    pub fn widened(&self) -> MatRef<'_, f64> {
        let (n, d) = self.values.shape();
        self.widened
            .get_or_init(|| Mat::from_fn(d, n, |j, i| self.values[(i, j)].into()))
            .transpose()
    }
}

/// A view of a dense matrix in either precision.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DenseRef<'a> {
    Double(MatRef<'a, f64>),
    Single(MatRef<'a, f32>),
}

impl<'a> From<MatRef<'a, f64>> for DenseRef<'a> {
    fn from(values: MatRef<'a, f64>) -> Self {
        Self::Double(values)
    }
}

impl DenseRef<'_> {
    pub(crate) fn shape(self) -> (usize, usize) {
        match self {
            Self::Double(values) => values.shape(),
            Self::Single(values) => values.shape(),
        }
    }

    pub(crate) fn is_single(self) -> bool {
        matches!(self, Self::Single(_))
    }

    /// Whether the cells of each row are adjacent in memory.
    pub(crate) fn is_row_major(self) -> bool {
        match self {
            Self::Double(values) => values.col_stride() == 1,
            Self::Single(values) => values.col_stride() == 1,
        }
    }

    #[inline]
    pub(crate) fn cell(self, i: usize, j: usize) -> f64 {
        match self {
            Self::Double(values) => values[(i, j)],
            Self::Single(values) => values[(i, j)].into(),
        }
    }

    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        match self {
            Self::Double(values) => Self::Double(values.get(rows, ..)),
            Self::Single(values) => Self::Single(values.get(rows, ..)),
        }
    }

    pub(crate) fn transpose(self) -> Self {
        match self {
            Self::Double(values) => Self::Double(values.transpose()),
            Self::Single(values) => Self::Single(values.transpose()),
        }
    }
}
