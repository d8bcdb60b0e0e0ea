//! argmin's L-BFGS behind guards. This is the only file that names argmin.
//!
//! Bare, its line search never ends on a NaN or a kink, its errors come back as successes, and it
//! reports convergence when the cost merely stops moving. Here evaluations are budgeted and cached,
//! the best point is kept, and only the gradient decides convergence.

use std::cell::RefCell;

use argmin::core::{CostFunction, Gradient, IterState, Problem, Solver};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;

use super::vector::max_norm;
use crate::core::{Context, Error, Result, Stop};

/// The number of curvature pairs that L-BFGS keeps.
const MEMORY: usize = 12;

/// The most evaluations of the objective in one line search.
const SEARCH_BUDGET: usize = 25;

/// Relative changes in the cost below this are rounding.
const COST_ROUNDING: f64 = 8.0 * f64::EPSILON;

/// The length of the first step in the last restart, which follows one that made no progress.
const SHORT_FIRST_STEP: f64 = 1e-4;

/// The stopping criteria of [`minimise`].
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Converged when no entry of the gradient is larger.
    pub gradient: f64,
    /// The most iterations.
    pub iterations: usize,
}

/// The best point that [`minimise`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Minimum {
    /// The parameters.
    pub point: Vec<f64>,
    /// The objective there.
    pub cost: f64,
    /// The gradient's largest entry in size.
    pub gradient: f64,
    /// The iterations taken.
    pub iterations: usize,
    /// Converged, stalled or at the iteration limit.
    pub stop: Stop,
}

/// A function that returns the cost at a point, and writes the gradient to its second argument.
type Objective<'a> = dyn FnMut(&[f64], &mut [f64]) -> f64 + 'a;

/// Minimises a smooth `objective`, which returns the cost at a point and writes the gradient, by L-BFGS.
///
/// The caller scales the problem so that the parameters and the curvature are of order 1: the first
/// step is the gradient itself, cut to unit length. A cost that is not finite rejects the step.
///
/// It fails if the cost or the gradient is not finite at `start`, or on cancellation. A stall or the
/// iteration limit is reported in the result.
pub fn minimise(
    start: Vec<f64>,
    limits: Limits,
    context: &Context,
    objective: &mut Objective<'_>,
) -> Result<Minimum> {
    let first = Evaluation::new(start, objective);
    if !first.is_finite() {
        return Err(Error::numerical("the objective is not finite at the starting point"));
    }
    let guard = RefCell::new(GuardedObjective {
        objective,
        last: first.clone(),
        best: first,
        budget: 0,
        scale: 1.0,
    });
    let mut iterations = 0;
    let mut first_step = 1.0;
    let stop = loop {
        let before = guard.borrow().best.cost;
        if let Some(stop) =
            run_until_line_search_fails(&guard, first_step, limits, &mut iterations, context)?
        {
            break stop;
        }
        // A line search failed. Forget the curvature and go on from the best point, with a shorter
        // first step if that brought nothing.
        if before - guard.borrow().best.cost <= COST_ROUNDING * before.abs() {
            if first_step < 1.0 {
                break Stop::Stalled;
            }
            first_step = SHORT_FIRST_STEP;
        }
    };
    let best = guard.into_inner().best;
    Ok(Minimum {
        gradient: best.gradient_norm(),
        point: best.point,
        cost: best.cost,
        iterations,
        stop,
    })
}

/// Restarts L-BFGS from the best point, with a first step no longer than `first_step`, and adds its
/// iterations to `iterations`. Returns the reason for stopping if it converged or reached the
/// iteration limit, and `None` if a line search failed.
fn run_until_line_search_fails(
    guard: &RefCell<GuardedObjective<'_, '_>>,
    first_step: f64,
    limits: Limits,
    iterations: &mut usize,
    context: &Context,
) -> Result<Option<Stop>> {
    let start = guard.borrow_mut().restart(first_step);
    let mut solver = LBFGS::new(MoreThuenteLineSearch::new(), MEMORY);
    let mut problem = Problem::new(ArgminProblem(guard));
    let mut state: IterState<Vec<f64>, Vec<f64>, (), (), (), f64> = argmin::core::State::new();
    state = match solver.init(&mut problem, state.param(start)) {
        Ok((state, _)) => state,
        Err(_) => return Ok(None),
    };
    loop {
        if guard.borrow().best.gradient_norm() <= limits.gradient {
            return Ok(Some(Stop::Converged));
        }
        if *iterations >= limits.iterations {
            return Ok(Some(Stop::IterationLimit));
        }
        context.checkpoint(*iterations, limits.iterations)?;
        guard.borrow_mut().budget = SEARCH_BUDGET;
        let before = state.cost;
        let step = solver.next_iter(&mut problem, state);
        *iterations += 1;
        match step {
            Ok((next, _)) if !next.termination_status.terminated() && next.cost < before => {
                state = next
            }
            _ if guard.borrow().best.gradient_norm() <= limits.gradient => {
                return Ok(Some(Stop::Converged));
            }
            _ => return Ok(None),
        }
        state.iter += 1;
    }
}

/// A point with its cost and gradient.
#[derive(Clone)]
struct Evaluation {
    point: Vec<f64>,
    cost: f64,
    gradient: Vec<f64>,
}

impl Evaluation {
    /// Evaluates the `objective` at `point`.
    fn new(point: Vec<f64>, objective: &mut Objective<'_>) -> Self {
        let mut gradient = vec![0.0; point.len()];
        let cost = objective(&point, &mut gradient);
        Self { point, cost, gradient }
    }

    fn is_finite(&self) -> bool {
        self.cost.is_finite() && self.gradient.iter().all(|g| g.is_finite())
    }

    /// The largest absolute entry of the gradient.
    fn gradient_norm(&self) -> f64 {
        max_norm(&self.gradient)
    }

    /// Whether this point is better than `best`. If the costs differ only by rounding, the smaller
    /// gradient decides.
    fn improves_on(&self, best: &Self) -> bool {
        if (self.cost - best.cost).abs() <= COST_ROUNDING * best.cost.abs() {
            self.gradient_norm() < best.gradient_norm()
        } else {
            self.cost < best.cost
        }
    }
}

/// The objective, with a cache of the last evaluation, a record of the best, and a limit on
/// evaluations.
struct GuardedObjective<'a, 'b> {
    objective: &'a mut Objective<'b>,
    last: Evaluation,
    best: Evaluation,
    /// The evaluations left to the current line search.
    budget: usize,
    /// argmin sees the objective times this, which sets the length of its first step.
    scale: f64,
}

impl GuardedObjective<'_, '_> {
    /// Prepares a run of L-BFGS, and returns its starting point, which is the best so far. It
    /// renews the budget of evaluations, and scales the objective so that the first step is at most
    /// `first_step` long.
    fn restart(&mut self, first_step: f64) -> Vec<f64> {
        self.last = self.best.clone();
        self.scale =
            first_step / self.best.gradient.iter().map(|g| g * g).sum::<f64>().sqrt().max(1.0);
        self.budget = SEARCH_BUDGET;
        self.best.point.clone()
    }

    /// Evaluates the objective at `point`, and updates the best point. It fails if the line search
    /// has used up its budget, or if `point` is not finite.
    ///
    /// A cost or gradient that is not finite is replaced by a cost above the best and a zero
    /// gradient. The last result is cached, because argmin asks for the cost and the gradient
    /// separately.
    fn evaluate(&mut self, point: &[f64]) -> std::result::Result<&Evaluation, argmin::core::Error> {
        // Cached answers count too: a search can loop on one point.
        if self.budget == 0 || !point.iter().all(|x| x.is_finite()) {
            return Err(argmin::core::Error::msg("the line search did not terminate"));
        }
        if point != self.last.point {
            self.last = Evaluation::new(point.to_vec(), self.objective);
            if !self.last.is_finite() {
                // A high, finite cost makes the line search shorten its step.
                self.last.cost = self.best.cost + self.best.cost.abs().max(1.0);
                self.last.gradient.fill(0.0);
            } else if self.last.improves_on(&self.best) {
                self.best.clone_from(&self.last);
            }
        }
        Ok(&self.last)
    }
}

/// Presents the guarded objective to argmin, whose traits take `&self`.
struct ArgminProblem<'g, 'a, 'b>(&'g RefCell<GuardedObjective<'a, 'b>>);

impl CostFunction for ArgminProblem<'_, '_, '_> {
    type Param = Vec<f64>;
    type Output = f64;

    /// The scaled cost at `point`. Each call uses up one evaluation of the line search's budget.
    fn cost(&self, point: &Vec<f64>) -> std::result::Result<f64, argmin::core::Error> {
        let mut guard = self.0.borrow_mut();
        let cost = guard.evaluate(point)?.cost;
        guard.budget -= 1;
        Ok(cost * guard.scale)
    }
}

impl Gradient for ArgminProblem<'_, '_, '_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, point: &Vec<f64>) -> std::result::Result<Vec<f64>, argmin::core::Error> {
        let mut guard = self.0.borrow_mut();
        let scale = guard.scale;
        Ok(guard.evaluate(point)?.gradient.iter().map(|g| g * scale).collect())
    }
}

/// The largest difference between `objective`'s gradient and central differences, relative to the
/// gradient's largest entry.
#[cfg(test)]
pub(crate) fn gradient_error(point: &[f64], objective: &mut Objective<'_>) -> f64 {
    let exact = Evaluation::new(point.to_vec(), objective);
    let error = |i: usize| {
        let step = 1e-5 * point[i].abs().max(1.0);
        let mut cost_at = |shift: f64| {
            let mut moved = point.to_vec();
            moved[i] += shift;
            Evaluation::new(moved, objective).cost
        };
        ((cost_at(step) - cost_at(-step)) / (2.0 * step) - exact.gradient[i]).abs()
    };
    (0..point.len()).map(error).max_by(f64::total_cmp).unwrap_or(0.0) / exact.gradient_norm()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { gradient: 1e-9, iterations: 500 };

    fn run(start: &[f64], limits: Limits, objective: &mut Objective<'_>) -> Minimum {
        minimise(start.to_vec(), limits, &Context::default(), objective).unwrap()
    }

    fn rosenbrock(x: &[f64], gradient: &mut [f64]) -> f64 {
        let valley = x[1] - x[0] * x[0];
        gradient.copy_from_slice(&[2.0 * (x[0] - 1.0) - 400.0 * x[0] * valley, 200.0 * valley]);
        (1.0 - x[0]).powi(2) + 100.0 * valley * valley
    }

    #[test]
    fn finds_the_end_of_a_curved_valley() {
        let minimum = run(&[-1.2, 1.0], LIMITS, &mut rosenbrock);
        assert_eq!(minimum.stop, Stop::Converged);
        assert!(minimum.point.iter().all(|x| (x - 1.0).abs() < 1e-8));
    }

    #[test]
    fn the_iteration_limit_is_not_convergence() {
        let minimum = run(&[-1.2, 1.0], Limits { iterations: 3, ..LIMITS }, &mut rosenbrock);
        assert_eq!((minimum.stop, minimum.iterations), (Stop::IterationLimit, 3));
    }

    #[test]
    fn a_kink_ends_as_a_stall() {
        let minimum = run(&[0.7], LIMITS, &mut |x, gradient| {
            gradient[0] = (x[0] - 0.1).signum();
            (x[0] - 0.1).abs() + 1.0
        });
        assert_eq!(minimum.stop, Stop::Stalled);
        assert!((minimum.point[0] - 0.1).abs() < 1e-6);
    }

    #[test]
    fn backs_away_from_where_the_objective_is_undefined() {
        let minimum = run(&[0.5], Limits { gradient: 1e-5, ..LIMITS }, &mut |x, gradient| {
            gradient[0] = 100.0 - 1.0 / x[0];
            100.0 * x[0] - x[0].ln()
        });
        assert_eq!(minimum.stop, Stop::Converged);
        assert!((minimum.point[0] - 0.01).abs() < 1e-8);
    }
}
