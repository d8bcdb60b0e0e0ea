//! The Gaussian family: y = x + noise for the linear predictor x, with the variance σ² = floor + root².
//!
//! `root` is the family's only auxiliary parameter, that is, the only one beside those of the predictor.
//! Squaring it keeps the variance above the floor without a constraint.

use std::f64::consts::TAU;

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::approximation::{
    CellConstants, CellTerms, ColumnKernels, ConvexCell, FixedTerms, NO_DEPENDENCE,
};
use super::cell::{CellAtNodes, CellLikelihood, DIFFERENCE_STEP};
use super::description::Description;
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

pub(super) const DESCRIPTION: Description = Description {
    is_continuous: true,
    likelihood: |coding, auxiliary| match *auxiliary {
        [root] => Some(Box::new(Gaussian::new(coding.variance_floor, root))),
        _ => None,
    },
    ..Description::DEFAULT
};

#[derive(Clone, Copy)]
pub(super) struct Gaussian {
    pub root: f64,
    pub variance: f64,
}

impl Gaussian {
    pub(super) fn new(variance_floor: f64, root: f64) -> Self {
        Self { root, variance: variance_floor + root * root }
    }
}

impl CellLikelihood for Gaussian {
    fn auxiliary_per_cell(&self) -> usize {
        1
    }

    fn evaluate(&self, y: f64, nodes: CellAtNodes<'_>) {
        add_losses(*self, y, nodes);
    }

    fn surrogate_loss(&self, y: f64, x: f64) -> Derivatives {
        let slope = (x - y) / self.variance;
        Derivatives { loss: 0.5 * (x - y) * slope, slope, curvature: self.variance.recip() }
    }

    fn kernels(&self) -> Option<&dyn ColumnKernels> {
        Some(self)
    }

    fn difference_step(&self) -> f64 {
        DIFFERENCE_STEP * self.variance.sqrt()
    }

    fn noise_deviation(&self, _: f64) -> f64 {
        self.variance.sqrt()
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        x + self.variance.sqrt() * rng.sample::<f64, _>(StandardNormal)
    }
}

impl ConvexCell for Gaussian {
    const HAS_CLOSED_FORM: bool = true;

    #[inline(always)]
    fn terms<S: Simd>(&self, [y, ..]: CellConstants, x: f64, variance: f64) -> CellTerms {
        let precision = self.variance.recip();
        let cell = Derivatives {
            loss: 0.5 * ((x - y).powi(2) + variance) * precision,
            slope: (x - y) * precision,
            curvature: precision,
        };
        // Each of the three is proportional to the precision.
        let factor = -2.0 * self.root * precision;
        let by_root = Derivatives {
            loss: factor * cell.loss,
            slope: factor * cell.slope,
            curvature: factor * cell.curvature,
        };
        CellTerms { cell, third: 0.0, by_auxiliary: [by_root, NO_DEPENDENCE] }
    }

    fn fixed_terms(&self, _: f64) -> FixedTerms {
        FixedTerms::with_one_parameter(0.5 * (TAU * self.variance).ln(), self.root / self.variance)
    }
}

/// At each quadrature node, adds (x − y)²/(2σ²) + ½ ln(2πσ²) to the loss. Replaces the predictor x by
/// the derivative of that term in x, and writes its derivative in `root`.
#[pulp::with_simd(add_losses = simd::arch())]
#[inline(always)]
fn add_losses_with<S: Simd>(_: S, noise: Gaussian, y: f64, nodes: CellAtNodes<'_>) {
    let precision = noise.variance.recip();
    let constant = 0.5 * (TAU * noise.variance).ln();
    let cells = nodes.predictors.iter_mut().zip(nodes.losses);
    for ((x, loss), by_root) in cells.zip(nodes.auxiliary_derivatives) {
        let derivative = (*x - y) * precision;
        *loss += 0.5 * (*x - y) * derivative + constant;
        *x = derivative;
        *by_root = noise.root * (precision - derivative * derivative);
    }
}
