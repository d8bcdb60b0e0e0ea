//! The choice among the results of several starts.

use super::columns::ColumnParameters;
use super::stopping::Termination;
use crate::compare::subspace_error;
use crate::core::{ErrorKind, Place, Report, Result, WarningKind};

/// The result of one start, with whatever else the method learned.
pub(crate) struct Run<T = ()> {
    pub columns: ColumnParameters,
    pub termination: Termination,
    /// RidgeChoice only if every start is.
    pub is_degenerate: bool,
    pub extra: T,
}

impl Run {
    pub(crate) fn new(columns: ColumnParameters, termination: Termination) -> Self {
        Self { columns, termination, is_degenerate: false, extra: () }
    }
}

/// The best of several starts.
pub(crate) struct BestStart<T = ()> {
    pub run: Run<T>,
    starts: usize,
    agreeing: usize,
    /// Whether another start converged to the same objective at another subspace.
    is_tied: bool,
    /// The rows that the other starts were run on, if not on all.
    sampled: Option<usize>,
}

/// Starts whose objectives differ by less than this share have found the same minimum.
pub(crate) const SAME_MINIMUM: f64 = 1e-6;

/// Converged objectives that agree to this share of the margin of agreement are equal.
const TIE: f64 = 1e-3;

/// Subspaces further apart than this are different answers.
const APART: f64 = 0.05;

impl<T> BestStart<T> {
    /// The `first` of so many `starts`, whose minimum all the others found on a sample of so many `rows`.
    pub(crate) fn confirmed(first: Run<T>, starts: usize, rows: usize) -> Self {
        Self { run: first, starts, agreeing: starts, is_tied: false, sampled: Some(rows) }
    }

    /// Starts within `margin(objective)` of the best objective agree with it.
    pub(crate) fn among(results: Vec<Result<Run<T>>>, margin: impl Fn(f64) -> f64) -> Result<Self> {
        let count = results.len();
        let mut candidates = Vec::new();
        let mut failure = None;
        for result in results {
            match result {
                Ok(candidate) => candidates.push(candidate),
                Err(error) if error.kind() == ErrorKind::Numerical => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        if let (true, Some(error)) = (candidates.is_empty(), failure) {
            return Err(error);
        }
        if !candidates.iter().all(|candidate| candidate.is_degenerate) {
            candidates.retain(|candidate| !candidate.is_degenerate);
        }
        let least =
            candidates.iter().map(|c| c.termination.objective).fold(f64::INFINITY, f64::min);
        candidates.retain(|candidate| candidate.termination.objective <= least + margin(least));
        let agreeing = candidates.len();

        // Of equals the earliest that converged is kept, so that rounding does not choose.
        candidates
            .retain(|candidate| candidate.termination.objective <= least + TIE * margin(least));
        let candidate = candidates
            .remove(candidates.iter().position(|c| c.termination.stop.is_ok()).unwrap_or(0));
        let is_tied =
            candidates.iter().filter(|other| other.termination.stop.is_ok()).any(|other| {
                subspace_error(other.columns.loadings.as_ref(), candidate.columns.loadings.as_ref())
                    .is_ok_and(|error| error > APART)
            });
        Ok(Self { run: candidate, starts: count, agreeing, is_tied, sampled: None })
    }

    /// The report of the best start, at `objective` in the data's units.
    pub(crate) fn report(&self, objective: f64, tolerance: f64) -> Report {
        let Termination { stop, iterations, change, .. } = self.run.termination;
        let mut report =
            Report::new(objective, stop, iterations).with_last_change(change, tolerance);
        (report.starts, report.starts_agreeing) = (self.starts, self.agreeing);
        self.sampled.iter().for_each(|&rows| report.record("screening_rows", rows as f64));
        if stop.is_ok() && self.starts > 2 && self.agreeing == 1 {
            let detail = format!(
                "only 1 of {} starts reached the best objective, so a better fit may exist; raise `starts`",
                self.starts
            );
            report.warn(WarningKind::LocalMinima, Place::Whole, detail);
        }
        if stop.is_ok() && self.is_tied {
            let detail =
                "two starts fit equally well with different subspaces, so the answer is not unique";
            report.warn(WarningKind::NotIdentified, Place::Whole, detail);
        }
        report
    }
}
