//! PCA, HeteroPCA, the variance-ignoring estimator, and the measures that compare an estimate with the truth.

#[path = "../common/mod.rs"]
mod common;
mod hetero_pca;
mod measures;
mod pca;
mod reference;
mod variance_ignoring;

use latentkit::faer::Mat;
use latentkit::{Fit, Warning, WarningKind};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

fn normal(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    Mat::from_fn(rows, columns, |_, _| rng.sample(rand_distr::StandardNormal))
}

/// `rank` strong factors under unit noise.
fn factor_data(n: usize, d: usize, rank: usize, seed: u64) -> Mat<f64> {
    normal(n, rank, seed) * normal(rank, d, seed + 1) * 2.0 + normal(n, d, seed + 2)
}

fn warning(fit: &dyn Fit, kind: WarningKind) -> &Warning {
    let warnings = &fit.report().warnings;
    warnings.iter().find(|warning| warning.kind() == kind).unwrap_or_else(|| panic!("{warnings:?}"))
}
