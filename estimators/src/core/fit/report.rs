//! How a fit ended.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::message::{Labels, Numbered, Place, Remedy, Wording};
use crate::core::settings::Settings;

/// Why a fit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// Solved directly.
    Exact,
    /// The convergence criterion was met.
    Converged,
    /// The iterations ran out first.
    IterationLimit,
    /// No progress could be made, short of the criterion.
    Stalled,
    /// The parameters run off: the objective has no finite minimiser in that direction.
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

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The fit stopped short of its convergence criterion.
    NotConverged,
    /// Some parameters have no finite optimum.
    NoFiniteOptimum,
    /// Other solutions fit equally well.
    NotIdentified,
    /// The subspace is determined, but not the axes within it.
    TiedComponents,
    /// Few starts reached the best value, so a better one may exist.
    LocalMinima,
    /// An estimated noise variance is negative.
    NegativeVariance,
    /// An estimated variance sits on its floor.
    VarianceFloor,
    /// Rows with too few cells to be scored.
    UnscoredRows,
    /// Columns that never vary.
    ConstantColumns,
    /// Cells far from the rest.
    OutlyingCells,
    /// A direction is no larger than the rounding in the data.
    NearlySingular,
    /// Sources that look Gaussian, whose rotation is therefore arbitrary.
    GaussianSources,
    /// A numerical integral is less accurate than it should be.
    Quadrature,
    /// The identification theory does not cover this fit.
    OutsideTheory,
    /// The input was read or adjusted in a way the user should know of.
    Input,
    /// One value, or one kind of row, is far more common than the model allows.
    Heap,
    /// A few rows decide the fit.
    InfluentialRows,
    /// Neighbouring rows are alike.
    DependentRows,
}

impl WarningKind {
    /// The stable name of the kind, as saved models store it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotConverged => "not-converged",
            Self::NoFiniteOptimum => "no-finite-optimum",
            Self::NotIdentified => "not-identified",
            Self::TiedComponents => "tied-components",
            Self::LocalMinima => "local-minima",
            Self::NegativeVariance => "negative-variance",
            Self::VarianceFloor => "variance-floor",
            Self::UnscoredRows => "unscored-rows",
            Self::ConstantColumns => "constant-columns",
            Self::OutlyingCells => "outlying-cells",
            Self::NearlySingular => "nearly-singular",
            Self::GaussianSources => "gaussian-sources",
            Self::Quadrature => "quadrature",
            Self::OutsideTheory => "outside-theory",
            Self::Input => "input",
            Self::Heap => "heap",
            Self::InfluentialRows => "influential-rows",
            Self::DependentRows => "dependent-rows",
        }
    }
}

/// Something to know before trusting a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    kind: WarningKind,
    place: Place,
    detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    remedies: Vec<Remedy>,
}

impl Warning {
    /// A warning of this `kind` about `place`.
    pub fn new(kind: WarningKind, place: Place, detail: impl Into<String>) -> Self {
        Self { kind, place, detail: detail.into(), remedies: Vec::new() }
    }

    /// Adds a way to resolve the warning.
    #[must_use]
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    /// Adds several ways to resolve the warning.
    #[must_use]
    pub fn with_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies.extend(remedies);
        self
    }

    /// The same warning about another `place`.
    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// The message without its place and its remedies.
    pub(crate) fn detail(&self) -> &str {
        &self.detail
    }

    /// What the warning is about.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }

    /// The rows, columns or cells concerned.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The alternative ways to resolve the warning.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }

    /// The place, under the caller's names, and what is wrong there, without the remedies.
    pub fn problem(&self, labels: &dyn Labels) -> String {
        self.place.introduce(&self.detail, labels)
    }

    /// The whole message, under the caller's names and with the remedies in the `wording` of a front end.
    pub fn worded(&self, labels: &dyn Labels, wording: Wording<'_>) -> String {
        Remedy::append(&self.problem(labels), &self.remedies, wording)
    }

    /// The whole message, with rows and columns under the caller's names.
    pub fn describe(&self, labels: &dyn Labels) -> String {
        self.worded(labels, &Remedy::neutral)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Numbered))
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
    /// The guess that `setting` is `value`.
    pub fn new(setting: &str, value: impl Serialize, reason: impl Into<String>) -> Self {
        let value = Settings::default().with_value(setting, value).get(setting).unwrap_or_default();
        Self { setting: setting.to_owned(), value, reason: reason.into() }
    }

    /// The value, the reason, and how to override the guess in the `wording` of a front end.
    pub fn worded(&self, wording: Wording<'_>) -> String {
        let guess = format!("{}, guessed as {}", self.value, self.reason);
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
    /// Further figures by name, such as `variance_explained` or `log_likelihood`.
    pub statistics: BTreeMap<String, f64>,
    /// What to know before trusting the fit.
    pub warnings: Vec<Warning>,
    /// The settings that were taken from the data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guesses: Vec<Guess>,
}

impl Report {
    /// The report of a fit from one start.
    ///
    /// A fit that stalled or ran out of iterations gets its warning here. One that is diverging
    /// should add a warning that names what runs away.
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

    /// Says, in the warning of an unconverged fit, how far from its tolerance it stopped.
    pub(crate) fn with_last_change(mut self, change: f64, tolerance: f64) -> Self {
        let unconverged = self.warnings.iter_mut().find(|w| w.kind == WarningKind::NotConverged);
        if let Some(warning) = unconverged {
            warning.detail += &format!(
                "; the last change was {change:.1e} against a tolerance of {tolerance:.1e}"
            );
        }
        self
    }

    /// Takes in how a further `step` of the fit ended: the fit is a solution only if each step is.
    pub(crate) fn add_step(&mut self, step: &str, stop: Stop) {
        if !stop.is_ok() {
            self.stop = if self.stop.is_ok() { stop } else { self.stop };
            self.warn(
                WarningKind::NotConverged,
                Place::Whole,
                format!("{step} did not converge: {stop}"),
            );
        }
    }

    /// Names the rows, if any, that have too few observed cells to be scored.
    pub(crate) fn warn_of_unscored(&mut self, rows: Vec<usize>) {
        if !rows.is_empty() {
            self.warn(
                WarningKind::UnscoredRows,
                Place::rows(rows),
                "too few cells are observed, so the scores are left blank",
            );
        }
    }

    /// Records a named figure, unless it is undefined for this input.
    pub(crate) fn record(&mut self, name: &str, value: f64) {
        if value.is_finite() {
            self.statistics.insert(name.to_owned(), value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_stored_with_its_remedies_and_loads_without_any() {
        let plain = Warning::new(WarningKind::LocalMinima, Place::Whole, "few starts agree");
        let stored = r#"{"kind":"local-minima","place":"whole","detail":"few starts agree"}"#;
        assert_eq!(serde_json::from_str::<Warning>(stored).unwrap(), plain);

        let advised = plain.with_remedy(Remedy::increase("starts"));
        let stored = serde_json::to_string(&advised).unwrap();
        assert!(stored.ends_with(r#""remedies":[{"increase":"starts"}]}"#));
        assert_eq!(serde_json::from_str::<Warning>(&stored).unwrap(), advised);
    }
}
