//! The posteriors of rows under a fitted model, and what follows from them: scores, fitted values and the log-likelihood.
//!
//! *Patterns* are the distinct rows, and a *point* is the vector of the columns' parameters. Posteriors are
//! integrated on the grid that the fit stores, or by adaptive quadrature about each row's mode.

use faer::{Mat, MatRef};

use super::adaptive::{Integrand, Integrator, NodeFunctions};
use super::columns::{Column, Columns};
use super::fit::MarginalFit;
use super::gaussian_posterior::{self, PosteriorMoments};
use super::grid::{GridPosterior, posterior_deviations};
use super::latent::MarginalLatent;
use super::patterns::Patterns;
use super::rule::Rule;
use crate::core::{AxisRotation, Context, Data, Error, Offset, Result};
use crate::likelihood::{Family, MarginalFamily};
use crate::numerics::linalg;
use crate::second_moment::factor_log_likelihood;
use crate::subspace::predictors;

/// A grid resolves a posterior whose standard deviation is at least this fraction of its spacing.
const MIN_RELATIVE_DEVIATION: f64 = 0.7;

/// The distinct `rows`, without the columns that the `fit` left out as constant, and coded as it codes
/// them. Refuses a wrong number of columns, values that a family cannot produce, and offsets if the fit had
/// none.
pub(super) fn patterns(fit: &MarginalFit, rows: &Data<'_>, context: &Context) -> Result<Patterns> {
    let columns = fit.columns();
    let is_uncoded = fit.expanded.is_none() && !columns.iter().any(Column::is_recoded);
    let family = if is_uncoded { fit.family() } else { MarginalFamily::ByColumn };
    family.accepts().check_new_rows(rows, fit.slopes().nrows())?;
    let selected = fit.varying().map(|varying| varying.select(rows.values()));
    let values = selected.as_ref().map_or(rows.values(), Mat::as_ref);
    columns.check(values).map_err(|error| match fit.varying() {
        Some(varying) => varying.expand_error(error),
        None => error,
    })?;
    if fit.offset == Offset::None && rows.offsets().is_some() {
        return Err(Error::unsupported(
            "these rows have offsets, and the model was fitted without offsets",
        ));
    }
    Ok(columns.patterns(values, fit.offset.resolve(rows)?.as_deref(), context))
}

/// The joint density of each of the `patterns` and its latent, for adaptive quadrature. `columns` and
/// `point` must be those of the `fit`.
pub(super) fn integrand<'a>(
    fit: &MarginalFit,
    columns: &'a Columns,
    patterns: &'a Patterns,
    point: &'a [f64],
) -> Result<Integrand<'a>> {
    let likelihoods = fit.likelihoods()?;
    Ok(Integrand {
        columns,
        patterns,
        layout: fit.layout(),
        point,
        likelihoods,
        latent: fit.distribution.density(),
        packed: Default::default(),
    })
}

/// The posteriors of the `patterns` on the grid of the `fit`, which has this `family` and this `point`.
fn grid_posterior<'a>(
    fit: &MarginalFit,
    family: Family,
    patterns: &'a Patterns,
    point: &'a [f64],
) -> GridPosterior<'a> {
    let (nodes, weights) = fit.latent_distribution();
    GridPosterior::new(family, fit.layout().coefficients(point), nodes, weights, patterns)
}

/// Whether the latent's density is known. A learned latent of format version 1 is only weights on a grid.
fn has_density(fit: &MarginalFit) -> bool {
    fit.latent != MarginalLatent::Learned || fit.distribution.mixture.is_some()
}

/// The patterns of counts whose approximate posterior standard deviation is below
/// [`MIN_RELATIVE_DEVIATION`] times the spacing of the fit's grid. New rows can have larger counts than any
/// that the grid was made for. The list is empty for other families, and if the latent has no density to
/// integrate adaptively.
fn too_narrow_for_grid(
    fit: &MarginalFit,
    family: Family,
    patterns: &Patterns,
    point: &[f64],
) -> Vec<usize> {
    if !family.is_log_linear() || !has_density(fit) {
        return Vec::new();
    }
    let nodes = &fit.distribution.nodes;
    let distances = (1..nodes.nrows()).map(|q| (nodes.row(q) - nodes.row(0)).norm_l2());
    let spacing = distances.fold(f64::INFINITY, f64::min);
    let deviations = posterior_deviations(family, patterns, fit.layout(), point);
    (0..patterns.len()).filter(|&p| deviations[p] < MIN_RELATIVE_DEVIATION * spacing).collect()
}

/// Each row's posterior means of the `functions`, which map the nodes and the predictors there to `outputs`
/// values for each node. It uses the fit's grid where that resolves the posterior, and otherwise adaptive
/// quadrature. An empty row has NaN.
fn posterior_means(
    fit: &MarginalFit,
    rows: &Data<'_>,
    outputs: usize,
    context: &Context,
    functions: &NodeFunctions<'_>,
) -> Result<Mat<f64>> {
    let columns = fit.columns();
    let point = fit.point();
    let patterns = &patterns(fit, rows, context)?;
    context.checkpoint(0, 0)?;
    let (mut means, needs_adaptive) = match columns.grid_family() {
        Some(family) if !fit.distribution.is_adaptive => {
            let nodes = fit.distribution.nodes.as_ref();
            let at_nodes = functions(nodes, fit.layout().predictors(&point, nodes));
            let means = grid_posterior(fit, family, patterns, &point)
                .expectations(at_nodes.as_ref(), context);
            (means, too_narrow_for_grid(fit, family, patterns, &point))
        }
        _ => (vec![0.0; outputs * patterns.len()], (0..patterns.len()).collect()),
    };
    if !needs_adaptive.is_empty() {
        let integrand = integrand(fit, &columns, patterns, &point)?;
        let integrator = Integrator::for_fitted(&integrand, fit.distribution.rule, context);
        for (p, values) in needs_adaptive.iter().zip(integrator.expectations(
            &integrand,
            &needs_adaptive,
            functions,
        )?) {
            means[p * outputs..][..outputs].copy_from_slice(&values);
        }
    }
    Ok(patterns.expand_to_rows(outputs, |p, c| means[p * outputs + c]))
}

/// The posterior means of the rows' latents.
pub(super) fn scores(fit: &MarginalFit, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
    if rows.missing_cells() == 0
        && let Some(noise) = gaussian_posterior::noise_for_plain_rows(fit, rows)?
    {
        return Ok(gaussian_posterior::complete_row_means(fit, &noise, rows));
    }
    if fit.distribution.rule == Rule::Exact {
        return Ok(posterior_moments(fit, rows, None, context)?.means);
    }
    posterior_means(fit, rows, fit.slopes.ncols(), context, &|nodes, _| nodes.to_owned())
}

/// The posterior means and standard deviations of the rows' latents, after the `rotation` if there is one.
pub(super) fn posterior_moments(
    fit: &MarginalFit,
    rows: &Data<'_>,
    rotation: Option<&dyn AxisRotation>,
    context: &Context,
) -> Result<PosteriorMoments> {
    let k = fit.slopes.ncols();
    let map = rotation.map_or_else(|| Mat::identity(k, k), AxisRotation::on_scores);
    if fit.distribution.rule == Rule::Exact {
        return gaussian_posterior::moments(
            fit,
            &patterns(fit, rows, context)?,
            map.as_ref(),
            context,
        );
    }
    let latents_and_squares = |nodes: MatRef<'_, f64>, _: Mat<f64>| {
        let nodes = linalg::product(nodes, map.as_ref());
        Mat::from_fn(nodes.nrows(), 2 * k, |q, c| {
            if c < k { nodes[(q, c)] } else { nodes[(q, c - k)].powi(2) }
        })
    };
    let moments = posterior_means(fit, rows, 2 * k, context, &latents_and_squares)?;
    // Rounding may leave a tiny negative variance. Unlike `max`, `abs` keeps a NaN.
    let deviation = |i, a| (moments[(i, k + a)] - moments[(i, a)].powi(2)).abs().sqrt();
    Ok(PosteriorMoments {
        means: moments.subcols(0, k).to_owned(),
        deviations: Mat::from_fn(rows.rows(), k, deviation),
    })
}

/// The posterior mean of each cell's expected value.
pub(super) fn fitted_values(
    fit: &MarginalFit,
    rows: &Data<'_>,
    context: &Context,
) -> Result<Mat<f64>> {
    let d = fit.intercepts.len();
    if fit.distribution.rule == Rule::Exact {
        let scores = scores(fit, rows, context)?;
        let mut means = Mat::from_fn(rows.rows(), d, |_, j| fit.intercepts[j]);
        linalg::multiply_add(means.as_mut(), 1.0, scores.as_ref(), fit.slopes.transpose());
        return Ok(means);
    }
    let columns = fit.columns();
    let likelihoods = fit.likelihoods()?;
    let offsets = fit.offset.resolve(rows)?;
    let mut means = posterior_means(fit, rows, d, context, &|_, mut predictors| {
        for (j, likelihood) in likelihoods.iter().enumerate() {
            likelihood
                .apply_inverse_link(predictors.col_as_slice_mut(j), &columns[j].coding.levels);
        }
        predictors
    })?;
    for (j, column) in columns.iter().enumerate() {
        let offsets = offsets.as_ref().filter(|_| column.takes_offsets());
        for (i, mean) in means.col_as_slice_mut(j).iter_mut().enumerate() {
            let exposure = offsets.map_or(1.0, |offsets| offsets[i].exp());
            *mean = column.coding.centre + column.coding.scale * exposure * *mean;
        }
    }
    Ok(means)
}

/// Each cell's expected value at these `latents`, for an exposure of 1.
pub(super) fn expected_values(fit: &MarginalFit, latents: &Data<'_>) -> Result<Mat<f64>> {
    let mut all = predictors(latents, fit.slopes.as_ref(), &fit.intercepts)?;
    for (j, (column, likelihood)) in fit.columns().iter().zip(fit.likelihoods()?).enumerate() {
        let coding = &column.coding;
        let values = all.col_as_slice_mut(j);
        values.iter_mut().for_each(|x| *x = (*x - coding.centre) / coding.scale);
        likelihood.apply_inverse_link(values, &coding.levels);
        values.iter_mut().for_each(|mean| *mean = coding.centre + coding.scale * *mean);
    }
    Ok(all)
}

/// The marginal log-likelihood of `rows`.
pub(super) fn log_likelihood(fit: &MarginalFit, rows: &Data<'_>, context: &Context) -> Result<f64> {
    if let Some(noise) = gaussian_posterior::noise_for_plain_rows(fit, rows)? {
        return factor_log_likelihood(rows, fit.slopes.as_ref(), &noise, &fit.intercepts, context);
    }
    let columns = fit.columns();
    let point = fit.point();
    let patterns = &patterns(fit, rows, context)?;
    let mean = match columns.grid_family() {
        Some(family) if !has_density(fit) => {
            let by_pattern = grid_posterior(fit, family, patterns, &point).log_likelihoods(context);
            patterns.mean(|p| by_pattern[p])
        }
        _ => {
            let integrand = integrand(fit, &columns, patterns, &point)?;
            let integrator = Integrator::for_fitted(&integrand, fit.distribution.rule, context);
            let log_mass: f64 =
                fit.distribution.axes.iter().map(|axis| axis.tabulated().log_mass).sum();
            integrator.mean_log_likelihood(&integrand)? + columns.omitted_log_likelihood(patterns)
                - log_mass
        }
    };
    Ok(patterns.rows as f64 * mean)
}
