//! The network of Ahuja et al. (2022): blocks of a linear layer, batch norm and leaky ReLU, then a
//! linear head with one output for each task (target column).

use faer::Accum;
use rand::{Rng, RngExt};

use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::engine::batch::{Batch, LabelledRows};
use crate::supervised::engine::batch_norm::{self, BatchNormRelu};
use crate::supervised::engine::linear::{Linear, ParameterLayout};
use crate::supervised::engine::loss;

/// One hidden layer. Its linear part has no intercept, since the batch norm would remove it.
#[derive(Clone)]
struct Block {
    linear: Linear,
    norm: BatchNormRelu,
}

/// The layers, their parameters and their running statistics.
#[derive(Clone)]
pub(super) struct Network {
    blocks: Vec<Block>,
    pub head: Linear,
    pub parameters: Vec<f32>,
    is_classification: bool,
}

/// The buffers of one forward and backward pass.
pub(super) struct Workspace {
    /// The input, and then each block's output.
    activations: Vec<Batch>,
    /// Each block's values between its linear layer and its batch norm.
    pre_activations: Vec<Batch>,
    predictions: Batch,
    targets: Batch,
    pub gradient: Vec<f32>,
}

impl Workspace {
    /// Allocates the buffers of `network` for batches of up to `capacity` rows.
    pub(super) fn new(network: &Network, capacity: usize) -> Self {
        let batch = |units: usize| Batch::new(capacity, units);
        let hidden = || network.blocks.iter().map(|block| &block.linear);
        Self {
            activations: hidden().chain([&network.head]).map(|layer| batch(layer.inputs)).collect(),
            pre_activations: hidden().map(|layer| batch(layer.outputs)).collect(),
            predictions: batch(network.head.outputs),
            targets: batch(network.head.outputs),
            gradient: vec![0.0; network.parameters.len()],
        }
    }

    /// Loads the rows of `data` with these `indices` as the next batch.
    pub(super) fn load(&mut self, data: LabelledRows<'_>, indices: &[usize]) {
        self.activations[0].gather(data.inputs, indices);
        self.targets.gather(data.targets, indices);
    }
}

impl Network {
    /// Draws a network whose `widths` run from the input to the representation. As in PyTorch, the
    /// weights of a layer are uniform within ±1/√inputs. `is_classification` says whether the
    /// `tasks` outputs are logits or real-valued predictions.
    pub(super) fn new(
        widths: &[usize],
        tasks: usize,
        negative_slope: f32,
        is_classification: bool,
        rng: &mut impl Rng,
    ) -> Self {
        let mut layout = ParameterLayout::default();
        let mut blocks = Vec::new();
        for (&inputs, &outputs) in widths.iter().zip(&widths[1..]) {
            let linear = Linear::new(&mut layout, inputs, outputs, false);
            blocks.push(Block {
                linear,
                norm: BatchNormRelu::new(&mut layout, outputs, negative_slope),
            });
        }
        let head = Linear::new(&mut layout, widths[widths.len() - 1], tasks, true);
        let mut parameters = vec![0.0; layout.length];
        for linear in blocks.iter().map(|block| &block.linear).chain([&head]) {
            let bound = (linear.inputs as f32).sqrt().recip();
            parameters[linear.range.clone()].fill_with(|| rng.random_range(-bound..bound));
        }
        for block in &blocks {
            parameters[block.norm.gains.clone()].fill(1.0);
        }
        Self { blocks, head, parameters, is_classification }
    }

    /// Runs the loaded batch through the network, and returns its squared error or cross-entropy,
    /// summed over rows and tasks. `work` keeps what the backward pass needs.
    ///
    /// If `is_training`, batch norm uses the batch's own moments and updates the running ones.
    /// Otherwise it uses the running ones.
    pub(super) fn forward(&mut self, work: &mut Workspace, is_training: bool) -> f64 {
        let Workspace { activations, pre_activations, predictions, targets, .. } = work;
        for (index, Block { linear, norm }) in self.blocks.iter_mut().enumerate() {
            let hidden = &mut pre_activations[index];
            linear.forward(&self.parameters, &activations[index], hidden);
            batch_norm::forward(
                norm,
                &self.parameters,
                is_training,
                hidden,
                &mut activations[index + 1],
            );
        }
        self.head.forward(&self.parameters, &activations[self.blocks.len()], predictions);
        let loss = if self.is_classification { loss::cross_entropy } else { loss::squared_error };
        (0..self.head.outputs).map(|task| f64::from(loss(predictions, targets, task))).sum()
    }

    /// Computes the gradient of the mean loss over rows and tasks, after a forward pass in
    /// training. It reads that pass's activations from `work`, and leaves the result in
    /// `work.gradient`.
    pub(super) fn backward(&self, work: &mut Workspace) {
        let Workspace { activations, pre_activations, predictions, gradient, .. } = work;
        let parameters = &self.parameters;
        let representation = &mut activations[self.blocks.len()];
        self.head.parameter_gradient(representation, predictions, gradient);
        self.head.backward(parameters, predictions, Accum::Replace, representation);
        for (index, Block { linear, norm }) in self.blocks.iter().enumerate().rev() {
            let hidden = &mut pre_activations[index];
            batch_norm::backward(norm, parameters, &mut activations[index + 1], hidden, gradient);
            linear.parameter_gradient(&activations[index], hidden, gradient);
            if index > 0 {
                linear.backward(parameters, hidden, Accum::Replace, &mut activations[index]);
            }
        }
        // In regression the forward pass left the gradient of half of the squared error.
        let factor = if self.is_classification { 1.0 } else { 2.0 };
        loss::scale(gradient, factor / (predictions.rows() * self.head.outputs) as f32);
    }

    /// Copies the parameters and the running statistics of a network of the same shape.
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.parameters.copy_from_slice(&other.parameters);
        for (block, source) in self.blocks.iter_mut().zip(&other.blocks) {
            block.norm.running_moments.copy_from_slice(&source.norm.running_moments);
        }
    }

    /// Returns each block's linear layer in double precision, with its batch norm folded in.
    pub(super) fn folded_layers(&self) -> Vec<Affine> {
        let fold = |Block { linear, norm }: &Block| {
            linear.read(&self.parameters).rescale_outputs(|unit| {
                let map = norm.normalisation(&self.parameters, unit, norm.running_moments[unit]);
                ScaleShift { scale: map.scale.into(), shift: map.shift.into() }
            })
        };
        self.blocks.iter().map(fold).collect()
    }
}
