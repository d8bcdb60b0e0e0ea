//! The null model and the automatic ridge of a sparse table.

use super::problem::{SparseLoss, Specification};
use crate::core::{Absent, Sparse};
use crate::likelihood::Family;
use crate::low_rank::shared::{NullModel, ridge};

/// Fits the columns' intercepts alone.
pub(super) fn fit_null_model(table: &Sparse<'_>, spec: &Specification<'_>) -> NullModel {
    let (totals, exposures): (Vec<f64>, Vec<f64>) = if summaries_suffice(table, spec) {
        let columns = table.summaries().iter();
        columns.map(|column| (column.mean * column.observed as f64, column.observed as f64)).unzip()
    } else {
        let exposure = |i: usize| spec.offsets.map_or(1.0, |offsets| offsets[i].exp());
        let exposures: Vec<f64> = (0..table.shape().0).map(exposure).collect();
        (
            column_sums(table, |_, _, y, w| w * y, |_| 0.0),
            column_sums(table, |i, _, _, w| w * exposures[i], |i| exposures[i]),
        )
    };
    let family = (spec.loss == SparseLoss::Poisson).then_some(Family::Poisson);
    let largest_offset = spec.offsets.unwrap_or_default().iter().copied().fold(0.0, f64::max);
    NullModel::new(totals, exposures, family, spec.intercept, largest_offset)
}

/// Computes [`Ridge::Auto`](crate::Ridge::Auto) = σ(√n + √d)/4, where ndσ² estimates the total variance
/// of the loss's derivatives under the `null` model. That is Σ wy for counts, and Σ (2w(y − bⱼ))² for
/// the squared error.
pub(super) fn automatic_ridge(
    table: &Sparse<'_>,
    spec: &Specification<'_>,
    null: &NullModel,
) -> f64 {
    let total_variance = match spec.loss {
        SparseLoss::Poisson => null.totals.iter().sum(),
        SparseLoss::SquaredError => {
            let squares = if summaries_suffice(table, spec) {
                table.squares_about(|j| null.intercepts[j])
            } else {
                column_sums(table, |_, j, y, w| (w * (y - null.intercepts[j])).powi(2), |_| 0.0)
            };
            // The slope of the loss is twice the residual.
            4.0 * squares.iter().sum::<f64>()
        }
    };
    let (n, d) = table.shape();
    ridge::automatic_from_total(n as f64, d as f64, total_variance)
}

/// Whether there are neither weights nor offsets, so that the table's unweighted column summaries give
/// the sums needed.
fn summaries_suffice(table: &Sparse<'_>, spec: &Specification<'_>) -> bool {
    table.weights().is_none() && spec.offsets.is_none()
}

/// Sums `term(row, column, y, weight)` over each column's observed cells. An unlisted zero adds
/// `zero_term(row)`.
fn column_sums(
    table: &Sparse<'_>,
    term: impl Fn(usize, usize, f64, f64) -> f64,
    zero_term: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let (n, d) = table.shape();
    let mut sums = vec![0.0; d];
    // These sum `zero_term` over all rows, over the held-out rows, and over the rows that each column lists.
    let mut all_rows = 0.0;
    let mut hidden_rows = 0.0;
    let mut listed_rows = vec![0.0; d];
    for i in 0..n {
        let at_zero = zero_term(i);
        all_rows += at_zero;
        if table.hidden_in(i).is_some() {
            hidden_rows += at_zero;
        }
        for (at, (j, y)) in table.span(i).zip(table.row_entries(i)) {
            if !y.is_nan() {
                sums[j] += term(i, j, y, table.weights().map_or(1.0, |weights| weights[at]));
            }
            listed_rows[j] += at_zero;
        }
    }
    if table.absent() == Absent::Zero {
        for (j, sum) in sums.iter_mut().enumerate() {
            let is_hidden = table.hidden().is_some_and(|block| block.columns[j]);
            let hidden = if is_hidden { hidden_rows } else { 0.0 };
            *sum += (all_rows - hidden - listed_rows[j]).max(0.0);
        }
    }
    sums
}
