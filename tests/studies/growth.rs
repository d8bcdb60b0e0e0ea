//! Parameters that grow as a power of n, and the metrics of that regime.

use latentkit::{Registry, Study, StudyErrorKind};

use crate::{TestDir, expect_error, line_of, number};

/// A study of PCA at rank 1, whose scenario has these further `keys`.
fn study(keys: &str) -> String {
    format!(
        "version = 1\nname = 'growing'\nsizes = [100, 1600]\nreplicates = 3\n\
         metrics = ['signal_error', 'row_error']\n[[estimator]]\nname = 'pca'\n\
         [[scenario]]\nname = 'root'\nrank = 1\n{keys}\n"
    )
}

const ROOT: &str = "per_n = { dim = { times = 2, power = 0.5 } }";

#[test]
fn the_columns_follow_the_power_law() {
    let dir = TestDir::with(&study(ROOT));
    let study = Study::read(dir.path("study.toml"), &Registry::default()).unwrap();
    for (n, d) in [(100, 20), (1600, 80), (50, 14)] {
        assert_eq!(study.simulate(n, 0, false).unwrap().values().shape(), (n, d));
    }
}

/// With a strong signal PCA fits n + 2d parameters, each of which takes one noise variance.
#[test]
fn the_signal_error_of_pca_counts_its_parameters() {
    let dir = TestDir::with(&study(&format!("{ROOT}\nfactor_sd = 100\nintercepts = [3, -1]")));
    dir.rows("out", "--sizes 1600");
    let summary = dir.records("out/summary.csv");
    let signal = summary.iter().find(|row| row["metric"] == "signal_error").unwrap();
    let expected = 1.0 / 80.0 + 2.0 / 1600.0;
    assert!((number(signal, "mean") / expected - 1.0).abs() < 0.07, "{signal:?}");
}

#[test]
fn the_signal_of_counts_is_their_log_mean() {
    let keys = "observation = 'poisson-log'\ndim = 40\nintercepts = 4\nfactor_sd = 3";
    for estimator in ["'poisson'\nsettings = { offset = 'none' }", "'marginal'"] {
        let dir = TestDir::with(&study(keys).replace("'pca'", estimator));
        dir.rows("out", "--sizes 200 --replicates 1");
        // Each parameter takes a variance of about 1/mean, and the mean count is near e⁴.
        let expected = (1.0 / 40.0 + 2.0 / 200.0) / 4.0_f64.exp();
        let ratio = number(&dir.records("out/replicates.csv")[0], "value") / expected;
        assert!((0.7..1.5).contains(&ratio), "{estimator}: {ratio}");
    }
}

#[test]
fn a_power_that_gives_too_few_or_too_many_columns_is_refused_at_its_line() {
    let laws = ["{ power = -1 }", "{ power = 3 }", "{ power = 1e9 }", "{ times = 0 }"];
    for model in ["", "command = ['sh', 'model.sh']"] {
        for law in laws {
            let dir = TestDir::with(&study(&format!("per_n = {{ dim = {law} }}\n{model}")));
            let read = Study::read(dir.path("study.toml"), &Registry::default());
            assert_eq!(line_of(&expect_error(read, StudyErrorKind::InvalidStudy)), Some(11));
        }
    }
    for law in ["{ power = 1.7 }", "{ power = 0.01 }", "{ times = 2, pwoer = 0.5 }"] {
        let dir = TestDir::with(&study(&format!("per_n = {{ dim = {law} }}")));
        let read = Study::read(dir.path("study.toml"), &Registry::default());
        expect_error(read, StudyErrorKind::InvalidStudy);
    }
}
