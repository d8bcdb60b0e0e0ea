//! Maximises the marginal likelihood under any [`Quadrature`].
//!
//! The driver alternates between minimising the objective on the current nodes, by preconditioned
//! L-BFGS, and checking those nodes at the minimum, until they are accurate there.

mod exact_descent;
mod inexact_descent;
mod quadrature;

pub(super) use quadrature::{Exactness, Iterate, Quadrature, Refinement};

use super::problem::Problem;
use super::solution::Solution;
use crate::core::Result;

/// Moves `solution` to a local minimum of `problem`. Returns `false` if the `quadrature` proves
/// unsuitable on the way, and another should continue from where the solution then stands.
pub(super) fn solve(
    problem: &Problem<'_>,
    quadrature: &mut dyn Quadrature,
    solution: &mut Solution,
) -> Result<bool> {
    if !quadrature.prepare(solution)? {
        return Ok(false);
    }
    loop {
        let preconditioner = match quadrature.exactness() {
            Exactness::Exact { rounding_error } => {
                exact_descent::minimise(problem, quadrature, rounding_error, solution)?
            }
            Exactness::Inexact { objective_error, information } => inexact_descent::minimise(
                problem,
                quadrature,
                objective_error,
                information,
                solution,
            )?,
        };
        match quadrature.refine(solution, &preconditioner)? {
            Refinement::Refined => {}
            Refinement::Finished => return Ok(true),
            Refinement::Unsuitable => return Ok(false),
        }
    }
}
