//! The task losses. Each turns one task's predictions into derivatives, and returns its sum over the rows.

use pulp::Simd;

use super::batch::Batch;
use super::register::{Register, registers, registers_mut};
use crate::simd;

/// The sum of squared residuals. Leaves the residuals, which are the derivatives of half of it.
#[pulp::with_simd(squared_error = simd::arch())]
#[inline(always)]
pub(crate) fn squared_error_with<S: Simd>(
    simd: S,
    predictions: &mut Batch,
    targets: &Batch,
    task: usize,
) -> f32 {
    let mut total = Register::splat(simd, 0.0);
    let predictions = registers_mut::<S>(predictions.unit_mut(task).0);
    for (prediction, &target) in predictions.iter_mut().zip(registers::<S>(targets.unit(task))) {
        let residual = Register(simd, *prediction) - Register(simd, target);
        total += residual * residual;
        *prediction = residual.1;
    }
    total.sum()
}

/// The summed cross-entropy of logits. Leaves its derivatives, the probabilities less the targets.
#[pulp::with_simd(cross_entropy = simd::arch())]
#[inline(always)]
pub(crate) fn cross_entropy_with<S: Simd>(
    simd: S,
    logits: &mut Batch,
    targets: &Batch,
    task: usize,
) -> f32 {
    let (zero, one) = (Register::splat(simd, 0.0), Register::splat(simd, 1.0));
    let mut total = zero;
    let (logits, live) = logits.unit_mut(task);
    let labels = registers::<S>(targets.unit(task)).iter().zip(registers::<S>(live));
    for (cell, (&target, &live)) in registers_mut::<S>(logits).iter_mut().zip(labels) {
        let (logit, target, live) =
            (Register(simd, *cell), Register(simd, target), Register(simd, live));
        let odds = (zero - logit.abs()).exp();
        total += (logit.max(zero) - logit * target + (odds + one).ln()) * live;
        *cell = ((logit.if_positive(one, odds) / (odds + one) - target) * live).1;
    }
    total.sum()
}

/// Multiplies `values` by `factor`.
#[pulp::with_simd(scale = simd::arch())]
#[inline(always)]
pub(crate) fn scale_with<S: Simd>(_: S, values: &mut [f32], factor: f32) {
    for value in values {
        *value *= factor;
    }
}

/// Replaces `predictions` by the derivatives of `weight` times the labels' negative log-likelihood,
/// summed over the rows. In regression each task's variance is its mean squared residual.
pub(crate) fn likelihood(
    predictions: &mut Batch,
    targets: &Batch,
    (tasks, classifies): (usize, bool),
    weight: f32,
) {
    for task in 0..tasks {
        let factor = if classifies {
            cross_entropy(predictions, targets, task);
            1.0
        } else {
            precision(squared_error(predictions, targets, task), predictions.rows())
        };
        scale(predictions.unit_mut(task).0, weight * factor);
    }
}

/// One over the mean of so many `cells` with this sum of `squares`. The values are of order 1.
pub(crate) fn precision(squares: f32, cells: usize) -> f32 {
    1.0 / (squares / cells as f32).max(f32::EPSILON * f32::EPSILON)
}
