//! An evenly spaced grid over the latent, cut to a ball.
//!
//! For smooth integrands that vanish at its edge, its error falls faster than any power of the
//! spacing h: like exp(−2π²σ²/h²) for a posterior of standard deviation σ.

use faer::Mat;

/// The highest rank that a grid serves, since its size grows exponentially with the rank.
pub(crate) const MAX_GRID_RANK: usize = 3;

/// The first spacing and radius at each rank, which are enough for the normal latent of a short test.
/// Higher ranks start coarser, as nodes cost more.
const INITIAL_SPACING: [f64; MAX_GRID_RANK] = [0.25, 0.6, 0.75];
const INITIAL_RADIUS: [f64; MAX_GRID_RANK] = [7.0, 5.8, 5.5];

/// The factors by which one refinement changes the spacing or the radius.
const FINER: f64 = 0.75;
const WIDER: f64 = 1.2;

/// A discrete distribution of the latent.
#[derive(Clone)]
pub(crate) struct WeightedNodes {
    /// The Q × k nodes.
    pub nodes: Mat<f64>,
    pub weights: Vec<f64>,
}

/// A cubic lattice in k dimensions, cut to a ball about the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    pub rank: usize,
    pub spacing: f64,
    pub radius: f64,
}

impl Grid {
    /// The first grid for a normal latent, or `None` if the rank is too high for a grid.
    pub(crate) fn for_normal(rank: usize) -> Option<Self> {
        let spacing = *INITIAL_SPACING.get(rank - 1)?;
        Some(Self { rank, spacing, radius: INITIAL_RADIUS[rank - 1] })
    }

    /// The grid with its spacing multiplied by [`FINER`].
    pub(crate) fn finer(self) -> Self {
        Self { spacing: FINER * self.spacing, ..self }
    }

    /// The grid with its radius multiplied by [`WIDER`].
    pub(crate) fn wider(self) -> Self {
        Self { radius: WIDER * self.radius, ..self }
    }

    /// The points of the grid, one in each row.
    pub(crate) fn points(self) -> Mat<f64> {
        let half_side = (self.radius / self.spacing) as usize;
        let side = 2 * half_side + 1;
        let coordinate = |index: usize, a: usize| {
            ((index / side.pow(a as u32) % side) as f64 - half_side as f64) * self.spacing
        };
        let norm = |index| (0..self.rank).map(|a| coordinate(index, a).powi(2)).sum::<f64>().sqrt();
        let inside: Vec<usize> =
            (0..side.pow(self.rank as u32)).filter(|&index| norm(index) <= self.radius).collect();
        Mat::from_fn(inside.len(), self.rank, |q, a| coordinate(inside[q], a))
    }
}
