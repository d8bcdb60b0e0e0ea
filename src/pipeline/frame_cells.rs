//! The cells of a frame, whether they are borrowed, written out or listed.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Absent, Data, Result, Sparse, memory};

use super::frame::Frame;
use crate::table::Storage;

/// The bytes that preparing and checking a table takes for each row: its place, its total and the like.
const ROW_BYTES: f64 = 40.0;

/// What a row of a sparse table takes beyond that: its checks write out some columns, and products take blocks of vectors.
const SPARSE_ROW_BYTES: f64 = 100.0;

/// The bytes for each column: a few copies of its name, its summary and its range.
const COLUMN_BYTES: f64 = 500.0;

impl<'a> Frame<'a> {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.sheet.rows, self.sheet.columns())
    }

    /// The values, a row an observation. A [sparse](Self::sparse) table is written out for this.
    pub fn matrix(&self) -> MatRef<'_, f64> {
        let (n, d) = self.shape();
        match &self.sheet.storage {
            Storage::Borrowed(matrix) => *matrix,
            Storage::Sparse(table) => table.dense(),
            owned => MatRef::from_row_major_slice(owned.dense(), n, d),
        }
    }

    /// The values, if they are held as a list of cells.
    pub fn sparse(&self) -> Option<&Sparse<'a>> {
        match &self.sheet.storage {
            Storage::Sparse(table) => Some(table),
            _ => None,
        }
    }

    pub(super) fn data(&self) -> Result<Data<'_>> {
        self.sparse().map_or_else(|| Data::new(self.matrix()), Data::from_sparse)
    }

    /// Makes a table of the cells that the file listed.
    pub(super) fn take_entries(&mut self) -> Result<()> {
        let Storage::Triplets(cells, absent) = &mut self.sheet.storage else { return Ok(()) };
        let (cells, absent) = (std::mem::take(cells), *absent);
        let table =
            Sparse::from_cells(self.shape(), cells, absent).map_err(|error| self.refusal(error))?;
        self.sheet.storage = Storage::Sparse(table);
        self.absent = Some(absent);
        self.take_quickest_form();
        Ok(())
    }

    /// Writes out a sparse table that is small or mostly listed, as is done to one from a file.
    #[doc(hidden)]
    pub fn take_quickest_form(&mut self) {
        if self
            .sparse()
            .is_some_and(|table| !Sparse::is_worthwhile(table.shape(), table.stored_values().len()))
        {
            // What is too large to write out is fitted as it is.
            self.write_out().ok();
        }
    }

    /// Refuses a table of this shape if what is kept of each row and column, beside its cells, does not fit in memory.
    #[doc(hidden)]
    pub fn require_room_for_shape(rows: usize, columns: usize) -> Result<()> {
        memory::require(ROW_BYTES * rows as f64 + COLUMN_BYTES * columns as f64, || {
            format!("a table of {rows} rows × {columns} columns")
        })
    }

    /// The bytes of a copy of the cells.
    pub(super) fn bytes(&self) -> f64 {
        let (n, d) = self.shape();
        self.sparse()
            .map_or(8.0 * n as f64 * d as f64, |table| 12.0 * table.stored_values().len() as f64)
    }

    /// Refuses to prepare the table if that does not fit in memory. Borrowed cells that `may_change` are copied first.
    pub(super) fn require_room_to_prepare(&self, may_change: bool) -> Result<()> {
        let (n, d) = self.shape();
        Self::require_room_for_shape(n, d)?;
        if self.sparse().is_some() {
            memory::require((ROW_BYTES + SPARSE_ROW_BYTES) * n as f64, || {
                format!("a table of {n} rows × {d} columns")
            })?;
        }
        if may_change && !matches!(self.sheet.storage, Storage::Dense(_)) {
            self.require_room_for_copy()?;
        }
        Ok(())
    }

    pub(super) fn require_room_for_copy(&self) -> Result<()> {
        let (n, d) = self.shape();
        memory::require(self.bytes(), || {
            format!("{}: a copy of its {n} rows × {d} columns", self.name)
        })
    }

    /// Writes out the cells of a sparse table, if they fit in memory.
    pub(crate) fn write_out(&mut self) -> Result<()> {
        if self.sparse().is_some() {
            let (n, d) = self.shape();
            memory::require(8.0 * n as f64 * d as f64, || {
                format!("{}: a table of {n} rows × {d} columns", self.name)
            })?;
            self.sheet.storage.dense_mut();
        }
        Ok(())
    }

    pub(super) fn cell(&self, i: usize, j: usize) -> f64 {
        self.sparse().map_or_else(|| self.matrix()[(i, j)], |table| table.cell(i, j))
    }

    /// Calls `visit` with the column and the value of each cell. The unlisted cells of a column count once.
    pub(super) fn for_each_value(&self, mut visit: impl FnMut(usize, f64)) {
        let (n, d) = self.shape();
        let Some(table) = self.sparse() else {
            for row in self.matrix().row_iter() {
                row.iter().enumerate().for_each(|(j, &y)| visit(j, y));
            }
            return;
        };
        let mut listed = vec![0; d];
        for (j, y) in (0..n).flat_map(|i| table.row_entries(i)) {
            listed[j] += 1;
            visit(j, y);
        }
        (0..d).filter(|&j| listed[j] < n).for_each(|j| visit(j, table.absent().value()));
    }

    /// How many cells of row `i` are not missing.
    pub(super) fn observed_in(&self, i: usize) -> usize {
        let Some(table) = self.sparse() else {
            return self.matrix().row(i).iter().filter(|y| !y.is_nan()).count();
        };
        let listed = table.row(i).1;
        let all = if table.absent() == Absent::Zero { self.shape().1 } else { listed.len() };
        all - listed.iter().filter(|y| y.is_nan()).count()
    }

    /// The sums of complete rows.
    pub(super) fn row_totals(&self) -> Vec<f64> {
        let total = |i: usize| match self.sparse() {
            Some(table) => table.row(i).1.iter().sum::<f64>(),
            None => self.matrix().row(i).iter().sum(),
        };
        (0..self.sheet.rows).map(total).collect()
    }

    /// Refuses the first cell that `is_wrong`, in the words of `complaint`.
    pub(crate) fn refuse_any(
        &self,
        is_wrong: fn(f64) -> bool,
        complaint: impl Fn(f64) -> String,
    ) -> Result<()> {
        let (n, d) = self.shape();
        let may_have_one = |&i: &usize| {
            let is_suspect = |table: &Sparse<'_>| {
                is_wrong(table.absent().value()) || table.row(i).1.iter().any(|&y| is_wrong(y))
            };
            self.sparse()
                .map_or_else(|| self.matrix().row(i).iter().any(|&y| is_wrong(y)), is_suspect)
        };
        let mut cells = (0..n).filter(may_have_one).flat_map(|i| (0..d).map(move |j| (i, j)));
        cells.find(|&(i, j)| is_wrong(self.cell(i, j))).map_or(Ok(()), |(i, j)| {
            Err(self.refusal(format!(
                "{}, {}: {}",
                self.place(i),
                self.column(j),
                complaint(self.cell(i, j))
            )))
        })
    }

    /// Replaces each value by `change(row, column, value)`, which must leave zeros and gaps as they are.
    pub(super) fn map_values(&mut self, change: impl Fn(usize, usize, f64) -> f64) {
        if let Storage::Sparse(table) = &mut self.sheet.storage {
            return table.map_stored(change);
        }
        let d = self.shape().1;
        for (i, row) in self.sheet.storage.dense_mut().chunks_exact_mut(d).enumerate() {
            row.iter_mut().enumerate().for_each(|(j, y)| *y = change(i, j, *y));
        }
    }

    /// Keeps these `rows` of the values, in this order.
    pub(crate) fn take_rows(&mut self, rows: &[usize]) {
        let d = self.shape().1;
        if let Storage::Sparse(table) = &mut self.sheet.storage {
            *table = table.select_rows(rows);
        } else if rows.is_sorted_by(|a, b| a < b) {
            let values = self.sheet.storage.dense_mut();
            rows.iter()
                .enumerate()
                .for_each(|(to, &from)| values.copy_within(from * d..(from + 1) * d, to * d));
            values.truncate(rows.len() * d);
        } else {
            let values = self.sheet.storage.dense_mut();
            *values = rows.iter().flat_map(|&i| &values[i * d..][..d]).copied().collect();
        }
        self.sheet.rows = rows.len();
        self.order = Some(rows.iter().map(|&i| self.origin(i)).collect());
    }

    /// Keeps these `columns`, in this order.
    pub(super) fn keep_columns(&mut self, columns: &[usize]) {
        self.sheet.keep_columns(columns);
    }

    /// Takes column `place` out of the values.
    pub(super) fn remove_column(&mut self, place: usize) -> Vec<f64> {
        let column = match self.sparse() {
            Some(table) => (0..self.sheet.rows).map(|i| table.cell(i, place)).collect(),
            None => self.matrix().col(place).iter().copied().collect(),
        };
        self.keep_columns(&(0..self.shape().1).filter(|&j| j != place).collect::<Vec<_>>());
        column
    }
}
