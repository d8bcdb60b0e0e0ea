//! Work that does not fit under `ulimit` is refused. `benches/memory_sweep.py` has many more cases.

use std::process::Command;

use crate::common::{Run, finish};
use crate::{SMALL, TestDir};

/// Runs the command under the `limit`, which is a flag of `ulimit` and a number of KiB.
fn limited(dir: &TestDir, limit: &str, arguments: &str) -> Run {
    let script = format!("ulimit {limit}; exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    finish(shell.args(["-c", &script, env!("CARGO_BIN_EXE_latentkit")]).current_dir(dir.0.path()))
}

#[test]
fn a_network_is_refused_for_its_batch() {
    let dir = TestDir::with("");
    let rows: String = (0..100_000).map(|i| format!("{},{}.5\n", i % 7, i % 11)).collect();
    dir.write("data.csv", &format!("a,b\n{rows}"));
    let fit = "fit erm data.csv --targets data.csv --target-columns b --set widths=8192 --set batch_size=100000";
    limited(&dir, "-v 4000000", fit).refused(&["`erm`", "of memory"]);
}

#[test]
fn a_declared_shape_is_refused_before_it_is_allocated() {
    let dir = TestDir::with("");
    for (name, shape) in [("tall", "60000000 10"), ("wide", "20 30000000"), ("over", "3 1000001")] {
        let banner = "%%MatrixMarket matrix coordinate real general";
        dir.write(&format!("{name}.mtx"), &format!("{banner}\n{shape} 3\n1 1 1\n2 2 2\n3 3 4\n"));
    }
    for estimator in ["pca", "wlra", "marginal"] {
        let fit = format!("fit {estimator} tall.mtx --rank 2");
        limited(&dir, "-v 4000000", &fit).refused(&["60000000 rows", "needs about"]);
    }
    limited(&dir, "-v 1000000", "fit pca wide.mtx --rank 2").refused(&["needs about"]);
    dir.run("fit pca over.mtx --rank 2").refused(&["1000001 columns", "the limit is 1000000"]);
}

#[test]
fn lines_without_values_are_not_held_beyond_the_limit() {
    let dir = TestDir::with("");
    dir.write("blank.csv", &format!("a,b,c,d\n1,2,3,5\n{}", ",,,\n".repeat(3_000_000)));
    limited(&dir, "-v 400000", "fit wlra blank.csv --rank 1")
        .refused(&["lines without values", "needs about"]);
}

#[test]
fn each_limit_refuses_a_large_study_and_lets_a_small_one_run_on_any_threads() {
    for limit in ["-v 600000", "-d 600000"] {
        let dir = TestDir::with(SMALL);
        limited(&dir, limit, "study run study.toml --sizes 5000000").refused(&["of memory"]);
        limited(&dir, limit, "study run study.toml --sizes 100000 --replicates 2 --threads 64")
            .succeeded();
    }
    // Here the allocator's own first reserve, of 1 GiB, would fit and leave nothing for the guard to count.
    limited(
        &TestDir::with(SMALL),
        "-v 1250000",
        "study run study.toml --sizes 400000 --replicates 1",
    )
    .succeeded();
}
