//! Keeps the failure of one fit from ending a run, unless memory has run out.

use std::panic::{AssertUnwindSafe, catch_unwind};

use latentkit_estimators::{Error, ErrorKind, memory};

use crate::error::{Result, StudyError, StudyErrorKind};

/// The value of one step of a replicate, or the message of a failure that only its own rows record.
pub(super) type Attempt<T> = std::result::Result<T, String>;

/// Runs `work`, and turns its error or its panic into the inner `Err` with a message. Running out
/// of memory says nothing about the estimator, so it is the outer `Err`, which ends the run.
pub(super) fn catch_failure<T>(
    work: impl FnOnce() -> latentkit_estimators::Result<T>,
) -> Result<Attempt<T>> {
    let out_of_memory = |error: Error| {
        Err(StudyError::new(StudyErrorKind::Memory, format!("out of memory ({error})")))
    };
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(error)) if error.kind() == ErrorKind::Memory => out_of_memory(error),
        Ok(result) => Ok(result.map_err(|error| error.to_string())),
        Err(panic) => match memory::panic_message(&*panic) {
            Ok(message) => Ok(Err(format!("panicked: {message}"))),
            Err(error) => out_of_memory(error),
        },
    }
}
