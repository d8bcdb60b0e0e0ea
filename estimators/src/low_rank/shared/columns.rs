//! The parameters that belong to the columns, which are all that a fit keeps.

use faer::Mat;

use crate::compare::subspace_error;

/// The loadings V and the intercepts b of X = 1bᵀ + UVᵀ.
#[derive(Clone, Debug)]
pub(crate) struct ColumnParameters {
    pub loadings: Mat<f64>,
    pub intercepts: Vec<f64>,
}

impl ColumnParameters {
    /// Whether the subspace error between these loadings and the `other`'s is at most `distance`.
    pub(crate) fn is_within(&self, distance: f64, other: &Self) -> bool {
        subspace_error(self.loadings.as_ref(), other.loadings.as_ref())
            .is_ok_and(|error| error <= distance)
    }
}
