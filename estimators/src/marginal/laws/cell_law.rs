//! What a law supplies.

use std::ops::Range;

use rand::rngs::ChaCha8Rng;

use crate::numerics::smooth_loss::Derivatives;

/// Laws that multiply may do so this many times before the product has to be logged.
pub(crate) const MOST_FACTORS: usize = 8;

/// One cell at Q nodes. A node's likelihood is its chance times the exponential of minus its loss.
pub(crate) struct AtNodes<'a> {
    /// The predictors, which are replaced by the slopes of minus the log-likelihood.
    pub x: &'a mut [f64],
    pub losses: &'a mut [f64],
    pub chances: &'a mut [f64],
    /// [`CellLaw::width`] runs of Q, of which the first take the slopes in [`CellLaw::own_of`] the cell.
    pub own: &'a mut [f64],
}

/// A law at given values of its own parameters, for cells in their working code and units.
pub(crate) trait CellLaw: Send + Sync {
    /// The most of its own parameters that one cell depends on.
    fn width(&self) -> usize;

    /// Which of them a cell at `y` depends on.
    fn own_of(&self, _y: f64) -> Range<usize> {
        0..self.width()
    }

    /// Takes a cell at `y` into the nodes' likelihoods, but for a term that no parameter moves.
    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>);

    /// Whether it goes into the chances, and so spares a logarithm.
    fn multiplies(&self) -> bool {
        false
    }

    /// The loss itself if that is smooth and convex, or else one like it that is. It places the nodes.
    fn guide(&self, y: f64, x: f64) -> Derivatives;

    /// A predictor that suits `y`, where a search from any other could go far astray.
    fn suited_to(&self, _y: f64) -> Option<f64> {
        None
    }

    /// The step in x and in its own parameters over which slopes are differenced.
    fn step(&self) -> f64 {
        STEP
    }

    /// Replaces each predictor by the cell's mean. A graded cell stands for one of the `levels`.
    fn means(&self, _x: &mut [f64], _levels: &[f64]) {}

    /// What a cell at `y` counts as in correlations, in a column of this `mean`.
    fn score(&self, y: f64, _mean: f64) -> f64 {
        y
    }

    /// The mean and variance of that score at `x`.
    fn score_moments(&self, x: f64, mean: f64) -> (f64, f64) {
        (x, self.noise(mean).powi(2))
    }

    /// The standard deviation of the noise on the scale of x, in a column of this `mean`.
    fn noise(&self, mean: f64) -> f64;

    /// A cell drawn at `x`.
    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64;
}

/// Central differences over this share of a loss's own scale keep about ten digits.
pub(super) const STEP: f64 = 1e-5;
