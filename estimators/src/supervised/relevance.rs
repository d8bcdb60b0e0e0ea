//! Tests of whether the targets are related to the inputs at all.
//!
//! Two tests are made for each task (target column): the correlation of the fit's predictions with
//! the validation targets, which detects whatever the fit has learned, and the F test of a linear
//! regression on all rows, which has more power when rows are few.

use faer::MatRef;
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::examples::Examples;
use super::input_checks::count_nonzero;
use super::scaling::standardise;
use crate::core::{Input, Place, Report, Result, WarningKind};
use crate::numerics::linalg;

/// The significance level of each of the two tests. Bonferroni's correction divides it among the tasks.
const SIGNIFICANCE: f64 = 0.005;

/// The regression is left out beyond this many columns, where it would cost more than training does.
const MAX_COLUMNS: usize = 500;

/// Warns if no task is significant in either test, at the level `SIGNIFICANCE` / tasks. If neither
/// test is possible there is no warning.
///
/// `predictions` are those of the validation rows. With `None`, only the regression is tested.
pub(super) fn warn_of_unrelated_labels(
    examples: &Examples,
    predictions: Option<MatRef<'_, f64>>,
    report: &mut Report,
) -> Result<()> {
    let level = SIGNIFICANCE / examples.tasks() as f64;
    let mut p_values = match predictions {
        Some(predictions) => {
            correlation_p_values(predictions, examples.validation(&examples.targets))?
        }
        None => Vec::new(),
    };
    if p_values.iter().all(|&p| p >= level) {
        p_values.extend(regression_p_values(examples.inputs.as_ref(), examples.targets.as_ref())?);
    }
    if !p_values.is_empty() && p_values.iter().all(|&p| p >= level) {
        let detail = "the data predicts these labels no better than chance, so they cannot have identified the \
                      latents; the labels may be unrelated to the data, or matched to the wrong rows";
        let tasks = (0..examples.tasks()).collect();
        report.warn(WarningKind::NotIdentified, Place::Columns(Input::Targets, tasks), detail);
    }
    Ok(())
}

/// The p-value of the F test for a regression with this `r_squared`, or `None` if it has no residual
/// degrees of freedom.
fn f_test(r_squared: f64, regressors: usize, rows: usize) -> Option<f64> {
    let residual_df = rows.checked_sub(regressors + 1)? as f64;
    let distribution = FisherSnedecor::new(regressors as f64, residual_df).ok()?;
    let r_squared = if r_squared.is_nan() { 0.0 } else { r_squared.clamp(0.0, 1.0 - f64::EPSILON) };
    Some(distribution.sf(r_squared / (1.0 - r_squared) * residual_df / regressors as f64))
}

/// Returns, for each task, the one-sided p-value for a positive correlation between its predictions
/// and its targets. The result is empty with fewer than 3 rows or a prediction that is not finite.
fn correlation_p_values(
    predictions: MatRef<'_, f64>,
    targets: MatRef<'_, f64>,
) -> Result<Vec<f64>> {
    let rows = targets.nrows();
    if rows < 3 || !predictions.is_all_finite() {
        return Ok(Vec::new());
    }
    let predictions = standardise(predictions)?;
    let targets = standardise(targets)?;
    let p_value = |task: usize| {
        let lengths = predictions.col(task).norm_l2() * targets.col(task).norm_l2();
        let correlation = linalg::column_dot(predictions.col(task), targets.col(task)) / lengths;
        let two_sided = f_test(correlation * correlation, 1, rows)?;
        Some(if correlation > 0.0 { 0.5 * two_sided } else { 1.0 })
    };
    Ok((0..targets.ncols()).filter_map(p_value).collect())
}

/// Returns, for each task, the p-value of the F test of its linear regression on the inputs. The
/// result is empty with over `MAX_COLUMNS` inputs, or without residual degrees of freedom.
fn regression_p_values(inputs: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<Vec<f64>> {
    if inputs.ncols() > MAX_COLUMNS {
        return Ok(Vec::new());
    }
    let inputs = standardise(inputs)?;
    let targets = standardise(targets)?;
    let gram = linalg::product(inputs.transpose(), inputs.as_ref());
    let linalg::Eigen { values, vectors } = linalg::symmetric_eigen(gram.as_ref())?;
    let rank = count_nonzero(&values);
    let cross_products = linalg::product(inputs.transpose(), targets.as_ref());
    let coordinates = linalg::product(vectors.transpose(), cross_products.as_ref());
    let p_value = |task: usize| {
        let explained: f64 = (0..rank).map(|a| coordinates[(a, task)].powi(2) / values[a]).sum();
        f_test(explained / targets.col(task).squared_norm_l2(), rank, inputs.nrows())
    };
    Ok((0..targets.ncols()).filter_map(p_value).collect())
}
