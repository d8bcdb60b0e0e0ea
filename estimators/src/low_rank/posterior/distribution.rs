//! The distribution of a cell given its signal, and the Gaussian site that approximates its likelihood.
//!
//! A cell's signal is its entry of the low-rank matrix: its mean under additive noise, and its natural
//! parameter under an exponential family.

use serde::{Deserialize, Serialize};

use crate::likelihood::Family;

/// Student's t with this many degrees of freedom resists outliers, and loses little under normal noise.
const DEGREES_OF_FREEDOM: f64 = 4.0;

/// The step size of a site's update under an exponential family. Full steps can oscillate.
const DAMPING: f64 = 0.7;

/// A site keeps this precision when its cell's mean reaches the boundary of its range.
const MIN_PRECISION: f64 = 1e-12;

/// Log means are capped here, so that sums of means stay finite.
const MAX_LOG_MEAN: f64 = 150.0;

/// The distribution of a cell, given its signal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CellDistribution {
    Normal,
    Student,
    /// The signal is the natural parameter of this family.
    #[serde(untagged)]
    Column(Family),
}

/// A Gaussian pseudo-observation of a cell's signal, which stands in for the cell's likelihood.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub value: f64,
    /// The relative precision, which multiplies the cell's weight divided by its column's noise variance.
    pub precision: f64,
}

/// The posterior distribution of a cell's signal.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    /// The posterior mean, without the offset.
    pub mean: f64,
    pub variance: f64,
    pub offset: f64,
}

impl CellDistribution {
    /// Returns the posterior predictive mean of a cell.
    pub(super) fn mean(self, signal: Signal) -> f64 {
        let mean = signal.mean + signal.offset;
        match self {
            Self::Column(family) if family.is_log_linear() => {
                family.mean((mean + 0.5 * signal.variance).min(MAX_LOG_MEAN))
            }
            Self::Column(family) => family.mean(probit_attenuation(signal.variance) * mean),
            _ => mean,
        }
    }

    /// Computes the site of the observation `y`. `variance` is that of the noise, if the noise is additive.
    ///
    /// Student's t is treated as a scale mixture of normals. A family gives the working response and weight
    /// of iteratively reweighted least squares.
    pub(super) fn site(self, y: f64, signal: Signal, variance: f64) -> Site {
        match self {
            Self::Normal => Site { value: y, precision: 1.0 },
            Self::Student => {
                let square = ((y - signal.mean).powi(2) + signal.variance) / variance;
                Site {
                    value: y,
                    precision: (DEGREES_OF_FREEDOM + 1.0) / (DEGREES_OF_FREEDOM + square),
                }
            }
            Self::Column(family) => {
                let mean = self.mean(signal);
                let curvature = if !family.is_log_linear() {
                    probit_attenuation(signal.variance) * family.variance(mean)
                } else if y > mean {
                    // Newton's step from far below a count would overshoot it exponentially.
                    mean.max((y - mean) / (1.0 + (y / mean.max(MIN_PRECISION)).ln()))
                } else {
                    mean
                };
                let precision = curvature.max(MIN_PRECISION);
                Site { value: signal.mean + (y - mean) / precision, precision }
            }
        }
    }

    /// Returns the updated site. Under an exponential family, its precision and its precision times its
    /// value are [`DAMPING`] times those of `new` plus the remaining fraction of those of `old`.
    /// Otherwise it is `new`.
    pub(super) fn damped(self, old: Site, new: Site) -> Site {
        let Self::Column(_) = self else { return new };
        let kept = (1.0 - DAMPING) * old.precision;
        let added = DAMPING * new.precision;
        Site {
            value: (kept * old.value + added * new.value) / (kept + added),
            precision: kept + added,
        }
    }

    /// Returns what `site` adds to the evidence lower bound beyond its Gaussian term, up to a constant.
    /// Under Student's t that is ((ν + 1) ln λ − νλ)/2, for ν degrees of freedom and the site's
    /// precision λ.
    ///
    /// It is 0 otherwise. A family's term is left out, since its bound only serves to detect
    /// convergence.
    pub(super) fn elbo_term(self, site: Site) -> f64 {
        match self {
            Self::Student => {
                0.5 * ((DEGREES_OF_FREEDOM + 1.0) * site.precision.ln()
                    - DEGREES_OF_FREEDOM * site.precision)
            }
            _ => 0.0,
        }
    }
}

/// Returns κ = 1/√(1 + π `variance`/8). By MacKay's probit approximation, E σ(x) ≈ σ(κ E x) for a normal
/// logit x.
fn probit_attenuation(variance: f64) -> f64 {
    (1.0 + std::f64::consts::FRAC_PI_8 * variance).sqrt().recip()
}
