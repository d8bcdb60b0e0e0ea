//! A metric in Python.

use std::any::Any;

use latentkit::{Goal, Metric, Result, Scored};
use pyo3::prelude::*;

use super::estimator::ForeignFit;
use super::failure::attached;
use super::fingerprint::Fingerprint;
use super::scenario::to_python;
use crate::model::Model;

#[derive(FromPyObject)]
pub(super) struct Scorer {
    pub name: String,
    pub fingerprint: Fingerprint,
    label: String,
    goal: Option<String>,
    score: Py<PyAny>,
}

impl Metric for Scorer {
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

    /// Nothing tells which parts of the sample a function looks at.
    fn needs_held_out(&self) -> bool {
        true
    }

    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>> {
        let ((estimator, data, seed), fit) = (scored.origin(), scored.fit);
        let ask = |py: Python<'_>, fit: Py<PyAny>| {
            self.score.bind(py).call1((fit, to_python(py, scored.sample)?))?.extract()
        };
        match (fit as &dyn Any).downcast_ref::<ForeignFit>() {
            Some(foreign) => attached(|py| ask(py, foreign.adapter.clone_ref(py))),
            None => {
                let model = Model::from(latentkit::Model::from_fit(estimator, fit, data, seed)?);
                attached(|py| ask(py, Py::new(py, model)?.into_any()))
            }
        }
    }
}
