//! A table that lists only some of its cells.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use faer::MatRef;
use faer::sparse::{SparseRowMatRef, SymbolicSparseRowMatRef};

use super::absent::Absent;
use super::summaries::{ColumnSummary, summarise_listed};
use crate::core::message::{Error, Place, Result};

/// An n × d table in compressed rows, with what its other cells are. A listed NaN is a missing cell.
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
    starts: Cow<'a, [u32]>,
    /// Ascending within each row.
    indices: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
    absent: Absent,
    /// Of the listed cells, where they came from a weighted dense table.
    weights: Option<Cow<'a, [f64]>>,
    hidden: Option<Arc<Block>>,
    summaries: OnceLock<Arc<[ColumnSummary]>>,
    squares: OnceLock<Arc<[f64]>>,
    written_out: OnceLock<Vec<f64>>,
}

/// The starts of the rows, and the cells' columns and values.
type Arrays<'a> = (Cow<'a, [u32]>, Cow<'a, [u32]>, Cow<'a, [f64]>);

/// The cells where some rows and some columns cross. It lets zeros be held out without listing them.
#[derive(Debug)]
pub(crate) struct Block {
    pub rows: Vec<bool>,
    pub columns: Vec<bool>,
}

/// Up to this many cells, a table is handled quickly in any form.
const SMALL: f64 = (1 << 20) as f64;

/// With fewer rows or columns than this, the dense solvers' blocks are hard to beat.
const NARROW: usize = 200;

impl<'a> Sparse<'a> {
    /// Borrows `matrix`, or copies it if its rows are not packed, or it lists a missing cell that need not be.
    pub fn new(matrix: SparseRowMatRef<'a, u32, f64>, absent: Absent) -> Result<Self> {
        let (symbolic, values) = matrix.parts();
        let (n, d) = matrix.shape();
        let is_sorted = |i: usize| symbolic.col_idx_of_row_raw(i).is_sorted_by(|a, b| a < b);
        if symbolic.row_nnz().is_none()
            && (symbolic.row_ptr()[0], symbolic.row_ptr()[n] as usize) == (0, values.len())
            && (0..n).all(is_sorted)
            && (absent == Absent::Zero || !values.iter().any(|y| y.is_nan()))
        {
            let (starts, indices) = (symbolic.row_ptr().into(), symbolic.col_idx().into());
            return Ok(Self::of(d, (starts, indices, values.into()), absent));
        }
        let cells = matrix.triplet_iter().map(|cell| (cell.row as u32, cell.col as u32, *cell.val));
        Sparse::from_cells((n, d), cells.collect(), absent)
    }

    fn of(columns: usize, (starts, indices, values): Arrays<'a>, absent: Absent) -> Self {
        let (summaries, squares, written_out) = Default::default();
        let (weights, hidden) = (None, None);
        Self {
            columns,
            starts,
            indices,
            values,
            absent,
            weights,
            hidden,
            summaries,
            squares,
            written_out,
        }
    }

    /// The table of this `shape` with these (row, column, value), counted from 0, in any order. None may be repeated.
    pub fn from_cells(
        (n, d): (usize, usize),
        mut cells: Vec<(u32, u32, f64)>,
        absent: Absent,
    ) -> Result<Sparse<'static>> {
        let place = |cell: &(u32, u32, f64)| Place::cell(cell.0 as usize, cell.1 as usize);
        if u32::try_from(cells.len().max(n).max(d)).is_err() {
            return Err(Error::data("a sparse table has at most 2³² − 1 rows, columns and cells"));
        } else if let Some(cell) = cells.iter().find(|c| c.0 as usize >= n || c.1 as usize >= d) {
            return Err(Error::data(format!("this is outside a {n} × {d} table")).at(place(cell)));
        }
        cells.sort_unstable_by_key(|cell| u64::from(cell.0) << 32 | u64::from(cell.1));
        if let Some([cell, _]) = cells.array_windows().find(|[a, b]| (a.0, a.1) == (b.0, b.1)) {
            return Err(Error::data("the cell is listed twice").at(place(cell)));
        }
        let (room, mut rest) = (cells.len(), &cells[..]);
        Ok(Sparse::from_rows((n, d), absent, room, |i, list| {
            let own;
            (own, rest) =
                rest.split_at(rest.iter().take_while(|cell| cell.0 as usize == i).count());
            own.iter().for_each(|cell| list(cell.1 as usize, cell.2));
        }))
    }

    /// The table whose rows `fill` lists in turn, each by ascending column. `room` is about the number of cells.
    pub(crate) fn from_rows(
        (n, d): (usize, usize),
        absent: Absent,
        room: usize,
        mut fill: impl FnMut(usize, &mut dyn FnMut(usize, f64)),
    ) -> Sparse<'static> {
        let (mut starts, mut indices, mut values) =
            (vec![0], Vec::with_capacity(room), Vec::with_capacity(room));
        for i in 0..n {
            fill(i, &mut |j, y| {
                if !absent.is(y) {
                    indices.push(j as u32);
                    values.push(y);
                }
            });
            starts.push(indices.len() as u32);
        }
        Sparse::of(d, (starts.into(), indices.into(), values.into()), absent)
    }

    /// Whether a table of this `shape`, of which so many cells are `listed`, is best kept sparse.
    #[doc(hidden)]
    pub fn suits((n, d): (usize, usize), listed: usize) -> bool {
        let most = if n.min(d) < NARROW { 0.1 } else { 1.0 / 3.0 };
        Self::is_large((n, d)) && listed as f64 <= most * n as f64 * d as f64
    }

    pub(crate) fn is_large((n, d): (usize, usize)) -> bool {
        n as f64 * d as f64 > SMALL
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.columns)
    }

    /// What the cells are that it does not list.
    pub fn absent(&self) -> Absent {
        self.absent
    }

    /// The values of the listed cells, row after row.
    pub fn listed(&self) -> &[f64] {
        &self.values
    }

    /// The listed cells as faer's matrix.
    pub fn matrix(&self) -> SparseRowMatRef<'_, u32, f64> {
        let ((n, d), Self { starts, indices, .. }) = (self.shape(), self);
        let pattern = SymbolicSparseRowMatRef::new_checked(n, d, starts, None, indices);
        SparseRowMatRef::new(pattern, &self.values)
    }

    /// The columns that row `i` lists, ascending, and their values.
    #[inline(always)]
    pub fn row(&self, i: usize) -> (&[u32], &[f64]) {
        (&self.indices[self.span(i)], &self.values[self.span(i)])
    }

    /// The same, as pairs.
    #[doc(hidden)]
    pub fn cells_of(&self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let (indices, values) = self.row(i);
        indices.iter().zip(values).map(|(&j, &y)| (j as usize, y))
    }

    /// Where row `i` lies among the listed cells.
    #[inline(always)]
    pub(crate) fn span(&self, i: usize) -> Range<usize> {
        self.starts[i] as usize..self.starts[i + 1] as usize
    }

    /// One cell, listed or not.
    pub fn cell(&self, i: usize, j: usize) -> f64 {
        let (indices, values) = self.row(i);
        let unlisted = if self.is_hidden(i, j) { f64::NAN } else { self.absent.value() };
        indices.binary_search(&(j as u32)).map_or(unlisted, |at| values[at])
    }

    /// Every cell, written out on the first call. That takes 8 n d bytes.
    pub fn dense(&self) -> MatRef<'_, f64> {
        let (n, d) = self.shape();
        MatRef::from_row_major_slice(self.written_out.get_or_init(|| self.write_out(0..n)), n, d)
    }

    /// Every cell of these `rows`, row after row.
    #[doc(hidden)]
    pub fn write_out(&self, rows: Range<usize>) -> Vec<f64> {
        let mut all = vec![self.absent.value(); rows.len() * self.columns];
        for (i, row) in rows.zip(all.chunks_exact_mut(self.columns.max(1))) {
            self.cells_of(i).for_each(|(j, y)| row[j] = y);
            let hidden = self.hidden_in(i).unwrap_or_default().iter().zip(row);
            hidden.filter(|(is, _)| **is).for_each(|(_, y)| *y = f64::NAN);
        }
        all
    }

    /// Replaces each listed value by `change(row, column, value)`.
    #[doc(hidden)]
    pub fn map_listed(&mut self, change: impl Fn(usize, usize, f64) -> f64) {
        (self.summaries, self.squares, self.written_out) = Default::default();
        for i in 0..self.shape().0 {
            let span = self.span(i);
            let cells = self.indices[span.clone()].iter().zip(&mut self.values.to_mut()[span]);
            cells.for_each(|(&j, y)| *y = change(i, j as usize, *y));
        }
    }

    /// These `rows`, in this order.
    #[doc(hidden)]
    pub fn of_rows(&self, rows: &[usize]) -> Sparse<'static> {
        let room = rows.iter().map(|&i| self.span(i).len()).sum();
        let table = Sparse::from_rows((rows.len(), self.columns), self.absent, room, |at, list| {
            self.cells_of(rows[at]).for_each(|(j, y)| list(j, y));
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

    /// These different `columns`, in this order.
    #[doc(hidden)]
    pub fn of_columns(&self, columns: &[usize]) -> Sparse<'static> {
        let (mut places, mut row) = (vec![None; self.columns], Vec::new());
        columns.iter().zip(0..).for_each(|(&j, place)| places[j] = Some(place));
        let room = self.indices.iter().filter(|&&j| places[j as usize].is_some()).count();
        let shape = (self.shape().0, columns.len());
        let table = Sparse::from_rows(shape, self.absent, room, |i, list| {
            row.extend(self.cells_of(i).filter_map(|(j, y)| Some((places[j]?, y))));
            row.sort_unstable_by_key(|cell: &(usize, f64)| cell.0);
            row.drain(..).for_each(|(j, y)| list(j, y));
        });
        let hidden = self.hidden().map(|block| Block {
            rows: block.rows.clone(),
            columns: columns.iter().map(|&j| block.columns[j]).collect(),
        });
        Sparse { hidden: hidden.map(Arc::new), ..table }
    }

    /// The listed cells alone, with rows and columns exchanged.
    pub(crate) fn transposed(&self) -> Sparse<'static> {
        let mut starts = vec![0; self.columns + 1];
        self.indices.iter().for_each(|&j| starts[j as usize + 1] += 1);
        (0..self.columns).for_each(|j| starts[j + 1] += starts[j]);
        let (n, count, mut next) = (self.shape().0, self.values.len(), starts.clone());
        let (mut indices, mut values) = (vec![0; count], vec![0.0; count]);
        for i in 0..n {
            for (j, y) in self.cells_of(i) {
                (indices[next[j] as usize], values[next[j] as usize]) = (i as u32, y);
                next[j] += 1;
            }
        }
        Sparse::of(n, (starts.into(), indices.into(), values.into()), self.absent)
    }

    /// The same table, sharing its cells until they are changed.
    pub(crate) fn view(&self) -> Sparse<'_> {
        let cells = ((*self.starts).into(), (*self.indices).into(), (*self.values).into());
        Sparse {
            weights: self.weights.as_deref().map(Cow::from),
            hidden: self.hidden.clone(),
            summaries: self.summaries.clone(),
            squares: self.squares.clone(),
            ..Sparse::of(self.columns, cells, self.absent)
        }
    }

    /// The listed cells that are `wanted`, given their row and column. The others become absent.
    pub(crate) fn keeping(&self, mut wanted: impl FnMut(usize, usize) -> bool) -> Sparse<'static> {
        let mut weights = Vec::new();
        let table = Sparse::from_rows(self.shape(), self.absent, self.values.len(), |i, list| {
            for (at, (j, y)) in self.span(i).zip(self.cells_of(i)).filter(|c| wanted(i, c.1.0)) {
                list(j, y);
                weights.extend(self.weights().map(|all| all[at]));
            }
        });
        Sparse { weights: self.weights().map(|_| weights.into()), ..table }
    }

    /// The listed cells in this range of `columns`, in a table of the same shape.
    pub(crate) fn slab(&self, columns: Range<usize>) -> Sparse<'static> {
        let within = |i: usize| {
            let place = |end: usize| {
                self.span(i).start + self.row(i).0.partition_point(|&j| (j as usize) < end)
            };
            place(columns.start)..place(columns.end)
        };
        let spans: Vec<Range<usize>> = (0..self.shape().0).map(within).collect();
        fn pick<T: Copy>(all: &[T], spans: &[Range<usize>]) -> Cow<'static, [T]> {
            spans.iter().map(|span| &all[span.clone()]).collect::<Vec<&[T]>>().concat().into()
        }
        let mut starts = vec![0];
        spans.iter().for_each(|span| starts.push(starts[starts.len() - 1] + span.len() as u32));
        let cells = (starts.into(), pick(&self.indices, &spans), pick(&self.values, &spans));
        Sparse {
            weights: self.weights().map(|all| pick(all, &spans)),
            ..Sparse::of(self.columns, cells, self.absent)
        }
    }

    /// This table, which hides nothing yet, with the cells of `block` missing.
    pub(crate) fn hiding(&self, block: Block) -> Sparse<'static> {
        let table = self.keeping(|i, j| !(block.rows[i] && block.columns[j]));
        Sparse { hidden: (self.absent == Absent::Zero).then(|| block.into()), ..table }
    }

    /// The cells of `values` that are not `absent`. With `weights`, those of weight 0 count as missing.
    pub(crate) fn of_dense(
        values: MatRef<'_, f64>,
        weights: Option<MatRef<'_, f64>>,
        absent: Absent,
    ) -> Sparse<'static> {
        let counts = |i: usize, j: usize| weights.is_none_or(|weights| weights[(i, j)] > 0.0);
        let table = Sparse::from_rows(values.shape(), absent, 0, |i, list| {
            let cells = values.row(i).iter().enumerate();
            cells.filter(|&(j, &y)| !absent.is(y) && counts(i, j)).for_each(|(j, &y)| list(j, y));
        });
        let of_listed = |weights: MatRef<'_, f64>| {
            let of_row = |i: usize| table.cells_of(i).map(move |(j, _)| weights[(i, j)]);
            (0..values.nrows()).flat_map(of_row).collect()
        };
        Sparse { weights: weights.map(of_listed), ..table }
    }

    /// Each listed cell's weight, where they are not all 1.
    #[inline(always)]
    pub(crate) fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub(crate) fn hidden(&self) -> Option<&Block> {
        self.hidden.as_deref()
    }

    /// Which columns are hidden in row `i`, if any are.
    pub(crate) fn hidden_in(&self, i: usize) -> Option<&[bool]> {
        self.hidden().filter(|block| block.rows[i]).map(|block| &block.columns[..])
    }

    fn is_hidden(&self, i: usize, j: usize) -> bool {
        self.hidden_in(i).is_some_and(|columns| columns[j])
    }

    pub(crate) fn summaries(&self) -> &Arc<[ColumnSummary]> {
        self.summaries.get_or_init(|| {
            let (n, d) = self.shape();
            let shown = (0..n).filter(|&i| self.hidden_in(i).is_none()).count();
            let filled = |j: usize| match self.absent {
                Absent::Zero if self.hidden().is_some_and(|block| block.columns[j]) => shown,
                Absent::Zero => n,
                Absent::Missing => 0,
            };
            summarise_listed(
                self.indices.iter().map(|&j| j as usize).zip(self.listed().iter().copied()),
                d,
                filled,
            )
            .into()
        })
    }

    /// Each column's sum of `term(column, value)` over its observed cells, zeros among them.
    pub(crate) fn column_sums(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.columns];
        let mut unlisted: Vec<usize> = self.summaries().iter().map(|c| c.observed).collect();
        for (&j, &y) in self.indices.iter().zip(self.listed()).filter(|(_, y)| !y.is_nan()) {
            sums[j as usize] += term(j as usize, y);
            unlisted[j as usize] -= 1;
        }
        for (j, count) in unlisted.into_iter().enumerate().filter(|(_, count)| *count > 0) {
            sums[j] += count as f64 * term(j, 0.0);
        }
        sums
    }

    /// Each column's sum of squares about its entry of `centre`.
    pub(crate) fn squares_about(&self, centre: impl Fn(usize) -> f64) -> Vec<f64> {
        let columns = self.summaries();
        let own = self
            .squares
            .get_or_init(|| self.column_sums(|j, y| (y - columns[j].mean).powi(2)).into());
        (0..self.columns)
            .map(|j| own[j] + columns[j].observed as f64 * (columns[j].mean - centre(j)).powi(2))
            .collect()
    }

    /// Whether no cell is missing.
    pub(crate) fn is_complete(&self) -> bool {
        self.summaries().iter().all(|column| column.observed == self.shape().0)
    }
}
