//! A wide, sparse table of counts or of presences, which an approximate fit never writes out.
//!
//! The approximations evaluate every cell, but only a block of rows at a time. This module builds the
//! columns, the patterns and the start from the stored entries alone.

use faer::Mat;

use super::columns::{Column, Columns};
use super::patterns::Patterns;
use super::start::Start;
use crate::core::{Absent, Context, Data, Result, Sparse};
use crate::likelihood::MarginalFamily;
use crate::numerics::linalg;
use crate::numerics::sparse_operator::SparseMinusLowRank;

/// A table of up to this many columns is made dense, so that its correlations can be searched for starts.
pub(super) const MAX_DENSE_COLUMNS: usize = 300;

/// The relative residual of the principal components, which only have to serve as a start.
const COMPONENT_TOLERANCE: f64 = 1e-3;

/// The offsets are regressed out of the start if the rows are this many more than the rank.
const MIN_SPARE_ROWS: usize = 10;

/// Whether `data` in these `families` is handled in sparse form. It must be wide, complete and mostly 0,
/// and either all counts or all 0 and 1.
pub(super) fn is_suitable(data: &Data<'_>, families: &[MarginalFamily]) -> bool {
    let are_counts = families.iter().all(|family| family.description().is_log_linear);
    let are_presences = families.iter().all(|&family| family == MarginalFamily::Bernoulli);
    (are_counts || are_presences)
        && families.len() > MAX_DENSE_COLUMNS
        && data.missing_cells() == 0
        && data.sparse_fill() == Some(Absent::Zero)
}

/// The columns of a suitable `table` in these `families`.
pub(super) fn columns(table: &Sparse<'_>, families: &[MarginalFamily]) -> Columns {
    let summaries = table.summaries();
    let squares = table.squares_about(|j| summaries[j].mean);
    let mut next_index = 0;
    let column = |(j, &family): (usize, &MarginalFamily)| {
        let mut column = Column::uncoded(family);
        column.coding.mean = summaries[j].mean;
        column.coding.variance = squares[j] / table.shape().0 as f64;
        let count = (family.description().auxiliary_count)(&column.coding, 0);
        column.auxiliary = next_index..next_index + count;
        next_index += count;
        column
    };
    Columns(families.iter().enumerate().map(column).collect())
}

/// The `kept` columns of suitable `data`. Refuses a value that columns of this `family` cannot have.
pub(super) fn checked_table(
    data: &Data<'_>,
    kept: &[usize],
    family: MarginalFamily,
) -> Result<Sparse<'static>> {
    let table = data.to_sparse().select_columns(kept);
    let domain = family.description().domain;
    let complaint = format!("is not a value of the column's family, `{}`", family.name());
    Data::from_sparse(&table)?.require_values(|y| domain.holds(y), &complaint)?;
    Ok(table)
}

/// One pattern for each row of `table`, with these `offsets`.
pub(super) fn patterns(table: Sparse<'static>, offsets: Option<&[f64]>) -> Patterns {
    let (n, d) = table.shape();
    Patterns { sparse: Some(table), ..Patterns::without_values(n, d, offsets) }
}

/// The start for `table`, from the principal components of its standardised columns. Counts enter as
/// ln(1 + y), less their regression on the rows' `offsets` and on the exponentials of those.
pub(super) fn start(
    columns: &Columns,
    table: &Sparse<'_>,
    offsets: Option<&[f64]>,
    rank: usize,
    context: &Context,
) -> Result<Start> {
    let (n, d) = table.shape();
    let are_counts = columns[0].takes_offsets();
    let mut linearised = table.view();
    if are_counts {
        linearised.map_stored(|_, _, y| y.ln_1p());
    }
    let offset = |i: usize| offsets.map_or(0.0, |offsets| offsets[i]);
    let has_offsets = (1..n).any(|i| offset(i) != offset(0));
    let regressors = if has_offsets && n > rank + MIN_SPARE_ROWS { 3 } else { 1 };
    let regressor = |i: usize, c: usize| [1.0, offset(i), offset(i).exp()][c];
    let left = linalg::orthonormalise(Mat::from_fn(n, regressors, regressor).as_ref());
    let mut right = Mat::<f64>::zeros(d, regressors);
    for i in 0..n {
        for (j, value) in linearised.row_entries(i) {
            (0..regressors).for_each(|c| right[(j, c)] += value * left[(i, c)]);
        }
    }

    let squares = linearised.column_sums(|_, value| value * value);
    let norm = |j: usize| (squares[j] - right.row(j).squared_norm_l2()).max(f64::EPSILON).sqrt();
    let norms: Vec<f64> = (0..d).map(norm).collect();
    linearised.map_stored(|_, j, value| value / norms[j]);
    right.row_iter_mut().zip(&norms).for_each(|(mut row, norm)| row /= *norm);
    let standardised = SparseMinusLowRank { table: linearised, left, right };
    let eigen = standardised.leading_eigenpairs(rank, COMPONENT_TOLERANCE, context)?.eigen;

    let deviations = norms.iter().map(|norm| norm / (n as f64).sqrt()).collect();
    let means: Vec<f64> = columns.iter().map(|column| column.coding.mean).collect();
    let mean_exposure = (0..n).map(|i| offset(i).exp()).sum::<f64>() / n as f64;
    let rates = means.iter().map(|mean| mean / mean_exposure).collect();
    Ok(Start::from_components(eigen, rank, deviations, means, rates))
}
