//! 0 or 1, with the logit link: A(x) = ln(1 + eˣ).

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::law::ColumnFamily;
use crate::interface::Domain;
use crate::numerics::lanes::Lanes;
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
