//! Turns the library's errors into Python's exceptions. The class follows from the kind of the error.

use std::panic::{AssertUnwindSafe, catch_unwind};

use latentkit::{Error, ErrorKind, Place, Remedy, StudyError, StudyErrorKind, memory};
use pyo3::exceptions::{
    PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;

use crate::remedies::{as_keywords, parameter_name};

/// An exception to raise. It can be made without the interpreter's lock.
pub(crate) struct Failure(PyErr);

pub(crate) type Outcome<T> = Result<T, Failure>;

impl Failure {
    /// A `ValueError` with this `message`.
    pub(crate) fn input(message: impl ToString) -> Self {
        Self(PyValueError::new_err(message.to_string()))
    }
}

impl From<Error> for Failure {
    fn from(mut error: Error) -> Self {
        // The library's message names the setting, so add the parameter where its name differs.
        if let Place::Setting(setting) = error.place()
            && parameter_name(setting) != setting
        {
            let remedy = Remedy::specify(setting);
            error = error.with_remedy(remedy);
        }
        let message = error.worded(&as_keywords);
        Self(match error.kind() {
            ErrorKind::Cancelled => PyKeyboardInterrupt::new_err(message),
            ErrorKind::Memory => PyMemoryError::new_err(message),
            ErrorKind::Path | ErrorKind::System => PyOSError::new_err(message),
            // scikit-learn's estimator checks look for "NaN" and "Negative values in data".
            ErrorKind::MissingCells => {
                PyValueError::new_err(format!("{message}. NaN is a missing cell"))
            }
            ErrorKind::OutsideDomain => PyValueError::new_err(format!(
                "{message}. Negative values in data are refused, as are fractions"
            )),
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<StudyError> for Failure {
    fn from(error: StudyError) -> Self {
        let message = error.worded(&as_keywords);
        Self(match error.kind() {
            StudyErrorKind::Interrupted => PyKeyboardInterrupt::new_err(message),
            StudyErrorKind::Memory => PyMemoryError::new_err(message),
            StudyErrorKind::System => PyOSError::new_err(message),
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

/// Runs `work` without the interpreter's lock. A panic becomes an ordinary exception.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Outcome<T> + Send,
) -> PyResult<T> {
    Ok(py.detach(|| {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            // A panic over a failed allocation is the library's error of memory.
            let message = memory::panic_message(&*panic)?;
            Err(Failure(PyRuntimeError::new_err(format!(
                "latentkit had an internal error: {message}"
            ))))
        })
    })?)
}
