//! PCA and the variance-ignoring estimator.

use criterion::Criterion;

use crate::harness::Case;

const SCENARIO: &str = "rank = 5\nfactor_sd = [9, 8, 7, 6, 5]\nnoise_sd = [0.5, 1.5]";
const GROWING: [(usize, usize, usize); 6] = [
    (100, 20, 5),
    (10_000, 20, 5),
    (100_000, 20, 5),
    (1_000_000, 20, 5),
    (10_000, 100, 5),
    (10_000, 500, 5),
];

pub fn bench(criterion: &mut Criterion) {
    Case { name: "pca", settings: &[], scenario: SCENARIO, shapes: &GROWING }.bench(criterion);
    Case {
        name: "pca/wide",
        settings: &[],
        scenario: SCENARIO,
        shapes: &[(200, 5000, 5), (2000, 5000, 5)],
    }
    .bench(criterion);
    Case { name: "variance-ignoring", settings: &[], scenario: SCENARIO, shapes: &GROWING }
        .bench(criterion);
    Case {
        name: "variance-ignoring/wide",
        settings: &[],
        scenario: SCENARIO,
        shapes: &[(200, 5000, 5)],
    }
    .bench(criterion);
    Case { name: "hetero-pca", settings: &[], scenario: SCENARIO, shapes: &GROWING }
        .bench(criterion);
    let incomplete = format!("{SCENARIO}\nmissing = 0.2");
    Case {
        name: "variance-ignoring/missing",
        settings: &[],
        scenario: &incomplete,
        shapes: &GROWING[1..3],
    }
    .bench(criterion);
}
