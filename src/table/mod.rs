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
mod options;
mod preview;
mod records;
mod refusal;
mod sheet;
mod source;
mod tally;
mod variables;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use refusal::{Result, refuse};

pub use cell::Decimal;
pub use options::{Expected, Options};
pub use records::Separator;
pub use sheet::{Category, Sheet};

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
        source::Contents::Array(input) => npy::read(input, size, options)?,
        source::Contents::Text(text) => body::read(text, options)?,
    };
    sheet.blank_out(&options.missing);
    Ok(sheet)
}
