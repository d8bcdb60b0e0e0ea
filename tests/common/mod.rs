//! What the integration tests share: running the command, and reading the hard cases.

#![allow(dead_code, reason = "each test binary uses a part of this")]

pub mod desk;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use latentkit::faer::{Mat, MatRef};
use serde_json::Value;

/// What a run of the command gave.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    /// Asserts status 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.err);
        self
    }

    /// Asserts status 0, and one warning that has all of `words`.
    #[track_caller]
    pub fn warned(self, words: &[&str]) -> Self {
        // A warning goes on in indented lines.
        let unwrapped = self.err.replace("\n  ", " ");
        let says = |line: &str| {
            line.starts_with("warning") && words.iter().all(|word| line.contains(word))
        };
        assert!(unwrapped.lines().any(says), "no warning has {words:?}: {}", self.err);
        self.succeeded()
    }

    /// Asserts status 0 and no warning.
    #[track_caller]
    pub fn unwarned(self) -> Self {
        assert!(!self.err.contains("warning"), "{}", self.err);
        self.succeeded()
    }

    /// Asserts status 2, with all of `words` in the message.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        assert_eq!(self.status, 2, "{}", self.err);
        assert!(
            words.iter().all(|word| self.err.contains(word)),
            "{words:?} are not all in: {}",
            self.err
        );
    }
}

/// The command, to be run in `folder` and outside any Slurm job.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_latentkit"));
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SLURM_"))
    {
        command.env_remove(name);
    }
    command.current_dir(folder);
    command
}

pub fn finish(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Run {
        status: output.status.code().unwrap_or(-1),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

/// Runs `latentkit` in `folder`.
pub fn latentkit(folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    finish(command(folder).args(arguments))
}

/// A file of the repository.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The path of `tests/cases/<name>.csv`.
pub fn case_path(name: &str) -> PathBuf {
    project_file(&format!("tests/cases/{name}.csv"))
}

/// The numbers of `tests/cases/<name>.csv`.
pub fn case(name: &str) -> Mat<f64> {
    read_numbers(&case_path(name), 0)
}

/// The numbers of a CSV file with a header, after its `label_columns`. A blank is NaN.
pub fn read_numbers(path: &Path, label_columns: usize) -> Mat<f64> {
    let number = |field: &str| if field.is_empty() { f64::NAN } else { field.parse().unwrap() };
    let mut reader = csv::Reader::from_path(path).unwrap();
    let rows: Vec<Vec<f64>> = reader
        .records()
        .map(|record| record.unwrap().iter().skip(label_columns).map(number).collect())
        .collect();
    Mat::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j])
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The reference `quantity` of a case, as a matrix: a list is one row, a number one cell, and null is NaN.
pub fn expected(case: &str, quantity: &str) -> Mat<f64> {
    let all = read_json(&project_file("tests/cases/expected.json"));
    let listed = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let value = all[case]["values"].get(quantity).unwrap();
    let rows: Vec<Vec<Value>> = if value[0].is_array() {
        listed(value).iter().map(listed).collect()
    } else {
        vec![listed(value)]
    };
    Mat::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j].as_f64().unwrap_or(f64::NAN))
}

/// `values` as a matrix of one row.
pub fn row(values: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, 1, values.len())
}

/// Asserts the same shape, the same blanks, and cells within `tolerance`.
#[track_caller]
pub fn assert_close(found: MatRef<'_, f64>, wanted: MatRef<'_, f64>, tolerance: f64) {
    assert_eq!(found.shape(), wanted.shape());
    for (i, j) in (0..found.nrows()).flat_map(|i| (0..found.ncols()).map(move |j| (i, j))) {
        let (a, b) = (found[(i, j)], wanted[(i, j)]);
        assert!(
            (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan()),
            "cell ({i}, {j}) is {a}, not {b}"
        );
    }
}

/// Property tests that draw the same `cases` on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
