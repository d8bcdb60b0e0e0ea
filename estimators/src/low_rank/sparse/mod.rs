//! The solver for tables that list only some cells. Its cost is proportional to those cells, plus a sum over
//! all means if the others are Poisson zeros.
//!
//! Each row has the vector r = (u, a, 1) and each column c = (v, 1, b), so that a cell of X is r·c. All of
//! them move together, by L-BFGS preconditioned with each one's own curvature. Solving the rows exactly in
//! each pass, as the dense solver does, would cost k times as much for about half the passes.

mod balance;
mod checks;
mod descent;
mod fit;
mod held_out;
mod null_model;
mod poisson_means;
mod preconditioner;
mod problem;
mod starts;
#[cfg(test)]
mod tests;

pub(super) use fit::fit;
pub(super) use held_out::choose_ridges;
pub(super) use problem::{SparseLoss, Specification};
