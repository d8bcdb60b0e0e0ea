//! Rotating loadings, a fit and its tables.

use faer::{Mat, MatRef};

use super::criterion::Criterion;
use super::descent;
use super::following::Following;
use super::kind::Rotation;
use super::rotated::Rotated;
use crate::core::{Context, Data, Error, Estimator, Fit, Result, RotationScale, Table};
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
        let scaled = scale.apply(loadings);
        linalg::orthonormal_basis(scaled.as_ref(), "the matrix of loadings")?;
        let normalised = self.normalised(scaled.as_ref());
        let (best, converged) = descent::best(Criterion::for_search(self, normalised.as_ref()))?;
        // The order and signs are decided on the same scale, so that units cannot change them.
        let turn = self.in_order(scaled.as_ref(), best.turn.as_ref())?;
        let loadings = linalg::product(loadings, self.on_loadings(turn.as_ref())?.as_ref());
        Ok(Rotated { rotation: self, loadings, turn, converged, spreads: Vec::new() })
    }

    /// `turn` with its factors in order of the variance that they carry in the rotated `loadings`,
    /// and signed so that the largest loading of each is positive.
    fn in_order(self, loadings: MatRef<'_, f64>, turn: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut pattern = linalg::product(loadings, self.on_loadings(turn)?.as_ref());
        let largest = pattern.norm_max();
        pattern /= largest;
        let correlations = linalg::product(turn.transpose(), turn);
        let structure = linalg::product(pattern.as_ref(), correlations.as_ref());
        let variance = |a: usize| linalg::column_dot(pattern.col(a), structure.col(a));
        let k = turn.ncols();
        let mut order: Vec<usize> = (0..k).collect();
        order.sort_by(|&a, &b| variance(b).total_cmp(&variance(a)));
        let signs = linalg::fix_signs(&mut pattern);
        Ok(Mat::from_fn(k, k, |b, a| turn[(b, order[a])] * signs[order[a]]))
    }

    /// Rotates the loadings of the `fit` that `estimator` gave for `data`.
    ///
    /// A rotation presumes scores of mean square 1. A ridge shares each component's size between its
    /// loadings and its scores, so both are rescaled first; unwhitened scores are rescaled alone.
    pub fn apply_to_fit(
        self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Rotated> {
        let loadings =
            fit.loadings().ok_or_else(|| Error::unsupported("there are no loadings to rotate"))?;
        if estimator.roles().ridge.is_none() {
            let is_projected = estimator.roles().whiten == Some(false);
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
        let spreads: Vec<f64> = fit.scores(data, context)?.col_iter().map(spread).collect();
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
