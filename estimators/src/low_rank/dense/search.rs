//! The multistart search of a dense fit, which can stop early the starts that would repeat a known
//! minimum.
//!
//! The first start runs on all the data. If a subsample of the rows has the same minimum, and every other
//! start finds it there, that is the answer. Otherwise the others run on all the data too, each until it
//! enters the first one's basin of attraction.

use std::ops::Range;

use super::factors::{BASIN_SUBSPACE_ERROR, KnownMinimum};
use super::problem::Problem;
use crate::core::Result;
use crate::low_rank::shared::{
    BestStart, ColumnParameters, Run, StartPlan, StoppingRule, select_best,
};
use crate::numerics::lanes::LANES;
use crate::numerics::multistart::all_starts_agree;

/// The stopping rule on the subsample. A descent that needs more iterations shows that the subsample is no guide.
pub(crate) const SCREENING: StoppingRule = StoppingRule { tolerance: 1e-7, max_iterations: 60 };

/// With fewer cells than this in all starts together, threads cost more than they save.
const MIN_PARALLEL_CELLS: usize = 1 << 15;

/// Data in this many parts is shared among the threads by rows, which keeps one start in memory at a time.
const PARTS_FOR_ROW_PARALLELISM: usize = 8;

/// The subsample has at least this many rows for each parameter of a column, and `MIN_SAMPLE_ROWS` in all.
const SAMPLE_ROWS_PER_PARAMETER: usize = 100;
const MIN_SAMPLE_ROWS: usize = 512;

/// The subsample takes one tile in an interval within these limits. A larger subsample would save too little.
const MIN_SAMPLING_INTERVAL: usize = 4;
const MAX_SAMPLING_INTERVAL: usize = 32;

/// The subsample is representative if its subspace error, and the relative errors of its objective and column
/// weights, are at most this.
const SAMPLE_TOLERANCE: f64 = 0.25;

/// A log-likelihood can be near 0 by chance, so the subsample's objective may instead be within this many
/// margins of agreement.
const SAMPLE_MARGINS: f64 = 5.0;

type ScreeningRun<'a, T> =
    dyn Fn(&Problem<'_>, ColumnParameters, &Run<T>) -> Result<Run<T>> + Sync + 'a;

/// An estimator's ways of starting and of descending, from which the search over its starts is made.
pub(crate) struct StartSearch<'a, T> {
    /// Gives the starting point with this number.
    pub start: &'a (dyn Fn(&Problem<'_>, usize) -> Result<ColumnParameters> + Sync),
    /// Descends from a starting point on all the data.
    pub run: &'a (dyn Fn(&Problem<'_>, ColumnParameters) -> Result<Run<T>> + Sync),
    /// Descends roughly on the subsample. It is given the first start's result, from which it may take its scale.
    pub screen: &'a ScreeningRun<'a, T>,
    /// Gives the distance from an objective within which another agrees with it.
    pub margin: &'a (dyn Fn(f64) -> f64 + Sync),
    /// Whether a start that nears a minimum can only end there. Kinks, and local minima within rows, prevent that.
    pub is_smooth: bool,
}

impl<T: Send + Sync> StartSearch<'_, T> {
    /// Runs the starts of the `plan`, and returns the one with the lowest objective. They are cut short
    /// as the module's header describes only if `plan.screens_starts` is set.
    pub(crate) fn best(&self, problem: &Problem<'_>, plan: StartPlan) -> Result<BestStart<T>> {
        let tiles = problem.tiles;
        let cells = plan.count * tiles.len() * LANES * tiles.columns;
        let in_parallel =
            cells >= MIN_PARALLEL_CELLS && tiles.parts.len() < PARTS_FOR_ROW_PARALLELISM;
        let run = |problem: &Problem<'_>, index| (self.run)(problem, (self.start)(problem, index)?);
        let run_all = |problem: &Problem<'_>, starts: Range<usize>| {
            problem.context.map_if(in_parallel, starts, |index| run(problem, index))
        };
        let select =
            |results| select_best(results, plan, self.margin, |starts| run_all(problem, starts));

        let interval = sampling_interval(problem);
        if !plan.screens_starts || !(self.is_smooth || interval.is_some()) {
            return select(run_all(problem, 0..plan.count));
        }
        let first = run(problem, 0);
        let successful = first.as_ref().ok().filter(|first| first.has_succeeded());
        if let Some(successful) = successful
            && let Some(interval) = interval
            && let Some(rows) = self.confirm_on_subsample(problem, interval, successful, plan.count)
        {
            return Ok(BestStart::confirmed_on_subsample(first?, plan.count, rows));
        }
        let known = successful.filter(|_| self.is_smooth).map(known_minimum);
        let mut results = run_all(&Problem { known, ..*problem }, 1..plan.count);
        results.insert(0, first);
        select(results)
    }

    /// Tests whether all `count` starts reach one minimum on a subsample of one tile (sixteen rows) in
    /// every `interval`. Returns the number of rows in the subsample if they do, and otherwise `None`.
    ///
    /// The test is this project's own heuristic. `first`, the result of start 0 on all the data, is
    /// refitted on the subsample. The subsample's column weights, objective and subspace must match
    /// those of all the data to within [`SAMPLE_TOLERANCE`]. Every other start must then end at the
    /// objective and the subspace of that refit.
    fn confirm_on_subsample(
        &self,
        problem: &Problem<'_>,
        interval: usize,
        first: &Run<T>,
        count: usize,
    ) -> Option<usize> {
        let tiles = &problem.tiles.sample(interval);
        let is_close =
            |estimate: f64, exact: f64| (estimate - exact).abs() <= SAMPLE_TOLERANCE * exact.abs();
        let mut weights = tiles.column_weights.iter().zip(&problem.tiles.column_weights);
        if !weights.all(|(&estimate, &exact)| is_close(estimate, exact)) {
            return None;
        }

        let sample = Problem { tiles, ..*problem };
        let reference =
            (self.screen)(&sample, first.columns.clone(), first).ok().filter(Run::has_succeeded)?;
        let objective = reference.termination.objective;
        let full_objective = first.termination.objective;
        let has_same_objective = is_close(objective, full_objective)
            || (objective - full_objective).abs() <= SAMPLE_MARGINS * (self.margin)(full_objective);
        if !has_same_objective || !reference.columns.is_within(SAMPLE_TOLERANCE, &first.columns) {
            return None;
        }

        let sample = Problem { known: Some(known_minimum(&reference)), ..sample };
        let is_unanimous = all_starts_agree(1..count, true, problem.context, |index| {
            let run = (self.screen)(&sample, (self.start)(&sample, index)?, first)?;
            Ok((run.termination.objective - objective).abs() <= (self.margin)(objective)
                && run.columns.is_within(BASIN_SUBSPACE_ERROR, &reference.columns))
        });
        // A start that fails on the subsample only means that all must run in full.
        is_unanimous.unwrap_or(false).then_some(tiles.len() * LANES)
    }
}

/// Returns the largest m, up to [`MAX_SAMPLING_INTERVAL`], at which one tile in m gives the rows that
/// [`SAMPLE_ROWS_PER_PARAMETER`] asks for. Returns `None` if m is below [`MIN_SAMPLING_INTERVAL`], where
/// a subsample would save too little.
fn sampling_interval(problem: &Problem<'_>) -> Option<usize> {
    let rows = (SAMPLE_ROWS_PER_PARAMETER * problem.width()).max(MIN_SAMPLE_ROWS);
    let interval = (problem.tiles.len() * LANES / rows).min(MAX_SAMPLING_INTERVAL);
    (interval >= MIN_SAMPLING_INTERVAL).then_some(interval)
}

/// Returns the minimum at which `run` ended, for later starts to recognise.
fn known_minimum<T>(run: &Run<T>) -> KnownMinimum<'_> {
    KnownMinimum { columns: &run.columns, objective: run.termination.objective }
}
