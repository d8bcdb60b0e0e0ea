//! The step-decay schedule of the learning rate, which halves it at fixed intervals.
//!
//! The paper is Ahuja et al. (2022), *Towards efficient representation identification in supervised
//! learning*.

use super::settings::Erm;
use crate::core::Guess;

/// The paper halves the rate every 50 epochs of 10 batches.
const PAPER_HALVING_EPOCHS: usize = 50;
const PAPER_BATCHES: usize = 10;
const PAPER_HALVING_STEPS: usize = PAPER_HALVING_EPOCHS * PAPER_BATCHES;

/// The paper's schedules for the two kinds of task.
const REGRESSION: Schedule =
    Schedule { epochs: 1000, halve_every: PAPER_HALVING_EPOCHS, initial_rate: 0.01 };
const CLASSIFICATION: Schedule =
    Schedule { epochs: 200, halve_every: PAPER_HALVING_EPOCHS, initial_rate: 0.05 };

/// After this many halvings the rate is too small to move anything, so a stretched schedule ends there.
const MAX_HALVINGS: usize = 10;

/// The final phase of training is this fraction of the learning rates summed over the epochs. Counted
/// in epochs, it would hold only rates too small to move anything.
const FINAL_PHASE: f64 = 0.1;

/// The epochs and the learning rates of one training run.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub epochs: usize,
    pub halve_every: usize,
    pub initial_rate: f64,
}

impl Schedule {
    /// Chooses the schedule for epochs of this many `batches`. What `settings` leaves unset comes
    /// from the paper's schedule for classification or for regression, as `is_classification` says.
    ///
    /// If there are fewer batches than in the paper, and neither `epochs` nor `halve_every` is set,
    /// the schedule is stretched so that it takes as many steps between halvings as the paper's.
    pub fn new(settings: &Erm, batches: usize, is_classification: bool) -> Self {
        let paper = if is_classification { CLASSIFICATION } else { REGRESSION };
        let initial_rate = settings.learning_rate.unwrap_or(paper.initial_rate);
        if settings.epochs.is_some() || settings.halve_every.is_some() {
            let epochs = settings.epochs.unwrap_or(paper.epochs);
            let halve_every = settings.halve_every.unwrap_or(paper.halve_every);
            return Self { epochs, halve_every, initial_rate };
        }
        let halve_every = PAPER_HALVING_STEPS.div_ceil(batches.min(PAPER_BATCHES));
        let halvings = (paper.epochs / paper.halve_every).min(MAX_HALVINGS);
        Self { epochs: paper.epochs.max(halvings * halve_every), halve_every, initial_rate }
    }

    /// The learning rate of `epoch`, as a fraction of the initial rate.
    pub fn decay(&self, epoch: usize) -> f64 {
        0.5_f64.powf((epoch / self.halve_every) as f64)
    }

    /// The number of epochs that come before the [final phase](FINAL_PHASE).
    pub fn epochs_before_final_phase(&self) -> usize {
        // The whole periods form a geometric series, and a partial period may follow them.
        let last_decay = self.decay(self.epochs);
        let partial_period = (self.epochs % self.halve_every) as f64 * last_decay;
        let total = 2.0 * self.halve_every as f64 * (1.0 - last_decay) + partial_period;
        let mut cumulative = 0.0;
        for epoch in 0..self.epochs {
            cumulative += self.decay(epoch);
            if cumulative > (1.0 - FINAL_PHASE) * total {
                return epoch;
            }
        }
        self.epochs
    }

    /// Returns `halve_every` and `epochs` as guessed settings if the paper's schedule was
    /// stretched, and otherwise nothing.
    pub fn guesses(&self, settings: &Erm) -> Vec<Guess> {
        if settings.halve_every.is_some() || self.halve_every == PAPER_HALVING_EPOCHS {
            return Vec::new();
        }
        let reason = format!(
            "this many epochs make {PAPER_HALVING_STEPS} gradient steps with this number of rows"
        );
        vec![
            Guess::new("halve_every", self.halve_every, reason),
            Guess::new(
                "epochs",
                self.epochs,
                "with few rows, more epochs are needed to make enough gradient steps",
            ),
        ]
    }
}
