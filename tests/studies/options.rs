//! Sweeps of settings, growing parameters, metrics, and what a stored run allows to be added.

use latentkit::{Metric, Registry, Result, RunOptions, Scored, Study};

use crate::{SMALL, TestDir, number};

const HEAD: &str = "version = 1\nname = 'open'\nsizes = [100]\nreplicates = 3\n";

#[test]
fn every_value_of_a_swept_setting_sees_the_same_data() {
    let dir = TestDir::with(&format!(
        "{HEAD}estimator = [{{ name = 'pca' }}, {{ name = 'wlra', sweep = {{ ridge = [0, 5] }} }}]\nscenario = [{{ name = 's' }}]"
    ));
    dir.rows("out", "");
    for fits in dir.records("out/replicates.csv").chunks(3) {
        assert_eq!(fits.iter().map(|row| &*row["ridge"]).collect::<Vec<_>>(), ["", "0", "5"]);
        // On complete data a ridge shrinks the components, and leaves their span alone.
        assert!(
            fits.iter().all(|row| (number(row, "value") - number(&fits[0], "value")).abs() < 1e-3)
        );
    }
    dir.run("study report out").succeeded();
}

#[test]
fn with_columns_in_proportion_pca_stays_at_the_closed_form() {
    let dir = TestDir::with("");
    dir.run(
        "study run high-dimensional --sizes 600 --only estimator=pca --only factor_sd=2 --out out",
    )
    .succeeded();
    let wanted = (1.0 - (1.0 - 0.5 / 16.0) / (1.0 + 0.5 / 4.0_f64)).sqrt();
    assert!((number(&dir.records("out/verdicts.csv")[0], "limit") - wanted).abs() < 1e-12);
    assert!((number(&dir.records("out/summary.csv")[0], "mean") - wanted).abs() < 0.02);
}

#[test]
fn the_distances_agree_at_rank_one() {
    let metrics = "metrics = ['subspace_error', 'frobenius_error', 'mean_squared_sine', 'loading_congruence']";
    let dir = TestDir::with(&format!(
        "{HEAD}{metrics}\nestimator = [{{ name = 'pca' }}]\nscenario = [{{ name = 's', rank = 1 }}]"
    ));
    dir.rows("out", "");
    for rows in dir.records("out/replicates.csv").chunks(4) {
        let sine = number(&rows[0], "value");
        for (row, wanted) in
            rows[1..].iter().zip([2.0_f64.sqrt() * sine, sine * sine, (1.0 - sine * sine).sqrt()])
        {
            assert!((number(row, "value") - wanted).abs() < 1e-12, "{row:?}");
        }
    }
}

#[test]
fn the_amari_distance_ignores_order_and_scale() {
    use latentkit::faer::mat;
    let distance = |estimate: latentkit::faer::Mat<f64>| {
        latentkit::amari_distance(mat![[1.0, 0.0], [0.0, 1.0]].as_ref(), estimate.as_ref()).unwrap()
    };
    assert!(distance(mat![[0.0, -3.0], [2.0, 0.0]]) < 1e-15);
    assert!((distance(mat![[1.0, 1.0], [-1.0, 1.0]]) - 1.0).abs() < 1e-14);
    assert!((distance(mat![[1.0, 0.5], [0.0, 1.0]]) - 0.25).abs() < 1e-14);
}

#[test]
fn a_rank_selector_finds_strong_factors_and_misses_weak_ones() {
    let dir = TestDir::with(&format!(
        "{HEAD}metrics = ['rank_found']\nestimator = [{{ name = 'pca', select_rank = 'parallel' }}]\nscenario = [{{ name = 's', dim = 20, sweep = {{ factor_sd = [0.1, 5] }} }}]"
    ));
    dir.rows("out", "");
    assert_eq!(
        dir.records("out/summary.csv").iter().map(|line| number(line, "mean")).collect::<Vec<_>>(),
        [0.0, 1.0]
    );
}

struct Rows;

impl Metric for Rows {
    fn name(&self) -> &str {
        "rows"
    }

    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>> {
        Ok(Some(scored.sample.values().nrows() as f64))
    }
}

#[test]
fn a_metric_may_come_from_another_crate() {
    let text = format!(
        "{HEAD}metrics = ['rows']\nestimator = [{{ name = 'pca' }}]\nscenario = [{{ name = 's' }}]"
    );
    let results = Study::parse(&text, &Registry::default().with_metric(Rows))
        .unwrap()
        .run(&RunOptions::default())
        .unwrap();
    assert_eq!(results.rows().map(|row| row.value).collect::<Vec<_>>(), [Some(100.0); 3]);
}

#[test]
fn a_pilot_sets_the_replicates_and_shards_agree_on_them() {
    let dir = TestDir::with(
        "version = 1\nname = 'p'\nsizes = [100]\ntarget_mcse = 0.004\nestimator = [{ name = 'pca' }]\nscenario = [{ name = 's' }]",
    );
    let whole = dir.rows("out", "");
    let line = &dir.records("out/summary.csv")[0];
    assert!(
        number(line, "ok") > 50.0 && (0.002..0.006).contains(&number(line, "mcse")),
        "{line:?}"
    );
    (0..2).for_each(|shard| drop(dir.rows(&format!("part{shard}"), &format!("--shard {shard}/2"))));
    dir.run("study merge part0 part1 --out merged").succeeded();
    assert_eq!(dir.read("merged/replicates.csv"), whole);
}

#[test]
fn one_more_estimator_or_a_new_look_keeps_the_stored_fits() {
    let dir = TestDir::with(SMALL);
    dir.rows("out", "");
    let timings = dir.read("out/timings.csv");
    let more = SMALL.replace("[common]", "[[estimator]]\nname = 'wlra'\nsweep = { ridge = [0, 1] }\n[figure]\nlegend = { pca = 'PCA' }\n[common]");
    dir.write("study.toml", &more.replace("sizes", "title = 'Renamed'\nsizes"));
    assert_eq!(dir.rows("out", ""), dir.rows("fresh", ""));
    let after = dir.read("out/timings.csv");
    assert!(
        timings.lines().skip(1).all(|line| after.contains(line.rsplit(',').next().unwrap())),
        "a fit was made again"
    );
}

#[test]
fn the_figure_and_the_tables_follow_the_study_file() {
    let figure = "[figure]\ny_scale = 'linear'\ny_limits = [0, 0.8]\nx_label = 'people'\nlegend = { pca = 'Erdős–Łukasz 主成分' }\n\
                  curve = [{ label = 'my bound', points = [[40, 0.7], [160, 0.35]] }]\n[common]";
    let dir = TestDir::with(&SMALL.replace("[common]", figure));
    dir.run("study run study.toml --out out")
        .warned(&["DejaVu Sans", "主"])
        .warned(&["Computer Modern", "主"]);
    let svg = dir.read("out/figure.svg");
    let table = dir.read("out/table.tex");
    assert!(
        ["people", "my bound", "Erdős–Łukasz", ">0.8<"].iter().all(|words| svg.contains(words))
    );
    assert!(
        table.contains(r"Erd\H{o}s\textendash{}\L{}ukasz") && table.contains("4 replicates"),
        "{table}"
    );
}

#[test]
fn a_table_can_be_set_as_papers_print_them() {
    let options = "[table]\nestimators_across = true\ndecimals = 2\nmeans_only = true\n[figure]\nlegend = { 'wlra, ridge = 5' = 'shrunk' }";
    let dir = TestDir::with(&format!(
        "{HEAD}metrics = ['subspace_error', 'r2']\nestimator = [{{ name = 'wlra', sweep = {{ ridge = [0, 5] }} }}]\nscenario = [{{ name = 's', sizes = [50, 100] }}]\n{options}"
    ));
    dir.run("study run study.toml --out out").warned(&["`r2` applies to no fit"]);
    let table = dir.read("out/table.tex");
    let mean = number(&dir.records("out/summary.csv")[0], "mean");
    assert!(
        table.contains("wlra, ridge = 0 & shrunk")
            && table.contains(&format!("n = 50 & {mean:.2} & ")),
        "{table}"
    );
}
