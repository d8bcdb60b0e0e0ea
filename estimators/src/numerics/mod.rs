//! The numerics shared by the estimators. Nothing here knows of any one of them.

pub(crate) mod bivariate_normal;
pub(crate) mod centred;
pub(crate) mod distinct_rows;
pub(crate) mod eigenpairs;
pub(crate) mod gram;
pub(crate) mod indexed;
pub(crate) mod lanczos;
pub(crate) mod lane_products;
pub(crate) mod lanes;
pub(crate) mod lbfgs;
pub mod linalg;
pub(crate) mod minimise;
pub(crate) mod multistart;
pub(crate) mod observed_regression;
pub(crate) mod order;
pub(crate) mod panel;
pub(crate) mod regression;
pub(crate) mod smooth_loss;
pub(crate) mod sparse_operator;
pub(crate) mod stored;
mod tridiagonal;
pub(crate) mod vector;
