//! The influence of the rows on a marginal fit.
//!
//! With J the observed information, including that of any prior on the slopes, a row with the score s has the
//! influence J⁻¹s. Under a normal latent the model itself implies the covariance J⁻¹. An estimated latent
//! distribution is a nuisance parameter, whose part is taken out of both s and J.

mod derivatives;
mod latent_tangents;
mod reported;

use faer::{Mat, MatRef};

use super::columns::Column;
use super::fit::MarginalFit;
use super::latent::MarginalLatent;
use super::rotations::RotationBasis;
use super::scoring;
use crate::core::{Axes, Context, Data, Error, Influence, Perturbations, Remedy, Result};
use crate::influence::{MAX_PARAMETERS, require_affordable, singular_information};
use crate::numerics::linalg::{self, Cholesky};
use derivatives::{Derivatives, FittedPatterns};
use latent_tangents::LatentTangents;
use reported::reported_changes;

/// The prior precision of each nuisance parameter of the latent. A density cannot be negative, which bounds
/// its variation in directions that the data says little about.
const NUISANCE_PRECISION: f64 = 1.0;

/// This multiple of its largest entry on the diagonal lets the singular Hessian of a prior be factored.
const PRIOR_JITTER: f64 = 1e-10;

/// The first-order changes in the `fit` of `data` under the `perturbations`.
pub(super) fn influence(
    fit: &MarginalFit,
    data: &Data<'_>,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<Influence> {
    let layout = fit.layout();
    let point = &fit.point();
    let size = point.len();
    if size > MAX_PARAMETERS {
        let error = Error::unsupported(format!("there are over {MAX_PARAMETERS} parameters"));
        return Err(error.with_remedy(Remedy::option("bootstrap")));
    } else if !fit.report.stop.is_ok() {
        return Err(Error::numerical("the fit did not converge"));
    }
    require_affordable(0.0, 8.0 * (size * (16 * size + 5 * perturbations.count())) as f64)?;
    let patterns = &scoring::patterns(fit, data, context)?;
    let is_normal = fit.latent == MarginalLatent::Normal;
    let tangents =
        (!is_normal).then(|| LatentTangents::new(&fit.distribution, layout.rank)).transpose()?;
    let Derivatives { mut information, sums } =
        FittedPatterns { fit, patterns, point, tangents: tangents.as_ref() }
            .derivatives(perturbations, context)?;

    let mut scores = sums.subrows(0, size).to_owned();
    if let Some(tangents) = &tangents {
        let nuisance = tangents.scores(sums.get(size.., ..), scores.as_ref(), layout, point);
        remove_nuisance(&mut scores, &mut information, nuisance)?;
    }
    if let Some(penalty) = &fit.penalty {
        let mut precision = Mat::zeros(size, size);
        penalty.add_hessian(layout, &mut precision);
        information += &precision;
        // The prior counts as further rows, so that the two covariances agree where the model holds.
        precision += Mat::<f64>::identity(size, size) * (PRIOR_JITTER * precision.norm_max());
        if let Some(root) = linalg::lower_factor(precision) {
            scores = faer::concat![[scores, root]];
        }
    }

    let has_identified_axes = fit.latent == MarginalLatent::Independent;
    let rotations = if has_identified_axes {
        RotationBasis::default()
    } else {
        RotationBasis::at(layout, point)?
    };
    let rotations = rotations.as_matrix(size);
    let root = covariance_root(information, rotations.as_ref())
        // The nuisance can leave so little information that its sampling error makes it indefinite. The
        // scores' covariance estimates the same matrix, and cannot be.
        .or_else(|| {
            tangents
                .and_then(|_| covariance_root(linalg::gram(scores.transpose()), rotations.as_ref()))
        })
        .ok_or_else(singular_information)?;
    let changes = linalg::product(linalg::gram(root.as_ref()).as_ref(), scores.as_ref());

    let log_scales =
        perturbations.scale_changes().filter(|_| fit.columns().iter().any(Column::is_continuous));
    let axes = if has_identified_axes { Axes::Given } else { Axes::Principal };
    Ok(Influence {
        // The model says nothing of how the columns' own scales vary with its parameters.
        model_based: (is_normal && log_scales.is_none())
            .then(|| reported_changes(fit, root.transpose(), None)),
        has_prior: fit.penalty.is_some(),
        allows_for_standardizing: true,
        ..Influence::from_changes(reported_changes(fit, changes.as_ref(), log_scales), axes)
    })
}

/// Replaces the `scores` by their residuals from a ridge regression on the `nuisance` scores, and takes the
/// part that this explains out of the `information`.
fn remove_nuisance(
    scores: &mut Mat<f64>,
    information: &mut Mat<f64>,
    mut nuisance: Mat<f64>,
) -> Result<()> {
    let count = nuisance.nrows();
    let gram = linalg::gram(nuisance.transpose())
        + Mat::<f64>::identity(count, count) * NUISANCE_PRECISION;
    Cholesky::new(gram).ok_or_else(singular_information)?.forward(nuisance.as_mut());
    let coefficients = linalg::product(scores.as_ref(), nuisance.transpose());
    linalg::multiply_add(scores.as_mut(), -1.0, coefficients.as_ref(), nuisance.as_ref());
    linalg::multiply_add(
        information.as_mut(),
        -1.0,
        coefficients.as_ref(),
        coefficients.transpose(),
    );
    Ok(())
}

/// A matrix R such that RᵀR is the inverse of the `information` J on the directions that are orthogonal to the
/// orthonormal `rotations` N, along which J is singular. It is `None` if J is not positive definite there.
fn covariance_root(mut information: Mat<f64>, rotations: MatRef<'_, f64>) -> Option<Mat<f64>> {
    let size = information.nrows();
    // With P = I − NNᵀ, the information becomes PJP + NNᵀ times J's size.
    let mut projector = Mat::<f64>::identity(size, size);
    linalg::multiply_add(projector.as_mut(), -1.0, rotations, rotations.transpose());
    let magnitude = information.norm_max();
    let right = linalg::product(information.as_ref(), rotations);
    linalg::multiply_add(information.as_mut(), -1.0, right.as_ref(), rotations.transpose());
    let left = linalg::product(rotations.transpose(), information.as_ref())
        - rotations.transpose() * magnitude;
    linalg::multiply_add(information.as_mut(), -1.0, rotations, left.as_ref());
    Cholesky::new(information)?.forward(projector.as_mut());
    Some(projector)
}
