//! Turns an estimator's distribution into its limit, its predicted curves and the rows that it needs.

use latentkit_estimators::Result;

use super::distribution::{Distribution, Limit, MetricMoments};
use crate::metrics::{BuiltIn, Goal, MetricInfo, OfLoadings};
use crate::theory_record::{ArmTheory, MetricTheory, Prediction};

/// First-order theory holds while the root mean square sampling error is below this.
const MAX_SAMPLING_ERROR: f64 = 0.1;

/// A prediction is given if the few truths behind it make it uncertain by at most this fraction of the error.
const MAX_RELATIVE_UNCERTAINTY: f64 = 0.05;

/// A limit that does not differ significantly from 0 is stated only if its standard error is below this.
const MAX_ERROR_OF_ZERO_LIMIT: f64 = 0.05;

/// The rows needed are found to this relative accuracy, in at most this many steps.
const ROWS_TOLERANCE: f64 = 2e-3;
const MAX_STEPS: usize = 30;

/// No more rows than this are ever recommended.
const MAX_ROWS: f64 = 1e15;

/// What is wanted of the theory of one cell.
pub(crate) struct Request<'a> {
    /// The metrics to predict, at these `sizes` and for the mean of so many `replicates`.
    pub metrics: &'a [MetricInfo],
    pub sizes: &'a [usize],
    pub replicates: usize,
    pub target_error: f64,
}

/// A metric that a distribution can predict.
#[derive(Clone, Copy)]
struct Predictable {
    function: OfLoadings,
    goal: Goal,
}

impl Predictable {
    fn new(metric: &BuiltIn, distribution: &Distribution) -> Option<Self> {
        let function =
            metric.of_loadings.filter(|function| function.target == distribution.target())?;
        Some(Self { function, goal: metric.goal? })
    }

    /// The error at the limit. Without a bias it is exactly 0, whatever rounding leaves.
    fn limit(self, distribution: &Distribution) -> Result<f64> {
        if !distribution.is_biased {
            return Ok(0.0);
        }
        Ok(self.goal.error(distribution.at_limit(self.function)?.mean))
    }
}

/// What the `distribution` says of its estimator.
pub(crate) fn describe_arm(
    distribution: &Distribution,
    request: &Request<'_>,
) -> Result<ArmTheory> {
    let mut theory = ArmTheory { variance: distribution.variance(), ..ArmTheory::default() };
    if let Limit::Unknown(reason) = distribution.limit {
        return Ok(ArmTheory { reason: reason.to_owned(), ..theory });
    }
    theory.reason = distribution.no_variance.as_ref().map(ToString::to_string).unwrap_or_default();
    if let Some(main) = Predictable::new(distribution.target().main_metric(), distribution) {
        let limit = main.limit(distribution)?;
        let between_truths = if distribution.is_biased {
            distribution.at_limit(main.function)?.between_truths
        } else {
            0.0
        };
        let limit_se = distribution.limit_error(main.function)?.hypot(between_truths);
        if !distribution.is_biased && limit_se > MAX_ERROR_OF_ZERO_LIMIT {
            let reason = "its fits to large samples vary too much to show a limit".to_owned();
            return Ok(ArmTheory { reason, ..theory });
        }
        theory.limit = Some(limit);
        theory.limit_se = Some(limit_se);
        if let Some(variance) = theory.variance.filter(|_| limit < request.target_error) {
            theory.rows_needed =
                rows_needed(distribution, main.function, limit, variance, request.target_error)?;
        }
    }
    for info in request.metrics {
        theory.metrics.push(
            match info.definition().and_then(|metric| Predictable::new(metric, distribution)) {
                Some(metric) => describe_metric(distribution, metric, request)?,
                None => MetricTheory::default(),
            },
        );
    }
    Ok(theory)
}

/// The limit of a `metric`, and its prediction at each size where that is as precise as the simulation will be.
fn describe_metric(
    distribution: &Distribution,
    metric: Predictable,
    request: &Request<'_>,
) -> Result<MetricTheory> {
    let limit = metric.limit(distribution)?;
    let limit_error = distribution.limit_error(metric.function)?;
    let is_certain = distribution.limit == Limit::Certain;
    let mut theory = MetricTheory {
        limit: is_certain.then_some(limit),
        limit_se: (is_certain && limit > 0.0 && limit_error > 0.0).then_some(limit_error),
        predictions: Vec::new(),
    };
    let Some(variance) = distribution.total_variance() else { return Ok(theory) };
    for &n in request.sizes {
        let MetricMoments { mean, deviation, between_truths } =
            distribution.at_size(metric.function, n as f64)?;
        let error = metric.goal.error(mean);
        let simulation_error = deviation / (request.replicates as f64).sqrt();
        // The limit matters in proportion to its share of the error.
        let from_limit = limit_error * (limit / error).min(1.0);
        // A limit that is stated as 0 can hide a bias of the size of its own standard error.
        let may_hide_bias = !distribution.is_biased && limit_error > error;
        let is_precise = !may_hide_bias
            && from_limit <= simulation_error
            && between_truths <= simulation_error.max(MAX_RELATIVE_UNCERTAINTY * error);
        theory.predictions.push(is_precise.then(|| Prediction {
            mean,
            deviation,
            standard_error: from_limit.hypot(between_truths),
            is_asymptotic: !distribution.drifts
                && variance / n as f64 <= MAX_SAMPLING_ERROR.powi(2),
        }));
    }
    Ok(theory)
}

/// The n at which the mean of `metric` falls to the `target`, which is above its `limit`.
///
/// The squared error is nearly the squared limit plus a multiple of 1/n, so each step solves that model.
fn rows_needed(
    distribution: &Distribution,
    metric: OfLoadings,
    limit: f64,
    variance: f64,
    target: f64,
) -> Result<Option<u64>> {
    let allowance = target * target - limit * limit;
    let mut rows = (variance / allowance).max(1.0);
    for _ in 0..MAX_STEPS {
        let excess = distribution.at_size(metric, rows)?.mean.powi(2) - limit * limit;
        let ratio = (excess / allowance).clamp(0.1, 10.0);
        rows = (rows * ratio).max(1.0);
        if (ratio - 1.0).abs() < ROWS_TOLERANCE {
            break;
        }
    }
    Ok((rows <= MAX_ROWS).then(|| rows.ceil() as u64))
}

/// For each metric, its means under the `distribution` of an efficient estimator, or none if it cannot be predicted.
pub(crate) fn efficient_means(
    distribution: &Distribution,
    request: &Request<'_>,
) -> Result<Vec<Vec<f64>>> {
    let curve = |info: &MetricInfo| match info
        .definition()
        .and_then(|metric| Predictable::new(metric, distribution))
    {
        Some(metric) => request
            .sizes
            .iter()
            .map(|&n| Ok(distribution.at_size(metric.function, n as f64)?.mean))
            .collect(),
        None => Ok(Vec::new()),
    };
    request.metrics.iter().map(curve).collect()
}
