use latentkit::faer::Mat;
use latentkit::{
    Catalogue, Context, ErrorKind, Fit, Input, Logistic, Offset, Place, Poisson, Remedy, Ridge,
    Settings, Stop, WarningKind,
};

use crate::common::{assert_close, case, expected};
use crate::{Draws, angle, assert_near, cells, cosine, data, error, line, objective, warning};

fn logistic(ridge: f64) -> Logistic {
    Logistic::default().ridge(ridge)
}

fn poisson(ridge: f64) -> Poisson {
    Poisson::default().ridge(ridge)
}

fn binary(seed: u64, n: usize, directions: &Mat<f64>, deviation: f64) -> Mat<f64> {
    Draws::new(seed).rows(n, directions, deviation, |draws, x| {
        f64::from(draws.chance(1.0 / (1.0 + (-x).exp())))
    })
}

#[test]
fn separated_data_has_a_closed_form_under_a_ridge_and_no_optimum_without() {
    let y = case("logit_separated");
    for intercept in [true, false] {
        let fit = logistic(1.0).intercept(intercept).fit(&data(&y), 1).unwrap();
        assert_close(
            fit.natural_parameters(&data(&y)).unwrap().as_ref(),
            expected("logit_ridge", "logit").as_ref(),
            1e-5,
        );

        let fit = logistic(0.0).intercept(intercept).fit(&data(&y), 1).unwrap();
        assert_eq!(fit.report().stop, Stop::Diverging);
        assert_eq!(
            warning(&fit, WarningKind::NoFiniteOptimum).remedies(),
            [Remedy::increase("ridge")]
        );
    }
}

#[test]
fn ordinary_items_have_rows_without_finite_scores() {
    let y = case("irt_base");
    let fit = logistic(0.0).fit(&data(&y), 1).unwrap();
    assert_eq!(fit.report().stop, Stop::Diverging);
    let rows = fit.report().warnings.iter().find_map(|warning| match warning.place() {
        Place::Rows(_, rows) if warning.kind() == WarningKind::NoFiniteOptimum => Some(rows),
        _ => None,
    });
    let scores = fit.transform(&data(&y)).unwrap();
    assert!(rows.unwrap().len() >= 20 && rows.unwrap().iter().all(|&i| scores[(i, 0)].is_nan()));
    assert!(Logistic::default().fit(&data(&y), 1).unwrap().report().warnings.is_empty());
}

#[test]
fn a_constant_column_has_an_infinite_intercept() {
    let y = case("logit_constant_item");
    let zeros = Mat::from_fn(100, 6, |i, j| if j == 2 { 0.0 } else { y[(i, j)] });
    for fit in [Logistic::default().fit(&data(&y), 1), Poisson::default().fit(&data(&zeros), 1)] {
        let fit = fit.unwrap();
        assert_eq!(fit.report().stop, Stop::Diverging);
        assert_eq!(
            warning(&fit, WarningKind::NoFiniteOptimum).place(),
            &Place::Columns(Input::Values, vec![2])
        );
    }
}

#[test]
fn values_outside_the_family_are_refused_by_their_first_cell() {
    let coded = case("logit_coded_1_2");
    let fractional = case("poisson_fractional");
    let negative = Mat::from_fn(9, 4, |i, j| if (i, j) == (5, 2) { -1.0 } else { 1.0 });
    let refusals = [
        (Logistic::default().fit(&data(&coded), 1), (0, 3), "value 2"),
        (Poisson::default().fit(&data(&fractional), 1), (0, 0), "value 0.693"),
        (Poisson::default().fit(&data(&negative), 1), (5, 2), "value -1"),
    ];
    for (result, cell, words) in refusals {
        let refusal = result.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::OutsideDomain);
        assert_eq!(refusal.place(), &Place::Cells(Input::Values, vec![cell]));
        assert!(refusal.to_string().contains(words));
    }
}

#[test]
fn counts_up_to_millions_are_fitted_exactly() {
    let y = case("poisson_large");
    let fit = poisson(0.0).fit(&data(&y), 1).unwrap();
    let means = fit.reconstruct(&data(&y), &Context::default()).unwrap().into_matrix();
    let wanted = expected("poisson_large", "mean");
    cells(y.shape()).for_each(|cell| assert_near(means[cell] / wanted[cell], 1.0, 1e-5));
    assert!(fit.report().stop.is_ok() && fit.report().statistics["deviance"] < 1e-8);
}

#[test]
fn the_fit_is_stationary_in_scores_loadings_and_intercepts() {
    let mut draws = Draws::new(1);
    let counts = draws.rows(150, &cosine(12, 2), 2.0, |draws, x| draws.count((0.5 + x).exp()));
    let binary = binary(2, 150, &cosine(12, 2), 4.0);
    let weights = draws.weights((150, 12));
    for (name, y) in [("logistic", &binary), ("poisson", &counts)] {
        let rows = data(y).with_weights(weights.as_ref()).unwrap();
        let settings = Settings::default().with("ridge", "2").with("tolerance", "1e-13");
        let fit = Catalogue::default().build(name, &settings).unwrap().fit(&rows, 2).unwrap();
        let u = fit.transform(&rows).unwrap();
        let v = fit.loadings().unwrap();
        let means = fit.reconstruct(&rows, &Context::default()).unwrap().into_matrix();
        let slopes = Mat::from_fn(150, 12, |i, j| weights[(i, j)] * (means[(i, j)] - y[(i, j)]));
        assert!((&slopes * v + 2.0 * &u).norm_max() < 1e-6);
        assert!((slopes.transpose() * &u + 2.0 * v).norm_max() < 1e-3);
        assert!(slopes.col_iter().all(|column| column.sum().abs() < 1e-3));
    }
}

#[test]
fn poisson_tends_to_the_wrong_line_with_empty_rows_at_their_supremum() {
    let y = Draws::new(3).rows(400_000, &line(30.0), 1.0, |draws, x| draws.count(x.exp()));
    let fit = poisson(0.0).intercept(false).fit(&data(&y), 1).unwrap();
    assert_eq!(fit.report().stop, Stop::Converged);
    assert_near(angle(&fit), 26.79, 0.4);
    let empty = (0..y.nrows()).filter(|&i| y.row(i).sum() == 0.0).collect();
    assert_eq!(
        warning(&fit, WarningKind::NoFiniteOptimum).place(),
        &Place::Rows(Input::Values, empty)
    );
}

#[test]
fn a_sample_that_prefers_the_degenerate_line_is_diverging() {
    let mut degenerate = 0;
    for seed in 0..20 {
        let y = Draws::new(seed).rows(500, &line(30.0), 1.0, |draws, x| draws.count(x.exp()));
        let fit = poisson(0.0).intercept(false).fit(&data(&y), 1).unwrap();
        let is_on_axis = angle(&fit).to_radians().sin().abs() < 1e-6;
        assert_eq!(fit.report().stop == Stop::Diverging, is_on_axis, "seed {seed}");
        degenerate += usize::from(is_on_axis);
    }
    assert!((1..20).contains(&degenerate));
}

#[test]
fn a_fixed_ridge_fades_and_the_default_does_not() {
    let truth = Mat::from_fn(10, 1, |j, _| 0.5 + j as f64 / 6.0);
    let y = binary(4, 100_000, &truth, 1.0);
    let error_of = |logistic: Logistic| {
        error(&logistic.intercept(false).fit(&data(&y), 1).unwrap(), truth.as_ref())
    };
    assert!(error_of(logistic(1.0)) > 0.6 && error_of(Logistic::default()) < 0.1);
}

#[test]
fn the_automatic_ridge_follows_its_formula_and_held_out_cells_choose_among_its_multiples() {
    let y = binary(5, 400, &cosine(16, 2), 5.0);
    let variance = y.col_iter().map(|y| y.sum() / 400.0).map(|p| p * (1.0 - p)).sum::<f64>() / 16.0;
    let automatic = variance.sqrt() * (20.0 + 4.0) / 4.0;
    assert_near(Logistic::default().fit(&data(&y), 2).unwrap().ridge(), automatic, 1e-12);

    let fit = Logistic::default().ridge(Ridge::HeldOut).fit(&data(&y), 2).unwrap();
    let path = fit.tables(&data(&y), &Context::default()).unwrap().pop().unwrap().values;
    let best = (0..7).min_by(|&a, &b| path[(a, 1)].total_cmp(&path[(b, 1)])).unwrap();
    assert!((1..6).contains(&best), "both ends of the path should predict worse");
    assert_near(fit.ridge(), 4.0 * automatic / 2.0_f64.powi(best as i32), 1e-12);
    assert_eq!(objective(&fit), objective(&logistic(fit.ridge()).fit(&data(&y), 2).unwrap()));
}

#[test]
fn offsets_keep_exposure_out_of_the_subspace() {
    let mut draws = Draws::new(6);
    let truth = cosine(12, 1);
    let signal = draws.rows(300, &truth, 1.0, |_, x| x);
    let offsets: Vec<f64> = (0..300).map(|_| 3.0 + draws.normal()).collect();
    let y = Mat::from_fn(300, 12, |i, j| draws.count((offsets[i] + signal[(i, j)]).exp()));
    let exposed = data(&y).with_offsets(&offsets).unwrap();
    let given = Poisson::default().fit(&exposed, 1).unwrap();
    let totals = Poisson::default().offset(Offset::RowTotals).fit(&data(&y), 1).unwrap();
    assert!(error(&given, truth.as_ref()) < 0.1 && error(&totals, truth.as_ref()) < 0.1);
    assert!(
        error(&Poisson::default().offset(Offset::None).fit(&data(&y), 1).unwrap(), truth.as_ref())
            > 0.9
    );

    for (fit, rows) in [(&given, &exposed), (&totals, &data(&y))] {
        assert_near(
            fit.reconstruct(rows, &Context::default()).unwrap().into_matrix().sum() / y.sum(),
            1.0,
            1e-5,
        );
    }
    assert_eq!(
        given.transform(&data(&y)).unwrap_err().place(),
        &Place::Setting("offset".to_owned())
    );
}

#[test]
fn the_log_likelihood_is_that_of_the_fitted_means() {
    let y = Draws::new(7).rows(60, &cosine(8, 1), 2.0, |draws, x| draws.count((1.0 + x).exp()));
    let fit = Poisson::default().fit(&data(&y), 1).unwrap();
    let means = fit.reconstruct(&data(&y), &Context::default()).unwrap().into_matrix();
    let log_mass =
        |y: f64, mean: f64| (1..=y as u32).map(|c| (mean / f64::from(c)).ln()).sum::<f64>() - mean;
    let total = |mean: &dyn Fn((usize, usize)) -> f64| {
        cells(y.shape()).map(|c| log_mass(y[c], mean(c))).sum::<f64>()
    };
    let fitted = total(&|c| means[c]);
    let null = total(&|c| y.col(c.1).sum() / 60.0);
    let saturated = total(&|c| y[c]);
    let statistics = &fit.report().statistics;
    assert_near(statistics["log_likelihood"], fitted, 1e-3);
    assert_near(statistics["deviance"], 2.0 * (saturated - fitted), 1e-3);
    assert_near(statistics["deviance_explained"], (fitted - null) / (saturated - null), 1e-6);
}

#[test]
fn more_starts_never_give_a_worse_unpenalised_fit() {
    for seed in 0..6 {
        let y =
            Draws::new(seed).rows(40, &cosine(8, 1), 1.5, |draws, x| draws.count((x - 0.5).exp()));
        let [one, many] =
            [1, 6].map(|starts| objective(&poisson(0.0).starts(starts).fit(&data(&y), 1).unwrap()));
        assert!(many <= one * (1.0 + 1e-8), "seed {seed}: {many} against {one}");
    }
}

#[test]
fn one_start_is_enough_only_where_nothing_but_noise_is_left() {
    let counts =
        Draws::new(4).rows(300, &cosine(30, 2), 4.0, |draws, x| draws.count((2.0 + x).exp()));
    let automatic = poisson(1.0).offset(Offset::None);
    let clear = automatic.fit(&data(&counts), 2).unwrap();
    let thorough = automatic.clone().starts(8).fit(&data(&counts), 2).unwrap();
    assert_eq!(clear.report().starts, 1);
    assert!(objective(&clear) <= objective(&thorough) * (1.0 + 1e-6));

    let mut with_outlier = counts.clone();
    with_outlier[(0, 0)] = 1e5;
    for (values, rank) in [(&counts, 1), (&counts, 3), (&with_outlier, 2)] {
        assert_eq!(automatic.fit(&data(values), rank).unwrap().report().starts, 8, "rank {rank}");
    }
}
