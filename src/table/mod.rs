//! Reads a table as people save it: delimited text in any common dialect, or a NumPy array.
//!
//! The first lines settle the layout and what each column is for. The rest is streamed, so memory
//! follows the matrix and not the file. Every guess is stated, and a real ambiguity is refused.

mod body;
mod cell;
mod columns;
mod decimal;
mod digits;
mod first_row;
mod header;
pub mod memory;
mod npy;
mod records;
mod sample;
mod sheet;
mod source;
mod tally;
mod variables;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use cell::Decimal;
pub use records::Separator;
pub use sheet::Sheet;

/// The most columns that a table may have.
pub const MOST_COLUMNS: usize = 1_000_000;

/// Why a table was refused, in words that name the place and the remedy.
#[derive(Debug)]
pub struct Refusal(pub String);

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self(format!("it cannot be read: {error}"))
    }
}

type Result<T> = std::result::Result<T, Refusal>;

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Refusal(message.into()))
}

/// What the user has said about a table. Whatever is left open is guessed.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub separator: Option<Separator>,
    pub decimal: Option<Decimal>,
    pub header: Option<bool>,
    /// Lines to pass over at the top.
    pub skip: Option<usize>,
    /// Further spellings of a missing cell.
    pub missing: Vec<String>,
    /// The column that labels the rows, or `none`.
    pub id: Option<String>,
    /// The only columns to use: names, positions and ranges.
    pub columns: Vec<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// The columns of an earlier table, which this one must supply in the same order.
    pub expected: Option<Expected>,
    /// The id column of an earlier table, which is this one's too if it has it.
    pub known_id: Option<String>,
    /// Whether to turn columns of class names into 0 and 1, if they are chosen or there is nothing else.
    pub encode_classes: bool,
    /// The bytes that the matrix may take; by default, what the system has free.
    pub memory: Option<u64>,
}

/// Columns to be found by name or, where either table has no names, by position.
#[derive(Clone, Debug)]
pub struct Expected {
    pub names: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
    /// Whether a header that has none of the names may be matched by position.
    pub may_be_renamed: bool,
}

/// Reads the file at `path`, or standard input for `-`.
pub fn read_path(path: &Path, options: &Options) -> Result<Sheet> {
    if path == Path::new("-") {
        return read(io::stdin().lock(), None, options);
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return refuse("this is a folder; name a file in it");
    }
    read(file, metadata.is_file().then_some(metadata.len()), options)
}

/// Reads a table from `input`, which holds `size` bytes if that is known.
pub fn read(input: impl Read, size: Option<u64>, options: &Options) -> Result<Sheet> {
    let mut sheet = match source::open(Box::new(input), size)? {
        source::Source::Array(input) => npy::read(input, size, options)?,
        source::Source::Text(text) => body::read(text, options)?,
    };
    sheet.blank_out(&options.missing);
    Ok(sheet)
}

/// A user's text in backticks, made safe and short enough for a terminal.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let shown: String =
        text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(LONGEST).is_some() { "…" } else { "" })
}

/// The first few of `names`, quoted.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 8;
    let shown: Vec<String> = names.iter().take(MOST).map(|name| quoted(name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// For example `1 row` or `3 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
