//! Adaptive quadrature, for any families, latent and rank. Each row has nodes of its own, placed by
//! the Laplace approximation of its posterior.

mod affine_map;
mod cell_hessians;
mod cubature;
mod diagnostics;
mod exponential_row;
mod information;
mod integrand;
mod integrator;
mod levels;
mod monte_carlo;
mod posterior;
mod preconditioner;
mod quadrature;
#[cfg(test)]
mod tests;

pub(super) use diagnostics::{Diagnostics, overdispersion_statistic};
pub(super) use integrand::Integrand;
pub(super) use integrator::{Integrator, NodeFunctions};
pub(super) use quadrature::AdaptiveQuadrature;
