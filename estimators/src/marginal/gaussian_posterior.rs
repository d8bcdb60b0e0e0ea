//! The posterior of a row of Gaussian columns under a normal latent, which needs no quadrature.
//!
//! Over the observed cells, it has the precision P = I + Σⱼ vⱼvⱼᵀ/ψⱼ and the mean P⁻¹ Σⱼ vⱼ(yⱼ − bⱼ)/ψⱼ.
//!
//! Here yⱼ is the cell of column j, and bⱼ, vⱼ and ψⱼ are that column's intercept, slopes and noise
//! variance.

use faer::{Mat, MatRef};

use super::columns::Column;
use super::fit::MarginalFit;
use super::patterns::Patterns;
use super::rule::Rule;
use crate::core::{Context, Data, Error, Result};
use crate::likelihood::CellLikelihood;
use crate::numerics::centred::project;
use crate::numerics::linalg::{self, Cholesky};
use crate::second_moment::FactorModel;

/// The n × k posterior means and standard deviations of the rows' latents.
pub(super) struct PosteriorMoments {
    pub means: Mat<f64>,
    pub deviations: Mat<f64>,
}

/// The posterior means and standard deviations of uᵀ × `map`, for the latent u and a k × k `map`.
/// `patterns` holds the distinct rows, and the result has a row for each row of the data.
pub(super) fn moments(
    fit: &MarginalFit,
    patterns: &Patterns,
    map: MatRef<'_, f64>,
    context: &Context,
) -> Result<PosteriorMoments> {
    let (d, k) = fit.slopes.shape();
    let layout = fit.layout();
    let point = fit.point();
    let noise: Vec<f64> =
        fit.likelihoods()?.iter().map(|likelihood| likelihood.noise_deviation(0.0)).collect();
    let whitened_slopes = Mat::from_fn(d, k, |j, a| point[layout.slope_index(j, a)] / noise[j]);
    let whitened_cells = Mat::from_fn(d, patterns.len(), |j, p| {
        let residual = (patterns.values[(j, p)] - point[layout.intercept_index(j)]) / noise[j];
        if patterns.is_observed(j, p) { residual } else { 0.0 }
    });
    let statistics = linalg::product(whitened_slopes.transpose(), whitened_cells.as_ref());

    let mut means = Mat::zeros(k, patterns.len());
    let mut deviations = Mat::zeros(k, patterns.len());
    // Complete rows all have one precision, and form one group.
    let group_size = if patterns.is_complete() { patterns.len().max(1) } else { 1 };
    for first in (0..patterns.len()).step_by(group_size) {
        context.checkpoint(0, 0)?;
        let observed = Mat::from_fn(d, k, |j, a| {
            if patterns.is_observed(j, first) { whitened_slopes[(j, a)] } else { 0.0 }
        });
        let mut precision = Mat::identity(k, k);
        linalg::add_lower_gram(precision.as_mut(), observed.as_ref());
        let factor = Cholesky::new(precision)
            .ok_or_else(|| Error::numerical("a row's posterior precision overflowed"))?;
        let mut solved = map.to_owned();
        factor.forward(solved.as_mut());
        let group_deviations: Vec<f64> = solved.col_iter().map(|column| column.norm_l2()).collect();
        factor.backward(solved.as_mut());
        linalg::multiply(
            means.subcols_mut(first, group_size),
            solved.transpose(),
            statistics.subcols(first, group_size),
        );
        for p in first..first + group_size {
            deviations.col_as_slice_mut(p).copy_from_slice(&group_deviations);
        }
    }
    Ok(PosteriorMoments {
        means: patterns.expand_to_rows(k, |p, a| means[(a, p)]),
        deviations: patterns.expand_to_rows(k, |p, a| deviations[(a, p)]),
    })
}

/// The noise variances in the data's units, if `rows` can be scored as they are by the formulas of factor
/// analysis. That needs a Gaussian model with a normal latent that has left out no column, and no offsets.
pub(super) fn noise_for_plain_rows(fit: &MarginalFit, rows: &Data<'_>) -> Result<Option<Vec<f64>>> {
    let is_plain = fit.varying().is_none() && rows.offsets().is_none() && rows.sparse().is_none();
    if fit.distribution.rule != Rule::Exact || !is_plain {
        return Ok(None);
    }
    fit.family().accepts().check_new_rows(rows, fit.slopes.nrows())?;
    let deviation = |(column, likelihood): (&Column, Box<dyn CellLikelihood>)| {
        column.coding.scale * likelihood.noise_deviation(0.0)
    };
    let columns = fit.columns();
    let deviations = columns.iter().zip(fit.likelihoods()?).map(deviation);
    Ok(Some(deviations.map(|deviation| deviation * deviation).collect()))
}

/// The posterior means of complete `rows`, under the fit with these `noise` variances.
pub(super) fn complete_row_means(fit: &MarginalFit, noise: &[f64], rows: &Data<'_>) -> Mat<f64> {
    let model = FactorModel::with_noise(&fit.report, fit.slopes.clone(), noise, &fit.intercepts);
    project(rows.dense(), &fit.intercepts, model.score_weights().as_ref())
}
