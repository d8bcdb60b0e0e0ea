//! What marginal maximum likelihood needs to know of a family before it has parameters.
//!
//! A cell's predictor is its column's intercept plus the slopes times the latent variables. Auxiliary
//! parameters are a column's other parameters: thresholds, a dispersion or the scales of its noise. An
//! item is a binary or ordinal column.

use serde::{Deserialize, Serialize};

use super::cell::CellLikelihood;
use crate::core::Domain;

type LikelihoodConstructor = fn(&Coding, &[f64]) -> Option<Box<dyn CellLikelihood>>;

/// The properties of a column family, and the functions that set up a column of it.
///
/// Unless the family is categorical, the first half of its auxiliary parameters, rounded up, must
/// enter the likelihood only through their squares. A variance of 0 is then an interior point.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    /// The values that a cell can take, and the largest of them if counts are bounded.
    pub domain: Domain,
    pub largest: Option<u32>,
    /// Cells are ordered categories, which are coded 0, 1, ….
    pub is_categorical: bool,
    /// Cells are the predictor plus noise, and are standardised.
    pub is_continuous: bool,
    /// The noise has heavy tails. Such columns are standardised by their quartiles, share one set of
    /// auxiliary parameters, and are integrated on random nodes.
    pub is_robust: bool,
    /// The mean is the exponential of the predictor. Only such columns take offsets.
    pub is_log_linear: bool,
    /// The number of auxiliary parameters of a column, given the setting `components`.
    pub auxiliary_count: fn(&Coding, usize) -> usize,
    /// The likelihood at given auxiliary parameters, or `None` if they are out of range.
    pub likelihood: LikelihoodConstructor,
    /// The term of a cell's log-likelihood that [`CellLikelihood::evaluate`] leaves out, as a function of the cell.
    pub omitted_log_likelihood: fn(f64) -> f64,
    /// Writes starting values of the auxiliary parameters, and returns one of the intercept.
    pub start: fn(&Margin<'_>, &mut [f64]) -> f64,
    /// The loss of predicting an observed value by a fitted mean, both in the data's units. It
    /// must not depend on fitted parameters, so that cross-validation can compare ranks by it.
    pub prediction_loss: fn(&Coding, f64, f64) -> f64,
}

impl Description {
    /// The values that a family takes over where it states none of its own.
    pub(super) const DEFAULT: Self = Self {
        domain: Domain::Real,
        largest: None,
        is_categorical: false,
        is_continuous: false,
        is_robust: false,
        is_log_linear: false,
        auxiliary_count: |_, _| 1,
        likelihood: |_, _| None,
        omitted_log_likelihood: |_| 0.0,
        start: |margin, auxiliary| {
            auxiliary.fill(margin.residual_variance.sqrt());
            margin.mean
        },
        prediction_loss: |coding, observed, fitted| (observed - fitted).powi(2) / coding.variance,
    };

    /// The same for families of noise with heavy tails, whose predictions are judged by absolute error.
    pub(super) const ROBUST: Self = Self {
        is_continuous: true,
        is_robust: true,
        prediction_loss: |coding, observed, fitted| 2.0 * (observed - fitted).abs() / coding.scale,
        ..Self::DEFAULT
    };
}

/// How the values of a column map to the working units that its likelihood is stated in.
///
/// The categories of an item are coded 0, 1, …, and any other value y as (y − `centre`) / `scale`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Coding {
    /// The values of a binary or ordinal column, in increasing order. Other columns have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<f64>,
    pub centre: f64,
    pub scale: f64,
    /// The lower bound on the noise variance, in working units.
    #[serde(rename = "floor")]
    pub variance_floor: f64,
    /// The width of the interval that a value of a robust family was rounded from, in working units, or
    /// 0 if the column has few ties. Without it the likelihood could grow without bound at tied values.
    #[serde(default)]
    pub resolution: f64,
    /// The mean and variance of the values that were fitted, in the data's units.
    pub mean: f64,
    pub variance: f64,
}

impl Coding {
    /// The coding that leaves the values of this `domain` as they are.
    pub(crate) fn identity(domain: Domain) -> Self {
        Self {
            levels: if domain == Domain::Binary { vec![0.0, 1.0] } else { Vec::new() },
            centre: 0.0,
            scale: 1.0,
            variance_floor: 0.0,
            resolution: 0.0,
            mean: 1.0,
            variance: 1.0,
        }
    }

    /// Converts `y` to working units. In an item, a value that is no level counts as the nearest level.
    pub(crate) fn encode(&self, y: f64) -> f64 {
        if self.levels.is_empty() || y.is_nan() {
            return (y - self.centre) / self.scale;
        }
        self.levels.windows(2).filter(|pair| y - pair[0] > pair[1] - y).count() as f64
    }

    /// Converts a value in working units to the data's units.
    pub(crate) fn decode(&self, working: f64) -> f64 {
        if self.levels.is_empty() {
            self.centre + self.scale * working
        } else {
            self.levels[working as usize]
        }
    }
}

/// The marginal distribution of a column in working units, which starting values are matched to.
pub(crate) struct Margin<'a> {
    /// The mean of a cell, at an exposure of 1.
    pub mean: f64,
    /// The variance of the predictor under the starting slopes.
    pub predictor_variance: f64,
    /// The variance that those slopes leave unexplained. For counts it is on the log scale.
    pub residual_variance: f64,
    /// The proportion of the observed cells that are above a given value.
    pub proportion_above: &'a dyn Fn(f64) -> f64,
}

impl Margin<'_> {
    /// Returns √(1 + 0.35 × `predictor_variance`). Averaging a probability over a normal predictor
    /// divides its logit by about this factor.
    pub(super) fn logit_attenuation(&self) -> f64 {
        /// The square of 1/1.7, the factor that takes a logit to a probit.
        const PROBIT_VARIANCE: f64 = 0.35;
        (1.0 + PROBIT_VARIANCE * self.predictor_variance).sqrt()
    }

    /// Returns ln(`mean`) − `predictor_variance`/2, the intercept at which the exponential of a normal
    /// predictor has the column's mean.
    pub(super) fn log_linear_intercept(&self) -> f64 {
        self.mean.ln() - 0.5 * self.predictor_variance
    }
}
