//! The rows and columns that a check looks at first.

use crate::core::Data;

/// At most `most` of `0..count`, evenly spread.
pub(super) fn spread(count: usize, most: usize) -> Vec<usize> {
    let size = count.min(most);
    (0..size).map(|at| at * count / size).collect()
}

/// Rows enough to judge a column by, and few enough to cost little beside any fit.
pub(super) fn rows(data: &Data<'_>) -> Vec<usize> {
    spread(data.rows(), (CELLS / data.columns()).clamp(32, 512))
}

const CELLS: usize = 1 << 14;

/// The cells of column `j` in `rows` that count.
pub(super) fn cells<'a>(
    data: &'a Data<'_>,
    rows: impl IntoIterator<Item = usize> + 'a,
    j: usize,
) -> impl Iterator<Item = f64> + 'a {
    let counts = move |&i: &usize| data.weights().is_none_or(|weights| weights[(i, j)] > 0.0);
    rows.into_iter().filter(counts).map(move |i| data.values()[(i, j)]).filter(|y| !y.is_nan())
}
