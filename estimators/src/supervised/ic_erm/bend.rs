//! The encoder's nonlinearity: a smooth, invertible leaky ReLU whose slopes are learned.

use std::ops::Range;

use faer::Mat;
use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::simd;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterRanges;
use crate::supervised::engine::register::{Register, registers, registers_mut};

/// The largest strength, which keeps every slope between 0.05 and 1.95.
const STRONGEST: f32 = 0.95;

/// The narrowest corner. The units that are bent start with standard deviation 1.
const NARROWEST: f32 = 1e-3;

/// h ↦ h + a√(h² + s²): slope 1 − a on the left and 1 + a on the right, with a corner of width s.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Bend {
    /// a
    pub strength: f64,
    /// s
    pub width: f64,
}

impl Bend {
    #[inline(always)]
    fn radius(self, h: f64) -> f64 {
        (h * h + self.width * self.width).sqrt()
    }

    #[inline(always)]
    fn apply(self, h: f64) -> f64 {
        h + self.strength * self.radius(h)
    }

    pub(super) fn slope(self, h: f64) -> f64 {
        1.0 + self.strength * h / self.radius(h)
    }

    /// The h that is bent to `y`, a root of a quadratic.
    #[inline(always)]
    fn undo(self, y: f64) -> f64 {
        let slopes = 1.0 - self.strength * self.strength;
        (y - self.strength * (y * y + slopes * self.width * self.width).sqrt()) / slopes
    }

    pub(super) fn is_invertible(self) -> bool {
        self.strength.abs() < 1.0 && self.width > 0.0
    }
}

/// Bends each column of `values` by its own bend.
#[pulp::with_simd(apply_all = simd::arch())]
#[inline(always)]
pub(super) fn apply_all_with<S: Simd>(_: S, bends: &[Bend], values: &mut Mat<f64>) {
    for (unit, &bend) in bends.iter().enumerate() {
        for h in values.col_as_slice_mut(unit) {
            *h = bend.apply(*h);
        }
    }
}

/// Undoes [`apply_all`].
#[pulp::with_simd(undo_all = simd::arch())]
#[inline(always)]
pub(super) fn undo_all_with<S: Simd>(_: S, bends: &[Bend], values: &mut Mat<f64>) {
    for (unit, &bend) in bends.iter().enumerate() {
        for y in values.col_as_slice_mut(unit) {
            *y = bend.undo(*y);
        }
    }
}

/// A bend for each unit, as a layer in training. Its parameters are p and q, with
/// a = 0.95 p/√(1 + p²) and s = 0.001 + e^q.
#[derive(Clone)]
pub(super) struct Bends {
    pub strengths: Range<usize>,
    widths: Range<usize>,
}

impl Bends {
    pub(super) fn new(ranges: &mut ParameterRanges, units: usize) -> Self {
        Self { strengths: ranges.take(units), widths: ranges.take(units) }
    }

    /// The strength and the width of one unit.
    #[inline(always)]
    fn shape(&self, parameters: &[f32], unit: usize) -> (f32, f32) {
        let (p, q) =
            (parameters[self.strengths.start + unit], parameters[self.widths.start + unit]);
        (STRONGEST * p / (1.0 + p * p).sqrt(), NARROWEST + q.exp())
    }

    pub(super) fn read(&self, parameters: &[f32]) -> Vec<Bend> {
        let bend = |(a, s): (f32, f32)| Bend { strength: f64::from(a), width: f64::from(s) };
        (0..self.strengths.len()).map(|unit| bend(self.shape(parameters, unit))).collect()
    }

    pub(super) fn write(&self, bends: &[Bend], parameters: &mut [f32]) {
        for (unit, bend) in bends.iter().enumerate() {
            let share = (bend.strength as f32 / STRONGEST).clamp(-0.999, 0.999);
            parameters[self.strengths.start + unit] = share / (1.0 - share * share).sqrt();
            let excess = (bend.width as f32 - NARROWEST).max(0.01 * NARROWEST);
            parameters[self.widths.start + unit] = excess.ln();
        }
    }

    /// Keeps each corner's width between the two `shares` of its unit's standard deviation.
    pub(super) fn confine(&self, parameters: &mut [f32], spreads: &[f32], shares: (f32, f32)) {
        for (q, spread) in parameters[self.widths.clone()].iter_mut().zip(spreads) {
            *q = q.max((shares.0 * spread).ln()).min((shares.1 * spread).ln());
        }
    }

    pub(super) fn forward(&self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        outputs.resize(inputs.rows());
        forward(self, parameters, inputs, outputs);
    }

    /// Replaces `inputs` by the derivatives by them, and writes the gradient, summed over the rows.
    /// Both include this layer's term of the objective, minus the logarithms of its slopes.
    pub(super) fn backward(
        &self,
        parameters: &[f32],
        by_outputs: &Batch,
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
    layer: &Bends,
    parameters: &[f32],
    inputs: &Batch,
    outputs: &mut Batch,
) {
    for unit in 0..layer.strengths.len() {
        let (a, s) = layer.shape(parameters, unit);
        let squared_width = Register::splat(simd, s * s);
        let (results, live) = outputs.unit_mut(unit);
        let cells = registers::<S>(inputs.unit(unit)).iter().zip(registers::<S>(live));
        for (result, (&h, &live)) in registers_mut::<S>(results).iter_mut().zip(cells) {
            let h = Register(simd, h);
            *result = h.mul_add(h, squared_width).sqrt().mul_add(Register(simd, live) * a, h).1;
        }
    }
}

#[pulp::with_simd(backward = simd::arch())]
#[inline(always)]
fn backward_with<S: Simd>(
    simd: S,
    layer: &Bends,
    parameters: &[f32],
    by_outputs: &Batch,
    inputs: &mut Batch,
    gradient: &mut [f32],
) {
    let zero = Register::splat(simd, 0.0);
    for unit in 0..layer.strengths.len() {
        let (a, s) = layer.shape(parameters, unit);
        let (strength, squared_width) = (Register::splat(simd, a), Register::splat(simd, s * s));
        let (mut by_strength, mut by_width) = (zero, zero);
        let (values, live) = inputs.unit_mut(unit);
        let cells = registers::<S>(by_outputs.unit(unit)).iter().zip(registers::<S>(live));
        for (value, (&above, &live)) in registers_mut::<S>(values).iter_mut().zip(cells) {
            // With r = √(h² + s²), the slope is (r + ah)/r. One division gives every reciprocal.
            let (h, above) = (Register(simd, *value), Register(simd, above));
            let squared_radius = h.mul_add(h, squared_width);
            let radius = squared_radius.sqrt();
            let rise = h.mul_add(strength, radius);
            let common = Register(simd, live) / (squared_radius * rise);
            let per_rise = common * squared_radius;
            let above_per_radius = above * (common * radius * rise);
            by_strength += above * radius - h * per_rise;
            by_width += h.mul_add(common, above_per_radius);
            *value = (above_per_radius * rise - common * (a * s * s)).1;
        }
        let p = parameters[layer.strengths.start + unit];
        let stretch = 1.0 + p * p;
        gradient[layer.strengths.start + unit] =
            by_strength.sum() * STRONGEST / (stretch * stretch.sqrt());
        gradient[layer.widths.start + unit] = by_width.sum() * a * s * (s - NARROWEST);
    }
}
