//! Multistart optimisation: run a local solver from several starts, and keep the best result.
//!
//! A [`Multistart`] collects the runs, and its [`SelectionRule`] says which is best and which agree
//! with it. The number that agree is the evidence that the minimum is global, and goes into the report.
//!
//! Work can be saved in three ways. [`Multistart::run_until`] stops once there is enough evidence.
//! [`Multistart::refine_lowest`] screens rough runs, and continues only the most promising.
//! [`all_starts_agree`] screens the later starts on a subsample of the rows.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::core::{Context, Error, ErrorKind, Report, Result};

/// The result of a local solver from one start.
pub(crate) trait LocalMinimum {
    /// The value that the solver minimises.
    fn objective(&self) -> f64;

    /// Whether the solver met its convergence criterion.
    fn has_converged(&self) -> bool;

    /// Whether the solution is of no use however low its objective, like a mixture with a collapsed
    /// component. Such a run is chosen only if every run is degenerate.
    fn is_degenerate(&self) -> bool {
        false
    }
}

/// The outcome of comparing runs, as positions in their list.
pub(crate) struct Selection {
    pub best: usize,
    /// The runs that reached the same minimum as the best, in order, with the best among them.
    pub agreeing: Vec<usize>,
}

/// A way to choose among runs. Nearly every estimator uses [`LowestObjective`].
pub(crate) trait SelectionRule<T> {
    /// Compares the `runs`, of which there is at least one.
    fn select(&self, runs: &[T]) -> Selection;
}

/// Which run to keep of those that agree on the minimum.
#[derive(Clone, Copy)]
pub(crate) enum TieBreak {
    /// The one with the lowest objective, whether or not it converged.
    Lowest,
    /// The lowest that converged, or the lowest if none did.
    LowestConverged,
    /// The earliest that converged, or the earliest if none did, so that rounding does not choose.
    /// Only runs within this fraction of the margin take part.
    EarliestConverged { margin_fraction: f64 },
}

/// Selects by the objective. Runs agree if they end within a margin of the lowest.
pub(crate) struct LowestObjective<M> {
    /// Gives the margin from the run with the lowest objective.
    pub margin: M,
    pub tie_break: TieBreak,
}

impl<T: LocalMinimum, M: Fn(&T) -> f64> SelectionRule<T> for LowestObjective<M> {
    /// Finds the runs whose objective is within the margin of the lowest, and chooses among them by
    /// the tie-break. Degenerate runs are ignored unless all runs are degenerate.
    fn select(&self, runs: &[T]) -> Selection {
        let mut ranked = rank_by_objective(runs);
        if !runs.iter().all(T::is_degenerate) {
            ranked.retain(|&i| !runs[i].is_degenerate());
        }
        let lowest = ranked[0];
        let margin = (self.margin)(&runs[lowest]);
        let within = |margin: f64| -> Vec<usize> {
            let limit = runs[lowest].objective() + margin;
            ranked
                .iter()
                .copied()
                .filter(|&i| i == lowest || runs[i].objective() <= limit)
                .collect()
        };
        let first_converged = |candidates: &[usize]| {
            candidates.iter().copied().find(|&i| runs[i].has_converged()).unwrap_or(candidates[0])
        };
        let mut agreeing = within(margin);
        let best = match self.tie_break {
            TieBreak::Lowest => lowest,
            TieBreak::LowestConverged => first_converged(&agreeing),
            TieBreak::EarliestConverged { margin_fraction } => {
                let mut tied = within(margin_fraction * margin);
                tied.sort_unstable();
                first_converged(&tied)
            }
        };
        agreeing.sort_unstable();
        Selection { best, agreeing }
    }
}

/// The positions of the runs in ascending order of objective. Equal runs keep their order, and NaN comes last.
fn rank_by_objective<T: LocalMinimum>(runs: &[T]) -> Vec<usize> {
    // `min` replaces a NaN, of either sign, by its other argument.
    let objective = |i: usize| runs[i].objective().min(f64::INFINITY);
    let mut order: Vec<usize> = (0..runs.len()).collect();
    order.sort_by(|&a, &b| objective(a).total_cmp(&objective(b)));
    order
}

/// The runs of a multistart search so far.
pub(crate) struct Multistart<T, R> {
    rule: R,
    runs: Vec<T>,
    skips_numerical_failures: bool,
    /// The errors of the starts that were skipped.
    failures: Vec<Error>,
}

impl<T, R: SelectionRule<T>> Multistart<T, R> {
    /// A search with no runs yet, which fails as soon as one start does.
    pub(crate) fn new(rule: R) -> Self {
        Self { rule, runs: Vec::new(), skips_numerical_failures: false, failures: Vec::new() }
    }

    /// Lets the search go on when a start fails with a numerical error, such as an overflow. Such
    /// errors then fail the search only if no start succeeds.
    pub(crate) fn skipping_numerical_failures(self) -> Self {
        Self { skips_numerical_failures: true, ..self }
    }

    /// Adds the results of more starts. Pass a lazy iterator to run them one by one, or the output
    /// of [`Context::map`] to run them in parallel.
    pub(crate) fn extend(&mut self, results: impl IntoIterator<Item = Result<T>>) -> Result<()> {
        for result in results {
            match result {
                Ok(run) => self.runs.push(run),
                Err(error)
                    if self.skips_numerical_failures && error.kind() == ErrorKind::Numerical =>
                {
                    self.failures.push(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Runs the `starts` one by one until `is_enough` holds. `solve` is given the best run so far,
    /// so that it can end early when it enters that run's basin of attraction.
    pub(crate) fn run_until(
        &mut self,
        starts: Range<usize>,
        mut solve: impl FnMut(usize, Option<&T>) -> Result<T>,
        is_enough: impl Fn(&Self) -> bool,
    ) -> Result<()> {
        for start in starts {
            let result = solve(start, self.best());
            self.extend([result])?;
            if is_enough(self) {
                break;
            }
        }
        Ok(())
    }

    /// The runs that did not fail, in the order of their starts.
    pub(crate) fn runs(&self) -> &[T] {
        &self.runs
    }

    /// The number of starts so far, including those that failed.
    pub(crate) fn starts_tried(&self) -> usize {
        self.runs.len() + self.failures.len()
    }

    /// The best run so far.
    pub(crate) fn best(&self) -> Option<&T> {
        self.selection().map(|selection| &self.runs[selection.best])
    }

    /// The number of runs that reached the best minimum, including the best run.
    pub(crate) fn starts_agreeing(&self) -> usize {
        self.selection().map_or(0, |selection| selection.agreeing.len())
    }

    /// Applies the rule to the runs so far, if there are any.
    fn selection(&self) -> Option<Selection> {
        (!self.runs.is_empty()).then(|| self.rule.select(&self.runs))
    }

    /// Ends the search, and returns the best run with those that agree with it. If no start
    /// succeeded, it returns the last start's error.
    pub(crate) fn finish(mut self) -> Result<BestRun<T>> {
        let starts_tried = self.starts_tried();
        let Some(selection) = self.selection() else {
            return Err(self
                .failures
                .pop()
                .unwrap_or_else(|| Error::numerical("no start was run")));
        };
        let mut agreeing = Vec::new();
        for (position, run) in self.runs.into_iter().enumerate() {
            if selection.agreeing.contains(&position) {
                agreeing.push(run);
            }
        }
        let run = agreeing.remove(selection.agreeing.partition_point(|&i| i < selection.best));
        Ok(BestRun {
            run,
            other_agreeing_runs: agreeing,
            starts_tried,
            starts_agreeing: selection.agreeing.len(),
            screening_rows: None,
        })
    }
}

impl<T: LocalMinimum, R> Multistart<T, R> {
    /// Replaces each of the `count` runs with the lowest objectives by its continuation under `refine`.
    pub(crate) fn refine_lowest(
        &mut self,
        count: usize,
        mut refine: impl FnMut(&T) -> Result<T>,
    ) -> Result<()> {
        for position in rank_by_objective(&self.runs).into_iter().take(count) {
            self.runs[position] = refine(&self.runs[position])?;
        }
        Ok(())
    }
}

/// The best run of a multistart search, with the evidence that its minimum is global.
pub(crate) struct BestRun<T> {
    pub run: T,
    /// The other runs that reached the same objective, in the order of their starts. If their
    /// solutions differ from the best one, the model is not identified.
    pub other_agreeing_runs: Vec<T>,
    pub starts_tried: usize,
    /// The number of starts that reached the best minimum, including the best run.
    pub starts_agreeing: usize,
    /// The size of the subsample on which the later starts were screened, if they were.
    pub screening_rows: Option<usize>,
}

impl<T> BestRun<T> {
    /// The result when only the first of `starts` starts was run on all the data, because all the
    /// others reached its minimum on a subsample of `screening_rows` rows.
    pub(crate) fn confirmed_on_subsample(run: T, starts: usize, screening_rows: usize) -> Self {
        Self {
            run,
            other_agreeing_runs: Vec::new(),
            starts_tried: starts,
            starts_agreeing: starts,
            screening_rows: Some(screening_rows),
        }
    }

    /// Writes the counts of starts into the `report`.
    pub(crate) fn record_starts(&self, report: &mut Report) {
        report.starts = self.starts_tried;
        report.starts_agreeing = self.starts_agreeing;
        if let Some(rows) = self.screening_rows {
            report.record("screening_rows", rows as f64);
        }
    }
}

/// Whether `agrees` holds for every one of the `starts`, which run on several threads if
/// `in_parallel`. Starts that have not begun are skipped once one disagrees or fails.
pub(crate) fn all_starts_agree(
    starts: Range<usize>,
    in_parallel: bool,
    context: &Context,
    agrees: impl Fn(usize) -> Result<bool> + Sync,
) -> Result<bool> {
    let is_unanimous = AtomicBool::new(true);
    let results = context.map_if(in_parallel, starts, |start| {
        if !is_unanimous.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let result = agrees(start);
        is_unanimous.fetch_and(matches!(result, Ok(true)), Ordering::Relaxed);
        result
    });
    results.into_iter().collect::<Result<Vec<bool>>>()?;
    Ok(is_unanimous.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Run {
        Converged(f64),
        Stalled(f64),
        Degenerate(f64),
    }
    use Run::{Converged, Degenerate, Stalled};

    impl LocalMinimum for Run {
        fn objective(&self) -> f64 {
            let (Converged(objective) | Stalled(objective) | Degenerate(objective)) = *self;
            objective
        }

        fn has_converged(&self) -> bool {
            !matches!(self, Stalled(_))
        }

        fn is_degenerate(&self) -> bool {
            matches!(self, Degenerate(_))
        }
    }

    /// A search in which objectives within 1 of the lowest agree.
    fn search(tie_break: TieBreak) -> Multistart<Run, impl SelectionRule<Run>> {
        Multistart::new(LowestObjective { margin: |_: &Run| 1.0, tie_break })
    }

    fn best_of(runs: &[Run], tie_break: TieBreak) -> BestRun<Run> {
        let mut search = search(tie_break);
        search.extend(runs.iter().copied().map(Ok)).unwrap();
        search.finish().unwrap()
    }

    #[test]
    fn each_tie_break_chooses_its_own_run_among_those_that_agree() {
        let runs = [Converged(5.0), Converged(0.9), Converged(0.4), Stalled(0.0), Converged(0.2)];
        for (tie_break, expected) in [
            (TieBreak::Lowest, Stalled(0.0)),
            (TieBreak::LowestConverged, Converged(0.2)),
            (TieBreak::EarliestConverged { margin_fraction: 1.0 }, Converged(0.9)),
            (TieBreak::EarliestConverged { margin_fraction: 0.5 }, Converged(0.4)),
        ] {
            let best = best_of(&runs, tie_break);
            assert_eq!(best.run, expected);
            assert_eq!((best.starts_tried, best.starts_agreeing), (5, 4));
            let others: Vec<Run> =
                runs[1..].iter().copied().filter(|&run| run != expected).collect();
            assert_eq!(best.other_agreeing_runs, others);
        }
    }

    #[test]
    fn a_degenerate_or_undefined_run_is_a_last_resort() {
        let best =
            best_of(&[Degenerate(-9.0), Converged(-f64::NAN), Stalled(3.0)], TieBreak::Lowest);
        assert_eq!((best.run, best.starts_agreeing), (Stalled(3.0), 1));
        assert_eq!(
            best_of(&[Degenerate(2.0), Degenerate(0.0)], TieBreak::Lowest).run,
            Degenerate(0.0)
        );
        assert_eq!(best_of(&[Stalled(f64::NAN)], TieBreak::LowestConverged).starts_agreeing, 1);
    }

    #[test]
    fn only_numerical_failures_are_skipped_and_only_on_request() {
        let overflow = || Err(Error::numerical("overflow"));
        assert!(search(TieBreak::Lowest).extend([overflow()]).is_err());

        let tolerant = || search(TieBreak::Lowest).skipping_numerical_failures();
        assert!(tolerant().extend([Err(Error::data("empty"))]).is_err());
        let mut one_failed = tolerant();
        one_failed.extend([overflow(), Ok(Converged(1.0))]).unwrap();
        assert_eq!(one_failed.finish().unwrap().starts_tried, 2);
        let mut all_failed = tolerant();
        all_failed.extend([overflow()]).unwrap();
        assert_eq!(all_failed.finish().err().unwrap().kind(), ErrorKind::Numerical);
    }

    #[test]
    fn a_sequential_search_sees_the_best_run_and_stops_when_it_has_enough() {
        let objectives = [7.0, 3.0, 9.0, 3.5, 0.0];
        let mut seen = Vec::new();
        let mut search = search(TieBreak::Lowest);
        let solve = |start: usize, best: Option<&Run>| {
            seen.push(best.map(Run::objective));
            Ok(Converged(objectives[start]))
        };
        search.run_until(0..5, solve, |search| search.starts_agreeing() == 2).unwrap();
        assert_eq!(seen, [None, Some(7.0), Some(3.0), Some(3.0)]);
    }

    #[test]
    fn screening_refines_only_the_lowest_runs() {
        let mut search = search(TieBreak::Lowest);
        search.extend([5.0, 9.0, 4.0].map(|objective| Ok(Stalled(objective)))).unwrap();
        search.refine_lowest(2, |run| Ok(Converged(run.objective() - 1.0))).unwrap();
        assert_eq!(search.runs(), [Converged(4.0), Stalled(9.0), Converged(3.0)]);
    }

    #[test]
    fn one_dissenting_start_ends_the_screening() {
        let context = Context::default();
        assert!(all_starts_agree(0..4, true, &context, |_| Ok(true)).unwrap());
        let dissent_then_fail =
            |start| if start < 2 { Ok(start == 0) } else { Err(Error::numerical("not reached")) };
        assert!(!all_starts_agree(0..4, false, &context, dissent_then_fail).unwrap());
        assert!(all_starts_agree(2..4, false, &context, dissent_then_fail).is_err());
    }
}
