//! Checks of the network against finite differences of a reference implementation, and against PyTorch.

use faer::Mat;

use super::network::{Network, Workspace};
use super::{axes, sparse, support};
use crate::core::Context;
use crate::numerics::{linalg, minimise::gradient_error};
use crate::simd;
use crate::supervised::engine::batch::{LabelledRows, RowMajor};
use crate::supervised::engine::optimiser::{Sgd, sgd_step};

const WIDTHS: [usize; 3] = [3, 5, 4];
const TASKS: usize = 2;
const SLOPE: f64 = 0.5;

/// The rows do not fill a whole number of registers, so that the padding is tested too.
const N: usize = 37;

/// Pseudo-random numbers that `tests/supervised/pytorch_steps.py` can compute too.
fn pseudo_random(index: usize, salt: f64) -> f64 {
    (0.37 * (index * index) as f64 + salt).sin()
}

struct Fixture {
    network: Network,
    work: Workspace,
    inputs: Mat<f64>,
    targets: Mat<f64>,
    is_classification: bool,
}

impl Fixture {
    fn new(is_classification: bool) -> Self {
        let mut network = Network::new(
            &WIDTHS,
            TASKS,
            SLOPE as f32,
            is_classification,
            &mut Context::default().rng(0),
        );
        network.parameters =
            (0..network.parameters.len()).map(|i| pseudo_random(i, 1.0) as f32).collect();
        let label = |y: f64| if is_classification { f64::from(y > 0.0) } else { y };
        Self {
            work: Workspace::new(&network, 64),
            network,
            inputs: Mat::from_fn(N, WIDTHS[0], |i, j| pseudo_random(i * WIDTHS[0] + j, 2.0)),
            targets: Mat::from_fn(N, TASKS, |i, j| label(pseudo_random(i * TASKS + j, 3.0))),
            is_classification,
        }
    }

    /// The mean loss of the first `rows` rows.
    fn forward(&mut self, rows: usize, training: bool) -> f64 {
        let data = LabelledRows {
            inputs: &RowMajor::new(self.inputs.as_ref()),
            targets: &RowMajor::new(self.targets.as_ref()),
        };
        self.work.load(data, &(0..rows).collect::<Vec<_>>());
        self.network.forward(&mut self.work, training) / (rows * TASKS) as f64
    }

    /// The reference implementation of the mean training loss at `parameters`, in double precision.
    fn reference_loss(&self, parameters: &[f64]) -> f64 {
        let mut next = parameters.iter().copied();
        let mut take = |rows: usize, columns: usize| {
            let cells: Vec<f64> = next.by_ref().take(rows * columns).collect();
            Mat::from_fn(rows, columns, |i, j| cells[i * columns + j])
        };
        let mut values = self.inputs.clone();
        for &width in &WIDTHS[1..] {
            let sums = &values * take(values.ncols(), width);
            let gains = take(1, width);
            let shifts = take(1, width);
            values = Mat::from_fn(N, width, |i, j| {
                let mean = sums.col(j).sum() / N as f64;
                let variance = sums.col(j).squared_norm_l2() / N as f64 - mean * mean;
                let value = gains[(0, j)] * (sums[(i, j)] - mean) / (variance + 1e-5).sqrt()
                    + shifts[(0, j)];
                value.max(SLOPE * value)
            });
        }
        let outputs = &values * take(values.ncols(), TASKS);
        let intercepts = take(1, TASKS);
        let loss = |i: usize, j: usize| {
            let output = outputs[(i, j)] + intercepts[(0, j)];
            let target = self.targets[(i, j)];
            if self.is_classification {
                output.exp().ln_1p() - output * target
            } else {
                (output - target).powi(2)
            }
        };
        Mat::from_fn(N, TASKS, loss).sum() / (N * TASKS) as f64
    }
}

#[test]
fn every_layers_gradient_matches_finite_differences() {
    for is_classification in [false, true] {
        simd::on_each_arch(|| {
            let mut problem = Fixture::new(is_classification);
            let loss = problem.forward(N, true);
            problem.network.backward(&mut problem.work);
            let point: Vec<f64> =
                problem.network.parameters.iter().map(|&p| f64::from(p)).collect();
            assert!((loss - problem.reference_loss(&point)).abs() < 1e-5);
            for (index, &found) in problem.work.gradient.iter().enumerate() {
                let moved = |by: f64| {
                    let mut point = point.clone();
                    point[index] += by;
                    problem.reference_loss(&point)
                };
                let expected = (moved(1e-6) - moved(-1e-6)) / 2e-6;
                assert!((f64::from(found) - expected).abs() < 2e-5, "{index}: {found} {expected}");
            }
        });
    }
}

#[test]
fn four_steps_match_pytorch() {
    let reference: serde_json::Value =
        serde_json::from_str(include_str!("pytorch_steps.json")).unwrap();
    for (task, is_classification) in [("regression", false), ("classification", true)] {
        simd::on_each_arch(|| {
            let mut problem = Fixture::new(is_classification);
            let mut sgd = Sgd::new(problem.network.parameters.len(), 0.9, 5e-4);
            let mut losses = Vec::new();
            for rows in [N, 20, 32, N] {
                losses.push(problem.forward(rows, true));
                problem.network.backward(&mut problem.work);
                sgd_step(&mut sgd, &mut problem.network.parameters, &problem.work.gradient, 0.05);
            }
            losses.push(problem.forward(N, false));
            let parameters = problem.network.parameters.iter().map(|&p| f64::from(p)).collect();
            for (name, found) in [("losses", losses), ("parameters", parameters)] {
                let expected: Vec<f64> =
                    serde_json::from_value(reference[task][name].clone()).unwrap();
                assert_eq!(found.len(), expected.len());
                assert!(
                    found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 5e-6),
                    "{task} {name}: {found:?}"
                );
            }
        });
    }
}

#[test]
fn the_gradients_of_the_searches_for_axes_match_finite_differences() {
    let normal = |rows, stream| linalg::random_normal(rows, 4, &mut Context::default().rng(stream));
    let rows = normal(N, 1);
    let point: Vec<f64> = normal(4, 2).col_iter().flat_map(|axis| axis.iter()).copied().collect();
    let contrasts: [(axes::Contrast, f64); 2] =
        [(sparse::log_penalty, 0.15), (support::log_soft_range, 5.0)];
    for (contrast, smoothing) in contrasts {
        simd::on_each_arch(|| {
            let error =
                gradient_error(&point, &mut axes::objective(rows.as_ref(), contrast, smoothing));
            assert!(error < 1e-6, "{smoothing}: {error}");
        });
    }
}
