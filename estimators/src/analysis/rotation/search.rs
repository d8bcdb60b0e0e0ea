//! The search for the best rotation.
//!
//! Gradient projection, as in R, decides which local minimum each start reaches. If oblimin's factors differ
//! much in size it then converges slowly, and L-BFGS takes over in coordinates that equalise their curvatures.

use faer::Mat;

use super::criterion::{Criterion, Iterate};
use super::kind::{NEGLIGIBLE, Rotation};
use crate::core::{Context, Result};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, minimise};
use crate::numerics::multistart::{LocalMinimum, LowestObjective, Multistart, TieBreak};

const STARTS: u64 = 10;
const MAX_ITERATIONS: usize = 10_000;

/// The search ends when the projected gradient is this small, for loadings whose rows have length 1.
const TOLERANCE: f64 = 1e-7;

/// A result is reported as converged if its gradient is within this many times the tolerance.
const CONVERGENCE_SLACK: f64 = 10.0;

/// The earliest start within this margin of the lowest is kept, so that rounding does not choose.
const TIE_TOLERANCE: f64 = 1e-10;

/// The floating-point operations that oblimin's gradient projection may take in one start.
const PROJECTION_BUDGET: usize = 1 << 28;

/// The operations that L-BFGS may then take in one start. If that limits it, the best few starts get as
/// much again, and only the best of those is run to convergence.
const SCREENING_BUDGET: usize = 3 << 29;
const FINALISTS: usize = 3;

/// L-BFGS runs in rounds of this many iterations, and its coordinates are renewed after each.
const ROUND_ITERATIONS: usize = 40;
const MAX_ROUNDS: usize = MAX_ITERATIONS / ROUND_ITERATIONS;

impl LocalMinimum for Iterate {
    fn objective(&self) -> f64 {
        self.value
    }

    /// Starts are compared by the criterion alone, and only the best is tested for convergence.
    fn has_converged(&self) -> bool {
        true
    }
}

/// Minimises `criterion` from the identity and from random orthogonal starts. Returns the best rotation,
/// and whether it converged.
pub(super) fn best_rotation(criterion: &Criterion<'_>) -> Result<(Iterate, bool)> {
    let (d, k) = criterion.loadings.shape();
    let is_oblique = criterion.rotation == Rotation::Oblimin;
    // The criterion's scale is far above 1 if a few variables have most of the variance.
    let fourth_powers = criterion.loadings.row_iter().map(|row| row.squared_norm_l2().powi(2));
    let scale = (fourth_powers.sum::<f64>() / d as f64).max(1.0);
    let tolerance = TOLERANCE * scale;
    let screening_rounds =
        (SCREENING_BUDGET / (ROUND_ITERATIONS * criterion.flops())).clamp(2, MAX_ROUNDS);

    let solve = |start: u64| {
        let mut matrix = Mat::identity(k, k);
        if start > 0 {
            let normal = linalg::random_normal(k, k, &mut Context::default().rng(start));
            matrix = linalg::orthonormalise(normal.as_ref());
        }
        if is_oblique {
            let steps = (PROJECTION_BUDGET / criterion.flops()).min(MAX_ITERATIONS);
            let projected = gradient_projection(criterion, matrix, steps)?;
            quasi_newton(criterion, projected, tolerance, screening_rounds)
        } else {
            gradient_projection(criterion, matrix, MAX_ITERATIONS)
        }
    };
    let mut search = Multistart::new(LowestObjective {
        margin: |_: &Iterate| TIE_TOLERANCE * scale,
        tie_break: TieBreak::EarliestConverged { margin_fraction: 1.0 },
    });
    let starts = if k > 1 { STARTS } else { 1 };
    search.extend((0..starts).map(solve))?;
    if is_oblique && screening_rounds < MAX_ROUNDS {
        for (count, rounds) in [(FINALISTS, screening_rounds), (1, MAX_ROUNDS)] {
            search.refine_lowest(count, |run| {
                quasi_newton(criterion, run.clone(), tolerance, rounds)
            })?;
        }
    }
    let best = search.finish()?.run;
    let converged = best.gradient.norm_l2() <= CONVERGENCE_SLACK * TOLERANCE * scale;
    Ok((best, converged))
}

/// Minimises the `criterion` by gradient projection from the rotation matrix `start`, for at most
/// `steps` evaluations or until the projected gradient is within [`TOLERANCE`]. The step size grows
/// after a step that meets the Armijo condition, and is halved after one that does not.
fn gradient_projection(
    criterion: &Criterion<'_>,
    start: Mat<f64>,
    steps: usize,
) -> Result<Iterate> {
    const ARMIJO: f64 = 0.25;
    const GROWTH: f64 = 1.5;
    let mut current = criterion.evaluate(start)?;
    let mut step = 1.0;
    for _ in 0..steps {
        let squared_gradient = current.gradient.squared_norm_l2();
        if squared_gradient <= TOLERANCE * TOLERANCE || step < NEGLIGIBLE {
            break;
        }
        let matrix = criterion.rotation.project(&current.matrix - step * &current.gradient)?;
        match criterion.evaluate(matrix) {
            Ok(trial) if trial.value <= current.value - ARMIJO * step * squared_gradient => {
                current = trial;
                step *= GROWTH;
            }
            _ => step /= 2.0,
        }
    }
    Ok(current)
}

/// Unconstrained coordinates for the oblique rotations near T. The point X, whose diagonal is unused,
/// stands for T(I + XS) with its columns normalised, where the diagonal S equalises the curvatures.
struct LocalCoordinates<'a> {
    criterion: &'a Criterion<'a>,
    origin: Mat<f64>,
    /// The diagonal of S.
    scales: Vec<f64>,
    /// The criterion is divided by this, so that a step of length 1 is a moderate rotation.
    min_curvature: f64,
}

impl<'a> LocalCoordinates<'a> {
    /// The coordinates whose origin is `centre`, scaled by the curvatures there.
    fn centred_at(criterion: &'a Criterion<'a>, centre: &Iterate) -> Self {
        let min_curvature = centre.curvatures.iter().copied().fold(f64::INFINITY, f64::min);
        let scales =
            centre.curvatures.iter().map(|curvature| (min_curvature / curvature).sqrt()).collect();
        Self { criterion, origin: centre.matrix.clone(), scales, min_curvature }
    }

    /// Returns the rotation matrix at `x`, and the factors that normalised its columns.
    fn rotation_at(&self, x: &[f64]) -> (Mat<f64>, Vec<f64>) {
        let k = self.scales.len();
        let update =
            Mat::from_fn(k, k, |b, a| if a == b { 1.0 } else { x[a * k + b] * self.scales[a] });
        let matrix = linalg::product(self.origin.as_ref(), update.as_ref());
        let factors: Vec<f64> = matrix.col_iter().map(|column| column.norm_l2().recip()).collect();
        (linalg::scale_columns(matrix.as_ref(), &factors), factors)
    }

    /// Returns the scaled criterion at `x`, and writes its `gradient` in these coordinates.
    fn objective(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let k = self.scales.len();
        let (matrix, factors) = self.rotation_at(x);
        let Ok(iterate) = self.criterion.evaluate(matrix) else { return f64::INFINITY };
        let pullback = linalg::product(self.origin.transpose(), iterate.gradient.as_ref());
        for a in 0..k {
            for b in 0..k {
                let entry = f64::from(a != b) * pullback[(b, a)] * factors[a] * self.scales[a];
                gradient[a * k + b] = entry / self.min_curvature;
            }
        }
        iterate.value / self.min_curvature
    }
}

/// Improves an oblique rotation by at most `rounds` rounds of L-BFGS. It ends once the projected gradient
/// is within `tolerance`, or when a round lowers neither the criterion nor the gradient.
fn quasi_newton(
    criterion: &Criterion<'_>,
    mut current: Iterate,
    tolerance: f64,
    rounds: usize,
) -> Result<Iterate> {
    let k = current.matrix.ncols();
    for _ in 0..rounds {
        if current.gradient.norm_l2() <= tolerance {
            break;
        }
        let coordinates = LocalCoordinates::centred_at(criterion, &current);
        let min_scale = coordinates.scales.iter().copied().fold(1.0, f64::min);
        let local_tolerance = tolerance * min_scale / (coordinates.min_curvature * k as f64);
        let limits = Limits { gradient: local_tolerance, iterations: ROUND_ITERATIONS };
        let objective = &mut |x: &[f64], gradient: &mut [f64]| coordinates.objective(x, gradient);
        let Ok(minimum) = minimise(vec![0.0; k * k], limits, &Context::default(), objective) else {
            break;
        };
        let (matrix, _) = coordinates.rotation_at(&minimum.point);
        let next = criterion.evaluate(matrix)?;
        if next.value >= current.value && next.gradient.norm_l2() >= current.gradient.norm_l2() {
            break;
        }
        current = next;
    }
    Ok(current)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    #[test]
    fn quasi_newton_steps_end_where_gradient_projection_does() {
        let noise = linalg::random_normal(40, 4, &mut Context::default().rng(1));
        let loadings = Mat::from_fn(40, 4, |j, a| {
            f64::from(j % 4 == a) * (0.4 + 0.3 * a as f64) + 0.2 * noise[(j, a)]
        });
        let criterion = Criterion::new(Rotation::Oblimin, loadings.as_ref());
        let start = criterion.evaluate(Mat::identity(4, 4)).unwrap();
        let coordinates = LocalCoordinates::centred_at(&criterion, &start);
        let x: Vec<f64> = noise.col_as_slice(0)[..16].iter().map(|x| 0.1 * x).collect();
        assert!(gradient_error(&x, &mut |x, gradient| coordinates.objective(x, gradient)) < 1e-7);

        let slow = gradient_projection(&criterion, start.matrix.clone(), MAX_ITERATIONS).unwrap();
        let quick = quasi_newton(&criterion, start, TOLERANCE, 100).unwrap();
        assert!((slow.matrix - quick.matrix).norm_max() < 1e-4);
    }
}
