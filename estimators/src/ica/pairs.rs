//! The way out of false solutions, in which two estimates are the sum and the difference of two sources.

use std::f64::consts::FRAC_1_SQRT_2;

use faer::{Mat, MatRef};

use super::contrast::Negentropy;
use super::unmixing::Unmixing;
use crate::numerics::linalg;

/// All k² / 2 pairs are screened on this many rows, and only the k best are tried on every row.
const SCREENING_ROWS: usize = 2048;

/// Two columns turned by 45°.
fn turn(matrix: MatRef<'_, f64>, (a, b): (usize, usize)) -> [Vec<f64>; 2] {
    [1.0, -1.0].map(|sign| {
        let pairs = matrix.col(a).iter().zip(matrix.col(b).iter());
        pairs.map(|(x, y)| FRAC_1_SQRT_2 * (x + sign * y)).collect()
    })
}

/// The directions with every pair turned that gains contrast by it, if any does.
pub(super) fn improve(negentropy: &Negentropy<'_>, rotation: &Unmixing) -> Option<Mat<f64>> {
    let rows = negentropy.white.rows();
    let (k, n) = rows.shape();
    let size = n.min(SCREENING_ROWS);
    let sample = Mat::from_fn(size, k, |i, a| rows[(a, i * n / size)]);
    let sources = linalg::product(sample.as_ref(), rotation.directions.as_ref());
    let contrast = |mut source: Vec<f64>| negentropy.excess_of(&mut source).abs();
    let singles: Vec<f64> = (0..k).map(|a| contrast(sources.col_as_slice(a).to_vec())).collect();
    let pairs = (0..k).flat_map(|a| (0..a).map(move |b| (a, b)));
    let mut candidates = negentropy.context.map_if(k > 16, pairs, |(a, b)| {
        let turned: f64 = turn(sources.as_ref(), (a, b)).map(contrast).iter().sum();
        (turned - singles[a] - singles[b], (a, b))
    });
    candidates.retain(|(gain, _)| *gain > 0.0);
    candidates.sort_by(|x, y| y.0.total_cmp(&x.0));

    let mut directions = rotation.directions.clone();
    let mut moved = vec![false; k];
    for (_, (a, b)) in candidates.into_iter().take(k) {
        if moved[a] || moved[b] {
            continue;
        }
        let turned = turn(directions.as_ref(), (a, b));
        let excess = negentropy.moments(Mat::from_fn(k, 2, |j, c| turned[c][j]).as_ref()).excess;
        if excess[0].abs() + excess[1].abs() > rotation.excess[a].abs() + rotation.excess[b].abs() {
            directions.col_as_slice_mut(a).copy_from_slice(&turned[0]);
            directions.col_as_slice_mut(b).copy_from_slice(&turned[1]);
            (moved[a], moved[b]) = (true, true);
        }
    }
    moved.contains(&true).then_some(directions)
}
