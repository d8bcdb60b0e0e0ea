//! L-BFGS over rotations, for when the symmetric iteration crawls or cycles.
//!
//! The iteration's fixed points are stationary points of Σ sₐ E G(yₐ), with sₐ the sign of
//! κₐ = E[yₐ g(yₐ) − g′(yₐ)], and its step is a Newton step with curvature |κₐ| + |κ_b| for the pair
//! (a, b). That curvature is exact only for independent sources in an infinite sample. Here it is
//! just the preconditioner, and a line search keeps the contrast rising. Steps are skew matrices.

use std::collections::VecDeque;

use faer::{Mat, MatRef};

use super::contrast::Negentropy;
use super::unmixing::{Convergence, Unmixing};
use crate::core::{Result, Stop};
use crate::numerics::linalg;

/// Curvature pairs remembered.
const MEMORY: usize = 10;

/// Iterations between checks for a stall.
const WINDOW: usize = 40;

/// A window has stalled if it gains under this many standard errors of contrast, and is not converging.
const LEAST_GAIN: f64 = 0.05;

/// The largest angle of one step, in radians.
const LARGEST_ANGLE: f64 = 0.5;

/// A rotation, with what the ascent needs to know of it.
struct Iterate {
    directions: Mat<f64>,
    /// Entry (b, a) is E y_b g(yₐ).
    cross: Mat<f64>,
    kappas: Vec<f64>,
    excess: Vec<f64>,
}

impl Iterate {
    fn at(negentropy: &Negentropy<'_>, directions: Mat<f64>) -> Self {
        let moments = negentropy.moments(directions.as_ref());
        let cross = linalg::product(directions.transpose(), moments.cross.as_ref());
        let kappas = (0..cross.ncols()).map(|a| cross[(a, a)] - moments.slopes[a]).collect();
        Self { directions, cross, kappas, excess: moments.excess }
    }

    fn signs(&self) -> Vec<f64> {
        self.kappas.iter().map(|kappa| kappa.signum()).collect()
    }

    fn height(&self, signs: &[f64]) -> f64 {
        self.excess.iter().zip(signs).map(|(excess, sign)| excess * sign).sum()
    }

    fn gradient(&self, signs: &[f64]) -> Mat<f64> {
        let signed = linalg::scale_columns(self.cross.as_ref(), signs);
        &signed - signed.transpose()
    }

    /// `gradient` over each pair's curvature, which is not believed below its sampling `noise`.
    fn precondition(&self, gradient: &Mat<f64>, noise: f64) -> Mat<f64> {
        let curvature =
            |a: usize, b: usize| (self.kappas[a].abs() + self.kappas[b].abs()).max(8.0 * noise);
        Mat::from_fn(gradient.nrows(), gradient.ncols(), |b, a| gradient[(b, a)] / curvature(a, b))
    }

    /// The directions turned by exp(`step`), to second order.
    fn turned(&self, step: MatRef<'_, f64>) -> Mat<f64> {
        let first_order = linalg::product(self.directions.as_ref(), step);
        let mut turned = &self.directions + &first_order;
        linalg::multiply_add(turned.as_mut(), 0.5, first_order.as_ref(), step);
        linalg::orthonormalise(turned.as_ref())
    }
}

fn inner(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    (0..a.ncols()).map(|j| linalg::column_dot(a.col(j), b.col(j))).sum()
}

/// A step, the fall in the gradient over it, and their inner product.
type Pair = (Mat<f64>, Mat<f64>, f64);

/// The two-loop recursion.
fn direction(
    point: &Iterate,
    gradient: &Mat<f64>,
    memory: &VecDeque<Pair>,
    noise: f64,
) -> Mat<f64> {
    let mut rest = gradient.clone();
    let mut shares = Vec::with_capacity(memory.len());
    for (step, fall, product) in memory.iter().rev() {
        let share = inner(step, &rest) / product;
        rest -= share * fall;
        shares.push(share);
    }
    let mut ascent = point.precondition(&rest, noise);
    for ((step, fall, product), share) in memory.iter().zip(shares.iter().rev()) {
        ascent += (share - inner(fall, &ascent) / product) * step;
    }
    ascent
}

/// Shortens `step` until it does not lower the contrast.
fn search(
    negentropy: &Negentropy<'_>,
    from: &Iterate,
    signs: &[f64],
    mut step: Mat<f64>,
) -> Option<(Iterate, Mat<f64>)> {
    let rounding = 16.0 * f64::EPSILON * from.excess.iter().map(|e| 1.0 + e.abs()).sum::<f64>();
    step *= (LARGEST_ANGLE / step.norm_max()).min(1.0);
    for _ in 0..8 {
        let point = Iterate::at(negentropy, from.turned(step.as_ref()));
        if point.height(signs) >= from.height(signs) - rounding {
            return Some((point, step));
        }
        step *= 0.3;
    }
    None
}

/// Carries on from `directions`, which took `iterations` to reach.
pub(super) fn ascend(
    negentropy: &Negentropy<'_>,
    directions: Mat<f64>,
    mut iterations: usize,
    limits: Convergence,
) -> Result<Unmixing> {
    let noise = negentropy.noise;
    let mut point = Iterate::at(negentropy, directions);
    let mut signs = point.signs();
    let mut memory = VecDeque::new();
    let (mut least_change, mut reversals) = (f64::INFINITY, 0);
    let mut window_start = (f64::NEG_INFINITY, f64::INFINITY);
    loop {
        negentropy.context.checkpoint(iterations, limits.iterations)?;
        if let Some(known) = negentropy.joined_by(point.directions.as_ref()) {
            return Ok(known.clone());
        }
        let gradient = point.gradient(&signs);
        let newton = point.precondition(&gradient, noise);
        let change = newton.col_iter().map(|turn| 0.5 * turn.squared_norm_l2()).fold(0.0, f64::max);
        least_change = least_change.min(change);
        let (converged, window_ends) = (change <= limits.change, iterations.is_multiple_of(WINDOW));

        // The signs are held between checks: a near-Gaussian source would flip at every step.
        if (converged || window_ends) && signs != point.signs() && reversals < signs.len() {
            (signs, reversals) = (point.signs(), reversals + 1);
            (least_change, window_start) = (f64::INFINITY, (f64::NEG_INFINITY, f64::INFINITY));
            memory.clear();
            continue;
        }
        let mut stalled = false;
        if window_ends {
            let height = point.height(&signs);
            stalled =
                height - window_start.0 < LEAST_GAIN * noise && least_change > 0.1 * window_start.1;
            window_start = (height, least_change);
        }

        let stop = if converged {
            Stop::Converged
        } else if iterations >= limits.iterations {
            Stop::IterationLimit
        } else if stalled {
            Stop::Stalled
        } else {
            iterations += 1;
            let step = direction(&point, &gradient, &memory, noise);
            let found = search(negentropy, &point, &signs, step).or_else(|| {
                memory.clear();
                search(negentropy, &point, &signs, newton)
            });
            if let Some((next, step)) = found {
                let fall = gradient - next.gradient(&signs);
                let product = inner(&step, &fall);
                if product > 0.0 {
                    memory.push_back((step, fall, product));
                }
                memory.drain(..memory.len().saturating_sub(MEMORY));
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
    use crate::ica::whitening::White;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let context = Context::default().with_threads(1);
        let y = linalg::random_normal(200, 4, &mut context.rng(0));
        let white = White::new(&Data::new(y.as_ref()).unwrap(), 4, false, &context).unwrap();
        let negentropy = Negentropy::new(&white, Nonlinearity::Logcosh, &context);
        let random = |stream| linalg::random_normal(4, 4, &mut context.rng(stream));
        let point = Iterate::at(&negentropy, linalg::orthonormalise(random(1).as_ref()));
        let (skew, signs) = (random(2) - random(2).transpose(), [1.0, -1.0, -1.0, 1.0]);
        let height =
            |t: f64| Iterate::at(&negentropy, point.turned((t * &skew).as_ref())).height(&signs);
        // Each pair stands twice in a skew matrix.
        let exact = 0.5 * inner(&point.gradient(&signs), &skew);
        assert!(((height(1e-5) - height(-1e-5)) / 2e-5 / exact - 1.0).abs() < 1e-6);
    }
}
