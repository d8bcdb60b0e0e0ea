//! Converts changes in the optimiser's parameters to changes in the numbers that a fit reports.
//!
//! A column's *reported parameters* are its thresholds, its dispersion or its noise variance.

use faer::{Mat, MatRef};

use crate::core::{Changes, ParameterLabel};
use crate::influence::operations::add_rescaling;
use crate::likelihood::MarginalFamily;
use crate::marginal::columns::Column;
use crate::marginal::fit::{MarginalFit, RotateOn};
use crate::numerics::linalg;

/// The relative step of the central differences of a function of one column's parameters.
const STEP: f64 = 1e-6;

/// A reported number, with its changes under the m perturbations as a 1 × m matrix.
struct Reported {
    label: ParameterLabel,
    /// The position of its kind among the columns of the table of standard errors.
    group: usize,
    changes: Mat<f64>,
}

/// The changes in the values that `function` computes from the intercept and the auxiliary parameters of
/// column `j`, given the `changes` in all parameters.
fn chain(
    fit: &MarginalFit,
    j: usize,
    changes: MatRef<'_, f64>,
    function: impl Fn(f64, &[f64]) -> Vec<f64>,
) -> Mat<f64> {
    let layout = fit.layout();
    let auxiliary = fit.columns()[j].auxiliary.clone();
    let mut indices = vec![layout.intercept_index(j)];
    indices.extend(auxiliary.clone().map(|r| layout.auxiliary_index(r)));
    let arguments = [&[0.0], &fit.auxiliary[auxiliary]].concat();
    let mut images = Mat::zeros(function(0.0, &arguments[1..]).len(), changes.ncols());
    for (position, &index) in indices.iter().enumerate() {
        let step = STEP * arguments[position].abs().max(1.0);
        let [above, below] = [step, -step].map(|step| {
            let mut moved = arguments.clone();
            moved[position] += step;
            function(moved[0], &moved[1..])
        });
        let derivatives =
            Mat::from_fn(images.nrows(), 1, |c, _| (above[c] - below[c]) / (2.0 * step));
        linalg::multiply_add(images.as_mut(), 1.0, derivatives.as_ref(), changes.subrows(index, 1));
    }
    images
}

/// The intercept and the reported parameters of column `j`. `log_scale` has the changes in the logarithm of
/// the scale that the column was divided by before the fit, if its parameters depend on that.
fn column_parameters(
    fit: &MarginalFit,
    j: usize,
    changes: MatRef<'_, f64>,
    log_scale: Option<MatRef<'_, f64>>,
) -> Vec<Reported> {
    let columns = fit.columns();
    let column = &columns[j];
    let label = |name: &str, heading: Option<&str>, is_on_bound: bool| ParameterLabel {
        name: name.to_owned(),
        heading: heading.map(str::to_owned),
        variable: fit.index_in_table(j),
        is_on_bound,
    };
    let mut intercept = changes.subrows(fit.layout().intercept_index(j), 1) * column.coding.scale;
    let mut others = chain(fit, j, changes, |intercept, auxiliary| {
        column.reported_parameters(intercept, auxiliary)
    });
    if let Some(log_scale) = log_scale {
        intercept -= log_scale * fit.intercepts[j];
        others -= log_scale * (2.0 * fit.noise_deviations[j].powi(2));
    }

    let heading = (column.family != MarginalFamily::Ordinal).then_some("intercept");
    let mut all =
        vec![Reported { label: label("intercepts", heading, false), group: 0, changes: intercept }];
    let is_on_bound = column.is_at_boundary(&fit.auxiliary);
    for (c, changes) in others.row_iter().enumerate() {
        let threshold = format!("d{}", c + 1);
        let (group, name, heading) = match column {
            _ if column.is_continuous() => (3, "noise_variances", "noise_variance"),
            _ if !column.is_item() => (2, "dispersions", "dispersion"),
            _ if columns.has_family(MarginalFamily::Ordinal) => {
                (1, threshold.as_str(), threshold.as_str())
            }
            _ => continue,
        };
        all.push(Reported {
            label: label(name, Some(heading), is_on_bound),
            group,
            changes: changes.as_mat().to_owned(),
        });
    }
    all
}

/// The changes in what the `fit` reports for the whole table, given the p × m `changes` in its parameters and
/// the changes in the logarithms of any scales that the columns were divided by.
pub(super) fn reported_changes(
    fit: &MarginalFit,
    changes: MatRef<'_, f64>,
    log_scales: Option<MatRef<'_, f64>>,
) -> Changes {
    let layout = fit.layout();
    let (d, k) = fit.slopes().shape();
    let count = changes.ncols();
    let mut slopes = Mat::zeros(d * k, count);
    let mut rotation_scales = Mat::zeros(d, count);
    // Only a continuous column's parameters depend on its scale. A prior's changes come last, and have none.
    let mut effective_scales = Mat::zeros(d, count);
    let mut parameters = Vec::new();
    for (j, column) in fit.columns().iter().enumerate() {
        let in_table = fit.index_in_table(j);
        for a in 0..k {
            slopes
                .row_mut(a * d + in_table)
                .copy_from(changes.row(layout.slope_index(j, a)) * column.coding.scale);
        }
        let own_scales = log_scales.filter(|_| column.is_continuous());
        if let Some(all) = own_scales {
            effective_scales
                .row_mut(in_table)
                .subcols_mut(0, all.ncols())
                .copy_from(all.row(in_table));
        }
        parameters.extend(column_parameters(
            fit,
            j,
            changes,
            own_scales.map(|_| effective_scales.subrows(in_table, 1)),
        ));
        if fit.rotate_on == RotateOn::Standardized && !column.is_item() {
            let log_noise =
                chain(fit, j, changes, |_, auxiliary| vec![log_noise(column, auxiliary)]);
            rotation_scales
                .subrows_mut(in_table, 1)
                .copy_from(log_noise - effective_scales.subrows(in_table, 1));
        }
    }
    if log_scales.is_some() {
        add_rescaling(&mut slopes, -1.0, effective_scales.as_ref(), fit.slopes());
    }
    parameters.sort_by_key(|parameter| parameter.group);
    Changes {
        loadings: slopes,
        rotation_scales: Some(rotation_scales),
        parameters: Mat::from_fn(parameters.len(), count, |r, s| parameters[r].changes[(0, s)]),
        labels: parameters.into_iter().map(|parameter| parameter.label).collect(),
    }
}

/// The logarithm of the deviation of the noise of `column` at these `auxiliary` parameters, or 0 if they are out of range.
fn log_noise(column: &Column, auxiliary: &[f64]) -> f64 {
    column
        .likelihood(auxiliary)
        .map_or(0.0, |likelihood| likelihood.noise_deviation(column.coding.mean).ln())
}
