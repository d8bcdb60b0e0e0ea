//! Resuming, extending, sharding and merging.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use latentkit::StudyErrorKind::{
    BadPath, FolderOccupied, Incomplete, InvalidOption, Mismatch, Unreadable,
};
use latentkit::{Results, Shard, StudyPlace};

use crate::common::finish;
use crate::{SMALL, TestDir, expect_error, line_of};

/// Long enough to be interrupted.
const LONG: &str = "--sizes 20000 --replicates 300 --threads 2";

/// Starts a long run, and returns once a few replicates are on disk.
fn start(dir: &TestDir, out: &str) -> Child {
    let mut child = dir
        .command(&format!("study run study.toml --out {out} {LONG}"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while fs::read_to_string(dir.path(&format!("{out}/journal.log")))
        .map_or(0, |journal| journal.lines().count())
        < 5
    {
        assert!(
            child.try_wait().unwrap().is_none(),
            "the run ended before it could be interrupted"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

#[test]
fn a_killed_run_carries_on_to_the_same_bytes() {
    let dir = TestDir::with(SMALL);
    let mut child = start(&dir, "broken");
    child.kill().unwrap();
    child.wait().unwrap();
    dir.run("study report broken").refused(&["unfinished", "of 900 replicates"]);

    // A full disk tears the last line; a bad sector changes a digit.
    let journal = dir.read("broken/journal.log").replacen("[[0.0", "[[0.9", 1);
    dir.write("broken/journal.log", &journal[..journal.len() - 30]);
    let resumed = dir.run(&format!("study run study.toml --out broken {LONG}")).succeeded();
    assert!(resumed.err.contains("resumed from"), "{}", resumed.err);
    assert_eq!(dir.read("broken/replicates.csv"), dir.rows("whole", LONG));
    assert!(!dir.path("broken/journal.log").exists());
}

#[cfg(unix)]
#[test]
fn a_second_process_is_refused_and_ctrl_c_ends_cleanly() {
    let dir = TestDir::with(SMALL);
    let mut child = start(&dir, "out");
    let signal = |name: &str| {
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", child.id())])
                .status()
                .unwrap()
                .success()
        )
    };
    signal("STOP");
    let second = dir.run(&format!("study run study.toml --out out {LONG}"));
    signal("INT");
    signal("CONT");
    second.refused(&["another process"]);
    // A shell ends its loop only if the command died of the signal, which is number 2.
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(2));
    assert_eq!(dir.rows("out", LONG), dir.rows("whole", LONG));
}

#[test]
fn more_replicates_and_sizes_extend_a_run() {
    let dir = TestDir::with(SMALL);
    dir.rows("grown", "--sizes 80 --replicates 2 --only scenario=swept");
    let timings = dir.read("grown/timings.csv");
    assert_eq!(dir.rows("grown", ""), dir.rows("whole", ""));
    let kept = dir.read("grown/timings.csv");
    assert!(timings.lines().all(|line| kept.contains(line)), "the earlier fits were run again");
    assert!(
        dir.run("study run study.toml --out grown")
            .succeeded()
            .err
            .contains("nothing was run again")
    );
}

#[test]
fn results_are_never_replaced() {
    let dir = TestDir::with(SMALL);
    let rows = dir.rows("out", "");
    for (flags, words) in [
        ("--seed 5", "its seed is 0"),
        ("--replicates 2", "4 in all"),
        ("--sizes 40", "n = 80"),
        ("--shard 0/2", "whole run"),
        ("--only estimator=pca", "estimators of `plain`"),
    ] {
        dir.run(&format!("study run study.toml --out out {flags}"))
            .refused(&["will not be replaced", words]);
    }
    dir.run("study run unequal-noise --out out").refused(&["the study `small`"]);
    dir.write("study.toml", &SMALL.replace("[4, 3]", "[4, 2]"));
    dir.run("study run study.toml --out out").refused(&["data model of `plain`"]);
    assert_eq!(dir.read("out/replicates.csv"), rows);

    let other_seed = dir.run_library("out", |overrides, _| overrides.seed = Some(5));
    assert_eq!(expect_error(other_seed, Mismatch).place(), &StudyPlace::Path(dir.path("out")));
    expect_error(dir.run_library(".", |_, _| {}), FolderOccupied);
    dir.run("simulate study.toml --n 5 --out out").refused(&["already contains"]);
    let error = expect_error(dir.run_library("study.toml/out", |_, _| {}), BadPath);
    assert_eq!(error.place(), &StudyPlace::Path(dir.path("study.toml/out")));
}

#[test]
fn merged_shards_are_the_plain_run() {
    let dir = TestDir::with(SMALL);
    let work: Vec<usize> = (0..3)
        .map(|index| {
            dir.rows(
                &format!("s{index}"),
                &format!("--sizes 100,5000 --replicates 6 --shard {index}/3"),
            );
            let rows = dir.records(&format!("s{index}/replicates.csv"));
            rows.iter()
                .map(|row| {
                    row["n"].parse::<usize>().unwrap() * row["dim"].parse::<usize>().unwrap()
                })
                .sum()
        })
        .collect();
    assert!(work.iter().all(|share| *share == work[0]), "{work:?}");
    dir.run("study merge s2 s0 s1 --out merged").succeeded();
    dir.rows("whole", "--sizes 100,5000 --replicates 6");
    for file in ["replicates.csv", "summary.csv", "verdicts.csv", "manifest.json", "report.html"] {
        assert_eq!(
            dir.read(&format!("merged/{file}")),
            dir.read(&format!("whole/{file}")),
            "{file}"
        );
    }
}

#[test]
fn missing_repeated_and_mismatched_shards_are_named() {
    let dir = TestDir::with(SMALL);
    for (out, flags) in [
        ("a", "0/3"),
        ("again", "0/3"),
        ("b", "1/3"),
        ("c", "2/3"),
        ("seed", "2/3 --seed 1"),
        ("fewer", "2/3 --replicates 3"),
        ("half", "1/2"),
    ] {
        dir.rows(out, &format!("--shard {flags}"));
    }
    let merge = |shards: &str| dir.run(&format!("study merge {shards} --out merged"));
    merge("a c").refused(&["missing: 1/3"]);
    merge("a b c again").refused(&["again repeats shard 0/3"]);
    merge("a b seed").refused(&["seed (shard 2/3) does not match a", "its seed is 1"]);
    expect_error(dir.merge("a c", "merged"), Incomplete);
    for (shards, at_fault) in
        [("a b c again", "again"), ("a b seed", "seed"), ("a b fewer", "fewer")]
    {
        let error = expect_error(dir.merge(shards, "merged"), Mismatch);
        assert_eq!(error.place(), &StudyPlace::Path(dir.path(at_fault)));
    }
    merge("a half").refused(&["one of 2 shards, not of 3"]);
    dir.run("study report a").refused(&["only shard 0/3"]);
    dir.run("study run study.toml --shard 0/3 --replicates 9 --out a")
        .refused(&["cannot be extended"]);
    expect_error("3/3".parse::<Shard>(), InvalidOption);
    fs::remove_file(dir.path("b/replicates.csv")).unwrap();
    let error = expect_error(dir.merge("a b c", "merged"), Incomplete);
    assert_eq!(error.place(), &StudyPlace::Path(dir.path("b")));
    assert!(!dir.path("merged").exists());
}

#[test]
fn a_job_array_gives_the_shard() {
    let dir = TestDir::with(SMALL);
    let mut command = dir.command("study run study.toml --shard slurm --out task");
    command.envs(
        [("ID", "5"), ("MIN", "1"), ("MAX", "7"), ("STEP", "2"), ("COUNT", "4")]
            .map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value)),
    );
    finish(&mut command).succeeded();
    assert_eq!(dir.read("task/replicates.csv"), dir.rows("typed", "--shard 2/4"));
    dir.run("study run study.toml --shard slurm").refused(&["SLURM_ARRAY_TASK_ID"]);
}

#[test]
fn a_task_that_is_submitted_alone_needs_the_count() {
    let dir = TestDir::with(SMALL);
    let alone = |shard: &str| {
        let variables = [("ID", "3"), ("MIN", "3"), ("MAX", "3"), ("STEP", "1"), ("COUNT", "1")];
        finish(
            dir.command(&format!("study run study.toml --shard {shard} --out task"))
                .envs(variables.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value))),
        )
    };
    alone("slurm").refused(&["--shard slurm/N"]);
    alone("slurm/4").succeeded();
    assert_eq!(dir.read("task/replicates.csv"), dir.rows("typed", "--shard 3/4"));
}

#[test]
fn slurm_scripts_quote_what_sbatch_would_misread_and_split_long_arrays() {
    let dir = TestDir::with(SMALL);
    let mut command = dir
        .command("study slurm study.toml --shards 1500 --replicates 200 --sbatch=--error=mine.txt");
    finish(command.args(["--sbatch=--comment=two words", "--out", "50% done"])).succeeded();
    let [array, merge, submit] = ["array.sbatch", "merge.sbatch", "submit.sh"]
        .map(|name| dir.read(&format!("50% done/{name}")));
    assert!(
        array.contains("50%% done")
            && array.contains("--array=0-1000\n")
            && array.contains("mine.txt")
    );
    assert!(merge.contains("--comment=\"two words\"") && !merge.contains("mine.txt"));
    assert!(submit.contains("--array=0-498 array.sbatch 1001"), "{submit}");
}

#[test]
fn a_line_break_in_the_slurm_folder_is_refused() {
    let dir = TestDir::with(SMALL);
    finish(dir.command("study slurm study.toml --shards 2 --out").arg("job\ndate"))
        .refused(&["--out", "line break"]);
    assert!(!dir.path("job\ndate").exists());
}

#[cfg(unix)]
#[test]
fn the_slurm_scripts_run_the_study_from_any_folder() {
    let dir = TestDir::with(SMALL);
    finish(
        dir.command("study slurm study.toml --shards 2 --replicates 3 --sbatch=--time=5 --out")
            .arg("it's a job"),
    )
    .succeeded();
    assert!(dir.read("it's a job/array.sbatch").contains("#SBATCH --array=0-1\n"));
    for (script, task) in [("array", "0"), ("array", "1"), ("merge", "")] {
        let mut shell = std::process::Command::new("sh");
        finish(
            shell
                .arg(dir.path(&format!("it's a job/{script}.sbatch")))
                .env("SLURM_ARRAY_TASK_ID", task)
                .current_dir("/"),
        )
        .succeeded();
    }
    assert_eq!(dir.read("it's a job/merged/replicates.csv"), dir.rows("whole", "--replicates 3"));
}

#[test]
fn damaged_folders_are_refused_with_the_place() {
    let dir = TestDir::with(SMALL);
    let rows = dir.rows("out", "");
    let second = rows.lines().nth(1).unwrap();
    for (damaged, kind, line, words) in [
        (rows.replacen("exact", "exakt", 1), Unreadable, Some(2), "status"),
        (format!("{rows}{second}\n"), Unreadable, Some(74), "repeats"),
        (rows.replace(&format!("{second}\n"), ""), Incomplete, None, "35 of 36"),
    ] {
        dir.write("out/replicates.csv", &damaged);
        let error = expect_error(Results::load(dir.path("out")), kind);
        assert!(line_of(&error) == line && error.to_string().contains(words), "{error}");
    }
    dir.write(
        "out/manifest.json",
        &dir.read("out/manifest.json").replace("\"format_version\": 1", "\"format_version\": 99"),
    );
    dir.run("study report out").refused(&["format version 99"]);
}
