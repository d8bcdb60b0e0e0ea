//! The data of a fit, checked and with its rows chosen.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use latentkit_estimators::checks::Suspicion;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{
    Accepts, CachedSummary, Context, Data, Domain, Error, Estimator, Fit, Result, Size, Tally,
    Warning, checks, memory,
};

use super::frame::Frame;
use crate::model_file::Preparation;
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
    /// Of the values as they stand.
    pub(super) survey: Option<CachedSummary>,
    /// The seconds and the work of that survey, which count as the fit's.
    pub(super) spent: (f64, Arc<Tally>),
}

/// The most cells of a sparse table whose fitted values are all written: a gigabyte of text.
const MOST_FITTED: f64 = 5e7;

/// What one number of a column's results takes: in the fit's tables, and in the saved model as text and as JSON.
const RESULT_BYTES_OF_COLUMN: f64 = 150.0;

impl<'a> Prepared<'a> {
    pub(crate) fn frames(&self) -> impl Iterator<Item = &Frame<'a>> {
        [&self.values].into_iter().chain(&self.weights).chain(&self.targets)
    }

    /// The rows that are kept, recoded and standardised.
    pub fn data(&self) -> Result<Data<'_>> {
        let data = match (self.preparation.covariance, &self.survey) {
            (true, _) => Data::from_covariance(self.values.matrix())?,
            (_, Some(survey)) => Data::with_cached_summary(self.values.matrix(), survey.clone())?,
            (_, None) => self.values.data()?,
        };
        self.accompany(data)
    }

    /// Checks dense values once for all later uses, in the same pass as their covariance if that `is_wanted`.
    pub(super) fn take_survey(&mut self, is_wanted: bool, context: &Context) {
        if self.survey.is_some() || self.preparation.covariance || self.values.sparse().is_some() {
            return;
        }
        let (started, tally, values) =
            (Instant::now(), Arc::<Tally>::default(), self.values.matrix());
        let data = match is_wanted {
            true => Data::for_covariance(values, &context.clone().with_tally(tally.clone())),
            false => Data::new(values),
        };
        // What is wrong enough to be refused is left for the fit to refuse.
        self.survey = data.ok().map(|data| data.cached_summary());
        self.spent = (started.elapsed().as_secs_f64(), tally);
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
        size.stored_entries = self.values.sparse().map(|table| table.stored_values().len());
        (size.rows, size.columns, size.rank) = (n, d, rank);
        size.missing = self.has_gaps;
        size.threads = if fits > 1 { 1 } else { Context::default().threads() };
        let k = rank.min(d) as f64;
        let results = RESULT_BYTES_OF_COLUMN * d as f64 * (k + 2.0) + 24.0 * n as f64 * (k + 1.0);
        let bytes =
            fits as f64 * estimator.memory(size) + copies as f64 * self.values.bytes() + results;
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

    /// Warns of what is suspect in the values as they were read, or refuses them, and returns the columns' ranges.
    ///
    /// Rows that are to be fitted say whether the fit `is_scale_free`, and have their layout checked too.
    /// New rows are compared with the fitted ones instead.
    pub(super) fn check(
        &mut self,
        domain: Domain,
        is_scale_free: Option<bool>,
        context: &Context,
    ) -> Result<Vec<(f64, f64)>> {
        // Standardising and recoding follow, and work on a copy of borrowed cells.
        let may_change = is_scale_free == Some(true)
            || self.preparation.scales.is_some()
            || domain == Domain::Binary;
        self.values.require_room_to_prepare(may_change)?;
        let Ok(data) = self.data() else { return Ok(Vec::new()) };
        let mut suspicions = Vec::new();
        // Prepared counts heap at the smallest ones by their nature.
        let is_raw = self.preparation.counts.is_none();
        if is_raw {
            let offset = self.preparation.offset.as_ref().map_or("", |offset| &offset.0);
            suspicions.extend(checks::of_data(&data, domain, offset));
        }
        match is_scale_free {
            Some(_) if self.is_expanded => {}
            Some(free) => {
                suspicions.extend(checks::of_layout(&data, self.variables(), domain, free))
            }
            None => {
                let recoded = checks::new_levels(&data, &self.preparation.categories);
                suspicions.extend(recoded.map(Suspicion::Possible));
            }
        }
        if self.preparation.as_is {
            suspicions.retain(|suspicion| matches!(suspicion, Suspicion::Possible(_)));
        }
        let describe = |suspicion: Suspicion| match suspicion.into_result() {
            Ok(warning) => Ok(warning.describe(self)),
            Err(error) => Err(error.labelled(self)),
        };
        let warnings: Vec<String> = suspicions.into_iter().map(describe).collect::<Result<_>>()?;

        let ranges = latentkit_estimators::coarse_ranges(&data);
        let has_gaps = data.missing_cells() > 0;
        if is_scale_free.is_some() && is_raw {
            self.preparation.categories = checks::categories(&data);
        }
        self.has_gaps = has_gaps;
        warnings.iter().for_each(|text| self.values.caution(text, context));
        Ok(ranges)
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
        self.survey = None;
        self.offsets = self.offsets.take().map(|all| rows.iter().map(|&i| all[i]).collect());
    }

    /// How many rows of the file take no part.
    pub(crate) fn rows_left_out(&self) -> usize {
        if self.values.order.is_none() {
            return 0;
        }
        let kept = (0..self.values.sheet.rows)
            .filter(|&i| i == 0 || self.values.origin(i) != self.values.origin(i - 1));
        self.values.all_rows - kept.count()
    }

    /// `text` with each table's file name in place of its absolute path, for a report that may be shared.
    pub(crate) fn without_folders(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for frame in self.frames() {
            let path = Path::new(&frame.name);
            if let Some(file) = path.file_name().filter(|_| path.is_absolute()) {
                text = text.replace(&frame.name, &file.to_string_lossy());
            }
        }
        text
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
        let is_complete = || self.data().is_ok_and(|data| data.missing_cells() == 0);
        if (accepts.missing && !incomplete) || is_complete() {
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
        self.values.require_room_for_copy()?;
        self.take_rows(&kept);
        Ok(())
    }

    /// Applies the coding and the scales of the preparation.
    pub(super) fn recode(&mut self) {
        let Preparation { scales, coded_from_one, covariance, .. } = &self.preparation;
        if *coded_from_one || scales.is_some() {
            self.survey = None;
        }
        if *coded_from_one {
            self.values.sheet.storage.dense_mut().iter_mut().for_each(|y| *y -= 1.0);
        }
        let Some(scales) = scales else { return };
        self.values
            .map_values(|i, j, y| y / (scales[j] * if *covariance { scales[i] } else { 1.0 }));
    }
}
