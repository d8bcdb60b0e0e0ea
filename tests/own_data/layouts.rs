//! Files that can be read in a way that their owner did not mean.

use crate::common::{assert_close, project_file, row};
use crate::support::{Desk, Simulated, csv};

/// Runs a fit, and returns the percentage of variance explained that it prints.
fn explained(desk: &Desk, line: &str) -> String {
    let out = desk.fit(line).out;
    out.lines()
        .find(|line| line.contains("explained"))
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn what_we_write_reads_back_with_its_names_and_ids() {
    let desk = Desk::new().with_cases(&["at-ids", "at-ids-truth"]);
    desk.fit("fastica at-ids.csv --rank 2 --out a");
    assert!(desk.run("compare mcc at-ids-truth.csv a").succeeded().out.contains("mcc,0.99"));

    let ids = ["=1+1", "''@x", "# 2", "NA", "1.5", "\"a,\"\"b\"", "-x", "Total"];
    let rows: String =
        ids.iter().zip(0..).map(|(id, i)| format!("{id},{},{}\n", i * i % 5, i % 3)).collect();
    let desk = desk.with("odd.csv", format!("id,+a,@b\n{rows}"));
    desk.fit("pca odd.csv --rank 2 --fitted --out b");
    desk.fit("pca b/filled.csv --rank 2 --fitted --out c");
    assert_eq!(desk.text("b/filled.csv"), desk.text("c/filled.csv"));
    assert!(desk.text("c/filled.csv").starts_with("id,'+a,'@b\n'=1+1,0,0\n''@x,1,1\n# 2,4,2\nNA,"));
    assert_eq!(desk.reported("c", "rows"), 8.0);
}

#[test]
fn matrices_are_read_as_papers_print_them() {
    let desk = Desk::new().with_cases(&[
        "cor-as-raw",
        "cor-no-diagonal-lower",
        "cor-blank-diagonal",
        "cor-ragged",
    ]);
    desk.run("fit pca cor-as-raw.csv --rank 2 --standardize").refused(&["--covariance"]);
    for name in ["as-raw", "blank-diagonal", "ragged"] {
        assert_eq!(explained(&desk, &format!("pca cor-{name}.csv --covariance --rank 2")), "57.0%");
    }
    desk.fit("variance-ignoring cor-no-diagonal-lower.csv --covariance --rank 1 --out a")
        .warned(&["diagonal is absent"]);
    assert_close(
        desk.numbers("a/loadings.csv").transpose(),
        row(&[0.543, 0.707, 0.824, 0.824, 0.707, 0.543]),
        1e-3,
    );

    let printed = [
        ",b,c\na,.6,.3\nb,,.2\n",
        ",a,b\na,,\nb,.6,\nc,.3,.2\n",
        ",a,b,c\nb,.6,,\nc,.3,.2,\n",
        "Variable,1,2,3\n1. a,—\n2. b,.6,—\n3. c,.3,.2,—\n",
        "1\n.6 1\n.3 .2 1\n",
        "1 .6 .3\n1 .2\n1\n",
    ];
    for text in printed {
        let desk = Desk::new().with("r.csv", text);
        desk.fit("variance-ignoring r.csv --covariance --rank 1 --out a");
        assert_close(
            desk.numbers("a/loadings.csv").transpose(),
            row(&[0.9, 0.4, 0.1].map(f64::sqrt)),
            1e-6,
        );
    }
}

#[test]
fn a_column_that_is_no_variable_is_named() {
    let desk =
        Desk::new().with_cases(&["id-Geneid", "r-row-names", "multiselect", "channels-in-rows"]);
    desk.fit("pca id-Geneid.csv --rank 1").warned(&["`Geneid`", "--drop"]);
    desk.fit("poisson id-Geneid.csv --rank 1").warned(&["`Geneid`", "--drop"]);
    desk.fit("pca r-row-names.csv --rank 1").warned(&["`X`", "--drop"]);
    desk.fit("pca multiselect.csv --rank 1").warned(&["`Q2`", "lists"]);
    desk.fit("fastica channels-in-rows.csv --rank 3").warned(&["--transpose"]);
    let non_variables: [fn(usize) -> usize; 4] =
        [|i| 3 * i + i % 2, |i| i % 4, |i| i / 5, |i| 400_000 + i * i * 7 % 99_991];
    for non_variable in non_variables {
        let mut values = Simulated::easy().values;
        (0..200).for_each(|i| values[(i, 3)] = non_variable(i) as f64);
        Desk::new()
            .with("a.csv", csv(values.as_ref()))
            .fit("pca a.csv --rank 1 --standardize")
            .warned(&["column `x4`:", "an index, a time or a code"]);
    }
    let triplets: String =
        (0..300).map(|at| format!("{},{},{}\n", at / 10, at * 7 % 23, 1 + at % 5)).collect();
    desk.with("long.csv", format!("user,item,stars\n{triplets}"))
        .fit("pca long.csv --rank 1")
        .warned(&["--long user,item,stars"]);
}

#[test]
fn names_words_and_ids_are_read_for_what_they_are() {
    let desk = Desk::new().with_cases(&[
        "numeric-names-pandas",
        "true-false",
        "redcap-checked",
        "hash-ids",
        "cyrillic-1251",
    ]);
    assert_eq!(explained(&desk, "pca numeric-names-pandas.csv --rank 1"), "64.4%");
    let sizes = [
        ("pca true-false.csv", "60 rows × 6"),
        ("logistic redcap-checked.csv", "120 rows × 8"),
        ("pca hash-ids.csv", "60 rows × 5"),
    ];
    for (line, size) in sizes {
        assert!(desk.fit(&format!("{line} --rank 1")).err.contains(size), "{line}");
    }
    desk.fit("pca cyrillic-1251.csv --rank 1").warned(&["not UTF-8", "--encoding"]);
    assert!(
        desk.fit("pca cyrillic-1251.csv --rank 1 --encoding windows-1251")
            .unwarned()
            .out
            .contains("возраст")
    );
    let desk =
        desk.with("a.npy", std::fs::read(project_file("tests/cases/sentinel-f32.npy")).unwrap());
    assert!(desk.fit("wlra a.npy --rank 1 --missing=-99.9").err.contains("missing cell"));
}
