//! Logistic and softmax regression, in double precision.
//!
//! A task is one target column. A label is either one binary task, or a one-hot group of tasks that
//! share a softmax. Arguments called `softmaxes` hold the column ranges of those groups.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use crate::core::{Context, Result, Stop};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, minimise};
use crate::simd;

/// The penalty is this times ½‖w‖², on standardised inputs and against the summed loss. It keeps the
/// weights finite when the classes are separable.
const RIDGE: f64 = 0.01;

const LIMITS: Limits = Limits { gradient: 1e-4, iterations: 200 };

/// Minimises the labels' total cross-entropy plus a ridge penalty by L-BFGS. Returns a column of
/// coefficients for each task, and why the solver stopped. The last column of `design` is the
/// constant 1, whose coefficient has no penalty.
pub(super) fn logistic_regression(
    design: MatRef<'_, f64>,
    targets: MatRef<'_, f64>,
    softmaxes: &[Range<usize>],
    context: &Context,
) -> Result<(Mat<f64>, Stop)> {
    let (n, width) = design.shape();
    let tasks = targets.ncols();
    let targets = targets.to_owned();
    let mut logits = Mat::zeros(n, tasks);
    let per_row = 1.0 / n as f64;
    let mut objective = |point: &[f64], gradient: &mut [f64]| {
        let coefficients = MatRef::from_column_major_slice(point, width, tasks);
        linalg::multiply(logits.as_mut(), design, coefficients);
        let mut total: f64 = cross_entropies(&mut logits, &targets, softmaxes).iter().sum();
        for (index, (g, weight)) in gradient.iter_mut().zip(point).enumerate() {
            let ridge = if index % width == width - 1 { 0.0 } else { RIDGE };
            total += 0.5 * ridge * weight * weight;
            *g = per_row * ridge * weight;
        }
        let gradient = MatMut::from_column_major_slice_mut(gradient, width, tasks);
        linalg::multiply_add(gradient, per_row, design.transpose(), logits.as_ref());
        per_row * total
    };
    let best = minimise(vec![0.0; width * tasks], LIMITS, context, &mut objective)?;
    Ok((MatRef::from_column_major_slice(&best.point, width, tasks).to_owned(), best.stop))
}

/// Partitions the tasks into labels. Each of the `softmaxes` is one label, and so is each other task.
pub(super) fn label_ranges(tasks: usize, softmaxes: &[Range<usize>]) -> Vec<Range<usize>> {
    let starting_at = |task: usize| match softmaxes.iter().find(|group| group.contains(&task)) {
        Some(group) => (group.start == task).then(|| group.clone()),
        None => Some(task..task + 1),
    };
    (0..tasks).filter_map(starting_at).collect()
}

/// Returns each label's cross-entropy, summed over the rows, and overwrites `logits` with the gradient.
pub(super) fn cross_entropies(
    logits: &mut Mat<f64>,
    targets: &Mat<f64>,
    softmaxes: &[Range<usize>],
) -> Vec<f64> {
    let cross_entropy = |label: Range<usize>| {
        if label.len() > 1 {
            return softmax_cross_entropy(logits, targets, label);
        }
        binary_cross_entropy(
            logits.col_as_slice_mut(label.start),
            targets.col_as_slice(label.start),
        )
    };
    label_ranges(targets.ncols(), softmaxes).into_iter().map(cross_entropy).collect()
}

/// Returns the summed cross-entropy of a softmax over the columns `classes`, and overwrites those
/// `logits` with its gradient.
fn softmax_cross_entropy(logits: &mut Mat<f64>, targets: &Mat<f64>, classes: Range<usize>) -> f64 {
    let mut total = 0.0;
    for i in 0..logits.nrows() {
        let largest = classes.clone().map(|c| logits[(i, c)]).fold(f64::MIN, f64::max);
        let sum: f64 = classes.clone().map(|c| (logits[(i, c)] - largest).exp()).sum();
        let log_normaliser = largest + sum.ln();
        for c in classes.clone() {
            let log_probability = logits[(i, c)] - log_normaliser;
            total -= targets[(i, c)] * log_probability;
            logits[(i, c)] = log_probability.exp() - targets[(i, c)];
        }
    }
    total
}

/// Returns the summed cross-entropy of one binary task, and overwrites `logits` with its gradient.
#[pulp::with_simd(binary_cross_entropy = simd::arch())]
#[inline(always)]
fn binary_cross_entropy_with<S: Simd>(_: S, logits: &mut [f64], labels: &[f64]) -> f64 {
    // Separate partial sums let the compiler vectorise the loop.
    const CHUNK: usize = 64;
    let mut totals = [0.0; CHUNK];
    for (logits, labels) in logits.chunks_mut(CHUNK).zip(labels.chunks(CHUNK)) {
        for ((logit, label), total) in logits.iter_mut().zip(labels).zip(&mut totals) {
            let odds = simd::exp::<S>(-logit.abs());
            *total += logit.max(0.0) - *logit * label + simd::ln::<S>(1.0 + odds);
            *logit = if *logit > 0.0 { 1.0 } else { odds } / (1.0 + odds) - label;
        }
    }
    totals.iter().sum()
}
