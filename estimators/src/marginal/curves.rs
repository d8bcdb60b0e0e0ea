//! The curves that describe a fit: the densities of independent axes, and the items' category response curves.

use super::fit::MarginalFit;
use crate::core::{Curve, CurveKind};
use crate::likelihood::GradedResponse;

/// Curves span this many standard deviations of the latent to each side of 0.
const HALF_RANGE: i32 = 4;
/// The number of points of a curve in each standard deviation.
const POINTS_PER_UNIT: i32 = 20;

/// The values of the latent at which curves are evaluated.
pub(super) fn abscissae() -> impl Iterator<Item = f64> {
    let last = POINTS_PER_UNIT * HALF_RANGE;
    (-last..=last).map(|step| f64::from(step) / f64::from(POINTS_PER_UNIT))
}

/// The density of each independent axis at the [`abscissae`].
pub(super) fn axis_densities(fit: &MarginalFit) -> impl Iterator<Item = Vec<f64>> {
    fit.distribution.axes.iter().map(|axis| {
        let density = axis.tabulated();
        abscissae().map(|u| density.log_density(u).exp()).collect()
    })
}

/// The densities of independent axes, and the probability of each level of each item along the direction of its slopes.
pub(super) fn all(fit: &MarginalFit) -> Vec<Curve> {
    let mut curves = Vec::new();
    for (a, densities) in axis_densities(fit).enumerate() {
        curves.push(Curve {
            kind: CurveKind::Density(a),
            points: abscissae().zip(densities).collect(),
        });
    }
    for (j, column) in fit.columns().iter().enumerate().filter(|(_, column)| column.is_item()) {
        let Some(model) = GradedResponse::new(&fit.auxiliary[column.auxiliary.clone()]) else {
            continue;
        };
        let slope =
            if fit.slopes.ncols() == 1 { fit.slopes[(j, 0)] } else { fit.slopes.row(j).norm_l2() };
        for (c, &level) in column.coding.levels.iter().enumerate() {
            let points = abscissae()
                .map(|u| (u, model.probability(c, fit.intercepts[j] + slope * u)))
                .collect();
            curves.push(Curve { kind: CurveKind::Level(fit.index_in_table(j), level), points });
        }
    }
    curves
}
