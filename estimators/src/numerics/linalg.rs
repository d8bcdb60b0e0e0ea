//! faer's factorisations behind plain names, always on one thread.
//!
//! faer's own threading changes the last bits of results, so parallelism lives above this module,
//! in fixed blocks. Not being generic, these functions are also compiled only once.

use std::borrow::Cow;

use faer::diag::{Diag, DiagRef};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::{cholesky, evd, householder, matmul, qr, svd, triangular_solve};
use faer::{Accum, ColRef, Conj, Mat, MatMut, MatRef, Par};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::tridiagonal::Tridiagonal;
use super::vector;
use crate::core::{Error, Result, blocks};

/// Sets `into` to the product a b.
pub(crate) fn multiply(into: MatMut<'_, f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>) {
    matmul::matmul(into, Accum::Replace, a, b, 1.0, Par::Seq);
}

/// Adds `factor` times the product a b to `into`.
pub(crate) fn multiply_add(
    into: MatMut<'_, f64>,
    factor: f64,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
) {
    matmul::matmul(into, Accum::Add, a, b, factor, Par::Seq);
}

/// The product a b. faer's `*` reads a global thread setting, which can change its last bits.
pub fn product(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Mat<f64> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    multiply(product.as_mut(), a, b);
    product
}

/// The dot product of two columns. A strided column is copied, so that the layout cannot change the last bits.
pub(crate) fn column_dot(a: ColRef<'_, f64>, b: ColRef<'_, f64>) -> f64 {
    fn contiguous(column: ColRef<'_, f64>) -> Cow<'_, [f64]> {
        match column.try_as_col_major() {
            Some(column) => Cow::Borrowed(column.as_slice()),
            None => column.iter().copied().collect(),
        }
    }
    vector::dot(&contiguous(a), &contiguous(b))
}

/// The Frobenius inner product Σᵢⱼ aᵢⱼ bᵢⱼ, which is the trace of aᵀb.
pub(crate) fn frobenius_dot(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> f64 {
    (0..a.ncols()).map(|j| column_dot(a.col(j), b.col(j))).sum()
}

/// Adds aᵀa to the lower triangle of `gram`, and to some cells just above it.
///
/// faer's triangular product covers the diagonal with tall tiles, and so wastes a third of its work
/// at 100 columns. Thin panels waste little.
pub(crate) fn add_lower_gram(mut gram: MatMut<'_, f64>, a: MatRef<'_, f64>) {
    let d = a.ncols();
    // Each panel reads `a` again, which is costly once that has outgrown the cache.
    let height = if d <= 1024 { 16 } else { 48 };
    // From the bottom, so that the panel left short is the narrowest.
    for end in (1..=d).rev().step_by(height) {
        let start = end.saturating_sub(height);
        let panel = gram.as_mut().submatrix_mut(start, 0, end - start, end);
        multiply_add(panel, 1.0, a.subcols(start, end - start).transpose(), a.subcols(0, end));
    }
}

/// Adds `factor` times the square `block` to the submatrix of `sum` whose rows and columns are at
/// `indices`.
pub(crate) fn add_at(sum: &mut Mat<f64>, indices: &[usize], factor: f64, block: MatRef<'_, f64>) {
    for (&column, entries) in indices.iter().zip(block.col_iter()) {
        for (&row, entry) in indices.iter().zip(entries.iter()) {
            sum[(row, column)] += factor * entry;
        }
    }
}

/// Copies the lower triangle over the upper.
pub(crate) fn mirror_lower(matrix: &mut Mat<f64>) {
    for j in 0..matrix.ncols() {
        for i in 0..j {
            matrix[(i, j)] = matrix[(j, i)];
        }
    }
}

/// The Gram matrix AᵀA. Only one triangle is computed, so the result is exactly symmetric.
pub(crate) fn gram(a: MatRef<'_, f64>) -> Mat<f64> {
    let mut gram = Mat::zeros(a.ncols(), a.ncols());
    add_lower_gram(gram.as_mut(), a);
    mirror_lower(&mut gram);
    gram
}

/// Copies `matrix` to `into`, which has the same shape. From contiguous columns to contiguous rows
/// it goes four columns at a time, in blocks of rows that stay in the cache.
#[doc(hidden)]
pub fn copy(mut into: MatMut<'_, f64>, matrix: MatRef<'_, f64>) {
    const BLOCK_ROWS: usize = 128;
    let (n, d) = matrix.shape();
    let is_contiguous = into.col_stride() == 1 && into.row_stride() == d as isize;
    let (Some(columns), true) = (matrix.try_as_col_major(), is_contiguous) else {
        return into.copy_from(matrix);
    };
    let mut into = into.try_as_row_major_mut().expect("the rows are contiguous");
    for rows in blocks(0..n, BLOCK_ROWS) {
        let column = |j: usize| &columns.col(j).as_slice()[rows.clone()];
        for first in (0..d - d % 4).step_by(4) {
            let [a, b, c, e] = [0, 1, 2, 3].map(|offset| column(first + offset));
            for (index, i) in rows.clone().enumerate() {
                let row = into.as_mut().row_mut(i).as_slice_mut();
                row[first..first + 4].copy_from_slice(&[a[index], b[index], c[index], e[index]]);
            }
        }
        for j in d - d % 4..d {
            rows.clone().zip(column(j)).for_each(|(i, &value)| into[(i, j)] = value);
        }
    }
}

/// A copy of `matrix` with column j multiplied by `factors[j]`.
pub(crate) fn scale_columns(matrix: MatRef<'_, f64>, factors: &[f64]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] * factors[j])
}

/// A matrix of independent standard normal draws.
pub(crate) fn random_normal(rows: usize, columns: usize, rng: &mut impl Rng) -> Mat<f64> {
    Mat::from_fn(rows, columns, |_, _| rng.sample(StandardNormal))
}

/// Eigenvalues in descending order, with their eigenvectors as columns.
pub(crate) struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
}

/// Rejects a matrix with a NaN or an infinity, on which faer's iterations would return NaN or never
/// end.
fn require_finite(matrix: MatRef<'_, f64>) -> Result<()> {
    if matrix.is_all_finite() {
        Ok(())
    } else {
        Err(Error::numerical("the computation overflowed or became undefined"))
    }
}

/// The eigendecomposition of a symmetric matrix, read from its lower triangle.
pub(crate) fn symmetric_eigen(matrix: MatRef<'_, f64>) -> Result<Eigen> {
    leading_eigen(matrix, matrix.nrows())
}

/// Bisection is quicker than the QR algorithm for up to one in this many of the eigenpairs, of a
/// matrix of at least this size.
const BISECTION_RATIO: usize = 2;
const MIN_BISECTION_SIZE: usize = 20;

/// The leading `count` eigenvectors of a symmetric matrix, with their eigenvalues and at least the
/// next one, if there is one.
pub(crate) fn leading_eigen(matrix: MatRef<'_, f64>, count: usize) -> Result<Eigen> {
    require_finite(matrix)?;
    let n = matrix.nrows();
    if n == 0 {
        return Ok(Eigen { values: Vec::new(), vectors: Mat::new() });
    }
    // faer's deflation tests are not scale-free.
    let scale = matrix.norm_max().max(f64::MIN_POSITIVE);
    let mut reduced = Mat::from_fn(n, n, |i, j| if i < j { 0.0 } else { matrix[(i, j)] / scale });
    let block = qr::no_pivoting::factor::recommended_block_size::<f64>(n, n);
    let mut reflectors = Mat::zeros(block, n - 1);
    let with_vectors = evd::ComputeEigenvectors::Yes;
    let scratch =
        evd::self_adjoint_evd_scratch::<f64>(n, with_vectors, Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut buffer);
    evd::tridiag::tridiag_in_place(
        reduced.as_mut(),
        reflectors.as_mut(),
        Par::Seq,
        stack,
        Default::default(),
    );

    let below = reduced.submatrix(1, 0, n - 1, n - 1);
    let is_partial = n >= MIN_BISECTION_SIZE && BISECTION_RATIO * count <= n;
    let bisected = is_partial.then(|| {
        Tridiagonal::new((0..n).map(|i| reduced[(i, i)]), (1..n).map(|i| reduced[(i, i - 1)]))
            .leading_eigenpairs(count)
    });
    let mut eigen = match bisected.flatten() {
        Some((values, vectors)) => Eigen { values, vectors },
        None => tridiagonal_eigen(reduced.diagonal(), below.diagonal(), count, stack)?,
    };
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        below,
        reflectors.as_ref(),
        Conj::No,
        eigen.vectors.subrows_mut(1, n - 1),
        Par::Seq,
        stack,
    );
    eigen.values.iter_mut().for_each(|value| *value *= scale);
    Ok(eigen)
}

/// All the eigenvalues of the symmetric tridiagonal matrix with this `diagonal` and these entries
/// `below` it, and the leading `count` eigenvectors.
fn tridiagonal_eigen(
    diagonal: DiagRef<'_, f64>,
    below: DiagRef<'_, f64>,
    count: usize,
    stack: &mut MemStack,
) -> Result<Eigen> {
    let n = diagonal.dim();
    let mut values = Diag::<f64>::zeros(n);
    let mut vectors = Mat::zeros(n, n);
    evd::tridiagonal_self_adjoint_evd(
        diagonal,
        below,
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        stack,
        Default::default(),
    )
    .map_err(|_| Error::numerical("an eigendecomposition did not converge"))?;
    Ok(Eigen {
        values: values.column_vector().iter().rev().copied().collect(),
        vectors: vectors.subcols(n - count, count).reverse_cols().to_owned(),
    })
}

/// A singular value decomposition, left · diag(values) · rightᵀ, with the values descending.
#[doc(hidden)]
pub struct Svd {
    pub left: Mat<f64>,
    pub values: Vec<f64>,
    pub right: Mat<f64>,
}

/// The singular value decomposition with as many vectors as the shorter side of `matrix`.
#[doc(hidden)]
pub fn thin_svd(matrix: MatRef<'_, f64>) -> Result<Svd> {
    require_finite(matrix)?;
    let (m, n) = matrix.shape();
    let size = m.min(n);
    let scale = matrix.norm_max().max(f64::MIN_POSITIVE);
    let scaled = Mat::from_fn(m, n, |i, j| matrix[(i, j)] / scale);
    let mut left = Mat::zeros(m, size);
    let mut values = Diag::<f64>::zeros(size);
    let mut right = Mat::zeros(n, size);
    let thin = svd::ComputeSvdVectors::Thin;
    let mut buffer =
        MemBuffer::new(svd::svd_scratch::<f64>(m, n, thin, thin, Par::Seq, Default::default()));
    svd::svd(
        scaled.as_ref(),
        values.as_mut(),
        Some(left.as_mut()),
        Some(right.as_mut()),
        Par::Seq,
        MemStack::new(&mut buffer),
        Default::default(),
    )
    .map_err(|_| Error::numerical("a singular value decomposition did not converge"))?;
    Ok(Svd {
        left,
        values: values.column_vector().iter().map(|value| value * scale).collect(),
        right,
    })
}

/// The pseudo-inverse, without the singular values below `cutoff` times the largest.
pub fn pseudo_inverse(matrix: MatRef<'_, f64>, cutoff: f64) -> Result<Mat<f64>> {
    let Svd { left, values, right } = thin_svd(matrix)?;
    let inverted: Vec<f64> =
        values.iter().map(|&s| if s > cutoff * values[0] { 1.0 / s } else { 0.0 }).collect();
    Ok(product(scale_columns(right.as_ref(), &inverted).as_ref(), left.transpose()))
}

/// The inverse of a square matrix, by QR factorisation. It fails if the result is not finite. A
/// matrix that is singular only to rounding gives huge entries and no error.
pub(crate) fn inverse(matrix: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let q = orthonormalise(matrix);
    let triangle = product(q.transpose(), matrix);
    let mut inverse = q.transpose().to_owned();
    triangular_solve::solve_upper_triangular_in_place(
        triangle.as_ref(),
        inverse.as_mut(),
        Par::Seq,
    );
    require_finite(inverse.as_ref())?;
    Ok(inverse)
}

/// Replaces `matrix` by its packed Householder QR factorisation, and returns the block reflectors'
/// factors.
fn factor_qr(matrix: MatMut<'_, f64>) -> Mat<f64> {
    use qr::no_pivoting::factor;
    let (m, n) = matrix.shape();
    let block = factor::recommended_block_size::<f64>(m, n);
    let mut factors = Mat::zeros(block, m.min(n));
    let mut buffer = MemBuffer::new(factor::qr_in_place_scratch::<f64>(
        m,
        n,
        block,
        Par::Seq,
        Default::default(),
    ));
    factor::qr_in_place(
        matrix,
        factors.as_mut(),
        Par::Seq,
        MemStack::new(&mut buffer),
        Default::default(),
    );
    factors
}

/// The logarithm of the absolute determinant, by QR factorisation.
pub(crate) fn log_absolute_determinant(square: Mat<f64>) -> f64 {
    let triangle = qr_triangle(square);
    (0..triangle.nrows()).map(|j| triangle[(j, j)].abs().ln()).sum()
}

/// The triangle R of the QR factorisation of a tall matrix.
pub(crate) fn qr_triangle(mut matrix: Mat<f64>) -> Mat<f64> {
    factor_qr(matrix.as_mut());
    let n = matrix.ncols();
    Mat::from_fn(n, n, |i, j| if i <= j { matrix[(i, j)] } else { 0.0 })
}

/// The triangular factor of the QR factorisation of `triangle` stacked on top of `block`. That
/// updates a matrix's factor R for further rows.
pub(crate) fn stacked_triangle(triangle: MatRef<'_, f64>, block: MatRef<'_, f64>) -> Mat<f64> {
    let size = triangle.nrows();
    let stacked =
        |i: usize, j: usize| if i < size { triangle[(i, j)] } else { block[(i - size, j)] };
    qr_triangle(Mat::from_fn(size + block.nrows(), size, stacked))
}

/// The factor Q of a tall matrix's thin QR factorisation, with the signs that Gram-Schmidt would
/// give.
pub(crate) fn orthonormalise(matrix: MatRef<'_, f64>) -> Mat<f64> {
    let (m, n) = matrix.shape();
    let mut packed = matrix.to_owned();
    let factors = factor_qr(packed.as_mut());
    let mut q =
        Mat::from_fn(m, n, |i, j| if i == j { 1.0_f64.copysign(packed[(j, j)]) } else { 0.0 });
    let scratch = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(
        m,
        factors.nrows(),
        n,
    );
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        packed.as_ref(),
        factors.as_ref(),
        Conj::No,
        q.as_mut(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
    );
    q
}

/// The Cholesky factorisation LLᵀ of a positive definite matrix.
pub(crate) struct Cholesky(Mat<f64>);

impl Cholesky {
    /// Factors the lower triangle of `matrix`; `None` if it is not positive definite.
    pub(crate) fn new(mut matrix: Mat<f64>) -> Option<Self> {
        use cholesky::llt::factor;
        let scratch =
            factor::cholesky_in_place_scratch::<f64>(matrix.nrows(), Par::Seq, Default::default());
        let mut buffer = MemBuffer::new(scratch);
        factor::cholesky_in_place(
            matrix.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut buffer),
            Default::default(),
        )
        .ok()?;
        Some(Self(matrix))
    }

    /// The squares of the factor's diagonal. Their product is the determinant.
    pub(crate) fn pivots(&self) -> impl Iterator<Item = f64> {
        (0..self.0.nrows()).map(|j| self.0[(j, j)].powi(2))
    }

    /// Replaces `right` by the solution x of matrix · x = `right`.
    pub(crate) fn solve(&self, mut right: MatMut<'_, f64>) {
        self.forward(right.as_mut());
        self.backward(right);
    }

    /// Replaces `right` by L⁻¹ `right`, by forward substitution.
    pub(crate) fn forward(&self, right: MatMut<'_, f64>) {
        triangular_solve::solve_lower_triangular_in_place(self.0.as_ref(), right, Par::Seq);
    }

    /// Replaces `right` by L⁻ᵀ `right`, by back substitution.
    pub(crate) fn backward(&self, right: MatMut<'_, f64>) {
        triangular_solve::solve_upper_triangular_in_place(self.0.transpose(), right, Par::Seq);
    }

    /// The number of rows of the matrix.
    pub(crate) fn size(&self) -> usize {
        self.0.nrows()
    }
}

/// Solves a small positive definite system by Cholesky factorisation, without allocating.
///
/// `lower[a * k + b]` holds the matrix's entry (a, b) for b ≤ a, and is replaced by the factor.
/// `right` is replaced by the solution. Returns false if a pivot is not above `min_pivot`.
pub(crate) fn solve_small(lower: &mut [f64], right: &mut [f64], min_pivot: f64) -> bool {
    let k = right.len();
    for a in 0..k {
        for b in 0..=a {
            let rest =
                lower[a * k + b] - (0..b).map(|c| lower[a * k + c] * lower[b * k + c]).sum::<f64>();
            if a == b && (rest.is_nan() || rest <= min_pivot) {
                return false;
            }
            lower[a * k + b] = if a == b { rest.sqrt() } else { rest / lower[b * k + b] };
        }
        right[a] = (right[a] - (0..a).map(|c| lower[a * k + c] * right[c]).sum::<f64>())
            / lower[a * k + a];
    }
    for a in (0..k).rev() {
        right[a] = (right[a] - (a + 1..k).map(|c| lower[c * k + a] * right[c]).sum::<f64>())
            / lower[a * k + a];
    }
    true
}

/// Entries this close in size count as tied, so that rounding cannot flip a component.
const SIGN_TIE: f64 = 1e-9;

/// Flips columns so that each one's entry of largest absolute value is positive. Of entries that
/// tie, the first decides. Returns the sign, ±1, that each column was multiplied by.
pub(crate) fn fix_signs(matrix: &mut Mat<f64>) -> Vec<f64> {
    let columns = matrix.ncols();
    let fix = |j: usize| {
        let column = matrix.col_as_slice_mut(j);
        let largest = column.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
        let deciding = column.iter().find(|x| x.abs() >= (1.0 - SIGN_TIE) * largest);
        let sign = if deciding.is_some_and(|x| *x < 0.0) { -1.0 } else { 1.0 };
        // Adding 0 turns −0 into 0.
        column.iter_mut().for_each(|x| *x = *x * sign + 0.0);
        sign
    };
    (0..columns).map(fix).collect()
}

/// The thin SVD of `loadings`, signed so that each left singular vector's largest entry in absolute
/// value is positive. `left` holds the principal axes, and `values` their lengths.
pub(crate) fn principal_axes(loadings: MatRef<'_, f64>) -> Result<Svd> {
    let mut axes = thin_svd(loadings)?;
    let signs = fix_signs(&mut axes.left);
    axes.right = scale_columns(axes.right.as_ref(), &signs);
    Ok(axes)
}

/// An orthonormal basis of `matrix`'s columns, which must be independent. `what` names it in errors.
pub fn orthonormal_basis(matrix: MatRef<'_, f64>, what: &str) -> Result<Mat<f64>> {
    let (d, k) = matrix.shape();
    if d == 0 || k == 0 || !matrix.is_all_finite() {
        return Err(Error::data(format!("{what} is empty, or has a missing or infinite entry")));
    }
    // The columns are equilibrated, so that their scales do not affect the rank.
    let inverse_lengths: Vec<f64> =
        matrix.col_iter().map(|column| 1.0 / column.norm_max().max(f64::MIN_POSITIVE)).collect();
    let balanced = scale_columns(matrix, &inverse_lengths);
    let values = thin_svd(balanced.as_ref())?.values;
    let rank =
        values.iter().filter(|&&value| value > 4.0 * d as f64 * f64::EPSILON * values[0]).count();
    if rank < k {
        return Err(Error::rank(format!("{what} has {k} columns but rank {rank}")));
    }
    Ok(orthonormalise(balanced.as_ref()))
}

/// The singular values of `matrix`, descending.
pub fn singular_values(matrix: MatRef<'_, f64>) -> Result<Vec<f64>> {
    Ok(thin_svd(matrix)?.values)
}

/// The lower triangular L with LLᵀ = `matrix`, if that is positive definite.
#[doc(hidden)]
pub fn lower_factor(matrix: Mat<f64>) -> Option<Mat<f64>> {
    let Cholesky(packed) = Cholesky::new(matrix)?;
    Some(Mat::from_fn(
        packed.nrows(),
        packed.ncols(),
        |i, j| if j <= i { packed[(i, j)] } else { 0.0 },
    ))
}

/// Whether the symmetric matrix with this lower triangle is positive definite.
#[doc(hidden)]
pub fn is_positive_definite(matrix: Mat<f64>) -> bool {
    Cholesky::new(matrix).is_some()
}
