//! Reads and changes the values of a frame in any form of storage, and checks that copies fit in memory.
//!
//! A sparse table stores only its listed cells. The unlisted ones are all zero or all missing.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{
    Absent, Data, Error, ErrorKind, Result, SinglePrecision, Sparse, memory,
};

use super::frame::Frame;
use crate::table::Storage;

/// The bytes that preparing and checking take for each row, for its index, its total and the like.
const BYTES_PER_ROW: f64 = 40.0;

/// The further bytes for each row of a sparse table. Its checks densify some columns, and its products take blocks of vectors.
const EXTRA_BYTES_PER_SPARSE_ROW: f64 = 100.0;

/// The bytes for each column: a few copies of its name, its summary and its range.
const BYTES_PER_COLUMN: f64 = 500.0;

/// A listed cell of a sparse table is a 4-byte column index and an 8-byte value.
const BYTES_PER_LISTED_CELL: f64 = 12.0;

impl<'a> Frame<'a> {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.sheet.rows, self.sheet.columns())
    }

    /// The values, with an observation in each row. A [sparse](Self::sparse) table is densified for this.
    pub fn matrix(&self) -> MatRef<'_, f64> {
        let (n, d) = self.shape();
        match &self.sheet.storage {
            Storage::Borrowed(matrix) => *matrix,
            Storage::Single(table) => table.widened(),
            Storage::Sparse(table) => table.dense(),
            owned => MatRef::from_row_major_slice(owned.dense(), n, d),
        }
    }

    /// The values, if they are stored as a sparse table.
    pub fn sparse(&self) -> Option<&Sparse<'a>> {
        match &self.sheet.storage {
            Storage::Sparse(table) => Some(table),
            _ => None,
        }
    }

    /// The table, if it is stored in single precision.
    pub(super) fn single_precision(&self) -> Option<&SinglePrecision<'a>> {
        match &self.sheet.storage {
            Storage::Single(table) => Some(table),
            _ => None,
        }
    }

    /// The values as an estimator takes them, dense or sparse as they are stored.
    pub(super) fn data(&self) -> Result<Data<'_>> {
        match &self.sheet.storage {
            Storage::Sparse(table) => Data::from_sparse(table),
            Storage::Single(table) => Data::from_single_precision(table),
            _ => Data::new(self.matrix()),
        }
    }

    /// Converts the triplets that a file listed to a sparse table, or to a dense one if that is faster.
    pub(super) fn compress_triplets(&mut self) -> Result<()> {
        let shape = self.shape();
        let Storage::Triplets(cells, absent) = &mut self.sheet.storage else { return Ok(()) };
        let absent = *absent;
        let table = Sparse::from_cells(shape, std::mem::take(cells), absent);
        self.sheet.storage = Storage::Sparse(table.map_err(|error| self.error(error))?);
        self.absent = Some(absent);
        self.densify_if_faster();
        Ok(())
    }

    /// Densifies a sparse table that is small or has most of its cells listed, since dense kernels are then faster.
    pub(super) fn densify_if_faster(&mut self) {
        if self
            .sparse()
            .is_some_and(|table| !Sparse::is_worthwhile(table.shape(), table.stored_values().len()))
        {
            // A table that is too large to densify stays sparse.
            self.densify().ok();
        }
    }

    /// Converts a sparse table to dense storage, and fails if that does not fit in memory.
    pub(crate) fn densify(&mut self) -> Result<()> {
        if self.sparse().is_some() {
            let (n, d) = self.shape();
            memory::require(8.0 * n as f64 * d as f64, || {
                format!("{}: a table of {n} rows × {d} columns", self.name)
            })?;
            self.sheet.storage.dense_mut();
        }
        Ok(())
    }

    /// The bytes that a copy of the values takes.
    pub(super) fn bytes(&self) -> f64 {
        let (n, d) = self.shape();
        match self.sparse() {
            Some(table) => BYTES_PER_LISTED_CELL * table.stored_values().len() as f64,
            None => 8.0 * n as f64 * d as f64,
        }
    }

    /// Fails unless there is memory for the indices, names and summaries of this many rows and
    /// columns. The values themselves are not counted.
    #[doc(hidden)]
    pub fn require_room_for_shape(rows: usize, columns: usize) -> Result<()> {
        memory::require(BYTES_PER_ROW * rows as f64 + BYTES_PER_COLUMN * columns as f64, || {
            format!("a table of {rows} rows × {columns} columns")
        })
    }

    /// Fails unless there is memory for the indices, names and summaries that preparing the table
    /// needs. If preparing `may_change` the values, borrowed or sparse ones need room for a copy
    /// too.
    pub(super) fn require_room_to_prepare(&self, may_change: bool) -> Result<()> {
        let (n, d) = self.shape();
        Self::require_room_for_shape(n, d)?;
        if self.sparse().is_some() {
            memory::require((BYTES_PER_ROW + EXTRA_BYTES_PER_SPARSE_ROW) * n as f64, || {
                format!("a table of {n} rows × {d} columns")
            })?;
        }
        let may_be_copied = may_change || self.single_precision().is_some();
        if may_be_copied && !matches!(self.sheet.storage, Storage::Dense(_)) {
            self.require_room_for_copy()?;
        }
        Ok(())
    }

    /// Refuses to go on if a copy of the values does not fit in memory.
    pub(super) fn require_room_for_copy(&self) -> Result<()> {
        let (n, d) = self.shape();
        memory::require(self.bytes(), || {
            format!("{}: a copy of its {n} rows × {d} columns", self.name)
        })
    }

    /// The value in row `i` and column `j`.
    pub(super) fn cell(&self, i: usize, j: usize) -> f64 {
        match self.sparse() {
            Some(table) => table.cell(i, j),
            None => self.matrix()[(i, j)],
        }
    }

    /// Calls `visit` with the column and the value of each cell. In a sparse table, one call stands
    /// for all the unlisted cells of a column.
    pub(super) fn for_each_value(&self, mut visit: impl FnMut(usize, f64)) {
        let (n, d) = self.shape();
        let Some(table) = self.sparse() else {
            for row in self.matrix().row_iter() {
                row.iter().enumerate().for_each(|(j, &y)| visit(j, y));
            }
            return;
        };
        let mut listed_in_column = vec![0; d];
        for (j, y) in (0..n).flat_map(|i| table.row_entries(i)) {
            listed_in_column[j] += 1;
            visit(j, y);
        }
        for j in (0..d).filter(|&j| listed_in_column[j] < n) {
            visit(j, table.absent().value());
        }
    }

    /// The number of cells of row `i` that are not missing.
    pub(super) fn observed_in_row(&self, i: usize) -> usize {
        let Some(table) = self.sparse() else {
            return self.matrix().row(i).iter().filter(|y| !y.is_nan()).count();
        };
        let (_, listed) = table.row(i);
        let present = if table.absent() == Absent::Zero { self.shape().1 } else { listed.len() };
        present - listed.iter().filter(|y| y.is_nan()).count()
    }

    /// The sum of each row, in a table without missing cells.
    pub(super) fn row_totals(&self) -> Vec<f64> {
        let total = |i: usize| match self.sparse() {
            Some(table) => table.row(i).1.iter().sum::<f64>(),
            None => self.matrix().row(i).iter().sum(),
        };
        (0..self.sheet.rows).map(total).collect()
    }

    /// The row and the column of the first cell, in row-major order, whose value satisfies `is_match`.
    fn find_cell(&self, is_match: impl Fn(f64) -> bool) -> Option<(usize, usize)> {
        let (n, d) = self.shape();
        // Looking up every cell of a sparse row is slow, so most rows are ruled out first.
        let may_match = |&i: &usize| match self.sparse() {
            Some(table) => {
                is_match(table.absent().value()) || table.row(i).1.iter().any(|&y| is_match(y))
            }
            None => self.matrix().row(i).iter().any(|&y| is_match(y)),
        };
        let mut cells = (0..n).filter(may_match).flat_map(|i| (0..d).map(move |j| (i, j)));
        cells.find(|&(i, j)| is_match(self.cell(i, j)))
    }

    /// Refuses the first cell that `is_invalid`. `problem` says what is wrong with its value.
    pub(super) fn refuse_any(
        &self,
        is_invalid: impl Fn(f64) -> bool,
        problem: impl Fn(f64) -> String,
    ) -> Result<()> {
        let Some((i, j)) = self.find_cell(is_invalid) else { return Ok(()) };
        let place = format!("{}, {}", self.describe_row(i), self.describe_column(j));
        Err(self.error(format!("{place}: {}", problem(self.cell(i, j)))))
    }

    /// Refuses the first missing cell, on behalf of an `estimator` that takes none.
    pub(super) fn require_complete(&self, estimator: &str) -> Result<()> {
        let problem =
            |_| format!("the cell is missing, and `{estimator}` does not take missing cells");
        self.refuse_any(f64::is_nan, problem)
            .map_err(|error| Error::new(ErrorKind::MissingCells, error.problem()))
    }

    /// Replaces each value by `change(row, column, value)`, which must leave zeros and NaN as they are.
    pub(super) fn map_values(&mut self, change: impl Fn(usize, usize, f64) -> f64) {
        if let Storage::Sparse(table) = &mut self.sheet.storage {
            return table.map_stored(change);
        }
        let d = self.shape().1;
        for (i, row) in self.sheet.storage.dense_mut().chunks_exact_mut(d).enumerate() {
            row.iter_mut().enumerate().for_each(|(j, y)| *y = change(i, j, *y));
        }
    }

    /// Keeps these `rows` of the values, in this order. A row may be given more than once.
    pub(super) fn take_rows(&mut self, rows: &[usize]) {
        let d = self.shape().1;
        if let Storage::Sparse(table) = &mut self.sheet.storage {
            *table = table.select_rows(rows);
        } else if rows.is_sorted_by(|a, b| a < b) {
            // No row moves down, so the values can be compacted in place.
            let values = self.sheet.storage.dense_mut();
            for (to, &from) in rows.iter().enumerate() {
                values.copy_within(from * d..(from + 1) * d, to * d);
            }
            values.truncate(rows.len() * d);
        } else {
            let values = self.sheet.storage.dense_mut();
            *values = rows.iter().flat_map(|&i| &values[i * d..][..d]).copied().collect();
        }
        self.sheet.rows = rows.len();
        self.row_order = Some(rows.iter().map(|&i| self.file_row(i)).collect());
    }

    /// Removes column `j` from the table, and returns its values.
    pub(super) fn remove_column(&mut self, j: usize) -> Vec<f64> {
        let (n, d) = self.shape();
        let column = (0..n).map(|i| self.cell(i, j)).collect();
        let others: Vec<usize> = (0..d).filter(|&other| other != j).collect();
        self.sheet.keep_columns(&others);
        column
    }
}
