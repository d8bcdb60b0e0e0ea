//! Checks of the autoencoder's gradient against finite differences, and of the estimated noise against the truth.

use faer::Mat;

use super::autoencoder::{SupervisedAutoencoder, TrainableAutoencoder};
use super::projection::Projection;
use crate::core::{Context, Data};
use crate::numerics::linalg;
use crate::simd;
use crate::supervised::affine::Affine;
use crate::supervised::engine::batch::{LabelledRows, RowMajor};
use crate::supervised::examples::{Examples, Task};
use crate::supervised::scaling::Scaling;

fn normal(rows: usize, columns: usize, stream: u64) -> Mat<f64> {
    linalg::random_normal(rows, columns, &mut Context::default().rng(stream))
}

#[test]
fn the_autoencoders_gradient_matches_finite_differences() {
    let rows = normal(37, 5, 1);
    let noise = normal(37, 2, 2);
    let context = Context::default();
    for targets in [Mat::from_fn(37, 2, |i, j| f64::from(noise[(i, j)] > 0.0)), noise] {
        let data = Data::new(rows.as_ref()).unwrap().with_targets(targets.as_ref()).unwrap();
        let examples = Examples::new(&data, Task::Auto, 0.0, &context).unwrap();
        let mut model = SupervisedAutoencoder::random(&examples, &[7, 4], 3, &mut context.rng(3));
        model.head.map = Affine::from_centre(normal(2, 3, 4).as_ref(), &[0.1, 0.2, 0.3]);
        simd::on_each_arch(|| {
            let mut network = TrainableAutoencoder::new(&model, 64);
            let data = LabelledRows {
                inputs: &RowMajor::new(rows.as_ref()),
                targets: &RowMajor::new(targets.as_ref()),
            };
            network.compute_gradient(data, &(0..37).collect::<Vec<_>>(), 5, 0.7);
            for index in 0..network.parameters.len() {
                let at = network.parameters[index];
                let step = 1e-3;
                let [above, below, _] = [at + step, at - step, at].map(|value| {
                    network.parameters[index] = value;
                    network.to_model().objective(rows.as_ref(), targets.as_ref(), 0.7)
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
fn the_projection_finds_the_signal_and_whitens_unequal_noise_in_tall_and_in_wide_tables() {
    for (n, d) in [(2000, 80), (300, 200)] {
        let noise = |stream| {
            let deviations: Vec<f64> = (0..d).map(|j| [0.2, 0.5, 2.0][j % 3]).collect();
            linalg::scale_columns(normal(n, d, stream).as_ref(), &deviations)
        };
        let rows = normal(n, 3, 1) * normal(3, d, 2) + noise(3);
        let scaling = Scaling::fit(rows.as_ref()).unwrap();
        let found =
            Projection::fit(scaling.apply(rows.as_ref()).as_ref(), 2, &Context::default()).unwrap();
        assert_eq!(found.variances.len(), 3);
        let [once, twice] = [rows.clone(), &rows + noise(4)]
            .map(|rows| found.compress.apply(scaling.apply(rows.as_ref()).as_ref()));
        let variance = (twice - once).squared_norm_l2() / (3 * n) as f64;
        assert!((variance - 1.0).abs() < 0.2, "{variance}");
    }
}
