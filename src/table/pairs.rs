//! A list of cells, each given by the labels of its row and its column.

use std::fs::File;
use std::path::Path;

use csv::ByteRecord;

use super::cell;
use super::market;
use super::options::Options;
use super::preview::Preview;
use super::records::{Records, Separator, is_comment};
use super::refusal::{Result, refuse};
use super::source::{self, Contents};

/// Calls `take` with the line and the fields of each record of the text file at `path`.
pub fn read(
    path: &Path,
    options: &Options,
    mut take: impl FnMut(usize, &[String]) -> Result<()>,
) -> Result<()> {
    let Contents::Text(text) =
        source::open(Box::new(File::open(path)?), None, options.encoding.as_deref())?
    else {
        return refuse("a list of cells is a text file, with a row and a column on each line");
    };
    if market::is_matrix(&text) {
        return refuse(
            "this is Matrix Market; list the cells as text, with a row and a column on each line",
        );
    }
    let sample = Preview::of(&text, options)?;
    // Words between spaces are prose in a table, and labels here.
    let separator = if sample.width > 1 { sample.separator } else { Separator::Spaces };
    let all = text.into_stream(sample.top.0);
    let (mut records, mut record) = (Records::new(all, separator, sample.top.1), ByteRecord::new());
    while let Some(is_comment) = records.advance()?.map(is_comment) {
        if is_comment {
            records.take_line();
            continue;
        }
        record.clear();
        records.take_fields(&mut record, usize::MAX)?;
        if record.iter().any(|field| !field.is_empty()) {
            take(
                records.line,
                &record.iter().map(|field| cell::label(field).into()).collect::<Vec<String>>(),
            )?;
        }
    }
    Ok(())
}
