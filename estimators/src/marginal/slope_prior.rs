//! A weak prior on the slopes of items and counts, and the penalty that it adds to the objective.
//!
//! Column j has slopes sⱼvⱼ ~ N(μ, σ²I) about a common mean μ ~ N(0, τ²I), where sⱼ = ±1 is the
//! direction in which the column is keyed. As σ shrinks the model tends to Rasch's, whose scores are
//! sum scores, so a fit with too little data falls back on those. The penalty does not grow with the
//! rows, so it fades as n grows. It is invariant to rotations of the latent.

use faer::{Mat, MatRef};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::columns::Columns;
use super::latent::Sieve;
use super::patterns::Patterns;
use crate::core::{SettingKind, SettingType};
use crate::numerics::linalg;

/// The prior on the slopes of a [`Marginal`](crate::Marginal).
///
/// In files and on the command line this is `auto`, `none` or a number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum SlopePrior {
    /// None where the data determines the slopes, and otherwise a deviation that is estimated from it.
    Auto,
    /// Plain maximum likelihood.
    None,
    /// A normal prior with this standard deviation about the columns' common slopes.
    Deviation(f64),
}

impl From<f64> for SlopePrior {
    fn from(deviation: f64) -> Self {
        Self::Deviation(deviation)
    }
}

impl Serialize for SlopePrior {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::None => serializer.serialize_str("none"),
            Self::Deviation(deviation) => serializer.serialize_f64(deviation),
        }
    }
}

impl<'de> Deserialize<'de> for SlopePrior {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (value.as_str(), value.as_f64()) {
            (Some("auto"), _) => Ok(Self::Auto),
            (Some("none"), _) => Ok(Self::None),
            (_, Some(deviation)) => Ok(Self::Deviation(deviation)),
            _ => Err(D::Error::custom(format!("expected a number, auto or none, not {value}"))),
        }
    }
}

impl SettingType for SlopePrior {
    fn kind() -> SettingKind {
        let words = SettingKind::Choice(vec!["auto".to_owned(), "none".to_owned()]);
        SettingKind::Either([SettingKind::Number, words].into())
    }

    fn numbers(&self) -> Vec<f64> {
        if let Self::Deviation(deviation) = self { vec![*deviation] } else { Vec::new() }
    }
}

/// τ. The mean slope of a real test is rarely above twice this.
const MEAN_DEVIATION: f64 = 2.0;

/// An item with fewer answers than this cannot show in which direction it is keyed, nor fix its intercept.
const FEW_ANSWERS: f64 = 30.0;

/// The prior deviation of such an item's intercept, about 0. It puts 95% of pass rates between 5% and 95%.
const INTERCEPT_DEVIATION: f64 = 1.5;

/// Minus the log density of the prior, up to a constant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Penalty {
    /// σ
    pub deviation: f64,
    /// sⱼ, or 0 for a continuous column, whose slopes have no prior.
    keys: Vec<f64>,
    /// The binary items whose intercepts have a prior too.
    rarely_answered: Vec<usize>,
}

impl Penalty {
    /// The penalty for `columns` with these loadings on their `first_component`.
    ///
    /// Items are keyed by those loadings, so that reversing one only reverses its slopes. Counts
    /// cannot be reversed, and an item with few answers is taken as it is coded.
    pub(super) fn new(
        deviation: f64,
        columns: &Columns,
        patterns: &Patterns,
        first_component: &[f64],
    ) -> Self {
        let has_few_answers: Vec<bool> =
            (0..columns.len()).map(|j| patterns.answers(j) < FEW_ANSWERS).collect();
        let is_as_coded = |j: usize| !columns[j].is_item() || has_few_answers[j];
        let discrete = || (0..columns.len()).filter(|&j| !columns[j].is_continuous());
        let direction: f64 =
            discrete().filter(|&j| is_as_coded(j)).map(|j| first_component[j]).sum();
        let mut keys = vec![0.0; columns.len()];
        for j in discrete() {
            let agreement = first_component[j].signum() * direction.signum();
            keys[j] = if is_as_coded(j) { 1.0 } else { agreement };
        }
        let rarely_answered = discrete()
            .filter(|&j| has_few_answers[j] && columns[j].coding.levels.len() == 2)
            .collect();
        Self { deviation, keys, rarely_answered }
    }

    /// Whether it suits a saved fit of so many `columns`.
    pub(super) fn is_valid(&self, columns: usize) -> bool {
        self.deviation > 0.0
            && self.keys.len() == columns
            && self.rarely_answered.iter().all(|&j| j < columns)
    }

    /// The columns whose slopes have the prior.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.keys.len()).filter(|&j| self.keys[j] != 0.0)
    }

    /// The posterior mean of μ is this times the sum of the keyed slopes.
    fn pooling(&self) -> f64 {
        (self.columns().count() as f64 + (self.deviation / MEAN_DEVIATION).powi(2)).recip()
    }

    fn slopes<'a>(&self, coefficients: &'a [f64]) -> MatRef<'a, f64> {
        let width = coefficients.len() / self.keys.len();
        MatRef::from_row_major_slice(coefficients, self.keys.len(), width).subcols(1, width - 1)
    }

    /// d × k: the slopes less their prior means sⱼμ, and 0 for a column without the prior.
    pub(super) fn residuals(&self, coefficients: &[f64]) -> Mat<f64> {
        let slopes = self.slopes(coefficients);
        let keys = MatRef::from_row_major_slice(&self.keys, 1, self.keys.len());
        let mean = linalg::product(keys, slopes) * self.pooling();
        Mat::from_fn(slopes.nrows(), slopes.ncols(), |j, a| {
            self.keys[j].abs() * slopes[(j, a)] - self.keys[j] * mean[(0, a)]
        })
    }

    /// `weight` times the penalty at `point`, which starts with the coefficients of a fit of `rank`.
    /// Adds its slope to `gradient`.
    ///
    /// A latent from a `sieve` has its parameters last. It could spread out to let the slopes
    /// shrink, so the penalty is that of the slopes on the standardised latent.
    pub(super) fn add(
        &self,
        point: &[f64],
        rank: usize,
        sieve: Option<&Sieve>,
        weight: f64,
        gradient: &mut [f64],
    ) -> f64 {
        let width = rank + 1;
        let coefficients = &point[..self.keys.len() * width];
        let pulls = self.residuals(coefficients) * (weight / self.deviation.powi(2));
        let half_products = linalg::product(self.slopes(coefficients).transpose(), pulls.as_ref());
        let half_products = half_products * 0.5;
        let covariance = match sieve {
            Some(sieve) => {
                let first_root = point.len() - sieve.count();
                let by_root = &mut gradient[first_root..];
                sieve.covariance(&point[first_root..], half_products.as_ref(), by_root)
            }
            None => Mat::identity(rank, rank),
        };
        let by_slope = linalg::product(pulls.as_ref(), covariance.as_ref());
        for (column, row) in gradient.chunks_mut(width).zip(by_slope.row_iter()) {
            column[1..].iter_mut().zip(row.iter()).for_each(|(entry, pull)| *entry += pull);
        }
        let mut cost: f64 =
            (0..rank).map(|a| linalg::inner(half_products.col(a), covariance.col(a))).sum();
        for &j in &self.rarely_answered {
            let pull = weight * coefficients[j * width] / INTERCEPT_DEVIATION.powi(2);
            cost += 0.5 * pull * coefficients[j * width];
            gradient[j * width] += pull;
        }
        cost
    }

    /// The prior precision of each coefficient of a fit of `rank`, given μ.
    pub(super) fn precisions(&self, rank: usize) -> Vec<f64> {
        let width = rank + 1;
        let mut precisions = vec![0.0; self.keys.len() * width];
        for j in self.columns() {
            precisions[j * width + 1..][..rank].fill(self.deviation.powi(-2));
        }
        for &j in &self.rarely_answered {
            precisions[j * width] = INTERCEPT_DEVIATION.powi(-2);
        }
        precisions
    }

    /// Adds the penalty's Hessian under a normal latent to the `information` on all parameters.
    pub(super) fn add_hessian(&self, rank: usize, information: &mut Mat<f64>) {
        for (r, precision) in self.precisions(rank).into_iter().enumerate() {
            information[(r, r)] += precision;
        }
        let width = rank + 1;
        let shared = self.pooling() / self.deviation.powi(2);
        for i in self.columns() {
            for j in self.columns() {
                for a in 1..width {
                    information[(i * width + a, j * width + a)] -=
                        shared * self.keys[i] * self.keys[j];
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    fn example() -> (Penalty, Vec<f64>) {
        let keys = vec![1.0, -1.0, 0.0, 1.0];
        let coefficients = (0..12).map(|r| f64::from(r).sin() * 2.0).collect();
        (Penalty { deviation: 0.7, keys, rarely_answered: vec![1] }, coefficients)
    }

    #[test]
    fn the_gradient_matches_finite_differences_under_each_latent() {
        let (penalty, coefficients) = example();
        let sieve = Sieve::for_rows(100, 2);
        for sieve in [None, Some(&sieve)] {
            let roots = (0..sieve.map_or(0, Sieve::count)).map(|m| 0.2 + (m as f64).cos().abs());
            let point: Vec<f64> = coefficients.iter().copied().chain(roots).collect();
            let error = gradient_error(&point, &mut |point, gradient| {
                gradient.fill(0.0);
                penalty.add(point, 2, sieve, 0.3, gradient)
            });
            assert!(error < 1e-7, "{error}");
        }
    }

    #[test]
    fn the_hessian_times_the_point_is_the_gradient() {
        let (penalty, point) = example();
        let mut gradient = vec![0.0; 12];
        penalty.add(&point, 2, None, 1.0, &mut gradient);
        let mut hessian = Mat::zeros(12, 12);
        penalty.add_hessian(2, &mut hessian);
        for (row, slope) in hessian.row_iter().zip(gradient) {
            let product: f64 = row.iter().zip(&point).map(|(entry, x)| entry * x).sum();
            assert!((product - slope).abs() < 1e-12);
        }
    }
}
