//! Varimax and oblimin rotations towards simple structure.
//!
//! Both minimise a quartic criterion Q(Λ) over Λ = LT with T orthogonal, or Λ = LT⁻ᵀ with T of unit
//! columns, by gradient projection from several starts. Neither changes the subspace or the fit.

use std::sync::OnceLock;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::interface::{
    Context, Data, Error, Estimator, Fit, Result, Ridge, Role, RotationScale, Table, Turn, choices,
};
use crate::numerics::{linalg, stored};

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

const STARTS: u64 = 10;
const MAX_ITERATIONS: usize = 10_000;

/// Converged when the projected gradient is this small, for loadings whose rows have mean square 1.
const TOLERANCE: f64 = 1e-7;

/// A later start must be this much better to replace an earlier one.
const SAME_CRITERION: f64 = 1e-10;

/// Rows and directions this much smaller than the largest are rounding error.
const NEGLIGIBLE: f64 = 1e-12;

/// A rotation T with its criterion, and the gradient projected on to the rotations allowed.
struct Iterate {
    turn: Mat<f64>,
    criterion: f64,
    gradient: Mat<f64>,
}

impl Rotation {
    /// Rotates d × k `loadings` of uncorrelated factors. Factors come in order of the variance that
    /// they carry, each with its largest loading positive.
    pub fn apply(self, loadings: MatRef<'_, f64>) -> Result<Rotated> {
        self.apply_on(loadings, &RotationScale::Loadings)
    }

    fn apply_on(self, loadings: MatRef<'_, f64>, scale: &RotationScale) -> Result<Rotated> {
        linalg::orthonormal_basis(loadings, "the matrix of loadings")?;
        let (scaled, k) = (self.normalised(scale.apply(loadings).as_ref()), loadings.ncols());
        let mut best = self.descend(scaled.as_ref(), Mat::identity(k, k))?;
        for start in 1..if k > 1 { STARTS } else { 1 } {
            let draws = linalg::random_normal(k, k, &mut Context::default().rng(start));
            let other = self.descend(scaled.as_ref(), linalg::orthonormalise(draws.as_ref()))?;
            if other.criterion < best.criterion - SAME_CRITERION {
                best = other;
            }
        }
        let converged = best.gradient.norm_l2() <= 10.0 * TOLERANCE;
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
            Self::Oblimin => linalg::pseudo_inverse(turn.transpose(), 0.0),
        }
    }

    /// Q(Λ) and its gradient in Λ, as means over the variables.
    fn criterion(self, pattern: MatRef<'_, f64>) -> (f64, Mat<f64>) {
        let (d, k) = pattern.shape();
        let sums: Vec<f64> = match self {
            Self::Varimax => pattern.col_iter().map(|c| c.squared_norm_l2() / d as f64).collect(),
            Self::Oblimin => pattern.row_iter().map(|row| row.squared_norm_l2()).collect(),
        };
        let mut criterion = 0.0;
        let gradient = Mat::from_fn(d, k, |j, a| {
            let loading = pattern[(j, a)];
            let rest = sums[if self == Self::Varimax { a } else { j }] - loading * loading;
            criterion += loading * loading * rest / (4 * d) as f64;
            loading * rest / d as f64
        });
        (criterion, gradient)
    }

    fn evaluate(self, loadings: MatRef<'_, f64>, turn: Mat<f64>) -> Result<Iterate> {
        let on_loadings = self.on_loadings(turn.as_ref())?;
        let pattern = linalg::product(loadings, on_loadings.as_ref());
        let (criterion, in_pattern) = self.criterion(pattern.as_ref());
        // Λᵀ ∂Q/∂Λ, from which both projected gradients follow.
        let moment = linalg::product(pattern.transpose(), in_pattern.as_ref());
        let k = turn.ncols();
        let gradient = match self {
            Self::Varimax => {
                let skew = Mat::from_fn(k, k, |a, b| (moment[(a, b)] - moment[(b, a)]) / 2.0);
                linalg::product(turn.as_ref(), skew.as_ref())
            }
            Self::Oblimin => {
                let free = linalg::product(on_loadings.as_ref(), moment.transpose());
                Mat::from_fn(k, k, |a, b| turn[(a, b)] * moment[(b, b)] - free[(a, b)])
            }
        };
        Ok(Iterate { turn, criterion, gradient })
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

    fn descend(self, loadings: MatRef<'_, f64>, start: Mat<f64>) -> Result<Iterate> {
        let (mut point, mut step) = (self.evaluate(loadings, start)?, 1.0);
        for _ in 0..MAX_ITERATIONS {
            let slope = point.gradient.squared_norm_l2();
            if slope <= TOLERANCE * TOLERANCE || step < NEGLIGIBLE {
                break;
            }
            let moved = self.project(&point.turn - step * &point.gradient)?;
            let trial = self.evaluate(loadings, moved)?;
            if trial.criterion <= point.criterion - 0.25 * step * slope {
                (point, step) = (trial, 1.5 * step);
            } else {
                step /= 2.0;
            }
        }
        Ok(point)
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

/// A rotation as a function of the loadings near those that it was found for.
///
/// It keeps the projected gradient G at 0, so a change in the loadings turns it by −(∂G/∂T)⁺ times the change in G.
struct Following<'a> {
    rotated: &'a Rotated,
    scale: RotationScale,
    unrotated: Mat<f64>,
    on_loadings: Mat<f64>,
    on_scores: Mat<f64>,
    /// (∂G/∂T)⁺, k² × k², formed when it is first needed.
    inverse: OnceLock<Result<Mat<f64>>>,
}

/// The relative step of the central differences.
const STEP: f64 = 1e-5;

impl<'a> Following<'a> {
    fn new(rotated: &'a Rotated, scale: RotationScale) -> Result<Self> {
        let Rotated { rotation, loadings, turn, .. } = rotated;
        let on_scores = rotated.scores(Mat::identity(turn.nrows(), turn.nrows()).as_ref())?;
        let (on_loadings, unrotated) = (
            rotation.on_loadings(turn.as_ref())?,
            linalg::product(loadings.as_ref(), turn.transpose()),
        );
        Ok(Self { rotated, scale, unrotated, on_loadings, on_scores, inverse: OnceLock::new() })
    }

    /// The derivatives of G and of the rotated loadings, along a `change` of the loadings and a `twist` of T.
    fn derivatives(
        &self,
        change: MatRef<'_, f64>,
        twist: MatRef<'_, f64>,
    ) -> Result<[Mat<f64>; 2]> {
        let (rotation, size) = (
            self.rotated.rotation,
            change.norm_max() / self.unrotated.norm_max() + twist.norm_max(),
        );
        let step = STEP / size.max(f64::MIN_POSITIVE.sqrt());
        let at = |step: f64| -> Result<[Mat<f64>; 2]> {
            let (loadings, turn) = (
                &self.unrotated + step * change,
                rotation.project(&self.rotated.turn + step * twist)?,
            );
            let pattern =
                linalg::product(loadings.as_ref(), rotation.on_loadings(turn.as_ref())?.as_ref());
            let simple = rotation.normalised(self.scale.apply(loadings.as_ref()).as_ref());
            Ok([rotation.evaluate(simple.as_ref(), turn)?.gradient, pattern])
        };
        let (above, below) = (at(step)?, at(-step)?);
        Ok([0, 1].map(|part| (&above[part] - &below[part]) / (2.0 * step)))
    }

    fn invert(&self) -> Result<Mat<f64>> {
        let (d, k) = self.unrotated.shape();
        let unit = |at: usize| Mat::from_fn(k, k, |a, b| f64::from(b * k + a == at));
        let slopes = (0..k * k)
            .map(|at| self.derivatives(Mat::zeros(d, k).as_ref(), unit(at).as_ref()))
            .collect::<Result<Vec<_>>>()?;
        linalg::pseudo_inverse(
            Mat::from_fn(k * k, k * k, |r, c| slopes[c][0][(r % k, r / k)]).as_ref(),
            STEP,
        )
    }
}

impl Turn for Following<'_> {
    fn on_scores(&self) -> Mat<f64> {
        self.on_scores.clone()
    }

    fn on_loadings(&self) -> Mat<f64> {
        self.on_loadings.clone()
    }

    fn differential(&self, change: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let (k, inverse) = (
            change.ncols(),
            self.inverse.get_or_init(|| self.invert()).as_ref().map_err(Clone::clone)?,
        );
        let [gradient, _] = self.derivatives(change, Mat::zeros(k, k).as_ref())?;
        let twist = linalg::product(
            inverse.as_ref(),
            Mat::from_fn(k * k, 1, |r, _| -gradient[(r % k, r / k)]).as_ref(),
        );
        let [_, pattern] =
            self.derivatives(change, MatRef::from_column_major_slice(twist.col_as_slice(0), k, k))?;
        Ok(pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_differential_matches_rotating_anew() {
        let mut rng = Context::default().rng(3);
        let noise = linalg::random_normal(9, 3, &mut rng);
        let loadings = Mat::from_fn(9, 3, |j, a| {
            f64::from(j % 3 == a) * (1.0 + a as f64) + 0.3 * noise[(j, a)]
        });
        let change = linalg::random_normal(9, 3, &mut rng);
        for rotation in [Rotation::Varimax, Rotation::Oblimin] {
            for scale in [RotationScale::Slopes, RotationScale::Standardized(vec![1.7; 9])] {
                let at = |step: f64| {
                    rotation.apply_on((&loadings + step * &change).as_ref(), &scale).unwrap()
                };
                let anew = (at(0.003).loadings - at(-0.003).loadings) / 0.006;
                let found = Following::new(&at(0.0), scale.clone())
                    .unwrap()
                    .differential(change.as_ref())
                    .unwrap();
                assert!((found - anew).norm_max() < 2e-3);
            }
        }
    }

    #[test]
    fn projected_gradients_match_finite_differences() {
        let mut rng = Context::default().rng(1);
        let loadings = linalg::random_normal(9, 3, &mut rng);
        for rotation in [Rotation::Varimax, Rotation::Oblimin] {
            let turn = rotation.project(linalg::random_normal(3, 3, &mut rng)).unwrap();
            let direction = linalg::random_normal(3, 3, &mut rng);
            let along = |step: f64| {
                let moved = rotation.project(&turn + step * &direction).unwrap();
                rotation.evaluate(loadings.as_ref(), moved).unwrap()
            };
            let numeric = (along(1e-6).criterion - along(-1e-6).criterion) / 2e-6;
            let exact =
                (along(0.0).gradient.transpose() * &direction).diagonal().column_vector().sum();
            assert!(
                (numeric - exact).abs() < 1e-5 * exact.abs(),
                "{rotation:?}: {numeric}, {exact}"
            );
        }
    }
}
