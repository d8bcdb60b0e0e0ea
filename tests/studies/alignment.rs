//! True and estimated loadings are compared on the same axes.

use std::collections::HashMap;

use crate::{TestDir, number};

/// The truth has cross-loadings, so it is not on principal axes.
const LOADINGS: &str =
    "[[1.5, 0], [1.5, 0], [1.5, 0.3], [1.2, 0.5], [0.5, 1], [0.3, 1], [0, 1], [0, 1]]";

const MARGINAL: &str = "name = 'marginal', settings = { latent = 'normal', family = 'gaussian' }";

fn run(top: &str, estimator: &str, scenario: &str) -> TestDir {
    let dir = TestDir::with(&format!(
        "version = 1\nname = 'axes'\nsizes = [2000]\nreplicates = 50\nestimands = ['loadings']\n{top}\n\
         estimator = [{{ {estimator} }}]\n[[scenario]]\nname = 's'\n{scenario}"
    ));
    dir.rows("out", "");
    dir
}

fn cross_loadings() -> String {
    format!("subspace = 'given'\ndim = 8\nloadings = {LOADINGS}")
}

/// The values of one performance measure, for every loading.
fn measures(dir: &TestDir, measure: &str) -> Vec<f64> {
    let lines = dir.records("out/performance.csv");
    let values: Vec<f64> = lines
        .iter()
        .filter(|line| line["measure"] == measure)
        .map(|line| number(line, "value"))
        .collect();
    assert!(!values.is_empty(), "there is no {measure}");
    values
}

fn largest(dir: &TestDir, measure: &str) -> f64 {
    measures(dir, measure).into_iter().map(f64::abs).fold(0.0, f64::max)
}

/// Over 16 loadings and 50 replicates, the intervals cover and the standard errors are of the right size.
fn assert_calibrated(dir: &TestDir) {
    let mean = |measure| measures(dir, measure).iter().sum::<f64>() / 16.0;
    let coverage = mean("coverage");
    assert!((0.92..0.98).contains(&coverage), "{coverage}");
    let ratio = mean("model_se") / mean("empirical_se");
    assert!((0.9..1.1).contains(&ratio), "{ratio}");
}

fn truths(dir: &TestDir) -> HashMap<String, f64> {
    let lines = dir.records("out/estimates.csv");
    lines.iter().map(|line| (line["estimand"].clone(), number(line, "truth"))).collect()
}

#[test]
fn a_correct_model_with_cross_loadings_is_unbiased_and_covers() {
    let dir = run("", MARGINAL, &cross_loadings());
    assert!(largest(&dir, "bias") < 0.03);
    assert_calibrated(&dir);

    // The truth is the written one on its principal axes: orthogonal columns, and rows of the same length.
    let truths = truths(&dir);
    let row = |j: usize| [1, 2].map(|a| truths[&format!("loadings[{j},{a}]")]);
    assert!((1..=8).map(|j| row(j)[0] * row(j)[1]).sum::<f64>().abs() < 1e-12);
    assert!((row(4)[0].hypot(row(4)[1]) - 1.3).abs() < 1e-12);
}

#[test]
fn procrustes_keeps_the_written_truth_and_rotates_the_standard_errors() {
    let dir = run("align = 'procrustes'", MARGINAL, &cross_loadings());
    assert_eq!(truths(&dir)["loadings[4,2]"], 0.5);
    assert!(largest(&dir, "bias") < 0.03);
    assert_calibrated(&dir);
}

#[test]
fn a_permutation_rotates_nothing_and_a_folder_keeps_its_alignment() {
    let dir = run("align = 'permutation'", "name = 'variance-ignoring'", &cross_loadings());
    assert_eq!(truths(&dir)["loadings[4,2]"], 0.5);
    assert!(largest(&dir, "bias") > 0.5);
    dir.write("study.toml", &dir.read("study.toml").replace("align = 'permutation'", ""));
    dir.run("study run study.toml --out out").refused(&["`align` differs"]);
}

#[test]
fn other_conventions_and_tied_axes_leave_only_sampling_error() {
    let tied = "subspace = 'random'\ndim = 8\nfactor_sd = [3, 3]".to_owned();
    let precise = format!("{}\nnoise_sd = 0.1", cross_loadings());
    for (estimator, scenario) in [
        ("name = 'variance-ignoring'", format!("{}\nnoise_sd = [0.4, 1.2]", cross_loadings())),
        ("name = 'variance-ignoring'", tied),
        ("name = 'pca'", precise.clone()),
        ("name = 'wlra'", precise),
    ] {
        let mse = largest(&run("", estimator, &scenario), "mse");
        assert!(mse < 0.005, "{estimator}, {scenario}: {mse}");
    }
}

#[test]
fn identified_axes_are_compared_with_the_truth_as_written() {
    let scenario = format!("{}\nlatent = 'uniform'\nnoise_sd = 0.3", cross_loadings());
    let independent =
        "name = 'marginal', settings = { latent = 'independent', family = 'gaussian' }";
    for estimator in ["name = 'fastica'", independent] {
        let dir = run("", estimator, &format!("{scenario}\nreplicates = 1\nsizes = [400]"));
        assert!((truths(&dir)["loadings[4,2]"] - 0.5).abs() < 1e-12, "{estimator}");
    }
}
