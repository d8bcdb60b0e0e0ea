//! The data of a fit, and the way from its rows and columns back to their names.

use std::io::{self, Write};

use latentkit_estimators::faer::Mat;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{
    Accepts, Context, Data, Domain, Error, Estimator, Fit, Input, Labels, Result, Size, Table,
    TableRows, Warning, checks, memory,
};

use super::frame::Frame;
use crate::model_file::Preparation;
use crate::output::write_csv;
use crate::table::Category;

/// The data and whatever accompanies it, row for row, as an estimator or a model needs it.
pub struct Prepared<'a> {
    pub(crate) values: Frame<'a>,
    pub(super) weights: Option<Frame<'a>>,
    pub(super) targets: Option<Frame<'a>>,
    pub(super) offsets: Option<Vec<f64>>,
    pub(crate) preparation: Preparation,
    /// Whether each row of the file stands for as many as a column said.
    pub(super) is_expanded: bool,
    /// Whether any value is missing, once the rows are checked.
    pub(super) has_gaps: bool,
}

/// The most cells of a sparse table whose fitted values are all written: a gigabyte of text.
const MOST_FITTED: f64 = 5e7;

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

    pub(crate) fn frames(&self) -> impl Iterator<Item = &Frame<'a>> {
        [&self.values].into_iter().chain(&self.weights).chain(&self.targets)
    }

    /// The rows that are kept, recoded and standardised.
    pub fn data(&self) -> Result<Data<'_>> {
        let data = match self.preparation.covariance {
            true => Data::from_covariance(self.values.matrix())?,
            false => self.values.data()?,
        };
        self.accompany(data)
    }

    /// The same, checked in the first pass of an estimator that `accepts` so much, if that is quicker.
    pub(super) fn data_for(&self, accepts: Accepts, context: &Context) -> Result<Data<'_>> {
        match accepts.covariance && !self.preparation.covariance && self.values.sparse().is_none() {
            true => self.accompany(Data::for_covariance(self.values.matrix(), context)?),
            false => self.data(),
        }
    }

    fn accompany<'b>(&'b self, data: Data<'b>) -> Result<Data<'b>> {
        let data =
            self.weights.iter().try_fold(data, |data, file| data.with_weights(file.matrix()))?;
        let data =
            self.targets.iter().try_fold(data, |data, file| data.with_targets(file.matrix()))?;
        self.offsets.iter().try_fold(data, |data, offsets| data.with_offsets(offsets))
    }

    /// The names of the columns.
    pub fn variables(&self) -> &[String] {
        &self.preparation.variables
    }

    /// Runs `work` on the data. Its error names the user's own lines and columns.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&Data<'_>) -> Result<T>) -> Result<T> {
        self.data().and_then(|data| work(&data)).map_err(|error| error.labelled(self))
    }

    /// Refuses `fits` at once by `estimator`, on `copies` of the data, if they cannot be held in memory.
    pub(crate) fn require_memory(
        &self,
        estimator: &dyn Estimator,
        rank: usize,
        (fits, copies): (usize, usize),
    ) -> Result<()> {
        let ((n, d), mut size) = (self.values.shape(), Size::default());
        size.listed = self.values.sparse().map(|table| table.listed().len());
        (size.rows, size.columns, size.rank) = (n, d, rank);
        size.missing = self.has_gaps;
        size.threads = if fits > 1 { 1 } else { Context::default().threads() };
        let copy = size.listed.map_or(8.0 * n as f64 * d as f64, |listed| 12.0 * listed as f64);
        let bytes = fits as f64 * estimator.memory(size) + copies as f64 * copy;
        memory::require(bytes, || {
            format!("`{}` at rank {rank} on {n} rows × {d} columns", estimator.name())
        })
    }

    /// Refuses to write out every fitted cell of a table that is too large for it.
    pub(crate) fn require_room_for_fitted(&self) -> Result<()> {
        let (n, d) = self.values.shape();
        let (cells, remedy) =
            (n as f64 * d as f64, "`fit --cells FILE` gives the cells that FILE lists");
        if self.values.sparse().is_some() && cells > MOST_FITTED {
            return Err(self.values.refusal(format!(
                "`--fitted` would write all {n} × {d} cells, about {} of text; {remedy}",
                memory::bytes_text(20.0 * cells)
            )));
        }
        memory::require(24.0 * cells, || format!("`--fitted` on {n} rows × {d} columns"))
            .map_err(|error| Error::new(error.kind(), format!("{error}; {remedy}")))
    }

    /// The warning that neighbouring `rows` are dependent, unless their order is of our own making, or that of a group.
    pub(crate) fn row_order_warning(
        &self,
        fit: Option<&dyn Fit>,
        rows: &Data<'_>,
        has_error_bars: bool,
    ) -> Option<Warning> {
        let is_sorted = |Category { levels, codes, .. }: &Category| {
            levels.len() > 1 && codes.chunk_by(|a, b| a == b).count() == levels.len()
        };
        let is_explained = self.is_expanded
            || (!has_error_bars && self.values.sheet.categories.iter().any(is_sorted));
        checks::of_row_order(fit, rows, has_error_bars).filter(|_| !is_explained)
    }

    /// Warns of what is suspect in the values as they were read, and returns the columns' ranges.
    ///
    /// Rows that are to be fitted say whether the fit `is_scale_free`, and have their layout checked too.
    pub(super) fn check(
        &mut self,
        domain: Domain,
        is_scale_free: Option<bool>,
        context: &Context,
    ) -> Vec<(f64, f64)> {
        // What is wrong enough to be refused is left for the fit to refuse.
        let Ok(data) = self.data() else { return Vec::new() };
        let counted = is_scale_free
            .filter(|_| !self.is_expanded)
            .map_or(Vec::new(), |free| checks::of_layout(&data, self.variables(), domain, free));
        let warnings: Vec<String> = checks::of_data(
            &data,
            domain,
            self.preparation.offset.as_ref().map_or("", |offset| &offset.0),
        )
        .iter()
        // Prepared counts heap at the smallest ones by their nature.
        .filter(|_| self.preparation.counts.is_none())
        .chain(&counted)
        .map(|warning| warning.describe(self))
        .collect();
        let ranges = data.ranges();
        self.has_gaps = data.missing_cells() > 0;
        warnings.iter().for_each(|text| self.values.caution(text, context));
        ranges
    }

    /// Repeats each row as often as its frequency says.
    pub(super) fn expand(&mut self, frequencies: &[f64], name: &str) -> Result<()> {
        if let Some(i) =
            frequencies.iter().position(|&count| !(count >= 0.0 && count.fract() == 0.0))
        {
            let found = if frequencies[i].is_nan() {
                "blank".to_owned()
            } else {
                frequencies[i].to_string()
            };
            return Err(self.values.refusal(format!(
                "{}, column {}: a frequency is a whole number from 0, and this is {found}",
                self.values.place(i),
                quoted(name)
            )));
        }
        let (total, width) = (
            frequencies.iter().sum::<f64>(),
            self.frames().map(|frame| frame.sheet.columns()).sum::<usize>(),
        );
        memory::require(8.0 * total * (width + 3) as f64, || format!("counting {total} rows"))?;
        self.take_rows(
            &frequencies
                .iter()
                .zip(0..)
                .flat_map(|(&count, i)| std::iter::repeat_n(i, count as usize))
                .collect::<Vec<usize>>(),
        );
        self.is_expanded = true;
        Ok(())
    }

    fn take_rows(&mut self, rows: &[usize]) {
        let files =
            [&mut self.values].into_iter().chain(&mut self.weights).chain(&mut self.targets);
        files.for_each(|file| file.take_rows(rows));
        self.offsets = self.offsets.take().map(|all| rows.iter().map(|&i| all[i]).collect());
    }

    /// How many rows of the file take no part.
    pub(crate) fn rows_left_out(&self) -> usize {
        let kept = (0..self.values.sheet.rows)
            .filter(|&i| i == 0 || self.values.origin(i) != self.values.origin(i - 1));
        self.values.all_rows - kept.count()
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

    /// The warnings that reading and preparing gave.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.frames().flat_map(|frame| &frame.sheet.cautions)
    }

    /// Leaves out the `incomplete` rows if asked, and otherwise the empty ones that cannot be fitted.
    pub(super) fn leave_out_rows(
        &mut self,
        incomplete: bool,
        accepts: Accepts,
        context: &Context,
    ) -> Result<()> {
        if accepts.missing && !incomplete {
            return Ok(());
        }
        let has_gap = |file: &Frame<'_>, i: usize| file.observed_in(i) < file.shape().1;
        let is_kept = |&i: &usize| match incomplete {
            true => !has_gap(&self.values, i) && !self.targets.iter().any(|file| has_gap(file, i)),
            false => !self.values.cell(i, 0).is_nan() || self.values.observed_in(i) > 0,
        };
        let (kept, left): (Vec<usize>, Vec<usize>) = (0..self.values.sheet.rows).partition(is_kept);
        if left.is_empty() {
            return Ok(());
        }
        let cause = if incomplete { "a missing cell" } else { "no values" };
        if kept.is_empty() {
            return Err(self.values.refusal(format!("every row has {cause}, so none is left")));
        }
        let places: Vec<String> = left.iter().take(8).map(|&i| self.values.place(i)).collect();
        let more = if left.len() > places.len() { ", …" } else { "" };
        let (count, places) = (counted(left.len(), "row"), places.join(", "));
        self.values.caution(
            &format!("{count} with {cause} left out and not scored ({places}{more})"),
            context,
        );
        self.take_rows(&kept);
        Ok(())
    }

    /// Applies the coding and the scales of the preparation.
    pub(super) fn recode(&mut self) {
        let Preparation { scales, coded_from_one, covariance, .. } = &self.preparation;
        if *coded_from_one {
            self.values.owned().values.iter_mut().for_each(|y| *y -= 1.0);
        }
        let Some(scales) = scales else { return };
        self.values
            .map_values(|i, j, y| y / (scales[j] * if *covariance { scales[i] } else { 1.0 }));
    }
}
