//! Estimators that use the data only through its covariance.
//!
//! `pca` computes the leading eigenvectors of the covariance, and `variance_ignoring` and
//! `hetero_pca` fit its off-diagonal entries. If cells are missing, the covariance is estimated
//! first, by default with the EM algorithm in `em_covariance`.
//!
//! The variance-ignoring estimator first starts from the eigenvectors. Its further starts are
//! random, and serve to find other local minima and other subspaces that fit equally well. From
//! each start, `off_diagonal` minimises the objective without bounds. If that finds no minimum
//! within the bounds on the noise variances, `bounded` continues within them. `wide` fits a
//! complete table with far more columns than rows.
//!
//! HeteroPCA's updates converge only linearly. Under `iterations=auto`, the solver of the
//! variance-ignoring estimator therefore finishes its fit.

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
