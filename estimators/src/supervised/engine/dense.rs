//! A [`Perceptron`] in training.

use faer::Accum;
use pulp::Simd;

use super::batch::Batch;
use super::linear::{Linear, ParameterRanges};
use super::register::{Register, registers, registers_mut};
use crate::simd;
use crate::supervised::perceptron::{Activation, Perceptron};

/// Its layers, and the buffers of one pass.
pub(crate) struct Dense {
    linears: Vec<Linear>,
    activation: Activation,
    /// The input, and then each layer's activated output.
    values: Vec<Batch>,
    /// The activation's derivative in each hidden layer.
    slopes: Vec<Batch>,
}

impl Dense {
    pub(crate) fn new(ranges: &mut ParameterRanges, shape: &Perceptron, capacity: usize) -> Self {
        let layers = shape.layers.iter().map(|layer| layer.weights.shape());
        let linears: Vec<Linear> =
            layers.map(|(outputs, inputs)| Linear::new(ranges, inputs, outputs, true)).collect();
        let widths = [linears[0].inputs].into_iter().chain(linears.iter().map(|l| l.outputs));
        Self {
            activation: shape.activation,
            values: widths.map(|units| Batch::new(capacity, units)).collect(),
            slopes: linears[1..].iter().map(|linear| Batch::new(capacity, linear.inputs)).collect(),
            linears,
        }
    }

    pub(crate) fn read(&self, parameters: &[f32]) -> Perceptron {
        let layers = self.linears.iter().map(|linear| linear.read(parameters)).collect();
        Perceptron { layers, activation: self.activation }
    }

    pub(crate) fn write(&self, perceptron: &Perceptron, parameters: &mut [f32]) {
        for (linear, layer) in self.linears.iter().zip(&perceptron.layers) {
            linear.write(layer, parameters);
        }
    }

    pub(crate) fn input(&mut self) -> &mut Batch {
        &mut self.values[0]
    }

    pub(crate) fn output(&mut self) -> &mut Batch {
        &mut self.values[self.linears.len()]
    }

    pub(crate) fn forward(&mut self, parameters: &[f32]) {
        for (level, linear) in self.linears.iter().enumerate() {
            let (below, above) = self.values.split_at_mut(level + 1);
            linear.forward(parameters, &below[level], &mut above[0]);
            if let Some(slopes) = self.slopes.get_mut(level) {
                slopes.resize(above[0].rows());
                activate(self.activation, linear.outputs, &mut above[0], slopes);
            }
        }
    }

    /// Given the derivatives by the output in its place, writes the gradient, summed over the rows,
    /// and leaves the derivatives by the input in its place.
    pub(crate) fn backward(&mut self, parameters: &[f32], gradient: &mut [f32]) {
        for (level, linear) in self.linears.iter().enumerate().rev() {
            let (below, above) = self.values.split_at_mut(level + 1);
            if let Some(slopes) = self.slopes.get(level) {
                chain(linear.outputs, &mut above[0], slopes);
            }
            linear.gradient(&below[level], &above[0], gradient);
            linear.backward(parameters, &above[0], Accum::Replace, &mut below[level]);
        }
    }
}

/// Both activations leave the padding at 0.
#[pulp::with_simd(activate = simd::arch())]
#[inline(always)]
fn activate_with<S: Simd>(
    simd: S,
    activation: Activation,
    units: usize,
    values: &mut Batch,
    slopes: &mut Batch,
) {
    let one = Register::splat(simd, 1.0);
    for unit in 0..units {
        let slopes = registers_mut::<S>(slopes.unit_mut(unit).0);
        for (value, slope) in registers_mut::<S>(values.unit_mut(unit).0).iter_mut().zip(slopes) {
            let h = Register(simd, *value);
            (*value, *slope) = match activation {
                Activation::Tanh => {
                    let odds = (h.abs() * -2.0).exp();
                    let tanh = h.if_positive(one - odds, odds - one) / (odds + one);
                    (tanh.1, (one - tanh * tanh).1)
                }
                Activation::Silu => {
                    let odds = (h.abs() * -1.0).exp();
                    let gate = h.if_positive(one, odds) / (odds + one);
                    ((h * gate).1, (h * gate).mul_add(one - gate, gate).1)
                }
            };
        }
    }
}

#[pulp::with_simd(chain = simd::arch())]
#[inline(always)]
fn chain_with<S: Simd>(simd: S, units: usize, derivatives: &mut Batch, slopes: &Batch) {
    for unit in 0..units {
        let derivatives = registers_mut::<S>(derivatives.unit_mut(unit).0);
        for (derivative, &slope) in derivatives.iter_mut().zip(registers::<S>(slopes.unit(unit))) {
            *derivative = (Register(simd, *derivative) * Register(simd, slope)).1;
        }
    }
}
