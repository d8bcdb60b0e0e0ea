//! From a sparse table to a fit.

use faer::Mat;

use super::checks::{check_unobserved, warn_of_unidentified_columns};
use super::descent::descend;
use super::means::Precision;
use super::null_model::fit_null_model;
use super::problem::{Form, Law, Problem};
use super::starts::spectral_starts;
use crate::core::{Absent, Context, Report, Result, Sparse};
use crate::likelihood::Family;
use crate::low_rank::factorisation::{Factorisation, RowIntercepts};
use crate::low_rank::shared::checks::{
    refuse_empty_columns, require_rows, warn_of_infinite_intercepts, warn_of_vanished_components,
};
use crate::low_rank::shared::{
    ColumnParameters, Run, SAME_MINIMUM, SearchPlan, record_deviance, select_best,
};
use crate::numerics::linalg::{self, Svd};

/// An objective below this share of the intercepts' counts as a perfect fit, which can then converge.
const PERFECT: f64 = 1e-8;

pub(crate) fn fit(
    all: &Sparse<'_>,
    form: Form<'_>,
    search: SearchPlan,
    context: &Context,
) -> Result<Factorisation> {
    // Without a ridge, a row with fewer cells than scores can fit them on any loadings, and says nothing.
    let is_unshrunk = form.intercept_ridge == Some(0.0);
    let least = if form.ridge == 0.0 { form.rank + usize::from(is_unshrunk) } else { 1 };
    let (rows, unscored): (Vec<usize>, Vec<usize>) = (0..all.shape().0)
        .partition(|&i| all.absent() == Absent::Zero || all.span(i).len() >= least);
    let table =
        &if form.ridge == 0.0 && !unscored.is_empty() { all.of_rows(&rows) } else { all.view() };
    let null = fit_null_model(table, &form);
    let empty = (0..table.shape().1).filter(|&j| null.exposures[j] == 0.0).collect();
    require_rows(rows.len() as f64, least, form.rank, form.intercept)?;
    refuse_empty_columns(empty)?;

    let problem = &Problem::new(table, form, context);
    let mut scratch = problem.starting_point(&null.columns(form.rank));
    let plain = problem.penalised(0.0, None);
    let null_loss = plain.evaluate(&scratch.clone(), Precision::Double, &mut scratch);
    let floor = (PERFECT * null_loss).max(problem.rounding(0.0)).max(f64::MIN_POSITIVE);

    let starts = spectral_starts(problem, &null, search.stopping.tolerance)?;
    let run = |index: usize| {
        let mut point = problem.starting_point(&starts.get(search.starts.first + index, context));
        let termination = descend(problem, &mut point, search.stopping, floor)?;
        let columns = problem.matrix(problem.sides(&point).1);
        let (loadings, intercepts) =
            (columns.subcols(0, form.rank).to_owned(), columns.col(form.rank + 1));
        let columns =
            ColumnParameters { loadings, intercepts: intercepts.iter().copied().collect() };
        Ok(Run { columns, termination, is_degenerate: false, extra: point })
    };
    let agreement = SAME_MINIMUM.max(search.stopping.tolerance);
    let margin = |objective: f64| agreement * (objective.abs() + floor);
    let run_all = |starts| context.map_if(problem.parts.len() == 1, starts, run);
    let best = select_best(run_all(0..search.starts.count), search.starts, margin, run_all)?;
    let Run { columns, termination, extra: point, .. } = &best.run;

    let objective = termination.objective.max(0.0);
    let loss = (objective - problem.penalise(point, &mut scratch)).max(0.0);
    let mut report = best.low_rank_report(objective, search.stopping.tolerance);
    report.warn_of_unscored(unscored);
    warn_of_unidentified_columns(problem, &mut report);
    let mut intercepts = columns.intercepts.clone();
    let scale = match form.law {
        Law::Gaussian => {
            let spread = (null_loss / null.exposures.iter().sum::<f64>()).sqrt();
            report.record("variance_explained", 1.0 - loss / null_loss);
            let places: Vec<usize> =
                if table.shape() == all.shape() { (0..all.shape().0).collect() } else { rows };
            check_unobserved(problem, point, (&null.intercepts, spread), &places, &mut report);
            if spread > 0.0 { spread } else { 1.0 }
        }
        Law::Poisson => {
            null.unbounded.iter().for_each(|&j| intercepts[j] = null.intercepts[j]);
            warn_of_infinite_intercepts(&null.unbounded, &mut report);
            let saturated = table
                .listed()
                .iter()
                .map(|&y| if y == 1.0 { -1.0 } else { Family::Poisson.saturated(y) });
            record_deviance(&mut report, loss, null_loss, saturated.sum());
            1.0
        }
    };
    let (basis, lengths) = axes(problem, point, scale, &mut report)?;
    let degree = if form.law == Law::Gaussian { 2 } else { 0 };
    let mut model =
        Factorisation::new(report, (basis, &lengths), intercepts, form.ridge, (scale, degree));
    model.row_intercepts = form.intercept_ridge.map(|ridge| {
        let own = problem.matrix(problem.sides(point).0).col(form.rank);
        RowIntercepts { ridge, deviation: own.norm_l2() / (own.nrows() as f64).sqrt() }
    });
    Ok(model)
}

/// The right singular vectors of UVᵀ, and the lengths that the loadings have on them.
fn axes(
    problem: &Problem<'_>,
    point: &[f64],
    scale: f64,
    report: &mut Report,
) -> Result<(Mat<f64>, Vec<f64>)> {
    let (Form { rank, ridge, intercept, .. }, (rows, columns)) =
        (problem.form, problem.sides(point));
    let [scores, loadings] =
        [rows, columns].map(|vectors| problem.matrix(vectors).subcols(0, rank));
    let Svd { left, values, right } = linalg::thin_svd(loadings)?;
    let in_basis = linalg::product(scores, linalg::scale_columns(right.as_ref(), &values).as_ref());
    let Svd { values, right, .. } = linalg::thin_svd(linalg::qr_triangle(in_basis).as_ref())?;

    let (n, d) = problem.table.shape();
    let standardised: Vec<f64> = values.iter().map(|value| value / scale).collect();
    warn_of_vanished_components(&standardised, n as f64 * d as f64, ridge, report);
    let freedom = (n - usize::from(intercept)) as f64;
    let length = |value: &f64| if ridge > 0.0 { value.sqrt() } else { value / freedom.sqrt() };
    Ok((linalg::product(left.as_ref(), right.as_ref()), values.iter().map(length).collect()))
}
