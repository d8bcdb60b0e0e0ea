//! `variance-ignoring` and `pca`. Reference values are from psych 2.6.1 and lavaan where they are named.

use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Context, Data, ErrorKind, Fit, Gaps, Pca, Rotation, Stop, VarianceIgnoring,
    VarianceIgnoringFit, mcc, subspace_error,
};
use latentkit_estimators::standard_deviations;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::common::desk::Desk;
use crate::common::{assert_close, case, row};

fn data(values: &Mat<f64>) -> Data<'_> {
    Data::new(values.as_ref()).unwrap()
}

fn fit(values: &Mat<f64>, rank: usize) -> VarianceIgnoringFit {
    VarianceIgnoring::default().fit(&data(values), rank).unwrap()
}

/// Standardised columns that each load on one of `rank` independent factors.
struct Simulated {
    values: Mat<f64>,
    factors: Mat<f64>,
    loadings: Mat<f64>,
}

impl Simulated {
    fn new(rows: usize, columns: usize, rank: usize, seed: u64) -> Self {
        let mut rng = Context::default().rng(seed);
        let sizes: Vec<f64> = (0..columns).map(|_| rng.random_range(0.55..0.85)).collect();
        let factors = Mat::from_fn(rows, rank, |_, _| rng.sample::<f64, _>(StandardNormal));
        let values = Mat::from_fn(rows, columns, |i, j| {
            let noise: f64 = rng.sample(StandardNormal);
            sizes[j] * factors[(i, j % rank)] + (1.0 - sizes[j].powi(2)).sqrt() * noise
        });
        let loadings = Mat::from_fn(columns, rank, |j, a| f64::from(j % rank == a) * sizes[j]);
        Self { values, factors, loadings }
    }
}

/// `values` with this `fraction` of the cells missing at random.
fn with_missing(values: &Mat<f64>, fraction: f64, seed: u64) -> Mat<f64> {
    let mut rng = Context::default().with_seed(1).rng(seed);
    let cell = |i, j| if rng.random_bool(fraction) { f64::NAN } else { values[(i, j)] };
    Mat::from_fn(values.nrows(), values.ncols(), cell)
}

fn common_part(loadings: MatRef<'_, f64>) -> Mat<f64> {
    loadings * loadings.transpose()
}

#[test]
fn mixed_units_give_the_fit_of_the_correlations_scaled_back() {
    let desk = Desk::new().with_cases(&["defaults/vi-units"]);
    desk.fit("variance-ignoring vi-units.csv --rank 3 --out raw").unwarned();
    desk.fit("variance-ignoring vi-units.csv --rank 3 --standardize --out scaled");
    let deviations = standard_deviations(&data(&case("defaults/vi-units"))).unwrap();
    let loadings = desk.numbers("raw/loadings.csv");
    let standardised = Mat::from_fn(9, 3, |j, a| loadings[(j, a)] / deviations[j]);
    for name in ["scaled/loadings.csv", "raw/standardized_loadings.csv"] {
        assert_close(standardised.as_ref(), desk.numbers(name).as_ref(), 1e-6);
    }
    let noise = desk.numbers("raw/noise_variances.csv");
    let smallest = (0..9).map(|j| noise[(j, 0)] / deviations[j].powi(2)).fold(1.0, f64::min);
    assert!((smallest - 0.41).abs() < 0.005, "{smallest}");
}

#[test]
fn units_change_no_score_whether_rotated_or_not() {
    for seed in 0..4 {
        let values =
            with_missing(&Simulated::new(200, 9, 3, seed).values, 0.05 * seed as f64, seed);
        let rescaled =
            Mat::from_fn(200, 9, |i, j| (values[(i, j)] + 3.0) * 30.0_f64.powi(j as i32 - 4));
        let scores = |values: &Mat<f64>| {
            let fit = fit(values, 3);
            let plain = fit.transform(&data(values)).unwrap();
            let rotated = [Rotation::Varimax, Rotation::Oblimin].map(|rotation| {
                let rotated = rotation.apply_to_fit(
                    &VarianceIgnoring::default(),
                    &fit,
                    &data(values),
                    &Context::default(),
                );
                rotated.unwrap().scores(plain.as_ref()).unwrap()
            });
            [plain].into_iter().chain(rotated)
        };
        for (before, after) in scores(&values).zip(scores(&rescaled)) {
            assert_close(after.as_ref(), before.as_ref(), 1e-4);
        }
    }
}

#[test]
fn oblimin_gives_the_factor_correlations_of_psych() {
    let desk = Desk::new().with_cases(&["defaults/oblimin-units"]);
    desk.fit("variance-ignoring oblimin-units.csv --rank 3 --rotate oblimin --out fit").unwarned();
    let found = desk.numbers("fit/factor_correlations.csv");
    let mut pairs = [found[(0, 1)], found[(0, 2)], found[(1, 2)]];
    pairs.sort_by(f64::total_cmp);
    assert_close(row(&pairs), row(&[0.35, 0.40, 0.48]), 0.005);
}

#[test]
fn a_heywood_case_ends_on_the_bound_with_its_column_named() {
    let desk = Desk::new().with_cases(&["defaults/heywood"]);
    desk.fit("variance-ignoring heywood.csv --rank 2 --out fit").warned(&["`x6`", "bound of 0"]);
    let noise = desk.numbers("fit/noise_variances.csv");
    assert!(noise[(5, 0)] == 0.0 && (0..5).all(|j| noise[(j, 0)] > 0.5));
    let communality = desk.numbers("fit/standardized_loadings.csv").row(5).squared_norm_l2();
    assert!((communality - 1.0).abs() < 1e-9);
}

/// With R the off-diagonal residuals, a minimum has (RL)ⱼ = μⱼ lⱼ, where μⱼ ≥ 0 is 0 off the bound.
#[test]
fn too_many_factors_end_at_a_constrained_minimum() {
    let mut on_bound = 0;
    for seed in 0..12 {
        let values = Simulated::new(60, 9, 2, seed).values;
        let fit = fit(&values, 4);
        assert_eq!(fit.report().stop, Stop::Converged, "{seed}");
        let loadings = fit.standardized_loadings();
        let correlation = |i: usize, j: usize| {
            mcc(values.subcols(i, 1), values.subcols(j, 1)).unwrap().pairs[0].2
        };
        let common = common_part(loadings.as_ref());
        let residuals =
            Mat::from_fn(
                9,
                9,
                |i, j| if i == j { 0.0 } else { correlation(i, j) - common[(i, j)] },
            );
        let descent = residuals * &loadings;
        for j in 0..9 {
            let is_on_bound = fit.noise_variances()[j] == 0.0;
            let multiplier =
                f64::from(is_on_bound) * (descent.row(j) * loadings.row(j).transpose());
            assert!(common[(j, j)] < 1.0 + 1e-9 && multiplier > -1e-9);
            assert!((descent.row(j) - multiplier * loadings.row(j)).norm_max() < 1e-6, "{seed}");
            on_bound += usize::from(is_on_bound);
        }
        assert!(fit.log_likelihood(&data(&values), &Context::default()).unwrap().is_finite());
    }
    assert!(on_bound > 5);
}

#[test]
fn scores_weigh_each_column_by_its_noise() {
    let values = case("defaults/vi-scores");
    let scores = fit(&values, 1).transform(&data(&values)).unwrap();
    let truth = case("defaults/vi-scores.truth");
    assert!(mcc(truth.as_ref(), scores.as_ref()).unwrap().mcc.powi(2) > 0.96);
}

#[test]
fn any_row_with_a_cell_gets_the_gaussian_conditional_mean_as_its_score() {
    let values = case("defaults/vi-gap-scores");
    let fit = fit(&values, 3);
    let scores = fit.transform(&data(&values)).unwrap();
    assert!(scores.is_all_finite() && scores.norm_max() < 3.1);
    assert_eq!(fit.report().warnings, []);

    let loadings = fit.loadings().unwrap();
    let one_cell = Mat::from_fn(1, 9, |_, j| if j == 4 { 2.0 } else { f64::NAN });
    let variance = loadings.row(4).squared_norm_l2() + fit.noise_variances()[4];
    let wanted = loadings.subrows(4, 1) * ((2.0 - fit.intercepts()[4]) / variance);
    assert_close(fit.transform(&data(&one_cell)).unwrap().as_ref(), wanted.as_ref(), 1e-12);
}

/// The second three columns are observed only in rows that did well on the first three. The truth is 0.8.
#[test]
fn cells_missing_at_random_do_not_bias_the_loadings() {
    let values = case("defaults/vi-mar");
    let pca = Pca::default().fit(&data(&values), 1).unwrap();
    for (found, limit) in [(&fit(&values, 1) as &dyn Fit, 0.9), (&pca, 0.95)] {
        let loadings = found.loadings().unwrap();
        assert!(loadings.col(0).iter().all(|l| (0.74..limit).contains(l)), "{loadings:?}");
    }
    let pairwise = VarianceIgnoring::default().gaps(Gaps::Pairwise).fit(&data(&values), 1).unwrap();
    assert!(pairwise.loadings().unwrap().col(0).iter().any(|&loading| loading < 0.6));
}

#[test]
fn a_table_too_large_for_em_gets_pairwise_covariances_and_says_so() {
    let values = with_missing(&Simulated::new(200, 400, 2, 0).values, 0.5, 0);
    let chosen = Pca::default().fit(&data(&values), 2).unwrap();
    assert!(chosen.report().guesses[0].to_string().starts_with("pairwise"));
    let given = Pca::default().gaps(Gaps::Pairwise).fit(&data(&values), 2).unwrap();
    assert_eq!(given.loadings(), chosen.loadings());
    assert_eq!(given.report().guesses, []);
}

#[test]
fn pca_fills_missing_cells_better_than_column_means_at_any_rank() {
    let complete = Simulated::new(300, 12, 2, 5).values;
    let values = with_missing(&complete, 0.4, 5);
    for (rank, limit) in [(2, 0.85), (6, 0.9), (12, 0.92)] {
        let fit = Pca::default().fit(&data(&values), rank).unwrap();
        let fitted = fit.reconstruct(&data(&values), &Context::default()).unwrap().into_matrix();
        let error = |fill: &dyn Fn(usize, usize) -> f64| {
            let cell =
                |i, j| f64::from(f64::is_nan(values[(i, j)])) * (fill(i, j) - complete[(i, j)]);
            Mat::from_fn(300, 12, cell).norm_l2()
        };
        let ratio = error(&|i, j| fitted[(i, j)]) / error(&|_, j| fit.intercepts()[j]);
        assert!(ratio < limit, "rank {rank}: {ratio}");
    }
}

#[test]
fn one_missing_cell_hardly_moves_pca() {
    let complete = Simulated::new(500, 8, 2, 6).values;
    let mut values = complete.clone();
    values[(3, 2)] = f64::NAN;
    let [without_missing, with_one_missing] =
        [&complete, &values].map(|y| Pca::default().fit(&data(y), 2).unwrap());
    assert_close(row(with_one_missing.variances()), row(without_missing.variances()), 0.01);
    assert!(
        (with_one_missing.report().objective.unwrap()
            / without_missing.report().objective.unwrap()
            - 1.0)
            .abs()
            < 0.01
    );
    assert!(
        subspace_error(with_one_missing.basis().unwrap(), without_missing.basis().unwrap())
            .unwrap()
            < 0.01
    );
}

#[test]
fn columns_never_observed_together_are_left_out_of_the_factor_fit_and_refused_by_pca() {
    let Simulated { values, loadings, .. } = Simulated::new(2000, 6, 1, 7);
    let values = Mat::from_fn(2000, 6, |i, j| if j == i % 2 { f64::NAN } else { values[(i, j)] });
    let found = fit(&values, 1);
    assert_eq!(found.report().stop, Stop::Converged);
    assert_close(found.loadings().unwrap(), loadings.as_ref(), 0.07);
    let refusal = Pca::default().fit(&data(&values), 1).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::MissingCells);
}

#[test]
fn polychoric_loadings_are_those_of_the_responses_in_any_coding() {
    let Simulated { values, factors, loadings } = Simulated::new(3000, 8, 1, 8);
    let category = |i: usize, j: usize| {
        let cuts = [0.2 * j as f64 - 0.9, 1.2];
        cuts[..1 + j % 2].iter().filter(|&&cut| values[(i, j)] > cut).count()
    };
    let ratings = with_missing(&Mat::from_fn(3000, 8, |i, j| category(i, j) as f64), 0.05, 8);
    let recoded = Mat::from_fn(3000, 8, |i, j| 10.0_f64.powf(ratings[(i, j)]));
    let polychoric = VarianceIgnoring::default().polychoric(true);
    let [found, other] = [&ratings, &recoded].map(|y| polychoric.fit(&data(y), 1).unwrap());
    assert_close(found.loadings().unwrap(), loadings.as_ref(), 0.06);
    let scores = found.transform(&data(&ratings)).unwrap();
    assert_close(other.transform(&data(&recoded)).unwrap().as_ref(), scores.as_ref(), 1e-12);

    // A conditional mean predicts its factor with slope 1, and the fitted values have the items' means.
    let slope = (scores.transpose() * &factors)[(0, 0)] / scores.squared_norm_l2();
    assert!((slope - 1.0).abs() < 0.05, "{slope}");
    let fitted = found.reconstruct(&data(&ratings), &Context::default()).unwrap().into_matrix();
    for j in 0..8 {
        let mean = (0..3000).map(|i| category(i, j) as f64).sum::<f64>() / 3000.0;
        assert!((fitted.col(j).sum() / 3000.0 - mean).abs() < 0.02, "{j}");
    }
    let pearson = fit(&ratings, 1).standardized_loadings();
    assert!((pearson - loadings).norm_max() > 0.1);
}

#[test]
fn a_wide_table_has_the_fit_of_its_covariance_matrix() {
    let values = Simulated::new(40, 300, 2, 9).values;
    for (rank, correlation) in [(2, true), (4, true), (2, false)] {
        let settings = VarianceIgnoring::default().correlation(correlation);
        let wide = settings.fit(&data(&values), rank).unwrap();
        let general = settings.starts(2).fit(&data(&values), rank).unwrap();
        assert_eq!((wide.report().stop, wide.report().starts), (Stop::Converged, 1));
        assert_close(wide.loadings().unwrap(), general.loadings().unwrap(), 1e-5);
        let ratio = wide.report().objective.unwrap() / general.report().objective.unwrap();
        assert!((ratio - 1.0).abs() < 1e-10);
    }
}

#[test]
fn clean_data_is_neither_refused_nor_warned_of() {
    let mut warned = 0;
    for seed in 0..200 {
        let rank = 1 + seed as usize % 3;
        let values = Simulated::new(250, 5 * rank + 1, rank, seed).values;
        let values = with_missing(&values, 0.05 * (seed % 2) as f64, seed);
        let pca = Pca::default().fit(&data(&values), rank).unwrap();
        warned += pca.report().warnings.len() + fit(&values, rank).report().warnings.len();
    }
    assert!(warned < 4, "{warned}");
}
