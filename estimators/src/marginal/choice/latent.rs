//! Whether the data clearly prefers a learned latent to the normal one.
//!
//! A learned latent costs precision, and on a short test it can double a slope for a trivial gain. So
//! it is kept only if BIC prefers it, and fitted only if a score test says that it may.

use crate::likelihood::MarginalFamily;
use crate::marginal::adaptive::Diagnostics;
use crate::marginal::latent::MAX_GRID_RANK;
use crate::marginal::model::Model;

/// The parameters that a learned latent is charged for at ranks 1 to 3. At rank 1 these are about all
/// its free weights. Above that most weights end at 0, and it counts as its cumulants of orders 3 to 6.
const SHAPE_PARAMETERS: [f64; MAX_GRID_RANK] = [9.0, 22.0, 74.0];

/// The reason why `latent=auto` is normal without any test, if there is one.
pub(super) fn reason_not_to_learn(model: &Model<'_>) -> Option<String> {
    if !model.task.approximation.is_none() {
        Some("the approximations are defined for a normal latent".to_owned())
    } else if model.is_gaussian() {
        Some("the slopes of Gaussian columns are consistent whatever the latent's shape".to_owned())
    } else if model.columns.has_family(MarginalFamily::Gaussian) {
        Some(
            "a learned latent distribution would absorb any skewness in the noise of a \
            Gaussian column"
                .to_owned(),
        )
    } else if model.task.rank > MAX_GRID_RANK {
        Some(format!(
            "`learned` is available only up to rank {MAX_GRID_RANK} (`independent` learns \
                a density for each axis)"
        ))
    } else {
        None
    }
}

/// The log-likelihood that a learned latent has to gain for BIC to prefer it.
pub(super) fn required_gain(model: &Model<'_>) -> f64 {
    0.5 * SHAPE_PARAMETERS[model.task.rank - 1] * (model.patterns.rows as f64).ln()
}

/// Whether the gain in log-likelihood that the score test of normality predicts, which is half its
/// statistic, exceeds half of the [`required_gain`].
pub(super) fn is_worth_learning(model: &Model<'_>, diagnostics: &Diagnostics) -> bool {
    let predicted_gain = 0.5 * diagnostics.non_normality;
    predicted_gain > 0.5 * required_gain(model)
}
