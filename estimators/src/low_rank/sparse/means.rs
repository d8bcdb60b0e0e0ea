//! Sums over the Poisson means of all cells, a tile at a time: a product, an exponential, and two more products.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use pulp::Simd;

use crate::core::{Context, Sparse, blocks, split};
use crate::numerics::indexed::split_rows_mut;
use crate::simd;

/// Single precision is twice as fast, and good until the objective has seven digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Precision {
    Single,
    Double,
}

/// A tile stays in the second-level cache between its three products.
const TILE: (usize, usize) = (128, 256);

/// Each part has sums of its own for all columns.
const MOST_PARTS: usize = 8;

/// Log means are cut off here, far above any count, so that sums of means cannot overflow.
const LARGEST_LOG_MEAN: f64 = 200.0;

/// eˣ, finite for every x.
#[inline(always)]
pub(super) fn mean_at<S: Simd>(x: f64) -> f64 {
    simd::exp::<S>(x.clamp(-LARGEST_LOG_MEAN, LARGEST_LOG_MEAN))
}

/// The matrix M of the means, with 0 in the hidden cells of the `table`.
pub(super) struct Means<'a> {
    pub table: &'a Sparse<'a>,
    /// The rows' vectors and the columns', of this `width` and padded.
    pub sides: (&'a [f64], &'a [f64]),
    pub width: usize,
    pub context: &'a Context,
}

impl Means<'_> {
    /// Adds M F and Mᵀ E to the two `sums`, and returns the sum of M.
    ///
    /// The `features` (E, F) have a padded row for each row and for each column.
    pub fn weigh(
        &self,
        precision: Precision,
        features: (&[f64], &[f64]),
        sums: (&mut [f64], &mut [f64]),
    ) -> f64 {
        match precision {
            Precision::Single => in_numbers::<f32>(self, features, sums),
            Precision::Double => in_numbers::<f64>(self, features, sums),
        }
    }
}

trait Number: RealField + Copy + Into<f64> {
    fn of(value: f64) -> Self;

    fn mean<S: Simd>(self) -> Self;
}

impl Number for f64 {
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn mean<S: Simd>(self) -> Self {
        mean_at::<S>(self)
    }
}

impl Number for f32 {
    fn of(value: f64) -> Self {
        value as Self
    }

    /// The bounds keep the means' products clear of overflow, and of the slow subnormal numbers.
    #[inline(always)]
    fn mean<S: Simd>(self) -> Self {
        simd::exp_single::<S>(self.clamp(-45.0, 60.0))
    }
}

fn in_numbers<T: Number>(
    &Means { table, sides, width, context }: &Means<'_>,
    (of_rows, of_columns): (&[f64], &[f64]),
    (row_sums, column_sums): (&mut [f64], &mut [f64]),
) -> f64 {
    let ((n, d), (rows, columns)) = (table.shape(), sides);
    let convert = |values: &[f64]| values.iter().map(|&x| T::of(x)).collect::<Vec<T>>();
    let inputs = [rows, columns, of_rows, of_columns].map(convert);
    let [rows, columns, of_rows, of_columns] =
        [(0, n), (1, d), (2, n), (3, d)].map(|(at, count)| {
            MatRef::from_row_major_slice(&inputs[at], count, inputs[at].len() / count)
        });
    let [rows, columns] = [rows, columns].map(|side| side.subcols(0, width));
    let (zero, one) = (T::of(0.0), T::of(1.0));

    let add_up = |(part, row_sums): (Range<usize>, &mut [f64])| {
        let (mut own, mut shared) = (vec![zero; row_sums.len()], vec![zero; d * of_rows.ncols()]);
        let mut by_row = MatMut::from_row_major_slice_mut(&mut own, part.len(), of_columns.ncols());
        let mut by_column = MatMut::from_row_major_slice_mut(&mut shared, d, of_rows.ncols());
        let (mut buffer, mut total) = (vec![zero; TILE.0 * TILE.1], 0.0);
        for down in blocks(part.clone(), TILE.0) {
            for across in blocks(0..d, TILE.1) {
                let ((i, height), (j, width)) =
                    ((down.start, down.len()), (across.start, across.len()));
                let cells = &mut buffer[..height * width];
                let tile = MatMut::from_row_major_slice_mut(cells, height, width);
                matmul(
                    tile,
                    Accum::Replace,
                    rows.subrows(i, height),
                    columns.subrows(j, width).transpose(),
                    one,
                    Par::Seq,
                );
                for (row, i) in cells.chunks_exact_mut(width).zip(down.clone()) {
                    let hidden = table.hidden_in(i).map_or(&[][..], |all| &all[across.clone()]);
                    row.iter_mut()
                        .zip(hidden)
                        .filter(|cell| *cell.1)
                        .for_each(|(x, _)| *x = T::of(f64::NEG_INFINITY));
                }
                total += exponentiate(cells);
                let means = MatRef::from_row_major_slice(cells, height, width);
                let into = by_row.as_mut().subrows_mut(i - part.start, height);
                matmul(into, Accum::Add, means, of_columns.subrows(j, width), one, Par::Seq);
                let into = by_column.as_mut().subrows_mut(j, width);
                matmul(
                    into,
                    Accum::Add,
                    means.transpose(),
                    of_rows.subrows(i, height),
                    one,
                    Par::Seq,
                );
            }
        }
        row_sums.iter_mut().zip(own).for_each(|(sum, x)| *sum += x.into());
        (total, shared)
    };
    let parts = split(n, 8 * d, (n / TILE.0).min(MOST_PARTS));
    let parts = context.map(split_rows_mut(row_sums, of_columns.ncols(), &parts), add_up);
    for (_, shared) in &parts {
        column_sums.iter_mut().zip(shared).for_each(|(sum, &x)| *sum += x.into());
    }
    parts.iter().map(|part| part.0).sum()
}

/// Replaces each x by eˣ, and returns their sum.
#[pulp::with_simd(exponentiate = simd::arch())]
#[inline(always)]
fn exponentiate_with<S: Simd, T: Number>(_: S, cells: &mut [T]) -> f64 {
    for x in &mut *cells {
        *x = x.mean::<S>();
    }
    let ((chunks, rest), mut sums) = (cells.as_chunks::<16>(), [0.0; 16]);
    for chunk in chunks {
        for lane in 0..16 {
            sums[lane] += chunk[lane].into();
        }
    }
    sums.into_iter().chain(rest.iter().map(|&x| x.into())).sum()
}
