//! The spectrum of a wide table, after biwhitening (Landa, Zhang and Kluger, 2022).
//!
//! In a table of counts the noise's variance differs by row as well as by column, and shuffled columns
//! do not reproduce that. Sinkhorn's iteration scales rows and columns until the variance averages 1
//! in each. Scaling keeps the signal's rank, and the noise then follows the Marchenko-Pastur law.
//!
//! The variances here are the squared residuals from the model without factors. Unlike the Poisson
//! variances of the paper, they suit overdispersed counts and measurements too.

use faer::Mat;

use super::association::Association;
use super::next_factor::NextFactor;
use super::parallel::ParallelAnalysis;
use crate::core::{Absent, Context, Data, Result, Sparse, TableKind};
use crate::numerics::sparse_operator::SparseMinusLowRank;

/// A row or column with fewer stored cells is left out. Scaled up, a single one of its cells would be as
/// large as the noise's largest singular value.
const MIN_CELLS: usize = 10;

/// Sinkhorn's iteration brings the mean variances within a percent of 1 in a few rounds.
const SINKHORN_ITERATIONS: usize = 12;

/// The eigenvalues of noise lie close together, so their vectors converge slowly. The values are good to
/// the square of this residual.
const TOLERANCE: f64 = 1e-2;

/// The leading squared singular values of the biwhitened residuals.
pub(super) struct Biwhitened {
    squares: Vec<f64>,
    rows: usize,
    columns: usize,
}

impl Biwhitened {
    /// Biwhitens the [`residuals`] of `data`, which allow for the rows' log exposures `offsets` if
    /// given. Computes their `max_factors` + 1 leading singular values, or fewer if the table is
    /// too small.
    pub fn new(
        data: &Data<'_>,
        offsets: Option<&[f64]>,
        max_factors: usize,
        context: &Context,
    ) -> Result<Self> {
        let residuals = residuals(data, offsets);
        let Scales { row_scales, column_scales } = Scales::sinkhorn(&residuals);
        let rows = row_scales.iter().filter(|&&scale| scale > 0.0).count();
        let columns = column_scales.iter().filter(|&&scale| scale > 0.0).count();
        let count = (max_factors + 1).min(rows.min(columns).saturating_sub(2));
        if count == 0 {
            return Ok(Self { squares: Vec::new(), rows, columns });
        }
        let SparseMinusLowRank { mut table, left, right } = residuals;
        table.map_stored(|i, j, value| value * row_scales[i] * column_scales[j]);
        let left = Mat::from_fn(left.nrows(), 1, |i, _| left[(i, 0)] * row_scales[i]);
        let right = Mat::from_fn(right.nrows(), 1, |j, _| right[(j, 0)] * column_scales[j]);
        let leading = SparseMinusLowRank { table, left, right }
            .leading_eigenpairs(count, TOLERANCE, context)?;
        Ok(Self { squares: leading.eigen.values[..count].to_vec(), rows, columns })
    }

    /// For each singular value in turn, the statistics for testing it as a factor. Its square is
    /// scaled by the noise variance, which is estimated from the sum of squares that the earlier
    /// ones leave.
    fn directions(&self) -> impl Iterator<Item = NextFactor> {
        let total = (self.rows * self.columns) as f64;
        let mut remaining = total;
        self.squares.iter().enumerate().map(move |(rank, square)| {
            let rows = (self.rows - 1 - rank) as f64;
            let columns = (self.columns - rank) as f64;
            // In a table without noise, what is left is the error of the singular values.
            let noise_variance = remaining.max(TOLERANCE.powi(2) * total) / (rows * columns);
            remaining -= square;
            NextFactor {
                eigenvalue: square / (rows * noise_variance),
                noise_variance,
                rows,
                columns,
            }
        })
    }

    /// The test statistics of the singular values, up to and including the first that the
    /// Tracy-Widom test does not find significant.
    pub fn factors(&self) -> Vec<NextFactor> {
        let significant = self.directions().take_while(NextFactor::is_significant).count();
        self.directions().take(significant + 1).collect()
    }

    /// Returns the eigenvalues of the biwhitened covariance. Each one's threshold is the
    /// Tracy-Widom 95th percentile of the largest eigenvalue of the remaining noise, so no
    /// permutation is needed.
    pub fn parallel_analysis(&self) -> ParallelAnalysis {
        let scale = |next: &NextFactor| next.noise_variance * next.rows / self.rows as f64;
        ParallelAnalysis {
            association: Association::Biwhitened,
            eigenvalues: self.directions().map(|next| next.eigenvalue * scale(&next)).collect(),
            thresholds: self.directions().map(|next| next.threshold() * scale(&next)).collect(),
        }
    }
}

/// Returns the table minus its expected values under the model without factors, with 0 in missing cells.
///
/// Counts are expected in proportion to their column's total and to their row's exposure, which is
/// its total unless there are `offsets`. Other values are expected at their column's mean.
fn residuals(data: &Data<'_>, offsets: Option<&[f64]>) -> SparseMinusLowRank<'static> {
    let stored = data.to_sparse();
    let (n, d) = stored.shape();
    let means = data.centre(true);
    let stores_all_observed = stored.absent() == Absent::Missing;
    let sum_of_means: f64 = means.iter().sum();
    let relative_total = |i: usize| {
        let mut total = 0.0;
        let mut expected = if stores_all_observed { 0.0 } else { sum_of_means };
        for (j, value) in stored.row_entries(i) {
            if value.is_nan() {
                expected -= means[j];
            } else {
                total += value;
                expected += if stores_all_observed { means[j] } else { 0.0 };
            }
        }
        if expected > 0.0 { total / expected } else { 0.0 }
    };
    let exposures: Vec<f64> = match (offsets, data.classification().kind()) {
        (Some(offsets), _) => {
            let mean = offsets.iter().map(|offset| offset.exp()).sum::<f64>() / n as f64;
            offsets.iter().map(|offset| offset.exp() / mean).collect()
        }
        (None, TableKind::Counts) => (0..n).map(relative_total).collect(),
        (None, _) => vec![1.0; n],
    };
    // Absent zeros have residuals too, so for them the expected values stay a separate outer product.
    let table = Sparse::from_rows((n, d), Absent::Zero, stored.stored_values().len(), |i, list| {
        for (j, value) in stored.row_entries(i) {
            let expected = exposures[i] * means[j];
            match (stores_all_observed, value.is_nan()) {
                (true, _) => list(j, value - expected),
                (false, true) => list(j, expected),
                (false, false) => list(j, value),
            }
        }
    });
    let left = Mat::from_fn(n, 1, |i, _| if stores_all_observed { 0.0 } else { exposures[i] });
    SparseMinusLowRank { table, left, right: Mat::from_fn(d, 1, |j, _| means[j]) }
}

/// The scale factors that bring the mean square of every row and column to 1. They are 0 for those left out.
struct Scales {
    row_scales: Vec<f64>,
    column_scales: Vec<f64>,
}

impl Scales {
    /// Runs Sinkhorn's iteration on the squared `residuals`.
    fn sinkhorn(residuals: &SparseMinusLowRank<'_>) -> Self {
        let transposed = residuals.transposed();
        let mut row_weights = initial_weights(&residuals.table);
        let mut column_weights = initial_weights(&transposed.table);
        for _ in 0..SINKHORN_ITERATIONS {
            balance_rows(&transposed, &mut column_weights, &row_weights);
            balance_rows(residuals, &mut row_weights, &column_weights);
        }
        let roots = |weights: Vec<f64>| weights.into_iter().map(f64::sqrt).collect();
        Self { row_scales: roots(row_weights), column_scales: roots(column_weights) }
    }
}

/// Returns the weight 1 for each row of `table` that has at least min([`MIN_CELLS`], d/2) stored
/// cells among its d columns, and 0 for the others.
fn initial_weights(table: &Sparse<'_>) -> Vec<f64> {
    let (n, d) = table.shape();
    (0..n).map(|i| f64::from(table.row(i).1.len() >= MIN_CELLS.min(d / 2))).collect()
}

/// One half-step of Sinkhorn's iteration. It sets each positive row weight to m / Σⱼ cⱼ rᵢⱼ², where
/// r is the `residuals`, c is the `column_weights`, and m counts the positive cⱼ. A row whose
/// residuals are only rounding error gets the weight 0.
fn balance_rows(residuals: &SparseMinusLowRank<'_>, weights: &mut [f64], column_weights: &[f64]) {
    let SparseMinusLowRank { table, left, right } = residuals;
    let columns = column_weights.iter().filter(|&&weight| weight > 0.0).count() as f64;
    let right_squares: f64 =
        column_weights.iter().enumerate().map(|(j, weight)| weight * right[(j, 0)].powi(2)).sum();
    for (i, weight) in weights.iter_mut().enumerate().filter(|(_, weight)| **weight > 0.0) {
        let stored_term = |(j, value): (usize, f64)| {
            column_weights[j] * value * (value - 2.0 * left[(i, 0)] * right[(j, 0)])
        };
        let low_rank_squares = left[(i, 0)].powi(2) * right_squares;
        let squares = low_rank_squares + table.row_entries(i).map(stored_term).sum::<f64>();
        // A constant row is left with nothing but the rounding of that sum.
        *weight =
            if squares > f64::EPSILON.sqrt() * low_rank_squares { columns / squares } else { 0.0 };
    }
}
