//! Products of centred data M with a few vectors, computed without copying the data.
//!
//! Such a product does little with each cell, so a centred or packed copy would cost as much as the
//! product. Here the cells are centred in the registers, a tile of which holds four vectors by
//! three or six rows.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use super::gram::Centre;
use crate::core::{DenseRef, blocks};
use crate::simd;

/// The number of vectors that are multiplied together.
const GROUP: usize = 4;

/// Rows that stay in the cache from one product to the next.
const BLOCK_ROWS: usize = 12;

/// For column-major data, the number of rows that are processed together.
const STRIP_ROWS: usize = 512;

/// Computes MᵀM `x`, where M is `values` minus `centre`. The second result is the sum of M's
/// squared cells if `with_squares`, and otherwise 0.
pub(super) fn gram_times(
    values: DenseRef<'_>,
    centre: Centre<'_>,
    x: &Mat<f64>,
    with_squares: bool,
) -> (Mat<f64>, f64) {
    let mut sums = Mat::zeros(x.nrows(), x.ncols());
    let mut squares = 0.0;
    let mut add_squares = |rows: &RowBlock<'_>| {
        if with_squares {
            squares += sum_squares(rows);
        }
    };
    if values.is_row_major() {
        let mut product = Mat::zeros(BLOCK_ROWS, x.ncols());
        for_each_block(values, centre, |at, rows| {
            product.as_mut().fill(0.0);
            add_product(rows, x, product.subrows_mut(0, at.len()));
            add_transposed(rows, product.subrows(0, at.len()), &mut sums);
            add_squares(rows);
        });
        return (sums, squares);
    }
    // In column-major data the contiguous rows are those of Mᵀ, so the two kernels swap roles.
    for strip in blocks(0..values.shape().0, STRIP_ROWS) {
        let mut product = Mat::zeros(strip.len(), x.ncols());
        let columns = values.rows(strip.clone()).transpose();
        let centre = centre.skip_rows(strip.start).transpose();
        for_each_block(columns, centre, |at, rows| {
            add_transposed(rows, x.get(at, ..), &mut product);
            add_squares(rows);
        });
        for_each_block(columns, centre, |at, rows| {
            add_product(rows, &product, sums.get_mut(at, ..))
        });
    }
    (sums, squares)
}

/// Adds M `x` to `product`, where M is `values` minus `centre`.
pub(super) fn times(
    values: DenseRef<'_>,
    centre: Centre<'_>,
    x: &Mat<f64>,
    mut product: MatMut<'_, f64>,
) {
    if values.is_row_major() {
        return for_each_block(values, centre, |at, rows| {
            add_product(rows, x, product.as_mut().get_mut(at, ..))
        });
    }
    for strip in blocks(0..values.shape().0, STRIP_ROWS) {
        let mut sums = Mat::zeros(strip.len(), x.ncols());
        let columns = values.rows(strip.clone()).transpose();
        let centre = centre.skip_rows(strip.start).transpose();
        for_each_block(columns, centre, |at, rows| add_transposed(rows, x.get(at, ..), &mut sums));
        let mut product = product.as_mut().get_mut(strip, ..);
        product += sums;
    }
}

/// Calls `visit` with each block of rows and its range. A block is copied only if its rows are not
/// contiguous, or are in single precision.
fn for_each_block(
    values: DenseRef<'_>,
    centre: Centre<'_>,
    mut visit: impl FnMut(Range<usize>, &RowBlock<'_>),
) {
    let (n, d) = values.shape();
    let mut copy = Vec::new();
    for at in blocks(0..n, BLOCK_ROWS) {
        let block = values.rows(at.clone());
        let mut prefetch_offset = 0;
        let rows = if let DenseRef::Double(block) = block
            && let Some(block) = block.try_as_row_major()
        {
            prefetch_offset = BLOCK_ROWS as isize * block.row_stride();
            block.row_iter().map(|row| row.as_slice()).collect()
        } else {
            copy.resize(at.len() * d, 0.0);
            for (i, row) in copy.chunks_exact_mut(d).enumerate() {
                if let DenseRef::Single(block) = block
                    && let Some(block) = block.try_as_row_major()
                {
                    widen(row, block.row(i).as_slice());
                } else {
                    row.iter_mut().enumerate().for_each(|(j, y)| *y = block.cell(i, j));
                }
            }
            copy.chunks_exact(d).collect()
        };
        visit(at.clone(), &RowBlock { rows, centre: centre.skip_rows(at.start), prefetch_offset });
    }
}

/// Copies `values` to `into` in double precision.
#[pulp::with_simd(widen = simd::arch())]
#[inline(always)]
fn widen_with<S: Simd>(_: S, into: &mut [f64], values: &[f32]) {
    into.iter_mut().zip(values).for_each(|(wide, &value)| *wide = value.into());
}

/// At most [`BLOCK_ROWS`] rows of a centred matrix M.
struct RowBlock<'a> {
    rows: Vec<&'a [f64]>,
    centre: Centre<'a>,
    /// The distance in memory, in cells, from a cell to the same cell of the next block.
    prefetch_offset: isize,
}

impl RowBlock<'_> {
    /// The centred value in row `i` and column `j`.
    #[inline(always)]
    fn cell(&self, i: usize, j: usize) -> f64 {
        self.rows[i][j]
            - match self.centre {
                Centre::OfColumns(centre) => centre[j],
                Centre::OfRows(centre) => centre[i],
            }
    }

    /// The dot products of the `R` rows from `first` on with each of the vectors `x`. The last row
    /// is repeated if the rows run out. `BY_COLUMN` says whether the centre has one value for each
    /// column.
    #[inline(always)]
    fn dots<S: Simd, const R: usize, const BY_COLUMN: bool>(
        &self,
        simd: S,
        first: usize,
        x: [&[f64]; GROUP],
    ) -> [[f64; GROUP]; R] {
        let (Centre::OfColumns(centre) | Centre::OfRows(centre)) = self.centre;
        let d = x[0].len();
        let last = self.rows.len() - 1;
        let count = d / S::F64_LANES;
        let mut rows = [&[][..]; R];
        let mut row_centres = [simd.splat_f64s(0.0); R];
        for r in 0..R {
            rows[r] = &S::as_simd_f64s(self.rows[last.min(first + r)]).0[..count];
            if !BY_COLUMN {
                row_centres[r] = simd.splat_f64s(centre[last.min(first + r)]);
            }
        }
        let column_centres = if BY_COLUMN { &S::as_simd_f64s(centre).0[..count] } else { rows[0] };
        let mut vectors = [rows[0]; GROUP];
        for c in 0..GROUP {
            vectors[c] = &S::as_simd_f64s(x[c]).0[..count];
        }
        let mut sums = [[simd.splat_f64s(0.0); GROUP]; R];
        for at in 0..count {
            let mut cells = row_centres;
            for r in 0..R {
                cells[r] = simd.sub_f64s(
                    rows[r][at],
                    if BY_COLUMN { column_centres[at] } else { row_centres[r] },
                );
            }
            for c in 0..GROUP {
                for r in 0..R {
                    sums[r][c] = simd.mul_add_e_f64s(cells[r], vectors[c][at], sums[r][c]);
                }
            }
        }
        let mut dots = [[0.0; GROUP]; R];
        for r in 0..R {
            for c in 0..GROUP {
                dots[r][c] = simd.reduce_sum_f64s(sums[r][c]);
            }
        }
        for j in count * S::F64_LANES..d {
            for (r, dots) in dots.iter_mut().enumerate() {
                let cell = self.cell(last.min(first + r), j);
                dots.iter_mut().zip(x).for_each(|(dot, x)| *dot += cell * x[j]);
            }
        }
        dots
    }

    /// Adds M `x` to `product`, `R` rows by [`GROUP`] vectors at a time.
    #[inline(always)]
    fn multiply_tiles<S: Simd, const R: usize>(
        &self,
        simd: S,
        x: &Mat<f64>,
        mut product: MatMut<'_, f64>,
    ) {
        let (n, count) = product.shape();
        for first in (0..n).step_by(R) {
            for group in (0..count).step_by(GROUP) {
                let x = std::array::from_fn(|c| x.col_as_slice((group + c).min(count - 1)));
                let dots = match self.centre {
                    Centre::OfColumns(_) => self.dots::<S, R, true>(simd, first, x),
                    Centre::OfRows(_) => self.dots::<S, R, false>(simd, first, x),
                };
                for (i, dots) in (first..n).zip(dots) {
                    (group..count).zip(dots).for_each(|(c, dot)| product[(i, c)] += dot);
                }
            }
        }
    }

    /// Computes `Σᵢ factors[i][c] · M[i, j]` over the block's rows i, for each of the [`GROUP`]
    /// vectors c. The columns j are those in the `R` SIMD registers of a row from register `first`
    /// on. `BY_COLUMN` says whether the centre has one value for each column, and not for each row.
    #[inline(always)]
    fn weighted_row_sums<S: Simd, const R: usize, const BY_COLUMN: bool>(
        &self,
        simd: S,
        first: usize,
        factors: &[[f64; GROUP]],
    ) -> [[S::f64s; R]; GROUP] {
        let (Centre::OfColumns(centre) | Centre::OfRows(centre)) = self.centre;
        let column_centres =
            if BY_COLUMN { &S::as_simd_f64s(centre).0[first..first + R] } else { &[] };
        let mut sums = [[simd.splat_f64s(0.0); R]; GROUP];
        for (i, (row, factors)) in self.rows.iter().zip(factors).enumerate() {
            let row = &S::as_simd_f64s(row).0[first..first + R];
            simd::prefetch(row.as_ptr().cast::<f64>().wrapping_offset(self.prefetch_offset).cast());
            let mut cells = [simd.splat_f64s(if BY_COLUMN { 0.0 } else { centre[i] }); R];
            for r in 0..R {
                cells[r] =
                    simd.sub_f64s(row[r], if BY_COLUMN { column_centres[r] } else { cells[r] });
            }
            for c in 0..GROUP {
                let factor = simd.splat_f64s(factors[c]);
                for r in 0..R {
                    sums[c][r] = simd.mul_add_e_f64s(cells[r], factor, sums[c][r]);
                }
            }
        }
        sums
    }

    /// Adds MᵀX to `sums`, which has one slice for each column of X. `factors` holds X in groups of
    /// [`GROUP`] columns, each stored row by row.
    ///
    /// It covers M's columns in tiles of `R` SIMD registers, from register `first` for as long as a
    /// whole tile fits, and returns the index of the first register that it did not cover.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
    fn add_transposed_tiles<S: Simd, const R: usize>(
        &self,
        simd: S,
        mut first: usize,
        factors: &[[f64; GROUP]],
        sums: &mut [&mut [f64]],
    ) -> usize {
        while (first + R) * S::F64_LANES <= self.rows[0].len() {
            for (factors, sums) in factors.chunks(self.rows.len()).zip(sums.chunks_mut(GROUP)) {
                let tile = match self.centre {
                    Centre::OfColumns(_) => {
                        self.weighted_row_sums::<S, R, true>(simd, first, factors)
                    }
                    Centre::OfRows(_) => {
                        self.weighted_row_sums::<S, R, false>(simd, first, factors)
                    }
                };
                for c in 0..GROUP {
                    let Some(sums) = sums.get_mut(c) else { break };
                    let sums = &mut S::as_mut_simd_f64s(sums).0[first..first + R];
                    for r in 0..R {
                        sums[r] = simd.add_f64s(sums[r], tile[c][r]);
                    }
                }
            }
            first += R;
        }
        first
    }
}

/// Adds M `x` to `product`, with the tallest tile that the registers hold.
#[pulp::with_simd(add_product = simd::arch())]
#[inline(always)]
fn add_product_with<S: Simd>(simd: S, rows: &RowBlock<'_>, x: &Mat<f64>, product: MatMut<'_, f64>) {
    if S::REGISTER_COUNT >= 32 {
        rows.multiply_tiles::<S, 6>(simd, x, product);
    } else {
        rows.multiply_tiles::<S, 3>(simd, x, product);
    }
}

/// Adds Mᵀ `x` to `sums`, in wide tiles, then single registers, then single columns.
#[pulp::with_simd(add_transposed = simd::arch())]
#[inline(always)]
fn add_transposed_with<S: Simd>(
    simd: S,
    rows: &RowBlock<'_>,
    x: MatRef<'_, f64>,
    sums: &mut Mat<f64>,
) {
    let (n, count) = x.shape();
    let positions = (0..count).step_by(GROUP).flat_map(|group| (0..n).map(move |i| (i, group)));
    let factors: Vec<[f64; GROUP]> = positions
        .map(|(i, group)| std::array::from_fn(|c| x[(i, (group + c).min(count - 1))]))
        .collect();
    let columns = sums.col_iter_mut().filter_map(|sums| sums.try_as_col_major_mut());
    let mut sums: Vec<&mut [f64]> = columns.map(|sums| sums.as_slice_mut()).collect();
    let registers_done = if S::REGISTER_COUNT >= 32 {
        rows.add_transposed_tiles::<S, 6>(simd, 0, &factors, &mut sums)
    } else {
        rows.add_transposed_tiles::<S, 2>(simd, 0, &factors, &mut sums)
    };
    let registers_done =
        rows.add_transposed_tiles::<S, 1>(simd, registers_done, &factors, &mut sums);
    for (c, sums) in sums.iter_mut().enumerate() {
        for (j, sum) in sums.iter_mut().enumerate().skip(registers_done * S::F64_LANES) {
            *sum += (0..n).map(|i| rows.cell(i, j) * x[(i, c)]).sum::<f64>();
        }
    }
}

/// The sum of the squared centred cells.
#[pulp::with_simd(sum_squares = simd::arch())]
#[inline(always)]
fn sum_squares_with<S: Simd>(_: S, rows: &RowBlock<'_>) -> f64 {
    const ACCUMULATORS: usize = 32;
    let mut sums = [0.0; ACCUMULATORS];
    let mut rest = 0.0;
    for (i, row) in rows.rows.iter().enumerate() {
        let chunks = row.as_chunks::<ACCUMULATORS>().0;
        for (at, values) in chunks.iter().enumerate() {
            let centre = match rows.centre {
                Centre::OfColumns(centre) => centre.as_chunks::<ACCUMULATORS>().0[at],
                Centre::OfRows(centre) => [centre[i]; ACCUMULATORS],
            };
            for lane in 0..ACCUMULATORS {
                sums[lane] += (values[lane] - centre[lane]) * (values[lane] - centre[lane]);
            }
        }
        rest +=
            (chunks.len() * ACCUMULATORS..row.len()).map(|j| rows.cell(i, j).powi(2)).sum::<f64>();
    }
    rest + sums.iter().sum::<f64>()
}
