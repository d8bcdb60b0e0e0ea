//! What a run records of each fit.

use std::collections::BTreeMap;
use std::fmt;

use latentkit_estimators::{Estimate, Stop};
use serde::{Deserialize, Serialize};

use crate::design::{Arm, Design, Unit};

/// The family of the estimates that depend on the choice of axes.
pub(crate) const LOADINGS: &str = "loadings";

/// The family of the kept estimates that span a fit's subspace.
pub(crate) const BASIS: &str = "basis";

/// For each simulated data set (unit) that has been run, a record for each estimator of its
/// scenario.
pub(crate) type Records = BTreeMap<Unit, Vec<FitRecord>>;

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

impl Status {
    /// Whether the fit was scored although it did not converge.
    pub(crate) fn is_unconverged(self) -> bool {
        matches!(self, Self::Stopped(stop) if !stop.is_ok())
    }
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

/// One metric's value for one fit. The value is NaN if the fit failed or was skipped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub value: f64,
    pub status: Status,
}

impl Score {
    pub(crate) fn missing(status: Status) -> Self {
        Self { value: f64::NAN, status }
    }
}

/// An estimate with its true value: one line of `estimates.csv`.
#[derive(Clone, Debug)]
pub(crate) struct EstimateRecord {
    pub name: String,
    pub truth: Option<f64>,
    pub value: Option<f64>,
    pub standard_error: Option<f64>,
    /// The lower end of the estimator's own interval.
    pub low: Option<f64>,
    /// The upper end of that interval.
    pub high: Option<f64>,
}

impl EstimateRecord {
    /// The inverse of [`numbers`](Self::numbers).
    pub(crate) fn from_numbers(name: String, numbers: [Option<f64>; 5]) -> Self {
        let [truth, value, standard_error, low, high] = numbers;
        Self { name, truth, value, standard_error, low, high }
    }

    /// The numeric fields, in the order in which files store them.
    pub(crate) fn numbers(&self) -> [Option<f64>; 5] {
        [self.truth, self.value, self.standard_error, self.low, self.high]
    }

    /// Whether this estimate by `arm` is of one of the estimands of `design`, given a true value.
    ///
    /// Unless the design lists them, the estimands are the values without indices, and those that
    /// the user's own estimator names. Linked code names its loadings whether or not they are of
    /// interest, so they count only if they come with a standard error or an interval.
    pub(crate) fn is_estimand(&self, design: &Design, arm: &Arm) -> bool {
        let family = family_of(&self.name);
        let has_uncertainty = self.standard_error.is_some() || self.low.is_some();
        match (&design.estimands, family) {
            (Some(names), _) => {
                names.iter().any(|name| *name == self.name || Some(&**name) == family)
            }
            (None, None) => true,
            (None, Some(LOADINGS)) if arm.command.is_empty() => {
                arm.is_user_code() && has_uncertainty
            }
            (None, Some(_)) => arm.is_user_code(),
        }
    }
}

/// The name of `estimand` without its indices, if it has any: `loadings` for `loadings[3,1]`.
pub fn family_of(estimand: &str) -> Option<&str> {
    let length = Estimate::new(estimand, 0.0).name.len();
    (length < estimand.len()).then(|| &estimand[..length])
}

/// The record of one fit. The default stands for a fit that has not been made.
#[derive(Clone, Debug, Default)]
pub(crate) struct FitRecord {
    /// A score for each metric.
    pub scores: Vec<Score>,
    /// The time that the fit took, or NaN if that is unknown.
    pub seconds: f64,
    /// Why the fit failed or was skipped.
    pub reason: String,
    /// The (kind, message) of each warning.
    pub warnings: Vec<(String, String)>,
    pub estimates: Vec<EstimateRecord>,
}

impl FitRecord {
    /// The record of a fit that failed or was skipped for this `reason`.
    pub(crate) fn unscored(status: Status, metric_count: usize, reason: &str) -> Self {
        Self {
            scores: vec![Score::missing(status); metric_count],
            seconds: f64::NAN,
            reason: reason.to_owned(),
            ..Self::default()
        }
    }

    /// Whether the fit has been attempted, whatever came of it.
    pub(crate) fn is_done(&self) -> bool {
        !self.scores.is_empty()
    }

    /// Whether the fit has no estimate, and every metric was skipped.
    pub(crate) fn is_skipped(&self) -> bool {
        self.estimates.is_empty() && self.scores.iter().all(|score| score.status == Status::Skipped)
    }

    /// `Failed` if any metric failed, or else the stop reason if the fit did not converge, or else
    /// `Skipped` if the whole fit was skipped. Otherwise it is `None`.
    pub(crate) fn problem_status(&self) -> Option<Status> {
        let statuses = || self.scores.iter().map(|score| score.status);
        let failed = statuses().find(|&status| status == Status::Failed);
        let unconverged = statuses().find(|status| status.is_unconverged());
        failed.or(unconverged).or(self.is_skipped().then_some(Status::Skipped))
    }
}

/// Whether `records` has every fit of `unit`.
pub(crate) fn is_finished(records: &Records, unit: &Unit) -> bool {
    records.get(unit).is_some_and(|fits| fits.iter().all(FitRecord::is_done))
}
