//! Data models, metrics and named estimates from other programs, played here by shell scripts.

use latentkit::StudyErrorKind;

use crate::{TestDir, expect_error, number};

const STUDY: &str = r#"version = 1
name = "outside"
sizes = [10, 20]
replicates = 4
[[estimator]]
name = "pca"
[[scenario]]
name = "line"
command = ["sh", "model.sh"]
slope = 2
"#;

/// Rows on a line of slope `$slope`, whose truth is said to be the first axis.
pub(crate) const LINE: &str = r#"first=$(seq $((seed % 1000)) $((seed % 1000 + rows - 1)))
echo values $rows 2 $first $(for x in $first; do echo $((x * slope)); done); echo basis 2 1 1 0; echo parameter level 5"#;

/// A program that runs `answer` for each request, after reading as many numbers as `numbers` comes to.
pub(crate) fn program(numbers: &str, answer: &str) -> String {
    format!(
        "printf 'latentkit 1\\nend\\n'\nwhile read -r key value; do\ncase $key in\n\
         fit|draw|score|predict) kind=$key ;; rows|seed|n) eval $key=$value ;; parameter.slope) slope=$value ;;\n\
         end) dd bs=1 count=$((8 * ({numbers}))) of=/dev/null 2>/dev/null\n{answer}\necho end ;;\nesac\ndone\n"
    )
}

fn test_dir(study: &str, model: &str) -> TestDir {
    let dir = TestDir::with(study);
    dir.write("model.sh", &program("0", model));
    dir
}

#[test]
fn a_data_model_gives_the_data_and_the_truth_and_shards_to_the_same_bytes() {
    let dir = test_dir(STUDY, LINE);
    dir.run("study run study.toml").refused(&["--allow-commands", "model.sh"]);
    let whole = dir.rows("out", "--allow-commands");
    for row in dir.records("out/replicates.csv") {
        assert!((number(&row, "value") - 2.0 / 5.0_f64.sqrt()).abs() < 1e-12);
    }
    for shard in 0..2 {
        dir.rows(&format!("part{shard}"), &format!("--allow-commands --shard {shard}/2"));
    }
    dir.run("study merge part0 part1 --out merged").succeeded();
    assert_eq!(dir.read("merged/replicates.csv"), whole);

    dir.write("model.sh", &program("0", &LINE.replace("level 5", "level 6")));
    dir.run("study run study.toml --allow-commands --out out").refused(&["data model", "differs"]);
}

#[test]
fn a_data_model_that_ignores_its_seed_or_gives_nothing_is_named() {
    let faults = [
        (format!("seed=1; {LINE}"), "the same data for two seeds"),
        (format!("count=$((count + 1)); seed=$count; {LINE}"), "asked twice with one seed"),
        ("echo 'no such distribution' >&2; exit 1".to_owned(), "no such distribution"),
        (format!("{LINE}; echo parameter level 6"), "more than one `parameter level`"),
        (format!("rows=3; {LINE}"), "`values` is 3 × 2"),
    ];
    for (model, words) in faults {
        let error = expect_error(
            test_dir(STUDY, &model).run_with_commands("out"),
            StudyErrorKind::UnusablePart,
        )
        .to_string();
        assert!(error.contains("`line`") && error.contains(words), "{error}");
    }
}

#[test]
fn a_crash_a_hang_or_another_shape_fails_that_data_set_and_none_is_redrawn() {
    let study =
        STUDY.replace("[10, 20]", "[10, 11, 12, 13]").replace("replicates = 4", "replicates = 1")
            + "timeout = 3\n";
    let model = format!(
        "echo $rows >> asked; case $rows in 11) exit 3 ;; 12) sleep 600 ;; \
         13) echo values 13 1 $(seq 13); echo basis 1 1 1 ;; *) {LINE} ;; esac"
    );
    let dir = test_dir(&study, &model);
    dir.rows("out", "--allow-commands --threads 1");
    let failures = dir.records("out/failures.csv");
    assert_eq!(failures.len(), 3);
    for (failure, words) in
        failures.iter().zip(["data model failed", "no answer within 3 s", "changed shape"])
    {
        assert!(failure["reason"].contains(words), "{failure:?}");
    }
    assert_eq!(dir.read("asked").lines().filter(|rows| *rows != "10").count(), 3);
}

#[test]
fn a_swept_parameter_that_a_data_model_ignores_is_a_warning() {
    let dir = test_dir(&format!("{STUDY}sweep = {{ slop = [1, 2] }}"), LINE);
    dir.run("study run study.toml --allow-commands").warned(&["`slop` has no effect"]);
}

#[test]
fn a_programs_estimates_are_compared_with_the_truth_and_a_metric_may_be_a_program() {
    let study = STUDY.replace("name = \"pca\"", "name = 'mine'\ncommand = ['sh', 'fit.sh']\n[[metric]]\nname = 'rows'\ncommand = ['sh', 'metric.sh']");
    let dir = test_dir(&study, LINE);
    dir.write(
        "fit.sh",
        &program(
            "2 * rows",
            "echo basis 1 1; echo estimate level $((rows / 2)) 1 4 6; echo warning too easy",
        ),
    );
    dir.write("metric.sh", &program("4", "echo value $n"));
    dir.rows("out", "--allow-commands");
    let rows = dir.records("out/replicates.csv");
    assert_eq!(
        rows.iter()
            .filter(|row| row["metric"] == "rows" && number(row, "value") == number(row, "n"))
            .count(),
        8
    );
    let at_twenty: Vec<f64> =
        dir.records("out/performance.csv")[10..].iter().map(|line| number(line, "value")).collect();
    assert_eq!(at_twenty, [5.0, 0.0, 1.0, 25.0, 1.0, 2.0, 1.0, 5.0, 0.0, 1.0]);
    assert!(dir.records("out/warnings.csv").iter().all(|line| line["detail"] == "too easy"));
}

#[test]
fn a_program_may_predict_labels() {
    let study = STUDY
        .replace(
            "name = \"pca\"",
            "name = 'mine'\ncommand = ['sh', 'fit.sh']\naccepts = ['targets']",
        )
        .replace("replicates", "metrics = ['r2']\nreplicates");
    let dir = test_dir(
        &study,
        &format!(
            "{LINE}; echo targets $rows 1 $first; echo held_out_values 3 2 1 2 3 4 5 6; echo held_out_targets 3 1 1 2 3"
        ),
    );
    dir.write(
        "fit.sh",
        &program(
            "rows * (rows > 3 ? 3 : 2)",
            "[ $kind = fit ] && echo predictor || echo predictions 1 2 4",
        ),
    );
    dir.rows("out", "--allow-commands");
    assert!(dir.records("out/replicates.csv").iter().all(|row| number(row, "value") == 0.5));
}

#[test]
fn no_answer_is_credited_to_another_request() {
    for pause in ["0", "0.3"] {
        let study = STUDY
            .replace("[10, 20]", "[10, 11, 12, 13]")
            .replace("replicates = 4", "replicates = 1");
        let dir = test_dir(
            &study.replace("name = \"pca\"", "name = 'mine'\ncommand = ['sh', 'fit.sh']"),
            LINE,
        );
        dir.write("fit.sh", &program("2 * rows", &format!("[ $rows = 12 ] && echo basis 1 12 && echo end && sleep {pause}; echo basis 1 $rows")));
        dir.rows("out", "--allow-commands --threads 1");
        let (failed, rows): (Vec<_>, Vec<_>) = dir
            .records("out/replicates.csv")
            .into_iter()
            .partition(|row| row["status"] == "failed");
        assert_eq!(failed.len(), 1, "{pause}");
        for row in rows {
            assert!((number(&row, "value") - number(&row, "n").atan().sin()).abs() < 1e-12);
        }
    }
}

#[test]
fn the_true_rank_may_be_zero() {
    let study = STUDY.replace("replicates", "metrics = ['rank_found']\nreplicates");
    let dir = test_dir(&study, &LINE.replace("basis 2 1 1 0", "rank 0"));
    dir.rows("out", "--allow-commands");
    assert!(dir.records("out/replicates.csv").iter().all(|row| number(row, "value") == 0.0));
}
