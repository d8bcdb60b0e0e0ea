//! Standard errors and score deviations against how often their intervals hold the truth.

use latentkit::MarginalFamily::{self, *};
use latentkit::faer::Mat;
use latentkit::{Context, Fit, Rotation, Table};

use crate::{DISPERSION, Draws, THRESHOLDS, data, fit, goodness, normal, ramp, waves};

/// The shares of 95% intervals that hold the true slopes, and the true latents, at counts of about `mean`.
fn poisson_coverage(mean: f64, trials: u64) -> [f64; 2] {
    let (slopes, n) = (ramp(6, 0.4, 1.0), if mean < 1.0 { 2000 } else { 300 });
    let mut held = [0.0; 2];
    for seed in 0..trials {
        let mut draws = Draws::new(seed);
        let latents = draws.normal(n, 1);
        let y = draws.counts(&latents * slopes.transpose(), |_| mean.ln() - 0.25);
        let fit = fit(&normal().family(Poisson), &y, 1).unwrap();
        assert!(fit.report().stop.is_ok(), "{mean}, seed {seed}: {:?}", fit.report());
        let (errors, scores, deviations) = (
            fit.standard_errors(&data(&y)).unwrap(),
            fit.transform(&data(&y)).unwrap(),
            fit.score_deviations(&data(&y)).unwrap(),
        );
        held[0] += (0..6)
            .filter(|&j| (fit.slopes()[(j, 0)] - slopes[(j, 0)]).abs() < 1.96 * errors[(j, 0)])
            .count() as f64
            / 6.0;
        // A score's deviation takes the parameters as known, so the latents are put on the fit's own scale.
        let centred = |m: &Mat<f64>| m - Mat::full(n, 1, m.sum() / n as f64);
        let (truth, scores) =
            (centred(&latents) * (slopes.sum() / fit.slopes().sum()), centred(&scores));
        held[1] += (0..n)
            .filter(|&i| (scores[(i, 0)] - truth[(i, 0)]).abs() < 1.96 * deviations[(i, 0)])
            .count() as f64
            / n as f64;
    }
    held.map(|count| count / trials as f64)
}

/// The share of 95% intervals that hold the rotated true slopes of 10 binary items at rank 2.
fn rotated_coverage(rotation: Rotation, trials: u64) -> f64 {
    let slopes =
        Mat::from_fn(
            10,
            2,
            |j, a| if j % 2 == a { 1.7 - 0.3 * a as f64 } else { 0.1 * (j % 4) as f64 },
        );
    let (truth, context) = (
        rotation.apply(slopes.as_ref()).unwrap().loadings().to_owned(),
        Context::default().with_threads(1),
    );
    let mut held = 0;
    for seed in 0..trials {
        let mut draws = Draws::new(seed);
        let signal = draws.normal(3000, 2) * slopes.transpose();
        let y = draws.binary(signal);
        let fit = fit(&normal(), &y, 2).unwrap();
        let rotated =
            rotation.apply_to_fit(&normal(), &fit, &data(&y), &Context::default()).unwrap();
        let tables = rotated.tables(&fit, &data(&y), &context).unwrap();
        let Table { values: errors, .. } =
            tables.iter().find(|table| table.name == "standard_errors").unwrap();
        let swap = usize::from(rotated.loadings()[(0, 0)] < rotated.loadings()[(0, 1)]);
        held += (0..20)
            .map(|at| (at / 2, at % 2))
            .filter(|&(j, a)| {
                (rotated.loadings()[(j, a)] - truth[(j, a ^ swap)]).abs() < 1.96 * errors[(j, a)]
            })
            .count();
    }
    held as f64 / (20 * trials) as f64
}

/// The shares of 95% intervals that hold the slopes and the family's own parameters, and of tests at 5% that reject the true model.
///
/// The data has 4 columns for each of `rank` + 1, and one cell in 50 missing.
fn calibration(family: MarginalFamily, rank: usize, (rows, trials): (usize, u64)) -> [f64; 3] {
    let (slopes, context) = (waves(4 * rank + 4, rank), Context::default().with_threads(1));
    let link = if matches!(family, Poisson | NegativeBinomial) { 0.5 } else { 1.0 };
    let mut tallies = [(0.0, 0.0); 3];
    let mut add = |kind: usize, holds: bool| {
        tallies[kind] = (tallies[kind].0 + f64::from(holds), tallies[kind].1 + 1.0)
    };
    for seed in 0..trials {
        let mut draws = Draws::new(seed);
        let y = draws.table(rows, &slopes, &[family]);
        let y = draws.holed(y, 0.02);
        let found = fit(&normal().family(family), &y, rank).unwrap();
        assert!(found.report().stop.is_ok(), "{family:?}, seed {seed}: {:?}", found.report());
        let signs = found.slopes().transpose() * &slopes;
        for estimate in found.estimates(&data(&y), &context).unwrap() {
            let (j, a) = (estimate.variable.unwrap(), estimate.component.unwrap_or(0));
            let truth = match estimate.name.as_str() {
                "loadings" => link * slopes[(j, a)] * signs[(a, a)].signum(),
                "intercepts" => continue,
                "dispersions" => DISPERSION,
                "noise_variances" if family == Mixture => 4.0 - 3.75 * (-0.2_f64).exp(),
                "noise_variances" => 1.0,
                threshold => THRESHOLDS[threshold[1..].parse::<usize>().unwrap() - 1],
            };
            let holds = estimate
                .standard_error
                .is_some_and(|error| (estimate.value - truth).abs() < 1.96 * error);
            add(usize::from(estimate.name != "loadings"), holds);
        }
        goodness(&found, &y).get("p_value").into_iter().for_each(|&p| add(2, p < 0.05));
    }
    tallies.map(|(held, all)| held / all)
}

#[test]
fn intervals_and_tests_are_calibrated_in_every_family() {
    for family in [Ordinal, NegativeBinomial, Gaussian, Laplace, Mixture] {
        let [slopes, own, rejected] = calibration(family, 1, (400, 40));
        assert!((0.9..0.99).contains(&slopes) && own > 0.84, "{family:?}: {slopes}, {own}");
        assert!(rejected.is_nan() || rejected < 0.16, "{family:?}: {rejected}");
    }
    let [slopes, own, _] = calibration(Ordinal, 3, (1000, 6));
    assert!((0.89..0.99).contains(&slopes) && (0.9..0.99).contains(&own), "{slopes}, {own}");
}

#[test]
#[ignore = "the figures in docs/methods/marginal.md; it takes many minutes"]
fn measure_each_family() {
    for family in [Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian, Laplace, Mixture] {
        let has_test = matches!(family, Bernoulli | Ordinal | Gaussian);
        for (rank, size) in [
            (1, (1000, if has_test { 1000 } else { 300 })),
            (4, (2000, if has_test { 300 } else { 60 })),
        ] {
            let [slopes, own, rejected] = calibration(family, rank, size);
            println!(
                "{family:?}, rank {rank}, {size:?}: slopes {slopes:.3}, own {own:.3}, rejected {rejected:.3}"
            );
        }
    }
}

#[test]
fn intervals_hold_the_truth_at_small_and_large_counts() {
    for mean in [1.0, 10_000.0] {
        let [slopes, latents] = poisson_coverage(mean, 60);
        assert!(
            slopes > 0.87 && slopes < 1.0 && (0.93..0.97).contains(&latents),
            "{mean}: {slopes}, {latents}"
        );
    }
}

#[test]
fn intervals_hold_the_truth_after_a_rotation() {
    for rotation in [Rotation::Varimax, Rotation::Oblimin] {
        let held = rotated_coverage(rotation, 15);
        assert!((0.91..0.985).contains(&held), "{rotation:?}: {held}");
    }
}

#[test]
fn counts_near_a_billion_take_no_more_iterations_than_small_ones() {
    let mut draws = Draws::new(1);
    let signal = draws.normal(200, 1) * ramp(6, 0.3, 0.6).transpose();
    let fit = fit(&normal(), &draws.counts(signal, |_| 20.0), 1).unwrap();
    assert!(fit.report().stop.is_ok() && fit.report().iterations < 40, "{:?}", fit.report());
}

#[test]
#[ignore = "the figures in docs/methods/marginal.md; it takes minutes"]
fn measure_coverage() {
    for mean in [0.1, 1.0, 10.0, 100.0, 10_000.0] {
        let [slopes, latents] = poisson_coverage(mean, 1000);
        println!("mean count {mean}: slopes {slopes:.3}, latents {latents:.3}");
        assert!((0.92..=0.98).contains(&slopes));
    }
    for rotation in [Rotation::Varimax, Rotation::Oblimin] {
        println!("{rotation:?}: {:.3}", rotated_coverage(rotation, 200));
    }
}
