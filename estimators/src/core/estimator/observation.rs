//! The laws of a cell given its signal, and among them a mixture of Gaussians with its M step.

use serde::{Deserialize, Serialize};

use crate::core::message::{Error, Result};

pub(crate) const MOST_COMPONENTS: usize = 8;

/// Proportions may be given to a few digits, as in 0.333, 0.333, 0.333.
const PROPORTION_SLACK: f64 = 2e-3;

/// How each cell y is drawn given its signal x.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Observation {
    /// x plus Gaussian noise of this standard deviation.
    Gaussian(f64),
    /// x plus Laplace noise of this scale.
    Laplace(f64),
    /// x plus noise from this mixture.
    Mixture(NoiseMixture),
    /// 1 with probability 1/(1 + exp(−x)), and otherwise 0.
    Logistic,
    /// A Poisson count of mean exp(x).
    Poisson,
}

/// A mixture of Gaussians on the line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoiseMixture {
    pub(crate) proportions: Vec<f64>,
    pub(crate) means: Vec<f64>,
    pub(crate) deviations: Vec<f64>,
}

impl NoiseMixture {
    /// The mixture of up to 8 components with these proportions, means and standard deviations.
    ///
    /// Empty `means` stand for zeros.
    pub fn new(proportions: &[f64], means: &[f64], deviations: &[f64]) -> Result<Self> {
        let count = deviations.len();
        let must = |holds: bool, name: &str, be: &str| {
            if holds { Ok(()) } else { Err(Error::setting(name, format!("must be {be}"))) }
        };
        let positive = |values: &[f64]| values.iter().all(|&x| x > 0.0 && x.is_finite());
        let total: f64 = proportions.iter().sum();
        let each = format!("one for each of the {count} deviation(s)");
        must(
            (1..=MOST_COMPONENTS).contains(&count) && positive(deviations),
            "deviations",
            "1 to 8 positive standard deviations",
        )?;
        must(
            proportions.len() == count
                && positive(proportions)
                && (total - 1.0).abs() <= PROPORTION_SLACK,
            "proportions",
            &format!("positive numbers that sum to 1, {each}"),
        )?;
        must(
            [0, count].contains(&means.len()) && means.iter().all(|mean| mean.is_finite()),
            "means",
            &format!("finite numbers, {each}"),
        )?;
        Ok(Self {
            proportions: proportions.iter().map(|p| p / total).collect(),
            means: if means.is_empty() { vec![0.0; count] } else { means.to_vec() },
            deviations: deviations.to_vec(),
        })
    }

    /// The components' weights, which sum to 1.
    pub fn proportions(&self) -> &[f64] {
        &self.proportions
    }

    /// The components' means.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The components' standard deviations.
    pub fn deviations(&self) -> &[f64] {
        &self.deviations
    }
}
