//! The forward and backward passes of a multilayer perceptron.

use faer::Accum;
use pulp::Simd;

use super::batch::Batch;
use super::linear::{Linear, ParameterLayout};
use super::register::{Register, registers, registers_mut};
use crate::simd;
use crate::supervised::perceptron::{Activation, Perceptron};

/// The trainable form of a [`Perceptron`], with the buffers of one pass.
pub(crate) struct TrainablePerceptron {
    layers: Vec<Linear>,
    activation: Activation,
    /// The input, and then each layer's output after its activation.
    values: Vec<Batch>,
    /// The derivative of the activation in each hidden layer.
    derivatives: Vec<Batch>,
}

impl TrainablePerceptron {
    /// Allocates a network with the architecture of `shape`, for batches of up to `capacity` rows.
    /// It extends `layout` to reserve space for its parameters in the flat parameter vector.
    pub(crate) fn new(layout: &mut ParameterLayout, shape: &Perceptron, capacity: usize) -> Self {
        let mut layers = Vec::new();
        let mut values = vec![Batch::new(capacity, shape.layers[0].inputs())];
        for layer in &shape.layers {
            layers.push(Linear::new(layout, layer.inputs(), layer.outputs(), true));
            values.push(Batch::new(capacity, layer.outputs()));
        }
        let derivatives =
            layers[1..].iter().map(|next| Batch::new(capacity, next.inputs)).collect();
        Self { layers, activation: shape.activation, values, derivatives }
    }

    /// Reads the network out of `parameters` in double precision.
    pub(crate) fn read(&self, parameters: &[f32]) -> Perceptron {
        let layers = self.layers.iter().map(|layer| layer.read(parameters)).collect();
        Perceptron { layers, activation: self.activation }
    }

    /// Writes the weights of `perceptron` into `parameters`.
    pub(crate) fn write(&self, perceptron: &Perceptron, parameters: &mut [f32]) {
        for (layer, map) in self.layers.iter().zip(&perceptron.layers) {
            layer.write(map, parameters);
        }
    }

    pub(crate) fn input(&mut self) -> &mut Batch {
        &mut self.values[0]
    }

    pub(crate) fn output(&mut self) -> &mut Batch {
        &mut self.values[self.layers.len()]
    }

    /// Computes the [`output`](Self::output) from the [`input`](Self::input).
    pub(crate) fn forward(&mut self, parameters: &[f32]) {
        for (index, layer) in self.layers.iter().enumerate() {
            let (earlier, later) = self.values.split_at_mut(index + 1);
            let outputs = &mut later[0];
            layer.forward(parameters, &earlier[index], outputs);
            if let Some(derivatives) = self.derivatives.get_mut(index) {
                derivatives.resize(outputs.rows());
                activate(self.activation, layer.outputs, outputs, derivatives);
            }
        }
    }

    /// Backpropagates the gradient that the caller has left in the output batch, until it is in the
    /// input batch. The parameters' gradient, summed over the rows, is written into `gradient`.
    pub(crate) fn backward(&mut self, parameters: &[f32], gradient: &mut [f32]) {
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let (earlier, later) = self.values.split_at_mut(index + 1);
            let output_gradient = &mut later[0];
            if let Some(derivatives) = self.derivatives.get(index) {
                multiply_elementwise(layer.outputs, output_gradient, derivatives);
            }
            layer.parameter_gradient(&earlier[index], output_gradient, gradient);
            layer.backward(parameters, output_gradient, Accum::Replace, &mut earlier[index]);
        }
    }
}

/// Applies the activation to `values` in place, and stores its `derivatives`. Both activations map 0
/// to 0, so the padding needs no mask.
#[pulp::with_simd(activate = simd::arch())]
#[inline(always)]
fn activate_with<S: Simd>(
    simd: S,
    activation: Activation,
    units: usize,
    values: &mut Batch,
    derivatives: &mut Batch,
) {
    let one = Register::splat(simd, 1.0);
    for unit in 0..units {
        let values = registers_mut::<S>(values.unit_mut(unit));
        let derivatives = registers_mut::<S>(derivatives.unit_mut(unit));
        for (value, derivative) in values.iter_mut().zip(derivatives) {
            let h = Register(simd, *value);
            match activation {
                Activation::Tanh => {
                    let decay = (h.abs() * -2.0).exp();
                    let tanh = h.select_if_positive(one - decay, decay - one) / (decay + one);
                    *value = tanh.1;
                    *derivative = (one - tanh * tanh).1;
                }
                Activation::Silu => {
                    let decay = (h.abs() * -1.0).exp();
                    let sigmoid = h.select_if_positive(one, decay) / (decay + one);
                    *value = (h * sigmoid).1;
                    *derivative = (h * sigmoid).mul_add(one - sigmoid, sigmoid).1;
                }
            }
        }
    }
}

/// Multiplies the first `units` columns of `values` by those of `factors`, entry by entry.
#[pulp::with_simd(multiply_elementwise = simd::arch())]
#[inline(always)]
fn multiply_elementwise_with<S: Simd>(simd: S, units: usize, values: &mut Batch, factors: &Batch) {
    for unit in 0..units {
        let values = registers_mut::<S>(values.unit_mut(unit));
        for (value, &factor) in values.iter_mut().zip(registers::<S>(factors.unit(unit))) {
            *value = (Register(simd, *value) * Register(simd, factor)).1;
        }
    }
}
