//! Varimax and oblimin.

use latentkit::Rotation;
use latentkit::faer::{Mat, MatRef, mat};

use crate::common::assert_close;
use crate::support::{Desk, Simulated, csv};

fn turned(loadings: MatRef<'_, f64>, angle: f64) -> Mat<f64> {
    loadings * mat![[angle.cos(), -angle.sin()], [angle.sin(), angle.cos()]]
}

#[test]
fn varimax_matches_a_search_over_all_angles() {
    let loadings = Simulated::easy().loadings;
    let spread = |loadings: MatRef<'_, f64>| {
        let squares =
            Mat::from_fn(8, 2, |j, a| loadings[(j, a)].powi(2) / loadings.row(j).squared_norm_l2());
        squares
            .col_iter()
            .map(|column| column.squared_norm_l2() / 8.0 - (column.sum() / 8.0).powi(2))
            .sum::<f64>()
    };
    let searched =
        (0..16_000).map(|step| spread(turned(loadings.as_ref(), f64::from(step) * 1e-4).as_ref()));
    let found = spread(Rotation::Varimax.apply(loadings.as_ref()).unwrap().loadings());
    assert!((0.0..1e-7).contains(&(found + 1e-12 - searched.fold(0.0, f64::max))));
}

#[test]
fn oblimin_recovers_correlated_clusters_at_any_scale() {
    let pattern = mat![[0.9, 0.0], [0.8, 0.0], [0.7, 0.0], [0.0, 0.6], [0.0, 0.5], [0.0, -0.4]];
    let uncorrelated = turned((&pattern * mat![[1.0, 0.0], [0.6, 0.8]]).as_ref(), 0.9);
    for scale in [1.0, 1e-40, 1e40] {
        let rotated = Rotation::Oblimin.apply((scale * &uncorrelated).as_ref()).unwrap();
        assert!(rotated.converged());
        assert_close((rotated.loadings() / scale).as_ref(), pattern.as_ref(), 1e-5);
        assert_close(rotated.correlations().as_ref(), mat![[1.0, 0.6], [0.6, 1.0]].as_ref(), 1e-5);
    }
}

#[test]
fn rotated_scores_and_loadings_give_the_same_fitted_values() {
    let desk = Desk::new().with("a.csv", csv(Simulated::easy().values.as_ref()));
    for (estimator, rotation) in
        [("pca", "varimax"), ("variance-ignoring", "oblimin"), ("wlra", "oblimin")]
    {
        desk.fit(&format!("{estimator} a.csv --rank 2 --set intercept=false --rotate {rotation} --fitted --out {estimator}"));
        let numbers = |name: &str| desk.numbers(&format!("{estimator}/{name}.csv"));
        assert_close(
            (numbers("scores") * numbers("loadings").transpose()).as_ref(),
            numbers("fitted").as_ref(),
            1e-9,
        );
        assert!((numbers("loadings") - numbers("unrotated_loadings")).norm_max() > 0.01);
        assert_eq!(
            desk.run(&format!("transform {estimator} a.csv")).out,
            desk.text(&format!("{estimator}/scores.csv"))
        );
    }
    let scores = desk.numbers("pca/scores.csv");
    assert_close(
        (scores.transpose() * &scores / 200.0).as_ref(),
        Mat::identity(2, 2).as_ref(),
        1e-9,
    );
}

#[test]
fn under_a_ridge_the_factor_correlations_are_those_of_the_scores() {
    let desk = Desk::new().with("a.csv", csv(Simulated::easy().values.as_ref()));
    desk.fit("wlra a.csv --rank 2 --set ridge=1 --rotate oblimin --out fit");
    let scores = desk.numbers("fit/scores.csv");
    let stated = desk.numbers("fit/factor_correlations.csv");
    assert_close((scores.transpose() * &scores / 200.0).as_ref(), stated.as_ref(), 1e-3);
}
