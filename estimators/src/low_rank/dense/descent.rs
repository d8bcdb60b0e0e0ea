//! Variable projection: descent on the profiled objective J*(V, b), which is the minimum over U.
//!
//! With the rows solved exactly, the gradient of J* is that of the objective at those scores. L-BFGS is
//! preconditioned by each column's curvature, so that its first step is already a weighted least-squares
//! step, and neither the weights nor the scale matter. The preconditioner is refreshed between rounds.

use super::factors::{Factors, KnownMinimum};
use super::preconditioner::Preconditioner;
use super::problem::{Curvature, Problem};
use super::rows::{Loss, RowAccuracy};
use crate::core::{Error, Result, Stop};
use crate::low_rank::shared::{StoppingRule, Termination};
use crate::numerics::minimise::{Limits, minimise};

/// The curvature changes fastest at first, so the rounds start at this many iterations and double.
const FIRST_ROUND: usize = 4;
const LONGEST_ROUND: usize = 64;

/// The descent has stalled if a round lowers the objective by less than this fraction of the tolerance.
const STALL_FRACTION: f64 = 1e-3;

/// Minimises the profiled objective from `factors`, solving the rows to this `accuracy` in each pass.
///
/// If the descent enters the basin of the problem's known minimum, it ends with the columns at that minimum
/// and with stale scores.
///
/// It runs rounds of L-BFGS and updates `factors` in place. It has converged when the decrease ½gᵀP⁻¹g
/// that the preconditioned Newton step predicts is at most the tolerance times the objective's
/// magnitude. Otherwise it stops at the iteration limit, when a round makes no progress, or when the
/// natural parameters diverge.
pub(crate) fn descend(
    problem: &Problem<'_>,
    loss: &dyn Loss,
    accuracy: RowAccuracy,
    factors: &mut Factors,
    stopping: StoppingRule,
) -> Result<Termination> {
    let parameters = (problem.tiles.columns * problem.width()) as f64;
    let mut iterations = 0;
    let mut round_length = FIRST_ROUND;
    let mut initial_objective = None;
    let mut previous_objective = f64::INFINITY;
    let mut trial = factors.clone();
    loop {
        let totals = problem.pass(loss, factors, accuracy, Curvature::Profiled);
        let objective = totals.objective;
        let preconditioner = Preconditioner::new(problem, &totals);
        let gradient = preconditioner.gradient(&factors.columns, &totals);
        let magnitude = problem.magnitude(loss, objective);
        let change = Preconditioner::predicted_decrease(&gradient) / magnitude;
        let decrease = *initial_objective.get_or_insert(objective) - objective;
        let end = |stop| Ok(Termination { objective, stop, iterations, change, decrease });
        if !(objective + change).is_finite() {
            return Err(Error::numerical("the objective overflowed"));
        } else if change <= stopping.tolerance {
            return end(Stop::Converged);
        } else if iterations >= stopping.max_iterations {
            return end(Stop::IterationLimit);
        } else if previous_objective - objective <= STALL_FRACTION * stopping.tolerance * magnitude
        {
            return end(Stop::Stalled);
        } else if iterations > FIRST_ROUND && problem.is_diverging(loss, factors) {
            return end(Stop::Diverging);
        }
        previous_objective = objective;

        let limits = Limits {
            gradient: (2.0 * stopping.tolerance / parameters).sqrt(),
            iterations: round_length.min(stopping.max_iterations - iterations),
        };
        let round = Round { problem, loss, accuracy, preconditioner, objective, gradient };
        let (round_iterations, approached) = round.run(factors, &mut trial, limits)?;
        iterations += round_iterations;
        if let Some(known) = approached {
            factors.columns.clone_from(known.columns);
            let objective = known.objective;
            return Ok(Termination {
                objective,
                stop: Stop::Converged,
                iterations,
                change: 0.0,
                decrease,
            });
        }
        round_length = (2 * round_length).min(LONGEST_ROUND);
        problem.rebalance(factors)?;
    }
}

/// A run of L-BFGS under one preconditioner, with the objective and the preconditioned gradient at its start.
struct Round<'a> {
    problem: &'a Problem<'a>,
    loss: &'a dyn Loss,
    accuracy: RowAccuracy,
    preconditioner: Preconditioner,
    objective: f64,
    gradient: Vec<f64>,
}

impl<'a> Round<'a> {
    /// Moves `factors` to the best point that L-BFGS finds, with `trial` as work space.
    ///
    /// Returns the number of iterations, and the problem's known minimum if the round entered its basin.
    fn run(
        &self,
        factors: &mut Factors,
        trial: &mut Factors,
        limits: Limits,
    ) -> Result<(usize, Option<KnownMinimum<'a>>)> {
        let Self { problem, loss, accuracy, .. } = *self;
        let origin = factors.columns.clone();
        // L-BFGS sees the objective and the steps in units in which the objective and its curvature are about 1.
        let magnitude = problem.magnitude(loss, self.objective);
        let step_unit = magnitude.sqrt();
        let mut lowest = self.objective;
        let mut approached = None;
        let mut profiled_objective = |step: &[f64], scaled_gradient: &mut [f64]| {
            let (objective, gradient) = if step.iter().all(|&x| x == 0.0) {
                (self.objective, self.gradient.clone())
            } else {
                trial.columns = self.preconditioner.take_step(&origin, step, step_unit);
                trial.scores.copy_from_slice(&factors.scores);
                let totals = problem.pass(loss, trial, accuracy, Curvature::None);
                let gradient = self.preconditioner.gradient(&trial.columns, &totals);
                if totals.objective <= lowest {
                    lowest = totals.objective;
                    std::mem::swap(factors, trial);
                    let magnitude = problem.magnitude(loss, lowest);
                    approached = problem.known.filter(|known| {
                        known.is_approached_by(&factors.columns, lowest, magnitude)
                    });
                }
                (totals.objective, gradient)
            };
            // A gradient of zero ends the round.
            let divisor = if approached.is_some() { f64::INFINITY } else { step_unit };
            for (scaled, slope) in scaled_gradient.iter_mut().zip(gradient) {
                *scaled = slope / divisor;
            }
            objective / magnitude
        };
        let start = vec![0.0; self.gradient.len()];
        let minimum = minimise(start, limits, problem.context, &mut profiled_objective)?;
        Ok((minimum.iterations, approached))
    }
}
