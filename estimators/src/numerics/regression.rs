//! The least squares of each row of a sparse table on one design.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use super::indexed::{cut, gather, padded, stride_of};
use super::lanes::{packed, triangle};
use super::linalg;
use super::shifted::parts_of;
use crate::core::{Absent, Context, Sparse};
use crate::simd;

/// Each row's u that minimises Σⱼ wⱼ (yⱼ − bⱼ − u·vⱼ)² + Σₐ `penalties[a]` uₐ² over its observed cells.
pub(crate) struct Regression<'a> {
    /// The d × p matrix of the vⱼ.
    pub design: MatRef<'a, f64>,
    pub intercepts: &'a [f64],
    pub penalties: &'a [f64],
    /// A row whose equations have a pivot this small, or that has no cell, is left blank.
    pub least_pivot: f64,
}

/// What each column adds to a row's equations, as padded matrices.
struct Terms {
    /// vⱼ
    design: Vec<f64>,
    /// The packed triangle of vⱼvⱼᵀ, and then −bⱼvⱼ. Empty if only the sums below are needed.
    products: Vec<f64>,
    /// The sum of those over the cells that count without being listed, in a whole row and in one with hidden cells.
    unlisted: [Vec<f64>; 2],
}

impl Regression<'_> {
    /// The n × p coefficients.
    pub(crate) fn solve(&self, table: &Sparse<'_>, context: &Context) -> Mat<f64> {
        let ((d, p), v) = (self.design.shape(), self.design);
        let pairs: Vec<(usize, usize)> = triangle(p).collect();
        let has_gaps = table.absent() == Absent::Missing
            || (!table.is_complete() && table.listed().iter().any(|y| y.is_nan()));
        let products =
            padded(if has_gaps { d } else { 0 }, pairs.len() + p, |j, at| match pairs.get(at) {
                Some(&(a, b)) => v[(j, a)] * v[(j, b)],
                None => -self.intercepts[j] * v[(j, at - pairs.len())],
            });
        let unlisted = [None, table.hidden()].map(|block| {
            let counts =
                |j: usize| table.absent() == Absent::Zero && block.is_none_or(|b| !b.columns[j]);
            let counted = Mat::from_fn(d, p + 1, |j, a| {
                f64::from(counts(j)) * if a < p { v[(j, a)] } else { -self.intercepts[j] }
            });
            let sums = linalg::product(counted.transpose(), v);
            padded(1, pairs.len() + p, |_, at| {
                sums[pairs.get(at).copied().unwrap_or_else(|| (p, at - pairs.len()))]
            })
        });
        let terms = Terms { design: padded(d, p, |j, a| v[(j, a)]), products, unlisted };
        let mut solved = vec![0.0; table.shape().0 * p];
        context.map(cut(&mut solved, p, &parts_of(table)), |(rows, own)| {
            solve_rows(self, &terms, table, rows, own);
        });
        MatRef::from_row_major_slice(&solved, table.shape().0, p).to_owned()
    }
}

#[pulp::with_simd(solve_rows = simd::arch())]
#[inline(always)]
fn solve_rows_with<S: Simd>(
    _: S,
    regression: &Regression<'_>,
    terms: &Terms,
    table: &Sparse<'_>,
    rows: Range<usize>,
    solved: &mut [f64],
) {
    let (p, has_zeros) = (regression.design.ncols(), table.absent() == Absent::Zero);
    let (mut factors, mut lower, mut right) =
        (Vec::new(), vec![0.0; p * p], vec![0.0; stride_of(p)]);
    for (i, solved) in rows.zip(solved.chunks_exact_mut(p)) {
        let (indices, values) = table.row(i);
        let weights = table.weights().map(|all| &all[table.span(i)]);
        let weight = |at: usize| weights.map_or(1.0, |weights| weights[at]);
        let mut sums = terms.unlisted[usize::from(table.hidden_in(i).is_some())].clone();
        // Among zeros every column has been counted, and a listed gap takes its own away.
        if !has_zeros || values.iter().any(|y| y.is_nan()) {
            let count = |(at, y): (usize, &f64)| {
                if has_zeros { -f64::from(y.is_nan()) } else { weight(at) }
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

        for (a, b) in triangle(p) {
            lower[a * p + b] =
                sums[packed(a, b)] + if a == b { regression.penalties[a] } else { 0.0 };
        }
        solved.iter_mut().zip(0..).for_each(|(x, a)| *x = right[a] + sums[packed(p, a)]);
        let has_cells = has_zeros || !indices.is_empty();
        if !(has_cells && linalg::solve_small(&mut lower, solved, regression.least_pivot)) {
            solved.fill(f64::NAN);
        }
    }
}
