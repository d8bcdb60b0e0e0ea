//! How a parameter of a data model grows with the sample size.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The power law `times` × n^`power`, which is one entry of a scenario's `per_n`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredGrowth", into = "StoredGrowth")]
pub struct Growth {
    /// The value at n = 1.
    pub times: f64,
    /// The exponent of n.
    pub power: f64,
}

/// A growth as study files and manifests spell it.
#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "an entry of `per_n` must be a ratio such as 0.5, or a table such as { times = 2, \
        power = 0.5 }"
)]
enum StoredGrowth {
    Ratio(f64),
    PowerLaw {
        #[serde(default = "one")]
        times: f64,
        #[serde(default = "one")]
        power: f64,
    },
}

fn one() -> f64 {
    1.0
}

impl From<StoredGrowth> for Growth {
    fn from(stored: StoredGrowth) -> Self {
        match stored {
            StoredGrowth::Ratio(times) => Self { times, power: 1.0 },
            StoredGrowth::PowerLaw { times, power } => Self { times, power },
        }
    }
}

impl From<Growth> for StoredGrowth {
    fn from(growth: Growth) -> Self {
        let Growth { times, power } = growth;
        if growth.is_proportional() { Self::Ratio(times) } else { Self::PowerLaw { times, power } }
    }
}

impl Growth {
    /// The value for samples of `n` rows.
    pub(crate) fn at(self, n: usize) -> f64 {
        let value = self.times * (n as f64).powf(self.power);
        // Thirteen digits remove the rounding error of the product, so that 0.1 × 30 is 3.
        format!("{value:.12e}").parse().unwrap_or(value)
    }

    /// Whether the value is a fixed multiple of n.
    pub(crate) fn is_proportional(self) -> bool {
        self.power == 1.0
    }

    /// Whether it gives positive numbers.
    pub(crate) fn is_valid(self) -> bool {
        self.times.is_finite() && self.times > 0.0 && self.power.is_finite()
    }
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} n", self.times)?;
        if self.is_proportional() { Ok(()) } else { write!(f, "^{}", self.power) }
    }
}
