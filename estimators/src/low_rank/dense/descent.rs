//! Descent on the profiled objective J*(V, b) = min over U.
//!
//! With the rows solved exactly, the gradient of J* is that of the objective at those scores. L-BFGS
//! works in the metric of each column's curvature, so that its first step is already a weighted
//! least-squares step and neither the weights nor the scale matter. The preconditioner is renewed between rounds.

use super::factors::State;
use super::preconditioner::Preconditioner;
use super::problem::{Curvature, Problem};
use super::rows::{Effort, Loss};
use crate::core::{Error, Result, Stop};
use crate::low_rank::shared::{StoppingRule, Termination};
use crate::numerics::minimise::{Limits, minimise};

/// The curvature changes fastest at first, so the rounds start short and double.
const FIRST_ROUND: usize = 4;
const LONGEST_ROUND: usize = 64;

/// A round that gains less than this share of the tolerance has made no progress.
const STALL: f64 = 1e-3;

/// Improves `state` under `loss`, whose rows are solved with `effort`.
///
/// If it is heading for the problem's known minimum, its columns are moved there, and its scores are left behind.
pub(crate) fn descend(
    problem: &Problem<'_>,
    loss: &dyn Loss,
    effort: Effort,
    state: &mut State,
    stopping: StoppingRule,
) -> Result<Termination> {
    let parameters = (problem.tiles.columns * problem.width()) as f64;
    let (mut iterations, mut round, mut before) = (0, FIRST_ROUND, f64::INFINITY);
    let (mut trial, mut initial) = (state.clone(), None);
    loop {
        let here = problem.pass(loss, state, effort, Curvature::Profiled);
        let preconditioner = Preconditioner::new(problem, &here);
        let gradient = preconditioner.gradient(&state.columns, &here);
        let magnitude = problem.magnitude(loss, here.objective);
        let (objective, change) = (here.objective, Preconditioner::gain(&gradient) / magnitude);
        let gain = *initial.get_or_insert(objective) - objective;
        let end = |stop| Ok(Termination { objective, stop, iterations, change, gain });
        if !(objective + change).is_finite() {
            return Err(Error::numerical("the objective overflowed"));
        } else if change <= stopping.tolerance {
            return end(Stop::Converged);
        } else if iterations >= stopping.max_iterations {
            return end(Stop::IterationLimit);
        } else if before - objective <= STALL * stopping.tolerance * magnitude {
            return end(Stop::Stalled);
        } else if iterations > FIRST_ROUND && problem.is_running_off(loss, state) {
            return end(Stop::Diverging);
        }
        before = objective;

        // In these units the objective and its curvature are both about 1.
        let (origin, unit) = (state.columns.clone(), magnitude.sqrt());
        let (mut best, mut joined) = (objective, None);
        let mut profile = |step: &[f64], slopes: &mut [f64]| {
            let (objective, gradient) = if step.iter().all(|&x| x == 0.0) {
                (objective, gradient.clone())
            } else {
                trial.columns = preconditioner.moved(&origin, step, unit);
                trial.scores.copy_from_slice(&state.scores);
                let there = problem.pass(loss, &mut trial, effort, Curvature::None);
                let gradient = preconditioner.gradient(&trial.columns, &there);
                if there.objective <= best {
                    best = there.objective;
                    std::mem::swap(state, &mut trial);
                    let magnitude = problem.magnitude(loss, best);
                    joined =
                        problem.known.filter(|it| it.attracts(&state.columns, best, magnitude));
                }
                (there.objective, gradient)
            };
            // Without a slope the round ends.
            let per_unit = if joined.is_some() { f64::INFINITY } else { unit };
            slopes.iter_mut().zip(gradient).for_each(|(slope, g)| *slope = g / per_unit);
            objective / magnitude
        };
        let limits = Limits {
            gradient: (2.0 * stopping.tolerance / parameters).sqrt(),
            iterations: round.min(stopping.max_iterations - iterations),
        };
        let start = vec![0.0; gradient.len()];
        iterations += minimise(start, limits, problem.context, &mut profile)?.iterations;
        if let Some(known) = joined {
            let (objective, stop) = (known.objective, Stop::Converged);
            state.columns.clone_from(known.columns);
            return Ok(Termination { objective, stop, iterations, change: 0.0, gain });
        }
        round = (2 * round).min(LONGEST_ROUND);
        problem.rebalance(state)?;
    }
}
