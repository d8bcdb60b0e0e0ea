//! The autoencoder's gradient against finite differences, and the noise that is estimated against the truth.

use faer::Mat;

use super::autoencoder::{Candidate, Network};
use super::compression::Compression;
use crate::core::{Context, Data};
use crate::numerics::linalg;
use crate::simd;
use crate::supervised::affine::{Affine, Scaling};
use crate::supervised::engine::batch::RowMajor;
use crate::supervised::examples::{Examples, Task};

fn normal(rows: usize, columns: usize, stream: u64) -> Mat<f64> {
    linalg::random_normal(rows, columns, &mut Context::default().rng(stream))
}

#[test]
fn the_autoencoders_gradient_matches_finite_differences() {
    let (rows, noise, context) = (normal(37, 5, 1), normal(37, 2, 2), Context::default());
    for targets in [Mat::from_fn(37, 2, |i, j| f64::from(noise[(i, j)] > 0.0)), noise] {
        let data = Data::new(rows.as_ref()).unwrap().with_targets(targets.as_ref()).unwrap();
        let examples = Examples::new(&data, Task::Auto, 0.0, &context).unwrap();
        let mut candidate = Candidate::random(&examples, &[7, 4], 3, &mut context.rng(3));
        candidate.head.map = Affine::about(normal(2, 3, 4).as_ref(), &[0.1, 0.2, 0.3]);
        simd::on_each_arch(|| {
            let mut network = Network::new(&candidate, 64);
            let both = [&rows, &targets].map(|matrix| RowMajor::new(matrix.as_ref()));
            network.differentiate(&both, &(0..37).collect::<Vec<_>>(), (5, 0.7));
            for index in 0..network.parameters.len() {
                let (at, step) = (network.parameters[index], 1e-3);
                let [above, below, _] = [at + step, at - step, at].map(|value| {
                    network.parameters[index] = value;
                    network.candidate().objective(rows.as_ref(), targets.as_ref(), 0.7)
                });
                let expected = (above - below) / f64::from(2.0 * step);
                let found = f64::from(network.gradient[index]);
                assert!(
                    (found - expected).abs() < 1e-5 + 1e-3 * expected.abs(),
                    "{index}: {found} {expected}"
                );
            }
        });
    }
}

#[test]
fn compression_finds_the_signal_and_whitens_unequal_noise_in_tall_and_in_wide_tables() {
    for (n, d) in [(2000, 80), (300, 200)] {
        let noise = |stream| {
            let deviations: Vec<f64> = (0..d).map(|j| [0.2, 0.5, 2.0][j % 3]).collect();
            linalg::scale_columns(normal(n, d, stream).as_ref(), &deviations)
        };
        let rows = normal(n, 3, 1) * normal(3, d, 2) + noise(3);
        let scaling = Scaling::standardising(rows.as_ref(), 1.0).unwrap();
        let found =
            Compression::of(scaling.apply(rows.as_ref()).as_ref(), 2, &Context::default()).unwrap();
        assert_eq!(found.variances.len(), 3);
        let [once, twice] = [rows.clone(), &rows + noise(4)]
            .map(|rows| found.compress.apply(scaling.apply(rows.as_ref()).as_ref()));
        let variance = (twice - once).squared_norm_l2() / (3 * n) as f64;
        assert!((variance - 1.0).abs() < 0.2, "{variance}");
    }
}
