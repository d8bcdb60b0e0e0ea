//! Estimates against true values, and data drawn from a saved model.

use std::collections::HashMap;

use crate::{TestDir, number};

fn measure(lines: &[HashMap<String, String>], estimand: &str, measure: &str) -> f64 {
    number(
        lines
            .iter()
            .find(|line| line["estimand"] == estimand && line["measure"] == measure)
            .unwrap(),
        "value",
    )
}

#[test]
fn signs_and_order_are_aligned_and_the_mean_has_its_known_error() {
    let dir = TestDir::with(
        "version = 1\nname = 'e'\nsizes = [400]\nreplicates = 300\nestimands = ['loadings', 'intercepts[1]']\n\
         estimator = [{ name = 'variance-ignoring' }]\n[[scenario]]\nname = 's'\ndim = 8\nsubspace = 'random'\nfactor_sd = [2, 5]",
    );
    dir.rows("out", "");
    let lines = dir.records("out/performance.csv");
    // The loadings have standard errors, and so six more measures. No bias is relative to the true intercept, which is 0.
    assert_eq!(lines.len(), 11 * 16 + 5 - 1);
    assert!(
        lines
            .iter()
            .filter(|line| line["measure"] == "mse")
            .all(|line| number(line, "value") < 0.03)
    );
    // The truth is drawn for each replicate: a column's variance is 1 + (4 + 25) / 8 on average.
    assert!(
        (measure(&lines, "intercepts[1]", "empirical_se") / (4.625_f64 / 400.0).sqrt() - 1.0).abs()
            < 0.15
    );

    let stored = dir.read("out/performance.csv");
    std::fs::remove_file(dir.path("out/performance.csv")).unwrap();
    dir.run("study report out").succeeded();
    assert_eq!(dir.read("out/performance.csv"), stored);
}

#[test]
fn intervals_cover_under_the_right_model_and_not_under_the_wrong_one() {
    let dir = TestDir::with("");
    for (scenario, estimand, range) in [
        ("equal-noise", "subspace_angle", 0.88..1.0),
        ("unequal-noise", "subspace_angle", 0.0..0.2),
        ("normal-latent", "loadings[10,1]", 0.88..1.0),
    ] {
        dir.run(&format!("study run interval-coverage --only scenario={scenario} --sizes 1000 --replicates 100 --out {scenario}")).succeeded();
        let coverage =
            measure(&dir.records(&format!("{scenario}/performance.csv")), estimand, "coverage");
        assert!(range.contains(&coverage), "{scenario}: {coverage}");
    }
}

#[test]
fn kept_estimates_are_those_of_a_fit_to_the_same_data() {
    let dir = TestDir::with(
        "version = 1\nname = 'k'\nsizes = [50]\nreplicates = 1\nestimator = [{ name = 'pca' }]\nscenario = [{ name = 's', rank = 1 }]",
    );
    dir.rows("out", "--keep-estimates");
    dir.run("simulate study.toml --n 50 --out sample").succeeded();
    dir.run("fit pca sample/data.csv --rank 1 --no-figures --out fit").succeeded();
    let kept: Vec<f64> = dir
        .records("out/estimates.csv")
        .iter()
        .filter(|line| line["estimand"].starts_with("basis"))
        .map(|line| number(line, "estimate"))
        .collect();
    crate::common::assert_close(
        crate::common::row(&kept).transpose(),
        crate::common::read_numbers(&dir.path("fit/basis.csv"), 1).as_ref(),
        1e-12,
    );
}

#[test]
fn an_estimator_finds_its_own_saved_model_again() {
    let data = crate::common::project_file("tests/formats/models/data.csv");
    for (estimator, columns) in [
        ("pca", "x1:x6"),
        ("variance-ignoring", "x1:x6"),
        ("wlra", "x1:x6"),
        ("marginal", "b1:b6"),
        ("marginal", "n1:n6"),
    ] {
        let settings = if estimator == "marginal" { "latent = 'normal'" } else { "" };
        let dir = TestDir::with(&format!(
            "version = 1\nname = 'mine'\nsizes = [20000]\nreplicates = 2\nestimator = [{{ name = '{estimator}', settings = {{ {settings} }} }}]\n\
             scenario = [{{ name = 's', model = 'saved', file = 'fit/model.json' }}]"
        ));
        std::fs::copy(&data, dir.path("data.csv")).unwrap();
        let flags = if settings.is_empty() { "" } else { "--set latent=normal" };
        dir.run(&format!(
            "fit {estimator} data.csv --columns {columns} --rank 1 {flags} --no-figures --out fit"
        ))
        .succeeded();
        dir.rows("out", "");
        let error = number(&dir.records("out/summary.csv")[0], "mean");
        assert!(error < if estimator == "wlra" { 0.3 } else { 0.06 }, "{estimator}: {error}");
    }
}

#[test]
fn a_saved_model_repeats_its_patterns_of_missing_cells() {
    let dir = TestDir::with(
        "version = 1\nname = 'mine'\nestimator = [{ name = 'wlra' }]\nscenario = [{ name = 's', model = 'saved', file = 'fit', missing = true }]",
    );
    dir.run("study run study.toml").refused(&["line 4", "fit"]);
    std::fs::copy(crate::common::case_path("booklets"), dir.path("data.csv")).unwrap();
    dir.run("fit variance-ignoring data.csv --rank 1 --no-figures --out fit").succeeded();
    dir.run("simulate study.toml --n 2000 --out sample").succeeded();
    let patterns = |name: &str| {
        let rows = csv::Reader::from_path(dir.path(name)).unwrap().into_records();
        rows.map(|row| row.unwrap().iter().map(|cell| cell.is_empty()).collect())
            .collect::<std::collections::BTreeSet<Vec<bool>>>()
    };
    assert_eq!(patterns("sample/data.csv"), patterns("data.csv"));
}
