//! Where a search stands, and what it aims for.

use crate::core::Stop;

/// A rule is accurate when a better one moves a row's log-likelihood by less than this, on average.
pub(super) const ACCURACY: f64 = 1e-5;

/// A fit whose error is above this gets a warning.
pub(super) const TOLERABLE: f64 = 10.0 * ACCURACY;

/// The accuracy that will do while the parameters are still far from their optimum.
pub(super) const ROUGH_ACCURACY: f64 = 0.03;

/// Rounding may excuse a fit this many standard errors from its optimum. Further off, it has stalled.
pub(super) const LOOSEST: f64 = 0.1;

#[derive(Clone, Copy)]
pub(super) struct Aims {
    /// In standard errors.
    pub tolerance: f64,
    pub accuracy: f64,
    pub max_iterations: usize,
    pub max_nodes: usize,
    /// The search ends as diverging once an item or a count has slopes longer than this.
    pub steepest: f64,
    /// Whether the fit only serves to choose a setting, so that rough nodes will do to the end.
    pub is_pilot: bool,
}

/// A pilot this many standard errors from its optimum lacks about 0.002 of log-likelihood for each parameter.
const PILOT_TOLERANCE: f64 = 0.1;

/// A pilot that takes longer than this is creeping along a direction that the data does not determine.
const PILOT_ITERATIONS: usize = 60;

impl Aims {
    pub(super) fn new(tolerance: f64, max_iterations: usize, max_nodes: usize) -> Self {
        Self {
            tolerance,
            accuracy: ACCURACY,
            max_iterations,
            max_nodes,
            steepest: f64::INFINITY,
            is_pilot: false,
        }
    }

    pub(super) fn for_pilot(self) -> Self {
        Self {
            tolerance: PILOT_TOLERANCE,
            accuracy: ROUGH_ACCURACY,
            max_iterations: self.max_iterations.min(PILOT_ITERATIONS),
            is_pilot: true,
            ..self
        }
    }
}

pub(super) struct Solution {
    /// The coefficients, then the columns' own parameters, then the latent's.
    pub point: Vec<f64>,
    pub iterations: usize,
    pub stop: Stop,
    /// The estimated distance to the optimum in standard errors, and the distance that would do.
    pub distance: f64,
    pub tolerance: f64,
    /// The mean error in a row's log-likelihood.
    pub quadrature_error: f64,
    /// Taken on better nodes than those of the search.
    pub log_likelihood: f64,
    /// What the slopes' prior adds to the objective.
    pub penalty: f64,
    /// The mean number of nodes, where each row has its own.
    pub nodes_a_row: Option<f64>,
    /// Where those are random.
    pub noise: Option<Noise>,
    /// For each independent axis, the log-likelihood that its density gains over the normal.
    pub axis_gains: Vec<f64>,
    /// How many parameters a penalised latent amounts to, where that is known.
    pub latent_freedom: Option<f64>,
}

/// The errors that random nodes leave.
#[derive(Clone, Copy, Default)]
pub(super) struct Noise {
    /// In the slopes: the root mean square, in standard errors.
    pub of_estimates: f64,
    /// What that should be.
    pub aim: f64,
    /// The standard deviation of the log-likelihood.
    pub of_log_likelihood: f64,
}

impl Solution {
    pub(super) fn objective(&self) -> f64 {
        self.penalty - self.log_likelihood
    }

    pub(super) fn starting_at(point: Vec<f64>, iterations: usize) -> Self {
        let unknown = f64::INFINITY;
        Self {
            point,
            iterations,
            stop: Stop::IterationLimit,
            distance: unknown,
            tolerance: 0.0,
            quadrature_error: unknown,
            log_likelihood: -unknown,
            penalty: 0.0,
            nodes_a_row: None,
            noise: None,
            axis_gains: Vec::new(),
            latent_freedom: None,
        }
    }
}
