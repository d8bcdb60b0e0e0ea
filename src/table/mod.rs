//! Reads a table as people save it: delimited text in any common dialect, a workbook, Matrix Market,
//! a 10x sample or a NumPy array.
//!
//! `input` detects the format and the encoding. Text, and a workbook once it is converted to text, then
//! goes through these steps:
//!
//! 1. `preview` splits the first lines and chooses the separator.
//! 2. `header` finds the column names and the first row of data among them.
//! 3. `columns` gives each column a role: a variable, the row ids, or unused.
//! 4. `delimited` streams the rows into a matrix, so that memory follows the matrix and not the file.
//! 5. `variables` infers each column's type from all its cells, and keeps the variables.
//!
//! Every guess is reported as a remark or a warning, and a real ambiguity is an error.

mod alignment;
mod coding;
mod column_type;
mod columns;
mod decimal;
mod delimited;
mod encoding;
mod error;
mod fast_path;
mod field;
mod footer;
mod header;
mod id_names;
mod input;
mod labelled;
pub mod labels;
mod levels;
mod long;
mod matrix_market;
mod npy;
mod number;
mod numeric_header;
mod options;
pub mod pairs;
mod preview;
mod records;
mod storage;
mod tenx;
mod variables;
mod workbook;
mod workbook_layout;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use columns::ColumnPlan;
use error::Result;
use input::Format;

pub use alignment::{Alignment, Counting, RowLabels, align_columns};
pub use coding::{Coding, LabelType, MAX_CLASSES};
pub use error::{ReadError, ReadErrorKind};
pub use labelled::{Category, Ids, LabelledTable, OwnedTable};
pub use number::Decimal;
pub use options::{Expected, FittedAs, Options};
pub use records::Separator;
pub use storage::Storage;
pub(crate) use workbook::sheet_name;

/// Splits a path of the form FILE#SHEET into the file and the sheet. Any other path is returned as it is.
pub fn file_and_sheet(path: &Path) -> (&Path, Option<&str>) {
    if let Some(text) = path.to_str().filter(|_| !path.exists()) {
        // The name of the file and that of the sheet may both contain a #.
        for (index, _) in text.match_indices('#') {
            let file = Path::new(&text[..index]);
            if file.is_file() {
                return (file, Some(&text[index + 1..]));
            }
        }
    }
    (path, None)
}

/// Splits a list of levels such as `Never,Often,"Yes, daily"` as a line of CSV.
#[cfg(feature = "cli")]
pub fn levels_in(list: &str) -> Vec<String> {
    let fields = records::split_line(list.as_bytes(), Separator::Comma);
    fields.iter().map(|field| field::to_text(field).into_owned()).collect()
}

/// Reads the file or the 10x folder at `path`, or standard input for `-`.
pub fn read_path(path: &Path, options: &Options) -> Result<OwnedTable> {
    if path == Path::new("-") {
        return read(io::stdin().lock(), None, options);
    } else if path.is_dir() {
        return read_10x(&tenx::Sample::in_folder(path)?, options);
    } else if let Some(sample) = tenx::Sample::from_matrix_path(path) {
        // This file has a variable in each row, so a user who asks to transpose it wants what is done anyway.
        return read_10x(&sample, &Options { transpose: false, ..options.clone() });
    }
    let (path, sheet) = file_and_sheet(path);
    let file = File::open(path)?;
    let size =
        file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let sheet = sheet.map(str::to_owned).or_else(|| options.sheet.clone());
    read(file, size, &Options { sheet, ..options.clone() })
}

/// Reads a single-cell sample in the format of 10x Genomics as cells × features, without the
/// features of the types that the options do not ask for.
fn read_10x(sample: &tenx::Sample, options: &Options) -> Result<OwnedTable> {
    let (mut table, mut unwanted) = sample.read(options)?;
    if options.transpose {
        let wanted: Vec<usize> =
            (0..table.columns()).filter(|j| unwanted.binary_search(j).is_err()).collect();
        table.keep_columns(&wanted);
        unwanted.clear();
    }
    finish(table, Selection::Pending(&unwanted), options)
}

/// Detects the format of `input` and reads its table, with the transposing, selection of columns
/// and missing-value codes of `options`. The input holds `size` bytes, if that is known.
pub fn read(input: impl Read, size: Option<u64>, options: &Options) -> Result<OwnedTable> {
    if !options.features.is_empty() && options.expected.is_none() {
        return Err(ReadError::inapplicable(
            "features",
            "feature types apply to a 10x sample, but this file is not one",
        ));
    }
    // If the table is reshaped, the options that select variables refer to its final shape.
    let mut file_options = options.clone();
    let mut selection = Selection::Done;
    if options.transpose || options.long.is_some() {
        file_options.columns.clear();
        file_options.drop.clear();
        file_options.expected = None;
        file_options.known_id = None;
        selection = Selection::Pending(&[]);
    }
    let table = match input::open(Box::new(input), size, options.encoding.as_deref())? {
        Format::Zip(input) => {
            file_options.separator = Some(Separator::Tab);
            delimited::read(workbook::to_text(input, &file_options)?, &file_options)?
        }
        _ if options.sheet.is_some() => {
            let detail = "a sheet was named, but this file is not a workbook (the sheet of any file but the data is named as FILE#SHEET)";
            return Err(ReadError::inapplicable("sheet", detail));
        }
        Format::Text(text) if matrix_market::has_banner(&text) => {
            selection = Selection::Pending(&[]);
            matrix_market::read(text, options)?
        }
        Format::Text(text) => delimited::read(text, &file_options)?,
        Format::Npy(_) if options.long.is_some() => {
            return Err(ReadError::inapplicable(
                "long",
                "a long table must be text or a workbook, and this is an array",
            ));
        }
        Format::Npy(input) => npy::read(input, size, &file_options)?,
    };
    finish(table, selection, options)
}

/// Whether the options that select variables have been applied to a table.
enum Selection<'a> {
    /// They were applied as the file was read.
    Done,
    /// They are still to be applied, and these columns are to be left out as well.
    Pending(&'a [usize]),
}

/// Applies the steps that all formats share: transposing, selecting the variables, and the missing-value codes.
fn finish(
    mut table: OwnedTable,
    selection: Selection<'_>,
    options: &Options,
) -> Result<OwnedTable> {
    options::require_column_limit(if options.transpose { table.rows } else { table.columns() })?;
    if options.transpose {
        variables::require_column_count(&table, &Options::default())?;
        if !table.codings.is_empty() && table.codings.len() != table.columns() {
            let detail = "to be transposed, the answers must be all words or all numbers";
            return Err(ReadError::inapplicable("transpose", detail));
        }
        table.transpose();
        table.remarks.push("transposed".to_owned());
    }
    if let Selection::Pending(excluded) = selection {
        let mut options = Options { id: Some("none".to_owned()), ..options.clone() };
        if let (Some(expected), Some(_)) = (&mut options.expected, &options.long) {
            long::add_expected_columns(&mut table, expected)?;
        }
        let header = table.named.then(|| table.names.clone());
        let mut plan = ColumnPlan::new(header, table.columns(), &[], &options)?;
        plan.exclude(excluded);
        table.apply_plan(plan);
    }
    variables::require_column_count(&table, options)?;
    table.replace_missing_codes(&options.missing, |code| (code as f32).into());
    if let Some((_, absent)) = table.storage.triplets() {
        let meaning = if absent.value() == 0.0 { "zero" } else { "missing" };
        table.remarks.push(format!("absent cells are {meaning} (option `absent`)"));
    } else if options.absent.is_some() && options.expected.is_none() {
        let detail =
            "only Matrix Market and long tables have absent cells, and this table lists every cell";
        return Err(ReadError::inapplicable("absent", detail));
    }
    Ok(table)
}
