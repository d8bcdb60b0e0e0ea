//! The smoothed absolute error as the solver's loss.

use pulp::Simd;

use super::dense::{Cells, Effort, Loss, RowSolver, SquaredError, Tile, TileLoss};
use crate::core::Work;
use crate::numerics::lanes::{LANES, Lanes};
use crate::simd;

/// √(r² + width²) − width, in the solver's units.
pub(super) struct SmoothedAbsolute {
    pub width: f64,
    /// The size of a typical residual.
    pub residual: f64,
}

impl SmoothedAbsolute {
    /// As good as the absolute value.
    pub(super) const SHARPEST: Self = Self { width: 1e-12, residual: 1.0 };
}

/// The widths through which a new row is solved. Once its corner is found, they can fall faster.
const SCORING_WIDTHS: [f64; 7] = [1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 1e-9, 1e-12];

impl TileLoss for SmoothedAbsolute {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        if cells.fresh {
            cells.slopes.fill(Lanes::ZERO);
            cells.curvatures.fill(Lanes::ZERO);
            cells.previous.fill(Lanes::ZERO);
        }
        evaluate(self.width, tile, cells)
    }

    fn work(&self, _: &Tile<'_>) -> Work {
        Work { flops: 17, divisions: 1, roots: 1, ..Work::NONE }
    }

    fn grain(&self) -> f64 {
        self.width.max(1e-7)
    }

    /// Cells that a long step carries across their corner give about the density of residuals at zero.
    fn background_curvature(&self) -> f64 {
        0.05 / self.residual
    }
}

impl Loss for SmoothedAbsolute {
    fn score(&self, solver: &mut RowSolver<'_>, tile: &Tile<'_>, scores: &mut [Lanes]) -> Lanes {
        solver.advance(&SquaredError, tile, scores, 1);
        let mut objective = Lanes::ZERO;
        for width in SCORING_WIDTHS {
            let effort = Effort::Within(1e-3 * width);
            objective = solver.solve(&Self { width, ..*self }, tile, scores, effort);
        }
        objective
    }
}

/// Keeps a little curvature in cells far from their corner, so that the rows' equations stay regular.
const LARGEST_SLOPE: f64 = 1.0 - 1e-3;

/// The curvature is that of the primal-dual Newton method.
///
/// The true one, ε²/s³ with s = √(r² + ε²), all but vanishes off the corner, and Newton's steps fly
/// off. It equals (1 − z r/s)/s at the slope z = r/s, and here z is instead the slope that the last
/// step aimed at. That starts as reweighted least squares, at z = 0, and ends as Newton's method.
#[pulp::with_simd(evaluate = simd::arch())]
#[inline(always)]
fn evaluate_with<S: Simd>(_: S, width: f64, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
    let mut total = Lanes::ZERO;
    let inputs = tile.values.iter().zip(tile.weights).zip(cells.fitted.iter().zip(&cells.previous));
    let outputs = cells.slopes.iter_mut().zip(&mut cells.curvatures);
    for (((&y, &w), (&x, &previous)), (slopes, curvatures)) in inputs.zip(outputs) {
        let (mut slope, mut curvature) = (*slopes, *curvatures);
        for l in 0..LANES {
            let (aim, limit) =
                (slope[l] + curvature[l] * (x[l] - previous[l]), LARGEST_SLOPE * w[l]);
            let aim = if aim > limit { limit } else { aim };
            let aim = if aim > -limit { aim } else { -limit };
            let residual = x[l] - y[l];
            let smoothed = (residual * residual + width * width).sqrt();
            let inverse = 1.0 / smoothed;
            total[l] += w[l] * (smoothed - width);
            slope[l] = w[l] * residual * inverse;
            curvature[l] = (w[l] - aim * residual * inverse) * inverse;
        }
        (*slopes, *curvatures) = (slope, curvature);
    }
    total
}
