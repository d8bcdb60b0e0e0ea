//! `fastica`.

use latentkit::faer::Mat;
use latentkit::{
    Context, Data, FastIca, FastIcaFit, Fit, IcaAlgorithm, IcaContrast, Stop, WarningKind, mcc,
};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use crate::common::desk::Desk;
use crate::common::{assert_close, case};

/// One draw from a source's distribution, on any scale.
type Source = fn(&mut ChaCha8Rng) -> f64;

const NORMAL: Source = |rng| rng.sample(StandardNormal);
const EXPONENTIAL: Source = |rng| rng.sample(Exp1);
const UNIFORM: Source = |rng| rng.random();
const LAPLACE: Source = |rng| EXPONENTIAL(rng) - EXPONENTIAL(rng);
const LOGISTIC: Source = |rng| (EXPONENTIAL(rng) / EXPONENTIAL(rng)).ln();
const GAMMA: Source = |rng| (0..4).map(|_| EXPONENTIAL(rng)).sum();
const BIMODAL: Source = |rng| 2.5 * f64::from(rng.random_bool(0.2)) + 0.3 * NORMAL(rng);

const BINARY: Source = |rng| f64::from(rng.random_bool(0.5));

/// It has neither skewness nor excess kurtosis.
const TRIMODAL: Source =
    |rng| [-1.0, 0.0, 0.0, 0.0, 0.0, 1.0][rng.random_range(0..6)] + 0.15 * NORMAL(rng);

struct Mixture {
    values: Mat<f64>,
    /// The values are the sources times this.
    mixing: Mat<f64>,
}

impl Mixture {
    fn new(source: Source, rows: usize, rank: usize, seed: u64) -> Self {
        let mut rng = Context::default().rng(seed);
        let sources = Mat::from_fn(rows, rank, |_, _| source(&mut rng));
        let mixing = Mat::from_fn(rank, rank, |_, _| NORMAL(&mut rng));
        Self { values: sources * &mixing, mixing }
    }

    fn fit(&self, ica: &FastIca) -> FastIcaFit {
        ica.fit(&Data::new(self.values.as_ref()).unwrap(), self.mixing.nrows()).unwrap()
    }

    /// n times the mean squared off-diagonal entry of the gain matrix, scaled to a unit diagonal.
    fn interference(&self, fit: &FastIcaFit) -> f64 {
        let gains = fit.unmixing() * self.mixing.transpose();
        let (n, k) = self.values.shape();
        let crosstalk =
            gains.row_iter().map(|row| row.squared_norm_l2() / row.norm_max().powi(2) - 1.0);
        n as f64 * crosstalk.sum::<f64>() / (k * (k - 1)) as f64
    }
}

fn mean_interference(ica: &FastIca, source: Source, rows: usize) -> f64 {
    let interference = |seed: u64| {
        let mixture = Mixture::new(source, rows, 5, seed);
        let fit = mixture.fit(ica);
        assert_eq!(fit.report().stop, Stop::Converged);
        mixture.interference(&fit)
    };
    (0..8).map(interference).sum::<f64>() / 8.0
}

#[test]
fn sensors_in_different_units_and_skewed_sources_are_separated() {
    for (name, truth, min_mcc) in [("sensor-units", "sources", 0.995), ("skewed", "truth", 0.998)] {
        let desk = Desk::new().with_cases(&[&format!("defaults/{name}")]);
        desk.fit(&format!("fastica {name}.csv --rank 4 --out fit")).unwarned();
        let truth = case(&format!("defaults/{name}.{truth}"));
        let found = mcc(truth.as_ref(), desk.numbers("fit/scores.csv").as_ref()).unwrap().mcc;
        assert!(found > min_mcc, "{name}: {found}");
    }
}

#[test]
fn units_change_no_source_below_full_rank() {
    let values = case("defaults/sensor-units");
    let rescaled = Mat::from_fn(values.nrows(), 8, |i, j| values[(i, j)] * 50.0_f64.powi(j as i32));
    let [before, after] = [values, rescaled].map(|values| {
        let data = Data::new(values.as_ref()).unwrap();
        FastIca::default().fit(&data, 4).unwrap().transform(&data).unwrap()
    });
    assert_close(after.as_ref(), before.as_ref(), 1e-6);
}

/// The Cramér-Rao bound is κ/(κ² − 1), which is 2/3 for Laplace sources and 5.4 for logistic ones.
/// Logcosh has 1.26 and about 6 there, 0.6 for uniform sources, 15 for gamma and 2 for exponential ones.
#[test]
fn the_adaptive_contrast_is_nearly_efficient_for_every_shape() {
    for (name, source, limit) in [
        ("laplace", LAPLACE, 1.0),
        ("logistic", LOGISTIC, 7.5),
        ("uniform", UNIFORM, 0.12),
        ("gamma", GAMMA, 1.0),
        ("exponential", EXPONENTIAL, 0.03),
        ("bimodal", BIMODAL, 0.12),
        ("trimodal", TRIMODAL, 0.15),
    ] {
        let found = mean_interference(&FastIca::default(), source, 5000);
        assert!(found < limit, "{name}: {found}");
    }
}

/// The sum and difference of two binary sources are discrete too, and would have an interference of 500.
#[test]
fn binary_sources_are_not_left_mixed() {
    for seed in 0..60 {
        let mixture = Mixture::new(BINARY, 5000, 5, seed);
        let interference = mixture.interference(&mixture.fit(&FastIca::default()));
        assert!(interference < 1.5, "seed {seed}: {interference}");
    }
    assert!(mean_interference(&FastIca::default(), BINARY, 5000) < 1.0);
}

#[test]
fn adapting_costs_little_on_few_rows() {
    let logcosh = FastIca::default().contrast(IcaContrast::Logcosh);
    for (source, rows) in [(LAPLACE, 200), (LOGISTIC, 1500), (UNIFORM, 100)] {
        let [adaptive, fixed] =
            [&FastIca::default(), &logcosh].map(|ica| mean_interference(ica, source, rows));
        assert!(adaptive < 1.3 * fixed, "{adaptive}, {fixed}");
    }
}

#[test]
fn a_deflation_start_is_refined_too() {
    let deflation = FastIca::default().algorithm(IcaAlgorithm::Deflation);
    assert!(mean_interference(&deflation, BIMODAL, 2000) < 0.15);
}

#[test]
fn clean_sources_are_neither_refused_nor_warned_of() {
    let sources = [LAPLACE, UNIFORM, GAMMA, EXPONENTIAL, BIMODAL];
    let is_warned = |&seed: &usize| {
        let mixture = Mixture::new(sources[seed % 5], 500, 2 + seed % 4, seed as u64);
        !mixture.fit(&FastIca::default()).report().warnings.is_empty()
    };
    assert!((0..200).filter(is_warned).count() < 4);
}

#[test]
fn gaussian_sources_are_still_warned_of() {
    let is_warned = |&seed: &usize| {
        let mixture = Mixture::new(NORMAL, 500, 2 + seed % 4, seed as u64);
        let fit = mixture.fit(&FastIca::default());
        fit.report().warnings.iter().any(|warning| warning.kind() == WarningKind::GaussianSources)
    };
    assert!((0..100).filter(is_warned).count() > 95);
}
