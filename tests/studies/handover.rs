//! A folder holds what it takes to repeat its run elsewhere.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use latentkit::StudyErrorKind::{BadPath, InvalidOption, InvalidStudy, Unreadable};
use latentkit::{Overrides, Registry, Repetition, RunOptions, Study, StudyError};

use crate::common::project_file;
use crate::outside_models::{LINE, program};
use crate::{SMALL, TestDir, expect_error};

/// Repeats the run in `folder` into `out`, and compares the rows.
pub(crate) fn repeat(dir: &TestDir, folder: &str, out: &str) -> Result<Repetition, StudyError> {
    let mut options = RunOptions::default();
    options.folder = Some(dir.path(out));
    options.allow_commands = true;
    Study::read(dir.path(folder), &Registry::default())?
        .run(&options)?
        .compare_with(dir.path(folder))
}

/// A new test folder that has only the folder `out` of `dir`, as `received`.
fn handed_over(dir: TestDir) -> TestDir {
    let other = TestDir::with("");
    fs::rename(dir.path("out"), other.path("received")).unwrap();
    other
}

/// A study with a script in a subfolder, one that reads a helper, and one that is named by `metric`.
fn with_scripts(metric: impl Fn(&TestDir) -> String) -> TestDir {
    let dir = TestDir::with("");
    let study = format!(
        "version = 1\nname = 'h'\nsizes = [10, 20]\nreplicates = 3\nfiles = ['helper.txt']\n\
         estimator = [{{ name = 'mine', command = ['/bin/sh', 'fit.sh', 'private.csv'], sweep = {{ a = [1, 2] }} }}]\n\
         scenario = [{{ name = 'line', command = ['sh', './models/line.sh'], sweep = {{ slope = [2, 3] }} }}]\n\
         metric = [{{ name = 'rows', command = ['{}'], timeout = 30 }}]",
        metric(&dir)
    );
    dir.write("study.toml", &study);
    fs::create_dir(dir.path("models")).unwrap();
    dir.write("models/line.sh", &program("0", LINE));
    dir.write(
        "fit.sh",
        &program("2 * rows", "echo basis 1 $(cat helper.txt); echo estimate level $seed"),
    );
    dir.write("helper.txt", "1");
    dir.write("private.csv", "a secret");
    dir.write("score", &format!("#!/bin/sh\n{}", program("4", "echo value $n")));
    fs::set_permissions(dir.path("score"), fs::Permissions::from_mode(0o755)).unwrap();
    dir
}

#[test]
fn a_folder_with_scripts_repeats_elsewhere_to_the_same_bytes_and_shows_a_change() {
    let dir = with_scripts(|dir| dir.path("score").display().to_string());
    dir.rows("out", "--allow-commands --seed 4 --only slope=3");
    let dir = handed_over(dir);
    assert!(!dir.path("received/source/private.csv").exists());
    dir.run("study run received --out again").refused(&["--allow-commands"]);
    dir.run("study run received --allow-commands").refused(&["--out"]);
    dir.run("study run received --out again --allow-commands").succeeded();
    for file in
        ["replicates.csv", "estimates.csv", "performance.csv", "figure.pdf", "source/study.toml"]
    {
        let read = |folder: &str| fs::read(dir.path(folder).join(file)).unwrap();
        assert!(read("again") == read("received"), "{file}");
    }
    let second = repeat(&dir, "again", "third").unwrap();
    assert_eq!((second.compared, second.identical), (36, 36));
    // The copy of the study file runs as it stands.
    dir.run("study run received/source/study.toml --allow-commands --sizes 10 --out own")
        .succeeded();

    dir.write("received/source/helper.txt", "2");
    let changed = repeat(&dir, "received", "changed").unwrap();
    assert!(!changed.agrees() && changed.differing == 12, "{changed}");
    let mut command = dir.command("study run received --out changed --allow-commands");
    assert_eq!(command.output().unwrap().status.code(), Some(1));
}

#[test]
fn a_folder_whose_commands_had_absolute_paths_can_be_extended_in_place() {
    let dir = with_scripts(|dir| dir.path("score").display().to_string());
    // A file that the folder does not keep could not be checked for changes.
    fs::remove_file(dir.path("private.csv")).unwrap();
    dir.rows("out", "--allow-commands");
    let before = dir.records("out/replicates.csv").len();
    dir.run("study run out --replicates 6 --out out --allow-commands").succeeded();
    assert_eq!(dir.records("out/replicates.csv").len(), 2 * before);
}

#[test]
fn merged_shards_keep_the_scripts() {
    let dir = with_scripts(|_| "./score".to_owned());
    for shard in 0..2 {
        dir.rows(&format!("s{shard}"), &format!("--allow-commands --shard {shard}/2"));
    }
    dir.merge("s0 s1", "out").unwrap();
    assert!(repeat(&handed_over(dir), "received", "again").unwrap().agrees());
}

#[test]
fn a_saved_model_travels_with_its_folder() {
    let dir = TestDir::with("");
    fs::copy(project_file("tests/formats/models/data.csv"), dir.path("data.csv")).unwrap();
    dir.run("fit pca data.csv --columns x1:x6 --rank 1 --no-figures --out fit").succeeded();
    fs::create_dir(dir.path("study")).unwrap();
    dir.write(
        "study/mine.toml",
        "version = 1\nname = 'm'\nsizes = [50]\nreplicates = 2\nestimator = [{ name = 'pca' }]\n\
         scenario = [{ name = 's', model = 'saved', file = '../fit' }]",
    );
    dir.run("study run study/mine.toml --out out").succeeded();
    assert_eq!(repeat(&handed_over(dir), "received", "again").unwrap().identical, 2);
}

#[test]
fn every_named_study_is_rebuilt_from_its_manifest() {
    let dir = TestDir::with("");
    let registry = Registry::default();
    let mut overrides = Overrides::default();
    overrides.quick = true;
    for name in Study::names() {
        let study = Study::named(name, &registry).unwrap().with(&overrides).unwrap();
        let manifest = serde_json::json!({
            "format_version": 1, "program_version": "", "seed": 0, "command": [], "shard": null,
            "study": study.design(), "source": study.text(),
        });
        dir.write("manifest.json", &manifest.to_string());
        assert_eq!(
            Study::read(dir.0.path(), &registry).unwrap().design(),
            study.design(),
            "{name}"
        );
    }
}

#[test]
fn a_repeat_may_be_narrowed_or_extended_but_not_given_other_data() {
    let dir = TestDir::with(SMALL);
    dir.rows("out", "--quick");
    let study = Study::read(dir.path("out"), &Registry::default()).unwrap();
    let mut overrides = Overrides::default();
    overrides.only =
        vec![("n".to_owned(), "40".to_owned()), ("estimator".to_owned(), "pca".to_owned())];
    let results = study.with(&overrides).unwrap().run(&RunOptions::default()).unwrap();
    assert_eq!(results.compare_with(dir.path("out")).unwrap().identical, 3 * 4);
    overrides.seed = Some(1);
    expect_error(study.with(&overrides), InvalidOption);

    dir.run("study run out --replicates 6 --out out").succeeded();
    assert_eq!(dir.read("out/replicates.csv"), dir.rows("whole", "--replicates 6"));
}

#[test]
fn no_file_is_taken_from_elsewhere_or_written_elsewhere() {
    let dir = TestDir::with(&format!("files = ['private.csv']\n{SMALL}"));
    expect_error(dir.run_library("out", |_, _| {}), InvalidStudy);
    dir.write("private.csv", "a secret");
    dir.run_library("out", |_, _| {}).unwrap();
    assert!(
        dir.path("out/source/study.toml").exists() && !dir.path("out/source/private.csv").exists()
    );

    fs::remove_dir_all(dir.path("out/source")).unwrap();
    fs::create_dir(dir.path("elsewhere")).unwrap();
    symlink(dir.path("elsewhere"), dir.path("out/source")).unwrap();
    expect_error(dir.run_library("out", |_, _| {}), BadPath);
    assert!(!dir.path("elsewhere/study.toml").exists());

    let listed = "\"files\": [\"../../private.csv\"], \"source\":";
    dir.write("out/manifest.json", &dir.read("out/manifest.json").replace("\"source\":", listed));
    expect_error(repeat(&dir, "out", "again"), Unreadable);
}
