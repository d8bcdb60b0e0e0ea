//! The smooth leaky ReLU: an invertible activation whose two slopes are learned.
//!
//! The setting `layer` calls a layer of these `bends`.

use std::ops::Range;

use faer::Mat;
use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::simd;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterLayout;
use crate::supervised::engine::register::{Register, registers, registers_mut};

/// The bound on |a|, which keeps every slope between 0.05 and 1.95.
const MAX_STRENGTH: f32 = 0.95;

/// The lower bound on s. The inputs of a layer start with standard deviation 1.
const MIN_WIDTH: f32 = 1e-3;

/// The function h ↦ h + a√((h − c)² + s²). Its slope tends to 1 − a on the left and to 1 + a on the
/// right, and the kink between them is smoothed over a width s around c.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct SmoothRelu {
    /// a, which is half the difference between the two slopes.
    pub strength: f64,
    /// s, the width of the kink.
    pub width: f64,
    /// c, the position of the kink.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub centre: f64,
}

fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

impl SmoothRelu {
    /// The smoothed absolute value of h − c, which is √((h − c)² + s²).
    #[inline(always)]
    fn smooth_abs(self, h: f64) -> f64 {
        ((h - self.centre).powi(2) + self.width * self.width).sqrt()
    }

    fn derivative(self, h: f64) -> f64 {
        1.0 + self.strength * (h - self.centre) / self.smooth_abs(h)
    }

    /// The input that is mapped to `y`. It is a root of a quadratic.
    #[inline(always)]
    fn inverse(self, y: f64) -> f64 {
        let slope_product = 1.0 - self.strength * self.strength;
        let y = y - self.centre;
        let root = (y * y + slope_product * self.width * self.width).sqrt();
        self.centre + (y - self.strength * root) / slope_product
    }

    /// The function whose values, times the factor that comes with it, undo this one if its kink is at 0.
    pub(super) fn inverse_function(self) -> (Self, f64) {
        let slope_product = 1.0 - self.strength * self.strength;
        let width = self.width * slope_product.sqrt();
        (Self { strength: -self.strength, width, centre: 0.0 }, slope_product.recip())
    }

    pub(super) fn is_invertible(self) -> bool {
        self.strength.abs() < 1.0 && self.width > 0.0
    }
}

/// Applies `layer[j]` to column j of `values`, in place.
#[pulp::with_simd(apply = simd::arch())]
#[inline(always)]
pub(super) fn apply_with<S: Simd>(_: S, layer: &[SmoothRelu], values: &mut Mat<f64>) {
    for (unit, &relu) in layer.iter().enumerate() {
        for h in values.col_as_slice_mut(unit) {
            *h += relu.strength * relu.smooth_abs(*h);
        }
    }
}

/// Applies the inverse of `layer[j]` to column j of `values`, in place.
#[pulp::with_simd(apply_inverse = simd::arch())]
#[inline(always)]
pub(super) fn apply_inverse_with<S: Simd>(_: S, layer: &[SmoothRelu], values: &mut Mat<f64>) {
    for (unit, &relu) in layer.iter().enumerate() {
        for y in values.col_as_slice_mut(unit) {
            *y = relu.inverse(*y);
        }
    }
}

/// The log determinant of the layer's diagonal Jacobian, summed over the rows of `inputs`.
pub(super) fn log_determinant(layer: &[SmoothRelu], inputs: &Mat<f64>) -> f64 {
    // One logarithm serves this many derivatives, whose product stays in the range of an f64.
    const CHUNK: usize = 64;
    let unit_total = |(unit, relu): (usize, &SmoothRelu)| {
        let product = |chunk: &[f64]| chunk.iter().map(|&h| relu.derivative(h)).product::<f64>();
        inputs.col_as_slice(unit).chunks(CHUNK).map(|chunk| product(chunk).ln()).sum::<f64>()
    };
    layer.iter().enumerate().map(unit_total).sum()
}

/// Bounds on the width of a kink, in standard deviations of its unit's input.
#[derive(Clone, Copy)]
pub(super) struct WidthBounds {
    pub min: f32,
    pub max: f32,
}

/// A trainable layer with one smooth leaky ReLU for each unit. Its unconstrained parameters are p, q
/// and c, with a = 0.95 p/√(1 + p²) and s = 0.001 + e^q.
pub(super) struct TrainableRelus {
    /// The ranges of p, of q and of c in the parameter vector.
    pub strengths: Range<usize>,
    widths: Range<usize>,
    /// It is empty if the kinks stay at 0, where the preceding layer's intercepts can move them.
    centres: Range<usize>,
}

/// The a, s and c of one unit, in single precision.
struct Coefficients {
    a: f32,
    s: f32,
    c: f32,
}

impl TrainableRelus {
    /// Extends `layout` to reserve space for the layer's parameters. The centres are trained only
    /// if it `has_centres`.
    pub(super) fn new(layout: &mut ParameterLayout, units: usize, has_centres: bool) -> Self {
        Self {
            strengths: layout.allocate(units),
            widths: layout.allocate(units),
            centres: layout.allocate(if has_centres { units } else { 0 }),
        }
    }

    /// Converts one unit's unconstrained parameters to its strength, width and centre.
    #[inline(always)]
    fn coefficients(&self, parameters: &[f32], unit: usize) -> Coefficients {
        let p = parameters[self.strengths.start + unit];
        Coefficients {
            a: MAX_STRENGTH * p / (1.0 + p * p).sqrt(),
            s: MIN_WIDTH + parameters[self.widths.start + unit].exp(),
            c: parameters[self.centres.clone()].get(unit).copied().unwrap_or(0.0),
        }
    }

    /// Reads the layer out of `parameters` in double precision.
    pub(super) fn read(&self, parameters: &[f32]) -> Vec<SmoothRelu> {
        let relu = |unit: usize| {
            let Coefficients { a, s, c } = self.coefficients(parameters, unit);
            SmoothRelu { strength: a.into(), width: s.into(), centre: c.into() }
        };
        (0..self.strengths.len()).map(relu).collect()
    }

    /// Writes `layer` into `parameters`. A strength or a width at its bound is moved just inside it,
    /// so that p and q are finite.
    pub(super) fn write(&self, layer: &[SmoothRelu], parameters: &mut [f32]) {
        for (unit, relu) in layer.iter().enumerate() {
            let fraction = (relu.strength as f32 / MAX_STRENGTH).clamp(-0.999, 0.999);
            parameters[self.strengths.start + unit] = fraction / (1.0 - fraction * fraction).sqrt();
            let excess = (relu.width as f32 - MIN_WIDTH).max(0.01 * MIN_WIDTH);
            parameters[self.widths.start + unit] = excess.ln();
        }
        for (centre, relu) in parameters[self.centres.clone()].iter_mut().zip(layer) {
            *centre = relu.centre as f32;
        }
    }

    /// Clamps each kink's width e^q to `bounds` times the standard deviation of its unit's input,
    /// which is given in `deviations`.
    pub(super) fn clamp_widths(
        &self,
        parameters: &mut [f32],
        deviations: &[f32],
        bounds: WidthBounds,
    ) {
        for (q, deviation) in parameters[self.widths.clone()].iter_mut().zip(deviations) {
            *q = q.max((bounds.min * deviation).ln()).min((bounds.max * deviation).ln());
        }
    }
}

/// Writes h + a√((h − c)² + s²) to `outputs` for each value h of the batch `inputs`, with the a, s
/// and c of its unit.
#[pulp::with_simd(forward = simd::arch())]
#[inline(always)]
pub(super) fn forward_with<S: Simd>(
    simd: S,
    layer: &TrainableRelus,
    parameters: &[f32],
    inputs: &Batch,
    outputs: &mut Batch,
) {
    outputs.resize(inputs.rows());
    for unit in 0..layer.strengths.len() {
        let Coefficients { a, s, c } = layer.coefficients(parameters, unit);
        let squared_width = Register::splat(simd, s * s);
        let (results, mask) = outputs.unit_mut_and_mask(unit);
        let cells = registers::<S>(inputs.unit(unit)).iter().zip(registers::<S>(mask));
        for (result, (&h, &mask)) in registers_mut::<S>(results).iter_mut().zip(cells) {
            let h = Register(simd, h);
            let centred = h - c;
            let smooth_abs = centred.mul_add(centred, squared_width).sqrt();
            *result = smooth_abs.mul_add(Register(simd, mask) * a, h).1;
        }
    }
}

/// The backward pass. It overwrites `inputs` with the gradient with respect to them, and writes that
/// of the parameters, summed over the rows, into `gradient`. Both include this layer's own term of
/// the objective, which is minus its log determinant.
#[pulp::with_simd(backward = simd::arch())]
#[inline(always)]
pub(super) fn backward_with<S: Simd>(
    simd: S,
    layer: &TrainableRelus,
    parameters: &[f32],
    output_gradient: &Batch,
    inputs: &mut Batch,
    gradient: &mut [f32],
) {
    for unit in 0..layer.strengths.len() {
        let Coefficients { a, s, c } = layer.coefficients(parameters, unit);
        let strength = Register::splat(simd, a);
        let squared_width = Register::splat(simd, s * s);
        let mut d_strength = Register::splat(simd, 0.0);
        // This one accumulates the derivative with respect to s, divided by as.
        let mut d_width = Register::splat(simd, 0.0);
        let mut d_centre = Register::splat(simd, 0.0);
        let (values, mask) = inputs.unit_mut_and_mask(unit);
        let cells = registers::<S>(output_gradient.unit(unit)).iter().zip(registers::<S>(mask));
        for (value, (&d_output, &mask)) in registers_mut::<S>(values).iter_mut().zip(cells) {
            // With h measured from c, r = √(h² + s²) and u = r + ah, the derivative is u/r.
            // The one division 1/(r²u) gives both 1/u and 1/r.
            let h = Register(simd, *value) - c;
            let d_output = Register(simd, d_output);
            let r_squared = h.mul_add(h, squared_width);
            let r = r_squared.sqrt();
            let u = h.mul_add(strength, r);
            let reciprocal = Register(simd, mask) / (r_squared * u);
            let d_output_over_r = d_output * (reciprocal * r * u);
            d_strength += d_output * r - h * (reciprocal * r_squared);
            d_width += h.mul_add(reciprocal, d_output_over_r);
            let d_input = d_output_over_r * u - reciprocal * (a * s * s);
            d_centre += d_output - d_input;
            *value = d_input.1;
        }
        // The chain rule takes a and s to the unconstrained p and q.
        let p = parameters[layer.strengths.start + unit];
        let norm_squared = 1.0 + p * p;
        gradient[layer.strengths.start + unit] =
            d_strength.sum() * MAX_STRENGTH / (norm_squared * norm_squared.sqrt());
        gradient[layer.widths.start + unit] = d_width.sum() * a * s * (s - MIN_WIDTH);
        if let Some(entry) = gradient[layer.centres.clone()].get_mut(unit) {
            *entry = d_centre.sum();
        }
    }
}
