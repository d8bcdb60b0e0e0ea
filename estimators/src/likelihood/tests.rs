//! Each family against its textbook density, and its functions against each other.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use statrs::distribution::{self as textbook, Continuous, ContinuousCDF, Discrete};

use super::{CellAtNodes, CellLikelihood, Coding, Family, MarginalFamily};
use crate::core::{Domain, SettingKind, SettingType};
use crate::numerics::lanes::Lanes;

const VARIANCE_FLOOR: f64 = 0.01;
const STEP: f64 = 1e-4;

/// The density of y at the predictor x and given auxiliary parameters.
type Density = fn(f64, f64, &[f64]) -> f64;

/// A family at some auxiliary parameters, with cells to try it on.
struct Case {
    family: MarginalFamily,
    coding: Coding,
    auxiliary: &'static [f64],
    cells: &'static [f64],
    density: Density,
}

impl Case {
    fn likelihood(&self) -> Box<dyn CellLikelihood> {
        (self.family.description().likelihood)(&self.coding, self.auxiliary).unwrap()
    }

    /// The whole loss of a cell, and its derivatives in x and in every auxiliary parameter.
    fn loss_and_gradient(&self, y: f64, x: f64) -> (f64, Vec<f64>) {
        let likelihood = self.likelihood();
        let [mut predictors, mut losses, mut products] = [[x], [0.0], [1.0]];
        let mut derivatives = vec![0.0; likelihood.auxiliary_per_cell()];
        let nodes = CellAtNodes {
            predictors: &mut predictors,
            losses: &mut losses,
            products: &mut products,
            auxiliary_derivatives: &mut derivatives,
        };
        likelihood.evaluate(y, nodes);
        let mut gradient = [predictors.to_vec(), vec![0.0; self.auxiliary.len()]].concat();
        for (r, derivative) in likelihood.auxiliary_range(y).zip(derivatives) {
            gradient[1 + r] = derivative;
        }
        let omitted = (self.family.description().omitted_log_likelihood)(y);
        (losses[0] - products[0].ln() - omitted, gradient)
    }
}

fn gaussian(y: f64, x: f64, roots: &[f64]) -> f64 {
    textbook::Normal::new(x, (VARIANCE_FLOOR + roots[0].powi(2)).sqrt()).unwrap().pdf(y)
}

fn laplace(x: f64, roots: &[f64]) -> textbook::Laplace {
    textbook::Laplace::new(x, (VARIANCE_FLOOR + roots[0].powi(2)).sqrt()).unwrap()
}

fn graded(y: f64, x: f64, cuts: &[f64]) -> f64 {
    let cuts = [&[f64::NEG_INFINITY, 0.0], cuts, &[f64::INFINITY]].concat();
    let above = |cut: f64| 1.0 / (1.0 + (cut - x).exp());
    above(cuts[y as usize]) - above(cuts[y as usize + 1])
}

fn negative_binomial(y: f64, x: f64, roots: &[f64]) -> f64 {
    let size = roots[0].powi(-2);
    textbook::NegativeBinomial::new(size, size / (size + x.exp())).unwrap().ln_pmf(y as u64).exp()
}

fn mixture(y: f64, x: f64, auxiliary: &[f64]) -> f64 {
    let odds = auxiliary[2].exp();
    (gaussian(y, x, auxiliary) + odds * gaussian(y, x, &auxiliary[1..])) / (1.0 + odds)
}

fn cases() -> Vec<Case> {
    use MarginalFamily::*;
    const COUNTS: &[f64] = &[0.0, 1.0, 7.0, 16.0, 17.0, 40.0];
    const REALS: &[f64] = &[-2.0, 0.1, 5.0];
    let case = |family: MarginalFamily, auxiliary, cells: &'static [f64], density: Density| {
        let levels = if family.description().is_categorical { cells.to_vec() } else { Vec::new() };
        let coding =
            Coding { levels, variance_floor: VARIANCE_FLOOR, ..Coding::identity(Domain::Real) };
        Case { family, coding, auxiliary, cells, density }
    };
    let mut rounded = case(Laplace, &[0.8][..], REALS, |y, x, roots| {
        laplace(x, roots).cdf(y + 0.5) - laplace(x, roots).cdf(y - 0.5)
    });
    rounded.coding.resolution = 1.0;
    vec![
        case(Bernoulli, &[], &[0.0, 1.0], graded),
        case(Ordinal, &[0.7], &[0.0, 1.0, 2.0], graded),
        case(Ordinal, &[0.7, 0.9, 3.0], &[0.0, 1.0, 2.0, 3.0, 4.0], graded),
        case(NegativeBinomial, &[1.3], COUNTS, negative_binomial),
        case(NegativeBinomial, &[-0.03], COUNTS, negative_binomial),
        case(Gaussian, &[0.8], REALS, gaussian),
        case(Laplace, &[0.8], REALS, |y, x, roots| laplace(x, roots).pdf(y)),
        rounded,
        case(Mixture, &[0.5, 3.0, -2.0], REALS, mixture),
        case(Poisson, &[], COUNTS, |y, x, _| {
            textbook::Poisson::new(x.exp()).unwrap().pmf(y as u64)
        }),
    ]
}

#[test]
fn each_loss_matches_the_density_and_its_finite_differences() {
    crate::simd::on_each_arch(|| {
        for case in cases() {
            for (&y, x) in case.cells.iter().flat_map(|y| [(y, -1.2), (y, 0.4), (y, 3.1)]) {
                let (loss, gradient) = case.loss_and_gradient(y, x);
                let textbook_loss = |r: usize, step: f64| {
                    let mut point = [&[x], case.auxiliary].concat();
                    point[r] += step;
                    -(case.density)(y, point[0], &point[1..]).ln()
                };
                let place = format!("{:?} {:?} {y} {x}", case.family, case.auxiliary);
                assert!((loss - textbook_loss(0, 0.0)).abs() < 1e-9, "{place}");
                for (r, derivative) in gradient.iter().enumerate() {
                    let difference =
                        (textbook_loss(r, STEP) - textbook_loss(r, -STEP)) / (2.0 * STEP);
                    let limit = 1e-5 * (1.0 + derivative.abs());
                    assert!((derivative - difference).abs() < limit, "{place} {r}");
                }
            }
        }
    });
}

#[test]
fn each_surrogate_loss_has_the_derivatives_that_it_states() {
    for case in cases() {
        let likelihood = case.likelihood();
        for &y in case.cells {
            let [below, here, above] =
                [-STEP, 0.0, STEP].map(|step| likelihood.surrogate_loss(y, 0.4 + step));
            assert!((here.slope - (above.loss - below.loss) / (2.0 * STEP)).abs() < 1e-5);
            assert!((here.curvature - (above.slope - below.slope) / (2.0 * STEP)).abs() < 1e-5);
        }
    }
}

#[test]
fn draws_have_the_stated_moments() {
    const DRAWS: u32 = 40_000;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for case in cases() {
        let likelihood = case.likelihood();
        let draws: Vec<f64> = (0..DRAWS).map(|_| likelihood.draw(0.9, &mut rng)).collect();
        let mut mean = [0.9];
        likelihood.apply_inverse_link(&mut mean, &case.coding.levels);
        let sample_mean = draws.iter().sum::<f64>() / f64::from(DRAWS);
        assert!((sample_mean - mean[0]).abs() < 0.06, "{:?}", case.family);

        let stated = likelihood.transformed_moments(0.9, 3.0);
        let squares = draws.iter().map(|&y| (likelihood.transformed(y, 3.0) - stated.mean).powi(2));
        let variance = squares.sum::<f64>() / f64::from(DRAWS);
        assert!((variance / stated.variance - 1.0).abs() < 0.06, "{:?}", case.family);
    }
}

#[test]
fn the_functions_of_each_exponential_family_agree_with_its_cumulant() {
    let SettingKind::Choice(names) = Family::kind() else { panic!("a family is a choice") };
    for name in names {
        let family: Family = serde_json::from_value(name.into()).unwrap();
        for (y, x) in [(1.0, -2.0), (0.0, 0.3), (1.0, 1.5), (0.0, -1.0)] {
            crate::simd::on_each_arch(|| check_against_cumulant(family, y, x));
        }
    }
}

fn check_against_cumulant(family: Family, y: f64, x: f64) {
    let mean = family.mean(x);
    assert_eq!(family.is_log_linear(), (mean - x.exp()).abs() < 1e-9);
    let mut means = [x - STEP, x, x + STEP];
    let mut minus_cumulants = [0.0; 3];
    family.means_and_cumulants(&mut means, &mut minus_cumulants);
    let cells = [y, 1.0, x].map(|value| [Lanes::splat(value)]);
    let [mut first, mut second] = [[Lanes::ZERO]; 2];
    let loss = family.losses(cells.each_ref().map(|c| &c[..]), &mut first, &mut second)[0];
    let pairs = [
        (mean, means[1]),
        (mean, (minus_cumulants[0] - minus_cumulants[2]) / (2.0 * STEP)),
        (family.variance(mean), (means[2] - means[0]) / (2.0 * STEP)),
        (family.link(mean), x),
        (loss, family.saturated(y) - (y * x + minus_cumulants[1] + family.log_base_measure(y))),
        (2.0 * loss, family.deviance(y, mean)),
        (first[0][0], mean - y),
        (second[0][0], family.variance(mean)),
    ];
    assert!(pairs.iter().all(|(a, b)| (a - b).abs() < 1e-6), "{family:?}: {pairs:?}");
}
