//! Estimators that use the data only through its covariance.

mod bounded;
mod covariance;
mod em_covariance;
mod factor_model;
mod hetero_pca;
mod identification;
mod influence;
mod likelihood;
mod off_diagonal;
mod ordinal;
mod pca;
pub(crate) mod polychoric;
mod single_pass;
mod sparse_spectrum;
mod spectrum;
mod starting_points;
mod variance_ignoring;
mod variance_ignoring_fit;
mod wide;

pub use covariance::Gaps;
pub use hetero_pca::HeteroPca;
pub use pca::{Pca, PcaFit};
pub use variance_ignoring::VarianceIgnoring;
pub use variance_ignoring_fit::{FactorScores, VarianceIgnoringFit};

pub(crate) use factor_model::FactorModel;
pub(crate) use likelihood::factor_log_likelihood;

pub(crate) use influence::principal_subspace_changes;
pub(crate) use spectrum::Spectrum;
