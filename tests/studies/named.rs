//! The studies that come with latentkit.

use latentkit::{Registry, Study};

use crate::Desk;

#[test]
fn every_named_study_states_its_claim_and_runs_quick_without_a_failed_fit() {
    let desk = Desk::with("");
    let listed = desk.run("study list").succeeded().out;
    for name in Study::names() {
        let study = Study::named(name, &Registry::default()).unwrap();
        assert!(
            study.name() == name && !study.claim().is_empty() && listed.contains(name),
            "{name}"
        );
        desk.run(&format!("study run {name} --quick --replicates 1")).succeeded();
        let rows = desk.records(&format!("results/{name}-quick/replicates.csv"));
        assert!(
            rows.iter().all(|row| row["status"] != "failed"),
            "{}",
            desk.read(&format!("results/{name}-quick/failures.csv"))
        );
        assert!(rows.iter().any(|row| !row["value"].is_empty()), "{name}");
    }
}

#[test]
fn pca_levels_off_at_its_limit_while_variance_ignoring_converges() {
    let desk = Desk::with("");
    desk.run(
        "study run unequal-noise --only scenario=cosine --sizes 3000,10000,30000,100000 --out out",
    )
    .succeeded();
    let [pca, ignoring] = &desk.records("out/verdicts.csv")[..] else { panic!() };
    let number = |text: &String| text.parse::<f64>().unwrap();
    assert_eq!((&*pca["verdict"], &*ignoring["verdict"]), ("plateau", "converging"));
    assert!((number(&pca["limit"]) - 0.259_694).abs() < 1e-6);
    assert!((number(&ignoring["slope"]) + 0.5).abs() < 0.1);
    assert!((number(&desk.records("out/summary.csv")[6]["mean"]) - 0.259_694).abs() < 0.005);
}

#[test]
fn a_shown_study_runs_to_the_same_bytes() {
    let desk = Desk::with("");
    desk.write("study.toml", &desk.run("study show unbiased-noise").succeeded().out);
    desk.run("study run unbiased-noise --sizes 100,300 --replicates 3 --out named").succeeded();
    assert_eq!(
        desk.rows("shown", "--sizes 100,300 --replicates 3"),
        desk.read("named/replicates.csv")
    );
}

#[test]
fn a_mistyped_name_gets_the_nearest_one() {
    let desk = Desk::with("");
    desk.run("study run unequal-nosie").refused(&["did you mean `unequal-noise`"]);
    desk.run("study run unequal-noise --only scenario=cosin").refused(&["did you mean `cosine`"]);
    desk.run("study run unequal-noise --only estimater=pca").refused(&["did you mean `estimator`"]);
    desk.run("estimators varience-ignoring").refused(&["did you mean `variance-ignoring`"]);
    assert!(!desk.path("results").exists());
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
    assert!(Desk::with("").run("estimators pca").succeeded().out.contains("whiten = false"));
}
