//! What a study concludes of an error, and what it can expect.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How the error behaves as n grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Conclusion {
    /// The slope's interval lies below −0.25.
    Converging,
    /// It lies above −0.1, and not above 0.1.
    Plateau,
    /// It lies above 0.1.
    Worsening,
    /// None of these, or there is no interval.
    Undecided,
}

impl Conclusion {
    pub(crate) fn of_interval(low: f64, high: f64) -> Self {
        match () {
            () if high < -0.25 => Self::Converging,
            () if low > 0.1 => Self::Worsening,
            () if low > -0.1 => Self::Plateau,
            () => Self::Undecided,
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
