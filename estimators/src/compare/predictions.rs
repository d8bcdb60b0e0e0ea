//! Scores predicted labels against the true ones.

use std::ops::Range;

use faer::{Col, MatRef};

use super::inputs::require_varying;
use crate::core::{Error, Result};

/// The fraction of 0/1 `labels` that `probabilities` predict correctly, or NaN if the probabilities
/// have a NaN or another shape.
///
/// Adjacent one-hot columns are the classes of one label, for which the most probable class is
/// predicted. Any other column is a binary label, which is predicted to be 1 above a probability of
/// ½.
#[doc(hidden)]
pub fn accuracy(labels: MatRef<'_, f64>, probabilities: MatRef<'_, f64>) -> f64 {
    if probabilities.shape() != labels.shape() || probabilities.has_nan() {
        return f64::NAN;
    }
    grouped_accuracy(labels, probabilities, &label_groups(labels))
}

/// Computes the [`accuracy`], given the `groups` of columns that belong to each label.
pub(crate) fn grouped_accuracy(
    labels: MatRef<'_, f64>,
    probabilities: MatRef<'_, f64>,
    groups: &[Range<usize>],
) -> f64 {
    let is_right = |i: usize, group: &Range<usize>| match group.len() {
        1 => (probabilities[(i, group.start)] > 0.5) == (labels[(i, group.start)] == 1.0),
        _ => group
            .clone()
            .max_by(|&a, &b| probabilities[(i, a)].total_cmp(&probabilities[(i, b)]))
            .is_some_and(|likeliest| labels[(i, likeliest)] == 1.0),
    };
    let right: usize = groups
        .iter()
        .map(|group| (0..labels.nrows()).filter(|&i| is_right(i, group)).count())
        .sum();
    right as f64 / (labels.nrows() * groups.len()) as f64
}

/// Groups the columns by label: each run of one-hot columns is one label, and any other column is a binary label.
pub(crate) fn label_groups(labels: MatRef<'_, f64>) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    let mut first = 0;
    while first < labels.ncols() {
        let end = one_hot_end(labels, first).unwrap_or(first + 1);
        groups.push(first..end);
        first = end;
    }
    groups
}

/// The end of the run of columns from `first` that has exactly one 1 in every row, if there is such a run.
fn one_hot_end(labels: MatRef<'_, f64>, first: usize) -> Option<usize> {
    let mut row_sums = Col::<f64>::zeros(labels.nrows());
    for j in first..labels.ncols() {
        row_sums += labels.col(j);
        if row_sums.sum() >= labels.nrows() as f64 {
            return row_sums.iter().all(|&sum| sum == 1.0).then_some(j + 1);
        }
    }
    None
}

/// The mean over columns of 1 − (residual sum of squares)/(total sum of squares).
pub fn r2(truth: MatRef<'_, f64>, predicted: MatRef<'_, f64>) -> Result<f64> {
    if truth.shape() != predicted.shape() {
        return Err(Error::data(format!(
            "the predictions are {} × {}, not {} × {}",
            predicted.nrows(),
            predicted.ncols(),
            truth.nrows(),
            truth.ncols()
        )));
    }
    let means = require_varying(truth)?.centre(true);
    let explained = |j: usize| {
        let total: f64 = truth.col(j).iter().map(|y| (y - means[j]).powi(2)).sum();
        1.0 - (truth.col(j) - predicted.col(j)).squared_norm_l2() / total
    };
    Ok((0..means.len()).map(explained).sum::<f64>() / means.len() as f64)
}
