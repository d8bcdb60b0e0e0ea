//! The smoothed absolute error as the solver's loss.

use pulp::Simd;

use super::dense::{CellBuffers, Loss, RowAccuracy, RowSolver, SquaredError, Tile, TileLoss};
use crate::core::Work;
use crate::numerics::lanes::{LANES, Lanes};
use crate::simd;

/// The pseudo-Huber loss √(r² + width²) − width of a residual r, in the solver's units.
pub(super) struct SmoothedAbsolute {
    pub width: f64,
    /// The size of a typical residual.
    pub residual: f64,
}

impl SmoothedAbsolute {
    /// A smoothing so slight that the loss is as good as the absolute value.
    pub(super) const NEARLY_EXACT: Self = Self { width: 1e-12, residual: 1.0 };
}

/// A new row is solved at each of these widths in turn. Once its kink is found, they can fall faster.
const SCORING_WIDTHS: [f64; 7] = [1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 1e-9, 1e-12];

impl TileLoss for SmoothedAbsolute {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut CellBuffers) -> Lanes {
        if cells.is_first_evaluation {
            cells.slopes.fill(Lanes::ZERO);
            cells.curvatures.fill(Lanes::ZERO);
            cells.previous.fill(Lanes::ZERO);
        }
        evaluate(self.width, tile, cells)
    }

    fn work(&self, _: &Tile<'_>) -> Work {
        Work { flops: 17, divisions: 1, roots: 1, ..Work::NONE }
    }

    fn loss_floor(&self) -> f64 {
        self.width.max(1e-7)
    }

    /// Returns the mean curvature of |r| over a long step, which is proportional to the density of the
    /// residuals at zero and so to 1/`residual`. The factor 0.05 is this project's own heuristic.
    fn background_curvature(&self) -> f64 {
        0.05 / self.residual
    }
}

impl Loss for SmoothedAbsolute {
    /// Writes to `scores` the minimiser of each row's loss. It starts from least squares, and has
    /// `solver` follow the solution as the smoothing is reduced.
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.take_full_steps(&SquaredError, tile, scores, 1);
        let mut objective = Lanes::ZERO;
        for width in SCORING_WIDTHS {
            let effort = RowAccuracy::Tolerance(1e-3 * width);
            objective = solver.solve(&Self { width, ..*self }, tile, scores, effort);
        }
        objective
    }
}

/// The dual slope stays just below 1 in size. That keeps a little curvature in cells far from their kink, so
/// that the rows' equations stay regular.
const MAX_DUAL_SLOPE: f64 = 1.0 - 1e-3;

/// Evaluates the loss on a tile, with the curvature of the primal-dual Newton method.
///
/// The true curvature, ε²/s³ with s = √(r² + ε²), all but vanishes away from the kink, so Newton's steps
/// overshoot. It equals (1 − z r/s)/s at the slope z = r/s, and here z is instead the slope that the last
/// step predicted. The method thus starts as reweighted least squares, at z = 0, and ends as Newton's.
#[pulp::with_simd(evaluate = simd::arch())]
#[inline(always)]
fn evaluate_with<S: Simd>(_: S, width: f64, tile: &Tile<'_>, cells: &mut CellBuffers) -> Lanes {
    let mut total = Lanes::ZERO;
    let inputs = tile.values.iter().zip(tile.weights).zip(cells.fitted.iter().zip(&cells.previous));
    let outputs = cells.slopes.iter_mut().zip(&mut cells.curvatures);
    for (((&y, &w), (&x, &previous)), (slopes, curvatures)) in inputs.zip(outputs) {
        let mut slope = *slopes;
        let mut curvature = *curvatures;
        for l in 0..LANES {
            let dual_slope = slope[l] + curvature[l] * (x[l] - previous[l]);
            let limit = MAX_DUAL_SLOPE * w[l];
            let dual_slope = if dual_slope > limit { limit } else { dual_slope };
            let dual_slope = if dual_slope > -limit { dual_slope } else { -limit };
            let residual = x[l] - y[l];
            let smoothed = (residual * residual + width * width).sqrt();
            let inverse = 1.0 / smoothed;
            total[l] += w[l] * (smoothed - width);
            slope[l] = w[l] * residual * inverse;
            curvature[l] = (w[l] - dual_slope * residual * inverse) * inverse;
        }
        (*slopes, *curvatures) = (slope, curvature);
    }
    total
}
