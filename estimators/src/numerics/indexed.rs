//! Products of one sparse row with a narrow dense matrix that is stored row by row.
//!
//! The dense matrix is padded: each row is filled up with zeros to a multiple of four entries. The
//! kernels work on panels of up to four such quads, which stay in registers.

use std::ops::Range;

use faer::MatRef;
use pulp::Simd;

use crate::core::{Sparse, split};
use crate::simd::fma;

/// Four adjacent entries of a row, which fill one AVX2 register.
pub(crate) type Quad = [f64; 4];

/// The length of a row of `width` entries after padding.
pub(crate) fn padded_width(width: usize) -> usize {
    width.next_multiple_of(4)
}

/// Builds the padded `rows` × `width` matrix whose entry in row i and column a is `entry(i, a)`.
pub(crate) fn padded(rows: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let mut matrix = vec![0.0; rows * padded_width(width)];
    for (i, row) in matrix.chunks_exact_mut(padded_width(width)).enumerate() {
        row[..width].iter_mut().enumerate().for_each(|(a, x)| *x = entry(i, a));
    }
    matrix
}

/// Views a padded `matrix` of this `width` without its padding.
pub(crate) fn unpadded(matrix: &[f64], width: usize) -> MatRef<'_, f64> {
    let stride = padded_width(width);
    MatRef::from_row_major_slice(matrix, matrix.len() / stride, stride).subcols(0, width)
}

/// Calls `$kernel` on each panel of a row of `$quads` quads. The panel's width is a constant
/// parameter. The first two arguments are the row's length and the panel's start, in quads.
macro_rules! by_panels {
    ($quads:expr, $kernel:ident($($argument:expr),*)) => {
        for first in (0..$quads).step_by(4) {
            match $quads - first {
                1 => $kernel::<S, 1>($quads, first, $($argument),*),
                2 => $kernel::<S, 2>($quads, first, $($argument),*),
                3 => $kernel::<S, 3>($quads, first, $($argument),*),
                _ => $kernel::<S, 4>($quads, first, $($argument),*),
            }
        }
    };
}

/// Computes `sum += Σₜ factors[t] · matrix[indices[t]]`, where `matrix[j]` is row j of the padded
/// matrix. That is a sparse row vector times the matrix.
#[inline(always)]
pub(crate) fn gather<S: Simd>(sum: &mut [f64], indices: &[u32], factors: &[f64], matrix: &[f64]) {
    let sum = sum.as_chunks_mut().0;
    let matrix = matrix.as_chunks().0;
    by_panels!(sum.len(), gather_panel(sum, indices, factors, matrix));
}

/// Computes `matrix[indices[t]] += factors[t] · vector` for each t, where `matrix[j]` is row j of
/// the padded matrix. That adds the outer product of a sparse vector and a dense one.
#[inline(always)]
pub(crate) fn scatter<S: Simd>(
    matrix: &mut [f64],
    indices: &[u32],
    factors: &[f64],
    vector: &[f64],
) {
    let matrix = matrix.as_chunks_mut().0;
    let vector = vector.as_chunks().0;
    by_panels!(vector.len(), scatter_panel(matrix, indices, factors, vector));
}

/// Sets `products` to the dot products of `vector` with the rows of the padded `matrix` at
/// `indices`. `partial` is work space.
#[inline(always)]
pub(crate) fn dots<S: Simd>(
    products: &mut Vec<f64>,
    partial: &mut Vec<Quad>,
    indices: &[u32],
    vector: &[f64],
    matrix: &[f64],
) {
    let vector = vector.as_chunks().0;
    let matrix = matrix.as_chunks().0;
    partial.resize(partial.len().max(indices.len()), [0.0; 4]);
    products.clear();
    products.resize(indices.len(), 0.0);
    by_panels!(vector.len(), dots_panel(products, partial, indices, vector, matrix));
}

/// Adds `factor` times `terms` to `sum`.
#[inline(always)]
fn axpy_panel<S: Simd, const N: usize>(sum: &mut [Quad; N], factor: f64, terms: [Quad; N]) {
    for quad in 0..N {
        for lane in 0..4 {
            sum[quad][lane] = fma::<S>(factor, terms[quad][lane], sum[quad][lane]);
        }
    }
}

/// Copies the `N` quads from `start` on into an array that can stay in registers.
#[inline(always)]
fn load_panel<const N: usize>(quads: &[Quad], start: usize) -> [Quad; N] {
    let mut panel = [[0.0; 4]; N];
    panel.copy_from_slice(&quads[start..start + N]);
    panel
}

/// [`gather`] for the `N` quads from `first` on, of rows that are `stride` quads long.
#[inline(always)]
fn gather_panel<S: Simd, const N: usize>(
    stride: usize,
    first: usize,
    sum: &mut [Quad],
    indices: &[u32],
    factors: &[f64],
    matrix: &[Quad],
) {
    // Two independent sums halve the latency of the chain of additions.
    let mut even = load_panel::<N>(sum, first);
    let mut odd = [[0.0; 4]; N];
    let (pairs, last) = indices.as_chunks();
    let (pair_factors, last_factor) = factors.as_chunks();
    for (&[i, j], &[a, b]) in pairs.iter().zip(pair_factors) {
        axpy_panel::<S, N>(&mut even, a, load_panel(matrix, i as usize * stride + first));
        axpy_panel::<S, N>(&mut odd, b, load_panel(matrix, j as usize * stride + first));
    }
    if let ([j], [factor]) = (last, last_factor) {
        axpy_panel::<S, N>(&mut odd, *factor, load_panel(matrix, *j as usize * stride + first));
    }
    axpy_panel::<S, N>(&mut even, 1.0, odd);
    sum[first..first + N].copy_from_slice(&even);
}

/// [`scatter`] for the `N` quads from `first` on, of rows that are `stride` quads long.
#[inline(always)]
fn scatter_panel<S: Simd, const N: usize>(
    stride: usize,
    first: usize,
    matrix: &mut [Quad],
    indices: &[u32],
    factors: &[f64],
    vector: &[Quad],
) {
    let terms = load_panel::<N>(vector, first);
    for (&j, &factor) in indices.iter().zip(factors) {
        let start = j as usize * stride + first;
        let mut sum = load_panel::<N>(matrix, start);
        axpy_panel::<S, N>(&mut sum, factor, terms);
        matrix[start..start + N].copy_from_slice(&sum);
    }
}

/// Adds to the `products` of [`dots`] the terms of the `N` quads from `first` on.
#[inline(always)]
fn dots_panel<S: Simd, const N: usize>(
    stride: usize,
    first: usize,
    products: &mut [f64],
    partial: &mut [Quad],
    indices: &[u32],
    vector: &[Quad],
    matrix: &[Quad],
) {
    let entries = load_panel::<N>(vector, first);
    for (&j, partial) in indices.iter().zip(&mut *partial) {
        let other = load_panel::<N>(matrix, j as usize * stride + first);
        let mut sum = [0.0; 4];
        for quad in 0..N {
            for lane in 0..4 {
                sum[lane] = fma::<S>(entries[quad][lane], other[quad][lane], sum[lane]);
            }
        }
        *partial = sum;
    }
    // A loop of its own, so that the one above keeps its lanes together.
    for (product, [a, b, c, d]) in products.iter_mut().zip(&*partial) {
        *product += (a + b) + (c + d);
    }
}

/// Adds each of the partial sums in `parts` to `total`, in order.
pub(crate) fn add_parts<'a>(total: &mut [f64], parts: impl IntoIterator<Item = &'a Vec<f64>>) {
    for part in parts {
        total.iter_mut().zip(part).for_each(|(sum, x)| *sum += x);
    }
}

/// Each part of the rows has its own sums for all the columns, so there are few parts.
const MAX_PARTS: usize = 8;

/// Divides the rows of `table` into ranges for parallel work, with about as many stored entries in
/// each.
pub(crate) fn partition_rows(table: &Sparse<'_>) -> Vec<Range<usize>> {
    let (n, d) = table.shape();
    let cells = table.stored_values().len();
    let row_ends: Vec<usize> = (0..n).map(|i| table.span(i).end).collect();
    let mut parts = Vec::new();
    let mut start = 0;
    for part in split(cells, 8, (cells / (8 * d)).clamp(2, MAX_PARTS)) {
        let end =
            if part.end == cells { n } else { row_ends.partition_point(|&end| end < part.end) };
        parts.push(start..end);
        start = end;
    }
    parts
}

/// Splits a row-major `matrix`, whose rows are `stride` long, into the consecutive ranges of rows
/// in `parts`. Each slice is returned with its range, so that threads can write to them separately.
pub(crate) fn split_rows_mut<'a, T>(
    mut matrix: &'a mut [T],
    stride: usize,
    parts: &[Range<usize>],
) -> Vec<(Range<usize>, &'a mut [T])> {
    let mut slices = Vec::with_capacity(parts.len());
    for rows in parts {
        let (slice, rest) = matrix.split_at_mut(rows.len() * stride);
        slices.push((rows.clone(), slice));
        matrix = rest;
    }
    slices
}
