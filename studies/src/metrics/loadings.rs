//! How close the loadings are to the true ones, up to their order, sign and scale.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Result, amari_distance, congruence, linalg};

use super::metric::{BuiltIn, Goal, OfLoadings, Target};

/// The Amari index of the estimated against the true mixing matrix.
pub(super) static AMARI_DISTANCE: BuiltIn = BuiltIn {
    name: "amari_distance",
    label: "Amari distance",
    goal: Some(Goal::Zero),
    score: |scored| Some(amari_distance(scored.sample.loadings()?, scored.fit.loadings()?)),
    of_loadings: Some(OfLoadings { target: Target::Mixing, value: amari_distance }),
    ..BuiltIn::DEFAULTS
};

/// The mean of Tucker's congruence coefficients, under the best one-to-one matching of the columns.
pub(super) static LOADING_CONGRUENCE: BuiltIn = BuiltIn {
    name: "loading_congruence",
    label: "loading congruence",
    goal: Some(Goal::One),
    score: |scored| Some(mean_congruence(scored.sample.loadings()?, scored.fit.loadings()?)),
    of_loadings: Some(OfLoadings { target: Target::Mixing, value: mean_congruence }),
    is_squared: true,
    ..BuiltIn::DEFAULTS
};

fn mean_congruence(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    Ok(congruence(truth, estimate)?.mcc)
}

/// The MCC over a whole population of uncorrelated sources of equal variance. Each estimated source is a row
/// of the gain matrix times the true ones, so its correlations with them are that row's direction cosines.
pub(super) fn population_mcc(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    let gains = linalg::product(linalg::pseudo_inverse(estimate, f64::EPSILON)?.as_ref(), truth);
    mean_congruence(Mat::identity(gains.ncols(), gains.ncols()).as_ref(), gains.transpose())
}
