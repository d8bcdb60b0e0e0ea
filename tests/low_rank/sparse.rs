//! A sparse table gives what the same table gives written out.

use latentkit::faer::sparse::{SparseRowMat, Triplet};
use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Absent, Bootstrap, Catalogue, Context, CrossValidation, Data, Estimator, Fit, Pca, Ridge,
    Settings, Sparse, Stop, WarningKind, Wlra, subspace_error,
};
use proptest::prelude::*;
use rand::RngExt;

use crate::Draws;
use crate::common::{assert_close, seeded};

/// `values` as a list, backwards and with a few absent cells listed all the same.
pub(crate) fn listed(values: MatRef<'_, f64>, absent: Absent) -> Sparse<'static> {
    let (n, d) = values.shape();
    let is_absent = |y: f64| y.to_bits() == absent.value().to_bits();
    let cells = (0..n * d).rev().map(|at| (at, values[(at / d, at % d)]));
    let cells = cells.filter(|&(at, y)| !is_absent(y) || at % 17 == 0);
    let cells = cells.map(|(at, y)| ((at / d) as u32, (at % d) as u32, y)).collect();
    Sparse::from_cells((n, d), cells, absent).unwrap()
}

/// Counts of rank 2 about this log `mean`, with this fraction `missing`.
fn counts(seed: u64, (n, d): (usize, usize), mean: f64, missing: f64) -> Mat<f64> {
    let mut draws = Draws::new(seed);
    let [u, v] = [n, d].map(|rows| Mat::from_fn(rows, 2, |_, _| 0.7 * draws.normal()));
    let x = u * v.transpose();
    Mat::from_fn(n, d, |i, j| {
        let count = draws.0.sample(rand_distr::Poisson::new((mean + x[(i, j)]).exp()).unwrap());
        if i != j && draws.chance(missing) { f64::NAN } else { count + f64::from(i % d == j) }
    })
}

fn estimator(line: &str) -> std::sync::Arc<dyn Estimator> {
    let mut words = line.split(' ');
    let name = words.next().unwrap();
    let pairs = words.map(|pair| pair.split_once('=').unwrap());
    let settings = pairs.fold(Settings::default(), |all, (key, text)| all.with(key, text));
    Catalogue::default().build(name, &settings).unwrap()
}

#[track_caller]
fn assert_same_fit(line: &str, values: MatRef<'_, f64>, absent: Absent) {
    let table = listed(values, absent);
    let forms = [Data::new(values).unwrap(), Data::from_sparse(&table).unwrap()];
    let [dense, sparse] = forms.each_ref().map(|data| estimator(line).fit(data, 2).unwrap());
    let wanted = dense.report();
    let found = sparse.report();
    assert!(found.stop.is_ok(), "{line}: {found:?}");
    let difference = found.objective.unwrap() / wanted.objective.unwrap() - 1.0;
    assert!(difference.abs() < 1e-8, "{line}: {difference:e}");
    for (name, value) in &wanted.statistics {
        assert!((found.statistics[name] / value - 1.0).abs() < 1e-4, "{line}: {name}");
    }
    let agree = |found: Mat<f64>, wanted: Mat<f64>, share: f64| {
        assert_close(found.as_ref(), wanted.as_ref(), share * wanted.norm_max());
    };
    agree(sparse.loadings().unwrap().to_owned(), dense.loadings().unwrap().to_owned(), 1e-3);
    agree(
        sparse.reconstruct(&forms[1], &Context::default()).unwrap().into_matrix(),
        dense.reconstruct(&forms[0], &Context::default()).unwrap().into_matrix(),
        1e-3,
    );
    agree(dense.transform(&forms[1]).unwrap(), dense.transform(&forms[0]).unwrap(), 1e-9);
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn both_forms_of_a_table_give_the_same_fit(seed: u64, n in 40..160_usize, d in 20..160_usize) {
        let complete = counts(seed, (n, d), -0.5, 0.0);
        let incomplete = counts(seed, (n, d), 0.0, 0.3);
        for line in ["pca", "pca intercept=false whiten=true", "wlra", "wlra ridge=3 intercept=false", "poisson starts=2", "poisson starts=2 offset=row-totals ridge=1"] {
            assert_same_fit(line, complete.as_ref(), Absent::Zero);
        }
        for line in ["wlra ridge=4 starts=3", "poisson ridge=2 starts=2", "wlra ridge=auto starts=3 row_intercepts=true intercept_ridge=2"] {
            assert_same_fit(line, incomplete.as_ref(), Absent::Missing);
            assert_same_fit(line, incomplete.as_ref(), Absent::Zero);
        }
    }

    #[test]
    fn a_sparse_fit_follows_the_scale_and_shift_of_its_values(seed: u64, power in -30..30_i32) {
        let values = incomplete_signal(seed);
        let scale = 10.0_f64.powi(power);
        let moved = Mat::from_fn(60, 30, |i, j| scale * (values[(i, j)] + 100.0));
        let [plain, moved] = [&values, &moved].map(|values| listed(values.as_ref(), Absent::Missing));
        let fit = |table: &Sparse<'_>| Wlra::default().fit(&Data::from_sparse(table).unwrap(), 2).unwrap();
        let wanted = Wlra::default().fit(&Data::new(values.as_ref()).unwrap(), 2).unwrap();
        for (found, scale) in [(fit(&plain), 1.0), (fit(&moved), scale)] {
            prop_assert_eq!(found.report().stop, Stop::Converged);
            let loadings = found.loadings().unwrap() / scale;
            assert_close(loadings.as_ref(), wanted.loadings().unwrap(), 1e-4);
        }
    }
}

/// Rank 2 with noise and 40% of its cells missing. Its first row has one cell, and its second none.
fn incomplete_signal(seed: u64) -> Mat<f64> {
    let mut draws = Draws::new(seed);
    let [u, v] = [60, 30].map(|rows| Mat::from_fn(rows, 2, |_, _| draws.normal()));
    let x = u * v.transpose();
    let is_missing =
        |i: usize, j: usize, by_chance: bool| if i < 2 { i + j > 0 } else { by_chance };
    Mat::from_fn(60, 30, |i, j| {
        if is_missing(i, j, draws.chance(0.4)) {
            f64::NAN
        } else {
            x[(i, j)] + 0.3 * draws.normal()
        }
    })
}

#[test]
fn row_intercepts_solve_the_penalised_normal_equations() {
    let values = incomplete_signal(1);
    let weights = Mat::from_fn(60, 30, |i, j| 0.5 + ((i + j) % 3) as f64);
    let data = Data::new(values.as_ref()).unwrap().with_weights(weights.as_ref()).unwrap();
    let ridge = 3.0;
    let shrinkage = 5.0;
    let wlra = Wlra::default().ridge(ridge).row_intercepts(true).intercept_ridge(shrinkage);
    let fit = wlra.fit(&data, 2).unwrap();
    let known = |x: f64| if x.is_nan() { 0.0 } else { x };
    let scores = fit.transform(&data).unwrap();
    let fitted = fit.reconstruct(&data, &Context::default()).unwrap().into_matrix();
    let u = Mat::from_fn(60, 2, |i, a| known(scores[(i, a)]));
    let residuals = Mat::from_fn(60, 30, |i, j| known(values[(i, j)] - fitted[(i, j)]));
    let slopes = Mat::from_fn(60, 30, |i, j| 2.0 * weights[(i, j)] * residuals[(i, j)]);
    let tables = fit.tables(&data, &Context::default()).unwrap();
    let row_intercepts =
        &tables.iter().find(|table| table.name == "row_intercepts").unwrap().values;
    let a = Mat::from_fn(60, 1, |i, _| known(row_intercepts[(i, 0)]));
    let v = fit.loadings().unwrap();
    let grand = fit.intercepts().iter().sum::<f64>() / 30.0;
    let b = Mat::from_fn(30, 1, |j, _| fit.intercepts()[j] - grand);

    let stationarity = [
        (&slopes * v, &u * ridge),
        (slopes.transpose() * &u, v * ridge),
        (&slopes * Mat::<f64>::ones(30, 1), &a * shrinkage),
        (slopes.transpose() * Mat::<f64>::ones(60, 1), &b * shrinkage),
    ];
    stationarity
        .iter()
        .for_each(|(slope, penalty)| assert_close(slope.as_ref(), penalty.as_ref(), 1e-3));
    let loss: f64 = (0..30).map(|j| 0.5 * (slopes.col(j).transpose() * residuals.col(j))).sum();
    let squares =
        |parts: [MatRef<'_, f64>; 2]| parts.iter().map(|part| part.squared_norm_l2()).sum::<f64>();
    let penalty = ridge * squares([u.as_ref(), v]) + shrinkage * squares([a.as_ref(), b.as_ref()]);
    assert!((fit.report().objective.unwrap() / (loss + 0.5 * penalty) - 1.0).abs() < 1e-9);
    assert!(scores.row(0).is_all_finite() && scores.row(1).has_nan());
}

#[test]
fn held_out_cells_choose_a_ridge_near_the_best_for_unseen_cells() {
    let mut draws = Draws::new(3);
    let [u, v] = [400, 150].map(|rows| Mat::from_fn(rows, 3, |_, _| 0.6 * draws.normal()));
    let [a, b] =
        [400, 150].map(|count| (0..count).map(|_| 0.5 * draws.normal()).collect::<Vec<f64>>());
    let truth = u * v.transpose() + Mat::from_fn(400, 150, |i, j| 3.0 + a[i] + b[j]);
    let values = Mat::from_fn(400, 150, |i, j| {
        if draws.chance(0.8) { f64::NAN } else { truth[(i, j)] + draws.normal() }
    });
    let table = listed(values.as_ref(), Absent::Missing);
    let data = Data::from_sparse(&table).unwrap();
    let wlra = Wlra::default().row_intercepts(true).starts(1).tolerance(1e-6);
    let error = |wlra: Wlra| {
        (wlra.fit(&data, 6).unwrap().reconstruct(&data, &Context::default()).unwrap().into_matrix()
            - &truth)
            .norm_l2()
    };
    let errors = [4.0, 12.0, 18.0, 24.0, 48.0]
        .map(|ridge| error(wlra.clone().ridge(ridge).intercept_ridge(8.0)));
    let best = errors.into_iter().fold(f64::INFINITY, f64::min);
    let chosen = error(wlra.ridge(Ridge::HeldOut));
    assert!(chosen < 1.03 * best && errors[0].min(errors[4]) > 1.1 * best, "{chosen} {errors:?}");
}

#[test]
fn pca_finds_repeated_and_graded_eigenvalues() {
    let fit = |shape, cells: Vec<(u32, u32, f64)>, rank| {
        let table = Sparse::from_cells(shape, cells, Absent::Zero).unwrap();
        Pca::default().intercept(false).fit(&Data::from_sparse(&table).unwrap(), rank)
    };
    // Twelve equal values, which one block cannot hold, above a slow slope.
    let length = |i: u32| if i < 12 { 3.0 } else { 2.0 - f64::from(i) / 400.0 };
    let repeated = fit((400, 500), (0..400).map(|i| (i, i, length(i))).collect(), 14).unwrap();
    for (variance, i) in repeated.variances().iter().zip(0..) {
        assert!((400.0 * variance / length(i).powi(2) - 1.0).abs() < 1e-12);
    }
    assert!(repeated.report().statistics["relative_residual"] < 1e-8);

    let graded: Vec<_> = (0..3)
        .flat_map(|a| {
            [1.0, -1.0]
                .map(|sign: f64| (a, 2 * a + u32::from(sign > 0.0), sign * 1e-5_f64.powi(a as i32)))
        })
        .collect();
    let variances = fit((300, 200), graded.clone(), 3).unwrap().variances().to_vec();
    assert!((150.0 * variances[2] / 1e-20 - 1.0).abs() < 1e-6, "{variances:?}");
    assert!(fit((300, 200), graded, 4).unwrap_err().to_string().contains("only 3 direction"));
}

#[test]
fn a_large_table_takes_the_sparse_path_in_either_form_and_on_any_threads() {
    let values = counts(5, (1500, 750), -2.0, 0.0);
    let table = listed(values.as_ref(), Absent::Zero);
    let forms = [(Data::new(values.as_ref()).unwrap(), 1), (Data::from_sparse(&table).unwrap(), 3)];
    for line in ["pca", "poisson offset=none", "wlra row_intercepts=true intercept_ridge=50"] {
        let [dense, sparse] = forms.each_ref().map(|(data, threads)| {
            estimator(line).fit_with(data, 2, &Context::default().with_threads(*threads)).unwrap()
        });
        assert!(subspace_error(dense.basis().unwrap(), sparse.basis().unwrap()).unwrap() < 1e-12);
        assert!(
            sparse.report().stop == Stop::Converged
                && (line == "pca" || sparse.report().guesses.len() == 2)
        );
        let again =
            estimator(line).fit_with(&forms[1].0, 2, &Context::default().with_threads(1)).unwrap();
        assert_eq!(again.save().unwrap(), sparse.save().unwrap());
    }
}

#[test]
fn held_out_losses_and_resamples_are_those_of_the_dense_form() {
    let cases = [
        ("pca", 0.0, Absent::Zero),
        ("poisson starts=1 offset=row-totals", 0.0, Absent::Zero),
        ("wlra ridge=5 starts=1", 0.3, Absent::Missing),
        ("laplace starts=1 ridge=1", 0.3, Absent::Missing),
    ];
    for (line, missing, absent) in cases {
        let values = counts(2, (60, 14), 0.3, missing);
        let table = listed(values.as_ref(), absent);
        let estimator = estimator(line);
        let context = &Context::default();
        let [dense, sparse] = [Data::new(values.as_ref()), Data::from_sparse(&table)].map(|data| {
            let data = &data.unwrap();
            let ranks = CrossValidation::default()
                .through_rank(2)
                .patience(0)
                .ranks(&*estimator, data, context)
                .unwrap();
            let fit = estimator.fit(data, 1).unwrap();
            let bound = Bootstrap::default()
                .replicates(19)
                .run(&*estimator, &*fit, data, context)
                .unwrap()
                .angle_bound();
            ranks
                .candidates()
                .iter()
                .map(|candidate| candidate.loss)
                .chain(bound)
                .collect::<Vec<f64>>()
        });
        assert!(
            dense.len() == 4 && dense.iter().zip(&sparse).all(|(a, b)| (a / b - 1.0).abs() < 1e-3),
            "{line}: {dense:?} {sparse:?}"
        );
    }
}

#[test]
fn empty_rows_and_columns_and_bad_cells_are_met_as_in_dense_data() {
    let mut values = counts(4, (30, 8), 0.0, 0.0);
    values.row_mut(3).fill(0.0);
    values.col_mut(5).fill(0.0);
    let outcome = |line: &str, data: latentkit::Result<Data<'_>>| {
        let fit = data
            .and_then(|data| estimator(line).fit(&data, 2))
            .map_err(|error| error.to_string())?;
        let warnings = fit
            .report()
            .warnings
            .iter()
            .filter(|warning| warning.kind() != WarningKind::LocalMinima);
        Ok::<_, String>((
            fit.report().stop.is_ok(),
            warnings.map(ToString::to_string).collect::<Vec<_>>(),
        ))
    };
    for bad in [2.0, -1.0, 0.5, f64::INFINITY, f64::NAN] {
        values[(7, 2)] = bad;
        let table = listed(values.as_ref(), Absent::Zero);
        for line in ["pca", "wlra ridge=1", "poisson", "poisson offset=row-totals", "fastica"] {
            assert_eq!(
                outcome(line, Data::from_sparse(&table)),
                outcome(line, Data::new(values.as_ref())),
                "{line} {bad}"
            );
        }
    }
    let repeated = Sparse::from_cells((2, 2), vec![(1, 0, 1.0), (1, 0, 2.0)], Absent::Zero);
    assert_eq!(repeated.unwrap_err().to_string(), "row 2, column 1: the cell is listed twice");
}

#[test]
fn faers_matrix_is_borrowed_in_either_meaning() {
    let matrix = SparseRowMat::<u32, f64>::try_new_from_triplets(
        2,
        3,
        &[Triplet::new(1, 2, 5.0), Triplet::new(0, 1, 0.0)],
    )
    .unwrap();
    let [zeros, missing] =
        [Absent::Zero, Absent::Missing].map(|absent| Sparse::new(matrix.as_ref(), absent).unwrap());
    assert_eq!(zeros.stored_values().as_ptr(), matrix.val().as_ptr());
    assert_eq!([zeros.cell(0, 0), missing.cell(0, 1), missing.cell(1, 2)], [0.0, 0.0, 5.0]);
    assert_eq!(Data::from_sparse(&missing).unwrap().missing_cells(), 4);
    assert_eq!(zeros.matrix().to_dense(), zeros.dense());
}
