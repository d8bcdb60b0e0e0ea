//! A study says when its verdicts should not be taken at their word.

use latentkit::{
    Caveat, Conclusion, Context, Data, Error, ErrorKind, Estimator, Fit, Pca, Registry, Result,
    RunOptions, Study,
};

use crate::{Desk, SMALL};

fn study(estimator: &str, scenario: &str) -> String {
    format!(
        "version = 1\nname = 't'\nsizes = [60, 150, 300, 600]\n[[estimator]]\n{estimator}\n[[scenario]]\nname = 's'\n{scenario}\n"
    )
}

#[test]
fn a_parameter_without_effect_is_named_on_screen_in_the_report_and_as_a_caveat() {
    let swept = study(
        "name = 'fastica'",
        "model = 'supervised'\ndim = 3\nsweep = { correlation = [0, 0.9] }",
    )
    .replace("sizes", "metrics = ['mcc']\nreplicates = 3\nsizes");
    for (text, name) in [(swept, "`correlation`"), (study("name = 'pca'", "angle = 10"), "`angle`")]
    {
        let desk = Desk::with(&text);
        desk.run("study run study.toml --out out").warned(&[name, "no effect"]);
        assert!(desk.read("out/report.html").contains("has no effect"));
        assert!(desk.records("out/verdicts.csv").iter().all(|line| line["caveat"].contains(name)));
    }
    let inherited =
        "[[scenario]]\nname = 'plane'\ndim = 2\nrank = 1\nsubspace = 'angle'\n[common]\nangle = 10";
    Desk::with(&study("name = 'pca'", inherited)).run("study run study.toml").unwarned();
}

#[test]
fn the_warnings_of_fits_are_counted_and_kept() {
    let desk = Desk::with(&study("name = 'wlra'\nsettings = { ridge = 1000 }", "factor_sd = [3]"));
    desk.run("study run study.toml --sizes 100 --replicates 5 --out out").warned(&[
        "wlra",
        "5 fits warned",
        "ridge",
    ]);
    assert!(
        desk.records("out/warnings.csv").len() >= 5
            && desk.read("out/report.html").contains("5 fits warned")
    );
    desk.run("study report out").warned(&["5 fits warned", "of 5 in all, at n = 100"]);
    desk.run("study run study.toml --sizes 100,200 --replicates 3 --out two")
        .warned(&["6 fits warned", "of 6 in all, at n = 100 to 200"]);
}

#[test]
fn a_verdict_against_the_limit_or_near_the_top_has_a_caveat() {
    let cases = [
        ("dim = 30\nrank = 3\nfactor_sd = [2]\nnoise_sd = [0.5, 1.3]", "converging"),
        ("dim = 100\nfactor_sd = [0.2]", "plateau"),
    ];
    for (scenario, verdict) in cases {
        let desk = Desk::with(&study("name = 'pca'", scenario));
        desk.rows("out", "");
        let line = &desk.records("out/verdicts.csv")[0];
        assert!(line["verdict"] == verdict && line["caveat"].contains("too small"), "{line:?}");
    }
}

/// PCA, where the first cell is large.
struct Choosy;

impl Estimator for Choosy {
    fn name(&self) -> &str {
        "choosy"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        match data.values()[(0, 0)] > 1.0 {
            true => Pca::default().estimate(data, rank, context),
            false => Err(Error::new(ErrorKind::Numerical, "too hard")),
        }
    }
}

#[test]
fn survivors_decide_nothing() {
    let text =
        study("name = 'choosy'", "factor_sd = [3]").replace("sizes", "replicates = 60\nsizes");
    let results = Study::parse(&text, &Registry::default().with_estimator(Choosy))
        .unwrap()
        .run(&RunOptions::default())
        .unwrap();
    let verdict = &results.verdicts()[0];
    assert!(
        verdict.slope_high < -0.25
            && verdict.conclusion == Conclusion::Undecided
            && matches!(verdict.caveats[0], Caveat::Failed { .. }),
        "{verdict:?}"
    );
}

#[test]
fn another_runs_journal_is_refused() {
    let desk = Desk::with(SMALL);
    let mut other = desk
        .command("study run study.toml --seed 2 --replicates 100000 --out other")
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while !std::fs::read(desk.path("other/journal.log")).is_ok_and(|bytes| bytes.contains(&b'\n')) {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    other.kill().unwrap();
    other.wait().unwrap();
    desk.rows("out", "");
    std::fs::copy(desk.path("other/journal.log"), desk.path("out/journal.log")).unwrap();
    desk.run("study run study.toml --out out").refused(&["journal.log", "another run"]);
}

/// Runs out of memory on 150 rows.
struct Greedy;

impl Estimator for Greedy {
    fn name(&self) -> &str {
        "greedy"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        match data.rows() {
            150 => Err(Error::new(ErrorKind::Memory, "no room")),
            _ => Pca::default().estimate(data, rank, context),
        }
    }
}

#[test]
fn running_out_of_memory_ends_the_run_and_is_no_failed_row() {
    let study =
        Study::parse(&study("name = 'greedy'", ""), &Registry::default().with_estimator(Greedy))
            .unwrap();
    assert!(study.run(&RunOptions::default()).err().unwrap().to_string().contains("out of memory"));
}
