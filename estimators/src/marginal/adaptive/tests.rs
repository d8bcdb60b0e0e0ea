//! The gradient and the observed information against finite differences.

use faer::Mat;
use rand::RngExt;

use super::integrand::Integrand;
use super::posterior::Estimate;
use super::quadrature::AdaptiveQuadrature;
use crate::core::{Context, Data};
use crate::likelihood::MarginalFamily::{self, *};
use crate::marginal::columns::Columns;
use crate::marginal::driver::Quadrature;
use crate::marginal::latent::{LatentModel, MarginalLatent};
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::problem::Problem;
use crate::marginal::rule::Rule;
use crate::marginal::solution::Criteria;
use crate::marginal::start::Start;

const ROWS: usize = 14;
const STEP: f64 = 1e-5;

const SMOOTH: [&[MarginalFamily]; 7] = [
    &[Bernoulli],
    &[Poisson],
    &[Ordinal],
    &[NegativeBinomial],
    &[Gaussian],
    &[Mixture],
    &[Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian, Mixture, Mixture],
];

/// Runs `check` at rank 2 on a few rows of these `families`, with missing cells and offsets, on nodes so fine that their moves do not show.
fn on_model(
    families: &[MarginalFamily],
    kind: MarginalLatent,
    check: impl Fn(&Problem<'_>, &AdaptiveQuadrature<'_>, &[f64]),
) {
    let context = &Context::default().with_threads(1);
    let mut rng = context.rng(0);
    let families = families.repeat(4)[..families.len().max(4)].to_vec();
    let y = Mat::from_fn(ROWS, families.len(), |i, j| match families[j] {
        _ if (i + j) % 7 == 0 => f64::NAN,
        Bernoulli => f64::from(rng.random_range(0..2)),
        Ordinal => f64::from(rng.random_range(1..6)),
        Poisson | NegativeBinomial => f64::from(rng.random_range(0..30)),
        _ => rng.random_range(-2.0..2.0),
    });
    let offsets: Vec<f64> = (0..ROWS).map(|i| 0.1 * i as f64).collect();
    let columns = &Columns::new(&Data::new(y.as_ref()).unwrap(), &families, 2).unwrap();
    let has_counts = columns.iter().any(|column| column.takes_offsets());
    let patterns = &columns.patterns(y.as_ref(), has_counts.then_some(&offsets), context);
    let problem = Problem {
        columns,
        patterns,
        layout: ParameterLayout::new(columns, 2),
        latent: LatentModel::new(kind, ROWS, 2),
        penalty: None,
        rule: kind.rule(columns, 2),
        approximation: Default::default(),
        criteria: Criteria::new(1.0, 1, 40_000),
        context,
    };
    let mut point =
        Start::new(columns, patterns, 2, context).unwrap().point(columns, patterns, 1, context);
    point.extend(problem.latent.normal_parameters(2));
    point.iter_mut().for_each(|x| *x *= rng.random_range(0.98..1.02));
    let mut quadrature = AdaptiveQuadrature::new(&problem, &point).unwrap();
    if problem.rule == Rule::Sobol {
        quadrature.integrator.allocate(patterns, 32_000.0);
    } else {
        quadrature
            .integrator
            .raise_orders(&Integrand::at(&problem, &point).unwrap(), 1e-12)
            .unwrap();
    }
    check(&problem, &quadrature, &point);
}

/// The points a step below and a step above `point` in parameter `r`.
fn neighbours(point: &[f64], r: usize) -> [Vec<f64>; 2] {
    [-STEP, STEP].map(|step| {
        let mut point = point.to_vec();
        point[r] += step;
        point
    })
}

#[test]
fn the_gradient_matches_finite_differences() {
    let normal = SMOOTH
        .into_iter()
        .chain([&[Laplace][..]])
        .map(|families| (families, MarginalLatent::Normal));
    let learned = [(SMOOTH[1], MarginalLatent::Learned), (SMOOTH[2], MarginalLatent::Independent)];
    for (families, latent) in normal.chain(learned) {
        on_model(families, latent, |problem, quadrature, point| {
            // A kink in the loss makes the differences on moving nodes rough.
            let limit = match problem.rule {
                _ if families == [Laplace] => 3e-2,
                Rule::Sobol => 3e-3,
                _ => 1e-5,
            };
            let gradient = quadrature.evaluate(point.to_vec()).unwrap().gradient;
            for (r, derivative) in gradient.into_iter().enumerate() {
                let [below, above] =
                    neighbours(point, r).map(|point| quadrature.evaluate(point).unwrap().objective);
                let error = derivative - (above - below) / (2.0 * STEP);
                assert!(
                    error.abs() < limit * (1.0 + derivative.abs()),
                    "{families:?} {latent:?} {r}: {error}"
                );
            }
        });
    }
}

#[test]
fn the_observed_information_matches_differences_of_the_gradient() {
    let normal = SMOOTH.map(|families| (families, MarginalLatent::Normal));
    for (families, latent) in normal.into_iter().chain([(SMOOTH[1], MarginalLatent::Learned)]) {
        on_model(families, latent, |problem, quadrature, point| {
            let integrator = &quadrature.integrator;
            let gradient = |point: Vec<f64>| {
                let integrand = Integrand::at(problem, &point).unwrap();
                integrator.mean(problem.patterns, point.len(), |row, p, output| {
                    integrator.integrate(row, &integrand, p);
                    output.copy_from_slice(&row.gradient(&integrand, Estimate::Jackknifed));
                })
            };
            let information = integrator.observed_information(
                &Integrand::at(problem, point).unwrap(),
                1,
                usize::MAX,
            );
            let limit =
                information.norm_max() * if problem.rule == Rule::Sobol { 3e-3 } else { 1e-4 };
            for r in 0..point.len() {
                let [below, above] = neighbours(point, r).map(gradient);
                for s in 0..point.len() {
                    let error = information[(r, s)] - (above[s] - below[s]) / (2.0 * STEP);
                    assert!(error.abs() < limit, "{families:?} {latent:?} {r} {s}: {error}");
                }
            }
        });
    }
}

#[test]
fn every_instruction_set_gives_the_same_objective_and_gradient() {
    for (families, kind) in [
        (SMOOTH[0], MarginalLatent::Normal),
        (SMOOTH[1], MarginalLatent::Normal),
        (SMOOTH[6], MarginalLatent::Learned),
    ] {
        on_model(families, kind, |_, quadrature, point| {
            let expected = quadrature.evaluate(point.to_vec()).unwrap();
            crate::simd::on_each_arch(|| {
                let found = quadrature.evaluate(point.to_vec()).unwrap();
                assert!((found.objective - expected.objective).abs() < 1e-9);
                let mut pairs = found.gradient.iter().zip(&expected.gradient);
                assert!(pairs.all(|(found, expected)| (found - expected).abs() < 1e-8));
            });
        });
    }
}
