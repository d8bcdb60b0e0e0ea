//! Every family's vector kernels against plain formulas, and their derivatives against finite differences.

use faer::Mat;

use super::absolute_loss::SmoothedAbsolute;
use super::dense::{
    Curvature, Loss, Preconditioner, Problem, RowAccuracy, SquaredError, Tiles, TilingOptions,
    gather_scores,
};
use super::mixture::MixtureLoss;
use super::shared::ColumnParameters;
use crate::core::{Context, Data, NoiseMixture};
use crate::likelihood::Family;
use crate::numerics::lanes::{LANES, packed_index};
use crate::numerics::{linalg, minimise};
use crate::simd;

const SHAPE: (usize, usize) = (37, 19);
const RANK: usize = 3;
const RIDGE: f64 = 0.3;

/// A loss, with its plain formula in (y, x) and whether its curvature is the true one.
type Case<'a> = (&'a dyn Loss, &'a dyn Fn(f64, f64) -> f64, bool);

/// Calls `check` for each family on each instruction set, with and without weights.
fn for_each_case(check: impl Fn(Case<'_>, &Problem<'_>, &ColumnParameters)) {
    let context = Context::default().with_threads(1);
    let mut rng = context.rng(0);
    let (n, d) = SHAPE;
    let draws = linalg::random_normal(n, d, &mut rng);
    let values = Mat::from_fn(n, d, |i, j| {
        if (i + 2 * j) % 9 == 0 { f64::NAN } else { f64::from(draws[(i, j)] > 0.0) }
    });
    let weights = Mat::from_fn(n, d, |i, j| 0.2 + ((i * j) % 5) as f64 / 5.0);
    let loadings =
        linalg::scale_columns(linalg::random_normal(d, RANK, &mut rng).as_ref(), &[0.5; RANK]);
    let columns =
        ColumnParameters { loadings, intercepts: (0..d).map(|j| 0.03 * j as f64).collect() };

    let noise = NoiseMixture::new(&[0.5, 0.3, 0.2], &[0.0, 0.2, -0.4], &[0.7, 1.0, 2.0]).unwrap();
    let pair = NoiseMixture::new(&[0.6, 0.4], &[0.1, -0.3], &[0.7, 1.5]).unwrap();
    let binary = Family::Bernoulli;
    let counts = Family::Poisson;
    let cases: [Case<'_>; 6] = [
        (&SquaredError, &|y, x| (y - x).powi(2), true),
        (&binary, &|y, x| 0.5 * binary.deviance(y, binary.mean(x)), true),
        (&counts, &|y, x| 0.5 * counts.deviance(y, x.exp()), true),
        (&SmoothedAbsolute { width: 0.3, residual: 1.0 }, &|y, x| (y - x).hypot(0.3) - 0.3, false),
        (&MixtureLoss::new(&noise), &|y, x| -noise.log_density(y - x), false),
        (&MixtureLoss::new(&pair), &|y, x| -pair.log_density(y - x), false),
    ];
    let plain = Data::new(values.as_ref()).unwrap();
    for data in [plain.clone(), plain.with_weights(weights.as_ref()).unwrap()] {
        let tiles = Tiles::new(&data, TilingOptions::new(RANK, RIDGE), &context);
        let problem = Problem {
            tiles: &tiles,
            rank: RANK,
            intercept: true,
            ridge: RIDGE,
            context: &context,
            known: None,
        };
        simd::on_each_arch(|| {
            for case in cases {
                check(case, &problem, &columns);
            }
        });
    }
}

#[test]
fn a_pass_matches_plain_loops_and_finite_differences() {
    for_each_case(|(loss, plain, has_true_curvature), problem, columns| {
        let mut factors = problem.with_zero_scores(columns.clone());
        let totals =
            problem.pass(loss, &mut factors, RowAccuracy::Tolerance(1e-14), Curvature::Conditional);
        let (n, d) = SHAPE;
        let u = gather_scores(&factors.scores, RANK, &problem.tiles.positions);
        let signal = &u * columns.loadings.transpose();
        let cell = |i: usize, j: usize, shift: f64| {
            let (tile, lane) = problem.tiles.locate(i);
            tile.weights[j][lane]
                * plain(tile.values[j][lane], signal[(i, j)] + columns.intercepts[j] + shift)
        };
        let step = 1e-4;
        let losses = Mat::from_fn(n, d, |i, j| cell(i, j, 0.0));
        let slopes =
            Mat::from_fn(n, d, |i, j| (cell(i, j, step) - cell(i, j, -step)) / (2.0 * step));
        let curvatures = Mat::from_fn(n, d, |i, j| {
            (cell(i, j, step) + cell(i, j, -step) - 2.0 * losses[(i, j)]) / (step * step)
        });

        let penalty = 0.5 * RIDGE * (u.squared_norm_l2() + columns.loadings.squared_norm_l2());
        assert!((totals.objective / (losses.sum() + penalty) - 1.0).abs() < 1e-13);
        assert!(
            (&slopes * &columns.loadings + RIDGE * &u).norm_max() < 1e-5,
            "the rows are not solved"
        );
        let features = Mat::from_fn(n, RANK + 1, |i, a| if a < RANK { u[(i, a)] } else { 1.0 });
        for j in 0..d {
            for a in 0..=RANK {
                assert!(
                    (totals.gradient.get(j, a) - slopes.col(j).transpose() * features.col(a)).abs()
                        < 1e-6
                );
                for b in (0..=a).filter(|_| has_true_curvature) {
                    let wanted: f64 = (0..n)
                        .map(|i| curvatures[(i, j)] * features[(i, a)] * features[(i, b)])
                        .sum();
                    assert!((totals.curvature.get(j, packed_index(a, b)) - wanted).abs() < 1e-4);
                }
            }
        }
    });
}

#[test]
fn the_gradient_of_the_profile_matches_finite_differences() {
    for_each_case(|(loss, ..), problem, columns| {
        let accuracy = RowAccuracy::Tolerance(1e-14);
        let mut factors = problem.with_zero_scores(columns.clone());
        let preconditioner = Preconditioner::new(
            problem,
            &problem.pass(loss, &mut factors, accuracy, Curvature::Profiled),
        );
        let origin = vec![0.0; SHAPE.1.next_multiple_of(LANES) * (RANK + 1)];
        let error = minimise::gradient_error(&origin, &mut |step, gradient| {
            let mut moved = factors.clone();
            moved.columns = preconditioner.take_step(columns, step, 1.0);
            let totals = problem.pass(loss, &mut moved, accuracy, Curvature::None);
            gradient.copy_from_slice(&preconditioner.gradient(&moved.columns, &totals));
            totals.objective
        });
        assert!(error < 1e-5, "{error}");
    });
}
