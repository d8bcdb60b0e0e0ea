//! Whether the error falls as the data grows, judged from the rows alone.
//!
//! The rate of convergence is the least-squares slope of log mean error on log n.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::caveat::Caveat;
use super::rows::{Key, Results, Series};
use super::summary::sample_mean;
use crate::conclusion::Conclusion;
use crate::metrics::MetricKind;
use crate::records::Status;

/// With fewer replicates at a size, their variance is too uncertain for an interval.
const MIN_REPLICATES: usize = 3;

/// The slope is fitted to the larger half of the sizes, but to at least this many if the study has them.
const MIN_SIZES: usize = 3;

/// Errors lie between 0 and 1. Below this they are rounding error, whose slope means nothing.
const NEGLIGIBLE_ERROR: f64 = 1e-12;

/// One line of `verdicts.csv`. A simulation is evidence, not proof.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict<'a> {
    /// What was measured.
    pub key: Key<'a>,
    /// The slope of log mean error on log n over the larger sizes. It is NaN with fewer than two.
    pub slope: f64,
    /// The lower end of the slope's 95% interval. It is NaN with too few replicates.
    pub slope_low: f64,
    /// The upper end of that interval.
    pub slope_high: f64,
    /// What the interval shows.
    pub conclusion: Conclusion,
    /// The conclusion that the study file expects from theory. It does not affect the conclusion.
    pub expected: Option<Conclusion>,
    /// The error as n → ∞, where that can be computed. It does not affect the conclusion.
    pub limit: Option<f64>,
    /// The reasons to distrust the conclusion.
    pub caveats: Vec<Caveat>,
}

impl Verdict<'_> {
    /// The caveats as one text, which is the `caveat` column. It is empty if there are none.
    pub fn caveat_text(&self) -> String {
        self.caveats.iter().map(Caveat::to_string).collect::<Vec<_>>().join("; ")
    }
}

/// The errors of the replicates at one sample size.
struct ErrorsAtSize {
    n: usize,
    errors: Vec<f64>,
}

/// A slope with its 95% interval. What cannot be estimated is NaN.
struct Slope {
    value: f64,
    low: f64,
    high: f64,
}

const UNKNOWN_SLOPE: Slope = Slope { value: f64::NAN, low: f64::NAN, high: f64::NAN };

/// The larger half of the ascending `sizes`, rounded up, but at least `MIN_SIZES` of them if there
/// are that many.
fn largest_sizes(sizes: &[ErrorsAtSize]) -> &[ErrorsAtSize] {
    let count = sizes.len().div_ceil(2).max(MIN_SIZES);
    &sizes[sizes.len().saturating_sub(count)..]
}

/// Fits the slope of log mean error on log n over the largest of `sizes`.
///
/// The variance of each log mean follows by the delta method, and the interval is Student's, on the
/// Welch–Satterthwaite degrees of freedom. A bootstrap of three or five replicates is far too narrow.
fn fit_slope(sizes: &[ErrorsAtSize]) -> Slope {
    let sizes = largest_sizes(sizes);
    let means: Vec<_> = sizes.iter().map(|size| sample_mean(&size.errors)).collect();
    if sizes.len() < 2 || means.iter().all(|mean| mean.value < NEGLIGIBLE_ERROR) {
        return UNKNOWN_SLOPE;
    }
    let log_sizes: Vec<f64> = sizes.iter().map(|size| (size.n as f64).ln()).collect();
    let centre = sample_mean(&log_sizes).value;
    let x: Vec<f64> = log_sizes.iter().map(|log_n| log_n - centre).collect();
    // An error of exactly 0 has no logarithm, and counts as the smallest that rounding leaves.
    let y = means.iter().map(|mean| mean.value.max(f64::EPSILON).ln());
    let sum_xx: f64 = x.iter().map(|x| x.powi(2)).sum();
    let sum_xy: f64 = x.iter().zip(y).map(|(x, y)| x * y).sum();
    let value = sum_xy / sum_xx;
    if sizes.iter().any(|size| size.errors.len() < MIN_REPLICATES) {
        return Slope { value, ..UNKNOWN_SLOPE };
    }

    let mut variance = 0.0;
    let mut welch_denominator = 0.0;
    for ((size, mean), x) in sizes.iter().zip(means).zip(x) {
        let term = (x / sum_xx * mean.mcse / mean.value.max(f64::EPSILON)).powi(2);
        variance += term;
        welch_denominator += term * term / (size.errors.len() - 1) as f64;
    }
    let degrees_of_freedom = variance * variance / welch_denominator;
    let quantile =
        StudentsT::new(0.0, 1.0, degrees_of_freedom).map_or(0.0, |t| t.inverse_cdf(0.975));
    let half_width = quantile * variance.sqrt();
    Slope { value, low: value - half_width, high: value + half_width }
}

impl<'a> Series<'a> {
    /// Classifies the slope of this metric's error for this estimator and scenario, and adds the
    /// caveats.
    ///
    /// The conclusion is `Undecided` if the largest size has no value, or if so many fits failed
    /// that the mean may be biased. It returns `None` if the metric has no target value, or if
    /// every fit was skipped.
    fn verdict(self) -> Option<Verdict<'a>> {
        let goal = self.metric().goal?;
        let mut attempted = Vec::new();
        for &n in &self.cell().sizes {
            if self.scores(n).any(|score| score.status != Status::Skipped) {
                let errors = self.values(n).into_iter().map(|value| goal.error(value)).collect();
                attempted.push(ErrorsAtSize { n, errors });
            }
        }
        let sizes: Vec<usize> = largest_sizes(&attempted).iter().map(|size| size.n).collect();
        let final_errors = &attempted.last()?.errors;
        let final_error = sample_mean(final_errors).value;
        let slope = if final_errors.is_empty() {
            // An estimator that fails at the largest size has not been seen to converge.
            UNKNOWN_SLOPE
        } else {
            attempted.retain(|size| !size.errors.is_empty());
            fit_slope(&attempted)
        };
        let conclusion = if self.has_survivorship_bias(&sizes) {
            Conclusion::Undecided
        } else {
            Conclusion::from_slope_interval(slope.low, slope.high)
        };
        let limit = self.arm().limit.filter(|_| self.metric().kind == MetricKind::SubspaceError);
        let mut caveats = self.fit_caveats(&sizes);
        caveats.extend(self.small_sample_caveat(conclusion, limit, final_error));
        Some(Verdict {
            key: self.key(),
            slope: slope.value,
            slope_low: slope.low,
            slope_high: slope.high,
            conclusion,
            expected: self.arm().expected,
            limit,
            caveats,
        })
    }
}

impl Results {
    /// A verdict on each estimator in each scenario, for each metric that measures an error.
    pub fn verdicts(&self) -> Vec<Verdict<'_>> {
        let cells = 0..self.design().cells.len();
        cells.flat_map(|cell| self.series_in(cell)).filter_map(Series::verdict).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;

    /// The slope and conclusion for replicates that lie alternately below and above `error(n)`, by the fraction `scatter`.
    fn judge(error: impl Fn(f64) -> f64, scatter: f64, replicates: usize) -> (f64, Conclusion) {
        let at_size = |n: usize| {
            let replicate = |r: usize| error(n as f64) * (1.0 + scatter * [-1.0, 1.0][r % 2]);
            ErrorsAtSize { n, errors: (0..replicates).map(replicate).collect() }
        };
        let slope = fit_slope(&[10, 100, 1000, 2000, 4000].map(at_size));
        (slope.value, Conclusion::from_slope_interval(slope.low, slope.high))
    }

    #[test]
    fn power_laws_get_their_slope_and_conclusion() {
        for (power, conclusion) in [
            (-0.5, Conclusion::Converging),
            (0.0, Conclusion::Plateau),
            (0.3, Conclusion::Worsening),
            (-0.18, Conclusion::Undecided),
        ] {
            let (slope, found) = judge(|n| n.powf(power), 0.02, 10);
            assert!((slope - power).abs() < 1e-12);
            assert_eq!(found, conclusion);
        }
    }

    #[test]
    fn the_interval_covers_the_true_slope_with_few_replicates() {
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(1);
        // The error is the length of a normal vector in 1 or 8 dimensions, as a subspace error is in few or many.
        for (replicates, dimensions) in [(3, 1), (3, 8), (5, 1), (5, 8), (20, 8)] {
            let mut error = |n: usize| {
                let squares = (0..dimensions).map(|_| rng.sample::<f64, _>(StandardNormal).powi(2));
                (squares.sum::<f64>() / n as f64).sqrt()
            };
            let covers = |_: &usize| {
                let sizes = [100, 1000, 10_000].map(|n| ErrorsAtSize {
                    n,
                    errors: (0..replicates).map(|_| error(n)).collect(),
                });
                let slope = fit_slope(&sizes);
                slope.low <= -0.5 && -0.5 <= slope.high
            };
            let coverage = (0..4000).filter(covers).count() as f64 / 4000.0;
            assert!((0.92..0.98).contains(&coverage), "{replicates}, {dimensions}: {coverage}");
        }
    }

    #[test]
    fn only_the_larger_sizes_count() {
        assert_eq!(
            judge(|n| if n < 1000.0 { 1.0 / n } else { 1e-4 }, 0.02, 10).1,
            Conclusion::Plateau
        );
    }

    #[test]
    fn noisy_or_few_replicates_and_rounding_decide_nothing() {
        assert_eq!(judge(|_| 4e-16, 0.02, 10).1, Conclusion::Undecided);
        assert_eq!(judge(|n| n.powf(-0.5), 0.9, 4).1, Conclusion::Undecided);
        assert_eq!(judge(|n| n.powf(-0.5), 0.0, 2).1, Conclusion::Undecided);
    }
}
