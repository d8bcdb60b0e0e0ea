//! Reading study files.

use latentkit::{Registry, Study, StudyError, StudyErrorKind, StudyPlace};
use proptest::prelude::*;

use crate::common::seeded;
use crate::{SMALL, TestDir, expect_error, line_of};

fn refusal(text: &str) -> StudyError {
    expect_error(Study::parse(text, &Registry::default()), StudyErrorKind::InvalidStudy)
}

#[test]
fn a_mistake_is_reported_with_its_line_and_the_choices() {
    for (right, wrong, line, words) in [
        ("version = 1", "version = 2", 1, "later latentkit"),
        ("version = 1", "", 1, "version = 1"),
        ("replicates = 4", "replicate = 4", 4, "did you mean `replicates`"),
        ("replicates = 4", "replicates = 0", 4, "at least 1"),
        ("replicates = 4", "replicates = 'four'", 4, "whole number"),
        ("replicates = 4", "metrics = ['subspace-error']", 4, "did you mean `subspace_error`"),
        ("[40, 80, 160]", "[40, 80.5]", 3, "whole number"),
        ("name = \"pca\"", "name = \"pcaa\"", 7, "did you mean `pca`"),
        (
            "name = \"pca\"",
            "name = \"pca\"\nsettings = { whitten = true }",
            8,
            "did you mean `whiten`",
        ),
        ("name = \"pca\"", "name = \"pca\"\nsettings = { whiten = 3 }", 8, "true or false"),
        ("name = \"pca\"", "name = \"variance-ignoring\"", 9, "used twice"),
        ("factor_sd = [4, 3]", "factor_sds = [4, 3]", 13, "did you mean `factor_sd`"),
        ("factor_sd = [4, 3]", "noise = 'gausian'", 13, "laplace, student-t"),
        ("factor_sd = [4, 3]", "model = 'lowrank'", 13, "did you mean `low-rank`"),
        ("factor_sd = [4, 3]", "observation = 'poisson-mean'", 13, "bounded `latent`"),
        ("name = \"plain\"", "name = \"=1+1\"", 16, "may not begin with"),
        ("name = \"plain\"", "name = \"plain\"\nmissing = 1.5", 17, "below 1"),
        (
            "name = \"plain\"",
            "name = \"plain\"\nexpected = { pac = 'plateau' }",
            17,
            "pca, variance-ignoring",
        ),
        (
            "name = \"plain\"",
            "name = \"plain\"\nsettings.variance-ignoring.starts = 0",
            17,
            "from 1",
        ),
        ("dim = [8, 12]", "dims = [8, 12]", 21, "did you mean `dim`"),
        ("dim = [8, 12]", "dim = [8, 8.0]", 21, "whole number"),
        ("dim = [8, 12]", "dim = [8, 8]", 21, "twice"),
        ("dim = [8, 12]", "n = [8, 12]", 21, "`sizes`"),
        ("dim = [8, 12]", "dim = [8, 12", 21, "array"),
    ] {
        let error = refusal(&SMALL.replace(right, wrong));
        assert_eq!(line_of(&error), Some(line), "{wrong}: {error}");
        assert!(error.to_string().contains(words), "{wrong}: {error}");
    }
}

#[test]
fn an_absurd_grid_is_refused_with_its_size() {
    let hundred: Vec<usize> = (1..=100).collect();
    let sweep = format!(
        "dim = {hundred:?}, noise_sd = {hundred:?}, factor_sd = {hundred:?}, angle = {hundred:?}"
    );
    assert!(
        refusal(&SMALL.replace("dim = [8, 12]", &sweep)).to_string().contains("100000000 points")
    );
    let dir = TestDir::with(SMALL);
    dir.run("study run study.toml --replicates 1e9 --out out").refused(&["18000000000 fits"]);
    dir.run("study run study.toml --sizes 1e13 --out out").refused(&["10000000000000 × 12", "TB"]);
    let too_many =
        dir.run_library("out", |overrides, _| overrides.replicates = Some(1_000_000_000));
    expect_error(too_many, StudyErrorKind::TooLarge);
    assert!(!dir.path("out").exists());
}

#[test]
fn an_invalid_override_is_the_place_of_its_error() {
    let dir = TestDir::with(SMALL);
    for (name, result) in [
        ("sizes", dir.run_library("out", |overrides, _| overrides.sizes = Some(vec![1]))),
        ("replicates", dir.run_library("out", |overrides, _| overrides.replicates = Some(0))),
        (
            "only",
            dir.run_library("out", |overrides, _| overrides.only = vec![("n".into(), "7".into())]),
        ),
    ] {
        let error = expect_error(result, StudyErrorKind::InvalidOption);
        assert_eq!(error.place(), &StudyPlace::Override(name));
    }
}

#[test]
fn any_parameter_can_be_swept_and_grids_are_joined() {
    let sweep = "[{ rank = [1, 2], missing = [0, 0.1] }, { noise = ['laplace'], noise_sd = [0.5, [1, 2]], fit_rank = 2 }]";
    let dir = TestDir::with(&SMALL.replace("{ dim = [8, 12] }", sweep));
    dir.rows("out", "--only scenario=swept --only estimator=pca --sizes 50 --replicates 1");
    let rows = dir.records("out/replicates.csv");
    let points: Vec<String> = rows
        .iter()
        .map(|row| ["rank", "missing", "noise", "noise_sd"].map(|column| &*row[column]).join(";"))
        .collect();
    let wanted = [
        "1;0;gaussian;[0.3 1.5]",
        "1;0.1;gaussian;[0.3 1.5]",
        "2;0;gaussian;[0.3 1.5]",
        "2;0.1;gaussian;[0.3 1.5]",
        "2;0;laplace;0.5",
        "2;0;laplace;[1 2]",
    ];
    assert_eq!(points, wanted);
}

#[test]
fn a_file_saved_on_windows_is_the_same_study() {
    let dir = TestDir::with(SMALL);
    let rows = dir.rows("plain", "--sizes 40");
    dir.write("study.toml", &format!("\u{feff}{}", SMALL.replace('\n', "\r\n")));
    assert_eq!(dir.rows("windows", "--sizes 40"), rows);
}

fn odd_value() -> impl Strategy<Value = String> {
    let fixed = [
        "[]",
        "{}",
        "[[]]",
        "''",
        "true",
        "nan",
        "-inf",
        "0",
        "-1",
        "1e308",
        "9223372036854775807",
        "1979-05-27",
        "{ dim = [] }",
        "[{ a = 1 }]",
    ];
    prop_oneof![
        prop::sample::select(fixed.map(str::to_owned).to_vec()),
        "'[a-z-]{0,8}'",
        "[0-9]{1,3}",
        r"\[[0-9], -?[0-9]\.[0-9]\]"
    ]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_value_in_any_place_is_a_study_or_an_error_with_a_line(study in any::<prop::sample::Index>(), line in any::<prop::sample::Index>(), value in odd_value()) {
        let registry = Registry::default();
        let names: Vec<&str> = Study::names().collect();
        let study = Study::named(names[study.index(names.len())], &registry).unwrap();
        let mut lines: Vec<String> = study.text().lines().map(str::to_owned).collect();
        let line = line.get_mut(&mut lines);
        *line = line.split_once('=').map_or(String::new(), |(key, _)| format!("{key}= {value}"));
        if let Err(error) = Study::parse(&lines.join("\n"), &registry) {
            prop_assert!(line_of(&error).is_some(), "{}", error);
        }
    }

    #[test]
    fn any_damage_to_the_text_is_a_study_or_an_error_with_a_line(at in 0..SMALL.len(), length in 0..6_usize, inserted in "\\PC{0,4}") {
        let text = format!("{}{inserted}{}", &SMALL[..at], &SMALL[(at + length).min(SMALL.len())..]);
        if let Err(error) = Study::parse(&text, &Registry::default()) {
            prop_assert!(line_of(&error).is_some(), "{}", error);
        }
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn the_order_of_a_sweep_changes_no_data(dims in Just(vec![5, 6, 7]).prop_shuffle(), swapped in any::<bool>()) {
        let first_point = |sweep: &str| {
            let mut overrides = latentkit::Overrides::default();
            overrides.only = vec![("dim".to_owned(), "6".to_owned())];
            let study = Study::parse(&SMALL.replace("dim = [8, 12]", sweep), &Registry::default()).unwrap();
            study.with(&overrides).unwrap().simulate(5, 0, false).unwrap().values().to_owned()
        };
        let sweep = if swapped { format!("angle = [1.0], dim = {dims:?}") } else { format!("dim = {dims:?}, angle = 1") };
        prop_assert_eq!(first_point(&sweep), first_point("dim = [6], angle = [1]"));
    }
}

#[test]
fn grids_that_meet_share_the_point() {
    let dir = TestDir::with(
        &SMALL.replace("{ dim = [8, 12] }", "[{ dim = [10, 20] }, { rank = [2, 3] }]"),
    );
    dir.rows("out", "--only scenario=swept --only estimator=pca --sizes 50");
    assert_eq!(dir.records("out/summary.csv").len(), 3);
    dir.run("study report out").succeeded();
}
