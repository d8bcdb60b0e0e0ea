//! Study files and folders stored by releases. Users keep such files, so a sample is never edited or removed.

use std::fs;
use std::path::Path;

use latentkit::{Catalogue, Settings};

use crate::TestDir;
use crate::common::{project_file, read_json};

/// A folder with the stored `study` file, and a copy of each stored folder of format version 1.
fn stored(study: &str) -> TestDir {
    let samples = project_file("tests/formats");
    let dir = TestDir::with(&fs::read_to_string(samples.join(study)).unwrap());
    copy_contents(&samples.join("results-v1"), dir.0.path());
    dir
}

fn copy_contents(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().flatten() {
        let copy = to.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&copy).unwrap();
            copy_contents(&entry.path(), &copy);
        } else {
            fs::copy(entry.path(), copy).unwrap();
        }
    }
}

/// The folder of a stored `study` file, in whose copy `variance-ignoring` has the defaults of that file's release.
fn stored_with_its_defaults(study: &str) -> TestDir {
    let dir = stored(study);
    let pins = "correlation = false, bounded = false, scores = 'least-squares', gaps = 'pairwise'";
    let text = dir.read("study.toml");
    let (anchor, pinned) = match text.contains("\nsettings = { starts = 3") {
        true => ("\nsettings = { starts = 3", format!(", {pins}")),
        false => ("name = \"variance-ignoring\"", format!("\nsettings = {{ {pins} }}")),
    };
    fs::write(dir.path("study.toml"), text.replace(anchor, &format!("{anchor}{pinned}"))).unwrap();
    dir
}

/// The same keys and statuses, and values that differ by no more than CPUs do.
///
/// A fit that was skipped may be made by this release, as that of `pca` with missing cells is.
fn assert_same_rows(dir: &TestDir, found: &str, wanted: &str) {
    let mut found = dir.records(found);
    let wanted = dir.records(wanted);
    // Later releases have further performance measures.
    found.retain(|line| wanted.iter().any(|stored| stored.get("measure") == line.get("measure")));
    assert_eq!(found.len(), wanted.len());
    for (column, a, b) in found
        .iter()
        .zip(&wanted)
        .filter(|(_, wanted)| wanted.get("status").is_none_or(|status| status != "skipped"))
        .flat_map(|(a, b)| b.keys().map(move |column| (column, &a[column], &b[column])))
        // Later releases have standard errors for further estimators.
        .filter(|(column, _, stored)| *column != "standard_error" || !stored.is_empty())
    {
        assert!(
            a == b || (a.parse::<f64>().unwrap() - b.parse::<f64>().unwrap()).abs() < 1e-5,
            "{column}: {a}, not {b}"
        );
    }
}

#[test]
fn stored_folders_of_version_1_report_and_merge() {
    let dir = stored("study-v1.toml");
    fs::rename(dir.path("finished/summary.csv"), dir.path("stored-summary.csv")).unwrap();
    dir.run("study report finished").succeeded();
    assert_same_rows(&dir, "finished/summary.csv", "stored-summary.csv");
    dir.run("study merge shard-0 shard-1 --out merged").succeeded();
    assert_eq!(dir.read("merged/replicates.csv"), dir.read("finished/replicates.csv"));
    dir.run("study report interrupted").refused(&["with 5 of 18 replicates"]);
}

/// This also pins the seeds and every distribution's draws, which a dependency's upgrade can change.
#[test]
fn the_stored_study_file_of_version_1_gives_its_stored_rows() {
    let dir = stored_with_its_defaults("study-v1.toml");
    dir.rows("again", "");
    assert_same_rows(&dir, "again/replicates.csv", "finished/replicates.csv");
}

#[test]
fn a_stored_theory_gives_its_stored_predictions() {
    let dir = stored("study-v1.toml");
    for file in ["summary.csv", "theory.csv"] {
        fs::rename(dir.path(&format!("with-theory/{file}")), dir.path(file)).unwrap();
    }
    dir.run("study report with-theory").succeeded();
    for file in ["summary.csv", "theory.csv"] {
        assert_same_rows(&dir, &format!("with-theory/{file}"), file);
    }
}

#[test]
fn the_stored_study_for_publication_gives_its_stored_rows_and_style() {
    let dir = stored("study-v1-publication.toml");
    dir.rows("again", "");
    for file in ["replicates.csv", "estimates.csv"] {
        assert_same_rows(&dir, &format!("again/{file}"), &format!("publication/{file}"));
    }
    dir.run("study report publication").succeeded();
    assert!(dir.read("publication/table.tex").contains(r"n = 400 & 0.05 & 0.04 \\"));
    let figure = dir.read("publication/figure.svg");
    assert!(figure.contains("A stored caption.") && !figure.contains("hetero-pca"));
}

#[test]
fn stored_estimates_and_warnings_report_and_merge() {
    let dir = stored("study-v1-estimands.toml");
    dir.run("study merge estimands-0 estimands-1 --out merged").succeeded();
    for file in ["replicates.csv", "estimates.csv", "warnings.csv", "performance.csv"] {
        assert_same_rows(&dir, &format!("merged/{file}"), &format!("estimands/{file}"));
    }
    fs::remove_file(dir.path("estimands/performance.csv")).unwrap();
    dir.run("study report estimands").succeeded();
    assert_same_rows(&dir, "estimands/performance.csv", "merged/performance.csv");
}

#[test]
fn the_stored_study_file_with_estimands_gives_its_stored_estimates() {
    let dir = stored_with_its_defaults("study-v1-estimands.toml");
    dir.rows("again", "");
    for file in ["replicates.csv", "estimates.csv"] {
        assert_same_rows(&dir, &format!("again/{file}"), &format!("estimands/{file}"));
    }
}

#[test]
fn a_folder_that_lacks_later_settings_has_those_that_its_release_used() {
    let dir = stored("study-v1-estimands.toml");
    let before = dir.read("estimands/manifest.json");
    dir.run("study report estimands").succeeded();
    dir.run("study merge estimands-0 estimands-1 --out merged").succeeded();
    dir.run("study merge estimands-0 estimands-1 --out merged").succeeded();
    assert_eq!(dir.read("estimands/manifest.json"), before);
    assert!(dir.read("estimands/time.svg").contains("first."));

    let settings_in = |folder: &str| {
        let study = &read_json(&dir.path(&format!("{folder}/manifest.json")))["study"];
        Settings::of(&study["cells"][0]["estimators"][2]["settings"])
    };
    let added = Catalogue::default().get("variance-ignoring").unwrap().added_settings();
    let used = added.overridden_by(&settings_in("estimands"));
    assert_eq!(settings_in("merged"), used);
    let report = dir.read("estimands/report.html");
    for name in used.names() {
        assert!(report.contains(&format!("{name} = {}", used.get(name).unwrap())), "{name}");
    }
    assert_eq!(read_json(&dir.path("merged/manifest.json"))["study"]["align"], "permutation");
}

/// They are of a study in Python, under `align = "procrustes"`, whose data model holds a lock.
#[test]
fn stored_shards_with_states_and_controls_merge() {
    let dir = stored("study-v1.toml");
    let merge = "study merge own-code-0 own-code-1 --out merged";
    dir.run(merge).refused(&["cannot be hashed"]);
    dir.run(&format!("{merge} --assume-unchanged")).succeeded();
    assert_eq!(dir.records("merged/replicates.csv").len(), 4);
    assert_eq!(read_json(&dir.path("merged/manifest.json"))["study"]["align"], "procrustes");
}

/// Their study files alone would get today's defaults, which differ for `variance-ignoring`.
#[cfg(unix)]
#[test]
fn stored_folders_repeat_with_the_settings_of_their_releases() {
    let dir = stored("study-v1.toml");
    let repeat = |folder: &str| crate::handover::repeat(&dir, folder, &format!("{folder}-again"));
    for folder in [
        "finished",
        "interrupted",
        "shard-0",
        "shard-1",
        "estimands",
        "estimands-0",
        "estimands-1",
        "with-scripts",
    ] {
        let repetition = repeat(folder).unwrap();
        assert!(repetition.agrees(), "{folder}: {repetition}");
    }
    crate::expect_error(repeat("own-code-0"), latentkit::StudyErrorKind::UnusablePart);
}
