//! Reads a table as people save it: delimited text in any common dialect, a workbook, Matrix Market or a NumPy array.
//!
//! The first lines settle the layout and what each column is for. The rest is streamed, so memory
//! follows the matrix and not the file. Every guess is stated, and a real ambiguity is refused.

mod body;
mod cell;
mod classes;
mod columns;
mod decimal;
mod digits;
mod first_row;
mod footer;
mod header;
mod long;
mod market;
mod npy;
mod options;
pub mod pairs;
mod preview;
mod records;
mod refusal;
mod sheet;
mod source;
mod tally;
mod variables;
mod workbook;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use columns::Plan;
use refusal::{Result, refuse};
use source::Contents;

pub use cell::Decimal;
pub use classes::{MOST_CLASSES, class_tasks};
pub use options::{Expected, Options};
pub use records::Separator;
pub use refusal::Refusal;
pub use sheet::{Category, Ids, Sheet};

/// Reads the file or the 10x folder at `path`, or standard input for `-`.
pub fn read_path(path: &Path, options: &Options) -> Result<Sheet> {
    if path == Path::new("-") {
        return read(io::stdin().lock(), None, options);
    } else if path.is_dir() {
        return finish(market::read_folder(path, options)?, true, options);
    }
    let file = File::open(path)?;
    let size =
        file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    read(file, size, options)
}

/// Reads a table from `input`, which holds `size` bytes if that is known.
pub fn read(input: impl Read, size: Option<u64>, options: &Options) -> Result<Sheet> {
    // Where the table is reshaped, variables are picked from what it becomes.
    let is_reshaped = options.transpose || options.long.is_some();
    let whole = Options {
        columns: Vec::new(),
        drop: Vec::new(),
        expected: None,
        known_id: None,
        ..options.clone()
    };
    let own = if is_reshaped { &whole } else { options };
    let sheet =
        match (source::open(Box::new(input), size, options.encoding.as_deref())?, &options.sheet) {
            (Contents::Zip(input), _) => {
                let own = Options {
                    separator: Some(Separator::Tab),
                    decimal: Some(Decimal::Point),
                    ..own.clone()
                };
                body::read(workbook::read(input, &own)?, &own)?
            }
            (_, Some(_)) => return refuse("--sheet is for a workbook, and this is none"),
            (Contents::Text(text), _) if market::is_matrix(&text) => {
                return finish(market::read(text, options)?, true, options);
            }
            (Contents::Text(text), _) => body::read(text, own)?,
            (Contents::Array(_), _) if options.long.is_some() => {
                return refuse("--long is for text and workbooks, and this is an array");
            }
            (Contents::Array(input), _) => npy::read(input, size, own)?,
        };
    finish(sheet, is_reshaped, options)
}

/// Transposes `sheet` if asked, picks its variables if they are `unpicked`, and blanks the codes for missing cells.
fn finish(mut sheet: Sheet, unpicked: bool, options: &Options) -> Result<Sheet> {
    if options.transpose {
        variables::require_enough(&sheet, &Options::default())?;
        sheet.transpose();
        sheet.remarks.push("transposed".to_owned());
    }
    if unpicked {
        let mut options = Options { id: Some("none".to_owned()), ..options.clone() };
        if let (Some(expected), Some(_)) = (&mut options.expected, &options.long) {
            long::complete(&mut sheet, expected)?;
        }
        let header = sheet.named.then(|| sheet.names.clone());
        sheet.keep_planned(Plan::new(header, sheet.columns(), &[], &options)?);
    }
    variables::require_enough(&sheet, options)?;
    sheet.blank_out(&options.missing, |code| (code as f32).into());
    match &sheet.entries {
        Some((_, absent)) => sheet.remarks.push(format!(
            "absent cells are {} (`--absent`)",
            if absent.value() == 0.0 { "zero" } else { "missing" }
        )),
        None if options.absent.is_some() && options.expected.is_none() => {
            return refuse(
                "--absent is for Matrix Market and `--long`; this table lists every cell",
            );
        }
        None => {}
    }
    Ok(sheet)
}
