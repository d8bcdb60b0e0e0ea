//! One stage of training: a cycle of Adam over every parameter.

use rand::Rng;
use rand::seq::SliceRandom;

use super::flow::Flow;
use super::model::Model;
use crate::supervised::engine::batch::{Rows, batches, capacity};
use crate::supervised::engine::loss::scale;
use crate::supervised::engine::optimiser::{Adam, advance};
use crate::supervised::engine::whitener::Whitener;
use crate::{Error, Result};

/// The share of a stage over which the rate rises. It then falls evenly to 0.
const WARM_UP: f64 = 0.1;

/// Steps between updates of the white coordinates.
const REFRESH: usize = 20;

/// The layers of bends, counted from the last, that learn at the full rate.
const NEWEST: usize = 2;

/// How one stage trains.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub epochs: usize,
    pub batch_size: usize,
    /// The peak rates of the affine layers and the head, of the bends, and of the densities.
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
        model: &Model,
        (inputs, targets, rows): (&Rows, &Rows, usize),
        rng: &mut impl Rng,
        mut checkpoint: impl FnMut() -> Result<()>,
    ) -> Result<Model> {
        let batches = batches(rows, self.batch_size);
        let mut flow = Flow::new(model, capacity(&batches));
        let free_head = (self.label_weight > 0.0 && !self.fixed_head).then_some(&flow.head);
        let mut whiteners: Vec<_> =
            flow.layers.iter().chain(free_head).map(Whitener::new).collect();
        let mut adam = Adam::new(flow.parameters.len());
        let mut order: Vec<usize> = (0..rows).collect();
        let steps = self.epochs as f64 * batches.len() as f64;
        let mut step = 0;
        for _ in 0..self.epochs {
            checkpoint()?;
            order.shuffle(rng);
            for batch in &batches {
                flow.inputs[0].gather(inputs, &order[batch.clone()]);
                if self.label_weight > 0.0 {
                    flow.targets.gather(targets, &order[batch.clone()]);
                }
                flow.forward();
                if step % REFRESH == 0 {
                    for (whitener, inputs) in whiteners.iter_mut().zip(flow.layer_inputs()) {
                        whitener.observe(&flow.parameters, inputs);
                    }
                }
                flow.backward(self.label_weight);

                whiteners.iter_mut().for_each(|whitener| whitener.enter(&mut flow.gradient));
                adam.direct(&mut flow.gradient);
                whiteners.iter_mut().for_each(|whitener| whitener.leave(&mut flow.gradient));
                let progress = (step as f64 + 0.5) / steps;
                self.step(&mut flow, (progress / WARM_UP).min((1.0 - progress) / (1.0 - WARM_UP)));
                if step % (REFRESH / 4) == 0 {
                    for (bends, whitener) in flow.bends.iter().zip(&whiteners) {
                        bends.confine(&mut flow.parameters, &whitener.spreads, self.widths);
                    }
                }
                step += 1;
            }
            if !flow.parameters.iter().all(|parameter| parameter.is_finite()) {
                return Err(overflow());
            }
        }
        Ok(flow.model())
    }

    /// Moves against the direction in `flow.gradient`, at `share` of the peak rates.
    fn step(&self, flow: &mut Flow, share: f64) {
        let Flow { layers, head, bends, densities, parameters, gradient: direction, .. } = flow;
        if self.fixed_head {
            direction[head.at.start..head.at.end - head.outputs].fill(0.0);
        }
        for (layer, bends) in layers.iter().zip(bends.iter()).rev().skip(NEWEST) {
            scale(&mut direction[layer.at.clone()], self.older_share);
            scale(&mut direction[bends.strengths.clone()], self.older_share);
        }
        let groups = [0..head.at.end, head.at.end..densities.at.start, densities.at.clone()];
        for (group, rate) in groups.into_iter().zip(self.rates) {
            advance(&mut parameters[group.clone()], &direction[group], (share * rate) as f32);
        }
    }
}

/// The refusal of a training run whose loss is no longer finite.
pub(super) fn overflow() -> Error {
    let detail = "the loss turned non-finite in training; lower this rate, and look for extreme values in the data";
    Error::setting("learning_rate", detail)
}
