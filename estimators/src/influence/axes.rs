//! Puts the changes in the loadings on the fit's own axes or on rotated ones, and finds the axes that the
//! data does not determine.
//!
//! L is the d × k loadings, and δ is their change under one perturbation. The diagonal F holds the changes
//! in the logarithms of the scales that L's rows are divided by before their axes are chosen.

use faer::{Mat, MatRef};

use super::operations::{
    add_rescaling, change_at, change_at_mut, reciprocals, right_multiply, scale_rows, variances,
    with_scaled_rows,
};
use crate::core::{Axes, AxisRotation, Changes, Result};
use crate::numerics::linalg;

/// Two axes are tied if the angle between them and their limits has a larger standard error, in radians.
/// The estimate is then far from normal. Over 99 in 100 pairs of equal eigenvalues exceed it.
const MAX_ANGLE_ERROR: f64 = 0.15;

/// An axis is not determined either if its root mean square angle to the true subspace is larger.
const MAX_TOTAL_ANGLE: f64 = 0.5;

/// A gap between two squared lengths counts as at least this fraction of them, so that exact ties stay finite.
const MIN_RELATIVE_GAP: f64 = 1e-12;

/// These suffice to tell whether a covariance has one dominant direction.
const POWER_ITERATIONS: usize = 8;

/// Loadings and their changes, in the units in which their axes are chosen and judged.
struct Standardized {
    loadings: Mat<f64>,
    changes: Mat<f64>,
}

impl Standardized {
    fn new(loadings: MatRef<'_, f64>, changes: &Changes, axes: &Axes) -> Self {
        let mut moved = changes.loadings.clone();
        let divisors = match axes {
            Axes::StandardizedPrincipal(deviations) => {
                if let Some(log_scales) = &changes.rotation_scales {
                    add_rescaling(&mut moved, -1.0, log_scales.as_ref(), loadings);
                }
                deviations.clone()
            }
            // No units are privileged, so no variable may dominate.
            Axes::Given => loadings.row_iter().map(|row| row.norm_l2()).collect(),
            Axes::Principal | Axes::Arbitrary => vec![1.0; loadings.nrows()],
        };
        let factors = reciprocals(&divisors);
        scale_rows(&mut moved, &factors);
        Self { loadings: with_scaled_rows(loadings, &factors), changes: moved }
    }

    /// The least-squares coefficients of each component's change on the loadings, as a k × m matrix.
    fn coefficients(&self) -> Result<Vec<Mat<f64>>> {
        let (d, k) = self.loadings.shape();
        let inverse = linalg::pseudo_inverse(self.loadings.as_ref(), f64::EPSILON)?;
        Ok((0..k)
            .map(|a| linalg::product(inverse.as_ref(), self.changes.subrows(a * d, d)))
            .collect())
    }
}

/// The `changes` in the `loadings` as the fit reports them.
///
/// Principal axes stay orthogonal if δ gains LΩ, with Ω_ba = (L_a·δ_b + L_b·δ_a) / (‖L_a‖² − ‖L_b‖²).
pub(super) fn on_own_axes(loadings: MatRef<'_, f64>, changes: &Changes, axes: &Axes) -> Changes {
    let (d, k) = loadings.shape();
    let mut own = changes.clone();
    if k == 1 || matches!(axes, Axes::Given | Axes::Arbitrary) {
        return own;
    }
    let standardized = Standardized::new(loadings, changes, axes);
    let squares = variances(standardized.loadings.transpose());
    let inverse_gaps = Mat::from_fn(k, k, |b, a| {
        let gap = squares[a] - squares[b];
        let least = MIN_RELATIVE_GAP * (squares[a] + squares[b]);
        let sign = if gap == 0.0 { (b as f64 - a as f64).signum() } else { gap.signum() };
        if a == b { 0.0 } else { sign / gap.abs().max(least) }
    });
    let mut overlaps = Mat::zeros(k, k);
    let mut angles = Mat::zeros(k, k);
    for s in 0..own.loadings.ncols() {
        let change = change_at(&standardized.changes, s, d);
        linalg::multiply(overlaps.as_mut(), standardized.loadings.transpose(), change);
        faer::zip!(&mut angles, &overlaps, overlaps.transpose(), &inverse_gaps)
            .for_each(|faer::unzip!(angle, ab, ba, inverse)| *angle = (ab + ba) * inverse);
        linalg::multiply_add(
            change_at_mut(&mut own.loadings, s, d),
            1.0,
            loadings,
            angles.as_ref(),
        );
    }
    own
}

/// The components that are tied with another one, given the `changes` on the fit's own axes.
///
/// Under a perturbation, component a gains E_ba times component b. For orthogonal axes the geometric mean of
/// the standard errors of E_ab and E_ba is that of their angle, and it does not depend on their lengths.
pub(super) fn tied_components(
    loadings: MatRef<'_, f64>,
    changes: &Changes,
    axes: &Axes,
) -> Result<Vec<usize>> {
    let coefficients = Standardized::new(loadings, changes, axes).coefficients()?;
    let variances: Vec<Vec<f64>> = coefficients.iter().map(|e| variances(e.as_ref())).collect();
    let k = loadings.ncols();
    let are_apart =
        |a: usize, b: usize| variances[a][b] * variances[b][a] <= MAX_ANGLE_ERROR.powi(4);
    Ok((0..k).filter(|&a| (0..k).any(|b| a != b && !are_apart(a, b))).collect())
}

/// The components that are tied with a direction outside the subspace, or that hardly stand out from the noise.
pub(super) fn unstable_components(
    loadings: MatRef<'_, f64>,
    changes: &Changes,
    axes: &Axes,
) -> Result<Vec<usize>> {
    let d = loadings.nrows();
    let standardized = Standardized::new(loadings, changes, axes);
    let mut unstable = Vec::new();
    for (a, coefficients) in standardized.coefficients()?.iter().enumerate() {
        let mut angles = standardized.changes.subrows(a * d, d).to_owned();
        let spanning = standardized.loadings.as_ref();
        linalg::multiply_add(angles.as_mut(), -1.0, spanning, coefficients.as_ref());
        angles /= spanning.col(a).norm_l2();
        let total = angles.norm_l2();
        if total > MAX_TOTAL_ANGLE
            || (total > MAX_ANGLE_ERROR
                && largest_singular_value(angles.as_ref()) > MAX_ANGLE_ERROR)
        {
            unstable.push(a);
        }
    }
    Ok(unstable)
}

/// A lower bound on the largest singular value, by power iteration from the longest column.
fn largest_singular_value(matrix: MatRef<'_, f64>) -> f64 {
    let longest = matrix.col_iter().max_by(|a, b| a.norm_l2().total_cmp(&b.norm_l2()));
    let Some(longest) = longest else { return 0.0 };
    let mut direction = longest.as_mat().to_owned();
    let mut value = 0.0;
    for _ in 0..POWER_ITERATIONS {
        direction /= direction.norm_l2();
        let image = linalg::product(matrix.transpose(), direction.as_ref());
        value = image.norm_l2();
        direction = linalg::product(matrix, image.as_ref());
    }
    value
}

/// The changes in the rotated loadings LT, including those of the optimal `rotation` T.
///
/// With D the rotation's differential at fixed scales, each is D(δ − FL) + FLT.
pub(super) fn rotated(
    loadings: MatRef<'_, f64>,
    changes: &Changes,
    rotation: &dyn AxisRotation,
) -> Result<Mat<f64>> {
    let log_scales = changes.rotation_scales.as_ref().filter(|_| rotation.uses_rotation_scale());
    let mut at_fixed_scales = changes.loadings.clone();
    if let Some(log_scales) = log_scales {
        add_rescaling(&mut at_fixed_scales, -1.0, log_scales.as_ref(), loadings);
    }
    let (size, count) = at_fixed_scales.shape();
    let d = loadings.nrows();
    let differentials = |changes: &Mat<f64>| -> Result<Mat<f64>> {
        let mut images = Mat::zeros(size, changes.ncols());
        for s in 0..changes.ncols() {
            let image = rotation.differential(change_at(changes, s, d))?;
            change_at_mut(&mut images, s, d).copy_from(image);
        }
        Ok(images)
    };
    // The differential is linear and costly, so it is applied to a basis if that has fewer elements.
    let mut rotated = if size < count {
        linalg::product(
            differentials(&Mat::identity(size, size))?.as_ref(),
            at_fixed_scales.as_ref(),
        )
    } else {
        differentials(&at_fixed_scales)?
    };
    if let Some(log_scales) = log_scales {
        let mut rescaling = Mat::zeros(size, count);
        add_rescaling(&mut rescaling, 1.0, log_scales.as_ref(), loadings);
        rotated += right_multiply(&rescaling, rotation.on_loadings().as_ref());
    }
    Ok(rotated)
}
