//! Marginal maximum likelihood: reference values, hard inputs, and recovery of known slopes.

#[path = "../common/mod.rs"]
mod common;

mod calibration;
mod cases;
mod recovery;
mod reference;

use latentkit::faer::Mat;
use latentkit::{Context, Data, Fit, Marginal, MarginalFit, MarginalLatent, Result, WarningKind};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

fn normal() -> Marginal {
    Marginal::default().latent(MarginalLatent::Normal)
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
fn warning(fit: &MarginalFit, kind: WarningKind) -> String {
    let found = fit.report().warnings.iter().find(|warning| warning.kind() == kind);
    found.unwrap_or_else(|| panic!("no {kind:?} in {:?}", fit.report())).to_string()
}

/// Seeded draws of latents and of cells.
struct Draws(ChaCha8Rng);

impl Draws {
    fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn normal(&mut self, n: usize, k: usize) -> Mat<f64> {
        Mat::from_fn(n, k, |_, _| self.0.sample(StandardNormal))
    }

    /// Two clusters, with four fifths of the rows in the lower.
    fn clustered(&mut self, n: usize) -> Mat<f64> {
        let spread = self.normal(n, 1);
        Mat::from_fn(n, 1, |i, _| {
            0.3 * spread[(i, 0)] + if self.0.random_bool(0.8) { -0.5 } else { 2.0 }
        })
    }

    /// With intercepts −1.5 and 1 in turn.
    fn binary(&mut self, signal: Mat<f64>) -> Mat<f64> {
        Mat::from_fn(signal.nrows(), signal.ncols(), |i, j| {
            let logit = signal[(i, j)] + [-1.5, 1.0][j % 2];
            f64::from(self.0.random_bool(1.0 / (1.0 + (-logit).exp())))
        })
    }

    fn counts(&mut self, signal: Mat<f64>, shift: impl Fn(usize) -> f64) -> Mat<f64> {
        Mat::from_fn(signal.nrows(), signal.ncols(), |i, j| {
            self.0.sample(Poisson::new((signal[(i, j)] + shift(i)).exp()).unwrap())
        })
    }
}

/// d × 1 slopes, evenly spaced.
fn ramp(d: usize, low: f64, high: f64) -> Mat<f64> {
    Mat::from_fn(d, 1, |j, _| low + (high - low) * j as f64 / (d - 1) as f64)
}
