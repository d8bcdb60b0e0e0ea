//! Preconditioned L-BFGS on all the rows and columns at once.
//!
//! It has its own loop in place of argmin's, because the curvature pairs have to outlive each refresh of the
//! preconditioner and each rebalancing.

use super::balance::Balance;
use super::poisson_means::Precision;
use super::preconditioner::BlockPreconditioner;
use super::problem::{Problem, Side, SparseLoss};
use crate::core::{Absent, Error, Result, Stop};
use crate::low_rank::shared::line_search::{ARMIJO_FRACTION, backtrack_factor};
use crate::low_rank::shared::{StoppingRule, Termination};
use crate::numerics::lbfgs::{InitialScaling, Lbfgs};
use crate::numerics::vector::dot;

/// The number of curvature pairs that L-BFGS keeps.
const MAX_PAIRS: usize = 6;

/// The curvature changes fastest at first, so the intervals between refreshes of the preconditioner start
/// short and double.
const FIRST_REFRESH_INTERVAL: usize = 4;
const MAX_REFRESH_INTERVAL: usize = 24;

/// The block Newton steps miss what rows and columns can gain together, so the decrease over this many
/// iterations must meet the tolerance too.
const PROGRESS_WINDOW: usize = 5;

/// Below this relative decrease, single precision cannot tell a step from rounding.
const SINGLE_PRECISION_LIMIT: f64 = 1e-7;

/// The scaling γ of an empty memory. The rows' and the columns' Newton steps each aim at the whole decrease,
/// so half of both is right.
const INITIAL_SCALING: f64 = 0.5;

/// The line search gives up after this many trials.
const MAX_BACKTRACKS: usize = 30;

/// Minimises the objective from `point`, which holds all rows' and columns' parameters and is updated in
/// place.
///
/// It has converged when the decrease that the block Newton steps predict and the decrease over the last
/// [`PROGRESS_WINDOW`] iterations are both at most tolerance × (|objective| + `objective_floor`). After
/// two failed line searches in a row it stops, as converged if the first of these holds and otherwise as
/// stalled.
pub(super) fn descend(
    problem: &Problem<'_>,
    point: &mut Vec<f64>,
    stopping: StoppingRule,
    objective_floor: f64,
) -> Result<Termination> {
    let mut solver = JointSolver::start(problem, point)?;
    let mut objectives = vec![solver.objective];
    let mut next_refresh = 0;
    let mut refresh_interval = FIRST_REFRESH_INTERVAL;
    let mut failed_searches = 0;
    loop {
        let iterations = objectives.len() - 1;
        problem.context.checkpoint(iterations, stopping.max_iterations)?;
        let magnitude = solver.objective.abs() + objective_floor;
        let progress =
            (objectives[iterations.saturating_sub(PROGRESS_WINDOW)] - solver.objective) / magnitude;
        let has_full_window = iterations >= PROGRESS_WINDOW;
        let is_slow = has_full_window && progress <= stopping.tolerance;
        let is_at_limit = iterations >= stopping.max_iterations;
        let may_stop = is_slow || is_at_limit || failed_searches > 0;

        let needs_double = may_stop || (has_full_window && progress < SINGLE_PRECISION_LIMIT);
        if solver.precision == Precision::Single && needs_double {
            solver.precision = Precision::Double;
            solver.evaluate();
        }
        if iterations >= next_refresh || failed_searches > 0 {
            solver.refresh_preconditioner()?;
            next_refresh = iterations + refresh_interval;
            refresh_interval = (2 * refresh_interval).min(MAX_REFRESH_INTERVAL);
        }
        if may_stop {
            // No loss is negative, so an objective of 0 is the minimum, even if it is not unique.
            let is_perfect = solver.objective <= problem.rounding_error(0.0);
            let predicted = if is_perfect { 0.0 } else { solver.predicted_decrease() / magnitude };
            let is_stuck = failed_searches > 1;
            let stop = if predicted <= stopping.tolerance && (is_slow || is_stuck) {
                Some(Stop::Converged)
            } else if is_at_limit {
                Some(Stop::IterationLimit)
            } else {
                is_stuck.then_some(Stop::Stalled)
            };
            if let Some(stop) = stop {
                solver.rebalance()?;
                let objective = solver.objective;
                let change = predicted.max(progress);
                return Ok(Termination {
                    objective,
                    stop,
                    iterations,
                    change,
                    decrease: objectives[0] - objective,
                });
            }
        }

        if solver.line_search(solver.quasi_newton_step()) {
            failed_searches = 0;
            objectives.push(solver.objective);
        } else {
            failed_searches += 1;
            solver.lbfgs.reset(INITIAL_SCALING);
        }
    }
}

/// The current point of the descent, with its objective, its gradient and the curvature seen so far.
struct JointSolver<'a> {
    problem: &'a Problem<'a>,
    point: &'a mut Vec<f64>,
    objective: f64,
    gradient: Vec<f64>,
    precision: Precision,
    preconditioner: BlockPreconditioner,
    lbfgs: Lbfgs,
}

impl<'a> JointSolver<'a> {
    /// Creates the solver at `point`, and takes one Newton step in the rows' parameters alone, since the
    /// starting scores are 0.
    fn start(problem: &'a Problem<'a>, point: &'a mut Vec<f64>) -> Result<Self> {
        let sums_all_means =
            problem.spec.loss == SparseLoss::Poisson && problem.table.absent() == Absent::Zero;
        let precision = if sums_all_means { Precision::Single } else { Precision::Double };
        let mut solver = Self {
            problem,
            objective: 0.0,
            gradient: vec![0.0; point.len()],
            precision,
            preconditioner: BlockPreconditioner::new(problem, point, precision, &[Side::Rows]),
            lbfgs: Lbfgs::new(MAX_PAIRS, InitialScaling::Adaptive),
            point,
        };
        solver.evaluate();
        if !solver.objective.is_finite() {
            return Err(Error::numerical("the objective overflowed"));
        }
        let mut step = solver.quasi_newton_step();
        let (_, column_step) = problem.sides_mut(&mut step);
        column_step.fill(0.0);
        solver.line_search(step);
        solver.lbfgs.reset(INITIAL_SCALING);
        Ok(solver)
    }

    /// Recomputes the objective and the gradient at the current point and precision.
    fn evaluate(&mut self) {
        self.objective = self.problem.evaluate(self.point, self.precision, &mut self.gradient);
    }

    /// Moves to the factorisation of the same X with the least penalties, and carries the gradient and the
    /// curvature pairs along.
    fn rebalance(&mut self) -> Result<()> {
        let problem = self.problem;
        let balance = Balance::new(problem, self.point)?;
        // Only the loss's gradient transforms linearly. The penalties' is subtracted by adding it to the negative.
        self.gradient.iter_mut().for_each(|slope| *slope = -*slope);
        self.objective -= problem.add_penalty_gradient(self.point, &mut self.gradient);
        self.gradient.iter_mut().for_each(|slope| *slope = -*slope);
        balance.transform_point(problem, self.point);
        balance.transform_gradient(problem, &mut self.gradient);
        self.objective += problem.add_penalty_gradient(self.point, &mut self.gradient);
        problem.context.map_if(problem.parts.len() > 1, self.lbfgs.pairs_mut(), |pair| {
            balance.transform_point(problem, &mut pair.s);
            balance.transform_gradient(problem, &mut pair.y);
        });
        Ok(())
    }

    /// Rebalances, and recomputes the preconditioner at the new point.
    fn refresh_preconditioner(&mut self) -> Result<()> {
        self.rebalance()?;
        self.preconditioner = BlockPreconditioner::new(
            self.problem,
            self.point,
            self.precision,
            &[Side::Rows, Side::Columns],
        );
        Ok(())
    }

    /// Returns the decrease gᵀP⁻¹g/2 that the rows' and columns' block Newton steps predict.
    fn predicted_decrease(&self) -> f64 {
        let mut step = self.gradient.clone();
        self.preconditioner.solve(self.problem, &mut step);
        0.5 * dot(&step, &self.gradient)
    }

    /// Returns the L-BFGS step, which is to be subtracted from the point.
    fn quasi_newton_step(&self) -> Vec<f64> {
        let solve = |vector: &mut [f64]| self.preconditioner.solve(self.problem, vector);
        self.lbfgs.inverse_hessian_times(&self.gradient, &solve)
    }

    /// Backtracks along minus `step` until the Armijo condition holds, moves there and stores the curvature
    /// pair. Returns whether it found such a point.
    fn line_search(&mut self, mut step: Vec<f64>) -> bool {
        let slope = dot(&step, &self.gradient);
        let rounding = self.problem.rounding_error(self.objective);
        let (mut trial, mut trial_gradient) = match self.lbfgs.take_oldest_if_full() {
            Some(recycled) => (recycled.s, recycled.y),
            None => (step.clone(), step.clone()),
        };
        if slope.is_nan() || slope <= f64::EPSILON * rounding {
            return false;
        }
        let mut length = 1.0;
        for _ in 0..MAX_BACKTRACKS {
            for (new, (x, p)) in trial.iter_mut().zip(self.point.iter().zip(&step)) {
                *new = x - length * p;
            }
            let objective = self.problem.evaluate(&trial, self.precision, &mut trial_gradient);
            let decrease = self.objective - objective;
            if decrease + rounding >= ARMIJO_FRACTION * length * slope {
                // The step becomes s and the old gradient y, in place.
                step.iter_mut().for_each(|p| *p *= -length);
                let mut y = std::mem::replace(&mut self.gradient, trial_gradient);
                y.iter_mut().zip(&self.gradient).for_each(|(old, new)| *old = new - *old);
                *self.point = trial;
                self.objective = objective;
                let solve = |vector: &mut [f64]| self.preconditioner.solve(self.problem, vector);
                self.lbfgs.update(step, y, &solve);
                return true;
            }
            length *= backtrack_factor(length * slope, -decrease);
        }
        false
    }
}
