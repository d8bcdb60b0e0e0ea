//! Why a table could not be read: the kind of fault, its place in the file, and the remedies.

use std::{fmt, io};

use latentkit_estimators::{Error, ErrorKind, Place, Remedy, Warning, WarningKind};

pub type Result<T> = std::result::Result<T, ReadError>;

/// The cause of a [`ReadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadErrorKind {
    /// The bytes could not be read or decompressed.
    Io,
    /// The file has a format, or an array has a type, that cannot be read.
    Unsupported,
    /// The file breaks the rules of its format, as a row with too few fields does.
    Malformed,
    /// The text is not in the encoding that was given or guessed.
    Encoding,
    /// The file holds no rows, or no numeric columns.
    Empty,
    /// The file can be read in several ways, and an option must decide.
    Ambiguous,
    /// A cell does not hold a usable value.
    InvalidCell,
    /// A list of cells gives one of them twice.
    DuplicateCell,
    /// An option names something that the file lacks, or does not apply to its format.
    InvalidOption,
    /// The rows or columns do not match those of another table.
    Mismatch,
    /// A line or the number of columns exceeds a fixed limit.
    TooLarge,
    /// The table does not fit in memory.
    Memory,
}

/// The part of a file that an error is about, from the coarsest to the finest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FilePlace {
    /// The sheet of a workbook, or the file of a 10x sample.
    pub part: Option<String>,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// A column or a workbook's cell, as in ``column `age` `` or `cell B2`.
    pub item: Option<String>,
}

/// An error of the table readers. It does not know the file's name, which [`into_error`](Self::into_error) adds.
#[derive(Clone, Debug)]
pub struct ReadError {
    pub kind: ReadErrorKind,
    pub place: Box<FilePlace>,
    pub remedies: Vec<Remedy>,
    detail: String,
}

impl ReadError {
    pub fn new(kind: ReadErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, place: Box::default(), remedies: Vec::new(), detail: detail.into() }
    }

    /// Makes an error about the value of `option`, which is named in snake case.
    pub fn invalid_option(option: &str, detail: impl Into<String>) -> Self {
        Self::new(ReadErrorKind::InvalidOption, detail)
            .with_remedies([Remedy::CorrectOption(option.to_owned())])
    }

    /// Makes an error about an `option` that does not apply to this file, with the remedy of leaving it out.
    pub fn inapplicable(option: &str, detail: &str) -> Self {
        Self::new(ReadErrorKind::InvalidOption, detail)
            .with_remedies([Remedy::OmitOption(option.to_owned())])
    }

    /// Names the sheet of a workbook, or the file of a 10x sample, that the error is in.
    pub fn in_part(mut self, part: impl Into<String>) -> Self {
        self.place.part = Some(part.into());
        self
    }

    pub fn at_line(mut self, line: usize) -> Self {
        self.place.line = Some(line);
        self
    }

    /// Names the column or the workbook's cell that the error is in.
    pub fn at_item(mut self, item: String) -> Self {
        self.place.item = Some(item);
        self
    }

    pub fn with_remedies(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies.extend(remedies);
        self
    }

    /// Converts to the library's error, whose message starts with the name of the `table`.
    pub fn into_error(self, table: impl fmt::Display) -> Error {
        let kind =
            if self.kind == ReadErrorKind::Memory { ErrorKind::Memory } else { ErrorKind::Data };
        Error::new(kind, format!("{table}: {}", self.problem())).with_remedies(self.remedies)
    }

    /// States the place and what is wrong there, without the remedies.
    pub fn problem(&self) -> String {
        let FilePlace { part, line, item } = (*self.place).clone();
        let place: Vec<String> =
            [part, line.map(|line| format!("line {line}")), item].into_iter().flatten().collect();
        if place.is_empty() {
            self.detail.clone()
        } else {
            format!("{}: {}", place.join(", "), self.detail)
        }
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::new(ReadErrorKind::Io, format!("it cannot be read: {error}"))
    }
}

/// Makes a warning about what a file holds. Its `detail` names the line or the column.
pub fn input_warning(detail: impl Into<String>) -> Warning {
    Warning::new(WarningKind::Input, Place::Whole, detail)
}

/// Makes a warning about a doubtful guess, with the `remedy` that overrides it.
pub fn guess_warning(detail: impl Into<String>, remedy: Remedy) -> Warning {
    input_warning(detail).with_remedy(remedy)
}
