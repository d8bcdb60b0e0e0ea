//! Nothing of the user's is replaced, and nothing of theirs is run.

use std::fs::File;
use std::process::Stdio;

use latentkit::faer::Mat;

use crate::common::{command, finish};
use crate::support::{Desk, Simulated, csv};

#[test]
fn an_input_is_never_overwritten() {
    let text = "a,b\n1,2\n3,5\n4,4\n";
    let desk = Desk::new().with("scores.csv", text);
    desk.run("fit pca scores.csv --rank 1 --out .").refused(&["already contains files"]);
    assert_eq!(desk.text("scores.csv"), text);
}

#[test]
fn names_stay_text_in_spreadsheets_and_figures() {
    let desk = Desk::new().with("a.csv", "id,=1+1,<b>&c\n@x,1,2\n+y,3,5\n-z,4,4\n");
    desk.run("fit pca a.csv --rank 1 --fitted --out fit").succeeded();
    assert!(desk.text("fit/loadings.csv").contains("\n'=1+1,"));
    assert!(desk.text("fit/filled.csv").starts_with("id,'=1+1,<b>&c\n'@x,1,2\n'+y,3,5\n'-z,"));
    assert!(desk.text("fit/loadings.svg").contains("&lt;b&gt;&amp;c"));
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_or_full_disk_gives_no_panic() {
    let values = Simulated::new(1, (20_000, 3, 1), latentkit::Domain::Real, |_| 1.0).values;
    let desk = Desk::new().with("a.csv", csv(values.as_ref()));
    let run = |line: &str| {
        let mut command = command(&desk.path(""));
        command.args(line.split(' ')).stdin(File::open(desk.path("a.csv")).unwrap());
        command
    };
    let fitted = finish(&mut run("fit pca - --rank 1 --no-figures --out fit")).succeeded();
    assert!(fitted.err.contains("standard input: 20000 rows"));

    let mut child =
        run("transform fit -").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(0));
    if let Ok(full) = File::options().write(true).open("/dev/full") {
        let failed = finish(run("transform fit -").stdout(full));
        assert!(failed.status == 1 && failed.err.contains("cannot write"), "{failed:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_fit_that_cannot_be_held_in_memory_is_refused_with_the_estimate() {
    let wide = Mat::from_fn(3, 400_000, |i, j| ((i + j) % 7) as f64);
    let desk = Desk::new().with("a.csv", csv(wide.as_ref()));
    desk.run("fit variance-ignoring a.csv --rank 1 --set starts=2")
        .refused(&["400000 columns", "3.8 TB"]);
}

#[test]
fn a_folder_with_only_a_file_managers_litter_is_empty() {
    let desk = Desk::new().with_cases(&["pca_base"]);
    for (folder, line) in [
        ("a", "fit pca pca_base.csv --rank 1 --no-figures"),
        ("b", "study run iid-noise --sizes 50 --replicates 1 --only scenario=laplace"),
    ] {
        std::fs::create_dir(desk.path(folder)).unwrap();
        std::fs::write(desk.path(&format!("{folder}/.DS_Store")), "").unwrap();
        desk.run(&format!("{line} --out {folder}")).succeeded();
    }
}

#[test]
fn an_impossible_stored_value_is_refused() {
    let desk = Desk::new();
    desk.run("study run iid-noise --sizes 50 --replicates 1 --only scenario=laplace --out a")
        .succeeded();
    let rows = desk.text("a/replicates.csv");
    let value = rows.lines().nth(1).unwrap().rsplit(',').nth(1).unwrap();
    let desk = desk.with("a/replicates.csv", rows.replace(value, "-7"));
    desk.run("study report a").refused(&["line 2", "impossible"]);
}

#[test]
#[cfg(target_os = "linux")]
fn work_beyond_a_limit_on_memory_is_refused_with_the_estimate() {
    let table = latentkit::faer::Mat::from_fn(500, 500, |i, j| ((i * j) % 17) as f64);
    let desk = Desk::new().with("a.csv", crate::support::csv(table.as_ref()));
    for line in [
        "fit wlra a.csv --rank 450",
        "study run iid-noise --sizes 50 --only scenario=laplace --only estimator=pca --replicates 90000000",
    ] {
        let script =
            format!("ulimit -v 1500000; exec '{}' {line}", env!("CARGO_BIN_EXE_latentkit"));
        crate::common::finish(
            std::process::Command::new("sh").args(["-c", &script]).current_dir(desk.path("")),
        )
        .refused(&["needs about", "GB of memory"]);
    }
}
