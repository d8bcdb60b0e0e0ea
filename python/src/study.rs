//! Running, merging and reading studies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use latentkit::{Overrides, Registry, Results, RunOptions, Shard, Study, StudyReport};
use pyo3::prelude::*;

use crate::failure::{Failure, Outcome, detached};
use crate::job::Job;
use crate::parts::Parts;

/// `latentkit._runs.Run`
#[derive(FromPyObject)]
pub(crate) struct Run {
    quick: bool,
    sizes: Option<Vec<usize>>,
    replicates: Option<usize>,
    only: Vec<(String, String)>,
    seed: Option<u64>,
    keep_estimates: bool,
    allow_commands: bool,
    assume_unchanged: bool,
    shard: Option<(usize, usize)>,
}

/// The summary in words and the warnings, or nothing of a shard.
type Published = Option<(String, Vec<String>)>;

fn publish(results: &Results, folder: &Path) -> Outcome<Published> {
    if results.shard().is_some() {
        return Ok(None);
    }
    let report = StudyReport::new(results);
    report.write(folder)?;
    Ok(Some((report.text(), report.warnings())))
}

/// The study that has this `name`, is in this `file`, or is this `json`.
fn open((kind, source): &(String, String), registry: &Registry) -> Outcome<Study> {
    Ok(match kind.as_str() {
        "name" => Study::named(source, registry),
        "file" => Study::read(source, registry),
        _ => {
            let table: toml::Table = serde_json::from_str(source).map_err(Failure::input)?;
            Study::parse(&toml::to_string(&table).map_err(Failure::input)?, registry)
        }
    }?)
}

#[pyfunction]
pub(crate) fn is_study_file(study: PathBuf) -> bool {
    Study::is_file(&study)
}

#[pyfunction]
pub(crate) fn study_names() -> Vec<&'static str> {
    Study::names().collect()
}

#[pyfunction]
pub(crate) fn metric_names() -> Vec<String> {
    Registry::default().metrics().iter().map(|metric| metric.name().to_owned()).collect()
}

#[pyfunction]
pub(crate) fn study_text(py: Python<'_>, name: &str) -> PyResult<String> {
    detached(py, || Ok(Study::named(name, &Registry::default())?.text().to_owned()))
}

#[pyfunction]
pub(crate) fn run_study(
    py: Python<'_>,
    job: &Job,
    study: ((String, String), Parts),
    run: Run,
    folder: PathBuf,
) -> PyResult<Published> {
    let (source, parts) = study;
    let (mut overrides, mut options) = (Overrides::default(), RunOptions::default());
    (overrides.quick, overrides.sizes, overrides.replicates) =
        (run.quick, run.sizes, run.replicates);
    (overrides.only, overrides.seed, overrides.keep_estimates) =
        (run.only, run.seed, run.keep_estimates);
    options.allow_commands = run.allow_commands;
    options.assume_unchanged = run.assume_unchanged;
    options.states = parts.states();
    if source.0 != "json" {
        options.command = overrides.command(&source.1, run.allow_commands);
    }
    (options.threads, options.cancel) = (job.threads, job.cancelled.clone());
    let observer = job.clone();
    options.progress = Some(Arc::new(move |done, total| observer.advance(done, total)));
    options.folder = Some(folder.clone());
    detached(py, move || {
        options.shard = run.shard.map(|(index, count)| Shard::new(index, count)).transpose()?;
        let study = open(&source, &parts.registry())?.with(&overrides)?;
        publish(&study.run(&options)?, &folder)
    })
}

#[pyfunction]
pub(crate) fn merge(
    py: Python<'_>,
    shards: Vec<PathBuf>,
    out: PathBuf,
    assume_unchanged: bool,
) -> PyResult<Published> {
    detached(py, || publish(&Results::merge(&shards, &out, assume_unchanged)?, &out))
}

/// Reports on the run in `folder`, and writes that report to `copy`.
#[pyfunction]
pub(crate) fn read_results(py: Python<'_>, folder: PathBuf, copy: PathBuf) -> PyResult<Published> {
    detached(py, || publish(&Results::load(&folder)?, &copy))
}
