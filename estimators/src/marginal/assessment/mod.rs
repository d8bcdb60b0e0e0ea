//! Goodness of fit: residual correlations, and a test of the model where there is one.

mod chi_square;
mod limited_information;
mod normal_theory;
mod pairs;

pub(super) use pairs::{PairCorrelation, pair_correlations};

use super::columns::Column;
use super::fit::MarginalFit;
use super::latent::MarginalLatent;
use super::scoring;
use crate::core::{Context, Data, Result};
use crate::likelihood::MarginalFamily;

/// The statistics of a test of fit by name, and `srmsr`, the root mean square of the residual correlations.
///
/// The test needs a converged, exact fit under a normal latent. It is the likelihood-ratio test if all columns are
/// Gaussian, and M2 or C2 if all are binary or ordinal. The list is empty if no pair of columns has a
/// residual correlation.
pub(super) fn fit_statistics(
    fit: &MarginalFit,
    data: &Data<'_>,
    context: &Context,
) -> Result<Vec<(&'static str, f64)>> {
    let pairs = pair_correlations(fit, data, context)?;
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let patterns = scoring::patterns(fit, data, context)?;
    let columns = fit.columns();
    let test = if fit.latent != MarginalLatent::Normal
        || !fit.report.stop.is_ok()
        || fit.is_approximate()
    {
        None
    } else if fit.family() == MarginalFamily::Gaussian
        && let Some(objective) = fit.report.objective
    {
        let in_working_units =
            -objective - patterns.rows as f64 * columns.omitted_log_likelihood(&patterns);
        normal_theory::likelihood_ratio_test(&patterns, fit.layout(), in_working_units, context)?
    } else if columns.iter().all(Column::is_item) {
        let latent = fit.distribution.discretised(fit.slopes.ncols(), pairs::MAX_SOBOL_POINTS);
        limited_information::test(&columns, &patterns, fit.layout(), &fit.point(), &latent)?
    } else {
        None
    };
    let mut statistics = test.map_or(Vec::new(), |test| test.statistics(patterns.rows));
    let squares: f64 = pairs.iter().map(|pair| pair.residual().powi(2)).sum();
    statistics.push(("srmsr", (squares / pairs.len() as f64).sqrt()));
    Ok(statistics)
}
