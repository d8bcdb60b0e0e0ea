//! The result of a search for independent sources.

use faer::Mat;

use crate::core::Report;

/// The sources that a search found in the whitened rows, in any order.
pub(crate) struct Separation {
    pub report: Report,
    /// A k × k matrix. A source is a whitened row times one of its columns.
    pub directions: Mat<f64>,
    /// The inverse transpose of `directions`. A whitened row is the sum of its columns, each times
    /// its source.
    pub patterns: Mat<f64>,
    /// Each source's departure from a Gaussian, as the contrast measures it.
    pub excess: Vec<f64>,
    /// The evidence that each source is not Gaussian.
    pub z_scores: Vec<f64>,
    pub looks_gaussian: Vec<bool>,
}
