//! Marginal maximum likelihood for low-rank predictors.

mod adaptive;
mod answers;
mod assessment;
mod checks;
mod coefficients;
mod columns;
mod convention;
mod estimator;
mod family_setting;
mod fit;
mod grid;
mod independent;
mod latent;
mod laws;
mod metric;
mod patterns;
mod rule;
mod scoring;
mod search;
mod solution;
mod standard_errors;
mod start;
mod tables;
mod warnings;

pub use estimator::Marginal;
pub use fit::{MarginalFit, RotateOn};
pub use latent::MarginalLatent;
