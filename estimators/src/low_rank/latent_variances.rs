//! The variances of the latents behind a low-rank fit, for drawing new rows from it.
//!
//! A ridge shrinks the scores, and without one they carry their own errors. Either way their variance is not
//! the latents'. So that is estimated afresh, with the scores integrated out and the subspace held fixed.

use std::any::Any;

use super::fit::LowRankFit;
use super::mixture::MixtureFit;
use super::posterior::{CellDistribution, ModelStructure, ObservedCells, learn_score_covariance};
use crate::core::{Context, Data, Fit, Profile, Result};
use crate::numerics::linalg;

/// Estimates the standard deviations of the latents, and of any additive noise, from `rows`, and writes them
/// to `profile`.
///
/// It does nothing unless `fit` is a low-rank fit, since the scores of the others are their latents.
pub(crate) fn correct_spreads(
    fit: &dyn Fit,
    rows: &Data<'_>,
    profile: &mut Profile,
    context: &Context,
) -> Result<()> {
    let fit: &dyn Any = fit;
    let (model, likelihood) = if let Some(fit) = fit.downcast_ref::<LowRankFit>() {
        (fit.model(), fit.likelihood())
    } else if let Some(fit) = fit.downcast_ref::<MixtureFit>() {
        (fit.model(), CellDistribution::Student)
    } else {
        return Ok(());
    };
    let rank = model.basis.ncols();
    let cells = ObservedCells::new(rows).with_offsets(model.offset.estimate(rows)?);
    if cells.len() == 0 || profile.score_deviations.len() != rank {
        return Ok(());
    }
    let row_intercepts = model.row_intercepts.is_some();
    let structure = ModelStructure {
        rank,
        likelihood,
        intercept: true,
        pools_intercepts: false,
        row_intercepts,
    };
    let start = linalg::scale_columns(model.loadings.as_ref(), &profile.score_deviations);
    let posterior =
        learn_score_covariance(&cells, structure, start.as_ref(), &model.intercepts, context)?;

    let covariance = posterior.signal_covariance(model.basis.as_ref());
    for (a, deviation) in profile.score_deviations.iter_mut().enumerate() {
        let unshrunk = covariance[(a, a)].sqrt() / model.loadings.col(a).norm_l2();
        if unshrunk.is_normal() {
            *deviation = unshrunk;
        }
    }
    profile.row_intercept_deviation =
        row_intercepts.then(|| posterior.row_intercept_variance.sqrt());
    let factor = match likelihood {
        CellDistribution::Normal => 1.0,
        // Student's t that is fitted to Laplace noise has about its scale, and the deviation is √2 times that.
        CellDistribution::Student => std::f64::consts::SQRT_2,
        CellDistribution::Column(_) => return Ok(()),
    };
    profile.residuals =
        posterior.noise_variances.iter().map(|variance| factor * variance.sqrt()).collect();
    Ok(())
}
