//! One stage of training, which is one learning-rate cycle of preconditioned Adam on all parameters.
//!
//! The model is a normalising flow of affine layers and nonlinearities, with a density for each
//! latent and a linear head that predicts the targets. A kink is the smoothed corner of a leaky
//! ReLU.

use rand::rngs::ChaCha8Rng;

use super::flow::Flow;
use super::model::InvertibleModel;
use super::smooth_relu::WidthBounds;
use crate::core::{Error, Remedy, Result};
use crate::supervised::engine::batch::{LabelledRows, batches, max_batch_size};
use crate::supervised::engine::epochs::{Trainer, run_epochs};
use crate::supervised::engine::loss::scale;
use crate::supervised::engine::optimiser::{Adam, adam_direction, descend, one_cycle};
use crate::supervised::engine::preconditioner::Preconditioner;

/// The number of steps between updates of the preconditioners.
const PRECONDITIONER_INTERVAL: usize = 20;

/// The number of steps between projections of the kinks' widths onto their bounds.
const CLAMP_INTERVAL: usize = 5;

/// This many of the most recently added layers learn at the full rate.
const NEW_LAYERS: usize = 2;

/// The peak learning rate of each group of parameters.
#[derive(Clone, Copy)]
pub(super) struct LearningRates {
    /// The rate of the affine layers and of the head.
    pub affine: f64,
    pub nonlinearities: f64,
    pub densities: f64,
}

impl LearningRates {
    /// Multiplies each rate by the factor for its group.
    pub(super) fn times(self, factors: Self) -> Self {
        Self {
            affine: factors.affine * self.affine,
            nonlinearities: factors.nonlinearities * self.nonlinearities,
            densities: factors.densities * self.densities,
        }
    }
}

/// The hyperparameters of one stage.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub epochs: usize,
    pub batch_size: usize,
    pub rates: LearningRates,
    /// The factor on the learning rates of all but the most recently added layers.
    pub old_layer_factor: f32,
    pub width_bounds: WidthBounds,
    /// The weight of the targets' negative log-likelihood in the objective. At 0 they are not used.
    pub label_weight: f32,
    /// Whether the head's weights are frozen. Its intercepts are trained in any case.
    pub freezes_head: bool,
}

impl Stage {
    /// Returns `model` after this stage's epochs on the first `rows` rows of `data`, or an error if
    /// a parameter stops being finite. It calls `checkpoint` before each epoch.
    pub(super) fn train(
        &self,
        model: &InvertibleModel,
        data: LabelledRows<'_>,
        rows: usize,
        rng: &mut ChaCha8Rng,
        checkpoint: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<InvertibleModel> {
        let batches = batches(rows, self.batch_size);
        let flow = Flow::new(model, max_batch_size(&batches));
        let mut preconditioners: Vec<_> = flow.layers.iter().map(Preconditioner::new).collect();
        if self.label_weight > 0.0 && !self.freezes_head {
            preconditioners.push(Preconditioner::new(&flow.head.linear));
        }
        let mut trainer = StageTrainer {
            stage: self,
            data,
            adam: Adam::new(flow.parameters.len()),
            flow,
            preconditioners,
            steps_done: 0,
            total_steps: self.epochs as f64 * batches.len() as f64,
        };
        let is_finite = run_epochs(&mut trainer, self.epochs, &batches, rng, checkpoint)?;
        if is_finite { Ok(trainer.flow.to_model()) } else { Err(divergence_error()) }
    }

    /// Subtracts the direction in `flow.gradient` from the parameters, times `fraction` of each
    /// group's peak rate. The direction is first set to 0 for a frozen head's weights, and
    /// multiplied by `old_layer_factor` for all but the last `NEW_LAYERS` layers.
    fn update_parameters(&self, flow: &mut Flow, fraction: f64) {
        let head = &flow.head.linear;
        let direction = &mut flow.gradient;
        if self.freezes_head {
            direction[head.range.start..head.range.end - head.outputs].fill(0.0);
        }
        let old_layers = flow.layers.iter().zip(&flow.nonlinearities).rev().skip(NEW_LAYERS);
        for (layer, nonlinearity) in old_layers {
            scale(&mut direction[layer.range.clone()], self.old_layer_factor);
            scale(&mut direction[nonlinearity.slowed_when_old.clone()], self.old_layer_factor);
        }
        for (group, rate) in [
            (0..head.range.end, self.rates.affine),
            (head.range.end..flow.densities.range.start, self.rates.nonlinearities),
            (flow.densities.range.clone(), self.rates.densities),
        ] {
            descend(
                &mut flow.parameters[group.clone()],
                &direction[group],
                (fraction * rate) as f32,
            );
        }
    }
}

/// The state of a stage in progress.
struct StageTrainer<'a> {
    stage: &'a Stage,
    data: LabelledRows<'a>,
    flow: Flow,
    /// There is one for each affine layer, and a last one for the head if its weights are trained.
    preconditioners: Vec<Preconditioner>,
    adam: Adam,
    steps_done: usize,
    total_steps: f64,
}

impl Trainer for StageTrainer<'_> {
    /// Takes one step of Adam on these `rows`, in coordinates that whiten each affine layer's
    /// inputs. At fixed intervals it also updates the preconditioners and clamps the kinks' widths.
    /// It always returns true, since divergence is checked at the end of the epoch.
    fn step(&mut self, _epoch: usize, rows: &[usize]) -> bool {
        let Self { stage, flow, preconditioners, .. } = self;
        flow.inputs[0].gather(self.data.inputs, rows);
        if stage.label_weight > 0.0 {
            flow.head.targets.gather(self.data.targets, rows);
        }
        flow.forward();
        if self.steps_done.is_multiple_of(PRECONDITIONER_INTERVAL) {
            for (preconditioner, inputs) in preconditioners.iter_mut().zip(flow.layer_inputs()) {
                preconditioner.update(&flow.parameters, inputs);
            }
        }
        flow.backward(stage.label_weight);

        preconditioners.iter_mut().for_each(|each| each.whiten_gradient(&mut flow.gradient));
        adam_direction(&mut self.adam, &mut flow.gradient);
        preconditioners.iter_mut().for_each(|each| each.unwhiten_direction(&mut flow.gradient));
        stage.update_parameters(flow, one_cycle(self.steps_done, self.total_steps));
        if self.steps_done.is_multiple_of(CLAMP_INTERVAL) {
            for (layer, preconditioner) in flow.nonlinearities.iter().zip(preconditioners) {
                let deviations = &preconditioner.output_deviations;
                layer.clamp_widths(&mut flow.parameters, deviations, stage.width_bounds);
            }
        }
        self.steps_done += 1;
        true
    }

    /// Returns whether every parameter is still finite.
    fn end_epoch(&mut self, _epoch: usize) -> bool {
        self.flow.parameters.iter().all(|parameter| parameter.is_finite())
    }
}

/// The error for a training run whose loss or parameters are not finite.
pub(super) fn divergence_error() -> Error {
    let detail =
        "the loss became non-finite in training, which extreme values in the data can also cause";
    Error::setting("learning_rate", detail).with_remedy(Remedy::decrease("learning_rate"))
}
