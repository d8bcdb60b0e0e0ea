//! Products with the centred data M = Y − 1cᵀ, a block of rows at a time, so that M is never
//! formed.

use std::ops::Range;
use std::sync::Arc;

use faer::{ContiguousFwd, Mat, MatMut, MatRef};
use pulp::Simd;

use super::gram::{Centre, GramSum};
use super::linalg;
use super::panel;
use crate::core::{Context, DenseRef, Result, Work, blocks, split};
use crate::simd;

/// Cells in a block: it stays in the second-level cache between its centring and its products.
const BLOCK_CELLS: usize = 1 << 15;

/// Fewer rows than this make the products inefficient.
const MIN_BLOCK_ROWS: usize = 16;

/// The kernels of [`panel`] are the faster ones if a row has this many cells for each vector. They take
/// the vectors four at a time.
const MIN_PANEL_ASPECT: usize = 10;

/// The most parts that the rows are divided into, which bounds the number of threads in use.
const MAX_PARTS: usize = 64;

/// The matrix M, which is Y − 1cᵀ or its transpose. It is never formed.
#[derive(Clone, Copy)]
pub(crate) struct Centred<'a> {
    values: DenseRef<'a>,
    centre: &'a [f64],
    transposed: bool,
}

impl<'a> Centred<'a> {
    /// Views `values` with `centre[j]` subtracted from column j.
    pub(crate) fn new(values: impl Into<DenseRef<'a>>, centre: &'a [f64]) -> Self {
        Self { values: values.into(), centre, transposed: false }
    }

    pub(crate) fn transpose(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        let (n, d) = self.values.shape();
        if self.transposed { (d, n) } else { (n, d) }
    }

    /// Whether the values are in single precision, and so are the products in [`gram`](Self::gram).
    pub(crate) fn is_single(&self) -> bool {
        self.values.is_single()
    }

    pub(crate) fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// Returns these `rows` of M before centring, and the centres that are to be subtracted from
    /// them.
    fn uncentred_rows(&self, rows: Range<usize>) -> (DenseRef<'a>, Centre<'a>) {
        if self.transposed {
            (self.values.transpose().rows(rows.clone()), Centre::OfRows(&self.centre[rows]))
        } else {
            (self.values.rows(rows), Centre::OfColumns(self.centre))
        }
    }

    /// Divides the rows into parts for parallel work, where each part has an accumulator of `cells` numbers.
    pub(crate) fn partition_rows(&self, cells: usize) -> Vec<Range<usize>> {
        let (height, width) = self.shape();
        // The accumulators together stay under a sixteenth of the data.
        split(height, cells, (height * width / (16 * cells)).clamp(2, MAX_PARTS))
    }

    /// Centres the `rows` in blocks of at least `min_rows`, and calls `visit` with each block's range and cells.
    pub(crate) fn for_each_block(
        &self,
        rows: Range<usize>,
        min_rows: usize,
        mut visit: impl FnMut(Range<usize>, MatRef<'_, f64>),
    ) {
        let width = self.shape().1;
        let height = (BLOCK_CELLS / width).max(min_rows).max(MIN_BLOCK_ROWS).next_multiple_of(8);
        let mut buffer = Vec::new();
        for block in blocks(rows, height) {
            if self.transposed {
                let source = self.values.transpose().rows(block.clone()).transpose();
                visit(
                    block.clone(),
                    centre_into(&mut buffer, source, &self.centre[block]).transpose(),
                );
            } else {
                let source = self.values.rows(block.clone());
                visit(block, centre_into(&mut buffer, source, self.centre));
            }
        }
    }

    /// Accumulates a `rows` × `columns` matrix by calling `add` on each centred block of at least
    /// `min_rows` rows. The order of summation does not depend on the threads.
    pub(crate) fn sum_blocks(
        &self,
        context: &Context,
        rows: usize,
        columns: usize,
        min_rows: usize,
        add: impl Fn(&mut Mat<f64>, MatRef<'_, f64>) + Sync,
    ) -> Mat<f64> {
        let partial_sums = context.map(self.partition_rows(rows * columns), |part| {
            let mut sum = Mat::zeros(rows, columns);
            self.for_each_block(part, min_rows, |_, block| add(&mut sum, block));
            sum
        });
        let total = partial_sums.into_iter().reduce(|mut total, sum| {
            total += sum;
            total
        });
        total.unwrap_or_else(|| Mat::zeros(rows, columns))
    }

    /// The Gram matrix MᵀM.
    pub(crate) fn gram(&self, context: &Context) -> Mat<f64> {
        let (height, width) = self.shape();
        context.count(Work::flops(width * width), height);
        let sums = context.map(self.partition_rows(width * width), |rows| {
            let mut sum = GramSum::new(width);
            let (values, centre) = self.uncentred_rows(rows);
            sum.add(values, centre);
            sum
        });
        sums.into_iter().reduce(GramSum::merge).map_or(Mat::new(), GramSum::finish)
    }

    /// Returns MᵀM through the context's cache, so that the estimators of a simulation study that
    /// fit the same data compute it only once.
    pub(crate) fn shared_gram(&self, context: &Context) -> Result<Mat<f64>> {
        let DenseRef::Double(values) = self.values else { return Ok(self.gram(context)) };
        let key = format!("gram {} {:?}", self.transposed, self.centre);
        context.cached(&[values], &key, || Ok(self.gram(context))).map(Arc::unwrap_or_clone)
    }

    /// Computes MᵀM `x` in one pass over the data. The second result is the squared Frobenius norm
    /// of M if `with_squares`, and otherwise 0.
    pub(crate) fn gram_times(
        &self,
        context: &Context,
        x: MatRef<'_, f64>,
        with_squares: bool,
    ) -> (Mat<f64>, f64) {
        let (width, count) = x.shape();
        let x = x.to_owned();
        context.count(Work::flops(4 * width * count), self.shape().0);
        let parts = context.map(self.partition_rows(width * count), |rows| {
            let (values, centre) = self.uncentred_rows(rows);
            panel::gram_times(values, centre, &x, with_squares)
        });
        let mut product = Mat::zeros(width, count);
        let mut squares = 0.0;
        for (partial_product, partial_squares) in parts {
            product += partial_product;
            squares += partial_squares;
        }
        (product, squares)
    }

    /// The product M `x`.
    pub(crate) fn times(&self, context: &Context, x: MatRef<'_, f64>) -> Mat<f64> {
        self.fill_in_parts(context, x.ncols(), &|rows, mut part| {
            self.for_each_block(rows.clone(), 32, |at, block| {
                linalg::multiply(
                    part.as_mut().subrows_mut(at.start - rows.start, at.len()),
                    block,
                    x,
                );
            });
        })
    }

    /// The product M `x` by the kernels of [`panel`], which are faster if M has many columns and
    /// `x` has few.
    pub(crate) fn panel_times(&self, context: &Context, x: MatRef<'_, f64>) -> Mat<f64> {
        let x = x.to_owned();
        self.fill_in_parts(context, x.ncols(), &|rows, part| {
            let (values, centre) = self.uncentred_rows(rows);
            panel::times(values, centre, &x, part);
        })
    }

    /// Builds a matrix with as many rows as M, by calling `fill` on ranges of its rows in parallel.
    fn fill_in_parts(
        &self,
        context: &Context,
        columns: usize,
        fill: &(dyn Fn(Range<usize>, MatMut<'_, f64>) + Sync),
    ) -> Mat<f64> {
        let (height, width) = self.shape();
        context.count(Work::flops(2 * width * columns), height);
        let mut product = Mat::zeros(height, columns);
        let mut rest = product.as_mut();
        let mut parts = Vec::new();
        for rows in split(height, width * columns, MAX_PARTS) {
            let (part, below) = rest.split_at_row_mut(rows.len());
            parts.push((rows, part));
            rest = below;
        }
        context.map(parts, |(rows, part)| fill(rows, part));
        product
    }

    /// The upper triangular factor R of M's QR factorisation. RᵀR = MᵀM, but R does not square the
    /// condition number, so it keeps the small singular values accurate.
    pub(crate) fn qr_triangle(&self) -> Mat<f64> {
        let (height, width) = self.shape();
        let mut triangle = Mat::zeros(width, width);
        self.for_each_block(0..height, 2 * width, |_, block| {
            triangle = linalg::stacked_triangle(triangle.as_ref(), block);
        });
        triangle
    }
}

/// Computes (`values` − 1 `centre`ᵀ) `x` on this thread. A row with a missing cell comes out as
/// NaN.
pub(crate) fn project<'a>(
    values: impl Into<DenseRef<'a>>,
    centre: &[f64],
    x: MatRef<'_, f64>,
) -> Mat<f64> {
    let values = values.into();
    let context = Context::default().with_threads(1);
    let centred = Centred::new(values, centre);
    if values.is_row_major() && x.nrows() >= MIN_PANEL_ASPECT * x.ncols().next_multiple_of(4) {
        centred.panel_times(&context, x)
    } else {
        centred.times(&context, x)
    }
}

/// Writes `source` − 1cᵀ to `buffer` in the source's own layout, and returns a view of it.
fn centre_into<'b>(
    buffer: &'b mut Vec<f64>,
    source: DenseRef<'_>,
    centre: &[f64],
) -> MatRef<'b, f64> {
    match source {
        DenseRef::Double(source) => centre_matrix_into(buffer, source, centre),
        DenseRef::Single(source) => centre_matrix_into(buffer, source, centre),
    }
}

/// The work of [`centre_into`], for either type of cell.
fn centre_matrix_into<'b, T: Copy + Into<f64>>(
    buffer: &'b mut Vec<f64>,
    source: MatRef<'_, T>,
    centre: &[f64],
) -> MatRef<'b, f64> {
    let (n, d) = source.shape();
    buffer.resize(n * d, 0.0);
    if let Some(rows) = source.try_as_row_major() {
        subtract_from_rows(buffer, rows, centre);
        return MatRef::from_row_major_slice(buffer, n, d);
    }
    for (j, &shift) in centre.iter().enumerate() {
        let into = &mut buffer[j * n..][..n];
        match source.col(j).try_as_col_major() {
            Some(column) => subtract_constant(into, column.as_slice(), shift),
            None => {
                into.iter_mut().zip(source.col(j).iter()).for_each(|(x, &y)| *x = y.into() - shift)
            }
        }
    }
    MatRef::from_column_major_slice(buffer, n, d)
}

/// Sets each row of the row-major `into` to that of `rows` minus `centre`.
#[pulp::with_simd(subtract_from_rows = simd::arch())]
#[inline(always)]
fn subtract_from_rows_with<S: Simd, T: Copy + Into<f64>>(
    _: S,
    into: &mut [f64],
    rows: MatRef<'_, T, usize, usize, isize, ContiguousFwd>,
    centre: &[f64],
) {
    const GROUP: usize = 4;
    let d = centre.len();
    for (i, into) in into.chunks_exact_mut(d).enumerate() {
        let row = rows.row(i).as_slice();
        if d < GROUP {
            (0..d).for_each(|j| into[j] = row[j].into() - centre[j]);
            continue;
        }
        // The last group overlaps the one before, which spares short rows a scalar tail.
        for group in 0..d.div_ceil(GROUP) {
            let at = (group * GROUP).min(d - GROUP);
            let values = &row[at..at + GROUP];
            let centre = &centre[at..at + GROUP];
            let centred: [f64; GROUP] = std::array::from_fn(|l| values[l].into() - centre[l]);
            into[at..at + GROUP].copy_from_slice(&centred);
        }
    }
}

/// Sets `into` to `values` minus the constant `centre`.
#[pulp::with_simd(subtract_constant = simd::arch())]
#[inline(always)]
fn subtract_constant_with<S: Simd, T: Copy + Into<f64>>(
    _: S,
    into: &mut [f64],
    values: &[T],
    centre: f64,
) {
    for (x, &y) in into.iter_mut().zip(values) {
        *x = y.into() - centre;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_products_match_the_explicit_matrix_in_every_layout() {
        let context = Context::default().with_threads(1);
        let close = |a: &Mat<f64>, b: &Mat<f64>| (a - b).norm_max() < 1e-12 * b.norm_max();
        for (n, d) in [(1500, 37), (131, 1), (1, 5), (53, 24), (700, 101), (26, 590)] {
            let y = linalg::random_normal(n, d, &mut context.rng(0));
            let by_row = y.transpose().to_owned();
            let backwards = y.reverse_rows().to_owned();
            let centre: Vec<f64> = (0..d).map(|j| j as f64).collect();
            let explicit = Mat::from_fn(n, d, |i, j| y[(i, j)] - centre[j]);
            let check = |centred: Centred<'_>, explicit: MatRef<'_, f64>| {
                let expected = explicit.transpose() * explicit;
                assert!(close(&centred.gram(&context), &expected));
                assert!(close(
                    &(centred.qr_triangle().transpose() * centred.qr_triangle()),
                    &expected
                ));
                for count in [1, 4, 11] {
                    let x = linalg::random_normal(explicit.ncols(), count, &mut context.rng(1));
                    assert!(close(&centred.times(&context, x.as_ref()), &(explicit * &x)));
                    assert!(close(&centred.panel_times(&context, x.as_ref()), &(explicit * &x)));
                    let (product, squares) = centred.gram_times(&context, x.as_ref(), true);
                    assert!(close(&product, &(&expected * &x)));
                    assert!((squares / explicit.squared_norm_l2() - 1.0).abs() < 1e-12);
                }
            };
            simd::on_each_arch(|| {
                for values in [y.as_ref(), by_row.transpose(), backwards.reverse_rows()] {
                    check(Centred::new(values, &centre), explicit.as_ref());
                    if n < 1000 {
                        check(Centred::new(values, &centre).transpose(), explicit.transpose());
                    }
                }
            });
        }
    }
}
