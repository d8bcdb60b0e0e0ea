//! A study says when its verdicts should not be trusted.

use latentkit::{
    Caveat, Conclusion, Context, Data, Error, ErrorKind, Estimator, Fit, Pca, Registry, Result,
    RunOptions, Study, StudyErrorKind,
};

use crate::{SMALL, TestDir, expect_error, line_of};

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
        let dir = TestDir::with(&text);
        dir.run("study run study.toml --out out").warned(&[name, "no effect"]);
        assert!(dir.read("out/report.html").contains("has no effect"));
        assert!(dir.records("out/verdicts.csv").iter().all(|line| line["caveat"].contains(name)));
    }
    let inherited =
        "[[scenario]]\nname = 'plane'\ndim = 2\nrank = 1\nsubspace = 'angle'\n[common]\nangle = 10";
    TestDir::with(&study("name = 'pca'", inherited)).run("study run study.toml").unwarned();
}

#[test]
fn the_warnings_of_fits_are_counted_and_kept() {
    let dir =
        TestDir::with(&study("name = 'wlra'\nsettings = { ridge = 1000 }", "factor_sd = [3]"));
    dir.run("study run study.toml --sizes 100 --replicates 5 --out out").warned(&[
        "wlra",
        "not-identified",
        "5 of 5",
    ]);
    assert!(
        dir.records("out/warnings.csv").len() >= 5
            && dir.read("out/report.html").contains("<td>5 of 5</td>")
    );
    dir.run("study report out").warned(&["5 of 5"]);
    dir.run("study run study.toml --sizes 100,200 --replicates 3 --out two")
        .warned(&["6 of 6", "100 to 200"]);
}

#[test]
fn a_curve_that_belies_its_limit_has_a_caveat() {
    let judge = |scenario: &str| {
        let results = Study::parse(&study("name = 'pca'", scenario), &Registry::default())
            .unwrap()
            .run(&RunOptions::default())
            .unwrap();
        let verdict = &results.verdicts()[0];
        (verdict.conclusion, verdict.caveats.last().cloned())
    };
    let falling = judge("dim = 30\nrank = 3\nfactor_sd = [2]\nnoise_sd = [0.5, 1.3]");
    assert!(matches!(falling, (Conclusion::Plateau, Some(Caveat::WillLevelOff(_)))), "{falling:?}");
    assert_eq!(
        judge("dim = 100\nfactor_sd = [0.2]"),
        (Conclusion::Converging, Some(Caveat::WillFall(0.0)))
    );
}

/// PCA that fails unless the first cell is above 1.
struct OftenFailing;

impl Estimator for OftenFailing {
    fn name(&self) -> &str {
        "often-failing"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        match data.values()[(0, 0)] > 1.0 {
            true => Pca::default().estimate(data, rank, context),
            false => Err(Error::new(ErrorKind::Numerical, "too hard")),
        }
    }
}

#[test]
fn a_slope_of_the_surviving_fits_decides_nothing() {
    let text = study("name = 'often-failing'", "factor_sd = [3]")
        .replace("sizes", "replicates = 60\nsizes");
    let results = Study::parse(&text, &Registry::default().with_estimator(OftenFailing))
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
    let dir = TestDir::with(SMALL);
    let mut other = dir
        .command("study run study.toml --seed 2 --replicates 100000 --out other")
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while !std::fs::read(dir.path("other/journal.log")).is_ok_and(|bytes| bytes.contains(&b'\n')) {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    other.kill().unwrap();
    other.wait().unwrap();
    dir.rows("out", "");
    std::fs::copy(dir.path("other/journal.log"), dir.path("out/journal.log")).unwrap();
    let error = expect_error(dir.run_library("out", |_, _| {}), StudyErrorKind::Mismatch);
    assert!(line_of(&error).is_some() && error.to_string().contains("journal.log"), "{error}");
}

/// Runs out of memory on 150 rows.
struct OutOfMemory;

impl Estimator for OutOfMemory {
    fn name(&self) -> &str {
        "out-of-memory"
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
    let study = Study::parse(
        &study("name = 'out-of-memory'", ""),
        &Registry::default().with_estimator(OutOfMemory),
    )
    .unwrap();
    expect_error(study.run(&RunOptions::default()), StudyErrorKind::Memory);
}
