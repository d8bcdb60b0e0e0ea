//! One table with its names, and its rows in step with another's.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{Absent, Context, Error, ErrorKind, Notice, Result, Sparse};

use crate::table::{self, Expected, MOST_CLASSES, Options, Sheet, class_tasks};

/// A table of numbers with its names: read from a file, or borrowed from memory.
#[derive(Clone)]
pub struct Frame<'a> {
    /// As the user gave it.
    pub(crate) name: String,
    /// Its values follow `order`. Its ids, lines and categories stay as in the file.
    pub(crate) sheet: Sheet,
    /// Stands in for the sheet's values until they are changed.
    pub(super) borrowed: Option<MatRef<'a, f64>>,
    /// Stands in for them while the table is sparse.
    pub(super) sparse: Option<Sparse<'a>>,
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
    /// Whether messages give positions from 0.
    is_indexed: bool,
}

impl<'a> Frame<'a> {
    /// Borrows n × d `values`, with NaN for a missing cell. Its columns are called V1, V2, ….
    pub fn new(values: MatRef<'a, f64>) -> Self {
        Self { borrowed: Some(values), ..Self::unnamed(values.shape()) }
    }

    /// Takes a sparse table, whose columns are called likewise.
    pub fn from_sparse(table: Sparse<'a>) -> Self {
        let (absent, shape) = (Some(table.absent()), table.shape());
        Self { absent, sparse: Some(table), ..Self::unnamed(shape) }
    }

    fn unnamed((rows, d): (usize, usize)) -> Self {
        let names = (1..=d).map(|j| format!("V{j}")).collect();
        Self::of("the table".to_owned(), Sheet { rows, names, ..Sheet::default() })
    }

    fn of(name: String, sheet: Sheet) -> Self {
        let summary = format!("{name}: {}", sheet.summary());
        Self {
            name,
            all_rows: sheet.rows,
            sheet,
            borrowed: None,
            sparse: None,
            order: None,
            summary,
            passed_over: Vec::new(),
            absent: None,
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
        context.tell(Notice::Note(&format!("read {}", frame.summary)));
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
        if *named && self.sheet.named && self.names() != names {
            let places: HashMap<&String, usize> = self.names().iter().zip(0..).collect();
            let lacking = |name| self.refusal(format!("it has no column {}", quoted(name)));
            let columns =
                names.iter().map(|name| places.get(name).copied().ok_or_else(|| lacking(name)));
            let columns = columns.collect::<Result<Vec<usize>>>()?;
            self.keep_columns(&columns);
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

    /// Warns now, and remembers it for the report.
    pub(crate) fn caution(&mut self, text: &str, context: &Context) {
        let text = format!("{}: {text}", self.name);
        context.tell(Notice::Warning(&text));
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
            _ => format!("column {}", quoted(name)),
        }
    }

    /// Replaces each column by one of 0 and 1 for each of its values, or for the greater of two.
    pub(super) fn encode_classes(&mut self) -> Result<()> {
        let mut classes: Vec<(usize, f64, String)> = Vec::new();
        for (j, (column, name)) in self.matrix().col_iter().zip(self.names()).enumerate() {
            let mut levels: Vec<f64> = column.iter().copied().filter(|y| !y.is_nan()).collect();
            levels.sort_by(f64::total_cmp);
            levels.dedup();
            if levels.len() > MOST_CLASSES {
                return Err(self.refusal(format!(
                    "{} has {} different values, too many for classes",
                    self.column(j),
                    levels.len()
                )));
            }
            // Adding 0 spells −0 as 0.
            let words: Vec<String> = levels.iter().map(|level| (level + 0.0).to_string()).collect();
            let tasks = class_tasks(name, &words);
            let with_task = &levels[levels.len() - tasks.len()..];
            classes.extend(with_task.iter().zip(tasks).map(|(&level, task)| (j, level, task)));
        }
        let sheet = self.owned();
        let code = |y: f64, level: f64| if y.is_nan() { y } else { f64::from(y == level) };
        sheet.values = (0..sheet.rows)
            .map(|i| sheet.row(i))
            .flat_map(|row| classes.iter().map(|(j, level, _)| code(row[*j], *level)))
            .collect();
        sheet.names = classes.into_iter().map(|class| class.2).collect();
        Ok(())
    }

    /// Puts the rows in the order of `leader`'s: by id where both have the same ids, or else as they stand.
    pub(crate) fn follow(&mut self, leader: &Self, context: &Context) -> Result<()> {
        let rows = self.all_rows;
        if rows != leader.all_rows {
            let (own, other) = (counted(rows, "row"), leader.all_rows);
            return Err(self.refusal(format!("it has {own}, and {} has {other}", leader.name)));
        }
        let (Some(own), Some(wanted)) = (&self.sheet.ids, &leader.sheet.ids) else { return Ok(()) };
        if own == wanted || (own.only_count() && wanted.only_count()) {
            return Ok(());
        }
        let mut unused: HashMap<&str, usize> = (0..rows).map(|i| (own.get(i), i)).collect();
        let found: Vec<Option<usize>> = (0..rows).map(|i| unused.remove(wanted.get(i))).collect();
        let Some(lost) = found.iter().position(Option::is_none) else {
            context.tell(Notice::Note(&format!(
                "{}: rows matched to {} by their ids",
                self.name, leader.name
            )));
            self.take_rows(&found.into_iter().flatten().collect::<Vec<usize>>());
            return Ok(());
        };
        if found.iter().all(Option::is_none) {
            context.tell(Notice::Note(&format!(
                "{}: its ids are not those of {}, so rows are matched by position",
                self.name, leader.name
            )));
            return Ok(());
        }
        Err(self.refusal(format!(
            "its ids differ from those of {}: {} ({} there) has no row of its own here",
            leader.name,
            quoted(wanted.get(lost)),
            leader.place(lost)
        )))
    }
}
