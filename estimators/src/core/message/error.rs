//! The error type of the library.

use std::fmt;

use super::place::{Labels, Numbered, Place};
use super::remedy::{Remedy, Wording};

/// The result of any fallible operation in this library.
pub type Result<T> = std::result::Result<T, Error>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The values or the shape of the input are unusable.
    Data,
    /// There are missing cells, and the estimator takes none.
    MissingCells,
    /// A value is outside the estimator's [`Domain`](crate::Domain), such as a negative count.
    OutsideDomain,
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
    /// A path leads to nothing that can be read or written.
    Path,
    /// The work does not fit in memory.
    Memory,
    /// The machine failed, for example with a full disk.
    System,
}

impl ErrorKind {
    /// The stable name of the kind, for programs in other languages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::MissingCells => "missing-cells",
            Self::OutsideDomain => "outside-domain",
            Self::Rank => "rank",
            Self::Setting => "setting",
            Self::Unsupported => "unsupported",
            Self::Numerical => "numerical",
            Self::Saved => "saved",
            Self::Cancelled => "cancelled",
            Self::Path => "path",
            Self::Memory => "memory",
            Self::System => "system",
        }
    }
}

/// An error, with its kind, its place and its remedies.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    kind: ErrorKind,
    place: Place,
    detail: String,
    remedies: Vec<Remedy>,
    /// The place and the detail under the caller's names for rows and columns, once those are known.
    labelled: Option<Box<str>>,
    /// The numerical rank of the data, if the error is that a higher rank was requested.
    numerical_rank: Option<u32>,
}

impl Error {
    /// An error with no particular place.
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self {
            kind,
            place: Place::Whole,
            detail: detail.into(),
            remedies: Vec::new(),
            labelled: None,
            numerical_rank: None,
        }
    }

    /// Points the error at a part of the input.
    #[must_use]
    pub fn at(mut self, place: Place) -> Self {
        self.place = place;
        self
    }

    /// The same error with another `kind`.
    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Adds a way to resolve the error.
    #[must_use]
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    /// Adds several ways to resolve the error.
    #[must_use]
    pub fn with_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies.extend(remedies);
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

    /// The alternative ways to resolve the error.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }

    /// The place and what is wrong there, without the remedies.
    pub fn problem(&self) -> String {
        match &self.labelled {
            Some(problem) => problem.to_string(),
            None => self.place.prefix_to(&self.detail, &Numbered),
        }
    }

    /// The whole message, with the remedies in the `wording` of a front end.
    pub fn worded(&self, wording: Wording<'_>) -> String {
        Remedy::append(&self.problem(), &self.remedies, wording)
    }

    /// The whole message, with rows and columns under the caller's names.
    pub fn describe(&self, labels: &dyn Labels) -> String {
        self.clone().labelled(labels).worded(&|remedy| labels.remedy(remedy))
    }

    /// The same error, whose messages call rows and columns by the caller's names.
    #[must_use]
    pub fn labelled(self, labels: &dyn Labels) -> Self {
        Self { labelled: Some(self.place.prefix_to(&self.detail, labels).into()), ..self }
    }

    pub(crate) fn data(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, detail)
    }

    pub(crate) fn rank(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Rank, detail)
    }

    /// The error for a requested `rank` above the number of `directions` in which the data varies.
    pub(crate) fn too_few_directions(directions: usize, rank: usize) -> Self {
        let detail = format!(
            "the data varies in only {directions} direction(s), and rank {rank} was requested"
        );
        Self::rank(detail).with_numerical_rank(directions)
    }

    /// Records the highest rank that the data allows, so that a caller which chose the rank itself
    /// can try again with that.
    pub(crate) fn with_numerical_rank(self, rank: usize) -> Self {
        Self { numerical_rank: rank.try_into().ok(), ..self }
    }

    /// The highest rank that the data allows, if the error is that a higher one was requested.
    pub fn numerical_rank(&self) -> Option<usize> {
        self.numerical_rank.map(|rank| rank as usize)
    }

    pub(crate) fn numerical(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Numerical, detail)
    }

    pub(crate) fn unsupported(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, detail)
    }

    /// An error in the value of the setting `name`.
    pub fn setting(name: &str, detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setting, detail).at(Place::Setting(name.to_owned()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(&Remedy::neutral))
    }
}

impl std::error::Error for Error {}
