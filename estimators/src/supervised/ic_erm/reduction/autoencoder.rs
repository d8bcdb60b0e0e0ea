//! An autoencoder whose code also predicts the labels.
//!
//! With m directions in the input, it minimises (m/2) log(mean squared error) plus the labels'
//! negative log-likelihood under a linear head on the code.
//!
//! Asked for all directions at once, it learns one region after another, with the code's axes turned
//! differently in each, and never mends the seams. The leading directions vary slowly over the data,
//! so it is asked for those first.

use faer::{Accum, MatRef};
use rand::rngs::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::core::{Context, Result};
use crate::supervised::affine::Affine;
use crate::supervised::engine::batch::{Batch, RowMajor, batches, capacity};
use crate::supervised::engine::dense::Dense;
use crate::supervised::engine::epochs::{Learner, train};
use crate::supervised::engine::linear::{Linear, ParameterRanges};
use crate::supervised::engine::loss;
use crate::supervised::engine::optimiser::{Adam, advance, cycle};
use crate::supervised::examples::Examples;
use crate::supervised::head::Head;
use crate::supervised::perceptron::{Activation, Perceptron};

pub(super) const BATCH_SIZE: usize = 128;

/// Maps from the directions to a code, and back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Autoencoder {
    pub encoder: Perceptron,
    pub decoder: Perceptron,
}

/// Everything that is trained.
#[derive(Clone)]
pub(super) struct Candidate {
    pub autoencoder: Autoencoder,
    pub head: Head,
}

/// One cycle of Adam.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    pub steps: usize,
    pub rate: f64,
    pub label_weight: f64,
    /// The directions that are reconstructed in its first quarter. They grow to all by its last.
    pub first_directions: usize,
}

impl Candidate {
    pub(super) fn random(
        examples: &Examples,
        widths: &[usize],
        rank: usize,
        rng: &mut ChaCha8Rng,
    ) -> Self {
        let mut widths = [&[examples.inputs.ncols()], widths, &[rank]].concat();
        let encoder = Perceptron::random(&widths, (Activation::Silu, 1.0), rng);
        widths.reverse();
        let decoder = Perceptron::random(&widths, (Activation::Silu, 1.0), rng);
        let head =
            Head::by_task(Affine::from_fn(examples.tasks(), rank, |_, _| 0.0), examples.classifies);
        Self { autoencoder: Autoencoder { encoder, decoder }, head }
    }

    /// The mean of the objective over the `rows`.
    pub(super) fn objective(
        &self,
        rows: MatRef<'_, f64>,
        targets: MatRef<'_, f64>,
        label_weight: f64,
    ) -> f64 {
        let code = self.autoencoder.encoder.apply(rows);
        let squares = (self.autoencoder.decoder.apply(code.as_ref()) - rows).squared_norm_l2();
        let (n, m) = (rows.nrows() as f64, rows.ncols() as f64);
        0.5 * m * (squares / (n * m)).ln()
            + label_weight * self.head.label_loss(code.as_ref(), targets)
    }

    /// After a `cycle` on the training rows. `None` if the loss overflows.
    pub(super) fn trained(
        &self,
        examples: &Examples,
        cycle: Cycle,
        rng: &mut ChaCha8Rng,
        context: &Context,
    ) -> Result<Option<Self>> {
        let batches = batches(examples.training, BATCH_SIZE);
        let epochs = cycle.steps.div_ceil(batches.len());
        let network = Network::new(self, capacity(&batches));
        let mut descent = Descent {
            cycle: Cycle { steps: epochs * batches.len(), ..cycle },
            rows: [&examples.inputs, &examples.targets]
                .map(|all| RowMajor::new(examples.for_training(all))),
            adam: Adam::new(network.parameters.len()),
            network,
            done: 0,
        };
        let is_finite =
            train(&mut descent, (epochs, &batches), rng, &mut |at| context.checkpoint(at, epochs))?;
        Ok(is_finite.then(|| descent.network.candidate()))
    }
}

/// A [`Candidate`] in single precision, with the buffers of one pass.
pub(super) struct Network {
    encoder: Dense,
    decoder: Dense,
    head: Linear,
    classifies: bool,
    /// The directions in a row.
    width: usize,
    pub parameters: Vec<f32>,
    pub gradient: Vec<f32>,
    predictions: Batch,
    targets: Batch,
}

impl Network {
    pub(super) fn new(Candidate { autoencoder, head }: &Candidate, capacity: usize) -> Self {
        let (mut ranges, tasks) = (ParameterRanges::default(), head.map.outputs());
        let mut network = Self {
            encoder: Dense::new(&mut ranges, &autoencoder.encoder, capacity),
            decoder: Dense::new(&mut ranges, &autoencoder.decoder, capacity),
            head: Linear::new(&mut ranges, head.map.inputs(), tasks, true),
            classifies: head.classifies,
            width: autoencoder.encoder.layers[0].inputs(),
            parameters: vec![0.0; ranges.length],
            gradient: vec![0.0; ranges.length],
            predictions: Batch::new(capacity, tasks),
            targets: Batch::new(capacity, tasks),
        };
        network.encoder.write(&autoencoder.encoder, &mut network.parameters);
        network.decoder.write(&autoencoder.decoder, &mut network.parameters);
        network.head.write(&head.map, &mut network.parameters);
        network
    }

    pub(super) fn candidate(&self) -> Candidate {
        let [encoder, decoder] =
            [&self.encoder, &self.decoder].map(|half| half.read(&self.parameters));
        let head = Head::by_task(self.head.read(&self.parameters), self.classifies);
        Candidate { autoencoder: Autoencoder { encoder, decoder }, head }
    }

    /// Writes the gradient of [`Candidate::objective`] on the `chosen` rows, with only so many
    /// `directions` reconstructed.
    pub(super) fn differentiate(
        &mut self,
        [inputs, targets]: &[RowMajor; 2],
        chosen: &[usize],
        (directions, label_weight): (usize, f32),
    ) {
        let Self { encoder, decoder, head, parameters, gradient, predictions, .. } = self;
        encoder.input().gather(inputs, chosen);
        encoder.forward(parameters);
        decoder.input().copy_from(encoder.output(), head.inputs);
        decoder.forward(parameters);

        let error = |unit| loss::squared_error(decoder.output(), encoder.input(), unit);
        let precision =
            loss::precision((0..directions).map(error).sum(), directions * chosen.len());
        for unit in 0..self.width {
            loss::scale(
                decoder.output().unit_mut(unit).0,
                if unit < directions { precision } else { 0.0 },
            );
        }
        decoder.backward(parameters, gradient);

        self.targets.gather(targets, chosen);
        head.forward(parameters, encoder.output(), predictions);
        loss::likelihood(predictions, &self.targets, (head.outputs, self.classifies), label_weight);
        head.gradient(encoder.output(), predictions, gradient);
        encoder.output().copy_from(decoder.input(), head.inputs);
        head.backward(parameters, predictions, Accum::Add, encoder.output());
        encoder.backward(parameters, gradient);
        loss::scale(gradient, (chosen.len() as f32).recip());
    }
}

/// A cycle under way.
struct Descent {
    cycle: Cycle,
    rows: [RowMajor; 2],
    network: Network,
    adam: Adam,
    done: usize,
}

impl Learner for Descent {
    fn step(&mut self, _: usize, rows: &[usize]) -> bool {
        let Self { cycle: Cycle { steps, rate, label_weight, first_directions }, network, .. } =
            self;
        let growth = (2.0 * self.done as f64 / *steps as f64 - 0.5).clamp(0.0, 1.0);
        let first = *first_directions as f64;
        let directions = (first * (network.width as f64 / first).powf(growth)).round() as usize;
        network.differentiate(&self.rows, rows, (directions, *label_weight as f32));
        self.adam.direct(&mut network.gradient);
        let rate = *rate * cycle(self.done, *steps as f64);
        advance(&mut network.parameters, &network.gradient, rate as f32);
        self.done += 1;
        true
    }

    fn end_epoch(&mut self, _: usize) -> bool {
        self.network.parameters.iter().all(|parameter| parameter.is_finite())
    }
}
