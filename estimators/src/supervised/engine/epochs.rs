//! The training loop that every network shares.

use std::ops::Range;

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::core::Result;

/// A network and its optimiser. Each method returns false once training has diverged, which is when
/// the loss or a parameter is not finite.
pub(crate) trait Trainer {
    /// Takes one optimiser step on the mini-batch with these `rows`.
    fn step(&mut self, epoch: usize, rows: &[usize]) -> bool;

    /// Runs after the last step of each epoch.
    fn end_epoch(&mut self, epoch: usize) -> bool;
}

/// Trains for `epochs` epochs, and returns false if training diverged. Each epoch calls `checkpoint`,
/// shuffles the rows and takes a step on each of the `batches`.
pub(crate) fn run_epochs(
    trainer: &mut dyn Trainer,
    epochs: usize,
    batches: &[Range<usize>],
    rng: &mut ChaCha8Rng,
    checkpoint: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<bool> {
    let mut order: Vec<usize> = (0..batches.last().map_or(0, |last| last.end)).collect();
    for epoch in 0..epochs {
        checkpoint(epoch)?;
        order.shuffle(rng);
        let is_finite = batches.iter().all(|batch| trainer.step(epoch, &order[batch.clone()]));
        if !(is_finite && trainer.end_epoch(epoch)) {
            return Ok(false);
        }
    }
    Ok(true)
}
