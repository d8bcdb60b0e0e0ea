//! The choice of a rank and of a ridge.

use latentkit::faer::Mat;
use latentkit::{
    Catalogue, Context, CrossValidation, Data, Domain, ParallelAnalysis, Pca, Settings, Wlra,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use crate::support::{Desk, Simulated, csv};

/// How often, in `trials` data sets of ranks 1 to 4 in turn, each method finds the true rank.
fn successes(name: &str, trials: u64) -> (u64, u64) {
    let estimator = Catalogue::default().get(name).unwrap();
    let domain = estimator.accepts().domain;
    let context = Context::default().with_threads(1);
    let noise = |j: usize| if name == "variance-ignoring" { 0.4 + 0.04 * j as f64 } else { 0.7 };
    let mut held_out = 0;
    let mut parallel = 0;
    for seed in 0..trials {
        let rank = 1 + seed as usize % 4;
        let mut values = Simulated::new(seed, (300, 24, rank), domain, noise).values;
        if estimator.accepts().missing {
            (0..720).for_each(|at| values[(at % 300, (7 * at + at / 300) % 24)] = f64::NAN);
        }
        let data = Data::new(values.as_ref()).unwrap();
        let ranks = CrossValidation::default().ranks(estimator.as_ref(), &data, &context).unwrap();
        held_out += u64::from(ranks.recommended().rank == rank);
        assert!(
            ranks.recommended().rank != rank || ranks.parsimonious().rank == rank,
            "{name}, seed {seed}"
        );
        parallel += u64::from(ParallelAnalysis::new(&data, 8, &context).unwrap().rank() == rank);
    }
    (held_out, parallel)
}

#[test]
fn a_clear_signal_gives_the_true_rank_nine_times_in_ten() {
    for name in ["pca", "variance-ignoring"] {
        let (held_out, parallel) = successes(name, 20);
        assert!(held_out >= 18 && parallel >= 18, "{name}: {held_out} and {parallel} of 20");
    }
}

#[test]
fn noise_has_rank_zero_and_exact_data_no_more_than_its_own() {
    let context = Context::default();
    let validation = CrossValidation::default();
    let noise = Simulated::new(5, (300, 10, 1), Domain::Real, |_| 1e6).values;
    let data = Data::new(noise.as_ref()).unwrap();
    let ranks = validation.ranks(&Pca::default(), &data, &context).unwrap();
    assert_eq!(
        (ranks.recommended().rank, ParallelAnalysis::new(&data, 5, &context).unwrap().rank()),
        (0, 0)
    );
    // The loss is then the variance, and its standard error that of a mean of 3,000 squares.
    let loss = ranks.recommended().loss / 1e12;
    let error = ranks.recommended().standard_error / 1e12;
    assert!(
        (loss - 1.0).abs() < 3.0 * error && (error / (2.0_f64 / 3000.0).sqrt() - 1.0).abs() < 0.15
    );

    let exact = Simulated::new(5, (50, 10, 2), Domain::Real, |_| 0.0).values;
    let ranks =
        validation.ranks(&Pca::default(), &Data::new(exact.as_ref()).unwrap(), &context).unwrap();
    assert!(ranks.recommended().rank == 2 && ranks.refusal().is_some());
}

#[test]
fn cells_of_weight_zero_do_not_count() {
    let values = Simulated::easy().values;
    let weights = Mat::from_fn(200, 8, |i, j| f64::from((i + 3 * j) % 11 > 0));
    let spoiled =
        Mat::from_fn(200, 8, |i, j| if weights[(i, j)] == 0.0 { 99.0 } else { values[(i, j)] });
    let loss = |values: &Mat<f64>| {
        let data = Data::new(values.as_ref()).unwrap().with_weights(weights.as_ref()).unwrap();
        let validation = CrossValidation::default().through_rank(2).patience(0);
        validation.ranks(&Wlra::default(), &data, &Context::default()).unwrap().recommended().loss
    };
    assert!((loss(&spoiled) / loss(&values) - 1.0).abs() < 1e-4);
}

#[test]
fn the_command_writes_a_table_a_figure_and_a_recommendation() {
    let desk = Desk::new().with("a.csv", csv(Simulated::easy().values.as_ref()));
    let run = desk
        .run("rank variance-ignoring a.csv --standardize --max-rank 6 --out one --threads 1")
        .succeeded();
    assert!(
        run.out.contains("Recommended rank: 2") && run.out.contains("cannot be identified"),
        "{}",
        run.out
    );
    let report = desk.json("one/report.json");
    assert!(report["recommended_rank"] == 2 && report["parallel_analysis_rank"] == 2);
    assert!(
        desk.text("one/rank.csv").starts_with("rank,loss,standard_error,")
            && desk.path("one/figure.svg").exists()
    );
    desk.run("rank variance-ignoring a.csv --standardize --max-rank 6 --out three --threads 3")
        .succeeded();
    assert_eq!(desk.text("one/rank.csv"), desk.text("three/rank.csv"));

    assert!(
        desk.run("rank fastica a.csv --max-rank 3").succeeded().out.contains("Recommended rank: 2")
    );
    desk.run("rank erm a.csv").refused(&["labels"]);
    desk.run("rank pca a.csv --choose-ridge").refused(&["no ridge"]);
}

#[test]
fn held_out_cells_choose_a_ridge_between_the_extremes() {
    let binary = Simulated::new(6, (150, 12, 2), Domain::Binary, |_| 0.0).values;
    let counts = Simulated::new(6, (100, 12, 2), Domain::Counts, |_| 0.0).values;
    let desk = Desk::new().with("b.csv", csv(binary.as_ref())).with("n.csv", csv(counts.as_ref()));
    desk.run("rank logistic b.csv --rank 2 --choose-ridge=0.05,2,100 --set starts=1 --out ridge")
        .succeeded();
    assert!(
        desk.json("ridge/report.json")["recommended_ridge"] == 2.0
            && desk.numbers("ridge/ridge.csv").nrows() == 3
    );
    desk.run("rank poisson n.csv --set offset=row-totals --set starts=1 --max-rank 1 --out totals")
        .succeeded();
    assert!(desk.json("totals/report.json")["recommended_rank"] == 1);
}

#[test]
fn independent_columns_have_rank_zero_under_row_totals_robust_losses_and_small_weights() {
    let mut rng = ChaCha8Rng::seed_from_u64(9);
    let counts = Mat::from_fn(300, 6, |i, j| {
        rng.sample(Poisson::new(((2 + i % 9) * (j + 2)) as f64).unwrap())
    });
    let skewed =
        Mat::from_fn(300, 6, |_, _| rng.random::<f64>() + 30.0 * f64::from(rng.random_bool(0.1)));
    let rare = Mat::from_fn(300, 6, |_, _| f64::from(rng.random_bool(0.15)));
    let desk = Desk::new()
        .with("n.csv", csv(counts.as_ref()))
        .with("s.csv", csv(skewed.as_ref()))
        .with("b.csv", csv(rare.as_ref()))
        .with("w.csv", csv(Mat::full(300, 6, 1.0 / 300.0).as_ref()));
    for input in [
        "poisson n.csv --set offset=row-totals --max-rank 5",
        "laplace s.csv --max-rank 1",
        "logistic b.csv --weights w.csv --max-rank 1",
    ] {
        let run = desk.run(&format!("rank {input} --set starts=1")).succeeded();
        assert!(run.out.contains("Recommended rank: 0"), "{input}: {}", run.out);
    }
}

#[test]
fn the_grid_of_ridges_has_the_units_of_the_loss() {
    let values = Simulated::new(3, (60, 6, 1), Domain::Real, |_| 0.5).values;
    let top = |name: &str, scale: f64| {
        let estimator =
            Catalogue::default().build(name, &Settings::default().with("starts", "1")).unwrap();
        let scaled = scale * &values;
        let data = Data::new(scaled.as_ref()).unwrap();
        let ridges = CrossValidation::default().folds(2).ridges(
            estimator.as_ref(),
            &data,
            1,
            &[],
            &Context::default(),
        );
        ridges.unwrap().candidates()[8].ridge.unwrap()
    };
    for (name, ratio) in [("wlra", 1000.0), ("laplace", 1.0)] {
        assert!((top(name, 1000.0) / top(name, 1.0) / ratio - 1.0).abs() < 0.15, "{name}");
    }
}

#[test]
fn minor_factors_are_left_out_of_the_parsimonious_rank() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut normal = |rows, columns| {
        Mat::from_fn(rows, columns, |_, _| rng.sample::<f64, _>(rand_distr::StandardNormal))
    };
    let major = Mat::from_fn(5, 25, |a, j| if j % 5 == a { 0.75 - 0.05 * a as f64 } else { 0.0 });
    let minor = 0.13 * normal(7, 25);
    let values = normal(2800, 5) * major + normal(2800, 7) * minor + 0.65 * normal(2800, 25);
    let desk = Desk::new().with("survey.csv", csv(values.as_ref()));
    let run = desk.run("rank variance-ignoring survey.csv --standardize --out a").succeeded();
    assert!(
        desk.reported("a", "held_out_rank") > 7.0
            && desk.reported("a", "recommended_rank") == 5.0
            && desk.reported("a", "parsimonious_rank") == 5.0,
        "{}",
        run.out
    );
    let table = desk.numbers("a/rank.csv");
    let upto = desk.reported("a", "held_out_rank") as usize;
    assert!(
        (table.col(7).subrows(1, upto).sum() - 1.0).abs() < 0.02
            && run.out.contains("paired standard error")
    );
}
