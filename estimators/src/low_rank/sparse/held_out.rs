//! The choice of the ridges for the sparse solver.

use rand::RngExt;

use super::descent::descend;
use super::null_model::{automatic_ridge, fit_null_model};
use super::problem::{Problem, SparseLoss, Specification};
use super::starts::spectral_starts;
use crate::core::{Absent, Block, Context, Result, Ridge, Sparse};
use crate::likelihood::Family;
use crate::low_rank::shared::ridge::{
    HELD_OUT_FRACTION, HOLD_OUT_STREAM, HeldOutLoss, RidgeChoice,
};
use crate::low_rank::shared::{NullModel, Starts, StoppingRule};

/// The fits to the training cells are only compared with each other, for which this tolerance suffices.
const TOLERANCE: f64 = 1e-4;

/// The search for the intercepts' ridge starts at this many times the mean weight. That ridge counts as a
/// number of cells, whatever the units of the values.
const INITIAL_INTERCEPT_RIDGE: f64 = 8.0;

/// Turns the `setting` into the ridge on the scores and the loadings of `table`.
///
/// Under [`Ridge::HeldOut`] it searches for the ridge whose fit to the training cells best predicts the
/// others. If `chooses_intercept_ridge` is also set, the ridge on the intercepts is first chosen
/// likewise, from fits of rank 0.
pub(crate) fn choose_ridges(
    table: &Sparse<'_>,
    spec: Specification<'_>,
    setting: Ridge,
    chooses_intercept_ridge: bool,
    max_iterations: usize,
    context: &Context,
) -> Result<RidgeChoice> {
    let automatic = || Ok(automatic_ridge(table, &spec, &fit_null_model(table, &spec)));
    RidgeChoice::resolve(setting, automatic, || {
        let training = training_cells(table, context);
        let null = fit_null_model(&training, &spec);
        let validate = |problem: Problem<'_>, starts: &Starts| {
            let mut point = problem.starting_point(&starts.spectral);
            let stopping = StoppingRule { tolerance: TOLERANCE, max_iterations };
            let termination = descend(&problem, &mut point, stopping, 0.0)?;
            let mut loss = HeldOutLoss::new(termination.stop.is_ok());
            add_held_out_losses(table, &problem, &point, &null, &mut loss);
            Ok(loss)
        };

        let mut intercept_ridge = spec.intercept_ridge;
        if chooses_intercept_ridge {
            let mean_weight =
                table.weights().map_or(1.0, |all| all.iter().sum::<f64>() / all.len() as f64);
            let problem = Problem::new(&training, Specification { rank: 0, ..spec }, context);
            let starts = spectral_starts(&problem, &null, TOLERANCE)?;
            let choice =
                RidgeChoice::by_bracketing(INITIAL_INTERCEPT_RIDGE * mean_weight, |ridge| {
                    validate(problem.with_ridges(0.0, Some(ridge)), &starts)
                })?;
            intercept_ridge = Some(choice.ridge);
        }

        let problem = Problem::new(&training, Specification { intercept_ridge, ..spec }, context);
        let starts = spectral_starts(&problem, &null, TOLERANCE)?;
        let initial = 2.0 * automatic_ridge(&training, &spec, &null);
        let mut choice = RidgeChoice::by_bracketing(initial, |ridge| {
            validate(problem.with_ridges(ridge, intercept_ridge), &starts)
        })?;
        choice.intercept_ridge = intercept_ridge;
        Ok(choice)
    })
}

/// Returns `table` without a tenth of its cells.
///
/// If the unlisted cells are zeros, the held-out cells form a block of random rows and columns, which keeps
/// the table sparse.
fn training_cells(table: &Sparse<'_>, context: &Context) -> Sparse<'static> {
    let (n, d) = table.shape();
    let mut rng = context.rng(HOLD_OUT_STREAM);
    if table.absent() == Absent::Zero {
        let mut choose = |count: usize| {
            (0..count).map(|at| at > 0 && rng.random_bool(HELD_OUT_FRACTION.sqrt())).collect()
        };
        return table.with_hidden(Block { rows: choose(n), columns: choose(d) });
    }
    // Every column keeps its first cell.
    let mut is_seen = vec![false; d];
    table.filter_entries(|_, j| {
        let is_first = !is_seen[j];
        is_seen[j] = true;
        is_first || !rng.random_bool(HELD_OUT_FRACTION)
    })
}

/// Adds to `total` the loss at `point` of each cell that is in `table` and not in the `problem`'s training cells.
///
/// The loss is the squared error or the Poisson deviance. Columns whose intercept is infinite in the
/// `null` model are skipped.
fn add_held_out_losses(
    table: &Sparse<'_>,
    problem: &Problem<'_>,
    point: &[f64],
    null: &NullModel,
    total: &mut HeldOutLoss,
) {
    let training = problem.table;
    let mut add = |i: usize, j: usize, y: f64, weight: f64| {
        // A column without counts has no mean to predict with, at any ridge.
        if !y.is_nan() && null.unbounded.binary_search(&j).is_err() {
            let x = problem.fitted_cell(point, i, j);
            let loss = match problem.spec.loss {
                SparseLoss::SquaredError => (y - x).powi(2),
                SparseLoss::Poisson => Family::Poisson.deviance(y, Family::Poisson.mean(x)),
            };
            total.add(weight, loss);
        }
    };
    for i in 0..table.shape().0 {
        if let Some(is_hidden) = training.hidden_in(i) {
            for (j, y) in table.dense_rows(i..i + 1).into_iter().enumerate() {
                if is_hidden[j] {
                    add(i, j, y, 1.0);
                }
            }
        } else if table.absent() == Absent::Missing {
            let mut kept = training.row(i).0.iter().peekable();
            for (at, (j, y)) in table.span(i).zip(table.row_entries(i)) {
                if kept.next_if(|&&kept| kept as usize == j).is_none() {
                    add(i, j, y, table.weights().map_or(1.0, |weights| weights[at]));
                }
            }
        }
    }
}
