//! Mistakes in the data, for which no model is right.

use latentkit::faer::Mat;
use latentkit::{Context, subspace_error};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::common::case;
use crate::common::desk::{Desk, csv};

fn desk_with(name: &str) -> Desk {
    Desk::new().with_cases(&[&format!("defaults/{name}")])
}

#[test]
fn a_clear_code_for_missing_is_refused_until_it_is_declared_or_vouched_for() {
    let desk = desk_with("missing-code");
    for command in ["fit variance-ignoring --rank 2", "fit marginal --rank 2", "rank pca"] {
        desk.run(&format!("{command} missing-code.csv")).refused(&["--missing=-99", "--as-is"]);
    }
    desk.fit("variance-ignoring missing-code.csv --rank 2 --missing=-99 --out blank").unwarned();
    let halves = Mat::from_fn(10, 2, |j, a| f64::from(j / 5 == a));
    let error = subspace_error(desk.numbers("blank/basis.csv").as_ref(), halves.as_ref()).unwrap();
    assert!(error < 0.15, "{error}");
    desk.run("transform blank missing-code.csv").refused(&["--missing=-99"]);

    let kept = desk.fit("pca missing-code.csv --rank 2 --as-is --out kept");
    assert!(!kept.err.contains("--missing"), "{}", kept.err);
    assert_eq!(desk.run("transform kept missing-code.csv").out, desk.text("kept/scores.csv"));
}

#[test]
fn a_code_beside_either_end_of_the_scale_is_named() {
    let ratings = case("defaults/adjacent-code");
    // The code moves to the top, and every other item is reversed.
    let moved = Mat::from_fn(ratings.nrows(), ratings.ncols(), |i, j| match ratings[(i, j)] {
        0.0 => 6.0,
        rating if j % 2 == 0 => 6.0 - rating,
        rating => rating,
    });
    let desk = desk_with("adjacent-code").with("top.csv", csv(moved.as_ref()));
    desk.fit("marginal adjacent-code.csv --rank 1").warned(&["not the lowest", "--missing=0"]);
    desk.fit("pca top.csv --rank 1").warned(&["not the highest", "--missing=6"]);
    desk.fit("marginal adjacent-code.csv --rank 1 --missing=0").unwarned();
    desk_with("shifted").fit("pca shifted.csv --rank 1").unwarned();
}

#[test]
fn a_crowded_lowest_category_is_not_taken_for_a_code() {
    let mut rng = Context::default().rng(3);
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let traits: Vec<f64> = (0..2000).map(|_| normal()).collect();
    // The items are reliable, and two rows in five are in the lowest category.
    let ratings =
        Mat::from_fn(2000, 5, |i, _| (1.8 + 1.5 * traits[i] + normal()).round().clamp(1.0, 6.0));
    Desk::new().with("floor.csv", csv(ratings.as_ref())).fit("pca floor.csv --rank 1").unwarned();
}

#[test]
fn a_total_among_its_items_is_named() {
    let desk = desk_with("composite");
    for estimator in ["pca --standardize", "variance-ignoring"] {
        desk.fit(&format!("{estimator} composite.csv --rank 1"))
            .warned(&["column `scale`", "rounded mean of `q1`, `q2`, `q3`, `q4`, `q5`"]);
    }
    let scores = case("defaults/vi-scores");
    let with_total = Mat::from_fn(scores.nrows(), scores.ncols() + 1, |i, j| match j {
        0 => scores[(i, 1)] + scores[(i, 2)] + scores[(i, 4)],
        _ => scores[(i, j - 1)],
    });
    Desk::new()
        .with("total.csv", csv(with_total.as_ref()))
        .fit("pca total.csv --rank 1")
        .warned(&["column `x1`", "sum of `x3`, `x4`, `x6`"]);
}

#[test]
fn new_rows_in_another_coding_are_counted() {
    let desk = Desk::new().with_cases(&["defaults/shifted", "defaults/shifted.new"]);
    desk.fit("pca shifted.csv --rank 1 --standardize --out fit");
    desk.run("transform fit shifted.new.csv").warned(&["225 cells", "such as 5", "never had"]);
    desk.run("transform fit shifted.csv").unwarned();
}

#[test]
fn a_correlation_matrix_is_not_fitted_as_rows_but_distances_are() {
    let distances = Mat::from_fn(6, 6, |i, j| (i as f64 - j as f64).abs().sqrt());
    let desk = Desk::new().with_cases(&["cor-as-raw"]).with("d.csv", csv(distances.as_ref()));
    desk.run("fit pca cor-as-raw.csv --rank 1").refused(&["--covariance"]);
    desk.fit("pca d.csv --rank 1").warned(&["symmetric"]);
}
