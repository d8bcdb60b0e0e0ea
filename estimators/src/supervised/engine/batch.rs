//! Mini-batches, and the row-major matrices that they are gathered from.
//!
//! A register is one SIMD vector of `MAX_LANES` values.

use std::ops::Range;

use faer::{MatMut, MatRef};

use super::register::MAX_LANES;
use crate::core::blocks;

/// The values of a layer's units on the rows of a mini-batch, stored column by column.
///
/// Each column is padded with zeros to a whole number of registers. After the units comes the mask
/// column, which is 1 in a real row and 0 in the padding. It keeps the padding out of the kernels'
/// results, and serves as the constant input that multiplies an intercept.
pub(crate) struct Batch {
    cells: Vec<f32>,
    /// The index of the first cell that is aligned to a cache line.
    start: usize,
    stride: usize,
    units: usize,
    rows: usize,
}

impl Batch {
    /// Allocates an empty batch with room for `capacity` rows.
    pub(crate) fn new(capacity: usize, units: usize) -> Self {
        // The stride is an odd number of cache lines, so that units do not compete for cache sets.
        let stride = (capacity.div_ceil(MAX_LANES) | 1) * MAX_LANES;
        let cells = vec![0.0; stride * (units + 1) + MAX_LANES];
        let start = cells.as_ptr().align_offset(MAX_LANES * size_of::<f32>()).min(MAX_LANES);
        Self { cells, start, stride, units, rows: 0 }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// The number of rows, rounded up to whole registers.
    fn padded_rows(&self) -> usize {
        self.rows.next_multiple_of(MAX_LANES)
    }

    /// Sets the number of real rows, and updates the mask to match.
    pub(crate) fn resize(&mut self, rows: usize) {
        if rows != self.rows {
            self.rows = rows;
            let mask = &mut self.cells[self.start + self.units * self.stride..][..self.stride];
            mask[..rows].fill(1.0);
            mask[rows..].fill(0.0);
        }
    }

    /// One unit's padded column. The index after the last unit gives the mask.
    #[inline(always)]
    pub(crate) fn unit(&self, unit: usize) -> &[f32] {
        &self.cells[self.start + unit * self.stride..][..self.padded_rows()]
    }

    /// One unit's padded column, for writing.
    #[inline(always)]
    pub(crate) fn unit_mut(&mut self, unit: usize) -> &mut [f32] {
        self.unit_mut_and_mask(unit).0
    }

    /// One unit's padded column for writing, together with the mask.
    #[inline(always)]
    pub(crate) fn unit_mut_and_mask(&mut self, unit: usize) -> (&mut [f32], &[f32]) {
        let rows = self.padded_rows();
        let (units, mask) = self.cells[self.start..].split_at_mut(self.units * self.stride);
        (&mut units[unit * self.stride..][..rows], &mask[..rows])
    }

    /// The first `columns` padded columns as a matrix, which may include the mask.
    pub(crate) fn matrix(&self, columns: usize) -> MatRef<'_, f32> {
        let cells = &self.cells[self.start..][..columns * self.stride];
        MatRef::from_column_major_slice(cells, self.stride, columns).subrows(0, self.padded_rows())
    }

    /// The padded columns of all units as a matrix for writing.
    pub(crate) fn matrix_mut(&mut self) -> MatMut<'_, f32> {
        let rows = self.padded_rows();
        let cells = &mut self.cells[self.start..][..self.units * self.stride];
        MatMut::from_column_major_slice_mut(cells, self.stride, self.units).subrows_mut(0, rows)
    }

    /// Resizes this batch to the rows of `source`, and copies its first `units` columns.
    pub(crate) fn copy_from(&mut self, source: &Self, units: usize) {
        self.resize(source.rows);
        for unit in 0..units {
            self.unit_mut(unit).copy_from_slice(source.unit(unit));
        }
    }

    /// Fills the batch with the rows of `source` that have these `indices`.
    pub(crate) fn gather(&mut self, source: &RowMajor, indices: &[usize]) {
        /// This many rows are transposed at a time, so that their addresses stay in registers.
        const TILE: usize = 8;

        self.resize(indices.len());
        let Self { units, stride, .. } = *self;
        let row = |index: usize| &source.cells[index * units..][..units];
        let zero_row = row(source.cells.len() / units - 1);

        // Prefetch by reading one value from every cache line. These reads overlap, whereas the
        // transposition below would wait for each line in turn.
        let mut checksum = 0;
        for unit in (0..units).step_by(MAX_LANES).chain([units - 1]) {
            for &index in indices {
                checksum ^= row(index)[unit].to_bits();
            }
        }
        std::hint::black_box(checksum);

        let cells = &mut self.cells[self.start..];
        for (tile, indices) in indices.chunks(TILE).enumerate() {
            let rows: [&[f32]; TILE] =
                std::array::from_fn(|i| indices.get(i).map_or(zero_row, |&index| row(index)));
            for unit in 0..units {
                let values: [f32; TILE] = std::array::from_fn(|i| rows[i][unit]);
                cells[unit * stride + tile * TILE..][..TILE].copy_from_slice(&values);
            }
        }
        let padding =
            indices.len().next_multiple_of(TILE)..indices.len().next_multiple_of(MAX_LANES);
        for unit in 0..units {
            cells[unit * stride..][padding.clone()].fill(0.0);
        }
    }
}

/// A row-major matrix in f32, followed by one row of zeros that batches are padded with.
pub(crate) struct RowMajor {
    cells: Vec<f32>,
}

impl RowMajor {
    pub(crate) fn new(matrix: MatRef<'_, f64>) -> Self {
        let (n, d) = matrix.shape();
        let mut cells = vec![0.0; (n + 1) * d];
        for (copy, row) in cells.chunks_exact_mut(d).zip(matrix.row_iter()) {
            copy.iter_mut().zip(row.iter()).for_each(|(cell, &value)| *cell = value as f32);
        }
        Self { cells }
    }
}

/// The inputs and targets that a network's batches are gathered from.
#[derive(Clone, Copy)]
pub(crate) struct LabelledRows<'a> {
    pub inputs: &'a RowMajor,
    pub targets: &'a RowMajor,
}

/// Cuts `0..rows` into batches of `size`. A last batch of one row, or of less than a quarter of
/// `size`, joins the one before, since its statistics and its gradient would be mostly noise.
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
pub(crate) fn max_batch_size(batches: &[Range<usize>]) -> usize {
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
        assert_eq!(max_batch_size(&batches(3, 512)), 3);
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
