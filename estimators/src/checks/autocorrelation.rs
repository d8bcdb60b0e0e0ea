//! Detection of dependence between consecutive rows. Standard errors, the bootstrap and
//! cross-validation all assume that there is none.

use std::collections::HashSet;

use faer::{ColRef, Mat, MatRef};

use super::sample;
use crate::core::{Data, Place, Warning, WarningKind};
use crate::numerics::{linalg, vector};

const MIN_ROWS: usize = 30;

/// The number of pairs of consecutive rows that are examined, with and without error bars.
const PAIRS_WITH_ERROR_BARS: usize = 1024;
const MAX_PAIRS: usize = 256;

/// This many columns are examined, and this many of the fit's own directions.
const MAX_COLUMNS: usize = 16;
const MAX_DIRECTIONS: usize = 4;

/// An autocorrelation counts if it is this many standard errors above 0.
const MIN_Z: f64 = 3.8;

/// An autocorrelation below this widens no interval by more than a fifth.
const NEGLIGIBLE_CORRELATION: f64 = 0.2;

/// Without error bars, dependence matters if the effective sample size is below both this number and
/// this fraction of the rows.
const FEW_ROWS: f64 = 100.0;
const SMALL_FRACTION: f64 = 0.1;

/// Warns if a column, or the projection on a direction of the fit's `basis`, has a significant
/// lag-one autocorrelation ρ above [`NEGLIGIBLE_CORRELATION`]. Only a subsample of the rows,
/// columns and directions is examined.
///
/// Unless the result `has_error_bars`, the effective sample size n(1 − ρ)/(1 + ρ) must also be
/// below both [`FEW_ROWS`] and [`SMALL_FRACTION`] of n. A table whose equal rows are grouped
/// together gets no warning.
pub(super) fn check_autocorrelation(
    basis: Option<MatRef<'_, f64>>,
    data: &Data<'_>,
    has_error_bars: bool,
) -> Option<Warning> {
    let n = data.rows();
    if n < MIN_ROWS || data.is_covariance() {
        return None;
    }
    let pairs = if has_error_bars {
        PAIRS_WITH_ERROR_BARS
    } else {
        sample::rows(data).len().min(MAX_PAIRS)
    };
    let rows = sample::evenly_spaced(n - 1, pairs);
    let current = examined_series(data, basis, rows.iter().copied());
    let next = examined_series(data, basis, rows.iter().map(|i| i + 1));
    let correlations = current
        .col_iter()
        .zip(next.col_iter())
        .map(|(current, next)| significant_correlation(current, next));
    let strongest = correlations.fold(0.0, f64::max);

    // This is the effective sample size for the mean of an AR(1) series.
    let effective_rows = n as f64 * (1.0 - strongest) / (1.0 + strongest);
    let matters = has_error_bars || effective_rows < FEW_ROWS.min(SMALL_FRACTION * n as f64);
    if strongest <= NEGLIGIBLE_CORRELATION || !matters || are_grouped_patterns(data.values()) {
        return None;
    }
    let consequence = if has_error_bars {
        "the bootstrap, standard errors and held-out losses assume independent rows, so \
            they understate the uncertainty"
    } else {
        "another segment of the same series may give other components"
    };
    let detail = format!(
        "neighbouring rows are dependent (correlation {strongest:.2}): unless they were merely sorted, the {n} rows are worth as few as {:.0}, and \
         {consequence}. For a drifting series, fit its differences",
        effective_rows.max(1.0)
    );
    Some(Warning::new(WarningKind::DependentRows, Place::Whole, detail))
}

/// The series that are examined, as columns, at these `rows`: some centred columns of `data`, and then the
/// projections on the leading directions of the `basis`.
fn examined_series(
    data: &Data<'_>,
    basis: Option<MatRef<'_, f64>>,
    rows: impl ExactSizeIterator<Item = usize>,
) -> Mat<f64> {
    let columns = sample::evenly_spaced(data.columns(), MAX_COLUMNS);
    let directions: Vec<Vec<f64>> = basis.map_or(Vec::new(), |basis| {
        basis
            .col_iter()
            .take(MAX_DIRECTIONS)
            .map(|direction| direction.iter().copied().collect())
            .collect()
    });
    let mut series = Mat::zeros(rows.len(), columns.len() + directions.len());
    sample::for_each_centred_row(data, rows, |position, row| {
        let cells = columns.iter().map(|&j| row[j]);
        let projections = directions.iter().map(|direction| vector::dot(direction, row));
        for (column, value) in cells.chain(projections).enumerate() {
            series[(position, column)] = value;
        }
    });
    series
}

/// The correlation of a series' `current` and `next` values, under their pooled mean and variance. It is
/// 0 unless it is significantly positive.
fn significant_correlation(current: ColRef<'_, f64>, next: ColRef<'_, f64>) -> f64 {
    // A sparse column may be constant in the subsample, and centring it would leave only rounding error.
    if current.iter().chain(next.iter()).all(|&y| y == current[0]) {
        return 0.0;
    }
    let pairs = current.nrows();
    let mean = (current.sum() + next.sum()) / (2 * pairs) as f64;
    let current = faer::Col::from_fn(pairs, |i| current[i] - mean);
    let next = faer::Col::from_fn(pairs, |i| next[i] - mean);
    // The self-normalised sum of the products is close to normal, even for a rare event.
    let products = faer::Col::from_fn(pairs, |i| current[i] * next[i]);
    if products.sum() <= MIN_Z * products.norm_l2() {
        return 0.0;
    }
    let covariance = linalg::column_dot(current.as_ref(), next.as_ref());
    2.0 * covariance / (current.squared_norm_l2() + next.squared_norm_l2())
}

/// Whether, in the first 4096 rows, all equal rows are adjacent and their runs average more than
/// two rows. An expanded table of response patterns looks so, and its order means nothing.
fn are_grouped_patterns(values: MatRef<'_, f64>) -> bool {
    const MAX_ROWS: usize = 4096;
    let bits = |row: faer::RowRef<'_, f64>| row.iter().map(|y| y.to_bits()).collect();
    let rows: Vec<Vec<u64>> = values.row_iter().take(MAX_ROWS).map(bits).collect();
    let groups = rows.chunk_by(|a, b| a == b).count();
    2 * groups < rows.len() && groups == rows.iter().collect::<HashSet<_>>().len()
}
