//! A table is recognised as binary, ordinal, counts, continuous or mixed.

use latentkit::faer::Mat;
use latentkit::{ColumnKind, Data, TableKind};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

use crate::common::case;

fn kind_of(values: &Mat<f64>) -> TableKind {
    Data::new(values.as_ref()).unwrap().classification().kind()
}

/// A table whose cell in column j is `observe(j, z, rng)`, for a standard normal z with one common factor.
fn simulated(
    seed: u64,
    rows: usize,
    observe: impl Fn(usize, f64, &mut ChaCha8Rng) -> f64,
) -> Mat<f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let factor: Vec<f64> = (0..rows).map(|_| rng.sample(StandardNormal)).collect();
    Mat::from_fn(rows, 12, |i, j| {
        let response = 0.6 * factor[i] + 0.8 * rng.sample::<f64, _>(StandardNormal);
        observe(j, response, &mut rng)
    })
}

fn category(response: f64, thresholds: &[f64]) -> f64 {
    thresholds.iter().filter(|&&threshold| response > threshold).count() as f64
}

fn count(log_mean: f64, rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(Poisson::new(log_mean.exp()).unwrap())
}

type Observe = fn(usize, f64, &mut ChaCha8Rng) -> f64;

#[test]
fn simulated_tables_of_every_kind_and_size_are_recognised() {
    const FIVE_POINTS: [f64; 4] = [-1.3, -0.5, 0.4, 1.2];
    let designs: [(&str, TableKind, Observe); 12] = [
        ("0 and 1", TableKind::Binary, |j, z, _| category(z, &[0.15 * j as f64])),
        ("1 and 2", TableKind::Binary, |_, z, _| 1.0 + category(z, &[0.0])),
        ("1 to 5", TableKind::Ordinal, |_, z, _| 1.0 + category(z, &FIVE_POINTS)),
        ("0 to 4", TableKind::Ordinal, |_, z, _| category(z, &FIVE_POINTS)),
        ("0 to 100", TableKind::Ordinal, |_, z, _| 25.0 * category(z, &FIVE_POINTS)),
        ("symptoms", TableKind::Ordinal, |_, z, _| category(z, &[0.2, 0.9, 1.4])),
        ("species", TableKind::Counts, |j, z, rng| count(0.4 * j as f64 - 2.5 + z, rng)),
        ("species, some everywhere", TableKind::Counts, |j, z, rng| match j {
            0..3 => (12.0 + 6.0 * z).round().max(0.0),
            3 => count(1.0 + 1.2 * z, rng),
            _ => count(z - 2.0, rng),
        }),
        ("reads", TableKind::Counts, |_, z, rng| count(6.0 + 0.7 * z, rng)),
        ("test scores", TableKind::Continuous, |_, z, _| (100.0 + 15.0 * z).round()),
        ("measurements", TableKind::Continuous, |_, z, _| z.exp()),
        ("items and age", TableKind::Mixed, |j, z, _| match j {
            0 => (45.0 + 10.0 * z).round(),
            _ => 1.0 + category(z, &FIVE_POINTS),
        }),
    ];
    for (name, kind, observe) in designs {
        for rows in [100, 400, 5000] {
            let right = (0..20).filter(|&seed| kind_of(&simulated(seed, rows, observe)) == kind);
            let right = right.count();
            assert!(right >= 19, "{name} with {rows} rows: {right} of 20");
        }
    }
}

#[test]
fn the_hard_cases_are_recognised() {
    for (name, kind) in [
        ("ratings", TableKind::Ordinal),
        ("spaced-codes", TableKind::Ordinal),
        ("one-two", TableKind::Binary),
        ("overdispersed", TableKind::Counts),
        ("one-overdispersed", TableKind::Counts),
        ("rank-counts", TableKind::Counts),
        ("vi-units", TableKind::Continuous),
    ] {
        assert_eq!(kind_of(&case(&format!("defaults/{name}"))), kind, "{name}");
    }
}

#[test]
fn common_binary_items_beside_counts_stay_binary() {
    let values = simulated(1, 500, |j, z, rng| match j {
        0..6 => category(z, &[0.0]),
        _ => count(1.0 + z, rng),
    });
    let data = Data::new(values.as_ref()).unwrap();
    let expected = [[ColumnKind::Binary; 6], [ColumnKind::Counts; 6]].concat();
    assert_eq!(data.classification().columns(), expected);
}

#[test]
fn a_few_items_among_small_counts_do_not_make_them_ratings() {
    let values = simulated(2, 500, |j, z, rng| match j {
        0..3 => category(z, &[-0.5]),
        _ => count(0.5 * z - 0.3, rng),
    });
    let data = Data::new(values.as_ref()).unwrap();
    let expected = [&[ColumnKind::Binary; 3][..], &[ColumnKind::Counts; 9]].concat();
    assert_eq!(data.classification().columns(), expected);
}

#[test]
fn a_hard_subtest_among_others_is_a_score_too() {
    let values = simulated(3, 500, |j, z, rng| {
        let chance = 1.0 / (1.0 + (f64::from(j < 3) * 1.2 - z).exp());
        (0..25).filter(|_| rng.random_bool(chance)).count() as f64
    });
    assert_eq!(kind_of(&values), TableKind::Continuous);
}
