//! Whether the error falls as the data grows, judged from the rows alone.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::caveat::Caveat;
use super::rows::{Key, Results, Status, Track};
use super::summary::mean_and_error;
use crate::conclusion::Conclusion;
use crate::metrics::MetricKind;

/// With fewer replicates at a size, they say too little of their spread.
const LEAST_REPLICATES: usize = 3;

/// The slope is taken over the larger half of the sizes, and over this many at least if there are.
const LEAST_SIZES: usize = 3;

/// Errors lie between 0 and 1. Below this they are rounding, whose slope means nothing.
const ROUNDING: f64 = 1e-12;

/// One line of `verdicts.csv`. A simulation is evidence, not proof.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict<'a> {
    /// What was measured.
    pub key: Key<'a>,
    /// The slope of log mean error on log n over the larger sizes; NaN with fewer than two.
    pub slope: f64,
    /// The lower end of its 95% interval; NaN with too few replicates.
    pub slope_low: f64,
    /// The upper end.
    pub slope_high: f64,
    /// What the interval shows.
    pub conclusion: Conclusion,
    /// What the study file says of theory. It does not feed the conclusion.
    pub expected: Option<Conclusion>,
    /// The population error, where it can be computed. Nor does this.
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

/// The least-squares slope of log error on log n.
fn slope(points: impl Iterator<Item = (usize, f64)>) -> f64 {
    // An error of exactly 0 is rounding's best.
    let (x, y): (Vec<f64>, Vec<f64>) =
        points.map(|(n, error)| ((n as f64).ln(), error.max(f64::EPSILON).ln())).unzip();
    let centre = mean_and_error(&x).0;
    let covariance: f64 = x.iter().zip(&y).map(|(x, y)| (x - centre) * y).sum();
    covariance / x.iter().map(|x| (x - centre).powi(2)).sum::<f64>()
}

/// The sizes that a slope is taken over.
fn larger<T>(sizes: &[T]) -> &[T] {
    &sizes[sizes.len().saturating_sub(sizes.len().div_ceil(2).max(LEAST_SIZES))..]
}

/// The slope over the larger of `errors`' sizes, with its interval: Student's, on Welch's degrees of freedom.
///
/// A bootstrap of three or five replicates is far too narrow.
fn slope_with_interval(errors: &[(usize, Vec<f64>)]) -> [f64; 3] {
    let larger = larger(errors);
    if larger.len() < 2 || larger.iter().all(|(_, errors)| mean_and_error(errors).0 < ROUNDING) {
        return [f64::NAN; 3];
    }
    let estimate = slope(larger.iter().map(|(n, errors)| (*n, mean_and_error(errors).0)));
    if larger.iter().any(|(_, errors)| errors.len() < LEAST_REPLICATES) {
        return [estimate, f64::NAN, f64::NAN];
    }
    let logs: Vec<f64> = larger.iter().map(|(n, _)| (*n as f64).ln()).collect();
    let centre = mean_and_error(&logs).0;
    let squares: f64 = logs.iter().map(|x| (x - centre).powi(2)).sum();
    let (mut variance, mut of_variance) = (0.0, 0.0);
    for ((_, errors), x) in larger.iter().zip(logs) {
        let (mean, error) = mean_and_error(errors);
        let part = ((x - centre) / squares * error / mean.max(f64::EPSILON)).powi(2);
        (variance, of_variance) =
            (variance + part, of_variance + part * part / (errors.len() - 1) as f64);
    }
    let quantile = StudentsT::new(0.0, 1.0, variance * variance / of_variance)
        .map_or(0.0, |t| t.inverse_cdf(0.975));
    [estimate, estimate - quantile * variance.sqrt(), estimate + quantile * variance.sqrt()]
}

impl<'a> Track<'a> {
    /// The verdict, and why it should not be taken at its word.
    fn verdict(self) -> Option<Verdict<'a>> {
        let (design, metric) = (self.results.design(), self.metric());
        let goal = metric.goal?;
        let cell = &design.cells[self.cell];
        let arm = &cell.estimators[self.arm];
        let attempted = |n: &&usize| self.at(**n).any(|(_, status)| status != Status::Skipped);
        let errors_at = |&n: &usize| {
            (n, self.values(n).into_iter().map(|value| goal.error(value)).collect::<Vec<f64>>())
        };
        let errors: Vec<(usize, Vec<f64>)> =
            cell.sizes.iter().filter(attempted).map(errors_at).collect();
        let (sizes, last): (Vec<usize>, _) = (
            larger(&errors).iter().map(|(n, _)| *n).collect(),
            mean_and_error(&errors.last()?.1).0,
        );
        // An estimator that fails at the largest size has not been seen to converge.
        let [slope, slope_low, slope_high] = match errors.last()?.1.is_empty() {
            true => [f64::NAN; 3],
            false => {
                let measured: Vec<_> =
                    errors.into_iter().filter(|(_, errors)| !errors.is_empty()).collect();
                slope_with_interval(&measured)
            }
        };
        let limit = arm.limit.filter(|_| metric.kind == MetricKind::SubspaceError);
        let conclusion = if self.has_survivorship_bias(&sizes) {
            Conclusion::Undecided
        } else {
            Conclusion::of_interval(slope_low, slope_high)
        };
        let mut caveats = self.fit_caveats(&sizes);
        caveats.extend(self.small_sample_caveat(conclusion, limit, last));
        Some(Verdict {
            key: self.key(),
            slope,
            slope_low,
            slope_high,
            conclusion,
            expected: arm.expected,
            limit,
            caveats,
        })
    }
}

impl Results {
    /// A verdict on each estimator in each scenario, for each metric that measures an error.
    pub fn verdicts(&self) -> Vec<Verdict<'_>> {
        (0..self.design().cells.len())
            .flat_map(|cell| self.series_of(cell))
            .filter_map(Track::verdict)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(error: impl Fn(f64) -> f64, scatter: f64, replicates: usize) -> (f64, Conclusion) {
        let at = |n: usize| {
            (
                n,
                (0..replicates)
                    .map(|r| error(n as f64) * (1.0 + scatter * [-1.0, 1.0][r % 2]))
                    .collect(),
            )
        };
        let [slope, low, high] = slope_with_interval(&[10, 100, 1000, 2000, 4000].map(at));
        (slope, Conclusion::of_interval(low, high))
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
        use rand::{RngExt, SeedableRng};
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(1);
        // The length of a normal vector in 1 or 8 dimensions, as a subspace error is in few or many.
        for (replicates, dimensions) in [(3, 1), (3, 8), (5, 1), (5, 8), (20, 8)] {
            let mut error = |n: usize| {
                ((0..dimensions)
                    .map(|_| rng.sample::<f64, _>(rand_distr::StandardNormal).powi(2))
                    .sum::<f64>()
                    / n as f64)
                    .sqrt()
            };
            let covers = |_: &usize| {
                let [_, low, high] = slope_with_interval(
                    &[100, 1000, 10_000].map(|n| (n, (0..replicates).map(|_| error(n)).collect())),
                );
                low <= -0.5 && -0.5 <= high
            };
            let coverage = (0..4000).filter(covers).count() as f64 / 4000.0;
            println!("{replicates} replicates, {dimensions} dimensions: {coverage}");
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
