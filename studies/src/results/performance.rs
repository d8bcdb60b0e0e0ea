//! The performance measures of Morris, White and Crowther (2019), each with its Monte Carlo standard error.

use std::collections::HashMap;

use super::rows::{Key, Results, Series};
use super::summary::{MonteCarloEstimate, sample_mean};
use crate::records::EstimateRecord;

/// The 97.5% quantile of the standard normal distribution.
const Z_975: f64 = 1.959_963_984_540_054;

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
    /// The number of replicates that it is taken over.
    pub replicates: usize,
}

/// One performance measure of one estimand.
struct Measure {
    name: &'static str,
    estimate: MonteCarloEstimate,
    replicates: usize,
}

/// The estimator's own interval, or else the 95% Wald interval from its standard error.
fn interval(estimate: &EstimateRecord) -> Option<(f64, f64)> {
    estimate.low.zip(estimate.high).or_else(|| {
        let value = estimate.value?;
        let half_width = Z_975 * estimate.standard_error?;
        Some((value - half_width, value + half_width))
    })
}

/// The bias, empirical and model standard errors, mean squared error, coverage and interval length
/// of one estimand, over the replicates' `estimates`. A measure that cannot be computed is left
/// out.
///
/// The truth may differ between replicates, so the empirical standard error is the standard
/// deviation of the estimate minus the truth.
fn measures(estimates: &[&EstimateRecord]) -> Vec<Measure> {
    let collect = |quantity: fn(&EstimateRecord) -> Option<f64>| -> Vec<f64> {
        estimates.iter().copied().filter_map(quantity).collect()
    };
    let errors = collect(|estimate| Some(estimate.value? - estimate.truth?));
    let squared_errors: Vec<f64> = errors.iter().map(|error| error * error).collect();
    let variances = collect(|estimate| Some(estimate.standard_error?.powi(2)));
    let lengths = collect(|estimate| interval(estimate).map(|(low, high)| high - low));
    let covered = collect(|estimate| {
        let (low, high) = interval(estimate)?;
        Some(f64::from((low..=high).contains(&estimate.truth?)))
    });

    let count = errors.len() as f64;
    let bias = sample_mean(&errors);
    let deviation = bias.mcse * count.sqrt();
    let empirical_se =
        MonteCarloEstimate { value: deviation, mcse: deviation / (2.0 * (count - 1.0)).sqrt() };
    // The model standard error is a root mean square, whose own error follows by the delta method.
    let variance = sample_mean(&variances);
    let root = variance.value.sqrt();
    let model_se = MonteCarloEstimate { value: root, mcse: variance.mcse / (2.0 * root) };
    let rate = sample_mean(&covered).value;
    let coverage = MonteCarloEstimate {
        value: rate,
        mcse: (rate * (1.0 - rate) / covered.len() as f64).sqrt(),
    };

    let measure = |name, estimate, over: &[f64]| Measure { name, estimate, replicates: over.len() };
    let mut measures = vec![
        measure("bias", bias, &errors),
        measure("empirical_se", empirical_se, &errors),
        measure("model_se", model_se, &variances),
        measure("mse", sample_mean(&squared_errors), &errors),
        measure("coverage", coverage, &covered),
        measure("interval_length", sample_mean(&lengths), &lengths),
    ];
    measures.retain(|measure| !measure.estimate.value.is_nan());
    measures
}

/// The estimates at size `n` that have a true value, grouped by estimand in order of first appearance.
fn group_by_estimand(series: Series<'_>, n: usize) -> Vec<Vec<&EstimateRecord>> {
    let mut indices = HashMap::new();
    let mut groups: Vec<Vec<&EstimateRecord>> = Vec::new();
    for estimate in series.fits(n).flat_map(|fit| &fit.estimates) {
        if estimate.truth.is_some() {
            let index = *indices.entry(&estimate.name).or_insert(groups.len());
            groups.resize_with(indices.len(), Vec::new);
            groups[index].push(estimate);
        }
    }
    groups
}

impl Results {
    /// The performance measures of each estimand, by scenario, size and estimator.
    pub fn performance(&self) -> Vec<Performance<'_>> {
        let mut lines = Vec::new();
        // Estimates belong to a fit and not to a metric, so one series for each arm is enough.
        for (series, n) in
            self.series_by_size().into_iter().filter(|(series, _)| series.metric_index == 0)
        {
            for estimates in group_by_estimand(series, n) {
                for Measure { name, estimate, replicates } in measures(&estimates) {
                    lines.push(Performance {
                        key: Key { metric: name, ..series.key() },
                        n,
                        estimand: &estimates[0].name,
                        value: estimate.value,
                        mcse: estimate.mcse,
                        replicates,
                    });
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
    fn the_measures_match_their_closed_forms() {
        let estimates = [(1.0, 0.5), (2.0, 1.0), (6.0, 1.5)].map(|(value, error)| {
            EstimateRecord::from_numbers(
                String::new(),
                [Some(2.0), Some(value), Some(error), None, None],
            )
        });
        let expected = [
            (1.0, (7.0_f64 / 3.0).sqrt()),
            (7.0_f64.sqrt(), 7.0_f64.sqrt() / 2.0),
            ((7.0_f64 / 6.0).sqrt(), (49.0_f64 / 48.0 / 14.0).sqrt()),
            (17.0 / 3.0, 241.0_f64.sqrt() / 3.0),
            (1.0 / 3.0, (2.0_f64 / 27.0).sqrt()),
            (2.0 * Z_975, Z_975 / 3.0_f64.sqrt()),
        ];
        let found = measures(&estimates.each_ref());
        assert_eq!(found.len(), 6);
        for (Measure { name, estimate, .. }, (value, mcse)) in found.into_iter().zip(expected) {
            assert!(
                (estimate.value - value).abs() + (estimate.mcse - mcse).abs() < 1e-12,
                "{name}"
            );
        }
    }
}
