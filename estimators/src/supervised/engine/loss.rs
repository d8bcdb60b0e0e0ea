//! The losses of single tasks, where a task is one target column. Each overwrites the predictions
//! with the gradient with respect to them.

use pulp::Simd;

use super::batch::Batch;
use super::register::{Register, registers, registers_mut};
use crate::simd;

/// Returns one task's sum of squared residuals. It overwrites the predictions with the residuals,
/// which are the gradient of half of that sum.
#[pulp::with_simd(squared_error = simd::arch())]
#[inline(always)]
pub(crate) fn squared_error_with<S: Simd>(
    simd: S,
    predictions: &mut Batch,
    targets: &Batch,
    task: usize,
) -> f32 {
    let mut total = Register::splat(simd, 0.0);
    let predictions = registers_mut::<S>(predictions.unit_mut(task));
    for (prediction, &target) in predictions.iter_mut().zip(registers::<S>(targets.unit(task))) {
        let residual = Register(simd, *prediction) - Register(simd, target);
        total += residual * residual;
        *prediction = residual.1;
    }
    total.sum()
}

/// Returns one task's binary cross-entropy, summed over the rows. It overwrites the logits with its
/// gradient, which is the probabilities minus the targets.
#[pulp::with_simd(cross_entropy = simd::arch())]
#[inline(always)]
pub(crate) fn cross_entropy_with<S: Simd>(
    simd: S,
    logits: &mut Batch,
    targets: &Batch,
    task: usize,
) -> f32 {
    let zero = Register::splat(simd, 0.0);
    let one = Register::splat(simd, 1.0);
    let mut total = zero;
    let (logits, mask) = logits.unit_mut_and_mask(task);
    let labels = registers::<S>(targets.unit(task)).iter().zip(registers::<S>(mask));
    for (cell, (&target, &mask)) in registers_mut::<S>(logits).iter_mut().zip(labels) {
        let logit = Register(simd, *cell);
        let target = Register(simd, target);
        let mask = Register(simd, mask);
        // The odds of the less likely class cannot overflow.
        let odds = (zero - logit.abs()).exp();
        total += (logit.max(zero) - logit * target + (odds + one).ln()) * mask;
        *cell = ((logit.select_if_positive(one, odds) / (odds + one) - target) * mask).1;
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

/// The reciprocal of the mean square of `count` residuals. The values that are predicted are of
/// order 1, so a mean square below the square of the rounding error is raised to that.
pub(crate) fn noise_precision(sum_of_squares: f32, count: usize) -> f32 {
    1.0 / (sum_of_squares / count as f32).max(f32::EPSILON * f32::EPSILON)
}
