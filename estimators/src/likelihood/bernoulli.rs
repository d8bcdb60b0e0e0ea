//! 0 or 1, with the logit link: A(x) = ln(1 + eˣ).

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::law::ColumnFamily;
use crate::core::{Domain, Work, blocks};
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss};
use crate::simd;

pub(crate) struct Bernoulli;

impl SmoothLoss for Bernoulli {
    #[inline(always)]
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives {
        // In terms of the odds of the less likely outcome, nothing overflows or cancels.
        let sign = 1.0 - 2.0 * y;
        let (against, odds) = (sign * x, simd::exp::<S>(-x.abs()));
        let likelier = 1.0 / (1.0 + odds);
        let lost_to_rounding = (odds - ((1.0 + odds) - 1.0)) * likelier;
        let (excess, miss) =
            if against > 0.0 { (against, likelier) } else { (0.0, odds * likelier) };
        Derivatives {
            loss: excess + simd::ln::<S>(1.0 + odds) + lost_to_rounding,
            slope: sign * miss,
            curvature: odds * likelier * likelier,
        }
    }
}

impl ColumnFamily for Bernoulli {
    fn domain(&self) -> Domain {
        Domain::Binary
    }

    #[inline(always)]
    fn cumulant<S: Simd>(&self, x: f64) -> (f64, f64) {
        // The cap keeps products of the odds out of the slow subnormal range.
        let odds = simd::exp::<S>(-x.abs().min(300.0));
        (x.max(0.0) + simd::ln::<S>(1.0 + odds), if x > 0.0 { 1.0 } else { odds } / (1.0 + odds))
    }

    fn quick_losses(
        &self,
        cells: [&[Lanes]; 3],
        slopes: &mut [Lanes],
        curvatures: &mut [Lanes],
    ) -> Option<Lanes> {
        Some(multiplied_losses(cells, slopes, curvatures))
    }

    fn cell_work(&self, is_unweighted: bool) -> Work {
        let logarithms = usize::from(!is_unweighted);
        Work { flops: 15, exponentials: 1, logarithms, divisions: 1, roots: 0 }
    }

    fn log_base(&self, _: f64) -> f64 {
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

    fn guess(&self, y: Lanes) -> Lanes {
        y * 4.0 - 2.0
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        f64::from(rng.random::<f64>() < self.mean(x))
    }

    /// The logit is taken for a probit scaled by 1.702, as in mirt.
    fn response_noise(&self, _: f64) -> f64 {
        1.702
    }
}

/// Columns whose terms 1 + odds are multiplied, so that one logarithm serves them all.
const FACTORS: usize = 64;

/// The rows' losses under weights of 0 and 1. The product is kept less 1, which saves the digits of a small loss.
#[pulp::with_simd(multiplied_losses = simd::arch())]
#[inline(always)]
fn multiplied_losses_with<S: Simd>(
    _: S,
    cells: [&[Lanes]; 3],
    slopes: &mut [Lanes],
    curvatures: &mut [Lanes],
) -> Lanes {
    let mut total = Lanes::ZERO;
    for run in blocks(0..slopes.len(), FACTORS) {
        let [values, weights, fitted] = cells.map(|cells| &cells[run.clone()]);
        let (slopes, curvatures) = (&mut slopes[run.clone()], &mut curvatures[run]);
        // A loop of their own keeps many exponentials under way at once.
        for (odds, x) in curvatures.iter_mut().zip(fitted) {
            for l in 0..LANES {
                odds[l] = simd::exp::<S>(-x[l].abs());
            }
        }
        let mut excess = Lanes::ZERO;
        let inputs = values.iter().zip(weights).zip(fitted);
        for (((&y, &w), &x), (slopes, curvatures)) in inputs.zip(slopes.iter_mut().zip(curvatures))
        {
            let (mut slope, mut curvature) = (Lanes::ZERO, *curvatures);
            for l in 0..LANES {
                let (sign, odds) = (w[l] * (1.0 - 2.0 * y[l]), w[l] * curvature[l]);
                let (against, likelier) = (sign * x[l], 1.0 / (1.0 + odds));
                total[l] += if against > 0.0 { against } else { 0.0 };
                excess[l] = simd::fma::<S>(excess[l], 1.0 + odds, odds);
                slope[l] = sign * if against > 0.0 { likelier } else { odds * likelier };
                curvature[l] = odds * likelier * likelier;
            }
            (*slopes, *curvatures) = (slope, curvature);
        }
        for l in 0..LANES {
            let product = 1.0 + excess[l];
            total[l] += simd::ln::<S>(product) + (excess[l] - (product - 1.0)) / product;
        }
    }
    total
}
