//! Computes the performance measures of one estimand, each with its Monte Carlo standard error.
//!
//! The formulas are those of Morris, White and Crowther (2019, table 6), as the R package rsimsum
//! applies them. The truth may differ between replicates, so every spread is that of the *errors*,
//! the estimates less the truth.

use super::summary::{MonteCarloEstimate, quantile, sample_mean};
use crate::figure_options::Measure;
use crate::records::EstimateRecord;

/// The 97.5% quantile of the standard normal distribution.
const Z_975: f64 = 1.959_963_984_540_054;

/// A true value below this fraction of its estimate is a rounded 0, to which no bias is relative.
const ZERO_TRUTH: f64 = 1e-10;

/// One replicate's estimate of an estimand.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    /// The replicate's position among those of its scenario and size.
    pub replicate: usize,
    pub truth: f64,
    /// The estimate less the truth.
    pub error: f64,
    standard_error: Option<f64>,
    /// The estimator's own interval, or else the 95% Wald interval from its standard error.
    pub interval: Option<(f64, f64)>,
}

impl Observation {
    /// Returns `None` unless `estimate` has both a value and a true value.
    pub(super) fn new(replicate: usize, estimate: &EstimateRecord) -> Option<Self> {
        let value = estimate.value?;
        let truth = estimate.truth?;
        let standard_error = estimate.standard_error;
        let wald = standard_error.map(|error| (value - Z_975 * error, value + Z_975 * error));
        let interval = estimate.low.zip(estimate.high).or(wald);
        Some(Self { replicate, truth, error: value - truth, standard_error, interval })
    }

    /// 1 if the interval holds `value` and 0 if it does not, or `None` without an interval.
    fn covers(&self, value: f64) -> Option<f64> {
        self.interval.map(|(low, high)| f64::from((low..=high).contains(&value)))
    }
}

/// The value of a measure, and what each replicate contributes to it.
pub(super) struct Evaluation {
    pub estimate: MonteCarloEstimate,
    /// The positions of the replicates that it is taken over.
    pub replicates: Vec<usize>,
    /// The measure's influence function at each of those, up to a shift and a positive factor.
    pub influence: Vec<f64>,
}

impl Evaluation {
    /// The mean of `quantity` over the `observations` that have it.
    fn mean(observations: &[Observation], quantity: impl Fn(&Observation) -> Option<f64>) -> Self {
        let values = observations.iter().filter_map(|one| Some((one.replicate, quantity(one)?)));
        let (replicates, influence): (Vec<usize>, Vec<f64>) = values.unzip();
        Self { estimate: sample_mean(&influence), replicates, influence }
    }

    /// The mean p of an `indicator` over the R observations that have it, with the error √(p(1 − p)/R).
    fn share(
        observations: &[Observation],
        indicator: impl Fn(&Observation) -> Option<f64>,
    ) -> Self {
        let mut share = Self::mean(observations, indicator);
        let rate = share.estimate.value;
        share.estimate.mcse = (rate * (1.0 - rate) / share.replicates.len() as f64).sqrt();
        share
    }
}

/// Evaluates `measure` on the `observations` of one estimand, unless they do not define it.
pub(super) fn evaluate(measure: Measure, observations: &[Observation]) -> Option<Evaluation> {
    let evaluation = match measure {
        Measure::Bias => bias(observations),
        Measure::EmpiricalSe => empirical_se(observations),
        Measure::ModelSe => model_se(observations),
        Measure::Mse => Evaluation::mean(observations, |one| Some(one.error * one.error)),
        Measure::Coverage => Evaluation::share(observations, |one| one.covers(one.truth)),
        Measure::IntervalLength => {
            Evaluation::mean(observations, |one| one.interval.map(|(low, high)| high - low))
        }
        Measure::RelativeBias => {
            if observations.iter().any(|one| one.truth.abs() <= ZERO_TRUTH * one.error.abs()) {
                return None;
            }
            Evaluation::mean(observations, |one| Some(one.error / one.truth))
        }
        Measure::MedianBias => median_bias(observations),
        Measure::BiasEliminatedCoverage => {
            let bias = bias(observations).estimate.value;
            Evaluation::share(observations, |one| one.covers(one.truth + bias))
        }
        Measure::RelativeSeError => relative_se_error(observations),
        Measure::RejectionRate => {
            Evaluation::share(observations, |one| Some(1.0 - one.covers(0.0)?))
        }
    };
    evaluation.estimate.value.is_finite().then_some(evaluation)
}

fn bias(observations: &[Observation]) -> Evaluation {
    Evaluation::mean(observations, |one| Some(one.error))
}

/// The standard deviation s of R errors, with the normal-theory error s / √(2(R − 1)).
fn empirical_se(observations: &[Observation]) -> Evaluation {
    let Evaluation { estimate: bias, replicates, influence: errors } = bias(observations);
    let count = errors.len() as f64;
    let deviation = bias.mcse * count.sqrt();
    Evaluation {
        estimate: MonteCarloEstimate {
            value: deviation,
            mcse: deviation / (2.0 * (count - 1.0)).sqrt(),
        },
        replicates,
        influence: errors.iter().map(|error| (error - bias.value).powi(2)).collect(),
    }
}

/// The root of the mean squared standard error, whose own error follows by the delta method.
fn model_se(observations: &[Observation]) -> Evaluation {
    let variance = Evaluation::mean(observations, |one| Some(one.standard_error?.powi(2)));
    let root = variance.estimate.value.sqrt();
    let mcse = variance.estimate.mcse / (2.0 * root);
    Evaluation { estimate: MonteCarloEstimate { value: root, mcse }, ..variance }
}

/// 100 (m / s − 1) for the model standard error m and the empirical one s, both over the replicates
/// that have a standard error. The relative errors of m and s are added as if they were independent.
fn relative_se_error(observations: &[Observation]) -> Evaluation {
    let with_errors: Vec<Observation> =
        observations.iter().filter(|one| one.standard_error.is_some()).copied().collect();
    let model = model_se(&with_errors);
    let empirical = empirical_se(&with_errors);
    let MonteCarloEstimate { value: m, mcse: m_error } = model.estimate;
    let MonteCarloEstimate { value: s, mcse: s_error } = empirical.estimate;
    let variances = model.influence.iter().zip(&empirical.influence);
    Evaluation {
        estimate: MonteCarloEstimate {
            value: 100.0 * (m / s - 1.0),
            mcse: 100.0 * (m / s) * (m_error / m).hypot(s_error / s),
        },
        influence: variances.map(|(own, square)| own / (m * m) - square / (s * s)).collect(),
        replicates: model.replicates,
    }
}

/// The median of R errors. Its standard error is 1 / (2f√R), where f is their density at the median.
///
/// As in McKean and Schrader (1984), 1/f is the slope of the quantile function across the
/// distribution-free 95% interval of the median, so heavy tails do not inflate it.
fn median_bias(observations: &[Observation]) -> Evaluation {
    let Evaluation { replicates, influence: errors, .. } = bias(observations);
    let mut sorted = errors.clone();
    sorted.sort_by(f64::total_cmp);
    let median = quantile(&sorted, 0.5);
    let level_error = 0.5 / (sorted.len() as f64).sqrt();
    let half_width = (Z_975 * level_error).min(0.5);
    let rise = quantile(&sorted, 0.5 + half_width) - quantile(&sorted, 0.5 - half_width);
    let mcse = if sorted.len() < 2 { f64::NAN } else { level_error * rise / (2.0 * half_width) };
    Evaluation {
        estimate: MonteCarloEstimate { value: median, mcse },
        replicates,
        influence: errors.iter().map(|&error| f64::from(error > median)).collect(),
    }
}

/// Averages one measure over a family of estimands, whose estimates come from the same replicates
/// and so are correlated.
///
/// Estimand j has the Monte Carlo error σⱼ, and its influence over the replicates is centred and
/// scaled to the unit vector uⱼ. The mean of m estimands then has the error ‖Σⱼ σⱼ uⱼ‖ / m.
pub(super) struct FamilyMean {
    /// The measure of each estimand so far.
    pub values: Vec<f64>,
    /// Σⱼ σⱼ uⱼ, which is `None` at a replicate that no estimand has used.
    combined: Vec<Option<f64>>,
}

impl FamilyMean {
    pub(super) fn new(replicate_count: usize) -> Self {
        Self { values: Vec::new(), combined: vec![None; replicate_count] }
    }

    pub(super) fn add(&mut self, member: &Evaluation) {
        self.values.push(member.estimate.value);
        let centre = sample_mean(&member.influence).value;
        let norm = member.influence.iter().fold(0.0, |norm: f64, x| norm.hypot(x - centre));
        for (&replicate, influence) in member.replicates.iter().zip(&member.influence) {
            let direction = if norm > 0.0 { (influence - centre) / norm } else { 0.0 };
            *self.combined[replicate].get_or_insert(0.0) += member.estimate.mcse * direction;
        }
    }

    pub(super) fn estimate(&self) -> MonteCarloEstimate {
        let norm = self.combined.iter().flatten().fold(0.0, |norm: f64, &x| norm.hypot(x));
        let mcse = norm / self.values.len() as f64;
        MonteCarloEstimate { value: sample_mean(&self.values).value, mcse }
    }

    /// The number of replicates that any estimand has used.
    pub(super) fn replicate_count(&self) -> usize {
        self.combined.iter().flatten().count()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;
    use rand_distr::{Cauchy, Distribution, StandardNormal};

    use super::*;

    fn observe(replicate: usize, truth: f64, value: f64, error: f64) -> Observation {
        let numbers = [Some(truth), Some(value), Some(error), None, None];
        Observation::new(replicate, &EstimateRecord::from_numbers(String::new(), numbers)).unwrap()
    }

    #[test]
    fn the_measures_match_their_closed_forms() {
        let observations =
            [observe(0, 2.0, 1.0, 0.5), observe(1, 2.0, 2.0, 1.1), observe(2, 2.0, 6.0, 1.6)];
        let mean_variance: f64 = (0.25 + 1.21 + 2.56) / 3.0;
        let spread =
            [0.25, 1.21, 2.56].map(|v: f64| (v - mean_variance).powi(2)).iter().sum::<f64>() / 2.0;
        let ratio = (mean_variance / 7.0).sqrt();
        let third = (2.0_f64 / 27.0).sqrt();
        let expected = [
            (1.0, (7.0_f64 / 3.0).sqrt()),
            (7.0_f64.sqrt(), 7.0_f64.sqrt() / 2.0),
            (mean_variance.sqrt(), (spread / 12.0 / mean_variance).sqrt()),
            (17.0 / 3.0, 241.0_f64.sqrt() / 3.0),
            (1.0 / 3.0, third),
            (6.4 / 3.0 * Z_975, 2.0 * Z_975 * (0.91_f64 / 9.0).sqrt()),
            (0.5, (7.0_f64 / 12.0).sqrt()),
            (0.0, 2.5 / 3.0_f64.sqrt()),
            (2.0 / 3.0, third),
            (
                100.0 * (ratio - 1.0),
                100.0 * ratio * (spread / 12.0 / mean_variance.powi(2) + 0.25).sqrt(),
            ),
            (2.0 / 3.0, third),
        ];
        for (measure, (value, mcse)) in Measure::ALL.into_iter().zip(expected) {
            let found = evaluate(measure, &observations).unwrap().estimate;
            assert!((found.value - value).abs() + (found.mcse - mcse).abs() < 1e-12, "{measure:?}");
        }
        assert!(evaluate(Measure::RelativeBias, &[observe(0, 0.0, 1.0, 1.0)]).is_none());
    }

    /// The root mean square of the stated errors, over the standard deviation of the values.
    fn calibration(estimates: &[MonteCarloEstimate]) -> f64 {
        let values: Vec<f64> = estimates.iter().map(|estimate| estimate.value).collect();
        let stated: f64 = estimates.iter().map(|estimate| estimate.mcse.powi(2)).sum();
        stated.sqrt() / (sample_mean(&values).mcse * values.len() as f64)
    }

    /// Three estimands have a correlation of 0.64, so errors that ignored it would be a third too small.
    #[test]
    fn the_errors_of_single_and_of_averaged_measures_are_calibrated() {
        const REPLICATES: usize = 200;
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut normal = || -> f64 { StandardNormal.sample(&mut rng) };
        let mut estimates = vec![[Vec::new(), Vec::new()]; Measure::ALL.len()];
        for _ in 0..400 {
            let mut estimands = [Vec::new(), Vec::new(), Vec::new()];
            for replicate in 0..REPLICATES {
                let shared = normal();
                let standard_error = (0.1 * normal()).exp();
                for observations in &mut estimands {
                    let value = 2.1 + 0.8 * shared + 0.6 * normal();
                    observations.push(observe(replicate, 2.0, value, standard_error));
                }
            }
            for (measure, [single, averaged]) in Measure::ALL.into_iter().zip(&mut estimates) {
                let members = estimands.each_ref().map(|one| evaluate(measure, one).unwrap());
                let mut family = FamilyMean::new(REPLICATES);
                members.iter().for_each(|member| family.add(member));
                single.push(members[0].estimate);
                averaged.push(family.estimate());
            }
        }
        for (measure, pair) in Measure::ALL.into_iter().zip(&estimates) {
            let ratios = pair.each_ref().map(|estimates| calibration(estimates));
            assert!(
                ratios.iter().all(|ratio| (0.88..1.13).contains(ratio)),
                "{measure:?}: {ratios:?}"
            );
        }
    }

    #[test]
    fn the_error_of_the_median_is_calibrated_under_heavy_tails() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let cauchy = Cauchy::new(0.0, 1.0).unwrap();
        let mut median = |_| {
            let draw = |replicate| observe(replicate, 0.0, cauchy.sample(&mut rng), 1.0);
            median_bias(&(0..100).map(draw).collect::<Vec<_>>()).estimate
        };
        let ratio = calibration(&(0..1000).map(&mut median).collect::<Vec<_>>());
        assert!((0.9..1.12).contains(&ratio), "{ratio}");
    }
}
