//! The subsample of rows and columns that a check looks at first.

use faer::Mat;
use pulp::Simd;

use crate::core::Data;
use crate::simd;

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
    let weights = data.weights();
    let has_weight = move |&i: &usize| weights.is_none_or(|weights| weights[(i, j)] > 0.0);
    rows.into_iter().filter(has_weight).map(move |i| data.cell(i, j)).filter(|y| !y.is_nan())
}

/// The d × m matrix whose columns are these m `rows` minus the means, with 0 for a missing cell.
pub(super) fn centred_rows(
    data: &Data<'_>,
    rows: impl ExactSizeIterator<Item = usize>,
) -> Mat<f64> {
    let means = means(data);
    let mut centred = Mat::zeros(means.len(), rows.len());
    for (position, i) in rows.enumerate() {
        let row = centred.col_as_slice_mut(position);
        data.copy_row(i, row);
        centre(row, &means);
    }
    centred
}

/// For each column of `data`, the sum over these `rows` of `term` of a cell's deviation from the
/// mean. A missing cell has the deviation 0.
pub(super) fn column_sums(data: &Data<'_>, rows: &[usize], term: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; data.columns()];
    for_each_centred_row(data, rows.iter().copied(), |_, row| {
        sums.iter_mut().zip(row).for_each(|(sum, &deviation)| *sum += term(deviation));
    });
    sums
}

/// Calls `visit` with the position and the cells of each of these `rows` minus the means, with 0 for a missing cell.
pub(super) fn for_each_centred_row(
    data: &Data<'_>,
    rows: impl Iterator<Item = usize>,
    mut visit: impl FnMut(usize, &[f64]),
) {
    let means = means(data);
    let mut row = vec![0.0; means.len()];
    for (position, i) in rows.enumerate() {
        data.copy_row(i, &mut row);
        centre(&mut row, &means);
        visit(position, &row);
    }
}

fn means(data: &Data<'_>) -> Vec<f64> {
    data.summaries().iter().map(|column| column.mean).collect()
}

/// Subtracts the `means` from `row`, and sets its missing cells to 0.
#[pulp::with_simd(centre = simd::arch())]
#[inline(always)]
fn centre_with<S: Simd>(_: S, row: &mut [f64], means: &[f64]) {
    for (y, mean) in row.iter_mut().zip(means) {
        let deviation = *y - mean;
        *y = if deviation.is_nan() { 0.0 } else { deviation };
    }
}
