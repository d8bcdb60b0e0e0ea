//! Products with the matrix of the Poisson means of all cells, which is never stored whole.
//!
//! Each tile of it takes one product, an exponential, and two more products.
//!
//! A row of R is (u, a, 1) and a row of C is (v, 1, b), so that RCᵀ holds the log means: the scores
//! times the loadings, plus the row's offset and the column's intercept.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use pulp::Simd;

use crate::core::{Context, Sparse, blocks, split};
use crate::numerics::indexed::split_rows_mut;
use crate::simd;

/// The precision of the means. Single is twice as fast, and suffices until the objective has seven digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Precision {
    Single,
    Double,
}

/// A tile of this size stays in the second-level cache between its three products.
const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = 256;

/// The rows are split into at most this many parts, since each part keeps sums for all columns.
const MAX_PARTS: usize = 8;

/// Log means are cut off here, far above any count, so that sums of means cannot overflow.
const MAX_LOG_MEAN: f64 = 200.0;

/// Computes eˣ, clamped so that it is finite for every x.
#[inline(always)]
pub(super) fn clamped_exp<S: Simd>(x: f64) -> f64 {
    simd::exp::<S>(x.clamp(-MAX_LOG_MEAN, MAX_LOG_MEAN))
}

/// The matrix M = exp(RCᵀ) of the means, with 0 in the held-out cells of the `table`.
pub(super) struct PoissonMeans<'a> {
    pub table: &'a Sparse<'a>,
    /// The padded vectors R and C, of which the first `width` entries count.
    pub rows: &'a [f64],
    pub columns: &'a [f64],
    pub width: usize,
    pub context: &'a Context,
}

/// The operands of the two products with a matrix M of cells. Each has a padded vector for every
/// row, or for every column.
pub(super) struct Products<'a> {
    pub row_features: &'a [f64],
    pub column_features: &'a [f64],
    /// M times the column features is added here.
    pub row_sums: &'a mut [f64],
    /// Mᵀ times the row features is added here.
    pub column_sums: &'a mut [f64],
}

impl PoissonMeans<'_> {
    /// Adds both `products` with M to their sums, and returns the sum of all entries of M.
    pub fn add_products(&self, precision: Precision, products: Products<'_>) -> f64 {
        match precision {
            Precision::Single => self.add_products_in::<f32>(products),
            Precision::Double => self.add_products_in::<f64>(products),
        }
    }

    /// Computes [`Self::add_products`] in the floating-point type `T`.
    fn add_products_in<T: Float>(&self, products: Products<'_>) -> f64 {
        let (n, d) = self.table.shape();
        let inputs = [self.rows, self.columns, products.row_features, products.column_features];
        let inputs =
            inputs.map(|values| values.iter().map(|&x| T::from_double(x)).collect::<Vec<T>>());
        let as_matrix = |at: usize, count: usize| {
            MatRef::from_row_major_slice(&inputs[at], count, inputs[at].len() / count)
        };
        let rows = as_matrix(0, n).subcols(0, self.width);
        let columns = as_matrix(1, d).subcols(0, self.width);
        let row_features = as_matrix(2, n);
        let column_features = as_matrix(3, d);
        let zero = T::from_double(0.0);
        let one = T::from_double(1.0);

        let process_part = |(part, row_sums): (Range<usize>, &mut [f64])| {
            let mut part_row_sums = vec![zero; row_sums.len()];
            let mut part_column_sums = vec![zero; d * row_features.ncols()];
            let mut by_row = MatMut::from_row_major_slice_mut(
                &mut part_row_sums,
                part.len(),
                column_features.ncols(),
            );
            let mut by_column =
                MatMut::from_row_major_slice_mut(&mut part_column_sums, d, row_features.ncols());
            let mut buffer = vec![zero; part.len().min(TILE_ROWS) * TILE_COLUMNS];
            let mut total = 0.0;
            for tile_rows in blocks(part.clone(), TILE_ROWS) {
                for tile_columns in blocks(0..d, TILE_COLUMNS) {
                    let height = tile_rows.len();
                    let width = tile_columns.len();
                    let cells = &mut buffer[..height * width];
                    let log_means = MatMut::from_row_major_slice_mut(cells, height, width);
                    let right = columns.subrows(tile_columns.start, width).transpose();
                    matmul(
                        log_means,
                        Accum::Replace,
                        rows.subrows(tile_rows.start, height),
                        right,
                        one,
                        Par::Seq,
                    );
                    self.mask_held_out(cells, &tile_rows, &tile_columns);
                    total += exponentiate(cells);

                    let means = MatRef::from_row_major_slice(cells, height, width);
                    let sums = by_row.as_mut().subrows_mut(tile_rows.start - part.start, height);
                    let features = column_features.subrows(tile_columns.start, width);
                    matmul(sums, Accum::Add, means, features, one, Par::Seq);
                    let sums = by_column.as_mut().subrows_mut(tile_columns.start, width);
                    let features = row_features.subrows(tile_rows.start, height);
                    matmul(sums, Accum::Add, means.transpose(), features, one, Par::Seq);
                }
            }
            row_sums.iter_mut().zip(part_row_sums).for_each(|(sum, x)| *sum += x.into());
            (total, part_column_sums)
        };
        let parts = split(n, 8 * d, (n / TILE_ROWS).min(MAX_PARTS));
        let parts = self
            .context
            .map(split_rows_mut(products.row_sums, column_features.ncols(), &parts), process_part);
        for (_, part_sums) in &parts {
            products.column_sums.iter_mut().zip(part_sums).for_each(|(sum, &x)| *sum += x.into());
        }
        parts.iter().map(|(total, _)| total).sum()
    }

    /// Sets the held-out cells among the `log_means` of a tile to −∞.
    fn mask_held_out<T: Float>(
        &self,
        log_means: &mut [T],
        rows: &Range<usize>,
        columns: &Range<usize>,
    ) {
        for (row, i) in log_means.chunks_exact_mut(columns.len()).zip(rows.clone()) {
            let Some(hidden) = self.table.hidden_in(i) else { continue };
            for (x, &is_hidden) in row.iter_mut().zip(&hidden[columns.clone()]) {
                if is_hidden {
                    *x = T::from_double(f64::NEG_INFINITY);
                }
            }
        }
    }
}

/// A floating-point type in which the means can be computed.
trait Float: RealField + Copy + Into<f64> {
    fn from_double(value: f64) -> Self;

    /// Computes the exponential, clamped to a range that is safe in this type.
    fn clamped_exp<S: Simd>(self) -> Self;
}

impl Float for f64 {
    fn from_double(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn clamped_exp<S: Simd>(self) -> Self {
        clamped_exp::<S>(self)
    }
}

impl Float for f32 {
    fn from_double(value: f64) -> Self {
        value as Self
    }

    /// The bounds keep the means' products clear of overflow, and of the slow subnormal numbers.
    #[inline(always)]
    fn clamped_exp<S: Simd>(self) -> Self {
        simd::exp_single::<S>(self.clamp(-45.0, 60.0))
    }
}

/// Replaces each x by eˣ, and returns their sum.
#[pulp::with_simd(exponentiate = simd::arch())]
#[inline(always)]
fn exponentiate_with<S: Simd, T: Float>(_: S, cells: &mut [T]) -> f64 {
    for x in &mut *cells {
        *x = x.clamped_exp::<S>();
    }
    let (chunks, rest) = cells.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for chunk in chunks {
        for lane in 0..16 {
            sums[lane] += chunk[lane].into();
        }
    }
    sums.into_iter().chain(rest.iter().map(|&x| x.into())).sum()
}
