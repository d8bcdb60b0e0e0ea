//! The result of a rotation.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::kind::Rotation;
use crate::interface::{Error, Result};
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
    pub(super) fn in_order(
        rotation: Rotation,
        pattern: Mat<f64>,
        turn: Mat<f64>,
        converged: bool,
    ) -> Self {
        let unit = &pattern / pattern.norm_max();
        let structure = linalg::product(unit.as_ref(), gram(turn.as_ref()).as_ref());
        let variance = |a: usize| linalg::inner(unit.col(a), structure.col(a));
        let mut order: Vec<usize> = (0..turn.ncols()).collect();
        order.sort_by(|&a, &b| variance(b).total_cmp(&variance(a)));
        let ordered = |m: &Mat<f64>| Mat::from_fn(m.nrows(), m.ncols(), |i, a| m[(i, order[a])]);
        let mut loadings = ordered(&pattern);
        let signs = linalg::fix_signs(&mut loadings);
        Self {
            rotation,
            loadings,
            turn: linalg::scale_columns(ordered(&turn).as_ref(), &signs),
            converged,
            spreads: Vec::new(),
        }
    }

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
        gram(self.turn.as_ref())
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

fn gram(matrix: MatRef<'_, f64>) -> Mat<f64> {
    linalg::product(matrix.transpose(), matrix)
}
