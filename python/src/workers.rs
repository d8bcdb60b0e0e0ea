//! Both ends of a study's worker processes, which `latentkit._workers` starts.

use latentkit::Delegate;
use pyo3::prelude::*;

use crate::failure::detached;
use crate::parts::Parts;
use crate::study::{RunRequest, load_study};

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

/// A worker's copy of the study.
#[pyclass(frozen, module = "latentkit._native")]
pub(crate) struct UnitServer(latentkit::UnitServer);

#[pymethods]
impl UnitServer {
    /// Takes the study as `run_study` does.
    #[new]
    fn new(
        py: Python<'_>,
        source: (String, String),
        parts: Parts,
        request: RunRequest,
    ) -> PyResult<Self> {
        let (kind, text) = source;
        let (registry, _) = parts.register();
        detached(py, move || {
            let study = load_study(&kind, &text, &registry)?.with(&request.overrides())?;
            Ok(Self(study.unit_server()?))
        })
    }

    fn answer(&self, py: Python<'_>, task: &str) -> Option<String> {
        py.detach(|| self.0.answer(task))
    }
}
