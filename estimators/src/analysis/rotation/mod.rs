//! Varimax and oblimin rotations towards simple structure.
//!
//! Both minimise a quartic criterion Q(Λ) over Λ = LT with T orthogonal, or Λ = LT⁻ᵀ with T of unit
//! columns, by gradient projection from several starts. Neither changes the subspace or the fit.

mod criterion;
mod descent;
mod following;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::interface::{
    Context, Data, Error, Estimator, Fit, Result, Ridge, Role, RotationScale, Table, choices,
};
use crate::numerics::{linalg, stored};
use criterion::Criterion;
use following::Following;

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
const NEGLIGIBLE: f64 = 1e-12;

impl Rotation {
    /// Rotates d × k `loadings` of uncorrelated factors. Factors come in order of the variance that
    /// they carry, each with its largest loading positive.
    pub fn apply(self, loadings: MatRef<'_, f64>) -> Result<Rotated> {
        self.apply_on(loadings, &RotationScale::Loadings)
    }

    fn apply_on(self, loadings: MatRef<'_, f64>, scale: &RotationScale) -> Result<Rotated> {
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

    fn normalised(self, loadings: MatRef<'_, f64>) -> Mat<f64> {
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
    fn on_loadings(self, turn: MatRef<'_, f64>) -> Result<Mat<f64>> {
        match self {
            Self::Varimax => Ok(turn.to_owned()),
            Self::Oblimin => linalg::inverse(turn.transpose()),
        }
    }

    /// The allowed rotation nearest to `matrix`.
    fn project(self, matrix: Mat<f64>) -> Result<Mat<f64>> {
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

/// Rotated loadings, and the matching change of the scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rotated {
    rotation: Rotation,
    #[serde(with = "stored")]
    loadings: Mat<f64>,
    #[serde(with = "stored")]
    turn: Mat<f64>,
    converged: bool,
    /// What the scores are divided by before they are turned; empty for nothing.
    #[serde(default)]
    spreads: Vec<f64>,
}

impl Rotated {
    fn in_order(rotation: Rotation, pattern: Mat<f64>, turn: Mat<f64>, converged: bool) -> Self {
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
        let k = scores.ncols();
        if self.turn.shape() != (k, k) {
            let rank = self.turn.nrows();
            return Err(Error::data(format!("a rotation of rank {rank} cannot turn {k} scores")));
        }
        let turn =
            Mat::from_fn(k, k, |a, b| self.turn[(a, b)] / self.spreads.get(a).unwrap_or(&1.0));
        Ok(linalg::product(scores, turn.as_ref()))
    }

    /// The tables of `fit` that depend on its axes, after this rotation of it.
    pub fn tables(&self, fit: &dyn Fit, data: &Data<'_>, context: &Context) -> Result<Vec<Table>> {
        fit.rotated_tables(data, &Following::new(self, fit.traits().rotation_scale)?, context)
    }
}

fn gram(matrix: MatRef<'_, f64>) -> Mat<f64> {
    linalg::product(matrix.transpose(), matrix)
}
