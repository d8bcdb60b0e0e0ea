//! Reasons to distrust a verdict, which is a study's conclusion on whether an error converges as n
//! grows.
//!
//! A `Series` holds one metric's values for one estimator in one scenario, over all sample sizes
//! and replicates.

use std::fmt;

use latentkit_estimators::words::{listed, significant};
use statrs::distribution::{ContinuousCDF, Normal};

use super::rows::Series;
use super::summary::sample_mean;
use crate::conclusion::Conclusion;
use crate::records::Status;

/// If more than this fraction of the fits at one size failed, the others may be the easy ones.
const MAX_FAILURE_RATE: f64 = 0.05;

/// An error above this fraction of its range has hardly begun to fall.
const NEAR_MAXIMUM: f64 = 0.8;

/// An error is clearly above its limit if it exceeds the limit times this factor, plus the margin.
/// The margin allows for Monte Carlo error where the limit is 0.
const ABOVE_LIMIT_FACTOR: f64 = 1.5;
const ABOVE_LIMIT_MARGIN: f64 = 0.01;

/// Near its maximum an error cannot exceed its limit by a large factor, so this difference suffices.
const ABOVE_LIMIT_MARGIN_NEAR_MAXIMUM: f64 = 0.05;

/// A mean disagrees with its prediction if the difference is significant at this one-sided level, and is over
/// this fraction of the predicted error. The terms that first-order theory omits are smaller than that.
const DISAGREEMENT_LEVEL: f64 = 1e-5;
const DISAGREEMENT_FRACTION: f64 = 0.15;

/// A reason to distrust a [`Verdict`](super::Verdict). Counts are over the sizes that its slope is fitted to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Caveat {
    /// The study sets these parameters, and they have no effect on the data.
    IgnoredParameters(Vec<String>),
    /// Some fits failed, so the slope is conditional on success.
    Failed {
        /// The fits that failed.
        count: usize,
        /// All the fits.
        total: usize,
    },
    /// Most fits did not converge.
    Unconverged {
        /// The fits that did not converge.
        count: usize,
        /// All the fits.
        total: usize,
    },
    /// Most fits gave a warning.
    Warned {
        /// The fits that converged and gave a warning.
        count: usize,
        /// All the fits.
        total: usize,
    },
    /// The error is still falling, but it will level off at this positive limit.
    WillLevelOff(f64),
    /// The error is not falling yet, but it will fall to this limit.
    WillFall(f64),
    /// The error has no known limit and is still near its maximum, so it may yet fall.
    NearMaximum,
    /// At a size where first-order theory should hold, the mean is far from its prediction.
    DisagreesWithTheory {
        /// The largest such size.
        n: usize,
        /// The mean over the replicates.
        simulated: f64,
        /// The mean that theory predicts.
        predicted: f64,
    },
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TOO_SMALL: &str = "these sizes are too small to show it";
        match self {
            Self::IgnoredParameters(names) => {
                write!(f, "{} had no effect on the data", listed(names))
            }
            Self::Failed { count, total } => {
                write!(f, "{count} of {total} fits failed, and the slope is that of the others")
            }
            Self::Unconverged { count, total } => {
                write!(f, "{count} of {total} fits did not converge")
            }
            Self::Warned { count, total } => write!(f, "{count} of {total} fits gave a warning"),
            Self::WillLevelOff(limit) => {
                write!(f, "the error will level off at {}: {TOO_SMALL}", significant(*limit, 3))
            }
            Self::WillFall(limit) => {
                write!(f, "the error will fall to {}: {TOO_SMALL}", significant(*limit, 3))
            }
            Self::DisagreesWithTheory { n, simulated, predicted } => write!(
                f,
                "at n = {n} the mean is {}, and theory predicts {}. The fits may miss their optimum, the rows may not be independent, or an estimated limit may have missed a small bias",
                significant(*simulated, 4),
                significant(*predicted, 4)
            ),
            Self::NearMaximum => {
                write!(f, "the error is still near its maximum, and may yet fall: {TOO_SMALL}")
            }
        }
    }
}

impl Series<'_> {
    /// Whether more than `MAX_FAILURE_RATE` of the fits failed at any of `sizes`, so that the mean
    /// of the others may be biased.
    pub(super) fn has_survivorship_bias(self, sizes: &[usize]) -> bool {
        sizes.iter().any(|&n| {
            self.failure_count(n) as f64 > MAX_FAILURE_RATE * self.scores(n).count() as f64
        })
    }

    /// The caveats that apply if the scenario sets parameters that have no effect, if any fit at
    /// `sizes` failed, if over half of them did not converge, or if over half converged with a
    /// warning.
    pub(super) fn fit_caveats(self, sizes: &[usize]) -> Vec<Caveat> {
        let fits = || sizes.iter().flat_map(|&n| self.fits(n));
        let total = fits().count();
        let failed = sizes.iter().map(|&n| self.failure_count(n)).sum();
        let unconverged =
            fits().filter(|fit| fit.problem_status().is_some_and(Status::is_unconverged)).count();
        let warned =
            fits().filter(|fit| fit.problem_status().is_none() && !fit.warnings.is_empty()).count();
        let ignored = &self.cell().ignored_parameters;

        let mut caveats = Vec::new();
        if !ignored.is_empty() {
            caveats.push(Caveat::IgnoredParameters(ignored.clone()));
        }
        if failed > 0 {
            caveats.push(Caveat::Failed { count: failed, total });
        }
        if 2 * unconverged > total {
            caveats.push(Caveat::Unconverged { count: unconverged, total });
        }
        if 2 * warned > total {
            caveats.push(Caveat::Warned { count: warned, total });
        }
        caveats
    }

    /// The caveat that simulation and theory disagree at a size where they should not.
    pub(super) fn disagreement_caveat(self) -> Option<Caveat> {
        let goal = self.metric().goal?;
        let critical = Normal::standard().inverse_cdf(1.0 - DISAGREEMENT_LEVEL);
        self.cell().sizes.iter().rev().find_map(|&n| {
            let prediction = self.prediction(n).filter(|prediction| prediction.is_asymptotic)?;
            let values = self.values(n);
            let simulated = sample_mean(&values);
            // A few replicates can understate their own spread, which the theory knows too.
            let mcse = simulated.mcse.max(prediction.deviation / (values.len() as f64).sqrt());
            let allowed = (critical * mcse.hypot(prediction.standard_error))
                .max(DISAGREEMENT_FRACTION * goal.error(prediction.mean));
            let disagrees = values.len() > 1 && (simulated.value - prediction.mean).abs() > allowed;
            disagrees.then_some(Caveat::DisagreesWithTheory {
                n,
                simulated: simulated.value,
                predicted: prediction.mean,
            })
        })
    }

    /// The caveat that the sizes are too small for the curve's own `conclusion` to describe the asymptotic
    /// behaviour. `limit` is the error as n → ∞, if that is known, and `final_error` is the mean
    /// error at the largest size.
    ///
    /// The rules are heuristics. An error that is converging `WillLevelOff` if its limit is
    /// positive. One on a plateau or worsening `WillFall` if it exceeds 1.5 × limit + 0.01, as does
    /// a plateau above both 0.8 and limit + 0.05. A plateau without a known limit is `NearMaximum`
    /// if it is above 80% of the metric's range.
    pub(super) fn small_sample_caveat(
        self,
        conclusion: Conclusion,
        limit: Option<f64>,
        final_error: f64,
    ) -> Option<Caveat> {
        let (minimum, maximum) = self.metric().range;
        match (conclusion, limit) {
            (Conclusion::Converging, Some(limit)) if limit > 0.0 => {
                Some(Caveat::WillLevelOff(limit))
            }
            (Conclusion::Plateau | Conclusion::Worsening, Some(limit))
                if final_error > ABOVE_LIMIT_FACTOR * limit + ABOVE_LIMIT_MARGIN =>
            {
                Some(Caveat::WillFall(limit))
            }
            (Conclusion::Plateau, Some(limit))
                if final_error > NEAR_MAXIMUM
                    && limit < final_error - ABOVE_LIMIT_MARGIN_NEAR_MAXIMUM =>
            {
                Some(Caveat::WillFall(limit))
            }
            (Conclusion::Plateau, None) if final_error > NEAR_MAXIMUM * (maximum - minimum) => {
                Some(Caveat::NearMaximum)
            }
            _ => None,
        }
    }
}
