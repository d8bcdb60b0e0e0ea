//! Whether the data determines the slopes, and if not, how wide a prior it suggests for them.

use faer::MatRef;

use crate::core::Result;
use crate::marginal::adaptive::Diagnostics;
use crate::marginal::model::Model;
use crate::marginal::search;
use crate::marginal::slope_penalty::SlopePenalty;

/// A slope of this norm is a standardised loading of 0.98. Maximum likelihood seldom stops beyond it.
pub(crate) const STEEP_SLOPE: f64 = 8.0;

/// The slopes are undetermined if their median standard error is above this, which is about the
/// spread of the slopes within a real test. Five items and 1,000 rows give 0.2.
const MAX_MEDIAN_ERROR: f64 = 0.35;

/// They are also undetermined if a few are so uncertain that the root mean square error is above this.
const MAX_RMS_ERROR: f64 = 0.6;

/// The least standard deviation of the prior. It keeps the prior weak, so that it fades as n grows.
const MIN_DEVIATION: f64 = 0.5;
/// The largest standard deviation of the prior, which keeps a diverging slope from inflating it without
/// bound.
const MAX_DEVIATION: f64 = 3.0;

/// The deviation has converged when an update changes it by less than this factor.
const CONVERGED_RATIO: f64 = 1.15;
/// The most updates of the deviation.
const MAX_UPDATES: usize = 4;

/// Whether the discrete columns can do without a prior. By the project's own heuristic, the standard errors
/// of their slopes must have a median of at most [`MAX_MEDIAN_ERROR`], and a root mean square of at most
/// [`MAX_RMS_ERROR`].
pub(super) fn are_slopes_determined(model: &Model<'_>, diagnostics: &Diagnostics) -> bool {
    let rows = diagnostics.slope_variances.row_iter().zip(model.columns.iter());
    let discrete = rows.filter(|(_, column)| !column.is_continuous());
    let mut variances: Vec<f64> = discrete.flat_map(|(row, _)| row.iter().copied()).collect();
    variances.sort_by(f64::total_cmp);
    let median = variances[variances.len() / 2];
    let mean = variances.iter().sum::<f64>() / variances.len() as f64;
    median.sqrt() <= MAX_MEDIAN_ERROR && mean.sqrt() <= MAX_RMS_ERROR
}

/// A prior that was estimated from the data, with the parameters and diagnostics of the low-accuracy fit
/// that gave its last update.
pub(super) struct EstimatedPrior {
    pub penalty: SlopePenalty,
    pub point: Vec<f64>,
    pub diagnostics: Diagnostics,
}

/// The empirical Bayes estimate of the standard deviation of the normal prior on the slopes.
///
/// From [`MIN_DEVIATION`] and the parameters `point`, it alternates a low-accuracy fit with MacKay's
/// update. The deviation stays at that minimum if the data says next to nothing of it.
pub(super) fn estimate(model: &Model<'_>, mut point: Vec<f64>) -> Result<EstimatedPrior> {
    let mut penalty = model.penalty(MIN_DEVIATION);
    let mut updates = 0;
    loop {
        let problem = model.pilot_problem(Some(&penalty));
        point = search::local_optimum(&problem, point)?.point;
        let diagnostics = search::diagnostics(&problem, &point)?;
        let deviation = updated_deviation(&penalty, problem.layout.slopes(&point), &diagnostics);
        let ratio = (deviation / penalty.deviation).max(penalty.deviation / deviation);
        penalty.deviation = deviation;
        updates += 1;
        if ratio < CONVERGED_RATIO || updates == MAX_UPDATES {
            return Ok(EstimatedPrior { penalty, point, diagnostics });
        }
    }
}

/// MacKay's update of the prior's deviation σ. The new variance is ‖slopes − prior means‖² / max(γ − k, 1)
/// at rank k, where γ = Σ max(1 − posterior variance / σ², 0) over the penalised slopes. The deviation is
/// kept within its bounds, and rounded to one decimal so that the setting can repeat the fit.
fn updated_deviation(
    penalty: &SlopePenalty,
    slopes: MatRef<'_, f64>,
    diagnostics: &Diagnostics,
) -> f64 {
    let variances = &diagnostics.slope_variances;
    let fraction_determined =
        |variance: &f64| (1.0 - variance / penalty.deviation.powi(2)).max(0.0);
    let in_column = |j: usize| variances.row(j).iter().map(fraction_determined).sum::<f64>();
    let determined: f64 = penalty.penalised_columns().map(in_column).sum();
    // The common mean takes one degree of freedom on each axis.
    let degrees_of_freedom = (determined - variances.ncols() as f64).max(1.0);
    let deviation = penalty.residuals(slopes).norm_l2() / degrees_of_freedom.sqrt();
    (10.0 * deviation.clamp(MIN_DEVIATION, MAX_DEVIATION)).round() / 10.0
}
