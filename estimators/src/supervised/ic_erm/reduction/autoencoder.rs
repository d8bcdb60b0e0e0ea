//! An autoencoder whose code also predicts the labels.
//!
//! With m directions in the input, it minimises (m/2) log(mean squared error) plus the labels'
//! negative log-likelihood under a linear head on the code.
//!
//! If it must reconstruct all directions from the start, it learns one region of the data after
//! another, with the code's axes rotated differently in each, and never reconciles them. The leading
//! directions vary slowly over the data, so a curriculum asks for those first.

use faer::MatRef;
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::core::{Context, Result};
use crate::supervised::affine::Affine;
use crate::supervised::engine::batch::{LabelledRows, RowMajor, batches, max_batch_size};
use crate::supervised::engine::epochs::{Trainer, run_epochs};
use crate::supervised::engine::head::TrainableHead;
use crate::supervised::engine::linear::ParameterLayout;
use crate::supervised::engine::loss;
use crate::supervised::engine::mlp::TrainablePerceptron;
use crate::supervised::engine::optimiser::{Adam, adam_direction, descend, one_cycle};
use crate::supervised::examples::Examples;
use crate::supervised::head::Head;
use crate::supervised::perceptron::{Activation, Perceptron};

pub(super) const BATCH_SIZE: usize = 128;

/// The networks that map the projected rows to a code, and back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Autoencoder {
    pub encoder: Perceptron,
    pub decoder: Perceptron,
}

/// An autoencoder together with the head on its code, which is used only in training.
#[derive(Clone)]
pub(super) struct SupervisedAutoencoder {
    pub autoencoder: Autoencoder,
    pub head: Head,
}

/// The hyperparameters of one learning-rate cycle of Adam.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    pub steps: usize,
    pub peak_rate: f64,
    pub label_weight: f64,
    /// The number of directions that are reconstructed in the first quarter of the cycle. It then grows
    /// geometrically, and all are reconstructed in the last quarter.
    pub initial_directions: usize,
}

impl SupervisedAutoencoder {
    /// Draws an encoder with these hidden `widths` and its mirror image as decoder. The head starts at 0.
    pub(super) fn random(
        examples: &Examples,
        widths: &[usize],
        rank: usize,
        rng: &mut ChaCha8Rng,
    ) -> Self {
        let mut widths = [&[examples.inputs.ncols()], widths, &[rank]].concat();
        let encoder = Perceptron::random(&widths, Activation::Silu, 1.0, rng);
        widths.reverse();
        let decoder = Perceptron::random(&widths, Activation::Silu, 1.0, rng);
        let zero = Affine::from_fn(examples.tasks(), rank, |_, _| 0.0);
        let head = Head::new(zero, examples.is_classification);
        Self { autoencoder: Autoencoder { encoder, decoder }, head }
    }

    /// Returns (m/2) log(mean squared reconstruction error) over the m columns of `rows`, plus
    /// `label_weight` times the negative log-likelihood per row of the `targets`.
    pub(super) fn objective(
        &self,
        rows: MatRef<'_, f64>,
        targets: MatRef<'_, f64>,
        label_weight: f64,
    ) -> f64 {
        let code = self.autoencoder.encoder.apply(rows);
        let residuals = self.autoencoder.decoder.apply(code.as_ref()) - rows;
        let m = rows.ncols() as f64;
        let mean_square = residuals.squared_norm_l2() / (rows.nrows() as f64 * m);
        0.5 * m * mean_square.ln()
            + label_weight * self.head.negative_log_likelihood(code.as_ref(), targets)
    }

    /// Trains a copy of the model on the training rows with Adam, under the learning-rate schedule
    /// `cycle`, whose steps are first rounded up to whole epochs. It returns the copy, or `None` if
    /// training diverges.
    pub(super) fn train(
        &self,
        examples: &Examples,
        cycle: Cycle,
        rng: &mut ChaCha8Rng,
        context: &Context,
    ) -> Result<Option<Self>> {
        let batches = batches(examples.training_rows, BATCH_SIZE);
        let epochs = cycle.steps.div_ceil(batches.len());
        let network = TrainableAutoencoder::new(self, max_batch_size(&batches));
        let mut trainer = CycleTrainer {
            cycle: Cycle { steps: epochs * batches.len(), ..cycle },
            data: LabelledRows {
                inputs: &RowMajor::new(examples.training(&examples.inputs)),
                targets: &RowMajor::new(examples.training(&examples.targets)),
            },
            adam: Adam::new(network.parameters.len()),
            network,
            steps_done: 0,
        };
        let mut checkpoint = |epoch| context.checkpoint(epoch, epochs);
        let is_finite = run_epochs(&mut trainer, epochs, &batches, rng, &mut checkpoint)?;
        Ok(is_finite.then(|| trainer.network.to_model()))
    }
}

/// The trainable form of a [`SupervisedAutoencoder`], with the buffers of one pass.
pub(super) struct TrainableAutoencoder {
    encoder: TrainablePerceptron,
    decoder: TrainablePerceptron,
    head: TrainableHead,
    input_width: usize,
    pub parameters: Vec<f32>,
    pub gradient: Vec<f32>,
}

impl TrainableAutoencoder {
    /// Converts `model` to single precision, for batches of up to `capacity` rows.
    pub(super) fn new(model: &SupervisedAutoencoder, capacity: usize) -> Self {
        let Autoencoder { encoder, decoder } = &model.autoencoder;
        let mut layout = ParameterLayout::default();
        let mut network = Self {
            encoder: TrainablePerceptron::new(&mut layout, encoder, capacity),
            decoder: TrainablePerceptron::new(&mut layout, decoder, capacity),
            head: TrainableHead::new(&mut layout, &model.head, capacity),
            input_width: encoder.layers[0].inputs(),
            parameters: vec![0.0; layout.length],
            gradient: vec![0.0; layout.length],
        };
        network.encoder.write(encoder, &mut network.parameters);
        network.decoder.write(decoder, &mut network.parameters);
        network.head.linear.write(&model.head.map, &mut network.parameters);
        network
    }

    /// Converts the present parameters back to double precision.
    pub(super) fn to_model(&self) -> SupervisedAutoencoder {
        let encoder = self.encoder.read(&self.parameters);
        let decoder = self.decoder.read(&self.parameters);
        let head = self.head.read(&self.parameters);
        SupervisedAutoencoder { autoencoder: Autoencoder { encoder, decoder }, head }
    }

    /// Computes the gradient of [`SupervisedAutoencoder::objective`] on these `rows` of `data`. Only
    /// the first `directions` inputs count in the reconstruction error.
    pub(super) fn compute_gradient(
        &mut self,
        data: LabelledRows<'_>,
        rows: &[usize],
        directions: usize,
        label_weight: f32,
    ) {
        let Self { encoder, decoder, head, parameters, gradient, .. } = self;
        let rank = head.linear.inputs;
        encoder.input().gather(data.inputs, rows);
        encoder.forward(parameters);
        decoder.input().copy_from(encoder.output(), rank);
        decoder.forward(parameters);

        let error = |unit| loss::squared_error(decoder.output(), encoder.input(), unit);
        let sum_of_squares = (0..directions).map(error).sum();
        let precision = loss::noise_precision(sum_of_squares, directions * rows.len());
        for unit in 0..self.input_width {
            let weight = if unit < directions { precision } else { 0.0 };
            loss::scale(decoder.output().unit_mut(unit), weight);
        }
        decoder.backward(parameters, gradient);

        // The gradient of the code is the sum of the decoder's and the head's.
        head.targets.gather(data.targets, rows);
        head.differentiate(parameters, encoder.output(), label_weight, gradient);
        encoder.output().copy_from(decoder.input(), rank);
        head.add_input_gradient(parameters, encoder.output());
        encoder.backward(parameters, gradient);
        loss::scale(gradient, (rows.len() as f32).recip());
    }
}

/// The state of a cycle in progress.
struct CycleTrainer<'a> {
    cycle: Cycle,
    data: LabelledRows<'a>,
    network: TrainableAutoencoder,
    adam: Adam,
    steps_done: usize,
}

impl Trainer for CycleTrainer<'_> {
    /// Takes one step of Adam on these `rows`, with as many reconstructed directions as the
    /// curriculum has reached. It always returns true, since divergence is checked at the end of
    /// the epoch.
    fn step(&mut self, _epoch: usize, rows: &[usize]) -> bool {
        let Self { cycle, network, .. } = self;
        let steps = cycle.steps as f64;
        // The curriculum's progress rises from 0 to 1 over the middle half of the cycle.
        let progress = (2.0 * self.steps_done as f64 / steps - 0.5).clamp(0.0, 1.0);
        let initial = cycle.initial_directions as f64;
        let directions = initial * (network.input_width as f64 / initial).powf(progress);
        network.compute_gradient(
            self.data,
            rows,
            directions.round() as usize,
            cycle.label_weight as f32,
        );
        adam_direction(&mut self.adam, &mut network.gradient);
        let rate = cycle.peak_rate * one_cycle(self.steps_done, steps);
        descend(&mut network.parameters, &network.gradient, rate as f32);
        self.steps_done += 1;
        true
    }

    /// Returns whether every parameter is still finite.
    fn end_epoch(&mut self, _epoch: usize) -> bool {
        self.network.parameters.iter().all(|parameter| parameter.is_finite())
    }
}
