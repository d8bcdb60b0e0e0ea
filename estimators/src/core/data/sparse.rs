//! A table that stores only some of its cells.
//!
//! An entry is a stored cell. The others are absent, and all stand for 0 or all for a missing
//! value. Hidden cells are a block that is held out for cross-validation, and count as missing.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use faer::MatRef;
use faer::sparse::{SparseRowMatRef, SymbolicSparseRowMatRef};

use super::absent::Absent;
use super::summaries::{ColumnSummary, summarise_entries};
use crate::core::message::{Error, Place, Result};

/// An n × d table in compressed sparse row (CSR) form, with the value of the cells that it does not store.
///
/// A stored NaN is a missing cell.
///
/// ```
/// # use latentkit_estimators::{Absent, Data, Pca, Sparse};
/// let cells = vec![(0, 0, 3.0), (2, 1, 1.0), (1, 0, 2.0)];
/// let counts = Sparse::from_cells((4, 2), cells, Absent::Zero)?;
/// assert_eq!(counts.cell(3, 1), 0.0);
/// let fit = Pca::default().fit(&Data::from_sparse(&counts)?, 1)?;
/// assert_eq!(fit.intercepts(), [1.25, 0.25]);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sparse<'a> {
    columns: usize,
    /// The position of each row's first entry, and last the number of entries.
    row_starts: Cow<'a, [u32]>,
    /// The column of each entry, ascending within each row.
    indices: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
    absent: Absent,
    /// The weight of each entry, if the table came from a weighted dense one.
    weights: Option<Cow<'a, [f64]>>,
    /// Cells that are held out, and so are missing although the other absent cells are 0.
    hidden: Option<Arc<Block>>,
    /// This and the next two fields are caches.
    summaries: OnceLock<Arc<[ColumnSummary]>>,
    centred_squares: OnceLock<Arc<[f64]>>,
    dense: OnceLock<Vec<f64>>,
}

/// The cells where some rows and some columns cross. It lets zeros be held out without storing them.
#[derive(Debug)]
pub(crate) struct Block {
    pub rows: Vec<bool>,
    pub columns: Vec<bool>,
}

/// Up to this many cells, a table is handled quickly in either form.
const MAX_SMALL_CELLS: f64 = (1 << 20) as f64;

/// The sparse solvers are the faster ones up to this fraction of stored cells.
const MAX_DENSITY: f64 = 1.0 / 3.0;

/// With fewer rows or columns than this, the blocked dense solvers are hard to beat, and a lower density is needed.
const NARROW_SIDE: usize = 200;
const MAX_DENSITY_IF_NARROW: f64 = 0.1;

impl<'a> Sparse<'a> {
    /// Borrows `matrix`. It is copied if its rows are not packed and sorted, or it stores a NaN that need not be stored.
    pub fn new(matrix: SparseRowMatRef<'a, u32, f64>, absent: Absent) -> Result<Self> {
        let (symbolic, values) = matrix.parts();
        let (n, d) = matrix.shape();
        let row_starts = symbolic.row_ptr();
        let is_packed = symbolic.row_nnz().is_none()
            && row_starts[0] == 0
            && row_starts[n] as usize == values.len();
        let is_sorted = |i: usize| symbolic.col_idx_of_row_raw(i).is_sorted_by(|a, b| a < b);
        if is_packed
            && (0..n).all(is_sorted)
            && (absent == Absent::Zero || !values.iter().any(|y| y.is_nan()))
        {
            return Ok(Self::from_csr(d, row_starts, symbolic.col_idx(), values, absent));
        }
        let cells = matrix.triplet_iter().map(|cell| (cell.row as u32, cell.col as u32, *cell.val));
        Sparse::from_cells((n, d), cells.collect(), absent)
    }

    /// Wraps valid CSR arrays, without weights or hidden cells.
    fn from_csr(
        columns: usize,
        row_starts: impl Into<Cow<'a, [u32]>>,
        indices: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Cow<'a, [f64]>>,
        absent: Absent,
    ) -> Self {
        Self {
            columns,
            row_starts: row_starts.into(),
            indices: indices.into(),
            values: values.into(),
            absent,
            weights: None,
            hidden: None,
            summaries: OnceLock::new(),
            centred_squares: OnceLock::new(),
            dense: OnceLock::new(),
        }
    }

    /// Builds a table of this `shape` from (row, column, value) triplets, counted from 0 and in any order.
    ///
    /// A cell that is given twice is refused.
    pub fn from_cells(
        shape: (usize, usize),
        mut cells: Vec<(u32, u32, f64)>,
        absent: Absent,
    ) -> Result<Sparse<'static>> {
        let (n, d) = shape;
        let place = |&(i, j, _): &(u32, u32, f64)| Place::cell(i as usize, j as usize);
        if u32::try_from(cells.len().max(n).max(d)).is_err() {
            return Err(Error::data("a sparse table has at most 2³² − 1 rows, columns and cells"));
        }
        if let Some(cell) = cells.iter().find(|&&(i, j, _)| i as usize >= n || j as usize >= d) {
            return Err(Error::data(format!("this is outside a {n} × {d} table")).at(place(cell)));
        }
        let position = |&(i, j, _): &(u32, u32, f64)| u64::from(i) << 32 | u64::from(j);
        cells.sort_unstable_by_key(position);
        if let Some([cell, _]) = cells.array_windows().find(|[a, b]| position(a) == position(b)) {
            return Err(Error::data("the cell is listed twice").at(place(cell)));
        }
        let mut remaining = cells.iter().peekable();
        Ok(Sparse::from_rows(shape, absent, cells.len(), |row, push| {
            while let Some(&(_, j, y)) = remaining.next_if(|&&(i, ..)| i as usize == row) {
                push(j as usize, y);
            }
        }))
    }

    /// Builds a table row by row: `fill_row(i, push)` calls `push(column, value)` in ascending order of column.
    ///
    /// Values equal to `absent` are skipped. `capacity` is about the number of entries.
    pub(crate) fn from_rows(
        shape: (usize, usize),
        absent: Absent,
        capacity: usize,
        mut fill_row: impl FnMut(usize, &mut dyn FnMut(usize, f64)),
    ) -> Sparse<'static> {
        let (n, d) = shape;
        let mut row_starts = vec![0];
        let mut indices = Vec::with_capacity(capacity);
        let mut values = Vec::with_capacity(capacity);
        for i in 0..n {
            fill_row(i, &mut |j, y| {
                if !absent.is(y) {
                    indices.push(j as u32);
                    values.push(y);
                }
            });
            row_starts.push(indices.len() as u32);
        }
        Sparse::from_csr(d, row_starts, indices, values, absent)
    }

    /// Stores the cells of `values` that are not `absent`. With `weights`, cells of weight 0 are left out too.
    pub(crate) fn from_dense(
        values: MatRef<'_, f64>,
        weights: Option<MatRef<'_, f64>>,
        absent: Absent,
    ) -> Sparse<'static> {
        let mut entry_weights = Vec::new();
        let table = Sparse::from_rows(values.shape(), absent, 0, |i, push| {
            for (j, &y) in values.row(i).iter().enumerate().filter(|&(_, &y)| !absent.is(y)) {
                let weight = weights.map(|weights| weights[(i, j)]);
                if weight.is_none_or(|weight| weight > 0.0) {
                    push(j, y);
                    entry_weights.extend(weight);
                }
            }
        });
        Sparse { weights: weights.map(|_| entry_weights.into()), ..table }
    }

    /// Whether a table of this `shape` with this many `entries` is fitted faster in sparse form.
    ///
    /// By the project's own rule it must have over 2²⁰ cells, of which at most a third are stored,
    /// or at most a tenth if it has fewer than 200 rows or columns.
    #[doc(hidden)]
    pub fn is_worthwhile(shape: (usize, usize), entries: usize) -> bool {
        let (n, d) = shape;
        let max_density = if n.min(d) < NARROW_SIDE { MAX_DENSITY_IF_NARROW } else { MAX_DENSITY };
        Self::is_large(shape) && entries as f64 <= max_density * n as f64 * d as f64
    }

    /// Whether products with the table beat dense ones, even if it is not large. At most a tenth of its
    /// cells must be stored, the others must be zeros, and it must have 50 rows and columns.
    #[doc(hidden)]
    pub fn has_cheap_products(&self) -> bool {
        const MIN_SIDE: usize = 50;
        let (n, d) = self.shape();
        let max_entries = MAX_DENSITY_IF_NARROW * n as f64 * d as f64;
        self.absent() == Absent::Zero
            && n.min(d) >= MIN_SIDE
            && self.stored_values().len() as f64 <= max_entries
    }

    /// Whether an n × d table has over `MAX_SMALL_CELLS` cells, so that sparse storage can save
    /// time.
    pub(crate) fn is_large((n, d): (usize, usize)) -> bool {
        n as f64 * d as f64 > MAX_SMALL_CELLS
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows(), self.columns)
    }

    fn rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// What the cells that are not stored stand for.
    pub fn absent(&self) -> Absent {
        self.absent
    }

    /// The values of the stored entries, row after row.
    pub fn stored_values(&self) -> &[f64] {
        &self.values
    }

    /// The weight of each stored entry, if they are not all 1.
    #[inline(always)]
    pub(crate) fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// The stored entries as faer's sparse matrix.
    pub fn matrix(&self) -> SparseRowMatRef<'_, u32, f64> {
        let (n, d) = self.shape();
        let pattern =
            SymbolicSparseRowMatRef::new_checked(n, d, &self.row_starts, None, &self.indices);
        SparseRowMatRef::new(pattern, &self.values)
    }

    /// The columns of the entries of row `i`, ascending, and their values.
    #[inline(always)]
    pub fn row(&self, i: usize) -> (&[u32], &[f64]) {
        (&self.indices[self.span(i)], &self.values[self.span(i)])
    }

    /// The entries of row `i`, as pairs of column and value.
    pub fn row_entries(&self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let (indices, values) = self.row(i);
        indices.iter().zip(values).map(|(&j, &y)| (j as usize, y))
    }

    /// The positions of the entries of row `i` among all stored entries.
    #[inline(always)]
    pub(crate) fn span(&self, i: usize) -> Range<usize> {
        self.row_starts[i] as usize..self.row_starts[i + 1] as usize
    }

    /// The cell in row `i` and column `j`, whether it is stored or not.
    pub fn cell(&self, i: usize, j: usize) -> f64 {
        let (indices, values) = self.row(i);
        match indices.binary_search(&(j as u32)) {
            Ok(position) => values[position],
            Err(_) if self.hidden_in(i).is_some_and(|is_hidden| is_hidden[j]) => f64::NAN,
            Err(_) => self.absent.value(),
        }
    }

    /// The table as a dense matrix, which is made on the first call and takes 8 n d bytes.
    pub fn dense(&self) -> MatRef<'_, f64> {
        let (n, d) = self.shape();
        MatRef::from_row_major_slice(self.dense.get_or_init(|| self.dense_rows(0..n)), n, d)
    }

    /// Every cell of these `rows`, in row-major order.
    #[doc(hidden)]
    pub fn dense_rows(&self, rows: Range<usize>) -> Vec<f64> {
        let mut cells = vec![self.absent.value(); rows.len() * self.columns];
        for (i, row) in rows.zip(cells.chunks_exact_mut(self.columns.max(1))) {
            for (j, y) in self.row_entries(i) {
                row[j] = y;
            }
            for (y, &is_hidden) in row.iter_mut().zip(self.hidden_in(i).unwrap_or_default()) {
                if is_hidden {
                    *y = f64::NAN;
                }
            }
        }
        cells
    }

    /// Replaces each stored value by `change(row, column, value)`.
    #[doc(hidden)]
    pub fn map_stored(&mut self, change: impl Fn(usize, usize, f64) -> f64) {
        self.summaries.take();
        self.centred_squares.take();
        self.dense.take();
        for i in 0..self.rows() {
            let span = self.span(i);
            for (&j, y) in self.indices[span.clone()].iter().zip(&mut self.values.to_mut()[span]) {
                *y = change(i, j as usize, *y);
            }
        }
    }

    /// Copies these `rows`, in this order, into a new table.
    #[doc(hidden)]
    pub fn select_rows(&self, rows: &[usize]) -> Sparse<'static> {
        let entries = rows.iter().map(|&i| self.span(i).len()).sum();
        let table =
            Sparse::from_rows((rows.len(), self.columns), self.absent, entries, |i, push| {
                self.row_entries(rows[i]).for_each(|(j, y)| push(j, y));
            });
        let hidden = self.hidden().map(|block| Block {
            rows: rows.iter().map(|&i| block.rows[i]).collect(),
            columns: block.columns.clone(),
        });
        let weights = self
            .weights()
            .map(|all| rows.iter().flat_map(|&i| &all[self.span(i)]).copied().collect());
        Sparse { hidden: hidden.map(Arc::new), weights, ..table }
    }

    /// Copies these distinct `columns`, in this order, into a new table without weights.
    #[doc(hidden)]
    pub fn select_columns(&self, columns: &[usize]) -> Sparse<'static> {
        let mut new_index = vec![None; self.columns];
        for (new, &old) in columns.iter().enumerate() {
            new_index[old] = Some(new);
        }
        let entries = self.indices.iter().filter(|&&j| new_index[j as usize].is_some()).count();
        let mut row: Vec<(usize, f64)> = Vec::new();
        let table =
            Sparse::from_rows((self.rows(), columns.len()), self.absent, entries, |i, push| {
                row.extend(self.row_entries(i).filter_map(|(j, y)| Some((new_index[j]?, y))));
                row.sort_unstable_by_key(|&(j, _)| j);
                row.drain(..).for_each(|(j, y)| push(j, y));
            });
        let hidden = self.hidden().map(|block| Block {
            rows: block.rows.clone(),
            columns: columns.iter().map(|&j| block.columns[j]).collect(),
        });
        Sparse { hidden: hidden.map(Arc::new), ..table }
    }

    /// The transpose of the stored entries, by counting sort. Weights and hidden cells are dropped.
    pub(crate) fn transposed(&self) -> Sparse<'static> {
        let mut column_starts = vec![0; self.columns + 1];
        for &j in self.indices.iter() {
            column_starts[j as usize + 1] += 1;
        }
        for j in 0..self.columns {
            column_starts[j + 1] += column_starts[j];
        }
        let mut next_free = column_starts.clone();
        let mut indices = vec![0; self.values.len()];
        let mut values = vec![0.0; self.values.len()];
        for i in 0..self.rows() {
            for (j, y) in self.row_entries(i) {
                indices[next_free[j] as usize] = i as u32;
                values[next_free[j] as usize] = y;
                next_free[j] += 1;
            }
        }
        Sparse::from_csr(self.rows(), column_starts, indices, values, self.absent)
    }

    /// The same table, which borrows the entries until they are changed.
    pub(crate) fn view(&self) -> Sparse<'_> {
        Sparse {
            weights: self.weights.as_deref().map(Cow::from),
            hidden: self.hidden.clone(),
            summaries: self.summaries.clone(),
            centred_squares: self.centred_squares.clone(),
            ..Sparse::from_csr(
                self.columns,
                &*self.row_starts,
                &*self.indices,
                &*self.values,
                self.absent,
            )
        }
    }

    /// Copies the entries for which `keep(row, column)` holds, with their weights. The others
    /// become absent, and so do hidden cells.
    pub(crate) fn filter_entries(
        &self,
        mut keep: impl FnMut(usize, usize) -> bool,
    ) -> Sparse<'static> {
        let mut weights = Vec::new();
        let table = Sparse::from_rows(self.shape(), self.absent, self.values.len(), |i, push| {
            for (position, (j, y)) in self.span(i).zip(self.row_entries(i)) {
                if keep(i, j) {
                    push(j, y);
                    weights.extend(self.weights().map(|all| all[position]));
                }
            }
        });
        Sparse { weights: self.weights().map(|_| weights.into()), ..table }
    }

    /// Copies the entries in this range of `columns`, with their weights, into a table of the same
    /// shape. All other cells become absent, and so do hidden ones.
    pub(crate) fn column_range(&self, columns: Range<usize>) -> Sparse<'static> {
        fn gather<T: Copy>(all: &[T], spans: &[Range<usize>]) -> Vec<T> {
            spans.iter().map(|span| &all[span.clone()]).collect::<Vec<&[T]>>().concat()
        }

        let mut row_starts = vec![0];
        let mut spans = Vec::with_capacity(self.rows());
        for i in 0..self.rows() {
            let (indices, _) = self.row(i);
            let position = |column: usize| {
                self.span(i).start + indices.partition_point(|&j| (j as usize) < column)
            };
            let span = position(columns.start)..position(columns.end);
            row_starts.push(row_starts[i] + span.len() as u32);
            spans.push(span);
        }
        let indices = gather(&self.indices, &spans);
        let values = gather(&self.values, &spans);
        Sparse {
            weights: self.weights().map(|all| gather(all, &spans).into()),
            ..Sparse::from_csr(self.columns, row_starts, indices, values, self.absent)
        }
    }

    /// Copies this table, which must hide nothing yet, with the cells of `block` missing.
    pub(crate) fn with_hidden(&self, block: Block) -> Sparse<'static> {
        let table = self.filter_entries(|i, j| !(block.rows[i] && block.columns[j]));
        Sparse { hidden: (self.absent == Absent::Zero).then(|| block.into()), ..table }
    }

    /// The block of held-out cells, if there is one.
    pub(crate) fn hidden(&self) -> Option<&Block> {
        self.hidden.as_deref()
    }

    /// A flag for each column that says whether its cell in row `i` is hidden, or `None` if the row
    /// is outside the hidden block.
    pub(crate) fn hidden_in(&self, i: usize) -> Option<&[bool]> {
        self.hidden().filter(|block| block.rows[i]).map(|block| &block.columns[..])
    }

    /// Each column's count, mean and range over its observed cells, implicit zeros included.
    pub(crate) fn summaries(&self) -> &Arc<[ColumnSummary]> {
        self.summaries.get_or_init(|| {
            let (n, d) = self.shape();
            let rows_outside_block = (0..n).filter(|&i| self.hidden_in(i).is_none()).count();
            let padded_length = |j: usize| match self.absent {
                Absent::Zero if self.hidden().is_some_and(|block| block.columns[j]) => {
                    rows_outside_block
                }
                Absent::Zero => n,
                Absent::Missing => 0,
            };
            let entries = self.indices.iter().zip(&*self.values).map(|(&j, &y)| (j as usize, y));
            summarise_entries(entries, d, padded_length).into()
        })
    }

    /// Each column's sum of `term(column, value)` over its observed cells, implicit zeros included.
    pub(crate) fn column_sums(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.columns];
        let mut zeros: Vec<usize> = self.summaries().iter().map(|column| column.observed).collect();
        for (&j, &y) in self.indices.iter().zip(&*self.values).filter(|(_, y)| !y.is_nan()) {
            sums[j as usize] += term(j as usize, y);
            zeros[j as usize] -= 1;
        }
        for (j, count) in zeros.into_iter().enumerate().filter(|&(_, count)| count > 0) {
            sums[j] += count as f64 * term(j, 0.0);
        }
        sums
    }

    /// The sum of squared deviations of each column j from `centre(j)`.
    pub(crate) fn squares_about(&self, centre: impl Fn(usize) -> f64) -> Vec<f64> {
        let columns = self.summaries();
        let about_means = self
            .centred_squares
            .get_or_init(|| self.column_sums(|j, y| (y - columns[j].mean).powi(2)).into());
        let shift = |j: usize| columns[j].observed as f64 * (columns[j].mean - centre(j)).powi(2);
        (0..self.columns).map(|j| about_means[j] + shift(j)).collect()
    }

    /// Whether no cell is missing.
    pub(crate) fn is_complete(&self) -> bool {
        self.summaries().iter().all(|column| column.observed == self.rows())
    }
}
