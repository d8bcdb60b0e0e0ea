//! Whether the error falls as the data grows, judged from the rows alone.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::rows::{Key, Results, Status, Track};
use super::summary::{mean_and_error, quantile};
use crate::conclusion::Conclusion;
use crate::metrics::Metric;

const RESAMPLES: usize = 1000;

/// With fewer replicates at a size, resampling them says nothing of their spread.
const LEAST_REPLICATES: usize = 3;

/// The slope is taken over the larger half of the sizes, and over this many at least if there are.
const LEAST_SIZES: usize = 3;

/// Errors lie between 0 and 1. Below this they are rounding, whose slope means nothing.
const ROUNDING: f64 = 1e-12;

/// One line of `verdicts.csv`. A simulation is evidence, not proof.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Verdict<'a> {
    /// What was measured.
    pub key: Key<'a>,
    /// The slope of log mean error on log n over the larger sizes; NaN with fewer than two.
    pub slope: f64,
    /// The lower end of its 95% bootstrap interval; NaN with too few replicates.
    pub slope_low: f64,
    /// The upper end.
    pub slope_high: f64,
    /// What the interval shows.
    pub conclusion: Conclusion,
    /// What the study file says of theory. It does not feed the conclusion.
    pub expected: Option<Conclusion>,
    /// The population error, where it can be computed. Nor does this.
    pub limit: Option<f64>,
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

/// The slope over the larger of `errors`' sizes, with its percentile interval from resampling the replicates of each.
fn slope_with_interval(errors: &[(usize, Vec<f64>)], seed: u64) -> [f64; 3] {
    let larger = &errors[errors.len().saturating_sub(errors.len().div_ceil(2).max(LEAST_SIZES))..];
    if larger.len() < 2 || larger.iter().all(|(_, errors)| mean_and_error(errors).0 < ROUNDING) {
        return [f64::NAN; 3];
    }
    let estimate = slope(larger.iter().map(|(n, errors)| (*n, mean_and_error(errors).0)));
    if larger.iter().any(|(_, errors)| errors.len() < LEAST_REPLICATES) {
        return [estimate, f64::NAN, f64::NAN];
    }
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut resampled_mean = |errors: &[f64]| {
        errors.iter().map(|_| errors[rng.random_range(0..errors.len())]).sum::<f64>()
            / errors.len() as f64
    };
    let mut slopes: Vec<f64> = (0..RESAMPLES)
        .map(|_| slope(larger.iter().map(|(n, errors)| (*n, resampled_mean(errors)))))
        .collect();
    slopes.sort_by(f64::total_cmp);
    [estimate, quantile(&slopes, 0.025), quantile(&slopes, 0.975)]
}

impl<'a> Track<'a> {
    fn verdict(self) -> Option<Verdict<'a>> {
        let (design, metric) = (self.results.design(), self.metric());
        metric.error(0.0)?;
        let cell = &design.cells[self.cell];
        let arm = &cell.estimators[self.arm];
        let attempted = |n: &&usize| self.at(**n).any(|(_, status)| status != Status::Skipped);
        let errors_at = |&n: &usize| {
            (
                n,
                self.values(n)
                    .into_iter()
                    .filter_map(|value| metric.error(value))
                    .collect::<Vec<f64>>(),
            )
        };
        let errors: Vec<(usize, Vec<f64>)> =
            cell.sizes.iter().filter(attempted).map(errors_at).collect();
        // An estimator that fails at the largest size has not been seen to converge.
        let [slope, slope_low, slope_high] = match errors.last()?.1.is_empty() {
            true => [f64::NAN; 3],
            false => {
                let measured: Vec<_> =
                    errors.into_iter().filter(|(_, errors)| !errors.is_empty()).collect();
                slope_with_interval(
                    &measured,
                    cell.hash(design.seed).text(&arm.id).text(metric.name()).finish(),
                )
            }
        };
        let limit = arm.limit.filter(|_| metric == Metric::SubspaceError);
        Some(Verdict {
            key: self.key(),
            slope,
            slope_low,
            slope_high,
            conclusion: Conclusion::of_interval(slope_low, slope_high),
            expected: arm.expected,
            limit,
        })
    }
}

impl Results {
    /// A verdict on each estimator's subspace error and 1 − MCC in each scenario.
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
        let [slope, low, high] = slope_with_interval(&[10, 100, 1000, 2000, 4000].map(at), 0);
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
