//! A scratch folder to run commands in, and simulated data.

use std::fs;
use std::path::PathBuf;

use latentkit::Domain;
use latentkit::faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{self, Run};
use crate::table::{self, Options, Sheet};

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

    /// Copies `tests/cases/<name>.csv` here for each name.
    pub fn with_cases(self, names: &[&str]) -> Self {
        let copy = |desk: Self, name: &&str| {
            desk.with(&format!("{name}.csv"), fs::read(common::case_path(name)).unwrap())
        };
        names.iter().fold(self, copy)
    }

    /// Runs `latentkit` with the words of `line`.
    pub fn run(&self, line: &str) -> Run {
        common::latentkit(self.0.path(), line.split_whitespace())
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
        common::read_json(&self.path(name))
    }

    /// The number `key` in the report that is in `folder`.
    pub fn reported(&self, folder: &str, key: &str) -> f64 {
        self.json(&format!("{folder}/report.json"))[key].as_f64().unwrap()
    }

    /// The numbers of a result file, after its first column.
    pub fn numbers(&self, name: &str) -> Mat<f64> {
        common::read_numbers(&self.path(name), 1)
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

pub fn try_read(bytes: impl AsRef<[u8]>, options: &Options) -> Result<Sheet, String> {
    let bytes = bytes.as_ref();
    table::read(bytes, Some(bytes.len() as u64), options).map_err(|refusal| refusal.0)
}

/// The values' bits, with one pattern for every NaN.
pub fn bits(values: &[f64]) -> Vec<Option<u64>> {
    values.iter().map(|y| (!y.is_nan()).then_some(y.to_bits())).collect()
}

/// Data from random loadings with orthogonal columns and normal factors, and its true subspace.
pub struct Simulated {
    pub values: Mat<f64>,
    pub loadings: Mat<f64>,
}

impl Simulated {
    /// Each cell's signal has about unit variance. Real data gets noise of `noise(j)` in column j.
    pub fn new(
        seed: u64,
        (n, d, k): (usize, usize, usize),
        domain: Domain,
        noise: impl Fn(usize) -> f64,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut normal = |rows, columns| {
            Mat::from_fn(rows, columns, |_, _| rng.sample::<f64, _>(StandardNormal))
        };
        let basis = normal(d, k).qr().compute_thin_Q();
        let length = |a: usize| (d as f64 / k as f64).sqrt() * (1.2 - 0.4 * a as f64 / k as f64);
        let loadings = Mat::from_fn(d, k, |j, a| basis[(j, a)] * length(a));
        let signal = normal(n, k) * loadings.transpose();
        let values = Mat::from_fn(n, d, |i, j| match (domain, signal[(i, j)]) {
            (Domain::Binary, x) => f64::from(rng.random_bool(1.0 / (1.0 + (-2.5 * x).exp()))),
            (Domain::Counts, x) => rng.sample(Poisson::new((1.5 + 0.6 * x).exp()).unwrap()),
            (_, x) => x + noise(j) * rng.sample::<f64, _>(StandardNormal),
        });
        Self { values, loadings }
    }

    /// 200 rows of 8 columns at rank 2, with little noise.
    pub fn easy() -> Self {
        Self::new(1, (200, 8, 2), Domain::Real, |_| 0.3)
    }
}
