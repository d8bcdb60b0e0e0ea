//! Marginal maximum likelihood for low-rank predictors.

mod adaptive;
mod answers;
mod assessment;
mod checks;
mod choice;
mod coefficients;
mod columns;
mod constant_columns;
mod convention;
mod correlations;
mod estimator;
mod factor_analysis;
mod family_setting;
mod fit;
mod gaussian_posterior;
mod grid;
mod independent;
mod latent;
mod metric;
mod model;
mod optimum;
mod patterns;
mod rule;
mod scoring;
mod search;
mod slope_prior;
mod solution;
mod standard_errors;
mod start;
mod tables;
mod warnings;

pub use estimator::Marginal;
pub use fit::{MarginalFit, RotateOn};
pub use latent::MarginalLatent;
pub use slope_prior::SlopePrior;
