//! A weak prior on the slopes of items and counts, as a penalty in the objective.
//!
//! Column j has slopes sⱼvⱼ ~ N(μ, σ²I) about a common mean μ ~ N(0, τ²I), where sⱼ = ±1 is the
//! direction in which the column is keyed. As σ shrinks the model tends to Rasch's, whose scores are
//! sum scores, so a fit with too little data falls back on those. The penalty does not grow with the
//! rows, so it fades as n grows. It is invariant to rotations of the latent.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::latent::Sieve;
use super::parameters::ParameterLayout;
use super::patterns::Patterns;
use crate::numerics::linalg;

/// The deviation τ of the common mean. The mean slope of a real test is rarely above twice this.
const MEAN_DEVIATION: f64 = 2.0;

/// An item with fewer answers than this cannot show in which direction it is keyed, nor fix its intercept.
const FEW_ANSWERS: f64 = 30.0;

/// The prior deviation of such an item's intercept, about 0. It puts 95% of pass rates between 5% and 95%.
const INTERCEPT_DEVIATION: f64 = 1.5;

/// Minus the log density of the prior, up to a constant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SlopePenalty {
    /// The prior deviation σ.
    pub deviation: f64,
    /// The signs sⱼ, or 0 for a continuous column, whose slopes have no prior.
    #[serde(rename = "keys")]
    signs: Vec<f64>,
    /// The binary items whose intercepts have a prior too.
    rarely_answered: Vec<usize>,
}

impl SlopePenalty {
    /// The penalty with σ = `deviation`, for `columns` that have these loadings on the data's
    /// `first_component`.
    ///
    /// Counts, and items with fewer than [`FEW_ANSWERS`] answers, have sⱼ = 1. Any other item has sⱼ = ±1
    /// as its loading agrees in sign with the sum of their loadings, so that reversing the item only
    /// reverses its slopes. Binary items with few answers also get a prior on their intercepts.
    pub(super) fn new(
        deviation: f64,
        columns: &Columns,
        patterns: &Patterns,
        first_component: &[f64],
    ) -> Self {
        let answers = |j: usize| (patterns.rows as f64 * patterns.observed_proportion(j)).round();
        let has_few_answers: Vec<bool> =
            (0..columns.len()).map(|j| answers(j) < FEW_ANSWERS).collect();
        let keeps_coding = |j: usize| !columns[j].is_item() || has_few_answers[j];
        let discrete = || (0..columns.len()).filter(|&j| !columns[j].is_continuous());
        let direction: f64 =
            discrete().filter(|&j| keeps_coding(j)).map(|j| first_component[j]).sum();
        let mut signs = vec![0.0; columns.len()];
        for j in discrete() {
            let agreement = first_component[j].signum() * direction.signum();
            signs[j] = if keeps_coding(j) { 1.0 } else { agreement };
        }
        let is_binary = |j: usize| columns[j].coding.levels.len() == 2;
        let rarely_answered = discrete().filter(|&j| has_few_answers[j] && is_binary(j)).collect();
        Self { deviation, signs, rarely_answered }
    }

    /// Whether a loaded penalty suits a fit of so many `columns`.
    pub(super) fn is_valid(&self, columns: usize) -> bool {
        self.deviation > 0.0
            && self.signs.len() == columns
            && self.rarely_answered.iter().all(|&j| j < columns)
    }

    /// The columns whose slopes have the prior.
    pub(super) fn penalised_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.signs.len()).filter(|&j| self.signs[j] != 0.0)
    }

    /// 1 / (m + σ²/τ²) for m penalised columns. The posterior mean of μ is this factor times Σⱼ sⱼvⱼ.
    fn pooling_factor(&self) -> f64 {
        (self.penalised_columns().count() as f64 + (self.deviation / MEAN_DEVIATION).powi(2))
            .recip()
    }

    /// The d × k `slopes` less their prior means sⱼμ, with 0 for a column that has no prior.
    pub(super) fn residuals(&self, slopes: MatRef<'_, f64>) -> Mat<f64> {
        let signs = MatRef::from_row_major_slice(&self.signs, 1, self.signs.len());
        let mean = linalg::product(signs, slopes) * self.pooling_factor();
        Mat::from_fn(slopes.nrows(), slopes.ncols(), |j, a| {
            self.signs[j].abs() * slopes[(j, a)] - self.signs[j] * mean[(0, a)]
        })
    }

    /// `weight` times the penalty at `point`. Adds its gradient to `gradient`.
    ///
    /// The penalty is tr(FC) with F = VᵀE / (2σ²), for the slopes V and their [residuals](Self::residuals)
    /// E, plus the normal priors on the intercepts of rarely answered items. C is the covariance of the
    /// latent: that of the Gaussian mixture if `sieve` is given, and otherwise I. Without C a mixture could
    /// spread out to let the slopes shrink.
    pub(super) fn evaluate(
        &self,
        layout: ParameterLayout,
        point: &[f64],
        sieve: Option<&Sieve>,
        weight: f64,
        gradient: &mut [f64],
    ) -> f64 {
        let slopes = layout.slopes(point);
        let scaled_residuals = self.residuals(slopes) * (weight / self.deviation.powi(2));
        let form = linalg::product(slopes.transpose(), scaled_residuals.as_ref()) * 0.5;
        let covariance = match sieve {
            Some(sieve) => {
                let by_root = &mut gradient[layout.latent_start()..];
                sieve.covariance(layout.latent(point), form.as_ref(), by_root)
            }
            None => Mat::identity(layout.rank, layout.rank),
        };
        let mut by_slope = layout.slopes_mut(gradient);
        by_slope += linalg::product(scaled_residuals.as_ref(), covariance.as_ref());
        let mut penalty: f64 =
            (0..layout.rank).map(|a| linalg::column_dot(form.col(a), covariance.col(a))).sum();
        for &j in &self.rarely_answered {
            let r = layout.intercept_index(j);
            let derivative = weight * point[r] / INTERCEPT_DEVIATION.powi(2);
            penalty += 0.5 * derivative * point[r];
            gradient[r] += derivative;
        }
        penalty
    }

    /// The prior precision of each coefficient, given μ.
    pub(super) fn precisions(&self, layout: ParameterLayout) -> Vec<f64> {
        let mut precisions = vec![0.0; layout.coefficient_count()];
        for j in self.penalised_columns() {
            precisions[layout.slope_indices(j)].fill(self.deviation.powi(-2));
        }
        for &j in &self.rarely_answered {
            precisions[layout.intercept_index(j)] = INTERCEPT_DEVIATION.powi(-2);
        }
        precisions
    }

    /// Adds the penalty's Hessian under a normal latent to the `information` on all parameters.
    pub(super) fn add_hessian(&self, layout: ParameterLayout, information: &mut Mat<f64>) {
        for (r, precision) in self.precisions(layout).into_iter().enumerate() {
            information[(r, r)] += precision;
        }
        let shared = self.pooling_factor() / self.deviation.powi(2);
        for i in self.penalised_columns() {
            for j in self.penalised_columns() {
                for entry in layout.slope_indices(i).zip(layout.slope_indices(j)) {
                    information[entry] -= shared * self.signs[i] * self.signs[j];
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    const LAYOUT: ParameterLayout = ParameterLayout { columns: 4, rank: 2, auxiliary_count: 0 };

    fn example() -> (SlopePenalty, Vec<f64>) {
        let signs = vec![1.0, -1.0, 0.0, 1.0];
        let coefficients = (0..12).map(|r| f64::from(r).sin() * 2.0).collect();
        (SlopePenalty { deviation: 0.7, signs, rarely_answered: vec![1] }, coefficients)
    }

    #[test]
    fn the_gradient_matches_finite_differences_under_each_latent() {
        let (penalty, coefficients) = example();
        let sieve = Sieve::for_rows(100, 2);
        for sieve in [None, Some(&sieve)] {
            let count = sieve.map_or(0, |sieve| sieve.normal_roots().len());
            let roots = (0..count).map(|m| 0.2 + (m as f64).cos().abs());
            let point: Vec<f64> = coefficients.iter().copied().chain(roots).collect();
            let error = gradient_error(&point, &mut |point, gradient| {
                gradient.fill(0.0);
                penalty.evaluate(LAYOUT, point, sieve, 0.3, gradient)
            });
            assert!(error < 1e-7, "{error}");
        }
    }

    #[test]
    fn the_hessian_times_the_point_is_the_gradient() {
        let (penalty, point) = example();
        let mut gradient = vec![0.0; 12];
        penalty.evaluate(LAYOUT, &point, None, 1.0, &mut gradient);
        let mut hessian = Mat::zeros(12, 12);
        penalty.add_hessian(LAYOUT, &mut hessian);
        for (row, derivative) in hessian.row_iter().zip(gradient) {
            let product: f64 = row.iter().zip(&point).map(|(entry, x)| entry * x).sum();
            assert!((product - derivative).abs() < 1e-12);
        }
    }
}
