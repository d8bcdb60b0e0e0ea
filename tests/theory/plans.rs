//! Limits, variances, bounds and predictions against closed forms and against simulation.

use latentkit::faer::Mat;
use latentkit::{
    Caveat, Context, Data, DataModel, Draw, Plan, Registry, Results, RunOptions, Sample, Shard,
    Study, StudyErrorKind, Theory,
};

use super::common::latentkit;
use super::study;

const POSTER: &str = "[[estimator]]; name = 'variance-ignoring'; settings = { correlation = false, bounded = false }";
const PCA: &str = "[[estimator]]; name = 'pca'";

fn plan(estimators: &str, scenario: &str, error: f64) -> Plan {
    study(&format!("sizes = [1000]; replicates = 10; {estimators}"), scenario)
        .plan(error, &RunOptions::default())
        .unwrap()
}

#[track_caller]
fn assert_within(found: Option<f64>, wanted: f64, tolerance: f64) {
    assert!(
        found.is_some_and(|found| (found / wanted - 1.0).abs() <= tolerance),
        "{found:?} is not {wanted}"
    );
}

#[test]
fn variances_and_bounds_under_unequal_noise_are_the_known_ones() {
    let estimators =
        format!("{PCA}; {POSTER}; [[estimator]]; name = 'variance-ignoring'; id = 'correlations'");
    for (noise, [bound, poster, correlations]) in [
        ("[0.7, 1.1]", [6.432, 6.529, 6.538]),
        ("[0.3, 1.5]", [6.840, 7.797, 7.154]),
        ("[0.1, 2.2]", [12.98, 18.27, 14.29]),
    ] {
        let plan = plan(&estimators, &format!("factor_sd = [2, 1.5]; noise_sd = {noise}"), 0.02);
        let rows = plan.rows();
        assert_within(rows[1].bound, bound, 0.001);
        assert_within(rows[1].variance, poster, 0.02);
        assert_within(rows[2].variance, correlations, 0.02);
        assert_eq!((rows[1].limit, rows[1].limit_se), (Some(0.0), Some(0.0)));
        assert!(
            rows[0].is_out_of_reach()
                && rows[0].rows_needed.is_none()
                && rows[0].efficiency.is_none()
        );
    }
}

#[test]
fn pca_under_equal_noise_has_andersons_variance_and_is_efficient() {
    // Each of the d − k directions adds (λ + 1)/λ² for a component of variance λ. The two are tied here.
    let wanted = 8.0 * 2.0 * 5.0 / 16.0;
    for subspace in ["cosine", "random"] {
        let plan = plan(
            &format!("{PCA}; [[estimator]]; name = 'wlra'"),
            &format!("factor_sd = 2; subspace = '{subspace}'"),
            0.05,
        );
        for row in plan.rows() {
            assert_within(row.variance, wanted, 0.02);
            assert_within(row.bound, wanted, 1e-6);
        }
    }
}

#[test]
fn the_bound_and_the_variance_of_laplace_sources_are_the_known_ones() {
    let fastica = "[[estimator]]; name = 'fastica'; settings = { contrast = 'logcosh' }";
    let laplace = plan(fastica, "model = 'sources'; dim = 4", 0.05);
    let row = &laplace.rows()[0];
    assert_within(row.bound, 2.0 / 3.0, 0.001);
    assert_within(row.variance, 1.257, 0.05);
    assert_eq!((row.metric, row.limit), ("amari_distance", Some(0.0)));
    let uniform = plan(fastica, "model = 'sources'; dim = 2; latent = 'uniform'", 0.05);
    assert!(uniform.rows()[0].bound.is_none() && uniform.rows()[0].reasons.len() == 1);
}

#[test]
fn maximum_likelihood_reaches_the_bound_that_the_marginal_score_gives() {
    let marginal =
        "[[estimator]]; name = 'marginal'; settings = { latent = 'normal', prior = 'none' }";
    for (more, tolerance) in [
        ("dim = 6; observation = 'bernoulli-logit'", 0.01),
        ("dim = 4; observation = 'ordinal-logit'", 0.01),
        (
            "dim = 4; missing = 0.3; settings.marginal = { family = 'gaussian' }; noise_sd = [0.8, 1.2]",
            0.07,
        ),
    ] {
        let plan =
            plan(marginal, &format!("rank = 1; subspace = 'ramp'; slopes = [1, 2]; {more}"), 0.05);
        let row = &plan.rows()[0];
        assert_within(row.variance, row.bound.unwrap(), tolerance);
        assert_eq!(row.limit, Some(0.0));
    }
}

#[test]
fn a_simulated_bound_nears_the_closed_form_when_the_latent_says_little() {
    // With a strong signal, the subspace's information is that of a regression on known latents: κ λ for each direction.
    let plan = plan(PCA, "dim = 3; rank = 1; factor_sd = 8; noise = 'student-t'", 0.05);
    let pca = plan.rows()[0].variance.unwrap();
    let bound = plan.rows()[0].bound.unwrap();
    // Student's t₅ has κ = 1.25 at unit variance. Two residuals of three cells keep only some of that gain.
    assert!(2.0 / (64.0 * 1.25) < bound && bound < pca, "{bound} and {pca}");
}

#[test]
fn the_rows_that_a_plan_gives_reach_the_stated_error() {
    for (estimator, error) in [(POSTER, 0.05), (PCA, 0.09)] {
        let scenario = "factor_sd = [2, 1.5]; noise_sd = [0.7, 1.1]";
        let rows = plan(estimator, scenario, error).rows()[0].rows_needed.unwrap();
        let results = study(&format!("sizes = [{rows}]; replicates = 200; {estimator}"), scenario)
            .run(&RunOptions::default())
            .unwrap();
        assert_within(Some(results.summary()[0].mean), error, 0.05);
    }
}

#[test]
fn what_theory_cannot_know_is_blank_with_a_reason() {
    let is_blank = |row: &Theory<'_>| {
        row.variance.is_none() && row.rows_needed.is_none() && !row.reasons.is_empty()
    };
    for (estimator, scenario) in [
        (PCA, "noise = 'cauchy'"),
        (PCA, "per_n = { dim = 0.01 }"),
        (PCA, "fit_rank = 3"),
        (
            "[[estimator]]; name = 'fastica'; settings = { contrast = 'cube' }",
            "model = 'sources'; dim = 2; latent = 'gaussian'",
        ),
        (POSTER, "dim = 4; rank = 1; subspace = 'given'; loadings = [[1], [1], [0], [0]]"),
    ] {
        let plan = plan(estimator, scenario, 0.05);
        assert!(is_blank(&plan.rows()[0]), "{:?}", plan.rows());
    }
    let refusal = study(&format!("sizes = [10]; replicates = 1; {PCA}"), "")
        .plan(0.0, &RunOptions::default());
    assert_eq!(refusal.unwrap_err().kind(), StudyErrorKind::InvalidOption);
}

/// The built-in low-rank model as a user's own, which states nothing of its population. Each row appears `copies` times.
struct Opaque {
    copies: usize,
}

impl DataModel for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }

    fn columns(&self) -> usize {
        10
    }

    fn rank(&self) -> usize {
        2
    }

    fn sample(&self, draw: &Draw) -> latentkit::Result<Sample> {
        let distinct = super::draw(
            "factor_sd = [2, 1.5]; noise_sd = [0.3, 1.5]",
            draw.n.div_ceil(self.copies),
            draw.seed as u32 as usize,
        );
        // Nudging the copies keeps them from counting as one frequent row.
        let values = Mat::from_fn(draw.n, 10, |i, j| {
            distinct.values()[(i / self.copies, j)] + 1e-9 * i as f64
        });
        Ok(Sample::new(values).with_basis(distinct.basis().unwrap().to_owned()))
    }
}

fn run_opaque(copies: usize) -> Results {
    let registry = Registry::default().with_model(Opaque { copies });
    let text = format!(
        "version = 1; name = 't'; sizes = [3000, 10000]; replicates = 40; {PCA}; {POSTER}; [[scenario]]; name = 's'; model = 'opaque'"
    );
    Study::parse(&text.replace("; ", "\n"), &registry).unwrap().run(&RunOptions::default()).unwrap()
}

fn disagrees(results: &Results) -> bool {
    results
        .verdicts()
        .iter()
        .flat_map(|verdict| &verdict.caveats)
        .any(|caveat| matches!(caveat, Caveat::DisagreesWithTheory { .. }))
}

#[test]
fn an_outside_generator_gets_a_large_sample_limit_with_its_standard_error() {
    let exact =
        plan(PCA, "factor_sd = [2, 1.5]; noise_sd = [0.3, 1.5]", 0.05).rows()[0].limit.unwrap();
    let results = run_opaque(1);
    let plan = results.plan().unwrap();
    let rows = plan.rows();
    let error = rows[0].limit_se.unwrap();
    assert!(
        error > 0.0 && error < 0.1 * exact && (rows[0].limit.unwrap() - exact).abs() < 3.0 * error,
        "{rows:?}"
    );
    assert_eq!((rows[1].limit, rows[1].bound), (Some(0.0), None));
    assert!(!disagrees(&results));
}

#[test]
fn dependent_rows_disagree_with_the_theory() {
    assert!(disagrees(&run_opaque(2)));
}

#[test]
fn predictions_match_the_simulated_means() {
    let top = "sizes = [2000, 8000]; replicates = 100; metrics = ['subspace_error', 'mean_squared_sine', 'row_error']";
    let subspaces = study(
        &format!("{top}; {PCA}; {POSTER}"),
        "factor_sd = [2, 1.5]; noise_sd = [0.5, 1.3]; latent = 'skewed'",
    );
    let top = "sizes = [4000]; replicates = 100; metrics = ['amari_distance', 'mcc']";
    let sources = study(
        &format!("{top}; [[estimator]]; name = 'fastica'; settings = {{ contrast = 'logcosh' }}"),
        "model = 'sources'; dim = 3",
    );
    for study in [subspaces, sources] {
        for summary in study.run(&RunOptions::default()).unwrap().summary() {
            assert!((summary.mean - summary.predicted).abs() < 3.5 * summary.mcse, "{summary:?}");
        }
    }
}

#[test]
fn an_error_below_the_uncertainty_of_the_limit_is_not_predicted() {
    let settings = "{ family = 'poisson', latent = 'normal', prior = 'none', starts = 1 }";
    let counts = study(
        &format!(
            "sizes = [1000, 400000]; replicates = 20; [[estimator]]; name = 'marginal'; settings = {settings}"
        ),
        "dim = 4; rank = 1; observation = 'poisson-log'; subspace = 'ramp'; slopes = [0.3, 0.6]",
    );
    let results = counts.run(&RunOptions::default()).unwrap();
    let limit_se = results.plan().unwrap().rows()[0].limit_se.unwrap();
    let [small, large] = &results.summary()[..] else { panic!("there are two sizes") };
    assert!(small.mean > limit_se && small.predicted.is_finite());
    assert!(large.mean < limit_se && large.predicted.is_nan());
}

#[test]
fn a_folder_keeps_its_theory_through_shards_and_a_study_can_turn_it_off() {
    let folder = tempfile::tempdir().unwrap();
    let top = format!("sizes = [300, 1000]; replicates = 4; {PCA}");
    let predicted = |results: &Results| {
        results.summary().iter().map(|summary| summary.predicted).collect::<Vec<f64>>()
    };
    let whole = predicted(&study(&top, "").run(&RunOptions::default()).unwrap());
    let shards = [1, 0].map(|index| {
        let mut options = RunOptions::default();
        options.shard = Some(Shard::new(index, 2).unwrap());
        options.folder = Some(folder.path().join(index.to_string()));
        options.threads = 1;
        study(&top, "").run(&options).unwrap();
        options.folder.unwrap()
    });
    let merged = folder.path().join("merged");
    Results::merge(&shards, &merged, false).unwrap();
    assert_eq!(predicted(&Results::load(&merged).unwrap()), whole);

    let mut options = RunOptions::default();
    options.folder = Some(merged.clone());
    study(&format!("theory = false; {top}"), "").run(&options).unwrap();
    let results = Results::load(&merged).unwrap();
    assert!(results.plan().is_none() && predicted(&results).iter().all(|mean| mean.is_nan()));
}

#[test]
fn a_saved_model_makes_the_command_a_sample_size_calculator() {
    let folder = tempfile::tempdir().unwrap();
    let sample = super::draw("dim = 6; factor_sd = [2, 1.5]; noise_sd = [0.5, 1.2]", 2000, 0);
    let data = Data::new(sample.values()).unwrap();
    let estimator = super::estimator("variance-ignoring");
    let fit = estimator.fit_with(&data, 2, &Context::default()).unwrap();
    latentkit::Model::from_fit(&*estimator, &*fit, &data, 0)
        .unwrap()
        .save(folder.path().join("model.json"))
        .unwrap();
    let text = format!(
        "version = 1; name = 't'; sizes = [100]; replicates = 1; {PCA}; {POSTER}; [[scenario]]; name = 's'; model = 'saved'; file = 'model.json'"
    );
    std::fs::write(folder.path().join("s.toml"), text.replace("; ", "\n")).unwrap();
    latentkit(folder.path(), "study plan s.toml --error 0.03 --out plan".split(' ')).unwarned();
    let table = std::fs::read_to_string(folder.path().join("plan/theory.csv")).unwrap();
    let lines: Vec<Vec<&str>> = table.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(
        lines[0].join(","),
        "study,scenario,estimator,limit,limit_se,variance,bound,efficiency,rows_needed"
    );
    // PCA's exact limit is above the stated error, and the other estimator needs about variance / error² rows.
    assert!(
        lines[1][3].parse::<f64>().unwrap() > 0.03 && lines[1][4] == "0" && lines[1][8].is_empty(),
        "{table}"
    );
    let [variance, rows] = [5, 8].map(|column| lines[2][column].parse::<f64>().unwrap());
    assert!((0.6..1.0).contains(&(rows * 0.03 * 0.03 / variance)), "{table}");
}
