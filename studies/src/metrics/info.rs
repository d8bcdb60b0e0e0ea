//! The description of a metric that a manifest stores: enough to report on its rows without its code.

use serde::{Deserialize, Serialize};

use super::built_in::BUILT_IN;
use super::metric::{BuiltIn, Goal, Metric, MetricKind};
use crate::figure_options::on_one_line;

/// A value may exceed its metric's maximum by this relative amount, since a mean of correlations
/// can round to just above 1.
const RANGE_TOLERANCE: f64 = 1e-9;

/// What a report needs to know about a metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredMetric", into = "StoredMetric")]
pub struct MetricInfo {
    /// The name in study files and results.
    pub name: String,
    /// The name on an axis.
    pub label: String,
    /// The quantity that it measures, where a study treats that quantity specially.
    pub kind: MetricKind,
    /// The value that it should tend to.
    pub goal: Option<Goal>,
    /// Its minimum and maximum.
    pub range: (f64, f64),
    /// Identifies the version of its code. It is empty for a built-in metric.
    pub fingerprint: String,
}

impl MetricInfo {
    /// Describes the built-in metric called `name`, if there is one.
    pub(crate) fn built_in(name: &str) -> Option<Self> {
        let metric = BUILT_IN.iter().find(|metric| metric.name == name)?;
        Some(Self { kind: metric.kind, ..Self::from_metric(metric, String::new()) })
    }

    /// Describes `metric`, whose code has this `fingerprint`.
    pub(crate) fn from_metric(metric: &dyn Metric, fingerprint: String) -> Self {
        // JSON cannot store an infinity.
        let (minimum, maximum) = metric.range();
        Self {
            name: metric.name().to_owned(),
            label: on_one_line(metric.label()),
            kind: MetricKind::Other,
            goal: metric.goal(),
            range: (minimum.max(f64::MIN), maximum.min(f64::MAX)),
            fingerprint,
        }
    }

    /// The definition of the metric, if it is built in.
    pub(crate) fn definition(&self) -> Option<&'static BuiltIn> {
        BUILT_IN
            .iter()
            .copied()
            .find(|metric| metric.name == self.name && self.fingerprint.is_empty())
    }

    /// Whether `value` lies in the metric's range, up to rounding.
    pub(crate) fn is_in_range(&self, value: f64) -> bool {
        let (minimum, maximum) = self.range;
        minimum <= value && value - maximum <= RANGE_TOLERANCE * maximum.abs()
    }
}

/// A manifest stores a built-in metric by its name, and any other metric in full.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredMetric {
    BuiltIn(String),
    Custom {
        name: String,
        label: String,
        goal: Option<Goal>,
        range: (f64, f64),
        fingerprint: String,
    },
}

impl From<MetricInfo> for StoredMetric {
    fn from(MetricInfo { name, label, goal, range, fingerprint, .. }: MetricInfo) -> Self {
        if fingerprint.is_empty() {
            Self::BuiltIn(name)
        } else {
            Self::Custom { name, label, goal, range, fingerprint }
        }
    }
}

impl TryFrom<StoredMetric> for MetricInfo {
    type Error = String;

    fn try_from(stored: StoredMetric) -> Result<Self, String> {
        match stored {
            StoredMetric::BuiltIn(name) => Self::built_in(&name)
                .ok_or_else(|| format!("the metric `{name}` needs a later latentkit")),
            StoredMetric::Custom { name, label, goal, range, fingerprint } => {
                let label = on_one_line(&label);
                Ok(Self { name, label, kind: MetricKind::Other, goal, range, fingerprint })
            }
        }
    }
}
