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

/// A row or column with fewer listed cells is left out. Scaled up, a single one of its cells would be as
/// large as the noise's largest singular value.
const LEAST_CELLS: usize = 10;

/// Sinkhorn's iteration brings the mean variances within a percent of 1 in a few rounds.
const SINKHORN_ROUNDS: usize = 12;

/// The eigenvalues of noise lie close together, so their vectors settle slowly. The values are good to
/// the square of this residual.
const TOLERANCE: f64 = 1e-2;

/// The leading squared singular values of the biwhitened residuals.
pub(super) struct Biwhitened {
    squares: Vec<f64>,
    rows: usize,
    columns: usize,
}

impl Biwhitened {
    pub fn new(
        data: &Data<'_>,
        offsets: Option<&[f64]>,
        most: usize,
        context: &Context,
    ) -> Result<Self> {
        let residuals = residuals(data, offsets);
        let Scales { of_rows, of_columns } = Scales::by_sinkhorn(&residuals);
        let rows = of_rows.iter().filter(|&&scale| scale > 0.0).count();
        let columns = of_columns.iter().filter(|&&scale| scale > 0.0).count();
        let count = (most + 1).min(rows.min(columns).saturating_sub(2));
        if count == 0 {
            return Ok(Self { squares: Vec::new(), rows, columns });
        }
        let SparseMinusLowRank { mut table, left, right } = residuals;
        table.map_stored(|i, j, value| value * of_rows[i] * of_columns[j]);
        let left = Mat::from_fn(left.nrows(), 1, |i, _| left[(i, 0)] * of_rows[i]);
        let right = Mat::from_fn(right.nrows(), 1, |j, _| right[(j, 0)] * of_columns[j]);
        let leading = SparseMinusLowRank { table, left, right }
            .leading_eigenpairs(count, TOLERANCE, context)?;
        Ok(Self { squares: leading.eigen.values[..count].to_vec(), rows, columns })
    }

    /// Each direction in turn, against the noise that is left without the earlier ones.
    fn directions(&self) -> impl Iterator<Item = NextFactor> {
        let total = (self.rows * self.columns) as f64;
        let mut left = total;
        self.squares.iter().enumerate().map(move |(rank, square)| {
            let rows = (self.rows - 1 - rank) as f64;
            let columns = (self.columns - rank) as f64;
            // In a table without noise, what is left is the error of the singular values.
            let noise_variance = left.max(TOLERANCE.powi(2) * total) / (rows * columns);
            left -= square;
            NextFactor {
                eigenvalue: square / (rows * noise_variance),
                noise_variance,
                rows,
                columns,
            }
        })
    }

    /// The directions up to and including the first that is not significant.
    pub fn factors(&self) -> Vec<NextFactor> {
        let significant = self.directions().take_while(NextFactor::is_significant).count();
        self.directions().take(significant + 1).collect()
    }

    /// The eigenvalues, beside the edge of the noise's spectrum.
    pub fn parallel_analysis(&self) -> ParallelAnalysis {
        let scale = |next: &NextFactor| next.noise_variance * next.rows / self.rows as f64;
        ParallelAnalysis {
            association: Association::Biwhitened,
            eigenvalues: self.directions().map(|next| next.eigenvalue * scale(&next)).collect(),
            thresholds: self.directions().map(|next| next.threshold() * scale(&next)).collect(),
        }
    }
}

/// The table less its expected values without factors, with 0 in missing cells.
///
/// Counts are expected in proportion to their column's total and to their row's exposure, which is
/// its total unless there are `offsets`. Other values are expected at their column's mean.
fn residuals(data: &Data<'_>, offsets: Option<&[f64]>) -> SparseMinusLowRank<'static> {
    let listed = data.to_sparse();
    let (n, d) = listed.shape();
    let means = data.centre(true);
    let lists_all_observed = listed.absent() == Absent::Missing;
    let sum_of_means: f64 = means.iter().sum();
    let depth = |i: usize| {
        let mut total = 0.0;
        let mut expected = if lists_all_observed { 0.0 } else { sum_of_means };
        for (j, value) in listed.row_entries(i) {
            if value.is_nan() {
                expected -= means[j];
            } else {
                total += value;
                expected += if lists_all_observed { means[j] } else { 0.0 };
            }
        }
        if expected > 0.0 { total / expected } else { 0.0 }
    };
    let depths: Vec<f64> = match (offsets, data.classification().kind()) {
        (Some(offsets), _) => {
            let mean = offsets.iter().map(|offset| offset.exp()).sum::<f64>() / n as f64;
            offsets.iter().map(|offset| offset.exp() / mean).collect()
        }
        (None, TableKind::Counts) => (0..n).map(depth).collect(),
        (None, _) => vec![1.0; n],
    };
    // Unlisted zeros have residuals too, so for them the expected values stay a separate outer product.
    let table = Sparse::from_rows((n, d), Absent::Zero, listed.stored_values().len(), |i, list| {
        for (j, value) in listed.row_entries(i) {
            let expected = depths[i] * means[j];
            match (lists_all_observed, value.is_nan()) {
                (true, _) => list(j, value - expected),
                (false, true) => list(j, expected),
                (false, false) => list(j, value),
            }
        }
    });
    let left = Mat::from_fn(n, 1, |i, _| if lists_all_observed { 0.0 } else { depths[i] });
    SparseMinusLowRank { table, left, right: Mat::from_fn(d, 1, |j, _| means[j]) }
}

/// The factors that bring the mean square of every row and column to 1. They are 0 for those left out.
struct Scales {
    of_rows: Vec<f64>,
    of_columns: Vec<f64>,
}

impl Scales {
    fn by_sinkhorn(residuals: &SparseMinusLowRank<'_>) -> Self {
        let transposed = residuals.transposed();
        let mut row_weights = has_enough_cells(&residuals.table);
        let mut column_weights = has_enough_cells(&transposed.table);
        for _ in 0..SINKHORN_ROUNDS {
            balance(&transposed, &mut column_weights, &row_weights);
            balance(residuals, &mut row_weights, &column_weights);
        }
        let roots = |weights: Vec<f64>| weights.into_iter().map(f64::sqrt).collect();
        Self { of_rows: roots(row_weights), of_columns: roots(column_weights) }
    }
}

/// 1 for each row of `table` that takes part, and 0 for the others.
fn has_enough_cells(table: &Sparse<'_>) -> Vec<f64> {
    let (n, d) = table.shape();
    (0..n).map(|i| f64::from(table.row(i).1.len() >= LEAST_CELLS.min(d / 2))).collect()
}

/// Sets the positive `weights` of the rows so that their squares, under `column_weights`, average 1.
fn balance(residuals: &SparseMinusLowRank<'_>, weights: &mut [f64], column_weights: &[f64]) {
    let SparseMinusLowRank { table, left, right } = residuals;
    let columns = column_weights.iter().filter(|&&weight| weight > 0.0).count() as f64;
    let of_outer_product: f64 =
        column_weights.iter().enumerate().map(|(j, weight)| weight * right[(j, 0)].powi(2)).sum();
    for (i, weight) in weights.iter_mut().enumerate().filter(|(_, weight)| **weight > 0.0) {
        let of_cell = |(j, value): (usize, f64)| {
            column_weights[j] * value * (value - 2.0 * left[(i, 0)] * right[(j, 0)])
        };
        let unlisted = left[(i, 0)].powi(2) * of_outer_product;
        let squares = unlisted + table.row_entries(i).map(of_cell).sum::<f64>();
        // A constant row is left with nothing but the rounding of that sum.
        *weight = if squares > f64::EPSILON.sqrt() * unlisted { columns / squares } else { 0.0 };
    }
}
