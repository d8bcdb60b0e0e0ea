//! Inverses of small f32 matrices, cheap enough to take at every step.
//!
//! faer's factorisations allocate, and at these sizes cost more than the layer that they serve.

use faer::MatRef;
use pulp::Simd;

use super::register::{Register, WIDEST, registers, registers_mut};
use crate::simd;

/// The rows of [M | I] under row operations, each half padded to whole registers.
pub(crate) struct Elimination {
    cells: Vec<f32>,
    size: usize,
    half: usize,
}

impl Elimination {
    pub(crate) fn new(size: usize) -> Self {
        let half = size.next_multiple_of(WIDEST);
        Self { cells: vec![0.0; size * 2 * half], size, half }
    }

    /// Starts from the M whose rows are the consecutive parts of `rows`, plus `ridge` · I.
    fn load(&mut self, rows: &[f32], ridge: f32) {
        self.cells.fill(0.0);
        let rows = self.cells.chunks_exact_mut(2 * self.half).zip(rows.chunks_exact(self.size));
        for (i, (row, source)) in rows.enumerate() {
            row[..self.size].copy_from_slice(source);
            row[i] += ridge;
            row[self.half + i] = 1.0;
        }
    }

    /// The transpose of the right half.
    pub(crate) fn transposed(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(&self.cells, 2 * self.half, self.size)
            .subrows(self.half, self.size)
    }

    /// The inverse of the matrix with these `columns`. It is not finite if that is singular.
    pub(crate) fn inverse(&mut self, columns: &[f32]) -> MatRef<'_, f32> {
        self.load(columns, 0.0);
        eliminate(self, true);
        self.transposed()
    }

    /// Leaves in [`transposed`](Self::transposed) the triangle U with UᵀMU = I, for M = `covariance` + `ridge` · I.
    pub(crate) fn whiten(&mut self, covariance: &[f32], ridge: f32) {
        self.load(covariance, ridge);
        eliminate(self, false);
    }
}

/// Gauss-Jordan elimination with pivoting if `fully`, and otherwise Cholesky's, below the diagonal only.
#[pulp::with_simd(eliminate = simd::arch())]
#[inline(always)]
fn eliminate_with<S: Simd>(simd: S, system: &mut Elimination, fully: bool) {
    let (size, width, cells) = (system.size, 2 * system.half, &mut system.cells);
    for column in 0..size {
        let mut best = column;
        for i in (column + 1..size).filter(|_| fully) {
            if cells[i * width + column].abs() > cells[best * width + column].abs() {
                best = i;
            }
        }
        let (above, rest) = cells.split_at_mut(column * width);
        let (pivot_row, below) = rest.split_at_mut(width);
        if best > column {
            pivot_row.swap_with_slice(&mut below[(best - column - 1) * width..][..width]);
        }
        let inverse = pivot_row[column].recip();
        // The pivot row is already 0 before this.
        let from = column / WIDEST * WIDEST;
        let above = if fully { above } else { &mut [] };
        for rows in [above, below] {
            for row in rows.chunks_exact_mut(width) {
                let factor = Register::splat(simd, -row[column] * inverse);
                let pivots = registers::<S>(&pivot_row[from..]);
                for (cell, &pivot) in registers_mut::<S>(&mut row[from..]).iter_mut().zip(pivots) {
                    *cell = Register(simd, pivot).mul_add(factor, Register(simd, *cell)).1;
                }
            }
        }
        let scale = if fully { inverse } else { inverse.abs().sqrt() };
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

    fn widened(matrix: MatRef<'_, f32>) -> Mat<f64> {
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
                let inverse = widened(system.inverse(&columns(&matrix)));
                assert!((inverse * &matrix - &identity).norm_max() < 1e-3);
                system.whiten(&columns(&gram), 1.0);
                let triangle = widened(system.transposed());
                let white = triangle.transpose() * (&gram + &identity) * &triangle;
                assert!((white - &identity).norm_max() < 1e-4);
            });
        }
    }
}
