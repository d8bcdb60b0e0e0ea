//! Seeds derived from names, so that no row depends on what else is in the study.

use crate::hash::StableHash;
use crate::models::Draw;

/// The random streams of one replicate.
#[derive(Clone, Copy)]
pub(crate) struct Streams {
    without_n: StableHash,
    n: u64,
}

impl Streams {
    pub(crate) fn new(cell: StableHash, n: usize, replicate: usize) -> Self {
        Self { without_n: cell.number(replicate as u64), n: n as u64 }
    }

    /// The request for this replicate's data. Random true parameters stay the same as n grows.
    pub(crate) fn draw(self, latents: bool) -> Draw {
        let (seed, truth_seed) = (
            self.without_n.text("data").number(self.n).finish(),
            self.without_n.text("truth").finish(),
        );
        Draw { n: self.n as usize, seed, truth_seed, latents }
    }

    pub(crate) fn estimator(self, id: &str) -> u64 {
        self.without_n.text("estimator").number(self.n).text(id).finish()
    }
}
