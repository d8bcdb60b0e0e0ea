//! When an iteration over rotations stops, and where.

use faer::Mat;

use crate::interface::Stop;

/// When to stop.
#[derive(Clone, Copy)]
pub(super) struct Convergence {
    /// Converged when no direction's 1 − |cosine| with its update is larger.
    pub change: f64,
    pub iterations: usize,
}

/// Where an iteration ended.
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
