//! A workbook's cells are read as the typed values that they are.

use latentkit::Remedy;

use crate::forms::workbook;
use crate::support::{bits, desk_with_files, read_case, read_error, try_read};
use crate::table::ReadErrorKind::{Ambiguous, InvalidCell, InvalidOption};
use crate::table::{Decimal, Options, OwnedTable};

fn read(name: &str) -> OwnedTable {
    read_case(name, &Options::default()).unwrap()
}

fn long(names: [&str; 3]) -> Options {
    Options { long: Some(names.map(str::to_owned)), ..Options::default() }
}

/// A workbook of one sheet, whose rows are these `lines` with `|` between the cells.
fn book(lines: &[&str]) -> Vec<u8> {
    let row = |line: &&str| line.split('|').map(str::to_owned).collect();
    workbook(&[("data", lines.iter().map(row).collect())])
}

/// The writers of the cases round the last digit of some numbers differently.
#[track_caller]
fn assert_same_values(found: &[f64], wanted: &[f64]) {
    let is_same = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-12 || (a.is_nan() && b.is_nan());
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(is_same), "{found:?}");
}

#[test]
fn the_decimal_mark_applies_to_text_and_not_to_numbers() {
    let comma = Options { decimal: Some(Decimal::Comma), ..Options::default() };
    assert_same_values(
        read_case("comma.xlsx", &comma).unwrap().values(),
        read("comma.csv").values(),
    );
    let ambiguous = read_case("comma.xlsx", &Options::default()).unwrap_err();
    ambiguous
        .assert_kind(Ambiguous)
        .assert_mentions("`5,516`")
        .assert_remedy(Remedy::option_value("decimal", "comma"));
    let settled = try_read(
        book(&["a|400.5", "1.234|0,5", "2.5|1,250"]),
        &Options { header: Some(true), ..Options::default() },
    )
    .unwrap();
    assert_eq!(settled.values(), [1.234, 0.5, 2.5, 1.25]);
    assert_eq!(settled.names, ["a", "400.5"]);
}

#[test]
fn a_blank_row_keeps_its_place() {
    let table = read("emptyrow.xlsx");
    assert_eq!(table.rows, 40);
    assert_same_values(table.values(), read("emptyrow.csv").values());
    let column = try_read(book(&["y", "1", "", "3"]), &Options::default()).unwrap();
    assert_eq!(bits(column.values()), bits(&[1.0, f64::NAN, 3.0]));
}

#[test]
fn a_formula_that_was_never_calculated_is_refused_if_its_column_is_read() {
    let picking = |list: &str| Options { columns: vec![list.to_owned()], ..Options::default() };
    for name in ["formula.xlsx", "formula_xw.xlsx"] {
        for options in [Options::default(), picking("a:c")] {
            let error = read_case(name, &options).unwrap_err();
            error
                .assert_kind(InvalidCell)
                .assert_item("cell B2")
                .assert_mentions("recalculate it and save it");
        }
        assert_eq!(read_case(name, &picking("a,c")).unwrap().rows, 40);
    }
    let calculated = book(&["a|b", "1|<c><f>A2-1</f><v>0</v></c>", "5|<c><f>A3-5</f><v>0</v></c>"]);
    assert_eq!(try_read(calculated, &Options::default()).unwrap().values(), [1.0, 0.0, 5.0, 0.0]);
}

#[test]
fn a_merged_range_holds_its_value_throughout() {
    let doses: Vec<f64> = read("merged.xlsx").column(4).collect();
    assert!(doses.len() == 40 && doses.chunks(4).all(|range| range == [range[0]; 4]));
    let table = read_case("long_merged.xlsx", &long(["row", "col", "v"])).unwrap();
    let cells: Vec<f64> = table.storage.triplets().unwrap().0.iter().map(|cell| cell.2).collect();
    assert_same_values(&cells, read("plain.csv").values());
}

#[test]
fn hidden_sheets_are_not_counted_and_hidden_cells_are_mentioned() {
    let read_sheet = |name: &str| {
        read_case(
            "hiddensheet.xlsx",
            &Options { sheet: Some(name.to_owned()), ..Options::default() },
        )
    };
    assert!(read_sheet("1").unwrap().summary().contains("`wave1`"));
    assert!(read_sheet("old").unwrap().summary().contains("`old`"));
    read_sheet("3").unwrap_err().assert_kind(InvalidOption).assert_mentions("(`wave1`, `wave2`)");
    let summary = read("hidden.xlsx").summary();
    assert!(summary.contains("hidden rows and 1 hidden column (`D`)"), "{summary}");
}

#[test]
fn milliseconds_are_kept_and_durations_are_seconds() {
    let table = read_case("ms_long.xlsx", &long(["t", "ch", "v"])).unwrap();
    assert_eq!(table.rows, 40);
    assert_eq!(table.ids.unwrap().get(1), "2020-01-01 00:00:00.250");
    let times = read("times.xlsx");
    assert_eq!(times.names, ["a", "b", "c", "lap", "dur"]);
    assert_eq!(times.row(0)[3..], [215.492; 2]);
}

#[test]
fn any_file_can_name_its_sheet() {
    let desk = desk_with_files();
    let line = "erm plain.csv --set epochs=2 --target-columns g --targets two.xlsx";
    desk.run(&format!("fit {line}")).refused(&["FILE#SHEET", "`data`"]);
    desk.run(&format!("fit {line} --sheet data")).refused(&["FILE#SHEET"]);
    desk.fit(&format!("{line}#data"));
    // Targets on the data's own sheet are left out of the data, however the sheet is named.
    desk.fit("erm two.xlsx#data --targets two.xlsx --target-columns d --set epochs=2 --out own");
    assert_eq!(desk.reported("own", "columns"), 3.0);
    desk.fit(
        "erm two.xlsx#data --targets two.xlsx#1 --target-columns d --set epochs=2 --out mixed",
    );
    assert_eq!(desk.reported("mixed", "columns"), 3.0);
}

#[test]
fn an_isolated_cell_is_named() {
    for place in ["XFD1048576", "A1048576", "XFD3"] {
        let stray = format!("5|7|<c r='{place}'><v>1</v></c>");
        let error = read_error(book(&["a|b", "1|2", &stray]), InvalidCell)
            .assert_item(&format!("cell {place}"));
        assert_eq!(error.place.part.as_deref(), Some("sheet `data`"));
    }
}
