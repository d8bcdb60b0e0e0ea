//! Why a study could not be read, run or merged.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use latentkit_estimators::{Remedy, Wording};

use crate::files::is_bad_path;

pub(crate) type Result<T> = std::result::Result<T, StudyError>;

/// The cause of a [`StudyError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StudyErrorKind {
    /// The study file has a mistake.
    InvalidStudy,
    /// An argument, an override or a run option is invalid.
    InvalidOption,
    /// The study has too many rows, or is predicted not to fit in memory.
    TooLarge,
    /// The study runs an outside program, and that was not allowed.
    CommandsNotAllowed,
    /// An outside program does not start, or a data model gives no usable data.
    UnusablePart,
    /// A path leads to nothing that can be read or written.
    BadPath,
    /// The folder holds other files, or another process is writing to it.
    FolderOccupied,
    /// Stored rows or shards belong to a different run.
    Mismatch,
    /// The code that made stored rows may have changed, and that cannot be ruled out.
    Unverified,
    /// A run is unfinished, or one of its shards is missing.
    Incomplete,
    /// A stored file is damaged, or needs a later release.
    Unreadable,
    /// Memory ran out during the run.
    Memory,
    /// The machine failed in another way, for example with a full disk.
    System,
    /// The run was cancelled. The replicates that had finished are in its folder.
    Interrupted,
}

impl StudyErrorKind {
    /// Whether the fault lies in what the user gave, and not in the machine or in an interruption.
    pub fn is_input(self) -> bool {
        !matches!(self, Self::Memory | Self::System | Self::Interrupted)
    }
}

/// Where the fault behind a [`StudyError`] lies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StudyPlace {
    /// The study as a whole.
    Whole,
    /// A line of a study file or of a stored file.
    Line {
        /// The file's path, or the name of a study that is not in a file.
        file: String,
        /// The line's number, counted from 1.
        line: usize,
    },
    /// A file or a folder.
    Path(PathBuf),
    /// The field of [`Overrides`](crate::Overrides) with this name.
    Override(&'static str),
}

/// A failure of a study as a whole. A fit that fails is a row of the results, not an error.
#[derive(Clone, Debug)]
pub struct StudyError {
    kind: StudyErrorKind,
    place: StudyPlace,
    detail: String,
    remedies: Vec<Remedy>,
}

impl StudyError {
    /// The cause.
    pub fn kind(&self) -> StudyErrorKind {
        self.kind
    }

    /// Where the fault lies.
    pub fn place(&self) -> &StudyPlace {
        &self.place
    }

    /// What the user can do about it.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }

    /// The message, with the remedies in the syntax of a front end.
    pub fn worded(&self, wording: Wording<'_>) -> String {
        let detail = &self.detail;
        let problem = match &self.place {
            StudyPlace::Line { file, line } => format!("{file}, line {line}: {detail}"),
            StudyPlace::Override(name) => format!("the option `{name}`: {detail}"),
            StudyPlace::Whole | StudyPlace::Path(_) => detail.clone(),
        };
        Remedy::append(&problem, &self.remedies, wording)
    }

    pub(crate) fn new(kind: StudyErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, place: StudyPlace::Whole, detail: detail.into(), remedies: Vec::new() }
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(StudyErrorKind::Interrupted, "interrupted")
    }

    /// An error whose message is `path` followed by `predicate`, such as "is damaged".
    pub(crate) fn about_path(kind: StudyErrorKind, path: &Path, predicate: &str) -> Self {
        Self::new(kind, format!("{} {predicate}", path.display())).at_path(path)
    }

    pub(crate) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    /// An invalid value of the override called `name`.
    pub(crate) fn invalid_override(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            place: StudyPlace::Override(name),
            ..Self::new(StudyErrorKind::InvalidOption, detail)
        }
    }

    /// The failure to perform `action`, such as "read" or "write", on `path`.
    pub(crate) fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        let kind =
            if is_bad_path(error) { StudyErrorKind::BadPath } else { StudyErrorKind::System };
        Self::new(kind, format!("cannot {action} {}: {error}", path.display())).at_path(path)
    }

    /// Points the error at a file or folder, which its text already names.
    pub(crate) fn at_path(self, path: &Path) -> Self {
        Self { place: StudyPlace::Path(path.to_owned()), ..self }
    }

    /// Points the error at a line of `file`.
    pub(crate) fn at_line(self, file: impl fmt::Display, line: usize) -> Self {
        Self { place: StudyPlace::Line { file: file.to_string(), line }, ..self }
    }

    /// Adds `text` to the end of the message.
    pub(crate) fn followed_by(mut self, text: &str) -> Self {
        self.detail += text;
        self
    }
}

impl fmt::Display for StudyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(&Remedy::neutral))
    }
}

impl std::error::Error for StudyError {}
