//! A study as one of its worker processes holds it.

use pyo3::prelude::*;

use crate::failure::detached;
use crate::parts::Parts;
use crate::study::{RunRequest, load_study};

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
