//! The distribution of a cell given its signal, which a joint maximum likelihood estimator assumes.

use serde::{Deserialize, Serialize};

use crate::core::message::{Error, Result};

/// The largest number of components in a Gaussian mixture.
pub(crate) const MAX_MIXTURE_COMPONENTS: usize = 8;

/// Proportions may be given to a few digits, as in 0.333, 0.333, 0.333.
const PROPORTION_TOLERANCE: f64 = 2e-3;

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

/// A univariate mixture of Gaussians.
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
        let total: f64 = proportions.iter().sum();
        let are_positive = |values: &[f64]| values.iter().all(|&x| x > 0.0 && x.is_finite());
        if !(1..=MAX_MIXTURE_COMPONENTS).contains(&count) || !are_positive(deviations) {
            let detail =
                format!("must be 1 to {MAX_MIXTURE_COMPONENTS} positive standard deviations");
            return Err(Error::setting("deviations", detail));
        }
        let one_each = format!("one for each of the {count} deviation(s)");
        let sums_to_one = (total - 1.0).abs() <= PROPORTION_TOLERANCE;
        if proportions.len() != count || !are_positive(proportions) || !sums_to_one {
            let detail = format!("must be positive numbers that sum to 1, {one_each}");
            return Err(Error::setting("proportions", detail));
        }
        if ![0, count].contains(&means.len()) || !means.iter().all(|mean| mean.is_finite()) {
            return Err(Error::setting("means", format!("must be finite numbers, {one_each}")));
        }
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
