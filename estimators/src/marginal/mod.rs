//! Marginal maximum likelihood for low-rank natural parameters.

mod checks;
mod estimator;
mod family;
mod fit;
mod latent;
mod likelihood;
mod metric;
mod patterns;
mod posterior;
mod solver;
mod standard_errors;
mod start;

pub use estimator::{Marginal, MarginalFamily, MarginalLatent};
pub use fit::MarginalFit;
