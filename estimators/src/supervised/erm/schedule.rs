//! How long the network trains, and when its learning rate is halved.

use super::settings::Erm;
use crate::core::Guess;

/// The paper halves the rate every 50 epochs of 10 batches.
const HALVING_EPOCHS: usize = 50;
const BATCHES: usize = 10;

/// The paper's epochs and first learning rate.
const REGRESSION: (usize, f64) = (1000, 0.01);
const CLASSIFICATION: (usize, f64) = (200, 0.05);

/// After so many halvings the rate is too small to move anything, so a stretched schedule ends there.
const MOST_HALVINGS: usize = 10;

/// The epochs and the learning rates of one training.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub epochs: usize,
    pub halve_every: usize,
    pub first_rate: f64,
}

impl Schedule {
    /// The schedule for epochs of so many `batches`.
    ///
    /// With fewer than the paper had, and unless the user has counted epochs, it is stretched to take the paper's steps.
    pub fn new(settings: &Erm, batches: usize, classifies: bool) -> Self {
        let (usual_epochs, usual_rate) = if classifies { CLASSIFICATION } else { REGRESSION };
        let first_rate = settings.learning_rate.unwrap_or(usual_rate);
        if settings.epochs.is_some() || settings.halve_every.is_some() {
            let epochs = settings.epochs.unwrap_or(usual_epochs);
            let halve_every = settings.halve_every.unwrap_or(HALVING_EPOCHS);
            return Self { epochs, halve_every, first_rate };
        }
        let halve_every = (HALVING_EPOCHS * BATCHES).div_ceil(batches.min(BATCHES));
        let halvings = (usual_epochs / HALVING_EPOCHS).min(MOST_HALVINGS);
        Self { epochs: usual_epochs.max(halvings * halve_every), halve_every, first_rate }
    }

    /// The learning rate of `epoch`, as a share of the first.
    pub fn share(&self, epoch: usize) -> f64 {
        0.5_f64.powf((epoch / self.halve_every) as f64)
    }

    /// What the number of rows has changed in the paper's schedule.
    pub fn guesses(&self, settings: &Erm) -> Vec<Guess> {
        if settings.halve_every.is_some() || self.halve_every == HALVING_EPOCHS {
            return Vec::new();
        }
        let steps = HALVING_EPOCHS * BATCHES;
        vec![
            Guess::new(
                "halve_every",
                self.halve_every,
                format!("that takes {steps} steps on these rows"),
            ),
            Guess::new("epochs", self.epochs, "the schedule is counted in steps"),
        ]
    }
}
