//! The named studies' population limits, which come from Ψ, against fits of large samples.

use crate::assert_near;
use crate::common::latentkit;

/// In the first line of `file` that has `key`, the number `back` fields before the last.
fn field(file: &std::path::Path, key: &str, back: usize) -> f64 {
    let text = std::fs::read_to_string(file).unwrap();
    let line = text.lines().find(|line| line.contains(key)).unwrap();
    line.rsplit(',').nth(back).unwrap().parse().unwrap()
}

#[test]
fn fits_of_large_samples_lie_at_their_limits() {
    let cases = [
        ("laplace-ml", "plane-30", "laplace", 50_000, Some(0.176660)),
        ("mixture-noise", "weak-plane", "mixture-known", 100_000, None),
        (
            "exponential-pca",
            "poisson-plane-30",
            "poisson",
            500_000,
            Some(3.21_f64.to_radians().sin()),
        ),
        ("exponential-pca", "bernoulli-logits", "logistic", 100_000, None),
    ];
    for (study, scenario, estimator, n, reference) in cases {
        let folder = tempfile::tempdir().unwrap();
        let only = format!("--only scenario={scenario} --only estimator={estimator}");
        let command = format!("study run {study} {only} --sizes {n} --replicates 1 --out run");
        latentkit(folder.path(), command.split(' ')).succeeded();
        let limit = field(&folder.path().join("run/verdicts.csv"), "subspace_error", 1);
        assert_near(
            field(&folder.path().join("run/replicates.csv"), "subspace_error", 1),
            limit,
            0.02,
        );
        if let Some(reference) = reference {
            assert_near(limit, reference, 1e-4);
        }
    }
}
