//! The stopping criteria and the result of the optimisation from one start.

use crate::core::Stop;

/// The tolerance and the iteration limit of one start.
#[derive(Clone, Copy)]
pub(crate) struct StoppingRule {
    /// The solver has converged when a Newton step would lower the objective by at most this fraction.
    pub tolerance: f64,
    pub max_iterations: usize,
}

/// How the descent from one start ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Termination {
    pub objective: f64,
    pub stop: Stop,
    pub iterations: usize,
    /// The last value of the convergence criterion, which is compared with the tolerance.
    pub change: f64,
    /// How far the objective fell from its value at the starting columns.
    pub decrease: f64,
}
