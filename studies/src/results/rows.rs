//! A study's rows.

use std::collections::BTreeMap;
use std::fmt;

use latentkit_estimators::Stop;
use serde::{Deserialize, Serialize};

use crate::design::{Design, Unit};
use crate::evidence::Signature;
use crate::manifest::Manifest;
use crate::metrics::MetricInfo;
use crate::shard::Shard;

/// What became of one fit, as far as one metric is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// The fit gave an error or panicked, or could not be scored.
    Failed,
    /// The estimator or the metric does not apply here.
    Skipped,
    /// The fit ended for this reason, and was scored.
    #[serde(untagged)]
    Stopped(Stop),
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Stopped(stop) => stop.name(),
        })
    }
}

/// One fit: a value and status for each metric.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// Empty until the fit is made.
    pub values: Vec<(f64, Status)>,
    /// NaN if unknown.
    pub seconds: f64,
    /// Why it failed or was skipped.
    pub reason: String,
    /// Each warning's kind and words.
    pub warnings: Vec<(String, String)>,
    pub estimates: Vec<Kept>,
}

/// An estimate as a folder keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub name: String,
    /// The truth, the estimate, its standard error, and the ends of its interval.
    pub numbers: [Option<f64>; 5],
}

impl Outcome {
    pub(crate) fn is_done(&self) -> bool {
        !self.values.is_empty()
    }

    pub(crate) fn signature(&self) -> Signature {
        let mut sums = [0.0; 5];
        for (kept, place) in self.estimates.iter().zip(1..) {
            for (sum, number) in sums.iter_mut().zip(kept.numbers) {
                // The weights tell estimates apart, so that a swap or a change of sign shows.
                *sum += number.unwrap_or(0.0) * f64::from(place).sqrt();
            }
        }
        let values = self.values.iter().map(|(value, _)| *value);
        Signature {
            statuses: self.values.iter().map(|(_, status)| status.to_string()).collect(),
            numbers: values.chain(sums).map(|x| if x.is_finite() { x } else { 0.0 }).collect(),
        }
    }

    pub(crate) fn without_values(status: Status, metrics: usize, reason: &str) -> Self {
        Self {
            values: vec![(f64::NAN, status); metrics],
            seconds: f64::NAN,
            reason: reason.to_owned(),
            ..Self::default()
        }
    }
}

/// For each finished unit, an outcome for each estimator of its cell.
pub(crate) type Outcomes = BTreeMap<Unit, Vec<Outcome>>;

/// What a row, a summary or a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Key<'a> {
    /// The scenario's name.
    pub scenario: &'a str,
    /// The values of the parameters in [`Results::swept`].
    pub swept: &'a [String],
    /// The estimator's id.
    pub estimator: &'a str,
    /// The metric's name.
    pub metric: &'a str,
}

/// One line of `replicates.csv`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// What was measured.
    pub key: Key<'a>,
    /// The sample size.
    pub n: usize,
    /// The replicate's number, from 0.
    pub replicate: usize,
    /// The metric's value, unless the fit failed or was skipped.
    pub value: Option<f64>,
    /// How the fit ended.
    pub status: Status,
}

/// Fits of one estimator in one scenario that ended badly in the same way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProblemTally {
    /// The scenario, with its sweep point.
    pub cell: String,
    /// The estimator's id.
    pub estimator: String,
    /// The status, as in the rows.
    pub status: String,
    /// How many fits.
    pub count: usize,
    /// The first one's reason, if it has one.
    pub reason: String,
    /// Whether the study asked for it, through `max_n`.
    pub is_planned: bool,
    /// How many fits the study asks of the estimator in the scenario.
    among: usize,
    /// The least and the greatest n at which it happened.
    sizes: [usize; 2],
}

impl ProblemTally {
    /// How common it is and where: "of 270 in all, at n = 100 to 316".
    #[doc(hidden)]
    pub fn extent(&self) -> String {
        let [least, most] = self.sizes;
        let to = if least < most { format!(" to {most}") } else { String::new() };
        format!("of {} in all, at n = {least}{to}", self.among)
    }
}

/// One estimator's values of one metric in one cell.
#[derive(Clone, Copy)]
pub(super) struct Track<'a> {
    pub results: &'a Results,
    pub cell: usize,
    pub arm: usize,
    pub metric: usize,
}

impl<'a> Track<'a> {
    pub(super) fn key(self) -> Key<'a> {
        let design = self.results.design();
        let cell = &design.cells[self.cell];
        Key {
            scenario: &cell.scenario,
            swept: cell.swept_values(&cell.estimators[self.arm]),
            estimator: &cell.estimators[self.arm].id,
            metric: &self.metric().name,
        }
    }

    pub(super) fn metric(self) -> &'a MetricInfo {
        &self.results.design().metrics[self.metric]
    }

    /// Each replicate's fit at size `n`.
    pub(super) fn fits(self, n: usize) -> impl Iterator<Item = &'a Outcome> {
        let unit = |replicate| Unit { cell: self.cell, n, replicate };
        self.results
            .outcomes
            .range(unit(0)..=unit(usize::MAX))
            .map(move |(_, outcomes)| &outcomes[self.arm])
    }

    /// Each replicate's value and status at size `n`.
    pub(super) fn at(self, n: usize) -> impl Iterator<Item = (f64, Status)> {
        self.fits(n).map(move |outcome| outcome.values[self.metric])
    }
}

/// The rows of a finished study or shard.
pub struct Results {
    manifest: Manifest,
    outcomes: Outcomes,
    resumed: usize,
}

impl Results {
    pub(crate) fn new(manifest: Manifest, outcomes: Outcomes, resumed: usize) -> Self {
        Self { manifest, outcomes, resumed }
    }

    /// The names of the swept parameters.
    pub fn swept(&self) -> &[String] {
        &self.design().swept
    }

    /// The shard that these rows are, if they are not the whole study.
    pub fn shard(&self) -> Option<Shard> {
        self.manifest.shard
    }

    /// Every row, in the order of `replicates.csv`.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.outcomes.iter().flat_map(move |(&Unit { cell, n, replicate }, outcomes)| {
            self.series_of(cell).map(move |series| {
                let (value, status) = outcomes[series.arm].values[series.metric];
                Row {
                    key: series.key(),
                    n,
                    replicate,
                    value: value.is_finite().then_some(value),
                    status,
                }
            })
        })
    }

    pub(super) fn series_of(&self, cell: usize) -> impl Iterator<Item = Track<'_>> {
        let (arms, metrics) =
            (self.design().cells[cell].estimators.len(), self.design().metrics.len());
        (0..arms).flat_map(move |arm| {
            (0..metrics).map(move |metric| Track { results: self, cell, arm, metric })
        })
    }

    /// Each cell's index with each of its sizes.
    pub(super) fn cells_and_sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.design()
            .cells
            .iter()
            .enumerate()
            .flat_map(|(index, cell)| cell.sizes.iter().map(move |&n| (index, n)))
    }

    pub(crate) fn outcomes(&self) -> &Outcomes {
        &self.outcomes
    }

    pub(crate) fn into_outcomes(self) -> Outcomes {
        self.outcomes
    }
}

/// For the reports of the `latentkit` crate.
#[doc(hidden)]
impl Results {
    pub fn design(&self) -> &Design {
        &self.manifest.study
    }

    /// The version of the program that ran the study, the command that repeats it, and its file.
    pub fn provenance(&self) -> (&str, &[String], &str) {
        (&self.manifest.program_version, &self.manifest.command, &self.manifest.source)
    }

    /// Whether the timings charge shared work to the first estimator alone, as those of releases before 0.3 do.
    pub fn charges_shared_work_once(&self) -> bool {
        ["0.1.", "0.2."].iter().any(|release| self.manifest.program_version.starts_with(release))
    }

    /// The replicates that were found on disk, and the replicates in all.
    pub fn resumed(&self) -> (usize, usize) {
        (self.resumed, self.outcomes.len())
    }

    /// The fits that failed, were skipped or did not converge.
    pub fn status_tallies(&self) -> Vec<ProblemTally> {
        self.count(false, |outcome| {
            outcome
                .trouble()
                .map(|status| (status.to_string(), outcome.reason.as_str()))
                .into_iter()
                .collect()
        })
    }

    /// The fits that had each kind of warning, apart from that of not converging.
    pub fn warning_tallies(&self) -> Vec<ProblemTally> {
        self.count(true, |outcome| {
            let kinds = outcome.warnings.iter().filter(|(kind, _)| kind != "not-converged").rev();
            let by_wording = kinds
                .map(|(kind, detail)| ((kind, wording(detail)), (kind.clone(), detail.as_str())));
            by_wording.collect::<BTreeMap<_, _>>().into_values().collect()
        })
    }

    /// How many fits of each estimator in each cell have each of their `marks`, which come with a reason.
    fn count(
        &self,
        are_warnings: bool,
        marks: fn(&Outcome) -> Vec<(String, &str)>,
    ) -> Vec<ProblemTally> {
        let (mut troubles, mut fits) = (BTreeMap::new(), BTreeMap::new());
        for (unit, outcomes) in &self.outcomes {
            let cell = &self.design().cells[unit.cell];
            for ((arm, outcome), at) in cell.estimators.iter().zip(outcomes).zip(0..) {
                let is_planned = arm.max_n.is_some_and(|most| unit.n > most);
                *fits.entry((unit.cell, at)).or_default() +=
                    usize::from(outcome.is_done() && !is_planned);
                for (status, reason) in marks(outcome) {
                    let first = || ProblemTally {
                        cell: cell.label(),
                        estimator: arm.label(),
                        status: status.clone(),
                        count: 0,
                        among: 0,
                        sizes: [unit.n; 2],
                        reason: reason.to_owned(),
                        is_planned,
                    };
                    let words = if are_warnings { wording(reason) } else { String::new() };
                    let kind = ((unit.cell, at), status.clone(), words, is_planned);
                    let trouble = troubles.entry(kind).or_insert_with(first);
                    trouble.count += 1;
                    trouble.sizes = [trouble.sizes[0].min(unit.n), trouble.sizes[1].max(unit.n)];
                }
            }
        }
        troubles
            .into_iter()
            .map(|((arm, ..), found)| ProblemTally { among: fits[&arm], ..found })
            .collect()
    }
}

impl Outcome {
    /// The status of a fit that ended badly. A metric that merely does not apply is no trouble.
    pub(crate) fn trouble(&self) -> Option<Status> {
        let statuses = || self.values.iter().map(|(_, status)| *status);
        let failed = statuses().find(|status| *status == Status::Failed);
        let unconverged =
            statuses().find(|status| matches!(status, Status::Stopped(stop) if !stop.is_ok()));
        failed.or(unconverged).or_else(|| {
            (statuses().all(|status| status == Status::Skipped) && self.estimates.is_empty())
                .then_some(Status::Skipped)
        })
    }
}

/// What tells one warning from another of its kind, whatever its places and numbers: its last letters.
fn wording(detail: &str) -> String {
    detail.chars().rev().filter(char::is_ascii_alphabetic).take(12).collect()
}
