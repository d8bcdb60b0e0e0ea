//! What a fit and a rotation need to know of each other.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::message::Result;

/// A rotation, as far as a fit needs it to restate what it derives from its axes.
pub trait Turn: Sync {
    /// The k × k matrix that multiplies the scores from the right.
    fn on_scores(&self) -> Mat<f64>;

    /// The k × k matrix that multiplies the loadings from the right.
    fn on_loadings(&self) -> Mat<f64>;

    /// The change in the rotated loadings for a small d × k `change` in the fit's own, the rotation following it.
    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>>;

    /// Whether the rotation was chosen on the fit's [`RotationScale`], and not on its raw loadings.
    fn uses_rotation_scale(&self) -> bool {
        true
    }
}

/// What a rotation makes simple.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RotationScale {
    /// The loadings, which have only one scale.
    #[default]
    Loadings,
    /// Slopes on the scale of a link, as they are.
    Slopes,
    /// Each row of slopes over √(its squares + the square of its entry here), the deviation of its latent response.
    Standardized(Vec<f64>),
    /// Each row of loadings over its entry here, the standard deviation of its column.
    Deviations(Vec<f64>),
}

impl RotationScale {
    /// `loadings` on this scale.
    pub(crate) fn apply(&self, loadings: MatRef<'_, f64>) -> Mat<f64> {
        let mut scaled = loadings.to_owned();
        for (j, mut row) in scaled.row_iter_mut().enumerate() {
            let deviation = match self {
                Self::Loadings | Self::Slopes => continue,
                Self::Standardized(noise) => row.norm_l2().hypot(noise[j]),
                Self::Deviations(deviations) => deviations[j],
            };
            // A column that never varies has no loadings on any scale.
            if deviation > 0.0 {
                row /= deviation;
            }
        }
        scaled
    }
}
