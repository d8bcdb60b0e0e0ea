//! Means, Monte Carlo standard errors and quantiles over replicates.

use super::rows::{Key, Results, Status, Track};
use crate::design::Arm;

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
    /// Fits that were exact or converged.
    pub ok: usize,
    /// Fits that stopped otherwise. Their values are in the statistics.
    pub unconverged: usize,
    /// Fits without a value.
    pub failed: usize,
    /// The median time of a fit, in seconds. Unlike the rest, it differs from run to run.
    pub seconds: f64,
}

/// One estimator's values less another's, on the same data sets.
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
    /// The data sets on which both have a value.
    pub pairs: usize,
}

/// The mean, and its standard error.
pub(super) fn mean_and_error(values: &[f64]) -> (f64, f64) {
    // A power of two changes no digit, and keeps sums and squares in range.
    let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let unit = if largest.is_normal() { largest.log2().floor().min(1023.0).exp2() } else { 1.0 };
    let count = values.len() as f64;
    let mean = values.iter().map(|value| value / unit).sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value / unit - mean).powi(2)).sum();
    (
        mean * unit,
        if count < 2.0 { f64::NAN } else { (squares / (count - 1.0) / count).sqrt() * unit },
    )
}

/// Linear interpolation between order statistics, as in R and NumPy by default.
pub(super) fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else {
        return f64::NAN;
    };
    let position = probability * last as f64;
    let (below, above) = (sorted[position as usize], sorted[(position as usize + 1).min(last)]);
    2.0 * (0.5 * below + position.fract() * (0.5 * above - 0.5 * below))
}

impl<'a> Track<'a> {
    pub(super) fn values(self, n: usize) -> Vec<f64> {
        self.at(n).map(|(value, _)| value).filter(|value| value.is_finite()).collect()
    }

    fn summary(self, n: usize) -> Summary<'a> {
        let mut values = self.values(n);
        let (mean, mcse) = mean_and_error(&values);
        values.sort_by(f64::total_cmp);
        let [median, q05, q95] =
            [0.5, 0.05, 0.95].map(|probability| quantile(&values, probability));
        let mut times: Vec<f64> = self
            .fits(n)
            .map(|outcome| outcome.seconds)
            .filter(|seconds| seconds.is_finite())
            .collect();
        times.sort_by(f64::total_cmp);
        let count =
            |counts: fn(Status) -> bool| self.at(n).filter(|(_, status)| counts(*status)).count();
        Summary {
            key: self.key(),
            n,
            mean,
            mcse,
            median,
            q05,
            q95,
            seconds: quantile(&times, 0.5),
            ok: count(|status| matches!(status, Status::Stopped(stop) if stop.is_ok())),
            unconverged: count(|status| matches!(status, Status::Stopped(stop) if !stop.is_ok())),
            failed: count(|status| status == Status::Failed),
        }
    }

    fn less(self, baseline: Self, n: usize) -> Difference<'a> {
        let differences: Vec<f64> = self
            .at(n)
            .zip(baseline.at(n))
            .map(|(a, b)| a.0 - b.0)
            .filter(|gap| gap.is_finite())
            .collect();
        let (mean, mcse) = mean_and_error(&differences);
        Difference {
            key: self.key(),
            baseline: &self.results.design().cells[self.cell].estimators[baseline.arm],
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
        self.cells_and_sizes()
            .flat_map(|(cell, n)| self.series_of(cell).map(move |series| series.summary(n)))
            .collect()
    }

    /// The largest Monte Carlo error of the first metric in `cell`, over its sizes and estimators.
    pub(crate) fn largest_mcse(&self, cell: usize) -> f64 {
        let of_track = |track: Track<'_>| {
            self.design().cells[cell]
                .sizes
                .iter()
                .map(|&n| track.summary(n).mcse)
                .fold(0.0, f64::max)
        };
        self.series_of(cell).filter(|track| track.metric == 0).map(of_track).fold(0.0, f64::max)
    }

    /// Each estimator against each that the study lists before it.
    #[doc(hidden)]
    pub fn differences(&self) -> Vec<Difference<'_>> {
        let against_earlier = |(cell, n): (usize, usize)| {
            self.series_of(cell).flat_map(move |series| {
                (0..series.arm).map(move |arm| series.less(Track { arm, ..series }, n))
            })
        };
        self.cells_and_sizes()
            .flat_map(against_earlier)
            .filter(|difference| difference.pairs > 0)
            .collect()
    }
}
