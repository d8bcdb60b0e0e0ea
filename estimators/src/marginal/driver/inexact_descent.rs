//! L-BFGS for a quadrature whose nodes move with the parameters. It runs in rounds, each with a new preconditioner.
//!
//! The gradient is that of the objective only up to the quadrature's error, so no Wolfe line search
//! would end. Here a step that changes the objective by no more than that error is judged by its gradient.
//!
//! The *distance* to the optimum is √n times the largest entry of the preconditioned gradient for n rows,
//! which is in units of standard errors.

use faer::Mat;

use super::quadrature::{Iterate, Quadrature, non_finite_start};
use crate::core::{Result, Stop};
use crate::marginal::preconditioner::{Information, Preconditioner};
use crate::marginal::problem::Problem;
use crate::marginal::solution::{MAX_CONVERGED_DISTANCE, Solution};
use crate::numerics::lbfgs::{Identity, InitialScaling, Lbfgs};
use crate::numerics::linalg::{self, Eigen};
use crate::numerics::vector::{axpy, dot, max_norm};

/// The steps of the first round. Each round is half as long again as the one before, up to a limit.
const FIRST_ROUND: usize = 3;
const LONGEST_ROUND: usize = 32;

/// The empirical information costs only as much as a few steps, and is renewed sooner.
const LONGEST_EMPIRICAL_ROUND: usize = 8;

/// A round ends at this fraction of the tolerance, which leaves room for the next preconditioner to disagree.
const ROUND_TOLERANCE: f64 = 0.7;

/// A round has made progress if it brings the distance to the optimum below this fraction of its least value so far.
const PROGRESS_IN_DISTANCE: f64 = 0.7;

/// It has also made progress if the log-likelihood gains this fraction of its error, or this much absolutely.
const PROGRESS_IN_ERRORS: f64 = 0.1;
const PROGRESS_IN_LOG_LIKELIHOOD: f64 = 0.01;

/// Without progress, a search within this many tolerances of its optimum has converged as far as the nodes allow.
const STALLED_TOLERANCES: f64 = 3.0;

/// A learned latent has long, flat valleys. Within `FLAT_TOLERANCES` of its optimum it has converged
/// once a step gains less log-likelihood, on average, than `FLAT_GAIN` times the squared tolerance.
const FLAT_GAIN: f64 = 10.0;
const FLAT_TOLERANCES: f64 = 10.0;

/// The square root of a variance or dispersion is raised to this before the descent, since at 0 its
/// derivative vanishes even if it should grow.
const MIN_INITIAL_ROOT: f64 = 1e-2;

/// The relative change in the objective that may be rounding.
const ROUNDING: f64 = 1e-9;

/// No parameter has units, and none is trusted to move by more than this in one step.
const MAX_STEP: f64 = 2.0;

/// The most step lengths that the line search tries.
const BACKTRACKS: i32 = 10;
/// The ratio of each step length to the one before.
const BACKTRACK_FACTOR: f64 = 0.3;

/// Minimises from `solution` until [`Progress::check`] gives a reason to stop, and updates its point,
/// iterations, distance and stop reason. Returns the last preconditioner.
///
/// `objective_error` is how far quadrature error may move the objective. `information` is the kind of
/// matrix that the preconditioner is made from, and sets the length of the rounds and the initial scaling
/// of L-BFGS.
pub(super) fn minimise(
    problem: &Problem<'_>,
    quadrature: &dyn Quadrature,
    objective_error: f64,
    information: Information,
    solution: &mut Solution,
) -> Result<Preconditioner> {
    let max_iterations = problem.criteria.max_iterations;
    let checkpoint =
        |solution: &Solution| problem.context.checkpoint(solution.iterations, max_iterations);
    let root_n = problem.rows().sqrt();
    let is_normal = problem.latent.is_normal();
    let is_like_em = is_normal && information == Information::CompleteData;
    // Only the observed information is sure to have the scale of the Hessian.
    let scaling = if information == Information::Observed {
        InitialScaling::Fixed
    } else {
        InitialScaling::Adaptive
    };
    let longest_round =
        if information == Information::Empirical { LONGEST_EMPIRICAL_ROUND } else { LONGEST_ROUND };

    let mut point = solution.point.clone();
    for r in problem.root_indices() {
        point[r] = point[r].abs().max(MIN_INITIAL_ROOT);
    }
    let start = quadrature.evaluate(point);
    checkpoint(solution)?;
    let mut descent = Descent {
        problem,
        quadrature,
        objective_error,
        current: start.ok_or_else(non_finite_start)?,
    };
    let mut progress =
        Progress { least_objective: f64::INFINITY, least_distance: f64::INFINITY, steps: 0 };
    let mut round = FIRST_ROUND;
    loop {
        let is_far = is_normal && solution.distance > 1.0;
        let drift = if is_like_em || is_far { descent.standardise_latent()? } else { 0.0 };
        let preconditioner = quadrature.preconditioner(&descent.current);
        checkpoint(solution)?;
        let preconditioner = preconditioner?;
        let mut gradient = descent.current.gradient.clone();
        preconditioner.whiten_gradient(&mut gradient);
        solution.distance = root_n * max_norm(&gradient).max(if is_like_em { drift } else { 0.0 });
        if let Some(stop) = progress.check(&descent, solution) {
            solution.stop = stop;
            solution.point = descent.current.point;
            return Ok(preconditioner);
        }

        let mut memory = Lbfgs::new(LONGEST_ROUND, scaling);
        for _ in 0..round.min(max_iterations - solution.iterations) {
            checkpoint(solution)?;
            solution.iterations += 1;
            progress.steps += 1;
            let has_moved = descent.step(&preconditioner, &mut memory, &mut gradient);
            if !has_moved || root_n * max_norm(&gradient) <= ROUND_TOLERANCE * solution.tolerance {
                break;
            }
        }
        round = (round + round.div_ceil(2)).min(longest_round);
    }
}

/// The best values of the rounds so far, and the number of steps since the last check.
struct Progress {
    least_objective: f64,
    least_distance: f64,
    steps: u32,
}

impl Progress {
    /// Records the round that has just ended, and returns the reason to stop if there is one.
    ///
    /// In order of precedence, the search diverges if slopes are too steep, has converged, has reached the
    /// iteration limit, or has stalled if the round made no progress. Progress is a fall in the objective
    /// or the distance, by the `PROGRESS_` constants. It has converged if the distance is within the
    /// tolerance; if there is no progress within [`STALLED_TOLERANCES`] tolerances or
    /// [`MAX_CONVERGED_DISTANCE`]; or if a latent that is not normal meets the rule of [`FLAT_GAIN`]. These
    /// rules are the project's own heuristics.
    fn check(&mut self, descent: &Descent<'_>, solution: &Solution) -> Option<Stop> {
        let Descent { problem, current, .. } = descent;
        let Solution { distance, tolerance, .. } = *solution;
        let gain = problem.rows() * (self.least_objective - current.objective);
        let least_gain =
            (PROGRESS_IN_ERRORS * problem.rows() * descent.slack()).min(PROGRESS_IN_LOG_LIKELIHOOD);
        let has_progressed =
            gain > least_gain || distance < PROGRESS_IN_DISTANCE * self.least_distance;
        let is_flat = !problem.latent.is_normal()
            && gain < FLAT_GAIN * tolerance * tolerance * f64::from(self.steps)
            && distance <= FLAT_TOLERANCES * tolerance;
        let is_near = distance <= MAX_CONVERGED_DISTANCE.max(STALLED_TOLERANCES * tolerance);
        self.least_objective = current.objective.min(self.least_objective);
        self.least_distance = distance.min(self.least_distance);
        self.steps = 0;
        if problem.is_diverging(&current.point) {
            Some(Stop::Diverging)
        } else if distance <= tolerance || is_flat || (!has_progressed && is_near) {
            Some(Stop::Converged)
        } else if solution.iterations >= problem.criteria.max_iterations {
            Some(Stop::IterationLimit)
        } else {
            (!has_progressed).then_some(Stop::Stalled)
        }
    }
}

struct Descent<'a> {
    problem: &'a Problem<'a>,
    quadrature: &'a dyn Quadrature,
    objective_error: f64,
    current: Iterate,
}

impl Descent<'_> {
    /// The change in the objective that may be only quadrature error or rounding.
    fn slack(&self) -> f64 {
        self.objective_error + ROUNDING * self.current.objective.abs()
    }

    /// Takes a step of parameter-expanded EM: substitutes m + C^½ u for the latent u in the intercepts and
    /// slopes, where m and C are the mean and covariance of the pooled posteriors. Gradient steps move
    /// these slowly when posteriors are narrow.
    ///
    /// The step is kept unless the objective rises by more than the [slack](Self::slack). Either way it
    /// returns the largest absolute entry of m and C^½ − I, or 0 if the quadrature gives no moments.
    fn standardise_latent(&mut self) -> Result<f64> {
        let Some(moments) = &self.current.posterior_moments else { return Ok(0.0) };
        let k = self.problem.layout.rank;
        let mean = &moments.col_as_slice(0)[1..];
        let covariance = Mat::from_fn(k, k, |a, b| moments[(a + 1, b + 1)] - mean[a] * mean[b]);
        let Eigen { values, vectors } = linalg::symmetric_eigen(covariance.as_ref())?;
        let deviations: Vec<f64> = values.iter().map(|value| value.max(0.0).sqrt()).collect();
        let root = linalg::product(
            linalg::scale_columns(vectors.as_ref(), &deviations).as_ref(),
            vectors.transpose(),
        );
        let mut point = self.current.point.clone();
        self.problem.layout.substitute_latent(&mut point, mean, root.as_ref());
        let drift = max_norm(mean).max((root - Mat::<f64>::identity(k, k)).norm_max());
        if let Some(next) = self.quadrature.evaluate(point)
            && next.objective <= self.current.objective + self.slack()
        {
            self.current = next;
        }
        Ok(drift)
    }

    /// Takes one L-BFGS step with backtracking, and updates the current iterate, the `memory` and the
    /// preconditioned `gradient`. Returns `false` if no step length was accepted.
    ///
    /// A step is accepted if the objective falls by more than the [slack](Self::slack). If it changes by
    /// less, the step is accepted when the gradients at its two ends predict a decrease, or the gradient's
    /// norm falls.
    fn step(
        &mut self,
        preconditioner: &Preconditioner,
        memory: &mut Lbfgs,
        gradient: &mut Vec<f64>,
    ) -> bool {
        let direction = memory.inverse_hessian_times(gradient, &Identity);
        let mut full_step = direction.clone();
        preconditioner.unwhiten_step(&mut full_step);
        let longest = (MAX_STEP / max_norm(&full_step)).min(1.0);
        for backtracks in 0..BACKTRACKS {
            let length = longest * BACKTRACK_FACTOR.powi(backtracks);
            let mut point = self.current.point.clone();
            axpy(&mut point, -length, &full_step);
            let Some(next) = self.quadrature.evaluate(point) else { continue };
            let mut next_gradient = next.gradient.clone();
            preconditioner.whiten_gradient(&mut next_gradient);

            let increase = next.objective - self.current.objective;
            // The trapezoid rule gives the decrease from the two gradients alone.
            let predicted_decrease =
                0.5 * length * (dot(gradient, &direction) + dot(&next_gradient, &direction));
            let is_flatter = dot(&next_gradient, &next_gradient) < dot(gradient, gradient);
            let slack = self.slack();
            if increase < -slack || (increase <= slack && (predicted_decrease > 0.0 || is_flatter))
            {
                let s = direction.iter().map(|x| -length * x).collect();
                let y =
                    next_gradient.iter().zip(gradient.iter()).map(|(new, old)| new - old).collect();
                memory.update(s, y, &Identity);
                *gradient = next_gradient;
                self.current = next;
                return true;
            }
        }
        false
    }
}
