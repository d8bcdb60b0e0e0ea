//! The starts and the tolerance of a fit, where they are left open.

use super::solver::StartPlan;
use crate::core::{Auto, Guess};

/// The settings `starts` and `tolerance`.
#[derive(Clone, Copy)]
pub(super) struct OpenSettings {
    pub starts: Auto<usize>,
    pub tolerance: Auto<f64>,
}

pub(super) const STARTS: usize = 8;

/// On real counts and ratings this left the subspace within about a degree of the optimum's, where 1e-6 left up to eight.
const LARGE_TOLERANCE: f64 = 1e-7;

impl OpenSettings {
    /// The starts and the tolerance on a table that `is_large` and sparse, or not, given the estimator's `usual` tolerance.
    pub(super) fn resolve(self, is_large: bool, usual: f64) -> (StartPlan, f64) {
        let (starts, tolerance) = if is_large { (1, LARGE_TOLERANCE) } else { (STARTS, usual) };
        (StartPlan::of(self.starts, starts), self.tolerance.0.unwrap_or(tolerance))
    }

    /// Those that depart from the usual.
    pub(super) fn guesses(self, is_large: bool) -> Vec<Guess> {
        let reason = "the table is large and sparse";
        let guesses = [
            self.starts.0.is_none().then(|| Guess::new("starts", 1, reason)),
            self.tolerance.0.is_none().then(|| Guess::new("tolerance", LARGE_TOLERANCE, reason)),
        ];
        if is_large { guesses.into_iter().flatten().collect() } else { Vec::new() }
    }

    /// The most starts that a fit may take.
    pub(super) fn most_starts(self) -> usize {
        self.starts.0.unwrap_or(STARTS)
    }
}
