//! The Poisson family: counts, with the log link and A(x) = eˣ.

use std::sync::LazyLock;

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use statrs::function::factorial::ln_factorial;

use super::cell::CellAtNodes;
use super::exponential::ExponentialFamily;
use crate::core::{Domain, Work};
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss};
use crate::simd;

/// Log means are capped here, far above any count, so that sums and squares of means stay finite.
pub(super) const MAX_LOG_MEAN: f64 = 200.0;

/// Where |ln(mean / y)| is below this, the loss would cancel, and its Taylor series is used.
const SERIES_RADIUS: f64 = 0.02;

/// Draws have at most this mean, since an `f64` does not hold every whole number far beyond it.
const MAX_DRAWN_MEAN: f64 = 1e15;

/// Functions of a count that take a logarithm are tabulated for this many, which covers most cells.
const TABULATED_COUNTS: usize = 256;

#[derive(Default)]
pub(super) struct Poisson;

impl SmoothLoss for Poisson {
    #[inline(always)]
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives {
        let x = if x < MAX_LOG_MEAN { x } else { MAX_LOG_MEAN };
        let mean = simd::exp::<S>(x);
        // With r = ln(mean / y), the loss is y(eʳ − 1 − r).
        let r = x - simd::ln::<S>(if y > 0.0 { y } else { 1.0 });
        let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
        let series = y * r * r * (0.5 + r * (1.0 / 6.0 + r * tail));
        let is_near = (y > 0.0) & (r.abs() < SERIES_RADIUS);
        let loss = if is_near { series } else { mean - y - y * r };
        Derivatives { loss, slope: mean - y, curvature: mean }
    }
}

impl ExponentialFamily for Poisson {
    fn domain(&self) -> Domain {
        Domain::Counts
    }

    fn is_log_linear(&self) -> bool {
        true
    }

    #[inline(always)]
    fn cumulant_and_mean<S: Simd>(&self, x: f64) -> (f64, f64) {
        let mean = simd::exp::<S>(x.clamp(-MAX_LOG_MEAN, MAX_LOG_MEAN));
        (mean, mean)
    }

    fn try_fast_losses_at_nodes<'a>(
        &self,
        y: f64,
        nodes: CellAtNodes<'a>,
    ) -> Option<CellAtNodes<'a>> {
        static TABLE: LazyLock<[f64; TABULATED_COUNTS]> =
            LazyLock::new(|| tabulate(|y| y * y.max(1.0).ln() - y));
        let Some(constant) = tabulated(&TABLE, y) else { return Some(nodes) };
        add_small_count_losses(y, constant, nodes.predictors, nodes.losses);
        None
    }

    fn cell_work(&self, _: bool) -> Work {
        Work { flops: 24, exponentials: 1, logarithms: 1, ..Work::NONE }
    }

    fn log_base_measure(&self, y: f64) -> f64 {
        static TABLE: LazyLock<[f64; TABULATED_COUNTS]> =
            LazyLock::new(|| tabulate(log_base_measure));
        tabulated(&TABLE, y).unwrap_or_else(|| log_base_measure(y))
    }

    fn saturated(&self, y: f64) -> f64 {
        static TABLE: LazyLock<[f64; TABULATED_COUNTS]> = LazyLock::new(|| tabulate(saturated));
        tabulated(&TABLE, y).unwrap_or_else(|| saturated(y))
    }

    fn mean(&self, x: f64) -> f64 {
        x.min(MAX_LOG_MEAN).exp()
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

    fn initial_predictors(&self, y: Lanes) -> Lanes {
        static TABLE: LazyLock<[f64; TABULATED_COUNTS]> = LazyLock::new(|| tabulate(smoothed_log));
        Lanes::from_fn(|l| tabulated(&TABLE, y[l]).unwrap_or_else(|| smoothed_log(y[l])))
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let mean = self.mean(x).min(MAX_DRAWN_MEAN);
        rand_distr::Poisson::new(mean).map_or(0.0, |counts| rng.sample(counts))
    }

    /// The log-scale deviation of a log-normal variable with the Poisson mean and variance.
    fn noise_deviation(&self, column_mean: f64) -> f64 {
        column_mean.recip().ln_1p().sqrt()
    }
}

fn log_base_measure(y: f64) -> f64 {
    if y < 2.0 { 0.0 } else { -ln_factorial(y as u64) }
}

fn saturated(y: f64) -> f64 {
    if y > 0.0 { y * y.ln() - y + log_base_measure(y) } else { 0.0 }
}

fn smoothed_log(y: f64) -> f64 {
    (y + 0.5).ln()
}

fn tabulate(function: fn(f64) -> f64) -> [f64; TABULATED_COUNTS] {
    std::array::from_fn(|count| function(count as f64))
}

/// The entry of `table` for `y`, if that is a whole number within it.
fn tabulated(table: &[f64; TABULATED_COUNTS], y: f64) -> Option<f64> {
    let count = y as u32;
    table.get(count as usize).copied().filter(|_| f64::from(count) == y)
}

/// Adds eˣ − yx + `constant` to the loss at each node, and replaces its predictor x by eˣ − y. For a small
/// count y these terms cancel too little to need the series of [`SmoothLoss::at`].
#[pulp::with_simd(add_small_count_losses = simd::arch())]
#[inline(always)]
fn add_small_count_losses_with<S: Simd>(
    _: S,
    y: f64,
    constant: f64,
    predictors: &mut [f64],
    losses: &mut [f64],
) {
    for (x, loss) in predictors.iter_mut().zip(losses) {
        let capped = if *x < MAX_LOG_MEAN { *x } else { MAX_LOG_MEAN };
        let mean = simd::exp::<S>(capped);
        *loss += mean - y * capped + constant;
        *x = mean - y;
    }
}
