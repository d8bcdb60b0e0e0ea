//! Classifies the rate of convergence of an error: the slope of its log mean on log n.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A slope counts as convergence if it is beyond this fraction of the expected one.
const CONVERGING_FRACTION: f64 = 0.5;

/// A slope counts as flat if it falls by less than this fraction of the expected one.
const FLAT_FRACTION: f64 = 0.2;

/// A slope above this counts as worsening.
const WORSENING_SLOPE: f64 = 0.1;

/// How the error behaves as n grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Conclusion {
    /// It falls to 0.
    Converging,
    /// It levels off above 0.
    Plateau,
    /// It grows.
    Worsening,
    /// The evidence shows none of these.
    Undecided,
}

impl Conclusion {
    /// Classifies the confidence interval of a slope, where a consistent estimator's error falls as n to the
    /// power of minus `rate`. An interval with NaN ends gives `Undecided`.
    pub(crate) fn from_slope_interval(low: f64, high: f64, rate: f64) -> Self {
        if high < -CONVERGING_FRACTION * rate {
            Self::Converging
        } else if low > WORSENING_SLOPE {
            Self::Worsening
        } else if low > -FLAT_FRACTION * rate {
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
