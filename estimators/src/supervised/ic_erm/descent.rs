//! One stage of training: a cycle of Adam over every parameter.

use rand::rngs::ChaCha8Rng;

use super::flow::Flow;
use super::model::InvertibleModel;
use crate::core::{Error, Result};
use crate::supervised::engine::batch::{RowMajor, batches, capacity};
use crate::supervised::engine::epochs::{Learner, train};
use crate::supervised::engine::loss::scale;
use crate::supervised::engine::optimiser::{Adam, advance, cycle};
use crate::supervised::engine::whitener::Whitener;

/// Steps between updates of the white coordinates.
const REFRESH: usize = 20;

/// The layers, counted from the last, that learn at the full rate.
const NEWEST: usize = 2;

/// How one stage trains.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub epochs: usize,
    pub batch_size: usize,
    /// The peak rates of the affine layers and the head, of the nonlinearities, and of the densities.
    pub rates: [f64; 3],
    /// The share of their rate at which all but the newest layers learn.
    pub older_share: f32,
    /// The least and the greatest width of a corner, in standard deviations of its unit.
    pub widths: (f32, f32),
    pub label_weight: f32,
    /// Whether only the head's intercept may change.
    pub fixed_head: bool,
}

impl Stage {
    /// Trains `model` on the first `rows` rows. `checkpoint` is called before each epoch.
    pub(super) fn run(
        &self,
        model: &InvertibleModel,
        (inputs, targets, rows): (&RowMajor, &RowMajor, usize),
        rng: &mut ChaCha8Rng,
        checkpoint: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<InvertibleModel> {
        let batches = batches(rows, self.batch_size);
        let flow = Flow::new(model, capacity(&batches));
        let free_head = (self.label_weight > 0.0 && !self.fixed_head).then_some(&flow.head);
        let whiteners = flow.layers.iter().chain(free_head).map(Whitener::new).collect();
        let (adam, steps) =
            (Adam::new(flow.parameters.len()), self.epochs as f64 * batches.len() as f64);
        let mut cycle =
            Cycle { stage: self, rows: [inputs, targets], flow, whiteners, adam, done: 0, steps };
        let is_finite = train(&mut cycle, (self.epochs, &batches), rng, checkpoint)?;
        if is_finite { Ok(cycle.flow.model()) } else { Err(overflow()) }
    }

    /// Moves against the direction in `flow.gradient`, at `share` of the peak rates.
    fn step(&self, flow: &mut Flow, share: f64) {
        let Flow {
            layers, head, nonlinearities, densities, parameters, gradient: direction, ..
        } = flow;
        if self.fixed_head {
            direction[head.at.start..head.at.end - head.outputs].fill(0.0);
        }
        for (layer, next) in layers.iter().zip(nonlinearities.iter()).rev().skip(NEWEST) {
            scale(&mut direction[layer.at.clone()], self.older_share);
            scale(&mut direction[next.settling.clone()], self.older_share);
        }
        let groups = [0..head.at.end, head.at.end..densities.at.start, densities.at.clone()];
        for (group, rate) in groups.into_iter().zip(self.rates) {
            advance(&mut parameters[group.clone()], &direction[group], (share * rate) as f32);
        }
    }
}

/// A stage under way.
struct Cycle<'a> {
    stage: &'a Stage,
    rows: [&'a RowMajor; 2],
    flow: Flow,
    whiteners: Vec<Whitener>,
    adam: Adam,
    done: usize,
    steps: f64,
}

impl Learner for Cycle<'_> {
    fn step(&mut self, _: usize, rows: &[usize]) -> bool {
        let Self { stage, rows: [inputs, targets], flow, whiteners, adam, done, steps } = self;
        flow.inputs[0].gather(inputs, rows);
        if stage.label_weight > 0.0 {
            flow.targets.gather(targets, rows);
        }
        flow.forward();
        if *done % REFRESH == 0 {
            for (whitener, inputs) in whiteners.iter_mut().zip(flow.layer_inputs()) {
                whitener.observe(&flow.parameters, inputs);
            }
        }
        flow.backward(stage.label_weight);

        whiteners.iter_mut().for_each(|whitener| whitener.enter(&mut flow.gradient));
        adam.direct(&mut flow.gradient);
        whiteners.iter_mut().for_each(|whitener| whitener.leave(&mut flow.gradient));
        stage.step(flow, cycle(*done, *steps));
        if *done % (REFRESH / 4) == 0 {
            for (layer, whitener) in flow.nonlinearities.iter().zip(whiteners) {
                layer.confine(&mut flow.parameters, &whitener.spreads, stage.widths);
            }
        }
        *done += 1;
        true
    }

    fn end_epoch(&mut self, _: usize) -> bool {
        self.flow.parameters.iter().all(|parameter| parameter.is_finite())
    }
}

/// The refusal of a training run whose loss is no longer finite.
pub(super) fn overflow() -> Error {
    let detail = "the loss turned non-finite in training; lower this rate, and look for extreme values in the data";
    Error::setting("learning_rate", detail)
}
