//! No bytes make the table reader panic or hang, and whatever it accepts is a consistent table.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the command line uses the rest of the reader")]

#[path = "../../src/table/mod.rs"]
mod table;

use std::collections::HashSet;

use table::{Decimal, Expected, FittedAs, Options, Separator};

fn words(list: &str) -> Vec<String> {
    table::levels_in(list)
}

/// Derives a layout and at most one further option from `choice`, which is the length of the input.
fn options(choice: usize) -> Options {
    // A fixed, small memory stands in for the machine's, so that the limits are reached too.
    let mut options = Options { memory: Some(1 << 20), ..Options::default() };
    // The periods have no common factor, so every option meets every layout.
    match choice % 7 {
        0 | 1 => options.long = Some(["1", "2", "3"].map(str::to_owned)),
        2 => options.long = Some(["3", "1", "2"].map(str::to_owned)),
        3 => options.transpose = true,
        _ => {}
    }
    match choice % 23 {
        0..5 => options.separator = Some(Separator::ALL[choice % 23]),
        5 => options.decimal = Some(Decimal::Comma),
        6 | 7 => options.header = Some(choice % 23 == 6),
        8 => options.skip = Some(1),
        9 => options.missing = words("-99,-,0"),
        10 if options.long.is_none() => options.id = Some("2".to_owned()),
        11 => options.columns = vec!["3,1:2".to_owned()],
        12 => options.drop = words("1"),
        13 => options.expected = Some(Expected { names: words("b,a"), named: true }),
        // Targets and triangles are never long.
        14 if options.long.is_none() && !options.transpose => options.encode_classes = true,
        15 if options.long.is_none() => options.is_triangle = true,
        16 => options.levels = vec![words("a,b,c"), words("no,0,yes")],
        17 => options.fitted_as = Some(FittedAs::Any),
        18 => options.fitted_as = Some(FittedAs::Counts),
        19 => options.transpose = true,
        _ => {}
    }
    options
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let size = (bytes.len() % 5 > 0).then_some(bytes.len() as u64);
    let read = match table::read(bytes, size, &options(bytes.len())) {
        Ok(read) => read,
        Err(error) => return assert!(!error.problem().is_empty() && error.place.line != Some(0)),
    };
    assert!(read.rows > 0 && read.columns() > 0);
    match read.storage.triplets() {
        Some((cells, _)) => {
            for &(i, j, _) in cells {
                assert!((i as usize) < read.rows && (j as usize) < read.columns());
            }
        }
        None => assert_eq!(read.values().len(), read.rows * read.columns()),
    }
    if read.categories.is_empty() {
        assert_eq!(read.names.iter().collect::<HashSet<_>>().len(), read.columns());
    }
    assert!((0..read.rows).map(|i| read.line(i)).is_sorted());
    if let Some(ids) = &read.ids {
        assert_eq!(ids.iter().count(), read.rows);
        assert!(ids.get(read.rows - 1).len() <= 1 << 27);
    }
    assert!(read.categories.iter().all(|category| category.codes.len() == read.rows));
    assert!(read.codings.keys().all(|&j| j < read.columns()));
    assert!(!read.summary().is_empty());
});
