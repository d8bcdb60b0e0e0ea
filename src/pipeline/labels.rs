//! The way from the rows and columns of a fit back to the user's own names.

use std::io::{self, Write};

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Input, Labels, Table, TableRows};

use super::frame::Frame;
use super::prepared::Prepared;
use crate::output::write_csv;

impl Labels for Prepared<'_> {
    fn row(&self, input: Input, index: usize) -> String {
        match self.companion(input) {
            Some(file) => format!("{}, {}", file.name, file.place(index)),
            None => self.values.place(index),
        }
    }

    fn column(&self, input: Input, index: usize) -> String {
        match (self.companion(input), input) {
            (Some(file), Input::Targets) => format!("target {}", file.column(index)),
            (file, _) => file.unwrap_or(&self.values).column(index),
        }
    }
}

impl<'a> Prepared<'a> {
    fn companion(&self, input: Input) -> Option<&Frame<'a>> {
        match input {
            Input::Weights => self.weights.as_ref(),
            Input::Targets => self.targets.as_ref(),
            _ => None,
        }
    }

    /// `values`, which has a row for each row fitted, with a blank row for each one left out.
    pub(crate) fn by_file_row(&self, values: Mat<f64>) -> Mat<f64> {
        if values.nrows() == self.values.all_rows && !self.is_expanded {
            return values;
        }
        let mut all = Mat::full(self.values.all_rows, values.ncols(), f64::NAN);
        for (i, row) in values.row_iter().enumerate() {
            all.row_mut(self.values.origin(i)).copy_from(row);
        }
        all
    }

    /// The headings of the labels of `rows`, and the labels of row `i`.
    pub(crate) fn labels(&self, rows: &TableRows, i: usize) -> (Vec<&'static str>, Vec<String>) {
        let id = if self.values.sheet.ids.is_some() { "id" } else { "row" };
        let named = |names: &[String], i: usize| {
            names.get(i).cloned().unwrap_or_else(|| (i + 1).to_string())
        };
        match rows {
            TableRows::Observations => (vec![id], vec![self.values.id(i)]),
            TableRows::Variables => (vec!["variable"], vec![named(self.variables(), i)]),
            TableRows::Tasks => (vec!["task"], vec![named(&self.preparation.tasks, i)]),
            TableRows::Cells(cells) => {
                let (i, j) = cells.get(i).copied().unwrap_or_default();
                (
                    vec![id, "variable"],
                    vec![self.values.id(self.values.origin(i)), named(self.variables(), j)],
                )
            }
            TableRows::Pairs(pairs) => {
                let (i, j) = pairs.get(i).copied().unwrap_or_default();
                (vec!["variable", "other"], [i, j].map(|at| named(self.variables(), at)).to_vec())
            }
            TableRows::Numbered(heading) => (vec![heading], vec![named(&[], i)]),
            _ => (vec!["number"], vec![named(&[], i)]),
        }
    }

    /// Writes `table` as CSV, with its rows labelled as what they stand for.
    pub fn write_csv(&self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        let mut header = self.labels(&table.rows, 0).0;
        header.extend(table.columns.iter().map(String::as_str));
        write_csv(out, &header, |i| self.labels(&table.rows, i).1, table.values.as_ref())
    }
}
