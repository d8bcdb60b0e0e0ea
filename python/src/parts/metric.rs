//! A metric in Python.

use std::any::Any;

use latentkit::{Goal, Metric, Result, Scored};
use pyo3::prelude::*;

use super::estimator::PythonFit;
use super::failure::with_python;
use super::fingerprint::Fingerprint;
use super::scenario::to_python;
use crate::model::Model;

/// The fields of `latentkit._parts.MetricAdapter`.
#[derive(FromPyObject)]
pub(super) struct PythonMetric {
    pub name: String,
    pub fingerprint: Fingerprint,
    label: String,
    goal: Option<String>,
    score: Py<PyAny>,
}

impl Metric for PythonMetric {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self) -> String {
        self.fingerprint.code.clone()
    }

    fn label(&self) -> &str {
        &self.label
    }

    fn goal(&self) -> Option<Goal> {
        serde_json::from_value(self.goal.as_deref()?.into()).ok()
    }

    /// Always true, since a Python function may read the held-out rows or the true latents.
    fn needs_held_out(&self) -> bool {
        true
    }

    /// Calls the Python function with the fit and the sample. A built-in estimator's fit is first
    /// wrapped as a `Model`.
    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>> {
        let &Scored { estimator, fit, data, context, .. } = scored;
        let call = |py: Python<'_>, fit: Py<PyAny>| {
            self.score.bind(py).call1((fit, to_python(py, scored.sample)?))?.extract()
        };
        match (fit as &dyn Any).downcast_ref::<PythonFit>() {
            Some(python_fit) => with_python(|py| call(py, python_fit.adapter.clone_ref(py))),
            None => {
                let model =
                    Model::from(latentkit::Model::from_fit(estimator, fit, data, context.seed())?);
                with_python(|py| call(py, Py::new(py, model)?.into_any()))
            }
        }
    }
}
