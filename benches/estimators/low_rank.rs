//! The joint low-rank estimators on dense tables.

use criterion::Criterion;

use crate::harness::Case;

const GROWING: [(usize, usize, usize); 4] =
    [(100, 20, 3), (10_000, 20, 3), (100_000, 20, 3), (10_000, 200, 3)];

/// One start, since the others only repeat the work. Each family's time is mostly its own cell kernel.
pub fn bench(criterion: &mut Criterion) {
    let strong = "rank = 3\nfactor_sd = [9, 7, 5]";
    let cases = [
        ("wlra", "ridge", "0", format!("{strong}\nmissing = 0.3")),
        ("wlra/alternating", "solver", "alternating", format!("{strong}\nmissing = 0.3")),
        ("wlra/em", "solver", "em", format!("{strong}\nmissing = 0.1")),
        ("wlra/weighted", "solver", "descent", format!("{strong}\nweight_spread = 100")),
        ("mixture", "ridge", "0", format!("{strong}\nnoise = 'contaminated'\nnoise_sd = 0.3")),
        ("laplace", "ridge", "0", format!("{strong}\nnoise = 'laplace'")),
        ("logistic", "ridge", "auto", format!("{strong}\nobservation = 'bernoulli-logit'")),
        (
            "poisson",
            "ridge",
            "auto",
            "rank = 3\nfactor_sd = 3\nobservation = 'poisson-log'".to_owned(),
        ),
    ];
    for (name, setting, value, scenario) in &cases {
        let settings = [("starts", "1"), (*setting, *value)];
        Case { name, settings: &settings, scenario, shapes: &GROWING }.bench(criterion);
    }
}
