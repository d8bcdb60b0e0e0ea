//! The two rotations, and the matrices that each allows.

use faer::{Mat, MatRef};

use crate::core::{Result, choices};
use crate::numerics::linalg;

choices! {
    /// A criterion of simple structure, with the conventions of R's `psych::fa`.
    ///
    /// ```
    /// # use latentkit_estimators::{Rotation, faer::mat};
    /// // Two clusters of variables, seen at 45°.
    /// let loadings = mat![[0.6, 0.6], [0.5, 0.5], [0.4, -0.4], [0.3, -0.3]];
    /// let rotated = Rotation::Varimax.apply(loadings.as_ref())?;
    /// assert!(rotated.loadings()[(0, 1)].abs() < 1e-6 && rotated.loadings()[(2, 0)].abs() < 1e-6);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub enum Rotation {
        /// Orthogonal, with Kaiser normalisation: every row has unit length while the rotation is sought.
        Varimax,
        /// Oblique direct oblimin with γ = 0 (quartimin), without normalisation.
        Oblimin,
    }
}

/// Rows and directions this much smaller than the largest are rounding error.
pub(super) const NEGLIGIBLE: f64 = 1e-12;

impl Rotation {
    pub(super) fn normalised(self, loadings: MatRef<'_, f64>) -> Mat<f64> {
        let (d, k) = loadings.shape();
        let typical = loadings.norm_l2() / (d as f64).sqrt();
        let length = |row: faer::RowRef<'_, f64>| match self {
            Self::Varimax if row.norm_l2() > NEGLIGIBLE * typical => row.norm_l2(),
            _ => typical,
        };
        let lengths: Vec<f64> = loadings.row_iter().map(length).collect();
        Mat::from_fn(d, k, |j, a| loadings[(j, a)] / lengths[j])
    }

    /// The matrix that multiplies the loadings when `turn` multiplies the scores.
    pub(super) fn on_loadings(self, turn: MatRef<'_, f64>) -> Result<Mat<f64>> {
        match self {
            Self::Varimax => Ok(turn.to_owned()),
            Self::Oblimin => linalg::inverse(turn.transpose()),
        }
    }

    /// The allowed rotation nearest to `matrix`.
    pub(super) fn project(self, matrix: Mat<f64>) -> Result<Mat<f64>> {
        Ok(match self {
            Self::Varimax => {
                let svd = linalg::thin_svd(matrix.as_ref())?;
                linalg::product(svd.left.as_ref(), svd.right.transpose())
            }
            Self::Oblimin => {
                let inverse: Vec<f64> = matrix.col_iter().map(|c| 1.0 / c.norm_l2()).collect();
                linalg::scale_columns(matrix.as_ref(), &inverse)
            }
        })
    }
}
