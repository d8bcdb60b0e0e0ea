//! A sparse matrix minus one of low rank, such as its column means, and its leading singular
//! vectors.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use super::eigenpairs::{self, IterativeEigenpairs};
use super::indexed::{
    add_parts, gather, padded, padded_width, partition_rows, scatter, split_rows_mut, unpadded,
};
use super::lanczos::BLOCK_WIDTH;
use super::linalg;
use crate::core::{Context, Result, Sparse};
use crate::simd;

/// The matrix M = `table` − `left` `right`ᵀ, with 0 in the table's unlisted cells. It is never
/// formed.
pub(crate) struct SparseMinusLowRank<'a> {
    pub table: Sparse<'a>,
    pub left: Mat<f64>,
    pub right: Mat<f64>,
}

/// The cost of one listed cell in a product with one vector, in operations of a dense product.
const LISTED_CELL_COST: f64 = 20.0;

impl<'a> SparseMinusLowRank<'a> {
    /// The `table` with `centre[j]` subtracted from column j.
    pub(crate) fn centred(table: Sparse<'a>, centre: &[f64]) -> Self {
        let (n, d) = table.shape();
        Self { table, left: Mat::ones(n, 1), right: Mat::from_fn(d, 1, |j, _| centre[j]) }
    }

    /// The `wanted` leading eigenpairs of MᵀM, to a relative residual of `tolerance`. The iteration
    /// runs on M's shorter side.
    pub(crate) fn leading_eigenpairs(
        &self,
        wanted: usize,
        tolerance: f64,
        context: &Context,
    ) -> Result<IterativeEigenpairs> {
        let (n, d) = self.table.shape();
        if n >= d {
            let parts = partition_rows(&self.table);
            let apply = |x: MatRef<'_, f64>| self.gram_times(&parts, x, context);
            let cost = LISTED_CELL_COST * self.table.stored_values().len() as f64;
            return eigenpairs::from_operator(d, cost, wanted, tolerance, context, apply);
        }
        let tall = self.transposed();
        let mut found = tall.leading_eigenpairs(wanted, tolerance, context)?;
        let vectors = tall.times(found.eigen.vectors.as_ref(), context);
        found.eigen.vectors = linalg::orthonormalise(vectors.as_ref());
        Ok(found)
    }

    pub(crate) fn transposed(&self) -> SparseMinusLowRank<'static> {
        SparseMinusLowRank {
            table: self.table.transposed(),
            left: self.right.clone(),
            right: self.left.clone(),
        }
    }

    /// The product M `x`.
    pub(crate) fn times(&self, x: MatRef<'_, f64>, context: &Context) -> Mat<f64> {
        let (mut product, x_rows) = self.prepare_product(x);
        let parts =
            split_rows_mut(&mut product, padded_width(x.ncols()), &partition_rows(&self.table));
        context.map(parts, |(rows, part)| multiply(&self.table, rows, &x_rows, part, None));
        unpadded(&product, x.ncols()).to_owned()
    }

    /// Computes MᵀM `x` in one pass over the listed cells, whose rows are divided into `parts`.
    fn gram_times(
        &self,
        parts: &[Range<usize>],
        x: MatRef<'_, f64>,
        context: &Context,
    ) -> Mat<f64> {
        let (mut product, x_rows) = self.prepare_product(x);
        let width = x.ncols();
        let mut sums = context.map(
            split_rows_mut(&mut product, padded_width(width), parts),
            |(rows, part)| {
                if width == BLOCK_WIDTH {
                    return multiply_block(&self.table, rows, &x_rows, part);
                }
                let mut sums = vec![0.0; x_rows.len()];
                multiply(&self.table, rows, &x_rows, part, Some(&mut sums));
                sums
            },
        );
        let mut total = sums.remove(0);
        add_parts(&mut total, &sums);
        let mut total = unpadded(&total, width).to_owned();
        let coefficients = linalg::product(self.left.transpose(), unpadded(&product, width));
        linalg::multiply_add(total.as_mut(), -1.0, self.right.as_ref(), coefficients.as_ref());
        total
    }

    /// Returns −`left` `right`ᵀ `x`, which is the low-rank part of M `x`, and a copy of `x`. Both
    /// are stored row by row, with each row padded by zeros to a multiple of four entries.
    fn prepare_product(&self, x: MatRef<'_, f64>) -> (Vec<f64>, Vec<f64>) {
        let n = self.left.nrows();
        let width = x.ncols();
        let stride = padded_width(x.ncols());
        let mut product = vec![0.0; n * stride];
        let coefficients = linalg::product(self.right.transpose(), x);
        let into = faer::MatMut::from_row_major_slice_mut(&mut product, n, stride);
        linalg::multiply_add(
            into.subcols_mut(0, width),
            -1.0,
            self.left.as_ref(),
            coefficients.as_ref(),
        );
        (product, padded(x.nrows(), width, |j, a| x[(j, a)]))
    }

    /// These `rows` of M as a dense matrix.
    pub(crate) fn block(&self, rows: Range<usize>) -> Mat<f64> {
        let cells = self.table.dense_rows(rows.clone());
        let d = self.table.shape().1;
        let mut block = MatRef::from_row_major_slice(&cells, rows.len(), d).to_owned();
        let left = self.left.subrows(rows.start, rows.len());
        linalg::multiply_add(block.as_mut(), -1.0, left, self.right.transpose());
        block
    }
}

/// With A these `rows` of the `table`, adds A `x` to `product`. If there is a `transposed_product`,
/// it also adds Aᵀ times the updated `product` to that. The dense matrices are stored row by row,
/// with padded rows.
#[pulp::with_simd(multiply = simd::arch())]
#[inline(always)]
fn multiply_with<S: Simd>(
    _: S,
    table: &Sparse<'_>,
    rows: Range<usize>,
    x: &[f64],
    product: &mut [f64],
    transposed_product: Option<&mut Vec<f64>>,
) {
    let mut transposed_product = transposed_product;
    for (i, product) in rows.zip(product.chunks_exact_mut(x.len() / table.shape().1)) {
        let (indices, values) = table.row(i);
        gather::<S>(product, indices, values, x);
        if let Some(transposed_product) = &mut transposed_product {
            scatter::<S>(transposed_product, indices, values, product);
        }
    }
}

/// A row of a Lanczos block, which fills one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct BlockRow([f64; BLOCK_WIDTH]);

impl BlockRow {
    const ZERO: Self = Self([0.0; BLOCK_WIDTH]);

    /// Adds `factor` times `other`.
    #[inline(always)]
    fn axpy<S: Simd>(&mut self, simd: S, factor: f64, other: &Self) {
        let factor = simd.splat_f64s(factor);
        let sums = S::as_mut_simd_f64s(&mut self.0).0;
        for (sum, &term) in sums.iter_mut().zip(S::as_simd_f64s(&other.0).0) {
            *sum = simd.mul_add_e_f64s(factor, term, *sum);
        }
    }
}

/// With A these `rows` of the `table`, adds A `x` to `product`, and returns Aᵀ times the updated
/// `product`. The dense matrices are stored row by row, and have [`BLOCK_WIDTH`] columns.
///
/// This is [`multiply`] specialised to a Lanczos block. The iteration spends most of its time here,
/// and with the width known and the rows aligned a cell takes one load and one store.
#[pulp::with_simd(multiply_block = simd::arch())]
#[inline(always)]
fn multiply_block_with<S: Simd>(
    simd: S,
    table: &Sparse<'_>,
    rows: Range<usize>,
    x: &[f64],
    product: &mut [f64],
) -> Vec<f64> {
    // Several sums are kept, so that no addition waits for the one before.
    const ACCUMULATORS: usize = 4;
    let x: Vec<BlockRow> = x.as_chunks().0.iter().copied().map(BlockRow).collect();
    let mut transposed_product = vec![BlockRow::ZERO; x.len()];
    for (i, product) in rows.zip(product.as_chunks_mut().0) {
        let (indices, values) = table.row(i);
        let (index_groups, last_indices) = indices.as_chunks::<ACCUMULATORS>();
        let (value_groups, last_values) = values.as_chunks::<ACCUMULATORS>();
        let mut accumulators = [BlockRow::ZERO; ACCUMULATORS];
        for (indices, values) in index_groups.iter().zip(value_groups) {
            for at in 0..ACCUMULATORS {
                accumulators[at].axpy(simd, values[at], &x[indices[at] as usize]);
            }
        }
        let mut sum = BlockRow(*product);
        for (&j, &value) in last_indices.iter().zip(last_values) {
            sum.axpy(simd, value, &x[j as usize]);
        }
        for accumulator in accumulators {
            sum.axpy(simd, 1.0, &accumulator);
        }
        *product = sum.0;
        for (&j, &value) in indices.iter().zip(values) {
            transposed_product[j as usize].axpy(simd, value, &sum);
        }
    }
    transposed_product.iter().flat_map(|row| row.0).collect()
}
