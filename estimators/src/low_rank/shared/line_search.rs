//! The Armijo condition and the step reduction of the backtracking line searches in the dense and the
//! sparse solver.

/// A step is accepted if it achieves this fraction of the linearly predicted decrease.
pub(crate) const ARMIJO_FRACTION: f64 = 1e-4;

/// A rejected step is shortened by a factor between these limits.
const MIN_FACTOR: f64 = 0.1;
const MAX_FACTOR: f64 = 0.5;

/// Returns the factor that shortens a rejected step to the minimum of the interpolating parabola:
/// `predicted` / (2(`change` + `predicted`)), clamped between [`MIN_FACTOR`] and [`MAX_FACTOR`].
///
/// `predicted` is the decrease that the slope predicted for the step, and `change` is the new objective
/// minus the old.
#[inline(always)]
pub(crate) fn backtrack_factor(predicted: f64, change: f64) -> f64 {
    let factor = 0.5 * predicted / (change + predicted);
    // A NaN gives the least factor.
    if factor > MIN_FACTOR { factor.min(MAX_FACTOR) } else { MIN_FACTOR }
}
