//! Verdicts against the known truth, with and without theory.

use latentkit::{Conclusion, Registry, RunOptions, Study};

use super::study;

const ESTIMATORS: &str = "[[estimator]]; name = 'pca'; [[estimator]]; name = 'variance-ignoring'";

/// The conclusions on PCA and on the variance-ignoring estimator, each with whether a limit decided it.
fn conclusions(top: &str, scenario: &str) -> Vec<(Conclusion, bool)> {
    let results =
        study(&format!("{top}; {ESTIMATORS}"), scenario).run(&RunOptions::default()).unwrap();
    results
        .verdicts()
        .iter()
        .map(|verdict| (verdict.conclusion, verdict.is_decided_by_limit))
        .collect()
}

#[test]
fn a_limit_decides_where_the_sizes_are_too_small_to_show_it() {
    // The wrong `expected` must have no effect.
    let scenario = "factor_sd = [2, 1.5]; noise_sd = [1, 1.02]; expected = { pca = 'converging' }";
    let found = conclusions("sizes = [300, 1000, 3000]; replicates = 5", scenario);
    assert_eq!(found, [(Conclusion::Plateau, true), (Conclusion::Converging, true)]);
}

#[test]
fn without_a_limit_a_floor_under_a_falling_curve_is_found() {
    let top = "theory = false; metrics = ['frobenius_error']; sizes = [100, 300, 1000, 3000, 10000, 30000]; replicates = 30";
    let found = conclusions(top, "factor_sd = [2, 1.5]; noise_sd = [1, 1.15]");
    assert_eq!(found, [(Conclusion::Plateau, false), (Conclusion::Converging, false)]);
}

#[test]
fn the_expected_rate_allows_for_growing_columns() {
    let scenario = "factor_sd = [2, 1.5]; per_n = { dim = { times = 1, power = 0.5 } }";
    let found = conclusions("sizes = [100, 400, 1600, 6400]; replicates = 6", scenario);
    assert_eq!(found, [(Conclusion::Converging, false); 2]);
}

#[test]
#[ignore = "it runs a study of 41 pairs of estimator and scenario"]
fn no_known_verdict_is_wrong_and_nine_in_ten_are_decided() {
    let study = Study::parse(include_str!("known_verdicts.toml"), &Registry::default()).unwrap();
    let results = study.run(&RunOptions::default()).unwrap();
    let mut verdicts = results.verdicts();
    let total = verdicts.len();
    verdicts.retain(|verdict| verdict.conclusion != Conclusion::Undecided);
    assert!(total >= 40 && 10 * verdicts.len() >= 9 * total, "{} of {total}", verdicts.len());
    assert!(
        verdicts.iter().all(|verdict| Some(verdict.conclusion) == verdict.expected),
        "{verdicts:#?}"
    );
}
