//! The derivative of the rotated loadings with respect to the unrotated ones, for the delta method.
//!
//! The optimal rotation T keeps the projected gradient G(L, T) at 0. By the implicit function theorem, a
//! change dL of the loadings therefore changes it by dT = −(∂G/∂T)⁺ (∂G/∂L) dL. The partial derivatives
//! are taken by central differences.

use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::criterion::Criterion;
use super::rotated::Rotated;
use crate::core::{AxisRotation, Result, RotationScale};
use crate::numerics::linalg;

/// The relative step of the central differences, which is also the cutoff of the pseudo-inverse.
const STEP: f64 = 1e-5;

/// The linearisation of a rotation at the loadings that it was found for.
pub(super) struct RotationJacobian<'a> {
    rotated: &'a Rotated,
    scale: RotationScale,
    unrotated: Mat<f64>,
    loading_transform: Mat<f64>,
    score_transform: Mat<f64>,
    /// The k² × k² matrix (∂G/∂T)⁺, which is computed when it is first needed.
    inverse_hessian: OnceLock<Result<Mat<f64>>>,
}

/// The projected gradient G and the rotated loadings Λ, or their derivatives in some direction.
struct GradientAndPattern {
    gradient: Mat<f64>,
    pattern: Mat<f64>,
}

impl<'a> RotationJacobian<'a> {
    /// Linearises the rotation `rotated`, whose criterion was minimised after the rows of the
    /// loadings were rescaled by `scale`.
    pub(super) fn new(rotated: &'a Rotated, scale: RotationScale) -> Result<Self> {
        let Rotated { rotation, loadings, matrix, .. } = rotated;
        let k = matrix.nrows();
        Ok(Self {
            rotated,
            scale,
            score_transform: rotated.scores(Mat::identity(k, k).as_ref())?,
            loading_transform: rotation.loading_transform(matrix.as_ref())?,
            unrotated: linalg::product(loadings.as_ref(), matrix.transpose()),
            inverse_hessian: OnceLock::new(),
        })
    }

    /// The derivatives of G and Λ when the loadings move along `d_loadings` and T along `d_matrix`.
    fn directional_derivative(
        &self,
        d_loadings: MatRef<'_, f64>,
        d_matrix: MatRef<'_, f64>,
    ) -> Result<GradientAndPattern> {
        let rotation = self.rotated.rotation;
        let evaluate = |step: f64| -> Result<GradientAndPattern> {
            let loadings = &self.unrotated + step * d_loadings;
            let matrix = rotation.project(&self.rotated.matrix + step * d_matrix)?;
            let pattern = rotation.pattern(loadings.as_ref(), matrix.as_ref())?;
            let normalised = rotation.normalise(self.scale.apply(loadings.as_ref()).as_ref());
            let gradient = Criterion::new(rotation, normalised.as_ref()).evaluate(matrix)?.gradient;
            Ok(GradientAndPattern { gradient, pattern })
        };
        let relative_size = d_loadings.norm_max() / self.unrotated.norm_max() + d_matrix.norm_max();
        let step = STEP / relative_size.max(f64::MIN_POSITIVE.sqrt());
        let above = evaluate(step)?;
        let below = evaluate(-step)?;
        Ok(GradientAndPattern {
            gradient: (above.gradient - below.gradient) / (2.0 * step),
            pattern: (above.pattern - below.pattern) / (2.0 * step),
        })
    }

    /// Computes (∂G/∂T)⁺, with both G and T flattened in column-major order.
    fn compute_inverse_hessian(&self) -> Result<Mat<f64>> {
        let (d, k) = self.unrotated.shape();
        let no_change = Mat::zeros(d, k);
        let mut hessian = Mat::zeros(k * k, k * k);
        for entry in 0..k * k {
            let direction = Mat::from_fn(k, k, |a, b| f64::from(b * k + a == entry));
            let derivative = self.directional_derivative(no_change.as_ref(), direction.as_ref())?;
            for row in 0..k * k {
                hessian[(row, entry)] = derivative.gradient[(row % k, row / k)];
            }
        }
        linalg::pseudo_inverse(hessian.as_ref(), STEP)
    }
}

impl AxisRotation for RotationJacobian<'_> {
    /// The k × k matrix that multiplies the unrotated scores from the right to give the rotated
    /// ones.
    fn on_scores(&self) -> Mat<f64> {
        self.score_transform.clone()
    }

    /// The k × k matrix T⁻ᵀ that multiplies the unrotated loadings from the right to give the
    /// rotated ones.
    fn on_loadings(&self) -> Mat<f64> {
        self.loading_transform.clone()
    }

    /// The first-order change of the rotated loadings for a `change` dL of the unrotated ones. It
    /// includes the effect of the change dT in the optimal rotation.
    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let k = change.ncols();
        let inverse_hessian = self.inverse_hessian.get_or_init(|| self.compute_inverse_hessian());
        let inverse_hessian = inverse_hessian.as_ref().map_err(Clone::clone)?;
        let d_gradient = self.directional_derivative(change, Mat::zeros(k, k).as_ref())?.gradient;
        let right_side = Mat::from_fn(k * k, 1, |row, _| -d_gradient[(row % k, row / k)]);
        let d_matrix = linalg::product(inverse_hessian.as_ref(), right_side.as_ref());
        let d_matrix = MatRef::from_column_major_slice(d_matrix.col_as_slice(0), k, k);
        Ok(self.directional_derivative(change, d_matrix)?.pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::rotation::Rotation;
    use crate::core::Context;

    #[test]
    fn the_differential_matches_rotating_anew() {
        let mut rng = Context::default().rng(3);
        let noise = linalg::random_normal(9, 3, &mut rng);
        let loadings = Mat::from_fn(9, 3, |j, a| {
            f64::from(j % 3 == a) * (1.0 + a as f64) + 0.3 * noise[(j, a)]
        });
        let change = linalg::random_normal(9, 3, &mut rng);
        for rotation in [Rotation::Varimax, Rotation::Oblimin] {
            for scale in [
                RotationScale::Slopes,
                RotationScale::Standardized(vec![1.7; 9]),
                RotationScale::Deviations((1..10).map(|j| 2.0 + 0.1 * f64::from(j)).collect()),
            ] {
                let at = |step: f64| {
                    rotation.apply_on_scale((&loadings + step * &change).as_ref(), &scale).unwrap()
                };
                let anew = (at(0.003).loadings - at(-0.003).loadings) / 0.006;
                let found = RotationJacobian::new(&at(0.0), scale.clone())
                    .unwrap()
                    .differential(change.as_ref())
                    .unwrap();
                assert!((found - anew).norm_max() < 2e-3);
            }
        }
    }
}
