//! How a fit is scored against the truth.

mod held_out;
mod info;
mod loadings;
mod metric;
mod null_encoder;
mod objective;
mod rank;
mod subspace;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use info::MetricInfo;
pub(crate) use metric::{BuiltIn, Reference};
pub use metric::{Goal, Metric, Scored};
pub use null_encoder::NULL_ENCODER;
pub(crate) use null_encoder::NullEncoder;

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

/// A metric in a manifest: ours by its name, and any other in full.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Ours(String),
    Other {
        name: String,
        label: String,
        goal: Option<Goal>,
        range: (f64, f64),
        fingerprint: String,
    },
}

impl Serialize for MetricInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let ([name, label, fingerprint], Self { goal, range, .. }) =
            ([self.name, self.label, self.fingerprint].map(str::to_owned), *self);
        if fingerprint.is_empty() {
            Stored::Ours(name)
        } else {
            Stored::Other { name, label, goal, range, fingerprint }
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for MetricInfo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match Stored::deserialize(deserializer)? {
            Stored::Other { name, label, goal, range, fingerprint } => {
                Ok(Self::new([&name, &label, &fingerprint], goal, range))
            }
            Stored::Ours(name) => (BUILT_IN
                .iter()
                .find(|metric| metric.name == name)
                .map(|metric| Self::of(metric, "")))
            .ok_or_else(|| {
                serde::de::Error::custom(format!("the metric `{name}` needs a later latentkit"))
            }),
        }
    }
}
