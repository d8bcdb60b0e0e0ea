//! The result of a rotation.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::kind::Rotation;
use crate::core::{Error, Result};
use crate::numerics::{linalg, stored};

/// Rotated loadings, and the matching change of the scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rotated {
    pub(super) rotation: Rotation,
    #[serde(with = "stored")]
    pub(super) loadings: Mat<f64>,
    /// The rotation matrix T, which multiplies the scores from the right.
    #[serde(rename = "turn", with = "stored")]
    pub(super) matrix: Mat<f64>,
    pub(super) converged: bool,
    /// Each score is divided by its entry of this before the rotation. It is empty if they are not rescaled.
    #[serde(rename = "spreads", default)]
    pub(super) score_scales: Vec<f64>,
}

impl Rotated {
    /// The criterion that was used.
    pub fn rotation(&self) -> Rotation {
        self.rotation
    }

    /// The d × k rotated loadings; after an oblique rotation, the pattern matrix.
    pub fn loadings(&self) -> MatRef<'_, f64> {
        self.loadings.as_ref()
    }

    /// The k × k correlations of the rotated factors.
    pub fn correlations(&self) -> Mat<f64> {
        linalg::product(self.matrix.transpose(), self.matrix.as_ref())
    }

    /// Whether the search reached a stationary point of the criterion.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// Converts m × k coefficients on the original loadings to those on the rotated ones.
    pub fn scores(&self, scores: MatRef<'_, f64>) -> Result<Mat<f64>> {
        Ok(linalg::product(scores, self.score_transform(scores.ncols())?.as_ref()))
    }

    /// Undoes [`scores`](Self::scores).
    pub fn unrotated_scores(&self, scores: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let inverse = linalg::inverse(self.score_transform(scores.ncols())?.as_ref())?;
        Ok(linalg::product(scores, inverse.as_ref()))
    }

    /// The matrix that rescales and rotates `k` scores, or an error if that is not the rotation's rank.
    fn score_transform(&self, k: usize) -> Result<Mat<f64>> {
        if self.matrix.shape() != (k, k) {
            let rank = self.matrix.nrows();
            return Err(Error::data(format!("a rotation of rank {rank} cannot rotate {k} scores")));
        }
        Ok(Mat::from_fn(k, k, |a, b| {
            self.matrix[(a, b)] / self.score_scales.get(a).unwrap_or(&1.0)
        }))
    }
}
