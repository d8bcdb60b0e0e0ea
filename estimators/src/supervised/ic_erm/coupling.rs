//! The affine coupling layer, in which half of the units shift and scale the other half.

use faer::{Mat, MatRef};
use pulp::Simd;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::simd;
use crate::supervised::affine::ScaleShift;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterLayout;
use crate::supervised::engine::mlp::TrainablePerceptron;
use crate::supervised::engine::register::{Register, registers, registers_mut};
use crate::supervised::perceptron::{Activation, Perceptron};

/// The map (a, b) ↦ (a, (b + t(a)) exp s(a)), where a is the first half of the units.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Coupling {
    /// The network that maps a to the shifts t, followed by the log scales s.
    pub conditioner: Perceptron,
}

/// The number of units in a, which are `fixed`, and in b, which are `transformed`.
#[derive(Clone, Copy)]
struct Split {
    fixed: usize,
    transformed: usize,
}

impl Split {
    /// Halves the `units`. An odd one out is transformed.
    fn new(units: usize) -> Self {
        Self { fixed: units / 2, transformed: units - units / 2 }
    }
}

impl Coupling {
    /// A coupling that starts as the identity, because its conditioner's last layer is 0. The hidden
    /// layer is random, and scaled so that its pre-activations have a variance of about 1.
    pub(super) fn identity(units: usize, rng: &mut impl Rng) -> Self {
        let Split { fixed, transformed } = Split::new(units);
        let widths = [fixed, units + 2, 2 * transformed];
        let mut conditioner = Perceptron::random(&widths, Activation::Tanh, 3.0_f64.sqrt(), rng);
        let last = &mut conditioner.layers[1];
        *last = last.rescale_outputs(|_| ScaleShift::from_scale(0.0));
        Self { conditioner }
    }

    /// Replaces each entry of b by `map(b, t, s)`, and returns the sum of all log scales s.
    fn transform(&self, values: &mut Mat<f64>, map: impl Fn(f64, f64, f64) -> f64) -> f64 {
        let Split { fixed, transformed } = Split::new(values.ncols());
        let outputs = self.conditioner.apply(MatRef::subcols(values.as_ref(), 0, fixed));
        let (shifts, log_scales) = outputs.split_at_col(transformed);
        for unit in 0..transformed {
            for (i, b) in values.col_as_slice_mut(fixed + unit).iter_mut().enumerate() {
                *b = map(*b, shifts[(i, unit)], log_scales[(i, unit)]);
            }
        }
        log_scales.sum()
    }

    /// Maps the rows in place, and returns the Jacobian's log determinant, summed over the rows.
    pub(super) fn apply(&self, values: &mut Mat<f64>) -> f64 {
        self.transform(values, |b, t, s| (b + t) * s.exp())
    }

    pub(super) fn apply_inverse(&self, values: &mut Mat<f64>) {
        self.transform(values, |b, t, s| b * (-s).exp() - t);
    }

    /// Whether a coupling read from a file has the right shape for `units` units.
    pub(super) fn is_valid(&self, units: usize) -> bool {
        let Split { fixed, transformed } = Split::new(units);
        self.conditioner.is_valid(fixed, 2 * transformed)
    }
}

/// The trainable form of a [`Coupling`].
pub(super) struct TrainableCoupling {
    pub conditioner: TrainablePerceptron,
    split: Split,
}

impl TrainableCoupling {
    /// Allocates a layer with the architecture of `shape`, for batches of up to `capacity` rows. It
    /// extends `layout` to reserve space for its parameters in the flat parameter vector.
    pub(super) fn new(
        layout: &mut ParameterLayout,
        shape: &Coupling,
        capacity: usize,
        units: usize,
    ) -> Self {
        let conditioner = TrainablePerceptron::new(layout, &shape.conditioner, capacity);
        Self { conditioner, split: Split::new(units) }
    }

    /// Writes (a, (b + t(a)) exp s(a)) to `outputs` for each row (a, b) of `inputs`. The
    /// conditioner keeps t and s for the backward pass.
    pub(super) fn forward(&mut self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        self.conditioner.input().copy_from(inputs, self.split.fixed);
        self.conditioner.forward(parameters);
        outputs.copy_from(inputs, self.split.fixed + self.split.transformed);
        shift_and_scale(self.split, self.conditioner.output(), outputs);
    }

    /// Overwrites `inputs` with the gradient with respect to them, and writes that of the
    /// parameters into `gradient`. Both include the term of minus this layer's log determinant.
    pub(super) fn backward(
        &mut self,
        parameters: &[f32],
        output_gradient: &Batch,
        inputs: &mut Batch,
        gradient: &mut [f32],
    ) {
        shift_and_scale_backward(self.split, output_gradient, self.conditioner.output(), inputs);
        self.conditioner.backward(parameters, gradient);
        // The fixed units reach the output both directly and through the conditioner.
        for unit in 0..self.split.fixed {
            let paths = output_gradient.unit(unit).iter().zip(self.conditioner.input().unit(unit));
            for (total, (direct, indirect)) in inputs.unit_mut(unit).iter_mut().zip(paths) {
                *total = direct + indirect;
            }
        }
    }
}

/// Replaces each b in `values` by (b + t) exp s, with t and s from the `conditioner` output.
#[pulp::with_simd(shift_and_scale = simd::arch())]
#[inline(always)]
fn shift_and_scale_with<S: Simd>(simd: S, split: Split, conditioner: &Batch, values: &mut Batch) {
    for unit in 0..split.transformed {
        let shifts = registers::<S>(conditioner.unit(unit));
        let log_scales = registers::<S>(conditioner.unit(split.transformed + unit));
        let values = registers_mut::<S>(values.unit_mut(split.fixed + unit));
        for (b, (&t, &s)) in values.iter_mut().zip(shifts.iter().zip(log_scales)) {
            *b = ((Register(simd, *b) + Register(simd, t)) * Register(simd, s).exp()).1;
        }
    }
}

/// Overwrites each b in `inputs`, and each t and s in the `conditioner` output, with the gradient
/// with respect to it. That of s includes the objective's term −s.
#[pulp::with_simd(shift_and_scale_backward = simd::arch())]
#[inline(always)]
fn shift_and_scale_backward_with<S: Simd>(
    simd: S,
    split: Split,
    output_gradient: &Batch,
    conditioner: &mut Batch,
    inputs: &mut Batch,
) {
    for unit in 0..split.transformed {
        let values = inputs.unit_mut(split.fixed + unit);
        values.iter_mut().zip(conditioner.unit(unit)).for_each(|(b, t)| *b += t);
        let (log_scales, mask) = conditioner.unit_mut_and_mask(split.transformed + unit);
        let d_outputs = registers::<S>(output_gradient.unit(split.fixed + unit));
        let cells = registers_mut::<S>(values).iter_mut().zip(registers_mut::<S>(log_scales));
        let given = d_outputs.iter().zip(registers::<S>(mask));
        for ((shifted, s), (&d_output, &mask)) in cells.zip(given) {
            let d_shifted = Register(simd, d_output) * Register(simd, *s).exp();
            *s = (d_shifted * Register(simd, *shifted) - Register(simd, mask)).1;
            *shifted = d_shifted.1;
        }
        // Only the sum b + t matters, so the two have the same gradient.
        conditioner.unit_mut(unit).copy_from_slice(values);
    }
}
