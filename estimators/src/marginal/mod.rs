//! Marginal maximum likelihood for low-rank predictors.
//!
//! `estimator` states the model and the steps of a fit. `choice` decides what the settings leave to the
//! data, and poses each `problem` to `search`. That runs the `driver` on a `grid` or with `adaptive`
//! quadrature, or hands it to `approximate`. `parameters` has the layout of the vector that is optimised.
//!
//! A *learned latent* is one whose distribution is estimated from the data, as a Gaussian mixture.
//!
//! The rows are first collapsed to their distinct patterns. Complete Gaussian columns under a
//! normal latent need only their correlations, and `factor_analysis` fits them. Otherwise the
//! slopes start from the correlations, and L-BFGS optimises all parameters together. A fit that
//! estimates the latent's distribution starts from the fit under a normal latent.
//!
//! The integral over the latent is computed in one of four ways.
//!
//! - One evenly spaced grid serves data that is all binary or all Poisson at ranks 1 to 3, as long
//!   as it is the cheaper method. That requires wide posteriors.
//! - An exact rule serves Gaussian columns with missing cells under a normal latent.
//! - Gauss-Hermite rules around each row's mode serve smooth families at rank 1, and at rank 2
//!   under a normal latent. They also serve narrow posteriors of binary or Poisson data under a
//!   learned latent.
//! - Scrambled Sobol points around each row's mode serve all other cases. The reported
//!   log-likelihood is then computed on new points, which the search has not used.
//!
//! The time grows as the number of patterns times the number of nodes. A steep slope or a learned
//! latent needs many nodes. The likelihood of a learned latent also has local optima that are a few
//! units of log-likelihood apart.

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
