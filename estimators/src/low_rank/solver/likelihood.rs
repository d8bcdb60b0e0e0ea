//! How a family of noise plugs into the solver.

use pulp::Simd;

use super::lanes::{LANES, Lanes};
use super::rows::{Effort, RowSolver};
use super::tiles::Tile;
use crate::numerics::simd;

/// A cell's loss, with its first two derivatives in the fitted value x.
pub(crate) struct Cell {
    pub loss: f64,
    pub slope: f64,
    pub curvature: f64,
}

/// A smooth, convex loss of one cell. This is all that a new family has to supply.
pub(crate) trait Likelihood: Sync {
    /// See [`Loss::grain`].
    const GRAIN: f64;
    /// See [`Loss::saturates`].
    const SATURATES: bool;

    /// Must be `#[inline(always)]` and free of branches, so that it vectorises.
    fn cell<S: Simd>(&self, y: f64, x: f64) -> Cell;
}

/// The work space of one tile: each of the first four fields has an entry for each column.
pub(crate) struct Cells {
    pub fitted: Vec<Lanes>,
    /// The weighted slopes of the loss.
    pub slopes: Vec<Lanes>,
    /// The weighted curvatures, or positive stand-ins for them.
    pub curvatures: Vec<Lanes>,
    /// The fitted values of the evaluation before this one, unless the tile is `fresh`.
    pub previous: Vec<Lanes>,
    pub fresh: bool,
    /// Row sums that the loss wants added up over the data.
    pub tallies: Vec<Lanes>,
    /// For the loss to use as it likes.
    pub scratch: Vec<Lanes>,
}

/// A loss as the solver sees it, a tile at a time. Every [`Likelihood`] is one.
pub(crate) trait Loss: Sync {
    /// Each row's weighted loss at `cells.fitted`. Fills in the slopes and curvatures.
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes;

    /// Finds the best scores of rows never seen before, from zero, and returns their objective.
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes;

    /// The row loss below which tolerances stop being relative, so that a perfect fit can converge.
    fn grain(&self) -> f64;

    /// Whether the loss can level off towards infinity, so that steps must be limited and scores may run away.
    fn saturates(&self) -> bool {
        false
    }

    /// The curvature to expect of a cell over long steps, where the local one says too little.
    fn background_curvature(&self) -> f64 {
        0.0
    }
}

/// Newton's method converges quadratically, so this costs a step more than a loose tolerance.
const SCORING_TOLERANCE: f64 = 1e-11;

impl<L: Likelihood> Loss for L {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        let Cells { fitted, slopes, curvatures, .. } = cells;
        evaluate(self, tile.values, tile.weights, fitted, slopes, curvatures)
    }

    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        let objective = solver.solve(self, tile, scores, Effort::Within(SCORING_TOLERANCE));
        solver.take_last_step(scores);
        objective
    }

    fn grain(&self) -> f64 {
        L::GRAIN
    }

    fn saturates(&self) -> bool {
        L::SATURATES
    }
}

#[pulp::with_simd(evaluate = simd::arch())]
#[inline(always)]
fn evaluate_with<S: Simd, L: Likelihood>(
    _: S,
    likelihood: &L,
    values: &[Lanes],
    weights: &[Lanes],
    fitted: &[Lanes],
    slopes: &mut [Lanes],
    curvatures: &mut [Lanes],
) -> Lanes {
    let mut total = Lanes::ZERO;
    let inputs = values.iter().zip(weights).zip(fitted);
    for (((&y, &w), &x), (slopes, curvatures)) in inputs.zip(slopes.iter_mut().zip(curvatures)) {
        let (mut slope, mut curvature) = (Lanes::ZERO, Lanes::ZERO);
        for lane in 0..LANES {
            let cell = likelihood.cell::<S>(y[lane], x[lane]);
            total[lane] += w[lane] * cell.loss;
            slope[lane] = w[lane] * cell.slope;
            curvature[lane] = w[lane] * cell.curvature;
        }
        (*slopes, *curvatures) = (slope, curvature);
    }
    total
}

/// The squared error.
pub(crate) struct Gaussian;

impl Likelihood for Gaussian {
    /// Residuals under 10⁻⁴ of the data carry enough rounding error to hide a relative 10⁻¹².
    const GRAIN: f64 = 1e-8;
    const SATURATES: bool = false;

    #[inline(always)]
    fn cell<S: Simd>(&self, y: f64, x: f64) -> Cell {
        Cell { loss: (x - y) * (x - y), slope: 2.0 * (x - y), curvature: 2.0 }
    }
}
