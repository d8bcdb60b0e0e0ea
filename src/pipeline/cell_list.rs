//! A user's list of cells to predict, and their fitted values.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{Context, Domain, Error, ErrorKind, Notice, Remedy, Result};

use super::prepared::Prepared;
use super::scoring::overall_range;
use crate::model_file::Model;
use crate::output::write_csv;
use crate::table::labels::LabelIndex;
use crate::table::{self, Ids, Options, ReadError, ReadErrorKind};

/// The position of a column that the data had, but that was not among the most variable and so was not fitted.
const UNSELECTED: u32 = u32::MAX;

/// Cells to be predicted, by the labels of their rows and columns.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    row_labels: Ids,
    column_labels: Ids,
    positions: Vec<Position>,
}

/// A cell's row in the data's file and its variable. Each is `None` if the data has no such label.
#[derive(Clone, Copy, Debug)]
struct Position {
    row: Option<u32>,
    column: Option<u32>,
}

/// Finds the rows and the columns of the data by label. Those without labels go by their numbers from 1.
struct LabelLookup {
    rows: LabelIndex,
    columns: LabelIndex,
}

impl LabelLookup {
    /// Indexes the row ids and the column names of `data`, including the columns that were
    /// [`UNSELECTED`]. It fails if two rows have the same id.
    fn new(data: &Prepared<'_>) -> Result<Self> {
        let frame = &data.values;
        let mut rows = HashMap::new();
        for i in 0..frame.file_rows {
            if rows.insert(frame.id(i), i).is_some() {
                let id = quoted(&frame.id(i));
                return Err(frame.error(format!(
                    "two rows have the id {id}, so a listed cell cannot refer to either of them"
                )));
            }
        }
        let mut columns = HashMap::new();
        let unselected = frame.unselected_columns.iter().map(|name| (UNSELECTED as usize, name));
        for (j, name) in data.variables().iter().enumerate().chain(unselected) {
            columns.insert(name.clone(), j);
            if !data.preparation.named {
                columns.insert(name.trim_start_matches('V').to_owned(), j);
            }
        }
        Ok(Self { rows: LabelIndex::new(rows), columns: LabelIndex::new(columns) })
    }

    /// Looks up the cell with these labels of its `row` and its `column`.
    fn find(&self, row: &str, column: &str) -> Position {
        Position {
            row: self.rows.find(row).map(|i| i as u32),
            column: self.columns.find(column).map(|j| j as u32),
        }
    }
}

/// Which fields of a line hold a cell's row and its column.
struct ListLayout {
    /// The number of fields in the header, if the first line is one.
    header_fields: Option<usize>,
    row_field: usize,
    column_field: usize,
}

impl ListLayout {
    /// Infers the layout from the `first` line of the list, for data that was read with `options`.
    ///
    /// The line is a header if it has the names of a long table's row and column, or if its first
    /// two fields, after any blank one, are words that label nothing in the data. Otherwise there
    /// is no header, and the row and the column are the first two fields.
    fn infer(first: &[String], options: &Options, lookup: &LabelLookup) -> Self {
        let header_fields = Some(first.len());
        let is_word = |text: &str| !text.is_empty() && text.parse::<f64>().is_err();
        if let Some([long_row, long_column, _]) = &options.long {
            let find = |wanted: &String| {
                first.iter().position(|name| name.eq_ignore_ascii_case(wanted) && is_word(name))
            };
            if let (Some(mut row_field), Some(mut column_field)) =
                (find(long_row), find(long_column))
            {
                if options.transpose {
                    std::mem::swap(&mut row_field, &mut column_field);
                }
                return Self { header_fields, row_field, column_field };
            }
        }
        // pandas writes its index first, under a blank heading.
        let row_field = usize::from(first[0].is_empty());
        let row = field(first, row_field);
        let column = field(first, row_field + 1);
        let is_unknown = matches!(lookup.find(row, column), Position { row: None, column: None });
        if is_unknown && is_word(row) && is_word(column) {
            return Self { header_fields, row_field, column_field: row_field + 1 };
        }
        Self { header_fields: None, row_field: 0, column_field: 1 }
    }

    /// The labels of the row and the column among the `fields` of a line. One that is absent is empty.
    fn labels<'f>(&self, fields: &'f [String]) -> (&'f str, &'f str) {
        // R writes its row names first, without a heading.
        let shift = usize::from(self.header_fields.is_some_and(|count| fields.len() == count + 1));
        (field(fields, self.row_field + shift), field(fields, self.column_field + shift))
    }

    /// Says how the list was read, for a note.
    fn describe(&self) -> String {
        match self.header_fields {
            Some(_) => format!(
                "after a header, the row in field {} and the column in field {}",
                self.row_field + 1,
                self.column_field + 1
            ),
            None => "no header".to_owned(),
        }
    }
}

/// The field at `position`, or an empty one if the line is too short.
fn field(fields: &[String], position: usize) -> &str {
    fields.get(position).map_or("", String::as_str)
}

impl Cells {
    /// Reads a text file in which each line begins with a row and a column of `data`, which was read with `options`.
    ///
    /// If a header has the names of a long table's row and column, those fields are used wherever they stand.
    pub fn read(
        path: &Path,
        data: &Prepared<'_>,
        options: &Options,
        context: &Context,
    ) -> Result<Self> {
        let lookup = LabelLookup::new(data)?;
        let mut cells = Self::default();
        let mut layout = None;
        let read_line = |line: usize, fields: &[String]| {
            let is_first = layout.is_none();
            let layout = layout.get_or_insert_with(|| ListLayout::infer(fields, options, &lookup));
            if is_first && layout.header_fields.is_some() {
                return Ok(());
            }
            let (row, column) = layout.labels(fields);
            if row.is_empty() || column.is_empty() {
                let problem = "it does not name both a row and a column";
                return Err(ReadError::new(ReadErrorKind::InvalidCell, problem).at_line(line));
            }
            cells.row_labels.push(row);
            cells.column_labels.push(column);
            cells.positions.push(lookup.find(row, column));
            Ok(())
        };
        let error =
            |problem: &str| Error::new(ErrorKind::Data, format!("{}: {problem}", path.display()));
        let list_options = Options { separator: None, ..data.companion_options(options) };
        table::pairs::read(path, &list_options, read_line)
            .map_err(|error| error.into_error(path.display()))?;

        let count = cells.positions.len();
        let Some(layout) = layout.filter(|_| count > 0) else {
            return Err(error("it lists no cells"));
        };
        let in_unseen_rows = cells.positions.iter().filter(|cell| cell.row.is_none()).count();
        let in_unseen_columns = cells.positions.iter().filter(|cell| cell.column.is_none()).count();
        if in_unseen_rows == count && in_unseen_columns == count {
            return Err(error(
                "none of its rows or columns is in the data; each line must start with a row's id or number, and then a column's name or number",
            ));
        }
        let text = format!(
            "read {}: {}; {}; {in_unseen_rows} in rows and {in_unseen_columns} in columns that the data lacks, which add nothing of their own",
            path.display(),
            counted(count, "cell"),
            layout.describe()
        );
        let is_mostly_unseen = 2 * in_unseen_rows.max(in_unseen_columns) > count;
        context.notify(if is_mostly_unseen { Notice::Warning(&text) } else { Notice::Note(&text) });
        Ok(cells)
    }

    /// Writes `row,column,fitted` as CSV.
    pub fn write_csv(&self, fitted: &[f64], out: &mut dyn Write) -> io::Result<()> {
        let labels = |i: usize| {
            vec![self.row_labels.get(i).to_owned(), self.column_labels.get(i).to_owned()]
        };
        let values = MatRef::from_column_major_slice(fitted, fitted.len(), 1);
        write_csv(out, &["row", "column", "fitted"], labels, values)
    }

    /// Returns a phrase that counts the cells whose `fitted` value satisfies `is_match` and names
    /// the first of them, or `None` if there are none.
    fn describe_matching(&self, fitted: &[f64], is_match: impl Fn(f64) -> bool) -> Option<String> {
        let first = fitted.iter().position(|&y| is_match(y))?;
        let count = fitted.iter().filter(|&&y| is_match(y)).count();
        Some(format!(
            "{} from row {}, column {}",
            counted(count, "listed cell"),
            quoted(self.row_labels.get(first)),
            quoted(self.column_labels.get(first))
        ))
    }
}

impl Model {
    /// Computes the fitted values of some `cells` of `rows`, in the data's own units, and warns of
    /// any that are NaN or far outside the range of the data.
    ///
    /// A row or a column that `rows` lacks is predicted without any parameters specific to it, and
    /// so is a row without any observed cell. A cell is NaN if its row was dropped or cannot be
    /// scored, or if its column was not among the most variable.
    pub fn fitted_cells(
        &self,
        rows: &Prepared<'_>,
        cells: &Cells,
        context: &Context,
    ) -> Result<Vec<f64>> {
        let fitted = self.with_rows(rows, |data| self.fit.reconstruct(data, context))?;
        let (m, d) = fitted.shape();
        // Row m and column d of this stand for any row and column that the data lacks.
        let fitted = fitted.with_unseen();
        let mut fitted_row = vec![None; rows.values.file_rows];
        for i in 0..m {
            let is_empty = rows.values.observed_in_row(i) == 0;
            fitted_row[rows.values.file_row(i)] = Some(if is_empty { m } else { i });
        }
        let restored = |i: usize, j: usize| rows.preparation.restore(j, fitted.cell(i, j));
        let value = |cell: &Position| {
            let row = cell.row.map_or(Some(m), |row| fitted_row[row as usize]);
            match (row, cell.column) {
                (Some(i), Some(j)) if (j as usize) < d => restored(i, j as usize),
                (None, _) | (_, Some(_)) => f64::NAN,
                // An unseen column has no scale of its own, so it gets the mean over the others.
                (Some(i), None) if self.is_standardized() => {
                    (0..d).map(|j| restored(i, j)).sum::<f64>() / d as f64
                }
                (Some(i), None) => restored(i, d),
            }
        };
        let values: Vec<f64> = cells.positions.iter().map(value).collect();
        self.warn_of_cells(cells, &values, context);
        Ok(values)
    }

    /// Warns of `cells` whose `fitted` value is NaN, or more than half the data's range outside that range.
    fn warn_of_cells(&self, cells: &Cells, fitted: &[f64], context: &Context) {
        let warn = |problem: String, remedy: Remedy| {
            let text = Remedy::append(&problem, &[remedy, Remedy::LowerRank], &context.wording());
            context.notify(Notice::Warning(&text));
        };
        if let Some(blank) = cells.describe_matching(fitted, f64::is_nan) {
            let cause =
                "the column was not among the most variable, or the row could not be scored";
            warn(format!("{blank}: left blank, since {cause}"), Remedy::specify("ridge"));
        }
        let preparation = &self.description.preparation;
        let restored = |(j, &(low, high)): (usize, &(f64, f64))| {
            (preparation.restore(j, low), preparation.restore(j, high))
        };
        let (low, high) = overall_range(preparation.ranges.iter().enumerate().map(restored));
        let is_extreme = |y: f64| (y - low.midpoint(high)).abs() > high - low;
        if self.accepts.domain == Domain::Real
            && high > low
            && let Some(extreme) = cells.describe_matching(fitted, is_extreme)
        {
            let problem = format!("{extreme}: fitted far outside the range of the data");
            warn(problem, Remedy::increase("ridge"));
        }
    }
}
