//! The posteriors of rows under a fitted model.

use faer::{Mat, MatRef};

use super::adaptive::{Functions, Integral, Integrand, Lattice, Prior};
use super::columns::{Column, Columns};
use super::fit::MarginalFit;
use super::gaussian_posterior;
use super::grid::Posterior;
use super::independent::Density;
use super::latent::{Latent, MarginalLatent};
use super::patterns::Patterns;
use super::rule::Rule;
use crate::core::{AxisRotation, Context, Data, Error, Offset, Result};
use crate::likelihood::MarginalFamily;
use crate::numerics::linalg;
use crate::subspace::predictors;

/// The most nodes of a row's own rule, and the seed of random ones, once the model is fitted.
pub(super) const SCORING_NODES: (usize, u64) = (40_000, 0);

/// The distinct `rows`, if they suit the `fit`.
pub(super) fn patterns(fit: &MarginalFit, rows: &Data<'_>) -> Result<Patterns> {
    let columns = fit.columns();
    let is_plain = fit.widened.is_none() && !columns.iter().any(Column::is_recoded);
    let family = if is_plain { fit.family() } else { MarginalFamily::ByColumn };
    family.accepts().check_new_rows(rows, fit.slopes().nrows())?;
    let narrowed = fit.layout().map(|layout| layout.narrowed(rows.values()));
    let values = narrowed.as_ref().map_or(rows.values(), Mat::as_ref);
    columns.check(values).map_err(|error| match fit.layout() {
        Some(layout) => layout.widened_error(error),
        None => error,
    })?;
    if fit.offset == Offset::None && rows.offsets().is_some() {
        return Err(Error::unsupported("these rows have offsets, and the fit was made without"));
    }
    Ok(columns.patterns(values, fit.offset.resolve(rows)?.as_deref()))
}

/// The `fit`, which has these `columns` and `coefficients`, ready to integrate the `patterns`.
pub(super) fn integrand<'a>(
    fit: &'a MarginalFit,
    columns: &'a Columns,
    patterns: &'a Patterns,
    coefficients: &'a [f64],
) -> Result<Integrand<'a>> {
    let prior = match (&fit.law.bumps, &fit.law.axes[..]) {
        (Some(bumps), _) => Prior::Bumps(Lattice::of(bumps)),
        (None, []) => Prior::Normal,
        (None, axes) => Prior::Independent(axes.iter().map(Density::spline).collect()),
    };
    Ok(Integrand { columns, patterns, coefficients, own: &fit.own, laws: fit.laws()?, prior })
}

/// Each row's posterior means of the `functions`; NaN for an empty row.
fn posterior_means(
    fit: &MarginalFit,
    rows: &Data<'_>,
    context: &Context,
    functions: &Functions<'_>,
) -> Result<Mat<f64>> {
    let ((d, k), columns, coefficients) = (fit.slopes.shape(), fit.columns(), fit.coefficients());
    let (patterns, Latent { nodes, bumps, is_adaptive, rule, .. }) =
        (&patterns(fit, rows)?, &fit.law);
    context.checkpoint(0, 0)?;
    let by_column = MatRef::from_column_major_slice(&coefficients, k + 1, d);
    let m = functions(Mat::zeros(1, k).as_ref(), Mat::zeros(1, d)).ncols();
    let (mut means, narrow): (Vec<f64>, Vec<usize>) = match columns
        .grid_family()
        .filter(|_| !is_adaptive)
    {
        None => (vec![0.0; m * patterns.len()], (0..patterns.len()).collect()),
        Some(family) => {
            let posterior = Posterior::new(family, by_column, fit.latent_distribution(), patterns);
            let at_nodes =
                functions(nodes.as_ref(), linalg::product(posterior.design.as_ref(), by_column));
            // New rows can have larger counts than any that the grid was made for.
            let spacing = (1..nodes.nrows())
                .map(|q| (nodes.row(q) - nodes.row(0)).norm_l2())
                .fold(f64::INFINITY, f64::min);
            let may_leave =
                family.is_log_linear() && (bumps.is_some() || fit.latent == MarginalLatent::Normal);
            let widths = patterns.posterior_widths(family, &coefficients).zip(0..);
            let narrow =
                widths.filter(|&(width, _)| may_leave && width < 0.7 * spacing).map(|row| row.1);
            (posterior.expectations(at_nodes.as_ref(), context), narrow.collect())
        }
    };
    if !narrow.is_empty() {
        let model = integrand(fit, &columns, patterns, &coefficients)?;
        let own = Integral::new(&model, *rule, SCORING_NODES, context)
            .expectations(&model, &narrow, functions)?;
        narrow.iter().zip(own).for_each(|(p, own)| means[p * m..][..m].copy_from_slice(&own));
    }
    let mean = |i: usize, c| patterns.of_row[i].map_or(f64::NAN, |p| means[p as usize * m + c]);
    Ok(Mat::from_fn(rows.rows(), m, mean))
}

/// The posterior means of the rows' latents.
pub(super) fn scores(fit: &MarginalFit, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
    if fit.law.rule == Rule::Exact {
        return Ok(means_and_deviations(fit, rows, None, context)?.0);
    }
    posterior_means(fit, rows, context, &|nodes, _| nodes.to_owned())
}

/// The posterior means and standard deviations of the rows' latents, after `turn` if there is one.
pub(super) fn means_and_deviations(
    fit: &MarginalFit,
    rows: &Data<'_>,
    turn: Option<&dyn AxisRotation>,
    context: &Context,
) -> Result<(Mat<f64>, Mat<f64>)> {
    let k = fit.slopes.ncols();
    let on_scores = turn.map_or_else(|| Mat::identity(k, k), AxisRotation::on_scores);
    if fit.law.rule == Rule::Exact {
        let patterns = patterns(fit, rows)?;
        let moments = gaussian_posterior::moments(fit, &patterns, on_scores.as_ref(), context)?;
        let by_row = |values: &Mat<f64>| {
            let entry =
                |i: usize, a| patterns.of_row[i].map_or(f64::NAN, |p| values[(a, p as usize)]);
            Mat::from_fn(rows.rows(), k, entry)
        };
        return Ok((by_row(&moments.means), by_row(&moments.deviations)));
    }
    let moments = posterior_means(fit, rows, context, &|nodes, _| {
        let nodes = linalg::product(nodes, on_scores.as_ref());
        Mat::from_fn(nodes.nrows(), 2 * k, |q, c| {
            if c < k { nodes[(q, c)] } else { nodes[(q, c - k)].powi(2) }
        })
    })?;
    // Rounding may leave a tiny negative variance; unlike `max`, this keeps a NaN.
    let deviation = |i, a| (moments[(i, k + a)] - moments[(i, a)].powi(2)).abs().sqrt();
    Ok((moments.subcols(0, k).to_owned(), Mat::from_fn(rows.rows(), k, deviation)))
}

/// The posterior mean of each cell's expected value.
pub(super) fn cell_means(
    fit: &MarginalFit,
    rows: &Data<'_>,
    context: &Context,
) -> Result<Mat<f64>> {
    if fit.law.rule == Rule::Exact {
        let scores = scores(fit, rows, context)?;
        let mut means = Mat::from_fn(rows.rows(), fit.intercepts.len(), |_, j| fit.intercepts[j]);
        linalg::multiply_add(means.as_mut(), 1.0, scores.as_ref(), fit.slopes.transpose());
        return Ok(means);
    }
    let (columns, laws, offsets) = (fit.columns(), fit.laws()?, fit.offset.resolve(rows)?);
    let mut means = posterior_means(fit, rows, context, &|_, mut predictors| {
        (0..laws.len()).for_each(|j| {
            laws[j].apply_inverse_link(predictors.col_as_slice_mut(j), &columns[j].coding.levels)
        });
        predictors
    })?;
    for (j, column) in columns.iter().enumerate() {
        for (i, mean) in means.col_as_slice_mut(j).iter_mut().enumerate() {
            let exposure =
                offsets.as_ref().filter(|_| column.takes_offsets()).map_or(1.0, |all| all[i].exp());
            *mean = column.coding.centre + column.coding.scale * exposure * *mean;
        }
    }
    Ok(means)
}

/// Each cell's expected value at these `latents`, for an exposure of 1.
pub(super) fn means_at(fit: &MarginalFit, latents: &Data<'_>) -> Result<Mat<f64>> {
    let mut means = predictors(latents, fit.slopes.as_ref(), &fit.intercepts)?;
    for (j, (column, law)) in fit.columns().iter().zip(fit.laws()?).enumerate() {
        let own = means.col_as_slice_mut(j);
        own.iter_mut().for_each(|x| *x = (*x - column.coding.centre) / column.coding.scale);
        law.apply_inverse_link(own, &column.coding.levels);
        own.iter_mut().for_each(|mean| *mean = column.coding.centre + column.coding.scale * *mean);
    }
    Ok(means)
}

/// The marginal log-likelihood of `rows`.
pub(super) fn log_likelihood(fit: &MarginalFit, rows: &Data<'_>, context: &Context) -> Result<f64> {
    let ((d, k), columns, coefficients) = (fit.slopes.shape(), fit.columns(), fit.coefficients());
    let (patterns, Latent { bumps, axes, rule, .. }) = (&patterns(fit, rows)?, &fit.law);
    // The first release stored a learned latent as weights on a grid alone.
    let is_only_weights =
        fit.latent != MarginalLatent::Normal && bumps.is_none() && axes.is_empty();
    let mean = match columns.grid_family().filter(|_| is_only_weights) {
        Some(family) => {
            let by_column = MatRef::from_column_major_slice(&coefficients, k + 1, d);
            let posterior = Posterior::new(family, by_column, fit.latent_distribution(), patterns);
            let each = posterior.log_likelihoods(context);
            patterns.mean(|p| each[p])
        }
        None => {
            let model = integrand(fit, &columns, patterns, &coefficients)?;
            let integral = Integral::new(&model, *rule, SCORING_NODES, context);
            let log_mass: f64 = axes.iter().map(|axis| axis.tabulated().log_mass).sum();
            integral.mean_log_likelihood(&model)? + columns.omitted_log_likelihood(patterns)
                - log_mass
        }
    };
    Ok(patterns.rows as f64 * mean)
}
