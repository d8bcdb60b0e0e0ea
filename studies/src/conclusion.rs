//! Classifies the rate of convergence of an error: the slope of its log mean on log n.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A slope below this counts as convergence. It is half of the usual rate of −1/2.
const CONVERGING_SLOPE: f64 = -0.25;

/// A slope within this of 0 counts as flat.
const FLAT_SLOPE: f64 = 0.1;

/// How the error behaves as n grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Conclusion {
    /// The slope's interval lies below −0.25.
    Converging,
    /// The interval lies above −0.1, and not above 0.1.
    Plateau,
    /// The interval lies above 0.1.
    Worsening,
    /// None of these, or there is no interval.
    Undecided,
}

impl Conclusion {
    /// Classifies the confidence interval of a slope, by the thresholds that each variant states.
    /// An interval with NaN ends gives `Undecided`.
    pub(crate) fn from_slope_interval(low: f64, high: f64) -> Self {
        if high < CONVERGING_SLOPE {
            Self::Converging
        } else if low > FLAT_SLOPE {
            Self::Worsening
        } else if low > -FLAT_SLOPE {
            Self::Plateau
        } else {
            Self::Undecided
        }
    }
}

impl fmt::Display for Conclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converging => "converging",
            Self::Plateau => "plateau",
            Self::Worsening => "worsening",
            Self::Undecided => "undecided",
        })
    }
}
