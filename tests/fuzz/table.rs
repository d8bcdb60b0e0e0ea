//! No bytes make the table reader panic or hang, and whatever it accepts is a whole table.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the command line uses the rest of the reader")]

#[path = "../../src/table/mod.rs"]
mod table;

use std::collections::HashSet;

use table::{Decimal, Expected, Options, Separator};

/// One flag, or none, as the input's length picks.
fn options(choice: usize) -> Options {
    // A fixed, small memory stands in for the machine's, so that the limits are reached too.
    let mut options = Options { memory: Some(1 << 20), ..Options::default() };
    let names = vec!["b".to_owned(), "a".to_owned()];
    match choice % 24 {
        0..5 => options.separator = Some(Separator::ALL[choice % 24]),
        5 => options.decimal = Some(Decimal::Comma),
        6 | 7 => options.header = Some(choice % 2 == 0),
        8 => options.skip = Some(1),
        9 => options.missing = vec!["-99".to_owned(), "-".to_owned()],
        10 => options.id = Some("2".to_owned()),
        11 => options.columns = vec!["3,1:2".to_owned()],
        12 => options.drop = vec!["1".to_owned()],
        13 => options.expected = Some(Expected { names, named: true, may_be_renamed: true }),
        14 => options.encode_classes = true,
        15 | 16 => options.transpose = true,
        17 | 18 => options.long = Some(["1", "2", "3"].map(str::to_owned)),
        19 => options.is_triangle = true,
        _ => {}
    }
    options
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let size = (bytes.len() % 5 > 0).then_some(bytes.len() as u64);
    let sheet = match table::read(bytes, size, &options(bytes.len())) {
        Ok(sheet) => sheet,
        Err(refusal) => return assert!(!refusal.0.is_empty()),
    };
    assert!(sheet.rows > 0 && sheet.columns() > 0);
    match &sheet.entries {
        Some((cells, _)) => assert!(cells.iter().all(|cell| (cell.0 as usize) < sheet.rows && (cell.1 as usize) < sheet.columns())),
        None => assert_eq!(sheet.values.len(), sheet.rows * sheet.columns()),
    }
    if sheet.categories.is_empty() {
        assert_eq!(sheet.names.iter().collect::<HashSet<_>>().len(), sheet.columns());
    }
    assert!((0..sheet.rows).map(|i| sheet.line(i)).is_sorted());
    sheet
        .ids
        .iter()
        .for_each(|ids| assert!(ids.get(sheet.rows - 1).len() <= 1 << 27));
    assert!(sheet.categories.iter().all(|category| category.codes.len() == sheet.rows));
    assert!(!sheet.summary().is_empty());
});
