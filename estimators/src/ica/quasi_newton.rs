//! Preconditioned L-BFGS over rotations, for when the symmetric fixed-point iteration is slow or
//! cycles.
//!
//! The iteration's fixed points are stationary points of the signed contrast Σ sₐ E G(yₐ), with sₐ
//! the sign of κₐ = E[yₐ g(yₐ) − g′(yₐ)]. Its step is a Newton step with curvature |κₐ| + |κ_b| for
//! the pair (a, b). That curvature is exact only for independent sources in an infinite sample.
//! Here it is just the preconditioner, as in Picard-O, and a line search keeps the contrast rising.
//! Steps and gradients are skew-symmetric k × k matrices, stored column by column.
//!
//! Here yₐ is source a of the whitened data, G is the contrast function, g = G′, E is the mean over
//! the rows, and ν is a standard normal variable.

use faer::{Mat, MatRef};

use super::contrast::Negentropy;
use super::unmixing::{StoppingRule, Unmixing};
use crate::core::{Result, Stop};
use crate::numerics::lbfgs::{InitialScaling, Lbfgs, Preconditioner};
use crate::numerics::linalg;
use crate::numerics::vector::{dot, max_norm};

/// The number of curvature pairs that L-BFGS keeps.
const MEMORY: usize = 10;

/// The number of iterations between checks for a stall.
const WINDOW: usize = 40;

/// The ascent has stalled if a window gains less than this many standard errors of contrast, and
/// does not shrink the Newton step by [`MIN_WINDOW_REDUCTION`] either.
const MIN_WINDOW_GAIN: f64 = 0.05;
const MIN_WINDOW_REDUCTION: f64 = 0.1;

/// The largest angle of one step, in radians.
const MAX_ANGLE: f64 = 0.5;

/// The line search tries this many steps, each shorter than the last by [`BACKTRACKING_FACTOR`].
const MAX_TRIALS: usize = 8;
const BACKTRACKING_FACTOR: f64 = 0.3;

/// A curvature below this many standard errors of the contrast is sampling noise, and is raised to it.
const MIN_CURVATURE: f64 = 8.0;

/// A rotation, with the moments that the ascent needs.
struct Iterate {
    directions: Mat<f64>,
    /// Entry (b, a) is E y_b g(yₐ).
    cross: Mat<f64>,
    kappas: Vec<f64>,
    excess: Vec<f64>,
    min_curvature: f64,
}

impl Iterate {
    /// Computes the moments at these `directions`, in one pass over the data.
    fn new(negentropy: &Negentropy<'_>, directions: Mat<f64>) -> Self {
        let moments = negentropy.moments(directions.as_ref());
        let cross = linalg::product(directions.transpose(), moments.cross.as_ref());
        let kappas = (0..cross.ncols()).map(|a| cross[(a, a)] - moments.slopes[a]).collect();
        let min_curvature = MIN_CURVATURE * negentropy.standard_error;
        Self { directions, cross, kappas, excess: moments.excess, min_curvature }
    }

    /// The sign of each κₐ, which tells sub-Gaussian from super-Gaussian sources.
    fn signs(&self) -> Vec<f64> {
        self.kappas.iter().map(|kappa| kappa.signum()).collect()
    }

    /// The objective that is maximised, Σ sₐ (E G(yₐ) − E G(ν)).
    fn signed_contrast(&self, signs: &[f64]) -> f64 {
        dot(&self.excess, signs)
    }

    /// The gradient of the signed contrast in the angle of each pair of directions.
    fn gradient(&self, signs: &[f64]) -> Vec<f64> {
        let k = signs.len();
        let entry =
            |b: usize, a: usize| self.cross[(b, a)] * signs[a] - self.cross[(a, b)] * signs[b];
        (0..k * k).map(|index| entry(index % k, index / k)).collect()
    }

    /// The directions times the rotation exp(`step`), to second order.
    fn rotated(&self, step: &[f64]) -> Mat<f64> {
        let k = self.kappas.len();
        let step = MatRef::from_column_major_slice(step, k, k);
        let first_order = linalg::product(self.directions.as_ref(), step);
        let mut rotated = &self.directions + &first_order;
        linalg::multiply_add(rotated.as_mut(), 0.5, first_order.as_ref(), step);
        linalg::orthonormalise(rotated.as_ref())
    }
}

/// The Hessian of independent sources is diagonal, with |κₐ| + |κ_b| for the pair (a, b).
impl Preconditioner for Iterate {
    fn solve(&self, vector: &mut [f64]) {
        for (column, kappa_a) in vector.chunks_mut(self.kappas.len()).zip(&self.kappas) {
            for (entry, kappa_b) in column.iter_mut().zip(&self.kappas) {
                *entry /= (kappa_a.abs() + kappa_b.abs()).max(self.min_curvature);
            }
        }
    }
}

/// Backtracks along `step`, first shortened so that no angle exceeds `MAX_ANGLE`, until the signed
/// contrast does not decrease beyond rounding. Returns the new point and the step taken, or `None`
/// after `MAX_TRIALS` failures.
fn line_search(
    negentropy: &Negentropy<'_>,
    from: &Iterate,
    signs: &[f64],
    mut step: Vec<f64>,
) -> Option<(Iterate, Vec<f64>)> {
    let rounding = 16.0 * f64::EPSILON * from.excess.iter().map(|e| 1.0 + e.abs()).sum::<f64>();
    let mut factor = (MAX_ANGLE / max_norm(&step)).min(1.0);
    for _ in 0..MAX_TRIALS {
        step.iter_mut().for_each(|angle| *angle *= factor);
        let point = Iterate::new(negentropy, from.rotated(&step));
        if point.signed_contrast(signs) >= from.signed_contrast(signs) - rounding {
            return Some((point, step));
        }
        factor = BACKTRACKING_FACTOR;
    }
    None
}

/// The signed contrast at the end of the last window, and the smallest change so far. A stall is
/// detected by comparing them between windows.
#[derive(Clone, Copy)]
struct Progress {
    contrast: f64,
    min_change: f64,
}

impl Progress {
    const NONE: Self = Self { contrast: f64::NEG_INFINITY, min_change: f64::INFINITY };
}

/// Maximises the signed contrast from `directions`. The count of iterations goes on from
/// `iterations`.
///
/// It has converged when half the squared Newton step of every direction is within the tolerance.
/// It has stalled if the line search fails, or if `WINDOW` iterations neither gain
/// `MIN_WINDOW_GAIN` standard errors nor cut that measure to `MIN_WINDOW_REDUCTION` of what it was.
/// The signs sₐ are updated only at convergence or at the end of a window, at most k times. If it
/// comes near an earlier start's solution, which `negentropy` may hold, it returns that.
pub(super) fn ascend(
    negentropy: &Negentropy<'_>,
    directions: Mat<f64>,
    mut iterations: usize,
    limits: StoppingRule,
) -> Result<Unmixing> {
    let k = directions.ncols();
    let mut point = Iterate::new(negentropy, directions);
    let mut signs = point.signs();
    let mut sign_updates = 0;
    let mut lbfgs = Lbfgs::new(MEMORY, InitialScaling::Fixed);
    let mut progress = Progress::NONE;
    let mut window_start = Progress::NONE;
    loop {
        negentropy.context.checkpoint(iterations, limits.max_iterations)?;
        if let Some(known) = negentropy.known_solution_near(point.directions.as_ref()) {
            return Ok(known.clone());
        }
        let gradient = point.gradient(&signs);
        let mut newton_step = gradient.clone();
        point.solve(&mut newton_step);
        let change =
            newton_step.chunks(k).map(|angles| 0.5 * dot(angles, angles)).fold(0.0, f64::max);
        progress.min_change = progress.min_change.min(change);
        let has_converged = change <= limits.tolerance;
        let window_ends = iterations.is_multiple_of(WINDOW);

        // The signs are held between checks: a near-Gaussian source would flip at every step.
        if (has_converged || window_ends) && signs != point.signs() && sign_updates < k {
            signs = point.signs();
            sign_updates += 1;
            progress = Progress::NONE;
            window_start = Progress::NONE;
            lbfgs.reset(1.0);
            continue;
        }
        let mut has_stalled = false;
        if window_ends {
            progress.contrast = point.signed_contrast(&signs);
            has_stalled = progress.contrast - window_start.contrast
                < MIN_WINDOW_GAIN * negentropy.standard_error
                && progress.min_change > MIN_WINDOW_REDUCTION * window_start.min_change;
            window_start = progress;
        }

        let stop = if has_converged {
            Stop::Converged
        } else if iterations >= limits.max_iterations {
            Stop::IterationLimit
        } else if has_stalled {
            Stop::Stalled
        } else {
            iterations += 1;
            let step = lbfgs.inverse_hessian_times(&gradient, &point);
            let found = line_search(negentropy, &point, &signs, step).or_else(|| {
                lbfgs.reset(1.0);
                line_search(negentropy, &point, &signs, newton_step)
            });
            if let Some((next, s)) = found {
                // L-BFGS minimises, so y is the change in the negative gradient.
                let y = gradient
                    .iter()
                    .zip(next.gradient(&signs))
                    .map(|(old, new)| old - new)
                    .collect();
                lbfgs.update(s, y, &next);
                point = next;
                continue;
            }
            Stop::Stalled
        };
        let Iterate { directions, excess, .. } = point;
        return Ok(Unmixing { directions, excess, iterations, change, stop });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{Context, Data};
    use crate::ica::contrast::Nonlinearity;
    use crate::ica::whitening::Whitened;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let context = Context::default().with_threads(1);
        let y = linalg::random_normal(200, 4, &mut context.rng(0));
        let whitened = Whitened::new(&Data::new(y.as_ref()).unwrap(), 4, false, &context).unwrap();
        let negentropy = Negentropy::new(&whitened, Nonlinearity::Logcosh, &context);
        let random = |stream| linalg::random_normal(4, 4, &mut context.rng(stream));
        let point = Iterate::new(&negentropy, linalg::orthonormalise(random(1).as_ref()));
        let skew = random(2) - random(2).transpose();
        let step = |t: f64| -> Vec<f64> { (0..16).map(|i| t * skew[(i % 4, i / 4)]).collect() };
        let signs = [1.0, -1.0, -1.0, 1.0];
        let contrast =
            |t: f64| Iterate::new(&negentropy, point.rotated(&step(t))).signed_contrast(&signs);
        // Each pair appears twice in a skew-symmetric matrix.
        let exact = 0.5 * dot(&point.gradient(&signs), &step(1.0));
        assert!(((contrast(1e-5) - contrast(-1e-5)) / 2e-5 / exact - 1.0).abs() < 1e-6);
    }
}
