//! A data model in Python, and any data set as Python sees it.

use std::sync::Arc;

use latentkit::faer::Mat;
use latentkit::{DataModel, Draw, Estimate, Result, Sample, Settings};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::estimates::Entry;
use super::failure::with_python;
use super::fingerprint::Fingerprint;
use crate::arrays::{matrix, optional_array};

/// The fields of `latentkit._parts.ScenarioAdapter`.
#[derive(FromPyObject)]
pub(super) struct PythonScenario {
    pub name: String,
    pub fingerprint: Fingerprint,
    /// The function's parameters with their defaults, as a JSON object.
    defaults: String,
    draw: Py<PyAny>,
}

/// A Python scenario with a value for each of its parameters.
pub(super) struct PythonModel {
    scenario: Arc<PythonScenario>,
    parameters: Settings,
}

impl From<PythonScenario> for PythonModel {
    fn from(scenario: PythonScenario) -> Self {
        let parameters = serde_json::from_str(&scenario.defaults).unwrap_or_default();
        Self { scenario: Arc::new(scenario), parameters }
    }
}

type AddMatrix = fn(Sample, Mat<f64>) -> Sample;

/// Converts a `latentkit.Sample`, whose matrices Python has already checked.
fn from_python(given: &Bound<'_, PyAny>) -> PyResult<Sample> {
    let mut sample = Sample::new(matrix(&given.getattr("values")?.extract()?));
    let matrices: [(&str, AddMatrix); 5] = [
        ("weights", Sample::with_weights),
        ("targets", Sample::with_targets),
        ("basis", Sample::with_basis),
        ("loadings", Sample::with_loadings),
        ("latents", Sample::with_latents),
    ];
    for (name, add) in matrices {
        if let Some(array) = given.getattr(name)?.extract::<Option<PyReadonlyArray2<'_, f64>>>()? {
            sample = add(sample, matrix(&array));
        }
    }
    if let Some(rank) = given.getattr("rank")?.extract()? {
        sample = sample.with_rank(rank);
    }
    let parameters: Vec<Entry> = given.getattr("_true_values")?.extract()?;
    sample = sample.with_parameters(parameters.into_iter().map(Estimate::from));
    let further_rows = |name: &str| {
        let rows = given.getattr(name)?;
        if rows.is_none() { Ok(None) } else { from_python(&rows).map(Some) }
    };
    if let Some(rows) = further_rows("held_out")? {
        sample = sample.with_held_out(rows);
    }
    if let Some(rows) = further_rows("independent")? {
        sample = sample.with_independent(rows);
    }
    Ok(sample)
}

/// The `latentkit.Sample` that `sample` was converted from, or else a new one.
pub(super) fn to_python<'py>(py: Python<'py>, sample: &Sample) -> PyResult<Bound<'py, PyAny>> {
    if let Some(original) = sample.own_truth::<Py<PyAny>>() {
        return Ok(original.bind(py).clone());
    }
    let fields = PyDict::new(py);
    let matrices = [
        ("values", Some(sample.values())),
        ("weights", sample.weights()),
        ("targets", sample.targets()),
        ("basis", sample.basis()),
        ("loadings", sample.loadings()),
        ("latents", sample.latents()),
    ];
    for (name, values) in matrices {
        fields.set_item(name, optional_array(py, values)?)?;
    }
    for (name, rows) in [("held_out", sample.held_out()), ("independent", sample.independent())] {
        fields.set_item(name, rows.map(|rows| to_python(py, rows)).transpose()?)?;
    }
    let parameters = sample.parameters().iter().map(|truth| (truth.full_name(), truth.value));
    fields.set_item("parameters", parameters.into_py_dict(py)?)?;
    py.import("latentkit.sample")?.getattr("Sample")?.call((), Some(&fields))
}

impl DataModel for PythonModel {
    fn name(&self) -> &str {
        &self.scenario.name
    }

    fn revision(&self) -> String {
        self.scenario.fingerprint.code.clone()
    }

    /// Always 0, which tells the study to read the number of columns from each data set.
    fn columns(&self) -> usize {
        0
    }

    /// Always 0, since the rank too is read from each data set.
    fn rank(&self) -> usize {
        0
    }

    fn parameters(&self) -> Settings {
        self.parameters.clone()
    }

    fn configured(&self, parameters: &Settings) -> Result<Box<dyn DataModel>> {
        let parameters = self.parameters.clone().overridden_by(parameters);
        Ok(Box::new(Self { scenario: self.scenario.clone(), parameters }))
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let parameters = serde_json::json!(self.parameters).to_string();
        with_python(|py| {
            let arguments = (draw.n, draw.seed, draw.truth_seed, parameters);
            let given = self.scenario.draw.bind(py).call1(arguments)?;
            Ok(from_python(&given)?.with_own_truth(given.unbind()))
        })
    }
}
