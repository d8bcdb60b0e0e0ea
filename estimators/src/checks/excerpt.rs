//! The checks of a sparse table, on the few columns that weigh most in a fit.

use faer::{Mat, MatRef};

use super::suspicion::Suspicion;
use crate::core::{Absent, Data, Input, Place, Sparse, Warning};

/// The most columns, and the most cells, that are written out.
const MOST: (usize, usize) = (64, 1 << 20);

/// What `check` finds in `data`, or if that is sparse in its columns of the greatest sums of squares.
pub(super) fn of(data: &Data<'_>, check: impl Fn(&Data<'_>) -> Vec<Warning>) -> Vec<Warning> {
    let Some(table) = data.sparse() else { return check(data) };
    let mut columns: Vec<usize> = (0..data.columns()).collect();
    let squares = table.squares_about(|j| data.summaries()[j].mean);
    columns.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));
    columns.truncate((MOST.1 / data.rows()).clamp(8, MOST.0));
    columns.sort_unstable();
    let values = Mat::from_fn(columns.len(), data.rows(), |at, i| table.cell(i, columns[at]));
    let excerpt = Data::new(values.transpose())
        .and_then(|excerpt| data.offsets().into_iter().try_fold(excerpt, Data::with_offsets));
    let in_whole = |warning: Warning| match warning.place().clone() {
        Place::Columns(Input::Values, at) => {
            warning.at(Place::columns(at.iter().map(|&j| columns[j])))
        }
        _ => warning,
    };
    excerpt.map_or(Vec::new(), |excerpt| check(&excerpt).into_iter().map(in_whole).collect())
}

/// What `check` finds in all the values of a table with gaps, taken as one column: ratings share one scale.
pub(super) fn pooled(
    table: &Sparse<'_>,
    check: impl Fn(&Data<'_>) -> Vec<Suspicion>,
) -> Vec<Suspicion> {
    if table.absent() == Absent::Zero {
        return Vec::new();
    }
    let values =
        MatRef::from_column_major_slice(table.stored_values(), table.stored_values().len(), 1);
    let found = Data::new(values).map_or(Vec::new(), |all| check(&all));
    found.into_iter().map(|suspicion| suspicion.map(|warning| warning.at(Place::Whole))).collect()
}
