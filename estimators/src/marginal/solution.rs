//! The stopping criteria and the result of the optimisation.
//!
//! The latent is integrated out by quadrature. The *quadrature error* is the mean absolute change in a
//! row's log-likelihood when the rule is replaced by a finer one, or for randomised Sobol nodes the mean
//! Monte Carlo error. The *distance* to the optimum is √n times the largest entry of the preconditioned
//! gradient for n rows, which is in units of standard errors. A *pilot fit* is a cheap one that only serves
//! to choose a setting or a start.

use super::latent::Grid;
use crate::core::Stop;
use crate::numerics::multistart::LocalMinimum;

/// The target for the quadrature error of a final fit.
pub(super) const ACCURACY: f64 = 1e-5;

/// A fit whose quadrature error is above this gets a warning.
pub(super) const MAX_QUADRATURE_ERROR: f64 = 10.0 * ACCURACY;

/// The target for the quadrature error in pilot fits, and while the parameters are still far from their
/// optimum.
pub(super) const COARSE_ACCURACY: f64 = 0.03;

/// A search that rounding has stopped still counts as converged within this many standard errors of its optimum.
pub(super) const MAX_CONVERGED_DISTANCE: f64 = 0.1;

/// The distance at which a pilot fit stops. Under a quadratic approximation it then lacks at most 0.1²/2 =
/// 0.005 of log-likelihood for each parameter.
const PILOT_TOLERANCE: f64 = 0.1;

/// The iteration limit of a pilot fit. One that needs more is moving slowly along a direction that the data
/// does not determine.
const PILOT_ITERATIONS: usize = 60;

/// The stopping criteria of a search.
#[derive(Clone, Copy)]
pub(super) struct Criteria {
    /// The distance from the optimum that is near enough, in standard errors.
    pub tolerance: f64,
    /// The mean quadrature error in a row's log-likelihood that is small enough.
    pub accuracy: f64,
    pub max_iterations: usize,
    pub max_nodes: usize,
    /// The search ends as diverging once the slopes of an item or a count have a norm above this.
    pub max_slope: f64,
    /// Whether this is a pilot fit, which keeps its first tolerance and does not refine its Sobol nodes.
    pub is_pilot: bool,
}

impl Criteria {
    /// The criteria of a final fit, with the target [`ACCURACY`] and no bound on the slopes.
    pub(super) fn new(tolerance: f64, max_iterations: usize, max_nodes: usize) -> Self {
        Self {
            tolerance,
            accuracy: ACCURACY,
            max_iterations,
            max_nodes,
            max_slope: f64::INFINITY,
            is_pilot: false,
        }
    }

    /// The criteria of a pilot fit, which is a cheap preliminary fit. The tolerance becomes
    /// [`PILOT_TOLERANCE`], the quadrature's accuracy becomes [`COARSE_ACCURACY`], the iterations
    /// are capped at [`PILOT_ITERATIONS`], and `is_pilot` is set.
    pub(super) fn for_pilot(self) -> Self {
        Self {
            tolerance: PILOT_TOLERANCE,
            accuracy: COARSE_ACCURACY,
            max_iterations: self.max_iterations.min(PILOT_ITERATIONS),
            is_pilot: true,
            ..self
        }
    }
}

/// The state of a search, and in the end its result.
pub(super) struct Solution {
    pub point: Vec<f64>,
    pub iterations: usize,
    pub stop: Stop,
    /// The estimated distance to the optimum, in standard errors.
    pub distance: f64,
    /// The distance below which the search has converged.
    pub tolerance: f64,
    /// The mean error in a row's log-likelihood.
    pub quadrature_error: f64,
    /// The log-likelihood of all rows, on a finer rule than that of the search, or on an independent set of
    /// Sobol nodes.
    pub log_likelihood: f64,
    /// What the prior on the slopes adds to the objective.
    pub penalty: f64,
    /// The grid that resolves the latent, if its rank and kind allow one.
    pub grid: Option<Grid>,
    /// The mean number of nodes of a row under adaptive quadrature. `None` on a grid.
    pub nodes_per_row: Option<f64>,
    /// The Monte Carlo errors, if the quadrature used randomised Sobol nodes.
    pub monte_carlo_error: Option<MonteCarloError>,
    /// For each independent axis, the log-likelihood that its density gains over the normal one.
    pub axis_gains: Vec<f64>,
    /// The effective number of parameters of the densities of independent axes.
    pub latent_degrees_of_freedom: Option<f64>,
}

/// The errors that randomised Sobol quadrature leaves in a fit.
#[derive(Clone, Copy)]
pub(super) struct MonteCarloError {
    /// The root mean square error of the slopes, in units of their standard errors.
    pub slopes: f64,
    /// The target for `slopes`.
    pub target: f64,
    /// The standard deviation of the log-likelihood.
    pub log_likelihood: f64,
}

impl Solution {
    /// A search that is about to start at `point`, after so many `iterations` of earlier stages.
    pub(super) fn starting_at(point: Vec<f64>, iterations: usize) -> Self {
        Self {
            point,
            iterations,
            stop: Stop::IterationLimit,
            distance: f64::INFINITY,
            tolerance: 0.0,
            quadrature_error: f64::INFINITY,
            log_likelihood: f64::NEG_INFINITY,
            penalty: 0.0,
            grid: None,
            nodes_per_row: None,
            monte_carlo_error: None,
            axis_gains: Vec::new(),
            latent_degrees_of_freedom: None,
        }
    }
}

impl LocalMinimum for Solution {
    fn objective(&self) -> f64 {
        self.penalty - self.log_likelihood
    }

    fn has_converged(&self) -> bool {
        self.stop.is_ok()
    }
}
