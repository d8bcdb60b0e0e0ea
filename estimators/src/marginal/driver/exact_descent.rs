//! L-BFGS with a Wolfe line search, for a quadrature whose gradient is exact. It runs in rounds, each with a new preconditioner.

use super::quadrature::{Quadrature, non_finite_start};
use crate::core::{Result, Stop};
use crate::marginal::preconditioner::Preconditioner;
use crate::marginal::problem::Problem;
use crate::marginal::rotations::RotationBasis;
use crate::marginal::solution::{MAX_CONVERGED_DISTANCE, Solution};
use crate::numerics::minimise::{self, Limits};

/// The iterations of the first round. Each round has twice as many as the one before, up to
/// `LONGEST_ROUND`.
const FIRST_ROUND: usize = 8;
const LONGEST_ROUND: usize = 64;

/// A round that stalls within this many iterations shows that a new preconditioner does not help.
const STUCK_ITERATIONS: usize = 4;

/// A step gains about half the squared preconditioned gradient. So a gradient below this many square
/// roots of the objective's rounding error promises no gain that a line search could confirm.
const ROUNDING_MARGIN: f64 = 4.0;

/// Minimises from `solution`, and updates its point, iterations, distance to the optimum and stop reason.
/// Returns the last preconditioner.
///
/// It ends when a round takes no step, because it starts within the tolerance or no iterations are left;
/// when a round stalls within [`STUCK_ITERATIONS`]; or when the slopes diverge. The tolerance is loosened
/// to what the objective's `rounding_error` allows.
pub(super) fn minimise(
    problem: &Problem<'_>,
    quadrature: &dyn Quadrature,
    rounding_error: f64,
    solution: &mut Solution,
) -> Result<Preconditioner> {
    // The preconditioned gradient times √n is the distance to the optimum in standard errors.
    let root_n = problem.rows().sqrt();
    let attainable = (ROUNDING_MARGIN * rounding_error.sqrt()).min(MAX_CONVERGED_DISTANCE / root_n);
    let gradient_tolerance = (solution.tolerance / root_n).max(attainable);
    let mut round = FIRST_ROUND;
    loop {
        let start = quadrature.evaluate(solution.point.clone()).ok_or_else(non_finite_start)?;
        let preconditioner = quadrature.preconditioner(&start)?;
        let rotations = if problem.latent.is_normal() {
            RotationBasis::at(problem.layout, &start.point)?.preconditioned(&preconditioner)
        } else {
            RotationBasis::default()
        };
        let point_after = |step: &[f64]| {
            let mut point = step.to_vec();
            preconditioner.unwhiten_step(&mut point);
            point.iter_mut().zip(&solution.point).for_each(|(x, origin)| *x += origin);
            point
        };
        let origin = vec![0.0; start.point.len()];
        let mut start = Some(start);
        let mut objective = |step: &[f64], gradient: &mut [f64]| {
            let known = start.take_if(|_| step == origin);
            let Some(iterate) = known.or_else(|| quadrature.evaluate(point_after(step))) else {
                return f64::NAN;
            };
            gradient.copy_from_slice(&iterate.gradient);
            preconditioner.whiten_gradient(gradient);
            rotations.project_out(gradient);
            iterate.objective
        };
        let iterations = round.min(problem.criteria.max_iterations - solution.iterations);
        let limits = Limits { gradient: gradient_tolerance, iterations };
        let found = minimise::minimise(origin.clone(), limits, problem.context, &mut objective)?;

        solution.point = point_after(&found.point);
        solution.iterations += found.iterations;
        solution.distance = found.gradient * root_n;
        solution.stop =
            if problem.is_diverging(&solution.point) { Stop::Diverging } else { found.stop };
        let is_stuck = found.stop == Stop::Stalled && found.iterations <= STUCK_ITERATIONS;
        if found.iterations == 0 || is_stuck || solution.stop == Stop::Diverging {
            return Ok(preconditioner);
        }
        round = (2 * round).min(LONGEST_ROUND);
    }
}
