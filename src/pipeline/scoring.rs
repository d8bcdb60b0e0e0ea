//! What a model says of rows: their scores, fitted values, labels and likelihood.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{
    Context, Data, Domain, Error, ErrorKind, Fitted, Input, Notice, Place, Result, Table,
    TableRows, Warning, checks, memory,
};

use super::prepared::Prepared;
use super::source::Source;
use crate::model_file::{Model, Preparation};

impl Model {
    /// Prepares new rows as the model's own were. Columns are matched by name, and any others are ignored.
    pub fn prepare<'a>(&self, rows: Source<'a>, context: &Context) -> Result<Prepared<'a>> {
        let fitted = &self.description.preparation;
        let rows = rows.prepare_like(fitted, &*self.estimator, self.accepts(), context)?;
        if fitted.covariance {
            context.notify(Notice::Warning(
                "the model was fitted to a covariance matrix and knows no means: the rows are taken as centred, and as standardised if that was a correlation matrix",
            ));
        }
        let of_model = self.fit.report().warnings.iter().filter(|warning| {
            matches!(warning.place(), Place::Whole | Place::Columns(Input::Values, _))
        });
        of_model.for_each(|warning| {
            context.notify(Notice::Warning(&format!("the model: {}", warning.describe(&rows))))
        });
        Ok(rows)
    }

    /// What to know before trusting the scores or the fitted values of `rows` that have missing cells.
    pub fn warnings_for(&self, rows: &Prepared<'_>, context: &Context) -> Result<Vec<String>> {
        let warnings = self.on(rows, |data| {
            // Gaps too many to be written out are never all filled.
            let may_fill = data.sparse().is_none() || rows.require_room_for_fitted().is_ok();
            let of_fills = if may_fill { self.far_fills(data, context)? } else { Vec::new() };
            Ok([self.fit.row_warnings(data)?, of_fills].concat())
        })?;
        Ok(warnings.iter().map(|warning| warning.describe(rows)).collect())
    }

    /// Of filling the gaps of the `data` that was fitted, unless the fit has itself warned of cells.
    #[cfg(feature = "cli")]
    pub(crate) fn fill_warnings(
        &self,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<Vec<Warning>> {
        let own = &self.fit.report().warnings;
        match own.iter().any(|warning| matches!(warning.place(), Place::Cells(..))) {
            true => Ok(Vec::new()),
            false => self.on(data, |rows| self.far_fills(rows, context)),
        }
    }

    /// The missing cells of `rows` that are fitted far outside their columns.
    fn far_fills(&self, rows: &Data<'_>, context: &Context) -> Result<Vec<Warning>> {
        // Counts have no top, and probabilities cannot leave their range.
        if rows.missing_cells() == 0 || self.accepts().domain != Domain::Real {
            return Ok(Vec::new());
        }
        let widest =
            rows.ranges().into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |all, own| {
                (all.0.min(own.0), all.1.max(own.1))
            });
        let (stored, unknown) =
            (&self.description.preparation.ranges, vec![widest; rows.columns()]);
        match self.fit.reconstruct(rows, context).map(Fitted::into_matrix) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Vec::new()),
            fitted => Ok(checks::far_fills(
                rows,
                fitted?.as_ref(),
                if stored.is_empty() { &unknown } else { stored },
            )
            .into_iter()
            .collect()),
        }
    }

    /// The further tables of the fit of `data`. After a rotation, those that it changes are there as `unrotated_…` too.
    pub fn tables(&self, data: &Prepared<'_>, context: &Context) -> Result<Vec<Table>> {
        let mut tables = self.on(data, |rows| self.fit.tables(rows, context))?;
        if let Some(rotated) = self.rotated() {
            let turned = self.on(data, |rows| rotated.tables(&*self.fit, rows, context))?;
            let changed = tables
                .iter_mut()
                .filter(|table| turned.iter().any(|turned| turned.name == table.name));
            changed.for_each(|table| table.name.insert_str(0, "unrotated_"));
            tables.extend(turned);
        }
        for table in tables.iter_mut().filter(|table| table.rows == TableRows::Observations) {
            table.values = data.by_file_row(std::mem::replace(&mut table.values, Mat::new()));
        }
        Ok(tables)
    }

    /// The m × k scores of `rows`, rotated if the loadings are. A row left out or not scored is NaN.
    pub fn scores(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        self.by_row(rows, self.rank(), |rows| {
            let scores = self.fit.scores(rows, context)?;
            self.rotated()
                .iter()
                .try_fold(scores, |scores, rotated| rotated.scores(scores.as_ref()))
        })
    }

    /// The m × d fitted values of all cells of `rows`, missing ones too, in their own units.
    pub fn fitted(&self, rows: &Prepared<'_>, context: &Context) -> Result<Mat<f64>> {
        rows.require_room_for_fitted()?;
        let fitted = self.by_row(rows, self.variables().len(), |rows| {
            self.fit.reconstruct(rows, context).map(Fitted::into_matrix)
        })?;
        Ok(Mat::from_fn(fitted.nrows(), fitted.ncols(), |i, j| {
            rows.preparation.restore(j, fitted[(i, j)])
        }))
    }

    /// The m × tasks labels that a supervised model predicts: means, or probabilities of class 1.
    pub fn predict(&self, rows: &Prepared<'_>, _context: &Context) -> Result<Mat<f64>> {
        self.by_row(rows, self.tasks().len(), |rows| self.fit.predict(rows))
    }

    /// The m × d expected values at m × k `scores`, in the data's own units. It undoes [`scores`](Self::scores)
    /// as far as that can be, and a row of NaN stays one.
    pub fn decode(&self, scores: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let (m, k) = Data::new(scores)?.shape();
        if k != self.rank() {
            let detail = format!("the model has rank {}, and these are {k} scores", self.rank());
            return Err(Error::new(ErrorKind::Data, detail));
        }
        let columns = self.variables().len();
        memory::require(24.0 * m as f64 * (k + columns) as f64, || {
            format!("a result of {m} rows × {columns} columns")
        })?;
        let is_blank: Vec<bool> = scores.row_iter().map(|row| row.has_nan()).collect();
        let known = Mat::from_fn(m, k, |i, a| if is_blank[i] { 0.0 } else { scores[(i, a)] });
        let unrotated = self.rotated().map(|rotated| rotated.unrotated_scores(known.as_ref()));
        let values = self.fit.decode(&Data::new(unrotated.unwrap_or(Ok(known))?.as_ref())?)?;
        Ok(Mat::from_fn(m, values.ncols(), |i, j| match is_blank[i] {
            true => f64::NAN,
            false => self.description.preparation.restore(j, values[(i, j)]),
        }))
    }

    /// The log-likelihood of `rows`, as a density in their units before any standardising.
    pub fn log_likelihood(&self, rows: &Prepared<'_>, context: &Context) -> Result<f64> {
        self.on(rows, |data| {
            let of_column = |(j, scale): (usize, &f64)| {
                (0..data.rows()).filter(|&i| !data.cell(i, j).is_nan()).count() as f64 * scale.ln()
            };
            let scales = self.description.preparation.scales.iter().flatten();
            let total = self.fit.log_likelihood(data, context)?
                - scales.enumerate().map(of_column).sum::<f64>();
            let lost = || Error::new(ErrorKind::Numerical, "the log-likelihood is not finite");
            total.is_finite().then_some(total).ok_or_else(lost)
        })
    }

    /// Runs `work` on `rows`, unless they are in other units or another order than the model's.
    pub(crate) fn on<T>(
        &self,
        rows: &Prepared<'_>,
        work: impl FnOnce(&Data<'_>) -> Result<T>,
    ) -> Result<T> {
        let own = &self.description.preparation;
        if (Preparation { covariance: own.covariance, ..rows.preparation.clone() }) != *own {
            return Err(Error::new(
                ErrorKind::Data,
                "these rows were not prepared as the model's were; use `Model::prepare`",
            ));
        }
        rows.with(work)
    }

    fn by_row(
        &self,
        rows: &Prepared<'_>,
        width: usize,
        answer: impl FnOnce(&Data<'_>) -> Result<Mat<f64>>,
    ) -> Result<Mat<f64>> {
        // The answer is held as it is found, in the order of the file's rows, and by the caller.
        let count = rows.values.shape().0;
        memory::require(24.0 * count as f64 * width as f64, || {
            format!("a result of {count} rows × {width} columns")
        })?;
        let mut values = self.on(rows, answer)?;
        if values.ncols() != width {
            return Err(Error::new(
                ErrorKind::Saved,
                "the model is damaged: its parts do not fit together",
            ));
        }
        values
            .row_iter_mut()
            .filter(|row| !row.is_all_finite())
            .for_each(|mut row| row.fill(f64::NAN));
        Ok(rows.by_file_row(values))
    }
}
