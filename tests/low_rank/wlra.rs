use latentkit::faer::{Mat, mat};
use latentkit::{
    Context, ErrorKind, Fit, Input, Pca, Place, Remedy, Stop, Warning, WarningKind, Wlra,
    WlraSolver,
};

use crate::common::{assert_close, case, expected};
use crate::{Draws, angle, assert_near, cosine, data, error, objective, warning};

const SOLVERS: [WlraSolver; 3] = [WlraSolver::Descent, WlraSolver::Alternating, WlraSolver::Em];

fn uncentred() -> Wlra {
    Wlra::default().ridge(0.0).intercept(false)
}

fn noisy(seed: u64) -> Mat<f64> {
    Draws::new(seed).rows(120, &cosine(9, 2), 4.0, |draws, x| 5.0 + x + 0.5 * draws.normal())
}

#[test]
fn unit_weights_reduce_to_pca_even_from_a_random_start() {
    let y = noisy(1);
    let ones = Mat::ones(120, 9);
    let weighted = data(&y).with_weights(ones.as_ref()).unwrap();
    for (intercept, solver) in [true, false].into_iter().flat_map(|i| SOLVERS.map(|s| (i, s))) {
        let pca = Pca::default().intercept(intercept).whiten(true).fit(&data(&y), 2).unwrap();
        let wlra = Wlra::default().intercept(intercept).solver(solver).starts(1).random_start(true);
        let fit = wlra.fit(&weighted, 2).unwrap();
        assert_near(objective(&fit) / objective(&pca), 1.0, 1e-10);
        assert_close(fit.loadings().unwrap(), pca.loadings().unwrap(), 1e-4);
        assert_close(
            fit.transform(&weighted).unwrap().as_ref(),
            pca.transform(&data(&y)).unwrap().as_ref(),
            1e-4,
        );
        let explained = |fit: &dyn Fit| fit.report().statistics["variance_explained"];
        assert_near(explained(&fit), explained(&pca), 1e-10);
    }
}

#[test]
fn the_three_solvers_agree_with_and_without_a_ridge() {
    let y = noisy(2);
    let weights = Draws::new(3).weights((120, 9));
    let weighted = data(&y).with_weights(weights.as_ref()).unwrap();
    for ridge in [0.0, 8.0] {
        let wlra = Wlra::default().ridge(ridge).starts(1).max_iterations(50_000);
        let fits = SOLVERS.map(|solver| wlra.clone().solver(solver).fit(&weighted, 2).unwrap());
        for fit in &fits {
            assert_eq!(fit.report().stop, Stop::Converged);
            assert_near(objective(fit) / objective(&fits[0]), 1.0, 1e-10);
            assert!(error(fit, fits[0].basis().unwrap()) < 1e-5);
        }
    }
}

#[test]
fn a_ridge_takes_half_of_itself_from_each_singular_value() {
    let y = noisy(4);
    let values = y.singular_values().unwrap();
    let fit = uncentred().ridge(10.0).fit(&data(&y), 2).unwrap();
    let shrunk = fit
        .reconstruct(&data(&y), &Context::default())
        .unwrap()
        .into_matrix()
        .singular_values()
        .unwrap();
    (0..2).for_each(|a| assert_near(shrunk[a], values[a] - 5.0, 1e-4));

    let heavy = uncentred().ridge(2.5 * values[1]).fit(&data(&y), 2).unwrap();
    let is_about_rank = |w: &Warning| {
        w.kind() == WarningKind::NotIdentified && w.to_string().contains("1 of the 2")
    };
    assert!(heavy.report().warnings.iter().any(is_about_rank));
}

#[test]
fn both_minima_of_the_two_by_two_example_are_found() {
    let y = mat![[1.0, 1.1], [1.0, -1.0]];
    let minima = |alpha: f64, solver| {
        let weights = mat![[1.0 + alpha, 1.0], [1.0, 1.0 + alpha]];
        let weighted = data(&y).with_weights(weights.as_ref()).unwrap();
        let wlra = uncentred().solver(solver).starts(1).random_start(true);
        let fit = |seed| wlra.fit_with(&weighted, 1, &Context::default().with_seed(seed)).unwrap();
        let found =
            (0..16).map(fit).map(|fit| format!("{:.6} at {:.1}", objective(&fit), angle(&fit)));
        found.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    for solver in SOLVERS {
        assert_eq!(minima(0.0, solver), ["1.960000 at 68.2"]);
        assert_eq!(minima(1.0, solver), ["2.269132 at 64.2", "2.608563 at 154.0"]);
    }

    let weights = mat![[2.0, 1.0], [1.0, 2.0]];
    let best =
        uncentred().starts(20).fit(&data(&y).with_weights(weights.as_ref()).unwrap(), 1).unwrap();
    assert_near(angle(&best), 64.247, 1e-3);
    assert!((2..20).contains(&best.report().starts_agreeing));
}

#[test]
fn solutions_are_nested_in_the_rank_only_without_weights() {
    let y = Draws::new(7).rows(30, &cosine(6, 2), 1.0, |draws, x| x + draws.normal());
    let distance_from_plane = |weights: Mat<f64>| {
        let weighted = data(&y).with_weights(weights.as_ref()).unwrap();
        let [line, plane] = [1, 2].map(|k| uncentred().starts(10).fit(&weighted, k).unwrap());
        assert!(line.report().stop.is_ok() && plane.report().stop.is_ok());
        let line = line.basis().unwrap();
        let plane = plane.basis().unwrap();
        (line - plane * (plane.transpose() * line)).norm_l2()
    };
    assert!(distance_from_plane(Mat::ones(30, 6)) < 1e-4);
    assert!(distance_from_plane(Draws::new(8).weights((30, 6))) > 0.02);
}

#[test]
fn no_solver_raises_its_objective() {
    let y = noisy(5);
    let weights = Draws::new(6).weights((120, 9));
    let weighted = data(&y).with_weights(weights.as_ref()).unwrap();
    for solver in SOLVERS {
        let wlra = Wlra::default().ridge(0.0).solver(solver).starts(1).random_start(true);
        let after =
            |steps| objective(&wlra.clone().max_iterations(steps).fit(&weighted, 2).unwrap());
        let path: Vec<f64> = (1..12).map(after).collect();
        assert!(
            path.is_sorted_by(|a, b| *b <= a * (1.0 + 1e-12)) && path[10] < path[0],
            "{solver:?}: {path:?}"
        );
    }
}

#[test]
fn product_weights_over_nine_orders_of_magnitude_reduce_to_an_svd() {
    let y = case("wlra_data");
    let weights = case("wlra_weights");
    let weighted = data(&y).with_weights(weights.as_ref()).unwrap();
    for wlra in [uncentred(), uncentred().random_start(true)] {
        let fit = wlra.fit(&weighted, 2).unwrap();
        assert_near(objective(&fit) / expected("wlra_separable", "loss")[(0, 0)], 1.0, 1e-9);
        assert_close(
            fit.reconstruct(&weighted, &Context::default()).unwrap().into_matrix().as_ref(),
            expected("wlra_separable", "fitted").as_ref(),
            1e-3,
        );
    }
}

#[test]
fn missing_cells_are_completed_whether_or_not_they_are_also_masked() {
    let y = case("wlra_holes");
    let mask = case("wlra_holes_weights");
    for (name, rows) in
        [("wlra_holes", data(&y)), ("wlra_masked", data(&y).with_weights(mask.as_ref()).unwrap())]
    {
        let fit = uncentred().fit(&rows, 1).unwrap();
        assert!(fit.report().stop.is_ok() && fit.report().warnings.is_empty());
        assert_close(
            fit.reconstruct(&rows, &Context::default()).unwrap().into_matrix().as_ref(),
            expected(name, "fitted").as_ref(),
            1e-6,
        );
    }
}

#[test]
fn an_empty_row_is_named_and_left_blank_in_its_place() {
    let y = case("wlra_empty_row");
    let fit = uncentred().fit(&data(&y), 1).unwrap();
    assert_eq!(
        warning(&fit, WarningKind::UnscoredRows).place(),
        &Place::Rows(Input::Values, vec![3])
    );
    assert_close(
        fit.reconstruct(&data(&y), &Context::default()).unwrap().into_matrix().as_ref(),
        expected("wlra_empty_row", "fitted").as_ref(),
        1e-6,
    );
}

#[test]
fn a_negative_weight_and_a_weightless_column_are_refused_by_place() {
    let y = case("wlra_data");
    let negative = case("wlra_negative_weights");
    let refusal = data(&y).with_weights(negative.as_ref()).unwrap_err();
    assert_eq!(refusal.place(), &Place::Cells(Input::Weights, vec![(2, 1)]));

    let weights = Mat::from_fn(12, 5, |_, j| f64::from(j != 3));
    let refusal =
        uncentred().fit(&data(&y).with_weights(weights.as_ref()).unwrap(), 2).unwrap_err();
    assert_eq!(
        (refusal.kind(), refusal.place()),
        (ErrorKind::Data, &Place::Columns(Input::Values, vec![3]))
    );
}

#[test]
fn columns_that_share_no_row_are_named() {
    let y = case("wlra_disconnected");
    let fit = uncentred().starts(1).fit(&data(&y), 1).unwrap();
    assert_eq!(
        warning(&fit, WarningKind::NotIdentified).place(),
        &Place::Columns(Input::Values, vec![3, 4])
    );
}

#[test]
fn a_loss_without_a_minimum_is_never_converged() {
    let y = case("wlra_no_minimum");
    let fit = uncentred().fit(&data(&y), 1).unwrap();
    assert_eq!(fit.report().stop, Stop::Diverging);
    assert_eq!(
        warning(&fit, WarningKind::NoFiniteOptimum).place(),
        &Place::Cells(Input::Values, vec![(0, 0)])
    );
    for (solver, starts) in SOLVERS.into_iter().flat_map(|solver| [(solver, 1), (solver, 8)]) {
        let fit = uncentred().solver(solver).starts(starts).fit(&data(&y), 1).unwrap();
        assert!(!fit.report().stop.is_ok(), "{solver:?} from {starts} start(s)");
    }
}

#[test]
fn a_cell_imputed_far_outside_the_data_is_named() {
    // The last row is observed only where the loading is small.
    let mut y = Mat::from_fn(21, 3, |i, j| (1.0 + i as f64 / 20.0) * [1.0, 1.0, 0.02][j]);
    y.row_mut(20).copy_from(latentkit::faer::row![f64::NAN, f64::NAN, 1.0]);
    let fit = uncentred().fit(&data(&y), 1).unwrap();
    assert_eq!(fit.report().stop, Stop::Converged);
    assert_eq!(
        warning(&fit, WarningKind::OutlyingCells).place(),
        &Place::Cells(Input::Values, vec![(20, 0), (20, 1)])
    );
}

#[test]
fn contradictory_settings_are_refused_with_a_remedy() {
    let y = noisy(1);
    let cases = [
        (
            Wlra::default().row_intercepts(true).solver(WlraSolver::Em),
            "solver",
            Remedy::set("solver", "descent"),
        ),
        (
            Wlra::default().intercept_ridge(1.0),
            "intercept_ridge",
            Remedy::set("row_intercepts", true),
        ),
    ];
    for (wlra, setting, remedy) in cases {
        let refusal = wlra.fit(&data(&y), 2).unwrap_err();
        assert_eq!(refusal.place(), &Place::Setting(setting.to_owned()));
        assert_eq!(refusal.remedies(), [remedy]);
    }
}
