//! The bootstrap's bound, intervals and stability.

use latentkit::faer::Mat;
use latentkit::{Bootstrap, Catalogue, Context, Data, Domain, FastIca, Pca, principal_angles};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::support::{Desk, Simulated, csv};

/// The share of `trials` data sets in which the 95% bound on the angle holds.
fn coverage(name: &str, n: usize, trials: u32, replicates: usize) -> f64 {
    let estimator = Catalogue::default().get(name).unwrap();
    let noise = |j: usize| if name == "pca" { 0.7 } else { 0.4 + 0.08 * j as f64 };
    let holds = |&seed: &u32| {
        let truth = Simulated::new(seed.into(), (n, 10, 2), Domain::Real, noise);
        let data = Data::new(truth.values.as_ref()).unwrap();
        let context = Context::default().with_seed(seed.into()).with_threads(1);
        let fit = estimator.fit_with(&data, 2, &context).unwrap();
        let found = Bootstrap::default().replicates(replicates).run(
            estimator.as_ref(),
            fit.as_ref(),
            &data,
            &context,
        );
        principal_angles(fit.basis().unwrap(), truth.loadings.as_ref()).unwrap()[1]
            <= found.unwrap().angle_bound().unwrap()
    };
    (0..trials).filter(holds).count() as f64 / f64::from(trials)
}

#[test]
fn the_bound_on_the_angle_holds_about_as_often_as_it_says() {
    let share = coverage("pca", 200, 300, 39);
    assert!((0.90..=0.99).contains(&share), "{share}");
}

#[test]
#[ignore = "the same with more trials and resamples; it takes minutes"]
fn measure_how_often_the_bound_holds() {
    for (name, n, trials) in
        [("pca", 100, 1000), ("pca", 1000, 1000), ("variance-ignoring", 300, 400)]
    {
        let share = coverage(name, n, trials, 199);
        println!("{name}, n = {n}: the bound held in {share:.3} of {trials}");
        assert!((0.90..=0.99).contains(&share));
    }
}

#[test]
fn intervals_are_as_wide_as_theory_says() {
    // A lone column's loading is its standard deviation, whose standard error is σ/√(2n).
    let values = Simulated::new(7, (2000, 1, 1), Domain::Real, |_| 0.0).values;
    let data = Data::new(values.as_ref()).unwrap();
    let pca = Pca::default();
    let fit = pca.fit(&data, 1).unwrap();
    let found =
        Bootstrap::default().replicates(999).run(&pca, &fit, &data, &Context::default()).unwrap();
    let (low, high) = found.loading_intervals().unwrap();
    let expected = 2.0 * 1.96 * fit.variances()[0].sqrt() / 4000_f64.sqrt();
    assert!(((high[(0, 0)] - low[(0, 0)]) / expected - 1.0).abs() < 0.12);
}

#[test]
fn gaussian_sources_are_the_unstable_ones() {
    let mut rng = ChaCha8Rng::seed_from_u64(8);
    let sources = Mat::from_fn(1500, 5, |_, a| match a {
        0 => rng.random_range(-1.7..1.7),
        _ => rng.sample::<f64, _>(rand_distr::StandardNormal),
    });
    let values = &sources * Mat::from_fn(5, 5, |a, j| if a == j { 1.0 } else { 0.3 });
    let data = Data::new(values.as_ref()).unwrap();
    let ica = FastIca::default();
    let fit = ica.fit(&data, 5).unwrap();
    let mut stability = Bootstrap::default()
        .replicates(19)
        .run(&ica, &fit, &data, &Context::default())
        .unwrap()
        .stability()
        .to_vec();
    stability.sort_by(f64::total_cmp);
    assert!(stability[4] > 0.99 && stability[3] < 0.95, "{stability:?}");
}

#[test]
fn failed_resamples_widen_the_bound() {
    // A third of the resamples miss the one row in which the last column varies.
    let mut values = Simulated::easy().values;
    (0..200).for_each(|i| values[(i, 7)] = f64::from(i == 0));
    let desk = Desk::new().with("a.csv", csv(values.as_ref()));
    let run = desk.fit("pca a.csv --rank 2 --standardize --bootstrap 40 --out fit");
    assert!(
        run.err.contains("resamples could not be fitted") && run.err.contains("`x8`"),
        "{}",
        run.err
    );
    assert_eq!(desk.json("fit/report.json")["bootstrap"]["angle_bound_degrees"], 90.0);
}

#[test]
fn the_command_gives_the_same_aligned_intervals_on_any_number_of_threads() {
    let desk = Desk::new().with("a.csv", csv(Simulated::easy().values.as_ref()));
    for threads in [1, 3] {
        let run = desk.fit(&format!(
            "pca a.csv --rank 2 --rotate varimax --bootstrap 50 --threads {threads} --out {threads}"
        ));
        assert!(run.out.contains("subspace") && run.out.contains("stability"));
    }
    assert_eq!(desk.text("1/loading_intervals.csv"), desk.text("3/loading_intervals.csv"));
    for row in desk.numbers("1/loading_intervals.csv").row_iter() {
        let loading = row[1];
        let low = row[2];
        let high = row[3];
        assert!(low < loading && loading < high && high - low < 0.8, "{row:?}");
    }
    desk.run("fit pca a.csv --rank 2 --bootstrap 5").refused(&["19"]);
}
