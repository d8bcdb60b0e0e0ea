//! L-BFGS for smooth problems, with argmin's Moré–Thuente line search behind guards. This is the
//! only file that names argmin.
//!
//! Bare, that line search never ends on a NaN or a kink. Here evaluations are budgeted and cached,
//! the best point is kept, and only the gradient decides convergence.
//!
//! The search direction comes from [`Lbfgs`]. argmin's own two-loop recursion is not vectorised, and
//! takes several times as long as a cheap objective.

use std::cell::RefCell;

use argmin::core::{CostFunction, Executor, Gradient, LineSearch};
use argmin::solver::linesearch::MoreThuenteLineSearch;

use super::lbfgs::{Identity, InitialScaling, Lbfgs};
use super::vector::{axpy, dot, max_norm};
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
    let mut search = Search { objective, best: first, iterations: 0 };
    let mut first_step = 1.0;
    let stop = loop {
        let before = search.best.cost;
        if let Some(stop) = search.run_until_line_search_fails(first_step, limits, context)? {
            break stop;
        }
        // A line search failed. Forget the curvature and go on from the best point, with a shorter
        // first step if that brought nothing.
        if before - search.best.cost <= COST_ROUNDING * before.abs() {
            if first_step < 1.0 {
                break Stop::Stalled;
            }
            first_step = SHORT_FIRST_STEP;
        }
    };
    let Search { best, iterations, .. } = search;
    Ok(Minimum {
        gradient: best.gradient_norm(),
        point: best.point,
        cost: best.cost,
        iterations,
        stop,
    })
}

/// The objective, with the best point that has been evaluated.
struct Search<'a, 'b> {
    objective: &'a mut Objective<'b>,
    best: Evaluation,
    iterations: usize,
}

impl Search<'_, '_> {
    /// Restarts L-BFGS from the best point, with a first step no longer than `first_step`. Returns
    /// the reason for stopping if it converged or reached the iteration limit, and `None` if a line
    /// search failed.
    fn run_until_line_search_fails(
        &mut self,
        first_step: f64,
        limits: Limits,
        context: &Context,
    ) -> Result<Option<Stop>> {
        let mut current = self.best.clone();
        let mut inverse_hessian = Lbfgs::new(MEMORY, InitialScaling::Adaptive);
        inverse_hessian
            .reset(first_step / dot(&current.gradient, &current.gradient).sqrt().max(1.0));
        while self.best.gradient_norm() > limits.gradient {
            if self.iterations >= limits.iterations {
                return Ok(Some(Stop::IterationLimit));
            }
            context.checkpoint(self.iterations, limits.iterations)?;
            self.iterations += 1;
            let uphill = inverse_hessian.inverse_hessian_times(&current.gradient, &Identity);
            let Some(next) = self.line_search(&current, &uphill) else {
                let has_converged = self.best.gradient_norm() <= limits.gradient;
                return Ok(has_converged.then_some(Stop::Converged));
            };
            let mut step = next.point.clone();
            axpy(&mut step, -1.0, &current.point);
            let mut change = next.gradient.clone();
            axpy(&mut change, -1.0, &current.gradient);
            inverse_hessian.update(step, change, &Identity);
            current = next;
        }
        Ok(Some(Stop::Converged))
    }

    /// Searches from `origin` against the direction `uphill` for a point that meets the strong
    /// Wolfe conditions. Returns `None` if the search fails or does not lower the cost.
    fn line_search(&mut self, origin: &Evaluation, uphill: &[f64]) -> Option<Evaluation> {
        let line =
            RefCell::new(Line { search: self, origin, uphill, last: None, budget: SEARCH_BUDGET });
        let mut solver = MoreThuenteLineSearch::new();
        solver.search_direction(1.0);
        let slope = -dot(&origin.gradient, uphill);
        let step = Executor::new(ArgminProblem(&line), solver)
            .configure(|state| state.param(0.0).cost(origin.cost).gradient(slope))
            .ctrlc(false)
            .run()
            .ok()?
            .state
            .param?;
        let mut line = line.into_inner();
        line.evaluate(step).ok()?;
        line.last.map(|(_, next)| next).filter(|next| next.cost < origin.cost)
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
        self.cost.is_finite() && are_finite(&self.gradient)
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

/// The objective along one line, as a function of the step from `origin` against `uphill`.
struct Line<'s, 'a, 'b> {
    search: &'s mut Search<'a, 'b>,
    origin: &'s Evaluation,
    uphill: &'s [f64],
    /// The last step with its result, because argmin asks for the cost and the slope separately.
    last: Option<(f64, Evaluation)>,
    /// The evaluations left to this line search.
    budget: usize,
}

impl Line<'_, '_, '_> {
    /// Evaluates the objective at this `step`, and updates the best point. It fails if the budget is
    /// used up, or if the point is not finite.
    ///
    /// A cost or gradient that is not finite is replaced by a cost above the best and a zero
    /// gradient, which makes the line search shorten its step.
    fn evaluate(&mut self, step: f64) -> ArgminResult<&Evaluation> {
        let failure = || argmin::core::Error::msg("the line search did not terminate");
        // Cached answers count too: a search can loop on one point.
        if self.budget == 0 {
            return Err(failure());
        }
        let evaluation = match self.last.take() {
            Some((last_step, evaluation)) if last_step == step => evaluation,
            _ => {
                let mut point = self.origin.point.clone();
                axpy(&mut point, -step, self.uphill);
                if !are_finite(&point) {
                    return Err(failure());
                }
                let Search { objective, best, .. } = self.search;
                let mut evaluation = Evaluation::new(point, objective);
                if !evaluation.is_finite() {
                    evaluation.cost = best.cost + best.cost.abs().max(1.0);
                    evaluation.gradient.fill(0.0);
                } else if evaluation.improves_on(best) {
                    *best = evaluation.clone();
                }
                evaluation
            }
        };
        Ok(&self.last.insert((step, evaluation)).1)
    }
}

fn are_finite(values: &[f64]) -> bool {
    faer::ColRef::from_slice(values).is_all_finite()
}

type ArgminResult<T> = std::result::Result<T, argmin::core::Error>;

/// Presents a [`Line`] to argmin, whose traits take `&self`.
struct ArgminProblem<'l, 's, 'a, 'b>(&'l RefCell<Line<'s, 'a, 'b>>);

impl CostFunction for ArgminProblem<'_, '_, '_, '_> {
    type Param = f64;
    type Output = f64;

    /// The cost at `step`. Each call uses up one evaluation of the budget.
    fn cost(&self, step: &f64) -> ArgminResult<f64> {
        let mut line = self.0.borrow_mut();
        let cost = line.evaluate(*step)?.cost;
        line.budget -= 1;
        Ok(cost)
    }
}

impl Gradient for ArgminProblem<'_, '_, '_, '_> {
    type Param = f64;
    type Gradient = f64;

    /// The slope of the cost along the line, at `step`.
    fn gradient(&self, step: &f64) -> ArgminResult<f64> {
        let mut line = self.0.borrow_mut();
        let uphill = line.uphill;
        Ok(-dot(&line.evaluate(*step)?.gradient, uphill))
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
