//! The subsample of rows and columns that a check looks at first.

use crate::core::Data;

/// The usual subsample has about this many cells, within these bounds on its rows. That is enough to
/// judge a column by, and costs little beside any fit.
const CELLS: usize = 1 << 14;
const MIN_ROWS: usize = 32;
const MAX_ROWS: usize = 512;

/// Returns at most `limit` evenly spaced indices from `0..count`.
pub(super) fn evenly_spaced(count: usize, limit: usize) -> Vec<usize> {
    let size = count.min(limit);
    (0..size).map(|index| index * count / size).collect()
}

/// Returns the indices of evenly spaced rows that hold about [`CELLS`] cells, but of no fewer than
/// [`MIN_ROWS`] and no more than [`MAX_ROWS`] rows. A shorter table gives all its rows.
pub(super) fn rows(data: &Data<'_>) -> Vec<usize> {
    evenly_spaced(data.rows(), (CELLS / data.columns()).clamp(MIN_ROWS, MAX_ROWS))
}

/// Iterates over the values of column `j` in `rows`, and skips those that are missing or have weight 0.
pub(super) fn observed<'a>(
    data: &'a Data<'_>,
    rows: impl IntoIterator<Item = usize> + 'a,
    j: usize,
) -> impl Iterator<Item = f64> + 'a {
    let has_weight = move |&i: &usize| data.weights().is_none_or(|weights| weights[(i, j)] > 0.0);
    rows.into_iter().filter(has_weight).map(move |i| data.cell(i, j)).filter(|y| !y.is_nan())
}

/// Cell (i, j) minus its column's mean, or 0 if it is missing.
pub(super) fn centred_cell(data: &Data<'_>, i: usize, j: usize) -> f64 {
    let centred = data.cell(i, j) - data.summaries()[j].mean;
    if centred.is_nan() { 0.0 } else { centred }
}
