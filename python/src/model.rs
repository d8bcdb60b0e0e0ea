//! A fitted model, and its figures.

use std::any::Any;
use std::path::PathBuf;

use latentkit::{
    Absent, Catalogue, Colouring, Context, FastIcaFit, FitReport, Notice, PcaFit, Prepared,
    Rotated, Table, TableRows, Target, Uncertainty,
};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};
use serde_json::json;

use crate::arrays::{Array, Labelled, array, labelled, matrix};
use crate::job::{Failure, Job, detached};
use crate::request::Rows;

/// A model, and the bootstrap that its figures show, which is not saved.
#[pyclass(frozen, module = "latentkit._native")]
pub(crate) struct Model(pub latentkit::Model, pub Option<Uncertainty>);

#[pyclass(frozen, module = "latentkit._native")]
pub(crate) struct Figure(latentkit::Figure);

/// What the scores are coloured by.
#[derive(FromPyObject)]
enum Colours {
    Numbers(String, Vec<f64>),
    Words(String, Vec<Option<String>>),
}

impl Model {
    fn on<T: Send>(
        &self,
        py: Python<'_>,
        (job, rows): (&Job, Rows<'_>),
        work: impl FnOnce(&Prepared<'_>, &Context) -> latentkit::Result<T> + Send,
    ) -> PyResult<T> {
        let source = rows.lend()?;
        detached(py, || {
            let context = &job.context();
            Ok(work(&self.0.prepare(source()?, context)?, context)?)
        })
    }
}

#[pymethods]
impl Model {
    /// From the contents of `model.json`.
    #[new]
    fn new(py: Python<'_>, json: &[u8]) -> PyResult<Self> {
        detached(py, || Ok(Self(latentkit::Model::from_json(json, &Catalogue::default())?, None)))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let json = detached(py, || Ok(self.0.to_json()?))?;
        Ok((py.get_type::<Self>(), (PyBytes::new(py, json.as_bytes()),)))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || Ok(Self(latentkit::Model::load(path, &Catalogue::default())?, None)))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || Ok(self.0.save(path)?))
    }

    fn estimator(&self) -> &str {
        self.0.estimator_name()
    }

    /// What it knows of itself, as JSON.
    fn facts(&self) -> String {
        let (model, counts) = (&self.0, self.0.counts());
        let pca = (model.unrotated() as &dyn Any).downcast_ref::<PcaFit>();
        let target = |target: Target| {
            json!({
                "tasks": target.tasks().len(),
                "name": target.name,
                "classes": target.classes,
                "label_type": target.label_type,
            })
        };
        let facts = json!({
            "variances": pca.map(|pca| (pca.variances(), pca.total_variance())),
            "columns": model.columns(),
            "has_names": model.has_names(),
            "variables": model.variables(),
            "name_type": model.name_type(),
            "tasks": model.tasks(),
            "targets": model.targets().into_iter().map(target).collect::<Vec<_>>(),
            "classifies": model.unrotated().traits().classifies,
            "preparation": {
                "standardize": model.is_standardized(),
                "scale_totals": counts.total,
                "log1p": counts.log1p,
                "most_variable": counts.most_variable,
                "levels": Some(model.levels()).filter(|scales| !scales.is_empty()),
                "absent": model.absent().unwrap_or(Absent::Zero),
                "rotate": model.rotated().map(Rotated::rotation),
            },
            "report": FitReport::of_model_alone(model),
        });
        facts.to_string()
    }

    /// The tables that need no data.
    fn matrices<'py>(&self, py: Python<'py>) -> PyResult<Vec<Labelled<'py>>> {
        let (fit, rotated) = (self.0.unrotated(), self.0.rotated());
        let unmixing = (fit as &dyn Any).downcast_ref::<FastIcaFit>().map(|ica| {
            let weights = ica.unmixing().transpose();
            rotated.map_or_else(|| Ok(weights.to_owned()), |rotated| rotated.scores(weights))
        });
        let unmixing = unmixing.transpose().map_err(Failure::from)?.map(|weights| {
            Table::from_matrix(
                "unmixing",
                TableRows::Variables,
                Table::components(self.0.rank()),
                weights,
            )
        });
        self.0.matrices().into_iter().chain(unmixing).map(|table| labelled(py, table)).collect()
    }

    /// The `scores`, `fitted` values or `labels` of `rows`.
    fn answer<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        what: &str,
        rows: Rows<'_>,
    ) -> PyResult<Array<'py>> {
        let values = self.on(py, (job, rows), |rows, context| {
            let warnings = self.0.warnings_for(rows, context)?;
            warnings.iter().for_each(|text| context.notify(Notice::Warning(text)));
            match what {
                "scores" => self.0.scores(rows, context),
                "fitted" => self.0.fitted(rows, context),
                _ => self.0.predict(rows, context),
            }
        })?;
        array(py, values.as_ref())
    }

    fn log_likelihood(&self, py: Python<'_>, job: &Job, rows: Rows<'_>) -> PyResult<f64> {
        self.on(py, (job, rows), |rows, context| self.0.log_likelihood(rows, context))
    }

    fn decode<'py>(
        &self,
        py: Python<'py>,
        scores: PyReadonlyArray2<'_, f64>,
    ) -> PyResult<Array<'py>> {
        let scores = matrix(&scores);
        array(py, detached(py, || Ok(self.0.decode(scores.as_ref())?))?.as_ref())
    }

    fn figures(
        &self,
        py: Python<'_>,
        job: &Job,
        rows: Rows<'_>,
        colours: Option<Colours>,
        image_width: Option<usize>,
    ) -> PyResult<Vec<(&'static str, Figure)>> {
        let colouring = colours.map(|colours| match colours {
            Colours::Numbers(name, values) => Colouring::of_numbers(&name, &values),
            Colours::Words(name, words) => Colouring::of_words(&name, &words),
        });
        let figures = self.on(py, (job, rows), |rows, context| {
            let report =
                FitReport::new(&self.0, rows, self.1.as_ref()).coloured(colouring.as_ref());
            report.of_images(image_width).figures(context)
        })?;
        Ok(figures.into_iter().map(|(name, figure)| (name, Figure(figure))).collect())
    }
}

#[pymethods]
impl Figure {
    /// The bytes of an `svg`, `pdf` or `png` file.
    fn render(&self, py: Python<'_>, format: &str) -> PyResult<Vec<u8>> {
        detached(py, || {
            Ok(match format {
                "pdf" => self.0.pdf()?,
                "png" => self.0.png()?,
                _ => self.0.svg().into_bytes(),
            })
        })
    }
}
