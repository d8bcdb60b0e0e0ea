//! The bend: a smooth, invertible leaky ReLU whose slopes are learned.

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

/// h ↦ h + a√((h − c)² + s²): slope 1 − a on the left and 1 + a on the right, with a corner of width s at c.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Bend {
    /// a
    pub strength: f64,
    /// s
    pub width: f64,
    /// c
    #[serde(default, skip_serializing_if = "is_zero")]
    pub centre: f64,
}

fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

impl Bend {
    #[inline(always)]
    fn radius(self, h: f64) -> f64 {
        ((h - self.centre).powi(2) + self.width * self.width).sqrt()
    }

    #[inline(always)]
    fn apply(self, h: f64) -> f64 {
        h + self.strength * self.radius(h)
    }

    fn slope(self, h: f64) -> f64 {
        1.0 + self.strength * (h - self.centre) / self.radius(h)
    }

    /// The h that is bent to `y`, a root of a quadratic.
    #[inline(always)]
    fn undo(self, y: f64) -> f64 {
        let (slopes, y) = (1.0 - self.strength * self.strength, y - self.centre);
        self.centre
            + (y - self.strength * (y * y + slopes * self.width * self.width).sqrt()) / slopes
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

/// The sum over all cells of the logarithm of the slope that [`apply_all`] has there.
pub(super) fn log_slopes(bends: &[Bend], values: &Mat<f64>) -> f64 {
    let of_unit = |(unit, bend): (usize, &Bend)| {
        // No product of this many slopes leaves the range of an f64.
        let product = |chunk: &[f64]| chunk.iter().map(|&h| bend.slope(h)).product::<f64>();
        values.col_as_slice(unit).chunks(64).map(|chunk| product(chunk).ln()).sum::<f64>()
    };
    bends.iter().enumerate().map(of_unit).sum()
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

/// A bend for each unit, as a layer in training. Its parameters are p, q and c, with
/// a = 0.95 p/√(1 + p²) and s = 0.001 + e^q.
pub(super) struct Bends {
    pub strengths: Range<usize>,
    widths: Range<usize>,
    /// Empty if the corners stay at 0, where the affine layer before can move them.
    centres: Range<usize>,
}

impl Bends {
    pub(super) fn new(ranges: &mut ParameterRanges, units: usize, has_centres: bool) -> Self {
        let (strengths, widths) = (ranges.take(units), ranges.take(units));
        Self { strengths, widths, centres: ranges.take(if has_centres { units } else { 0 }) }
    }

    #[inline(always)]
    fn centre(&self, parameters: &[f32], unit: usize) -> f32 {
        parameters[self.centres.clone()].get(unit).copied().unwrap_or(0.0)
    }

    /// The strength and the width of one unit.
    #[inline(always)]
    fn shape(&self, parameters: &[f32], unit: usize) -> (f32, f32) {
        let (p, q) =
            (parameters[self.strengths.start + unit], parameters[self.widths.start + unit]);
        (STRONGEST * p / (1.0 + p * p).sqrt(), NARROWEST + q.exp())
    }

    pub(super) fn read(&self, parameters: &[f32]) -> Vec<Bend> {
        let bend = |unit: usize| {
            let ((a, s), c) = (self.shape(parameters, unit), self.centre(parameters, unit));
            Bend { strength: a.into(), width: s.into(), centre: c.into() }
        };
        (0..self.strengths.len()).map(bend).collect()
    }

    pub(super) fn write(&self, bends: &[Bend], parameters: &mut [f32]) {
        for (unit, bend) in bends.iter().enumerate() {
            let share = (bend.strength as f32 / STRONGEST).clamp(-0.999, 0.999);
            parameters[self.strengths.start + unit] = share / (1.0 - share * share).sqrt();
            let excess = (bend.width as f32 - NARROWEST).max(0.01 * NARROWEST);
            parameters[self.widths.start + unit] = excess.ln();
        }
        for (centre, bend) in parameters[self.centres.clone()].iter_mut().zip(bends) {
            *centre = bend.centre as f32;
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
        let ((a, s), c) = (layer.shape(parameters, unit), layer.centre(parameters, unit));
        let squared_width = Register::splat(simd, s * s);
        let (results, live) = outputs.unit_mut(unit);
        let cells = registers::<S>(inputs.unit(unit)).iter().zip(registers::<S>(live));
        for (result, (&h, &live)) in registers_mut::<S>(results).iter_mut().zip(cells) {
            let (h, beyond) = (Register(simd, h), Register(simd, h) - c);
            *result =
                beyond.mul_add(beyond, squared_width).sqrt().mul_add(Register(simd, live) * a, h).1;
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
        let ((a, s), c) = (layer.shape(parameters, unit), layer.centre(parameters, unit));
        let (strength, squared_width) = (Register::splat(simd, a), Register::splat(simd, s * s));
        let (mut by_strength, mut by_width, mut by_centre) = (zero, zero, zero);
        let (values, live) = inputs.unit_mut(unit);
        let cells = registers::<S>(by_outputs.unit(unit)).iter().zip(registers::<S>(live));
        for (value, (&above, &live)) in registers_mut::<S>(values).iter_mut().zip(cells) {
            // With h measured from c and r = √(h² + s²), the slope is (r + ah)/r. One division gives every reciprocal.
            let (h, above) = (Register(simd, *value) - c, Register(simd, above));
            let squared_radius = h.mul_add(h, squared_width);
            let radius = squared_radius.sqrt();
            let rise = h.mul_add(strength, radius);
            let common = Register(simd, live) / (squared_radius * rise);
            let per_rise = common * squared_radius;
            let above_per_radius = above * (common * radius * rise);
            by_strength += above * radius - h * per_rise;
            by_width += h.mul_add(common, above_per_radius);
            let by_input = above_per_radius * rise - common * (a * s * s);
            by_centre += above - by_input;
            *value = by_input.1;
        }
        let p = parameters[layer.strengths.start + unit];
        let stretch = 1.0 + p * p;
        gradient[layer.strengths.start + unit] =
            by_strength.sum() * STRONGEST / (stretch * stretch.sqrt());
        gradient[layer.widths.start + unit] = by_width.sum() * a * s * (s - NARROWEST);
        if let Some(slope) = gradient[layer.centres.clone()].get_mut(unit) {
            *slope = by_centre.sum();
        }
    }
}
