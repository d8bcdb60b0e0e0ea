//! Whether the error falls to 0 as the data grows.
//!
//! A known limit decides. Otherwise the rows do, by the least-squares slope of log mean error on log n, and by a
//! test for a floor under the curve.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::caveat::Caveat;
use super::floor::{CurvePoint, Floor, test_for_floor};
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

/// A consistent estimator's error falls as n to the power of minus this, while the columns are fixed.
const ROOT_N_RATE: f64 = 0.5;

/// An error above this is too near its maximum to follow an asymptotic curve.
const SATURATED_ERROR: f64 = 0.5;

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
    /// What the limit, or else the curve, shows.
    pub conclusion: Conclusion,
    /// Whether the limit decided the conclusion.
    pub is_decided_by_limit: bool,
    /// The conclusion that the study file expects from theory. It does not affect the conclusion.
    pub expected: Option<Conclusion>,
    /// The error as n → ∞, where that is known.
    pub limit: Option<f64>,
    /// The standard error of that limit, if it was estimated from large samples.
    pub limit_se: Option<f64>,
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
    /// The r of the rate n^(−r) at which a consistent estimator's error should fall.
    ///
    /// The squared error of a subspace is proportional to d/n, so with d = nᵃ it is (1 − a)/2. If the columns grow
    /// as fast as the rows, only a growing signal can make the error fall, and the usual rate is the yardstick.
    fn expected_rate(self) -> f64 {
        let growth = self.cell().per_n.get("dim").map(|growth| growth.power);
        ROOT_N_RATE * (1.0 - growth.filter(|power| (0.0..1.0).contains(power)).unwrap_or(0.0))
    }

    /// The error as n → ∞, if theory or the data model is certain of it.
    fn limit(self) -> Option<f64> {
        let exact = self.arm().limit.filter(|_| self.metric().kind == MetricKind::SubspaceError);
        exact.or(self.theory().and_then(|theory| theory.limit))
    }

    /// What the errors at these `sizes` show by themselves, given their `slope`.
    fn judge_curve(self, sizes: &[ErrorsAtSize], slope: &Slope) -> Conclusion {
        let rate = self.expected_rate();
        let by_slope = Conclusion::from_slope_interval(slope.low, slope.high, rate);
        if slope.low.is_nan() || matches!(by_slope, Conclusion::Plateau | Conclusion::Worsening) {
            return by_slope;
        }
        let point = |size: &ErrorsAtSize| {
            let mean = sample_mean(&size.errors);
            CurvePoint {
                n: size.n as f64,
                mean: mean.value,
                mcse: mean.mcse,
                replicates: size.errors.len(),
            }
        };
        let is_usable = |point: &CurvePoint| {
            point.replicates >= MIN_REPLICATES
                && (NEGLIGIBLE_ERROR..SATURATED_ERROR).contains(&point.mean)
        };
        let points: Vec<CurvePoint> = sizes.iter().map(point).collect();
        let first = points.iter().rposition(|point| !is_usable(point)).map_or(0, |last| last + 1);
        let is_squared = self.metric().definition().is_some_and(|metric| metric.is_squared);
        match test_for_floor(&points[first..], if is_squared { 1.0 } else { 2.0 }, rate) {
            Floor::Found => Conclusion::Plateau,
            Floor::Possible => Conclusion::Undecided,
            Floor::NotSeen => by_slope,
        }
    }

    /// Judges this metric's error for this estimator and scenario, and adds the caveats.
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
        // An estimator that fails at the largest size has not been seen to converge.
        let is_unseen = final_errors.is_empty();
        attempted.retain(|size| !size.errors.is_empty());
        let slope = if is_unseen { UNKNOWN_SLOPE } else { fit_slope(&attempted) };
        let mut caveats = self.fit_caveats(&sizes);
        let is_judged = !is_unseen && !self.has_survivorship_bias(&sizes);
        let by_curve =
            if is_judged { self.judge_curve(&attempted, &slope) } else { Conclusion::Undecided };

        // The limit is that of the optimum, and says nothing of fits that stop short of it.
        let limit = self.limit();
        let reaches_optimum =
            !caveats.iter().any(|caveat| matches!(caveat, Caveat::Unconverged { .. }));
        let by_limit = limit.filter(|_| is_judged && reaches_optimum).map(|limit| match by_curve {
            _ if limit == 0.0 => Conclusion::Converging,
            Conclusion::Worsening => Conclusion::Worsening,
            _ => Conclusion::Plateau,
        });
        let by_slope = Conclusion::from_slope_interval(slope.low, slope.high, self.expected_rate());
        let appearance = if is_judged && by_limit.is_some() { by_slope } else { by_curve };
        caveats.extend(self.small_sample_caveat(appearance, limit, final_error));
        caveats.extend(self.disagreement_caveat());
        Some(Verdict {
            key: self.key(),
            slope: slope.value,
            slope_low: slope.low,
            slope_high: slope.high,
            conclusion: by_limit.unwrap_or(by_curve),
            is_decided_by_limit: by_limit.is_some(),
            expected: self.arm().expected,
            limit,
            limit_se: self.theory().and_then(|theory| theory.limit_se),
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
        (slope.value, Conclusion::from_slope_interval(slope.low, slope.high, ROOT_N_RATE))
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
