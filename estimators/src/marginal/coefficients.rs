//! The intercepts and slopes, held as each column's intercept and k slopes in turn.

use faer::{Mat, MatMut, MatRef};

use crate::core::Result;
use crate::numerics::linalg::{self, Eigen};

/// Slopes of this length take a probability from 0.12 to 0.88 in a fifth of a standard deviation.
/// Beyond it a column is as good as a step, and a quadratic wall holds it.
pub(super) const SLOPE_LIMIT: f64 = 20.0;

/// The curvature of that wall.
pub(super) const WALL: f64 = 1e-4;

/// The length of one column's slopes, given its intercept and slopes.
pub(super) fn slope_length(column: &[f64]) -> f64 {
    column[1..].iter().map(|slope| slope * slope).sum::<f64>().sqrt()
}

/// The columns whose slopes, among these `coefficients` of so many `columns`, are longer than `limit`.
pub(super) fn steep_columns(coefficients: &[f64], columns: usize, limit: f64) -> Vec<usize> {
    let lengths = coefficients.chunks(coefficients.len() / columns).map(slope_length).zip(0..);
    lengths.filter(|&(length, _)| length > limit).map(|(_, j)| j).collect()
}

/// The cost of the wall that holds each column's slopes. Adds its slope to `gradient`.
pub(super) fn wall(coefficients: &[f64], width: usize, gradient: &mut [f64]) -> f64 {
    let mut cost = 0.0;
    for (column, slope) in coefficients.chunks(width).zip(gradient.chunks_mut(width)) {
        let length = slope_length(column);
        if length > SLOPE_LIMIT {
            let push = WALL * (length - SLOPE_LIMIT);
            cost += 0.5 * push * (length - SLOPE_LIMIT);
            (1..width).for_each(|c| slope[c] += push * column[c] / length);
        }
    }
    cost
}

/// For each pair of axes, the move that adds the second's slopes to the first's, and `sign` times the
/// first's to the second's. With −1 it is a rotation; with 1, the gradient of their inner product.
pub(super) fn pair_moves(coefficients: &[f64], width: usize, sign: f64) -> Vec<Vec<f64>> {
    let entry = |r: usize, (a, b): (usize, usize)| match r % width {
        c if c == a => coefficients[r - a + b],
        c if c == b => sign * coefficients[r - b + a],
        _ => 0.0,
    };
    let pairs = (1..width).flat_map(|a| (1..a).map(move |b| (a, b)));
    pairs.map(|pair| (0..coefficients.len()).map(|r| entry(r, pair)).collect()).collect()
}

/// The intercepts and slopes, less the rotations that leave a normal latent's likelihood alone.
pub(super) fn free_coefficients(d: usize, k: usize) -> usize {
    d * (k + 1) - k * (k - 1) / 2
}

/// Takes from the `gradient` in these `coefficients` its part along the rotations of the slopes.
pub(super) fn remove_rotations(
    coefficients: &[f64],
    width: usize,
    gradient: &mut [f64],
) -> Result<()> {
    let (k, d) = (width - 1, coefficients.len() / width);
    let slopes = MatRef::from_row_major_slice(coefficients, d, width).subcols(1, k);
    let gradient = MatMut::from_row_major_slice_mut(gradient, d, width).subcols_mut(1, k);
    // On principal axes the rotations of different pairs are orthogonal.
    let Eigen { values, vectors } =
        linalg::symmetric_eigen(linalg::product(slopes.transpose(), slopes).as_ref())?;
    let [slopes, turned] =
        [slopes, gradient.as_ref()].map(|matrix| linalg::product(matrix, vectors.as_ref()));
    let inner = linalg::product(slopes.transpose(), turned.as_ref());
    let angles = Mat::from_fn(k, k, |a, b| {
        (inner[(a, b)] - inner[(b, a)])
            / (values[a] + values[b]).max(f64::EPSILON * values[0] + f64::MIN_POSITIVE)
    });
    linalg::multiply_add(
        gradient,
        -1.0,
        linalg::product(slopes.as_ref(), angles.as_ref()).as_ref(),
        vectors.transpose(),
    );
    Ok(())
}

/// Replaces the latent (1, u) by `map` × (1, u), as the coefficients see it.
pub(super) fn substitute(coefficients: &mut [f64], map: MatRef<'_, f64>) {
    let (width, d) = (map.nrows(), coefficients.len() / map.nrows());
    let mut columns = MatMut::from_column_major_slice_mut(coefficients, width, d);
    let moved = linalg::product(map.transpose(), columns.as_ref());
    columns.copy_from(moved);
}
