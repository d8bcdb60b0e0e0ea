//! Why a fit was refused.

use std::fmt;

use super::place::{Labels, Numbered, Place};

/// The result of anything in this library that can be refused.
pub type Result<T> = std::result::Result<T, Error>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The values or the shape of the input are unusable.
    Data,
    /// There are missing cells, and the estimator takes none.
    MissingCells,
    /// The rank cannot be fitted to this input.
    Rank,
    /// An unknown name or an invalid setting.
    Setting,
    /// The estimator or fit does not offer what was asked.
    Unsupported,
    /// The computation broke down.
    Numerical,
    /// A saved fit is damaged.
    Saved,
    /// The caller cancelled the work.
    Cancelled,
}

/// A refusal, with its cause and its place.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    kind: ErrorKind,
    place: Place,
    detail: String,
}

impl Error {
    /// An error with no particular place.
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, place: Place::Whole, detail: detail.into() }
    }

    /// Points the error at a part of the input.
    #[must_use]
    pub fn at(mut self, place: Place) -> Self {
        self.place = place;
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The part of the input at fault.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The message, with rows and columns under the caller's names.
    pub fn describe(&self, labels: &dyn Labels) -> String {
        self.place.introduce(&self.detail, labels)
    }

    pub(crate) fn data(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, detail)
    }

    pub(crate) fn rank(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Rank, detail)
    }

    pub(crate) fn numerical(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Numerical, detail)
    }

    pub(crate) fn unsupported(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, detail)
    }

    pub(crate) fn setting(name: &str, detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setting, detail).at(Place::Setting(name.to_owned()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Numbered))
    }
}

impl std::error::Error for Error {}

/// The message for a name that is not among `choices`, with the nearest one if any is near.
pub fn unknown_name(what: &str, name: &str, choices: &[impl AsRef<str>]) -> String {
    let choices: Vec<&str> = choices.iter().map(AsRef::as_ref).collect();
    if choices.is_empty() {
        return format!("unknown {what} `{name}`; there are none to choose from");
    }
    let lower = name.to_lowercase();
    let nearest = choices
        .iter()
        .map(|choice| {
            let similarity = strsim::normalized_damerau_levenshtein(&lower, choice);
            (similarity.max(strsim::jaro_winkler(&lower, choice) - 0.3), choice)
        })
        .filter(|(similarity, _)| *similarity >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or(".".to_owned(), |(_, choice)| format!("; did you mean `{choice}`?"));
    format!("unknown {what} `{name}`{hint} The choices are: {}", choices.join(", "))
}
