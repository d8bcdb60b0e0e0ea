//! Smooth losses of one cell, and the vector kernel that evaluates them on a tile of rows.

use pulp::Simd;

use super::lanes::{LANES, Lanes};
use crate::simd;

/// A cell's loss, with its first two derivatives in the fitted value x.
pub(crate) struct Derivatives {
    pub loss: f64,
    /// The first derivative.
    pub slope: f64,
    /// The second derivative.
    pub curvature: f64,
}

/// A smooth, convex loss of an observed y at a fitted x.
pub(crate) trait SmoothLoss: Sync {
    /// Evaluates the loss and its derivatives. An implementation must be `#[inline(always)]` and
    /// free of branches, so that it vectorises.
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives
    where
        Self: Sized;
}

/// For a tile of sixteen rows, returns each row's Σⱼ wⱼ ℓ(yⱼ, xⱼ), where y is `values`, w is
/// `weights` and x is `fitted`. Writes wⱼ ∂ℓ/∂xⱼ to `slopes` and wⱼ ∂²ℓ/∂xⱼ² to `curvatures`. Every
/// slice has one entry for each column j.
#[pulp::with_simd(weighted_losses = simd::arch())]
#[inline(always)]
pub(crate) fn weighted_losses_with<S: Simd, L: SmoothLoss>(
    _: S,
    loss: &L,
    values: &[Lanes],
    weights: &[Lanes],
    fitted: &[Lanes],
    slopes: &mut [Lanes],
    curvatures: &mut [Lanes],
) -> Lanes {
    let mut total = Lanes::ZERO;
    let inputs = values.iter().zip(weights).zip(fitted);
    for (((&y, &w), &x), (slopes, curvatures)) in inputs.zip(slopes.iter_mut().zip(curvatures)) {
        let mut slope = Lanes::ZERO;
        let mut curvature = Lanes::ZERO;
        for lane in 0..LANES {
            let cell = loss.at::<S>(y[lane], x[lane]);
            total[lane] += w[lane] * cell.loss;
            slope[lane] = w[lane] * cell.slope;
            curvature[lane] = w[lane] * cell.curvature;
        }
        *slopes = slope;
        *curvatures = curvature;
    }
    total
}
