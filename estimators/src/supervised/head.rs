//! The linear or logistic head that predicts the labels from a representation.

use faer::{Mat, MatRef};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::affine::{Affine, Scaling, map_cells};
use super::examples::{Examples, Task};
use crate::compare::r2;
use crate::interface::{Context, Report, Result, Stop, Table, TableRows};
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
}

impl Head {
    /// Least squares or logistic regression of the training rows' targets on their `components`.
    pub(super) fn fit(
        components: &Mat<f64>,
        examples: &Examples,
        context: &Context,
    ) -> Result<(Self, Stop)> {
        let components = examples.for_training(components);
        let targets = examples.for_training(&examples.targets);
        let (n, width) = components.shape();
        let scaling = Scaling::standardising(components, 1.0)?;
        let mut design = scaling.apply(components);
        design.resize_with(n, width + 1, |_, _| 1.0);
        let (coefficients, stop) = if examples.classifies {
            logistic_regression(design.as_ref(), targets, context)?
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
        Ok((Self { map, classifies: examples.classifies }, stop))
    }

    pub(super) fn task(&self) -> Task {
        if self.classifies { Task::Classification } else { Task::Regression }
    }

    /// Means, or probabilities of class 1.
    pub(super) fn predict(&self, components: MatRef<'_, f64>) -> Mat<f64> {
        let mut predictions = self.map.apply(components);
        if self.classifies {
            map_cells(&mut predictions, |_, logit| 1.0 / (1.0 + (-logit).exp()));
        }
        predictions
    }

    /// Each task's mean squared error or cross-entropy.
    pub(super) fn losses(&self, components: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Vec<f64> {
        let mut predictions = self.map.apply(components);
        let loss = |task: usize| {
            let total = if self.classifies {
                let labels: Vec<f64> = targets.col(task).iter().copied().collect();
                cross_entropy(predictions.col_as_slice_mut(task), &labels)
            } else {
                (predictions.col(task) - targets.col(task)).squared_norm_l2()
            };
            total / targets.nrows() as f64
        };
        (0..targets.ncols()).map(loss).collect()
    }

    /// Records the split, and how well the labels of the validation rows are predicted.
    pub(super) fn record(&self, components: &Mat<f64>, examples: &Examples, report: &mut Report) {
        let held_out = components.nrows() - examples.training;
        report.record("training_rows", examples.training as f64);
        report.record("validation_rows", held_out as f64);
        if held_out == 0 {
            return;
        }
        let components = examples.for_validation(components);
        let targets = examples.for_validation(&examples.targets);
        report.record("validation_loss", mean(&self.losses(components, targets)));
        let predictions = self.predict(components);
        if self.classifies {
            let pairs = predictions.col_iter().zip(targets.col_iter());
            let cells = pairs.flat_map(|(predicted, labels)| predicted.iter().zip(labels.iter()));
            let right = cells.filter(|&(&p, &y)| (p > 0.5) == (y == 1.0)).count();
            report
                .record("validation_accuracy", right as f64 / (held_out * targets.ncols()) as f64);
        } else if let Ok(explained) = r2(targets, predictions.as_ref()) {
            report.record("validation_r2", explained);
        }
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
    context: &Context,
) -> Result<(Mat<f64>, Stop)> {
    let ((n, width), tasks) = (design.shape(), targets.ncols());
    let (labels, mut logits) = (targets.to_owned(), Mat::zeros(n, tasks));
    let share = 1.0 / n as f64;
    let mut objective = |point: &[f64], gradient: &mut [f64]| {
        let coefficients = MatRef::from_column_major_slice(point, width, tasks);
        linalg::multiply(logits.as_mut(), design, coefficients);
        let mut total: f64 = (0..tasks)
            .map(|task| cross_entropy(logits.col_as_slice_mut(task), labels.col_as_slice(task)))
            .sum();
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
