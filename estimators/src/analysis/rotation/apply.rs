//! Rotating loadings, a fit and its tables.

use faer::MatRef;

use super::criterion::Criterion;
use super::descent;
use super::following::Following;
use super::kind::Rotation;
use super::rotated::Rotated;
use crate::interface::{
    Context, Data, Error, Estimator, Fit, Result, Ridge, Role, RotationScale, Table,
};
use crate::numerics::linalg;

impl Rotation {
    /// Rotates d × k `loadings` of uncorrelated factors. Factors come in order of the variance that
    /// they carry, each with its largest loading positive.
    pub fn apply(self, loadings: MatRef<'_, f64>) -> Result<Rotated> {
        self.apply_on(loadings, &RotationScale::Loadings)
    }

    pub(super) fn apply_on(
        self,
        loadings: MatRef<'_, f64>,
        scale: &RotationScale,
    ) -> Result<Rotated> {
        linalg::orthonormal_basis(loadings, "the matrix of loadings")?;
        let scaled = self.normalised(scale.apply(loadings).as_ref());
        let (best, converged) = descent::best(Criterion::for_search(self, scaled.as_ref()))?;
        let pattern = linalg::product(loadings, self.on_loadings(best.turn.as_ref())?.as_ref());
        Ok(Rotated::in_order(self, pattern, best.turn, converged))
    }

    /// Rotates the loadings of the `fit` that `estimator` gave for `data`, on all cores.
    pub fn of_fit(
        self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
    ) -> Result<Rotated> {
        self.of_fit_with(estimator, fit, data, &Context::default())
    }

    /// Rotates the loadings of the `fit` that `estimator` gave for `data`.
    ///
    /// A rotation presumes scores of mean square 1. A ridge shares each component's size between its
    /// loadings and its scores, so both are rescaled first; unwhitened scores are rescaled alone.
    pub fn of_fit_with(
        self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Rotated> {
        let loadings =
            fit.loadings().ok_or_else(|| Error::unsupported("there are no loadings to rotate"))?;
        if estimator.setting::<Ridge>(Role::Ridge).is_none() {
            let is_projected = estimator.setting(Role::Whiten) == Some(false);
            let lengths = loadings.col_iter().filter(|_| is_projected).map(|axis| axis.norm_l2());
            return Ok(Rotated {
                spreads: lengths.collect(),
                ..self.apply_on(loadings, &fit.traits().rotation_scale)?
            });
        }
        let spread = |scores: faer::ColRef<'_, f64>| {
            let scored = || scores.iter().filter(|u| u.is_finite());
            (scored().map(|u| u * u).sum::<f64>() / scored().count() as f64).sqrt()
        };
        let spreads: Vec<f64> = fit.transform_with(data, context)?.col_iter().map(spread).collect();
        let rotated = self.apply(linalg::scale_columns(loadings, &spreads).as_ref())?;
        Ok(Rotated { spreads, ..rotated })
    }
}

impl Rotated {
    /// The tables of `fit` that depend on its axes, after this rotation of it.
    pub fn tables(&self, fit: &dyn Fit, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        fit.rotated_tables(data, &Following::new(self, fit.traits().rotation_scale)?, context)
    }
}
