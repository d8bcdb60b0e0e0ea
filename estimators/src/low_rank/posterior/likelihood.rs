//! The distribution of a cell, and the Gaussian term that stands in for it.

use serde::{Deserialize, Serialize};

use crate::likelihood::Family;

/// Student's t with so many degrees of freedom resists outliers, and loses little under normal noise.
const FREEDOM: f64 = 4.0;

/// A family's site moves this share of the way to its update, which keeps it from oscillating.
const DAMPING: f64 = 0.7;

/// A cell whose mean is at the limit of its range keeps this much precision.
const LEAST_PRECISION: f64 = 1e-12;

/// No log mean is taken to be larger, so that sums of means stay finite.
const LARGEST_LOG_MEAN: f64 = 150.0;

/// The distribution of a cell, given its signal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Likelihood {
    Normal,
    Student,
    /// The signal is the natural parameter of this family.
    #[serde(untagged)]
    Column(Family),
}

/// A Gaussian observation of a cell's signal that has the same effect on the posterior as the cell does.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub value: f64,
    /// It multiplies the cell's weight over its column's noise variance.
    pub precision: f64,
}

/// What is believed of a cell's signal.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    /// Without the offset.
    pub mean: f64,
    pub variance: f64,
    pub offset: f64,
}

impl Likelihood {
    /// The expected value of a cell.
    pub(super) fn mean(self, signal: Signal) -> f64 {
        let mean = signal.mean + signal.offset;
        match self {
            Self::Column(family) if family.is_log_linear() => {
                family.mean((mean + 0.5 * signal.variance).min(LARGEST_LOG_MEAN))
            }
            Self::Column(family) => family.mean(attenuation(signal.variance) * mean),
            _ => mean,
        }
    }

    /// The site of the observation `y`, whose noise has this `variance` if it is additive.
    pub(super) fn site(self, y: f64, signal: Signal, variance: f64) -> Site {
        match self {
            Self::Normal => Site { value: y, precision: 1.0 },
            Self::Student => {
                let square = ((y - signal.mean).powi(2) + signal.variance) / variance;
                Site { value: y, precision: (FREEDOM + 1.0) / (FREEDOM + square) }
            }
            Self::Column(family) => {
                let mean = self.mean(signal);
                let curvature = if !family.is_log_linear() {
                    attenuation(signal.variance) * family.variance(mean)
                } else if y > mean {
                    // Newton's step from far below a count would overshoot it exponentially.
                    mean.max((y - mean) / (1.0 + (y / mean.max(LEAST_PRECISION)).ln()))
                } else {
                    mean
                };
                let precision = curvature.max(LEAST_PRECISION);
                Site { value: signal.mean + (y - mean) / precision, precision }
            }
        }
    }

    /// The site that follows `old`, if the latest signal calls for `new`.
    pub(super) fn damped(self, old: Site, new: Site) -> Site {
        let Self::Column(_) = self else { return new };
        let kept = (1.0 - DAMPING) * old.precision;
        let added = DAMPING * new.precision;
        Site {
            value: (kept * old.value + added * new.value) / (kept + added),
            precision: kept + added,
        }
    }

    /// What a `site` adds to the evidence's lower bound, beside its Gaussian term. Only changes in it matter for a family.
    pub(super) fn bound(self, site: Site) -> f64 {
        match self {
            Self::Student => {
                0.5 * ((FREEDOM + 1.0) * site.precision.ln() - FREEDOM * site.precision)
            }
            _ => 0.0,
        }
    }
}

/// By MacKay's probit approximation, normal uncertainty of this `variance` in a logit acts like this factor on it.
fn attenuation(variance: f64) -> f64 {
    (1.0 + std::f64::consts::FRAC_PI_8 * variance).sqrt().recip()
}
