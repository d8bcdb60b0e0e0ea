//! Each row's and each column's own curvature, with all the others held still.

use std::ops::Range;

use pulp::Simd;

use super::means::{Precision, mean_at};
use super::problem::{Law, Problem, Side};
use crate::core::{Absent, Sparse};
use crate::numerics::indexed::{
    add_parts, dots, gather, padded, padded_width, scatter, split_rows_mut,
};
use crate::numerics::lanes::{self, LANES, Lanes, lower_triangle, packed_index};
use crate::numerics::linalg;
use crate::simd;

/// The Cholesky factors of the curvatures, sixteen side by side, for the rows and for the columns.
pub(super) struct Metric([Factors; 2]);

struct Factors {
    free: Vec<usize>,
    triangles: Vec<Lanes>,
}

/// Added to the diagonal, in proportion, so that rounding in single precision leaves the matrices definite.
const LIFT: f64 = 1e-5;

/// Groups of sixteen in one job.
const JOB: usize = 256;

impl Metric {
    /// The curvatures of these `sides`. Solving leaves any other side as it is.
    pub fn at(problem: &Problem<'_>, point: &[f64], precision: Precision, sides: &[Side]) -> Self {
        let ((n, d), (rows, columns)) = (problem.table.shape(), problem.sides(point));
        let free = [Side::Rows, Side::Columns]
            .map(|side| if sides.contains(&side) { problem.free(side) } else { Vec::new() });
        // A row's curvature is a weighted sum of the columns' products of pairs, and the other way round.
        let products = |vectors: &[f64], free: &[usize]| {
            let (pairs, vectors): (Vec<_>, _) =
                (lower_triangle(free.len()).collect(), problem.matrix(vectors));
            padded(vectors.nrows(), pairs.len().max(1), |i, at| {
                pairs.get(at).map_or(0.0, |&(a, b)| vectors[(i, free[a])] * vectors[(i, free[b])])
            })
        };
        let (of_rows, of_columns) = (products(rows, &free[1]), products(columns, &free[0]));
        let widths = [of_columns.len() / d, of_rows.len() / n];
        let (mut by_row, mut by_column) = (vec![0.0; n * widths[0]], vec![0.0; d * widths[1]]);

        match (problem.table.absent(), problem.form.law) {
            (Absent::Zero, Law::Gaussian) => {
                for (sums, products, width) in
                    [(&mut by_row, &of_columns, widths[0]), (&mut by_column, &of_rows, widths[1])]
                {
                    let all = faer::MatRef::from_column_major_slice(
                        products,
                        width,
                        products.len() / width,
                    );
                    let total = linalg::product(all, faer::Mat::full(all.ncols(), 1, 2.0).as_ref());
                    sums.chunks_exact_mut(width)
                        .for_each(|own| own.copy_from_slice(total.col_as_slice(0)));
                }
            }
            (absent, _) => {
                if absent == Absent::Zero {
                    problem.means(point).weigh(
                        precision,
                        (&of_rows, &of_columns),
                        (&mut by_row, &mut by_column),
                    );
                    by_row.iter_mut().chain(&mut by_column).for_each(|sum| *sum *= 0.5);
                }
                let parts = problem.context.map(
                    split_rows_mut(&mut by_row, widths[0], &problem.parts),
                    |(part, by_row)| {
                        let mut by_column = vec![0.0; d * widths[1]];
                        for slab in problem.slabs.iter() {
                            add_listed(
                                problem,
                                slab,
                                point,
                                part.clone(),
                                (&of_rows, &of_columns),
                                (by_row, &mut by_column),
                            );
                        }
                        by_column
                    },
                );
                add_parts(&mut by_column, &parts);
            }
        }
        drop((of_rows, of_columns));
        let lift = if precision == Precision::Single { LIFT } else { 0.0 };
        let [rows, columns] = free;
        Self(
            [(rows, by_row), (columns, by_column)]
                .map(|(free, sums)| Factors::of(problem, free, &sums, lift)),
        )
    }

    /// Replaces `vector` by the inverse curvatures times it.
    pub fn solve(&self, problem: &Problem<'_>, vector: &mut [f64]) {
        let (rows, columns) = problem.sides_mut(vector);
        let sides =
            self.0.iter().zip([rows, columns]).filter(|(factors, _)| !factors.free.is_empty());
        let jobs = sides.flat_map(|(Factors { free, triangles }, vectors)| {
            let triangles = triangles.chunks(JOB * packed_index(free.len(), 0));
            triangles
                .zip(vectors.chunks_mut(JOB * LANES * problem.stride))
                .map(move |job| (free, job))
        });
        problem.context.map_if(problem.parts.len() > 1, jobs, |(free, (triangles, vectors))| {
            solve_each(free, problem.stride, triangles, vectors);
        });
    }
}

impl Factors {
    /// Of the packed triangles among `sums`, with the penalties added.
    fn of(problem: &Problem<'_>, free: Vec<usize>, sums: &[f64], lift: f64) -> Self {
        let (size, form) = (packed_index(free.len(), 0), problem.form);
        let penalty = |place: &usize| {
            if *place < form.rank { form.ridge } else { form.intercept_ridge.unwrap_or(0.0) }
        };
        let (penalties, width): (Vec<f64>, _) =
            (free.iter().map(penalty).collect(), padded_width(size.max(1)));
        let mut triangles = vec![Lanes::ZERO; (sums.len() / width).div_ceil(LANES) * size];
        let jobs = triangles.chunks_mut(JOB * size.max(1)).zip(sums.chunks(JOB * LANES * width));
        problem.context.map_if(problem.parts.len() > 1, jobs, |(triangles, sums)| {
            factor_each((&penalties, lift), sums, triangles);
        });
        Self { free, triangles }
    }
}

#[pulp::with_simd(factor_each = simd::arch())]
#[inline(always)]
fn factor_each_with<S: Simd>(_: S, diagonal: (&[f64], f64), sums: &[f64], triangles: &mut [Lanes]) {
    let (penalties, lift) = diagonal;
    let size = packed_index(penalties.len(), 0);
    for (triangle, sums) in
        triangles.chunks_exact_mut(size).zip(sums.chunks(LANES * padded_width(size)))
    {
        for (lane, own) in sums.chunks_exact(padded_width(size)).enumerate() {
            triangle.iter_mut().zip(own).for_each(|(entry, &sum)| entry[lane] = sum);
        }
        for (a, &penalty) in penalties.iter().enumerate() {
            triangle[packed_index(a, a)] = triangle[packed_index(a, a)] * (1.0 + lift) + penalty;
        }
        lanes::cholesky_in_place(triangle, penalties.len());
    }
}

#[pulp::with_simd(solve_each = simd::arch())]
#[inline(always)]
fn solve_each_with<S: Simd>(
    _: S,
    free: &[usize],
    stride: usize,
    triangles: &[Lanes],
    vectors: &mut [f64],
) {
    let mut right = vec![Lanes::ZERO; free.len()];
    for (triangle, vectors) in
        triangles.chunks_exact(packed_index(free.len(), 0)).zip(vectors.chunks_mut(LANES * stride))
    {
        for (lane, own) in vectors.chunks_exact(stride).enumerate() {
            right.iter_mut().zip(free).for_each(|(entry, &place)| entry[lane] = own[place]);
        }
        lanes::forward_substitute(triangle, &mut right);
        lanes::back_substitute(triangle, &mut right);
        for (lane, own) in vectors.chunks_exact_mut(stride).enumerate() {
            right.iter().zip(free).for_each(|(entry, &place)| own[place] = entry[lane]);
        }
    }
}

/// Adds the listed cells' share of the curvatures.
///
/// A count's is taken as (mean + y)/2. That is about the mean at the optimum, and keeps Newton's step from overshooting where the mean is far too low.
#[pulp::with_simd(add_listed = simd::arch())]
#[inline(always)]
fn add_listed_with<S: Simd>(
    _: S,
    problem: &Problem<'_>,
    table: &Sparse<'_>,
    point: &[f64],
    part: Range<usize>,
    products: (&[f64], &[f64]),
    sums: (&mut [f64], &mut [f64]),
) {
    let (&Problem { stride, .. }, (rows, columns)) = (problem, problem.sides(point));
    let (((of_rows, of_columns), (by_row, by_column)), (n, d)) = ((products, sums), table.shape());
    let (mut cells, mut work, width) = (Vec::new(), Vec::new(), of_rows.len() / n);
    for (i, by_row) in part.zip(by_row.chunks_exact_mut(of_columns.len() / d)) {
        let (indices, values) = table.row(i);
        cells.clear();
        match (problem.form.law, table.absent(), table.weights()) {
            (Law::Gaussian, _, Some(weights)) => {
                cells.extend(weights[table.span(i)].iter().map(|w| 2.0 * w))
            }
            (Law::Gaussian, ..) => cells.resize(values.len(), 2.0),
            (_, Absent::Zero, _) => cells.extend(values.iter().map(|y| 0.5 * y.max(0.0))),
            _ => {
                dots::<S>((&mut cells, &mut work), indices, &rows[i * stride..][..stride], columns);
                for (x, y) in cells.iter_mut().zip(values) {
                    *x = 0.5 * (mean_at::<S>(*x) + y);
                }
            }
        }
        gather::<S>(by_row, indices, &cells, of_columns);
        scatter::<S>(by_column, indices, &cells, &of_rows[i * width..][..width]);
    }
}
