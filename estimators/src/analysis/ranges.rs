//! Ranges of the columns that a saved model can hold without revealing any row.

use crate::core::{ColumnKind, ColumnSummary, Data};

/// A column with fewer cells than this gets the range of the whole table.
const MIN_CELLS: usize = 20;

/// Returns a range for each column of `data` that contains its values, rounded outwards so that it
/// does not reveal its extremes.
///
/// A column with fewer than 20 observed cells gets the rounded range of the whole table. Otherwise
/// a binary or ordinal column with integer ends keeps its exact range, which is only its coding,
/// and so does a constant column. An empty column gets ∞ to −∞.
pub fn coarse_ranges(data: &Data<'_>) -> Vec<(f64, f64)> {
    let columns = data.summaries();
    let lowest = columns.iter().map(|column| column.min).fold(f64::INFINITY, f64::min);
    let highest = columns.iter().map(|column| column.max).fold(f64::NEG_INFINITY, f64::max);
    let is_rating = |j: usize| {
        columns[j].min.fract() == 0.0
            && columns[j].max.fract() == 0.0
            && matches!(
                data.classification().columns()[j],
                ColumnKind::Binary | ColumnKind::Ordinal
            )
    };
    let range = |(j, column): (usize, &ColumnSummary)| match column.observed {
        0 => (column.min, column.max),
        1..MIN_CELLS => round_outwards(lowest, highest),
        _ if column.is_constant() || is_rating(j) => (column.min, column.max),
        _ => round_outwards(column.min, column.max),
    };
    columns.iter().enumerate().map(range).collect()
}

/// Widens a range strictly, to multiples of the power of two that is an eighth to a quarter of its
/// width. A range of zero or infinite width is returned unchanged.
fn round_outwards(low: f64, high: f64) -> (f64, f64) {
    let step = (0.25 * (high - low)).log2().floor().exp2();
    if !step.is_normal() {
        return (low, high);
    }
    (((low / step).ceil() - 1.0) * step, ((high / step).floor() + 1.0) * step)
}
