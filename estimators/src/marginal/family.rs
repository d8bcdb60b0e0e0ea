//! The two families, log p(y | η) = yη − A(η) − ln y!, through their cumulant function A.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::numerics::{deviance, simd};

/// A log mean beyond this has no posterior weight, and capping it keeps sums of means finite.
const LARGEST_LOG_MEAN: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Family {
    Bernoulli,
    Poisson,
}

impl Family {
    /// A″, from A′.
    pub(super) fn variance(self, mean: f64) -> f64 {
        match self {
            Self::Bernoulli => mean * (1.0 - mean),
            Self::Poisson => mean,
        }
    }

    pub(super) fn deviance(self, observed: f64, mean: f64) -> f64 {
        match self {
            Self::Bernoulli => deviance::bernoulli(observed, mean),
            Self::Poisson => deviance::poisson(observed, mean),
        }
    }
}

/// Replaces each natural parameter η by the mean A′(η), and writes −A(η) to `minus_cumulants`.
#[pulp::with_simd(means_and_cumulants = simd::arch())]
#[inline(always)]
pub(super) fn means_and_cumulants_with<S: Simd>(
    _: S,
    family: Family,
    naturals: &mut [f64],
    minus_cumulants: &mut [f64],
) {
    let cells = naturals.iter_mut().zip(minus_cumulants);
    match family {
        Family::Bernoulli => {
            for (natural, minus_cumulant) in cells {
                let odds = simd::exp::<S>(-natural.abs().min(LARGEST_LOG_MEAN));
                *minus_cumulant = -natural.max(0.0) - simd::ln::<S>(1.0 + odds);
                *natural = if *natural > 0.0 { 1.0 } else { odds } / (1.0 + odds);
            }
        }
        Family::Poisson => {
            for (natural, minus_cumulant) in cells {
                *natural = simd::exp::<S>(natural.clamp(-LARGEST_LOG_MEAN, LARGEST_LOG_MEAN));
                *minus_cumulant = -*natural;
            }
        }
    }
}
