//! The estimators, data models and metrics of a study that are written in Python.
//!
//! Each wraps an adapter of `latentkit._parts`, which calls the user's code and checks what it returns.

mod estimator;
mod failure;
mod fingerprint;
mod metric;
mod scenario;

use latentkit::{PartKind, PartState, Registry};
use pyo3::prelude::*;

use fingerprint::Fingerprint;

#[derive(FromPyObject)]
pub(crate) struct Parts(Vec<estimator::Fitter>, Vec<scenario::Scenario>, Vec<metric::Scorer>);

impl Parts {
    /// The state of the values that each part uses.
    pub(crate) fn states(&self) -> Vec<PartState> {
        let state = |kind, name: &String, fingerprint: &Fingerprint| PartState {
            kind,
            name: name.clone(),
            hash: fingerprint.state.clone(),
            unhashable: fingerprint.unhashable.clone(),
        };
        let estimators =
            self.0.iter().map(|part| state(PartKind::Estimator, &part.name, &part.fingerprint));
        let models =
            self.1.iter().map(|part| state(PartKind::DataModel, &part.name, &part.fingerprint));
        let metrics =
            self.2.iter().map(|part| state(PartKind::Metric, &part.name, &part.fingerprint));
        estimators.chain(models).chain(metrics).collect()
    }

    pub(crate) fn registry(self) -> Registry {
        let registry = self.0.into_iter().fold(Registry::default(), Registry::with_estimator);
        let registry = self.1.into_iter().fold(registry, Registry::with_model);
        self.2.into_iter().fold(registry, Registry::with_metric)
    }
}
