//! The fit of a fold or a resample, without the columns that it has too few observations of.
//!
//! A rare species is absent from some folds, and a film with one rating from many resamples. Such a column
//! would make the fit fail, or diverge and dominate the loss. Left out, it only has no estimate there.

use faer::{Mat, MatRef};

use super::row_subset::RowSubset;
use crate::core::{
    Context, Data, Domain, Error, ErrorKind, Estimator, Fit, Fitted, Input, Place, Report, Result,
};

/// A fit of some columns, which accepts rows with all of them. Its fitted values are NaN in the others.
pub(super) struct ColumnSubsetFit {
    pub fit: Box<dyn Fit>,
    /// The columns that were fitted, in ascending order.
    pub columns: Vec<usize>,
    /// Whether each column may have a different likelihood.
    has_mixed_losses: bool,
}

/// The fit is attempted this many times, each time without the columns that the last refusal named.
const MAX_ATTEMPTS: usize = 4;

impl ColumnSubsetFit {
    /// Calls `fit` on the columns of the n `rows` that can be estimated at `rank`. Those have more
    /// than min(`rank`, n/4) observed cells, and are not constant unless all columns share one
    /// real-valued loss. If fewer than `rank` qualify, all are tried.
    ///
    /// If the fit refuses the data of some columns, it is repeated without them, for at most
    /// [`MAX_ATTEMPTS`] attempts. If every attempt fails, the error is the first one, since later
    /// ones may only be its consequences.
    pub fn new(
        rows: &RowSubset,
        estimator: &dyn Estimator,
        rank: usize,
        fit: impl Fn(&dyn Estimator, &RowSubset) -> Result<Box<dyn Fit>>,
    ) -> Result<Self> {
        let data = rows.data()?;
        let (n, d) = data.shape();
        let is_real = estimator.accepts().domain == Domain::Real;
        let has_mixed_losses = is_real && estimator.roles().by_column.is_some();
        let accepts_constants = is_real && !has_mixed_losses;
        let is_estimable = |&j: &usize| {
            let column = data.summaries()[j];
            column.observed > rank.min(n / 4) && (accepts_constants || !column.is_constant())
        };
        let mut columns: Vec<usize> = (0..d).filter(is_estimable).collect();
        if columns.len() < rank {
            // Let the estimator give its own reason for refusing these rows.
            columns = (0..d).collect();
        }
        let mut first_error = None;
        for _ in 0..MAX_ATTEMPTS {
            let result = if columns.len() == d {
                fit(estimator, rows)
            } else {
                let restricted = estimator.for_column_subset(&columns, d)?;
                fit(restricted.as_deref().unwrap_or(estimator), &rows.select_columns(&columns))
            };
            let error = match result {
                Ok(fit) => return Ok(Self { fit, columns, has_mixed_losses }),
                Err(error) => error,
            };
            let refused: Vec<usize> = match (error.kind(), error.place()) {
                (ErrorKind::Data, Place::Columns(Input::Values, named)) => {
                    named.iter().filter_map(|&position| columns.get(position).copied()).collect()
                }
                (ErrorKind::Cancelled, _) => return Err(error),
                _ => return Err(first_error.unwrap_or(error)),
            };
            columns.retain(|j| !refused.contains(j));
            first_error.get_or_insert(error.at(Place::columns(refused)));
        }
        Err(first_error.unwrap_or_else(|| Error::data("no column can be fitted")))
    }

    /// Calls `action` on the fitted columns of `rows`, which are copied only if some were left out.
    fn on_fitted_columns<T>(
        &self,
        rows: &Data<'_>,
        action: impl FnOnce(&Data<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.columns.len() == rows.columns() {
            return action(rows);
        }
        let all_rows: Vec<usize> = (0..rows.rows()).collect();
        action(&RowSubset::new(rows, &all_rows).select_columns(&self.columns).data()?)
    }

    /// Expands `loadings` of the fitted columns to a row for each of `d` columns, with NaN in the others.
    pub fn expand_loadings(&self, loadings: MatRef<'_, f64>, d: usize) -> Mat<f64> {
        let mut expanded = Mat::full(d, loadings.ncols(), f64::NAN);
        for (&j, row) in self.columns.iter().zip(loadings.row_iter()) {
            expanded.row_mut(j).copy_from(row);
        }
        expanded
    }
}

impl Fit for ColumnSubsetFit {
    fn report(&self) -> &Report {
        self.fit.report()
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.scores(rows, &Context::default())
    }

    fn scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        self.on_fitted_columns(rows, |rows| self.fit.scores(rows, context))
    }

    fn reconstruct(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        let fitted = self.on_fitted_columns(rows, |rows| self.fit.reconstruct(rows, context))?;
        let d = rows.columns();
        Ok(if self.columns.len() == d { fitted } else { fitted.scatter_columns(&self.columns, d) })
    }

    /// The inner fit's loss for a cell of `column`. A column that was left out uses the loss
    /// function that all columns share, or has the loss 0 if their loss functions may differ.
    fn cell_loss(&self, column: usize, observed: f64, fitted: f64) -> f64 {
        // This is called for every cell, and usually no column was left out.
        if self.columns.get(column) == Some(&column) {
            return self.fit.cell_loss(column, observed, fitted);
        }
        match self.columns.binary_search(&column) {
            Ok(position) => self.fit.cell_loss(position, observed, fitted),
            Err(_) if self.has_mixed_losses => 0.0,
            Err(_) => self.fit.cell_loss(0, observed, fitted),
        }
    }
}
