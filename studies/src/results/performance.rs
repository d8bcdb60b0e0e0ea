//! The performance measures of Morris, White and Crowther (2019), each with its Monte Carlo standard error.

use std::collections::HashMap;

use super::rows::{Kept, Key, Results};
use super::summary::mean_and_error;

/// The normal quantile of a 95% interval.
const CRITICAL: f64 = 1.959_963_984_540_054;

/// One line of `performance.csv`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Performance<'a> {
    /// The scenario and the estimator. Its `metric` is the measure: `bias`, `empirical_se`, `model_se`, `mse`,
    /// `coverage` or `interval_length`.
    pub key: Key<'a>,
    /// The sample size.
    pub n: usize,
    /// The name of the true value.
    pub estimand: &'a str,
    /// The measure's value.
    pub value: f64,
    /// Its Monte Carlo standard error.
    pub mcse: f64,
    /// The replicates that it is taken over.
    pub replicates: usize,
}

/// Each measure that `estimates` allow, with its error and its count. The truth may differ between replicates, so
/// spreads are those of the estimate less the truth.
fn measures(estimates: &[&Kept]) -> Vec<(&'static str, (f64, f64), usize)> {
    let each = |of: &dyn Fn([Option<f64>; 5]) -> Option<f64>| {
        estimates.iter().filter_map(|kept| of(kept.numbers)).collect::<Vec<f64>>()
    };
    let interval = |[_, value, error, low, high]: [Option<f64>; 5]| {
        low.zip(high)
            .or(value.zip(error).map(|(x, error)| (x - CRITICAL * error, x + CRITICAL * error)))
    };
    let errors = each(&|[truth, value, ..]| Some(value? - truth?));
    let variances = each(&|[_, _, error, ..]| Some(error?.powi(2)));
    let covered = each(&|numbers| {
        interval(numbers)
            .zip(numbers[0])
            .map(|((low, high), truth)| f64::from(low <= truth && truth <= high))
    });
    let lengths = each(&|numbers| interval(numbers).map(|(low, high)| high - low));

    let (count, bias, (variance, of_variance), coverage) = (
        errors.len() as f64,
        mean_and_error(&errors),
        mean_and_error(&variances),
        mean_and_error(&covered).0,
    );
    let spread = bias.1 * count.sqrt();
    let all = [
        ("bias", bias, errors.len()),
        ("empirical_se", (spread, spread / (2.0 * (count - 1.0)).sqrt()), errors.len()),
        ("model_se", (variance.sqrt(), of_variance / (2.0 * variance.sqrt())), variances.len()),
        (
            "mse",
            mean_and_error(&errors.iter().map(|error| error * error).collect::<Vec<f64>>()),
            errors.len(),
        ),
        (
            "coverage",
            (coverage, (coverage * (1.0 - coverage) / covered.len() as f64).sqrt()),
            covered.len(),
        ),
        ("interval_length", mean_and_error(&lengths), lengths.len()),
    ];
    all.into_iter().filter(|(_, (value, _), _)| !value.is_nan()).collect()
}

impl Results {
    /// How each estimate of a true value performs, by scenario, size and estimator.
    pub fn performance(&self) -> Vec<Performance<'_>> {
        let mut lines = Vec::new();
        for (cell, n) in self.cells_and_sizes() {
            for track in self.series_of(cell).filter(|track| track.metric == 0) {
                let (mut places, mut estimands) = (HashMap::new(), Vec::<Vec<&Kept>>::new());
                for kept in track
                    .fits(n)
                    .flat_map(|outcome| &outcome.estimates)
                    .filter(|kept| kept.numbers[0].is_some())
                {
                    let at = *places.entry(&kept.name).or_insert(estimands.len());
                    estimands.resize_with(places.len(), Vec::new);
                    estimands[at].push(kept);
                }
                for estimates in estimands {
                    let line = |(metric, (value, mcse), replicates)| Performance {
                        key: Key { metric, ..track.key() },
                        n,
                        estimand: &estimates[0].name,
                        value,
                        mcse,
                        replicates,
                    };
                    lines.extend(measures(&estimates).into_iter().map(line));
                }
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measures_are_those_worked_by_hand() {
        let kept = [(1.0, 0.5), (2.0, 1.0), (6.0, 1.5)].map(|(value, error)| Kept {
            name: String::new(),
            numbers: [Some(2.0), Some(value), Some(error), None, None],
        });
        let wanted = [
            (1.0, (7.0_f64 / 3.0).sqrt()),
            (7.0_f64.sqrt(), 7.0_f64.sqrt() / 2.0),
            ((7.0_f64 / 6.0).sqrt(), (49.0_f64 / 48.0 / 14.0).sqrt()),
            (17.0 / 3.0, 241.0_f64.sqrt() / 3.0),
            (1.0 / 3.0, (2.0_f64 / 27.0).sqrt()),
            (2.0 * CRITICAL, CRITICAL / 3.0_f64.sqrt()),
        ];
        let found = measures(&kept.each_ref());
        assert_eq!(found.len(), 6);
        for ((name, found, _), wanted) in found.into_iter().zip(wanted) {
            assert!((found.0 - wanted.0).abs() + (found.1 - wanted.1).abs() < 1e-12, "{name}");
        }
    }
}
