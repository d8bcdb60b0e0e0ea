//! Simulated data, and access to the table reader.

use std::fs;
use std::path::Path;

use latentkit::faer::Mat;
use latentkit::{Domain, Remedy};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

pub use crate::common::desk::{Desk, csv, printed};
use crate::common::project_file;
use crate::table::{self, Options, OwnedTable, ReadError, ReadErrorKind};

/// Reads `bytes` as a file of known size.
pub fn try_read(bytes: impl AsRef<[u8]>, options: &Options) -> Result<OwnedTable, ReadError> {
    let bytes = bytes.as_ref();
    table::read(bytes, Some(bytes.len() as u64), options)
}

/// Reads the table in `tests/cases/files/<name>`.
pub fn read_case(name: &str, options: &Options) -> Result<OwnedTable, ReadError> {
    let path = project_file(&format!("tests/cases/files/{name}"));
    table::read_path(&path, options)
}

impl ReadError {
    #[track_caller]
    pub fn assert_kind(self, kind: ReadErrorKind) -> Self {
        assert_eq!(self.kind, kind, "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_line(self, line: usize) -> Self {
        assert_eq!(self.place.line, Some(line), "{self:?}");
        self
    }

    /// Checks the column or cell that the error points at.
    #[track_caller]
    pub fn assert_item(self, item: &str) -> Self {
        assert_eq!(self.place.item.as_deref(), Some(item), "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_remedy(self, remedy: Remedy) -> Self {
        assert!(self.remedies.contains(&remedy), "{self:?}");
        self
    }

    /// Checks that the message names `value`.
    #[track_caller]
    pub fn assert_mentions(self, value: &str) -> Self {
        assert!(self.problem().contains(value), "{self:?}");
        self
    }
}

/// Reads `bytes` with the default options, and expects an error of this `kind`.
#[track_caller]
pub fn read_error(bytes: impl AsRef<[u8]>, kind: ReadErrorKind) -> ReadError {
    try_read(bytes, &Options::default()).unwrap_err().assert_kind(kind)
}

/// A desk with a copy of everything in `tests/cases/files`.
pub fn desk_with_files() -> Desk {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            match entry.path().is_dir() {
                true => copy(&entry.path(), &to.join(entry.file_name())),
                false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
            }
        }
    }
    let desk = Desk::new();
    copy(&project_file("tests/cases/files"), &desk.path(""));
    desk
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
