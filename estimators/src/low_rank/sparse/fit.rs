//! The stages of a sparse fit, from the table to the checked model.

use super::checks::{check_extrapolation, warn_of_unidentified_columns};
use super::descent::descend;
use super::null_model::fit_null_model;
use super::poisson_means::Precision;
use super::problem::{Problem, SparseLoss, Specification};
use super::starts::spectral_starts;
use crate::core::{Absent, Context, Result, Sparse};
use crate::likelihood::Family;
use crate::low_rank::factorisation::{
    Factorisation, LOG_LIKELIHOOD_DEGREE, PrincipalLoadings, RowIntercepts, SQUARED_ERROR_DEGREE,
};
use crate::low_rank::shared::checks::{
    refuse_empty_columns, require_rows, warn_of_infinite_intercepts, warn_of_vanished_components,
};
use crate::low_rank::shared::{
    BestStart, ColumnParameters, Run, SAME_MINIMUM, SearchPlan, Starts, record_deviance,
    select_best,
};
use crate::numerics::linalg::{self, Svd};

/// Below this fraction of the null model's loss the tolerance is absolute, so that a perfect fit can converge.
const PERFECT_FIT_FRACTION: f64 = 1e-8;

/// Fits the model `spec` to `whole_table` from the starts of the `search`, and returns the best fit with
/// its report.
///
/// Without a ridge, the rows with fewer observed cells than parameters are dropped and reported as
/// unscored. It returns an error if too few rows remain or a column is empty.
pub(crate) fn fit(
    whole_table: &Sparse<'_>,
    spec: Specification<'_>,
    search: SearchPlan,
    context: &Context,
) -> Result<Factorisation> {
    // Without a ridge, a row with fewer cells than parameters fits them on any loadings, and is left out.
    let has_free_row_intercepts = spec.intercept_ridge == Some(0.0);
    let min_cells =
        if spec.ridge == 0.0 { spec.rank + usize::from(has_free_row_intercepts) } else { 1 };
    let is_usable =
        |&i: &usize| whole_table.absent() == Absent::Zero || whole_table.span(i).len() >= min_cells;
    let (usable_rows, unscored_rows): (Vec<usize>, Vec<usize>) =
        (0..whole_table.shape().0).partition(is_usable);
    let drops_rows = spec.ridge == 0.0 && !unscored_rows.is_empty();
    let table =
        &if drops_rows { whole_table.select_rows(&usable_rows) } else { whole_table.view() };
    let null = fit_null_model(table, &spec);
    require_rows(usable_rows.len() as f64, min_cells, spec.rank, spec.intercept)?;
    refuse_empty_columns((0..table.shape().1).filter(|&j| null.exposures[j] == 0.0).collect())?;

    let problem = &Problem::new(table, spec, context);
    let mut unused_gradient = problem.starting_point(&null.columns(spec.rank));
    let unpenalised = problem.with_ridges(0.0, None);
    let null_loss =
        unpenalised.evaluate(&unused_gradient.clone(), Precision::Double, &mut unused_gradient);
    let starts = spectral_starts(problem, &null, search.stopping.tolerance)?;
    let best = run_starts(problem, &starts, search, null_loss)?;
    let Run { columns, termination, extra: point, .. } = &best.run;

    let objective = termination.objective.max(0.0);
    let loss = (objective - problem.add_penalty_gradient(point, &mut unused_gradient)).max(0.0);
    let mut report = best.low_rank_report(objective, search.stopping.tolerance);
    report.warn_of_unscored(unscored_rows);
    warn_of_unidentified_columns(problem, &mut report);
    let mut intercepts = columns.intercepts.clone();
    let (scale, degree) = match spec.loss {
        SparseLoss::SquaredError => {
            let spread = (null_loss / null.exposures.iter().sum::<f64>()).sqrt();
            report.record("variance_explained", 1.0 - loss / null_loss);
            let data_row = |i: usize| if drops_rows { usable_rows[i] } else { i };
            check_extrapolation(problem, point, &null.intercepts, spread, data_row, &mut report);
            (if spread > 0.0 { spread } else { 1.0 }, SQUARED_ERROR_DEGREE)
        }
        SparseLoss::Poisson => {
            for &j in &null.unbounded {
                intercepts[j] = null.intercepts[j];
            }
            warn_of_infinite_intercepts(&null.unbounded, &mut report);
            // Most listed counts are 1, for which no logarithm is needed.
            let saturated = |&y: &f64| if y == 1.0 { -1.0 } else { Family::Poisson.saturated(y) };
            record_deviance(
                &mut report,
                loss,
                null_loss,
                table.stored_values().iter().map(saturated).sum(),
            );
            (1.0, LOG_LIKELIHOOD_DEGREE)
        }
    };

    let loadings = principal_loadings(problem, point, scale)?;
    let (n, d) = table.shape();
    warn_of_vanished_components(
        &loadings.singular_values,
        n as f64 * d as f64,
        spec.ridge,
        &mut report,
    );
    let mut model = Factorisation::new(report, loadings, intercepts, spec.ridge, scale, degree);
    model.row_intercepts = spec.intercept_ridge.map(|ridge| {
        let row_intercepts = problem.matrix(problem.sides(point).0).col(spec.rank);
        RowIntercepts { ridge, deviation: row_intercepts.norm_l2() / (n as f64).sqrt() }
    });
    Ok(model)
}

/// Minimises the objective from each start of the `search`, and returns the best run. Its `extra` holds
/// all rows' and columns' parameters. `null_loss`, the loss of the intercepts alone, scales the floor of
/// the tolerance.
fn run_starts(
    problem: &Problem<'_>,
    starts: &Starts,
    search: SearchPlan,
    null_loss: f64,
) -> Result<BestStart<Vec<f64>>> {
    let context = problem.context;
    let rank = problem.spec.rank;
    let floor =
        (PERFECT_FIT_FRACTION * null_loss).max(problem.rounding_error(0.0)).max(f64::MIN_POSITIVE);
    let run = |index: usize| {
        let mut point = problem.starting_point(&starts.get(search.starts.first + index, context));
        let termination = descend(problem, &mut point, search.stopping, floor)?;
        let vectors = problem.matrix(problem.sides(&point).1);
        let columns = ColumnParameters {
            loadings: vectors.subcols(0, rank).to_owned(),
            intercepts: vectors.col(rank + 1).iter().copied().collect(),
        };
        Ok(Run { columns, termination, is_degenerate: false, extra: point })
    };
    let agreement = SAME_MINIMUM.max(search.stopping.tolerance);
    let margin = |objective: f64| agreement * (objective.abs() + floor);
    // A table in several parts is shared among the threads by rows instead.
    let run_all = |indices| context.map_if(problem.parts.len() == 1, indices, run);
    select_best(run_all(0..search.starts.count), search.starts, margin, run_all)
}

/// Rotates the loadings at `point` to the right singular vectors of UVᵀ. Their lengths are the square
/// roots of the singular values under a ridge, and otherwise the standard deviations along the axes. The
/// singular values are returned divided by `scale`, the typical size of a cell.
fn principal_loadings(
    problem: &Problem<'_>,
    point: &[f64],
    scale: f64,
) -> Result<PrincipalLoadings> {
    let Specification { rank, ridge, intercept, .. } = problem.spec;
    let (rows, columns) = problem.sides(point);
    let scores = problem.matrix(rows).subcols(0, rank);
    let Svd { left, values, right } = linalg::thin_svd(problem.matrix(columns).subcols(0, rank))?;
    let coordinates =
        linalg::product(scores, linalg::scale_columns(right.as_ref(), &values).as_ref());
    let Svd { values, right, .. } = linalg::thin_svd(linalg::qr_triangle(coordinates).as_ref())?;

    let degrees_of_freedom = (scores.nrows() - usize::from(intercept)) as f64;
    let length =
        |value: &f64| if ridge > 0.0 { value.sqrt() } else { value / degrees_of_freedom.sqrt() };
    Ok(PrincipalLoadings {
        basis: linalg::product(left.as_ref(), right.as_ref()),
        lengths: values.iter().map(length).collect(),
        singular_values: values.iter().map(|value| value / scale).collect(),
    })
}
