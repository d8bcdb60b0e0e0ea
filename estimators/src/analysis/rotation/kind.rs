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

/// A row's length or a step size below this fraction of the usual one is rounding error.
pub(super) const NEGLIGIBLE: f64 = 1e-12;

impl Rotation {
    /// Scales `loadings` for the search. Varimax gives each row length 1, which is Kaiser normalisation,
    /// and oblimin divides all rows by their root mean square length.
    pub(super) fn normalise(self, loadings: MatRef<'_, f64>) -> Mat<f64> {
        let (d, k) = loadings.shape();
        let typical = loadings.norm_l2() / (d as f64).sqrt();
        let length = |row: faer::RowRef<'_, f64>| match self {
            Self::Varimax if row.norm_l2() > NEGLIGIBLE * typical => row.norm_l2(),
            _ => typical,
        };
        let lengths: Vec<f64> = loadings.row_iter().map(length).collect();
        Mat::from_fn(d, k, |j, a| loadings[(j, a)] / lengths[j])
    }

    /// Returns T⁻ᵀ, which multiplies the loadings when the rotation `matrix` T multiplies the scores.
    pub(super) fn loading_transform(self, matrix: MatRef<'_, f64>) -> Result<Mat<f64>> {
        match self {
            Self::Varimax => Ok(matrix.to_owned()),
            Self::Oblimin => linalg::inverse(matrix.transpose()),
        }
    }

    /// Returns the pattern Λ = LT⁻ᵀ of the `loadings` L under the rotation `matrix` T.
    pub(super) fn pattern(
        self,
        loadings: MatRef<'_, f64>,
        matrix: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        Ok(linalg::product(loadings, self.loading_transform(matrix)?.as_ref()))
    }

    /// Projects `matrix` onto the orthogonal matrices for varimax, or onto those with unit columns for oblimin.
    pub(super) fn project(self, matrix: Mat<f64>) -> Result<Mat<f64>> {
        Ok(match self {
            Self::Varimax => {
                let svd = linalg::thin_svd(matrix.as_ref())?;
                linalg::product(svd.left.as_ref(), svd.right.transpose())
            }
            Self::Oblimin => {
                let factors: Vec<f64> = matrix.col_iter().map(|c| 1.0 / c.norm_l2()).collect();
                linalg::scale_columns(matrix.as_ref(), &factors)
            }
        })
    }
}
