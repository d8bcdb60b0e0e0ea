//! What the driver needs from a way of integrating the latent out.

use faer::Mat;

use crate::core::{Error, Result};
use crate::marginal::preconditioner::{Information, Preconditioner};
use crate::marginal::solution::Solution;

/// An approximation to the integrals over the latent in one problem, which can check and refine itself.
///
/// An approximation that has nothing to refine only has to record its log-likelihood and finish.
pub(crate) trait Quadrature {
    /// Chooses the first nodes for the start `solution`, and sets its tolerance. Returns whether the quadrature suits the problem.
    fn prepare(&mut self, solution: &mut Solution) -> Result<bool>;

    /// The objective and its gradient at `point`, or `None` if they are not finite.
    fn evaluate(&self, point: Vec<f64>) -> Option<Iterate>;

    /// How well that gradient agrees with that objective on the current nodes.
    fn exactness(&self) -> Exactness;

    /// An approximation of the objective's Hessian at `iterate`.
    fn preconditioner(&self, iterate: &Iterate) -> Result<Preconditioner>;

    /// Checks the nodes at the minimum `solution`, where the last `preconditioner` was made, and
    /// improves them if need be. Records the log-likelihood and its errors in the solution.
    fn refine(
        &mut self,
        solution: &mut Solution,
        preconditioner: &Preconditioner,
    ) -> Result<Refinement>;
}

/// A point with its objective and gradient.
pub(crate) struct Iterate {
    pub point: Vec<f64>,
    pub objective: f64,
    pub gradient: Vec<f64>,
    /// The mean over the rows of the posterior second moments of (1, u), if the quadrature computes it.
    pub posterior_moments: Option<Mat<f64>>,
}

/// Whether a quadrature's gradient is the derivative of its objective, which decides the line search.
pub(crate) enum Exactness {
    /// It is, as on fixed nodes. The objective has about this `rounding_error`.
    Exact { rounding_error: f64 },
    /// It is only up to the quadrature's error, as on nodes that move with the parameters. That error may
    /// change the objective by `objective_error`. The preconditioner is made from this `information`.
    Inexact { objective_error: f64, information: Information },
}

/// The outcome of checking the nodes.
pub(crate) enum Refinement {
    /// They were improved, so the objective must be minimised again.
    Refined,
    /// They are accurate, or may not grow any more.
    Finished,
    /// The posteriors need another kind of quadrature.
    Unsuitable,
}

pub(super) fn non_finite_start() -> Error {
    Error::numerical("the likelihood is not finite at the starting point")
}
