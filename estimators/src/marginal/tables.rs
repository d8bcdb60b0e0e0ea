//! What an analyst reports of a fit, beyond its slopes and scores.

use faer::Mat;

use super::assessment::{self, Pair};
use super::columns::{Column, ColumnTest};
use super::fit::MarginalFit;
use super::latent::{Latent, MarginalLatent};
use super::{scoring, standard_errors};
use crate::core::{
    AxisRotation, Context, Curve, CurveKind, Data, Estimate, Fit, Result, RotationScale, Table,
    TableRows,
};
use crate::likelihood::MarginalFamily;
use crate::likelihood::{GradedResponse, ScaleMixture};
use crate::numerics::linalg;

/// Residual correlations are taken for up to this many columns, and so many of the worst are listed.
const MOST_PAIRED: usize = 200;
const WORST_PAIRS: usize = 20;

/// Where the latent has no grid, what the model implies is taken over this many points.
const POINTS: usize = 1 << 15;

/// The residual correlations of a short table take fewer: so many for each row, and at least the latter.
const POINTS_A_ROW: usize = 4;
const LEAST_POINTS: usize = 1 << 12;

/// Curves span this many standard deviations of the latent to each side, in steps of a twentieth.
const REACH: i32 = 4;

/// For each kind of reported value that some column has: the name of its table, its headings, and the `values` under those.
fn by_kind(fit: &MarginalFit, values: &[Vec<f64>]) -> Vec<(&'static str, Vec<String>, Mat<f64>)> {
    let columns = fit.columns();
    let kinds: [(_, _, ColumnTest<'_>); 3] = [
        ("thresholds", None, &|column| {
            column.is_item() && columns.has_family(MarginalFamily::Ordinal)
        }),
        ("dispersions", Some("dispersion"), &|column| {
            column.family == MarginalFamily::NegativeBinomial
        }),
        ("noise_variances", Some("noise_variance"), &Column::is_continuous),
    ];
    let of_kind = |(name, heading, has): (_, Option<&str>, ColumnTest<'_>)| {
        let width = columns
            .iter()
            .zip(values)
            .filter(|(column, _)| has(column))
            .map(|(_, own)| own.len())
            .max()?;
        let headings =
            (1..=width).map(|c| heading.map_or_else(|| format!("d{c}"), str::to_owned)).collect();
        let cell = |j: usize, c: usize| {
            values[j].get(c).copied().filter(|_| has(&columns[j])).unwrap_or(f64::NAN)
        };
        Some((name, headings, Mat::from_fn(columns.len(), width, cell)))
    };
    kinds.into_iter().filter_map(of_kind).collect()
}

fn reported(fit: &MarginalFit) -> Vec<Vec<f64>> {
    let of_column = |(column, &intercept): (&Column, &f64)| {
        column.reported_parameters(intercept, &fit.own[column.auxiliary.clone()])
    };
    fit.columns().iter().zip(&fit.intercepts).map(of_column).collect()
}

/// `values` for the columns' intercepts, with blanks where thresholds take their place. `None` if they do in all.
fn of_intercepts(fit: &MarginalFit, values: impl Iterator<Item = f64>) -> Option<Vec<f64>> {
    let columns = fit.columns();
    let blanked = values.zip(columns.iter()).map(|(value, column)| {
        if column.family == MarginalFamily::Ordinal { f64::NAN } else { value }
    });
    (fit.family() != MarginalFamily::Ordinal).then(|| blanked.collect())
}

/// The tables that do not depend on the axes.
pub(super) fn of_columns(fit: &MarginalFit) -> Vec<Table> {
    let intercepts =
        of_intercepts(fit, fit.intercepts.iter().copied()).map(|values| Table::intercepts(&values));
    let own = by_kind(fit, &reported(fit)).into_iter().map(|(name, headings, values)| {
        Table::from_matrix(name, TableRows::Variables, headings, values)
    });
    let columns = fit.columns();
    let of_mixture = columns.iter().filter(|column| column.family == MarginalFamily::Mixture);
    let noise = of_mixture.min_by(|a, b| a.coding.resolution.total_cmp(&b.coding.resolution)).map(
        |column| {
            let mut components =
                ScaleMixture::new(&column.coding, &fit.own[column.auxiliary.clone()])
                    .components()
                    .collect::<Vec<_>>();
            components.sort_by(|a, b| a.1.total_cmp(&b.1));
            let (weights, variances): (Vec<f64>, Vec<f64>) = components
                .iter()
                .map(|(weight, noise)| (*weight, noise * column.coding.scale.powi(2)))
                .unzip();
            Table::new(
                "noise",
                TableRows::Numbered("component"),
                &[("weight", weights), ("variance", variances)],
            )
        },
    );
    intercepts.into_iter().chain(own).chain(noise).collect()
}

/// The tables on the fit's own axes, or after `turn`.
pub(super) fn on_axes(
    fit: &MarginalFit,
    data: &Data<'_>,
    turn: Option<&dyn AxisRotation>,
    context: &Context,
) -> Result<Vec<Table>> {
    let (k, (scores, deviations)) =
        (fit.slopes.ncols(), scoring::means_and_deviations(fit, data, turn, context)?);
    let reliability = |a: usize| {
        let rows: Vec<usize> = (0..scores.nrows()).filter(|&i| !scores[(i, a)].is_nan()).collect();
        let mean = rows.iter().map(|&i| scores[(i, a)]).sum::<f64>() / rows.len() as f64;
        let spread: f64 = rows.iter().map(|&i| (scores[(i, a)] - mean).powi(2)).sum();
        spread / (spread + rows.iter().map(|&i| deviations[(i, a)].powi(2)).sum::<f64>())
    };
    let reliability = Table::new(
        "reliability",
        TableRows::Numbered("component"),
        &[("reliability", (0..k).map(reliability).collect::<Vec<f64>>())],
    );
    let mut tables = vec![Table::from_matrix(
        "score_deviations",
        TableRows::Observations,
        Table::components(k),
        deviations,
    )];
    tables.extend(match fit.latent {
        MarginalLatent::Normal => {
            Some(of_errors(fit, standard_errors::of(fit, data, turn, context)?))
        }
        MarginalLatent::Learned => Some(of_distribution(&fit.law, turn)),
        _ => turn.is_none().then(|| of_densities(&fit.law)),
    });
    if !fit.response_noise.is_empty() {
        let standardised =
            RotationScale::Standardized(fit.response_noise.clone()).apply(fit.slopes.as_ref());
        let mut values = turn.iter().fold(standardised.clone(), |values, turn| {
            linalg::product(values.as_ref(), turn.on_loadings().as_ref())
        });
        values.resize_with(values.nrows(), k + 1, |j, _| standardised.row(j).squared_norm_l2());
        let headings = [Table::components(k), vec!["communality".to_owned()]].concat();
        tables.push(Table::from_matrix(
            "standardized_loadings",
            TableRows::Variables,
            headings,
            values,
        ));
    }
    tables.push(reliability);
    Ok(tables)
}

fn of_errors(fit: &MarginalFit, errors: standard_errors::Errors) -> Table {
    let (k, column) =
        (fit.slopes.ncols(), |values: &Mat<f64>, c: usize| values.col_as_slice(c).to_vec());
    let mut columns: Vec<(String, Vec<f64>)> = Table::components(k)
        .into_iter()
        .zip((0..k).map(|a| column(&errors.coefficients, a)))
        .collect();
    columns.extend(
        of_intercepts(fit, errors.coefficients.col(k).iter().copied())
            .map(|values| ("intercept".to_owned(), values)),
    );
    for (_, headings, values) in by_kind(fit, &errors.reported) {
        columns.extend(headings.into_iter().zip((0..).map(|c| column(&values, c))));
    }
    Table::new("standard_errors", TableRows::Variables, &columns)
}

fn of_distribution(law: &Latent, turn: Option<&dyn AxisRotation>) -> Table {
    let (size, k) = law.nodes.shape();
    let headings = (1..=k).map(|a| format!("u{a}")).chain(["weight".to_owned()]).collect();
    let mut values = turn.iter().fold(law.nodes.clone(), |nodes, turn| {
        linalg::product(nodes.as_ref(), turn.on_scores().as_ref())
    });
    values.resize_with(size, k + 1, |q, _| law.weights[q]);
    Table::from_matrix("latent_distribution", TableRows::Numbered("node"), headings, values)
}

fn along_latent() -> impl Iterator<Item = f64> + Clone {
    (-20 * REACH..=20 * REACH).map(|step| f64::from(step) / 20.0)
}

fn densities(law: &Latent) -> impl Iterator<Item = Vec<f64>> {
    law.axes.iter().map(|axis| {
        let table = axis.tabulated();
        along_latent().map(|u| table.log_density(u).exp()).collect()
    })
}

fn of_densities(law: &Latent) -> Table {
    let of_axes = Table::components(law.axes.len()).into_iter().zip(densities(law));
    let columns: Vec<(String, Vec<f64>)> =
        [("u".to_owned(), along_latent().collect())].into_iter().chain(of_axes).collect();
    Table::new("latent_densities", TableRows::Numbered("point"), &columns)
}

/// Each item's chances of its levels along the direction of its slopes, and the densities of independent axes.
pub(super) fn curves(fit: &MarginalFit) -> Vec<Curve> {
    let of_axis = |(heights, a): (Vec<f64>, usize)| Curve {
        kind: CurveKind::Density(a),
        points: along_latent().zip(heights).collect(),
    };
    let mut curves: Vec<Curve> = densities(&fit.law).zip(0..).map(of_axis).collect();
    for (j, column) in fit.columns().iter().enumerate().filter(|(_, column)| column.is_item()) {
        let Some(law) = GradedResponse::new(&fit.own[column.auxiliary.clone()]) else { continue };
        let slope =
            if fit.slopes.ncols() == 1 { fit.slopes[(j, 0)] } else { fit.slopes.row(j).norm_l2() };
        for (c, &level) in column.coding.levels.iter().enumerate() {
            let points = along_latent()
                .map(|u| (u, law.probability(c, fit.intercepts[j] + slope * u)))
                .collect();
            curves.push(Curve { kind: CurveKind::Level(j, level), points });
        }
    }
    curves
}

fn pairs(fit: &MarginalFit, data: &Data<'_>) -> Result<Vec<Pair>> {
    if data.columns() > MOST_PAIRED {
        return Ok(Vec::new());
    }
    let patterns = scoring::patterns(fit, data)?;
    // The error of the points need only be small beside the correlations' own.
    let points = (POINTS_A_ROW * patterns.rows).next_power_of_two().clamp(LEAST_POINTS, POINTS);
    let (nodes, weights) = fit.law.on_nodes(fit.slopes.ncols(), points);
    Ok(assessment::residual_pairs(
        (&fit.columns(), &fit.laws()?),
        &patterns,
        &fit.coefficients(),
        (nodes.as_ref(), &weights),
    ))
}

/// The worst residual correlations, if there are any.
pub(super) fn of_pairs(fit: &MarginalFit, data: &Data<'_>) -> Result<Vec<Table>> {
    let mut worst = pairs(fit, data)?;
    worst.truncate(WORST_PAIRS);
    let cells =
        |pair: &Pair| [pair.observed, pair.implied, pair.observed - pair.implied, pair.rows];
    let headings = ["observed", "implied", "residual", "rows"].map(str::to_owned).to_vec();
    let rows = TableRows::Pairs(worst.iter().map(|pair| pair.columns).collect());
    let table = Table::from_matrix(
        "residual_pairs",
        rows,
        headings,
        Mat::from_fn(worst.len(), 4, |at, c| cells(&worst[at])[c]),
    );
    Ok(if worst.is_empty() { Vec::new() } else { vec![table] })
}

/// The root mean square of the residual correlations, and a test of the model where there is one.
pub(super) fn goodness(
    fit: &MarginalFit,
    data: &Data<'_>,
    context: &Context,
) -> Result<Vec<(&'static str, f64)>> {
    let (pairs, columns, patterns) =
        (pairs(fit, data)?, fit.columns(), scoring::patterns(fit, data)?);
    let test = match fit.report().objective {
        _ if fit.latent != MarginalLatent::Normal
            || pairs.is_empty()
            || !fit.report().stop.is_ok() =>
        {
            None
        }
        Some(objective) if fit.family() == MarginalFamily::Gaussian => {
            let log_likelihood =
                -objective - patterns.rows as f64 * columns.omitted_log_likelihood(&patterns);
            assessment::likelihood_ratio(&patterns, fit.slopes.ncols(), log_likelihood, context)?
        }
        _ if columns.iter().all(Column::is_item) => {
            let (nodes, weights) = fit.law.on_nodes(fit.slopes.ncols(), POINTS);
            assessment::limited_information(
                &columns,
                &patterns,
                [&fit.coefficients(), &fit.own],
                (nodes.as_ref(), &weights),
            )?
        }
        _ => None,
    };
    let squares: f64 = pairs.iter().map(|pair| (pair.observed - pair.implied).powi(2)).sum();
    let of_pairs = (!pairs.is_empty()).then(|| ("srmsr", (squares / pairs.len() as f64).sqrt()));
    Ok(test.iter().flat_map(|test| test.figures(patterns.rows)).chain(of_pairs).collect())
}

/// The slopes, the intercepts and the reported values, with their errors if the fit has those.
pub(super) fn estimates(
    fit: &MarginalFit,
    data: &Data<'_>,
    context: &Context,
) -> Result<Vec<Estimate>> {
    let flat = |slopes: faer::MatRef<'_, f64>, intercepts: &[f64], reported: &[Vec<f64>]| {
        let mut all = Estimate::from_matrix("loadings", slopes);
        all.extend(Estimate::from_variables("intercepts", intercepts.iter().copied()));
        for (name, headings, values) in by_kind(fit, reported) {
            for (heading, values) in headings.iter().zip(values.col_iter()) {
                all.extend(Estimate::from_variables(
                    if name == "thresholds" { heading } else { name },
                    values.iter().copied(),
                ));
            }
        }
        all
    };
    let k = fit.slopes.ncols();
    let errors = fit
        .traits()
        .has_standard_errors
        .then(|| standard_errors::of(fit, data, None, context))
        .transpose()?;
    let errors = errors.iter().flat_map(|errors| {
        flat(
            errors.coefficients.subcols(0, k),
            errors.coefficients.col_as_slice(k),
            &errors.reported,
        )
    });
    let all = flat(fit.slopes.as_ref(), &fit.intercepts, &reported(fit))
        .into_iter()
        .zip(errors.map(|error| error.value).chain(std::iter::repeat(f64::NAN)));
    Ok(all
        .filter(|(estimate, _)| !estimate.value.is_nan())
        .map(|(estimate, error)| estimate.with_standard_error(error))
        .collect())
}
