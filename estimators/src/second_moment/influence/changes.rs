//! The changes in a covariance or correlation matrix M, as far as its leading eigenvectors V need them.

use faer::{Mat, MatRef};

use crate::core::Data;
use crate::influence::operations::add_rescaling;
use crate::numerics::linalg;

/// The changes in M, with a column for each perturbation.
pub(super) struct MatrixChanges {
    /// The dk entries of dM V, eigenvector after eigenvector.
    pub products: Mat<f64>,
    /// The d entries of the diagonal of dM.
    pub diagonal: Mat<f64>,
}

impl MatrixChanges {
    /// Splits `sums`, whose last `d` rows are the diagonal's.
    pub(super) fn from_sums(mut sums: Mat<f64>, d: usize) -> Self {
        let size = sums.nrows() - d;
        let diagonal = sums.subrows(size, d).to_owned();
        sums.truncate(size, diagonal.ncols());
        Self { products: sums, diagonal }
    }

    /// Subtracts EM + ME, which is the effect of dividing the columns by scales whose logarithms change by
    /// the diagonal E. Each column of `log_scales` is one E.
    pub(super) fn divide_by_scales(
        &mut self,
        matrix: MatRef<'_, f64>,
        vectors: MatRef<'_, f64>,
        log_scales: MatRef<'_, f64>,
    ) {
        let (d, k) = vectors.shape();
        add_rescaling(
            &mut self.products,
            -1.0,
            log_scales,
            linalg::product(matrix, vectors).as_ref(),
        );
        for a in 0..k {
            let weighted = Mat::from_fn(d, d, |i, j| matrix[(i, j)] * vectors[(j, a)]);
            linalg::multiply_add(
                self.products.subrows_mut(a * d, d),
                -1.0,
                weighted.as_ref(),
                log_scales,
            );
        }
        add_rescaling(
            &mut self.diagonal,
            -2.0,
            log_scales,
            matrix.diagonal().column_vector().as_mat(),
        );
    }
}

/// The data less its `means`, and times the `inverses` of its standard deviations.
pub(super) struct StandardizedRows<'a> {
    pub data: &'a Data<'a>,
    pub means: &'a [f64],
    pub inverses: &'a [f64],
    /// Whether the means were estimated.
    pub intercept: bool,
}
