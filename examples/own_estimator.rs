//! An estimator and a data model of your own, with the whole command line around them.
//!
//!     cargo run --release --example own_estimator -- study run examples/own_estimator.toml

use latentkit::faer::Mat;
use latentkit::{Context, Data, DataModel, Draw, Estimator, Fit, Pca, Registry, Result, Sample};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Spherical PCA: every row is scaled to unit length, so that no outlier can dominate.
struct SphericalPca;

impl Estimator for SphericalPca {
    fn name(&self) -> &str {
        "spherical-pca"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let y = data.values();
        let lengths: Vec<f64> =
            y.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)).collect();
        let directions = Mat::from_fn(y.nrows(), y.ncols(), |i, j| y[(i, j)] / lengths[i]);
        let pca = Pca::default().intercept(false);
        Ok(Box::new(pca.fit_with(&Data::new(directions.as_ref())?, rank, context)?))
    }
}

/// A multivariate Cauchy distribution in five columns, stretched along the diagonal.
struct HeavyRows;

impl DataModel for HeavyRows {
    fn name(&self) -> &str {
        "heavy-rows"
    }

    fn columns(&self) -> usize {
        5
    }

    fn rank(&self) -> usize {
        1
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let mut rng = ChaCha8Rng::seed_from_u64(draw.seed);
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let rows: Vec<(f64, f64)> = (0..draw.n).map(|_| (normal(), normal())).collect();
        let values = Mat::from_fn(draw.n, 5, |i, _| (rows[i].0 + normal()) / rows[i].1);
        Ok(Sample::new(values).with_basis(Mat::ones(5, 1)))
    }
}

fn main() -> std::process::ExitCode {
    latentkit::cli::run(&Registry::default().with_estimator(SphericalPca).with_model(HeavyRows))
}

#[test]
fn spherical_pca_conforms() {
    latentkit::check_conformance(&SphericalPca).unwrap();
}

#[test]
fn the_study_bears_out_its_claim() {
    let registry = Registry::default().with_estimator(SphericalPca).with_model(HeavyRows);
    let study = latentkit::Study::parse(include_str!("own_estimator.toml"), &registry).unwrap();
    let results = study.run(&latentkit::RunOptions::default()).unwrap();
    assert!(results.verdicts().iter().all(|verdict| Some(verdict.conclusion) == verdict.expected));
}
