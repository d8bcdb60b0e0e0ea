//! The loss of an estimator on cells that it has not seen.
//!
//! The rows are split into folds, and each fold is scored by a fit to the others. Within a scored row,
//! a tenth of the columns at a time are masked and predicted from the rest. So every cell is predicted
//! once, and has no part in either the loadings or the score that predict it.
//!
//! The baseline is the model without factors, which predicts a constant or a constant rate for each
//! column.

use rand::seq::SliceRandom;

use super::baseline::{Baseline, exposures};
use super::column_subset::ColumnSubsetFit;
use super::row_subset::{RowSubset, with_original_rows, worker_context};
use crate::core::{Context, Data, Domain, Error, ErrorKind, Estimator, Fit, Result};
use crate::second_moment::FactorModel;
use crate::subspace::SubspaceFit;

/// The columns are masked in this many groups, or one at a time if there are fewer.
const COLUMN_GROUPS: usize = 10;

const MIN_ROWS: usize = 4;

/// The random stream that assigns rows and columns. Estimators use the streams from 0 for their starts.
const STREAM: u64 = 3 << 40;

/// A random split of the rows into folds, and of the columns into groups.
pub(super) struct Folds<'a> {
    data: &'a Data<'a>,
    /// The rows of each fold, in ascending order.
    folds: Vec<Vec<usize>>,
    /// The group in which each column is masked.
    column_groups: Vec<usize>,
    /// Whether the offsets are the rows' log totals, which would leak their masked cells.
    offsets_are_totals: bool,
    context: &'a Context,
}

/// One held-out row's weighted losses, summed over its observed cells.
#[derive(Clone, Copy, Default)]
pub(super) struct RowLoss {
    pub fit: f64,
    /// The loss of the model without factors.
    pub baseline: f64,
    /// The total weight of the cells.
    pub weight: f64,
}

/// The result of cross-validating one estimator at one rank.
pub(super) struct HeldOutLosses {
    /// The rows come fold by fold.
    pub rows: Vec<RowLoss>,
    /// The number of folds whose fit did not converge.
    pub unconverged: usize,
    /// The errors of the folds whose fit failed, and which the baseline predicts instead.
    pub failures: Vec<Error>,
}

impl HeldOutLosses {
    /// The losses of the model without factors, on the same folds.
    pub fn at_rank_zero(&self) -> Self {
        let rows = self.rows.iter().map(|&row| RowLoss { fit: row.baseline, ..row }).collect();
        Self { rows, unconverged: 0, failures: Vec::new() }
    }
}

/// The two models that are trained on the rows outside a fold.
struct FoldModels {
    fit: Result<ColumnSubsetFit>,
    baseline: Baseline,
}

impl<'a> Folds<'a> {
    /// Splits the rows of `data` at random into `count` folds, and its columns into
    /// [`COLUMN_GROUPS`] groups. If `offsets_are_totals`, the offsets are the rows' log totals, and
    /// a held-out row's offset is estimated again from its unmasked cells.
    pub fn new(
        data: &'a Data<'a>,
        count: usize,
        offsets_are_totals: bool,
        context: &'a Context,
    ) -> Result<Self> {
        let (n, d) = data.shape();
        if data.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no cells to hold out"));
        }
        let min_rows = count.max(MIN_ROWS);
        if n < min_rows || d < 2 {
            return Err(Error::data(format!(
                "{count} folds need at least {min_rows} rows and 2 columns, and the data is {n} by {d}"
            )));
        }
        let mut rng = context.rng(STREAM);
        let mut random_groups = |length: usize, groups: usize| {
            let mut labels: Vec<usize> = (0..length).map(|index| index % groups).collect();
            labels.shuffle(&mut rng);
            labels
        };
        let row_folds = random_groups(n, count);
        let column_groups = random_groups(d, COLUMN_GROUPS);
        let folds =
            (0..count).map(|fold| (0..n).filter(|&i| row_folds[i] == fold).collect()).collect();
        Ok(Self { data, folds, column_groups, offsets_are_totals, context })
    }

    /// The fraction of the rows that each fit sees.
    pub fn training_fraction(&self) -> f64 {
        1.0 - 1.0 / self.folds.len() as f64
    }

    /// The highest rank that the unmasked columns and the training rows can both support.
    pub fn max_rank(&self) -> usize {
        let (n, d) = self.data.shape();
        (d - d.div_ceil(COLUMN_GROUPS)).min(n - self.folds[0].len() - 1)
    }

    /// Cross-validates `estimator` at `rank`. A fold whose fit fails is predicted by the baseline.
    /// The result is an error if no fold can be fitted, if scoring a fold fails, or on
    /// cancellation.
    pub fn losses(&self, estimator: &dyn Estimator, rank: usize) -> Result<HeldOutLosses> {
        let models = self.context.map(&self.folds, |fold| self.train(estimator, rank, fold));
        let models = models.into_iter().collect::<Result<Vec<FoldModels>>>()?;
        let failures: Vec<Error> =
            models.iter().filter_map(|models| models.fit.as_ref().err().cloned()).collect();
        if let Some(error) = failures.iter().find(|error| error.kind() == ErrorKind::Cancelled) {
            return Err(error.clone());
        }
        let fits = || models.iter().filter_map(|models| models.fit.as_ref().ok());
        let Some(any_fit) = fits().next() else { return Err(failures[0].clone()) };
        let scored = self.context.map(self.folds.iter().zip(&models), |(fold, models)| {
            self.score(fold, models, any_fit).map_err(|error| with_original_rows(error, fold))
        });
        Ok(HeldOutLosses {
            rows: scored.into_iter().collect::<Result<Vec<_>>>()?.concat(),
            unconverged: fits().filter(|fit| !fit.report().stop.is_ok()).count(),
            failures,
        })
    }

    /// Fits the estimator and the baseline to the rows outside `fold`.
    fn train(&self, estimator: &dyn Estimator, rank: usize, fold: &[usize]) -> Result<FoldModels> {
        let others: Vec<usize> =
            (0..self.data.rows()).filter(|i| fold.binary_search(i).is_err()).collect();
        let rows = RowSubset::new(self.data, &others);
        let training = rows.data()?;
        let fit = ColumnSubsetFit::new(&rows, estimator, rank, |estimator, rows| {
            let data = rows.data()?;
            let fit = estimator.fit_with(&data, rank, &worker_context(self.context))?;
            into_predictor(fit, estimator, &data)
        });
        let mut baseline = Baseline::fit(estimator, &training);
        // Those that keep a table sparse, or need only its covariance, have no robust loss.
        let stays_sparse = training.sparse().is_some() && estimator.accepts().sparse;
        let may_be_robust = !stays_sparse && !estimator.accepts().covariance;
        let is_real = estimator.accepts().domain == Domain::Real;
        if let Ok(fit) = &fit
            && is_real
            && estimator.roles().intercept
            && may_be_robust
        {
            baseline.use_medians_where_better(fit, &training);
        }
        Ok(FoldModels { fit: fit.map_err(|error| with_original_rows(error, &others)), baseline })
    }

    /// Predicts every cell of `fold` from the other groups of columns in its row, and returns each
    /// row's weighted losses under the fit and under the baseline. If the fold's own fit failed,
    /// the baseline predicts in its place, and `any_fit` supplies the loss function.
    fn score(
        &self,
        fold: &[usize],
        models: &FoldModels,
        any_fit: &ColumnSubsetFit,
    ) -> Result<Vec<RowLoss>> {
        let rows = RowSubset::new(self.data, fold);
        let data = rows.data()?;
        let fit = models.fit.as_ref().ok();
        let loss = |j, observed, fitted| fit.unwrap_or(any_fit).cell_loss(j, observed, fitted);
        let context = worker_context(self.context);
        let mut losses = vec![RowLoss::default(); fold.len()];
        for group in 0..data.columns().min(COLUMN_GROUPS) {
            let masked: Vec<bool> = self.column_groups.iter().map(|&own| own == group).collect();
            let mut visible = rows.mask_columns(&masked);
            if self.offsets_are_totals {
                visible.offsets =
                    Some(estimate_log_totals(&data, &masked, &models.baseline.centres));
            }
            let visible = visible.data()?;
            let fitted = fit.map(|fit| fit.reconstruct(&visible, &context)).transpose()?;
            let exposures = exposures(&visible);
            data.for_each_cell(&masked, |i, j, y, weight| {
                if weight > 0.0 {
                    let baseline = models.baseline.predict(j, exposures[i]);
                    // A row with too few visible cells gets the baseline, so that all ranks face the same cells.
                    let predicted = fitted.as_ref().map(|fitted| fitted.cell(i, j));
                    let predicted = predicted.filter(|x| !x.is_nan()).unwrap_or(baseline);
                    losses[i].fit += weight * loss(j, y, predicted);
                    losses[i].baseline += weight * loss(j, y, baseline);
                    losses[i].weight += weight;
                }
            });
        }
        Ok(losses)
    }
}

/// Estimates the log totals of `rows` without using their `masked` columns. Each is the log of the
/// row's unmasked total times Σ `rates` / Σ unmasked `rates`, where the rates are the columns'
/// means per unit of exposure. An unmasked total of 0 counts as ½.
///
/// The offsets of `rows` must be their true log totals.
fn estimate_log_totals(rows: &Data<'_>, masked: &[bool], rates: &[f64]) -> Vec<f64> {
    let total_rate: f64 = rates.iter().sum();
    let visible_rate: f64 = (0..rates.len()).filter(|&j| !masked[j]).map(|j| rates[j]).sum();
    let mut counts = exposures(rows);
    rows.for_each_cell(masked, |i, _, y, _| counts[i] -= y);
    counts.iter().map(|count| (count.round().max(0.5) * total_rate / visible_rate).ln()).collect()
}

/// Converts the `fit` of `data` to a model that can predict the masked cells of new rows.
///
/// A fit of the covariance that has noise variances becomes a Gaussian factor model, and PCA
/// becomes least squares on its subspace. Any other fit is kept if it can reconstruct a row with a
/// missing cell. If it cannot, a real-valued fit with a subspace falls back on least squares, and
/// the rest give an error.
fn into_predictor(
    fit: Box<dyn Fit>,
    estimator: &dyn Estimator,
    data: &Data<'_>,
) -> Result<Box<dyn Fit>> {
    let means = Baseline::fit(estimator, data).centres;
    if estimator.accepts().covariance {
        if let Some(model) = FactorModel::from_fit(fit.as_ref(), data, &means)? {
            return Ok(Box::new(model));
        }
        // PCA is judged as least squares, although its own fit shrinks the scores of an incomplete row.
        if estimator.joint_likelihood().is_some() {
            return least_squares_predictor(fit.as_ref(), &means).unwrap_or(Ok(fit));
        }
    }
    // Any other fit is used as it is, if it can reconstruct a row that has a missing cell.
    let first_column: Vec<bool> = (0..data.columns()).map(|j| j == 0).collect();
    let probe = RowSubset::new(data, &[0]).mask_columns(&first_column);
    let Err(error) = fit.reconstruct(&probe.data()?, &Context::default().with_threads(1)) else {
        return Ok(fit);
    };
    match (error.kind(), estimator.accepts().domain) {
        (ErrorKind::MissingCells | ErrorKind::Unsupported, Domain::Real) => {
            least_squares_predictor(fit.as_ref(), &means).unwrap_or(Err(error))
        }
        _ => Err(error),
    }
}

/// The model that scores rows by least squares on the subspace of `fit`, or `None` if it has no subspace.
fn least_squares_predictor(fit: &dyn Fit, means: &[f64]) -> Option<Result<Box<dyn Fit>>> {
    let subspace = SubspaceFit::new(fit.basis()?.to_owned(), fit.report().clone())
        .and_then(|subspace| subspace.with_intercepts(means.to_vec()));
    Some(subspace.map(|subspace| Box::new(subspace) as Box<dyn Fit>))
}
