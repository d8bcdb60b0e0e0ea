//! The products of one sparse row with a thin matrix that is stored row after row.
//!
//! The matrix's rows are padded to a whole number of quads, and taken four quads at a time, which stay in registers.

use faer::MatRef;
use pulp::Simd;

use crate::simd::fma;

pub(crate) type Quad = [f64; 4];

/// The length of a row of this `width` with its padding.
pub(crate) fn stride_of(width: usize) -> usize {
    width.next_multiple_of(4)
}

/// The `rows` × `width` matrix of `entry`, padded.
pub(crate) fn padded(rows: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let mut matrix = vec![0.0; rows * stride_of(width)];
    for (i, row) in matrix.chunks_exact_mut(stride_of(width)).enumerate() {
        row[..width].iter_mut().enumerate().for_each(|(a, x)| *x = entry(i, a));
    }
    matrix
}

/// A padded `matrix` of this `width` as faer's.
pub(crate) fn unpadded(matrix: &[f64], width: usize) -> MatRef<'_, f64> {
    let stride = stride_of(width);
    MatRef::from_row_major_slice(matrix, matrix.len() / stride, stride).subcols(0, width)
}

/// Calls `$kernel` on each panel of a row of `$quads`, with the panel's width as a constant and its place.
macro_rules! by_panels {
    ($quads:expr, $kernel:ident($($argument:expr),*)) => {
        for first in (0..$quads).step_by(4) {
            match $quads - first {
                1 => $kernel::<S, 1>(($quads, first), $($argument),*),
                2 => $kernel::<S, 2>(($quads, first), $($argument),*),
                3 => $kernel::<S, 3>(($quads, first), $($argument),*),
                _ => $kernel::<S, 4>(($quads, first), $($argument),*),
            }
        }
    };
}

/// `sum` += Σₜ `factors[t]` × row `indices[t]` of `matrix`
#[inline(always)]
pub(crate) fn gather<S: Simd>(sum: &mut [f64], indices: &[u32], factors: &[f64], matrix: &[f64]) {
    let (sum, matrix) = (sum.as_chunks_mut().0, matrix.as_chunks().0);
    by_panels!(sum.len(), gather_panel(sum, indices, factors, matrix));
}

/// Row `indices[t]` of `matrix` += `factors[t]` × `vector`
#[inline(always)]
pub(crate) fn scatter<S: Simd>(
    matrix: &mut [f64],
    indices: &[u32],
    factors: &[f64],
    vector: &[f64],
) {
    let (matrix, vector) = (matrix.as_chunks_mut().0, vector.as_chunks().0);
    by_panels!(vector.len(), scatter_panel(matrix, indices, factors, vector));
}

/// `products[t]` = `vector` · row `indices[t]` of `matrix`. `partial` is work space.
#[inline(always)]
pub(crate) fn dots<S: Simd>(
    (products, partial): (&mut Vec<f64>, &mut Vec<Quad>),
    indices: &[u32],
    vector: &[f64],
    matrix: &[f64],
) {
    let (vector, matrix) = (vector.as_chunks().0, matrix.as_chunks().0);
    partial.resize(partial.len().max(indices.len()), [0.0; 4]);
    products.clear();
    products.resize(indices.len(), 0.0);
    by_panels!(vector.len(), dots_panel(products, partial, indices, vector, matrix));
}

#[inline(always)]
fn add_multiple<S: Simd, const N: usize>(sum: &mut [Quad; N], factor: f64, terms: [Quad; N]) {
    for quad in 0..N {
        for lane in 0..4 {
            sum[quad][lane] = fma::<S>(factor, terms[quad][lane], sum[quad][lane]);
        }
    }
}

#[inline(always)]
fn panel<const N: usize>(quads: &[Quad], at: usize) -> [Quad; N] {
    let mut panel = [[0.0; 4]; N];
    panel.copy_from_slice(&quads[at..at + N]);
    panel
}

#[inline(always)]
fn gather_panel<S: Simd, const N: usize>(
    (stride, first): (usize, usize),
    sum: &mut [Quad],
    indices: &[u32],
    factors: &[f64],
    matrix: &[Quad],
) {
    // Two chains of additions, each half as long to wait for.
    let (mut even, mut odd) = (panel::<N>(sum, first), [[0.0; 4]; N]);
    let ((pairs, last), (pair_factors, last_factor)) = (indices.as_chunks(), factors.as_chunks());
    for (&[i, j], &[a, b]) in pairs.iter().zip(pair_factors) {
        add_multiple::<S, N>(&mut even, a, panel(matrix, i as usize * stride + first));
        add_multiple::<S, N>(&mut odd, b, panel(matrix, j as usize * stride + first));
    }
    if let ([j], [factor]) = (last, last_factor) {
        add_multiple::<S, N>(&mut odd, *factor, panel(matrix, *j as usize * stride + first));
    }
    add_multiple::<S, N>(&mut even, 1.0, odd);
    sum[first..first + N].copy_from_slice(&even);
}

#[inline(always)]
fn scatter_panel<S: Simd, const N: usize>(
    (stride, first): (usize, usize),
    matrix: &mut [Quad],
    indices: &[u32],
    factors: &[f64],
    vector: &[Quad],
) {
    let terms = panel::<N>(vector, first);
    for (&j, &factor) in indices.iter().zip(factors) {
        let at = j as usize * stride + first;
        let mut sum = panel::<N>(matrix, at);
        add_multiple::<S, N>(&mut sum, factor, terms);
        matrix[at..at + N].copy_from_slice(&sum);
    }
}

#[inline(always)]
fn dots_panel<S: Simd, const N: usize>(
    (stride, first): (usize, usize),
    products: &mut [f64],
    partial: &mut [Quad],
    indices: &[u32],
    vector: &[Quad],
    matrix: &[Quad],
) {
    let own = panel::<N>(vector, first);
    for (&j, partial) in indices.iter().zip(&mut *partial) {
        let (other, mut sum) = (panel::<N>(matrix, j as usize * stride + first), [0.0; 4]);
        for quad in 0..N {
            for lane in 0..4 {
                sum[lane] = fma::<S>(own[quad][lane], other[quad][lane], sum[lane]);
            }
        }
        *partial = sum;
    }
    // A loop of its own, so that the one above keeps its lanes together.
    for (product, [a, b, c, d]) in products.iter_mut().zip(&*partial) {
        *product += (a + b) + (c + d);
    }
}

/// `total` += each of `parts`, in order.
pub(crate) fn add_parts<'a>(total: &mut [f64], parts: impl IntoIterator<Item = &'a Vec<f64>>) {
    for part in parts {
        total.iter_mut().zip(part).for_each(|(sum, x)| *sum += x);
    }
}

/// `matrix`, of this `stride`, cut into the consecutive `parts` of its rows.
pub(crate) fn cut<'a, T>(
    mut matrix: &'a mut [T],
    stride: usize,
    parts: &[std::ops::Range<usize>],
) -> Vec<(std::ops::Range<usize>, &'a mut [T])> {
    let next = |rows: &std::ops::Range<usize>| {
        let own;
        (own, matrix) = std::mem::take(&mut matrix).split_at_mut(rows.len() * stride);
        (rows.clone(), own)
    };
    parts.iter().map(next).collect()
}
