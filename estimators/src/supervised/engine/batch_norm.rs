//! Batch normalisation and the leaky ReLU after it, fused into one layer.

use std::ops::Range;

use pulp::Simd;

use super::batch::Batch;
use super::linear::ParameterLayout;
use super::register::{Register, registers, registers_mut};
use crate::simd;
use crate::supervised::affine::ScaleShift;

/// The ε that is added to each variance. The inputs are standardised, so it is relative to them.
const EPSILON: f32 = 1e-5;

/// The weight of one batch in the running means and variances.
const MOMENTUM: f32 = 0.1;

/// The mean and the variance of one unit.
#[derive(Clone, Copy)]
pub(crate) struct Moments {
    mean: f32,
    variance: f32,
}

impl Moments {
    /// The reciprocal of the standard deviation, with ε added to the variance.
    #[inline(always)]
    fn inverse_deviation(self) -> f32 {
        (self.variance + EPSILON).sqrt().recip()
    }
}

/// The layer h ↦ leaky_relu(γ (h − mean)/deviation + β), applied to each unit.
#[derive(Clone)]
pub(crate) struct BatchNormRelu {
    /// The ranges of γ and of β in the parameter vector.
    pub gains: Range<usize>,
    shifts: Range<usize>,
    negative_slope: f32,
    /// The running averages, which replace a batch's own moments outside training.
    pub running_moments: Vec<Moments>,
    /// The moments of the last training batch, which the backward pass needs.
    batch_moments: Vec<Moments>,
}

impl BatchNormRelu {
    pub(crate) fn new(layout: &mut ParameterLayout, units: usize, negative_slope: f32) -> Self {
        let standard = vec![Moments { mean: 0.0, variance: 1.0 }; units];
        Self {
            gains: layout.allocate(units),
            shifts: layout.allocate(units),
            negative_slope,
            running_moments: standard.clone(),
            batch_moments: standard,
        }
    }

    /// The map h ↦ γ (h − mean)/deviation + β of one unit under these `moments`.
    #[inline(always)]
    pub(crate) fn normalisation(
        &self,
        parameters: &[f32],
        unit: usize,
        moments: Moments,
    ) -> ScaleShift<f32> {
        let scale = parameters[self.gains.start + unit] * moments.inverse_deviation();
        ScaleShift { scale, shift: parameters[self.shifts.start + unit] - scale * moments.mean }
    }
}

/// Writes to `outputs` the batch normalisation of `inputs`, followed by a leaky ReLU. If
/// `is_training`, it normalises by the batch's own moments, stores them in `layer` and updates the
/// running moments there. Otherwise it normalises by the running moments.
#[pulp::with_simd(forward = simd::arch())]
#[inline(always)]
pub(crate) fn forward_with<S: Simd>(
    simd: S,
    layer: &mut BatchNormRelu,
    parameters: &[f32],
    is_training: bool,
    inputs: &Batch,
    outputs: &mut Batch,
) {
    outputs.resize(inputs.rows());
    let rows = inputs.rows() as f32;
    let negative_slope = Register::splat(simd, layer.negative_slope);
    for unit in 0..layer.gains.len() {
        let values = inputs.unit(unit);
        let (results, mask) = outputs.unit_mut_and_mask(unit);
        let running = &mut layer.running_moments[unit];
        let moments = if is_training {
            let batch = batch_moments(simd, values, mask, rows);
            let unbiased_variance = batch.variance * (rows / (rows - 1.0));
            running.mean += MOMENTUM * (batch.mean - running.mean);
            running.variance += MOMENTUM * (unbiased_variance - running.variance);
            layer.batch_moments[unit] = batch;
            batch
        } else {
            *running
        };
        let normalisation = layer.normalisation(parameters, unit, moments);
        let scale = Register::splat(simd, normalisation.scale);
        let shift = Register::splat(simd, normalisation.shift);
        let cells = registers::<S>(values).iter().zip(registers::<S>(mask));
        for (result, (&value, &mask)) in registers_mut::<S>(results).iter_mut().zip(cells) {
            let normalised = Register(simd, value).mul_add(scale, shift * Register(simd, mask));
            *result = normalised.max(normalised * negative_slope).1;
        }
    }
}

/// The mean of one unit's `values`, and their variance with divisor `rows`. `mask` is 1 for each of
/// those real rows, and 0 for the padding after them.
#[inline(always)]
fn batch_moments<S: Simd>(simd: S, values: &[f32], mask: &[f32], rows: f32) -> Moments {
    // Measuring from the first value avoids cancellation when the mean is large.
    let minus_first = Register::splat(simd, -values[0]);
    let mut sum = Register::splat(simd, 0.0);
    let mut squares = Register::splat(simd, 0.0);
    for (&value, &mask) in registers::<S>(values).iter().zip(registers::<S>(mask)) {
        let deviation = Register(simd, mask).mul_add(minus_first, Register(simd, value));
        sum += deviation;
        squares += deviation * deviation;
    }
    let offset = sum.sum() / rows;
    Moments { mean: values[0] + offset, variance: (squares.sum() / rows - offset * offset).abs() }
}

/// The backward pass. It overwrites `inputs` with the gradient with respect to them, writes that of
/// γ and β, summed over the rows, into `gradient`, and uses `output_gradient` as scratch space.
#[pulp::with_simd(backward = simd::arch())]
#[inline(always)]
pub(crate) fn backward_with<S: Simd>(
    simd: S,
    layer: &BatchNormRelu,
    parameters: &[f32],
    output_gradient: &mut Batch,
    inputs: &mut Batch,
    gradient: &mut [f32],
) {
    let per_row = 1.0 / inputs.rows() as f32;
    let negative_slope = Register::splat(simd, layer.negative_slope);
    for (unit, &moments) in layer.batch_moments.iter().enumerate() {
        let inverse_deviation = moments.inverse_deviation();
        let ScaleShift { scale, shift } = layer.normalisation(parameters, unit, moments);
        let scales = Register::splat(simd, scale);
        let shifts = Register::splat(simd, shift);
        let derivatives = registers_mut::<S>(output_gradient.unit_mut(unit));
        let (values, mask) = inputs.unit_mut_and_mask(unit);
        let values = registers_mut::<S>(values);

        // Backpropagate through the leaky ReLU, and accumulate the gradients of β and γ.
        let mut d_shift = Register::splat(simd, 0.0);
        let mut d_gain = Register::splat(simd, 0.0);
        for (derivative, &value) in derivatives.iter_mut().zip(values.iter()) {
            let value = Register(simd, value);
            let d_output = Register(simd, *derivative);
            let normalised = value.mul_add(scales, shifts);
            let d_normalised = normalised.select_if_positive(d_output, d_output * negative_slope);
            d_shift += d_normalised;
            d_gain += d_normalised * (value - moments.mean);
            *derivative = d_normalised.1;
        }
        let d_shift = d_shift.sum();
        let d_gain = d_gain.sum() * inverse_deviation;
        gradient[layer.shifts.start + unit] = d_shift;
        gradient[layer.gains.start + unit] = d_gain;

        // Each input also acts through the batch's moments, by a term that is linear in that input.
        let slope = -scale * d_gain * inverse_deviation * per_row;
        let intercept = Register::splat(simd, -scale * d_shift * per_row - slope * moments.mean);
        let slope = Register::splat(simd, slope);
        let cells = derivatives.iter().zip(registers::<S>(mask));
        for (value, (&d_normalised, &mask)) in values.iter_mut().zip(cells) {
            let indirect = Register(simd, *value).mul_add(slope, intercept * Register(simd, mask));
            *value = Register(simd, d_normalised).mul_add(scales, indirect).1;
        }
    }
}
