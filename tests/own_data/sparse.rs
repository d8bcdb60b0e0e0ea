//! Large sparse files on the command line: counts, ratings and chosen cells.

use std::fmt::Write;

use latentkit::Context;
use latentkit::faer::Mat;
use rand::RngExt;

use crate::common::assert_close;
use crate::support::{Desk, csv, printed};

/// Cells of a 1,500 × 800 table of two kinds of row, with counts in one cell of about fifteen.
fn counts() -> Vec<(usize, usize, f64)> {
    let mut rng = Context::default().rng(0);
    let kinds: Vec<usize> = (0..1500).map(|_| rng.random_range(0..2)).collect();
    let cells = (0..1500).flat_map(|i| (0..800).map(move |j| (i, j)));
    let count = |(i, j): (usize, usize)| {
        let share = if j % 4 == kinds[i] { 0.2 } else { 0.02 };
        rng.random_bool(share).then(|| (i, j, f64::from(rng.random_range(1..4))))
    };
    cells.filter_map(count).collect()
}

fn market((n, d): (usize, usize), cells: &[(usize, usize, f64)]) -> String {
    let mut text =
        format!("%%MatrixMarket matrix coordinate real general\n{n} {d} {}\n", cells.len());
    cells.iter().for_each(|(i, j, y)| writeln!(text, "{} {} {y}", i + 1, j + 1).unwrap());
    text
}

#[test]
fn counts_are_prepared_as_by_hand_and_new_rows_alike() {
    let (cells, mut values) = (counts(), Mat::<f64>::zeros(1500, 800));
    cells.iter().for_each(|&(i, j, y)| values[(i, j)] = y);
    let totals: Vec<f64> = values.row_iter().map(|row| row.sum()).collect();
    let logs = Mat::from_fn(1500, 800, |i, j| (100.0 * values[(i, j)] / totals[i]).ln_1p());
    let spread = |j: usize| logs.col(j).squared_norm_l2() - logs.col(j).sum().powi(2) / 1500.0;
    let mut kept: Vec<usize> = (0..800).collect();
    kept.sort_by(|&a, &b| spread(b).total_cmp(&spread(a)));
    kept.truncate(50);
    kept.sort_unstable();
    let desk = Desk::new()
        .with("counts.mtx", market((1500, 800), &cells))
        .with("by-hand.csv", csv(Mat::from_fn(1500, 50, |i, at| logs[(i, kept[at])]).as_ref()))
        .with("few.csv", csv(values.subrows(0, 5)))
        .with("negative.mtx", market((2, 2), &[(0, 0, 1.0), (1, 1, -2.0)]));
    let flags = "--scale-totals=100 --log1p --most-variable 50 --standardize";
    desk.fit(&format!("pca counts.mtx --rank 2 {flags} --out sparse")).unwarned();
    desk.fit("pca by-hand.csv --rank 2 --standardize --out dense");
    let scores = desk.numbers("dense/scores.csv");
    assert_close(desk.numbers("sparse/scores.csv").as_ref(), scores.as_ref(), 1e-7);
    assert_eq!(
        desk.run("transform sparse counts.mtx").succeeded().out,
        desk.text("sparse/scores.csv")
    );
    assert_close(
        printed(&desk.run("transform sparse few.csv").succeeded()).as_ref(),
        scores.subrows(0, 5),
        1e-7,
    );
    desk.run("fit pca negative.mtx --rank 1 --log1p").refused(&["row 2", "-2 is negative"]);
    desk.run("fit poisson counts.mtx --rank 1 --log1p").refused(&["counts themselves"]);
}

#[test]
fn a_table_that_could_never_be_written_out_is_fitted() {
    let mut rng = Context::default().rng(0);
    let mut cell = |i: usize| {
        (
            i,
            rng.random_range(0..40) + if i.is_multiple_of(2) { 0 } else { 300_000 },
            rng.random_range(1.0..2.0),
        )
    };
    let cells: Vec<_> = (0..300_000).step_by(7).map(&mut cell).collect();
    let desk =
        Desk::new().with("huge.mtx", market((300_000, 400_000), &cells)).with("cells.csv", "1,5\n");
    desk.fit("pca huge.mtx --rank 1 --cells cells.csv --out fit");
    assert!(
        desk.json("fit/report.json")["statistics"]["relative_residual"].as_f64().unwrap() < 1e-8
    );
    desk.run("fit pca huge.mtx --rank 1 --fitted --out all")
        .refused(&["300000 × 400000", "--cells"]);
    desk.run("fit laplace huge.mtx --rank 1").refused(&["300000 rows × 400000 columns", "memory"]);
}

#[test]
fn ratings_are_predicted_in_the_order_listed_and_the_unseen_add_nothing() {
    let mut rng = Context::default().rng(1);
    let [users, films] = [1500, 800].map(|count| {
        (0..count).map(|_| [0; 2].map(|_| rng.random_range(-1.0..1.0))).collect::<Vec<[f64; 2]>>()
    });
    let truth =
        |i: usize, j: usize| 3.0 + users[i][0] + films[j][0] + 2.0 * users[i][1] * films[j][1];
    let mut text = "time,user,film,stars\n".to_owned();
    for (i, j) in (0..1500).flat_map(|i| (0..800).map(move |j| (i, j))) {
        if rng.random_bool(0.03) {
            writeln!(text, "0,u{i},f{j},{}", truth(i, j) + rng.random_range(-0.5..0.5)).unwrap();
        }
    }
    let wanted: String = (0..200).rev().map(|at| format!("0,u{at},f{at},9\n")).collect();
    let desk = Desk::new()
        .with("ratings.csv", text + "0,lone,f1,4\n0,u1,rare,2\n")
        .with(
            "wanted.csv",
            format!(
                "time,user,film,stars\n{wanted}0,new,f7,\n0,u7,new,\n0,new,new,\n0,lone,rare,\n"
            ),
        )
        .with("bare.txt", "u7 f7\n")
        .with("swapped.csv", "f1,u1\nf2,u2\n");
    let fit = "wlra ratings.csv --long user,film,stars --rank 1 --set row_intercepts=true";
    let run =
        desk.fit(&format!("{fit} --set ridge=held-out --cells wanted.csv --out fit")).unwarned();
    assert!(
        run.out.contains("`--set starts=…` to override it")
            && run.err.contains("2 in rows and 2 in columns")
    );
    assert!(desk.text("fit/cells.csv").starts_with("row,column,fitted\nu199,f199,"));
    let fitted = crate::common::read_numbers(&desk.path("fit/cells.csv"), 2);
    let error =
        (0..200).map(|at| (fitted[(199 - at, 0)] - truth(at, at)).powi(2)).sum::<f64>() / 200.0;
    // Two parameters from 24 cells a row and two from 45 a column leave about 0.1. Intercepts alone leave 0.67.
    assert!(error.sqrt() < 0.15, "{error}");

    let labelled = |file: &str, label: &str| {
        let text = desk.text(&format!("fit/{file}.csv"));
        text.lines()
            .find_map(|line| line.strip_prefix(label)?.strip_prefix(',')?.parse::<f64>().ok())
            .unwrap()
    };
    let grand = desk.numbers("fit/intercepts.csv").sum() / 801.0;
    let unseen = [labelled("intercepts", "f7"), grand + labelled("row_intercepts", "u7"), grand];
    assert_close(fitted.subrows(200, 3).transpose(), crate::common::row(&unseen), 1e-12);
    assert!(fitted[(203, 0)].is_finite());
    assert_eq!(
        desk.run("transform fit ratings.csv --long user,film,stars").succeeded().out,
        desk.text("fit/scores.csv")
    );

    desk.fit(&format!("{fit} --set ridge=2 --cells bare.txt --out bare"));
    assert_eq!(desk.text("bare/cells.csv").lines().count(), 2);
    desk.run(&format!("fit {fit} --cells swapped.csv --out none"))
        .refused(&["swapped.csv", "none of its rows"]);
    desk.run("fit pca ratings.csv --long user,film,stars --rank 1").refused(&["missing", "wlra"]);

    let study = "version = 1\nname = 'mine'\nsizes = [1500]\nreplicates = 2\n[[scenario]]\nname = 'mine'\nmodel = 'saved'\nfile = 'fit'\nmissing = true\n\
                 [[estimator]]\nname = 'wlra'\nsettings = { row_intercepts = true, ridge = 2, intercept_ridge = 1 }\n";
    let desk = desk.with("study.toml", study);
    desk.run("study run study.toml --out study").succeeded();
    let rows = desk.text("study/replicates.csv");
    let errors: Vec<f64> = rows
        .lines()
        .filter_map(|line| line.split_once("subspace_error,")?.1.split(',').next()?.parse().ok())
        .collect();
    assert!(errors.len() == 2 && errors.iter().all(|&error| error < 0.3), "{rows}");
}

#[test]
fn another_estimator_writes_the_table_out_and_says_so() {
    let desk = Desk::new().with("counts.mtx", market((1500, 800), &counts()));
    assert!(
        desk.fit("fastica counts.mtx --rank 1").err.contains("1500 × 800 cells are written out")
    );
}

#[test]
fn columns_and_listed_cells_are_matched_by_what_they_mean() {
    let cell = |at: usize| (at / 6 + 1, 6 - at % 6, (at * at % 7) as f64);
    let lines = |prefix: &str| -> String {
        (0..48).map(cell).map(|(u, f, y)| format!("{u},{prefix}{f},{y}\n")).collect()
    };
    let desk = Desk::new()
        .with("long.csv", format!("u,f,s\n{}", lines("")))
        .with("renamed.csv", format!("u,f,s\n{}", lines("film")))
        .with("more.csv", format!("u,f,s\n{}1,9,3\n", lines("")))
        .with(
            "same.mtx",
            market(
                (8, 6),
                &(0..48).map(cell).map(|(u, f, y)| (u - 1, f - 1, y)).collect::<Vec<_>>(),
            ),
        )
        .with("plain.csv", "2,5\n")
        .with("from-r.txt", "\"u\" \"f\"\n\"1\" 2 5\n")
        .with("from-pandas.csv", ",who,what\n0,2,5\n")
        .with("named.csv", "F,U\n5,2\n");
    let fit = "pca long.csv --long u,f,s --rank 2";
    for list in ["plain.csv", "from-r.txt", "from-pandas.csv", "named.csv"] {
        desk.fit(&format!("{fit} --cells {list} --out by-{list}"));
        assert!(
            desk.text(&format!("by-{list}/cells.csv")).starts_with("row,column,fitted\n2,5,"),
            "{list}"
        );
    }
    desk.fit(&format!("{fit} --transpose --cells named.csv --out turned"));
    assert!(desk.text("turned/cells.csv").contains("\n5,2,"));
    desk.run(&format!("fit {fit} --cells same.mtx --out none")).refused(&["Matrix Market"]);
    desk.fit(&format!("{fit} --most-variable 2 --cells long.csv --out few"))
        .warned(&["32 listed cells", "most variable"]);

    desk.run("transform by-plain.csv renamed.csv --long u,f,s")
        .refused(&["none of its columns", "`film6`"]);
    desk.run("transform by-plain.csv same.mtx").refused(&["no names", "long table"]);
    assert!(
        desk.run("transform by-plain.csv more.csv --long u,f,s")
            .succeeded()
            .err
            .contains("lacks 1 of its 7 columns")
    );
}

#[test]
fn a_repeated_gene_symbol_is_told_apart_by_its_id() {
    let desk = Desk::new();
    for (folder, order) in [("a", [0, 1, 2]), ("b", [2, 1, 0])] {
        std::fs::create_dir(desk.path(folder)).unwrap();
        let cells: Vec<_> = (0..15)
            .map(|at| (at / 5, at % 5, ((order[at / 5] + 2) * (at % 5 + 1) % 7) as f64))
            .collect();
        let features = order.map(|j| format!("E{j}\t{}\n", ["twin", "other", "twin"][j])).concat();
        for (name, text) in [
            ("matrix.mtx", market((3, 5), &cells)),
            ("features.tsv", features),
            ("barcodes.tsv", "p\nq\nr\ns\nt\n".to_owned()),
        ] {
            std::fs::write(desk.path(folder).join(name), text).unwrap();
        }
    }
    desk.fit("pca a --rank 2 --out fit");
    assert!(desk.text("fit/basis.csv").contains("twin E2,"));
    assert_eq!(desk.run("transform fit b").succeeded().out, desk.text("fit/scores.csv"));
}

#[test]
fn a_transposed_table_without_numbers_is_refused() {
    let desk = Desk::new().with("words.csv", "gene,kind\na,x\nb,z\n");
    desk.run("fit pca words.csv --transpose --rank 1").refused(&["no column of numbers"]);
}

#[test]
fn new_sparse_rows_whose_gaps_are_filled_far_out_get_a_warning() {
    // The first column hardly loads, so a row that has only it is scored far out.
    let loading = |j: usize| if j == 0 { 1e-3 } else { 1.0 };
    let training = Mat::from_fn(20, 800, |i, j| ((i % 5) as f64 - 2.0) * loading(j));
    let cells: Vec<_> = (0..1500).map(|i| (i, i % 800, 1.0)).collect();
    let desk = Desk::new()
        .with("training.csv", csv(training.as_ref()))
        .with("new.mtx", market((1500, 800), &cells));
    desk.fit("pca training.csv --rank 1 --out fit");
    desk.run("transform fit new.mtx --absent missing")
        .succeeded()
        .warned(&["row 1, ", "far outside the usual range"]);
}
