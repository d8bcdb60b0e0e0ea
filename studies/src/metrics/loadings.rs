//! How close the loadings are to the true ones, up to their order, sign and scale.

use latentkit_estimators::{amari_distance, congruence};

use super::metric::{BuiltIn, Goal};

/// The Amari index of the estimated against the true mixing matrix.
pub(super) static AMARI_DISTANCE: BuiltIn = BuiltIn {
    name: "amari_distance",
    label: "Amari distance",
    goal: Some(Goal::Zero),
    score: |scored| Some(amari_distance(scored.sample.loadings()?, scored.fit.loadings()?)),
    ..BuiltIn::DEFAULTS
};

/// The mean of Tucker's congruence coefficients, under the best one-to-one matching of the columns.
pub(super) static LOADING_CONGRUENCE: BuiltIn = BuiltIn {
    name: "loading_congruence",
    label: "loading congruence",
    goal: Some(Goal::One),
    score: |scored| {
        Some(
            congruence(scored.sample.loadings()?, scored.fit.loadings()?)
                .map(|matching| matching.mcc),
        )
    },
    ..BuiltIn::DEFAULTS
};
