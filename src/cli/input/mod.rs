//! From the user's files to the data of a fit, and from its rows and columns back to their names.

mod file;
mod flags;
mod prepare;
mod progress;

use std::io::{self, Write};

pub(super) use file::File;
pub(super) use flags::{DataFile, Dialect, Method, TargetFile};
pub(super) use prepare::Request;
pub(super) use progress::with_progress;

use super::failure::{Failure, Outcome};
use crate::faer::{Mat, MatRef};
use crate::model_file::Preparation;
use crate::output::write_csv;
use crate::table::memory;
use crate::{Accepts, Catalogue, Data, Error, ErrorKind, Estimator, Input, Labels};

/// The data and whatever accompanies it, row for row, prepared for an estimator.
pub(super) struct Inputs {
    pub values: File,
    weights: Option<File>,
    targets: Option<File>,
    offsets: Option<Vec<f64>>,
    pub preparation: Preparation,
}

impl Labels for Inputs {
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

impl Inputs {
    fn companion(&self, input: Input) -> Option<&File> {
        match input {
            Input::Weights => self.weights.as_ref(),
            Input::Targets => self.targets.as_ref(),
            _ => None,
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &File> {
        [&self.values].into_iter().chain(&self.weights).chain(&self.targets)
    }

    pub(super) fn data(&self) -> crate::Result<Data<'_>> {
        let data = match self.preparation.covariance {
            true => Data::from_covariance(self.values.matrix())?,
            false => Data::new(self.values.matrix())?,
        };
        let data =
            self.weights.iter().try_fold(data, |data, file| data.with_weights(file.matrix()))?;
        let data =
            self.targets.iter().try_fold(data, |data, file| data.with_targets(file.matrix()))?;
        self.offsets.iter().try_fold(data, |data, offsets| data.with_offsets(offsets))
    }

    /// `error` under the file's own line numbers and names.
    pub(super) fn failure(&self, error: &Error) -> Failure {
        match (Failure::labelled(error, self), error.kind()) {
            (Failure::Input(message), ErrorKind::MissingCells) => {
                Failure::Input(format!("{message}; `--drop-incomplete` leaves such rows out"))
            }
            (failure, _) => failure,
        }
    }

    /// As [`Self::failure`], and where cells are missing it names the estimators that take them.
    pub(super) fn failure_to_fit(&self, error: &Error, estimators: &Catalogue) -> Failure {
        match (self.failure(error), error.kind()) {
            (Failure::Input(message), ErrorKind::MissingCells) => {
                let able = able(estimators, |accepts| accepts.missing);
                Failure::Input(format!("{message}, and these take missing cells: {able}"))
            }
            (failure, _) => failure,
        }
    }

    /// Refuses `fits` at once by `estimator`, on `copies` of the data, if they cannot be held in memory.
    pub(super) fn require_memory(
        &self,
        estimator: &dyn Estimator,
        rank: usize,
        (fits, copies): (usize, usize),
    ) -> Outcome {
        let (n, d) = self.values.matrix().shape();
        let (rows, columns) = (n as f64, d as f64);
        let has = |setting: &str| estimator.settings().get(setting).is_some();
        let working = if has("correlation") {
            // It works on every pair of columns, with four sums a pair where cells are missing.
            columns * columns * if self.values.matrix().has_nan() { 8.0 } else { 3.0 }
        } else if estimator.accepts().covariance {
            0.0
        } else {
            2.0 * rows * columns
        };
        let results = 3.0 * (rows + columns) * rank.min(d) as f64;
        let numbers = fits as f64 * (working + results) + copies as f64 * rows * columns;
        let what = || format!("`{}` on {n} rows × {d} columns", estimator.name());
        memory::require(numbers, memory::available(), what)
            .map_err(|refusal| Failure::Input(refusal.0))
    }

    /// `values`, which has a row for each row fitted, with a blank row for each one left out.
    pub(super) fn by_file_row(&self, values: Mat<f64>) -> Mat<f64> {
        if values.nrows() == self.values.all_rows {
            return values;
        }
        let mut all = Mat::full(self.values.all_rows, values.ncols(), f64::NAN);
        for (i, row) in values.row_iter().enumerate() {
            all.row_mut(self.values.origin(i)).copy_from(row);
        }
        all
    }

    pub(super) fn row_heading(&self) -> &'static str {
        if self.values.sheet.ids.is_some() { "id" } else { "row" }
    }

    /// Writes `values`, a row for each row of the file, after its id or number.
    pub(super) fn write_rows(
        &self,
        out: &mut dyn Write,
        columns: &[String],
        values: MatRef<'_, f64>,
    ) -> io::Result<()> {
        write_csv(out, &headed(&[self.row_heading()], columns), |i| vec![self.values.id(i)], values)
    }
}

/// The names of the estimators that accept something.
fn able(estimators: &Catalogue, accept: impl Fn(Accepts) -> bool) -> String {
    let able = estimators.iter().filter(|estimator| accept(estimator.accepts()));
    able.map(Estimator::name).collect::<Vec<_>>().join(", ")
}

/// A header of `labels` and then `columns`.
pub(super) fn headed(labels: &[&str], columns: &[String]) -> Vec<String> {
    labels.iter().map(|&label| label.to_owned()).chain(columns.iter().cloned()).collect()
}

/// The headings of `rank` components.
pub(super) fn component_names(rank: usize) -> Vec<String> {
    (1..=rank).map(|a| format!("c{a}")).collect()
}
