//! The interface between a fit and a rotation of its axes.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::core::message::Result;

/// A rotation of the axes, as a fit needs it to recompute the tables that depend on them.
pub trait AxisRotation: Sync {
    /// The k × k matrix that multiplies the scores from the right.
    fn on_scores(&self) -> Mat<f64>;

    /// The k × k matrix that multiplies the loadings from the right.
    fn on_loadings(&self) -> Mat<f64>;

    /// The first-order change in the rotated loadings for a d × k `change` in the unrotated ones.
    ///
    /// It includes the change in the optimal rotation itself, as the delta method needs.
    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>>;

    /// Whether the rotation was chosen on the fit's [`RotationScale`], and not on its raw loadings.
    /// The default is true.
    fn uses_rotation_scale(&self) -> bool {
        true
    }
}

/// The scale of the loadings on which a rotation seeks simple structure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RotationScale {
    /// The loadings, which have only one scale.
    #[default]
    Loadings,
    /// Slopes on the scale of a link, as they are.
    Slopes,
    /// Each row of slopes divided by the standard deviation of its latent response, given these deviations of the noise.
    Standardized(Vec<f64>),
    /// Each row of loadings divided by the standard deviation of its column, which is given here.
    Deviations(Vec<f64>),
}

impl RotationScale {
    /// Converts `loadings` to this scale.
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
