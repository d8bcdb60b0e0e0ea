//! The test for spurious solutions, in which two estimates are the sum and the difference of two
//! sources. Rotating such a pair by 45° raises the contrast.
//!
//! The contrast of a source y is |E G(y) − E G(ν)|, for the contrast function G and a standard
//! normal ν.

use std::f64::consts::FRAC_1_SQRT_2;

use faer::{Mat, MatRef};

use super::contrast::Negentropy;
use super::unmixing::Unmixing;
use crate::numerics::linalg;

/// All k²/2 pairs are screened on this many rows, and only the k best are tried on every row.
const SCREENING_ROWS: usize = 2048;

/// With fewer sources than this, threads cost more than they save.
const MIN_PARALLEL_SOURCES: usize = 17;

/// Columns `a` and `b` rotated by 45°, which gives their sum and difference over √2.
fn sum_and_difference(matrix: MatRef<'_, f64>, a: usize, b: usize) -> [Vec<f64>; 2] {
    [1.0, -1.0].map(|sign| {
        let pairs = matrix.col(a).iter().zip(matrix.col(b).iter());
        pairs.map(|(x, y)| FRAC_1_SQRT_2 * (x + sign * y)).collect()
    })
}

/// Returns the directions of `rotation` after rotating by 45° each pair whose summed contrast rises
/// by it, or `None` if there is no such pair. The pairs are ranked by their gain on a subsample.
/// The best k are then checked on all rows, and no direction is rotated twice.
pub(super) fn rotate_mixed_pairs(
    negentropy: &Negentropy<'_>,
    rotation: &Unmixing,
) -> Option<Mat<f64>> {
    let rows = negentropy.whitened.rows();
    let (k, n) = rows.shape();
    let size = n.min(SCREENING_ROWS);
    let sample = Mat::from_fn(size, k, |i, a| rows[(a, i * n / size)]);
    let sources = linalg::product(sample.as_ref(), rotation.directions.as_ref());
    let contrast = |mut source: Vec<f64>| negentropy.source_excess(&mut source).abs();
    let contrasts: Vec<f64> = (0..k).map(|a| contrast(sources.col_as_slice(a).to_vec())).collect();
    let pairs = (0..k).flat_map(|a| (0..a).map(move |b| (a, b)));
    let mut candidates = negentropy.context.map_if(k >= MIN_PARALLEL_SOURCES, pairs, |(a, b)| {
        let rotated: f64 = sum_and_difference(sources.as_ref(), a, b).map(contrast).iter().sum();
        (rotated - contrasts[a] - contrasts[b], (a, b))
    });
    candidates.retain(|(gain, _)| *gain > 0.0);
    candidates.sort_by(|x, y| y.0.total_cmp(&x.0));

    let mut directions = rotation.directions.clone();
    let mut is_rotated = vec![false; k];
    for (_, (a, b)) in candidates.into_iter().take(k) {
        if is_rotated[a] || is_rotated[b] {
            continue;
        }
        let rotated = sum_and_difference(directions.as_ref(), a, b);
        let excess = negentropy.moments(Mat::from_fn(k, 2, |j, c| rotated[c][j]).as_ref()).excess;
        if excess[0].abs() + excess[1].abs() > rotation.excess[a].abs() + rotation.excess[b].abs() {
            directions.col_as_slice_mut(a).copy_from_slice(&rotated[0]);
            directions.col_as_slice_mut(b).copy_from_slice(&rotated[1]);
            is_rotated[a] = true;
            is_rotated[b] = true;
        }
    }
    is_rotated.contains(&true).then_some(directions)
}
