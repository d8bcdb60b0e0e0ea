//! The rows that a network trains on, and the batches that they pass through.

use std::ops::Range;

use faer::{MatMut, MatRef};

use super::register::WIDEST;
use crate::core::blocks;

/// The values of some units over the rows of a batch, a unit's values side by side.
///
/// Rows are padded with zeros to whole registers. After the units comes the `live` column, 1 in a
/// real row and 0 in the padding: it masks the kernels' results, and is the input of intercepts.
pub(crate) struct Batch {
    cells: Vec<f32>,
    /// Where the first cell aligned to a cache line lies.
    start: usize,
    stride: usize,
    units: usize,
    rows: usize,
}

impl Batch {
    pub(crate) fn new(capacity: usize, units: usize) -> Self {
        // An odd number of cache lines, so that the units do not compete for the same cache sets.
        let stride = (capacity.div_ceil(WIDEST) | 1) * WIDEST;
        let cells = vec![0.0; stride * (units + 1) + WIDEST];
        let start = cells.as_ptr().align_offset(WIDEST * size_of::<f32>()).min(WIDEST);
        Self { cells, start, stride, units, rows: 0 }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    fn padded_rows(&self) -> usize {
        self.rows.next_multiple_of(WIDEST)
    }

    pub(crate) fn resize(&mut self, rows: usize) {
        if rows != self.rows {
            self.rows = rows;
            let live = &mut self.cells[self.start + self.units * self.stride..][..self.stride];
            live[..rows].fill(1.0);
            live[rows..].fill(0.0);
        }
    }

    /// One unit's values, padded. The unit after the last is the `live` column.
    #[inline(always)]
    pub(crate) fn unit(&self, unit: usize) -> &[f32] {
        &self.cells[self.start + unit * self.stride..][..self.padded_rows()]
    }

    /// One unit's values and the `live` column, both padded.
    #[inline(always)]
    pub(crate) fn unit_mut(&mut self, unit: usize) -> (&mut [f32], &[f32]) {
        let rows = self.padded_rows();
        let (units, live) = self.cells[self.start..].split_at_mut(self.units * self.stride);
        (&mut units[unit * self.stride..][..rows], &live[..rows])
    }

    /// The first `columns` columns, padded.
    pub(crate) fn matrix(&self, columns: usize) -> MatRef<'_, f32> {
        let cells = &self.cells[self.start..][..columns * self.stride];
        MatRef::from_column_major_slice(cells, self.stride, columns).subrows(0, self.padded_rows())
    }

    /// The units' columns, padded.
    pub(crate) fn matrix_mut(&mut self) -> MatMut<'_, f32> {
        let rows = self.padded_rows();
        let cells = &mut self.cells[self.start..][..self.units * self.stride];
        MatMut::from_column_major_slice_mut(cells, self.stride, self.units).subrows_mut(0, rows)
    }

    /// Takes on the rows of `source`, and the values of its first `units`.
    pub(crate) fn copy_from(&mut self, source: &Self, units: usize) {
        self.resize(source.rows);
        (0..units).for_each(|unit| self.unit_mut(unit).0.copy_from_slice(source.unit(unit)));
    }

    /// Fills the batch with the `chosen` rows.
    pub(crate) fn gather(&mut self, source: &RowMajor, chosen: &[usize]) {
        self.resize(chosen.len());
        let (units, stride) = (self.units, self.stride);
        let row = |index: usize| &source.cells[index * units..][..units];
        let padding = row(source.cells.len() / units - 1);
        // Touching every cache line first lets their fetches overlap; the transposition would await each.
        let lines = (0..units).step_by(WIDEST).chain([units - 1]);
        let touch =
            |unit: usize| chosen.iter().fold(0, |bits, &index| bits ^ row(index)[unit].to_bits());
        std::hint::black_box(lines.map(touch).fold(0, |all, bits| all ^ bits));

        let cells = &mut self.cells[self.start..];
        for (tile, chosen) in chosen.chunks(TILE).enumerate() {
            let rows: [&[f32]; TILE] =
                std::array::from_fn(|i| chosen.get(i).map_or(padding, |&index| row(index)));
            for unit in 0..units {
                let values: [f32; TILE] = std::array::from_fn(|i| rows[i][unit]);
                cells[unit * stride + tile * TILE..][..TILE].copy_from_slice(&values);
            }
        }
        let rest = chosen.len().next_multiple_of(TILE)..chosen.len().next_multiple_of(WIDEST);
        for unit in 0..units {
            cells[unit * stride..][rest.clone()].fill(0.0);
        }
    }
}

/// Rows transposed at a time: their addresses stay in registers.
const TILE: usize = 8;

/// A matrix in f32, row by row, followed by one row of zeros to pad batches with.
pub(crate) struct RowMajor {
    cells: Vec<f32>,
}

impl RowMajor {
    pub(crate) fn new(matrix: MatRef<'_, f64>) -> Self {
        let (n, d) = matrix.shape();
        let mut cells = vec![0.0; (n + 1) * d];
        for (into, row) in cells.chunks_exact_mut(d).zip(matrix.row_iter()) {
            into.iter_mut().zip(row.iter()).for_each(|(cell, &value)| *cell = value as f32);
        }
        Self { cells }
    }
}

/// Cuts `0..rows` into batches of `size`. A last batch of one row, or of less than a quarter of
/// `size`, joins the one before: its statistics and its gradient would be mostly noise.
pub(crate) fn batches(rows: usize, size: usize) -> Vec<Range<usize>> {
    let mut batches: Vec<Range<usize>> = blocks(0..rows, size.min(rows)).collect();
    if let [.., before, last] = batches.as_mut_slice()
        && last.len() < (size / 4).max(2)
    {
        before.end = last.end;
        batches.pop();
    }
    batches
}

/// The number of rows in the largest of `batches`.
pub(crate) fn capacity(batches: &[Range<usize>]) -> usize {
    batches.iter().map(Range::len).max().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use faer::Mat;

    #[test]
    fn a_short_last_batch_joins_the_one_before() {
        assert_eq!(batches(65, 32), [0..32, 32..65]);
        assert_eq!(batches(5, 2), [0..2, 2..5]);
        assert_eq!(batches(80, 32), [0..32, 32..64, 64..80]);
        assert_eq!(capacity(&batches(3, 512)), 3);
    }

    #[test]
    fn a_smaller_batch_leaves_nothing_of_the_last_in_its_padding() {
        let rows = RowMajor::new(Mat::from_fn(40, 2, |i, j| (1 + 2 * i + j) as f64).as_ref());
        let mut batch = Batch::new(40, 2);
        batch.gather(&rows, &(0..40).collect::<Vec<_>>());
        batch.gather(&rows, &[7, 0, 39]);
        assert_eq!(batch.unit(1)[..3], [16.0, 2.0, 80.0]);
        assert_eq!(batch.unit(2)[..3], [1.0; 3]);
        assert!((0..3).all(|unit| batch.unit(unit)[3..] == [0.0; 13]));
    }
}
