//! Warnings of the parameters and the fitted values that the observed cells of a sparse table do not
//! determine.

use faer::Mat;

use super::problem::{Problem, Side};
use crate::core::{Absent, Report};
use crate::low_rank::shared::checks::{
    EXTRAPOLATION_SPREADS, ExtrapolatedCell, warn_of_disconnected_columns, warn_of_extrapolation,
    warn_of_underdetermined_columns,
};
use crate::numerics::linalg;

/// Extrapolated cells are looked for in this many rows and columns, those with the largest scores and loadings.
const SEARCHED_VECTORS: usize = 100;

/// Under a ridge a few disconnected columns are ordinary, and only more than this fraction of them get a warning.
const TOLERATED_DISCONNECTED_FRACTION: f64 = 0.01;

/// The fitted values of this many of those rows or columns are computed at a time, which bounds the memory.
const BATCH_VECTORS: usize = 8;

/// Warns of the columns whose parameters the pattern of observed cells does not identify.
///
/// These are the columns that no chain of shared rows connects to the largest group of columns and,
/// without a ridge, those with fewer observed cells than parameters. There are none if the unlisted
/// cells are zeros.
pub(super) fn warn_of_unidentified_columns(problem: &Problem<'_>, report: &mut Report) {
    let table = problem.table;
    let (n, d) = problem.table.shape();
    if table.absent() == Absent::Zero {
        return;
    }
    let needed = problem.free_entries(Side::Columns).len();
    let is_penalised = problem.spec.ridge > 0.0;
    let underdetermined =
        (0..d).filter(|&j| !is_penalised && table.summaries()[j].observed < needed);
    warn_of_underdetermined_columns(underdetermined.collect(), needed, report);

    let rows = (0..n).map(|i| table.row(i).0.iter().map(|&j| j as usize));
    warn_of_disconnected_columns(
        d,
        rows,
        if is_penalised { TOLERATED_DISCONNECTED_FRACTION } else { 0.0 },
        report,
    );
}

/// Warns of the unobserved cells that the parameters `point` fit over [`EXTRAPOLATION_SPREADS`] spreads
/// from their columns' `centres`, and may set the stop reason to `Diverging`. It searches only the
/// [`SEARCHED_VECTORS`] largest rows and columns, and does nothing if the unlisted cells are zeros.
///
/// A column's spread is a quarter of its range, and at least `pooled_spread`. `data_row` gives a row's
/// index in the user's data.
pub(super) fn check_extrapolation(
    problem: &Problem<'_>,
    point: &[f64],
    centres: &[f64],
    pooled_spread: f64,
    data_row: impl Fn(usize) -> usize,
    report: &mut Report,
) {
    let table = problem.table;
    if table.absent() == Absent::Zero {
        return;
    }
    let spreads: Vec<f64> = table
        .summaries()
        .iter()
        .map(|column| pooled_spread.max(0.25 * (column.max - column.min)))
        .collect();
    let (rows, columns) = problem.sides(point);
    let mut cells = Vec::new();
    for (side, vectors, others) in [(Side::Rows, rows, columns), (Side::Columns, columns, rows)] {
        let vectors = problem.matrix(vectors);
        let factors = vectors.subcols(0, problem.spec.rank);
        let squared_norms: Vec<f64> =
            factors.row_iter().map(|v| v.iter().map(|x| x * x).sum()).collect();
        let mut largest: Vec<usize> = (0..vectors.nrows()).collect();
        largest.sort_by(|&a, &b| squared_norms[b].total_cmp(&squared_norms[a]));
        largest.truncate(SEARCHED_VECTORS);
        for batch in largest.chunks(BATCH_VECTORS) {
            let chosen =
                Mat::from_fn(vectors.ncols(), batch.len(), |a, at| vectors[(batch[at], a)]);
            let fitted = linalg::product(problem.matrix(others), chosen.as_ref());
            for (at, &index) in batch.iter().enumerate() {
                for (other, x) in fitted.col_as_slice(at).iter().enumerate() {
                    let (i, j) = if side == Side::Rows { (index, other) } else { (other, index) };
                    let deviation = (x - centres[j]).abs();
                    if deviation > EXTRAPOLATION_SPREADS * spreads[j] && table.cell(i, j).is_nan() {
                        cells.push(ExtrapolatedCell {
                            row: data_row(i),
                            column: j,
                            distance: deviation / spreads[j],
                        });
                    }
                }
            }
        }
    }
    warn_of_extrapolation(&cells, problem.spec.ridge, report);
}
