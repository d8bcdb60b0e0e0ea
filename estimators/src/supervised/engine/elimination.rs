//! Inverses of small f32 matrices, cheap enough to take at every step.
//!
//! faer's factorisations allocate, and at these sizes cost more than the layer that they serve.

use faer::MatRef;
use pulp::Simd;

use super::register::{MAX_LANES, Register, registers, registers_mut};
use crate::simd;

/// The workspace for row operations on the augmented matrix [M | I].
pub(crate) struct Elimination {
    /// The augmented matrix in row-major order, with each half padded to whole registers.
    cells: Vec<f32>,
    size: usize,
    padded_size: usize,
}

impl Elimination {
    /// Allocates the workspace for matrices of `size` × `size`.
    pub(crate) fn new(size: usize) -> Self {
        let padded_size = size.next_multiple_of(MAX_LANES);
        Self { cells: vec![0.0; size * 2 * padded_size], size, padded_size }
    }

    /// Sets the augmented matrix to [M + `ridge` · I | I], for the row-major `matrix` M.
    fn load(&mut self, matrix: &[f32], ridge: f32) {
        self.cells.fill(0.0);
        let rows = self.cells.chunks_exact_mut(2 * self.padded_size);
        for (i, (row, source)) in rows.zip(matrix.chunks_exact(self.size)).enumerate() {
            row[..self.size].copy_from_slice(source);
            row[i] += ridge;
            row[self.padded_size + i] = 1.0;
        }
    }

    /// The matrix that the last call of `invert` or `inverse_cholesky` computed. It is the
    /// transpose of the right half of the augmented matrix.
    pub(crate) fn result(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(&self.cells, 2 * self.padded_size, self.size)
            .subrows(self.padded_size, self.size)
    }

    /// Inverts a column-major `matrix`. The result is not finite if the matrix is singular.
    pub(crate) fn invert(&mut self, matrix: &[f32]) -> MatRef<'_, f32> {
        self.load(matrix, 0.0);
        eliminate(self, Factorisation::GaussJordan);
        self.result()
    }

    /// Computes the inverse Cholesky factor of M = `covariance` + `ridge` · I, which is the upper
    /// triangle U with UᵀMU = I, and leaves it as the [`result`](Self::result).
    pub(crate) fn inverse_cholesky(&mut self, covariance: &[f32], ridge: f32) {
        self.load(covariance, ridge);
        eliminate(self, Factorisation::Cholesky);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Factorisation {
    /// Partial pivoting, and elimination on both sides of the diagonal.
    GaussJordan,
    /// No pivoting, and elimination below the diagonal only.
    Cholesky,
}

/// Runs the row operations of `factorisation` on `[M | I]`. Gauss-Jordan leaves M⁻¹ in the right
/// half, and Cholesky leaves L⁻¹, where M = LLᵀ.
#[pulp::with_simd(eliminate = simd::arch())]
#[inline(always)]
fn eliminate_with<S: Simd>(simd: S, system: &mut Elimination, factorisation: Factorisation) {
    let is_gauss_jordan = factorisation == Factorisation::GaussJordan;
    let width = 2 * system.padded_size;
    let cells = &mut system.cells;
    for column in 0..system.size {
        let mut pivot = column;
        if is_gauss_jordan {
            for i in column + 1..system.size {
                if cells[i * width + column].abs() > cells[pivot * width + column].abs() {
                    pivot = i;
                }
            }
        }
        let (above, rest) = cells.split_at_mut(column * width);
        let (pivot_row, below) = rest.split_at_mut(width);
        if pivot > column {
            pivot_row.swap_with_slice(&mut below[(pivot - column - 1) * width..][..width]);
        }
        let reciprocal = pivot_row[column].recip();
        // The registers before this index are already 0 in the pivot row.
        let from = column / MAX_LANES * MAX_LANES;
        let above = if is_gauss_jordan { above } else { &mut [] };
        for rows in [above, below] {
            for row in rows.chunks_exact_mut(width) {
                let factor = Register::splat(simd, -row[column] * reciprocal);
                let sources = registers::<S>(&pivot_row[from..]);
                for (cell, &source) in registers_mut::<S>(&mut row[from..]).iter_mut().zip(sources)
                {
                    *cell = Register(simd, source).mul_add(factor, Register(simd, *cell)).1;
                }
            }
        }
        let scale = if is_gauss_jordan { reciprocal } else { reciprocal.abs().sqrt() };
        for cell in registers_mut::<S>(pivot_row) {
            *cell = (Register(simd, *cell) * scale).1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Context;
    use crate::numerics::linalg;
    use faer::Mat;

    fn columns(matrix: &Mat<f64>) -> Vec<f32> {
        matrix.col_iter().flat_map(|column| column.iter().map(|&x| x as f32)).collect()
    }

    fn to_f64(matrix: MatRef<'_, f32>) -> Mat<f64> {
        Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| f64::from(matrix[(i, j)]))
    }

    #[test]
    fn inverts_and_whitens_at_sizes_around_a_register() {
        for size in [1, 3, 16, 21] {
            let mut matrix = linalg::random_normal(size, size, &mut Context::default().rng(1));
            if size > 1 {
                matrix[(0, 0)] = 0.0;
            }
            let identity = Mat::<f64>::identity(size, size);
            let gram = &matrix * matrix.transpose();
            simd::on_each_arch(|| {
                let mut system = Elimination::new(size);
                let inverse = to_f64(system.invert(&columns(&matrix)));
                assert!((inverse * &matrix - &identity).norm_max() < 1e-3);
                system.inverse_cholesky(&columns(&gram), 1.0);
                let triangle = to_f64(system.result());
                let white = triangle.transpose() * (&gram + &identity) * &triangle;
                assert!((white - &identity).norm_max() < 1e-4);
            });
        }
    }
}
