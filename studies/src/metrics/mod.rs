//! How a fit is scored against the truth.

mod held_out;
mod info;
mod loadings;
mod metric;
mod null_encoder;
mod objective;
mod rank;
mod subspace;

pub use info::MetricInfo;
pub(crate) use metric::{BuiltIn, ReferenceFit};
pub use metric::{Goal, Metric, MetricKind, Scored};
pub use null_encoder::NULL_ENCODER;
pub(crate) use null_encoder::NullEncoder;

/// The metric of a study that lists none.
pub(crate) const DEFAULT_METRIC: &str = subspace::SUBSPACE_ERROR.name;

/// The metrics that come with latentkit.
pub(crate) static BUILT_IN: &[&BuiltIn] = &[
    &subspace::SUBSPACE_ERROR,
    &subspace::FROBENIUS_ERROR,
    &subspace::MEAN_SQUARED_SINE,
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
