//! Whether what made stored rows is unchanged, where the study's design cannot tell.
//!
//! Code that is not latentkit's own depends on more than its text. There are two kinds of evidence
//! on the rest: a hash of the values that it reads, and the results that it gives on the same data.
//! Where the evidence leaves a doubt, rows are reused only if the user vouches for them.

use serde::{Deserialize, Serialize};

/// Results of the same code may differ by this share, as a library's summation order does.
const TOLERANCE: f64 = 1e-9;

/// Differences below this are rounding error, even in a result that is itself near 0.
const ROUNDING: f64 = 1e-14;

/// The kinds of code that a study is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    /// An estimator.
    Estimator,
    /// A data model.
    DataModel,
    /// A metric.
    Metric,
}

/// The values that one part of a study reads, as far as they can be hashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartState {
    /// What kind of part it is.
    pub kind: PartKind,
    /// Its name in the registry.
    pub name: String,
    /// A hash of the values.
    pub hash: String,
    /// A value that the hash does not cover, if there is one.
    pub unhashable: Option<String>,
}

/// Why stored rows may not be those of this run.
#[derive(Clone, Debug)]
pub(crate) enum Objection {
    /// They are certainly not.
    Changed(String),
    /// They are not known to be.
    Unverified(String),
}

impl Objection {
    /// The reason to refuse the rows, unless the user has vouched for what is only unverified.
    pub(crate) fn reason(self, assume_unchanged: bool) -> Option<String> {
        match self {
            Self::Changed(cause) => Some(cause),
            Self::Unverified(_) if assume_unchanged => None,
            Self::Unverified(cause) => Some(format!(
                "{cause} (if you know that nothing has changed, add --assume-unchanged)"
            )),
        }
    }
}

impl PartState {
    /// Why `later` is not known to be the same state of the same part, if it is not.
    pub(crate) fn objection(&self, later: &Self) -> Option<Objection> {
        let kind = match self.kind {
            PartKind::Estimator => "estimator",
            PartKind::DataModel => "data model",
            PartKind::Metric => "metric",
        };
        let part = format!("the {kind} `{}`", self.name);
        let cause = if self.hash != later.hash {
            format!("a value or a package that {part} uses has changed")
        } else {
            let value = later.unhashable.as_ref().or(self.unhashable.as_ref())?;
            format!("{part} uses {value}, which cannot be hashed and so counts as changed")
        };
        Some(Objection::Unverified(cause))
    }

    pub(crate) fn is_of_same_part(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }
}

/// Whether any part has one hash in `earlier` and another in `later`.
pub(crate) fn hashes_differ(earlier: &[PartState], later: &[PartState]) -> bool {
    earlier
        .iter()
        .any(|old| later.iter().any(|new| old.is_of_same_part(new) && old.hash != new.hash))
}

/// A few numbers that tell one result of a fit from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signature {
    /// For each metric, as in `replicates.csv`.
    pub statuses: Vec<String>,
    /// The metrics' values, and then a weighted sum over each column of the estimates.
    pub numbers: Vec<f64>,
}

impl Signature {
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * a.abs() + ROUNDING;
        self.statuses == other.statuses && self.numbers.iter().zip(&other.numbers).all(is_close)
    }
}

/// What one estimator gave on the first data set of a cell. Every shard with rows of that cell stores
/// it, so that a merge can compare their code without running any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Control {
    pub cell: usize,
    pub estimator: usize,
    pub signature: Signature,
}
