//! When an iteration over rotations stops, and where.

use faer::{Mat, MatRef};

use crate::interface::Stop;
use crate::numerics::linalg;

/// When to stop.
#[derive(Clone, Copy)]
pub(super) struct Convergence {
    /// Converged when no direction's 1 − |cosine| with its update is larger.
    pub change: f64,
    pub iterations: usize,
}

/// Where an iteration ended.
#[derive(Clone)]
pub(super) struct Unmixing {
    /// k × k and orthogonal, a direction to a column.
    pub directions: Mat<f64>,
    /// Each source's E G(y) − E G(ν).
    pub excess: Vec<f64>,
    pub iterations: usize,
    pub change: f64,
    pub stop: Stop,
}

impl Unmixing {
    /// Σ |E G(y) − E G(ν)|
    pub(super) fn contrast(&self) -> f64 {
        self.excess.iter().map(|excess| excess.abs()).sum()
    }
}

/// The cosine between a direction of `one` and the nearest of `other`, for the direction that is matched worst.
pub(super) fn least_cosine(one: MatRef<'_, f64>, other: MatRef<'_, f64>) -> f64 {
    let cosines = linalg::product(other.transpose(), one);
    cosines.col_iter().map(|cosines| cosines.norm_max()).fold(1.0, f64::min)
}
