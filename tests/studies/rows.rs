//! What decides a row, and what is computed from the rows.

use crate::{SMALL, TestDir};

#[test]
fn the_files_have_their_columns() {
    let dir = TestDir::with(SMALL);
    assert_eq!(dir.rows("out", "").lines().count(), 1 + 3 * 3 * 4 * 2);
    for (file, header) in [
        ("replicates", "study,scenario,n,dim,replicate,estimator,metric,value,status"),
        (
            "summary",
            "study,scenario,n,dim,estimator,metric,mean,mcse,median,q05,q95,ok,unconverged,failed,predicted",
        ),
        (
            "verdicts",
            "study,scenario,dim,estimator,metric,slope,slope_low,slope_high,verdict,expected,limit,caveat",
        ),
        ("timings", "study,scenario,n,dim,replicate,estimator,seconds"),
        ("failures", "study,scenario,n,dim,replicate,estimator,status,reason"),
        ("differences", "study,scenario,n,dim,estimator,metric,baseline,difference,mcse,pairs"),
    ] {
        assert_eq!(dir.read(&format!("out/{file}.csv")).lines().next(), Some(header));
    }
}

#[test]
fn threads_change_no_byte_and_the_seed_changes_every_value() {
    let dir = TestDir::with(SMALL);
    let rows = dir.rows("one", "--threads 1");
    assert_eq!(rows, dir.rows("three", "--threads 3"));
    for file in
        ["summary.csv", "verdicts.csv", "manifest.json", "figure.svg", "table.tex", "report.html"]
    {
        assert_eq!(dir.read(&format!("one/{file}")), dir.read(&format!("three/{file}")), "{file}");
    }
    assert!(dir.rows("other", "--seed 9").lines().skip(1).all(|line| !rows.contains(line)));
}

#[test]
fn a_row_does_not_depend_on_the_rest_of_the_study() {
    let dir = TestDir::with(SMALL);
    let all = dir.rows("all", "");
    let some = dir.rows("some", "--only estimator=variance-ignoring --only dim=12 --only dim=10 --sizes 80 --only replicate=2");
    assert_eq!(some.lines().count(), 3);
    assert!(some.lines().all(|line| all.lines().any(|known| known == line)));
}

#[test]
fn simulate_gives_the_data_set_of_that_row() {
    let dir = TestDir::with(SMALL);
    dir.rows("run", "--only dim=12 --only estimator=pca --sizes 80 --only replicate=3");
    dir.run("simulate study.toml --only dim=12 --n 80 --replicate 3 --out sample").succeeded();
    let (data, truth) = (
        crate::common::read_numbers(&dir.path("sample/data.csv"), 0),
        crate::common::read_numbers(&dir.path("sample/basis.csv"), 1),
    );
    let fit =
        latentkit::Pca::default().fit(&latentkit::Data::new(data.as_ref()).unwrap(), 2).unwrap();
    let error =
        latentkit::subspace_error(truth.as_ref(), latentkit::Fit::basis(&fit).unwrap()).unwrap();
    assert_eq!(dir.records("run/replicates.csv")[0]["value"], error.to_string());
}

#[test]
fn a_random_truth_changes_with_the_replicate_and_not_with_n() {
    let dir = TestDir::with(&SMALL.replace("[common]", "[common]\nsubspace = 'random'"));
    let basis = |out: &str, flags: &str| {
        dir.run(&format!("simulate study.toml --out {out} {flags}")).succeeded();
        dir.read(&format!("{out}/basis.csv"))
    };
    let first = basis("a", "--n 10");
    assert_eq!(first, basis("b", "--n 20"));
    assert_ne!(first, basis("c", "--n 10 --replicate 1"));
}

#[test]
fn summaries_and_paired_differences_follow_from_the_rows() {
    let dir = TestDir::with(SMALL);
    dir.rows("out", "--only scenario=plain --sizes 40");
    let rows = dir.records("out/replicates.csv");
    let values = |id: &str| {
        rows.iter()
            .filter(|row| row["estimator"] == id)
            .map(|row| row["value"].parse().unwrap())
            .collect::<Vec<f64>>()
    };
    let mean_and_error = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / 4.0;
        (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 12.0).sqrt())
    };
    let assert_field = |file: &str, column: &str, wanted: f64| {
        assert!(
            (dir.records(file)[0][column].parse::<f64>().unwrap() - wanted).abs() < 1e-14,
            "{column}"
        );
    };
    let mut pca = values("pca");
    let differences: Vec<f64> =
        values("variance-ignoring").iter().zip(&pca).map(|(a, b)| a - b).collect();
    assert_field("out/differences.csv", "difference", mean_and_error(&differences).0);
    assert_field("out/differences.csv", "mcse", mean_and_error(&differences).1);
    pca.sort_by(f64::total_cmp);
    let (mean, mcse) = mean_and_error(&pca);
    for (column, wanted) in [
        ("mean", mean),
        ("mcse", mcse),
        ("median", (pca[1] + pca[2]) / 2.0),
        ("q05", 0.85 * pca[0] + 0.15 * pca[1]),
        ("q95", 0.15 * pca[2] + 0.85 * pca[3]),
        ("ok", 4.0),
    ] {
        assert_field("out/summary.csv", column, wanted);
    }
}

#[test]
fn failed_skipped_and_unconverged_fits_are_rows_that_say_so() {
    let study = r#"version = 1
        name = "trouble"
        sizes = [50]
        replicates = 3
        estimator = [{ name = "fastica" }, { name = "variance-ignoring", settings = { max_iterations = 1 } }]
        scenario = [{ name = "narrow", dim = 3 }, { name = "holed", missing = 0.1 }]"#;
    let dir = TestDir::with(study);
    let run = dir.run("study run study.toml --out out").succeeded();
    assert!(run.err.contains("rank 2 cannot be identified"), "{}", run.err);
    assert!(dir.read("out/report.html").contains("3 of 3 in all, at n = 50"));
    let statuses: Vec<String> = dir
        .records("out/replicates.csv")
        .iter()
        .map(|row| format!("{} {}", row["status"], row["value"].is_empty()))
        .collect();
    assert_eq!(
        statuses,
        [
            ["converged false", "failed true"].repeat(3),
            ["skipped true", "iteration-limit false"].repeat(3)
        ]
        .concat()
    );
    let counts: Vec<String> = dir
        .records("out/summary.csv")
        .iter()
        .map(|row| {
            format!(
                "{} {} {} {}",
                row["ok"],
                row["unconverged"],
                row["failed"],
                row["mean"].is_empty()
            )
        })
        .collect();
    assert_eq!(counts, ["3 0 0 false", "0 0 3 true", "0 0 0 true", "0 3 0 false"]);
}

#[test]
fn only_another_minimum_is_a_miss_and_a_failed_reference_spoils_nothing_else() {
    let study = r#"version = 1
        name = "minima"
        sizes = [2000]
        replicates = 3
        metrics = ["missed_minimum", "subspace_error"]
        reference = { name = "variance-ignoring", settings = { tolerance = 1e-10 } }
        estimator = [{ name = "variance-ignoring" }, { name = "pca" }]
        common = { subspace = "ramp", rank = 1, dim = 3 }
        scenario = [{ name = "exact" }, { name = "too-high", fit_rank = 2, estimators = ["pca"] }]"#;
    let dir = TestDir::with(study);
    dir.rows("out", "");
    let summary = dir.records("out/summary.csv");
    assert_eq!((&*summary[0]["mean"], &*summary[2]["mean"]), ("0", "1"));
    assert_eq!((&*summary[4]["failed"], &*summary[5]["ok"]), ("3", "3"));
}
