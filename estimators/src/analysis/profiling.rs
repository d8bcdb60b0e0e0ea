//! The [`Profile`] of a fit's data.

use faer::ColRef;

use super::rows::RowSubset;
use crate::core::{
    Absent, ColumnKind, ColumnSummary, Context, Data, ErrorKind, Fit, Fitted, Offset, Profile,
    Result,
};
use crate::low_rank::correct_spreads;
use crate::simulation::{common_patterns, group_means, observed_shares, row_spread};

/// The scores are summarised on evenly spaced rows: about so many cells, and between these numbers of rows.
const CELLS: usize = 200_000;
const LEAST_ROWS: usize = 100;
const MOST_ROWS: usize = 1000;

/// A column with fewer cells than this takes the residuals and the range of all columns together.
const FEW_CELLS: f64 = 20.0;

/// The residuals keep at least this share of their degrees of freedom, however many scores are fitted.
const LEAST_FREEDOM: f64 = 0.1;

/// What drawing from `fit` will need to know of `data`, whose rows have this `offset`.
pub fn profile(
    fit: &dyn Fit,
    data: &Data<'_>,
    offset: &Offset,
    context: &Context,
) -> Result<Profile> {
    let (n, d) = data.shape();
    let mut profile = Profile::default();
    if data.missing_cells() > 0 {
        profile.common_patterns = common_patterns(data);
    }
    if data.missing_cells() > 0 && profile.common_patterns.is_empty() {
        profile.column_shares = observed_shares(data);
        profile.row_spread = Some(row_spread(&profile.column_shares, variance_of_counts(data)));
    }
    profile.offset_shape = offset.estimate(data)?.map_or(Vec::new(), group_means);
    if !fit.traits().has_fixed_scores {
        return Ok(profile);
    }
    let cells_each = (d - data.missing_cells() / n).max(1);
    let step = n.div_ceil((CELLS / cells_each).clamp(LEAST_ROWS, MOST_ROWS));
    let rows = RowSubset::of(data, &(0..n).step_by(step).collect::<Vec<usize>>());
    let rows = rows.data()?;
    let scores = fit.scores(&rows, context)?;
    profile.score_shapes =
        scores.col_iter().map(|column| group_means(column.iter().copied())).collect();
    profile.score_deviations = scores.col_iter().map(deviation).collect();
    let fitted = fit.reconstruct(&rows, context)?;
    profile.residuals = residual_sizes(&rows, &fitted, scores.nrows() * scores.ncols());
    match correct_spreads(fit, &rows, &mut profile, context) {
        // A fit that has run off to infinity has no better estimate than its scores' own spread.
        Err(error) if error.kind() == ErrorKind::Numerical => Ok(profile),
        outcome => outcome.map(|()| profile),
    }
}

/// A range that holds each column of `data` and does not give its extremes away. It is ∞ to −∞ for an empty column.
///
/// The ends of a rating scale are its coding, and stay as they are. A column with few cells gets the range of the whole table.
#[doc(hidden)]
pub fn coarse_ranges(data: &Data<'_>) -> Vec<(f64, f64)> {
    let columns = data.summaries();
    let lowest = columns.iter().map(|column| column.min).fold(f64::INFINITY, f64::min);
    let highest = columns.iter().map(|column| column.max).fold(f64::NEG_INFINITY, f64::max);
    let is_scale = |j: usize| {
        columns[j].min.fract() == 0.0
            && columns[j].max.fract() == 0.0
            && matches!(
                data.classification().columns()[j],
                ColumnKind::Binary | ColumnKind::Ordinal
            )
    };
    let range = |(j, column): (usize, &ColumnSummary)| match column.observed {
        0 => (column.min, column.max),
        observed if (observed as f64) < FEW_CELLS => rounded_outwards(lowest, highest),
        _ if is_scale(j) => (column.min, column.max),
        _ => rounded_outwards(column.min, column.max),
    };
    columns.iter().enumerate().map(range).collect()
}

/// The nearest multiples strictly outside a range, of the power of two that is an eighth to a quarter of its width.
fn rounded_outwards(low: f64, high: f64) -> (f64, f64) {
    let step = (0.25 * (high - low)).log2().floor().exp2();
    match step.is_normal() {
        true => (((low / step).ceil() - 1.0) * step, ((high / step).floor() + 1.0) * step),
        false => (low, high),
    }
}

/// The variance of the rows' numbers of observed cells.
fn variance_of_counts(data: &Data<'_>) -> f64 {
    let (n, d) = data.shape();
    let count = |i: usize| match data.sparse() {
        Some(table) if table.absent() == Absent::Missing => table.span(i).len(),
        _ => (0..d).filter(|&j| !data.cell(i, j).is_nan()).count(),
    };
    let counts: Vec<f64> = (0..n).step_by(n.div_ceil(MOST_ROWS)).map(|i| count(i) as f64).collect();
    deviation(ColRef::from_slice(&counts)).powi(2)
}

/// The standard deviation of the finite `values`, or 0 if there are none.
fn deviation(values: ColRef<'_, f64>) -> f64 {
    let finite = || values.iter().filter(|value| value.is_finite());
    let count = finite().count().max(1) as f64;
    let mean = finite().sum::<f64>() / count;
    (finite().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt().min(f64::MAX)
}

/// Each column's root mean square residual, corrected for so many fitted `scores`.
fn residual_sizes(rows: &Data<'_>, fitted: &Fitted, scores: usize) -> Vec<f64> {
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
    let freedom = (1.0 - scores as f64 / cells).max(LEAST_FREEDOM);
    let mean_square =
        |j: usize| if counts[j] < FEW_CELLS { pooled } else { squares[j] / counts[j] };
    (0..d).map(|j| (mean_square(j) / freedom).sqrt()).collect()
}
