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
    #[serde(with = "stored")]
    pub(super) turn: Mat<f64>,
    pub(super) converged: bool,
    /// What the scores are divided by before they are turned; empty for nothing.
    #[serde(default)]
    pub(super) spreads: Vec<f64>,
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
        linalg::product(self.turn.transpose(), self.turn.as_ref())
    }

    /// Whether the search reached a stationary point of the criterion.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// Turns m × k coefficients on the original loadings into those on the rotated ones.
    pub fn scores(&self, scores: MatRef<'_, f64>) -> Result<Mat<f64>> {
        Ok(linalg::product(scores, self.turn_of(scores.ncols())?.as_ref()))
    }

    /// Undoes [`scores`](Self::scores).
    pub fn unrotated_scores(&self, scores: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let back = linalg::inverse(self.turn_of(scores.ncols())?.as_ref())?;
        Ok(linalg::product(scores, back.as_ref()))
    }

    fn turn_of(&self, k: usize) -> Result<Mat<f64>> {
        if self.turn.shape() != (k, k) {
            let rank = self.turn.nrows();
            return Err(Error::data(format!("a rotation of rank {rank} cannot turn {k} scores")));
        }
        Ok(Mat::from_fn(k, k, |a, b| self.turn[(a, b)] / self.spreads.get(a).unwrap_or(&1.0)))
    }
}
