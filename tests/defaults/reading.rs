//! Answers in words, features of several types, and counts that list no zeros.

use std::fs;

use latentkit::{latent_r2, subspace_error};

use crate::common::desk::{Desk, printed};
use crate::common::{assert_close, case, case_path, project_file, read_numbers};

const AGREEMENT: [&str; 5] =
    ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"];

fn words_block() -> String {
    fs::read_to_string(case_path("defaults/words-block")).unwrap()
}

/// `text` with each cell replaced by `change(column, cell)`, below its header.
fn with_cells(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    let (header, body) = text.split_once('\n').unwrap();
    let row = |line: &str| {
        let cells = line.split(',').enumerate().map(|(j, cell)| change(j, cell));
        cells.collect::<Vec<_>>().join(",") + "\n"
    };
    format!("{header}\n{}", body.lines().map(row).collect::<String>())
}

/// The questionnaire with every answer as a number from 1 to 5.
fn in_numbers() -> String {
    with_cells(&words_block(), |_, cell| match AGREEMENT.iter().position(|word| *word == cell) {
        Some(at) => (at + 1).to_string(),
        None => cell.to_owned(),
    })
}

/// The questionnaire with the answers in column `j` as the `levels(j)`.
fn in_words(levels: impl Fn(usize) -> [&'static str; 5]) -> String {
    with_cells(&in_numbers(), |j, cell| levels(j)[cell.parse::<usize>().unwrap() - 1].to_owned())
}

/// Runs `line` with a `--levels` for each of the `scales`, which may have spaces.
fn with_levels(desk: &Desk, line: &str, scales: &[&str]) -> crate::common::Run {
    let flags = scales.iter().flat_map(|scale| ["--levels", scale]);
    crate::common::latentkit(&desk.path(""), line.split_whitespace().chain(flags))
}

#[test]
fn answers_in_words_are_refused_until_their_order_is_given() {
    let desk = Desk::new().with("words.csv", words_block());
    for line in ["rank variance-ignoring words.csv", "fit pca words.csv --rank 2"] {
        desk.run(line).refused(&["--levels", "`q6`", "`Neutral`"]);
    }
    desk.run("fit pca words.csv --rank 2 --columns q0:q11").refused(&["--levels", "`q6`"]);
    desk.fit("pca words.csv --rank 1 --drop q6:q11");
    let line = "rank variance-ignoring words.csv --max-rank 3 --out rank";
    with_levels(&desk, line, &[&AGREEMENT.join(",")]).succeeded();
    assert_eq!(desk.reported("rank", "recommended_rank"), 2.0);
}

#[test]
fn items_in_words_are_told_from_groups() {
    let table = |header: &str, words: [[&str; 3]; 3]| {
        let row = |i: usize| {
            let [a, b, c] = [0, 1, 2].map(|j| words[j][(i / (j + 1)) % 3]);
            format!("{},{},{a},{b},{c}\n", (i * i) % 7, (i * 5) % 11)
        };
        Desk::new().with("a.csv", format!("{header}\n{}", (0..30).map(row).collect::<String>()))
    };
    let often = ["never", "rarely", "often"];
    let maybe = ["no", "maybe", "unsure"];
    let towns = ["Oslo", "Rome", "other"];
    let party = ["left", "right wing", "other"];
    let line = "fit pca a.csv --rank 1";
    table("age,size,sleep,worry,panic", [often; 3]).run(line).refused(&["--levels", "`panic`"]);
    table("age,size,sleep,worry,panic", [maybe; 3]).run(line).refused(&["--levels"]);
    table("q1,q2,q3,town,party", [often, towns, party]).run(line).refused(&["--levels", "`q3`"]);
    table("age,size,sleep,worry,town", [often, often, towns]).run(line).refused(&["`worry`"]);
    table("q1,q2,origin,destination,party", [towns, towns, party]).run(line).succeeded();
}

#[test]
fn levels_give_the_scores_of_their_numbers_in_fit_and_in_transform() {
    let agreement = AGREEMENT.join(",");
    let mixed = ["0", "1-2", "No", "Yes", "\"6, or more\""];
    let shuffled = ["4", "1", "5", "2", "3"];
    let forms: [(String, &[&str]); 5] = [
        (words_block(), &[&agreement]),
        (words_block().to_uppercase().replace('Q', "q"), &[&agreement]),
        (in_words(|_| AGREEMENT), &[&agreement]),
        (in_words(|j| if j < 4 { mixed } else { AGREEMENT }), &[&mixed.join(","), &agreement]),
        (in_words(|_| shuffled), &["4,1,5,2,3"]),
    ];
    let desk = Desk::new().with("numbers.csv", in_numbers());
    desk.fit("pca numbers.csv --rank 2 --out numbers");
    let wanted = desk.numbers("numbers/scores.csv");
    for (at, (text, scales)) in forms.iter().enumerate() {
        // One row shows few of the levels, so it is encoded right only by those that are stored.
        let first_row: String = text.lines().take(2).map(|line| format!("{line}\n")).collect();
        let own = Desk::new().with("a.csv", text).with("new.csv", first_row);
        let run =
            with_levels(&own, "fit pca a.csv --rank 2 --no-figures --out fit", scales).succeeded();
        assert!(run.err.contains("read as 1 to 5"), "{at}: {}", run.err);
        assert_close(own.numbers("fit/scores.csv").as_ref(), wanted.as_ref(), 1e-9);
        let scored = printed(&own.run("transform fit new.csv").succeeded());
        assert_close(scored.as_ref(), wanted.subrows(0, 1), 1e-9);
    }
}

#[test]
fn levels_apply_to_a_long_table_and_to_a_transposed_one() {
    let words = in_words(|_| AGREEMENT);
    let rows: Vec<Vec<&str>> =
        words.lines().take(41).map(|line| line.split(',').collect()).collect();
    let cells = (1..rows.len()).flat_map(|i| (0..12).map(move |j| (i, j)));
    let long: String = cells.map(|(i, j)| format!("p{i},q{j},{}\n", rows[i][j])).collect();
    let ids: String = (1..rows.len()).map(|i| format!(",p{i}")).collect();
    let column = |j: usize| rows.iter().map(|row| row[j]).collect::<Vec<_>>().join(",") + "\n";
    let desk = Desk::new()
        .with("numbers.csv", in_numbers().lines().take(41).collect::<Vec<_>>().join("\n"))
        .with("long.csv", format!("person,item,answer\n{long}"))
        .with("turned.csv", format!("item{ids}\n{}", (0..12).map(column).collect::<String>()));
    desk.fit("pca numbers.csv --rank 2 --out numbers");
    for (at, form) in
        ["long.csv --long person,item,answer", "turned.csv --transpose"].iter().enumerate()
    {
        let line = format!("fit pca {form} --rank 2 --no-figures --out {at}");
        with_levels(&desk, &line, &[&AGREEMENT.join(",")]).succeeded();
        let scored = printed(&desk.run(&format!("transform {at} {form}")).succeeded());
        assert_close(scored.as_ref(), desk.numbers("numbers/scores.csv").as_ref(), 1e-9);
    }
}

#[test]
fn an_answer_outside_the_levels_is_refused_with_its_line() {
    let agreement = AGREEMENT.join(",");
    let desk = Desk::new()
        .with("words.csv", words_block())
        .with("numbers.csv", in_numbers())
        .with("odd.csv", words_block().replacen("Neutral", "Unsure", 1));
    let fit =
        |file: &str, scale: &str| with_levels(&desk, &format!("fit pca {file} --rank 1"), &[scale]);
    fit("odd.csv", &agreement).refused(&["line 2", "`q6`", "`Unsure`", "--levels"]);
    fit("numbers.csv", "Never,Often").refused(&["no column", "`Never`"]);
    fit("numbers.csv", "Never,Never").refused(&["different answers"]);
    fit("words.csv --no-figures --out fit", &agreement).succeeded();
    desk.run("transform fit odd.csv").refused(&["line 2", "`Unsure`"]);
    desk.run("transform fit numbers.csv").refused(&["line 2", "`q6`", "`3`", "levels"]);
}

#[test]
fn gene_expression_is_read_without_the_antibodies() {
    let sample = project_file("tests/cases/defaults/antibodies.10x");
    let desk = Desk::new();
    let fit = |flags: &[&str]| {
        let words = ["fit", "poisson", sample.to_str().unwrap(), "--rank", "2", "--no-figures"];
        crate::common::latentkit(&desk.path(""), words.iter().chain(flags))
    };
    let run = fit(&["--out", "genes"]).succeeded();
    assert!(run.err.contains("`Gene Expression` alone, without 4 features"), "{}", run.err);
    let truth = case("defaults/antibodies.truth");
    let r2 = latent_r2(truth.as_ref(), desk.numbers("genes/scores.csv").as_ref()).unwrap();
    assert!(r2 > 0.95, "{r2}");
    for (features, columns) in [("antibody capture", 4.0), ("all", 84.0)] {
        fit(&["--features", features, "--set", "max_iterations=2", "--out", features]).succeeded();
        assert_eq!(desk.reported(features, "columns"), columns);
    }
    fit(&["--features", "Peaks"]).refused(&["`Peaks`", "`Antibody Capture`"]);
}

#[test]
fn counts_that_list_no_zero_have_zeros_where_they_list_nothing() {
    let desk = Desk::new().with_cases(&["defaults/long-counts"]);
    let line = "poisson long-counts.csv --long site,species,count --rank 2";
    let run = desk.fit(&format!("{line} --out guessed"));
    assert!(run.err.contains("no zero is listed") && run.err.contains("absent cells are zero"));
    desk.fit(&format!("{line} --absent zero --out zeros"));
    let [guessed, zeros] =
        ["guessed", "zeros"].map(|it| read_numbers(&desk.path(&format!("{it}/basis.csv")), 1));
    assert!(subspace_error(guessed.as_ref(), zeros.as_ref()).unwrap() < 1e-9);
    assert_eq!(desk.json("guessed/model.json")["preparation"]["absent"], "zero");
}

#[test]
fn unlisted_cells_stay_missing_beside_a_zero_or_among_ratings() {
    let counts = fs::read_to_string(case_path("defaults/long-counts")).unwrap();
    let ratings = with_cells(&counts, |j, cell| match j {
        2 => cell.parse::<usize>().unwrap().min(5).to_string(),
        _ => cell.to_owned(),
    });
    let desk = Desk::new()
        .with("counts.csv", &counts)
        .with("zero.csv", format!("{counts}s0,other,0\n"))
        .with("ratings.csv", ratings);
    for (start, absent) in [
        ("poisson zero.csv", "missing"),
        ("poisson counts.csv --absent missing", "missing"),
        ("wlra counts.csv", "missing"),
        ("marginal ratings.csv", "missing"),
        ("marginal counts.csv", "zero"),
    ] {
        // The table is read before its rank is refused.
        let run = desk.run(&format!("fit {start} --long 1,2,3 --rank 1000"));
        assert!(run.err.contains(&format!("absent cells are {absent}")), "{start}: {}", run.err);
    }
}
