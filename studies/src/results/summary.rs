//! Means, Monte Carlo standard errors and quantiles over replicates.

use super::rows::{Key, Results, Series};
use crate::design::Arm;
use crate::records::Status;

/// One line of `summary.csv`. The statistics take every finite value, converged or not, and are NaN
/// when there are too few.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// What was measured.
    pub key: Key<'a>,
    /// The sample size.
    pub n: usize,
    /// The mean over replicates.
    pub mean: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    /// The median.
    pub median: f64,
    /// The 5% quantile.
    pub q05: f64,
    /// The 95% quantile.
    pub q95: f64,
    /// The number of fits that were exact or converged.
    pub ok: usize,
    /// The number of fits that stopped otherwise. Their values are in the statistics.
    pub unconverged: usize,
    /// The number of fits without a value.
    pub failed: usize,
    /// The median time of a fit, in seconds. Unlike the rest, it differs from run to run.
    pub seconds: f64,
    /// The mean that asymptotic theory predicts.
    pub predicted: f64,
    /// The mean that it predicts for an estimator that attains the Cramér–Rao bound.
    pub efficient: f64,
}

/// The paired difference between two estimators' values on the same data sets.
#[derive(Clone, Copy, Debug)]
pub struct Difference<'a> {
    /// The first estimator's key.
    pub key: Key<'a>,
    /// The estimator that is subtracted.
    pub baseline: &'a Arm,
    /// The sample size.
    pub n: usize,
    /// The mean difference.
    pub mean: f64,
    /// Its Monte Carlo standard error.
    pub mcse: f64,
    /// The number of data sets on which both have a value.
    pub pairs: usize,
}

/// A statistic over replicates, with its Monte Carlo standard error.
#[derive(Clone, Copy, Debug)]
pub(super) struct MonteCarloEstimate {
    pub value: f64,
    pub mcse: f64,
}

/// The sample mean of `values`. Its standard error is NaN for fewer than two.
pub(super) fn sample_mean(values: &[f64]) -> MonteCarloEstimate {
    // Scaling by a power of two changes no digit, and keeps sums and squares from overflowing.
    let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let max_exponent = f64::from(f64::MAX_EXP - 1);
    let scale =
        if largest.is_normal() { largest.log2().floor().min(max_exponent).exp2() } else { 1.0 };
    let count = values.len() as f64;
    let mean = values.iter().map(|value| value / scale).sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value / scale - mean).powi(2)).sum();
    let mcse = if count < 2.0 { f64::NAN } else { (squares / (count - 1.0) / count).sqrt() };
    MonteCarloEstimate { value: mean * scale, mcse: mcse * scale }
}

/// The quantile by linear interpolation between order statistics, as in R and NumPy by default.
pub(super) fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else {
        return f64::NAN;
    };
    let position = probability * last as f64;
    let below = sorted[position as usize];
    let above = sorted[(position as usize + 1).min(last)];
    // Halving keeps the difference from overflowing.
    2.0 * (0.5 * below + position.fract() * (0.5 * above - 0.5 * below))
}

impl<'a> Series<'a> {
    /// The statistics of this metric for this estimator and scenario, over the replicates at size
    /// `n`.
    fn summarise(self, n: usize) -> Summary<'a> {
        let mut values = self.values(n);
        let MonteCarloEstimate { value: mean, mcse } = sample_mean(&values);
        values.sort_by(f64::total_cmp);
        let mut times: Vec<f64> =
            self.fits(n).map(|fit| fit.seconds).filter(|seconds| seconds.is_finite()).collect();
        times.sort_by(f64::total_cmp);
        let count =
            |has: fn(Status) -> bool| self.scores(n).filter(|score| has(score.status)).count();
        Summary {
            key: self.key(),
            n,
            mean,
            mcse,
            median: quantile(&values, 0.5),
            q05: quantile(&values, 0.05),
            q95: quantile(&values, 0.95),
            ok: count(|status| matches!(status, Status::Stopped(stop) if stop.is_ok())),
            unconverged: count(Status::is_unconverged),
            failed: self.failure_count(n),
            seconds: quantile(&times, 0.5),
            predicted: self
                .prediction(n)
                .filter(|_| !values.is_empty())
                .map_or(f64::NAN, |prediction| prediction.mean),
            efficient: self.efficient_mean(n).unwrap_or(f64::NAN),
        }
    }

    /// This series minus `baseline`, replicate by replicate, at size `n`.
    fn paired_difference(self, baseline: Self, n: usize) -> Difference<'a> {
        let pairs = self.scores(n).zip(baseline.scores(n));
        let differences: Vec<f64> = pairs
            .map(|(a, b)| a.value - b.value)
            .filter(|difference| difference.is_finite())
            .collect();
        let MonteCarloEstimate { value: mean, mcse } = sample_mean(&differences);
        Difference {
            key: self.key(),
            baseline: baseline.arm(),
            n,
            mean,
            mcse,
            pairs: differences.len(),
        }
    }
}

impl Results {
    /// Each metric's distribution over the replicates, by scenario, size and estimator.
    pub fn summary(&self) -> Vec<Summary<'_>> {
        self.series_by_size().into_iter().map(|(series, n)| series.summarise(n)).collect()
    }

    /// The largest Monte Carlo standard error of the first metric in `cell`, over its sizes and estimators.
    pub(crate) fn largest_mcse(&self, cell: usize) -> f64 {
        let mut largest: f64 = 0.0;
        for series in self.series_in(cell).filter(|series| series.metric_index == 0) {
            for &n in &series.cell().sizes {
                largest = largest.max(sample_mean(&series.values(n)).mcse);
            }
        }
        largest
    }

    /// The paired difference of each estimator from each one that the study lists before it.
    #[doc(hidden)]
    pub fn differences(&self) -> Vec<Difference<'_>> {
        let mut differences = Vec::new();
        for (series, n) in self.series_by_size() {
            for baseline in 0..series.arm_index {
                differences.push(series.paired_difference(series.for_arm(baseline), n));
            }
        }
        differences.retain(|difference| difference.pairs > 0);
        differences
    }
}
