//! One table that the user named, and its rows in step with another's.

use std::collections::HashMap;
use std::path::Path;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::terminal;
use crate::faer::MatRef;
use crate::table::{self, Options, Sheet, counted, quoted};

pub(crate) struct File {
    /// As the user gave it.
    pub name: String,
    /// Its values follow `order`. Its ids, lines and categories stay as in the file.
    pub sheet: Sheet,
    /// The number of rows in the file.
    pub all_rows: usize,
    /// The row of the file behind each row of the values, where they differ.
    order: Option<Vec<usize>>,
    /// The line that says what was read.
    pub summary: String,
}

impl File {
    /// Reads `path`, and tells the user what was read and what to beware of.
    pub(crate) fn read(path: &Path, options: &Options) -> Outcome<Self> {
        let name = match path.to_str() {
            Some("-") => "standard input".to_owned(),
            _ => path.display().to_string(),
        };
        let mut sheet = table::read_path(path, options)
            .map_err(|refusal| Failure::Input(format!("{name}: {}", refusal.0)))?;
        let summary = format!("{name}: {}", sheet.summary());
        terminal::note(&format!("read {summary}"));
        let cautions = std::mem::take(&mut sheet.cautions);
        let mut file = Self { name, all_rows: sheet.rows, sheet, order: None, summary };
        cautions.iter().for_each(|caution| file.caution(caution));
        Ok(file)
    }

    /// Warns now, and remembers it for the report.
    pub(crate) fn caution(&mut self, text: &str) {
        let text = format!("{}: {text}", self.name);
        terminal::warn(&text);
        self.sheet.cautions.push(text);
    }

    pub(crate) fn refusal(&self, text: impl std::fmt::Display) -> Failure {
        Failure::Input(format!("{}: {text}", self.name))
    }

    pub(crate) fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.sheet.values, self.sheet.rows, self.sheet.columns())
    }

    /// The row of the file behind row `i` of the values.
    pub(crate) fn origin(&self, i: usize) -> usize {
        self.order.as_ref().and_then(|order| order.get(i)).copied().unwrap_or(i)
    }

    /// Row `i` of the values, in a message.
    pub(crate) fn place(&self, i: usize) -> String {
        let row = self.origin(i);
        self.sheet
            .line(row)
            .map_or_else(|| format!("row {}", row + 1), |line| format!("line {line}"))
    }

    /// Column `j`, in a message.
    pub(crate) fn column(&self, j: usize) -> String {
        let name = self.sheet.names.get(j);
        name.map_or_else(|| format!("column {}", j + 1), |name| format!("column {}", quoted(name)))
    }

    /// The id of a row of the file, or its number.
    pub(crate) fn id(&self, row: usize) -> String {
        self.sheet.ids.as_ref().map_or_else(|| (row + 1).to_string(), |ids| ids.get(row).to_owned())
    }

    /// Keeps these `rows` of the values, in this order.
    pub(crate) fn take_rows(&mut self, rows: &[usize]) {
        let d = self.sheet.columns();
        if rows.is_sorted() {
            for (to, &from) in rows.iter().enumerate() {
                self.sheet.values.copy_within(from * d..(from + 1) * d, to * d);
            }
            self.sheet.values.truncate(rows.len() * d);
        } else {
            self.sheet.values = rows.iter().flat_map(|&i| self.sheet.row(i)).copied().collect();
        }
        self.sheet.rows = rows.len();
        self.order = Some(rows.iter().map(|&i| self.origin(i)).collect());
    }

    /// Puts the rows in the order of `leader`'s: by id where both have the same ids, or else as they stand.
    pub(crate) fn follow(&mut self, leader: &Self) -> Outcome {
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
            terminal::note(&format!("{}: rows matched to {} by their ids", self.name, leader.name));
            self.take_rows(&found.into_iter().flatten().collect::<Vec<usize>>());
            return Ok(());
        };
        if found.iter().all(Option::is_none) {
            terminal::note(&format!(
                "{}: its ids are not those of {}, so rows are matched by position",
                self.name, leader.name
            ));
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
