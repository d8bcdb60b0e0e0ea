//! Running the starts, each only as far as it can tell something new.
//!
//! The first runs on all the data. If a sample of the rows has the same minimum, and every other start finds it
//! there, that is the answer. Otherwise they all run on all the data, each until it is heading for the first's minimum.

use std::sync::atomic::{AtomicBool, Ordering};

use super::factors::{KnownMinimum, NEAR};
use super::problem::Problem;
use crate::core::Result;
use crate::low_rank::shared::{BestStart, ColumnParameters, Run, StartPlan, StoppingRule};
use crate::numerics::lanes::LANES;

/// A plan is extended to at most this many times its starts.
const MOST_ROUNDS: usize = 4;

/// What a descent on the sample aims at. One that needs longer shows that the sample is no guide.
pub(crate) const SCREENING: StoppingRule = StoppingRule { tolerance: 1e-7, max_iterations: 60 };

/// With fewer cells than this in all starts together, threads cost more than they save.
const LEAST_CELLS: usize = 1 << 15;

/// The sample has this many rows for each parameter of a column, and is a 32nd to a quarter of the data.
const ROWS_A_PARAMETER: usize = 100;
const LEAST_ROWS: usize = 512;

/// The sample stands for the data if its subspace is this near, and its objective and weights are within this share.
const ALIKE: f64 = 0.25;

type Screen<'a, T> = dyn Fn(&Problem<'_>, ColumnParameters, &Run<T>) -> Result<Run<T>> + Sync + 'a;

/// A fit's ways of starting and of descending.
pub(crate) struct Multistart<'a, T> {
    /// The columns that start number i begins at.
    pub start: &'a (dyn Fn(&Problem<'_>, usize) -> Result<ColumnParameters> + Sync),
    pub run: &'a (dyn Fn(&Problem<'_>, ColumnParameters) -> Result<Run<T>> + Sync),
    /// A rough run on the sample, which may take its scale from the first start's result.
    pub screen: &'a Screen<'a, T>,
    /// How far from this objective another is as good.
    pub margin: &'a (dyn Fn(f64) -> f64 + Sync),
    /// Whether a start that nears a minimum can only end there. Corners and the rows' own minima prevent that.
    pub is_smooth: bool,
}

impl<T: Send + Sync> Multistart<'_, T> {
    pub(crate) fn best(&self, problem: &Problem<'_>, plan: StartPlan) -> Result<BestStart<T>> {
        // Large data is shared out by rows instead, which keeps one start in memory at a time.
        let (tiles, count) = (problem.tiles, plan.count);
        let cells = count * tiles.len() * LANES * tiles.columns;
        let side_by_side = cells >= LEAST_CELLS && tiles.parts.len() < 8;
        let run = |problem: &Problem<'_>, index| (self.run)(problem, (self.start)(problem, index)?);
        let runs = |problem: &Problem<'_>, first: usize| {
            problem.context.map_if(side_by_side, first..count, |index| run(problem, index))
        };
        let conclude = |mut results: Vec<Result<Run<T>>>| {
            while plan.may_extend && results.len() < MOST_ROUNDS * count && self.is_lone(&results) {
                let further = results.len()..results.len() + count;
                results
                    .extend(problem.context.map_if(side_by_side, further, |at| run(problem, at)));
            }
            BestStart::among(results, self.margin)
        };
        let every = sampling_interval(problem);
        if !plan.screens_starts || !(self.is_smooth || every.is_some()) {
            return conclude(runs(problem, 0));
        }
        let first = run(problem, 0);
        let sound = first.as_ref().ok().filter(|first| is_sound(first));
        if let Some(rows) =
            sound.zip(every).and_then(|(it, every)| self.confirm(problem, every, it, count))
        {
            return Ok(BestStart::confirmed(first?, count, rows));
        }
        let known = sound.filter(|_| self.is_smooth).map(as_known);
        let mut results = runs(&Problem { known, ..*problem }, 1);
        results.insert(0, first);
        conclude(results)
    }

    /// Whether the best of the `results` has converged to an objective that no other has reached.
    fn is_lone(&self, results: &[Result<Run<T>>]) -> bool {
        let endings = || {
            results.iter().flatten().filter(|run| !run.is_degenerate).map(|run| &run.termination)
        };
        let Some(best) = endings().min_by(|a, b| a.objective.total_cmp(&b.objective)) else {
            return false;
        };
        let limit = best.objective + (self.margin)(best.objective);
        best.stop.is_ok()
            && endings().filter(|termination| termination.objective <= limit).count() == 1
    }

    /// The size of the sample of one tile in `every`, if each other start ends there where `first` does.
    fn confirm(
        &self,
        problem: &Problem<'_>,
        every: usize,
        first: &Run<T>,
        count: usize,
    ) -> Option<usize> {
        let (all, tiles) = (problem.tiles, &problem.tiles.sample(every));
        let is_like = |part: f64, whole: f64| (part - whole).abs() <= ALIKE * whole.abs();
        let mut weights = tiles.column_weights.iter().zip(&all.column_weights);
        weights.all(|(&part, &whole)| is_like(part, whole)).then_some(())?;

        let sample = Problem { tiles, ..*problem };
        let image = (self.screen)(&sample, first.columns.clone(), first).ok().filter(is_sound)?;
        let (objective, whole) = (image.termination.objective, first.termination.objective);
        // A log-likelihood can be near 0 by chance, but then its margin is wide.
        let is_same =
            is_like(objective, whole) || (objective - whole).abs() <= 5.0 * (self.margin)(whole);
        (is_same && image.columns.is_within(ALIKE, &first.columns)).then_some(())?;

        let sample = Problem { known: Some(as_known(&image)), ..sample };
        let agrees = |run: Run<T>| {
            (run.termination.objective - objective).abs() <= (self.margin)(objective)
                && run.columns.is_within(NEAR.0, &image.columns)
        };
        let is_unanimous = AtomicBool::new(true);
        problem.context.map(1..count, |index| {
            let run = || (self.screen)(&sample, (self.start)(&sample, index)?, first);
            if is_unanimous.load(Ordering::Relaxed) && !run().is_ok_and(agrees) {
                is_unanimous.store(false, Ordering::Relaxed);
            }
        });
        is_unanimous.into_inner().then_some(tiles.len() * LANES)
    }
}

/// One in how many tiles makes a sample, if the data is long enough for that to pay.
fn sampling_interval(problem: &Problem<'_>) -> Option<usize> {
    let rows = (ROWS_A_PARAMETER * problem.width()).max(LEAST_ROWS);
    Some((problem.tiles.len() * LANES / rows).min(32)).filter(|&every| every >= 4)
}

fn is_sound<T>(run: &Run<T>) -> bool {
    run.termination.stop.is_ok() && !run.is_degenerate
}

fn as_known<T>(run: &Run<T>) -> KnownMinimum<'_> {
    KnownMinimum { columns: &run.columns, objective: run.termination.objective }
}
