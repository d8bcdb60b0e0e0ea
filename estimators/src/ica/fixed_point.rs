//! The fixed-point iteration w ← E z g(w·z) − E g′(w·z) w, for all directions at once or one by one.
//!
//! Here z is a whitened row, g is the derivative of the contrast function, and E is the mean over
//! the rows. The change of an iteration is the largest 1 − |cosine| between a direction w and its
//! update. A known solution is that of an earlier start, which `Negentropy` may hold.

use faer::{Col, Mat, MatRef};

use super::contrast::Negentropy;
use super::unmixing::{StoppingRule, Unmixing, nearest_orthogonal};
use super::{quasi_newton, single_precision};
use crate::core::{Result, Stop};
use crate::numerics::linalg;

/// After this many iterations, L-BFGS takes over as soon as a change is more than [`SLOW_RATE`]
/// times the one before.
const MAX_SLOW_ITERATIONS: usize = 25;
const SLOW_RATE: f64 = 0.25;

/// Deflation halves its step after this many iterations that neither raise the contrast nor cut the
/// change to [`PROGRESS_RATE`] times the smallest so far.
const PATIENCE: usize = 8;
const PROGRESS_RATE: f64 = 0.9;

/// A direction that has not converged with steps this short has stalled.
const MIN_STEP: f64 = 1.0 / 256.0;

/// The largest 1 − |cosine| between paired unit columns, from their difference to keep its digits.
fn largest_change(old: MatRef<'_, f64>, new: MatRef<'_, f64>) -> f64 {
    let change = |a: usize| {
        let old = old.col(a);
        let new = new.col(a);
        0.5 * (old - new).squared_norm_l2().min((old + new).squared_norm_l2())
    };
    (0..old.ncols()).map(change).fold(0.0, f64::max)
}

/// Single precision cannot tell smaller changes from its rounding.
const SINGLE_PRECISION_TOLERANCE: f64 = 1e-11;

/// After a change this small, linear extrapolation gives the contrast to rounding, which saves a
/// pass.
const MAX_EXTRAPOLATED_CHANGE: f64 = 1e-13;

/// Symmetric decorrelation. Returns the orthogonal matrix nearest to `update`, and its change from
/// `directions`.
fn decorrelate(directions: MatRef<'_, f64>, update: MatRef<'_, f64>) -> Result<(Mat<f64>, f64)> {
    let updated = nearest_orthogonal(update)?;
    let change =
        if update.ncols() > 1 { largest_change(directions, updated.as_ref()) } else { 0.0 };
    Ok((updated, change))
}

/// The directions at which the iterations in single precision ended.
pub(super) struct RoughSolution {
    pub directions: Mat<f64>,
    pub iterations: usize,
    pub has_converged: bool,
}

/// Makes the first iterations of [`symmetric`] in single precision. It has converged once the
/// change is within the tolerance or `SINGLE_PRECISION_TOLERANCE`, or the directions are near the
/// known solution.
///
/// It makes at most `MAX_SLOW_ITERATIONS` − 2 iterations, so that two in double precision measure
/// the rate of convergence before L-BFGS can take over.
pub(super) fn symmetric_single_precision(
    negentropy: &Negentropy<'_>,
    mut directions: Mat<f64>,
    limits: StoppingRule,
) -> Result<RoughSolution> {
    let mut iterations = 0;
    let mut has_converged = false;
    while !has_converged && iterations < limits.max_iterations.min(MAX_SLOW_ITERATIONS - 2) {
        negentropy.context.checkpoint(iterations, limits.max_iterations)?;
        let update = single_precision::update(negentropy, directions.as_ref());
        let (updated, change) = decorrelate(directions.as_ref(), update.as_ref())?;
        has_converged = change <= limits.tolerance.max(SINGLE_PRECISION_TOLERANCE)
            || negentropy.known_solution_near(updated.as_ref()).is_some();
        directions = updated;
        iterations += 1;
    }
    Ok(RoughSolution { directions, iterations, has_converged })
}

/// Symmetric FastICA, which updates all directions together and then decorrelates them. The count
/// of iterations goes on from `iterations`.
///
/// After `MAX_SLOW_ITERATIONS` it hands over to L-BFGS if a change is more than `SLOW_RATE` times
/// the one before. If it comes near the known solution, it returns that.
pub(super) fn symmetric(
    negentropy: &Negentropy<'_>,
    mut directions: Mat<f64>,
    mut iterations: usize,
    limits: StoppingRule,
) -> Result<Unmixing> {
    let mut previous_change = f64::INFINITY;
    loop {
        negentropy.context.checkpoint(iterations, limits.max_iterations)?;
        if let Some(known) = negentropy.known_solution_near(directions.as_ref()) {
            return Ok(known.clone());
        }
        let moments = negentropy.moments(directions.as_ref());
        let update = &moments.cross - linalg::scale_columns(directions.as_ref(), &moments.slopes);
        let (updated, change) = decorrelate(directions.as_ref(), update.as_ref())?;
        let old = std::mem::replace(&mut directions, updated);
        iterations += 1;
        let stop = if change <= limits.tolerance {
            Stop::Converged
        } else if iterations >= limits.max_iterations {
            Stop::IterationLimit
        } else if iterations >= MAX_SLOW_ITERATIONS && change > SLOW_RATE * previous_change {
            return quasi_newton::ascend(negentropy, directions, iterations, limits);
        } else {
            previous_change = change;
            continue;
        };
        let extrapolated = |(a, excess): (usize, &f64)| {
            let sign = linalg::column_dot(old.col(a), directions.col(a)).signum();
            let step = sign * directions.col(a) - old.col(a);
            excess + linalg::column_dot(moments.cross.col(a), step.as_ref())
        };
        let excess = if change <= MAX_EXTRAPOLATED_CHANGE {
            moments.excess.iter().enumerate().map(extrapolated).collect()
        } else {
            negentropy.moments(directions.as_ref()).excess
        };
        return Ok(Unmixing { directions, excess, iterations, change, stop });
    }
}

/// Deflationary FastICA, which finds the directions one at a time, each orthogonal to those before
/// it. It reports the iterations, change and stop of the worst direction.
pub(super) fn deflation(
    negentropy: &Negentropy<'_>,
    mut directions: Mat<f64>,
    limits: StoppingRule,
) -> Result<Unmixing> {
    let k = directions.ncols();
    let mut iterations = 1;
    let mut change = 0.0_f64;
    let mut stop = Stop::Converged;
    for a in 0..k - 1 {
        let outcome = find_direction(negentropy, &mut directions, a, limits)?;
        iterations = iterations.max(outcome.iterations);
        change = change.max(outcome.change);
        if outcome.stop != Stop::Converged && stop != Stop::IterationLimit {
            stop = outcome.stop;
        }
        directions = linalg::orthonormalise(directions.as_ref());
    }
    let excess = negentropy.moments(directions.as_ref()).excess;
    Ok(Unmixing { directions, excess, iterations, change, stop })
}

/// How the iteration on one direction ended.
struct DirectionOutcome {
    iterations: usize,
    change: f64,
    stop: Stop,
}

/// Runs the damped fixed-point iteration in place on column `a` of `directions`, orthogonally to
/// the columns before it. The step is halved after `PATIENCE` iterations without progress, and the
/// iteration has stalled once the step is below `MIN_STEP`.
fn find_direction(
    negentropy: &Negentropy<'_>,
    directions: &mut Mat<f64>,
    a: usize,
    limits: StoppingRule,
) -> Result<DirectionOutcome> {
    let (found, mut rest) = directions.as_mut().split_at_col_mut(a);
    let found = found.as_ref();
    let mut direction = rest.as_mut().col_mut(0);
    let mut step = 1.0;
    let mut idle_iterations = 0;
    let mut iterations = 0;
    let mut min_change = f64::INFINITY;
    let mut max_excess = 0.0;
    loop {
        negentropy.context.checkpoint(iterations, limits.max_iterations)?;
        let moments = negentropy.moments(direction.as_ref().as_mat());
        let mut update: Col<f64> = moments.cross.col(0) - moments.slopes[0] * direction.as_ref();
        // Gram-Schmidt is done twice, as the update of a weak source lies mostly along the strong ones.
        for _ in 0..2 {
            let overlap = linalg::product(found.transpose(), update.as_mat());
            update -= linalg::product(found, overlap.as_ref()).col(0);
        }
        iterations += 1;
        let length =
            update.norm_l2().copysign(linalg::column_dot(update.as_ref(), direction.as_ref()));
        if !length.is_normal() {
            return Ok(DirectionOutcome { iterations, change: 0.0, stop: Stop::Converged });
        }
        update /= length;
        let change = largest_change(direction.as_ref().as_mat(), update.as_mat());
        let moved = step * update + (1.0 - step) * direction.as_ref();
        direction.copy_from(&moved / moved.norm_l2());

        let excess = moments.excess[0].abs();
        let progressed = change < PROGRESS_RATE * min_change || excess > max_excess;
        idle_iterations = if progressed { 0 } else { idle_iterations + 1 };
        if change < PROGRESS_RATE * min_change {
            min_change = change;
        }
        max_excess = excess.max(max_excess);
        if idle_iterations == PATIENCE {
            step *= 0.5;
            idle_iterations = 0;
            min_change = change;
            max_excess = excess;
        }
        let stop = if change <= limits.tolerance {
            Stop::Converged
        } else if iterations >= limits.max_iterations {
            Stop::IterationLimit
        } else if step < MIN_STEP {
            Stop::Stalled
        } else {
            continue;
        };
        return Ok(DirectionOutcome { iterations, change, stop });
    }
}
