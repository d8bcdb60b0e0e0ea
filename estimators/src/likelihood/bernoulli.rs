//! The Bernoulli family: 0 or 1, with the logit link and A(x) = ln(1 + eˣ).

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::exponential::ExponentialFamily;
use crate::core::{Domain, Work, blocks};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss};
use crate::simd;

/// Logits are capped here in the cumulant, which keeps products of odds out of the slow subnormal range.
const MAX_LOGIT: f64 = 300.0;

/// The terms 1 + odds of this many columns are multiplied, so that one logarithm serves them all.
const COLUMNS_PER_LOGARITHM: usize = 64;

#[derive(Default)]
pub(super) struct Bernoulli;

impl SmoothLoss for Bernoulli {
    #[inline(always)]
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives {
        // In terms of the odds of the less likely outcome, nothing overflows or cancels.
        let sign = 1.0 - 2.0 * y;
        let logit_against = sign * x;
        let odds = simd::exp::<S>(-x.abs());
        let larger_probability = 1.0 / (1.0 + odds);
        let rounding_error = (odds - ((1.0 + odds) - 1.0)) * larger_probability;
        let is_misfit = logit_against > 0.0;
        let hinge = if is_misfit { logit_against } else { 0.0 };
        let residual = if is_misfit { larger_probability } else { odds * larger_probability };
        Derivatives {
            loss: hinge + simd::ln::<S>(1.0 + odds) + rounding_error,
            slope: sign * residual,
            curvature: odds * larger_probability * larger_probability,
        }
    }
}

impl ExponentialFamily for Bernoulli {
    fn domain(&self) -> Domain {
        Domain::Binary
    }

    #[inline(always)]
    fn cumulant_and_mean<S: Simd>(&self, x: f64) -> (f64, f64) {
        let odds = simd::exp::<S>(-x.abs().min(MAX_LOGIT));
        (x.max(0.0) + simd::ln::<S>(1.0 + odds), if x > 0.0 { 1.0 } else { odds } / (1.0 + odds))
    }

    fn fast_unweighted_losses(
        &self,
        cells: [&[Lanes]; 3],
        first: &mut [Lanes],
        second: &mut [Lanes],
    ) -> Option<Lanes> {
        Some(losses_by_products(cells, first, second))
    }

    fn cell_work(&self, is_unweighted: bool) -> Work {
        let logarithms = usize::from(!is_unweighted);
        Work { flops: 15, exponentials: 1, logarithms, divisions: 1, roots: 0 }
    }

    fn log_base_measure(&self, _: f64) -> f64 {
        0.0
    }

    fn saturated(&self, _: f64) -> f64 {
        0.0
    }

    fn mean(&self, x: f64) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }

    fn link(&self, mean: f64) -> f64 {
        (mean / (1.0 - mean)).ln()
    }

    fn variance(&self, mean: f64) -> f64 {
        mean * (1.0 - mean)
    }

    fn deviance(&self, y: f64, mean: f64) -> f64 {
        -2.0 * (if y > 0.0 { mean } else { 1.0 - mean }).clamp(0.5 * f64::EPSILON, 1.0).ln()
    }

    /// Returns 4y − 2, the working response of iteratively reweighted least squares at the logit 0.
    fn initial_predictors(&self, y: Lanes) -> Lanes {
        y * 4.0 - 2.0
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        f64::from(rng.random::<f64>() < self.mean(x))
    }
}

/// Returns each row's logistic loss Σⱼ wⱼ(ln(1 + exp(xⱼ)) − yⱼxⱼ) for weights of 0 and 1, and writes its
/// `first` and `second` derivatives in each xⱼ. `cells` holds the values y, the weights w and the logits
/// x.
///
/// The factors 1 + exp(−|xⱼ|) of a block of columns are multiplied, so that they need one logarithm. The
/// product is stored minus 1, which keeps the digits of a small loss.
#[pulp::with_simd(losses_by_products = simd::arch())]
#[inline(always)]
fn losses_by_products_with<S: Simd>(
    _: S,
    cells: [&[Lanes]; 3],
    first: &mut [Lanes],
    second: &mut [Lanes],
) -> Lanes {
    let mut total = Lanes::ZERO;
    for block in blocks(0..first.len(), COLUMNS_PER_LOGARITHM) {
        let [values, weights, predictors] = cells.map(|cells| &cells[block.clone()]);
        let first = &mut first[block.clone()];
        let second = &mut second[block];
        // A separate loop keeps many exponentials in flight. `second` holds the odds for a moment.
        for (odds, x) in second.iter_mut().zip(predictors) {
            for l in 0..LANES {
                odds[l] = simd::exp::<S>(-x[l].abs());
            }
        }
        let mut product_less_one = Lanes::ZERO;
        let inputs = values.iter().zip(weights).zip(predictors);
        for (((&y, &w), &x), (first, second)) in inputs.zip(first.iter_mut().zip(second)) {
            let mut derivative = Lanes::ZERO;
            let mut curvature = *second;
            for l in 0..LANES {
                let sign = w[l] * (1.0 - 2.0 * y[l]);
                let odds = w[l] * curvature[l];
                let logit_against = sign * x[l];
                let larger = 1.0 / (1.0 + odds);
                total[l] += if logit_against > 0.0 { logit_against } else { 0.0 };
                product_less_one[l] = simd::fma::<S>(product_less_one[l], 1.0 + odds, odds);
                derivative[l] = sign * if logit_against > 0.0 { larger } else { odds * larger };
                curvature[l] = odds * larger * larger;
            }
            *first = derivative;
            *second = curvature;
        }
        for l in 0..LANES {
            let product = 1.0 + product_less_one[l];
            total[l] += simd::ln::<S>(product) + (product_less_one[l] - (product - 1.0)) / product;
        }
    }
    total
}
