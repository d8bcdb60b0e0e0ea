//! Marginal maximum likelihood for low-rank predictors.
//!
//! `estimator` states the model and the steps of a fit. `choice` decides what the settings leave to the
//! data, and poses each `problem` to `search`. That runs the `driver` on a `grid` or with `adaptive`
//! quadrature, or hands it to `approximate`. `parameters` has the layout of the vector that is optimised.
//!
//! A *learned latent* is one whose distribution is estimated from the data, as a Gaussian mixture.

mod adaptive;
mod approximate;
mod approximate_scoring;
mod approximation;
mod assessment;
mod checks;
mod choice;
mod columns;
mod convention;
mod correlations;
mod curves;
mod driver;
mod estimator;
mod extreme_rows;
mod factor_analysis;
mod family_setting;
mod fit;
mod fit_interface;
mod gaussian_posterior;
mod grid;
mod influence;
mod latent;
mod model;
mod optimum;
mod parameters;
mod patterns;
mod preconditioner;
mod problem;
mod rotations;
mod rule;
mod scoring;
mod search;
mod slope_penalty;
mod slope_prior;
mod solution;
mod sparse;
mod start;
mod tables;
mod varying_columns;
mod warnings;

pub use approximation::Approximation;
pub use estimator::Marginal;
pub use fit::{MarginalFit, RotateOn};
pub use latent::MarginalLatent;
pub use slope_prior::SlopePrior;
