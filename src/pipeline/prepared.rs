//! Data that is ready for an estimator or a model, and the changes that preparing makes to its rows and values.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{
    Accepts, CachedSummary, Context, Data, ErrorKind, Estimator, Remedy, Result, Size, Tally,
    memory,
};

use super::frame::Frame;
use crate::model_file::Preparation;

/// The most cells of a sparse table whose fitted values are all computed. They make a gigabyte of text.
const MAX_FITTED_CELLS: f64 = 5e7;

/// The bytes that a number takes in a CSV file.
const TEXT_BYTES_PER_NUMBER: f64 = 20.0;

/// The bytes that one number of a column's results takes: in the fit's tables, and in the saved model as text and as JSON.
const BYTES_PER_COLUMN_RESULT: f64 = 150.0;

/// The bytes that one number of a row's results takes. It is held three times: as it is computed, in
/// the order of the file's rows, and by the caller.
pub(super) const BYTES_PER_ROW_RESULT: f64 = 24.0;

/// The words of bookkeeping that a repeated row takes beside its values: two indices and an offset.
const WORDS_PER_REPEATED_ROW: usize = 3;

/// A warning about dropped rows names at most this many.
const MAX_ROWS_NAMED: usize = 8;

/// The observations and the tables that go with them, row for row, as an estimator or a model needs them.
pub struct Prepared<'a> {
    pub(crate) values: Frame<'a>,
    pub(super) weights: Option<Frame<'a>>,
    pub(super) targets: Option<Frame<'a>>,
    offsets: Option<Vec<f64>>,
    pub(crate) preparation: Preparation,
    /// Whether the rows have been repeated by their frequency weights.
    pub(super) has_repeated_rows: bool,
    /// Whether any value is missing. The data checks set it.
    pub(super) has_missing_cells: bool,
    /// What [`summarise`](Self::summarise) found. Any change to the values discards it.
    pub(super) summary: Option<Summary>,
    /// How the front end that prepared the data words a remedy.
    pub(crate) wording: fn(&Remedy) -> Option<String>,
}

/// The column summaries of dense values, with what they cost. That cost counts towards the fit's.
pub(super) struct Summary {
    columns: CachedSummary,
    pub seconds: f64,
    pub work: Arc<Tally>,
}

/// How many fits and copies of the data are in memory at once.
#[derive(Clone, Copy)]
pub(super) struct Concurrency {
    pub fits: usize,
    pub data_copies: usize,
}

impl Concurrency {
    pub const SINGLE_FIT: Self = Self { fits: 1, data_copies: 0 };

    /// The concurrency of a bootstrap: one fit and one copy of the data for each thread.
    pub fn resampling(context: &Context) -> Self {
        Self { fits: context.threads(), data_copies: context.threads() }
    }
}

impl<'a> Prepared<'a> {
    pub(super) fn new(
        values: Frame<'a>,
        offsets: Option<Vec<f64>>,
        preparation: Preparation,
        context: &Context,
    ) -> Self {
        Self {
            values,
            weights: None,
            targets: None,
            offsets,
            preparation,
            has_repeated_rows: false,
            has_missing_cells: false,
            summary: None,
            wording: context.wording(),
        }
    }

    /// The observations, and then the weights and the targets if there are any.
    pub(crate) fn frames(&self) -> impl Iterator<Item = &Frame<'a>> {
        [Some(&self.values), self.weights.as_ref(), self.targets.as_ref()].into_iter().flatten()
    }

    /// The rows that are kept, recoded and standardised, as an estimator takes them.
    pub fn data(&self) -> Result<Data<'_>> {
        let mut data = match &self.summary {
            Some(Summary { columns, .. }) => match self.values.single_precision() {
                Some(table) => Data::from_single_precision_with(table, columns.clone())?,
                None => Data::with_cached_summary(self.values.matrix(), columns.clone())?,
            },
            None if self.preparation.covariance => Data::from_covariance(self.values.matrix())?,
            None => self.values.data()?,
        };
        if let Some(weights) = &self.weights {
            data = data.with_weights(weights.matrix())?;
        }
        if let Some(targets) = &self.targets {
            data = data.with_targets(targets.matrix())?;
        }
        if let Some(offsets) = &self.offsets {
            data = data.with_offsets(offsets)?;
        }
        Ok(data)
    }

    /// Runs `work` on the [`data`](Self::data). An error names the user's own lines and columns.
    pub(crate) fn with_data<T>(&self, work: impl FnOnce(&Data<'_>) -> Result<T>) -> Result<T> {
        self.data().and_then(|data| work(&data)).map_err(|error| match error.kind() {
            ErrorKind::MissingCells => error.with_remedy(Remedy::DropIncompleteRows).labelled(self),
            _ => error.labelled(self),
        })
    }

    /// The names of the columns.
    pub fn variables(&self) -> &[String] {
        &self.preparation.variables
    }

    /// The warnings that reading and preparing gave.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.frames().flat_map(|frame| &frame.warnings)
    }

    /// The number of rows of the file that are not fitted.
    pub(crate) fn rows_left_out(&self) -> usize {
        let Some(file_rows) = &self.values.row_order else { return 0 };
        // The repeats of a row are adjacent.
        self.values.file_rows - file_rows.chunk_by(|a, b| a == b).count()
    }

    /// Replaces each table's absolute path in `text` by its file name, for a report that may be shared.
    pub(crate) fn without_folders(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for frame in self.frames() {
            let path = Path::new(&frame.name);
            if path.is_absolute()
                && let Some(file) = path.file_name()
            {
                text = text.replace(&frame.name, &file.to_string_lossy());
            }
        }
        text
    }

    /// Refuses concurrent fits by `estimator` at `rank` if they, and their results, do not fit in memory.
    pub(super) fn require_memory(
        &self,
        estimator: &dyn Estimator,
        rank: usize,
        concurrency: Concurrency,
    ) -> Result<()> {
        let (n, d) = self.values.shape();
        let mut size = Size::default();
        size.rows = n;
        size.columns = d;
        size.rank = rank;
        size.stored_entries = self.values.sparse().map(|table| table.stored_values().len());
        size.missing = self.has_missing_cells;
        size.threads = if concurrency.fits > 1 { 1 } else { Context::default().threads() };

        let k = rank.min(d) as f64;
        let results = BYTES_PER_COLUMN_RESULT * d as f64 * (k + 2.0)
            + BYTES_PER_ROW_RESULT * n as f64 * (k + 1.0);
        let bytes = concurrency.fits as f64 * estimator.memory(size)
            + concurrency.data_copies as f64 * self.values.bytes()
            + results;
        memory::require(bytes, || {
            format!("`{}` at rank {rank} on {n} rows × {d} columns", estimator.name())
        })
    }

    /// Refuses to compute the fitted value of every cell if the table is too large for that.
    pub(crate) fn require_room_for_fitted(&self) -> Result<()> {
        let (n, d) = self.values.shape();
        let cells = n as f64 * d as f64;
        let checked = if self.values.sparse().is_some() && cells > MAX_FITTED_CELLS {
            let size = memory::bytes_text(TEXT_BYTES_PER_NUMBER * cells);
            let problem = format!("the fitted values of all {n} × {d} cells make {size} of text");
            Err(self.values.error(problem))
        } else {
            memory::require(BYTES_PER_ROW_RESULT * cells, || {
                format!("the fitted matrix of {n} rows × {d} columns")
            })
        };
        checked.map_err(|error| error.with_remedy(Remedy::option("cells")))
    }

    /// Computes and caches the column summaries of dense observations in one pass, so that later
    /// calls of [`data`](Self::data) need no pass. It does nothing for a sparse table or a
    /// covariance matrix.
    ///
    /// If `with_scatter` is set, the same pass computes the scatter matrix, for estimators that
    /// work from the covariance.
    pub(super) fn summarise(&mut self, with_scatter: bool, context: &Context) {
        if self.preparation.covariance || self.values.sparse().is_some() {
            return;
        }
        let started = Instant::now();
        let work = Arc::<Tally>::default();
        let context = &context.clone().with_tally(work.clone());
        let data = match self.values.single_precision() {
            _ if !with_scatter => self.values.data(),
            Some(table) => Data::for_covariance_of_single_precision(table, context),
            None => Data::for_covariance(self.values.matrix(), context),
        };
        // Invalid values get no summary, and are refused when the data is used.
        let columns = data.ok().map(|data| data.cached_summary());
        let seconds = started.elapsed().as_secs_f64();
        self.summary = columns.map(|columns| Summary { columns, seconds, work });
    }

    /// Repeats each row as many times as its entry of `frequencies`, which came from the column `name`.
    pub(super) fn repeat_rows(&mut self, frequencies: &[f64], name: &str) -> Result<()> {
        for (i, &count) in frequencies.iter().enumerate() {
            if !(count >= 0.0 && count.fract() == 0.0) {
                let found = if count.is_nan() { "blank".to_owned() } else { count.to_string() };
                return Err(self.values.error(format!(
                    "{}, column {}: a frequency must be a whole number of 0 or more, but this is {found}",
                    self.values.describe_row(i),
                    quoted(name)
                )));
            }
        }
        let total: f64 = frequencies.iter().sum();
        let width: usize = self.frames().map(|frame| frame.shape().1).sum();
        let bytes = 8.0 * total * (width + WORDS_PER_REPEATED_ROW) as f64;
        memory::require(bytes, || format!("counting {total} rows"))?;

        let mut rows = Vec::new();
        for (i, &count) in frequencies.iter().enumerate() {
            rows.extend(std::iter::repeat_n(i, count as usize));
        }
        self.take_rows(&rows);
        self.has_repeated_rows = true;
        Ok(())
    }

    /// Drops rows from every table with a warning, and returns whether any were dropped. It fails
    /// if none would be left.
    ///
    /// With `drop_incomplete` those are the rows with any missing cell or target. Otherwise they
    /// are the rows without any observed cell, and only if the estimator `accepts` no missing
    /// cells.
    pub(super) fn drop_rows(
        &mut self,
        drop_incomplete: bool,
        accepts: Accepts,
        context: &Context,
    ) -> Result<bool> {
        let is_complete = || self.data().is_ok_and(|data| data.missing_cells() == 0);
        if (accepts.missing && !drop_incomplete) || is_complete() {
            return Ok(false);
        }
        let is_kept = |&i: &usize| {
            let is_observed = |frame: &Frame<'_>| frame.observed_in_row(i) == frame.shape().1;
            if drop_incomplete {
                is_observed(&self.values) && self.targets.as_ref().is_none_or(is_observed)
            } else {
                // The first cell nearly always decides, which saves counting the rest.
                !self.values.cell(i, 0).is_nan() || self.values.observed_in_row(i) > 0
            }
        };
        let (kept, dropped): (Vec<usize>, Vec<usize>) =
            (0..self.values.shape().0).partition(is_kept);
        if dropped.is_empty() {
            return Ok(false);
        }
        let cause = if drop_incomplete { "a missing cell" } else { "no values" };
        if kept.is_empty() {
            return Err(self.values.error(format!("every row has {cause}, so none is left")));
        }
        let mut named: Vec<String> =
            dropped.iter().take(MAX_ROWS_NAMED).map(|&i| self.values.describe_row(i)).collect();
        // A row with a frequency has been repeated.
        named.dedup();
        if dropped.len() > MAX_ROWS_NAMED {
            named.push("…".to_owned());
        }
        let count = counted(dropped.len(), "row");
        let text = format!("{count} with {cause} left out and not scored ({})", named.join(", "));
        self.values.warn(&text, context);
        self.values.require_room_for_copy()?;
        self.take_rows(&kept);
        Ok(true)
    }

    /// Keeps these `rows` of every table, in this order.
    fn take_rows(&mut self, rows: &[usize]) {
        let frames = [Some(&mut self.values), self.weights.as_mut(), self.targets.as_mut()];
        for frame in frames.into_iter().flatten() {
            frame.take_rows(rows);
        }
        if let Some(offsets) = &mut self.offsets {
            *offsets = rows.iter().map(|&i| offsets[i]).collect();
        }
        self.summary = None;
    }

    /// Applies the rescaling that the preparation records, and returns whether there was any.
    ///
    /// It subtracts 1 from values that are coded 1 and 2, and divides column j by its standard
    /// deviation sⱼ. Entry (i, j) of a covariance matrix is divided by sᵢsⱼ.
    pub(super) fn rescale(&mut self) -> bool {
        let Preparation { scales, coded_from_one, covariance, .. } = &self.preparation;
        if *coded_from_one {
            self.values.sheet.storage.dense_mut().iter_mut().for_each(|y| *y -= 1.0);
        }
        if let Some(scales) = scales {
            let row_scale = |i: usize| if *covariance { scales[i] } else { 1.0 };
            self.values.map_values(|i, j, y| y / (scales[j] * row_scale(i)));
        }
        let has_changed = *coded_from_one || scales.is_some();
        if has_changed {
            self.summary = None;
        }
        has_changed
    }
}
