//! A caveat on a fit, with its kind, its place and its remedies.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::place::{Labels, Numbered, Place};
use super::remedy::{Remedy, Wording};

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
    /// Some rows have too few observed cells to be scored.
    UnscoredRows,
    /// Some columns never vary.
    ConstantColumns,
    /// Some cells are outliers.
    OutlyingCells,
    /// A direction is no larger than the rounding in the data.
    NearlySingular,
    /// Some sources look Gaussian, so their rotation is arbitrary.
    GaussianSources,
    /// A numerical integral is less accurate than it should be.
    Quadrature,
    /// The identification theory does not cover this fit.
    OutsideTheory,
    /// The input was read or adjusted in a way the user should know of.
    Input,
    /// Heaping: one value, or one kind of row, is far more common than the model allows.
    Heap,
    /// A few rows decide the fit.
    InfluentialRows,
    /// Neighbouring rows are correlated.
    DependentRows,
    /// The standard errors that the model implies disagree with the robust ones.
    PoorFit,
    /// A warning that a user's own estimator gave in words alone.
    Other,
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
            Self::PoorFit => "poor-fit",
            Self::Other => "other",
        }
    }
}

/// A caveat to read before trusting a fit.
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

    /// Appends `text` to the statement of the problem.
    pub(crate) fn extend_detail(&mut self, text: &str) {
        self.detail += text;
    }

    /// The message without its place and its remedies.
    pub fn detail(&self) -> &str {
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
        self.place.prefix_to(&self.detail, labels)
    }

    /// The whole message, under the caller's names and with the remedies in the `wording` of a front end.
    pub fn worded(&self, labels: &dyn Labels, wording: Wording<'_>) -> String {
        Remedy::append(&self.problem(labels), &self.remedies, wording)
    }

    /// The whole message, with rows and columns under the caller's names.
    pub fn describe(&self, labels: &dyn Labels) -> String {
        self.worded(labels, &|remedy| labels.remedy(remedy))
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Numbered))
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
