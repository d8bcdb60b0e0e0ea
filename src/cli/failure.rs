//! Why a command failed, and the exit status that says so.

use std::io;
use std::path::Path;

use crate::{Error, ErrorKind, Labels, StudyError, StudyErrorKind};

/// The result of a command.
pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// Bad arguments or input: status 2.
    Input(String),
    /// Anything else: status 1.
    Other(String),
    /// The reader of standard output went away, which needs no message.
    ClosedPipe,
}

impl Failure {
    /// A library error, with rows and columns under the names in the user's files.
    pub(crate) fn labelled(error: &Error, labels: &dyn Labels) -> Self {
        Self::of_kind(error.kind(), error.describe(labels))
    }

    fn of_kind(kind: ErrorKind, message: String) -> Self {
        match kind {
            ErrorKind::Numerical | ErrorKind::Cancelled => Self::Other(message),
            _ => Self::Input(message),
        }
    }

    /// A failure to `action` ("read", "write") `path`.
    pub(crate) fn file(action: &str, path: &Path, error: &io::Error) -> Self {
        let message = format!("cannot {action} {}: {error}", path.display());
        if latentkit_studies::internal::is_bad_path(error) {
            Self::Input(message)
        } else {
            Self::Other(message)
        }
    }
}

impl From<StudyError> for Failure {
    fn from(error: StudyError) -> Self {
        match error.kind() {
            StudyErrorKind::Input => Self::Input(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::of_kind(error.kind(), error.to_string())
    }
}
