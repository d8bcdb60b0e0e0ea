//! The error that an estimator tends to as n grows, on the low-rank model.

mod joint;

use latentkit_estimators::{Data, Estimator, WarningKind, subspace_error};

use crate::DataModel;
use crate::models::low_rank::LowRank;

/// A limit below this is the solvers' tolerance, and stands for 0.
const NEGLIGIBLE: f64 = 1e-5;

pub(crate) fn limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let limit = if estimator.accepts().covariance {
        second_moment(model, estimator)
    } else {
        joint::limit(model, estimator)
    }?;
    Some(if limit < NEGLIGIBLE { 0.0 } else { limit })
}

/// An estimator that needs only the covariance tends to its fit of the population's.
fn second_moment(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    if model.has_missing_cells() && !estimator.accepts().missing {
        return None;
    }
    let centred = estimator.settings().get("intercept").is_none_or(|intercept| intercept == "true");
    let covariance = model.population_covariance(centred)?;
    let fit =
        estimator.fit(&Data::from_covariance(covariance.as_ref()).ok()?, model.rank()).ok()?;
    let report = fit.report();
    if !report.stop.is_ok()
        || report.warnings.iter().any(|warning| warning.kind() == WarningKind::NotIdentified)
    {
        return None;
    }
    subspace_error(model.fixed_directions()?.as_ref(), fit.basis()?).ok()
}
