//! `latentkit fit` and `latentkit transform`.

use latentkit::faer::Mat;
use latentkit::{Data, Domain, Fit, Pca, Poisson, Wlra};

use crate::common::{assert_close, case};
use crate::support::{Desk, Simulated, csv, printed};

#[test]
fn the_files_hold_what_the_library_computes() {
    let desk = Desk::new().with_cases(&["pca_base"]);
    let run = desk.run("fit pca pca_base.csv --rank 2 --out fit").succeeded();
    let values = case("pca_base");
    let data = Data::new(values.as_ref()).unwrap();
    let fit = Pca::default().fit(&data, 2).unwrap();
    assert_close(desk.numbers("fit/basis.csv").as_ref(), fit.basis().unwrap(), 1e-12);
    assert_close(desk.numbers("fit/loadings.csv").as_ref(), fit.loadings().unwrap(), 1e-12);
    assert_close(
        desk.numbers("fit/scores.csv").as_ref(),
        fit.transform(&data).unwrap().as_ref(),
        1e-12,
    );
    assert!(desk.text("fit/basis.csv").starts_with("variable,c1,c2\nx1,"));
    assert!(desk.text("fit/components.csv").starts_with("component,variance"));
    assert!(desk.text("fit/loadings.svg").contains("x6") && desk.path("fit/scores.png").exists());

    let report = desk.json("fit/report.json");
    let keys: Vec<&str> = report.as_object().unwrap().keys().take(9).map(String::as_str).collect();
    assert_eq!(
        keys.join(" "),
        "estimator rank rows columns objective stop iterations seconds warnings"
    );
    assert!(
        report["stop"] == "exact"
            && report["rows"] == values.nrows()
            && report["warnings"] == serde_json::json!([])
    );
    assert!(run.out.contains("variance explained") && run.err.lines().count() == 1, "{run:?}");
}

#[test]
fn the_csv_cases_hold() {
    let desk = Desk::new().with_cases(&["csv_excel", "csv_nan", "csv_short", "csv_index"]);
    assert!(desk.fit("pca csv_excel.csv --rank 1 --out excel").err.contains("4 rows × 3 columns"));
    assert!(desk.text("excel/basis.csv").contains("\n\"a, mm\","));
    desk.run("fit fastica csv_nan.csv --rank 1").refused(&[
        "line 4",
        "`b`",
        "--drop-incomplete",
        "wlra",
    ]);
    desk.run("fit pca csv_short.csv --rank 1").refused(&["line 4", "2 fields", "3"]);
    let index = desk.fit("pca csv_index.csv --rank 1 --out index");
    assert!(index.err.contains("ids from column 1") && !index.err.contains("--id"));
    assert_close(
        desk.numbers("index/basis.csv").as_ref(),
        desk.numbers("excel/basis.csv").as_ref(),
        1e-12,
    );
}

#[test]
fn rows_left_out_keep_their_place_and_messages_keep_their_lines() {
    let desk = Desk::new().with("a.csv", "who,a,b\nAl,1,2\nBo,,5\n\nCy,4,3\nDi,,\nEd,2,7\n");
    assert!(
        desk.fit("pca a.csv --rank 1 --drop-incomplete --out fit").err.contains("line 3, line 6")
    );
    let scores = desk.text("fit/scores.csv");
    assert!(scores.contains("\nBo,\nCy,") && scores.contains("\nDi,\nEd,"), "{scores}");
    assert_eq!(desk.run("transform fit a.csv --drop-incomplete").succeeded().out, scores);

    let desk = desk.with("b.csv", "a,b\n1,0\n,1\n0,1\n0,3\n");
    desk.run("fit logistic b.csv --rank 1 --drop-incomplete").refused(&["line 5", "`b`", "3"]);
}

#[test]
fn a_vote_file_is_scored_in_one_command() {
    let votes = Simulated::new(2, (60, 8, 1), Domain::Binary, |_| 0.0).values;
    let vote = |i: usize, j: usize| match votes[(i, j)] {
        _ if i == 7 || (i == 9 && j > 0) || (i + j) % 9 == 8 => "?",
        1.0 => "y",
        _ => "n",
    };
    let member = |i: usize| {
        (0..8).fold(["left", "right"][i % 2].to_owned(), |line, j| line + "," + vote(i, j)) + "\n"
    };
    let desk = Desk::new().with("votes.csv", (0..60).map(member).collect::<String>());
    let run = desk.run("fit logistic votes.csv --rank 2 --out fit").succeeded();
    let scores = desk.numbers("fit/scores.csv");
    assert_eq!((0..60).filter(|&i| scores.row(i).has_nan()).collect::<Vec<_>>(), [7]);
    assert!(run.err.contains("line 8") && desk.text("fit/scores.svg").contains("right"));
}

#[test]
fn transform_matches_columns_by_name_and_repeats_the_scaling() {
    let desk = Desk::new()
        .with("a.csv", "key,a,b,c\n7,1,20,4\n8,2,10,3\n9,4,50,1\n5,3,70,2\n")
        .with("new.csv", "C;note;key;b;a\n1;x;9;50;4\n")
        .with("bare.csv", "4 50 1\n")
        .with("short.csv", "a,b\n1,2\n");
    desk.fit("pca a.csv --rank 2 --standardize --out fit");
    assert!(
        (desk.numbers("fit/components.csv")[(0, 0)] / desk.numbers("fit/components.csv")[(0, 2)]
            - 3.0)
            .abs()
            < 1e-12
    );
    for file in ["new.csv", "bare.csv"] {
        let run = desk.run(&format!("transform fit/model.json {file}")).succeeded();
        assert_close(printed(&run).as_ref(), desk.numbers("fit/scores.csv").subrows(2, 1), 1e-12);
    }
    assert!(desk.run("transform fit new.csv").out.starts_with("id,c1,c2\n9,"));
    desk.run("transform fit short.csv").refused(&["lacks 1 column", "`c`"]);
}

#[test]
fn standardising_names_a_constant_column() {
    let desk = Desk::new().with_cases(&["pca_constant"]);
    for estimator in ["pca", "variance-ignoring"] {
        desk.run(&format!("fit {estimator} pca_constant.csv --rank 2 --standardize"))
            .refused(&["`flat`"]);
    }
}

#[test]
fn a_covariance_matrix_gives_the_loadings_of_its_data() {
    let values = Simulated::easy().values;
    let centred = Mat::from_fn(200, 8, |i, j| values[(i, j)] - values.col(j).sum() / 200.0);
    let covariance = centred.transpose() * &centred / 199.0;
    let triangle = Mat::from_fn(8, 8, |i, j| if j <= i { covariance[(i, j)] } else { f64::NAN });
    let desk =
        Desk::new().with("a.csv", csv(values.as_ref())).with("s.csv", csv(triangle.as_ref()));
    for (at, estimator) in ["pca", "variance-ignoring", "pca --standardize"].into_iter().enumerate()
    {
        desk.fit(&format!("{estimator} a.csv --rank 2 --out rows{at}"));
        desk.fit(&format!("{estimator} s.csv --covariance --rank 2 --out moments{at}"));
        let loadings = |name: &str| desk.numbers(&format!("{name}{at}/loadings.csv"));
        assert_close(loadings("moments").as_ref(), loadings("rows").as_ref(), 1e-6);
    }
    assert!(!desk.path("moments0/scores.csv").exists());
    desk.run("fit pca a.csv --covariance --rank 2").refused(&["square"]);
    desk.run("fit wlra s.csv --covariance --rank 2").refused(&["`pca` or `variance-ignoring`"]);
}

#[test]
fn weights_reach_the_fit_and_their_faults_name_their_own_file() {
    let desk = Desk::new().with_cases(&["wlra_data", "wlra_weights", "wlra_negative_weights"]);
    desk.fit(
        "wlra wlra_data.csv --weights wlra_weights.csv --rank 2 --set intercept=false --out fit",
    );
    assert!((desk.json("fit/report.json")["objective"].as_f64().unwrap() - 504.47865).abs() < 1e-4);
    let again = desk.run("transform fit wlra_data.csv --weights wlra_weights.csv").succeeded();
    assert_eq!(again.out, desk.text("fit/scores.csv"));
    desk.run("fit wlra wlra_data.csv --weights wlra_negative_weights.csv --rank 2")
        .refused(&["wlra_negative_weights.csv, line 4", "`x2`"]);
    desk.run("fit pca wlra_data.csv --weights wlra_weights.csv --rank 2").refused(&["wlra"]);
}

#[test]
fn weights_are_matched_by_id_and_by_name() {
    let desk = Desk::new()
        .with("a.csv", "id,a,b\np,1,2\nq,3,1\nr,4,9\ns,7,3\n")
        .with("w.csv", "id,b,a\ns,8,7\nq,4,3\np,2,1\nr,6,5\n")
        .with("other.csv", "id,a,b\np,1,1\nq,1,1\nr,1,1\nt,1,1\n");
    desk.fit("wlra a.csv --weights w.csv --rank 1 --out fit");
    let values = latentkit::faer::mat![[1.0, 2.0], [3.0, 1.0], [4.0, 9.0], [7.0, 3.0]];
    let weights = Mat::from_fn(4, 2, |i, j| (2 * i + j + 1) as f64);
    let data = Data::new(values.as_ref()).unwrap().with_weights(weights.as_ref()).unwrap();
    assert_close(
        desk.numbers("fit/basis.csv").as_ref(),
        Wlra::default().fit(&data, 1).unwrap().basis().unwrap(),
        1e-6,
    );
    desk.run("fit wlra a.csv --weights other.csv --rank 1").refused(&["`s`", "line 5"]);
}

#[test]
fn missing_cells_are_imputed_and_observed_cells_are_left_alone() {
    let desk = Desk::new().with_cases(&["wlra_holes"]);
    desk.fit("wlra wlra_holes.csv --rank 1 --set intercept=false --standardize --fitted --out fit");
    let incomplete = case("wlra_holes");
    let filled = desk.numbers("fit/filled.csv");
    let complete =
        Mat::from_fn(incomplete.nrows(), 5, |i, j| (i + 1) as f64 * [1.0, 2.0, -1.0, 3.0, -2.0][j]);
    assert_close(filled.as_ref(), complete.as_ref(), 1e-5);
    assert!((0..5).all(|j| {
        incomplete.col(j).iter().zip(filled.col(j).iter()).all(|(y, x)| y.is_nan() || y == x)
    }));
    assert_eq!(desk.run("transform fit wlra_holes.csv --fitted").out, desk.text("fit/fitted.csv"));
}

#[test]
fn answers_coded_1_and_2_are_read_as_0_and_1() {
    let lowered = case("logit_coded_1_2") - Mat::<f64>::ones(100, 6);
    let desk = Desk::new().with_cases(&["logit_coded_1_2"]).with("a.csv", csv(lowered.as_ref()));
    assert!(
        desk.fit("logistic logit_coded_1_2.csv --rank 1 --out coded")
            .err
            .contains("1 is read as 0")
    );
    desk.fit("logistic a.csv --rank 1 --out plain");
    assert_eq!(desk.run("transform coded logit_coded_1_2.csv").out, desk.text("plain/scores.csv"));
    desk.run("transform coded a.csv").refused(&["line 2", "coded 1 and 2"]);
}

#[test]
fn an_offset_column_is_no_variable() {
    let mut values = Simulated::new(3, (50, 6, 1), Domain::Counts, |_| 0.0).values;
    let offsets: Vec<f64> = (0..50).map(|i| f64::from(i % 4) / 8.0).collect();
    values.col_as_slice_mut(0).copy_from_slice(&offsets);
    let desk = Desk::new().with("a.csv", csv(values.as_ref()));
    desk.fit("poisson a.csv --rank 1 --set offset=x1 --out fit");
    let data = Data::new(values.subcols(1, 5)).unwrap().with_offsets(&offsets).unwrap();
    let fit = Poisson::default().fit(&data, 1).unwrap();
    assert_close(desk.numbers("fit/loadings.csv").as_ref(), fit.loadings().unwrap(), 1e-6);
    assert_eq!(desk.run("transform fit a.csv").succeeded().out, desk.text("fit/scores.csv"));
    desk.run("fit poisson a.csv --rank 1 --set offset=effort").refused(&["`effort`", "`x1`"]);
}

#[test]
fn targets_may_be_numbers_or_classes_and_may_share_the_data_file() {
    let x = Simulated::new(4, (300, 3, 3), Domain::Real, |_| 0.0).values;
    let class = |i: usize| if x[(i, 0)] > 0.0 { "up" } else { "down" };
    let line = |i: usize| {
        format!("{},{},{},{},{}\n", x[(i, 0)], x[(i, 1)], x[(i, 2)], 50.0 + x[(i, 1)], class(i))
    };
    let desk = Desk::new()
        .with("a.csv", "a,b,c,y,way\n".to_owned() + &(0..300).map(line).collect::<String>())
        .with("short.csv", "y\n1\n2\n");

    desk.fit("erm a.csv --targets a.csv --target-columns y --out line");
    assert_eq!(desk.json("line/report.json")["rank"], 3);
    let run = desk.run("transform line a.csv --predict").succeeded();
    let truth = Mat::from_fn(300, 1, |i, _| 50.0 + x[(i, 1)]);
    assert!(
        run.out.starts_with("row,y\n")
            && latentkit::r2(truth.as_ref(), printed(&run).as_ref()).unwrap() > 0.8
    );

    desk.fit("erm a.csv --drop y --targets a.csv --target-columns way --out classes");
    let run = desk.run("transform classes a.csv --predict").succeeded();
    let probabilities = printed(&run);
    assert!(run.out.starts_with("row,way=up\n"));
    assert!(
        (0..300).filter(|&i| (probabilities[(i, 0)] > 0.5) == (class(i) == "up")).count() > 270
    );

    desk.run("fit erm a.csv").refused(&["--targets"]);
    desk.run("fit erm a.csv --targets a.csv").refused(&["--target-columns"]);
    for file in ["a.csv", "short.csv"] {
        desk.run(&format!("fit erm a.csv --targets {file} --target-columns z"))
            .refused(&["no column `z`", "--target-columns"]);
    }
    desk.run("fit pca a.csv --rank 1 --colour z --out coloured")
        .refused(&["--colour", "there is no column `z`"]);
    desk.run("fit erm a.csv --targets short.csv").refused(&["2 rows", "300"]);
}

#[test]
fn the_letters_are_classes_as_their_numbers_are() {
    let x = Simulated::new(4, (260, 3, 3), Domain::Real, |_| 0.0).values;
    // From Z down, so that the order of appearance is not that of the alphabet.
    let class = |i: usize| 25 - (i % 26) as u8;
    let lines =
        |line: &dyn Fn(usize) -> String| (0..260).map(|i| line(i) + "\n").collect::<String>();
    let numbers = |i: usize| format!("{},{},{}", x[(i, 0)], x[(i, 1)], x[(i, 2)]);
    let desk = Desk::new()
        .with("x.csv", "a,b,c\n".to_owned() + &lines(&numbers))
        .with("numbers.csv", "class\n".to_owned() + &lines(&|i| class(i).to_string()))
        .with("upper.csv", "class\n".to_owned() + &lines(&|i| char::from(b'A' + class(i)).into()))
        .with(
            "both.csv",
            "a,b,c,class\n".to_owned()
                + &lines(&|i| format!("{},{}", numbers(i), char::from(b'a' + class(i)))),
        )
        .with("ids.csv", "class\n".to_owned() + &lines(&|i| format!("name{}", i % 200)))
        .with(
            "unsure.csv",
            "class\n".to_owned() + &lines(&|i| ["yes", "no", "maybe"][i % 3].into()),
        );
    let predicted = |inputs: &str, out: &str| {
        desk.fit(&format!("erm {inputs} --set epochs=3 --out {out}"));
        desk.run(&format!("transform {out} x.csv --predict")).succeeded()
    };
    let by_number = printed(&predicted("x.csv --targets numbers.csv --classes", "numbers"));
    let upper = predicted("x.csv --targets upper.csv", "upper");
    assert!(
        upper.out.contains("class=M,class=N,class=O") && upper.out.contains("class=Y,class=Z\n")
    );
    let lower = predicted("both.csv --targets both.csv --target-columns class", "lower");
    assert!(
        by_number.ncols() == 26 && by_number == printed(&upper) && by_number == printed(&lower)
    );

    desk.run("fit pca both.csv --drop class --rank 2 --colour class --out coloured").succeeded();
    assert!(desk.text("coloured/scores.svg").contains("colours repeat"));
    desk.run("fit erm x.csv --targets ids.csv").refused(&["`class`", "too many different words"]);
    desk.run("fit erm x.csv --targets unsure.csv").refused(&["line 4", "`maybe`"]);
}

#[test]
fn bad_arguments_are_refused_with_the_remedy() {
    let desk = Desk::new().with_cases(&["pca_base"]);
    desk.run("fit pca pca_base.csv").refused(&["--rank", "latentkit rank pca"]);
    desk.run("fit pac pca_base.csv --rank 1").refused(&["did you mean `pca`"]);
    desk.run("fit pca pca_base.csv --rank 1 --set whiten").refused(&["KEY=VALUE"]);
    desk.run("fit pca pca_base.csv --rank 99999999999").refused(&["from 1 to"]);
    desk.run("fit poisson pca_base.csv --rank 1 --standardize").refused(&["--standardize"]);
    desk.run("fit pca absent.csv --rank 1").refused(&["absent.csv"]);
}
