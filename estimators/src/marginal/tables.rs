//! The tables and estimates that an analyst reports of a fit, beyond its slopes and scores.
//!
//! A column's *reported parameters* are its thresholds, its dispersion or its noise variance, in the units
//! of the data.

use faer::Mat;

use super::assessment::{self, PairCorrelation};
use super::columns::Column;
use super::curves;
use super::fit::MarginalFit;
use super::gaussian_posterior::PosteriorMoments;
use super::latent::{FittedLatent, MarginalLatent};
use crate::core::{AxisRotation, Context, Data, Estimate, Result, RotationScale, Table, TableRows};
use crate::likelihood::{MarginalFamily, ScaleMixture};
use crate::numerics::linalg;

/// This many of the pairs with the largest residual correlations are listed.
const LISTED_PAIRS: usize = 20;

/// The reported parameters of each column of the `fit`.
fn reported_parameters(fit: &MarginalFit) -> Vec<Vec<f64>> {
    let report = |(column, &intercept): (&Column, &f64)| {
        column.reported_parameters(intercept, &fit.auxiliary[column.auxiliary.clone()])
    };
    fit.columns().iter().zip(&fit.intercepts).map(report).collect()
}

/// Sorts the reported parameters into tables of thresholds, dispersions and noise variances. A table is left
/// out if no column has such a parameter.
fn auxiliary_tables(fit: &MarginalFit) -> Vec<Table> {
    let values = reported_parameters(fit);
    let columns = fit.columns();
    let table = |name: &str,
                 heading: &dyn Fn(usize) -> String,
                 includes: &dyn Fn(&Column) -> bool| {
        let width =
            (0..columns.len()).filter(|&j| includes(&columns[j])).map(|j| values[j].len()).max()?;
        let cell = |j: usize, c: usize| match values[j].get(c) {
            Some(&value) if includes(&columns[j]) => value,
            _ => f64::NAN,
        };
        let headings = (1..=width).map(heading).collect();
        Some(Table::from_matrix(
            name,
            TableRows::Variables,
            headings,
            Mat::from_fn(columns.len(), width, cell),
        ))
    };
    let has_ordinal = columns.has_family(MarginalFamily::Ordinal);
    let has_dispersion = |column: &Column| {
        !column.is_item() && !column.is_continuous() && !column.auxiliary.is_empty()
    };
    let tables = [
        table("thresholds", &|c| format!("d{c}"), &|column| has_ordinal && column.is_item()),
        table("dispersions", &|_| "dispersion".to_owned(), &has_dispersion),
        table("noise_variances", &|_| "noise_variance".to_owned(), &Column::is_continuous),
    ];
    tables.into_iter().flatten().collect()
}

/// The intercepts, with NaN for ordinal columns, since those report thresholds. `None` if all columns are ordinal.
fn intercept_column(fit: &MarginalFit) -> Option<Vec<f64>> {
    let blank = |(&value, column): (&f64, &Column)| {
        if column.family == MarginalFamily::Ordinal { f64::NAN } else { value }
    };
    (fit.family() != MarginalFamily::Ordinal)
        .then(|| fit.intercepts.iter().zip(fit.columns().iter()).map(blank).collect())
}

/// The tables of the parameters that no rotation changes.
pub(super) fn parameter_tables(fit: &MarginalFit) -> Vec<Table> {
    let mut tables = Vec::new();
    if let Some(intercepts) = intercept_column(fit) {
        tables.push(Table::intercepts(&intercepts));
    }
    tables.extend(auxiliary_tables(fit));
    tables.extend(mixture_noise(fit));
    tables
}

/// The table of the weights and variances of the Gaussians in the `mixture` family's noise, in increasing
/// order of variance. They are taken from the column with the smallest rounding width. `None` if no column
/// has that family.
fn mixture_noise(fit: &MarginalFit) -> Option<Table> {
    let mixtures = fit.columns.iter().filter(|column| column.family == MarginalFamily::Mixture);
    let Column { coding, auxiliary, .. } =
        mixtures.min_by(|a, b| a.coding.resolution.total_cmp(&b.coding.resolution))?;
    let mut components: Vec<_> =
        ScaleMixture::new(coding, &fit.auxiliary[auxiliary.clone()]).components().collect();
    components.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (weights, variances): (Vec<f64>, Vec<f64>) = components
        .into_iter()
        .map(|(weight, variance)| (weight, variance * coding.scale.powi(2)))
        .unzip();
    Some(Table::new(
        "noise",
        TableRows::Numbered("component"),
        &[("weight", weights), ("variance", variances)],
    ))
}

/// The tables that depend on the axes, which are the fit's own or those after a `rotation`: the scores'
/// posterior deviations, the standardised loadings, the reliabilities, and the distribution of a latent that
/// is not normal.
pub(super) fn axis_tables(
    fit: &MarginalFit,
    data: &Data<'_>,
    rotation: Option<&dyn AxisRotation>,
    context: &Context,
) -> Result<Vec<Table>> {
    let moments = fit.posterior_moments(data, rotation, context)?;
    let reliability = empirical_reliability(&moments);
    let components = Table::components(fit.slopes.ncols());
    let mut tables = vec![Table::from_matrix(
        "score_deviations",
        TableRows::Observations,
        components,
        moments.deviations,
    )];
    match fit.latent {
        MarginalLatent::Normal => {}
        MarginalLatent::Learned => tables.push(latent_distribution(&fit.distribution, rotation)),
        // Rotated axes are not independent, so they have no densities of their own.
        _ if rotation.is_some() => {}
        _ => tables.push(latent_densities(fit)),
    }
    if !fit.noise_deviations.is_empty() {
        tables.push(standardized_loadings(fit, rotation));
    }
    tables.push(reliability);
    Ok(tables)
}

/// For each axis, B / (B + W), where B is the variance of the posterior means over the rows and W is the
/// mean posterior variance.
fn empirical_reliability(PosteriorMoments { means, deviations }: &PosteriorMoments) -> Table {
    let reliability = |a: usize| {
        let rows: Vec<usize> = (0..means.nrows()).filter(|&i| !means[(i, a)].is_nan()).collect();
        let centre = rows.iter().map(|&i| means[(i, a)]).sum::<f64>() / rows.len() as f64;
        let between: f64 = rows.iter().map(|&i| (means[(i, a)] - centre).powi(2)).sum();
        let within: f64 = rows.iter().map(|&i| deviations[(i, a)].powi(2)).sum();
        between / (between + within)
    };
    let values: Vec<f64> = (0..means.ncols()).map(reliability).collect();
    Table::new("reliability", TableRows::Numbered("component"), &[("reliability", values)])
}

/// The standardised loadings after any `rotation`, and the communalities.
fn standardized_loadings(fit: &MarginalFit, rotation: Option<&dyn AxisRotation>) -> Table {
    let (d, k) = fit.slopes.shape();
    let unrotated =
        RotationScale::Standardized(fit.noise_deviations.clone()).apply(fit.slopes.as_ref());
    let mut values = match rotation {
        Some(rotation) => linalg::product(unrotated.as_ref(), rotation.on_loadings().as_ref()),
        None => unrotated.clone(),
    };
    values.resize_with(d, k + 1, |j, _| unrotated.row(j).squared_norm_l2());
    let headings = [Table::components(k), vec!["communality".to_owned()]].concat();
    Table::from_matrix("standardized_loadings", TableRows::Variables, headings, values)
}

/// The nodes of a learned latent after any `rotation`, and their weights.
fn latent_distribution(latent: &FittedLatent, rotation: Option<&dyn AxisRotation>) -> Table {
    let (size, k) = latent.nodes.shape();
    let headings = (1..=k).map(|a| format!("u{a}")).chain(["weight".to_owned()]).collect();
    let mut values = match rotation {
        Some(rotation) => linalg::product(latent.nodes.as_ref(), rotation.on_scores().as_ref()),
        None => latent.nodes.clone(),
    };
    values.resize_with(size, k + 1, |q, _| latent.weights[q]);
    Table::from_matrix("latent_distribution", TableRows::Numbered("node"), headings, values)
}

/// The densities of independent axes.
fn latent_densities(fit: &MarginalFit) -> Table {
    let mut columns: Vec<(String, Vec<f64>)> =
        vec![("u".to_owned(), curves::abscissae().collect())];
    columns
        .extend(Table::components(fit.slopes.ncols()).into_iter().zip(curves::axis_densities(fit)));
    Table::new("latent_densities", TableRows::Numbered("point"), &columns)
}

/// The pairs of columns with the largest residual correlations, if any pair has one.
pub(super) fn residual_pairs(
    fit: &MarginalFit,
    data: &Data<'_>,
    context: &Context,
) -> Result<Option<Table>> {
    let mut pairs = assessment::pair_correlations(fit, data, context)?;
    if pairs.is_empty() {
        return Ok(None);
    }
    pairs.truncate(LISTED_PAIRS);
    let cells = |pair: &PairCorrelation| [pair.observed, pair.implied, pair.residual(), pair.rows];
    let headings = ["observed", "implied", "residual", "rows"].map(str::to_owned).to_vec();
    let values = Mat::from_fn(pairs.len(), headings.len(), |i, c| cells(&pairs[i])[c]);
    let rows = TableRows::Pairs(pairs.iter().map(|pair| pair.columns).collect());
    Ok(Some(Table::from_matrix("residual_pairs", rows, headings, values)))
}

/// The slopes, the intercepts and the reported parameters.
pub(super) fn estimates(fit: &MarginalFit) -> Vec<Estimate> {
    let mut estimates = Estimate::from_matrix("loadings", fit.slopes.as_ref());
    estimates.extend(Estimate::from_variables("intercepts", fit.intercepts.iter().copied()));
    for table in auxiliary_tables(fit) {
        for (heading, values) in table.columns.iter().zip(table.values.col_iter()) {
            let name = if table.name == "thresholds" { heading } else { &table.name };
            estimates.extend(Estimate::from_variables(name, values.iter().copied()));
        }
    }
    estimates.retain(|estimate| !estimate.value.is_nan());
    estimates
}
