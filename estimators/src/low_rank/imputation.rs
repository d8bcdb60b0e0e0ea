//! The posterior that a fit keeps, in order to impute missing cells and to shrink scores.

use faer::Mat;

use super::factorisation::{Factorisation, Shrinkage};
use super::posterior::{self, CellDistribution, ModelStructure, ObservedCells, Posterior};
use crate::core::{Absent, Auto, Context, Data, Guess, Result, Ridge, Sparse};
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::numerics::order::quantile;

/// The settings of `logistic` or `poisson` that bear on their fitted values.
#[derive(Clone, Copy)]
pub(super) struct ImputationSettings {
    pub wanted: Auto<bool>,
    pub ridge: Ridge,
    pub intercept: bool,
}

/// Whether `data` has cells that are missing or have weight 0.
///
/// It is always false for a large sparse table whose unlisted cells are zeros, since a posterior would
/// have to list every zero.
pub(super) fn has_missing_cells(data: &Data<'_>) -> bool {
    let has_zero_weight = |weights: faer::MatRef<'_, f64>| {
        weights.col_iter().any(|column| column.iter().any(|&weight| weight == 0.0))
    };
    (data.missing_cells() > 0 || data.weights().is_some_and(has_zero_weight))
        && !is_mostly_zeros(data)
}

/// Whether `data` is a large sparse table whose unlisted cells are zeros.
pub(super) fn is_mostly_zeros(data: &Data<'_>) -> bool {
    Sparse::is_large(data.shape()) && data.sparse_fill() == Some(Absent::Zero)
}

/// Returns the report's note that `posterior=auto` was resolved to true, because cells are missing.
pub(super) fn posterior_guess() -> Guess {
    Guess::new("posterior", true, "cells are missing, so fitted values are posterior means")
}

/// Learns a variational posterior of `data` in this `family` and stores it in `model`, whose fitted
/// values are then posterior means. It does nothing if `settings.wanted` is false.
///
/// `auto` counts as true if the ridge is [`Ridge::Auto`], cells are missing, and the table is not large
/// and sparse. That choice is noted in the report.
pub(super) fn impute_by_posterior(
    model: &mut Factorisation,
    family: Family,
    settings: ImputationSettings,
    data: &Data<'_>,
    context: &Context,
) -> Result<()> {
    let ImputationSettings { wanted, ridge, intercept } = settings;
    let is_large = Sparse::is_large(data.shape()) && data.sparse_fill().is_some();
    if !wanted.0.unwrap_or(ridge == Ridge::Auto && !is_large && has_missing_cells(data)) {
        return Ok(());
    }
    if is_large {
        data.require_dense_memory("the posterior means", 10.0, context)?;
    }
    let cells = ObservedCells::new(data).with_offsets(model.offset.estimate(data)?);
    let structure = ModelStructure {
        rank: model.basis.ncols(),
        likelihood: CellDistribution::Column(family),
        intercept,
        pools_intercepts: false,
        row_intercepts: false,
    };
    let posterior = posterior::learn(&cells, structure, context)?.posterior;
    model.shrinkage = Some(Shrinkage { posterior, score_ridge: None, covers_complete_rows: true });
    if wanted.0.is_none() {
        model.report.guesses.push(posterior_guess());
    }
    Ok(())
}

/// Rotates the `model`'s basis, within its span, to the principal axes of a row's covariance under the
/// `posterior`. The loadings become those axes times their standard deviations, as in a fit without a
/// ridge.
pub(super) fn rotate_to_principal_axes(
    model: &mut Factorisation,
    posterior: &Posterior,
) -> Result<()> {
    let eigen = linalg::symmetric_eigen(posterior.total_covariance(model.basis.as_ref()).as_ref())?;
    model.basis = linalg::product(model.basis.as_ref(), eigen.vectors.as_ref());
    linalg::fix_signs(&mut model.basis);
    let deviations: Vec<f64> = eigen.values.iter().map(|value| value.max(0.0).sqrt()).collect();
    let loadings = linalg::scale_columns(model.basis.as_ref(), &deviations);
    model.objective_loadings = Some(std::mem::replace(&mut model.loadings, loadings));
    Ok(())
}

/// Noise below this fraction of the data's scale is rounding, and would make a row's equations singular.
const MIN_RELATIVE_NOISE: f64 = 1e-5;

/// The scale of the noise is taken from about this many cells, in rows that are evenly spaced.
const RESIDUAL_CELLS: usize = 100_000;

/// The median absolute value of Student's t with 4 degrees of freedom.
const MEDIAN_OF_T: f64 = 0.7407;

/// Estimates the scale of the noise in complete `data`, from the residuals of its projection on the `model`'s axes.
///
/// It is their root mean square under a normal `likelihood`, and otherwise their median absolute value
/// divided by [`MEDIAN_OF_T`]. Either is multiplied by √(d/(d − k)), since the projection removes k of d
/// dimensions.
pub(super) fn residual_scale(
    model: &Factorisation,
    data: &Data<'_>,
    likelihood: CellDistribution,
) -> f64 {
    let (d, rank) = model.basis.shape();
    let step = (data.rows() * d).div_ceil(RESIDUAL_CELLS);
    let centred = |i: usize, j: usize| data.cell(i * step, j) - model.intercepts[j];
    let mut residuals = Mat::from_fn(data.rows().div_ceil(step), d, centred);
    let coordinates = linalg::product(residuals.as_ref(), model.basis.as_ref());
    linalg::multiply_add(residuals.as_mut(), -1.0, coordinates.as_ref(), model.basis.transpose());
    let mut sizes: Vec<f64> =
        residuals.col_iter().flat_map(|column| column.iter()).map(|r| r.abs()).collect();
    let scale = match likelihood {
        CellDistribution::Normal => residuals.norm_l2() / (sizes.len() as f64).sqrt(),
        _ => quantile(&mut sizes, 0.5) / MEDIAN_OF_T,
    };
    (scale * (d as f64 / (d - rank) as f64).sqrt()).max(MIN_RELATIVE_NOISE * model.scale)
}

/// Builds the probabilistic PCA that has the axes of a `model` of complete `data`, and isotropic `noise` of this scale.
///
/// A loading vector of length ℓ gets the length √max(ℓ² − `noise`², 0), and the loadings have no
/// posterior variance.
pub(super) fn probabilistic_pca(
    model: &Factorisation,
    data: &Data<'_>,
    likelihood: CellDistribution,
    noise: f64,
) -> Posterior {
    let d = model.basis.nrows();
    let signal =
        |axis: faer::ColRef<'_, f64>| (axis.squared_norm_l2() - noise * noise).max(0.0).sqrt();
    let lengths: Vec<f64> = model.loadings.col_iter().map(signal).collect();
    Posterior {
        likelihood,
        intercepts: model.intercepts.clone(),
        loadings: linalg::scale_columns(model.basis.as_ref(), &lengths),
        loading_variances: Mat::new(),
        noise_variances: vec![noise * noise; d],
        row_intercept_variance: 0.0,
        weight_unit: data.weights().map_or(1.0, |weights| weights.sum() / (data.rows() * d) as f64),
    }
}
