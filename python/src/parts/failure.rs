//! Turns a Python exception into an error of the library.

use latentkit::{Error, ErrorKind, Result};
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError};
use pyo3::prelude::*;

/// Runs `work` under the interpreter's lock. Running out of memory ends the study, a missing method skips
/// the metric, and any other exception fails the fit.
pub(super) fn with_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let outcome = Python::try_attach(|py| {
        work(py).map_err(|error| {
            let kind = if error.is_instance_of::<PyMemoryError>(py) {
                ErrorKind::Memory
            } else if error.is_instance_of::<PyNotImplementedError>(py) {
                ErrorKind::Unsupported
            } else {
                ErrorKind::Numerical
            };
            Error::new(kind, error.value(py).to_string())
        })
    });
    outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::System, "Python is shutting down")))
}
