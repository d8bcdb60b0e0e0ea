//! Maps the rows and columns of a fit back to the user's own ids and names, in messages and in tables.

use std::io::{self, Write};

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Input, Labels, Remedy, Table, TableRows};

use super::frame::Frame;
use super::prepared::Prepared;
use crate::output::write_csv;

impl Labels for Prepared<'_> {
    /// Names row `index` of `input` in a message, by its line, id or number. A row of the weights
    /// or the targets is preceded by the name of that table.
    fn row(&self, input: Input, index: usize) -> String {
        match self.companion(input) {
            Some(frame) => format!("{}, {}", frame.name, frame.describe_row(index)),
            None => self.values.describe_row(index),
        }
    }

    /// Names column `index` of `input` in a message, by its name or number.
    fn column(&self, input: Input, index: usize) -> String {
        match (self.companion(input), input) {
            (Some(frame), Input::Targets) => format!("target {}", frame.describe_column(index)),
            (frame, _) => frame.unwrap_or(&self.values).describe_column(index),
        }
    }

    /// Words the advice `remedy` as the front end that prepared the data does.
    fn remedy(&self, remedy: &Remedy) -> Option<String> {
        (self.wording)(remedy)
    }
}

impl<'a> Prepared<'a> {
    /// The table of weights or of targets, if `input` is one of those.
    fn companion(&self, input: Input) -> Option<&Frame<'a>> {
        match input {
            Input::Weights => self.weights.as_ref(),
            Input::Targets => self.targets.as_ref(),
            _ => None,
        }
    }

    /// Turns `values`, with a row for each fitted row, into a row for each row of the file. One that was left out is NaN.
    ///
    /// A row that frequency weights repeated appears once.
    pub(super) fn in_file_order(&self, values: Mat<f64>) -> Mat<f64> {
        if values.nrows() == self.values.file_rows && !self.has_repeated_rows {
            return values;
        }
        let mut all = Mat::full(self.values.file_rows, values.ncols(), f64::NAN);
        for (i, row) in values.row_iter().enumerate() {
            all.row_mut(self.values.file_row(i)).copy_from(row);
        }
        all
    }

    /// The id of row `i` of the file, or else its number from 1.
    pub(crate) fn row_name(&self, i: usize) -> String {
        self.values.id(i)
    }

    /// The headings of the label columns that precede the values in a CSV file. `rows` says what
    /// the table's rows stand for, such as observations or variables.
    fn label_headings(&self, rows: &TableRows) -> Vec<&'static str> {
        let id = if self.values.sheet.ids.is_some() { "id" } else { "row" };
        match rows {
            TableRows::Observations => vec![id],
            TableRows::Variables => vec!["variable"],
            TableRows::Tasks => vec!["task"],
            TableRows::Cells(_) => vec![id, "variable"],
            TableRows::Pairs(_) => vec!["variable", "other"],
            TableRows::Numbered(heading) => vec![heading],
            _ => vec!["number"],
        }
    }

    /// The fields under [`label_headings`](Self::label_headings) for row `i`: the user's ids or
    /// names, or else its number from 1.
    fn row_labels(&self, rows: &TableRows, i: usize) -> Vec<String> {
        let name_or_number = |names: &[String], i: usize| {
            names.get(i).cloned().unwrap_or_else(|| (i + 1).to_string())
        };
        let variable = |j: usize| name_or_number(self.variables(), j);
        match rows {
            TableRows::Observations => vec![self.values.id(i)],
            TableRows::Variables => vec![variable(i)],
            TableRows::Tasks => vec![name_or_number(&self.preparation.tasks, i)],
            TableRows::Cells(cells) => {
                let (row, column) = cells.get(i).copied().unwrap_or_default();
                vec![self.values.id(self.values.file_row(row)), variable(column)]
            }
            TableRows::Pairs(pairs) => {
                let (first, second) = pairs.get(i).copied().unwrap_or_default();
                vec![variable(first), variable(second)]
            }
            _ => vec![(i + 1).to_string()],
        }
    }

    /// Writes `table` as CSV, with the user's ids and names on its rows.
    pub fn write_csv(&self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        let mut header = self.label_headings(&table.rows);
        header.extend(table.columns.iter().map(String::as_str));
        write_csv(out, &header, |i| self.row_labels(&table.rows, i), table.values.as_ref())
    }
}
