//! Ridge regression of each row of a sparse table on one design matrix, which gives the rows'
//! scores.
//!
//! The table's unlisted cells, which it does not store, are either all zeros or all missing.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use super::indexed::{gather, padded, padded_width, partition_rows, split_rows_mut};
use super::lanes::{lower_triangle, packed_index};
use super::linalg;

use crate::core::{Absent, Context, Sparse};
use crate::simd;

/// For each row, the problem of finding the u that minimises Σⱼ wⱼ (yⱼ − bⱼ − u·vⱼ)² + Σₐ λₐ uₐ²
/// over the row's observed cells.
pub(crate) struct Regression<'a> {
    /// The d × p matrix whose rows are the vⱼ.
    pub design: MatRef<'a, f64>,
    /// The bⱼ.
    pub intercepts: &'a [f64],
    /// The λₐ.
    pub penalties: &'a [f64],
    /// A row's coefficients are NaN if its normal equations have a pivot this small, or if it has
    /// no cell.
    pub min_pivot: f64,
}

/// What each column contributes to a row's normal equations, as padded matrices.
struct ColumnTerms {
    /// The vⱼ.
    design: Vec<f64>,
    /// The packed lower triangle of vⱼvⱼᵀ, followed by −bⱼvⱼ. It is empty if no cell is missing,
    /// since `unlisted` then suffices.
    products: Vec<f64>,
    /// The sum of those products over the columns that count as observed without being listed. The
    /// first is for an ordinary row, and the second for a row with held-out cells.
    unlisted: [Vec<f64>; 2],
}

impl Regression<'_> {
    /// Solves every row's problem, and returns the n × p coefficients.
    pub(crate) fn solve(&self, table: &Sparse<'_>, context: &Context) -> Mat<f64> {
        let (d, p) = self.design.shape();
        let design = self.design;
        let pairs: Vec<(usize, usize)> = lower_triangle(p).collect();
        let has_missing = table.absent() == Absent::Missing
            || (!table.is_complete() && table.stored_values().iter().any(|y| y.is_nan()));
        let products =
            padded(if has_missing { d } else { 0 }, pairs.len() + p, |j, at| match pairs.get(at) {
                Some(&(a, b)) => design[(j, a)] * design[(j, b)],
                None => -self.intercepts[j] * design[(j, at - pairs.len())],
            });
        let unlisted = [None, table.hidden()].map(|block| {
            let counts =
                |j: usize| table.absent() == Absent::Zero && block.is_none_or(|b| !b.columns[j]);
            let counted = Mat::from_fn(d, p + 1, |j, a| {
                f64::from(counts(j)) * if a < p { design[(j, a)] } else { -self.intercepts[j] }
            });
            let sums = linalg::product(counted.transpose(), design);
            padded(1, pairs.len() + p, |_, at| {
                sums[pairs.get(at).copied().unwrap_or_else(|| (p, at - pairs.len()))]
            })
        });
        let terms = ColumnTerms { design: padded(d, p, |j, a| design[(j, a)]), products, unlisted };
        let mut coefficients = vec![0.0; table.shape().0 * p];
        context.map(
            split_rows_mut(&mut coefficients, p, &partition_rows(table)),
            |(rows, part)| {
                solve_rows(self, &terms, table, rows, part);
            },
        );
        MatRef::from_row_major_slice(&coefficients, table.shape().0, p).to_owned()
    }
}

/// Builds and solves the normal equations (Σⱼ wⱼvⱼvⱼᵀ + diag(λ)) u = Σⱼ wⱼ(yⱼ − bⱼ)vⱼ of each of
/// these `rows`, with sums over its observed cells. Writes each u to the row-major `coefficients`,
/// or NaN if the row has no cell or its equations are singular.
#[pulp::with_simd(solve_rows = simd::arch())]
#[inline(always)]
fn solve_rows_with<S: Simd>(
    _: S,
    regression: &Regression<'_>,
    terms: &ColumnTerms,
    table: &Sparse<'_>,
    rows: Range<usize>,
    coefficients: &mut [f64],
) {
    let p = regression.design.ncols();
    let unlisted_are_zero = table.absent() == Absent::Zero;
    let mut factors = Vec::new();
    let mut lower = vec![0.0; p * p];
    let mut right = vec![0.0; padded_width(p)];
    for (i, coefficients) in rows.zip(coefficients.chunks_exact_mut(p)) {
        let (indices, values) = table.row(i);
        let weights = table.weights().map(|all| &all[table.span(i)]);
        let weight = |at: usize| weights.map_or(1.0, |weights| weights[at]);
        let mut sums = terms.unlisted[usize::from(table.hidden_in(i).is_some())].clone();
        // If unlisted cells are zeros, every column is in the sums already, and a missing cell is subtracted.
        if !unlisted_are_zero || values.iter().any(|y| y.is_nan()) {
            let count = |(at, y): (usize, &f64)| {
                if unlisted_are_zero { -f64::from(y.is_nan()) } else { weight(at) }
            };
            factors.clear();
            factors.extend(values.iter().enumerate().map(count));
            gather::<S>(&mut sums, indices, &factors, &terms.products);
        }
        factors.clear();
        factors.extend(
            values.iter().zip(0..).map(|(y, at)| if y.is_nan() { 0.0 } else { weight(at) * y }),
        );
        right.fill(0.0);
        gather::<S>(&mut right, indices, &factors, &terms.design);

        for (a, b) in lower_triangle(p) {
            lower[a * p + b] =
                sums[packed_index(a, b)] + if a == b { regression.penalties[a] } else { 0.0 };
        }
        coefficients
            .iter_mut()
            .zip(0..)
            .for_each(|(x, a)| *x = right[a] + sums[packed_index(p, a)]);
        let has_cells = unlisted_are_zero || !indices.is_empty();
        if !(has_cells && linalg::solve_small(&mut lower, coefficients, regression.min_pivot)) {
            coefficients.fill(f64::NAN);
        }
    }
}
