//! The linear or logistic head that predicts the labels from a representation.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::affine::{Affine, Scaling};
use super::examples::{Examples, Task};
use super::relevance::warn_of_unrelated_labels;
use crate::compare::{grouped_accuracy, r2};
use crate::core::{Context, Report, Result, Stop, Table, TableRows};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, minimise};
use crate::simd;

/// A logistic head's penalty is this times ½‖w‖², on standardised components and against the summed
/// loss. It keeps the weights finite when the classes are separable.
const RIDGE: f64 = 0.01;

const LIMITS: Limits = Limits { gradient: 1e-4, iterations: 200 };

/// Means or logits, as an affine function of the components.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Head {
    pub map: Affine,
    pub classifies: bool,
    /// The runs of tasks that are the classes of one label, and share a softmax.
    #[serde(default)]
    softmaxes: Vec<Range<usize>>,
}

impl Head {
    /// The head that a network trains, in which every task stands alone.
    pub(super) fn by_task(map: Affine, classifies: bool) -> Self {
        Self { map, classifies, softmaxes: Vec::new() }
    }

    /// Least squares, or logistic or softmax regression, of the training rows' targets on their `components`.
    pub(super) fn fit(
        components: &Mat<f64>,
        examples: &Examples,
        context: &Context,
    ) -> Result<(Self, Stop)> {
        Self::fit_with(components, examples, examples.softmaxes(), context)
    }

    /// [`Head::fit`], with these runs of tasks under a softmax.
    pub(super) fn fit_with(
        components: &Mat<f64>,
        examples: &Examples,
        softmaxes: Vec<Range<usize>>,
        context: &Context,
    ) -> Result<(Self, Stop)> {
        let components = examples.for_training(components);
        let targets = examples.for_training(&examples.targets);
        let (n, width) = components.shape();
        let scaling = Scaling::standardising(components, 1.0)?;
        let mut design = scaling.apply(components);
        design.resize_with(n, width + 1, |_, _| 1.0);
        let (coefficients, stop) = if examples.classifies {
            logistic_regression(design.as_ref(), targets, &softmaxes, context)?
        } else {
            let gram = linalg::product(design.transpose(), design.as_ref());
            let inverse = linalg::pseudo_inverse(gram.as_ref(), n as f64 * f64::EPSILON)?;
            let moments = linalg::product(design.transpose(), targets);
            (linalg::product(inverse.as_ref(), moments.as_ref()), Stop::Exact)
        };
        let per_unit = |i: usize, j: usize| match scaling.units[j] {
            0.0 => 0.0,
            unit => coefficients[(j, i)] / unit,
        };
        let weights = Mat::from_fn(targets.ncols(), width, per_unit);
        let map = Affine::about(weights.as_ref(), &scaling.centres)
            .then_each(|task| (1.0, coefficients[(width, task)]));
        Ok((Self { map, classifies: examples.classifies, softmaxes }, stop))
    }

    pub(super) fn task(&self) -> Task {
        if self.classifies { Task::Classification } else { Task::Regression }
    }

    /// The components in descending order of their weight in the standardised labels, each with the
    /// sign that makes its largest weight positive.
    pub(super) fn by_weight(&self, examples: &Examples) -> Result<Vec<(usize, f64)>> {
        let (units, weights) = (examples.target_scaling(1.0)?.units, &self.map.weights);
        let mut weights =
            Mat::from_fn(units.len(), weights.ncols(), |i, j| weights[(i, j)] / units[i]);
        let mut order: Vec<_> = linalg::fix_signs(&mut weights).into_iter().enumerate().collect();
        order.sort_by(|a, b| weights.col(b.0).norm_l2().total_cmp(&weights.col(a.0).norm_l2()));
        Ok(order)
    }

    /// Means, or probabilities of class 1.
    pub(super) fn predict(&self, components: MatRef<'_, f64>) -> Mat<f64> {
        let mut predictions = self.map.apply(components);
        if self.classifies {
            // Against labels of 0 the derivatives are the probabilities.
            let zeros = Mat::zeros(predictions.nrows(), predictions.ncols());
            cross_entropies(&mut predictions, &zeros, &self.softmaxes);
        }
        predictions
    }

    /// Each label's mean squared error or cross-entropy.
    pub(super) fn losses(&self, components: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Vec<f64> {
        let mut predictions = self.map.apply(components);
        let totals = match self.classifies {
            true => cross_entropies(&mut predictions, &targets.to_owned(), &self.softmaxes),
            false => (predictions - targets)
                .col_iter()
                .map(|residuals| residuals.squared_norm_l2())
                .collect(),
        };
        totals.iter().map(|total| total / targets.nrows() as f64).collect()
    }

    /// The labels' mean negative log-likelihood, up to a constant.
    pub(super) fn label_loss(&self, components: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> f64 {
        let losses = self.losses(components, targets).into_iter();
        match self.classifies {
            true => losses.sum(),
            false => losses.map(|squares| 0.5 * squares.max(f64::MIN_POSITIVE).ln()).sum(),
        }
    }

    /// Whether it takes `width` components, and its softmaxes are among its tasks.
    pub(super) fn takes(&self, width: usize) -> bool {
        self.map.takes(width)
            && self.softmaxes.iter().all(|run| run.start < run.end && run.end <= self.map.outputs())
    }

    /// Records the split, and how well the labels of the validation rows are predicted. Warns if that is by chance.
    pub(super) fn record(
        &self,
        components: &Mat<f64>,
        examples: &Examples,
        report: &mut Report,
    ) -> Result<()> {
        let held_out = components.nrows() - examples.training;
        report.record("training_rows", examples.training as f64);
        report.record("validation_rows", held_out as f64);
        if held_out == 0 {
            return warn_of_unrelated_labels(examples, None, report);
        }
        let components = examples.for_validation(components);
        let targets = examples.for_validation(&examples.targets);
        report.record("validation_loss", mean(&self.losses(components, targets)));
        let predictions = self.predict(components);
        if self.classifies {
            let labels = labels(targets.ncols(), &self.softmaxes);
            report.record(
                "validation_accuracy",
                grouped_accuracy(targets, predictions.as_ref(), &labels),
            );
        } else if let Ok(explained) = r2(targets, predictions.as_ref()) {
            report.record("validation_r2", explained);
        }
        warn_of_unrelated_labels(examples, Some(predictions.as_ref()), report)
    }

    pub(super) fn table(&self) -> Table {
        self.map.table("head", TableRows::Tasks)
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The coefficients of all tasks, a column each. The last column of `design` is all ones.
fn logistic_regression(
    design: MatRef<'_, f64>,
    targets: MatRef<'_, f64>,
    softmaxes: &[Range<usize>],
    context: &Context,
) -> Result<(Mat<f64>, Stop)> {
    let ((n, width), tasks) = (design.shape(), targets.ncols());
    let (labels, mut logits) = (targets.to_owned(), Mat::zeros(n, tasks));
    let share = 1.0 / n as f64;
    let mut objective = |point: &[f64], gradient: &mut [f64]| {
        let coefficients = MatRef::from_column_major_slice(point, width, tasks);
        linalg::multiply(logits.as_mut(), design, coefficients);
        let mut total: f64 = cross_entropies(&mut logits, &labels, softmaxes).iter().sum();
        for (index, (slope, weight)) in gradient.iter_mut().zip(point).enumerate() {
            let ridge = if index % width == width - 1 { 0.0 } else { RIDGE };
            total += 0.5 * ridge * weight * weight;
            *slope = share * ridge * weight;
        }
        let slopes = faer::MatMut::from_column_major_slice_mut(gradient, width, tasks);
        linalg::multiply_add(slopes, share, design.transpose(), logits.as_ref());
        share * total
    };
    let best = minimise(vec![0.0; width * tasks], LIMITS, context, &mut objective)?;
    Ok((MatRef::from_column_major_slice(&best.point, width, tasks).to_owned(), best.stop))
}

/// The tasks of each label.
fn labels(tasks: usize, softmaxes: &[Range<usize>]) -> Vec<Range<usize>> {
    let label = |task: usize| match softmaxes.iter().find(|run| run.contains(&task)) {
        Some(run) => (run.start == task).then(|| run.clone()),
        None => Some(task..task + 1),
    };
    (0..tasks).filter_map(label).collect()
}

/// Each label's summed cross-entropy. Leaves the derivatives in place of the `logits`.
fn cross_entropies(
    logits: &mut Mat<f64>,
    targets: &Mat<f64>,
    softmaxes: &[Range<usize>],
) -> Vec<f64> {
    let of_label = |run: Range<usize>| {
        if run.len() == 1 {
            return cross_entropy(
                logits.col_as_slice_mut(run.start),
                targets.col_as_slice(run.start),
            );
        }
        let mut total = 0.0;
        for i in 0..logits.nrows() {
            let largest = run.clone().map(|c| logits[(i, c)]).fold(f64::MIN, f64::max);
            let log_sum =
                largest + run.clone().map(|c| (logits[(i, c)] - largest).exp()).sum::<f64>().ln();
            for c in run.clone() {
                let log_probability = logits[(i, c)] - log_sum;
                total -= targets[(i, c)] * log_probability;
                logits[(i, c)] = log_probability.exp() - targets[(i, c)];
            }
        }
        total
    };
    labels(targets.ncols(), softmaxes).into_iter().map(of_label).collect()
}

/// The summed cross-entropy. Leaves its derivatives in place of the logits.
#[pulp::with_simd(cross_entropy = simd::arch())]
#[inline(always)]
fn cross_entropy_with<S: Simd>(_: S, logits: &mut [f64], labels: &[f64]) -> f64 {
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
