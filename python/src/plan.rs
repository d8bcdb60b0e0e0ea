//! Planning a study.

use std::path::PathBuf;

use latentkit::{Plan, PlanReport, RunOptions};
use pyo3::prelude::*;

use crate::failure::detached;
use crate::job::Job;
use crate::parts::Parts;
use crate::study::{RunRequest, load_study};

/// Writes the `theory.csv` of a study to `folder`, and returns the report's text. `source` is the kind and the
/// text that [`load_study`] takes.
#[pyfunction]
pub(crate) fn plan_study(
    py: Python<'_>,
    job: &Job,
    source: (String, String),
    parts: Parts,
    request: RunRequest,
    error: Option<f64>,
    folder: PathBuf,
) -> PyResult<String> {
    let (kind, text) = source;
    let (registry, _) = parts.register();
    let mut options = RunOptions::default();
    options.allow_commands = request.allow_commands;
    options.threads = job.threads;
    options.cancel = job.cancelled.clone();
    detached(py, move || {
        let study = load_study(&kind, &text, &registry)?.with(&request.overrides())?;
        PlanReport::claim_folder(&folder)?;
        let plan = study.plan(error.unwrap_or(Plan::DEFAULT_ERROR), &options)?;
        let report = PlanReport::new(&plan);
        report.write(folder)?;
        Ok(report.text())
    })
}
