//! The list of built-in metrics.

use super::metric::{BuiltIn, Target};
use super::{held_out, loadings, objective, rank, signal, subspace};

/// The metric of a study that lists none.
pub(crate) const DEFAULT_METRIC: &str = subspace::SUBSPACE_ERROR.name;

impl Target {
    /// The error by which a plan states limits and sample sizes.
    pub(crate) fn main_metric(self) -> &'static BuiltIn {
        match self {
            Self::Subspace => &subspace::SUBSPACE_ERROR,
            Self::Mixing => &loadings::AMARI_DISTANCE,
        }
    }
}

/// The metrics that come with latentkit.
pub(crate) static BUILT_IN: &[&BuiltIn] = &[
    &subspace::SUBSPACE_ERROR,
    &subspace::FROBENIUS_ERROR,
    &subspace::MEAN_SQUARED_SINE,
    &subspace::ROW_ERROR,
    &signal::SIGNAL_ERROR,
    &loadings::AMARI_DISTANCE,
    &loadings::LOADING_CONGRUENCE,
    &held_out::MCC,
    &held_out::MCC_INDEPENDENT,
    &held_out::MCC_SPEARMAN,
    &held_out::AGREEMENT,
    &held_out::LATENT_R2,
    &held_out::R2,
    &held_out::ACCURACY,
    &objective::OBJECTIVE,
    &objective::MISSED_MINIMUM,
    &rank::RANK_FOUND,
    &rank::RANK_SELECTED,
];
