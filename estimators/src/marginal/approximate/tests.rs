//! The approximate objectives against finite differences and against their definitions.

use faer::Mat;
use rand::RngExt;

use super::objective::{EXACT_TOLERANCE, Objective};
use crate::core::{Context, Data};
use crate::likelihood::MarginalFamily::{self, *};
use crate::marginal::approximation::Approximation;
use crate::marginal::columns::Columns;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::start::Start;
use crate::numerics::minimise::gradient_error;
use crate::simd;

const ROWS: usize = 21;

const MODELS: [&[MarginalFamily]; 5] = [
    &[Bernoulli],
    &[Poisson],
    &[Ordinal],
    &[NegativeBinomial],
    &[Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian],
];

/// Runs `check` on the objective of a few rows of these `families`, with missing cells and offsets.
fn on_model(
    approximation: Approximation,
    families: &[MarginalFamily],
    check: impl Fn(&mut Objective<'_>, &[f64]),
) {
    let context = &Context::default().with_threads(1);
    let mut rng = context.rng(0);
    let families = &families.repeat(5)[..5];
    let y = Mat::from_fn(ROWS, families.len(), |i, j| match families[j] {
        _ if (i + j) % 7 == 0 => f64::NAN,
        Bernoulli => f64::from(rng.random_range(0..2)),
        Ordinal => f64::from(rng.random_range(1..6)),
        Poisson | NegativeBinomial => f64::from(rng.random_range(0..5_u32).pow(2) * 2),
        _ => rng.random_range(-2.0..2.0),
    });
    let offsets: Vec<f64> = (0..ROWS).map(|i| 0.1 * i as f64).collect();
    let columns = &Columns::new(&Data::new(y.as_ref()).unwrap(), families, 2).unwrap();
    let patterns = &columns.patterns(y.as_ref(), Some(&offsets), context);
    let point =
        Start::new(columns, patterns, 2, context).unwrap().point(columns, patterns, 1, context);
    let layout = ParameterLayout::new(columns, 2);
    check(&mut Objective::new(approximation, columns, patterns, layout, context), &point);
}

fn assert_gradient_is_right(approximation: Approximation, families: &[MarginalFamily]) {
    on_model(approximation, families, |objective, point| {
        let error = gradient_error(point, &mut |point, gradient| {
            let totals = objective.evaluate(point, EXACT_TOLERANCE, false).unwrap().unwrap();
            gradient.copy_from_slice(&totals.gradient);
            totals.objective
        });
        assert!(error < 1e-5, "{approximation:?} {families:?}: {error}");
    });
}

#[test]
fn the_gradients_match_finite_differences() {
    simd::on_each_arch(|| {
        for families in MODELS {
            assert_gradient_is_right(Approximation::Laplace, families);
            assert_gradient_is_right(Approximation::Variational, families);
        }
        assert_gradient_is_right(Approximation::Variational, &[Laplace]);
    });
}

#[test]
fn a_loose_search_for_the_posteriors_leaves_a_far_smaller_error() {
    for approximation in [Approximation::Laplace, Approximation::Variational] {
        on_model(approximation, &[Poisson], |objective, point| {
            let [loose, exact] = [1e-3, EXACT_TOLERANCE]
                .map(|tolerance| objective.evaluate(point, tolerance, false).unwrap().unwrap());
            assert!((loose.objective - exact.objective).abs() < 1e-6);
        });
    }
}

#[test]
fn the_rows_scores_add_up_to_the_gradient() {
    for approximation in [Approximation::Laplace, Approximation::Variational] {
        on_model(approximation, MODELS[4], |objective, point| {
            let totals = objective.evaluate(point, EXACT_TOLERANCE, false).unwrap().unwrap();
            let scores = objective.scores(point).unwrap();
            for (score, derivative) in scores.col_iter().zip(totals.gradient) {
                assert!((score.sum() / ROWS as f64 + derivative).abs() < 1e-7);
            }
        });
    }
}
