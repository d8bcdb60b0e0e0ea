//! Laplace's and the variational approximation of the marginal likelihood under a normal latent.
//!
//! Both replace each row's posterior by a normal distribution N(m, C), which `posterior` finds for
//! sixteen rows at once. `block` evaluates the cells of many such rows by matrix products, and
//! `objective` sums the blocks. `descent` minimises that over the columns' parameters, with the
//! `preconditioner`. No quadrature over the latent is needed, so the work grows as rows × columns × rank².

mod block;
mod descent;
mod objective;
mod posterior;
mod preconditioner;

#[cfg(test)]
mod tests;

pub(super) use descent::{minimise, slope_variances};
pub(super) use objective::{Objective, memory};
