//! Summarises a fit's data as the [`Profile`] that is needed to simulate more like it.

use faer::ColRef;

use super::row_subset::{RowSubset, strided_rows};
use crate::core::{Absent, Context, Data, ErrorKind, Fit, Fitted, Offset, Profile, Result};
use crate::low_rank::correct_spreads;
use crate::simulation::{common_patterns, group_means, observed_shares, row_spread};

/// The scores are summarised on evenly spaced rows with about this many cells, within these
/// bounds on the rows.
const CELLS: usize = 200_000;
const MIN_ROWS: usize = 100;
const MAX_ROWS: usize = 1000;

/// A column with fewer cells than this takes the pooled residual variance of all columns.
const MIN_CELLS: f64 = 20.0;

/// The residuals keep at least this fraction of their degrees of freedom, however many scores are fitted.
const MIN_DF_FRACTION: f64 = 0.1;

/// A [`Profile`] whose costly parts, such as the summary of the scores and the residuals, wait until they are needed.
#[doc(hidden)]
pub struct PendingProfile {
    started: Profile,
    /// The variance of the rows' numbers of observed cells, if the missing cells follow no design.
    count_variance: Option<f64>,
    /// A subsample of the rows, if the fit treats the scores as fixed parameters and so has no distribution for them.
    rows: Option<RowSubset>,
}

impl PendingProfile {
    /// Summarises the pattern of missing cells in `data`, and the distribution of its rows' offsets under the
    /// rule `offset`. It keeps a copy of the rows that [`finish`](Self::finish) needs for this `fit`.
    pub fn new(fit: &dyn Fit, data: &Data<'_>, offset: &Offset) -> Result<Self> {
        let (n, d) = data.shape();
        let mut profile = Profile::default();
        let mut count_variance = None;
        if data.missing_cells() > 0 {
            profile.common_patterns = common_patterns(data);
            if profile.common_patterns.is_empty() {
                profile.column_shares = observed_shares(data);
                count_variance = Some(variance_of_observed_counts(data));
            }
        }
        profile.offset_shape = offset.estimate(data)?.map_or(Vec::new(), group_means);
        let cells_per_row = (d - data.missing_cells() / n).max(1);
        let limit = (CELLS / cells_per_row).clamp(MIN_ROWS, MAX_ROWS);
        let rows =
            fit.traits().has_fixed_scores.then(|| RowSubset::new(data, &strided_rows(n, limit)));
        Ok(Self { started: profile, count_variance, rows })
    }

    /// Everything that simulation from the same `fit` needs to know of the data.
    pub fn finish(&self, fit: &dyn Fit, context: &Context) -> Result<Profile> {
        let mut profile = self.started.clone();
        profile.row_spread =
            self.count_variance.map(|variance| row_spread(&profile.column_shares, variance));
        let Some(rows) = &self.rows else { return Ok(profile) };
        let rows = rows.data()?;
        let scores = fit.scores(&rows, context)?;
        profile.score_shapes =
            scores.col_iter().map(|column| group_means(column.iter().copied())).collect();
        profile.score_deviations = scores.col_iter().map(finite_deviation).collect();
        let fitted = fit.reconstruct(&rows, context)?;
        profile.residuals = residual_deviations(&rows, &fitted, scores.nrows() * scores.ncols());
        match correct_spreads(fit, &rows, &mut profile, context) {
            // A fit that has diverged has no better estimate than its scores' own spread.
            Err(error) if error.kind() == ErrorKind::Numerical => Ok(profile),
            outcome => outcome.map(|()| profile),
        }
    }
}

/// The variance of the number of observed cells in a row, over at most [`MAX_ROWS`] evenly spaced
/// rows.
fn variance_of_observed_counts(data: &Data<'_>) -> f64 {
    let (n, d) = data.shape();
    let count = |i: usize| match data.sparse() {
        Some(table) if table.absent() == Absent::Missing => table.span(i).len(),
        _ => (0..d).filter(|&j| !data.cell(i, j).is_nan()).count(),
    };
    let counts: Vec<f64> = strided_rows(n, MAX_ROWS).into_iter().map(|i| count(i) as f64).collect();
    finite_deviation(ColRef::from_slice(&counts)).powi(2)
}

/// The standard deviation of the finite `values`, or 0 if there are none.
fn finite_deviation(values: ColRef<'_, f64>) -> f64 {
    let finite = || values.iter().filter(|value| value.is_finite());
    let count = finite().count().max(1) as f64;
    let mean = finite().sum::<f64>() / count;
    (finite().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt().min(f64::MAX)
}

/// Each column's root mean square residual, corrected for degrees of freedom: the mean square is
/// divided by 1 − `scores` / cells, where `scores` counts the fitted score values. That divisor is
/// at least [`MIN_DF_FRACTION`]. A column with fewer than [`MIN_CELLS`] cells uses the mean square
/// of all columns.
fn residual_deviations(rows: &Data<'_>, fitted: &Fitted, scores: usize) -> Vec<f64> {
    let d = rows.columns();
    let mut squares = vec![0.0; d];
    let mut counts = vec![0.0; d];
    rows.for_each_cell(&vec![true; d], |i, j, y, _| {
        let residual = y - fitted.cell(i, j);
        if residual.is_finite() {
            squares[j] += residual * residual;
            counts[j] += 1.0;
        }
    });
    let cells = counts.iter().sum::<f64>().max(1.0);
    let pooled = squares.iter().sum::<f64>() / cells;
    let df_fraction = (1.0 - scores as f64 / cells).max(MIN_DF_FRACTION);
    let mean_square =
        |j: usize| if counts[j] < MIN_CELLS { pooled } else { squares[j] / counts[j] };
    (0..d).map(|j| (mean_square(j) / df_fraction).sqrt()).collect()
}
