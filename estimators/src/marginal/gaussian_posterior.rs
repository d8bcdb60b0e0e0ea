//! The posterior of a row of Gaussian columns under a normal latent, which needs no nodes.
//!
//! Over the observed cells, it has the precision P = I + Σⱼ vⱼvⱼᵀ/ψⱼ and the mean P⁻¹ Σⱼ vⱼ(yⱼ − bⱼ)/ψⱼ.

use faer::{Mat, MatRef};

use super::fit::MarginalFit;
use super::patterns::Patterns;
use crate::core::{Context, Error, Result};
use crate::numerics::linalg::{self, Cholesky};

/// The posterior moments of k linear functions of the latent, for each pattern.
pub(super) struct Moments {
    /// k × P
    pub means: Mat<f64>,
    /// k × P
    pub deviations: Mat<f64>,
}

/// The moments of the latent times the k × k `map`, for `patterns` under the `fit`.
pub(super) fn moments(
    fit: &MarginalFit,
    patterns: &Patterns,
    map: MatRef<'_, f64>,
    context: &Context,
) -> Result<Moments> {
    let (d, k) = fit.slopes.shape();
    let coefficients = fit.coefficients();
    let coefficients = MatRef::from_row_major_slice(&coefficients, d, k + 1);
    let deviations: Vec<f64> = fit.laws()?.iter().map(|law| law.noise_deviation(0.0)).collect();
    let whitened = Mat::from_fn(d, k, |j, a| coefficients[(j, 1 + a)] / deviations[j]);
    let residuals = Mat::from_fn(d, patterns.len(), |j, p| {
        let residual = (patterns.values[(j, p)] - coefficients[(j, 0)]) / deviations[j];
        if patterns.is_observed(j, p) { residual } else { 0.0 }
    });
    let pulls = linalg::product(whitened.transpose(), residuals.as_ref());

    let mut moments =
        Moments { means: Mat::zeros(k, patterns.len()), deviations: Mat::zeros(k, patterns.len()) };
    // Complete rows all have one precision.
    let alike = if patterns.is_complete() { patterns.len().max(1) } else { 1 };
    for first in (0..patterns.len()).step_by(alike) {
        context.checkpoint(0, 0)?;
        let observed =
            Mat::from_fn(
                d,
                k,
                |j, a| if patterns.is_observed(j, first) { whitened[(j, a)] } else { 0.0 },
            );
        let mut precision = Mat::identity(k, k);
        linalg::add_lower_gram(precision.as_mut(), observed.as_ref());
        let factor = Cholesky::new(precision)
            .ok_or_else(|| Error::numerical("a row's posterior precision overflowed"))?;
        let mut root = map.to_owned();
        factor.forward(root.as_mut());
        let spreads: Vec<f64> = root.col_iter().map(|column| column.norm_l2()).collect();
        factor.backward(root.as_mut());
        let means = moments.means.subcols_mut(first, alike);
        linalg::multiply(means, root.transpose(), pulls.subcols(first, alike));
        for p in first..first + alike {
            moments.deviations.col_as_slice_mut(p).copy_from_slice(&spreads);
        }
    }
    Ok(moments)
}
