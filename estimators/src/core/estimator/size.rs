//! The size of a fit, and the memory that any fit of that size needs.

use crate::core::data::{Accepts, Data};

/// The dimensions of a fit, from which its memory is estimated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// The number of rows, n.
    pub rows: usize,
    /// The number of columns, d.
    pub columns: usize,
    /// The rank, k.
    pub rank: usize,
    /// Whether any cell is missing.
    pub missing: bool,
    /// The number of threads that the fit may use.
    pub threads: usize,
    /// The number of stored entries, if the table is sparse.
    pub stored_entries: Option<usize>,
    /// The number of columns of the targets.
    pub tasks: usize,
}

const BYTES_PER_NUMBER: f64 = 8.0;

/// A fit holds about three matrices the size of its scores and its loadings.
const RESULT_COPIES: f64 = 3.0;

/// A dense fit holds about two working copies of its data.
const WORKING_COPIES: f64 = 2.0;

/// A sparse fit holds its entries by row and by column, with their indices.
const NUMBERS_PER_SPARSE_ENTRY: f64 = 2.5;

impl Size {
    /// The size of a fit of `data` at `rank` on this many `threads`.
    pub(crate) fn new(data: &Data<'_>, rank: usize, threads: usize) -> Self {
        Self {
            rows: data.rows(),
            columns: data.columns(),
            rank,
            missing: data.missing_cells() > 0,
            threads,
            stored_entries: data.sparse().map(|table| table.stored_values().len()),
            tasks: data.targets().map_or(0, |targets| targets.ncols()),
        }
    }

    /// The bytes that any fit needs for its scores and loadings and for working copies of the data.
    ///
    /// An estimator that `accepts` a covariance matrix needs no working copies. A sparse table
    /// costs only its stored entries if the estimator accepts sparse input, and otherwise one more
    /// dense copy.
    pub fn baseline_memory(self, accepts: Accepts) -> f64 {
        let n = self.rows as f64;
        let d = self.columns as f64;
        let k = self.rank.min(self.columns) as f64;
        let working_copies = if accepts.covariance { 0.0 } else { WORKING_COPIES };
        let cells = match self.stored_entries {
            Some(entries) if accepts.sparse => NUMBERS_PER_SPARSE_ENTRY * entries as f64,
            // The sparse table has to be made dense first.
            Some(_) => (working_copies + 1.0) * n * d,
            None => working_copies * n * d,
        };
        BYTES_PER_NUMBER * (RESULT_COPIES * (n + d) * k + cells)
    }
}
