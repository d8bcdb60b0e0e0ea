//! Estimators in other programs, played here by shell scripts.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use latentkit::Remedy;
use latentkit::StudyErrorKind::{CommandsNotAllowed, Mismatch, UnusablePart};

use crate::{TestDir, expect_error, number};

const STUDY: &str = r#"version = 1
name = "outside"
sizes = [10, 11, 12, 13, 14, 15]
replicates = 1
[[estimator]]
name = "script"
command = ["sh", "worker.sh", "two words; $(touch injected)"]
settings = { level = 3 }
[[scenario]]
name = "plane"
dim = 2
rank = 1
subspace = "angle"
"#;

/// A worker that runs `answer` for each request, with `$rows` and `$level` set.
fn test_dir(answer: &str) -> TestDir {
    let dir = TestDir::with(STUDY);
    let script = format!(
        "echo $$ >> starts\necho \"$1\" > argument\nprintf 'latentkit 1\\nend\\n'\n\
         while read -r key value; do\n  case $key in\n    rows) rows=$value ;;\n    setting.level) level=$value ;;\n\
         end) dd bs=1 count=$((rows * 16)) of=/dev/null 2>/dev/null\n{answer}\necho end ;;\n  esac\ndone\n"
    );
    dir.write("worker.sh", &script);
    dir
}

fn assert_all_end(process_ids: &str) {
    let deadline = Instant::now() + Duration::from_secs(20);
    for id in process_ids.lines() {
        // A dead child whose parent is gone may stay a zombie until something reaps it.
        let is_zombie = || {
            std::fs::read_to_string(format!("/proc/{id}/stat"))
                .is_ok_and(|stat| stat.contains(") Z "))
        };
        while !is_zombie()
            && Command::new("sh")
                .args(["-c", &format!("kill -0 {id} 2>/dev/null")])
                .status()
                .unwrap()
                .success()
        {
            assert!(Instant::now() < deadline, "process {id} outlived the run");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn commands_run_only_under_the_flag() {
    let dir = test_dir("");
    dir.run("study run study.toml").refused(&["--allow-commands", "worker.sh"]);
    dir.run("study slurm study.toml --shards 2 --out job").refused(&["--allow-commands"]);
    let error = expect_error(dir.run_library("out", |_, _| {}), CommandsNotAllowed);
    assert_eq!(error.remedies(), [Remedy::option("allow_commands")]);
    assert!(!dir.path("starts").exists());
}

#[test]
fn one_start_serves_many_fits_and_no_shell_reads_the_arguments() {
    let dir = test_dir("echo \"basis $level 0\"");
    dir.rows("out", "--allow-commands --threads 1");
    for row in dir.records("out/replicates.csv") {
        assert!(
            (row["value"].parse::<f64>().unwrap() - 0.5).abs() < 1e-12,
            "the axis is 30° from the truth"
        );
    }
    assert_eq!(dir.read("starts").lines().count(), 1);
    assert_eq!(dir.read("argument"), "two words; $(touch injected)\n");
    assert_all_end(&dir.read("starts"));
}

#[test]
fn a_crash_a_timeout_and_a_malformed_answer_are_failed_rows_and_the_worker_restarts() {
    let dir = test_dir(
        "case $rows in 15) echo 'out of cheese' >&2; exit 3 ;; 14) sleep 600 & echo $! >> sleepers; wait ;; 13) echo 'basis 1 0 0' ;; \
         12) echo 'error singular matrix' ;; 11) echo 'basis 1 1'; echo 'stop stalled' ;; *) echo 'basis 1 nan' ;; esac",
    );
    dir.write("study.toml", &STUDY.replace("settings", "timeout = 5\nsettings"));
    dir.rows("out", "--allow-commands --threads 1");
    let statuses: Vec<String> =
        dir.records("out/replicates.csv").iter().map(|row| row["status"].clone()).collect();
    assert_eq!(statuses, ["failed", "stalled", "failed", "failed", "failed", "failed"]);
    let reasons = [
        "`nan` is not a finite number",
        "singular matrix",
        "has 3 numbers",
        "no answer within 5 s",
        "3): out of cheese",
    ];
    for (failure, reason) in dir.records("out/failures.csv").iter().zip(reasons) {
        assert!(failure["reason"].contains(reason), "{failure:?}");
    }
    assert_eq!(dir.read("starts").lines().count(), 4);
    assert_all_end(&(dir.read("starts") + &dir.read("sleepers")));
}

#[test]
fn an_encoder_is_asked_for_scores() {
    let dir =
        test_dir("if [ $rows -lt 100 ]; then echo encoder; else echo scores $(seq $rows); fi");
    dir.write(
        "study.toml",
        &STUDY.replace("replicates = 1", "replicates = 1\nmetrics = ['subspace_error', 'mcc']"),
    );
    dir.rows("out", "--allow-commands --sizes 10");
    let rows = dir.records("out/replicates.csv");
    assert_eq!((&*rows[0]["status"], &*rows[1]["status"]), ("skipped", "converged"));
    assert!(
        rows[1]["value"].parse::<f64>().unwrap() < 0.06,
        "row numbers know nothing of the latents"
    );
}

#[test]
fn a_program_that_cannot_start_ends_the_run() {
    let dir = test_dir("");
    dir.write("worker.sh", "echo 'No module named sklearn' >&2; exit 1");
    dir.run("study run study.toml --allow-commands --out a")
        .refused(&["did not start", "No module named sklearn"]);
    dir.write("study.toml", &STUDY.replace("\"sh\"", "\"no-such-program\""));
    dir.run("study run study.toml --allow-commands --out b")
        .refused(&["did not start", "no-such-program"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_hung_worker_dies_with_a_killed_run() {
    let dir = test_dir("touch busy; exec sleep 600");
    let mut run = dir
        .command("study run study.toml --allow-commands --threads 1")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !dir.path("busy").exists() {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    run.kill().unwrap();
    run.wait().unwrap();
    assert_all_end(&dir.read("starts"));
}

#[test]
fn an_edited_program_cannot_add_to_its_earlier_rows_but_a_fixed_one_can_begin() {
    let dir = test_dir("echo basis 1 0");
    let working = dir.read("worker.sh");
    dir.write("worker.sh", "exit 1");
    expect_error(dir.run_with_commands("out"), UnusablePart);
    dir.write("worker.sh", &working);
    dir.rows("out", "--allow-commands");
    dir.write("worker.sh", &working.replace("basis 1 0", "basis 0 1"));
    let error = expect_error(dir.run_with_commands("out"), Mismatch);
    assert!(error.to_string().contains("behind `script`"), "{error}");
}

#[test]
fn a_repeated_line_is_a_malformed_answer_unless_it_is_a_warning() {
    let dir = test_dir(
        "echo basis 1 0; case $rows in 10) echo basis 0 1 ;; 11) echo estimate a 1; echo estimate a 2 ;; \
         12) echo seconds -1 ;; *) echo estimate a 1; echo estimate b 2; echo warning x; echo warning y ;; esac",
    );
    dir.rows("out", "--allow-commands --threads 1");
    let failures = dir.records("out/failures.csv");
    let reasons = ["more than one `basis`", "more than one `estimate a`", "negative"];
    assert_eq!(failures.len(), reasons.len());
    for (failure, reason) in failures.iter().zip(reasons) {
        let found = &failure["reason"];
        assert!(found.starts_with("malformed answer") && found.contains(reason), "{found}");
    }
}

#[test]
fn a_workers_own_time_is_the_fits() {
    let dir = test_dir("echo basis 1 0; echo seconds ${rows}000");
    dir.rows("out", "--allow-commands --threads 1");
    for line in dir.records("out/timings.csv") {
        assert_eq!((number(&line, "seconds") / 1000.0).round(), number(&line, "n"));
    }
}

#[test]
fn the_timeout_covers_the_greeting() {
    let dir = test_dir("");
    dir.write("worker.sh", "exec sleep 600");
    dir.write("study.toml", &STUDY.replace("settings", "timeout = 0.2\nsettings"));
    dir.run("study run study.toml --allow-commands")
        .refused(&["did not start", "no answer within 0.2 s"]);
}

#[test]
fn a_workers_axes_are_a_convention_unless_it_says_that_they_are_identified() {
    // The true loadings, rotated by the angle whose cosine is 0.96.
    let answer = "echo loadings 1.92 1.24 0 -0.56 0.68 0";
    for (remark, wanted) in [("", 1.92), ("echo identified", 2.0)] {
        let dir = test_dir(&format!("{answer}\n{remark}"));
        let study = STUDY
            .replace(
                "rank = 1\nsubspace = \"angle\"",
                "subspace = 'given'\nloadings = [[2, 0], [1, 1], [0, 0]]",
            )
            .replace("dim = 2", "dim = 3")
            .replace("replicates", "estimands = ['loadings[1,1]']\nreplicates");
        dir.write("study.toml", &study);
        dir.write("worker.sh", &dir.read("worker.sh").replace("rows * 16", "rows * 24"));
        dir.rows("out", "--allow-commands --sizes 10");
        let truth = number(&dir.records("out/estimates.csv")[0], "truth");
        assert!((truth - wanted).abs() < 1e-12, "{truth}");
    }
}
