//! The paper's network: blocks of a linear layer, batch norm and leaky ReLU, then a linear head.

use faer::Accum;
use rand::{Rng, RngExt};

use crate::supervised::affine::Affine;
use crate::supervised::engine::batch::{Batch, RowMajor};
use crate::supervised::engine::batch_norm::NormalisedRelu;
use crate::supervised::engine::linear::{Linear, ParameterRanges};
use crate::supervised::engine::loss;

/// The layers, their parameters and their running statistics.
#[derive(Clone)]
pub(super) struct Network {
    /// These linear layers have no intercepts, since the batch norm after each would remove them.
    pub blocks: Vec<(Linear, NormalisedRelu)>,
    pub head: Linear,
    pub parameters: Vec<f32>,
    classifies: bool,
}

/// The buffers of one forward and backward pass.
pub(super) struct Workspace {
    /// The input, and then each block's output.
    activations: Vec<Batch>,
    /// Each block's values between its linear layer and its batch norm.
    sums: Vec<Batch>,
    predictions: Batch,
    targets: Batch,
    pub gradient: Vec<f32>,
}

impl Workspace {
    pub(super) fn new(network: &Network, capacity: usize) -> Self {
        let batch = |units: usize| Batch::new(capacity, units);
        let linears = || network.blocks.iter().map(|(linear, _)| linear);
        Self {
            activations: linears().chain([&network.head]).map(|l| batch(l.inputs)).collect(),
            sums: linears().map(|linear| batch(linear.outputs)).collect(),
            predictions: batch(network.head.outputs),
            targets: batch(network.head.outputs),
            gradient: vec![0.0; network.parameters.len()],
        }
    }

    pub(super) fn load(&mut self, inputs: &RowMajor, targets: &RowMajor, chosen: &[usize]) {
        self.activations[0].gather(inputs, chosen);
        self.targets.gather(targets, chosen);
    }
}

impl Network {
    /// `widths` runs from the input to the representation. Weights start uniform within ±1/√inputs.
    pub(super) fn new(
        widths: &[usize],
        tasks: usize,
        slope: f32,
        classifies: bool,
        rng: &mut impl Rng,
    ) -> Self {
        let mut ranges = ParameterRanges::default();
        let block = |pair: &[usize]| {
            let linear = Linear::new(&mut ranges, pair[0], pair[1], false);
            (linear, NormalisedRelu::new(&mut ranges, pair[1], slope))
        };
        let blocks: Vec<_> = widths.windows(2).map(block).collect();
        let head = Linear::new(&mut ranges, widths[widths.len() - 1], tasks, true);
        let mut parameters = vec![0.0; ranges.length];
        for linear in blocks.iter().map(|(linear, _)| linear).chain([&head]) {
            let bound = (linear.inputs as f32).sqrt().recip();
            parameters[linear.at.clone()].fill_with(|| rng.random_range(-bound..bound));
        }
        for (_, norm) in &blocks {
            parameters[norm.gains.clone()].fill(1.0);
        }
        Self { blocks, head, parameters, classifies }
    }

    /// The loaded batch's loss, summed over rows and tasks.
    pub(super) fn forward(&mut self, work: &mut Workspace, training: bool) -> f64 {
        for (level, (linear, norm)) in self.blocks.iter_mut().enumerate() {
            let sums = &mut work.sums[level];
            linear.forward(&self.parameters, &work.activations[level], sums);
            norm.forward(&self.parameters, training, sums, &mut work.activations[level + 1]);
        }
        let representation = &work.activations[self.blocks.len()];
        self.head.forward(&self.parameters, representation, &mut work.predictions);
        let loss = if self.classifies { loss::cross_entropy } else { loss::squared_error };
        let each = |task| f64::from(loss(&mut work.predictions, &work.targets, task));
        (0..self.head.outputs).map(each).sum()
    }

    /// After a training pass forward, writes the gradient of the mean loss over rows and tasks.
    pub(super) fn backward(&self, work: &mut Workspace) {
        let Workspace { activations, sums, predictions, gradient, .. } = work;
        let representation = &mut activations[self.blocks.len()];
        self.head.gradient(representation, predictions, gradient);
        self.head.backward(&self.parameters, predictions, Accum::Replace, representation);
        for (level, (linear, norm)) in self.blocks.iter().enumerate().rev() {
            let sums = &mut sums[level];
            norm.backward(&self.parameters, &mut activations[level + 1], sums, gradient);
            linear.gradient(&activations[level], sums, gradient);
            if level > 0 {
                linear.backward(&self.parameters, sums, Accum::Replace, &mut activations[level]);
            }
        }
        let cells = (predictions.rows() * self.head.outputs) as f32;
        loss::scale(gradient, if self.classifies { 1.0 } else { 2.0 } / cells);
    }

    /// Takes on the parameters and the running statistics of a network of the same shape.
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.parameters.copy_from_slice(&other.parameters);
        for ((_, norm), (_, source)) in self.blocks.iter_mut().zip(&other.blocks) {
            norm.running.copy_from_slice(&source.running);
        }
    }

    /// Each block's linear layer, with its batch norm folded in.
    pub(super) fn folded_layers(&self) -> Vec<Affine> {
        let fold = |(linear, norm): &(Linear, NormalisedRelu)| {
            linear.read(&self.parameters).then_each(|unit| {
                let (factor, offset) = norm.settled_line(&self.parameters, unit);
                (f64::from(factor), f64::from(offset))
            })
        };
        self.blocks.iter().map(fold).collect()
    }
}
