//! Estimators that use the data only through its covariance.

mod covariance;
mod off_diagonal;
mod pca;
mod spectrum;
mod variance_ignoring;

pub use pca::{Pca, PcaFit};
pub use variance_ignoring::{VarianceIgnoring, VarianceIgnoringFit};

pub(crate) use spectrum::Spectrum;
