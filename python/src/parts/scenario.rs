//! A data model in Python, and any data set as Python sees it.

use latentkit::faer::{Mat, MatRef};
use latentkit::{DataModel, Draw, Result, Sample};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::failure::attached;
use super::fingerprint::Fingerprint;
use crate::arrays::{matrix, optional_array};

#[derive(FromPyObject)]
pub(super) struct Scenario {
    pub name: String,
    pub fingerprint: Fingerprint,
    rank: usize,
    draw: Py<PyAny>,
}

type Field<T> = (&'static str, fn(Sample, T) -> Sample);
type Getter = fn(&Sample) -> Option<MatRef<'_, f64>>;

const MATRICES: [(Field<Mat<f64>>, Getter); 5] = [
    (("weights", Sample::with_weights), Sample::weights),
    (("targets", Sample::with_targets), Sample::targets),
    (("basis", Sample::with_basis), Sample::basis),
    (("loadings", Sample::with_loadings), Sample::loadings),
    (("latents", Sample::with_latents), Sample::latents),
];

const FURTHER_ROWS: [Field<Sample>; 2] =
    [("held_out", Sample::with_held_out), ("independent", Sample::with_independent)];

fn from_python(given: &Bound<'_, PyAny>) -> PyResult<Sample> {
    let mut sample = Sample::new(matrix(&given.getattr("values")?.extract()?));
    for ((name, with), _) in MATRICES {
        let part: Option<PyReadonlyArray2<'_, f64>> = given.getattr(name)?.extract()?;
        sample = part.iter().map(matrix).fold(sample, with);
    }
    for (name, with) in FURTHER_ROWS {
        let rows = given.getattr(name)?;
        if !rows.is_none() {
            sample = with(sample, from_python(&rows)?);
        }
    }
    Ok(sample)
}

/// The `latentkit.Sample` that `sample` was made of, or else a new one.
pub(super) fn to_python<'py>(py: Python<'py>, sample: &Sample) -> PyResult<Bound<'py, PyAny>> {
    if let Some(original) = sample.own_truth::<Py<PyAny>>() {
        return Ok(original.bind(py).clone());
    }
    let fields = PyDict::new(py);
    fields.set_item("values", optional_array(py, Some(sample.values()))?)?;
    for ((name, _), get) in MATRICES {
        fields.set_item(name, optional_array(py, get(sample))?)?;
    }
    for ((name, _), rows) in FURTHER_ROWS.into_iter().zip([sample.held_out(), sample.independent()])
    {
        fields.set_item(name, rows.map(|rows| to_python(py, rows)).transpose()?)?;
    }
    py.import("latentkit.sample")?.getattr("Sample")?.call((), Some(&fields))
}

impl DataModel for Scenario {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self) -> String {
        self.fingerprint.code.clone()
    }

    fn columns(&self) -> usize {
        0
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        attached(|py| {
            let given = self.draw.bind(py).call1((draw.n, draw.seed, draw.truth_seed))?;
            Ok(from_python(&given)?.with_own_truth(given.unbind()))
        })
    }
}
