//! How many starts a fit runs and how closely it converges, given its settings.

use super::stopping::StoppingRule;
use crate::core::{Auto, Guess};

/// The number of starts of `wlra`, `logistic` and `poisson` under `starts=auto`.
pub(crate) const DEFAULT_STARTS: usize = 8;

/// The tolerance on a large sparse table. On real counts and ratings it left the subspace within about a
/// degree of the optimum's, where 1e-6 left up to eight.
const LARGE_TABLE_TOLERANCE: f64 = 1e-7;

/// Which starts a fit runs.
#[derive(Clone, Copy)]
pub(crate) struct StartPlan {
    pub count: usize,
    /// The number of the first start. Start 0 is the spectral one, so 1 makes them all random.
    pub first: usize,
    /// Whether the later starts may be cut short once they are seen to agree with the first.
    pub screens_starts: bool,
    /// Whether more starts are run while only one has reached the best objective.
    pub may_extend: bool,
}

impl StartPlan {
    /// The spectral start alone.
    pub(crate) const SINGLE: Self =
        Self { count: 1, first: 0, screens_starts: false, may_extend: false };

    /// Plans the starts for this `setting`. A number gives that many starts, each run to convergence.
    /// `auto` gives `default_count` starts, which may be cut short once they agree with the first.
    pub(crate) fn new(setting: Auto<usize>, default_count: usize) -> Self {
        let count = setting.0.unwrap_or(default_count);
        Self { count, screens_starts: setting.0.is_none(), ..Self::SINGLE }
    }
}

/// The starts of a fit, and when each of them stops.
#[derive(Clone, Copy)]
pub(crate) struct SearchPlan {
    pub starts: StartPlan,
    pub stopping: StoppingRule,
}

/// The search settings of an estimator that has both solvers. Their defaults are cheaper on a large sparse table.
#[derive(Clone, Copy)]
pub(crate) struct SearchSettings {
    pub starts: Auto<usize>,
    pub tolerance: Auto<f64>,
    pub max_iterations: usize,
    /// Whether the table is large and goes to the sparse solver.
    pub is_large_table: bool,
}

impl SearchSettings {
    /// Replaces each `auto` by its value. `default_tolerance` is the estimator's own, for a table that is not large.
    pub(crate) fn resolve(self, default_tolerance: f64) -> SearchPlan {
        let count = if self.is_large_table { 1 } else { DEFAULT_STARTS };
        let tolerance = if self.is_large_table { LARGE_TABLE_TOLERANCE } else { default_tolerance };
        let tolerance = self.tolerance.0.unwrap_or(tolerance);
        SearchPlan {
            starts: StartPlan::new(self.starts, count),
            stopping: StoppingRule { tolerance, max_iterations: self.max_iterations },
        }
    }

    /// Lists the defaults that were changed because the table is large.
    pub(crate) fn guesses(self) -> Vec<Guess> {
        let reason = "the table is large and sparse";
        let mut guesses = Vec::new();
        if self.is_large_table && self.starts.0.is_none() {
            guesses.push(Guess::new("starts", 1, reason));
        }
        if self.is_large_table && self.tolerance.0.is_none() {
            guesses.push(Guess::new("tolerance", LARGE_TABLE_TOLERANCE, reason));
        }
        guesses
    }
}
