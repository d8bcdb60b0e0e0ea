//! Whether the labels have anything to do with the data.
//!
//! Two tests are made for each task: the correlation of the fit's predictions with the validation labels, which sees
//! whatever the fit has learned, and the F test of a linear regression on all rows, which has more power when rows are few.

use faer::{Mat, MatRef};
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::affine::Scaling;
use super::examples::{Examples, LEAST_VARIANCE};
use crate::core::{Input, Place, Report, Result, WarningKind};
use crate::numerics::linalg;

/// Unrelated labels pass each of the two tests this often, over all tasks.
const LEVEL: f64 = 0.005;

/// The regression is left out beyond so many columns, where it would cost more than training does.
const MOST_COLUMNS: usize = 500;

/// Warns unless some task is related to the inputs. `predictions` are of the validation rows, if any were set aside.
pub(super) fn warn_of_unrelated_labels(
    examples: &Examples,
    predictions: Option<MatRef<'_, f64>>,
    report: &mut Report,
) -> Result<()> {
    let level = LEVEL / examples.tasks() as f64;
    let mut chances = match predictions {
        Some(predictions) => {
            of_predictions(predictions, examples.for_validation(&examples.targets))?
        }
        None => Vec::new(),
    };
    if chances.iter().all(|&chance| chance >= level) {
        chances.extend(of_regressions(examples.inputs.as_ref(), examples.targets.as_ref())?);
    }
    if !chances.is_empty() && chances.iter().all(|&chance| chance >= level) {
        let detail = "the data predicts these labels no better than chance, so they cannot have identified the \
                      latents; the labels may be unrelated to the data, or matched to the wrong rows";
        let tasks = (0..examples.tasks()).collect();
        report.warn(WarningKind::NotIdentified, Place::Columns(Input::Targets, tasks), detail);
    }
    Ok(())
}

fn standardised(values: MatRef<'_, f64>) -> Result<Mat<f64>> {
    Ok(Scaling::standardising(values, 1.0)?.apply(values))
}

/// The chance that so many `regressors` explain this `share` of a variable that is unrelated to them, in so many `rows`.
fn chance_of(share: f64, regressors: usize, rows: usize) -> Option<f64> {
    let freedom = rows.checked_sub(regressors + 1)? as f64;
    let distribution = FisherSnedecor::new(regressors as f64, freedom).ok()?;
    let share = if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0 - f64::EPSILON) };
    Some(distribution.sf(share / (1.0 - share) * freedom / regressors as f64))
}

/// For each task, the one-sided p-value of the correlation between its predictions and its labels.
fn of_predictions(predictions: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<Vec<f64>> {
    let rows = targets.nrows();
    if rows < 3 || !predictions.is_all_finite() {
        return Ok(Vec::new());
    }
    let predictions = standardised(predictions)?;
    let targets = standardised(targets)?;
    let chance = |task: usize| {
        let lengths = predictions.col(task).norm_l2() * targets.col(task).norm_l2();
        let correlation = linalg::column_dot(predictions.col(task), targets.col(task)) / lengths;
        let two_sided = chance_of(correlation * correlation, 1, rows)?;
        Some(if correlation > 0.0 { 0.5 * two_sided } else { 1.0 })
    };
    Ok((0..targets.ncols()).filter_map(chance).collect())
}

/// For each task, the p-value of its linear regression on the inputs, if they leave it degrees of freedom.
fn of_regressions(inputs: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<Vec<f64>> {
    if inputs.ncols() > MOST_COLUMNS {
        return Ok(Vec::new());
    }
    let inputs = standardised(inputs)?;
    let targets = standardised(targets)?;
    let gram = linalg::product(inputs.transpose(), inputs.as_ref());
    let linalg::Eigen { values, vectors } = linalg::symmetric_eigen(gram.as_ref())?;
    let directions = values.iter().filter(|&&value| value > LEAST_VARIANCE * values[0]).count();
    let moments = linalg::product(inputs.transpose(), targets.as_ref());
    let coordinates = linalg::product(vectors.transpose(), moments.as_ref());
    let chance = |task: usize| {
        let explained: f64 =
            (0..directions).map(|a| coordinates[(a, task)].powi(2) / values[a]).sum();
        chance_of(explained / targets.col(task).squared_norm_l2(), directions, inputs.nrows())
    };
    Ok((0..targets.ncols()).filter_map(chance).collect())
}
