//! The estimators, data models and metrics of a study that are written in Python.
//!
//! Each wraps an adapter of `latentkit._parts`, which calls the user's code and checks what it returns.

mod estimator;
mod failure;
mod metric;
mod scenario;

use latentkit::Registry;
use pyo3::prelude::*;

#[derive(FromPyObject)]
pub(crate) struct Parts(Vec<estimator::Fitter>, Vec<scenario::Scenario>, Vec<metric::Scorer>);

impl Parts {
    pub(crate) fn registry(self) -> Registry {
        let registry = self.0.into_iter().fold(Registry::default(), Registry::with_estimator);
        let registry = self.1.into_iter().fold(registry, Registry::with_model);
        self.2.into_iter().fold(registry, Registry::with_metric)
    }
}
