//! Quadrature on one grid that all rows share. It is the fastest for wide posteriors of one exponential family at ranks 1 to 3.

mod likelihood;
mod posterior;
mod preconditioner;
mod quadrature;

pub(super) use likelihood::GridLikelihood;
pub(super) use posterior::{GridPosterior, posterior_deviations};
pub(super) use quadrature::GridQuadrature;
