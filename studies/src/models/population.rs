//! What a data model knows of its population, beyond drawing from it.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, ErrorKind, Result};

/// The means and the covariance of a row.
#[derive(Clone, PartialEq)]
pub struct Moments {
    pub means: Vec<f64>,
    pub covariance: Mat<f64>,
}

/// Every row that a discrete model can give.
pub struct Patterns {
    /// A row for each pattern.
    pub values: Mat<f64>,
    pub probabilities: Vec<f64>,
}

/// The exact quantities that make a study's theory more precise than a large sample can.
///
/// Random true parameters are those of the `truth_seed`, as in a [`Draw`](super::Draw).
pub trait Population {
    /// The moments of a row, if they are finite and no cell is missing or weighted.
    fn moments(&self, _truth_seed: u64) -> Option<Moments> {
        None
    }

    /// The distribution of a row, if it has few patterns and the truth is fixed.
    fn patterns(&self) -> Option<Patterns> {
        None
    }

    /// A matrix R such that RRᵀ/n is the Cramér–Rao bound on the covariance of the true loadings, taken
    /// component after component. It may ignore changes that no metric sees.
    ///
    /// A simulation of the information may take about as long as fitting a marginal likelihood to `effort` rows.
    fn bound(&self, truth_seed: u64, effort: usize) -> Result<Mat<f64>>;
}

/// The error that there is no bound, for this `reason`.
pub(super) fn no_bound(reason: &str) -> Error {
    Error::new(ErrorKind::Unsupported, reason)
}
