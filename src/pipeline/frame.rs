//! One table with its names, and its rows in step with another's.

use std::collections::HashSet;
use std::path::Path;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{Absent, Context, Error, ErrorKind, Notice, Result, Sparse};

use crate::table::{
    self, Alignment, Coding, Expected, LabelType, LabelledTable, Options, Storage, align_columns,
};

/// A table of numbers with its names: read from a file, or borrowed from memory.
#[derive(Clone)]
pub struct Frame<'a> {
    /// As the user gave it.
    pub(crate) name: String,
    /// Its values follow `order`. Its ids, lines and categories stay as in the file.
    pub(crate) sheet: LabelledTable<'a>,
    /// The number of rows in the file.
    pub(crate) all_rows: usize,
    /// The row of the file behind each row of the values, where they differ.
    pub(super) order: Option<Vec<usize>>,
    /// The line that says what was read.
    pub(crate) summary: String,
    /// The columns that were read, and left out as too little variable.
    pub(super) passed_over: Vec<String>,
    /// What the unlisted cells are, if the table came as a list of cells.
    pub(super) absent: Option<Absent>,
    /// What the labels of the columns were before they were written as names.
    pub(super) name_type: LabelType,
    /// Whether messages give positions from 0.
    is_indexed: bool,
}

impl<'a> Frame<'a> {
    /// Borrows n × d `values`, with NaN for a missing cell. Its columns are called V1, V2, ….
    pub fn new(values: MatRef<'a, f64>) -> Self {
        Self::unnamed(Storage::Borrowed(values), values.shape())
    }

    /// Takes a sparse table, whose columns are called likewise.
    pub fn from_sparse(table: Sparse<'a>) -> Self {
        let (absent, shape) = (Some(table.absent()), table.shape());
        Self { absent, ..Self::unnamed(Storage::Sparse(table), shape) }
    }

    fn unnamed(storage: Storage<'a>, (rows, d): (usize, usize)) -> Self {
        let names = (1..=d).map(|j| format!("V{j}")).collect();
        Self::of(
            "the table".to_owned(),
            LabelledTable { storage, rows, names, ..LabelledTable::default() },
        )
    }

    fn of(name: String, sheet: LabelledTable<'a>) -> Self {
        let summary = format!("{name}: {}", sheet.summary());
        Self {
            name,
            all_rows: sheet.rows,
            sheet,
            order: None,
            summary,
            passed_over: Vec::new(),
            absent: None,
            name_type: LabelType::Text,
            is_indexed: false,
        }
    }

    /// Sets what messages call the table.
    #[must_use]
    pub fn called(self, name: &str) -> Self {
        Self { name: name.to_owned(), summary: format!("{name}: {}", self.sheet.summary()), ..self }
    }

    /// Makes messages count rows, and columns without names, from 0.
    #[must_use]
    #[doc(hidden)]
    pub fn indexed_from_zero(self) -> Self {
        Self { is_indexed: true, ..self }
    }

    /// Names the columns, each differently.
    pub fn with_names(mut self, names: Vec<String>) -> Result<Self> {
        let d = self.sheet.columns();
        if names.len() != d || names.iter().collect::<HashSet<_>>().len() != d {
            return Err(self.refusal(format!("it needs {d} different names")));
        }
        (self.sheet.names, self.sheet.named) = (names, true);
        Ok(self)
    }

    /// Says what the labels of the columns were before they were written as names.
    #[must_use]
    #[doc(hidden)]
    pub fn with_name_type(self, name_type: LabelType) -> Self {
        Self { name_type, ..self }
    }

    /// Takes the values of `column` for the labels of this `coding`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_coding(mut self, column: usize, coding: Coding) -> Self {
        self.sheet.codings.insert(column, coding);
        self
    }

    /// Reads the file at `path`, or standard input for `-`. `context` is told of every guess.
    ///
    /// A list of cells stays sparse if the table is large and mostly unlisted.
    pub fn read(path: impl AsRef<Path>, options: &Options, context: &Context) -> Result<Self> {
        let path = path.as_ref();
        let name =
            if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let sheet = table::read_path(path, options)
            .map_err(|refusal| Error::new(ErrorKind::Data, format!("{name}: {}", refusal.0)))?;
        let mut frame = Self::of(name, sheet);
        frame.take_entries()?;
        context.notify(Notice::Note(&format!("read {}", frame.summary)));
        std::mem::take(&mut frame.sheet.cautions)
            .iter()
            .for_each(|text| frame.caution(text, context));
        Ok(frame)
    }

    /// The names of the columns.
    pub fn names(&self) -> &[String] {
        &self.sheet.names
    }

    /// The id of a row, or else its number from 1.
    pub fn id(&self, row: usize) -> String {
        self.sheet.ids.as_ref().map_or_else(|| (row + 1).to_string(), |ids| ids.get(row).to_owned())
    }

    /// Keeps the `expected` columns, by name where both have names.
    pub(crate) fn select(&mut self, Expected { names, named, .. }: &Expected) -> Result<()> {
        if *named && self.sheet.named {
            let alignment =
                align_columns(names, self.names()).map_err(|fault| self.refusal(fault.0))?;
            if let Alignment::Order(columns) = alignment {
                self.keep_columns(&columns);
            }
        }
        match self.sheet.columns() {
            d if d == names.len() => Ok(()),
            d => Err(self.refusal(format!(
                "it has {}, and needs {}",
                counted(d, "column"),
                names.len()
            ))),
        }
    }

    /// Says how the table is taken, now and in the report.
    pub(super) fn remark(&mut self, text: &str, context: &Context) {
        context.notify(Notice::Note(&format!("{}: {text}", self.name)));
        self.summary += &format!("; {text}");
    }

    /// Warns now, and remembers it for the report.
    pub(crate) fn caution(&mut self, text: &str, context: &Context) {
        let text = format!("{}: {text}", self.name);
        context.notify(Notice::Warning(&text));
        self.sheet.cautions.push(text);
    }

    pub(crate) fn refusal(&self, text: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Data, format!("{}: {text}", self.name))
    }

    /// The row of the file behind row `i` of the values.
    pub(crate) fn origin(&self, i: usize) -> usize {
        self.order.as_ref().and_then(|order| order.get(i)).copied().unwrap_or(i)
    }

    /// Row `i` of the values, in a message.
    pub(crate) fn place(&self, i: usize) -> String {
        let row = self.origin(i);
        match (self.sheet.line(row), &self.sheet.ids) {
            (Some(line), _) => format!("line {line}"),
            (None, Some(ids)) => format!("row {}", quoted(ids.get(row))),
            (None, None) => format!("row {}", row + usize::from(!self.is_indexed)),
        }
    }

    /// Column `j`, in a message.
    pub(crate) fn column(&self, j: usize) -> String {
        let Some(name) = self.sheet.names.get(j) else { return format!("column {}", j + 1) };
        // The name that we gave still tells the position after columns are left out.
        let is_ours = self.is_indexed && !self.sheet.named;
        match name.strip_prefix('V').filter(|_| is_ours).map(str::parse::<usize>) {
            Some(Ok(position)) => format!("column {}", position - 1),
            _ if self.name_type == LabelType::Integer => format!("column {name}"),
            _ => format!("column {}", quoted(name)),
        }
    }

    /// Puts the rows in the order of `leader`'s: by their ids, or as they stand if either table has none.
    pub(crate) fn follow(&mut self, leader: &Self, context: &Context) -> Result<()> {
        if self.all_rows != leader.all_rows {
            let rows = counted(self.all_rows, "row");
            return Err(
                self.refusal(format!("it has {rows}, and {} has {}", leader.name, leader.all_rows))
            );
        }
        let (Some(own), Some(wanted)) =
            (self.sheet.row_labels(&self.name), leader.sheet.row_labels(&leader.name))
        else {
            return Ok(());
        };
        let alignment = own.align_with(&wanted, |row| leader.place(row));
        let how = match alignment.map_err(|fault| self.refusal(fault.0))? {
            Alignment::Same => return Ok(()),
            Alignment::Position => "position, since the ids of one only number its rows",
            Alignment::Order(rows) => {
                self.take_rows(&rows);
                "their ids"
            }
        };
        context.notify(Notice::Note(&format!(
            "{}: rows matched to {} by {how}",
            self.name, leader.name
        )));
        Ok(())
    }
}
