//! The weighted low-rank and joint maximum-likelihood estimators, and their consistency criterion.

#[path = "../common/mod.rs"]
mod common;
mod exponential;
mod laplace;
mod mixture;
mod properties;
mod psi;
mod reference;
mod sparse;
mod studies;
mod wlra;

use latentkit::faer::{Mat, MatRef};
use latentkit::{Data, Fit, Warning, WarningKind, subspace_error};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

/// Seeded draws.
struct Draws(ChaCha8Rng);

impl Draws {
    fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    fn laplace(&mut self) -> f64 {
        self.0.sample::<f64, _>(Exp1) - self.0.sample::<f64, _>(Exp1)
    }

    /// N(0, 0.3²) with probability 0.9, and otherwise N(0, 3²).
    fn contaminated(&mut self) -> f64 {
        self.normal() * if self.chance(0.9) { 0.3 } else { 3.0 }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    fn count(&mut self, mean: f64) -> f64 {
        self.0.sample(rand_distr::Poisson::new(mean).unwrap())
    }

    /// Draws n rows of normal factors with this `deviation` along the `directions`, and `observe`s each cell
    /// of their signal.
    fn rows(
        &mut self,
        n: usize,
        directions: &Mat<f64>,
        deviation: f64,
        observe: impl Fn(&mut Self, f64) -> f64,
    ) -> Mat<f64> {
        let factors = Mat::from_fn(n, directions.ncols(), |_, _| deviation * self.normal());
        let signal = factors * directions.transpose();
        Mat::from_fn(n, directions.nrows(), |i, j| observe(self, signal[(i, j)]))
    }

    /// Weights from about 1/7 to 7, a tenth of them 0.
    fn weights(&mut self, (n, d): (usize, usize)) -> Mat<f64> {
        Mat::from_fn(n, d, |_, _| if self.chance(0.1) { 0.0 } else { self.normal().exp() })
    }
}

/// The unit columns cos(πm(j + ½)/d) for m = 1..k.
fn cosine(d: usize, k: usize) -> Mat<f64> {
    let angle =
        |j: usize, a: usize| std::f64::consts::PI * (a + 1) as f64 * (j as f64 + 0.5) / d as f64;
    Mat::from_fn(d, k, |j, a| angle(j, a).cos() * (2.0 / d as f64).sqrt())
}

/// The unit vector in the plane at this angle.
fn line(degrees: f64) -> Mat<f64> {
    latentkit::faer::mat![[degrees.to_radians().cos()], [degrees.to_radians().sin()]]
}

/// The angle of a fit in the plane, from 0 to 180 degrees.
fn angle(fit: &dyn Fit) -> f64 {
    let basis = fit.basis().unwrap();
    basis[(1, 0)].atan2(basis[(0, 0)]).to_degrees().rem_euclid(180.0)
}

fn data(values: &Mat<f64>) -> Data<'_> {
    Data::new(values.as_ref()).unwrap()
}

fn objective(fit: &dyn Fit) -> f64 {
    fit.report().objective.unwrap()
}

/// The subspace error of `fit`.
fn error(fit: &dyn Fit, truth: MatRef<'_, f64>) -> f64 {
    subspace_error(fit.basis().unwrap(), truth).unwrap()
}

/// Every position in a table of this shape, row by row.
fn cells((n, d): (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    (0..n).flat_map(move |i| (0..d).map(move |j| (i, j)))
}

/// The last warning of this kind.
#[track_caller]
fn warning(fit: &dyn Fit, kind: WarningKind) -> &Warning {
    let warnings = &fit.report().warnings;
    warnings
        .iter()
        .rfind(|warning| warning.kind() == kind)
        .unwrap_or_else(|| panic!("no {kind:?} in {warnings:?}"))
}

#[track_caller]
fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not within {tolerance} of {wanted}");
}
