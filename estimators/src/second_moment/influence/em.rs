//! The changes in the maximum-likelihood covariance of rows with missing cells.
//!
//! A constant 1 is appended to each row z, so that one matrix Σ holds the means too. Let K be the inverse of
//! Σ's block for a row's observed cells, padded with zeros, and let r = Kz. The likelihood equations are
//! Σ (rrᵀ − K) = 0 over the rows. With G = rrᵀ − K/2, a perturbation of the weights w therefore changes Σ by
//! the X that solves Σ (KXG + GXK) = Σ w (rrᵀ − K). Symmetric matrices are held as their lower triangles.

use std::collections::BTreeMap;

use faer::{Mat, MatRef};

use super::changes::{MatrixChanges, StandardizedRows};
use crate::core::{Context, Data, Perturbations, Result, Term};
use crate::influence::{require_affordable, singular_information};
use crate::numerics::linalg::{self, Cholesky};
use crate::numerics::vector::axpy;

/// The number of patterns of missing cells that go into one matrix product.
const BLOCK_PATTERNS: usize = 128;

/// This many operations take about a second.
const QUICK_OPERATIONS: f64 = 2e10;

/// The position of entry (i, j) in a lower triangle that is listed row by row.
fn position(i: usize, j: usize) -> usize {
    i.max(j) * (i.max(j) + 1) / 2 + i.min(j)
}

/// The entries of the lower triangle of a matrix of this `width`, in the order of [`position`].
fn triangle(width: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..width).flat_map(|i| (0..=i).map(move |j| (i, j)))
}

/// The operations that forming and factoring the information take, for so many `columns` and `patterns`.
fn operations(columns: usize, patterns: usize) -> f64 {
    let size = position(columns + 1, 0) as f64;
    size * size * (2.0 * patterns as f64 + size / 3.0)
}

/// Whether the influence is quick to compute, even if every incomplete row of `data` has its own pattern.
pub(super) fn is_quick(data: &Data<'_>) -> bool {
    operations(data.columns(), data.rows().min(data.missing_cells())) <= QUICK_OPERATIONS
}

/// The changes in the `covariance` of the standardised `rows`, along the `vectors`.
pub(super) fn changes(
    rows: &StandardizedRows<'_>,
    covariance: MatRef<'_, f64>,
    vectors: MatRef<'_, f64>,
    perturbations: &Perturbations,
    context: &Context,
) -> Result<MatrixChanges> {
    let (d, k) = vectors.shape();
    let width = d + usize::from(rows.intercept);
    let size = position(width, 0);
    let values = rows.data.values();
    // A column that never varies is treated as missing throughout.
    let is_observed =
        |i: usize, j: usize| j == d || (!values[(i, j)].is_nan() && rows.inverses[j] > 0.0);
    let mut patterns: BTreeMap<Vec<bool>, Vec<Term>> = BTreeMap::new();
    for term in &perturbations.terms {
        patterns
            .entry((0..width).map(|j| is_observed(term.row, j)).collect())
            .or_default()
            .push(*term);
    }
    let cells = size * (3 * size + perturbations.count() + d * (k + 1));
    require_affordable(operations(d, patterns.len()), 8.0 * cells as f64)?;

    // The likelihood's own estimate has the divisor n.
    let n = rows.data.rows() as f64;
    let divisor_ratio = (n - f64::from(rows.intercept)) / n;
    let moment = |i: usize, j: usize| {
        if i == d || j == d { f64::from(i == j) } else { covariance[(i, j)] * divisor_ratio }
    };
    let mut scores = Mat::zeros(size, perturbations.count());
    let mut cross = Mat::zeros(size, size);
    let patterns: Vec<_> = patterns.into_iter().collect();
    for block in patterns.chunks(BLOCK_PATTERNS) {
        context.checkpoint(0, 0)?;
        let mut precisions = Mat::zeros(size, block.len());
        let mut residual_sums = Mat::zeros(size, block.len());
        for (p, (pattern, terms)) in block.iter().enumerate() {
            let precision = padded_inverse(pattern, &moment)?;
            let lower = precisions.col_as_slice_mut(p);
            triangle(width).zip(&mut *lower).for_each(|(entry, to)| *to = precision[entry]);
            let mut score = vec![0.0; size];
            for term in terms {
                let row = Mat::from_fn(width, 1, |j, _| match pattern[j] {
                    true if j == d => 1.0,
                    true => (values[(term.row, j)] - rows.means[j]) * rows.inverses[j],
                    false => 0.0,
                });
                let residuals = linalg::product(precision.as_ref(), row.as_ref());
                let residuals = residuals.col_as_slice(0);
                for (((i, j), entry), precision) in triangle(width).zip(&mut score).zip(&*lower) {
                    *entry = residuals[i] * residuals[j] - precision;
                }
                axpy(scores.col_as_slice_mut(term.perturbation), term.weight, &score);
                let copies = term.weight * term.weight;
                axpy(residual_sums.col_as_slice_mut(p), copies, &score);
                axpy(residual_sums.col_as_slice_mut(p), 0.5 * copies, lower);
            }
        }
        linalg::multiply_add(cross.as_mut(), 1.0, precisions.as_ref(), residual_sums.transpose());
    }

    let mut functionals = functionals(vectors, size);
    information(&cross, width)?.solve(functionals.as_mut());
    Ok(MatrixChanges::from_sums(linalg::product(functionals.transpose(), scores.as_ref()), d))
}

/// The inverse of the block of a `matrix` for the cells that `is_observed` marks, with zeros for the others.
fn padded_inverse(is_observed: &[bool], matrix: &impl Fn(usize, usize) -> f64) -> Result<Mat<f64>> {
    let width = is_observed.len();
    let is_kept = |i: usize, j: usize| is_observed[i] && is_observed[j];
    let block =
        Mat::from_fn(
            width,
            width,
            |i, j| if is_kept(i, j) { matrix(i, j) } else { f64::from(i == j) },
        );
    let mut inverse = Mat::from_fn(width, width, |i, j| f64::from(i == j && is_observed[i]));
    Cholesky::new(block).ok_or_else(singular_information)?.solve(inverse.as_mut());
    Ok(inverse)
}

/// Factors the map from X to Σ (KXG + GXK), given the sum `cross` of the outer products of K and G.
///
/// The unknowns are the entries below X's diagonal and half of those on it, which makes the map symmetric.
fn information(cross: &Mat<f64>, width: usize) -> Result<Cholesky> {
    let entries: Vec<(usize, usize)> = triangle(width).collect();
    let both = |first: usize, second: usize| cross[(first, second)] + cross[(second, first)];
    let information = Mat::from_fn(entries.len(), entries.len(), |r, s| {
        let (a, b) = entries[r];
        let (c, e) = entries[s];
        let sum = both(position(a, c), position(b, e)) + both(position(a, e), position(b, c));
        // The entries of a constant column occur in no equation, and are held at 0.
        if r == s && sum == 0.0 { 1.0 } else { sum }
    });
    Cholesky::new(information).ok_or_else(singular_information)
}

/// The coefficients, on the `size` unknowns, of each entry of X × `vectors` and then of X's diagonal.
fn functionals(vectors: MatRef<'_, f64>, size: usize) -> Mat<f64> {
    let (d, k) = vectors.shape();
    let mut functionals = Mat::zeros(size, d * (k + 1));
    for i in 0..d {
        for a in 0..k {
            for j in 0..d {
                functionals[(position(i, j), a * d + i)] =
                    vectors[(j, a)] * if i == j { 2.0 } else { 1.0 };
            }
        }
        functionals[(position(i, i), k * d + i)] = 2.0;
    }
    functionals
}
