//! An estimator and a data model of your own, with the whole command line around them.
//!
//!     cargo run --release --example own_estimator -- study run examples/own_estimator.toml

use latentkit::faer::{Mat, MatMut, MatRef};
use latentkit::linalg::{orthonormal_basis, product};
use latentkit::{
    Context, Data, DataModel, Draw, Estimator, Fit, Limits, Pca, Registry, Report, Result, Sample,
    SubspaceFit, declared_settings, minimise, settings,
};
use rand::RngExt;
use rand_distr::StandardNormal;

settings! {
    /// The subspace at the least mean distance from the rows, once each has unit length. No outlier can dominate it.
    struct SphericalPca {
        /// Starting points: the first from the rows' principal components, the rest random.
        starts: usize = 2 => 1..=100,
        /// The most iterations of each start.
        max_iterations as IterationLimit: usize = 200 => 1..,
    }
}

/// Rounds the corner that the distance has at 0. The rows have unit length, so it needs no scale.
const SMOOTHING: f64 = 0.1;

/// The mean of √(‖y − VVᵀy‖² + ε²) over the `rows` y, and its gradient in V.
fn distance(rows: MatRef<'_, f64>, point: &[f64], gradient: &mut [f64]) -> f64 {
    let (n, d) = rows.shape();
    let v = MatRef::from_column_major_slice(point, d, point.len() / d);
    let scores = product(rows, v);
    let mut residuals = rows - product(scores.as_ref(), v.transpose());
    let mut total = 0.0;
    for mut residual in residuals.row_iter_mut() {
        let length = residual.norm_l2().hypot(SMOOTHING);
        total += length;
        residual /= -length * n as f64;
    }
    let through_scores = product(rows.transpose(), product(residuals.as_ref(), v).as_ref());
    MatMut::from_column_major_slice_mut(gradient, d, v.ncols())
        .copy_from(product(residuals.transpose(), scores.as_ref()) + through_scores);
    total / n as f64
}

impl Estimator for SphericalPca {
    declared_settings!();

    fn name(&self) -> &str {
        "spherical-pca"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let y = data.values();
        let d = data.columns();
        let lengths: Vec<f64> =
            y.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)).collect();
        let rows = Mat::from_fn(y.nrows(), d, |i, j| y[(i, j)] / lengths[i]);
        let pca =
            Pca::default().intercept(false).fit_with(&Data::new(rows.as_ref())?, rank, context)?;

        // Each start has its own stream, and the results come back in order: threads change nothing.
        let minima = context.map(0..self.starts as u64, |start| {
            let mut rng = context.rng(start);
            let random = Mat::from_fn(d, rank, |_, _| rng.sample(StandardNormal));
            let directions = match pca.basis() {
                Some(basis) if start == 0 => basis,
                _ => random.as_ref(),
            };
            let basis = orthonormal_basis(directions, "the start")?;
            let point = basis.col_iter().flat_map(|column| column.iter().copied()).collect();
            let limits = Limits { gradient: 1e-6, iterations: self.max_iterations };
            minimise(point, limits, context, &mut |v, gradient| {
                distance(rows.as_ref(), v, gradient)
            })
        });
        let mut minima = minima.into_iter().collect::<Result<Vec<_>>>()?;
        minima.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let best = &minima[0];
        let loadings = MatRef::from_column_major_slice(&best.point, d, rank).to_owned();
        let report = Report::new(best.cost, best.stop, best.iterations);
        Ok(Box::new(SubspaceFit::new(loadings, report)?))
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
        let mut rng = draw.rng(0);
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        // Each row has one common factor, and is divided by one normal variable.
        let (factors, divisors): (Vec<f64>, Vec<f64>) =
            (0..draw.n).map(|_| (normal(), normal())).unzip();
        let values = Mat::from_fn(draw.n, 5, |i, _| (factors[i] + normal()) / divisors[i]);
        Ok(Sample::new(values).with_basis(Mat::ones(5, 1)))
    }
}

fn registry() -> Registry {
    Registry::default().with_estimator(SphericalPca::default()).with_model(HeavyRows)
}

fn main() -> std::process::ExitCode {
    latentkit::cli::run(&registry())
}

#[test]
fn spherical_pca_conforms() {
    latentkit::check_conformance(&SphericalPca::default()).unwrap();
}

#[test]
fn the_gradient_matches_finite_differences() {
    let rows = Mat::from_fn(7, 3, |i, j| ((i * i + 5 * j) as f64).sin());
    let point = [0.3, -0.8, 0.5, 0.1, 0.4, 0.9];
    let mut gradient = [0.0; 6];
    distance(rows.as_ref(), &point, &mut gradient);
    for (at, slope) in gradient.into_iter().enumerate() {
        let [above, below] = [1e-6, -1e-6].map(|step| {
            let mut moved = point;
            moved[at] += step;
            distance(rows.as_ref(), &moved, &mut [0.0; 6])
        });
        assert!(((above - below) / 2e-6 - slope).abs() < 1e-8);
    }
}

#[test]
fn the_study_bears_out_its_claim() {
    let study = latentkit::Study::parse(include_str!("own_estimator.toml"), &registry()).unwrap();
    let results = study.run(&latentkit::RunOptions::default()).unwrap();
    assert!(results.verdicts().iter().all(|verdict| Some(verdict.conclusion) == verdict.expected));
}
