//! The predictor plus a scale mixture of centred Gaussians.
//!
//! The auxiliary parameters are a root for each component's variance, as in the Gaussian family, and then
//! the log odds of each later component to the first.
//!
//! Auxiliary parameters are those beside the parameters of the linear predictor x. Component c has the
//! weight p_c and the variance σ_c² = floor + root_c².

use std::f64::consts::TAU;

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::cell::{CellAtNodes, CellLikelihood, DIFFERENCE_STEP};
use super::description::{Coding, Description, Margin};
use super::gaussian::Gaussian;
use super::laplace::{MIN_EXPONENT, pseudo_huber};
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// Log odds are capped here, so that their exponentials have a finite sum.
const MAX_LOG_ODDS: f64 = 100.0;

/// Each component starts this many times as wide as the one before, and this many times less likely.
const START_WIDTH_RATIO: f64 = 3.0;
const START_WEIGHT_RATIO: f64 = 4.0;

/// The surrogate loss turns linear at this many typical deviations of the noise.
const SURROGATE_TRANSITION: f64 = 1.5;

pub(super) const DESCRIPTION: Description = Description {
    auxiliary_count: |_, components| 2 * components - 1,
    likelihood: |coding, auxiliary| match auxiliary.len() % 2 {
        1 => Some(Box::new(ScaleMixture::new(coding, auxiliary))),
        _ => None,
    },
    start,
    ..Description::ROBUST
};

/// Writes starting values to `auxiliary`, and returns the column's mean as the starting intercept. The
/// first component has half the residual variance. Each later one is [`START_WIDTH_RATIO`] times as wide
/// as the one before, and [`START_WEIGHT_RATIO`] times less likely.
fn start(margin: &Margin<'_>, auxiliary: &mut [f64]) -> f64 {
    let (roots, log_odds) = auxiliary.split_at_mut(auxiliary.len().div_ceil(2));
    for (root, c) in roots.iter_mut().zip(0..) {
        *root = (0.5 * margin.residual_variance).sqrt() * START_WIDTH_RATIO.powi(c);
    }
    for (log_odds, c) in log_odds.iter_mut().zip(1..) {
        *log_odds = -f64::from(c) * START_WEIGHT_RATIO.ln();
    }
    margin.mean
}

/// The components of the noise, each with its weight.
pub(crate) struct ScaleMixture(Vec<(f64, Gaussian)>);

impl ScaleMixture {
    /// Builds the mixture from its `auxiliary` parameters. The variance floor is that of the `coding`,
    /// raised for rounded values to resolution²/(2π).
    pub(crate) fn new(coding: &Coding, auxiliary: &[f64]) -> Self {
        // At this variance, no rounded value has a probability above 1.
        let floor = coding.variance_floor.max(coding.resolution.powi(2) / TAU);
        let (roots, log_odds) = auxiliary.split_at(auxiliary.len().div_ceil(2));
        let mut odds = vec![1.0];
        odds.extend(log_odds.iter().map(|log| log.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS).exp()));
        let total: f64 = odds.iter().sum();
        let weights = odds.iter().map(|odds| odds / total);
        Self(weights.zip(roots.iter().map(|&root| Gaussian::new(floor, root))).collect())
    }

    /// Each component's weight and variance.
    pub(crate) fn components(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().map(|(weight, noise)| (*weight, noise.variance))
    }

    /// The weighted mean of a function of the components' variances.
    fn mean(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.components().map(|(weight, variance)| weight * function(variance)).sum()
    }
}

impl CellLikelihood for ScaleMixture {
    fn auxiliary_per_cell(&self) -> usize {
        2 * self.0.len() - 1
    }

    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>) {
        add_losses(&self.0, y, nodes);
    }

    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives {
        let precision = self.mean(|variance| variance.sqrt().recip()).powi(2);
        pseudo_huber(x - y, precision, SURROGATE_TRANSITION / precision.sqrt())
    }

    fn difference_step(&self) -> f64 {
        self.0.iter().map(|(_, noise)| noise.difference_step()).fold(DIFFERENCE_STEP, f64::min)
    }

    fn noise_deviation(&self, _: f64) -> f64 {
        self.mean(|variance| variance).sqrt()
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let mut remainder: f64 = rng.random();
        for (weight, noise) in &self.0 {
            remainder -= weight;
            if remainder < 0.0 {
                return noise.draw(x, rng);
            }
        }
        self.0[0].1.draw(x, rng)
    }
}

/// At each quadrature node, adds −ln Σ p_c N(y; x, σ_c²) to the loss. Replaces the predictor x by the
/// derivative of that term in x, and writes its derivatives in the roots and the log odds.
#[pulp::with_simd(add_losses = simd::arch())]
#[inline(always)]
fn add_losses_with<S: Simd>(_: S, components: &[(f64, Gaussian)], y: f64, nodes: CellAtNodes<'_>) {
    let CellAtNodes { predictors, losses, auxiliary_derivatives, .. } = nodes;
    let size = predictors.len();
    let (by_root, by_log_odds) = auxiliary_derivatives.split_at_mut(components.len() * size);
    let residuals: Vec<f64> = predictors.iter().map(|x| x - y).collect();

    // `by_root` first holds each component's density. These are divided by the exponential of the
    // widest component, so that their sum never underflows.
    let min_precision =
        components.iter().map(|(_, noise)| noise.variance).fold(0.0, f64::max).recip();
    let mut totals = vec![0.0; size];
    for ((weight, noise), densities) in components.iter().zip(by_root.chunks_mut(size)) {
        let height = weight / (TAU * noise.variance).sqrt();
        let decay = 0.5 * (min_precision - noise.variance.recip());
        for ((density, total), r) in densities.iter_mut().zip(&mut totals).zip(&residuals) {
            *density = height * simd::exp::<S>((decay * r * r).max(MIN_EXPONENT));
            *total += *density;
        }
    }
    for ((loss, total), r) in losses.iter_mut().zip(&mut totals).zip(&residuals) {
        *loss += 0.5 * min_precision * r * r - simd::ln::<S>(*total);
        *total = total.recip();
    }

    // The densities become posterior probabilities of the components, and those give the derivatives.
    predictors.fill(0.0);
    for (c, posteriors) in by_root.chunks_mut(size).enumerate() {
        let (weight, noise) = components[c];
        for (posterior, inverse_total) in posteriors.iter_mut().zip(&totals) {
            *posterior *= inverse_total;
        }
        if c > 0 {
            for (derivative, posterior) in
                by_log_odds[(c - 1) * size..].iter_mut().zip(&*posteriors)
            {
                *derivative = weight - posterior;
            }
        }
        let precision = noise.variance.recip();
        for ((posterior, by_x), r) in posteriors.iter_mut().zip(&mut *predictors).zip(&residuals) {
            *by_x += *posterior * precision * r;
            *posterior *= noise.root * precision * (1.0 - precision * r * r);
        }
    }
}
