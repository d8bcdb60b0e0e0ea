//! What holds for all five estimators.

use latentkit::faer::Mat;
use latentkit::{Catalogue, Context, Data, Fit, Settings};

use crate::{Draws, assert_near, cells, cosine, data, error, objective};

const NAMES: [&str; 5] = ["wlra", "mixture", "laplace", "logistic", "poisson"];

/// Data of rank 2 for the estimator `name`, with a twentieth of the cells missing.
fn sample(name: &str, seed: u64, (n, d): (usize, usize)) -> Mat<f64> {
    Draws::new(seed).rows(n, &cosine(d, 2), (d as f64).sqrt(), |draws, x| match name {
        _ if draws.chance(0.05) => f64::NAN,
        "logistic" => f64::from(draws.chance(1.0 / (1.0 + (-x).exp()))),
        "poisson" => draws.count((1.5 + 0.4 * x).exp()),
        _ => 2.0 + x + draws.contaminated(),
    })
}

fn fit(name: &str, settings: &[(&str, &str)], rows: &Data<'_>, threads: usize) -> Box<dyn Fit> {
    let settings =
        settings.iter().fold(Settings::default(), |all, (name, value)| all.with(name, value));
    let estimator = Catalogue::default().build(name, &settings).unwrap();
    estimator.fit_with(rows, 2, &Context::default().with_threads(threads)).unwrap()
}

#[test]
fn the_objective_is_that_of_the_scores_and_loadings() {
    let weights = Draws::new(1).weights((90, 22));
    for (name, intercept) in NAMES.into_iter().flat_map(|name| [(name, "true"), (name, "false")]) {
        let y = sample(name, 2, (90, 22));
        let rows = data(&y).with_weights(weights.as_ref()).unwrap();
        let half = if ["logistic", "poisson"].contains(&name) { 0.5 } else { 1.0 };
        for ridge in [0.0, 1.5].into_iter().skip(usize::from(name == "logistic")) {
            let fit =
                fit(name, &[("intercept", intercept), ("ridge", &ridge.to_string())], &rows, 1);
            let fitted = fit.reconstruct(&rows, &Context::default()).unwrap().into_matrix();
            let u = fit.transform(&rows).unwrap();
            let v = fit.loadings().unwrap();
            let observed = cells(y.shape()).filter(|&cell| !y[cell].is_nan());
            let loss: f64 = observed
                .map(|cell| weights[cell] * fit.cell_loss(cell.1, y[cell], fitted[cell]))
                .sum();
            let penalty = 0.5 * ridge * (u.squared_norm_l2() + v.squared_norm_l2());
            assert_near((half * loss + penalty) / objective(fit.as_ref()), 1.0, 1e-7);

            let gram = v.transpose() * v;
            assert!(gram[(0, 0)] >= gram[(1, 1)] && gram[(0, 1)].abs() < 1e-10 * gram[(0, 0)]);
        }
    }
}

#[test]
fn integer_row_weights_equal_repeated_rows() {
    for name in ["wlra", "laplace", "poisson"] {
        let y = sample(name, 3, (80, 12));
        let weights = Mat::from_fn(80, 12, |i, _| if i < 30 { 2.0 } else { 1.0 });
        let repeated = Mat::from_fn(110, 12, |i, j| y[(i % 80, j)]);
        let weighted =
            fit(name, &[("ridge", "0")], &data(&y).with_weights(weights.as_ref()).unwrap(), 1);
        let longer = fit(name, &[("ridge", "0")], &data(&repeated), 1);
        assert_near(objective(weighted.as_ref()) / objective(longer.as_ref()), 1.0, 1e-5);
    }
}

#[test]
fn shifting_and_scaling_the_data_carries_the_fit_along() {
    for (name, seed) in ["wlra", "mixture", "laplace"]
        .into_iter()
        .flat_map(|name| (0..3).map(move |seed| (name, seed)))
    {
        let y = sample(name, seed, (150, 20));
        let moved = Mat::from_fn(150, 20, |i, j| 3e-7 * (y[(i, j)] + 1e6 * j as f64));
        let before = fit(name, &[], &data(&y), 1);
        let after = fit(name, &[], &data(&moved), 1);
        assert!(error(after.as_ref(), before.basis().unwrap()) < 1e-3, "{name}");
        let lengths = |fit: &dyn Fit| fit.loadings().unwrap().norm_l2();
        assert_near(lengths(after.as_ref()) / lengths(before.as_ref()) / 3e-7, 1.0, 1e-3);
    }
}

#[test]
fn data_large_enough_to_share_out_gives_the_same_bits_on_any_threads_and_layout() {
    for name in NAMES {
        let y = sample(name, 4, (5003, 30));
        let by_rows = y.transpose().to_owned();
        let alone = fit(name, &[("starts", "2")], &data(&y), 1);
        let shared = fit(name, &[("starts", "2")], &Data::new(by_rows.transpose()).unwrap(), 3);
        assert!(alone.report().stop.is_ok(), "{name}");
        assert_eq!(alone.save().unwrap(), shared.save().unwrap(), "{name}");
    }
}

#[test]
fn awkward_shapes_and_values_end_in_a_fit_or_a_refusal() {
    let mut draws = Draws::new(5);
    for round in 0..60 {
        let n = [2, 3, 5, 17][round % 4];
        let d = [1, 2, 3, 6, 40][round % 5];
        let y = Mat::from_fn(n, d, |_, _| {
            if draws.chance(0.2) { f64::NAN } else { f64::from(draws.chance(0.4)) }
        });
        let weights = Mat::from_fn(n, d, |_, _| (round as f64 * draws.normal()).exp());
        let rows = if round % 3 == 0 {
            data(&y).with_weights(weights.as_ref()).unwrap()
        } else {
            data(&y)
        };
        let settings = Settings::default()
            .with("ridge", ["0", "1e-3", "1e6"][round / 20])
            .with("starts", "2")
            .with("max_iterations", "60");
        for name in NAMES {
            match Catalogue::default()
                .build(name, &settings)
                .unwrap()
                .fit(&rows, d.min(1 + round % 2))
            {
                Ok(fit) => assert!(
                    fit.reconstruct(&rows, &Context::default()).is_ok()
                        && (fit.report().stop.is_ok() || !fit.report().warnings.is_empty())
                ),
                Err(refusal) => assert_ne!(
                    refusal.kind(),
                    latentkit::ErrorKind::Numerical,
                    "{name}, round {round}: {refusal}"
                ),
            }
        }
    }
}

#[test]
fn starts_screened_on_a_sample_give_the_fit_of_starts_run_in_full_on_any_threads() {
    for name in NAMES {
        let values = sample(name, 5, (4000, 20));
        let screened = fit(name, &[], &data(&values), 1);
        let rows = "screening_rows";
        let full = fit(name, &[("starts", "4")], &data(&values), 1);
        assert!(screened.report().statistics[rows] <= 1024.0, "{name}");
        assert!(!full.report().statistics.contains_key(rows) && full.report().starts == 4);
        assert!(error(&*screened, full.basis().unwrap()) < 2e-3, "{name}");
        let shared = fit(name, &[], &data(&values), 3);
        assert_eq!((shared.report(), shared.basis()), (screened.report(), screened.basis()));
    }
}

#[test]
fn where_starts_disagree_the_default_finds_the_best_of_them() {
    let mut disagreements = 0;
    for (seed, n) in (0..24).zip([30, 30, 2400].into_iter().cycle()) {
        let mut draws = Draws::new(seed);
        let values = draws.rows(n, &cosine(10, 2), 1.0, |draws, x| x + draws.normal());
        let weights = Mat::from_fn(n, 10, |_, _| (3.0 * draws.normal()).exp());
        let rows = data(&values).with_weights(weights.as_ref()).unwrap();
        let screened = fit("wlra", &[], &rows, 1);
        let full = fit("wlra", &[("starts", "8")], &rows, 1);
        assert!(objective(&*screened) <= (1.0 + 1e-6) * objective(&*full), "seed {seed}");
        disagreements += usize::from(full.report().starts_agreeing < 8);
    }
    assert!(disagreements >= 6, "{disagreements}");
}
