//! Minimises the approximate objective by preconditioned L-BFGS.
//!
//! The rows' posteriors are found only as exactly as the distance to the optimum calls for. A *point* is
//! the vector of all intercepts, slopes and auxiliary parameters.

use faer::Mat;

use super::block::Totals;
use super::objective::{EXACT_TOLERANCE, Objective, no_posterior};
use super::preconditioner::{Preconditioner, column_blocks};
use crate::core::{Result, Stop};
use crate::marginal::latent::Grid;
use crate::marginal::preconditioner::Block;
use crate::marginal::problem::{Problem, slope_limit_penalty};
use crate::marginal::solution::{MAX_CONVERGED_DISTANCE, Solution};
use crate::numerics::lbfgs::{InitialScaling, Lbfgs};
use crate::numerics::linalg::Cholesky;
use crate::numerics::vector::{axpy, dot};

/// The curvature pairs that L-BFGS keeps.
const MEMORY: usize = 20;

/// The preconditioner is made anew in each of the first iterations, and then at this interval.
const REFRESH_INTERVAL: usize = 5;

/// The posteriors are found to this fraction of the Newton decrement of a row's objective, and at least
/// to `LOOSEST_TOLERANCE` of their standard deviations.
const FORCING_FACTOR: f64 = 0.1;
const LOOSEST_TOLERANCE: f64 = 0.1;

/// The longest step in one column's intercept and slopes. A column with few counts can ask for far more.
const MAX_COLUMN_STEP: f64 = 2.0;

/// A step must bring this fraction of the decrease that the gradient predicts.
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// Where errors hide the decrease, the derivative along the step must not have risen above this fraction
/// of its first size. That is Hager and Zhang's approximate Wolfe condition.
const MAX_FINAL_SLOPE: f64 = 0.8;

/// The error in the objective from the quadrature of each cell, and its relative error from rounding.
const CELL_ERROR: f64 = 1e-8;
const RELATIVE_ROUNDING: f64 = 1e-13;

/// A line search shortens its step by this factor, at most `MAX_TRIALS` times.
const BACKTRACKING_FACTOR: f64 = 0.3;
const MAX_TRIALS: usize = 15;

/// The search has stalled after this many iterations in a row that bring neither a measurable decrease
/// nor a new least distance to the optimum.
const PATIENCE: usize = 50;

/// A point with the totals of the objective there, which include the penalties.
struct Iterate {
    point: Vec<f64>,
    totals: Totals,
    /// The part of the objective that is the penalties.
    penalty: f64,
}

/// The objective of a problem, with its prior and its limit on the slopes.
struct Penalised<'a> {
    problem: &'a Problem<'a>,
    objective: Objective<'a>,
    /// The tolerance of the search for the posteriors.
    tolerance: f64,
}

impl<'a> Penalised<'a> {
    fn new(problem: &'a Problem<'a>) -> Self {
        let Problem { approximation, columns, patterns, layout, context, .. } = *problem;
        let objective = Objective::new(approximation, columns, patterns, layout, context);
        Self { problem, objective, tolerance: LOOSEST_TOLERANCE }
    }

    fn evaluate(&mut self, point: Vec<f64>, with_information: bool) -> Result<Option<Iterate>> {
        let found = self.objective.evaluate(&point, self.tolerance, with_information)?;
        Ok(found.map(|mut totals| {
            let penalty = self.problem.prior_penalty(&point, &mut totals.gradient)
                + slope_limit_penalty(self.problem.layout, &point, &mut totals.gradient);
            totals.objective += penalty;
            Iterate { point, totals, penalty }
        }))
    }

    /// The error in the objective at `iterate` that remains when the posteriors are exact.
    fn error(&self, iterate: &Iterate) -> f64 {
        CELL_ERROR * self.problem.layout.columns as f64
            + RELATIVE_ROUNDING * iterate.totals.objective.abs()
    }

    /// Backtracks from `current` along minus the `direction`, and returns the first acceptable iterate.
    /// A rejected trial leaves the posteriors as they were.
    fn line_search(
        &mut self,
        current: &Iterate,
        direction: &[f64],
        with_information: bool,
    ) -> Result<Option<Iterate>> {
        let states = self.objective.states.clone();
        let descent = dot(&current.totals.gradient, direction);
        let mut length = 1.0;
        for _ in 0..MAX_TRIALS {
            let mut point = current.point.clone();
            axpy(&mut point, -length, direction);
            if let Some(trial) = self.evaluate(point, with_information)? {
                let decrease = current.totals.objective - trial.totals.objective;
                let final_slope = -dot(&trial.totals.gradient, direction);
                let is_hidden = decrease > -self.error(current) - self.tolerance.powi(2);
                if decrease >= SUFFICIENT_DECREASE * length * descent
                    || (is_hidden && final_slope <= MAX_FINAL_SLOPE * descent)
                {
                    return Ok(Some(trial));
                }
            }
            self.objective.states.copy_from_slice(&states);
            length *= BACKTRACKING_FACTOR;
        }
        Ok(None)
    }
}

/// The local minimum of `problem` from `start`. The solution's `log_likelihood` holds the approximation.
pub(crate) fn minimise(problem: &Problem<'_>, start: Vec<f64>) -> Result<Solution> {
    let criteria = problem.criteria;
    let mut objective = Penalised::new(problem);
    let mut current = objective.evaluate(start, true)?.ok_or_else(no_posterior)?;
    let mut preconditioner =
        take_preconditioner(problem, &mut current)?.ok_or_else(no_posterior)?;
    let mut lbfgs = Lbfgs::new(MEMORY, InitialScaling::Adaptive);
    let mut has_restarted = false;
    let mut least_distance = f64::INFINITY;
    let mut last_progress = 0;
    let mut iterations = 0;
    let (stop, distance) = loop {
        problem.context.checkpoint(iterations, criteria.max_iterations)?;
        let gradient = &current.totals.gradient;
        let mut direction = lbfgs.inverse_hessian_times(gradient, &preconditioner);
        let distance = distance_to_optimum(problem, gradient, &direction);
        if distance < least_distance {
            least_distance = distance;
            last_progress = iterations;
        }
        let stalled =
            if distance < MAX_CONVERGED_DISTANCE { Stop::Converged } else { Stop::Stalled };
        if distance <= criteria.tolerance {
            break (Stop::Converged, distance);
        } else if problem.is_diverging(&current.point) {
            break (Stop::Diverging, distance);
        } else if iterations >= criteria.max_iterations {
            break (Stop::IterationLimit, distance);
        } else if iterations > last_progress + PATIENCE {
            break (stalled, distance);
        }

        let decrement = dot(gradient, &direction).sqrt();
        objective.tolerance =
            (FORCING_FACTOR * decrement).clamp(EXACT_TOLERANCE, LOOSEST_TOLERANCE);
        limit_column_steps(problem, gradient, &mut direction);
        iterations += 1;
        let refreshes = iterations < REFRESH_INTERVAL || iterations % REFRESH_INTERVAL == 0;
        let Some(mut next) = objective.line_search(&current, &direction, refreshes)? else {
            if has_restarted {
                break (stalled, distance);
            }
            // Either the memory or inexact posteriors misled the search, so both are made anew.
            has_restarted = true;
            lbfgs.reset(1.0);
            objective.tolerance = EXACT_TOLERANCE;
            current = objective.evaluate(current.point, false)?.ok_or_else(no_posterior)?;
            continue;
        };
        has_restarted = false;
        if current.totals.objective - next.totals.objective > objective.error(&current) {
            last_progress = iterations;
        }
        preconditioner = take_preconditioner(problem, &mut next)?.unwrap_or(preconditioner);
        let step = difference(&next.point, &current.point);
        let change = difference(&next.totals.gradient, &current.totals.gradient);
        lbfgs.update(step, change, &preconditioner);
        current = next;
    };
    let loss = current.totals.objective - current.penalty + objective.objective.constant();
    Ok(Solution {
        stop,
        distance,
        tolerance: criteria.tolerance,
        quadrature_error: 0.0,
        log_likelihood: -problem.rows() * loss,
        // The fit can still give the exact likelihood of rows, by adaptive quadrature.
        grid: Grid::for_normal(problem.layout.rank),
        nodes_per_row: Some(1.0),
        ..Solution::starting_at(current.point, iterations)
    })
}

/// The d × k sampling variances of the slopes at `point`, from each column's information as if the rows'
/// latents were known. With many columns they nearly are.
pub(crate) fn slope_variances(problem: &Problem<'_>, point: &[f64]) -> Result<Mat<f64>> {
    let found = Penalised::new(problem).evaluate(point.to_vec(), true)?;
    let information = found.and_then(|found| found.totals.information).ok_or_else(no_posterior)?;
    let layout = problem.layout;
    let mut variances = Mat::full(layout.columns, layout.rank, f64::INFINITY);
    for (j, Block { matrix, .. }) in column_blocks(problem, &information).into_iter().enumerate() {
        let mut inverse = Mat::<f64>::identity(matrix.nrows(), matrix.nrows());
        let Some(factor) = Cholesky::new(matrix) else { continue };
        factor.solve(inverse.as_mut());
        for a in 0..layout.rank {
            variances[(j, a)] = inverse[(1 + a, 1 + a)] / problem.rows();
        }
    }
    Ok(variances)
}

/// The preconditioner at `iterate`, if that was evaluated with its information.
fn take_preconditioner(
    problem: &Problem<'_>,
    iterate: &mut Iterate,
) -> Result<Option<Preconditioner>> {
    let Some(information) = iterate.totals.information.take() else { return Ok(None) };
    Preconditioner::new(problem, &iterate.point, &iterate.totals.gradient, &information).map(Some)
}

/// The largest entry of the quasi-Newton `step`, in standard errors. A parameter with the curvature h
/// has the step s = g/h and the standard error 1/√(nh), whose ratio is √(ngs).
fn distance_to_optimum(problem: &Problem<'_>, gradient: &[f64], step: &[f64]) -> f64 {
    let largest = gradient.iter().zip(step).map(|(g, s)| (g * s).abs()).fold(0.0, f64::max);
    (problem.rows() * largest).sqrt()
}

/// Shortens each column's part of the `direction` to [`MAX_COLUMN_STEP`], unless it would then not descend.
fn limit_column_steps(problem: &Problem<'_>, gradient: &[f64], direction: &mut Vec<f64>) {
    let layout = problem.layout;
    let mut limited = direction.clone();
    for step in limited[..layout.coefficient_count()].chunks_mut(layout.block_size()) {
        let factor = (MAX_COLUMN_STEP / dot(step, step).sqrt()).min(1.0);
        step.iter_mut().for_each(|entry| *entry *= factor);
    }
    if dot(gradient, &limited) > 0.0 {
        *direction = limited;
    }
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}
