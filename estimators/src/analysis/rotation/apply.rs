//! Rotating loadings, a fit and its tables.

use faer::{Mat, MatRef};

use super::criterion::Criterion;
use super::jacobian::RotationJacobian;
use super::kind::Rotation;
use super::rotated::Rotated;
use super::search::best_rotation;
use crate::core::{Context, Data, Error, Estimator, Fit, Result, RotationScale, Table};
use crate::influence::{Jackknife, StandardErrors};
use crate::numerics::linalg;

impl Rotation {
    /// Rotates d × k `loadings` of uncorrelated factors. Factors come in order of the variance that
    /// they carry, each with its largest loading positive.
    pub fn apply(self, loadings: MatRef<'_, f64>) -> Result<Rotated> {
        self.apply_on_scale(loadings, &RotationScale::Loadings)
    }

    /// Finds the best rotation of the `loadings` after their rows are rescaled by `scale`, such as
    /// by the variables' standard deviations. It then applies that rotation to the unscaled
    /// loadings.
    pub(super) fn apply_on_scale(
        self,
        loadings: MatRef<'_, f64>,
        scale: &RotationScale,
    ) -> Result<Rotated> {
        let scaled = scale.apply(loadings);
        // This refuses loadings that do not have full column rank.
        linalg::orthonormal_basis(scaled.as_ref(), "the matrix of loadings")?;
        let normalised = self.normalise(scaled.as_ref());
        let (best, converged) = best_rotation(&Criterion::for_search(self, normalised.as_ref()))?;
        // The order and signs are decided on the same scale, so that units cannot change them.
        let matrix = self.sort_and_sign_factors(scaled.as_ref(), best.matrix.as_ref())?;
        let loadings = self.pattern(loadings, matrix.as_ref())?;
        Ok(Rotated { rotation: self, loadings, matrix, converged, score_scales: Vec::new() })
    }

    /// Reorders the columns of the rotation `matrix` by the variance that their factors explain, and
    /// signs them so that each factor's largest rotated loading is positive.
    fn sort_and_sign_factors(
        self,
        loadings: MatRef<'_, f64>,
        matrix: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        let mut pattern = self.pattern(loadings, matrix)?;
        let largest = pattern.norm_max();
        pattern /= largest;
        let correlations = linalg::product(matrix.transpose(), matrix);
        let structure = linalg::product(pattern.as_ref(), correlations.as_ref());
        let variance = |a: usize| linalg::column_dot(pattern.col(a), structure.col(a));
        let k = matrix.ncols();
        let mut order: Vec<usize> = (0..k).collect();
        order.sort_by(|&a, &b| variance(b).total_cmp(&variance(a)));
        let signs = linalg::fix_signs(&mut pattern);
        Ok(Mat::from_fn(k, k, |b, a| matrix[(b, order[a])] * signs[order[a]]))
    }

    /// Rotates the loadings of the `fit` that `estimator` gave for `data`.
    ///
    /// A rotation presumes scores of mean square 1. If the estimator has a ridge penalty, each
    /// component's scores are therefore divided by their root mean square, and its loadings are
    /// multiplied by it. If it has none but leaves its scores unwhitened, the scores alone are
    /// divided by the lengths of the loadings' columns.
    pub fn apply_to_fit(
        self,
        estimator: &dyn Estimator,
        fit: &dyn Fit,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Rotated> {
        let loadings =
            fit.loadings().ok_or_else(|| Error::unsupported("there are no loadings to rotate"))?;
        let roles = estimator.roles();
        if roles.ridge.is_none() {
            let mut rotated = self.apply_on_scale(loadings, &fit.traits().rotation_scale)?;
            if roles.whiten == Some(false) {
                rotated.score_scales = loadings.col_iter().map(|axis| axis.norm_l2()).collect();
            }
            return Ok(rotated);
        }
        let root_mean_square = |scores: faer::ColRef<'_, f64>| {
            let scored = || scores.iter().filter(|u| u.is_finite());
            (scored().map(|u| u * u).sum::<f64>() / scored().count() as f64).sqrt()
        };
        let score_scales: Vec<f64> =
            fit.scores(data, context)?.col_iter().map(root_mean_square).collect();
        let rotated = self.apply(linalg::scale_columns(loadings, &score_scales).as_ref())?;
        Ok(Rotated { score_scales, ..rotated })
    }
}

impl Rotated {
    /// The standard errors of the rotated loadings of `fit`, given its `jackknife`.
    pub fn standard_errors(&self, fit: &dyn Fit, jackknife: &Jackknife) -> Result<StandardErrors> {
        jackknife.standard_errors(Some(&RotationJacobian::new(self, fit.traits().rotation_scale)?))
    }

    /// The output tables of `fit` that change under a rotation, such as standardised loadings,
    /// computed for this rotation.
    pub fn tables(&self, fit: &dyn Fit, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        fit.rotated_tables(
            data,
            &RotationJacobian::new(self, fit.traits().rotation_scale)?,
            context,
        )
    }
}
