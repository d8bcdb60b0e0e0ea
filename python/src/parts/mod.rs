//! The estimators, data models and metrics of a study that are written in Python.
//!
//! Each wraps an adapter of `latentkit._parts`, which calls the user's code and checks what it returns.

mod estimates;
mod estimator;
mod failure;

mod fingerprint;
mod metric;
mod scenario;

use std::collections::BTreeMap;
use std::path::PathBuf;

use latentkit::{PartKind, PartState, Provenance, Registry};
use pyo3::prelude::*;

use fingerprint::Fingerprint;

/// The fields of `latentkit._parts.Parts`.
#[derive(FromPyObject)]
pub(crate) struct Parts {
    estimators: Vec<estimator::PythonEstimator>,
    scenarios: Vec<scenario::PythonScenario>,
    metrics: Vec<metric::PythonMetric>,
    provenance: Option<ProvenanceFields>,
}

/// The fields of `latentkit._provenance.Provenance`.
#[derive(Clone, FromPyObject)]
struct ProvenanceFields {
    code: Vec<String>,
    packages: BTreeMap<String, String>,
    scripts: Vec<(String, PathBuf)>,
}

impl Parts {
    /// The code of these parts and the packages that it uses, if there is any.
    pub(crate) fn provenance(&self) -> Option<Provenance> {
        let ProvenanceFields { code, packages, scripts } = self.provenance.clone()?;
        Some(Provenance { code, packages, scripts })
    }

    /// Returns the default registry with these estimators, data models and metrics added. For each
    /// it also returns a hash of the values that its code reads, which shows whether stored results
    /// can be reused.
    pub(crate) fn register(self) -> (Registry, Vec<PartState>) {
        let mut registry = Registry::default();
        let mut states = Vec::new();
        let mut add_state = |kind, name: &str, fingerprint: &Fingerprint| {
            states.push(PartState {
                kind,
                name: name.to_owned(),
                hash: fingerprint.state.clone(),
                unhashable: fingerprint.unhashable.clone(),
            });
        };
        for estimator in self.estimators {
            add_state(PartKind::Estimator, &estimator.name, &estimator.fingerprint);
            registry = registry.with_estimator(estimator);
        }
        for model in self.scenarios {
            add_state(PartKind::DataModel, &model.name, &model.fingerprint);
            registry = registry.with_model(scenario::PythonModel::from(model));
        }
        for metric in self.metrics {
            add_state(PartKind::Metric, &metric.name, &metric.fingerprint);
            registry = registry.with_metric(metric);
        }
        (registry, states)
    }
}
