//! How a rotation follows a small change of the loadings, for their standard errors.

use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::criterion::Criterion;
use super::rotated::Rotated;
use crate::core::{AxisRotation, Result, RotationScale};
use crate::numerics::linalg;

/// A rotation as a function of the loadings near those that it was found for.
///
/// It keeps the projected gradient G at 0, so a change in the loadings turns it by −(∂G/∂T)⁺ times the change in G.
pub(super) struct Following<'a> {
    rotated: &'a Rotated,
    scale: RotationScale,
    unrotated: Mat<f64>,
    on_loadings: Mat<f64>,
    on_scores: Mat<f64>,
    /// (∂G/∂T)⁺, k² × k², formed when it is first needed.
    inverse: OnceLock<Result<Mat<f64>>>,
}

/// The relative step of the central differences.
const STEP: f64 = 1e-5;

impl<'a> Following<'a> {
    pub(super) fn new(rotated: &'a Rotated, scale: RotationScale) -> Result<Self> {
        let Rotated { rotation, loadings, turn, .. } = rotated;
        let on_scores = rotated.scores(Mat::identity(turn.nrows(), turn.nrows()).as_ref())?;
        let (on_loadings, unrotated) = (
            rotation.on_loadings(turn.as_ref())?,
            linalg::product(loadings.as_ref(), turn.transpose()),
        );
        Ok(Self { rotated, scale, unrotated, on_loadings, on_scores, inverse: OnceLock::new() })
    }

    /// The derivatives of G and of the rotated loadings, along a `change` of the loadings and a `twist` of T.
    fn derivatives(
        &self,
        change: MatRef<'_, f64>,
        twist: MatRef<'_, f64>,
    ) -> Result<[Mat<f64>; 2]> {
        let (rotation, size) = (
            self.rotated.rotation,
            change.norm_max() / self.unrotated.norm_max() + twist.norm_max(),
        );
        let step = STEP / size.max(f64::MIN_POSITIVE.sqrt());
        let at = |step: f64| -> Result<[Mat<f64>; 2]> {
            let (loadings, turn) = (
                &self.unrotated + step * change,
                rotation.project(&self.rotated.turn + step * twist)?,
            );
            let pattern =
                linalg::product(loadings.as_ref(), rotation.on_loadings(turn.as_ref())?.as_ref());
            let simple = rotation.normalised(self.scale.apply(loadings.as_ref()).as_ref());
            Ok([Criterion::new(rotation, simple.as_ref()).at(turn)?.gradient, pattern])
        };
        let (above, below) = (at(step)?, at(-step)?);
        Ok([0, 1].map(|part| (&above[part] - &below[part]) / (2.0 * step)))
    }

    fn invert(&self) -> Result<Mat<f64>> {
        let (d, k) = self.unrotated.shape();
        let unit = |at: usize| Mat::from_fn(k, k, |a, b| f64::from(b * k + a == at));
        let slopes = (0..k * k)
            .map(|at| self.derivatives(Mat::zeros(d, k).as_ref(), unit(at).as_ref()))
            .collect::<Result<Vec<_>>>()?;
        linalg::pseudo_inverse(
            Mat::from_fn(k * k, k * k, |r, c| slopes[c][0][(r % k, r / k)]).as_ref(),
            STEP,
        )
    }
}

impl AxisRotation for Following<'_> {
    fn on_scores(&self) -> Mat<f64> {
        self.on_scores.clone()
    }

    fn on_loadings(&self) -> Mat<f64> {
        self.on_loadings.clone()
    }

    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let (k, inverse) = (
            change.ncols(),
            self.inverse.get_or_init(|| self.invert()).as_ref().map_err(Clone::clone)?,
        );
        let [gradient, _] = self.derivatives(change, Mat::zeros(k, k).as_ref())?;
        let twist = linalg::product(
            inverse.as_ref(),
            Mat::from_fn(k * k, 1, |r, _| -gradient[(r % k, r / k)]).as_ref(),
        );
        let [_, pattern] =
            self.derivatives(change, MatRef::from_column_major_slice(twist.col_as_slice(0), k, k))?;
        Ok(pattern)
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
                    rotation.apply_on((&loadings + step * &change).as_ref(), &scale).unwrap()
                };
                let anew = (at(0.003).loadings - at(-0.003).loadings) / 0.006;
                let found = Following::new(&at(0.0), scale.clone())
                    .unwrap()
                    .differential(change.as_ref())
                    .unwrap();
                assert!((found - anew).norm_max() < 2e-3);
            }
        }
    }
}
