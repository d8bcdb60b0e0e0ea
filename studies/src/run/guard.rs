//! Keeps a failure of one fit from ending a run, unless memory has run out.

use std::panic::{AssertUnwindSafe, catch_unwind};

use latentkit_estimators::{ErrorKind, memory};

use crate::error::{Result, StudyError, StudyErrorKind};

/// Runs `work`, and turns its error or its panic into words. Running out of memory says nothing of the estimator, so it
/// ends the run.
pub(super) fn guarded<T>(
    work: impl FnOnce() -> latentkit_estimators::Result<T>,
) -> Result<std::result::Result<T, String>> {
    let out_of_memory = |cause: &str| {
        Err(StudyError::new(StudyErrorKind::Memory, format!("out of memory ({cause})")))
    };
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(error)) if error.kind() == ErrorKind::Memory => out_of_memory(&error.to_string()),
        Ok(result) => Ok(result.map_err(|error| error.to_string())),
        Err(panic) => match memory::panic_message(&*panic) {
            Ok(words) => Ok(Err(format!("panicked: {words}"))),
            Err(error) => out_of_memory(&error.to_string()),
        },
    }
}
