//! The fixed-point iteration w ← E z g(w·z) − E g′(w·z) w, for all directions at once or one by one.

use faer::{Col, Mat, MatRef};

use super::contrast::Negentropy;
use super::unmixing::{Convergence, Unmixing, nearest_orthogonal};
use super::{quasi_newton, single};
use crate::core::{Result, Stop};
use crate::numerics::linalg;

/// Iterations that a start is given to reach the basin where the iteration converges fast.
const GRACE: usize = 25;

/// Iterations without progress before a single direction's step is halved.
const PATIENCE: usize = 8;

/// A direction that still wanders with steps this short has stalled.
const SHORTEST_STEP: f64 = 1.0 / 256.0;

/// The largest 1 − |cosine| between paired unit columns, from their difference to keep its digits.
fn largest_change(old: MatRef<'_, f64>, new: MatRef<'_, f64>) -> f64 {
    let change = |a: usize| {
        let (old, new) = (old.col(a), new.col(a));
        0.5 * (old - new).squared_norm_l2().min((old + new).squared_norm_l2())
    };
    (0..old.ncols()).map(change).fold(0.0, f64::max)
}

/// Single precision cannot tell smaller changes from its rounding.
const SINGLE_CHANGE: f64 = 1e-11;

/// After a change this small, the contrast follows from its slope to rounding.
const LINEAR_CHANGE: f64 = 1e-13;

/// The orthogonal matrix nearest to `update`, and how far that is from `directions`.
fn nearest(directions: MatRef<'_, f64>, update: MatRef<'_, f64>) -> Result<(Mat<f64>, f64)> {
    let updated = nearest_orthogonal(update)?;
    let change =
        if update.ncols() > 1 { largest_change(directions, updated.as_ref()) } else { 0.0 };
    Ok((updated, change))
}

/// Where the iterations in single precision ended.
pub(super) struct Approach {
    pub directions: Mat<f64>,
    pub iterations: usize,
    pub is_settled: bool,
}

/// The first iterations of [`symmetric`], in single precision.
pub(super) fn approach(
    negentropy: &Negentropy<'_>,
    mut directions: Mat<f64>,
    limits: Convergence,
) -> Result<Approach> {
    let (mut iterations, mut is_settled) = (0, false);
    while !is_settled && iterations < limits.iterations.min(GRACE - 2) {
        negentropy.context.checkpoint(iterations, limits.iterations)?;
        let update = single::update(negentropy, directions.as_ref());
        let (updated, change) = nearest(directions.as_ref(), update.as_ref())?;
        is_settled = change <= limits.change.max(SINGLE_CHANGE)
            || negentropy.joined_by(updated.as_ref()).is_some();
        (directions, iterations) = (updated, iterations + 1);
    }
    Ok(Approach { directions, iterations, is_settled })
}

/// Updates all directions together, and takes the nearest orthogonal matrix. It goes on from so many `iterations`.
pub(super) fn symmetric(
    negentropy: &Negentropy<'_>,
    (mut directions, mut iterations): (Mat<f64>, usize),
    limits: Convergence,
) -> Result<Unmixing> {
    let mut previous = f64::INFINITY;
    loop {
        negentropy.context.checkpoint(iterations, limits.iterations)?;
        if let Some(known) = negentropy.joined_by(directions.as_ref()) {
            return Ok(known.clone());
        }
        let moments = negentropy.moments(directions.as_ref());
        let update = &moments.cross - linalg::scale_columns(directions.as_ref(), &moments.slopes);
        let (updated, change) = nearest(directions.as_ref(), update.as_ref())?;
        let old = std::mem::replace(&mut directions, updated);
        iterations += 1;
        let stop = if change <= limits.change {
            Stop::Converged
        } else if iterations >= limits.iterations {
            Stop::IterationLimit
        } else if iterations >= GRACE && change > 0.25 * previous {
            return quasi_newton::ascend(negentropy, directions, iterations, limits);
        } else {
            previous = change;
            continue;
        };
        let extrapolated = |(a, excess): (usize, &f64)| {
            let sign = linalg::column_dot(old.col(a), directions.col(a)).signum();
            let step = sign * directions.col(a) - old.col(a);
            excess + linalg::column_dot(moments.cross.col(a), step.as_ref())
        };
        let excess = match change <= LINEAR_CHANGE {
            true => moments.excess.iter().enumerate().map(extrapolated).collect(),
            false => negentropy.moments(directions.as_ref()).excess,
        };
        return Ok(Unmixing { directions, excess, iterations, change, stop });
    }
}

/// Finds the directions one at a time, each orthogonal to those before it.
pub(super) fn deflation(
    negentropy: &Negentropy<'_>,
    mut directions: Mat<f64>,
    limits: Convergence,
) -> Result<Unmixing> {
    let k = directions.ncols();
    let (mut iterations, mut change, mut stop) = (1, 0.0_f64, Stop::Converged);
    for a in 0..k - 1 {
        let (taken, last_change, ending) = settle(negentropy, &mut directions, a, limits)?;
        (iterations, change) = (iterations.max(taken), change.max(last_change));
        if ending != Stop::Converged && stop != Stop::IterationLimit {
            stop = ending;
        }
        directions = linalg::orthonormalise(directions.as_ref());
    }
    let excess = negentropy.moments(directions.as_ref()).excess;
    Ok(Unmixing { directions, excess, iterations, change, stop })
}

/// Iterates on direction `a` alone. Returns the iterations, the last change and why it stopped.
fn settle(
    negentropy: &Negentropy<'_>,
    directions: &mut Mat<f64>,
    a: usize,
    limits: Convergence,
) -> Result<(usize, f64, Stop)> {
    let (found, mut rest) = directions.as_mut().split_at_col_mut(a);
    let (found, mut direction) = (found.as_ref(), rest.as_mut().col_mut(0));
    let (mut step, mut idle, mut iterations) = (1.0, 0, 0);
    let (mut least_change, mut most_excess) = (f64::INFINITY, 0.0);
    loop {
        negentropy.context.checkpoint(iterations, limits.iterations)?;
        let moments = negentropy.moments(direction.as_ref().as_mat());
        let mut update: Col<f64> = moments.cross.col(0) - moments.slopes[0] * direction.as_ref();
        // Twice, as the update of a weak source is mostly along the strong ones.
        for _ in 0..2 {
            let overlap = linalg::product(found.transpose(), update.as_mat());
            update -= linalg::product(found, overlap.as_ref()).col(0);
        }
        iterations += 1;
        let length =
            update.norm_l2().copysign(linalg::column_dot(update.as_ref(), direction.as_ref()));
        if !length.is_normal() {
            return Ok((iterations, 0.0, Stop::Converged));
        }
        update /= length;
        let change = largest_change(direction.as_ref().as_mat(), update.as_mat());
        let moved = step * update + (1.0 - step) * direction.as_ref();
        direction.copy_from(&moved / moved.norm_l2());

        let excess = moments.excess[0].abs();
        let progressed = change < 0.9 * least_change || excess > most_excess;
        idle = if progressed { 0 } else { idle + 1 };
        if change < 0.9 * least_change {
            least_change = change;
        }
        most_excess = excess.max(most_excess);
        if idle == PATIENCE {
            (step, idle, least_change, most_excess) = (0.5 * step, 0, change, excess);
        }
        let stop = if change <= limits.change {
            Stop::Converged
        } else if iterations >= limits.iterations {
            Stop::IterationLimit
        } else if step < SHORTEST_STEP {
            Stop::Stalled
        } else {
            continue;
        };
        return Ok((iterations, change, stop));
    }
}
