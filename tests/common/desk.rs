//! A scratch folder to run commands in.

use std::fs;
use std::path::PathBuf;

use latentkit::faer::{Mat, MatRef};
use serde_json::Value;
use tempfile::TempDir;

use super::{Run, case_path, latentkit, read_json, read_numbers};

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Copies `tests/cases/<name>.csv` here for each name. A name may lie in a subfolder.
    pub fn with_cases(self, names: &[&str]) -> Self {
        let copy = |desk: Self, name: &&str| {
            let path = case_path(name);
            desk.with(path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap())
        };
        names.iter().fold(self, copy)
    }

    /// Runs `latentkit` with the words of `line`.
    pub fn run(&self, line: &str) -> Run {
        latentkit(self.0.path(), line.split_whitespace())
    }

    /// Runs `latentkit fit`, without figures, and expects success.
    #[track_caller]
    pub fn fit(&self, line: &str) -> Run {
        self.run(&format!("fit {line} --no-figures")).succeeded()
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        read_json(&self.path(name))
    }

    /// The number `key` in the report that is in `folder`.
    pub fn reported(&self, folder: &str, key: &str) -> f64 {
        self.json(&format!("{folder}/report.json"))[key].as_f64().unwrap()
    }

    /// The numbers of a result file, after its first column.
    pub fn numbers(&self, name: &str) -> Mat<f64> {
        read_numbers(&self.path(name), 1)
    }
}

/// The numbers of CSV that a command printed, after its first column.
pub fn printed(run: &Run) -> Mat<f64> {
    Desk::new().with("out.csv", &run.out).numbers("out.csv")
}

/// `values` as CSV under the names x1, x2, ….
pub fn csv(values: MatRef<'_, f64>) -> String {
    let cell = |y: &f64| if y.is_nan() { String::new() } else { y.to_string() };
    let header: Vec<String> = (1..=values.ncols()).map(|j| format!("x{j}")).collect();
    let rows = values.row_iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(","));
    rows.fold(header.join(",") + "\n", |text, row| text + &row + "\n")
}
