//! Puts true and estimated loadings on the same axes, so that they can be compared entry by entry.
//!
//! A factor model fixes its loadings only up to a rotation, and an estimator picks one by convention.
//! By default the truth is given the estimator's convention, which leaves every estimate, standard
//! error and interval as the estimator reported it.
//!
//! A *convention* is such a rule for choosing the rotation, for example principal axes. The
//! *congruence* of two columns is their cosine, as in Tucker's coefficient.

use std::ops::Range;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::linalg::{Svd, product, thin_svd};
use latentkit_estimators::{AxisRotation, FitTraits, Result, congruence};

/// Columns whose cosine is below this are orthogonal by construction, and not by chance. It allows for
/// loadings that another program printed with seven digits.
const ORTHOGONALITY_TOLERANCE: f64 = 1e-6;

/// Singular values that differ by less than this fraction do not determine their axes.
const TIE_TOLERANCE: f64 = 1e-8;

/// Rotates the true loadings `truth` to the axes that the `estimate` of a fit with these `traits`
/// uses.
///
/// The truth is unchanged if the model identifies its axes, as in ICA, or if its rank is 1 or above
/// the number of variables. If the estimate has orthogonal columns, the truth is rotated to its own
/// principal axes, and axes with tied singular values are rotated towards the estimate. Otherwise
/// the convention is unknown, and the result is the Procrustes rotation of the truth towards the
/// estimate.
pub(super) fn rotate_to_convention(
    truth: MatRef<'_, f64>,
    estimate: MatRef<'_, f64>,
    traits: &FitTraits,
) -> Result<Mat<f64>> {
    let rank = truth.ncols();
    if traits.has_sources || traits.has_identified_axes || rank == 1 || rank > truth.nrows() {
        return Ok(truth.to_owned());
    }
    if !has_orthogonal_columns(estimate) {
        let target = matched_columns(truth, estimate)?;
        return Ok(Procrustes::new(truth, target.as_ref())?.rotated);
    }
    let Svd { right, values, .. } = thin_svd(truth)?;
    let mut principal = product(truth, right.as_ref());
    // Tied axes are first rotated to the truth as written, so that its components keep their numbers.
    let towards_truth = matched_columns(principal.as_ref(), truth)?;
    let ties = tied_ranges(&values);
    rotate_within(&mut principal, &ties, towards_truth.as_ref())?;
    let towards_estimate = matched_columns(principal.as_ref(), estimate)?;
    let mut nearest = principal.clone();
    rotate_within(&mut nearest, &ties, towards_estimate.as_ref())?;
    Ok(product(nearest.as_ref(), signed_permutation(truth, principal.as_ref())?.as_ref()))
}

fn has_orthogonal_columns(loadings: MatRef<'_, f64>) -> bool {
    let gram = product(loadings.transpose(), loadings);
    (0..gram.ncols()).all(|a| {
        (0..a).all(|b| {
            gram[(a, b)].abs()
                <= ORTHOGONALITY_TOLERANCE * gram[(a, a)].sqrt() * gram[(b, b)].sqrt()
        })
    })
}

/// The runs of two or more tied values among these descending singular `values`.
fn tied_ranges(values: &[f64]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for run in values.chunk_by(|larger, smaller| larger - smaller <= TIE_TOLERANCE * larger) {
        if run.len() > 1 {
            ranges.push(start..start + run.len());
        }
        start += run.len();
    }
    ranges
}

/// Replaces each of these `ranges` of columns by its Procrustes rotation towards the same columns
/// of `target`.
fn rotate_within(
    loadings: &mut Mat<f64>,
    ranges: &[Range<usize>],
    target: MatRef<'_, f64>,
) -> Result<()> {
    for range in ranges {
        let columns = loadings.subcols(range.start, range.len());
        let rotated = Procrustes::new(columns, target.subcols(range.start, range.len()))?.rotated;
        loadings.subcols_mut(range.start, range.len()).copy_from(&rotated);
    }
    Ok(())
}

/// The signed permutation matrix that gives the columns of `others` the order and signs of those of `loadings`, by congruence.
fn signed_permutation(loadings: MatRef<'_, f64>, others: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let mut permutation = Mat::zeros(others.ncols(), loadings.ncols());
    for (own, other, cosine) in congruence(loadings, others)?.pairs {
        permutation[(other, own)] = if cosine < 0.0 { -1.0 } else { 1.0 };
    }
    Ok(permutation)
}

/// Reorders the columns of `others` and flips their signs to match those of `loadings`, under the
/// one-to-one pairing with the greatest congruence. A column of `loadings` without a partner gets
/// zeros.
pub(super) fn matched_columns(
    loadings: MatRef<'_, f64>,
    others: MatRef<'_, f64>,
) -> Result<Mat<f64>> {
    Ok(product(others, signed_permutation(loadings, others)?.as_ref()))
}

/// The orthogonal Q that minimises ‖LQ − T‖ for loadings L and a target T of the same shape.
///
/// With LᵀT = USVᵀ it is UVᵀ, and then (LQ)ᵀT = VSVᵀ is symmetric.
pub(super) struct Procrustes {
    /// The rotated loadings LQ.
    pub rotated: Mat<f64>,
    rotation: Mat<f64>,
    target: Mat<f64>,
    /// The singular value decomposition of LᵀT.
    svd: Svd,
}

impl Procrustes {
    pub(super) fn new(loadings: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Result<Self> {
        let svd = thin_svd(product(loadings.transpose(), target).as_ref())?;
        let rotation = product(svd.left.as_ref(), svd.right.transpose());
        let rotated = product(loadings, rotation.as_ref());
        Ok(Self { rotated, rotation, target: target.to_owned(), svd })
    }
}

impl AxisRotation for Procrustes {
    fn on_scores(&self) -> Mat<f64> {
        self.rotation.clone()
    }

    fn on_loadings(&self) -> Mat<f64> {
        self.rotation.clone()
    }

    fn uses_rotation_scale(&self) -> bool {
        false
    }

    /// The first-order change in LQ when L changes by dL = `change`, which is dL Q + LQ Ω.
    ///
    /// The skew-symmetric Ω keeps M = (LQ)ᵀT symmetric, so it solves MΩ + ΩM = A − Aᵀ with A = (dL
    /// Q)ᵀT, an equation that is diagonal in the basis V.
    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let Svd { values, right, .. } = &self.svd;
        let direct = product(change, self.rotation.as_ref());
        let cross = product(direct.transpose(), self.target.as_ref());
        let cross = product(product(right.transpose(), cross.as_ref()).as_ref(), right.as_ref());
        let skew = Mat::from_fn(values.len(), values.len(), |a, b| {
            let sum = values[a] + values[b];
            // Components that match no true one are free to rotate among themselves.
            if sum > TIE_TOLERANCE * values[0] {
                (cross[(a, b)] - cross[(b, a)]) / sum
            } else {
                0.0
            }
        });
        let skew = product(product(right.as_ref(), skew.as_ref()).as_ref(), right.transpose());
        Ok(direct + product(self.rotated.as_ref(), skew.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use latentkit_estimators::faer::mat;

    use super::*;

    fn rotated(loadings: &Mat<f64>, angle: f64) -> Mat<f64> {
        let (sine, cosine) = angle.sin_cos();
        product(loadings.as_ref(), mat![[cosine, -sine], [sine, cosine]].as_ref())
    }

    fn on_axes(truth: &Mat<f64>, estimate: &Mat<f64>) -> Mat<f64> {
        rotate_to_convention(truth.as_ref(), estimate.as_ref(), &FitTraits::default()).unwrap()
    }

    #[test]
    fn the_truth_takes_principal_axes_whatever_the_estimates_error() {
        let principal = mat![[1.0, 0.0], [0.0, -3.0], [1.0, 0.0]];
        let estimate = mat![[0.0, 1.0], [2.0, 0.1], [-0.2, 1.0]];
        for angle in [0.0, 0.2, -0.3] {
            let found = on_axes(&rotated(&principal, angle), &estimate);
            assert!((found - &principal).norm_max() < 1e-12, "{angle}");
        }
    }

    #[test]
    fn tied_axes_and_unknown_conventions_follow_the_estimate_and_identified_axes_do_not() {
        let tied = mat![[3.0, 0.0], [0.0, 5.0], [4.0, 0.0]];
        let oblique = mat![[2.0, 0.5], [0.3, 1.0], [1.0, 1.0]];
        for truth in [tied, oblique] {
            let estimate = rotated(&truth, 0.3);
            assert!((on_axes(&truth, &estimate) - &estimate).norm_max() < 1e-12);
            let mut traits = FitTraits::default();
            traits.has_identified_axes = true;
            assert_eq!(
                rotate_to_convention(truth.as_ref(), estimate.as_ref(), &traits).unwrap(),
                truth
            );
        }
    }

    #[test]
    fn the_differential_matches_finite_differences() {
        let cells =
            |phase: f64| Mat::from_fn(6, 3, |j, a| (phase * (1 + j * j + 7 * a) as f64).sin());
        let [loadings, target, change] = [1.0, 1.1, 2.3].map(cells);
        let at = |step: f64| {
            let moved = Mat::from_fn(6, 3, |j, a| loadings[(j, a)] + step * change[(j, a)]);
            Procrustes::new(moved.as_ref(), target.as_ref()).unwrap()
        };
        let wanted = (at(1e-6).rotated - at(-1e-6).rotated) / 2e-6;
        assert!((at(0.0).differential(change.as_ref()).unwrap() - wanted).norm_max() < 1e-7);
    }
}
