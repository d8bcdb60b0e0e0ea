//! Why a command failed, and the exit status that says so.

use latentkit_estimators::{Error, ErrorKind};
use latentkit_studies::StudyError;

use super::remedies::as_flags;

/// The result of a command.
pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// A failed command, with the message for its user.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The arguments or the input are at fault. The exit status is 2.
    Input(String),
    /// Anything else is at fault. The exit status is 1.
    Other(String),
    /// The reader of standard output went away, which needs no message.
    ClosedPipe,
}

impl Failure {
    /// The failure for an `error` in what was given for a flag. The message begins with `lead`, which names the flag.
    pub(crate) fn in_flag(lead: &str, error: &Error) -> Self {
        Self::Input(format!("{lead}: {}", error.worded(&as_flags)))
    }
}

impl From<StudyError> for Failure {
    fn from(error: StudyError) -> Self {
        let message = error.worded(&as_flags);
        if error.kind().is_input() { Self::Input(message) } else { Self::Other(message) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.worded(&as_flags);
        match error.kind() {
            ErrorKind::Numerical | ErrorKind::Cancelled | ErrorKind::System => Self::Other(message),
            _ => Self::Input(message),
        }
    }
}
