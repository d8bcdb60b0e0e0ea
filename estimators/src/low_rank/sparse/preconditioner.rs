//! The block-diagonal preconditioner: each row's and each column's own curvature, with all the others held fixed.
//!
//! A fitted value is r·c, for a row's vector r and a column's vector c. With hᵢⱼ the second derivative
//! of a cell's weighted loss, the block of row i is Σⱼ hᵢⱼcⱼcⱼᵀ and that of column j is Σᵢ hᵢⱼrᵢrᵢᵀ,
//! each restricted to the free (fitted) entries and with the ridges added to its diagonal.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use super::poisson_means::{Precision, Products, clamped_exp};
use super::problem::{Problem, Side, SparseLoss};
use crate::core::{Absent, Sparse};
use crate::numerics::indexed::{
    add_parts, dots, gather, padded, padded_width, scatter, split_rows_mut,
};
use crate::numerics::lanes::{self, LANES, Lanes, lower_triangle, packed_index};
use crate::numerics::linalg;
use crate::simd;

/// The factored curvatures of the rows and of the columns.
pub(super) struct BlockPreconditioner {
    rows: CholeskyBlocks,
    columns: CholeskyBlocks,
}

/// The Cholesky factors of one side's curvatures.
struct CholeskyBlocks {
    /// The entries of a vector that the factors act on.
    free: Vec<usize>,
    /// The packed factors, sixteen vectors side by side.
    triangles: Vec<Lanes>,
}

/// In single precision the diagonal is increased by this fraction, so that rounding leaves the matrices
/// positive definite.
const DIAGONAL_INFLATION: f64 = 1e-5;

/// A thread takes this many groups of sixteen vectors at a time.
const GROUPS_PER_JOB: usize = 256;

impl BlockPreconditioner {
    /// Computes and factors the curvatures of these `sides` at `point`. It acts as the identity on any other side.
    pub fn new(problem: &Problem<'_>, point: &[f64], precision: Precision, sides: &[Side]) -> Self {
        let (n, d) = problem.table.shape();
        let (rows, columns) = problem.sides(point);
        let free_entries =
            |side| if sides.contains(&side) { problem.free_entries(side) } else { Vec::new() };
        let row_entries = free_entries(Side::Rows);
        let column_entries = free_entries(Side::Columns);
        // A row's curvature is a weighted sum of the outer products of the columns' vectors, and the other way round.
        let row_features = packed_outer_products(problem.matrix(rows), &column_entries);
        let column_features = packed_outer_products(problem.matrix(columns), &row_entries);
        let mut row_sums = vec![0.0; n * (column_features.len() / d)];
        let mut column_sums = vec![0.0; d * (row_features.len() / n)];
        let products = Products {
            row_features: &row_features,
            column_features: &column_features,
            row_sums: &mut row_sums,
            column_sums: &mut column_sums,
        };
        sum_curvatures(problem, point, precision, products);
        drop((row_features, column_features));

        let inflation = if precision == Precision::Single { DIAGONAL_INFLATION } else { 0.0 };
        Self {
            rows: CholeskyBlocks::factor(problem, row_entries, row_sums, inflation),
            columns: CholeskyBlocks::factor(problem, column_entries, column_sums, inflation),
        }
    }

    /// Multiplies `vector` by the inverse of the preconditioner, in place.
    pub fn solve(&self, problem: &Problem<'_>, vector: &mut [f64]) {
        let (rows, columns) = problem.sides_mut(vector);
        let mut jobs = Vec::new();
        for (CholeskyBlocks { free, triangles }, vectors) in
            [(&self.rows, rows), (&self.columns, columns)]
        {
            if !free.is_empty() {
                let triangles = triangles.chunks(GROUPS_PER_JOB * packed_index(free.len(), 0));
                let vectors = vectors.chunks_mut(GROUPS_PER_JOB * LANES * problem.stride);
                jobs.extend(triangles.zip(vectors).map(|job| (free, job)));
            }
        }
        problem.context.map_if(problem.parts.len() > 1, jobs, |(free, (triangles, vectors))| {
            solve_each(free, problem.stride, triangles, vectors);
        });
    }
}

/// Returns the packed lower triangle of zzᵀ for each row of `vectors`, where z holds these `entries` of
/// the row. Each triangle is padded to the SIMD width.
fn packed_outer_products(vectors: MatRef<'_, f64>, entries: &[usize]) -> Vec<f64> {
    let pairs: Vec<_> = lower_triangle(entries.len()).collect();
    padded(vectors.nrows(), pairs.len().max(1), |i, at| {
        pairs.get(at).map_or(0.0, |&(a, b)| vectors[(i, entries[a])] * vectors[(i, entries[b])])
    })
}

/// Writes H × `column_features` to the `row_sums` of `products`, and Hᵀ × `row_features` to its
/// `column_sums`, where H = (hᵢⱼ) at `point`. Both sums must start at zero.
fn sum_curvatures(
    problem: &Problem<'_>,
    point: &[f64],
    precision: Precision,
    products: Products<'_>,
) {
    let Products { row_features, column_features, row_sums, column_sums } = products;
    let (n, d) = problem.table.shape();
    let has_zeros = problem.table.absent() == Absent::Zero;
    if has_zeros && problem.spec.loss == SparseLoss::SquaredError {
        // Every cell has curvature 2, so all rows have the same sum, and so have all columns.
        for (sums, features, count) in
            [(row_sums, column_features, d), (column_sums, row_features, n)]
        {
            let width = features.len() / count;
            let features = MatRef::from_column_major_slice(features, width, count);
            let total = linalg::product(features, Mat::full(count, 1, 2.0).as_ref());
            sums.chunks_exact_mut(width).for_each(|sum| sum.copy_from_slice(total.col_as_slice(0)));
        }
        return;
    }
    if has_zeros {
        // A count's curvature is taken as (mean + y)/2, and this is the means' half.
        let products = Products { row_features, column_features, row_sums, column_sums };
        problem.poisson_means(point).add_products(precision, products);
        row_sums.iter_mut().chain(&mut *column_sums).for_each(|sum| *sum *= 0.5);
    }
    let parts = split_rows_mut(row_sums, column_features.len() / d, &problem.parts);
    let parts = problem.context.map(parts, |(part, row_sums)| {
        let mut part_sums = vec![0.0; column_sums.len()];
        for block in problem.column_blocks.iter() {
            let products =
                Products { row_features, column_features, row_sums, column_sums: &mut part_sums };
            add_listed_curvatures(problem, block, point, part.clone(), products);
        }
        part_sums
    });
    add_parts(column_sums, &parts);
}

impl CholeskyBlocks {
    /// Factors the packed curvatures of the `free` entries, after multiplying their diagonals by 1 +
    /// `inflation` and adding the ridges.
    fn factor(
        problem: &Problem<'_>,
        free: Vec<usize>,
        curvatures: Vec<f64>,
        inflation: f64,
    ) -> Self {
        let spec = problem.spec;
        let ridge = |&entry: &usize| {
            if entry < spec.rank { spec.ridge } else { spec.intercept_ridge.unwrap_or(0.0) }
        };
        let ridges: Vec<f64> = free.iter().map(ridge).collect();
        let size = packed_index(free.len(), 0);
        let stride = padded_width(size.max(1));
        let mut triangles = vec![Lanes::ZERO; (curvatures.len() / stride).div_ceil(LANES) * size];
        let jobs = triangles
            .chunks_mut(GROUPS_PER_JOB * size.max(1))
            .zip(curvatures.chunks(GROUPS_PER_JOB * LANES * stride));
        problem.context.map_if(problem.parts.len() > 1, jobs, |(triangles, curvatures)| {
            factor_each(&ridges, inflation, curvatures, triangles);
        });
        Self { free, triangles }
    }
}

/// Writes to `triangles` the Cholesky factor of each packed matrix in `sums`, sixteen side by side.
/// Diagonal entry a is first multiplied by 1 + `inflation` and increased by `penalties[a]`.
#[pulp::with_simd(factor_each = simd::arch())]
#[inline(always)]
fn factor_each_with<S: Simd>(
    _: S,
    penalties: &[f64],
    inflation: f64,
    sums: &[f64],
    triangles: &mut [Lanes],
) {
    let size = packed_index(penalties.len(), 0);
    for (triangle, sums) in
        triangles.chunks_exact_mut(size).zip(sums.chunks(LANES * padded_width(size)))
    {
        for (lane, entries) in sums.chunks_exact(padded_width(size)).enumerate() {
            triangle.iter_mut().zip(entries).for_each(|(entry, &sum)| entry[lane] = sum);
        }
        for (a, &penalty) in penalties.iter().enumerate() {
            triangle[packed_index(a, a)] =
                triangle[packed_index(a, a)] * (1.0 + inflation) + penalty;
        }
        lanes::cholesky_in_place(triangle, penalties.len());
    }
}

/// Replaces the `free` entries z of each of the `vectors` by (LLᵀ)⁻¹z, where L is that vector's factor
/// in `triangles`.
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
        for (lane, entries) in vectors.chunks_exact(stride).enumerate() {
            right.iter_mut().zip(free).for_each(|(entry, &at)| entry[lane] = entries[at]);
        }
        lanes::forward_substitute(triangle, &mut right);
        lanes::back_substitute(triangle, &mut right);
        for (lane, entries) in vectors.chunks_exact_mut(stride).enumerate() {
            right.iter().zip(free).for_each(|(entry, &at)| entries[at] = entry[lane]);
        }
    }
}

/// Adds the terms of [`sum_curvatures`] that come from the cells which `table` lists in a `part` of the
/// rows.
///
/// A count's curvature is taken as (mean + y)/2. That is about the mean at the optimum, and keeps
/// Newton's step from overshooting where the mean is far too low. If the unlisted cells are zeros, only
/// y/2 is added here.
#[pulp::with_simd(add_listed_curvatures = simd::arch())]
#[inline(always)]
fn add_listed_curvatures_with<S: Simd>(
    _: S,
    problem: &Problem<'_>,
    table: &Sparse<'_>,
    point: &[f64],
    part: Range<usize>,
    products: Products<'_>,
) {
    let Products { row_features, column_features, row_sums, column_sums } = products;
    let stride = problem.stride;
    let (rows, columns) = problem.sides(point);
    let (n, d) = table.shape();
    let width = row_features.len() / n;
    let mut curvatures = Vec::new();
    let mut work = Vec::new();
    for (i, row_sum) in part.zip(row_sums.chunks_exact_mut(column_features.len() / d)) {
        let (indices, values) = table.row(i);
        curvatures.clear();
        match (problem.spec.loss, table.absent(), table.weights()) {
            (SparseLoss::SquaredError, _, Some(weights)) => {
                curvatures.extend(weights[table.span(i)].iter().map(|w| 2.0 * w));
            }
            (SparseLoss::SquaredError, _, None) => curvatures.resize(values.len(), 2.0),
            (SparseLoss::Poisson, Absent::Zero, _) => {
                curvatures.extend(values.iter().map(|y| 0.5 * y.max(0.0)))
            }
            (SparseLoss::Poisson, ..) => {
                dots::<S>(
                    &mut curvatures,
                    &mut work,
                    indices,
                    &rows[i * stride..][..stride],
                    columns,
                );
                for (x, y) in curvatures.iter_mut().zip(values) {
                    *x = 0.5 * (clamped_exp::<S>(*x) + y);
                }
            }
        }
        gather::<S>(row_sum, indices, &curvatures, column_features);
        scatter::<S>(column_sums, indices, &curvatures, &row_features[i * width..][..width]);
    }
}
