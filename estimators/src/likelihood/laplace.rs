//! The predictor plus Laplace noise, of density exp(−|y − x|/s)/(2s).
//!
//! The squared scale s² is a floor plus the square of the auxiliary parameter. For rounded values the
//! density is averaged over the interval that was rounded to y.
//!
//! The auxiliary parameter `root` is the only one beside those of the linear predictor x. A loss is a
//! negative log-likelihood, and a surrogate loss is a smooth convex approximation that serves to find
//! the posterior mode.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::Exp1;
use statrs::function::erf::erf;

use super::approximation::{
    CellConstants, CellTerms, ColumnKernels, ConvexCell, FixedTerms, NO_DEPENDENCE,
};
use super::cell::{CellAtNodes, CellLikelihood};
use super::description::Description;
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// The curvature of a surrogate loss at 0, as a multiple of the noise's typical precision. It is
/// above 1 because the surrogate flattens away from 0.
const SURROGATE_CURVATURE: f64 = 1.3;

/// Finite differences span this fraction of the scale, which spreads the kink's curvature over the nodes.
const KINK_STEP: f64 = 0.2;

/// Exponents are kept above this, which keeps products out of the slow subnormal range.
pub(super) const MIN_EXPONENT: f64 = -300.0;

pub(super) const DESCRIPTION: Description = Description {
    likelihood: |coding, auxiliary| match *auxiliary {
        [root] => {
            let scale = (coding.variance_floor + root * root).sqrt();
            Some(Box::new(Laplace { root, scale, half_width: 0.5 * coding.resolution }))
        }
        _ => None,
    },
    start: |margin, auxiliary| {
        auxiliary.fill((0.5 * margin.residual_variance).sqrt());
        margin.mean
    },
    ..Description::ROBUST
};

#[derive(Clone, Copy)]
struct Laplace {
    root: f64,
    scale: f64,
    /// Half the width of the rounding interval, or 0 if values are exact.
    half_width: f64,
}

/// Returns the pseudo-Huber loss cδ²√(1 + (r/δ)²) and its two derivatives at r = `residual`, where δ is
/// `transition` and c = [`SURROGATE_CURVATURE`] × `precision`. It is quadratic near 0, and linear well
/// beyond δ.
pub(super) fn pseudo_huber(residual: f64, precision: f64, transition: f64) -> Derivatives {
    let curvature = SURROGATE_CURVATURE * precision;
    let root = (1.0 + (residual / transition).powi(2)).sqrt();
    Derivatives {
        loss: curvature * transition * transition * root,
        slope: curvature * residual / root,
        curvature: curvature / root.powi(3),
    }
}

impl CellLikelihood for Laplace {
    fn auxiliary_per_cell(&self) -> usize {
        1
    }

    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>) {
        if self.half_width > 0.0 {
            add_interval_losses(*self, y, nodes);
        } else {
            add_losses(*self, y, nodes);
        }
    }

    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives {
        // Rounding adds the variance of a uniform distribution.
        let scale = self.scale.hypot(self.half_width / 6.0_f64.sqrt());
        pseudo_huber(x - y, (scale * scale).recip(), scale)
    }

    fn kernels(&self) -> Option<&dyn ColumnKernels> {
        (self.half_width == 0.0).then_some(self)
    }

    fn difference_step(&self) -> f64 {
        KINK_STEP * self.scale
    }

    fn noise_deviation(&self, _: f64) -> f64 {
        SQRT_2 * self.scale
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        x + self.scale * (rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1))
    }
}

/// Only the expectations are smooth, so this serves the variational approximation alone. For a residual
/// r ~ N(μ, σ²), E|r| = 2σφ(μ/σ) + μ erf(μ/(σ√2)).
impl ConvexCell for Laplace {
    const HAS_CLOSED_FORM: bool = true;

    #[inline(always)]
    fn terms<S: Simd>(&self, [y, ..]: CellConstants, x: f64, variance: f64) -> CellTerms {
        let deviation = variance.abs().sqrt().max(f64::EPSILON * self.scale);
        let z = (x - y) / deviation;
        let twice_density = FRAC_2_PI.sqrt() * simd::exp::<S>((-0.5 * z * z).max(MIN_EXPONENT));
        let mean_sign = erf(z / SQRT_2);
        let cell = Derivatives {
            loss: (deviation * twice_density + (x - y) * mean_sign) / self.scale,
            slope: mean_sign / self.scale,
            curvature: twice_density / (deviation * self.scale),
        };
        let by_root =
            Derivatives { loss: -cell.loss * self.root / self.scale.powi(2), ..NO_DEPENDENCE };
        CellTerms { cell, third: 0.0, by_auxiliary: [by_root, NO_DEPENDENCE] }
    }

    fn fixed_terms(&self, _: f64) -> FixedTerms {
        FixedTerms::with_one_parameter((2.0 * self.scale).ln(), self.root / self.scale.powi(2))
    }
}

/// At each quadrature node, adds |x − y|/s + ln(2s) to the loss. Replaces the predictor x by the
/// derivative of that term in x, and writes its derivative in `root`.
#[pulp::with_simd(add_losses = simd::arch())]
#[inline(always)]
fn add_losses_with<S: Simd>(_: S, noise: Laplace, y: f64, nodes: CellAtNodes<'_>) {
    let rate = noise.scale.recip();
    let constant = (2.0 * noise.scale).ln();
    let cells = nodes.predictors.iter_mut().zip(nodes.losses);
    for ((x, loss), by_root) in cells.zip(nodes.auxiliary_derivatives) {
        let distance = (*x - y).abs() * rate;
        *loss += distance + constant;
        *x = rate.copysign(*x - y);
        *by_root = noise.root * rate * rate * (1.0 - distance);
    }
}

/// Does what [`add_losses`] does for a rounded `y`, whose density is the probability of its rounding
/// interval divided by the interval's width.
///
/// With the distance r = |x − y| and the half-width h in units of the scale, that probability is e^(−r)
/// sinh h if r ≥ h, and 1 − e^(−h) cosh r otherwise.
#[pulp::with_simd(add_interval_losses = simd::arch())]
#[inline(always)]
fn add_interval_losses_with<S: Simd>(_: S, noise: Laplace, y: f64, nodes: CellAtNodes<'_>) {
    let rate = noise.scale.recip();
    let h = noise.half_width * rate;
    let log_width = (2.0 * noise.half_width).ln();
    let cells = nodes.predictors.iter_mut().zip(nodes.losses);
    for ((x, loss), by_root) in cells.zip(nodes.auxiliary_derivatives) {
        let r = (*x - y).abs() * rate;
        // Beyond the end of the interval the loss continues in a straight line.
        let inside = if r < h { r } else { h };
        let near_tail = 0.5 * simd::exp::<S>((inside - h).max(MIN_EXPONENT));
        let far_tail = 0.5 * simd::exp::<S>((-inside - h).max(MIN_EXPONENT));
        let probability = 1.0 - near_tail - far_tail;
        let by_distance = (near_tail - far_tail) / probability;
        let by_half_width = -(near_tail + far_tail) / probability;
        *loss += r - inside - simd::ln::<S>(probability) + log_width;
        *by_root = -noise.root * rate * rate * (r * by_distance + h * by_half_width);
        *x = (rate * by_distance).copysign(*x - y);
    }
}
