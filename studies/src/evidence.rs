//! Evidence on whether the user code that made stored rows is unchanged, where the design cannot tell.
//!
//! User code depends on more than its text. There are two kinds of evidence on the rest: a hash of the
//! values that it reads ([`PartState`]), and the results that it gives on the same data
//! ([`FitDigest`]). Where the evidence leaves a doubt, rows are reused only if the user says to assume
//! that nothing has changed.
//!
//! *User code* is any *part* of a study (an estimator, a data model or a metric) that is not built
//! in.

use std::collections::BTreeSet;

use latentkit_estimators::Remedy;
use serde::{Deserialize, Serialize};

use crate::design::Design;
use crate::error::{StudyError, StudyErrorKind};
use crate::records::{FitRecord, Records, Status};

/// Results of the same code may differ by this relative amount, as under another summation order.
const RELATIVE_TOLERANCE: f64 = 1e-9;

/// Differences below this are rounding error, even in a result that is itself near 0.
const ABSOLUTE_TOLERANCE: f64 = 1e-14;

/// The kinds of code that a study is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    /// An estimator.
    Estimator,
    /// A data model.
    DataModel,
    /// A metric.
    Metric,
}

impl PartKind {
    /// The noun that messages use.
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Estimator => "estimator",
            Self::DataModel => "data model",
            Self::Metric => "metric",
        }
    }
}

/// The values that one estimator, data model or metric reads, as far as they can be hashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartState {
    /// What kind of part it is.
    pub kind: PartKind,
    /// The part's name in the registry.
    pub name: String,
    /// A hash of the values.
    pub hash: String,
    /// A description of a value that the hash does not cover, if there is one.
    pub unhashable: Option<String>,
}

impl PartState {
    /// The state of the same part among `states`.
    fn counterpart<'a>(&self, states: &'a [Self]) -> Option<&'a Self> {
        states.iter().find(|other| other.kind == self.kind && other.name == self.name)
    }

    /// Returns an `Unverified` objection if `later`, a state of the same part, has another hash, or
    /// if either state has an unhashable value.
    fn compare(&self, later: &Self) -> Option<Objection> {
        let part = format!("the {} `{}`", self.kind.noun(), self.name);
        let cause = if self.hash != later.hash {
            format!("a value or a package that {part} uses has changed")
        } else {
            let value = later.unhashable.as_ref().or(self.unhashable.as_ref())?;
            format!("{part} uses {value}, which cannot be hashed and so counts as changed")
        };
        Some(Objection::Unverified(cause))
    }
}

/// Whether any part has one hash in `earlier` and another in `later`.
pub(crate) fn hashes_differ(earlier: &[PartState], later: &[PartState]) -> bool {
    earlier.iter().any(|old| old.counterpart(later).is_some_and(|new| old.hash != new.hash))
}

/// Compares the `earlier` and `later` states of the parts that made the `stored` records of `design`,
/// and returns the first objection. Parts that made no stored record are free to change.
pub(crate) fn compare_states(
    earlier: &[PartState],
    later: &[PartState],
    design: &Design,
    stored: &Records,
) -> Option<Objection> {
    let mut used: BTreeSet<(PartKind, &String)> =
        design.metrics.iter().map(|metric| (PartKind::Metric, &metric.name)).collect();
    if let Some(reference) = &design.reference {
        used.insert((PartKind::Estimator, &reference.name));
    }
    for (unit, fits) in stored {
        let cell = &design.cells[unit.cell];
        used.insert((PartKind::DataModel, &cell.model));
        let fitted = cell.estimators.iter().zip(fits).filter(|(_, fit)| fit.is_done());
        used.extend(fitted.map(|(arm, _)| (PartKind::Estimator, &arm.name)));
    }
    earlier
        .iter()
        .filter(|old| used.contains(&(old.kind, &old.name)))
        .find_map(|old| old.compare(old.counterpart(later)?))
}

/// A reason not to reuse stored rows, with its cause in words.
#[derive(Clone, Debug)]
pub(crate) enum Objection {
    /// The run that made the rows is certainly different.
    Changed(String),
    /// The run that made the rows is not known to be the same.
    Unverified(String),
}

impl Objection {
    /// Turns the objection into an error whose message starts with `context`. With
    /// `assume_unchanged`, an `Unverified` objection gives `Ok` instead. A `Changed` one is always
    /// an error.
    pub(crate) fn enforce(self, context: &str, assume_unchanged: bool) -> Result<(), StudyError> {
        match self {
            Self::Changed(cause) => {
                Err(StudyError::new(StudyErrorKind::Mismatch, format!("{context}: {cause}")))
            }
            Self::Unverified(_) if assume_unchanged => Ok(()),
            Self::Unverified(cause) => {
                let detail = format!(
                    "{context}: {cause}. The rows are safe to use only if you know that nothing \
                     has changed"
                );
                Err(StudyError::new(StudyErrorKind::Unverified, detail)
                    .with_remedy(Remedy::option("assume_unchanged")))
            }
        }
    }
}

/// A few numbers that tell one result of a fit from another, and that can be compared up to rounding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FitDigest {
    /// The status for each metric, as in `replicates.csv`.
    statuses: Vec<String>,
    /// The metrics' values, and then a weighted sum over each numeric column of the estimates.
    numbers: Vec<f64>,
}

impl FitDigest {
    /// Digests `fit` as its metrics' values, followed by Σᵢ √i xᵢ for each numeric field x of its
    /// estimates i = 1, 2, …. A number that is missing or not finite counts as 0.
    pub(crate) fn new(fit: &FitRecord) -> Self {
        let mut sums = [0.0; 5];
        for (estimate, position) in fit.estimates.iter().zip(1..) {
            for (sum, number) in sums.iter_mut().zip(estimate.numbers()) {
                // The weights tell estimates apart, so that a swap or a change of sign shows.
                *sum += number.unwrap_or(0.0) * f64::from(position).sqrt();
            }
        }
        let numbers = fit.scores.iter().map(|score| score.value).chain(sums);
        Self {
            statuses: fit.scores.iter().map(|score| score.status.to_string()).collect(),
            numbers: numbers.map(|x| if x.is_finite() { x } else { 0.0 }).collect(),
        }
    }

    /// Whether the statuses are equal, and the numbers are equal up to rounding.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let is_close = |(a, b): (&f64, &f64)| {
            (a - b).abs() <= RELATIVE_TOLERANCE * a.abs() + ABSOLUTE_TOLERANCE
        };
        self.statuses == other.statuses && self.numbers.iter().zip(&other.numbers).all(is_close)
    }

    pub(crate) fn has_failure(&self) -> bool {
        self.statuses.contains(&Status::Failed.to_string())
    }
}

/// What one estimator gave on the first data set of a cell. Every shard with rows of that cell stores
/// it, so that a merge can compare the shards' code without running any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ControlFit {
    pub cell: usize,
    pub estimator: usize,
    #[serde(rename = "signature")]
    pub digest: FitDigest,
}
