//! The linear head of a network whose objective includes the labels' negative log-likelihood.

use faer::Accum;

use super::batch::Batch;
use super::linear::{Linear, ParameterLayout};
use super::loss::{cross_entropy, noise_precision, scale, squared_error};
use crate::supervised::head::Head;

/// The trainable form of a [`Head`], with the buffers of one pass.
pub(crate) struct TrainableHead {
    pub linear: Linear,
    is_classification: bool,
    predictions: Batch,
    pub targets: Batch,
}

impl TrainableHead {
    /// Allocates a head with the size of `shape`, for batches of up to `capacity` rows. It extends
    /// `layout` to reserve space for its parameters in the flat parameter vector.
    pub(crate) fn new(layout: &mut ParameterLayout, shape: &Head, capacity: usize) -> Self {
        let tasks = shape.map.outputs();
        Self {
            linear: Linear::new(layout, shape.map.inputs(), tasks, true),
            is_classification: shape.is_classification,
            predictions: Batch::new(capacity, tasks),
            targets: Batch::new(capacity, tasks),
        }
    }

    /// Reads the head out of `parameters` in double precision.
    pub(crate) fn read(&self, parameters: &[f32]) -> Head {
        Head::new(self.linear.read(parameters), self.is_classification)
    }

    /// Predicts `self.targets` from `inputs`, and differentiates `weight` times their negative
    /// log-likelihood, summed over the rows. The gradient with respect to the head's parameters is
    /// written into `gradient`, and that with respect to the predictions is kept for
    /// `add_input_gradient`. In regression the noise variance of each target column is its mean
    /// squared residual.
    pub(crate) fn differentiate(
        &mut self,
        parameters: &[f32],
        inputs: &Batch,
        weight: f32,
        gradient: &mut [f32],
    ) {
        let Self { linear, predictions, targets, .. } = self;
        linear.forward(parameters, inputs, predictions);
        for task in 0..linear.outputs {
            let factor = if self.is_classification {
                cross_entropy(predictions, targets, task);
                1.0
            } else {
                noise_precision(squared_error(predictions, targets, task), predictions.rows())
            };
            scale(predictions.unit_mut(task), weight * factor);
        }
        linear.parameter_gradient(inputs, predictions, gradient);
    }

    /// Backpropagates the loss that was last differentiated, and adds the result to `input_gradient`.
    pub(crate) fn add_input_gradient(&self, parameters: &[f32], input_gradient: &mut Batch) {
        self.linear.backward(parameters, &self.predictions, Accum::Add, input_gradient);
    }
}
