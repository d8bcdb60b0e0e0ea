//! An estimator in Python.

use std::time::Instant;

use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Accepts, Context, Data, Estimator, Fit, FitTraits, Place, Report, Result, Stop, SubspaceFit,
    WarningKind,
};
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::failure::attached;
use super::fingerprint::Fingerprint;
use crate::arrays::{array, matrix, optional_array};

#[derive(FromPyObject)]
pub(super) struct Fitter {
    pub name: String,
    pub fingerprint: Fingerprint,
    takes_missing: bool,
    takes_weights: bool,
    takes_targets: bool,
    needs_targets: bool,
    fit: Py<PyAny>,
}

#[derive(FromPyObject)]
struct Answer<'py> {
    basis: Option<PyReadonlyArray2<'py, f64>>,
    has_loadings: bool,
    has_identified_axes: bool,
    encodes: bool,
    seconds: f64,
    converged: bool,
    warnings: Vec<String>,
}

pub(super) struct ForeignFit {
    pub adapter: Py<PyAny>,
    report: Report,
    subspace: Option<SubspaceFit>,
    has_loadings: bool,
    has_identified_axes: bool,
    encodes: bool,
}

impl Estimator for Fitter {
    fn name(&self) -> &str {
        &self.name
    }

    fn revision(&self) -> String {
        self.fingerprint.code.clone()
    }

    fn accepts(&self) -> Accepts {
        let mut accepts = Accepts::default();
        (accepts.missing, accepts.weights) = (self.takes_missing, self.takes_weights);
        accepts.targets = self.needs_targets;
        accepts.optional_targets = self.takes_targets;
        accepts
    }

    fn chooses_rank(&self) -> bool {
        true
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let started = Instant::now();
        let (mut fit, axes) = attached(|py| {
            let (values, targets) =
                (array(py, data.values())?, optional_array(py, data.targets())?);
            let arguments =
                (values, targets, optional_array(py, data.weights())?, rank, context.seed());
            let adapter = self.fit.bind(py).call1(arguments)?;
            let Answer {
                basis,
                has_loadings,
                has_identified_axes,
                encodes,
                seconds,
                converged,
                warnings,
            } = adapter.extract()?;
            context.report_own_time(started, seconds);
            let stop = if converged { Stop::Converged } else { Stop::IterationLimit };
            let mut report = Report::new(None, stop, 0);
            warnings
                .into_iter()
                .for_each(|text| report.warn(WarningKind::Input, Place::Whole, text));
            let adapter = adapter.unbind();
            Ok((
                ForeignFit {
                    adapter,
                    report,
                    subspace: None,
                    has_loadings,
                    has_identified_axes,
                    encodes,
                },
                basis.as_ref().map(matrix),
            ))
        })?;
        fit.subspace = axes.map(|axes| SubspaceFit::new(axes, fit.report.clone())).transpose()?;
        Ok(Box::new(fit))
    }
}

impl ForeignFit {
    fn ask(&self, method: &str, rows: &Data<'_>) -> Result<Mat<f64>> {
        attached(|py| {
            let answer =
                self.adapter.bind(py).call_method1(method, (array(py, rows.values())?,))?;
            Ok(matrix(&answer.extract()?))
        })
    }
}

impl Fit for ForeignFit {
    fn report(&self) -> &Report {
        &self.report
    }

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref()?.basis()
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.subspace.as_ref().filter(|_| self.has_loadings)?.loadings()
    }

    fn traits(&self) -> FitTraits {
        let mut traits = FitTraits::default();
        traits.has_identified_axes = self.has_identified_axes;
        traits
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        match &self.subspace {
            Some(subspace) if !self.encodes => subspace.transform(rows),
            _ => self.ask("transform", rows),
        }
    }

    fn predict(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.ask("predict", rows)
    }
}
