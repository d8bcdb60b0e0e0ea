//! Compares subspaces by their principal angles.

use faer::MatRef;

use super::inputs::require_comparable;
use crate::core::{Error, Result};
use crate::numerics::linalg;

/// The principal angles between the column spans of `a` and `b`, in radians, ascending.
///
/// Each angle comes from both its sine and its cosine, so tiny and near-right angles keep their digits.
/// Matrices without full column rank are refused.
pub fn principal_angles(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Vec<f64>> {
    Ok(sines_and_cosines(a, b)?.into_iter().map(|(sine, cosine)| sine.atan2(cosine)).collect())
}

/// The sine of the largest principal angle between two d × k bases, from 0 to 1.
///
/// ```
/// # use latentkit_estimators::{faer::mat, subspace_error};
/// let a = mat![[1.0], [0.0]];
/// let b = mat![[4.0], [3.0]];
/// assert!((subspace_error(a.as_ref(), b.as_ref())? - 0.6).abs() < 1e-15);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
pub fn subspace_error(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<f64> {
    if a.ncols() != b.ncols() {
        return Err(Error::rank(format!(
            "the subspaces differ in dimension: {} and {}",
            a.ncols(),
            b.ncols()
        )));
    }
    Ok(sines_and_cosines(a, b)?.last().map_or(0.0, |(sine, _)| sine.min(1.0)))
}

/// The sine and the cosine of each principal angle, in ascending order of the angle.
///
/// The cosines are the singular values of the product of the two orthonormal bases. The sines are those of
/// what is left of the smaller basis after projecting out the larger.
fn sines_and_cosines(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Vec<(f64, f64)>> {
    require_comparable(a, b)?;
    let a = linalg::orthonormal_basis(a, "the first basis")?;
    let b = linalg::orthonormal_basis(b, "the second basis")?;
    let (larger, mut smaller) = if a.ncols() >= b.ncols() { (a, b) } else { (b, a) };
    let overlap = linalg::product(larger.transpose(), smaller.as_ref());
    linalg::multiply_add(smaller.as_mut(), -1.0, larger.as_ref(), overlap.as_ref());
    let sines = linalg::thin_svd(smaller.as_ref())?.values.into_iter().rev();
    Ok(sines.zip(linalg::thin_svd(overlap.as_ref())?.values).collect())
}
