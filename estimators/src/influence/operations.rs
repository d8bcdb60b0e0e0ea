//! Operations on the changes in d × k loadings, which are held as a dk × m matrix with a column for each
//! perturbation.

use faer::{Mat, MatMut, MatRef};

use crate::numerics::linalg;

/// The d × k change under one `perturbation`.
pub(crate) fn change_at(changes: &Mat<f64>, perturbation: usize, d: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(changes.col_as_slice(perturbation), d, changes.nrows() / d)
}

pub(crate) fn change_at_mut(
    changes: &mut Mat<f64>,
    perturbation: usize,
    d: usize,
) -> MatMut<'_, f64> {
    let k = changes.nrows() / d;
    MatMut::from_column_major_slice_mut(changes.col_as_slice_mut(perturbation), d, k)
}

/// Multiplies each change from the right by the k × k `matrix`.
pub(crate) fn right_multiply(changes: &Mat<f64>, matrix: MatRef<'_, f64>) -> Mat<f64> {
    let d = changes.nrows() / matrix.nrows();
    let mut products = Mat::zeros(changes.nrows(), changes.ncols());
    for s in 0..changes.ncols() {
        linalg::multiply(change_at_mut(&mut products, s, d), change_at(changes, s, d), matrix);
    }
    products
}

/// Multiplies row j of each change by `factors[j]`.
pub(crate) fn scale_rows(changes: &mut Mat<f64>, factors: &[f64]) {
    for s in 0..changes.ncols() {
        for component in changes.col_as_slice_mut(s).chunks_mut(factors.len()) {
            component.iter_mut().zip(factors).for_each(|(change, factor)| *change *= factor);
        }
    }
}

/// Adds `factor` × EL to each change. That is the change in the `loadings` L when the logarithms of their
/// rows' scales change by the diagonal E, which is a column of the d × m `log_scales`.
pub(crate) fn add_rescaling(
    changes: &mut Mat<f64>,
    factor: f64,
    log_scales: MatRef<'_, f64>,
    loadings: MatRef<'_, f64>,
) {
    let d = loadings.nrows();
    for s in 0..changes.ncols() {
        for (a, component) in changes.col_as_slice_mut(s).chunks_mut(d).enumerate() {
            for (j, change) in component.iter_mut().enumerate() {
                *change += factor * log_scales[(j, s)] * loadings[(j, a)];
            }
        }
    }
}

/// The sum of squares of each row of `changes`, which is the variance of that estimate.
pub(crate) fn variances(changes: MatRef<'_, f64>) -> Vec<f64> {
    let mut sums = vec![0.0; changes.nrows()];
    for column in changes.col_iter() {
        sums.iter_mut().zip(column.iter()).for_each(|(sum, change)| *sum += change * change);
    }
    sums
}

/// The reciprocal of each of the `scales`, or 0 for one that is 0, as that of a constant column is.
pub(crate) fn reciprocals(scales: &[f64]) -> Vec<f64> {
    scales.iter().map(|&scale| if scale > 0.0 { scale.recip() } else { 0.0 }).collect()
}

/// A copy of `matrix` with row j multiplied by `factors[j]`.
pub(crate) fn with_scaled_rows(matrix: MatRef<'_, f64>, factors: &[f64]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |j, a| factors[j] * matrix[(j, a)])
}
