//! Counts the arithmetic operations of a fit, so that its time can be compared with the machine's peak rates.

use std::ops::{Add, AddAssign};
use std::sync::atomic::{AtomicU64, Ordering};

/// Numbers of operations in double precision. An operation in single precision counts as a half.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    /// Additions and multiplications.
    pub flops: usize,
    pub exponentials: usize,
    pub logarithms: usize,
    pub divisions: usize,
    /// Square roots.
    pub roots: usize,
}

impl Work {
    pub(crate) const NONE: Self =
        Self { flops: 0, exponentials: 0, logarithms: 0, divisions: 0, roots: 0 };

    pub(crate) const fn flops(flops: usize) -> Self {
        Self { flops, ..Self::NONE }
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            flops: self.flops + other.flops,
            exponentials: self.exponentials + other.exponentials,
            logarithms: self.logarithms + other.logarithms,
            divisions: self.divisions + other.divisions,
            roots: self.roots + other.roots,
        }
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Running totals of operations from any thread. Only the passes over the data are counted.
#[derive(Debug, Default)]
pub struct Tally([AtomicU64; 5]);

impl Tally {
    /// Adds the operations in `work`, repeated this many `times`.
    pub(super) fn add(&self, work: Work, times: usize) {
        let Work { flops, exponentials, logarithms, divisions, roots } = work;
        for (total, each) in self.0.iter().zip([flops, exponentials, logarithms, divisions, roots])
        {
            total.fetch_add((each as u64).saturating_mul(times as u64), Ordering::Relaxed);
        }
    }

    /// The name and the total of each kind of operation.
    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        let names = ["flops", "exponentials", "logarithms", "divisions", "roots"];
        names.into_iter().zip(self.0.iter().map(|total| total.load(Ordering::Relaxed))).collect()
    }
}
