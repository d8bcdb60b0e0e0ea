//! The normalising flow as it is trained: one parameter vector, and its gradient on a batch.

use faer::Accum;

use super::density::TrainableDensities;
use super::model::{InvertibleEncoder, InvertibleModel};
use super::nonlinearity::TrainableNonlinearity;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::elimination::Elimination;
use crate::supervised::engine::head::TrainableHead;
use crate::supervised::engine::linear::{Linear, ParameterLayout};
use crate::supervised::engine::loss;

/// The trainable form of an [`InvertibleModel`], with the buffers of one pass.
///
/// The parameter vector holds the affine layers, the head, the nonlinearities and the densities, in
/// that order.
pub(super) struct Flow {
    pub layers: Vec<Linear>,
    pub head: TrainableHead,
    pub nonlinearities: Vec<TrainableNonlinearity>,
    pub densities: TrainableDensities,
    pub parameters: Vec<f32>,
    pub gradient: Vec<f32>,
    /// Each affine layer's input. The first is the batch of data.
    pub inputs: Vec<Batch>,
    /// Each affine layer's output. The last holds the latents.
    outputs: Vec<Batch>,
    inverter: Elimination,
}

impl Flow {
    /// Converts `model` to single precision, for batches of up to `capacity` rows.
    pub(super) fn new(model: &InvertibleModel, capacity: usize) -> Self {
        let InvertibleModel { encoder, densities, head } = model;
        let d = head.map.inputs();
        let mut layout = ParameterLayout::default();
        let buffers = || encoder.layers.iter().map(|_| Batch::new(capacity, d)).collect();
        let mut flow = Self {
            layers: encoder.layers.iter().map(|_| Linear::new(&mut layout, d, d, true)).collect(),
            head: TrainableHead::new(&mut layout, head, capacity),
            nonlinearities: encoder
                .nonlinearities
                .iter()
                .map(|shape| TrainableNonlinearity::new(&mut layout, shape, capacity, d))
                .collect(),
            densities: TrainableDensities::new(&mut layout, d, densities.len()),
            parameters: vec![0.0; layout.length],
            gradient: vec![0.0; layout.length],
            inputs: buffers(),
            outputs: buffers(),
            inverter: Elimination::new(d),
        };
        for (layer, map) in flow.layers.iter().zip(&encoder.layers) {
            layer.write(map, &mut flow.parameters);
        }
        for (layer, source) in flow.nonlinearities.iter().zip(&encoder.nonlinearities) {
            layer.write(source, &mut flow.parameters);
        }
        flow.head.linear.write(&head.map, &mut flow.parameters);
        flow.densities.write(densities, &mut flow.parameters);
        flow
    }

    /// Converts the present parameters back to double precision.
    pub(super) fn to_model(&self) -> InvertibleModel {
        let Self { layers, nonlinearities, head, densities, parameters, .. } = self;
        let encoder = InvertibleEncoder {
            layers: layers.iter().map(|layer| layer.read(parameters)).collect(),
            nonlinearities: nonlinearities.iter().map(|layer| layer.read(parameters)).collect(),
        };
        InvertibleModel {
            encoder,
            densities: densities.read(parameters),
            head: head.read(parameters),
        }
    }

    /// Passes the batch in `inputs[0]` through the encoder.
    pub(super) fn forward(&mut self) {
        for (index, layer) in self.layers.iter().enumerate() {
            layer.forward(&self.parameters, &self.inputs[index], &mut self.outputs[index]);
            if let Some(next) = self.nonlinearities.get_mut(index) {
                next.forward(&self.parameters, &self.outputs[index], &mut self.inputs[index + 1]);
            }
        }
    }

    /// The inputs that the last forward pass gave to each affine layer, and then to the head.
    pub(super) fn layer_inputs(&self) -> impl Iterator<Item = &Batch> {
        self.inputs.iter().chain(self.outputs.last())
    }

    /// Writes into `gradient` the gradient of [`InvertibleModel::objective`] on the batch of the
    /// last forward pass, whose activations it overwrites. `label_weight` is the weight of the loss
    /// of the targets in `head.targets`. At 0 those are not read.
    pub(super) fn backward(&mut self, label_weight: f32) {
        let Self { layers, head, nonlinearities, parameters, gradient, inputs, outputs, .. } = self;
        let rows = inputs[0].rows() as f32;

        // The head reads the latents before the densities overwrite them with their gradient.
        let latents = &mut outputs[nonlinearities.len()];
        if label_weight > 0.0 {
            head.differentiate(parameters, latents, label_weight, gradient);
        } else {
            gradient[head.linear.range.clone()].fill(0.0);
        }
        self.densities.backward(parameters, latents, gradient);
        if label_weight > 0.0 {
            head.add_input_gradient(parameters, latents);
        }

        for (index, layer) in layers.iter().enumerate().rev() {
            layer.parameter_gradient(&inputs[index], &outputs[index], gradient);
            // The gradient of log |det W| is the transpose of the inverse of W.
            let inverse = self.inverter.invert(&parameters[layer.range.clone()]);
            let columns = gradient[layer.range.clone()].chunks_exact_mut(layer.outputs);
            for (column, inverse_row) in columns.zip(inverse.row_iter()) {
                column.iter_mut().zip(inverse_row.iter()).for_each(|(g, entry)| *g -= rows * entry);
            }
            if index > 0 {
                layer.backward(parameters, &outputs[index], Accum::Replace, &mut inputs[index]);
                let previous = &mut nonlinearities[index - 1];
                previous.backward(parameters, &inputs[index], &mut outputs[index - 1], gradient);
            }
        }
        loss::scale(gradient, rows.recip());
    }
}
