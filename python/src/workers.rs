//! Passes replicates to the worker processes that `latentkit._workers` starts.

use latentkit::Delegate;
use pyo3::prelude::*;

/// A `latentkit._workers.Workers`. If a call of it fails, the replicate runs in this process.
pub(crate) struct Workers(pub Py<PyAny>);

impl Delegate for Workers {
    fn run(&self, task: &str) -> Option<String> {
        let answer = |py: Python<'_>| self.0.call_method1(py, "run", (task,))?.extract(py);
        Python::try_attach(answer)?.ok()?
    }

    fn ran_locally(&self, task: &str, answer: Option<&str>) {
        Python::try_attach(|py| self.0.call_method1(py, "ran_locally", (task, answer)).is_ok());
    }
}
