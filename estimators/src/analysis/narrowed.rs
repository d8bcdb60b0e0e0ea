//! Fits of a fold or a resample, without the columns that it has too little of.
//!
//! A rare species is absent from some folds, and a film with one rating from many resamples. Such a column would
//! end the fit, or run off and dominate the loss; left out, it only has no answer there.

use faer::{Mat, MatRef};

use super::rows::RowSubset;
use crate::core::{
    Context, Data, Domain, Error, ErrorKind, Estimator, Fit, Fitted, Input, Place, Report, Result,
};

/// A fit of some columns, which answers for all of them: with NaN for those left out.
pub(super) struct Narrowed {
    fit: Box<dyn Fit>,
    kept: Vec<usize>,
    is_by_column: bool,
}

/// A refusal that names columns is answered by leaving them out, this many times.
const ATTEMPTS: usize = 4;

impl Narrowed {
    /// The result of `fit` on the columns of `rows` that can take part at `rank`.
    pub fn of(
        rows: &RowSubset,
        (estimator, rank): (&dyn Estimator, usize),
        fit: impl Fn(&dyn Estimator, &RowSubset) -> Result<Box<dyn Fit>>,
    ) -> Result<Self> {
        let data = rows.data()?;
        let ((n, d), domain) = (data.shape(), estimator.accepts().domain);
        let is_by_column = domain == Domain::Real && estimator.roles().by_column.is_some();
        let takes_constants = domain == Domain::Real && !is_by_column;
        let takes_part = |&j: &usize| {
            let column = data.summaries()[j];
            column.observed > rank.min(n / 4) && (takes_constants || !column.is_constant())
        };
        let (mut kept, mut first_refusal): (Vec<usize>, _) =
            ((0..d).filter(takes_part).collect(), None);
        if kept.len() < rank {
            kept = (0..d).collect();
        }
        for _ in 0..ATTEMPTS {
            let outcome = match kept.len() == d {
                true => fit(estimator, rows),
                false => fit(
                    estimator.for_column_subset(&kept, d)?.as_deref().unwrap_or(estimator),
                    &rows.of_columns(&kept),
                ),
            };
            let error = match outcome {
                Ok(fit) => return Ok(Self { fit, kept, is_by_column }),
                Err(error) => error,
            };
            let (Place::Columns(Input::Values, named), ErrorKind::Data) =
                (error.place(), error.kind())
            else {
                return Err(first_refusal
                    .filter(|_| error.kind() != ErrorKind::Cancelled)
                    .unwrap_or(error));
            };
            let named: Vec<usize> = named.iter().filter_map(|&at| kept.get(at).copied()).collect();
            kept.retain(|j| !named.contains(j));
            first_refusal.get_or_insert(error.at(Place::columns(named)));
        }
        Err(first_refusal.unwrap_or_else(|| Error::data("no column can be fitted")))
    }

    /// The fit of the kept columns, and which those are.
    pub fn parts(&self) -> (&dyn Fit, &[usize]) {
        (&*self.fit, &self.kept)
    }

    fn on_kept<T>(&self, rows: &Data<'_>, work: impl FnOnce(&Data<'_>) -> Result<T>) -> Result<T> {
        match self.kept.len() == rows.columns() {
            true => work(rows),
            false => work(
                &RowSubset::of(rows, &(0..rows.rows()).collect::<Vec<_>>())
                    .of_columns(&self.kept)
                    .data()?,
            ),
        }
    }
}

/// `matrix`, whose rows are the `kept` of `count`, with NaN in the others.
pub(super) fn widened(matrix: MatRef<'_, f64>, kept: &[usize], count: usize) -> Mat<f64> {
    let mut all = Mat::full(count, matrix.ncols(), f64::NAN);
    kept.iter().zip(matrix.row_iter()).for_each(|(&j, row)| all.row_mut(j).copy_from(row));
    all
}

impl Fit for Narrowed {
    fn report(&self) -> &Report {
        self.fit.report()
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.scores(rows, &Context::default())
    }

    fn scores(&self, rows: &Data<'_>, context: &Context) -> Result<Mat<f64>> {
        self.on_kept(rows, |rows| self.fit.scores(rows, context))
    }

    fn reconstruct(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        let fitted = self.on_kept(rows, |rows| self.fit.reconstruct(rows, context))?;
        Ok(if self.kept.len() == rows.columns() {
            fitted
        } else {
            fitted.scatter_columns(&self.kept, rows.columns())
        })
    }

    /// Among columns that differ in their losses, one that was left out has none.
    fn cell_loss(&self, column: usize, observed: f64, fitted: f64) -> f64 {
        match self.kept.binary_search(&column) {
            Ok(place) => self.fit.cell_loss(place, observed, fitted),
            Err(_) if self.is_by_column => 0.0,
            Err(_) => self.fit.cell_loss(0, observed, fitted),
        }
    }
}
