//! Ways to run the checks of a dense table on a sparse one, without making all of it dense.

use faer::MatRef;

use super::suspicion::Suspicion;
use crate::core::{Absent, Data, Input, Place, Sparse, Warning};

/// About this many cells are made dense, within these bounds on the columns.
const DENSE_CELLS: usize = 1 << 20;
const MIN_COLUMNS: usize = 8;
const MAX_COLUMNS: usize = 64;

/// Runs `check` on `data` if it is dense. For sparse data, `check` gets a dense copy of the columns
/// with the largest sums of squares about their means, which matter most to a fit. The columns that
/// its warnings name are then renumbered as in `data`.
pub(super) fn check_dense_columns<W: IntoIterator<Item = Warning>>(
    data: &Data<'_>,
    check: impl Fn(&Data<'_>) -> W,
) -> Vec<Warning> {
    let Some(table) = data.sparse() else { return Vec::from_iter(check(data)) };
    let squares = table.squares_about(|j| data.summaries()[j].mean);
    let mut columns: Vec<usize> = (0..data.columns()).collect();
    columns.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));
    columns.truncate((DENSE_CELLS / data.rows()).clamp(MIN_COLUMNS, MAX_COLUMNS));
    columns.sort_unstable();
    let cells = table.select_columns(&columns).dense_rows(0..data.rows());
    let mut dense = Data::new(MatRef::from_row_major_slice(&cells, data.rows(), columns.len()));
    if let Some(offsets) = data.offsets() {
        dense = dense.and_then(|dense| dense.with_offsets(offsets));
    }
    let Ok(dense) = dense else { return Vec::new() };
    let with_original_columns = |warning: Warning| match warning.place().clone() {
        Place::Columns(Input::Values, found) => {
            warning.at(Place::columns(found.iter().map(|&j| columns[j])))
        }
        _ => warning,
    };
    check(&dense).into_iter().map(with_original_columns).collect()
}

/// Runs `check` on all stored entries of `table` as a single column, since ratings share one scale.
///
/// A table whose absent cells are zeros is skipped. Its zeros are no code, and its counts have long tails.
pub(super) fn check_pooled_entries(
    table: &Sparse<'_>,
    check: impl Fn(&Data<'_>) -> Vec<Suspicion>,
) -> Vec<Suspicion> {
    if table.absent() == Absent::Zero {
        return Vec::new();
    }
    let entries =
        MatRef::from_column_major_slice(table.stored_values(), table.stored_values().len(), 1);
    let found = Data::new(entries).map_or(Vec::new(), |pooled| check(&pooled));
    found.into_iter().map(|suspicion| suspicion.at(Place::Whole)).collect()
}
