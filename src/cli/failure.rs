//! Why a command failed, and the exit status that says so.

use latentkit_estimators::{Error, ErrorKind};
use latentkit_studies::StudyError;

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

impl From<StudyError> for Failure {
    fn from(error: StudyError) -> Self {
        match error.kind() {
            kind if kind.is_input() => Self::Input(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Numerical | ErrorKind::Cancelled | ErrorKind::System => {
                Self::Other(error.to_string())
            }
            ErrorKind::MissingCells => {
                Self::Input(format!("{error}; `--drop-incomplete` leaves such rows out"))
            }
            _ => Self::Input(error.to_string()),
        }
    }
}
