//! Why a study could not be read, run or merged.

use std::path::Path;
use std::{fmt, io};

use crate::files::is_bad_path;

pub(crate) type Result<T> = std::result::Result<T, StudyError>;

/// The broad cause of a [`StudyError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StudyErrorKind {
    /// The study, an option or a folder is unusable as given.
    Input,
    /// The machine failed, for example with a full disk.
    System,
    /// The run was cancelled. What had finished is in its folder.
    Interrupted,
}

/// A failure of a study as a whole. A fit that fails is a row of the results, not an error.
#[derive(Clone, Debug)]
pub struct StudyError {
    kind: StudyErrorKind,
    message: String,
}

impl StudyError {
    /// The broad cause.
    pub fn kind(&self) -> StudyErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: StudyErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(StudyErrorKind::Input, message)
    }

    /// A failure to `action` ("read", "write") `path`.
    pub(crate) fn file(action: &str, path: &Path, error: &io::Error) -> Self {
        let kind = if is_bad_path(error) { StudyErrorKind::Input } else { StudyErrorKind::System };
        Self::new(kind, format!("cannot {action} {}: {error}", path.display()))
    }
}

impl fmt::Display for StudyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for StudyError {}
