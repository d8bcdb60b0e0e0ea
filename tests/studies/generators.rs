//! Data models, metrics and named estimates from other programs, played here by shell scripts.

use crate::{Desk, number};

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
const LINE: &str = r#"first=$(seq $((seed % 1000)) $((seed % 1000 + rows - 1)))
echo values $rows 2 $first $(for x in $first; do echo $((x * slope)); done); echo basis 2 1 1 0; echo parameter level 5"#;

/// A program that runs `answer` for each request, after reading as many numbers as `numbers` comes to.
pub(crate) fn program(numbers: &str, answer: &str) -> String {
    format!(
        "printf 'latentkit 1\\nend\\n'\nwhile read -r key value; do\ncase $key in\n\
         fit|draw|score|predict) kind=$key ;; rows|seed|n) eval $key=$value ;; parameter.slope) slope=$value ;;\n\
         end) dd bs=1 count=$((8 * ({numbers}))) of=/dev/null 2>/dev/null\n{answer}\necho end ;;\nesac\ndone\n"
    )
}

fn desk(study: &str, model: &str) -> Desk {
    let desk = Desk::with(study);
    desk.write("model.sh", &program("0", model));
    desk
}

#[test]
fn a_generator_gives_the_data_and_the_truth_and_shards_to_the_same_bytes() {
    let desk = desk(STUDY, LINE);
    desk.run("study run study.toml").refused(&["--allow-commands", "model.sh"]);
    let whole = desk.rows("out", "--allow-commands");
    for row in desk.records("out/replicates.csv") {
        assert!((number(&row, "value") - 2.0 / 5.0_f64.sqrt()).abs() < 1e-12);
    }
    for shard in 0..2 {
        desk.rows(&format!("part{shard}"), &format!("--allow-commands --shard {shard}/2"));
    }
    desk.run("study merge part0 part1 --out merged").succeeded();
    assert_eq!(desk.read("merged/replicates.csv"), whole);

    desk.write("model.sh", &program("0", &LINE.replace("level 5", "level 6")));
    desk.run("study run study.toml --allow-commands --out out").refused(&["data model", "differs"]);
}

#[test]
fn a_generator_that_ignores_its_seed_or_gives_nothing_is_named() {
    let faults = [
        (format!("seed=1; {LINE}"), "the same data for two seeds"),
        (format!("count=$((count + 1)); seed=$count; {LINE}"), "asked twice with one seed"),
        ("echo 'no such law' >&2; exit 1".to_owned(), "no such law"),
        (format!("{LINE}; echo parameter level 6"), "more than one `parameter level`"),
        (format!("rows=3; {LINE}"), "`values` is 3 × 2"),
    ];
    for (model, words) in faults {
        desk(STUDY, &model)
            .run("study run study.toml --allow-commands")
            .refused(&["`line`", words]);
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
    let desk = desk(&study, &model);
    desk.rows("out", "--allow-commands --threads 1");
    let failures = desk.records("out/failures.csv");
    assert_eq!(failures.len(), 3);
    for (failure, words) in
        failures.iter().zip(["data model failed", "no answer within 3 s", "changed shape"])
    {
        assert!(failure["reason"].contains(words), "{failure:?}");
    }
    assert_eq!(desk.read("asked").lines().filter(|rows| *rows != "10").count(), 3);
}

#[test]
fn a_swept_parameter_that_a_generator_ignores_is_a_warning() {
    let desk = desk(&format!("{STUDY}sweep = {{ slop = [1, 2] }}"), LINE);
    desk.run("study run study.toml --allow-commands").warned(&["`slop` has no effect"]);
}

#[test]
fn a_programs_estimates_are_held_against_the_truth_and_a_metric_may_be_a_program() {
    let study = STUDY.replace("name = \"pca\"", "name = 'mine'\ncommand = ['sh', 'fit.sh']\n[[metric]]\nname = 'rows'\ncommand = ['sh', 'metric.sh']");
    let desk = desk(&study, LINE);
    desk.write(
        "fit.sh",
        &program(
            "2 * rows",
            "echo basis 1 1; echo estimate level $((rows / 2)) 1 4 6; echo warning too easy",
        ),
    );
    desk.write("metric.sh", &program("4", "echo value $n"));
    desk.rows("out", "--allow-commands");
    let rows = desk.records("out/replicates.csv");
    assert_eq!(
        rows.iter()
            .filter(|row| row["metric"] == "rows" && number(row, "value") == number(row, "n"))
            .count(),
        8
    );
    let at_twenty: Vec<f64> =
        desk.records("out/performance.csv")[6..].iter().map(|line| number(line, "value")).collect();
    assert_eq!(at_twenty, [5.0, 0.0, 1.0, 25.0, 1.0, 2.0]);
    assert!(desk.records("out/warnings.csv").iter().all(|line| line["detail"] == "too easy"));
}

#[test]
fn a_program_may_predict_labels() {
    let study = STUDY
        .replace(
            "name = \"pca\"",
            "name = 'mine'\ncommand = ['sh', 'fit.sh']\naccepts = ['targets']",
        )
        .replace("replicates", "metrics = ['r2']\nreplicates");
    let desk = desk(
        &study,
        &format!(
            "{LINE}; echo targets $rows 1 $first; echo held_out_values 3 2 1 2 3 4 5 6; echo held_out_targets 3 1 1 2 3"
        ),
    );
    desk.write(
        "fit.sh",
        &program(
            "rows * (rows > 3 ? 3 : 2)",
            "[ $kind = fit ] && echo predictor || echo predictions 1 2 4",
        ),
    );
    desk.rows("out", "--allow-commands");
    assert!(desk.records("out/replicates.csv").iter().all(|row| number(row, "value") == 0.5));
}

#[test]
fn no_answer_is_credited_to_another_request() {
    for pause in ["0", "0.3"] {
        let study = STUDY
            .replace("[10, 20]", "[10, 11, 12, 13]")
            .replace("replicates = 4", "replicates = 1");
        let desk = desk(
            &study.replace("name = \"pca\"", "name = 'mine'\ncommand = ['sh', 'fit.sh']"),
            LINE,
        );
        desk.write("fit.sh", &program("2 * rows", &format!("[ $rows = 12 ] && echo basis 1 12 && echo end && sleep {pause}; echo basis 1 $rows")));
        desk.rows("out", "--allow-commands --threads 1");
        let (failed, rows): (Vec<_>, Vec<_>) = desk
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
    let desk = desk(&study, &LINE.replace("basis 2 1 1 0", "rank 0"));
    desk.rows("out", "--allow-commands");
    assert!(desk.records("out/replicates.csv").iter().all(|row| number(row, "value") == 0.0));
}
