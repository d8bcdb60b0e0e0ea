//! The choice of the ridges on held-out cells of a sparse table.

use rand::RngExt;

use super::descent::descend;
use super::problem::{Form, Law, Problem};
use super::start::{Null, Starts};
use crate::core::{Absent, Block, Context, Error, Result, Ridge, Sparse};
use crate::likelihood::Family;
use crate::low_rank::ridge::{Chosen, HELD_OUT_SHARE, HOLD_OUT_STREAM, RidgePath, STANDARD_NORMAL};
use crate::low_rank::solver::Goal;

/// The fits are only compared, for which this is close enough.
const TOLERANCE: f64 = 1e-4;

/// The search goes at most so many doublings or halvings from where it starts.
const MOST_STEPS: usize = 12;

/// A gain in the held-out loss below this share ends the search.
const FLAT: f64 = 1e-5;

/// The ridges that `setting` stands for under `form`.
///
/// Where held-out cells choose, and it `chooses_both`, the intercepts' ridge comes first, from a fit of intercepts alone.
pub(crate) fn resolve_ridges(
    table: &Sparse<'_>,
    (mut form, chooses_both): (Form<'_>, bool),
    setting: Ridge,
    iterations: usize,
    context: &Context,
) -> Result<Chosen> {
    match setting {
        Ridge::Fixed(ridge) => return Ok(Chosen::fixed(ridge, form.intercept_ridge)),
        Ridge::Fading => return Ok(Chosen::fixed(STANDARD_NORMAL, form.intercept_ridge)),
        Ridge::Auto => {
            return Ok(Chosen::fixed(Null::of(table, &form).ridge, form.intercept_ridge));
        }
        Ridge::HeldOut => {}
    }
    let training = hold_out(table, context);
    let (null, goal) = (Null::of(&training, &form), Goal { tolerance: TOLERANCE, iterations });
    let trial = |problem: Problem<'_>, starts: &Starts| {
        let mut point = null.point(&problem, &starts.loadings(&problem, 0));
        let ending = descend(&problem, &mut point, goal, 0.0)?;
        Ok((held_out_loss(table, &problem, &point, &null)?, ending.stop.is_ok()))
    };
    if chooses_both {
        // This ridge counts as so many cells at the mean, whatever the units of the values.
        let weight = table.weights().map_or(1.0, |all| all.iter().sum::<f64>() / all.len() as f64);
        let plain = Problem::new(&training, Form { rank: 0, ..form }, context);
        let starts = Starts::new(&plain, &null, TOLERANCE)?;
        let loss = |ridge| trial(plain.penalised(0.0, Some(ridge)), &starts).map(|found| found.0);
        form.intercept_ridge = Some(walk(8.0 * weight, loss)?.0);
    }
    let problem = Problem::new(&training, form, context);
    let (starts, mut unconverged) = (Starts::new(&problem, &null, TOLERANCE)?, Vec::new());
    let (ridge, path) = walk(2.0 * null.ridge, |ridge| {
        let (loss, is_converged) = trial(problem.penalised(ridge, form.intercept_ridge), &starts)?;
        unconverged.extend((!is_converged).then_some(ridge));
        Ok(loss)
    })?;
    Ok(Chosen { ridge, intercept_ridge: form.intercept_ridge, path, unconverged })
}

/// Doubles or halves `start` while the `loss` falls, and ends at the lowest point of the parabola through the best three.
fn walk(start: f64, mut loss: impl FnMut(f64) -> Result<f64>) -> Result<(f64, RidgePath)> {
    let mut path = vec![(start, loss(start)?), (start / 2.0, loss(start / 2.0)?)];
    let rises = path[0].1 < path[1].1;
    if rises {
        path.reverse();
    }
    let step = path[1].0 / path[0].0;
    while let [.., before, last] = path[..]
        && last.1 < before.1 * (1.0 - FLAT)
        && path.len() <= MOST_STEPS
    {
        path.push((last.0 * step, loss(last.0 * step)?));
    }
    let best = match path[..] {
        [.., a, b, c] if c.1 > b.1 => b.0 * step.powf(0.5 * (a.1 - c.1) / (a.1 - 2.0 * b.1 + c.1)),
        _ => path[path.len() - 1].0,
    };
    path.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok((best, path))
}

/// `table` without a tenth of its cells: single ones, or among zeros those where some rows and columns cross.
fn hold_out(table: &Sparse<'_>, context: &Context) -> Sparse<'static> {
    let ((n, d), mut rng) = (table.shape(), context.rng(HOLD_OUT_STREAM));
    if table.absent() == Absent::Zero {
        let mut some = |count: usize| {
            (0..count).map(|at| at > 0 && rng.random_bool(HELD_OUT_SHARE.sqrt())).collect()
        };
        return table.hiding(Block { rows: some(n), columns: some(d) });
    }
    // Every column keeps its first cell.
    let mut is_seen = vec![false; d];
    table.keeping(|_, j| {
        !(std::mem::replace(&mut is_seen[j], true) && rng.random_bool(HELD_OUT_SHARE))
    })
}

/// The mean loss at `point` of the cells of `table` that the `problem` lacks.
fn held_out_loss(
    table: &Sparse<'_>,
    problem: &Problem<'_>,
    point: &[f64],
    null: &Null,
) -> Result<f64> {
    let (training, (mut loss, mut total)) = (problem.table, (0.0, 0.0));
    // A column without counts has no mean to predict with, at any ridge.
    let mut add = |i: usize, j: usize, y: f64, weight: f64| {
        if !y.is_nan() && null.unbounded.binary_search(&j).is_err() {
            let x = problem.cell(point, i, j);
            loss += weight
                * match problem.form.law {
                    Law::Gaussian => (y - x).powi(2),
                    Law::Poisson => Family::Poisson.deviance(y, Family::Poisson.mean(x)),
                };
            total += weight;
        }
    };
    for i in 0..table.shape().0 {
        if let Some(hidden) = training.hidden_in(i) {
            let cells = table.write_out(i..i + 1).into_iter().enumerate();
            cells.filter(|cell| hidden[cell.0]).for_each(|(j, y)| add(i, j, y, 1.0));
        } else if table.absent() == Absent::Missing {
            let mut kept = training.row(i).0.iter().peekable();
            for (at, (j, y)) in table.span(i).zip(table.cells_of(i)) {
                if kept.next_if(|&&kept| kept as usize == j).is_none() {
                    add(i, j, y, table.weights().map_or(1.0, |all| all[at]));
                }
            }
        }
    }
    if total == 0.0 {
        return Err(Error::setting(
            "ridge",
            "there are too few cells to hold any out; give a number",
        ));
    }
    Ok((loss / total).min(f64::MAX))
}
