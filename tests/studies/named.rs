//! The studies that come with latentkit.

use latentkit::{Registry, Study};

use crate::TestDir;

#[test]
fn every_named_study_states_its_claim_and_runs_quick_without_a_failed_fit() {
    let dir = TestDir::with("");
    let listed = dir.run("study list").succeeded().out;
    for name in Study::names() {
        let study = Study::named(name, &Registry::default()).unwrap();
        assert!(
            study.name() == name && !study.claim().is_empty() && listed.contains(name),
            "{name}"
        );
        dir.run(&format!("study run {name} --quick --replicates 1")).succeeded();
        let rows = dir.records(&format!("results/{name}-quick/replicates.csv"));
        assert!(
            rows.iter().all(|row| row["status"] != "failed"),
            "{}",
            dir.read(&format!("results/{name}-quick/failures.csv"))
        );
        assert!(rows.iter().any(|row| !row["value"].is_empty()), "{name}");
    }
}

#[test]
fn pca_levels_off_at_its_limit_while_variance_ignoring_converges() {
    let dir = TestDir::with("");
    dir.run(
        "study run unequal-noise --only scenario=cosine --sizes 3000,10000,30000,100000 --out out",
    )
    .succeeded();
    let [pca, ignoring] = &dir.records("out/verdicts.csv")[..] else { panic!() };
    let number = |text: &String| text.parse::<f64>().unwrap();
    assert_eq!((&*pca["verdict"], &*ignoring["verdict"]), ("plateau", "converging"));
    assert!((number(&pca["limit"]) - 0.259_694).abs() < 1e-6);
    assert!((number(&ignoring["slope"]) + 0.5).abs() < 0.1);
    assert!((number(&dir.records("out/summary.csv")[6]["mean"]) - 0.259_694).abs() < 0.005);
}

#[test]
fn a_shown_study_runs_to_the_same_bytes() {
    let dir = TestDir::with("");
    dir.write("study.toml", &dir.run("study show unbiased-noise").succeeded().out);
    dir.run("study run unbiased-noise --sizes 100,300 --replicates 3 --out named").succeeded();
    assert_eq!(
        dir.rows("shown", "--sizes 100,300 --replicates 3"),
        dir.read("named/replicates.csv")
    );
}

#[test]
fn a_mistyped_name_gets_the_nearest_one() {
    let dir = TestDir::with("");
    dir.run("study run unequal-nosie").refused(&["did you mean `unequal-noise`"]);
    dir.run("study run unequal-noise --only scenario=cosin").refused(&["did you mean `cosine`"]);
    dir.run("study run unequal-noise --only estimater=pca").refused(&["did you mean `estimator`"]);
    dir.run("estimators varience-ignoring").refused(&["did you mean `variance-ignoring`"]);
    assert!(!dir.path("results").exists());
}

#[test]
fn every_setting_and_parameter_is_described() {
    let registry = Registry::default();
    for estimator in registry.estimators().iter() {
        assert!(!estimator.summary().is_empty() && !estimator.assumes().is_empty());
        assert!(!estimator.citation().is_empty());
        assert!(
            estimator.describe().iter().all(|setting| !setting.help.is_empty()),
            "{}",
            estimator.name()
        );
    }
    assert!(
        registry
            .models()
            .all(|model| model.describe().iter().all(|parameter| !parameter.help.is_empty()))
    );
    assert!(TestDir::with("").run("estimators pca").succeeded().out.contains("whiten = false"));
}
