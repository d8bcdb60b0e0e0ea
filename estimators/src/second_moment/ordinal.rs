//! An ordinal column as a latent standard normal variable z, its response, that was cut at some
//! thresholds.
//!
//! With polychoric correlations the factor model holds for the responses. A row is scored by
//! regression on `x = E[z | category] / v`, where v is the variance of that conditional mean. To
//! first order in the loadings l, x = l·u + noise of variance 1/v − ‖l‖², so the scores are the
//! best linear predictor of the factors u. They do not depend on how the categories are coded.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::polychoric::Item;
use crate::core::Data;

/// The categories of one column, in rising order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OrdinalScale {
    /// The values that separate the categories, midway between those that were observed.
    cuts: Vec<f64>,
    /// The thresholds that separate the categories on the scale of the response z.
    pub thresholds: Vec<f64>,
    /// Each category's mean value.
    values: Vec<f64>,
    /// Each category's scaled conditional mean x.
    responses: Vec<f64>,
    /// The variance of x, 1/v, or 0 if the column never varies.
    pub variance: f64,
}

impl OrdinalScale {
    /// Builds the scale of this `column` of `data`, which was coded as `item`.
    pub(super) fn new(item: &Item, data: &Data<'_>, column: usize) -> Self {
        let count = item.proportions.len();
        let mut members: Vec<Vec<f64>> = vec![Vec::new(); count];
        for (i, &code) in item.codes.iter().enumerate() {
            if let Some(category) = members.get_mut(usize::from(code)) {
                category.push(data.cell(i, column));
            }
        }
        let cut = |pair: &[Vec<f64>]| {
            let below = pair[0].iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let above = pair[1].iter().copied().fold(f64::INFINITY, f64::min);
            below.midpoint(above)
        };
        let mean = |values: &Vec<f64>| {
            values[0] + values.iter().map(|y| y - values[0]).sum::<f64>() / values.len() as f64
        };
        let variance = if count > 1 { 1.0 / item.information() } else { 0.0 };
        let inner = item.thresholds.iter().map(|&z| Normal::standard().pdf(z));
        let densities: Vec<f64> = [0.0].into_iter().chain(inner).chain([0.0]).collect();
        let response =
            |c: usize| variance * (densities[c] - densities[c + 1]) / item.proportions[c];
        Self {
            cuts: members.windows(2).map(cut).collect(),
            thresholds: item.thresholds.clone(),
            values: members.iter().map(mean).collect(),
            responses: (0..count).map(response).collect(),
            variance,
        }
    }

    /// The scaled conditional mean `x = E[z | category] / v` for a cell with this `value`, or NaN
    /// if it is missing. A value that the fit never saw counts as the nearest category.
    pub(super) fn response(&self, value: f64) -> f64 {
        if value.is_nan() {
            f64::NAN
        } else {
            self.responses[self.cuts.partition_point(|&cut| cut < value)]
        }
    }

    /// The value of the category in which this `response` z falls.
    pub(super) fn observe(&self, response: f64) -> f64 {
        self.values[self.thresholds.partition_point(|&threshold| threshold < response)]
    }

    /// The expected value of a cell whose response is normal with this `mean` and `variance`.
    pub(super) fn expected_value(&self, mean: f64, variance: f64) -> f64 {
        if mean.is_nan() {
            return f64::NAN;
        }
        let deviation = variance.max(f64::EPSILON).sqrt();
        let rise = |(pair, threshold): (&[f64], &f64)| {
            (pair[1] - pair[0]) * Normal::standard().cdf((mean - threshold) / deviation)
        };
        self.values[0] + self.values.windows(2).zip(&self.thresholds).map(rise).sum::<f64>()
    }

    /// Whether the lengths of the fields are consistent with one number of categories, which a
    /// deserialised scale must be checked for.
    pub(super) fn is_valid(&self) -> bool {
        let count = self.values.len();
        self.responses.len() == count
            && self.cuts.len() + 1 == count
            && self.thresholds.len() + 1 == count
    }
}
