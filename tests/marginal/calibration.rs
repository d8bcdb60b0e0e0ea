//! Standard errors, score deviations and tests of fit, against how often their intervals cover the truth.

use latentkit::MarginalFamily::{self, *};
use latentkit::faer::Mat;
use latentkit::{Context, Fit, Jackknife, Rotation};

use crate::{
    DISPERSION, Sampler, THRESHOLDS, cosine_slopes, data, fit, fit_statistics, linear_slopes,
    normal,
};

/// Counts how many trials succeed.
#[derive(Default)]
struct Tally {
    successes: u32,
    trials: u32,
}

impl Tally {
    fn add(&mut self, is_success: bool) {
        self.successes += u32::from(is_success);
        self.trials += 1;
    }

    /// Counts whether the 95% interval with this standard `error` about `estimate` covers the `truth`.
    fn add_interval(&mut self, estimate: f64, error: f64, truth: f64) {
        self.add((estimate - truth).abs() < 1.96 * error);
    }

    /// The proportion of successes, or NaN if there were no trials.
    fn rate(&self) -> f64 {
        f64::from(self.successes) / f64::from(self.trials)
    }
}

/// Asserts that a `rate` is within three binomial standard errors of its `nominal` value. The trials within
/// one data set are dependent, so only the `data_sets` count as independent ones.
#[track_caller]
fn assert_nominal(what: &str, rate: f64, nominal: f64, data_sets: u64) {
    let error = (nominal * (1.0 - nominal) / data_sets as f64).sqrt();
    assert!(
        (rate - nominal).abs() <= 3.0 * error,
        "{what}: {rate}, against {nominal} ± 3 × {error}"
    );
}

/// The coverage of the slopes and of the latents, over so many `data_sets` of Poisson counts of about `mean`.
fn poisson_coverage(mean: f64, data_sets: u64) -> [f64; 2] {
    let slopes = linear_slopes(6, 0.4, 1.0);
    let n = if mean < 1.0 { 2000 } else { 300 };
    let mut slope_coverage = Tally::default();
    let mut latent_coverage = Tally::default();
    for seed in 0..data_sets {
        let mut sampler = Sampler::new(seed);
        let latents = sampler.normal(n, 1);
        let y = sampler.counts(&latents * slopes.transpose(), |_| mean.ln() - 0.25);
        let fit = fit(&normal().family(Poisson), &y, 1).unwrap();
        assert!(fit.report().stop.is_ok(), "{mean}, seed {seed}: {:?}", fit.report());
        let errors = fit.standard_errors(&data(&y)).unwrap();
        for j in 0..6 {
            slope_coverage.add_interval(fit.slopes()[(j, 0)], errors[(j, 0)], slopes[(j, 0)]);
        }
        // A score's deviation takes the parameters as known, so the latents are put on the fit's own scale.
        let centred = |m: &Mat<f64>| m - Mat::full(n, 1, m.sum() / n as f64);
        let truth = centred(&latents) * (slopes.sum() / fit.slopes().sum());
        let scores = centred(&fit.transform(&data(&y)).unwrap());
        let deviations = fit.score_deviations(&data(&y)).unwrap();
        for i in 0..n {
            latent_coverage.add_interval(scores[(i, 0)], deviations[(i, 0)], truth[(i, 0)]);
        }
    }
    [slope_coverage.rate(), latent_coverage.rate()]
}

/// The coverage of the rotated slopes of 10 binary items at rank 2, over so many `data_sets`.
fn rotated_coverage(rotation: Rotation, data_sets: u64) -> f64 {
    let slope =
        |j: usize, a: usize| if j % 2 == a { 1.7 - 0.3 * a as f64 } else { 0.1 * (j % 4) as f64 };
    let slopes = Mat::from_fn(10, 2, slope);
    let truth = rotation.apply(slopes.as_ref()).unwrap().loadings().to_owned();
    let context = Context::default().with_threads(1);
    let mut coverage = Tally::default();
    for seed in 0..data_sets {
        let mut sampler = Sampler::new(seed);
        let signal = sampler.normal(3000, 2) * slopes.transpose();
        let y = sampler.binary(signal);
        let fit = fit(&normal(), &y, 2).unwrap();
        let rotated = rotation.apply_to_fit(&normal(), &fit, &data(&y), &context).unwrap();
        let jackknife = Jackknife::new(&fit, &data(&y), &context).unwrap();
        let errors = rotated.standard_errors(&fit, &jackknife).unwrap().loadings().to_owned();
        let estimates = rotated.loadings();
        let are_swapped = estimates[(0, 0)] < estimates[(0, 1)];
        for j in 0..10 {
            for a in 0..2 {
                let true_axis = if are_swapped { 1 - a } else { a };
                coverage.add_interval(estimates[(j, a)], errors[(j, a)], truth[(j, true_axis)]);
            }
        }
    }
    coverage.rate()
}

/// The coverage of the slopes and of the auxiliary parameters, and how often a test at 5% rejects the true model.
/// A rate is NaN if the family has no such parameter or test.
///
/// Each data set has 4(`rank` + 1) columns, and one cell in 50 missing.
fn calibration(family: MarginalFamily, rank: usize, rows: usize, data_sets: u64) -> [f64; 3] {
    let slopes = cosine_slopes(4 * rank + 4, rank);
    let context = Context::default().with_threads(1);
    let signal_factor = if matches!(family, Poisson | NegativeBinomial) { 0.5 } else { 1.0 };
    let mut slope_coverage = Tally::default();
    let mut auxiliary_coverage = Tally::default();
    let mut rejections = Tally::default();
    let mut blank_loadings = 0;
    for seed in 0..data_sets {
        let mut sampler = Sampler::new(seed);
        let y = sampler.table(rows, &slopes, &[family]);
        let y = sampler.with_missing(y, 0.02);
        let found = fit(&normal().family(family), &y, rank).unwrap();
        assert!(found.report().stop.is_ok(), "{family:?}, seed {seed}: {:?}", found.report());
        let signs = found.slopes().transpose() * &slopes;
        let errors =
            Jackknife::new(&found, &data(&y), &context).unwrap().standard_errors(None).unwrap();
        for estimate in found.estimates(&data(&y), &context).unwrap() {
            let j = estimate.variable.unwrap();
            let a = estimate.component.unwrap_or(0);
            let truth = match estimate.name.as_str() {
                "loadings" => signal_factor * slopes[(j, a)] * signs[(a, a)].signum(),
                "intercepts" => continue,
                "dispersions" => DISPERSION,
                "noise_variances" if family == Mixture => 4.0 - 3.75 * (-0.2_f64).exp(),
                "noise_variances" => 1.0,
                threshold => THRESHOLDS[threshold[1..].parse::<usize>().unwrap() - 1],
            };
            let tally = if estimate.name == "loadings" {
                &mut slope_coverage
            } else {
                &mut auxiliary_coverage
            };
            // Tied axes are blank by design. Any other estimate with no standard error counts as a miss.
            if estimate.name == "loadings" && rank > 1 && errors.of(&estimate).is_none() {
                blank_loadings += 1;
                continue;
            }
            tally.add_interval(estimate.value, errors.of(&estimate).unwrap_or(0.0), truth);
        }
        if let Some(&p_value) = fit_statistics(&found, &y).get("p_value") {
            rejections.add(p_value < 0.05);
        }
    }
    assert!(4 * blank_loadings < data_sets as usize * slopes.nrows() * rank, "{blank_loadings}");
    [slope_coverage.rate(), auxiliary_coverage.rate(), rejections.rate()]
}

#[test]
fn intervals_and_tests_are_calibrated_in_every_family() {
    for family in [Ordinal, NegativeBinomial, Gaussian, Laplace, Mixture] {
        let [slopes, auxiliary, rejected] = calibration(family, 1, 400, 40);
        assert!(
            (0.9..0.99).contains(&slopes) && auxiliary > 0.84,
            "{family:?}: {slopes}, {auxiliary}"
        );
        let has_test = matches!(family, Ordinal | Gaussian);
        assert!(
            if has_test { rejected < 0.16 } else { rejected.is_nan() },
            "{family:?}: {rejected}"
        );
    }
    let [slopes, auxiliary, _] = calibration(Ordinal, 3, 1000, 6);
    assert!(
        (0.89..0.99).contains(&slopes) && (0.9..0.99).contains(&auxiliary),
        "{slopes}, {auxiliary}"
    );
}

#[test]
fn intervals_cover_the_truth_at_small_and_large_counts() {
    for mean in [1.0, 10_000.0] {
        let [slopes, latents] = poisson_coverage(mean, 60);
        assert!(
            slopes > 0.87 && slopes < 1.0 && (0.93..0.97).contains(&latents),
            "{mean}: {slopes}, {latents}"
        );
    }
}

#[test]
fn intervals_cover_the_truth_after_a_rotation() {
    for rotation in [Rotation::Varimax, Rotation::Oblimin] {
        let coverage = rotated_coverage(rotation, 15);
        assert!((0.91..0.985).contains(&coverage), "{rotation:?}: {coverage}");
    }
}

#[test]
fn counts_near_a_billion_take_no_more_iterations_than_small_ones() {
    let mut sampler = Sampler::new(1);
    let signal = sampler.normal(200, 1) * linear_slopes(6, 0.3, 0.6).transpose();
    let fit = fit(&normal(), &sampler.counts(signal, |_| 20.0), 1).unwrap();
    assert!(fit.report().stop.is_ok() && fit.report().iterations < 40, "{:?}", fit.report());
}

#[test]
#[ignore = "the figures in docs/methods/uncertainty.md; it takes many minutes"]
fn measure_each_family() {
    for family in [Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian, Laplace, Mixture] {
        let has_test = matches!(family, Bernoulli | Ordinal | Gaussian);
        let data_sets = if has_test { [1000, 300] } else { [300, 60] };
        for (rank, rows, data_sets) in [(1, 1000, data_sets[0]), (4, 2000, data_sets[1])] {
            let [slopes, auxiliary, rejected] = calibration(family, rank, rows, data_sets);
            let case = format!("{family:?}, rank {rank}, {data_sets} data sets of {rows} rows");
            println!(
                "{case}: slopes {slopes:.3}, auxiliary {auxiliary:.3}, rejected {rejected:.3}"
            );
            assert_nominal(&case, slopes, 0.95, data_sets);
            if !matches!(family, Bernoulli | Poisson) {
                assert_nominal(&case, auxiliary, 0.95, data_sets);
            }
            if has_test {
                assert_nominal(&case, rejected, 0.05, data_sets);
            }
        }
    }
}

#[test]
#[ignore = "the figures in docs/methods/uncertainty.md; it takes minutes"]
fn measure_coverage() {
    for mean in [0.1, 1.0, 10.0, 100.0, 10_000.0] {
        let [slopes, latents] = poisson_coverage(mean, 1000);
        println!("mean count {mean}: slopes {slopes:.3}, latents {latents:.3}");
        assert_nominal("slopes", slopes, 0.95, 1000);
        assert_nominal("latents", latents, 0.95, 1000);
    }
    for rotation in [Rotation::Varimax, Rotation::Oblimin] {
        let coverage = rotated_coverage(rotation, 200);
        println!("{rotation:?}: {coverage:.3}");
        assert_nominal("rotated slopes", coverage, 0.95, 200);
    }
}
