//! The model as it is trained: one parameter vector, and the gradient of the objective on a batch.

use faer::Accum;

use super::density::Densities;
use super::model::{InvertibleEncoder, InvertibleModel};
use super::nonlinearity::Trainable;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::elimination::Elimination;
use crate::supervised::engine::linear::{Linear, ParameterRanges};
use crate::supervised::engine::loss;
use crate::supervised::head::Head;

/// A [`InvertibleModel`] in single precision, with the buffers of one pass.
pub(super) struct Flow {
    pub layers: Vec<Linear>,
    pub head: Linear,
    pub nonlinearities: Vec<Trainable>,
    pub densities: Densities,
    classifies: bool,
    pub parameters: Vec<f32>,
    pub gradient: Vec<f32>,
    /// Each layer's input. The first is the batch itself.
    pub inputs: Vec<Batch>,
    /// Each layer's output. The last holds the components.
    outputs: Vec<Batch>,
    predictions: Batch,
    pub targets: Batch,
    inverter: Elimination,
}

impl Flow {
    pub(super) fn new(model: &InvertibleModel, capacity: usize) -> Self {
        let InvertibleModel { encoder, densities, head } = model;
        let (d, tasks) = (head.map.inputs(), head.map.outputs());
        let mut ranges = ParameterRanges::default();
        let batches = || encoder.layers.iter().map(|_| Batch::new(capacity, d)).collect();
        let mut flow = Self {
            layers: encoder.layers.iter().map(|_| Linear::new(&mut ranges, d, d, true)).collect(),
            head: Linear::new(&mut ranges, d, tasks, true),
            nonlinearities: encoder
                .nonlinearities
                .iter()
                .map(|shape| Trainable::new(&mut ranges, shape, (capacity, d)))
                .collect(),
            densities: Densities::new(&mut ranges, d, densities.len()),
            classifies: head.classifies,
            parameters: vec![0.0; ranges.length],
            gradient: vec![0.0; ranges.length],
            inputs: batches(),
            outputs: batches(),
            predictions: Batch::new(capacity, tasks),
            targets: Batch::new(capacity, tasks),
            inverter: Elimination::new(d),
        };
        for (layer, map) in flow.layers.iter().zip(&encoder.layers) {
            layer.write(map, &mut flow.parameters);
        }
        for (layer, values) in flow.nonlinearities.iter().zip(&encoder.nonlinearities) {
            layer.write(values, &mut flow.parameters);
        }
        flow.head.write(&head.map, &mut flow.parameters);
        flow.densities.write(densities, &mut flow.parameters);
        flow
    }

    pub(super) fn model(&self) -> InvertibleModel {
        let encoder = InvertibleEncoder {
            layers: self.layers.iter().map(|layer| layer.read(&self.parameters)).collect(),
            nonlinearities: self
                .nonlinearities
                .iter()
                .map(|layer| layer.read(&self.parameters))
                .collect(),
        };
        let head = Head::by_task(self.head.read(&self.parameters), self.classifies);
        InvertibleModel { encoder, densities: self.densities.read(&self.parameters), head }
    }

    /// Passes the loaded batch through the encoder.
    pub(super) fn forward(&mut self) {
        for (level, layer) in self.layers.iter().enumerate() {
            layer.forward(&self.parameters, &self.inputs[level], &mut self.outputs[level]);
            if let Some(next) = self.nonlinearities.get_mut(level) {
                next.forward(&self.parameters, &self.outputs[level], &mut self.inputs[level + 1]);
            }
        }
    }

    /// After [`forward`](Self::forward), the input of each layer and then of the head.
    pub(super) fn layer_inputs(&self) -> impl Iterator<Item = &Batch> {
        self.inputs.iter().chain(self.outputs.last())
    }

    /// After [`forward`](Self::forward), writes the gradient of [`InvertibleModel::objective`].
    pub(super) fn backward(&mut self, label_weight: f32) {
        let Self {
            layers, nonlinearities, parameters, gradient, inputs, outputs, predictions, ..
        } = self;
        let (depth, rows) = (nonlinearities.len(), inputs[0].rows() as f32);
        let components = &mut outputs[depth];
        if label_weight > 0.0 {
            self.head.forward(parameters, components, predictions);
            let labels = (self.head.outputs, self.classifies);
            loss::likelihood(predictions, &self.targets, labels, label_weight);
            self.head.gradient(components, predictions, gradient);
        } else {
            gradient[self.head.at.clone()].fill(0.0);
        }
        self.densities.backward(parameters, components, gradient);
        if label_weight > 0.0 {
            self.head.backward(parameters, predictions, Accum::Add, components);
        }

        for (level, layer) in layers.iter().enumerate().rev() {
            layer.gradient(&inputs[level], &outputs[level], gradient);
            // The derivative of log |det W| is the transpose of W's inverse.
            let inverse = self.inverter.inverse(&parameters[layer.at.clone()]);
            let columns = gradient[layer.at.clone()].chunks_exact_mut(layer.outputs);
            for (column, inverse_row) in columns.zip(inverse.row_iter()) {
                column.iter_mut().zip(inverse_row.iter()).for_each(|(slope, v)| *slope -= rows * v);
            }
            if let Some(below) = level.checked_sub(1) {
                layer.backward(parameters, &outputs[level], Accum::Replace, &mut inputs[level]);
                nonlinearities[below].backward(
                    parameters,
                    &inputs[level],
                    &mut outputs[below],
                    gradient,
                );
            }
        }
        loss::scale(gradient, rows.recip());
    }
}
