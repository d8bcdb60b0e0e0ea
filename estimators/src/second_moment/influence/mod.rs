//! The influence of the rows on the estimators that use the data only through its covariance.
//!
//! Such an estimator is a smooth function of a matrix M of covariances or correlations, and its influence
//! follows from that of M by the chain rule. `matrix` gives the changes in M, with `em` and `pairwise` for
//! tables that have missing cells or categories. `loadings` differentiates the eigenvectors.

mod changes;
mod em;
mod loadings;
mod matrix;
mod pairwise;

pub(super) use loadings::{Diagonal, LoadingChanges};
pub(super) use matrix::MatrixKind;

pub(crate) use loadings::principal_subspace_changes;
