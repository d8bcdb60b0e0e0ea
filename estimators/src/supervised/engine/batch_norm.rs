//! Batch normalisation and the leaky ReLU after it, as one layer.

use std::ops::Range;

use pulp::Simd;

use super::batch::Batch;
use super::linear::ParameterRanges;
use super::register::{Register, registers, registers_mut};
use crate::simd;

/// Added to each variance. The inputs are standardised, so it is relative to their scale.
const VARIANCE_FLOOR: f32 = 1e-5;

/// The weight of one batch in the running means and variances.
const MOMENTUM: f32 = 0.1;

/// h ↦ leaky(γ (h − mean)/deviation + β), unit by unit.
#[derive(Clone)]
pub(crate) struct NormalisedRelu {
    pub gains: Range<usize>,
    shifts: Range<usize>,
    slope: f32,
    /// Each unit's running mean and variance, which stand in for a batch's outside training.
    pub running: Vec<(f32, f32)>,
    /// Each unit's mean and inverse deviation in the last training batch.
    latest: Vec<(f32, f32)>,
}

impl NormalisedRelu {
    pub(crate) fn new(ranges: &mut ParameterRanges, units: usize, slope: f32) -> Self {
        Self {
            gains: ranges.take(units),
            shifts: ranges.take(units),
            slope,
            running: vec![(0.0, 1.0); units],
            latest: vec![(0.0, 1.0); units],
        }
    }

    /// The factor and the offset that `unit` is normalised by, given its mean and inverse deviation.
    #[inline(always)]
    fn line(&self, parameters: &[f32], unit: usize, (mean, inverse): (f32, f32)) -> (f32, f32) {
        let factor = parameters[self.gains.start + unit] * inverse;
        (factor, parameters[self.shifts.start + unit] - factor * mean)
    }

    /// The factor and the offset that `unit` is normalised by outside training.
    #[inline(always)]
    pub(crate) fn settled_line(&self, parameters: &[f32], unit: usize) -> (f32, f32) {
        let (mean, variance) = self.running[unit];
        self.line(parameters, unit, (mean, (variance + VARIANCE_FLOOR).sqrt().recip()))
    }

    /// Normalises by the batch's own statistics if `training`, and otherwise by the running ones.
    pub(crate) fn forward(
        &mut self,
        parameters: &[f32],
        training: bool,
        inputs: &Batch,
        outputs: &mut Batch,
    ) {
        outputs.resize(inputs.rows());
        forward(self, parameters, training, inputs, outputs);
    }

    /// Replaces `inputs` by the derivatives by them, and writes the gradient, summed over the rows.
    pub(crate) fn backward(
        &self,
        parameters: &[f32],
        by_outputs: &mut Batch,
        inputs: &mut Batch,
        gradient: &mut [f32],
    ) {
        backward(self, parameters, by_outputs, inputs, gradient);
    }
}

#[pulp::with_simd(forward = simd::arch())]
#[inline(always)]
fn forward_with<S: Simd>(
    simd: S,
    layer: &mut NormalisedRelu,
    parameters: &[f32],
    training: bool,
    inputs: &Batch,
    outputs: &mut Batch,
) {
    let rows = inputs.rows() as f32;
    for unit in 0..layer.running.len() {
        let (values, (results, live)) = (inputs.unit(unit), outputs.unit_mut(unit));
        let (factor, offset) = if training {
            let (mean, variance) = moments(simd, values, live, rows);
            let (running_mean, running_variance) = &mut layer.running[unit];
            *running_mean += MOMENTUM * (mean - *running_mean);
            *running_variance += MOMENTUM * (variance * (rows / (rows - 1.0)) - *running_variance);
            layer.latest[unit] = (mean, (variance + VARIANCE_FLOOR).sqrt().recip());
            layer.line(parameters, unit, layer.latest[unit])
        } else {
            layer.settled_line(parameters, unit)
        };
        let (factor, offset) = (Register::splat(simd, factor), Register::splat(simd, offset));
        let slope = Register::splat(simd, layer.slope);
        let cells = registers::<S>(values).iter().zip(registers::<S>(live));
        for (result, (&value, &live)) in registers_mut::<S>(results).iter_mut().zip(cells) {
            let normalised = Register(simd, value).mul_add(factor, offset * Register(simd, live));
            *result = normalised.max(normalised * slope).1;
        }
    }
}

/// The mean and the variance with divisor `rows`.
#[inline(always)]
fn moments<S: Simd>(simd: S, values: &[f32], live: &[f32], rows: f32) -> (f32, f32) {
    // Sums taken from one of the values keep their digits under a large mean.
    let (origin, zero) = (Register::splat(simd, -values[0]), Register::splat(simd, 0.0));
    let (mut sum, mut squares) = (zero, zero);
    for (&value, &live) in registers::<S>(values).iter().zip(registers::<S>(live)) {
        let deviation = Register(simd, live).mul_add(origin, Register(simd, value));
        sum += deviation;
        squares += deviation * deviation;
    }
    let shift = sum.sum() / rows;
    (values[0] + shift, (squares.sum() / rows - shift * shift).abs())
}

#[pulp::with_simd(backward = simd::arch())]
#[inline(always)]
fn backward_with<S: Simd>(
    simd: S,
    layer: &NormalisedRelu,
    parameters: &[f32],
    by_outputs: &mut Batch,
    inputs: &mut Batch,
    gradient: &mut [f32],
) {
    let share = 1.0 / inputs.rows() as f32;
    let (slope, zero) = (Register::splat(simd, layer.slope), Register::splat(simd, 0.0));
    for (unit, &(mean, inverse)) in layer.latest.iter().enumerate() {
        let (factor, offset) = layer.line(parameters, unit, (mean, inverse));
        let (factors, offsets) = (Register::splat(simd, factor), Register::splat(simd, offset));
        let derivatives = registers_mut::<S>(by_outputs.unit_mut(unit).0);
        let (values, live) = inputs.unit_mut(unit);
        let values = registers_mut::<S>(values);

        let (mut by_shift, mut by_gain) = (zero, zero);
        for (derivative, &value) in derivatives.iter_mut().zip(values.iter()) {
            let (value, above) = (Register(simd, value), Register(simd, *derivative));
            let below = value.mul_add(factors, offsets).if_positive(above, above * slope);
            by_shift += below;
            by_gain += below * (value - mean);
            *derivative = below.1;
        }
        let (by_shift, by_gain) = (by_shift.sum(), by_gain.sum() * inverse);
        gradient[layer.shifts.start + unit] = by_shift;
        gradient[layer.gains.start + unit] = by_gain;

        // Every row also acts through the batch's mean and variance.
        let tilt = -factor * by_gain * inverse * share;
        let lift = Register::splat(simd, -factor * by_shift * share - tilt * mean);
        let tilt = Register::splat(simd, tilt);
        for (value, (&below, &live)) in
            values.iter_mut().zip(derivatives.iter().zip(registers::<S>(live)))
        {
            let indirect = Register(simd, *value).mul_add(tilt, lift * Register(simd, live));
            *value = Register(simd, below).mul_add(factors, indirect).1;
        }
    }
}
