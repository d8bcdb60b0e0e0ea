//! Studies as a user meets them: files, runs, shards, outside estimators and reports.

mod alignment;
mod caveats;
#[path = "../common/mod.rs"]
mod common;
mod estimands;
mod extending;
mod figures;
mod files;
mod folders;
mod growth;
#[cfg(unix)]
mod handover;
mod manual;
#[cfg(target_os = "linux")]
mod memory;
mod named;
mod options;
#[cfg(unix)]
mod outside_estimators;
#[cfg(unix)]
mod outside_models;
mod reports;
#[cfg(unix)]
mod reuse;
mod revision;
mod rows;
mod stored;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use common::Run;
use latentkit::{
    Overrides, Registry, Results, RunOptions, Study, StudyError, StudyErrorKind, StudyPlace,
};

/// Two scenarios, a sweep and two estimators, in a few milliseconds.
const SMALL: &str = r#"version = 1
name = "small"
sizes = [40, 80, 160]
replicates = 4

[[estimator]]
name = "pca"

[[estimator]]
name = "variance-ignoring"

[common]
factor_sd = [4, 3]

[[scenario]]
name = "plain"

[[scenario]]
name = "swept"
noise_sd = [0.3, 1.5]
sweep = { dim = [8, 12] }
"#;

fn number(line: &HashMap<String, String>, column: &str) -> f64 {
    line[column].parse().unwrap()
}

/// Asserts that `result` is an error of this `kind`, and returns it.
#[track_caller]
fn expect_error<T>(result: Result<T, StudyError>, kind: StudyErrorKind) -> StudyError {
    let error = result.err().expect("it was accepted");
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// The line that `error` points at, if it points at one.
fn line_of(error: &StudyError) -> Option<usize> {
    match error.place() {
        StudyPlace::Line { line, .. } => Some(*line),
        _ => None,
    }
}

/// An empty folder to run commands in.
struct TestDir(tempfile::TempDir);

impl TestDir {
    /// A folder with `study` in `study.toml`.
    fn with(study: &str) -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        dir.write("study.toml", study);
        dir
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The command with these space-separated arguments.
    fn command(&self, arguments: &str) -> std::process::Command {
        let mut command = common::command(self.0.path());
        command.args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Run {
        common::finish(&mut self.command(arguments))
    }

    /// Runs `study.toml` into `out`, and returns its `replicates.csv`.
    fn rows(&self, out: &str, flags: &str) -> String {
        self.run(&format!("study run study.toml --out {out} {flags}")).succeeded();
        self.read(&format!("{out}/replicates.csv"))
    }

    /// Runs `study.toml` into `out` through the library, with the options that `configure` sets.
    fn run_library(
        &self,
        out: &str,
        configure: impl FnOnce(&mut Overrides, &mut RunOptions),
    ) -> Result<Results, StudyError> {
        let mut overrides = Overrides::default();
        let mut options = RunOptions::default();
        options.folder = Some(self.path(out));
        configure(&mut overrides, &mut options);
        Study::read(self.path("study.toml"), &Registry::default())?.with(&overrides)?.run(&options)
    }

    /// Runs `study.toml` into `out` through the library, with its outside programs allowed.
    fn run_with_commands(&self, out: &str) -> Result<Results, StudyError> {
        self.run_library(out, |_, options| options.allow_commands = true)
    }

    /// Merges the space-separated `shards` into `out` through the library.
    fn merge(&self, shards: &str, out: &str) -> Result<Results, StudyError> {
        let paths: Vec<PathBuf> = shards.split(' ').map(|shard| self.path(shard)).collect();
        Results::merge(&paths, self.path(out), false)
    }

    /// The lines of a CSV file, each as its fields by column name.
    fn records(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}
