//! An estimator in Python.

use std::time::Instant;

use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Accepts, Context, Data, Estimate, Estimator, Fit, FitTraits, Place, Report, Result, Stop,
    SubspaceFit, WarningKind,
};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::estimates::Entry;
use super::failure::with_python;
use super::fingerprint::Fingerprint;
use crate::arrays::{array, matrix, optional_array};

/// The fields of `latentkit._parts.EstimatorAdapter`.
#[derive(FromPyObject)]
pub(super) struct PythonEstimator {
    pub name: String,
    pub fingerprint: Fingerprint,
    takes_missing: bool,
    takes_weights: bool,
    takes_targets: bool,
    needs_targets: bool,
    fit: Py<PyAny>,
}

/// The fields of `latentkit._parts.FitAdapter`.
#[derive(FromPyObject)]
struct FitFields<'py> {
    basis: Option<PyReadonlyArray2<'py, f64>>,
    has_loadings: bool,
    has_identified_axes: bool,
    can_transform: bool,
    seconds: f64,
    converged: bool,
    warnings: Vec<String>,
    estimates: Vec<Entry>,
}

/// A fit that lives in Python. Its `adapter` transforms and predicts.
pub(super) struct PythonFit {
    pub adapter: Py<PyAny>,
    report: Report,
    subspace: Option<SubspaceFit>,
    has_loadings: bool,
    has_identified_axes: bool,
    can_transform: bool,
    estimates: Vec<Estimate>,
}

impl Estimator for PythonEstimator {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self) -> String {
        self.fingerprint.code.clone()
    }

    fn accepts(&self) -> Accepts {
        let mut accepts = Accepts::default();
        accepts.missing = self.takes_missing;
        accepts.weights = self.takes_weights;
        accepts.targets = self.needs_targets;
        accepts.optional_targets = self.takes_targets;
        accepts
    }

    fn chooses_rank(&self) -> bool {
        true
    }

    /// Calls the adapter's `fit` with copies of the data, and reports the time of the user's own
    /// call to `context`.
    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let started = Instant::now();
        let (mut fit, basis) = with_python(|py| {
            let values = array(py, data.values())?;
            let targets = optional_array(py, data.targets())?;
            let weights = optional_array(py, data.weights())?;
            let adapter =
                self.fit.bind(py).call1((values, targets, weights, rank, context.seed()))?;
            let fields: FitFields<'_> = adapter.extract()?;
            context.replace_elapsed_time(started, fields.seconds);
            let stop = if fields.converged { Stop::Converged } else { Stop::IterationLimit };
            let mut report = Report::new(None, stop, 0);
            for message in fields.warnings {
                report.warn(WarningKind::Other, Place::Whole, message);
            }
            let fit = PythonFit {
                adapter: adapter.unbind(),
                report,
                subspace: None,
                has_loadings: fields.has_loadings,
                has_identified_axes: fields.has_identified_axes,
                can_transform: fields.can_transform,
                estimates: fields.estimates.into_iter().map(Estimate::from).collect(),
            };
            Ok((fit, fields.basis.as_ref().map(matrix)))
        })?;
        if let Some(basis) = basis {
            fit.subspace = Some(SubspaceFit::new(basis, fit.report.clone())?);
        }
        Ok(Box::new(fit))
    }
}

impl PythonFit {
    /// Calls the adapter's `transform` or `predict` on `rows`.
    fn apply(&self, method: &str, rows: &Data<'_>) -> Result<Mat<f64>> {
        with_python(|py| {
            let answer =
                self.adapter.bind(py).call_method1(method, (array(py, rows.values())?,))?;
            Ok(matrix(&answer.extract()?))
        })
    }
}

impl Fit for PythonFit {
    fn report(&self) -> &Report {
        &self.report
    }

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref()?.basis()
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref().filter(|_| self.has_loadings)?.loadings()
    }

    /// The fit's own estimates, after the loadings unless those are among them.
    fn estimates(&self, _: &Data<'_>, _: &Context) -> Result<Vec<Estimate>> {
        let lacks_loadings = self.estimates.iter().all(|estimate| estimate.name != "loadings");
        let loadings = self.loadings().filter(|_| lacks_loadings);
        let loadings = loadings.map(|loadings| Estimate::from_matrix("loadings", loadings));
        Ok([loadings.unwrap_or_default(), self.estimates.clone()].concat())
    }

    fn traits(&self) -> FitTraits {
        let mut traits = FitTraits::default();
        traits.has_identified_axes = self.has_identified_axes;
        traits
    }

    /// Calls the Python fit's `transform`, or computes the scores from its basis if it has no such
    /// method.
    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match &self.subspace {
            Some(subspace) if !self.can_transform => subspace.transform(rows),
            _ => self.apply("transform", rows),
        }
    }

    fn predict(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.apply("predict", rows)
    }
}
