//! The null model, which has intercepts and no components.

use faer::Mat;

use super::columns::ColumnParameters;
use crate::core::Report;
use crate::likelihood::Family;

/// Beyond this natural parameter, what remains of a cell's loss is below any tolerance.
pub(crate) const SATURATED: f64 = 36.0;

/// The maximum-likelihood fit of the columns' intercepts alone.
pub(crate) struct NullModel {
    /// Each column's weighted sum of values.
    pub totals: Vec<f64>,
    /// Each column's total weight, with every cell counted by its row's exposure exp(offset).
    pub exposures: Vec<f64>,
    /// The intercepts, which are zeros if the fit has none. A saturated value stands in for an infinite one.
    pub intercepts: Vec<f64>,
    /// The columns whose intercept is infinite, in ascending order.
    pub unbounded: Vec<usize>,
}

impl NullModel {
    /// Fits the intercepts bⱼ = link(`totals[j]` / `exposures[j]`), or zeros if `intercept` is false.
    /// Without a `family` the link is the identity.
    ///
    /// An infinite intercept is replaced by ±([`SATURATED`] + `largest_offset`), and its column is
    /// listed in `unbounded`. The formula is exact with offsets too, since only the log link takes any.
    pub(crate) fn new(
        totals: Vec<f64>,
        exposures: Vec<f64>,
        family: Option<Family>,
        intercept: bool,
        largest_offset: f64,
    ) -> Self {
        let d = totals.len();
        let mut intercepts = vec![0.0; d];
        let mut unbounded = Vec::new();
        if intercept {
            for j in 0..d {
                let mean = totals[j] / exposures[j].max(f64::MIN_POSITIVE);
                intercepts[j] = family.map_or(mean, |family| family.link(mean));
                if intercepts[j].is_infinite() {
                    intercepts[j] = intercepts[j].signum() * (SATURATED + largest_offset);
                    unbounded.push(j);
                }
            }
        }
        Self { totals, exposures, intercepts, unbounded }
    }

    /// Returns the model as a fit of this `rank` whose loadings are zero.
    pub(crate) fn columns(&self, rank: usize) -> ColumnParameters {
        let loadings = Mat::zeros(self.intercepts.len(), rank);
        ColumnParameters { loadings, intercepts: self.intercepts.clone() }
    }
}

/// Records the deviance, the fraction of it explained and the log-likelihood of an exponential-family fit.
///
/// `loss` and `null_loss` are half the deviances of the fit and of the null model, and `saturated` is the
/// log-likelihood of the saturated model.
pub(crate) fn record_deviance(report: &mut Report, loss: f64, null_loss: f64, saturated: f64) {
    report.record("deviance", 2.0 * loss);
    report.record("deviance_explained", 1.0 - loss / null_loss);
    report.record("log_likelihood", saturated - loss);
}
