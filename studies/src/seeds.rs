//! Seeds derived from names, so that no row depends on what else is in the study.

use crate::hash::StableHash;
use crate::models::Draw;

/// The seeds of one replicate at one sample size.
#[derive(Clone, Copy)]
pub(crate) struct Seeds {
    /// A hash of the cell and the replicate's number, which is the same at every size.
    replicate: StableHash,
    n: usize,
}

impl Seeds {
    /// The seeds of `replicate` at size `n`. `cell` is the hash of the study's seed, the scenario
    /// and its swept values.
    pub(crate) fn new(cell: StableHash, n: usize, replicate: usize) -> Self {
        Self { replicate: cell.number(replicate as u64), n }
    }

    /// The request for this replicate's data, which asks for the true latents and held-out rows too
    /// if `latents` is set. Random true parameters stay the same as n grows.
    pub(crate) fn draw(self, latents: bool) -> Draw {
        Draw {
            n: self.n,
            seed: self.replicate.text("data").number(self.n as u64).finish(),
            truth_seed: self.replicate.text("truth").finish(),
            latents,
        }
    }

    /// The seed of the fits that use the random stream called `stream`, which is usually an estimator's id.
    pub(crate) fn for_estimator(self, stream: &str) -> u64 {
        self.replicate.text("estimator").number(self.n as u64).text(stream).finish()
    }
}
