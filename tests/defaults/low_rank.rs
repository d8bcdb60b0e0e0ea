//! The low-rank estimators under missing values and sequencing depth, and the models that they save.

use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Catalogue, Context, Data, Estimator, Fit, Poisson, Registry, Remedy, Ridge, Settings, Stop,
    Study, Wlra, subspace_error,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::Value;

use crate::common::desk::{Desk, csv};
use crate::common::{assert_close, case, project_file};

const ADDITIVE: [&str; 3] = ["wlra", "laplace", "mixture"];

fn data(values: &Mat<f64>) -> Data<'_> {
    Data::new(values.as_ref()).unwrap()
}

fn fit(name: &str, settings: &[(&str, &str)], values: &Mat<f64>, rank: usize) -> Box<dyn Fit> {
    let settings = settings.iter().fold(Settings::default(), |all, (name, to)| all.with(name, to));
    let estimator = Catalogue::default().build(name, &settings).unwrap();
    estimator.fit_with(&data(values), rank, &Context::default().with_threads(1)).unwrap()
}

fn guess<'a>(fit: &'a dyn Fit, setting: &str) -> Option<&'a str> {
    fit.report().guesses.iter().find(|guess| guess.setting == setting).map(|guess| &*guess.value)
}

fn error(fit: &dyn Fit, truth: &Mat<f64>) -> f64 {
    subspace_error(fit.basis().unwrap(), truth.as_ref()).unwrap()
}

fn normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

/// Normal factors under normal loadings, with a signal of variance about 1 in each cell.
struct Factors {
    rng: ChaCha8Rng,
    loadings: Mat<f64>,
    signal: Mat<f64>,
}

impl Factors {
    fn new(seed: u64, n: usize, d: usize, rank: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let loadings = Mat::from_fn(d, rank, |_, _| normal(&mut rng) / (rank as f64).sqrt());
        Self::with_loadings(rng, n, loadings)
    }

    fn with_loadings(mut rng: ChaCha8Rng, n: usize, loadings: Mat<f64>) -> Self {
        let scores = Mat::from_fn(n, loadings.ncols(), |_, _| normal(&mut rng));
        Self { signal: scores * loadings.transpose(), rng, loadings }
    }

    /// Adds a normal term with this `deviation` to each row of the signal.
    fn with_row_levels(mut self, deviation: f64) -> Self {
        for row in self.signal.row_iter_mut() {
            let level = deviation * normal(&mut self.rng);
            row.iter_mut().for_each(|x| *x += level);
        }
        self
    }

    fn observed(
        &mut self,
        missing: f64,
        observe: impl Fn(f64, &mut ChaCha8Rng) -> f64,
    ) -> Mat<f64> {
        Mat::from_fn(self.signal.nrows(), self.signal.ncols(), |i, j| {
            let value = observe(self.signal[(i, j)], &mut self.rng);
            if self.rng.random_bool(missing) { f64::NAN } else { value }
        })
    }

    fn measurements(&mut self, missing: f64, noise: f64) -> Mat<f64> {
        self.observed(missing, |x, rng| x + noise * normal(rng))
    }

    fn counts(&mut self, missing: f64, scale: f64) -> Mat<f64> {
        self.observed(missing, |x, rng| {
            rng.sample(rand_distr::Poisson::new((1.0 + scale * x).exp()).unwrap())
        })
    }
}

/// The root mean square error of `imputed` in the missing cells of `values`.
fn imputation_error(values: &Mat<f64>, imputed: MatRef<'_, f64>, truth: &Mat<f64>) -> f64 {
    let (n, d) = values.shape();
    let missing =
        (0..n).flat_map(|i| (0..d).map(move |j| (i, j))).filter(|&at| values[at].is_nan());
    let squares: Vec<f64> = missing.map(|at| (imputed[at] - truth[at]).powi(2)).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

fn error_of_fit(fit: &dyn Fit, values: &Mat<f64>, truth: &Mat<f64>) -> f64 {
    imputation_error(
        values,
        fit.reconstruct(&data(values), &Context::default()).unwrap().into_matrix().as_ref(),
        truth,
    )
}

fn error_of_means(values: &Mat<f64>, truth: &Mat<f64>) -> f64 {
    let mean = |j: usize| {
        let observed = || values.col(j).iter().filter(|y| !y.is_nan());
        observed().sum::<f64>() / observed().count() as f64
    };
    let means: Vec<f64> = (0..values.ncols()).map(mean).collect();
    imputation_error(
        values,
        Mat::from_fn(values.nrows(), means.len(), |_, j| means[j]).as_ref(),
        truth,
    )
}

#[test]
fn imputations_beat_column_means_and_the_choices_are_reported() {
    let values = case("defaults/fill");
    let truth = case("defaults/fill.truth");
    assert!(error_of_means(&values, &truth) > 0.93);
    for name in ADDITIVE {
        let found = fit(name, &[], &values, 3);
        let error = error_of_fit(&*found, &values, &truth);
        assert!(error < 0.78, "{name}: {error}");
        assert_eq!(found.report().stop, Stop::Converged, "{name}");

        // The reported guesses reproduce the fit.
        let reported = [("ridge", guess(&*found, "ridge").unwrap()), ("posterior", "true")];
        assert_eq!(guess(&*found, "posterior"), Some("true"));
        assert!(
            (error_of_fit(&*fit(name, &reported, &values, 3), &values, &truth) - error).abs()
                < 1e-12
        );
    }
    let plain = fit("wlra", &[("ridge", "0")], &values, 3);
    assert!(plain.report().guesses.is_empty() && error_of_fit(&*plain, &values, &truth) > 2.0);
}

#[test]
fn imputations_are_no_worse_than_column_means_without_a_signal_or_at_a_wrong_rank() {
    for (seed, (n, d, missing)) in (0..).zip([(50, 10, 0.3), (200, 12, 0.7), (300, 40, 0.9)]) {
        let mut noise_alone = Factors::new(seed, n, d, 1);
        noise_alone.signal.fill(0.0);
        for mut model in [noise_alone, Factors::new(seed, n, d, 1)] {
            let values = model.measurements(missing, 1.0);
            let error = error_of_fit(&*fit("wlra", &[], &values, 4), &values, &model.signal);
            let of_means = error_of_means(&values, &model.signal);
            // A missing cell holds noise of variance 1 beside its signal.
            assert!(
                error.hypot(1.0) < 1.01 * of_means.hypot(1.0),
                "{n} × {d}: {error} against {of_means}"
            );
        }
    }
}

#[test]
fn imputations_are_nearly_the_true_posterior_means() {
    let noise = 0.6;
    let mut model = Factors::new(1, 2000, 12, 1);
    let values = model.measurements(0.6, noise);
    let exact = Mat::from_fn(2000, 12, |i, j| {
        let seen = || (0..12).filter(|&l| !values[(i, l)].is_nan());
        let precision: f64 = seen().map(|l| model.loadings[(l, 0)].powi(2)).sum();
        let sum: f64 = seen().map(|l| model.loadings[(l, 0)] * values[(i, l)]).sum();
        model.loadings[(j, 0)] * sum / (precision + noise * noise)
    });
    let distance = error_of_fit(&*fit("wlra", &[], &values, 1), &values, &exact);
    assert!(distance < 0.06, "{distance}");
}

#[test]
fn imputations_of_binary_data_and_counts_beat_column_means_at_a_wrong_rank() {
    let mut model = Factors::new(11, 400, 12, 1);
    let chance = |x: f64| 1.0 / (1.0 + (-x).exp());
    let binary = model.observed(0.4, |x, rng| f64::from(rng.random_bool(chance(x))));
    let counts = model.counts(0.4, 0.3);
    let chances = Mat::from_fn(400, 12, |i, j| chance(model.signal[(i, j)]));
    let means = Mat::from_fn(400, 12, |i, j| (1.0 + 0.3 * model.signal[(i, j)]).exp());
    for (name, values, truth) in [("logistic", binary, chances), ("poisson", counts, means)] {
        let of_means = error_of_means(&values, &truth);
        let error = error_of_fit(&*fit(name, &[], &values, 3), &values, &truth);
        let plain =
            error_of_fit(&*fit(name, &[("posterior", "false")], &values, 3), &values, &truth);
        assert!(
            error < 0.9 * of_means && error < 0.8 * plain,
            "{name}: {error}, {of_means}, {plain}"
        );
    }
}

#[test]
fn robust_imputations_ignore_gross_outliers() {
    let mut model = Factors::new(2, 200, 15, 2);
    let values = model
        .observed(0.3, |x, rng| x + normal(rng) * if rng.random_bool(0.05) { 50.0 } else { 0.02 });
    for name in ["laplace", "mixture"] {
        let found = fit(name, &[], &values, 2);
        let errors =
            [error_of_fit(&*found, &values, &model.signal), error(&*found, &model.loadings)];
        assert!(errors[0] < 0.2 && errors[1] < 0.1, "{name}: {errors:?}");
    }
}

#[test]
fn imputations_follow_the_units_of_each_column_and_not_the_order_of_the_rows() {
    let values = Factors::new(3, 150, 8, 2).measurements(0.3, 0.5);
    let imputed = fit("wlra", &[], &values, 2)
        .reconstruct(&data(&values), &Context::default())
        .unwrap()
        .into_matrix();
    let reversed = Mat::from_fn(150, 8, |i, j| values[(149 - i, 7 - j)]);
    let again = fit("wlra", &[], &reversed, 2)
        .reconstruct(&data(&reversed), &Context::default())
        .unwrap()
        .into_matrix();
    assert_close(again.reverse_rows_and_cols(), imputed.as_ref(), 1e-6);

    let unit = |j: usize| 10.0_f64.powi(j as i32 - 4);
    let rescaled = Mat::from_fn(150, 8, |i, j| unit(j) * (values[(i, j)] + 100.0));
    let again = fit("wlra", &[], &rescaled, 2)
        .reconstruct(&data(&rescaled), &Context::default())
        .unwrap()
        .into_matrix();
    let restored = Mat::from_fn(150, 8, |i, j| again[(i, j)] / unit(j) - 100.0);
    assert!(imputation_error(&values, restored.as_ref(), &imputed) < 0.03);
}

#[test]
fn the_ridge_fades_so_the_subspace_is_consistent() {
    let mut model = Factors::new(4, 60_000, 10, 2);
    let values = model.measurements(0.4, 0.7);
    let found = fit("wlra", &[], &values, 2);
    let few = fit("wlra", &[], &values.subrows(0, 600).to_owned(), 2);
    let ridges = [&found, &few].map(|fit| fit.report().statistics["ridge"]);
    assert!(ridges[0] < ridges[1], "{ridges:?}");
    // A hundred times the rows should leave about a tenth of the error.
    let errors = [&found, &few].map(|fit| error(&**fit, &model.loadings));
    assert!(errors[0] < 0.02 && errors[0] < 0.25 * errors[1], "{errors:?}");
}

#[test]
fn complete_data_gets_the_plain_fit_which_still_imputes_new_rows_well() {
    let mut model = Factors::new(5, 300, 10, 3);
    let complete = model.measurements(0.0, 0.7);
    let incomplete = model.measurements(0.6, 0.7);
    for name in ["wlra", "laplace"] {
        let found = fit(name, &[], &complete, 3);
        let plain = fit(name, &[("ridge", "0")], &complete, 3);
        assert!(found.report().guesses.is_empty());
        let scores = [&found, &plain].map(|fit| fit.transform(&data(&complete)).unwrap());
        assert_eq!(scores[0], scores[1]);
        let error = error_of_fit(&*found, &incomplete, &model.signal);
        assert!(error < 0.85 * error_of_means(&incomplete, &model.signal), "{name}: {error}");
        let scores = found.transform(&data(&incomplete)).unwrap();
        assert!(!scores.col_iter().flat_map(|column| column.iter()).any(|u| u.abs() > 4.5));
    }
}

#[test]
fn row_intercepts_are_fitted_where_ratings_show_them_and_never_in_place_of_a_component() {
    let values = case("defaults/saved-study");
    let found = fit("wlra", &[], &values, 2);
    assert_eq!(guess(&*found, "row_intercepts"), Some("true"));
    assert!(error(&*found, &case("defaults/saved-study.truth")) < 0.58);

    let equal = Mat::full(40, 1, 0.7);
    let general = Factors::with_loadings(ChaCha8Rng::seed_from_u64(6), 300, equal);
    for mut model in [general, Factors::new(6, 300, 40, 2)] {
        let found = fit("wlra", &[], &model.measurements(0.7, 0.7), model.loadings.ncols());
        assert_eq!(guess(&*found, "row_intercepts"), None);
        assert!(error(&*found, &model.loadings) < 0.25);
    }
}

#[test]
fn a_mixture_that_collapses_takes_its_floor_from_the_noise() {
    let values = Factors::new(7, 200, 8, 3).measurements(0.0, 0.5);
    assert_eq!(fit("mixture", &[("floor", "0.1")], &values, 3).report().stop, Stop::Diverging);
    let found = fit("mixture", &[], &values, 3);
    assert_eq!((found.report().stop, guess(&*found, "floor")), (Stop::Converged, Some("auto")));
}

#[test]
fn sequencing_depth_becomes_an_offset() {
    let counts = case("defaults/depth");
    let truth = case("defaults/depth.truth");
    let found = fit("poisson", &[], &counts, 2);
    assert_eq!(guess(&*found, "offset"), Some("row-totals"));
    assert!(error(&*found, &truth) < 0.35);
    assert!(error(&*fit("poisson", &[("offset", "none")], &counts, 2), &truth) > 0.95);
    assert_eq!(Poisson::default().guesses(&data(&counts))[0].value, "row-totals");

    // At rank 3 depth could be the third component, and only the user knows.
    let refusal = Poisson::default().fit(&data(&counts), 3).unwrap_err();
    assert_eq!(
        refusal.remedies(),
        [Remedy::set("offset", "row-totals"), Remedy::set("offset", "none")]
    );
}

#[test]
fn depth_is_found_in_rows_that_are_incomplete_or_empty() {
    let mut model = Factors::new(8, 200, 40, 2).with_row_levels(1.5);
    let mut counts = model.counts(0.3, 0.5);
    counts.row_mut(0).fill(0.0);
    let found = fit("poisson", &[], &counts, 2);
    assert_eq!(guess(&*found, "offset"), Some("row-totals"));
    assert!(error(&*found, &model.loadings) < 0.4);
    let together = found.transform(&data(&counts)).unwrap();
    let alone = found.transform(&data(&counts.subrows(7, 1).to_owned())).unwrap();
    assert!(together.is_all_finite());
    assert_close(alone.as_ref(), together.subrows(7, 1), 1e-6);
}

#[test]
fn totals_that_carry_the_signal_get_no_offset_and_no_refusal() {
    for seed in 0..12 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (n, d) = [(60, 12), (200, 30), (100, 60)][seed as usize % 3];
        let loading =
            |_, a| if a == 0 { rng.random_range(0.2..0.8) } else { 0.4 * normal(&mut rng) };
        let loadings = Mat::from_fn(d, 1 + seed as usize % 2, loading);
        let mut model = Factors::with_loadings(rng, n, loadings);
        let found = fit("poisson", &[], &model.counts(0.0, 1.0), model.loadings.ncols());
        assert_eq!(guess(&*found, "offset"), Some("none"), "seed {seed}");
    }
}

/// A study of data like that of the model in the folder `fit`.
fn saved_study(desk: &Desk) -> Study {
    let text = format!(
        "version = 1\nname = 'like'\nseed = 1\n[[estimator]]\nname = 'wlra'\n\
         [[scenario]]\nname = 'like'\nmodel = 'saved'\nmissing = true\nfile = '{}'",
        desk.path("fit").display()
    );
    Study::parse(&text, &Registry::default()).unwrap()
}

#[test]
fn a_saved_model_predicts_the_error_of_its_own_fit() {
    let desk = Desk::new().with_cases(&["defaults/saved-study"]);
    desk.fit(
        "wlra saved-study.csv --rank 2 --set row_intercepts=true --set ridge=held-out --out fit",
    );
    let study = saved_study(&desk);
    let estimator = Wlra::default().row_intercepts(true).ridge(Ridge::HeldOut).starts(1);
    let error = |replicate: usize| {
        let sample = study.simulate(600, replicate, false).unwrap();
        let found = estimator.fit(&Data::new(sample.values()).unwrap(), 2).unwrap();
        subspace_error(found.basis().unwrap(), sample.basis().unwrap()).unwrap()
    };
    let mean = (0..5).map(error).sum::<f64>() / 5.0;
    assert!((0.38..0.62).contains(&mean), "{mean}");
}

#[test]
fn draws_have_the_signal_and_the_missing_cells_of_the_data_whatever_the_ridge() {
    let mut model = Factors::new(9, 800, 20, 1);
    let mut measurements = model.measurements(0.2, 0.8);
    let mut counts = model.counts(0.2, 0.4);
    for values in [&mut measurements, &mut counts] {
        values.submatrix_mut(0, 0, 400, 10).fill(f64::NAN);
    }
    let length = model.loadings.norm_l2();
    let fits = [
        ("wlra", &measurements, length),
        ("wlra --set ridge=60", &measurements, length),
        ("laplace --set ridge=20", &measurements, length),
        ("poisson --set ridge=40", &counts, 0.4 * length),
    ];
    for (line, values, length) in fits {
        let desk = Desk::new().with("data.csv", csv(values.as_ref()));
        desk.fit(&format!("{line} data.csv --rank 1 --out fit"));
        let sample = saved_study(&desk).simulate(4000, 0, false).unwrap();
        let ratio = sample.loadings().unwrap().norm_l2() / length;
        assert!((0.85..1.15).contains(&ratio), "{line}: {ratio}");
        for j in [0, 19] {
            let shares = [sample.values(), values.as_ref()].map(|table| {
                table.col(j).iter().filter(|y| y.is_nan()).count() as f64 / table.nrows() as f64
            });
            assert!((shares[0] - shares[1]).abs() < 0.03, "{line}: {shares:?}");
        }
    }
}

/// Every number and every text in `value`.
fn leaves<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| leaves(field, found)),
        leaf => found.push(leaf),
    }
}

#[test]
fn no_row_can_be_read_from_a_saved_model() {
    let mut model = Factors::new(10, 120, 8, 2);
    let mut measurements = model.measurements(0.2, 0.5);
    measurements.row_mut(17).fill(f64::NAN);
    let complete = model.measurements(0.0, 0.5);
    let counts = model.counts(0.0, 1.5);
    let fits = [
        ("wlra", &measurements),
        ("laplace", &measurements),
        ("mixture", &measurements),
        ("variance-ignoring", &measurements),
        ("fastica", &complete),
        ("poisson --set offset=row-totals", &counts),
    ];
    for (line, values) in fits {
        let desk = Desk::new().with("data.csv", csv(values.as_ref()));
        desk.fit(&format!("{line} data.csv --rank 2 --out fit"));
        let file = desk.json("fit/model.json");
        let mut held = Vec::new();
        leaves(&file, &mut held);
        let is_pattern =
            |text: &str| text.len() == 8 && text.chars().all(|mark| ".x".contains(mark));
        assert!(!held.iter().filter_map(|leaf| leaf.as_str()).any(is_pattern), "{line}");
        assert!(!file["fit"].to_string().contains("[17]"), "{line}");

        let scores = desk.numbers("fit/scores.csv");
        let cells = scores.col_iter().chain(values.col_iter()).flat_map(|column| column.iter());
        let offsets = values.row_iter().map(|row| row.sum().ln());
        let private: Vec<f64> =
            cells.copied().chain(offsets).filter(|x| x.fract() != 0.0).collect();
        for number in held.iter().filter_map(|leaf| leaf.as_f64()) {
            assert!(!private.iter().any(|x| (x - number).abs() < 1e-10), "{line}: {number}");
        }
        let largest = values.col(0).iter().copied().fold(f64::MIN, f64::max);
        assert!(file["preparation"]["ranges"][0][1].as_f64().unwrap() > largest, "{line}");
    }
}

#[test]
fn a_model_of_the_earlier_format_still_draws() {
    let path = project_file("tests/formats/models/wlra-gaps.json");
    let desk = Desk::new().with("fit", std::fs::read(path).unwrap());
    let sample = saved_study(&desk).simulate(500, 0, false).unwrap();
    assert!(sample.values().has_nan() && sample.latents().unwrap().is_all_finite());
}
