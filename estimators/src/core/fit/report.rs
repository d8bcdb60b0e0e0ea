//! How a fit ended: why it stopped, what it reached, and what it guessed.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::message::{Place, Remedy, Warning, WarningKind, Wording};
use crate::core::settings::Settings;

/// Why a fit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// The problem was solved directly, without iteration.
    Exact,
    /// The convergence criterion was met.
    Converged,
    /// The iterations ran out first.
    IterationLimit,
    /// No further progress could be made, although the criterion was not met.
    Stalled,
    /// The parameters grow without bound, since the objective has no finite minimiser in their direction.
    Diverging,
}

impl Stop {
    /// Whether the fit is a solution: exact or converged.
    pub fn is_ok(self) -> bool {
        matches!(self, Self::Exact | Self::Converged)
    }

    /// The name used in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Converged => "converged",
            Self::IterationLimit => "iteration-limit",
            Self::Stalled => "stalled",
            Self::Diverging => "diverging",
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A setting that was left open, and the value that the data suggested.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guess {
    /// The setting that overrides it.
    pub setting: String,
    /// The value taken, as text that the setting reads.
    pub value: String,
    /// What in the data suggested it.
    pub reason: String,
}

impl Guess {
    /// Records that `setting` was given this `value` for this `reason`.
    pub fn new(setting: &str, value: impl Serialize, reason: impl Into<String>) -> Self {
        let value = Settings::text_of(value);
        Self { setting: setting.to_owned(), value, reason: reason.into() }
    }

    /// The value, the reason, and how to override the guess in the `wording` of a front end.
    pub fn worded(&self, wording: Wording<'_>) -> String {
        let guess = format!("{}, guessed because {}", self.value, self.reason);
        match wording(&Remedy::specify(&self.setting)) {
            Some(remedy) => format!("{guess}; {remedy} to override it"),
            None => guess,
        }
    }
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(&Remedy::neutral))
    }
}

/// How a fit ended, and what it reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The quantity minimised, in the data's own units. `None` if the estimator states none.
    pub objective: Option<f64>,
    /// Why the fit stopped.
    pub stop: Stop,
    /// Iterations (or epochs) of the start that was kept.
    pub iterations: usize,
    /// How many starts were tried.
    pub starts: usize,
    /// How many of them reached the best objective.
    pub starts_agreeing: usize,
    /// Further statistics by name, such as `variance_explained` or `log_likelihood`.
    pub statistics: BTreeMap<String, f64>,
    /// The caveats to read before trusting the fit.
    pub warnings: Vec<Warning>,
    /// The settings that were taken from the data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guesses: Vec<Guess>,
}

impl Report {
    /// The report of a fit from one start.
    ///
    /// A fit that stalled or ran out of iterations gets its warning here. One that is diverging
    /// should add a warning that names the parameters which diverge.
    pub fn new(objective: impl Into<Option<f64>>, stop: Stop, iterations: usize) -> Self {
        let mut report = Self {
            objective: objective.into(),
            stop,
            iterations,
            starts: 1,
            starts_agreeing: 1,
            statistics: BTreeMap::new(),
            warnings: Vec::new(),
            guesses: Vec::new(),
        };
        let cause = match stop {
            Stop::IterationLimit => "stopped at the iteration limit",
            Stop::Stalled => "progress stalled",
            _ => return report,
        };
        let detail = format!("not converged: {cause} after {iterations} iteration(s)");
        report.warn(WarningKind::NotConverged, Place::Whole, detail);
        report
    }

    /// Adds a warning.
    pub fn warn(&mut self, kind: WarningKind, place: Place, detail: impl Into<String>) {
        self.warnings.push(Warning::new(kind, place, detail));
    }

    /// Adds a warning with the alternative ways to resolve it.
    pub fn warn_with_remedies(
        &mut self,
        kind: WarningKind,
        place: Place,
        detail: impl Into<String>,
        remedies: impl IntoIterator<Item = Remedy>,
    ) {
        self.warnings.push(Warning::new(kind, place, detail).with_remedies(remedies));
    }

    /// Adds the last `change` and the `tolerance` to the warning of a fit that did not converge.
    pub(crate) fn with_last_change(mut self, change: f64, tolerance: f64) -> Self {
        let unconverged = self.warnings.iter_mut().find(|w| w.kind() == WarningKind::NotConverged);
        if let Some(warning) = unconverged {
            warning.extend_detail(&format!(
                "; the last change was {change:.1e} against a tolerance of {tolerance:.1e}"
            ));
        }
        self
    }

    /// Records how a further `step` of the fit ended. If it did not converge, this adds a warning
    /// that names it, and `stop` becomes the stop reason unless an earlier step failed too.
    pub(crate) fn add_step(&mut self, step: &str, stop: Stop) {
        if stop.is_ok() {
            return;
        }
        if self.stop.is_ok() {
            self.stop = stop;
        }
        let detail = format!("{step} did not converge: {stop}");
        self.warn(WarningKind::NotConverged, Place::Whole, detail);
    }

    /// Warns of the `rows`, if there are any, that have too few observed cells to be scored.
    pub(crate) fn warn_of_unscored(&mut self, rows: Vec<usize>) {
        if !rows.is_empty() {
            self.warn(
                WarningKind::UnscoredRows,
                Place::rows(rows),
                "too few cells are observed, so the scores are left blank",
            );
        }
    }

    /// Records a named statistic, unless `value` is NaN or infinite.
    pub(crate) fn record(&mut self, name: &str, value: f64) {
        if value.is_finite() {
            self.statistics.insert(name.to_owned(), value);
        }
    }
}
