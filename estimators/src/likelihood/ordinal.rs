//! The graded response model for levels 0, 1, …: logit P(y > c) = x − θ_c, with cut points 0 = θ₀ < θ₁ < ….
//!
//! The auxiliary parameters are the cut points after the first, so two levels give a Bernoulli cell.
//! Between cut points a and b, P = σ(x − a) σ(b − x) (1 − eᵃ⁻ᵇ), which cancels nothing and takes one exponential.
//!
//! Here x is the linear predictor, σ is the logistic function, and a loss is −ln P.

use std::ops::Range;

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::approximation::{CellConstants, CellTerms, ColumnKernels, ConvexCell, FixedTerms};
use super::cell::{CellAtNodes, CellLikelihood, DIFFERENCE_STEP, Moments};
use super::description::{Description, Margin};
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// Logits are capped here, so that a product of `MAX_FACTORS` probabilities does not underflow.
const MAX_LOGIT: f64 = 70.0;

/// The deviation of the normal distribution that is nearest to the logistic one, as mirt takes it.
const LOGISTIC_DEVIATION: f64 = 1.702;

pub(super) const DESCRIPTION: Description = Description {
    is_categorical: true,
    auxiliary_count: |coding, _| coding.levels.len().saturating_sub(2),
    likelihood: |coding, cuts| match GradedResponse::new(cuts) {
        Some(model) if cuts.len() + 2 == coding.levels.len() => Some(Box::new(model)),
        _ => None,
    },
    start,
    ..Description::DEFAULT
};

/// Writes the cut points to `cuts`, and returns the intercept. Together they nearly reproduce the
/// column's cumulative proportions.
fn start(margin: &Margin<'_>, cuts: &mut [f64]) -> f64 {
    let threshold = |level: usize| {
        let above = (margin.proportion_above)(level as f64);
        (above / (1.0 - above)).ln() * margin.logit_attenuation()
    };
    let intercept = threshold(0);
    for (c, cut) in cuts.iter_mut().enumerate() {
        *cut = intercept - threshold(c + 1);
    }
    intercept
}

pub(crate) struct GradedResponse {
    cuts: Vec<f64>,
    levels: Vec<Level>,
}

/// The constants of the level between cut points a and b, either of which may be infinite.
///
/// With e = exp(`middle` − x), σ(x − a) = 1/(1 + e `low`) and σ(b − x) = e `high`/(`has_upper_cut` + e `high`).
#[derive(Clone, Copy)]
struct Level {
    middle: f64,
    low: f64,
    high: f64,
    /// 0 for the highest level, and 1 for any other.
    has_upper_cut: f64,
    /// 1 − eᵃ⁻ᵇ, and the derivative of its logarithm in b.
    width_factor: f64,
    log_width_derivative: f64,
}

/// The probabilities that go with one level at one predictor.
struct LevelProbabilities {
    /// σ(x − a) σ(b − x), which is the probability of the level before its `width_factor`.
    within: f64,
    /// The probabilities of a lower level and of a higher one.
    below: f64,
    above: f64,
}

impl Level {
    /// The lowest level, which lies below the cut point 0.
    const LOWEST: Self = Self {
        middle: 0.0,
        low: 0.0,
        high: 1.0,
        has_upper_cut: 1.0,
        width_factor: 1.0,
        log_width_derivative: 0.0,
    };

    /// The level between two finite cut points.
    fn between(lower_cut: f64, upper_cut: f64) -> Self {
        let width = upper_cut - lower_cut;
        let high = (0.5 * width).min(MAX_LOGIT).exp();
        Self {
            middle: lower_cut + 0.5 * width,
            low: high.recip(),
            high,
            has_upper_cut: 1.0,
            width_factor: -(-width).exp_m1(),
            log_width_derivative: width.exp_m1().recip(),
        }
    }

    /// Returns `middle` − `x`, clamped to ±[`MAX_LOGIT`].
    #[inline(always)]
    fn exponent(&self, x: f64) -> f64 {
        (self.middle - x).clamp(-MAX_LOGIT, MAX_LOGIT)
    }

    /// Returns σ(x − a) σ(b − x) and the probabilities of a lower and of a higher level, given
    /// `e` = exp(`middle` − x).
    #[inline(always)]
    fn probabilities(&self, e: f64) -> LevelProbabilities {
        let low = e * self.low;
        let high = e * self.high;
        let inverse = 1.0 / ((1.0 + low) * (self.has_upper_cut + high));
        LevelProbabilities {
            within: high * inverse,
            below: low * (self.has_upper_cut + high) * inverse,
            above: self.has_upper_cut * (1.0 + low) * inverse,
        }
    }
}

impl GradedResponse {
    /// The model with these cut points after the first, or `None` unless they increase from 0.
    pub(crate) fn new(later_cuts: &[f64]) -> Option<Self> {
        let cuts = [&[0.0], later_cuts].concat();
        let mut levels = vec![Level::LOWEST];
        levels.extend(cuts.windows(2).map(|pair| Level::between(pair[0], pair[1])));
        let last_cut = cuts[later_cuts.len()];
        levels.push(Level { middle: last_cut, low: 1.0, has_upper_cut: 0.0, ..Level::LOWEST });
        cuts.is_sorted_by(|a, b| a < b).then_some(Self { cuts, levels })
    }

    /// P(y = `level`) at the predictor `x`.
    pub(crate) fn probability(&self, level: usize, x: f64) -> f64 {
        let level = &self.levels[level];
        level.width_factor * level.probabilities(level.exponent(x).exp()).within
    }

    /// P(y > c) at the predictor `x`, for each level c but the highest.
    pub(crate) fn probabilities_above(&self, x: f64) -> impl Iterator<Item = f64> {
        self.cuts.iter().map(move |cut| 1.0 / (1.0 + (cut - x).exp()))
    }
}

impl CellLikelihood for GradedResponse {
    /// Two even for three levels, since `evaluate` always writes both derivatives.
    fn auxiliary_per_cell(&self) -> usize {
        if self.cuts.len() > 1 { 2 } else { 0 }
    }

    fn auxiliary_range(&self, y: f64) -> Range<usize> {
        (y as usize).saturating_sub(2)..(y as usize).min(self.cuts.len() - 1)
    }

    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>) {
        let level = self.levels[y as usize];
        let CellAtNodes { predictors, products, auxiliary_derivatives, .. } = nodes;
        if self.cuts.len() == 1 {
            return multiply_binary(level, predictors, products);
        }
        let (first, second) = auxiliary_derivatives.split_at_mut(predictors.len());
        if y < 2.0 {
            // The first cut point is fixed at 0, so the only parameter of level 1 is its upper one.
            multiply_graded(level, predictors, products, second, first);
        } else {
            multiply_graded(level, predictors, products, first, second);
        }
    }

    fn uses_products(&self) -> bool {
        true
    }

    /// The loss without its term −ln(1 − eᵃ⁻ᵇ), which does not depend on x.
    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives {
        let level = &self.levels[y as usize];
        let LevelProbabilities { within, below, above } =
            level.probabilities(level.exponent(x).exp());
        // Beyond the cap on logits the loss continues in a straight line.
        let beyond_cap = ((x - level.middle).abs() - MAX_LOGIT).max(0.0);
        Derivatives {
            loss: beyond_cap * (above - below).abs() - within.ln(),
            slope: above - below,
            curvature: below * (1.0 - below) + above * (1.0 - above),
        }
    }

    fn kernels(&self) -> Option<&dyn ColumnKernels> {
        Some(self)
    }

    fn difference_step(&self) -> f64 {
        DIFFERENCE_STEP * self.cuts.windows(2).map(|pair| pair[1] - pair[0]).fold(1.0, f64::min)
    }

    fn apply_inverse_link(&self, predictors: &mut [f64], levels: &[f64]) {
        let mut means = vec![levels[0]; predictors.len()];
        for (&cut, pair) in self.cuts.iter().zip(levels.windows(2)) {
            add_logistic(predictors, cut, pair[1] - pair[0], &mut means);
        }
        predictors.copy_from_slice(&means);
    }

    fn transformed_moments(&self, x: f64, _: f64) -> Moments {
        let mut mean = 0.0;
        let mut mean_square = 0.0;
        for (c, above) in self.probabilities_above(x).enumerate() {
            mean += above;
            mean_square += (2 * c + 1) as f64 * above;
        }
        Moments { mean, variance: mean_square - mean * mean }
    }

    fn noise_deviation(&self, _: f64) -> f64 {
        LOGISTIC_DEVIATION
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let uniform: f64 = rng.random();
        self.probabilities_above(x).filter(|&above| uniform < above).count() as f64
    }
}

/// The loss is ln(1 + eᵃ⁻ˣ) + ln(1 + eˣ⁻ᵇ) − ln(1 − eᵃ⁻ᵇ), and a cell's auxiliary parameters are a and b.
impl ConvexCell for GradedResponse {
    #[inline(always)]
    fn constants(&self, y: f64) -> CellConstants {
        let level = &self.levels[y as usize];
        [level.middle, level.low, level.high, level.has_upper_cut]
    }

    #[inline(always)]
    fn terms<S: Simd>(&self, constants: CellConstants, x: f64, _: f64) -> CellTerms {
        let [middle, low, high, has_upper_cut] = constants;
        let level = Level { middle, low, high, has_upper_cut, ..Level::LOWEST };
        let exponent = level.exponent(x);
        let LevelProbabilities { within, below, above } =
            level.probabilities(simd::exp::<S>(exponent));
        let lower_curvature = below * (1.0 - below);
        let upper_curvature = above * (1.0 - above);
        let by_lower = Derivatives {
            loss: below,
            slope: -lower_curvature,
            curvature: lower_curvature * (1.0 - 2.0 * below),
        };
        let by_upper = Derivatives {
            loss: -above,
            slope: -upper_curvature,
            curvature: -upper_curvature * (1.0 - 2.0 * above),
        };
        // Beyond the cap on logits the loss continues in a straight line.
        let beyond_cap = x - middle + exponent;
        let cell = Derivatives {
            loss: beyond_cap * (above - below) - simd::ln::<S>(within),
            slope: above - below,
            curvature: lower_curvature + upper_curvature,
        };
        let third = -by_lower.curvature - by_upper.curvature;
        CellTerms { cell, third, by_auxiliary: [by_lower, by_upper] }
    }

    fn fixed_terms(&self, y: f64) -> FixedTerms {
        let index = y as usize;
        let level = &self.levels[index];
        FixedTerms {
            loss: -level.width_factor.ln(),
            by_auxiliary: [level.log_width_derivative, -level.log_width_derivative],
            // The first cut point is fixed at 0, and the highest level has no upper one.
            indices: [
                index.checked_sub(2),
                index.checked_sub(1).filter(|_| index < self.cuts.len()),
            ],
        }
    }
}

/// For a column with two levels, multiplies each quadrature node's entry of `products` by the
/// probability P of `level`, and replaces its predictor x by the derivative of −ln P in x.
#[pulp::with_simd(multiply_binary = simd::arch())]
#[inline(always)]
fn multiply_binary_with<S: Simd>(_: S, level: Level, predictors: &mut [f64], products: &mut [f64]) {
    for (x, product) in predictors.iter_mut().zip(products) {
        let probability = level.probabilities(simd::exp::<S>(level.exponent(*x)));
        *x = probability.above - probability.below;
        *product *= probability.within;
    }
}

/// Does what [`multiply_binary`] does for a column with more levels. It also writes the derivatives of
/// −ln P in the level's lower and upper cut points.
#[pulp::with_simd(multiply_graded = simd::arch())]
#[inline(always)]
fn multiply_graded_with<S: Simd>(
    _: S,
    level: Level,
    predictors: &mut [f64],
    products: &mut [f64],
    by_lower_cut: &mut [f64],
    by_upper_cut: &mut [f64],
) {
    let cells = predictors.iter_mut().zip(products);
    for (((x, product), by_lower), by_upper) in cells.zip(by_lower_cut).zip(by_upper_cut) {
        let probability = level.probabilities(simd::exp::<S>(level.exponent(*x)));
        *x = probability.above - probability.below;
        *product = *product * level.width_factor * probability.within;
        *by_lower = probability.below + level.log_width_derivative;
        *by_upper = -probability.above - level.log_width_derivative;
    }
}

/// Adds `height` × σ(x − `cut`) to the sum that goes with each predictor x.
#[pulp::with_simd(add_logistic = simd::arch())]
#[inline(always)]
fn add_logistic_with<S: Simd>(_: S, predictors: &[f64], cut: f64, height: f64, sums: &mut [f64]) {
    for (sum, x) in sums.iter_mut().zip(predictors) {
        *sum += height / (1.0 + simd::exp::<S>(cut - x));
    }
}
