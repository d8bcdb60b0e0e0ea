//! One table with its labels: how it is made, how messages refer to it, and how it is aligned with another.

use std::collections::HashSet;
use std::path::Path;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{
    Absent, Context, Error, ErrorKind, Notice, Remedy, Result, SinglePrecision, Sparse,
};

use crate::table::{
    self, Alignment, Coding, Expected, LabelType, LabelledTable, Options, Storage, align_columns,
};

/// A table of numbers with its labels, read from a file or taken from memory.
#[derive(Clone)]
pub struct Frame<'a> {
    /// What messages call the table, such as the path that the user gave.
    pub(crate) name: String,
    /// The values follow `row_order`. The ids, lines and categories stay in the order of the file.
    pub(crate) sheet: LabelledTable<'a>,
    /// The number of rows in the file, before any are dropped or repeated.
    pub(crate) file_rows: usize,
    /// The row of the file that each row of the values came from, once rows have been rearranged.
    pub(super) row_order: Option<Vec<usize>>,
    /// One line that says what was read, and how.
    pub(crate) summary: String,
    /// The warnings that reading and preparing gave, as they were worded for the user.
    pub(super) warnings: Vec<String>,
    /// The columns that were read but were not among the most variable.
    pub(super) unselected_columns: Vec<String>,
    /// What the unlisted cells are, if the table came as a list of cells.
    pub(super) absent: Option<Absent>,
    /// The type that the labels of the columns had before they were converted to text.
    pub(super) name_type: LabelType,
    /// Whether messages count rows and columns from 0.
    counts_from_zero: bool,
}

impl<'a> Frame<'a> {
    /// Borrows n × d `values`, with NaN for a missing cell. The columns are called V1, V2, ….
    pub fn new(values: MatRef<'a, f64>) -> Self {
        Self::from_storage(Storage::Borrowed(values), values.shape())
    }

    /// Copies n × d `values`, so that the frame can outlive them.
    pub fn copy_from(values: MatRef<'_, f64>) -> Self {
        let copy = std::mem::take(Storage::Borrowed(values).dense_mut());
        Self::from_storage(Storage::Dense(copy), values.shape())
    }

    /// Views `values` in single precision. PCA reads them in place, and other estimators copy them.
    pub fn from_single_precision(values: MatRef<'a, f32>) -> Self {
        Self::from_storage(Storage::Single(SinglePrecision::new(values)), values.shape())
    }

    /// Takes a sparse table. The columns are called V1, V2, ….
    pub fn from_sparse(table: Sparse<'a>) -> Self {
        let absent = Some(table.absent());
        let shape = table.shape();
        Self { absent, ..Self::from_storage(Storage::Sparse(table), shape) }
    }

    /// Makes a frame of these values, called "the table", with the columns V1, V2, ….
    fn from_storage(storage: Storage<'a>, (rows, columns): (usize, usize)) -> Self {
        let names = (1..=columns).map(|j| format!("V{j}")).collect();
        let sheet = LabelledTable { storage, rows, names, ..LabelledTable::default() };
        Self::from_sheet("the table".to_owned(), sheet)
    }

    /// Makes a frame of a labelled table, which messages call `name`, with its rows in their
    /// original order.
    fn from_sheet(name: String, sheet: LabelledTable<'a>) -> Self {
        Self {
            summary: format!("{name}: {}", sheet.summary()),
            name,
            file_rows: sheet.rows,
            sheet,
            row_order: None,
            warnings: Vec::new(),
            unselected_columns: Vec::new(),
            absent: None,
            name_type: LabelType::Text,
            counts_from_zero: false,
        }
    }

    /// Reads the file at `path`, or standard input for `-`. `context` is told of every guess.
    ///
    /// A list of cells stays sparse if the table is large and most of its cells are unlisted.
    pub fn read(path: impl AsRef<Path>, options: &Options, context: &Context) -> Result<Self> {
        let path = path.as_ref();
        let name =
            if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let sheet = table::read_path(path, options).map_err(|error| error.into_error(&name))?;
        let mut frame = Self::from_sheet(name, sheet);
        frame.compress_triplets()?;
        context.notify(Notice::Note(&format!("read {}", frame.summary)));
        for warning in std::mem::take(&mut frame.sheet.warnings) {
            let text = Remedy::append(warning.detail(), warning.remedies(), &context.wording());
            frame.warn(&text, context);
        }
        Ok(frame)
    }

    /// Sets what messages call the table.
    #[must_use]
    pub fn called(mut self, name: &str) -> Self {
        self.summary.replace_range(..self.name.len(), name);
        name.clone_into(&mut self.name);
        self
    }

    /// Makes messages count rows, and columns without names, from 0.
    #[must_use]
    #[doc(hidden)]
    pub fn indexed_from_zero(self) -> Self {
        Self { counts_from_zero: true, ..self }
    }

    /// Names the columns. No two may have the same name.
    pub fn with_names(mut self, names: Vec<String>) -> Result<Self> {
        let d = self.sheet.columns();
        if names.len() != d || names.iter().collect::<HashSet<_>>().len() != d {
            return Err(self.error(format!("it needs {d} different names")));
        }
        self.sheet.names = names;
        self.sheet.named = true;
        Ok(self)
    }

    /// Records the type that the names of the columns had before they were converted to text, such
    /// as the integers of a data frame.
    #[must_use]
    #[doc(hidden)]
    pub fn with_name_type(self, name_type: LabelType) -> Self {
        Self { name_type, ..self }
    }

    /// Declares that the values of `column` stand for the labels of this `coding`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_coding(mut self, column: usize, coding: Coding) -> Self {
        self.sheet.codings.insert(column, coding);
        self
    }

    /// The names of the columns.
    pub fn names(&self) -> &[String] {
        &self.sheet.names
    }

    /// The id of a `row` of the file, or else its number counted from 1.
    pub fn id(&self, row: usize) -> String {
        match &self.sheet.ids {
            Some(ids) => ids.get(row).to_owned(),
            None => (row + 1).to_string(),
        }
    }

    /// The row of the file that row `i` of the values came from.
    pub(crate) fn file_row(&self, i: usize) -> usize {
        self.row_order.as_ref().and_then(|order| order.get(i)).copied().unwrap_or(i)
    }

    /// Tells `context` how the table was interpreted, and adds that to the summary for the report.
    pub(super) fn note(&mut self, text: &str, context: &Context) {
        context.notify(Notice::Note(&format!("{}: {text}", self.name)));
        self.summary += &format!("; {text}");
    }

    /// Warns through `context`, and keeps the warning for the report.
    pub(super) fn warn(&mut self, text: &str, context: &Context) {
        let text = format!("{}: {text}", self.name);
        context.notify(Notice::Warning(&text));
        self.warnings.push(text);
    }

    /// An error in the data, led by the name of this table.
    pub(super) fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Data, format!("{}: {problem}", self.name))
    }

    /// How a message refers to row `i` of the values: by its line, its id or its number.
    pub(super) fn describe_row(&self, i: usize) -> String {
        let row = self.file_row(i);
        match (self.sheet.line(row), &self.sheet.ids) {
            (Some(line), _) => format!("line {line}"),
            (None, Some(ids)) => format!("row {}", quoted(ids.get(row))),
            (None, None) => format!("row {}", row + usize::from(!self.counts_from_zero)),
        }
    }

    /// How a message refers to column `j`: by its name or its number.
    pub(super) fn describe_column(&self, j: usize) -> String {
        let Some(name) = self.sheet.names.get(j) else { return format!("column {}", j + 1) };
        // A generated name still tells the original position after other columns are left out.
        if self.counts_from_zero
            && !self.sheet.named
            && let Some(Ok(position)) = name.strip_prefix('V').map(str::parse::<usize>)
        {
            return format!("column {}", position - 1);
        }
        match self.name_type {
            LabelType::Integer => format!("column {name}"),
            _ => format!("column {}", quoted(name)),
        }
    }

    /// Keeps the `expected` columns. They are matched by name if both sides have names, and otherwise by position.
    pub(super) fn select_columns(&mut self, expected: &Expected) -> Result<()> {
        if expected.named && self.sheet.named {
            let alignment = align_columns(&expected.names, self.names())
                .map_err(|error| error.into_error(&self.name))?;
            if let Alignment::Order(columns) = alignment {
                self.sheet.keep_columns(&columns);
            }
        }
        if self.sheet.columns() != expected.names.len() {
            let found = counted(self.sheet.columns(), "column");
            return Err(self.error(format!("it has {found}, and needs {}", expected.names.len())));
        }
        Ok(())
    }

    /// Puts the rows in the order of the `reference` table's, by their ids. The rows stay as they
    /// are if either table has no ids, or has only row numbers that do not match the other's ids.
    ///
    /// It fails if the numbers of rows differ, or if the ids cannot be matched.
    pub(crate) fn align_rows_with(&mut self, reference: &Self, context: &Context) -> Result<()> {
        if self.file_rows != reference.file_rows {
            let rows = counted(self.file_rows, "row");
            let problem =
                format!("it has {rows}, and {} has {}", reference.name, reference.file_rows);
            return Err(self.error(problem));
        }
        let Some(own) = self.sheet.row_labels(&self.name) else { return Ok(()) };
        let Some(wanted) = reference.sheet.row_labels(&reference.name) else { return Ok(()) };
        let alignment = own.align_with(&wanted, |row| reference.describe_row(row));
        let method = match alignment.map_err(|error| error.into_error(&self.name))? {
            Alignment::Same => return Ok(()),
            Alignment::Position => "position, since the ids of one only number its rows",
            Alignment::Order(rows) => {
                self.take_rows(&rows);
                "their ids"
            }
        };
        let text = format!("{}: rows matched to {} by {method}", self.name, reference.name);
        context.notify(Notice::Note(&text));
        Ok(())
    }
}
