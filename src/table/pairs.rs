//! Reads a list of cells, each given by the labels of its row and its column.

use std::fs::File;
use std::path::Path;

use csv::ByteRecord;

use super::error::ReadErrorKind::Unsupported;
use super::error::{ReadError, Result};
use super::field::to_label;
use super::input::{self, Format};
use super::matrix_market;
use super::options::Options;
use super::preview::Preview;
use super::records::{Records, Separator, is_comment};

/// Calls `visit` with the line number and the fields of each record of the text file at `path`,
/// except blank ones and comments.
pub fn read(
    path: &Path,
    options: &Options,
    mut visit: impl FnMut(usize, &[String]) -> Result<()>,
) -> Result<()> {
    let Format::Text(mut text) =
        input::open(Box::new(File::open(path)?), None, options.encoding.as_deref())?
    else {
        return Err(ReadError::new(
            Unsupported,
            "a list of cells is a text file, with a row and a column on each line",
        ));
    };
    if matrix_market::has_banner(&text) {
        let detail =
            "this is Matrix Market; list the cells as text, with a row and a column on each line";
        return Err(ReadError::new(Unsupported, detail));
    }
    let preview = Preview::new(&mut text, options)?;
    // The preview takes words between spaces for one column of prose, but here they are labels.
    let separator = if preview.width > 1 { preview.separator } else { Separator::Spaces };
    let mut records =
        Records::new(text.into_stream(preview.start.offset), separator, preview.start.line);
    let mut record = ByteRecord::new();
    while let Some(text) = records.advance()? {
        if is_comment(text) {
            records.take_line();
            continue;
        }
        record.clear();
        records.take_fields(&mut record, usize::MAX)?;
        if record.iter().any(|field| !field.is_empty()) {
            let labels: Vec<String> = record.iter().map(|field| to_label(field).into()).collect();
            visit(records.line, &labels)?;
        }
    }
    Ok(())
}
