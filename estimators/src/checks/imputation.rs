//! Detection of missing cells that are imputed far outside the range of their column.

use faer::MatRef;

use crate::core::{Data, Input, Place, Remedy, Warning, WarningKind};

/// Warns of the missing cells of `rows` whose `fitted` values lie outside their column's range by more
/// than half of its width. `ranges` holds each column's lowest and highest value.
pub fn check_imputed_cells(
    rows: &Data<'_>,
    fitted: MatRef<'_, f64>,
    ranges: &[(f64, f64)],
) -> Option<Warning> {
    let mut cells = Vec::new();
    for i in 0..rows.rows() {
        for (j, &(low, high)) in ranges.iter().enumerate() {
            let is_far = high > low && (fitted[(i, j)] - low.midpoint(high)).abs() > high - low;
            if is_far && rows.values()[(i, j)].is_nan() {
                cells.push((i, j));
            }
        }
    }
    if cells.is_empty() {
        return None;
    }
    let detail = "this unobserved cell has a fitted value far outside the usual range of its column, so \
        the observed cells hardly determine it or the row's scores";
    let warning =
        Warning::new(WarningKind::OutlyingCells, Place::Cells(Input::Values, cells), detail);
    Some(warning.with_remedies([Remedy::increase("ridge"), Remedy::LowerRank]))
}
