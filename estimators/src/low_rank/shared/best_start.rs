//! The selection of the best of several starts, and the warnings of local minima and of non-uniqueness.

use std::ops::Range;

use super::columns::ColumnParameters;
use super::search_plan::StartPlan;
use super::stopping::Termination;
use crate::compare::subspace_error;
use crate::core::{Place, Remedy, Report, Result, WarningKind};
use crate::numerics::multistart::{BestRun, LocalMinimum, LowestObjective, Multistart, TieBreak};

/// Starts whose objectives differ by less than this fraction have found the same minimum.
pub(crate) const SAME_MINIMUM: f64 = 1e-6;

/// Two runs agree if their objectives differ by at most a margin that the estimator sets. They tie if
/// the difference is at most this fraction of that margin.
const TIE_FRACTION: f64 = 1e-3;

/// Two solutions are different if the subspace error between them exceeds this.
const DISTINCT_SUBSPACES: f64 = 0.05;

/// A plan that may be extended runs at most this many times its number of starts.
const MAX_ROUNDS: usize = 4;

/// The result of one start.
pub(crate) struct Run<T = ()> {
    pub columns: ColumnParameters,
    pub termination: Termination,
    /// Whether the solution is of no use however low its objective. It is chosen only if every run is degenerate.
    pub is_degenerate: bool,
    /// Whatever else the solver learned.
    pub extra: T,
}

impl Run {
    pub(crate) fn new(columns: ColumnParameters, termination: Termination) -> Self {
        Self { columns, termination, is_degenerate: false, extra: () }
    }
}

impl<T> Run<T> {
    /// Whether the run converged to a solution that is not degenerate.
    pub(crate) fn has_succeeded(&self) -> bool {
        self.has_converged() && !self.is_degenerate
    }
}

impl<T> LocalMinimum for Run<T> {
    fn objective(&self) -> f64 {
        self.termination.objective
    }

    fn has_converged(&self) -> bool {
        self.termination.stop.is_ok()
    }

    fn is_degenerate(&self) -> bool {
        self.is_degenerate
    }
}

/// The best of several starts. Of the other runs it keeps only those that tie with it at a different subspace.
pub(crate) type BestStart<T = ()> = BestRun<Run<T>>;

/// Selects the run with the lowest objective from the `results` of a `plan`'s starts. Runs within
/// `margin(objective)` of that objective agree with it, and among ties the earliest converged run wins.
///
/// If `plan.may_extend` is set, `run_starts` is called for further rounds of starts, up to
/// [`MAX_ROUNDS`] in all, while the best run has succeeded and no other agrees with it. Of the other
/// runs, the result keeps those that converged and tie with the best at a different subspace.
pub(crate) fn select_best<T>(
    results: Vec<Result<Run<T>>>,
    plan: StartPlan,
    margin: impl Fn(f64) -> f64,
    run_starts: impl Fn(Range<usize>) -> Vec<Result<Run<T>>>,
) -> Result<BestStart<T>> {
    let rule = LowestObjective {
        margin: |run: &Run<T>| margin(run.objective()),
        tie_break: TieBreak::EarliestConverged { margin_fraction: TIE_FRACTION },
    };
    let mut search = Multistart::new(rule).skipping_numerical_failures();
    search.extend(results)?;
    while plan.may_extend
        && search.starts_tried() < MAX_ROUNDS * plan.count
        && search.starts_agreeing() == 1
        && search.best().is_some_and(Run::has_succeeded)
    {
        let tried = search.starts_tried();
        search.extend(run_starts(tried..tried + plan.count))?;
    }
    let mut best = search.finish()?;

    let lowest =
        best.other_agreeing_runs.iter().map(Run::objective).fold(best.run.objective(), f64::min);
    let loadings = best.run.columns.loadings.as_ref();
    best.other_agreeing_runs.retain(|other| {
        other.has_converged()
            && other.objective() <= lowest + TIE_FRACTION * margin(lowest)
            && subspace_error(other.columns.loadings.as_ref(), loadings)
                .is_ok_and(|error| error > DISTINCT_SUBSPACES)
    });
    Ok(best)
}

impl<T> BestStart<T> {
    /// Creates the report of the fit, whose `objective` is given in the data's units.
    ///
    /// If the best run converged, it warns of local minima where only one of three or more starts
    /// reached the best objective, and of non-uniqueness where another run ties at a different subspace.
    pub(crate) fn low_rank_report(&self, objective: f64, tolerance: f64) -> Report {
        let Termination { stop, iterations, change, .. } = self.run.termination;
        let mut report =
            Report::new(objective, stop, iterations).with_last_change(change, tolerance);
        self.record_starts(&mut report);
        if stop.is_ok() && self.starts_tried > 2 && self.starts_agreeing == 1 {
            let detail = format!(
                "only 1 of {} starts reached the best objective, so a better fit may exist",
                self.starts_tried
            );
            report.warn_with_remedies(
                WarningKind::LocalMinima,
                Place::Whole,
                detail,
                [Remedy::increase("starts")],
            );
        }
        if stop.is_ok() && !self.other_agreeing_runs.is_empty() {
            let detail =
                "two starts fit equally well with different subspaces, so the answer is not unique";
            report.warn(WarningKind::NotIdentified, Place::Whole, detail);
        }
        report
    }
}
