//! What simulating from a fit needs to know about its data, and the simulated rows.

use faer::Mat;
use serde::{Deserialize, Serialize};

/// Summaries of the data behind a fit, which a saved model keeps. No row can be read from them.
// Each part is empty where it is unknown or not needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Profile {
    /// For each component, the microaggregated scores: the means of groups of the sorted values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) score_shapes: Vec<Vec<f64>>,
    /// For each component, the standard deviation of the latent, in the units of its scores.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) score_deviations: Vec<f64>,
    /// For each column, the standard deviation of its noise.
    pub(crate) residuals: Vec<f64>,
    /// The standard deviation of the row intercepts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) row_intercept_deviation: Option<f64>,
    /// The microaggregated row offsets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) offset_shape: Vec<f64>,
    /// Each column's fraction of cells that are observed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) column_shares: Vec<f64>,
    /// The standard deviation across rows of the log odds that a cell is observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) row_spread: Option<f64>,
    /// The patterns of missing cells, if they follow a design. They then replace `column_shares`
    /// and `row_spread`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) common_patterns: Vec<CommonPattern>,
    #[serde(flatten)]
    pub(crate) legacy: LegacySamples,
}

/// What files of format versions 1 and 2 hold in place of summaries. Such a file always simulates the same rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LegacySamples {
    /// For each component, evenly spaced quantiles of its scores.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<Vec<f64>>,
    /// The offsets of a sample of rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<f64>,
    /// The patterns of a sample of rows, with `.` for an observed cell and `x` for a missing one.
    #[serde(rename = "gaps", skip_serializing_if = "Vec::is_empty")]
    pub missing_patterns: Vec<String>,
    /// For a sparse table, in place of patterns: the numbers of observed cells of a sample of rows, divided by their mean.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub row_activity: Vec<f64>,
}

/// A pattern of missing cells that many rows have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommonPattern {
    /// The columns that are missing, ascending.
    pub missing: Vec<usize>,
    /// The fraction with this pattern, among the rows that have a common one.
    pub share: f64,
}

/// Rows drawn from a fitted model, with their truth.
#[non_exhaustive]
pub struct Draws {
    /// The n × d observations.
    pub values: Mat<f64>,
    /// The n × k latents, of variance 1.
    pub latents: Mat<f64>,
    /// The d × k loadings of those latents.
    pub loadings: Mat<f64>,
    /// The rows' offsets, if the model has any.
    pub offsets: Option<Vec<f64>>,
}

impl Draws {
    /// Simulates each cell as `observe(signal, column)`, where the signal is latents × loadingsᵀ plus the row's offset.
    pub fn from_signal(
        latents: Mat<f64>,
        loadings: Mat<f64>,
        offsets: Option<Vec<f64>>,
        mut observe: impl FnMut(f64, usize) -> f64,
    ) -> Self {
        let cell = |i: usize, j: usize| {
            let signal: f64 =
                latents.row(i).iter().zip(loadings.row(j).iter()).map(|(u, v)| u * v).sum();
            observe(signal + offsets.as_ref().map_or(0.0, |offsets| offsets[i]), j)
        };
        Self {
            values: Mat::from_fn(latents.nrows(), loadings.nrows(), cell),
            latents,
            loadings,
            offsets,
        }
    }
}
