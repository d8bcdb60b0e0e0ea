//! The encoder's calculus, against finite differences in double precision.

use faer::Mat;
use rand::RngExt;

use super::bend::Bend;
use super::coupling::Coupling;
use super::density::{Density, Modality};
use super::flow::Flow;
use super::model::{InvertibleEncoder, InvertibleModel};
use super::nonlinearity::Nonlinearity;
use crate::core::Context;
use crate::numerics::linalg;
use crate::simd;
use crate::supervised::affine::Affine;
use crate::supervised::engine::batch::RowMajor;
use crate::supervised::head::Head;
use crate::supervised::perceptron::{Activation, Perceptron};

const D: usize = 3;

/// Not a whole number of registers, so that the padding is tested too.
const N: usize = 37;

fn normal(rows: usize, columns: usize, stream: u64) -> Mat<f64> {
    linalg::random_normal(rows, columns, &mut Context::default().rng(stream))
}

fn affine(outputs: usize, stream: u64) -> Affine {
    let cells = normal(outputs, D + 1, stream);
    Affine::from_fn(outputs, D, |i, j| f64::from(i == j) + 0.3 * cells[(i, j)])
}

/// Two layers of bends, one of curves and a coupling.
fn encoder() -> InvertibleEncoder {
    let mut rng = Context::default().rng(1);
    let mut bends = |centre: f64| -> Vec<Bend> {
        let bend = |_| Bend {
            strength: rng.random_range(-0.8..0.8),
            width: rng.random_range(0.2..1.0),
            centre,
        };
        (0..D).map(bend).collect()
    };
    let (first, second, curves) = (bends(0.0), bends(0.0), [-0.7, 0.2, 1.0].map(bends));
    let conditioner = Perceptron::random(&[1, 5, 4], (Activation::Tanh, 1.0), &mut rng);
    let nonlinearities = vec![
        Nonlinearity::Bends(first),
        Nonlinearity::Coupling(Coupling { conditioner }),
        Nonlinearity::Curves(curves.into()),
        Nonlinearity::Bends(second),
    ];
    InvertibleEncoder { layers: (10..15).map(|stream| affine(D, stream)).collect(), nonlinearities }
}

#[test]
fn the_log_determinant_matches_a_finite_difference_jacobian() {
    let (encoder, step) = (encoder(), 1e-5);
    for row in normal(5, D, 6).row_iter() {
        let moved = |by: f64| {
            encoder.encode(Mat::from_fn(D, D, |i, j| row[j] + by * f64::from(i == j)).as_ref())
        };
        let jacobian = (moved(step) - moved(-step)) / (2.0 * step);
        let minor = |j: usize| {
            let (a, b) = ((j + 1) % D, (j + 2) % D);
            jacobian[(0, j)]
                * (jacobian[(1, a)] * jacobian[(2, b)] - jacobian[(1, b)] * jacobian[(2, a)])
        };
        let expected = (0..D).map(minor).sum::<f64>().abs().ln();
        assert!((encoder.encode_with_log_determinant(row.as_mat()).1 - expected).abs() < 1e-8);
    }
}

#[test]
fn the_inverse_undoes_the_encoder_and_normalising_leaves_it_alone() {
    let (mut encoder, rows) = (encoder(), 3.0 * normal(N, D, 6));
    let components = encoder.encode(rows.as_ref());
    encoder.normalise(rows.as_ref()).unwrap();
    encoder.deepen(Nonlinearity::bends(D, 0.3));
    let turn = linalg::orthonormalise(normal(D, D, 7).as_ref());
    encoder.deepen_along(turn.as_ref(), Nonlinearity::curves(D));
    encoder.deepen_along(turn.as_ref(), Nonlinearity::coupling(D, &mut Context::default().rng(8)));
    simd::on_each_arch(|| {
        assert!((encoder.encode(rows.as_ref()) - &components).norm_max() < 1e-12);
        assert!((encoder.decode(components.as_ref()).unwrap() - &rows).norm_max() < 1e-10);
    });
}

#[test]
fn a_fitted_density_integrates_to_one_and_finds_two_clusters() {
    let noise = normal(1000, 1, 7);
    let values: Vec<f64> = (0..1000).map(|i| [-1.0, 1.0][i % 2] + 0.1 * noise[(i, 0)]).collect();
    simd::on_each_arch(|| {
        let density = Density::fit(&values);
        let mass: f64 = (-3000..3000)
            .map(|i| 1e-3 * density.log_likelihood(&[1e-3 * f64::from(i)]).exp())
            .sum();
        assert!((mass - 1.0).abs() < 1e-5);
        let entropy =
            2.0_f64.ln() + 0.5 * (std::f64::consts::TAU * std::f64::consts::E * 0.01).ln();
        assert!((density.log_likelihood(&values) / 1000.0 + entropy).abs() < 0.06);
        let heavy_tailed: Vec<f64> = (0..1000).map(|i| noise[(i, 0)].powi(3) / 4.0).collect();
        let modalities = [&values, noise.col_as_slice(0), &heavy_tailed].map(Density::modality);
        assert_eq!(modalities, [Modality::Clustered, Modality::Smooth, Modality::Peaked]);
    });
}

#[test]
fn every_gradient_matches_finite_differences() {
    let (rows, noise) = (normal(N, D, 6), normal(N, 2, 8));
    let all: Vec<usize> = (0..N).collect();
    for (classifies, densities, label_weight) in
        [(false, D, 0.7), (true, D, 1.0), (false, 1, 1.0), (false, D, 0.0)]
    {
        let label = |i, j| if classifies { f64::from(noise[(i, j)] > 0.0) } else { noise[(i, j)] };
        let targets = Mat::from_fn(N, 2, label);
        let model = InvertibleModel {
            encoder: encoder(),
            densities: (0..densities)
                .map(|j| Density::fit(rows.col_as_slice(j)).moved((4.0, 0.0)))
                .collect(),
            head: Head::by_task(affine(2, 9), classifies),
        };
        simd::on_each_arch(|| {
            let mut flow = Flow::new(&model, 64);
            flow.inputs[0].gather(&RowMajor::new(rows.as_ref()), &all);
            flow.targets.gather(&RowMajor::new(targets.as_ref()), &all);
            flow.forward();
            flow.backward(label_weight as f32);
            for index in 0..flow.parameters.len() {
                let (at, step) = (flow.parameters[index], 1e-3);
                let [above, below, _] = [at + step, at - step, at].map(|value| {
                    flow.parameters[index] = value;
                    flow.model().objective(rows.as_ref(), targets.as_ref(), label_weight)
                });
                let (found, expected) =
                    (f64::from(flow.gradient[index]), (above - below) / f64::from(2.0 * step));
                assert!(
                    (found - expected).abs() < 3e-4 + 2e-3 * expected.abs(),
                    "{index}: {found} {expected}"
                );
            }
        });
    }
}
