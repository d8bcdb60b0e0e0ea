//! A stored row is reused only if what made it is known to be unchanged.

use latentkit::{Remedy, StudyErrorKind};

use crate::outside_models::program;
use crate::{TestDir, expect_error};

/// Twenty cells, of which an edit will touch only one.
fn test_dir(answer: &str) -> TestDir {
    let angles: Vec<String> = (1..=20).map(|angle| angle.to_string()).collect();
    let dir = TestDir::with(&format!(
        "version = 1\nname = 'reuse'\nsizes = [10]\nreplicates = 2\n\
         estimator = [{{ name = 'mine', command = ['sh', 'fit.sh'] }}]\n\
         [common]\ndim = 2\nrank = 1\nsubspace = 'angle'\n\
         [[scenario]]\nname = 'many'\nsweep = {{ angle = [{}] }}\n\
         [[scenario]]\nname = 'last'\nsizes = [11]",
        angles[1..].join(", ")
    ));
    dir.write("fit.sh", &program("2 * rows", answer));
    dir.write("helper", "1");
    dir
}

/// The worker reads a file that its command does not name, so no hash covers it.
const READS_A_HELPER: &str = "[ $rows = 11 ] && echo basis 1 $(cat helper) || echo basis 1 1";

const RUN: &str = "study run study.toml --allow-commands --threads 1 --out out";

#[test]
fn an_edit_that_no_hash_covers_is_found_in_any_cell_even_if_assumed_unchanged() {
    let dir = test_dir(READS_A_HELPER);
    dir.run(RUN).succeeded();
    let rows = dir.read("out/replicates.csv");
    dir.write("helper", "2");
    for flags in ["", "--replicates 3", "--assume-unchanged"] {
        dir.run(&format!("{RUN} {flags}")).refused(&["has changed", "`last`"]);
    }
    assert_eq!(dir.read("out/replicates.csv"), rows);
    dir.write("helper", "1");
    dir.run(&format!("{RUN} --replicates 3")).succeeded();
}

#[test]
fn a_program_that_does_not_repeat_itself_must_be_assumed_unchanged() {
    let dir = test_dir("echo >> calls; echo basis 1 $(wc -l < calls)");
    let run = format!("{RUN} --only scenario=last");
    dir.run(&run).succeeded();
    dir.run(&format!("{run} --replicates 3")).refused(&["does not repeat", "--assume-unchanged"]);
    dir.run(&format!("{run} --replicates 3 --assume-unchanged")).succeeded();
}

#[test]
fn shards_from_before_and_after_such_an_edit_are_not_merged() {
    let dir = test_dir(READS_A_HELPER);
    let shard = |out: &str, index: usize| {
        dir.rows(out, &format!("--allow-commands --only scenario=last --shard {index}/2"))
    };
    shard("first", 0);
    shard("second", 1);
    dir.write("helper", "2");
    shard("edited-first", 0);
    shard("edited-second", 1);
    dir.run("study merge first edited-second --out mixed").refused(&[
        "edited-second does not match first",
        "another result",
        "--assume-unchanged",
    ]);
    assert!(!dir.path("mixed").exists());
    dir.run("study merge first edited-second --out mixed --assume-unchanged").succeeded();

    dir.run("study merge first second --out merged").succeeded();
    let error =
        expect_error(dir.merge("edited-first edited-second", "merged"), StudyErrorKind::Unverified);
    assert_eq!(error.remedies(), [Remedy::option("assume_unchanged")]);
}

#[test]
fn a_folder_holds_no_absolute_path_and_still_tells_two_paths_apart() {
    let dir = TestDir::with("");
    let home = dir.path("home of someone");
    std::fs::create_dir(&home).unwrap();
    let script = home.join("fit.sh");
    let answer = "[ $rows = 10 ] && echo \"error cannot open '$0'\" || \
                  { echo \"  File \\\"$0\\\", line 3\" >&2; exit 1; }";
    std::fs::write(&script, program("2 * rows", answer)).unwrap();
    let study = format!(
        "version = 1\nname = 'paths'\nsizes = [10, 11]\nreplicates = 1\n\
         scenario = [{{ name = 's', dim = 2, rank = 1, subspace = 'angle' }}]\n\
         [[estimator]]\nname = 'mine'\ncommand = ['sh', '{0}']\nsettings = {{ table = '{1}/one/x' }}",
        script.display(),
        home.display()
    );
    dir.write("study.toml", &study);
    let run = || {
        let mut command = dir.command("study run --allow-commands --out out");
        crate::common::finish(command.arg(dir.path("study.toml")))
    };
    run().succeeded();
    run().succeeded();
    let private = dir.0.path().file_name().unwrap().to_str().unwrap();
    let entries = ["out", "out/source"].map(|folder| std::fs::read_dir(dir.path(folder)).unwrap());
    for file in entries.into_iter().flatten().flatten().filter(|file| file.path().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(private) && !text.contains("someone"), "{:?}", file.file_name());
    }
    assert_eq!(dir.read("out/failures.csv").matches("…/fit.sh").count(), 2);
    assert!(dir.read("out/report.html").contains("latentkit study run study.toml"));

    dir.write("study.toml", &study.replace("/one/", "/two/"));
    run().refused(&["its settings differ"]);
}

#[test]
fn a_changed_fit_rank_is_found_where_the_true_rank_grows() {
    let study = |fit_rank: &str| {
        format!(
            "version = 1\nname = 'reuse'\nsizes = [100, 200]\nreplicates = 1\n\
             estimator = [{{ name = 'pca' }}]\n\
             [[scenario]]\nname = 'growing'\nper_n = {{ rank = 0.02 }}\n{fit_rank}"
        )
    };
    let dir = TestDir::with(&study("fit_rank = 4"));
    dir.run(RUN).succeeded();
    for changed in ["fit_rank = 3", ""] {
        dir.write("study.toml", &study(changed));
        dir.run(RUN).refused(&["the data model of `growing` differs"]);
    }
}

/// A metric that discards the matrices that it is sent, and answers 1.
const CONSTANT_METRIC: &str = r"printf 'latentkit 1\nend\n'
count=0
while read -r key rows columns; do
case $key in
matrix.*) count=$((count + rows * columns)) ;;
end) dd bs=1 count=$((8 * count)) of=/dev/null 2>/dev/null; count=0; printf 'value 1\nend\n' ;;
esac
done
";

#[test]
fn a_change_in_what_an_outside_metric_is_sent_is_found() {
    let study = |flag: &str| {
        format!(
            "version = 1\nname = 'reuse'\nsizes = [10]\nreplicates = 1\nmetrics = ['mine']\n\
             estimator = [{{ name = 'pca' }}]\n\
             scenario = [{{ name = 's', dim = 2, rank = 1, subspace = 'angle' }}]\n\
             [[metric]]\nname = 'mine'\ncommand = ['sh', 'score.sh']\n{flag}"
        )
    };
    let dir = TestDir::with(&study(""));
    dir.write("score.sh", CONSTANT_METRIC);
    dir.run(RUN).succeeded();
    for flag in ["data = true", "held_out = true"] {
        dir.write("study.toml", &study(flag));
        dir.run(RUN).refused(&["its metrics differ"]);
    }
    dir.write("study.toml", &study("data = false"));
    dir.run(RUN).succeeded();
}
