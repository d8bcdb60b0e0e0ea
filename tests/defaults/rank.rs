//! The recommended rank.

use latentkit::faer::Mat;
use latentkit::{
    Absent, Association, Context, Data, Dimensionality, Estimator, Offset, Pca, Poisson, Sparse,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gamma, StandardNormal};

use crate::common::case;
use crate::common::desk::Desk;

fn dimensionality(estimator: &dyn Estimator, data: &Data<'_>) -> Dimensionality {
    Dimensionality::new(estimator, data, 12, &Context::default().with_threads(1)).unwrap()
}

fn major_factors(values: &Mat<f64>) -> usize {
    dimensionality(&Pca::default(), &Data::new(values.as_ref()).unwrap()).major_factors()
}

fn normal(rows: usize, columns: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
    Mat::from_fn(rows, columns, |_, _| rng.sample(StandardNormal))
}

fn count(mean: f64, rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(rand_distr::Poisson::new(mean).unwrap())
}

/// Three factors that correlate at `correlation`, each with five columns of loading 0.7.
fn clusters(rows: usize, correlation: f64, rng: &mut ChaCha8Rng) -> Mat<f64> {
    let factors = normal(rows, 4, rng);
    let noise = normal(rows, 15, rng);
    Mat::from_fn(rows, 15, |i, j| {
        let factor =
            correlation.sqrt() * factors[(i, 3)] + (1.0 - correlation).sqrt() * factors[(i, j / 5)];
        0.7 * factor + 0.51_f64.sqrt() * noise[(i, j)]
    })
}

#[test]
fn the_command_finds_the_major_factors_of_the_hard_cases() {
    for (estimator, name, rank) in [
        ("variance-ignoring", "rank-over", 4.0),
        ("variance-ignoring", "base-rates", 1.0),
        ("pca", "rank-under", 1.0),
        ("poisson", "rank-counts", 2.0),
    ] {
        let desk = Desk::new().with_cases(&[&format!("defaults/{name}")]);
        desk.run(&format!("rank {estimator} {name}.csv --out found")).unwarned();
        assert_eq!(desk.reported("found", "recommended_rank"), rank, "{name}");
    }
}

#[test]
fn units_codes_and_the_direction_of_items_change_nothing() {
    let ratings = case("defaults/rank-over");
    let recoded = Mat::from_fn(ratings.nrows(), ratings.ncols(), |i, j| match j % 2 {
        0 => ratings[(i, j)].powi(3),
        _ => 100.0 - 25.0 * ratings[(i, j)],
    });
    assert_eq!(major_factors(&recoded), 4);

    let values = clusters(300, 0.3, &mut ChaCha8Rng::seed_from_u64(1));
    let rescaled = Mat::from_fn(300, 15, |i, j| 1e3 + values[(i, j)] * 5.0_f64.powi(j as i32 - 7));
    assert_eq!([major_factors(&values), major_factors(&rescaled)], [3, 3]);
}

#[test]
fn factors_under_a_general_one_are_found_where_parallel_analysis_misses_them() {
    let values = clusters(1500, 0.8, &mut ChaCha8Rng::seed_from_u64(2));
    let found = dimensionality(&Pca::default(), &Data::new(values.as_ref()).unwrap());
    assert_eq!([found.parallel_analysis().rank(), found.major_factors()], [1, 3]);
}

#[test]
fn outlying_cells_and_pairs_that_are_never_observed_hide_no_factor() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let values = clusters(900, 0.0, &mut rng);
    let contaminated = Mat::from_fn(900, 15, |i, j| match rng.random_bool(0.01) {
        true => 300.0,
        false => values[(i, j)],
    });
    // Each of two booklets lacks a fifth of the items, so those two fifths never meet.
    let booklets = Mat::from_fn(900, 15, |i, j| match (i % 2, j % 5) {
        (0, 0) | (1, 4) => f64::NAN,
        _ => values[(i, j)],
    });
    assert_eq!([major_factors(&contaminated), major_factors(&booklets)], [3, 3]);
}

#[test]
fn independent_columns_of_any_kind_seldom_show_a_factor() {
    type Draw = fn(usize, &mut ChaCha8Rng) -> f64;
    let kinds: [Draw; 3] = [
        |_, rng| rng.sample(StandardNormal),
        |j, rng| f64::from(rng.random_bool(0.08 + 0.07 * j as f64)),
        |j, rng| count(0.3 + 0.4 * j as f64, rng),
    ];
    for (kind, draw) in kinds.into_iter().enumerate() {
        let shows_a_factor = |&seed: &u64| {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            major_factors(&Mat::from_fn(200, 8, |_, j| draw(j, &mut rng))) > 0
        };
        let false_positives = (0..60).filter(shows_a_factor).count();
        assert!(false_positives <= 6, "kind {kind}: {false_positives} of 60");
    }
}

/// Counts of rank 3 on the log scale, whose rows differ in depth and whose cells are overdispersed.
fn counts_with_depth(rows: usize, columns: usize, mean: f64, rng: &mut ChaCha8Rng) -> Mat<f64> {
    let signal = normal(rows, 3, rng) * normal(3, columns, rng);
    let depths = normal(rows, 1, rng);
    let abundances = normal(columns, 1, rng);
    let overdispersion = Gamma::new(4.0, 0.25).unwrap();
    Mat::from_fn(rows, columns, |i, j| {
        let log_rate = 0.3 * signal[(i, j)] + 0.6 * depths[(i, 0)] + 0.8 * abundances[(j, 0)];
        count(mean * log_rate.exp() * rng.sample(overdispersion), rng)
    })
}

#[test]
fn wide_counts_are_biwhitened_alike_in_dense_and_sparse_form() {
    let values = counts_with_depth(400, 600, 0.5, &mut ChaCha8Rng::seed_from_u64(4));
    let cells = (0..400).flat_map(|i| (0..600).map(move |j| (i, j)));
    let nonzero = cells.filter(|&cell| values[cell] != 0.0);
    let listed = nonzero.map(|(i, j)| (i as u32, j as u32, values[(i, j)])).collect();
    let table = Sparse::from_cells((400, 600), listed, Absent::Zero).unwrap();
    let [dense, sparse] = [Data::new(values.as_ref()), Data::from_sparse(&table)]
        .map(|data| dimensionality(&Poisson::default(), &data.unwrap()));
    assert_eq!(dense.parallel_analysis().association(), Association::Biwhitened);
    assert_eq!([dense.major_factors(), sparse.major_factors()], [3, 3]);
    let first = |found: &Dimensionality| found.parallel_analysis().eigenvalues()[0];
    assert!((first(&dense) / first(&sparse) - 1.0).abs() < 0.02);
}

#[test]
fn depth_is_no_factor_for_a_fit_with_offsets() {
    let values = counts_with_depth(600, 40, 3.0, &mut ChaCha8Rng::seed_from_u64(5));
    let data = Data::new(values.as_ref()).unwrap();
    let found = [Offset::None, Offset::RowTotals]
        .map(|offset| dimensionality(&Poisson::default().offset(offset), &data).major_factors());
    assert_eq!(found, [4, 3]);
}
