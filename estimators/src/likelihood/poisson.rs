//! Counts, with the log link: A(x) = eˣ.

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use statrs::function::factorial::ln_factorial;

use super::law::ColumnFamily;
use crate::core::{Domain, Work};
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss};
use crate::simd;

pub(crate) struct PoissonCounts;

/// Log means are cut off here, far above any count, so that sums of means cannot overflow.
const LARGEST_LOG_MEAN: f64 = 200.0;

impl SmoothLoss for PoissonCounts {
    #[inline(always)]
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives {
        let x = if x < LARGEST_LOG_MEAN { x } else { LARGEST_LOG_MEAN };
        let (mean, gap) = (simd::exp::<S>(x), x - simd::ln::<S>(if y > 0.0 { y } else { 1.0 }));
        // The loss is y(eᵍ − 1 − g), which near a perfect fit keeps its digits only as a series.
        let tail = 1.0 / 24.0 + gap * (1.0 / 120.0 + gap * (1.0 / 720.0 + gap * (1.0 / 5040.0)));
        let series = y * gap * gap * (0.5 + gap * (1.0 / 6.0 + gap * tail));
        let is_near = (y > 0.0) & (gap.abs() < 0.02);
        let loss = if is_near { series } else { mean - y - y * gap };
        Derivatives { loss, slope: mean - y, curvature: mean }
    }
}

impl ColumnFamily for PoissonCounts {
    fn domain(&self) -> Domain {
        Domain::Counts
    }

    #[inline(always)]
    fn cumulant<S: Simd>(&self, x: f64) -> (f64, f64) {
        let mean = simd::exp::<S>(x.clamp(-LARGEST_LOG_MEAN, LARGEST_LOG_MEAN));
        (mean, mean)
    }

    fn cell_work(&self, _: bool) -> Work {
        Work { flops: 24, exponentials: 1, logarithms: 1, ..Work::NONE }
    }

    fn log_base(&self, y: f64) -> f64 {
        if y < 2.0 { 0.0 } else { -ln_factorial(y as u64) }
    }

    fn saturated(&self, y: f64) -> f64 {
        if y > 0.0 { y * y.ln() - y + self.log_base(y) } else { 0.0 }
    }

    fn mean(&self, x: f64) -> f64 {
        x.min(LARGEST_LOG_MEAN).exp()
    }

    fn link(&self, mean: f64) -> f64 {
        mean.ln()
    }

    fn variance(&self, mean: f64) -> f64 {
        mean
    }

    fn deviance(&self, y: f64, mean: f64) -> f64 {
        let log_ratio = if y > 0.0 { y.ln() - mean.max(f64::MIN_POSITIVE).ln() } else { 0.0 };
        2.0 * (y * log_ratio - y + mean)
    }

    fn guess(&self, y: Lanes) -> Lanes {
        Lanes::from_fn(|l| (y[l] + 0.5).ln())
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        // Beyond 10¹⁵ an f64 holds no counts.
        rand_distr::Poisson::new(self.mean(x).min(1e15)).map_or(0.0, |counts| rng.sample(counts))
    }

    fn is_log_linear(&self) -> bool {
        true
    }

    /// That of a log-normal count with the Poisson variance.
    fn response_noise(&self, mean: f64) -> f64 {
        mean.recip().ln_1p().sqrt()
    }
}
