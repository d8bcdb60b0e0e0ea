//! Marginal maximum likelihood: reference values, hard inputs, and recovery of known slopes.

#[path = "../common/mod.rs"]
mod common;

mod approximations;
mod calibration;
mod cases;
mod families;
mod independent;
mod recovery;
mod reference;

use std::collections::BTreeMap;

use latentkit::faer::Mat;
use latentkit::{
    Context, Data, Error, Fit, Marginal, MarginalFamily, MarginalFit, MarginalLatent, Result,
    SlopePrior, Table, Warning, WarningKind,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, Gamma, Poisson, StandardNormal};

/// Maximum likelihood under a normal latent.
fn normal() -> Marginal {
    Marginal::default().latent(MarginalLatent::Normal).prior(SlopePrior::None)
}

/// Maximum likelihood under a learned latent.
fn learned() -> Marginal {
    normal().latent(MarginalLatent::Learned)
}

fn data(y: &Mat<f64>) -> Data<'_> {
    Data::new(y.as_ref()).unwrap()
}

fn fit(marginal: &Marginal, y: &Mat<f64>, rank: usize) -> Result<MarginalFit> {
    marginal.fit_with(&data(y), rank, &Context::default().with_threads(1))
}

fn log_likelihood(fit: &MarginalFit) -> f64 {
    fit.report().statistics["log_likelihood"]
}

#[track_caller]
fn warning(fit: &MarginalFit, kind: WarningKind) -> Warning {
    let found = fit.report().warnings.iter().find(|warning| warning.kind() == kind);
    found.unwrap_or_else(|| panic!("no {kind:?} in {:?}", fit.report())).clone()
}

/// The error of a fit that must fail. Its message must name these values and places.
#[track_caller]
fn refusal(marginal: &Marginal, y: &Mat<f64>, rank: usize, words: &[&str]) -> Error {
    let error = fit(marginal, y, rank).unwrap_err();
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    error
}

#[track_caller]
fn table(fit: &MarginalFit, y: &Mat<f64>, name: &str) -> Table {
    let tables = fit.tables(&data(y), &Context::default().with_threads(1)).unwrap();
    tables.into_iter().find(|table| table.name == name).unwrap()
}

fn fit_statistics(fit: &MarginalFit, y: &Mat<f64>) -> BTreeMap<&'static str, f64> {
    fit.fit_statistics(&data(y), &Context::default().with_threads(1)).unwrap().into_iter().collect()
}

/// Seeded draws of latents and of cells.
struct Sampler(ChaCha8Rng);

impl Sampler {
    fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn normal(&mut self, n: usize, k: usize) -> Mat<f64> {
        Mat::from_fn(n, k, |_, _| self.0.sample(StandardNormal))
    }

    /// Latents from two clusters, with four fifths of the rows in the lower.
    fn clustered(&mut self, n: usize) -> Mat<f64> {
        let spread = self.normal(n, 1);
        Mat::from_fn(n, 1, |i, _| {
            0.3 * spread[(i, 0)] + if self.0.random_bool(0.8) { -0.5 } else { 2.0 }
        })
    }

    /// Binary cells for this `signal`, with intercepts −1.5 and 1 in turn.
    fn binary(&mut self, signal: Mat<f64>) -> Mat<f64> {
        Mat::from_fn(signal.nrows(), signal.ncols(), |i, j| {
            let logit = signal[(i, j)] + [-1.5, 1.0][j % 2];
            f64::from(self.0.random_bool(1.0 / (1.0 + (-logit).exp())))
        })
    }

    /// Poisson counts whose log means are the `signal` plus a `shift` for each row.
    fn counts(&mut self, signal: Mat<f64>, shift: impl Fn(usize) -> f64) -> Mat<f64> {
        Mat::from_fn(signal.nrows(), signal.ncols(), |i, j| {
            self.0.sample(Poisson::new((signal[(i, j)] + shift(i)).exp()).unwrap())
        })
    }

    /// Columns that cycle through the `families`. Counts have half the signal, about a log mean of 1.
    fn cells(&mut self, signal: &Mat<f64>, families: &[MarginalFamily]) -> Mat<f64> {
        Mat::from_fn(signal.nrows(), signal.ncols(), |i, j| {
            let x = signal[(i, j)];
            let rng = &mut self.0;
            let [first, second]: [f64; 2] = [(); 2].map(|()| rng.sample(Exp1));
            let logistic = (first / second).ln();
            let normal: f64 = rng.sample(StandardNormal);
            let factor = rng.sample(Gamma::new(DISPERSION.recip(), DISPERSION).unwrap());
            let mut count =
                |factor: f64| rng.sample(Poisson::new(factor * (1.0 + 0.5 * x).exp()).unwrap());
            match families[j % families.len()] {
                MarginalFamily::Bernoulli => f64::from(x + logistic > 0.5),
                MarginalFamily::Ordinal => {
                    THRESHOLDS.iter().filter(|&d| x + logistic + d > 0.0).count() as f64 + 1.0
                }
                MarginalFamily::Poisson => count(1.0),
                MarginalFamily::NegativeBinomial => count(factor),
                MarginalFamily::Laplace => x + 0.5_f64.sqrt() * (first - second),
                MarginalFamily::Mixture => x + normal * if first < 0.2 { 2.0 } else { 0.5 },
                _ => x + normal,
            }
        })
    }

    /// `n` rows of the `families` under a normal latent.
    fn table(&mut self, n: usize, slopes: &Mat<f64>, families: &[MarginalFamily]) -> Mat<f64> {
        let signal = self.normal(n, slopes.ncols()) * slopes.transpose();
        self.cells(&signal, families)
    }

    /// Makes each cell of `y` missing with this probability.
    fn with_missing(&mut self, y: Mat<f64>, proportion: f64) -> Mat<f64> {
        Mat::from_fn(y.nrows(), y.ncols(), |i, j| {
            if self.0.random_bool(proportion) { f64::NAN } else { y[(i, j)] }
        })
    }
}

const THRESHOLDS: [f64; 4] = [2.5, 0.8, -0.8, -2.5];
const DISPERSION: f64 = 0.3;

/// d × k slopes on principal axes, of well separated lengths.
fn cosine_slopes(d: usize, k: usize) -> Mat<f64> {
    let angle = |j: usize, a: usize| std::f64::consts::PI * a as f64 * (j as f64 + 0.5) / d as f64;
    Mat::from_fn(d, k, |j, a| 1.4 * 0.8_f64.powi(a as i32) * angle(j, a).cos())
}

/// d × 1 slopes, evenly spaced.
fn linear_slopes(d: usize, low: f64, high: f64) -> Mat<f64> {
    Mat::from_fn(d, 1, |j, _| low + (high - low) * j as f64 / (d - 1) as f64)
}
