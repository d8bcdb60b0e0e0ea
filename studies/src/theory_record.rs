//! What asymptotic theory says of a study, as its manifest stores it.
//!
//! A *cell* is one scenario at one point of its parameter sweep, and an *arm* is one estimator with its
//! settings. Every number here is finite, since JSON has no others.

use serde::{Deserialize, Serialize};

/// The theory of one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CellTheory {
    /// The metric that the limits and the rows needed refer to.
    pub metric: String,
    /// The mean error that the rows needed are for.
    pub target_error: f64,
    /// The Cramér–Rao bound on the arms' variance.
    pub bound: Option<f64>,
    /// Why there is no bound.
    pub no_bound: String,
    /// For each metric of the study, its mean for an efficient estimator at each size. It is empty if that is not known.
    pub efficient_means: Vec<Vec<f64>>,
    pub arms: Vec<ArmTheory>,
}

/// The theory of one arm in one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ArmTheory {
    pub limit: Option<f64>,
    pub limit_se: Option<f64>,
    pub variance: Option<f64>,
    pub rows_needed: Option<u64>,
    /// Why some of these are missing.
    pub reason: String,
    /// An entry for each metric of the study, or none at all.
    pub metrics: Vec<MetricTheory>,
}

/// The theory of one metric of one arm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MetricTheory {
    /// The metric's distance from its goal as n → ∞, if that is certain enough to decide a verdict.
    pub limit: Option<f64>,
    /// The standard error of that limit, if it is positive and comes from samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_se: Option<f64>,
    /// An entry for each size, or none at all.
    pub predictions: Vec<Option<Prediction>>,
}

/// The predicted distribution of a metric over the replicates at one size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prediction {
    pub mean: f64,
    /// The standard deviation over the replicates.
    pub deviation: f64,
    /// The standard error of the mean, which comes from the theory's own samples.
    pub standard_error: f64,
    /// Whether the size is large enough for first-order theory to hold.
    pub is_asymptotic: bool,
}

impl ArmTheory {
    /// An arm of which nothing is known but an `exact` limit, for this `reason`.
    pub(crate) fn unknown(exact: Option<f64>, reason: &str) -> Self {
        Self {
            limit: exact,
            limit_se: exact.map(|_| 0.0),
            reason: reason.to_owned(),
            ..Self::default()
        }
    }
}
