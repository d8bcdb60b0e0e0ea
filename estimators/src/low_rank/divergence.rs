//! Detects that an unpenalised exponential-family fit has no finite maximum of its likelihood.
//!
//! A row that the subspace separates has infinite scores, and counts at the supremum of its likelihood. The
//! subspace may still converge then, or it may diverge with those rows.
//!
//! A row is separated, as in logistic regression, if its likelihood keeps rising as its scores go to
//! infinity along some direction. A natural parameter is saturated beyond ±[`SATURATED`], where its
//! cell's loss is negligible.

use super::dense::{Problem, RowStatus, ScoredRows, rows_with_status};
use super::shared::checks::mark_diverging;
use super::shared::{ColumnParameters, Run, SATURATED, StoppingRule};
use crate::core::{Place, Remedy, Report, Result, Stop, WarningKind};
use crate::likelihood::Family;

/// A loading below this fraction of the largest is on its way to zero.
const VANISHING_LOADING: f64 = 1e-7;

/// A converged fit is tested by continuing it at this fraction of its tolerance, or of
/// `LOOSEST_TEST_TOLERANCE`.
const TEST_TIGHTENING: f64 = 1e-3;
const LOOSEST_TEST_TOLERANCE: f64 = 1e-10;

/// A column diverges if its largest natural parameter then grows by this factor, and is at least half saturated.
const DIVERGENT_GROWTH: f64 = 1.1;

/// Replaces the objective of `run` by the one with every row's scores solved again from zero, as the
/// fitted model would score them.
///
/// If that exceeds the old objective by more than `margin`, the stop reason becomes `Diverging`. Each
/// column's loadings that are nearly 0 are then scaled up to a floor, and the objective is computed once
/// more.
pub(super) fn rescore(problem: &Problem<'_>, family: Family, run: &mut Run, margin: f64) {
    let Run { columns, termination, .. } = run;
    let fresh_objective = |columns: &ColumnParameters| {
        problem.total_objective(&problem.score(&family, columns), columns)
    };
    let mut objective = fresh_objective(columns);
    if objective > termination.objective + margin {
        // A fresh row cannot make use of a loading that has all but vanished, so those are raised to a floor.
        let floor = 0.1 * VANISHING_LOADING * columns.loadings.norm_max();
        for row in columns.loadings.row_iter_mut() {
            let size = row.norm_max();
            if size > 0.0 && size < floor {
                row.iter_mut().for_each(|loading| *loading *= floor / size);
            }
        }
        objective = fresh_objective(columns);
        termination.stop = Stop::Diverging;
    }
    termination.objective = objective.min(f64::MAX);
}

/// Lists the columns in which the `best` run diverges even in the rows that have finite scores.
///
/// A fit whose infimum lies at infinity meets any tolerance on the way there. It shows itself by moving much
/// further when `resume` continues it under a tighter stopping rule.
///
/// The rule is this project's own heuristic, and the first case that applies decides. If the run
/// diverged or has separated rows, it lists any columns whose loadings are below [`VANISHING_LOADING`]
/// times the largest. If the run diverged, or stalled with a separated row or a saturated cell, it lists
/// the columns whose largest natural parameter is at least half the overall largest. If the run
/// converged, it lists those whose largest natural parameter grows by [`DIVERGENT_GROWTH`] under
/// `resume` and reaches half of [`SATURATED`].
pub(super) fn diverging_columns(
    problem: &Problem<'_>,
    family: Family,
    best: &Run,
    scored: &ScoredRows,
    stopping: StoppingRule,
    resume: impl Fn(StoppingRule) -> Result<Run>,
) -> Result<Vec<usize>> {
    let stop = best.termination.stop;
    let has_infinite_rows = scored.statuses.contains(&RowStatus::Infinite);
    let all_columns = 0..problem.tiles.columns;

    // The infimum can lie where a loading reaches zero while the rows at infinity still use it.
    let loadings = &best.columns.loadings;
    let threshold = VANISHING_LOADING * loadings.norm_max();
    let vanished: Vec<usize> =
        all_columns.clone().filter(|&j| loadings.row(j).norm_max() < threshold).collect();
    if !vanished.is_empty() && (has_infinite_rows || stop == Stop::Diverging) {
        return Ok(vanished);
    }

    let sizes = problem.largest_natural_parameters(&best.columns, scored);
    let largest = sizes.iter().copied().fold(0.0, f64::max);
    // The profiled objective has a kink where a row becomes separated, and the descent stalls at one.
    let has_stalled_at_separation =
        stop == Stop::Stalled && (largest > SATURATED || has_infinite_rows);
    if stop == Stop::Diverging || has_stalled_at_separation {
        return Ok(all_columns.filter(|&j| sizes[j] >= 0.5 * largest).collect());
    } else if stop != Stop::Converged {
        return Ok(Vec::new());
    }
    let tolerance = TEST_TIGHTENING * stopping.tolerance.min(LOOSEST_TEST_TOLERANCE);
    let columns = resume(StoppingRule { tolerance, ..stopping })?.columns;
    let later = problem.largest_natural_parameters(&columns, &problem.score(&family, &columns));
    Ok(all_columns
        .filter(|&j| later[j] >= (DIVERGENT_GROWTH * sizes[j]).max(0.5 * SATURATED))
        .collect())
}

/// Warns of the rows with infinite scores, and marks the fit as diverging if that is all rows or if any
/// `columns` diverge.
pub(super) fn warn_of_divergence(
    problem: &Problem<'_>,
    scored: &ScoredRows,
    columns: Vec<usize>,
    report: &mut Report,
) {
    let remedies = || [Remedy::increase("ridge")];
    let rows = rows_with_status(RowStatus::Infinite, problem.tiles, scored);
    if !scored.statuses.contains(&RowStatus::Scored) {
        let detail = "the subspace separates every row, so the likelihood has no finite maximum";
        mark_diverging(report, Place::Whole, detail, remedies());
    } else if !rows.is_empty() {
        let detail = format!(
            "{} row(s) have no finite scores, so their scores are left blank. Their \
                likelihood is counted at its supremum",
            rows.len()
        );
        report.warn_with_remedies(
            WarningKind::NoFiniteOptimum,
            Place::rows(rows),
            detail,
            remedies(),
        );
    }
    if !columns.is_empty() {
        let detail = "the natural parameters diverge to infinity, and the subspace with them, so the \
                      likelihood has no finite maximum";
        mark_diverging(report, Place::columns(columns), detail, remedies());
    }
}
