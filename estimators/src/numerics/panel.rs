//! Products of centred data with a panel of a few vectors, read where it lies.
//!
//! Such a product does little with each cell, so a centred or packed copy would cost as much as the product.
//! Here the cells are centred in the registers, a tile of which holds four vectors by three or six rows.

use std::cell::OnceCell;
use std::ops::Range;

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use super::gram::Centre;
use crate::core::blocks;
use crate::simd;

/// The vectors of a panel are taken so many at a time.
const GROUP: usize = 4;

/// Rows that stay in the cache from one product to the next.
const BLOCK_ROWS: usize = 12;

/// Where the columns are contiguous, so many rows are taken at a time.
const STRIP: usize = 512;

/// MᵀM `x` for M = `values` less `centre` and, `with_squares`, the sum of M's squared cells.
pub(super) fn gram_times(
    values: MatRef<'_, f64>,
    centre: Centre<'_>,
    x: &Mat<f64>,
    with_squares: bool,
) -> (Mat<f64>, f64) {
    let (mut sums, mut squares) = (Mat::zeros(x.nrows(), x.ncols()), 0.0);
    let mut count = |rows: &Rows<'_>| squares += if with_squares { sum_squares(rows) } else { 0.0 };
    if values.col_stride() == 1 {
        let mut product = Mat::zeros(BLOCK_ROWS, x.ncols());
        for_each_block(values, centre, |at, rows| {
            product.as_mut().fill(0.0);
            add_product(rows, x, product.subrows_mut(0, at.len()));
            add_transposed(rows, product.subrows(0, at.len()), &mut sums);
            count(rows);
        });
        return (sums, squares);
    }
    for strip in blocks(0..values.nrows(), STRIP) {
        let mut product = Mat::zeros(strip.len(), x.ncols());
        let (columns, centre) =
            (values.get(strip.clone(), ..).transpose(), centre.below(strip.start).transpose());
        for_each_block(columns, centre, |at, rows| {
            add_transposed(rows, x.get(at, ..), &mut product);
            count(rows);
        });
        for_each_block(columns, centre, |at, rows| {
            add_product(rows, &product, sums.get_mut(at, ..))
        });
    }
    (sums, squares)
}

/// `product` += M `x`
pub(super) fn times(
    values: MatRef<'_, f64>,
    centre: Centre<'_>,
    x: &Mat<f64>,
    mut product: MatMut<'_, f64>,
) {
    if values.col_stride() == 1 {
        return for_each_block(values, centre, |at, rows| {
            add_product(rows, x, product.as_mut().get_mut(at, ..))
        });
    }
    for strip in blocks(0..values.nrows(), STRIP) {
        let mut sums = Mat::zeros(strip.len(), x.ncols());
        let (columns, centre) =
            (values.get(strip.clone(), ..).transpose(), centre.below(strip.start).transpose());
        for_each_block(columns, centre, |at, rows| add_transposed(rows, x.get(at, ..), &mut sums));
        let mut product = product.as_mut().get_mut(strip, ..);
        product += sums;
    }
}

/// Calls `visit` with each block of the rows of `values`, which is copied if they are not contiguous.
fn for_each_block(
    values: MatRef<'_, f64>,
    centre: Centre<'_>,
    mut visit: impl FnMut(Range<usize>, &Rows<'_>),
) {
    for at in blocks(0..values.nrows(), BLOCK_ROWS) {
        let (block, copy) = (values.get(at.clone(), ..), OnceCell::new());
        let rows = match block.try_as_row_major() {
            Some(block) => block.row_iter().map(|row| row.as_slice()).collect(),
            None => {
                let copy = copy.get_or_init(|| block.transpose().to_owned());
                (0..at.len()).map(|i| copy.col_as_slice(i)).collect()
            }
        };
        let ahead = BLOCK_ROWS as isize * values.row_stride();
        visit(at.clone(), &Rows { rows, centre: centre.below(at.start), ahead });
    }
}

/// At most [`BLOCK_ROWS`] rows of a centred matrix M.
struct Rows<'a> {
    rows: Vec<&'a [f64]>,
    centre: Centre<'a>,
    /// From a cell to the same one of the next block.
    ahead: isize,
}

impl Rows<'_> {
    #[inline(always)]
    fn cell(&self, i: usize, j: usize) -> f64 {
        self.rows[i][j]
            - match self.centre {
                Centre::OfColumns(centre) => centre[j],
                Centre::OfRows(centre) => centre[i],
            }
    }

    /// The products of `R` rows from `first`, the last repeated if they run out, with four vectors.
    #[inline(always)]
    fn dots<S: Simd, const R: usize, const ALONG: bool>(
        &self,
        simd: S,
        first: usize,
        x: [&[f64]; GROUP],
    ) -> [[f64; GROUP]; R] {
        let (Centre::OfColumns(centre) | Centre::OfRows(centre)) = self.centre;
        let (d, last) = (x[0].len(), self.rows.len() - 1);
        let count = d / S::F64_LANES;
        let (mut rows, mut own) = ([&[][..]; R], [simd.splat_f64s(0.0); R]);
        for r in 0..R {
            rows[r] = &S::as_simd_f64s(self.rows[last.min(first + r)]).0[..count];
            if !ALONG {
                own[r] = simd.splat_f64s(centre[last.min(first + r)]);
            }
        }
        let along = if ALONG { &S::as_simd_f64s(centre).0[..count] } else { rows[0] };
        let mut vectors = [rows[0]; GROUP];
        for c in 0..GROUP {
            vectors[c] = &S::as_simd_f64s(x[c]).0[..count];
        }
        let mut sums = [[simd.splat_f64s(0.0); GROUP]; R];
        for at in 0..count {
            let mut cells = own;
            for r in 0..R {
                cells[r] = simd.sub_f64s(rows[r][at], if ALONG { along[at] } else { own[r] });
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

    /// `R` registers from the one at `first`, of the four sums of the rows times their `factors`.
    #[inline(always)]
    fn combinations<S: Simd, const R: usize, const ALONG: bool>(
        &self,
        simd: S,
        first: usize,
        factors: &[[f64; GROUP]],
    ) -> [[S::f64s; R]; GROUP] {
        let (Centre::OfColumns(centre) | Centre::OfRows(centre)) = self.centre;
        let along = if ALONG { &S::as_simd_f64s(centre).0[first..first + R] } else { &[] };
        let mut sums = [[simd.splat_f64s(0.0); R]; GROUP];
        for (i, (row, factors)) in self.rows.iter().zip(factors).enumerate() {
            let row = &S::as_simd_f64s(row).0[first..first + R];
            simd::prefetch(row.as_ptr().cast::<f64>().wrapping_offset(self.ahead).cast());
            let mut cells = [simd.splat_f64s(if ALONG { 0.0 } else { centre[i] }); R];
            for r in 0..R {
                cells[r] = simd.sub_f64s(row[r], if ALONG { along[r] } else { cells[r] });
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

    /// Adds tiles of `R` registers from the one at `first` for as long as they fit, and returns where they end.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
    fn add_tiles<S: Simd, const R: usize>(
        &self,
        simd: S,
        mut first: usize,
        factors: &[[f64; GROUP]],
        sums: &mut [&mut [f64]],
    ) -> usize {
        while (first + R) * S::F64_LANES <= self.rows[0].len() {
            for (factors, sums) in factors.chunks(self.rows.len()).zip(sums.chunks_mut(GROUP)) {
                let tile = match self.centre {
                    Centre::OfColumns(_) => self.combinations::<S, R, true>(simd, first, factors),
                    Centre::OfRows(_) => self.combinations::<S, R, false>(simd, first, factors),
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

/// `product` += M `x`
#[pulp::with_simd(add_product = simd::arch())]
#[inline(always)]
fn add_product_with<S: Simd>(simd: S, rows: &Rows<'_>, x: &Mat<f64>, product: MatMut<'_, f64>) {
    if S::REGISTER_COUNT >= 32 {
        rows.multiply_tiles::<S, 6>(simd, x, product);
    } else {
        rows.multiply_tiles::<S, 3>(simd, x, product);
    }
}

/// `sums` += Mᵀ `x`
#[pulp::with_simd(add_transposed = simd::arch())]
#[inline(always)]
fn add_transposed_with<S: Simd>(simd: S, rows: &Rows<'_>, x: MatRef<'_, f64>, sums: &mut Mat<f64>) {
    let (n, count) = x.shape();
    let places = (0..count).step_by(GROUP).flat_map(|group| (0..n).map(move |i| (i, group)));
    let factors: Vec<[f64; GROUP]> = places
        .map(|(i, group)| std::array::from_fn(|c| x[(i, (group + c).min(count - 1))]))
        .collect();
    let columns = sums.col_iter_mut().filter_map(|sums| sums.try_as_col_major_mut());
    let mut sums: Vec<&mut [f64]> = columns.map(|sums| sums.as_slice_mut()).collect();
    let tiled = match S::REGISTER_COUNT >= 32 {
        true => rows.add_tiles::<S, 6>(simd, 0, &factors, &mut sums),
        false => rows.add_tiles::<S, 2>(simd, 0, &factors, &mut sums),
    };
    let tiled = rows.add_tiles::<S, 1>(simd, tiled, &factors, &mut sums);
    for (c, sums) in sums.iter_mut().enumerate() {
        for (j, sum) in sums.iter_mut().enumerate().skip(tiled * S::F64_LANES) {
            *sum += (0..n).map(|i| rows.cell(i, j) * x[(i, c)]).sum::<f64>();
        }
    }
}

#[pulp::with_simd(sum_squares = simd::arch())]
#[inline(always)]
fn sum_squares_with<S: Simd>(_: S, rows: &Rows<'_>) -> f64 {
    const WIDE: usize = 32;
    let mut sums = [0.0; WIDE];
    let mut rest = 0.0;
    for (i, row) in rows.rows.iter().enumerate() {
        let whole = row.as_chunks::<WIDE>().0;
        for (at, values) in whole.iter().enumerate() {
            let centre = match rows.centre {
                Centre::OfColumns(centre) => centre.as_chunks::<WIDE>().0[at],
                Centre::OfRows(centre) => [centre[i]; WIDE],
            };
            for lane in 0..WIDE {
                sums[lane] += (values[lane] - centre[lane]) * (values[lane] - centre[lane]);
            }
        }
        rest += (whole.len() * WIDE..row.len()).map(|j| rows.cell(i, j).powi(2)).sum::<f64>();
    }
    rest + sums.iter().sum::<f64>()
}
