//! Studies as a user meets them: files, runs, shards, outside estimators and reports.

mod alignment;
#[cfg(unix)]
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod estimands;
mod extending;
mod files;
mod folders;
#[cfg(unix)]
mod generators;
mod honesty;
mod manual;
#[cfg(target_os = "linux")]
mod memory;
mod named;
mod open;
mod reports;
#[cfg(unix)]
mod reuse;
mod rows;
mod stored;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use common::Run;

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

/// An empty folder to run commands in.
struct Desk(tempfile::TempDir);

impl Desk {
    /// A desk with `study` in `study.toml`.
    fn with(study: &str) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("study.toml", study);
        desk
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

    /// The lines of a CSV file, each as its fields by column name.
    fn records(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}
