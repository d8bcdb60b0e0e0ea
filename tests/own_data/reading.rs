//! The reader's rules, one kind of file at a time.

use latentkit::Remedy;

use crate::support::{bits, read_error, try_read};
use crate::table::ReadErrorKind::{
    Ambiguous, Empty, InvalidCell, InvalidOption, Io, Malformed, Memory, Unsupported,
};
use crate::table::{Decimal, Options, OwnedTable, Separator};

const NAN: f64 = f64::NAN;

/// Checks that `text` gives the space-separated `names` and the row-major `values`.
#[track_caller]
fn reads_with(text: &str, options: &Options, names: &str, values: &[f64]) -> OwnedTable {
    let table = try_read(text, options).unwrap();
    assert_eq!(
        (table.names.join(" ").as_str(), bits(table.values())),
        (names, bits(values)),
        "{table:?}"
    );
    table
}

#[track_caller]
fn reads(text: &str, names: &str, values: &[f64]) -> OwnedTable {
    reads_with(text, &Options::default(), names, values)
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|i| line(i) + "\n").collect()
}

#[test]
fn what_surrounds_a_table_is_skipped_with_a_remark() {
    let surrounded = [
        ("My study, 2024\nn = 2\n\na,b,c\n1,2,4\n5,3,9\n", "titles"),
        ("Report,,\n,,\na,b,c\n1,2,4\n5,3,9\n,,\n,,\n", "2 empty last rows"),
        ("Size,,Mass\na,b,c\n1,2,4\n5,3,9\n", "titles"),
        ("a,b,c\ncm,cm,kg\n1,2,4\n5,3,9\n", "line 2 skipped as units"),
        ("# exported, \"today\n# 3 columns\na,b,c\n1,2,4\n# a gap\n5,3,9\n", "1 comment line"),
        ("```csv\na,b,c\n1,2,4\n5,3,9\n```\n", "2 rows"),
        ("sep=;\na;b;c;\n1;2;4;\n5;3;9;\nSource: us\n", "line 5 skipped as a note"),
        ("# a b c\n1 2 4\n5 3 9\n", "space-separated"),
        ("| a | b | c |\n|---|---|---|\n| 1 | 2 | 4 |\n| 5 | 3 | 9 |\n", "bar-separated"),
        ("name,a,b,c\nAl,1,2,4\nBo,5,3,9\nTotal,6,5,13\n", "line 4 skipped as totals"),
        ("a,b,c\n1,2,4,\n5,3,9,\n", "3 columns"),
    ];
    for (text, remark) in surrounded {
        let summary = reads(text, "a b c", &[1.0, 2.0, 4.0, 5.0, 3.0, 9.0]).summary();
        assert!(summary.contains(remark), "{summary}");
    }
}

#[test]
fn a_row_is_totals_only_if_it_is_labelled_and_adds_up() {
    reads("rating,a,b\npoor,1,2\ngood,5,9\naverage,7,1\n", "a b", &[1.0, 2.0, 5.0, 9.0, 7.0, 1.0]);
    let table = try_read("a,b\n1,2\n3,1\n2,2\n5,1\n4,4\n15,10\n", &Options::default()).unwrap();
    assert!(table.rows == 6 && table.warnings[0].to_string().contains("line 7 is the sum"));
}

#[test]
fn numbers_are_read_in_every_common_spelling() {
    let spelled =
        "a\tb\n0.5\t+2\n1,234.5\t1.5E+03\n−3\t(4)\n5-\t１２．５\n25%\t$1,200\n1 234 567\t.5\n";
    let values = [0.5, 2.0, 1234.5, 1500.0, -3.0, -4.0, -5.0, 12.5, 0.25, 1200.0, 1_234_567.0, 0.5];
    let summary = reads(spelled, "a b", &values).summary();
    assert!(["thousands", "percentages", "brackets"].iter().all(|word| summary.contains(word)));
    reads("a;b\n1.200;3\n1.234,5;-0,25\n", "a b", &[1200.0, 3.0, 1234.5, -0.25]);
    reads("a,b\n\"1,5\",\"2,250\"\n3,4\n", "a b", &[1.5, 2.25, 3.0, 4.0]);
    reads("a b\nNA 2,5\n3,5 4,5\n", "a b", &[NAN, 2.5, 3.5, 4.5]);
    reads("name,y\nitem 12,5\nitem 13,7\n", "y", &[5.0, 7.0]);
    reads("a b\n1,5 2,5\n3,5 4\n", "a b", &[1.5, 2.5, 3.5, 4.0]);
    reads("a,b\n\"1,200\",7\n3,4\n", "a b", &[1200.0, 7.0, 3.0, 4.0]);
}

#[test]
fn rows_of_whole_numbers_keep_their_missing_cells_and_their_digits() {
    let text = "id,a,b,c\nx,0,12,007\ny,,5,6\nz,4,,6\nu,4,5,\nv,999999999999999,1,2\n\
                w,3,98765432109876543210,9007199254740993\n";
    let rows = [
        [0.0, 12.0, 7.0],
        [NAN, 5.0, 6.0],
        [4.0, NAN, 6.0],
        [4.0, 5.0, NAN],
        [999_999_999_999_999.0, 1.0, 2.0],
        [3.0, 9.876_543_210_987_654e19, 9_007_199_254_740_992.0],
    ];
    reads(text, "a b c", rows.as_flattened());
    let table = format!("a,b,c\n{}", lines(300, |i| format!("{},{},7", i % 13, i % 5)));
    read_error(format!("{table}1,2\n"), Malformed).assert_line(302).assert_mentions("2 fields");
    read_error(format!("{table}1,2,3,4\n"), Malformed).assert_line(302).assert_mentions("4 fields");
}

#[test]
fn a_decimal_mark_first_met_far_down_applies_to_the_rows_above() {
    let text = format!("a;b\n1.200;1\n{}0,5;2\n", lines(100_000, |i| format!("{};3", i % 7)));
    let table = try_read(text, &Options::default()).unwrap();
    assert_eq!(
        (table.values()[0], table.row(100_001), table.line(100_001)),
        (1200.0, &[0.5, 2.0][..], Some(100_003))
    );
}

#[test]
fn ambiguities_are_named_and_options_resolve_them() {
    let with = |decimal| Options { decimal: Some(decimal), ..Options::default() };
    read_error("a;b\n1.234;2\n5;6\n", Ambiguous)
        .assert_line(2)
        .assert_mentions("`1.234`")
        .assert_mentions("1234")
        .assert_remedy(Remedy::option_value("decimal", "comma"));
    reads_with("a;b\n1.234;2\n", &with(Decimal::Point), "a b", &[1.234, 2.0]);
    reads_with("a;b\n1.234;2\n", &with(Decimal::Comma), "a b", &[1234.0, 2.0]);
    read_error("x\n1,5\n2,25\n", Ambiguous)
        .assert_line(2)
        .assert_remedy(Remedy::option_value("decimal", "comma"));
    reads_with("x\n1,5\n2,25\n", &with(Decimal::Comma), "x", &[1.5, 2.25]);
    read_error("1.5,oops,2.5\n1,2,4\n5,3,9\n", Ambiguous)
        .assert_line(1)
        .assert_remedy(Remedy::option_value("header", "yes"));
    read_error("a;b\n1;2,5\n3.5;4\n", InvalidCell)
        .assert_line(3)
        .assert_item("column `a`")
        .assert_mentions("`3.5`")
        .assert_mentions("decimal comma");

    let declared = Options {
        separator: Some(Separator::Comma),
        header: Some(true),
        skip: Some(1),
        ..Options::default()
    };
    reads_with("9,9\n7,3\n1,2\n", &declared, "7 3", &[1.0, 2.0]);
}

#[test]
fn missing_cells_and_answers_have_many_spellings() {
    reads(
        "a,b,c\n,NA,nan\n?,.,n/a\n1,2,3\n",
        "a b c",
        &[NAN, NAN, NAN, NAN, NAN, NAN, 1.0, 2.0, 3.0],
    );
    reads(
        "x,y,z\nY,yes,TRUE\nn,No,false\n?,1,y\n",
        "x y z",
        &[1.0, 1.0, 1.0, 0.0, 0.0, 0.0, NAN, 1.0, 1.0],
    );
    let codes = Options { missing: vec!["-99".to_owned(), "-".to_owned()], ..Options::default() };
    reads_with("a,b\n1.5,-\n-99.0,2\n3,-99\n", &codes, "a b", &[1.5, NAN, NAN, 2.0, 3.0, NAN]);
    reads("way,a\nN,1\nS,2\nN,4\n", "a", &[1.0, 2.0, 4.0]);
}

#[test]
fn a_stray_word_is_an_error_with_its_line() {
    read_error("a,b\n1,2\n\n3,abc\n5,6\n", InvalidCell)
        .assert_line(4)
        .assert_item("column `b`")
        .assert_mentions("`abc`")
        .assert_remedy(Remedy::DeclareMissing(None))
        .assert_remedy(Remedy::DropColumns);
    read_error("a,b\n1,#DIV/0!\n3,4\n5,6\n", InvalidCell).assert_line(2).assert_mentions("#DIV/0!");
    read_error("a,b\n1,2.5\n3,y\n5,6\n", InvalidCell).assert_line(3).assert_mentions("`y`");
    read_error("a,b\n1,yes\n3,no\n5,maybe\n", InvalidCell)
        .assert_line(4)
        .assert_mentions("`maybe`");
    read_error("t,a\n\"two\nlines\",1\nx,2\nw,3 4\n", InvalidCell)
        .assert_line(5)
        .assert_mentions("`3 4`");
    read_error(format!("a,b\n{}1,late\n", lines(100_000, |_| "1,2".to_owned())), InvalidCell)
        .assert_line(100_002);
}

#[test]
fn malformed_rows_are_refused() {
    read_error("1,2,4\n2,1\n3,4,5\n", Malformed)
        .assert_line(2)
        .assert_mentions("2 fields")
        .assert_mentions("3");
    read_error("a,b,c\n1,5,2,5,3,5\n4,5,5,5,6,5\n", Malformed)
        .assert_line(2)
        .assert_mentions("6 fields")
        .assert_mentions("quotes");
    read_error("a,b\n0.5,2,3\n1.5,5,6\n", Malformed)
        .assert_line(1)
        .assert_mentions("2 names")
        .assert_mentions("3 fields")
        .assert_remedy(Remedy::option_value("skip", 1));
    read_error("name,a\n\"Bo,1\nAl,2\n", Malformed)
        .assert_line(2)
        .assert_mentions("quotation mark");
    read_error("a,b\n", Empty);
    read_error("\n \n", Empty);
    let ditto = try_read("t,a,b\nx,1,2\n\",3,4\n\",5,6\nz,7,9\n", &Options::default()).unwrap();
    assert!(ditto.warnings[0].to_string().contains("line 3"));
}

#[test]
fn ids_label_the_rows_and_are_no_variables() {
    let labelled = [
        "id,a,b\n17,1,2\n23,5,3\n",
        "a,b,Subject ID\n1,2,17\n5,3,23\n",
        "\"\",\"a\",\"b\"\n\"17\",1,2\n\"23\",5,3\n",
        "\"a\" \"b\"\n\"17\" 1 2\n\"23\" 5 3\n",
        "group,participant,a,b\nx,17,1,2\nx,23,5,3\n",
    ];
    for text in labelled {
        assert_eq!(reads(text, "a b", &[1.0, 2.0, 5.0, 3.0]).ids.unwrap().get(1), "23");
    }
    reads("ID,acid\n1.5,2\n2.5,3\n", "ID acid", &[1.5, 2.0, 2.5, 3.0]);
    let none = Options { id: Some("none".to_owned()), ..Options::default() };
    reads_with("id,a\n17,1\n23,5\n", &none, "id a", &[17.0, 1.0, 23.0, 5.0]);
}

#[test]
fn a_column_that_counts_the_rows_is_set_aside_unless_it_is_one_of_a_series() {
    let rows = lines(12, |i| format!("{},{}", i + 1, i % 5));
    let table = try_read(format!("X,a\n{rows}"), &Options::default()).unwrap();
    assert!(table.names == ["a"] && table.warnings[0].to_string().contains("`X`"));
    assert_eq!(table.warnings[0].remedies(), [Remedy::option_value("id", "none")]);
    assert_eq!(try_read(format!("x1,x2\n{rows}"), &Options::default()).unwrap().columns(), 2);
}

#[test]
fn blank_lines_go_and_empty_rows_stay() {
    let table = reads("id,a,b\nx,1,2\n\n,,\nz,,\nw,3,5\n", "a b", &[1.0, 2.0, NAN, NAN, 3.0, 5.0]);
    assert_eq!([0, 1, 2].map(|i| table.line(i).unwrap()), [2, 5, 6]);
    reads("a,b\n1,2\n,\n3,5\n", "a b", &[1.0, 2.0, NAN, NAN, 3.0, 5.0]);
}

#[test]
fn numbers_can_be_names() {
    let fractions = lines(6, |i| format!("0.{i}1,0.3{i},0.{i}7"));
    for header in ["0,1,2", "2019,2020,2021"] {
        let table = try_read(format!("{header}\n{fractions}"), &Options::default()).unwrap();
        assert_eq!((table.names.join(",").as_str(), table.rows), (header, 6));
    }
    reads(",0,1\n0,5,6\n1,7,9\n", "0 1", &[5.0, 6.0, 7.0, 9.0]);
    read_error(format!("400.5,402.1,403.9\n{fractions}"), Ambiguous)
        .assert_line(1)
        .assert_remedy(Remedy::option_value("header", "yes"));
    reads("1,2,3\n4,5,6\n", "V1 V2 V3", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let ratings = format!("1,2,3\n{}", lines(12, |i| format!("{},{},1", 1 + i % 5, 5 - i % 3)));
    assert!(
        try_read(ratings, &Options::default()).unwrap().warnings[0].remedies()
            == [Remedy::option_value("header", "yes")]
    );
}

#[test]
fn columns_are_picked_by_name_position_and_range() {
    let text = "\"a, mm\",b,c,d,b\n1,2,3,x,5\n6,7,8,9,10\n";
    let pick = |list: &str| Options { columns: vec![list.to_owned()], ..Options::default() };
    reads_with(text, &pick("a, mm"), "a, mm", &[1.0, 6.0]);
    reads_with(text, &pick("5,B:c"), "b (2) b c", &[5.0, 2.0, 3.0, 10.0, 7.0, 8.0]);
    reads_with(
        text,
        &Options { drop: vec!["1,3:5".to_owned()], ..Options::default() },
        "b",
        &[2.0, 7.0],
    );
    let unknown = try_read(text, &pick("e")).unwrap_err();
    unknown
        .assert_kind(InvalidOption)
        .assert_remedy(Remedy::CorrectOption("columns".to_owned()))
        .assert_mentions("`e`");
}

#[test]
fn other_formats_are_named() {
    read_error(b"PK\x03\x04\x14\0[Content_Types].xml", Malformed)
        .assert_mentions("workbook")
        .assert_mentions("CSV");
    read_error(b"\xD0\xCF\x11\xE0\xA1\xB1", Unsupported)
        .assert_mentions(".xls")
        .assert_mentions("CSV");
    read_error(b"\x1F\x8B\x08\0", Io).assert_mentions("gzip");
    read_error([7, 0, 1, 200, 3, 0, 0, 2].repeat(9), Unsupported).assert_mentions("binary");
    read_error("[{\"a\": 1, \"b\": 2}]", Unsupported).assert_mentions("JSON");
}

#[test]
fn a_table_too_large_for_memory_is_refused_with_the_estimate() {
    let text = format!("a,b\n{}", lines(100_000, |_| "1,2".to_owned()));
    let small = Options { memory: Some(1_000_000), ..Options::default() };
    let of_file = try_read(&text, &small).unwrap_err();
    of_file.assert_kind(Memory).assert_mentions("1.6 MB").assert_mentions("1.0 MB");
    let of_pipe = crate::table::read(text.as_bytes(), None, &small).unwrap_err();
    of_pipe.assert_kind(Memory).assert_mentions("more than 62500 rows");
}

#[test]
fn any_number_of_lines_can_be_skipped() {
    let text = "a line of notes above the table\n".repeat(40_000) + "a,b\n1,2\n3,5\n";
    let options = Options { skip: Some(40_000), ..Options::default() };
    reads_with(&text, &options, "a b", &[1.0, 2.0, 3.0, 5.0]);
}
