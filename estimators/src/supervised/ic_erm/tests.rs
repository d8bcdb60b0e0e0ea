//! Checks of the single-precision flow against finite differences of the double-precision model, which
//! is its reference implementation.

use faer::Mat;
use rand::RngExt;

use super::coupling::Coupling;
use super::density::{GaussianMixture, Modality};
use super::flow::Flow;
use super::model::{InvertibleEncoder, InvertibleModel};
use super::nonlinearity::Nonlinearity;
use super::smooth_relu::SmoothRelu;
use crate::core::Context;
use crate::numerics::linalg;
use crate::simd;
use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::engine::batch::RowMajor;
use crate::supervised::head::Head;
use crate::supervised::perceptron::{Activation, Perceptron};

const D: usize = 3;

/// The rows do not fill a whole number of registers, so that the padding is tested too.
const N: usize = 37;

fn normal(rows: usize, columns: usize, stream: u64) -> Mat<f64> {
    linalg::random_normal(rows, columns, &mut Context::default().rng(stream))
}

fn affine(outputs: usize, stream: u64) -> Affine {
    let cells = normal(outputs, D + 1, stream);
    Affine::from_fn(outputs, D, |i, j| f64::from(i == j) + 0.3 * cells[(i, j)])
}

/// An encoder with two layers of smooth leaky ReLUs, one of monotone curves and a coupling.
fn encoder() -> InvertibleEncoder {
    let mut rng = Context::default().rng(1);
    let mut relus = |centre: f64| -> Vec<SmoothRelu> {
        let relu = |_| SmoothRelu {
            strength: rng.random_range(-0.8..0.8),
            width: rng.random_range(0.2..1.0),
            centre,
        };
        (0..D).map(relu).collect()
    };
    let first = relus(0.0);
    let second = relus(0.0);
    let curves = [-0.7, 0.2, 1.0].map(relus);
    let conditioner = Perceptron::random(&[1, 5, 4], Activation::Tanh, 1.0, &mut rng);
    let nonlinearities = vec![
        Nonlinearity::SmoothRelus(first),
        Nonlinearity::Coupling(Coupling { conditioner }),
        Nonlinearity::MonotoneCurves(curves.into()),
        Nonlinearity::SmoothRelus(second),
    ];
    InvertibleEncoder { layers: (10..15).map(|stream| affine(D, stream)).collect(), nonlinearities }
}

#[test]
fn the_log_determinant_matches_a_finite_difference_jacobian() {
    let encoder = encoder();
    let step = 1e-5;
    for row in normal(5, D, 6).row_iter() {
        let moved = |by: f64| {
            encoder.encode(Mat::from_fn(D, D, |i, j| row[j] + by * f64::from(i == j)).as_ref())
        };
        let jacobian = (moved(step) - moved(-step)) / (2.0 * step);
        let minor = |j: usize| {
            let a = (j + 1) % D;
            let b = (j + 2) % D;
            jacobian[(0, j)]
                * (jacobian[(1, a)] * jacobian[(2, b)] - jacobian[(1, b)] * jacobian[(2, a)])
        };
        let expected = (0..D).map(minor).sum::<f64>().abs().ln();
        assert!((encoder.encode_with_log_determinant(row.as_mat()).1 - expected).abs() < 1e-8);
    }
}

#[test]
fn the_inverse_undoes_the_encoder_and_normalising_leaves_it_alone() {
    let mut encoder = encoder();
    let rows = 3.0 * normal(N, D, 6);
    let latents = encoder.encode(rows.as_ref());
    encoder.normalise_hidden_units(rows.as_ref()).unwrap();
    encoder.push_layer(Nonlinearity::smooth_relus(D, 0.3));
    let rotation = linalg::orthonormalise(normal(D, D, 7).as_ref());
    encoder.push_rotated_layer(rotation.as_ref(), Nonlinearity::monotone_curves(D));
    encoder.push_rotated_layer(
        rotation.as_ref(),
        Nonlinearity::coupling(D, &mut Context::default().rng(8)),
    );
    simd::on_each_arch(|| {
        assert!((encoder.encode(rows.as_ref()) - &latents).norm_max() < 1e-12);
        assert!((encoder.decode(latents.as_ref()).unwrap() - &rows).norm_max() < 1e-10);
    });
}

#[test]
fn an_encoder_of_smooth_relus_followed_by_its_inverse_is_the_identity() {
    let relus = |strength| vec![SmoothRelu { strength, width: 0.3, centre: 0.0 }; D];
    let encoder = InvertibleEncoder {
        layers: (1..=3).map(|stream| affine(D, stream)).collect(),
        nonlinearities: [0.8, -0.5]
            .map(|strength| Nonlinearity::SmoothRelus(relus(strength)))
            .into(),
    };
    let rows = normal(N, D, 9);
    let inverse = encoder.inverse().unwrap();
    assert!((encoder.then(inverse).encode(rows.as_ref()) - rows).norm_max() < 1e-9);
}

#[test]
fn a_fitted_density_integrates_to_one_and_finds_two_clusters() {
    let noise = normal(1000, 1, 7);
    let values: Vec<f64> = (0..1000).map(|i| [-1.0, 1.0][i % 2] + 0.1 * noise[(i, 0)]).collect();
    simd::on_each_arch(|| {
        let density = GaussianMixture::fit(&values);
        let mass: f64 = (-3000..3000)
            .map(|i| 1e-3 * density.log_likelihood(&[1e-3 * f64::from(i)]).exp())
            .sum();
        assert!((mass - 1.0).abs() < 1e-5);
        let entropy =
            2.0_f64.ln() + 0.5 * (std::f64::consts::TAU * std::f64::consts::E * 0.01).ln();
        assert!((density.log_likelihood(&values) / 1000.0 + entropy).abs() < 0.06);
        let heavy_tailed: Vec<f64> = (0..1000).map(|i| noise[(i, 0)].powi(3) / 4.0).collect();
        let modalities =
            [&values, noise.col_as_slice(0), &heavy_tailed].map(GaussianMixture::modality);
        assert_eq!(modalities, [Modality::Clustered, Modality::Smooth, Modality::Peaked]);
    });
}

/// The reference implementation of 25 steps of EM, from the same start and without pseudo-counts.
fn reference_em(values: &[f64]) -> GaussianMixture {
    let mut mixture = GaussianMixture::from_quantiles(values);
    for _ in 0..25 {
        let GaussianMixture { weights, means, deviations } = mixture.clone();
        let joint = |g: usize, z: f64| {
            weights[g] / deviations[g] * (-0.5 * ((z - means[g]) / deviations[g]).powi(2)).exp()
        };
        for g in 0..weights.len() {
            let responsibility =
                |z: f64| joint(g, z) / (0..weights.len()).map(|h| joint(h, z)).sum::<f64>();
            let moment =
                |power: i32| values.iter().map(|&z| responsibility(z) * z.powi(power)).sum::<f64>();
            mixture.weights[g] = moment(0) / values.len() as f64;
            mixture.means[g] = moment(1) / moment(0);
            mixture.deviations[g] = (moment(2) / moment(0) - mixture.means[g].powi(2)).sqrt();
        }
    }
    mixture
}

#[test]
fn vectorised_em_matches_the_reference() {
    let values = normal(1001, 1, 11);
    let expected = reference_em(values.col_as_slice(0));
    simd::on_each_arch(|| {
        let found = GaussianMixture::fit(values.col_as_slice(0));
        for g in 0..found.weights.len() {
            assert!((found.weights[g] - expected.weights[g]).abs() < 2e-3);
            assert!((found.means[g] - expected.means[g]).abs() < 2e-3);
            assert!((found.deviations[g] - expected.deviations[g]).abs() < 2e-3);
        }
    });
}

#[test]
fn every_gradient_matches_finite_differences() {
    let rows = normal(N, D, 6);
    let noise = normal(N, 2, 8);
    let all: Vec<usize> = (0..N).collect();
    for (is_classification, densities, label_weight) in
        [(false, D, 0.7), (true, D, 1.0), (false, 1, 1.0), (false, D, 0.0)]
    {
        let label =
            |i, j| if is_classification { f64::from(noise[(i, j)] > 0.0) } else { noise[(i, j)] };
        let targets = Mat::from_fn(N, 2, label);
        let model = InvertibleModel {
            encoder: encoder(),
            densities: (0..densities)
                .map(|j| {
                    GaussianMixture::fit(rows.col_as_slice(j)).rescale(ScaleShift::from_scale(4.0))
                })
                .collect(),
            head: Head::new(affine(2, 9), is_classification),
        };
        simd::on_each_arch(|| {
            let mut flow = Flow::new(&model, 64);
            flow.inputs[0].gather(&RowMajor::new(rows.as_ref()), &all);
            flow.head.targets.gather(&RowMajor::new(targets.as_ref()), &all);
            flow.forward();
            flow.backward(label_weight as f32);
            for index in 0..flow.parameters.len() {
                let at = flow.parameters[index];
                let step = 1e-3;
                let [above, below, _] = [at + step, at - step, at].map(|value| {
                    flow.parameters[index] = value;
                    flow.to_model().objective(rows.as_ref(), targets.as_ref(), label_weight)
                });
                let found = f64::from(flow.gradient[index]);
                let expected = (above - below) / f64::from(2.0 * step);
                assert!(
                    (found - expected).abs() < 3e-4 + 2e-3 * expected.abs(),
                    "{index}: {found} {expected}"
                );
            }
        });
    }
}
