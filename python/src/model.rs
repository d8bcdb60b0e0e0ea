//! A fitted model, and its figures.
//!
//! Each method that takes new `rows` has the flag `repeat_warnings`, which reports the warnings of
//! the original fit to the job again.

use std::any::Any;
use std::path::PathBuf;

use latentkit::faer::MatRef;
use latentkit::{
    Absent, Colouring, Context, FastIcaFit, FitOutput, FitReport, LabelType, Labels, PcaFit,
    Prepared, Quantity, Remedy, Rotated, Table, TableRows, Uncertainty,
};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};
use serde_json::json;

use crate::arrays::{Array, ResultTable, array, filled_array, result_tables};
use crate::catalogue::ESTIMATORS;
use crate::failure::{Failure, Outcome, detached};
use crate::figure::Figure;
use crate::input::Rows;
use crate::job::Job;
use crate::remedies::as_keywords;

/// A model, with the results of its fit that need the data or with the means to compute them.
#[pyclass(frozen, module = "latentkit._native")]
pub(crate) struct Model(Contents);

enum Contents {
    /// The fit owns a copy of its data, so its results are computed on demand.
    WithData(Box<FitOutput<'static>>),
    /// The data is gone. There are no results if the model was loaded or made by a study.
    WithoutData(Box<latentkit::Model>, Option<Box<Results>>),
}

/// The results that were computed before the data was released. They are not saved with the model.
struct Results {
    report: String,
    tables: Vec<Table>,
    uncertainty: Option<Uncertainty>,
}

/// One column of a supervised model's targets. Python gets it as a dictionary.
#[derive(IntoPyObject)]
struct Target {
    name: String,
    /// The number of the model's tasks that encode it.
    tasks: usize,
    classes: Vec<String>,
    label_type: &'static str,
}

/// The name and the values of the variable that the scores are coloured by.
#[derive(FromPyObject)]
enum Colours {
    Numbers(String, Vec<f64>),
    Words(String, Vec<Option<String>>),
}

/// Labels for the warnings of a model without its data: rows and columns go by number.
struct WithoutNames;

impl Labels for WithoutNames {
    fn remedy(&self, remedy: &Remedy) -> Option<String> {
        as_keywords(remedy)
    }
}

/// The name that `latentkit._labels` has for a type of label.
fn type_name(label_type: LabelType) -> &'static str {
    match label_type {
        LabelType::Integer => "integer",
        LabelType::Real => "real",
        LabelType::Boolean => "boolean",
        _ => "text",
    }
}

impl From<latentkit::Model> for Model {
    fn from(model: latentkit::Model) -> Self {
        Self(Contents::WithoutData(Box::new(model), None))
    }
}

impl Model {
    /// Wraps an `output` that owns its data.
    pub(crate) fn keeping_data(output: FitOutput<'static>) -> Self {
        Self(Contents::WithData(Box::new(output)))
    }

    /// Computes the report and the tables of `output`, which need its data. It keeps those, the
    /// model and any bootstrap results, and drops the data.
    pub(crate) fn releasing_data(output: FitOutput<'_>, context: &Context) -> Outcome<Self> {
        let note = "the table was too large to keep, so pass it to `standard_errors`";
        output.model().omit_standard_errors(note);
        let report = output.report(context)?.json();
        let tables = output.tables(context)?;
        let (model, uncertainty) = output.into_model();
        let results = Results { report, tables, uncertainty };
        Ok(Self(Contents::WithoutData(Box::new(model), Some(Box::new(results)))))
    }

    fn model(&self) -> &latentkit::Model {
        match &self.0 {
            Contents::WithData(output) => output.model(),
            Contents::WithoutData(model, _) => model,
        }
    }

    fn uncertainty(&self) -> Option<&Uncertainty> {
        match &self.0 {
            Contents::WithData(output) => output.uncertainty(),
            Contents::WithoutData(_, results) => results.as_ref()?.uncertainty.as_ref(),
        }
    }

    /// The estimator's own result, if it has the type `F`.
    fn downcast_fit<F: Any>(&self) -> Option<&F> {
        (self.model().unrotated() as &dyn Any).downcast_ref()
    }

    /// Prepares new `rows` for the model and runs `work` on them, without the interpreter's lock.
    ///
    /// With `repeat_warnings`, the job is first told the warnings of the fit.
    fn with_new_rows<T: Send>(
        &self,
        py: Python<'_>,
        job: &Job,
        rows: &Rows<'_>,
        repeat_warnings: bool,
        work: impl FnOnce(&Prepared<'_>, &Context) -> latentkit::Result<T> + Send,
    ) -> PyResult<T> {
        let rows = rows.view()?;
        detached(py, || {
            let context = &job.context();
            // scikit-learn requires that an estimator which refuses NaN at `fit` does so everywhere.
            let source = rows.borrowed_source()?.strict_missing(true);
            let rows = self.model().prepare(source, context)?;
            if repeat_warnings {
                self.model().repeat_fit_warnings(&rows, context);
            }
            Ok(work(&rows, context)?)
        })
    }
}

#[pymethods]
impl Model {
    /// Reads the contents of `model.json`.
    #[new]
    fn new(py: Python<'_>, json: &[u8]) -> PyResult<Self> {
        detached(py, || Ok(latentkit::Model::from_json(json, &ESTIMATORS)?.into()))
    }

    /// Pickles the model as the contents of `model.json`, which hold no row of the data.
    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let json = detached(py, || Ok(self.model().to_json()?))?;
        Ok((py.get_type::<Self>(), (PyBytes::new(py, json.as_bytes()),)))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || Ok(latentkit::Model::load(path, &ESTIMATORS)?.into()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || Ok(self.model().save(path)?))
    }

    #[getter]
    fn estimator(&self) -> &str {
        self.model().estimator_name()
    }

    #[getter]
    fn rank(&self) -> usize {
        self.model().rank()
    }

    #[getter]
    fn iterations(&self) -> usize {
        self.model().unrotated().report().iterations
    }

    /// The names of the input columns that the model expects.
    #[getter]
    fn columns(&self) -> Vec<String> {
        self.model().columns()
    }

    /// The names of the columns that were fitted, after any were dropped.
    #[getter]
    fn variables(&self) -> Vec<String> {
        self.model().variables().to_vec()
    }

    /// Whether the data's columns had names.
    #[getter]
    fn has_names(&self) -> bool {
        self.model().has_names()
    }

    /// The type that the column names had before they became text.
    #[getter]
    fn name_type(&self) -> &'static str {
        type_name(self.model().name_type())
    }

    /// Whether the model has ordinal scales, which turn answers in words into numbers.
    #[getter]
    fn has_levels(&self) -> bool {
        !self.model().levels().is_empty()
    }

    /// The names of a supervised model's outputs. A target with several classes may have an output
    /// for each.
    #[getter]
    fn tasks(&self) -> Vec<String> {
        self.model().tasks().to_vec()
    }

    #[getter]
    fn classifies(&self) -> bool {
        self.model().unrotated().traits().classifies
    }

    #[getter]
    fn targets(&self) -> Vec<Target> {
        let convert = |target: latentkit::Target| Target {
            tasks: target.tasks().len(),
            name: target.name,
            classes: target.classes,
            label_type: type_name(target.label_type),
        };
        self.model().targets().into_iter().map(convert).collect()
    }

    /// The variance of each principal component and the total variance, if this is PCA.
    #[getter]
    fn variances(&self) -> Option<(Vec<f64>, f64)> {
        self.downcast_fit::<PcaFit>().map(|pca| (pca.variances().to_vec(), pca.total_variance()))
    }

    /// The `settings` of the fit and the other `parameters` that would repeat it, as JSON.
    fn parameters(&self) -> String {
        let model = self.model();
        let counts = model.counts();
        let parameters = json!({
            "n_components": model.rank(),
            "random_state": model.seed(),
            "standardize": model.is_standardized(),
            "scale_totals": counts.total,
            "log1p": counts.log1p,
            "most_variable": counts.most_variable,
            "levels": Some(model.levels()).filter(|scales| !scales.is_empty()),
            "as_is": model.is_as_is(),
            "absent": model.absent().unwrap_or(Absent::Zero),
            "rotate": model.rotated().map(Rotated::rotation),
        });
        json!({ "settings": model.settings(), "parameters": parameters }).to_string()
    }

    /// The contents of `report.json`. For a model that was loaded or made by a study, whatever
    /// needs the data is null.
    fn report(&self, py: Python<'_>, job: &Job) -> PyResult<String> {
        detached(py, || match &self.0 {
            Contents::WithData(output) => {
                Ok(output.report(&job.context().with_seed(output.model().seed()))?.json())
            }
            Contents::WithoutData(_, Some(results)) => Ok(results.report.clone()),
            Contents::WithoutData(model, None) => {
                let mut report = FitReport::json_without_data(model);
                let warnings = model.unrotated().report().warnings.iter();
                report["warnings"] =
                    warnings.map(|warning| warning.describe(&WithoutNames)).collect();
                Ok(report.to_string())
            }
        })
    }

    /// The tables that need the data, such as standard errors. A model that was loaded or made by a
    /// study has none.
    fn tables<'py>(&self, py: Python<'py>, job: &Job) -> PyResult<Vec<ResultTable<'py>>> {
        match &self.0 {
            Contents::WithData(output) => {
                let context = job.context().with_seed(output.model().seed());
                result_tables(py, &detached(py, || Ok(output.tables(&context)?))?)
            }
            Contents::WithoutData(_, Some(results)) => result_tables(py, &results.tables),
            Contents::WithoutData(_, None) => Ok(Vec::new()),
        }
    }

    /// The tables that need no data: the basis, the loadings, a rotation's matrices and FastICA's unmixing matrix.
    fn matrices<'py>(&self, py: Python<'py>) -> PyResult<Vec<ResultTable<'py>>> {
        let model = self.model();
        let mut tables = model.matrices();
        if let Some(ica) = self.downcast_fit::<FastIcaFit>() {
            let unrotated = ica.unmixing().transpose();
            let weights = match model.rotated() {
                Some(rotated) => rotated.scores(unrotated).map_err(Failure::from)?,
                None => unrotated.to_owned(),
            };
            let headings = Table::components(model.rank());
            tables.push(Table::from_matrix("unmixing", TableRows::Variables, headings, weights));
        }
        result_tables(py, &tables)
    }

    /// Computes the `scores`, the `fitted` values or the `predictions` of `rows`, as `quantity`
    /// says. With `repeat_warnings`, the fit's warnings are first repeated to `job`.
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        quantity: &str,
        rows: Rows<'_>,
        repeat_warnings: bool,
    ) -> PyResult<Array<'py>> {
        let quantity = match quantity {
            "scores" => Quantity::Scores,
            "fitted" => Quantity::Fitted,
            _ => Quantity::Predictions,
        };
        let values = self.with_new_rows(py, job, &rows, repeat_warnings, |rows, context| {
            self.model().evaluate(quantity, rows, context)
        })?;
        array(py, values.as_ref())
    }

    /// The total log-likelihood of `rows`. With `repeat_warnings`, the fit's warnings are first
    /// repeated to `job`.
    fn log_likelihood(
        &self,
        py: Python<'_>,
        job: &Job,
        rows: Rows<'_>,
        repeat_warnings: bool,
    ) -> PyResult<f64> {
        self.with_new_rows(py, job, &rows, repeat_warnings, |rows, context| {
            self.model().log_likelihood(rows, context)
        })
    }

    /// The table of standard errors, given the `rows` that were fitted, as a list of one.
    fn standard_errors<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: Rows<'_>,
    ) -> PyResult<Vec<ResultTable<'py>>> {
        let errors = self.with_new_rows(py, job, &rows, false, |rows, context| {
            self.model().standard_errors(rows, context)
        })?;
        result_tables(py, &[errors.table()])
    }

    /// The expected observations at these `scores`, which must be in C order.
    fn decode<'py>(
        &self,
        py: Python<'py>,
        scores: PyReadonlyArray2<'_, f64>,
    ) -> PyResult<Array<'py>> {
        let (m, k) = scores.as_array().dim();
        let scores = MatRef::from_row_major_slice(scores.as_slice()?, m, k);
        filled_array(py, (m, self.model().variables().len()), |into| {
            detached(py, || Ok(self.model().decode_into(scores, into)?))
        })
    }

    /// The figures of the model and of the scores of `named_rows`, each with its name. `colours` colours
    /// the scores by a variable, and `image_width` says that the rows are images of that many
    /// pixels across. With `repeat_warnings`, the fit's warnings are first repeated to `job`.
    fn figures(
        &self,
        py: Python<'_>,
        job: &Job,
        named_rows: (Rows<'_>, Vec<String>),
        colours: Option<Colours>,
        image_width: Option<usize>,
        repeat_warnings: bool,
    ) -> PyResult<Vec<(&'static str, Figure)>> {
        let (rows, row_names) = named_rows;
        let colouring = colours.map(|colours| match colours {
            Colours::Numbers(name, values) => Colouring::from_numbers(&name, &values),
            Colours::Words(name, words) => Colouring::from_words(&name, &words),
        });
        let figures = self.with_new_rows(py, job, &rows, repeat_warnings, |rows, context| {
            if let Contents::WithData(output) = &self.0 {
                // The loadings figure shows the standard errors once they have been computed.
                output.standard_errors(context)?;
            }
            let report =
                FitReport::new(self.model(), rows, self.uncertainty()).with_row_names(&row_names);
            report.with_colouring(colouring.as_ref()).with_image_width(image_width).figures(context)
        })?;
        Ok(figures.into_iter().map(|(name, figure)| (name, Figure(figure))).collect())
    }
}
