//! The performance measures of a study's estimands, singly and averaged over each family.
//!
//! An *estimand* is one true value, such as `loadings[3,1]`. Its *family* is its name without the
//! indices, here `loadings`.

use std::collections::HashMap;

use super::measures::{FamilyMean, Observation, evaluate};
use super::rows::{Key, Results, Series};
use super::summary::MonteCarloEstimate;
use crate::figure_options::Measure;
use crate::records::family_of;

/// One line of `performance.csv`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Performance<'a> {
    /// The scenario and the estimator. Its `metric` is the measure, such as `bias` or `coverage`.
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

/// One line of `families.csv`: a performance measure over a family of estimands, such as all the loadings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FamilyPerformance<'a> {
    /// The mean of the measure over the family, whose name is its `estimand`.
    pub mean: Performance<'a>,
    /// The least value of the measure in the family.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    /// The number of estimands that have the measure.
    pub estimands: usize,
}

/// An estimate and its interval, each less the truth.
#[derive(Clone, Copy, Debug)]
pub struct CentredInterval {
    /// The estimate less the truth.
    pub error: f64,
    /// The lower end less the truth.
    pub low: f64,
    /// The upper end less the truth.
    pub high: f64,
}

/// The estimates that one estimator made in one scenario at one sample size.
struct Estimates<'a> {
    key: Key<'a>,
    n: usize,
    replicate_count: usize,
    /// Each estimand with its estimates, in order of first appearance.
    by_estimand: Vec<(&'a str, Vec<Observation>)>,
}

impl<'a> Estimates<'a> {
    fn new(series: Series<'a>, n: usize) -> Self {
        let mut indices = HashMap::new();
        let mut by_estimand: Vec<(&str, Vec<Observation>)> = Vec::new();
        for (replicate, fit) in series.fits(n).enumerate() {
            for estimate in &fit.estimates {
                // Where every estimate is kept, those that are not estimands have true values too.
                let design = series.design();
                if (!design.keeps_estimates || estimate.is_estimand(design, series.arm()))
                    && let Some(observation) = Observation::new(replicate, estimate)
                {
                    let index = *indices.entry(&estimate.name).or_insert_with(|| {
                        by_estimand.push((&estimate.name, Vec::new()));
                        by_estimand.len() - 1
                    });
                    by_estimand[index].1.push(observation);
                }
            }
        }
        Self { key: series.key(), n, replicate_count: series.fits(n).count(), by_estimand }
    }

    /// The estimates of each estimand that is called `name`, or whose family is.
    fn named(&self, name: &str) -> impl Iterator<Item = &Vec<Observation>> {
        let matches = move |estimand: &str| estimand == name || family_of(estimand) == Some(name);
        self.by_estimand.iter().filter(move |(estimand, _)| matches(estimand)).map(|(_, all)| all)
    }

    fn line(
        &self,
        estimand: &'a str,
        measure: Measure,
        MonteCarloEstimate { value, mcse }: MonteCarloEstimate,
        replicates: usize,
    ) -> Performance<'a> {
        let key = Key { metric: measure.name(), ..self.key };
        Performance { key, n: self.n, estimand, value, mcse, replicates }
    }

    /// Averages `measure` over `family`, unless none of its estimands has the measure.
    fn family_line(&self, family: &'a str, measure: Measure) -> Option<FamilyPerformance<'a>> {
        let mut mean = FamilyMean::new(self.replicate_count);
        for member in self.named(family).filter_map(|observations| evaluate(measure, observations))
        {
            mean.add(&member);
        }
        Some(FamilyPerformance {
            min: mean.values.iter().copied().reduce(f64::min)?,
            max: mean.values.iter().copied().reduce(f64::max)?,
            estimands: mean.values.len(),
            mean: self.line(family, measure, mean.estimate(), mean.replicate_count()),
        })
    }
}

impl Results {
    /// The estimates by scenario, size and estimator.
    fn estimates(&self) -> impl Iterator<Item = Estimates<'_>> {
        // Estimates belong to a fit and not to a metric, so one series for each arm is enough.
        let all = self.series_by_size().into_iter();
        all.filter(|(series, _)| series.metric_index == 0)
            .map(|(series, n)| Estimates::new(series, n))
    }

    /// The performance measures of each estimand, by scenario, size and estimator.
    pub fn performance(&self) -> Vec<Performance<'_>> {
        let mut lines = Vec::new();
        for estimates in self.estimates() {
            for (estimand, observations) in &estimates.by_estimand {
                for measure in Measure::ALL {
                    if let Some(found) = evaluate(measure, observations) {
                        let replicates = found.replicates.len();
                        lines.push(estimates.line(estimand, measure, found.estimate, replicates));
                    }
                }
            }
        }
        lines
    }

    /// The performance measures of each family of estimands, by scenario, size and estimator. A
    /// family is left out if the study lists only some of its members.
    pub fn family_performance(&self) -> Vec<FamilyPerformance<'_>> {
        let listed = self.design().estimands.as_ref();
        let is_whole =
            |family: &&str| listed.is_none_or(|names| names.iter().any(|name| name == family));
        let mut lines = Vec::new();
        for estimates in self.estimates() {
            let mut families: Vec<&str> = Vec::new();
            for &(estimand, _) in &estimates.by_estimand {
                let family = family_of(estimand).filter(is_whole);
                families.extend(family.filter(|family| !families.contains(family)));
            }
            for family in families {
                let measures = Measure::ALL.into_iter();
                lines.extend(measures.filter_map(|measure| estimates.family_line(family, measure)));
            }
        }
        lines
    }

    /// The intervals for `estimand`, or for all of a family, of each scenario, estimator and sample
    /// size that has any.
    #[doc(hidden)]
    pub fn intervals(&self, estimand: &str) -> Vec<(Key<'_>, usize, Vec<CentredInterval>)> {
        let centred = |&Observation { truth, error, interval, .. }: &Observation| {
            interval.map(|(low, high)| CentredInterval {
                error,
                low: low - truth,
                high: high - truth,
            })
        };
        let mut sets = Vec::new();
        for estimates in self.estimates() {
            let intervals: Vec<_> =
                estimates.named(estimand).flatten().filter_map(centred).collect();
            if !intervals.is_empty() {
                sets.push((estimates.key, estimates.n, intervals));
            }
        }
        sets
    }
}
