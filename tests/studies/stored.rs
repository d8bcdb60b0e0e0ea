//! Study files and folders stored by releases. Users keep such files, so a sample is never edited or removed.

use std::fs;

use latentkit::{Catalogue, Settings};

use crate::Desk;
use crate::common::{project_file, read_json};

/// A desk with the stored `study` file, and a copy of each stored folder of format version 1.
fn stored(study: &str) -> Desk {
    let samples = project_file("tests/formats");
    let desk = Desk::with(&fs::read_to_string(samples.join(study)).unwrap());
    for folder in fs::read_dir(samples.join("results-v1")).unwrap().flatten() {
        let copy = desk.path(folder.file_name().to_str().unwrap());
        fs::create_dir(&copy).unwrap();
        for file in fs::read_dir(folder.path()).unwrap().flatten() {
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
    }
    desk
}

/// The desk of a stored `study` file, in whose copy `variance-ignoring` has the defaults of that file's release.
fn stored_with_its_defaults(study: &str) -> Desk {
    let desk = stored(study);
    let pins = "correlation = false, bounded = false, scores = 'least-squares', gaps = 'pairwise'";
    let text = desk.read("study.toml");
    let (anchor, pinned) = match text.contains("\nsettings = { starts = 3") {
        true => ("\nsettings = { starts = 3", format!(", {pins}")),
        false => ("name = \"variance-ignoring\"", format!("\nsettings = {{ {pins} }}")),
    };
    fs::write(desk.path("study.toml"), text.replace(anchor, &format!("{anchor}{pinned}"))).unwrap();
    desk
}

/// The same keys and statuses, and values that differ by no more than CPUs do.
///
/// A fit that was skipped may now be made, as that of `pca` with missing cells is.
fn assert_same_rows(desk: &Desk, found: &str, wanted: &str) {
    let (found, wanted) = (desk.records(found), desk.records(wanted));
    assert_eq!(found.len(), wanted.len());
    for (column, a, b) in found
        .iter()
        .zip(&wanted)
        .filter(|(_, wanted)| wanted.get("status").is_none_or(|status| status != "skipped"))
        .flat_map(|(a, b)| b.keys().map(move |column| (column, &a[column], &b[column])))
    {
        assert!(
            a == b || (a.parse::<f64>().unwrap() - b.parse::<f64>().unwrap()).abs() < 1e-5,
            "{column}: {a}, not {b}"
        );
    }
}

#[test]
fn stored_folders_of_version_1_report_and_merge() {
    let desk = stored("study-v1.toml");
    fs::rename(desk.path("finished/summary.csv"), desk.path("stored-summary.csv")).unwrap();
    desk.run("study report finished").succeeded();
    assert_same_rows(&desk, "finished/summary.csv", "stored-summary.csv");
    desk.run("study merge shard-0 shard-1 --out merged").succeeded();
    assert_eq!(desk.read("merged/replicates.csv"), desk.read("finished/replicates.csv"));
    desk.run("study report interrupted").refused(&["with 5 of 18 replicates"]);
}

/// This also pins the seeds and every distribution's draws, which a dependency's upgrade can change.
#[test]
fn the_stored_study_file_of_version_1_gives_its_stored_rows() {
    let desk = stored_with_its_defaults("study-v1.toml");
    desk.rows("again", "");
    assert_same_rows(&desk, "again/replicates.csv", "finished/replicates.csv");
}

#[test]
fn stored_estimates_and_warnings_report_and_merge() {
    let desk = stored("study-v1-estimands.toml");
    desk.run("study merge estimands-0 estimands-1 --out merged").succeeded();
    for file in ["replicates.csv", "estimates.csv", "warnings.csv", "performance.csv"] {
        assert_same_rows(&desk, &format!("merged/{file}"), &format!("estimands/{file}"));
    }
    fs::remove_file(desk.path("estimands/performance.csv")).unwrap();
    desk.run("study report estimands").succeeded();
    assert_same_rows(&desk, "estimands/performance.csv", "merged/performance.csv");
}

#[test]
fn the_stored_study_file_with_estimands_gives_its_stored_estimates() {
    let desk = stored_with_its_defaults("study-v1-estimands.toml");
    desk.rows("again", "");
    for file in ["replicates.csv", "estimates.csv"] {
        assert_same_rows(&desk, &format!("again/{file}"), &format!("estimands/{file}"));
    }
}

#[test]
fn a_folder_that_lacks_later_settings_has_those_that_its_release_used() {
    let desk = stored("study-v1-estimands.toml");
    let before = desk.read("estimands/manifest.json");
    desk.run("study report estimands").succeeded();
    desk.run("study merge estimands-0 estimands-1 --out merged").succeeded();
    desk.run("study merge estimands-0 estimands-1 --out merged").succeeded();
    assert_eq!(desk.read("estimands/manifest.json"), before);
    assert!(desk.read("estimands/time.svg").contains("first."));

    let settings_in = |folder: &str| {
        let study = &read_json(&desk.path(&format!("{folder}/manifest.json")))["study"];
        Settings::of(&study["cells"][0]["estimators"][2]["settings"])
    };
    let added = Catalogue::default().get("variance-ignoring").unwrap().added_settings();
    let used = added.overridden_by(&settings_in("estimands"));
    assert_eq!(settings_in("merged"), used);
    let report = desk.read("estimands/report.html");
    for name in used.names() {
        assert!(report.contains(&format!("{name} = {}", used.get(name).unwrap())), "{name}");
    }
    assert_eq!(read_json(&desk.path("merged/manifest.json"))["study"]["align"], "permutation");
}

/// They are of a study in Python, under `align = "procrustes"`, whose data model holds a lock.
#[test]
fn stored_shards_with_states_and_controls_merge() {
    let desk = stored("study-v1.toml");
    let merge = "study merge own-code-0 own-code-1 --out merged";
    desk.run(merge).refused(&["cannot be hashed"]);
    desk.run(&format!("{merge} --assume-unchanged")).succeeded();
    assert_eq!(desk.records("merged/replicates.csv").len(), 4);
    assert_eq!(read_json(&desk.path("merged/manifest.json"))["study"]["align"], "procrustes");
}
