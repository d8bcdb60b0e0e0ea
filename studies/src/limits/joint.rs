//! The limits of the joint maximum-likelihood estimators.

use latentkit_estimators::Estimator;

use crate::models::low_rank::LowRank;

pub(super) fn limit(_model: &LowRank, _estimator: &dyn Estimator) -> Option<f64> {
    None
}
