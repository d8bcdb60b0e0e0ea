//! Reads a table as people save it: delimited text in any common dialect, a workbook, Matrix Market or a NumPy array.
//!
//! The first lines settle the layout and what each column is for. The rest is streamed, so memory
//! follows the matrix and not the file. Every guess is stated, and a real ambiguity is refused.

mod alignment;
mod answers;
mod body;
mod cell;
mod coding;
mod columns;
mod decimal;
mod digits;
mod encoding;
mod first_row;
mod footer;
mod header;
pub mod labels;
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
mod storage;
mod tally;
mod tenx;
mod variables;
mod workbook;
mod workbook_layout;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use columns::Plan;
use refusal::{Result, refuse};
use source::Contents;

pub use alignment::{Alignment, Counting, RowLabels, align_columns};
pub use cell::Decimal;
pub use coding::{Coding, LabelType, MOST_CLASSES};
pub use options::{Expected, FittedAs, Options};
pub use records::Separator;
pub use refusal::Refusal;
pub use sheet::{Category, Ids, LabelledTable, Sheet};
pub use storage::Storage;

/// The file that `path` means, and the sheet if it has the form FILE#SHEET.
pub fn file_and_sheet(path: &Path) -> (&Path, Option<&str>) {
    let text = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
    // The name of the file and that of the sheet may have a # of their own.
    let split = |(at, _): (usize, &str)| (Path::new(&text[..at]), Some(&text[at + 1..]));
    text.match_indices('#').map(split).find(|(file, _)| file.is_file()).unwrap_or((path, None))
}

/// Reads the file or the 10x folder at `path`, or standard input for `-`.
pub fn read_path(path: &Path, options: &Options) -> Result<Sheet> {
    if path == Path::new("-") {
        return read(io::stdin().lock(), None, options);
    } else if path.is_dir() {
        return read_sample(&tenx::Sample::in_folder(path)?, options);
    } else if let Some(sample) = tenx::Sample::of_matrix(path) {
        // The file does have a variable in each row, so `--transpose` asks for what is done anyway.
        return read_sample(&sample, &Options { transpose: false, ..options.clone() });
    }
    let (path, sheet) = file_and_sheet(path);
    let file = File::open(path)?;
    let size =
        file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let sheet = sheet.map(str::to_owned).or_else(|| options.sheet.clone());
    read(file, size, &Options { sheet, ..options.clone() })
}

fn read_sample(sample: &tenx::Sample, options: &Options) -> Result<Sheet> {
    let (mut sheet, mut unread) = sample.read(options)?;
    if options.transpose {
        let read = (0..sheet.columns()).filter(|j| unread.binary_search(j).is_err());
        sheet.keep_columns(&read.collect::<Vec<usize>>());
        unread.clear();
    }
    finish(sheet, Some(&unread), options)
}

/// The levels of a list such as `Never,Often,"Yes, daily"`, which is cut as a line of CSV is.
pub fn levels_in(list: &str) -> Vec<String> {
    let fields = records::fields_of(list.as_bytes(), Separator::Comma);
    fields.iter().map(|field| cell::decoded(field).into_owned()).collect()
}

/// Reads a table from `input`, which holds `size` bytes if that is known.
pub fn read(input: impl Read, size: Option<u64>, options: &Options) -> Result<Sheet> {
    if !options.features.is_empty() && options.expected.is_none() {
        return refuse("--features is for a 10x sample, and this is none");
    }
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
    let sheet = match (
        source::open(Box::new(input), size, options.encoding.as_deref())?,
        &options.sheet,
    ) {
        (Contents::Zip(input), _) => {
            let own = Options { separator: Some(Separator::Tab), ..own.clone() };
            body::read(workbook::read(input, &own)?, &own)?
        }
        (_, Some(_)) => {
            return refuse(
                "a sheet was named, and this is no workbook; `--sheet` is for DATA alone, and another file's sheet is named as FILE#SHEET",
            );
        }
        (Contents::Text(text), _) if market::is_matrix(&text) => {
            return finish(market::read(text, options)?, Some(&[]), options);
        }
        (Contents::Text(text), _) => body::read(text, own)?,
        (Contents::Array(_), _) if options.long.is_some() => {
            return refuse("--long is for text and workbooks, and this is an array");
        }
        (Contents::Array(input), _) => npy::read(input, size, own)?,
    };
    finish(sheet, is_reshaped.then_some(&[]), options)
}

/// Transposes `sheet` if asked, picks its variables, and blanks the codes for missing cells.
///
/// `unread` is `None` if the variables were picked as the file was read, and otherwise has columns to leave out.
fn finish(mut sheet: Sheet, unread: Option<&[usize]>, options: &Options) -> Result<Sheet> {
    options::require_columns(if options.transpose { sheet.rows } else { sheet.columns() })?;
    if options.transpose {
        variables::require_enough(&sheet, &Options::default())?;
        if ![0, sheet.columns()].contains(&sheet.codings.len()) {
            return refuse("under --transpose, the answers must be all words or all numbers");
        }
        sheet.transpose();
        sheet.remarks.push("transposed".to_owned());
    }
    if let Some(unread) = unread {
        let mut options = Options { id: Some("none".to_owned()), ..options.clone() };
        if let (Some(expected), Some(_)) = (&mut options.expected, &options.long) {
            long::complete(&mut sheet, expected)?;
        }
        let header = sheet.named.then(|| sheet.names.clone());
        let mut plan = Plan::new(header, sheet.columns(), &[], &options)?;
        plan.leave_out(unread);
        sheet.keep_planned(plan);
    }
    variables::require_enough(&sheet, options)?;
    sheet.blank_out(&options.missing, |code| (code as f32).into());
    match sheet.storage.triplets() {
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
