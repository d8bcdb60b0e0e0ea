//! The training loop of every network: shuffled batches, epoch after epoch.

use std::ops::Range;

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::core::Result;

/// A network in training. Each method returns false once the loss or a parameter is not finite.
pub(crate) trait Learner {
    /// Takes a step on the `rows` of one batch of `epoch`.
    fn step(&mut self, epoch: usize, rows: &[usize]) -> bool;

    fn end_epoch(&mut self, epoch: usize) -> bool;
}

/// Runs `epochs` over `batches`, with a `checkpoint` before each. False if training overflowed.
pub(crate) fn train(
    learner: &mut dyn Learner,
    (epochs, batches): (usize, &[Range<usize>]),
    rng: &mut ChaCha8Rng,
    checkpoint: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<bool> {
    let mut order: Vec<usize> = (0..batches.last().map_or(0, |last| last.end)).collect();
    for epoch in 0..epochs {
        checkpoint(epoch)?;
        order.shuffle(rng);
        let is_finite = batches.iter().all(|batch| learner.step(epoch, &order[batch.clone()]));
        if !(is_finite && learner.end_epoch(epoch)) {
            return Ok(false);
        }
    }
    Ok(true)
}
