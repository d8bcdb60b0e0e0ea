//! A sparse table less a matrix of low rank, such as its column means, and its leading singular vectors.

use std::ops::Range;

use faer::{Mat, MatRef};
use pulp::Simd;

use super::eigenpairs::{self, Leading};
use super::indexed::{add_parts, cut, gather, padded, scatter, stride_of, unpadded};
use super::lanczos::BLOCK;
use super::linalg;
use crate::core::{Context, Result, Sparse, split};
use crate::simd;

/// M = `table` − `left` `right`ᵀ, with 0 in the table's unlisted cells. It is never formed.
pub(crate) struct Shifted<'a> {
    pub table: Sparse<'a>,
    pub left: Mat<f64>,
    pub right: Mat<f64>,
}

/// Each part of the rows has sums of its own for all columns, so there are few.
const MOST_PARTS: usize = 8;

/// A listed cell in a product with one vector takes as long as so many operations of a dense product.
const LISTED_CELL: f64 = 20.0;

/// The rows of `table` in parts for [`Context::map`], with about as many listed cells in each.
pub(crate) fn parts_of(table: &Sparse<'_>) -> Vec<Range<usize>> {
    let ((n, d), cells) = (table.shape(), table.listed().len());
    let ends: Vec<usize> = (0..n).map(|i| table.span(i).end).collect();
    let shares = split(cells, 8, (cells / (8 * d)).clamp(2, MOST_PARTS));
    let row = |cell: usize| if cell == cells { n } else { ends.partition_point(|&end| end < cell) };
    let firsts: Vec<usize> =
        [0].into_iter().chain(shares.iter().map(|share| row(share.end))).collect();
    firsts.array_windows().map(|&[start, end]| start..end).collect()
}

impl<'a> Shifted<'a> {
    /// Y − 1cᵀ
    pub(crate) fn centred(table: Sparse<'a>, centre: &[f64]) -> Self {
        let (n, d) = table.shape();
        Self { table, left: Mat::ones(n, 1), right: Mat::from_fn(d, 1, |j, _| centre[j]) }
    }

    /// The `wanted` leading eigenpairs of MᵀM, to `tolerance`. The iteration runs on M's shorter side.
    pub(crate) fn leading(
        &self,
        wanted: usize,
        tolerance: f64,
        context: &Context,
    ) -> Result<Leading> {
        let (n, d) = self.table.shape();
        if n >= d {
            let parts = parts_of(&self.table);
            let apply = |x: MatRef<'_, f64>| self.gram_times(&parts, x, context);
            let price = LISTED_CELL * self.table.listed().len() as f64;
            return eigenpairs::of_operator((d, price), wanted, tolerance, context, apply);
        }
        let tall = self.transposed();
        let mut found = tall.leading(wanted, tolerance, context)?;
        let vectors = tall.times(found.eigen.vectors.as_ref(), context);
        found.eigen.vectors = linalg::orthonormalise(vectors.as_ref());
        Ok(found)
    }

    pub(crate) fn transposed(&self) -> Shifted<'static> {
        Shifted {
            table: self.table.transposed(),
            left: self.right.clone(),
            right: self.left.clone(),
        }
    }

    /// M x
    pub(crate) fn times(&self, x: MatRef<'_, f64>, context: &Context) -> Mat<f64> {
        let (mut product, x_rows) = self.start_product(x);
        let parts = cut(&mut product, stride_of(x.ncols()), &parts_of(&self.table));
        context.map(parts, |(rows, own)| multiply(&self.table, rows, &x_rows, own, None));
        unpadded(&product, x.ncols()).to_owned()
    }

    /// MᵀM x in one pass over the cells.
    fn gram_times(
        &self,
        parts: &[Range<usize>],
        x: MatRef<'_, f64>,
        context: &Context,
    ) -> Mat<f64> {
        let ((mut product, x_rows), width) = (self.start_product(x), x.ncols());
        let mut sums = context.map(cut(&mut product, stride_of(width), parts), |(rows, own)| {
            if width == BLOCK {
                return multiply_block(&self.table, rows, &x_rows, own);
            }
            let mut sums = vec![0.0; x_rows.len()];
            multiply(&self.table, rows, &x_rows, own, Some(&mut sums));
            sums
        });
        let mut total = sums.remove(0);
        add_parts(&mut total, &sums);
        let mut total = unpadded(&total, width).to_owned();
        let along = linalg::product(self.left.transpose(), unpadded(&product, width));
        linalg::multiply_add(total.as_mut(), -1.0, self.right.as_ref(), along.as_ref());
        total
    }

    /// The low-rank part of M x, and x, both padded.
    fn start_product(&self, x: MatRef<'_, f64>) -> (Vec<f64>, Vec<f64>) {
        let (n, width, stride) = (self.left.nrows(), x.ncols(), stride_of(x.ncols()));
        let (mut product, along) =
            (vec![0.0; n * stride], linalg::product(self.right.transpose(), x));
        let into = faer::MatMut::from_row_major_slice_mut(&mut product, n, stride);
        linalg::multiply_add(into.subcols_mut(0, width), -1.0, self.left.as_ref(), along.as_ref());
        (product, padded(x.nrows(), width, |j, a| x[(j, a)]))
    }

    /// These `rows` of M, written out.
    pub(crate) fn block(&self, rows: Range<usize>) -> Mat<f64> {
        let (cells, d) = (self.table.write_out(rows.clone()), self.table.shape().1);
        let mut block = MatRef::from_row_major_slice(&cells, rows.len(), d).to_owned();
        let left = self.left.subrows(rows.start, rows.len());
        linalg::multiply_add(block.as_mut(), -1.0, left, self.right.transpose());
        block
    }
}

/// `product` += these `rows` of the table × `x`, and then `back` += their transpose × `product`.
#[pulp::with_simd(multiply = simd::arch())]
#[inline(always)]
fn multiply_with<S: Simd>(
    _: S,
    table: &Sparse<'_>,
    rows: Range<usize>,
    x: &[f64],
    product: &mut [f64],
    back: Option<&mut Vec<f64>>,
) {
    let mut back = back;
    for (i, product) in rows.zip(product.chunks_exact_mut(x.len() / table.shape().1)) {
        let (indices, values) = table.row(i);
        gather::<S>(product, indices, values, x);
        if let Some(back) = &mut back {
            scatter::<S>(back, indices, values, product);
        }
    }
}

/// A row of a Lanczos block, which fills one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f64; BLOCK]);

impl Line {
    const ZERO: Self = Self([0.0; BLOCK]);

    #[inline(always)]
    fn add_multiple<S: Simd>(&mut self, simd: S, factor: f64, other: &Self) {
        let factor = simd.splat_f64s(factor);
        let sums = S::as_mut_simd_f64s(&mut self.0).0;
        for (sum, &term) in sums.iter_mut().zip(S::as_simd_f64s(&other.0).0) {
            *sum = simd.mul_add_e_f64s(factor, term, *sum);
        }
    }
}

/// [`multiply`] for a Lanczos block, which returns the product with the transpose. The iteration spends
/// most of its time here, and with the width known and the rows aligned a cell takes one load and one store.
#[pulp::with_simd(multiply_block = simd::arch())]
#[inline(always)]
fn multiply_block_with<S: Simd>(
    simd: S,
    table: &Sparse<'_>,
    rows: Range<usize>,
    x: &[f64],
    product: &mut [f64],
) -> Vec<f64> {
    // So many sums are kept, so that no addition waits for the one before.
    const CHAINS: usize = 4;
    let x: Vec<Line> = x.as_chunks().0.iter().copied().map(Line).collect();
    let mut back = vec![Line::ZERO; x.len()];
    for (i, product) in rows.zip(product.as_chunks_mut().0) {
        let (indices, values) = table.row(i);
        let (index_groups, last_indices) = indices.as_chunks::<CHAINS>();
        let (value_groups, last_values) = values.as_chunks::<CHAINS>();
        let mut chains = [Line::ZERO; CHAINS];
        for (indices, values) in index_groups.iter().zip(value_groups) {
            for at in 0..CHAINS {
                chains[at].add_multiple(simd, values[at], &x[indices[at] as usize]);
            }
        }
        let mut sum = Line(*product);
        for (&j, &value) in last_indices.iter().zip(last_values) {
            sum.add_multiple(simd, value, &x[j as usize]);
        }
        for chain in chains {
            sum.add_multiple(simd, 1.0, &chain);
        }
        *product = sum.0;
        for (&j, &value) in indices.iter().zip(values) {
            back[j as usize].add_multiple(simd, value, &sum);
        }
    }
    back.iter().flat_map(|line| line.0).collect()
}
