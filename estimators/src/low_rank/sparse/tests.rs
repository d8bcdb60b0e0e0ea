use faer::Mat;
use rand::RngExt;

use super::balance::Balance;
use super::null_model::fit_null_model;
use super::poisson_means::Precision;
use super::problem::{Problem, SparseLoss, Specification};
use crate::core::{Absent, Block, Context, Sparse};
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::numerics::minimise::gradient_error;
use crate::simd;

/// Runs `check` on each loss and kind of table, at a random point. Rank 15 needs two panels of the indexed kernels.
fn on_each_problem(check: impl Fn(&Problem<'_>, &[f64])) {
    let context = Context::default().with_threads(1);
    let rng = &mut context.rng(0);
    let n = 9;
    let d = 7;
    let counts = Mat::from_fn(n, d, |_, _| f64::from(rng.random_range(-3..4).max(0)));
    let incomplete =
        Mat::from_fn(n, d, |i, j| if (i + 2 * j) % 5 == 0 { f64::NAN } else { counts[(i, j)] });
    let weights = Mat::from_fn(n, d, |i, j| ((i + j) % 3) as f64);
    let block = || Block {
        rows: (0..n).map(|i| i % 2 == 0).collect(),
        columns: (0..d).map(|j| j % 3 == 0).collect(),
    };
    let tables = [
        (Sparse::from_dense(counts.as_ref(), None, Absent::Zero), true),
        (Sparse::from_dense(incomplete.as_ref(), None, Absent::Zero).with_hidden(block()), true),
        (Sparse::from_dense(incomplete.as_ref(), None, Absent::Missing), true),
        (Sparse::from_dense(incomplete.as_ref(), Some(weights.as_ref()), Absent::Missing), false),
    ];
    let offsets: Vec<f64> = (0..n).map(|i| 0.1 * i as f64).collect();
    for ((table, suits_counts), rank) in tables.iter().flat_map(|table| [(table, 2), (table, 15)]) {
        let squares = Specification {
            loss: SparseLoss::SquaredError,
            rank,
            intercept: true,
            offsets: None,
            ridge: 0.7,
            intercept_ridge: Some(0.3),
        };
        let counts = Specification {
            loss: SparseLoss::Poisson,
            offsets: Some(&offsets),
            intercept_ridge: None,
            ..squares
        };
        for spec in if *suits_counts { vec![squares, counts] } else { vec![squares] } {
            let problem = Problem::new(table, spec, &context);
            let mut point = problem.starting_point(&fit_null_model(table, &spec).columns(rank));
            let mut noise = linalg::random_normal(point.len(), 1, rng).col_as_slice(0).to_vec();
            problem.zero_fixed_entries(&mut noise);
            let entries = point
                .iter_mut()
                .zip(noise)
                .enumerate()
                .filter(|(at, _)| at % problem.stride < rank + 2);
            for (_, (x, noise)) in entries {
                *x += 0.3 * noise;
            }
            simd::on_each_arch(|| check(&problem, &point));
            if table.absent() == Absent::Missing {
                let mut in_blocks = problem.clone();
                in_blocks.column_blocks =
                    [0..3, 3..d].map(|columns| table.column_range(columns)).into();
                check(&in_blocks, &point);
            }
        }
    }
}

fn objective(problem: &Problem<'_>, point: &[f64], precision: Precision) -> f64 {
    problem.evaluate(point, precision, &mut point.to_vec())
}

#[test]
fn the_objective_is_the_sum_over_every_observed_cell() {
    on_each_problem(|problem, point| {
        let table = problem.table;
        let mut expected = problem.add_penalty_gradient(point, &mut point.to_vec());
        for (i, j) in (0..9).flat_map(|i| (0..7).map(move |j| (i, j))) {
            let y = table.cell(i, j);
            let x = problem.fitted_cell(point, i, j);
            let weight = if table.weights().is_some() { ((i + j) % 3) as f64 } else { 1.0 };
            expected += match problem.spec.loss {
                _ if y.is_nan() => 0.0,
                SparseLoss::SquaredError => weight * (y - x).powi(2),
                SparseLoss::Poisson => 0.5 * Family::Poisson.deviance(y, x.exp()),
            };
        }
        assert!((objective(problem, point, Precision::Double) / expected - 1.0).abs() < 1e-13);
        assert!((objective(problem, point, Precision::Single) / expected - 1.0).abs() < 1e-6);
    });
}

#[test]
fn the_gradient_matches_finite_differences() {
    on_each_problem(|problem, point| {
        let error = gradient_error(&vec![0.0; point.len()], &mut |change, gradient| {
            let mut moved = change.to_vec();
            problem.zero_fixed_entries(&mut moved);
            moved.iter_mut().zip(point).for_each(|(change, x)| *change += x);
            problem.evaluate(&moved, Precision::Double, gradient)
        });
        assert!(error < 1e-7, "{error}");
    });
}

#[test]
fn rebalancing_keeps_the_fit_and_lowers_the_penalties() {
    on_each_problem(|problem, point| {
        let mut moved = point.to_vec();
        Balance::new(problem, point).unwrap().transform_point(problem, &mut moved);
        assert!((0..9).all(|i| {
            (problem.fitted_cell(&moved, i, i % 7) - problem.fitted_cell(point, i, i % 7)).abs()
                < 1e-9
        }));
        assert!(
            objective(problem, &moved, Precision::Double)
                < objective(problem, point, Precision::Double)
        );
    });
}
