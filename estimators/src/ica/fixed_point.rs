//! The fixed-point iteration w ← E z g(w·z) − E g′(w·z) w, for all directions at once or one by one.

use faer::{Col, Mat, MatRef};

use super::contrast::Negentropy;
use super::quasi_newton;
use super::unmixing::{Convergence, Unmixing};
use crate::interface::{Result, Stop};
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

/// Updates all directions together, and takes the nearest orthogonal matrix.
pub(super) fn symmetric(
    negentropy: &Negentropy<'_>,
    mut directions: Mat<f64>,
    limits: Convergence,
) -> Result<Unmixing> {
    let k = directions.ncols();
    let (mut iterations, mut previous) = (0, f64::INFINITY);
    loop {
        negentropy.context.checkpoint(iterations, limits.iterations)?;
        let moments = negentropy.moments(directions.as_ref());
        let update = &moments.cross - linalg::scale_columns(directions.as_ref(), &moments.slopes);
        let svd = linalg::thin_svd(update.as_ref())?;
        let updated = linalg::product(svd.left.as_ref(), svd.right.transpose());
        let change =
            if k > 1 { largest_change(directions.as_ref(), updated.as_ref()) } else { 0.0 };
        directions = updated;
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
        let excess = negentropy.moments(directions.as_ref()).excess;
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
        let length = update.norm_l2().copysign(linalg::inner(update.as_ref(), direction.as_ref()));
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
