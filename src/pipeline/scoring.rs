//! What a model computes from rows: their scores, fitted values, predicted labels and likelihood.
//!
//! There are m rows and d variables, and the model has rank k.

use latentkit_estimators::faer::{Mat, MatMut, MatRef};
use latentkit_estimators::words::counted;
use latentkit_estimators::{
    Context, Data, Domain, Error, ErrorKind, Fitted, Input, Notice, Place, Result, Table,
    TableRows, Warning, checks, linalg, memory,
};

use super::prepared::{BYTES_PER_ROW_RESULT, Prepared};
use super::source::Source;
use crate::model_file::{Model, Preparation};

/// Scores are decoded in blocks of about this many cells, which stay in the cache, and of at least this many rows.
const DECODED_CELLS: usize = 1 << 14;
const MIN_DECODED_ROWS: usize = 32;

/// What [`Model::evaluate`] computes for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// The [scores](Model::scores).
    Scores,
    /// The [fitted values](Model::fitted) of all cells.
    Fitted,
    /// The [predicted labels](Model::predict) of a supervised model.
    Predictions,
}

impl Model {
    /// Prepares new rows as the fitted ones were. Columns are matched by name, and any others are ignored.
    pub fn prepare<'a>(&self, rows: Source<'a>, context: &Context) -> Result<Prepared<'a>> {
        let rows = rows.prepare_for_model(self, context)?;
        if self.description.preparation.covariance {
            context.notify(Notice::Warning(
                "the model was fitted to a covariance matrix and has no column means: the rows are assumed to be centred, and also standardised if that was a correlation matrix",
            ));
        }
        Ok(rows)
    }

    /// Sends `context` the stored warnings about the whole fit or about its columns, since they
    /// apply to new `rows` too. Those about particular fitted rows or cells are left out.
    pub fn repeat_fit_warnings(&self, rows: &Prepared<'_>, context: &Context) {
        for warning in &self.fit.report().warnings {
            if matches!(warning.place(), Place::Whole | Place::Columns(Input::Values, _)) {
                context.notify(Notice::Warning(&format!("the model: {}", warning.describe(rows))));
            }
        }
    }

    /// Computes a `quantity` for each of the `rows`, and warns through `context` of results that are doubtful or NaN.
    pub fn evaluate(
        &self,
        quantity: Quantity,
        rows: &Prepared<'_>,
        context: &Context,
    ) -> Result<Mat<f64>> {
        let values = match quantity {
            Quantity::Scores => self.scores(rows, context)?,
            Quantity::Fitted => self.fitted(rows, context)?,
            Quantity::Predictions => self.predict(rows)?,
        };
        for warning in self.warnings_for(rows, context)? {
            context.notify(Notice::Warning(&warning));
        }
        if values.has_nan() {
            let frame = &rows.values;
            let is_unscored = |&i: &usize| values.row(frame.file_row(i)).has_nan();
            let unscored: Vec<usize> = (0..frame.shape().0).filter(is_unscored).collect();
            if let Some(&first) = unscored.first() {
                context.notify(Notice::Warning(&format!(
                    "{} could not be scored and left blank, starting with {}",
                    counted(unscored.len(), "row"),
                    frame.describe_row(first)
                )));
            }
        }
        Ok(values)
    }

    /// The names of the columns that [`evaluate`](Self::evaluate) gives for `quantity`.
    pub fn headings(&self, quantity: Quantity) -> Vec<String> {
        match quantity {
            Quantity::Scores => Table::components(self.rank()),
            Quantity::Fitted => self.variables().to_vec(),
            Quantity::Predictions => self.tasks().to_vec(),
        }
    }

    /// The reasons to doubt the scores or the fitted values of `rows`, such as unseen levels or extreme imputations.
    pub fn warnings_for(&self, rows: &Prepared<'_>, context: &Context) -> Result<Vec<String>> {
        let warnings = self.with_rows(rows, |data| {
            let mut warnings = self.fit.row_warnings(data)?;
            // Missing cells that are too many to hold in memory are never all imputed.
            if data.sparse().is_none() || rows.require_room_for_fitted().is_ok() {
                warnings.extend(self.extreme_imputations(data, context)?);
            }
            Ok(warnings)
        })?;
        Ok(warnings.iter().map(|warning| warning.describe(rows)).collect())
    }

    /// Returns the warning of [`extreme_imputations`](Self::extreme_imputations) for the `data`
    /// that was fitted, or `None` if the fit already has a warning about particular cells.
    #[cfg(feature = "cli")]
    pub(crate) fn imputation_warning(
        &self,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<Option<Warning>> {
        let warnings = &self.fit.report().warnings;
        if warnings.iter().any(|warning| matches!(warning.place(), Place::Cells(..))) {
            return Ok(None);
        }
        self.with_rows(data, |rows| self.extreme_imputations(rows, context))
    }

    /// Returns a warning if missing cells of `rows` have fitted values far outside the range of
    /// their columns. Only models of real values are checked.
    fn extreme_imputations(&self, rows: &Data<'_>, context: &Context) -> Result<Option<Warning>> {
        // Counts have no upper bound, and probabilities cannot leave their range.
        if rows.missing_cells() == 0 || self.accepts.domain != Domain::Real {
            return Ok(None);
        }
        let fitted = match self.fit.reconstruct(rows, context).map(Fitted::into_matrix) {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(None),
            fitted => fitted?,
        };
        let mut ranges = self.description.preparation.ranges.clone();
        if ranges.is_empty() {
            // A model of format 1 stores no ranges, so each column gets that of all the new values.
            ranges = vec![overall_range(rows.ranges()); rows.columns()];
        }
        Ok(checks::check_imputed_cells(rows, fitted.as_ref(), &ranges))
    }

    /// Computes the estimator's tables for the `data` that was fitted, such as its standard errors.
    ///
    /// A table that a rotation changes is there twice, once with `unrotated_` before its name.
    pub fn tables(&self, data: &Prepared<'_>, context: &Context) -> Result<Vec<Table>> {
        let mut tables = self.with_rows(data, |rows| self.fit.tables(rows, context))?;
        if let Some(rotated) = self.rotated() {
            let rotated = self.with_rows(data, |rows| rotated.tables(&*self.fit, rows, context))?;
            for table in &mut tables {
                if rotated.iter().any(|other| other.name == table.name) {
                    table.name.insert_str(0, "unrotated_");
                }
            }
            tables.extend(rotated);
        }
        tables.extend(self.compute_error_bars(data, context)?.tables());
        for table in tables.iter_mut().filter(|table| table.rows == TableRows::Observations) {
            table.values = data.in_file_order(std::mem::replace(&mut table.values, Mat::new()));
        }
        Ok(tables)
    }

    /// The m × k scores of `rows`, rotated if the loadings are. A row that was left out or cannot be scored is NaN.
    pub fn scores(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        self.compute_by_row(rows, self.rank(), |rows| {
            let scores = self.fit.scores(rows, context)?;
            match self.rotated() {
                Some(rotated) => rotated.scores(scores.as_ref()),
                None => Ok(scores),
            }
        })
    }

    /// The m × d fitted values of all cells of `rows`, missing ones too, in the data's own units.
    pub fn fitted(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        rows.require_room_for_fitted()?;
        let d = self.variables().len();
        let fitted = self.compute_by_row(rows, d, |rows| {
            self.fit.reconstruct(rows, context).map(Fitted::into_matrix)
        })?;
        Ok(Mat::from_fn(fitted.nrows(), d, |i, j| rows.preparation.restore(j, fitted[(i, j)])))
    }

    /// The predictions of a supervised model, with a column for each of its [`tasks`](Self::tasks):
    /// means, or probabilities of class 1.
    pub fn predict(&self, rows: &Prepared<'_>) -> Result<Mat<f64>> {
        self.compute_by_row(rows, self.tasks().len(), |rows| self.fit.predict(rows))
    }

    /// The m × d expected values at m × k `scores`, in the data's own units. A row with a NaN gives a row of NaN.
    pub fn decode(&self, scores: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let m = scores.nrows();
        let d = self.variables().len();
        memory::require(8.0 * m as f64 * d as f64, || {
            format!("a result of {m} rows × {d} columns")
        })?;
        let mut values = Mat::zeros(m, d);
        self.decode_into(scores, values.as_mut())?;
        Ok(values)
    }

    /// Writes the result of [`decode`](Self::decode) to `into`, which must be m × d. It goes a block
    /// of rows at a time, so that the result is written to memory only once.
    #[doc(hidden)]
    pub fn decode_into(&self, scores: MatRef<'_, f64>, mut into: MatMut<'_, f64>) -> Result<()> {
        let checked = Data::new(scores)?;
        let (m, k) = checked.shape();
        if k != self.rank() {
            let problem = format!("the model has rank {}, and these are {k} scores", self.rank());
            return Err(Error::new(ErrorKind::Data, problem));
        }
        let preparation = &self.description.preparation;
        let is_rescaled = preparation.scales.is_some() || preparation.coded_from_one;
        let height = (DECODED_CELLS / into.ncols().max(1)).max(MIN_DECODED_ROWS);
        for first in (0..m).step_by(height) {
            let mut latents = scores.subrows(first, height.min(m - first)).to_owned();
            let mut blank_rows = Vec::new();
            if checked.missing_cells() > 0 {
                blank_rows.extend((0..latents.nrows()).filter(|&i| latents.row(i).has_nan()));
                blank_rows.iter().for_each(|&i| latents.row_mut(i).fill(0.0));
            }
            if let Some(rotated) = self.rotated() {
                latents = rotated.unrotated_scores(latents.as_ref())?;
            }
            let mut values = self.fit.decode(&Data::new(latents.as_ref())?)?;
            require_width(&values, into.ncols())?;
            for j in (0..values.ncols()).filter(|_| is_rescaled) {
                values.col_as_slice_mut(j).iter_mut().for_each(|y| *y = preparation.restore(j, *y));
            }
            blank_rows.iter().for_each(|&i| values.row_mut(i).fill(f64::NAN));
            linalg::copy(into.as_mut().subrows_mut(first, values.nrows()), values.as_ref());
        }
        Ok(())
    }

    /// The total log-likelihood of `rows`, as a density in their units before any standardising.
    ///
    /// For standardised data it subtracts the log-Jacobian Σⱼ nⱼ log sⱼ, where column j has nⱼ
    /// observed cells and was divided by sⱼ. A result that is not finite is an error.
    pub fn log_likelihood(&self, rows: &Prepared<'_>, context: &Context) -> Result<f64> {
        self.with_rows(rows, |data| {
            let mut log_jacobian = 0.0;
            if let Some(scales) = &self.description.preparation.scales {
                for (j, scale) in scales.iter().enumerate() {
                    let observed = (0..data.rows()).filter(|&i| !data.cell(i, j).is_nan()).count();
                    log_jacobian += observed as f64 * scale.ln();
                }
            }
            let total = self.fit.log_likelihood(data, context)? - log_jacobian;
            if !total.is_finite() {
                return Err(Error::new(ErrorKind::Numerical, "the log-likelihood is not finite"));
            }
            Ok(total)
        })
    }

    /// Runs `work` on the data of `rows`, after checking that they were prepared as the model's were.
    pub(super) fn with_rows<T>(
        &self,
        rows: &Prepared<'_>,
        work: impl FnOnce(&Data<'_>) -> Result<T>,
    ) -> Result<T> {
        let own = &self.description.preparation;
        // A model of a covariance matrix scores ordinary rows.
        let is_alike = rows.preparation == *own
            || Preparation { covariance: own.covariance, ..rows.preparation.clone() } == *own;
        if !is_alike {
            let problem = "these rows were not prepared as the model's were; use `Model::prepare`";
            return Err(Error::new(ErrorKind::Data, problem));
        }
        rows.with_data(work)
    }

    /// Runs `compute`, which gives `width` numbers for each of the `rows`, and puts its result in the order of the file.
    ///
    /// A row with any number that is not finite becomes NaN throughout.
    fn compute_by_row(
        &self,
        rows: &Prepared<'_>,
        width: usize,
        compute: impl FnOnce(&Data<'_>) -> Result<Mat<f64>>,
    ) -> Result<Mat<f64>> {
        let count = rows.values.shape().0;
        memory::require(BYTES_PER_ROW_RESULT * count as f64 * width as f64, || {
            format!("a result of {count} rows × {width} columns")
        })?;
        let mut values = self.with_rows(rows, compute)?;
        require_width(&values, width)?;
        if !values.is_all_finite() {
            for mut row in values.row_iter_mut().filter(|row| !row.is_all_finite()) {
                row.fill(f64::NAN);
            }
        }
        Ok(rows.in_file_order(values))
    }
}

/// Refuses `values` that a fit gave with another number of columns than the `width` that its model states.
fn require_width(values: &Mat<f64>, width: usize) -> Result<()> {
    if values.ncols() == width {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Saved, "the model is damaged: its parts do not fit together"))
}

/// The least interval that contains all `ranges`.
pub(super) fn overall_range(ranges: impl IntoIterator<Item = (f64, f64)>) -> (f64, f64) {
    let empty = (f64::INFINITY, f64::NEG_INFINITY);
    ranges.into_iter().fold(empty, |(low, high), range| (low.min(range.0), high.max(range.1)))
}
