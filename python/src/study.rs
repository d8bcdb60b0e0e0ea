//! Running, merging and reading studies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use latentkit::{Overrides, Registry, Results, RunOptions, Shard, Study, StudyReport};
use pyo3::prelude::*;

use crate::failure::{Failure, Outcome, detached};
use crate::figure::{Figure, figure_options};
use crate::job::Job;
use crate::parts::Parts;
use crate::workers::Workers;

/// The fields of `latentkit._runs.RunRequest`.
#[derive(FromPyObject)]
pub(crate) struct RunRequest {
    quick: bool,
    sizes: Option<Vec<usize>>,
    replicates: Option<usize>,
    only: Vec<(String, String)>,
    seed: Option<u64>,
    keep_estimates: bool,
    pub allow_commands: bool,
    assume_unchanged: bool,
    shard: Option<(usize, usize)>,
}

impl RunRequest {
    /// The options that change the study itself.
    pub(crate) fn overrides(&self) -> Overrides {
        let mut overrides = Overrides::default();
        overrides.quick = self.quick;
        overrides.sizes = self.sizes.clone();
        overrides.replicates = self.replicates;
        overrides.only = self.only.clone();
        overrides.seed = self.seed;
        overrides.keep_estimates = self.keep_estimates;
        overrides
    }
}

/// The report on a run, which keeps the rows so that its figures can be drawn again.
#[pyclass(frozen, module = "latentkit._native")]
pub(crate) struct Report {
    results: Results,
    #[pyo3(get)]
    text: String,
    #[pyo3(get)]
    warnings: Vec<String>,
    /// For a repeat of a stored run, whether the rows agree, and that in words.
    #[pyo3(get)]
    repetition: Option<(bool, String)>,
    /// The contents of each CSV file, by its name.
    #[pyo3(get)]
    tables: HashMap<&'static str, Vec<u8>>,
}

#[pymethods]
impl Report {
    /// Each figure after its name, with the `changes` to the study's `[figure]` that this JSON gives.
    /// A shard has none.
    fn figures(&self, py: Python<'_>, changes: &str) -> PyResult<Vec<(&'static str, Figure)>> {
        if self.results.shard().is_some() {
            return Ok(Vec::new());
        }
        detached(py, || {
            let figures =
                StudyReport::with_figure(&self.results, &figure_options(changes)?)?.figures();
            Ok(figures.into_iter().map(|(name, figure)| (name, Figure(figure))).collect())
        })
    }
}

/// Makes the report on `results`, and writes it to `folder` if there is one. A shard is only part of
/// a run, so it has its rows and no report.
fn publish(results: Results, folder: Option<&Path>) -> Outcome<Report> {
    let report = results.shard().is_none().then(|| StudyReport::new(&results));
    if let (Some(report), Some(folder)) = (&report, folder) {
        report.write(folder)?;
    }
    let mut tables = HashMap::new();
    for file in
        results.row_files().into_iter().chain(report.iter().flat_map(StudyReport::csv_files))
    {
        let contents: &mut Vec<u8> = tables.entry(file.name).or_default();
        file.write(contents).map_err(Failure::input)?;
    }
    let (text, warnings) = match report {
        Some(report) => (report.text(), report.warnings()),
        None => ("One shard of a study; `merge` joins them.".to_owned(), Vec::new()),
    };
    Ok(Report { results, text, warnings, repetition: None, tables })
}

/// Loads the study from `source`, which is a "name", the path of a "file" or of a run's folder, or "json" text, as `kind` says.
pub(crate) fn load_study(kind: &str, source: &str, registry: &Registry) -> Outcome<Study> {
    Ok(match kind {
        "name" => Study::named(source, registry),
        "file" => Study::read(source, registry),
        _ => {
            let table: toml::Table = serde_json::from_str(source).map_err(Failure::input)?;
            Study::parse(&toml::to_string(&table).map_err(Failure::input)?, registry)
        }
    }?)
}

/// Whether `study` stands for a file, and not for a named study.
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

/// Runs a study, into `folder` if there is one. `source` is the kind and the text that [`load_study`] takes.
/// `workers` may run replicates in other processes.
#[pyfunction]
pub(crate) fn run_study(
    py: Python<'_>,
    job: &Job,
    source: (String, String),
    parts: Parts,
    request: RunRequest,
    workers: Option<Py<PyAny>>,
    folder: Option<PathBuf>,
) -> PyResult<Report> {
    let (kind, text) = source;
    let provenance = parts.provenance();
    let (registry, states) = parts.register();
    let overrides = request.overrides();

    let mut options = RunOptions::default();
    options.allow_commands = request.allow_commands;
    options.assume_unchanged = request.assume_unchanged;
    options.states = states;
    options.provenance = provenance;
    options.delegate = workers.map(|workers| Arc::new(Workers(workers)) as _);
    options.threads = job.threads;
    options.cancel = job.cancelled.clone();
    options.folder.clone_from(&folder);
    // No command line can repeat a study that was built in Python.
    if kind != "json" {
        options.command = overrides.command(&text, request.allow_commands);
    }
    let observer = job.clone();
    options.progress = Some(Arc::new(move |done, total| observer.advance(done, total)));
    detached(py, move || {
        options.shard = request.shard.map(|(index, count)| Shard::new(index, count)).transpose()?;
        let study = load_study(&kind, &text, &registry)?.with(&overrides)?;
        let mut report = publish(study.run(&options)?, folder.as_deref())?;
        if let Some(stored) = study.repeated_folder(folder.as_deref()) {
            let repetition = report.results.compare_with(stored)?;
            report.repetition = Some((repetition.agrees(), repetition.to_string()));
        }
        Ok(report)
    })
}

/// Merges the folders of all the `shards` of a run into `out`, and writes the report there
/// unless the folder `is_temporary`.
/// `assume_unchanged` accepts shards that cannot be shown to have run the same user code.
#[pyfunction]
pub(crate) fn merge(
    py: Python<'_>,
    shards: Vec<PathBuf>,
    out: PathBuf,
    is_temporary: bool,
    assume_unchanged: bool,
) -> PyResult<Report> {
    detached(py, || {
        let results = Results::merge(&shards, &out, assume_unchanged)?;
        publish(results, (!is_temporary).then_some(&out))
    })
}

/// Reports on the run in `folder`.
#[pyfunction]
pub(crate) fn read_results(py: Python<'_>, folder: PathBuf) -> PyResult<Report> {
    detached(py, || publish(Results::load(&folder)?, None))
}
