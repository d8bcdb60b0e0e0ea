//! Marginal maximum likelihood for low-rank natural parameters.

mod adaptive;
mod checks;
mod estimator;
mod fit;
mod information;
mod latent;
mod likelihood;
mod patterns;
mod posterior;
mod solver;
mod standard_errors;
mod start;

pub use estimator::Marginal;
pub use fit::{MarginalFit, RotateOn};
pub use latent::MarginalLatent;
