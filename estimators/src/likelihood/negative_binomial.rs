//! The negative binomial family: counts of mean μ = eˣ and variance μ + φμ², with √φ as the auxiliary parameter.
//!
//! Less the loss of the saturated Poisson model, the loss of a cell is
//! (y + 1/φ) ln(1 + φμ) − y ln(μ/y) − y − Σᵢ ln(1 + iφ), with the sum over i < y.
//!
//! A loss is a negative log-likelihood. The auxiliary parameter `root` = √φ is the only one beside those
//! of the linear predictor x.

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::approximation::{
    CellConstants, CellTerms, ColumnKernels, ConvexCell, FixedTerms, NO_DEPENDENCE,
};
use super::cell::{CellAtNodes, CellLikelihood, Moments};
use super::description::{Coding, Description};
use super::exponential::{
    ExponentialFamily, ExponentialLikelihood, bounded_count, bounded_count_moments,
};
use super::poisson::{MAX_LOG_MEAN, Poisson};
use crate::core::Domain;
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// The dispersion starts within these bounds. At 0 its root would be a stationary point.
const MIN_START_DISPERSION: f64 = 0.1;
const MAX_START_DISPERSION: f64 = 2.0;

/// This many terms of Σᵢ ln(1 + iφ) are summed directly, and the rest by the Euler-Maclaurin formula.
const DIRECT_TERMS: f64 = 16.0;

/// Below this t, ln(1 + t)/t is taken from its Taylor series.
const SERIES_RADIUS: f64 = 0.01;

pub(super) const DESCRIPTION: Description = Description {
    domain: Domain::Counts,
    is_log_linear: true,
    likelihood: |_, auxiliary| match *auxiliary {
        [root] => Some(Box::new(NegativeBinomial::new(root))),
        _ => None,
    },
    omitted_log_likelihood: |y| Poisson.saturated(y),
    start: |margin, auxiliary| {
        let excess = margin.residual_variance - margin.mean.recip();
        auxiliary.fill(excess.clamp(MIN_START_DISPERSION, MAX_START_DISPERSION).sqrt());
        margin.log_linear_intercept()
    },
    prediction_loss: deviance,
    ..Description::DEFAULT
};

/// The unit deviance of `y` at `mean`, under the dispersion that matches the column's mean and variance.
fn deviance(coding: &Coding, y: f64, mean: f64) -> f64 {
    let family =
        NegativeBinomial::new((coding.variance - coding.mean).max(0.0).sqrt() / coding.mean);
    let loss = |mean: f64| family.surrogate_loss(y, mean.max(f64::MIN_POSITIVE).ln()).loss;
    2.0 * (loss(mean) - loss(y))
}

#[derive(Clone, Copy)]
struct NegativeBinomial {
    root: f64,
    dispersion: f64,
}

/// ln(1 + t)/t and its derivative, given `log` = ln(1 + t) and `inverse` = 1/(1 + t).
#[inline(always)]
fn log1p_ratio(t: f64, log: f64, inverse: f64) -> (f64, f64) {
    let mut series = 0.0;
    let mut minus_derivative = 0.0;
    for power in (1..9).rev() {
        minus_derivative = f64::from(power) / f64::from(power + 1) - t * minus_derivative;
        series = 1.0 / f64::from(power) - t * series;
    }
    let over_t = 1.0 / t;
    if t < SERIES_RADIUS {
        (series, -minus_derivative)
    } else {
        (log * over_t, (inverse - log * over_t) * over_t)
    }
}

impl NegativeBinomial {
    fn new(root: f64) -> Self {
        Self { root, dispersion: root * root }
    }

    /// Σᵢ ln(1 + iφ) over i < `y`, which is the log of a scaled rising factorial, and its derivative in φ.
    fn log_rising_factorial(&self, y: f64) -> (f64, f64) {
        let mut product = 1.0;
        let mut derivative = 0.0;
        for i in (1..y.min(DIRECT_TERMS) as u32).map(f64::from) {
            product *= 1.0 + i * self.dispersion;
            derivative += i / (1.0 + i * self.dispersion);
        }
        if y <= DIRECT_TERMS {
            return (product.ln(), derivative);
        }
        let (lower, lower_derivative) = self.euler_maclaurin(DIRECT_TERMS);
        let (upper, upper_derivative) = self.euler_maclaurin(y);
        (product.ln() + upper - lower, derivative + upper_derivative - lower_derivative)
    }

    /// The Euler-Maclaurin approximation to Σᵢ ln(1 + iφ) over i < `end`, up to a constant, and its derivative in φ.
    fn euler_maclaurin(&self, end: f64) -> (f64, f64) {
        let t = end * self.dispersion;
        let log = t.ln_1p();
        let inverse = 1.0 / (1.0 + t);
        let (ratio, ratio_derivative) = log1p_ratio(t, log, inverse);
        let a = self.dispersion * inverse;
        let correction = a / 12.0 - a.powi(3) / 360.0 + a.powi(5) / 1260.0;
        let correction_derivative =
            (1.0 / 12.0 - a * a / 120.0 + a.powi(4) / 252.0) * inverse * inverse;
        (
            end * (ratio - 1.0 + log) - 0.5 * log + correction,
            end * end * (ratio_derivative + inverse) - 0.5 * end * inverse + correction_derivative,
        )
    }

    /// Returns (y + 1/φ) ln(1 + φμ) − y ln(μ/y) − y with its first two derivatives in `x`, and then its
    /// derivative in φ. These are the terms of the loss other than the sum over i. `log_y` is ln max(y,
    /// 1).
    #[inline(always)]
    fn predictor_terms<S: Simd>(&self, y: f64, log_y: f64, x: f64) -> (Derivatives, f64) {
        let x = if x < MAX_LOG_MEAN { x } else { MAX_LOG_MEAN };
        let mean = simd::exp::<S>(x);
        let t = self.dispersion * mean;
        let inverse = 1.0 / (1.0 + t);
        let (ratio, ratio_derivative) = log1p_ratio(t, simd::ln::<S>(1.0 + t), inverse);
        let cell = Derivatives {
            loss: (y * t + mean) * ratio - y * (x - log_y + 1.0),
            slope: (mean - y) * inverse,
            curvature: mean * (1.0 + self.dispersion * y) * inverse * inverse,
        };
        (cell, mean * (y * inverse + mean * ratio_derivative))
    }
}

impl CellLikelihood for NegativeBinomial {
    fn auxiliary_per_cell(&self) -> usize {
        1
    }

    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>) {
        add_losses(*self, y, nodes);
    }

    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives {
        self.predictor_terms::<pulp::Scalar>(y, y.max(1.0).ln(), x).0
    }

    fn kernels(&self) -> Option<&dyn ColumnKernels> {
        Some(self)
    }

    fn initial_predictor(&self, y: f64) -> Option<f64> {
        Some((y + 0.5).ln())
    }

    fn apply_inverse_link(&self, predictors: &mut [f64], levels: &[f64]) {
        ExponentialLikelihood(Poisson).apply_inverse_link(predictors, levels);
    }

    fn transformed(&self, y: f64, column_mean: f64) -> f64 {
        bounded_count(y, column_mean)
    }

    fn transformed_moments(&self, x: f64, column_mean: f64) -> Moments {
        bounded_count_moments(column_mean, |argument| {
            let log_poisson_mgf = Poisson.mean(x) * argument.exp_m1();
            let t = self.dispersion * -log_poisson_mgf;
            (log_poisson_mgf * log1p_ratio(t, t.ln_1p(), 0.0).0).exp()
        })
    }

    /// The log-scale deviation of a log-normal variable with the same mean and variance.
    fn noise_deviation(&self, column_mean: f64) -> f64 {
        (column_mean.recip() + self.dispersion).ln_1p().sqrt()
    }

    /// Draws from the gamma mixture of Poisson distributions.
    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let factor: f64 = match rand_distr::Gamma::new(self.dispersion.recip(), self.dispersion) {
            Ok(gamma) if self.dispersion > f64::EPSILON => rng.sample(gamma),
            _ => 1.0,
        };
        Poisson.draw(x + factor.ln(), rng)
    }
}

impl ConvexCell for NegativeBinomial {
    #[inline(always)]
    fn terms<S: Simd>(&self, [y, ..]: CellConstants, x: f64, _: f64) -> CellTerms {
        // With 1 in place of ln y, the loss has no term in y alone.
        let (cell, by_dispersion) = self.predictor_terms::<S>(y, 1.0, x);
        let mean = simd::exp::<S>(if x < MAX_LOG_MEAN { x } else { MAX_LOG_MEAN });
        let inverse = 1.0 / (1.0 + self.dispersion * mean);
        let damped_mean = mean * inverse;
        let chain = 2.0 * self.root;
        let by_root = Derivatives {
            loss: chain * by_dispersion,
            slope: -chain * cell.slope * damped_mean,
            curvature: chain * damped_mean * (y * inverse - 2.0 * cell.curvature),
        };
        let third = cell.curvature * (2.0 * inverse - 1.0);
        CellTerms { cell, third, by_auxiliary: [by_root, NO_DEPENDENCE] }
    }

    #[inline(always)]
    fn fixed_terms(&self, y: f64) -> FixedTerms {
        let (rising, derivative) = if y > 1.0 { self.log_rising_factorial(y) } else { (0.0, 0.0) };
        FixedTerms::with_one_parameter(-rising, -2.0 * self.root * derivative)
    }
}

/// At each quadrature node, adds the loss of the count `y` that the module's header gives. Replaces the
/// predictor x by the derivative of that loss in x, and writes its derivative in √φ.
#[pulp::with_simd(add_losses = simd::arch())]
#[inline(always)]
fn add_losses_with<S: Simd>(_: S, family: NegativeBinomial, y: f64, nodes: CellAtNodes<'_>) {
    let (rising, rising_derivative) = family.log_rising_factorial(y);
    let log_y = y.max(1.0).ln();
    let cells = nodes.predictors.iter_mut().zip(nodes.losses);
    for ((x, loss), by_root) in cells.zip(nodes.auxiliary_derivatives) {
        let (cell, by_dispersion) = family.predictor_terms::<S>(y, log_y, *x);
        *x = cell.slope;
        *by_root = 2.0 * family.root * (by_dispersion - rising_derivative);
        *loss += cell.loss - rising;
    }
}
