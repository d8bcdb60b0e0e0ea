//! The criterion Q = ¼ mean over the variables of Σₐ λₐ² rₐ.
//!
//! In oblimin rₐ is the sum of the variable's other squared loadings, and in varimax it is the factor's mean square
//! less λₐ². Both are quartic, so many variables enter only through their fourth moments.

use faer::{Mat, MatRef};

use super::kind::Rotation;
use super::moments::Moments;
use crate::core::Result;
use crate::numerics::lanes::packed_index;
use crate::numerics::linalg;

/// A rotation T with its criterion, and the gradient projected on to the rotations allowed.
#[derive(Clone)]
pub(super) struct Iterate {
    pub turn: Mat<f64>,
    pub criterion: f64,
    pub gradient: Mat<f64>,
    /// Each factor's mean of λₐ² Σ λ², which is about oblimin's curvature in its direction.
    pub curvatures: Vec<f64>,
}

/// The criterion on one set of loadings.
pub(super) struct Criterion<'a> {
    pub rotation: Rotation,
    pub loadings: MatRef<'a, f64>,
    /// If they are the quicker way.
    moments: Option<Moments>,
}

impl<'a> Criterion<'a> {
    pub(super) fn new(rotation: Rotation, loadings: MatRef<'a, f64>) -> Self {
        Self { rotation, loadings, moments: None }
    }

    /// For many evaluations.
    pub(super) fn for_search(rotation: Rotation, loadings: MatRef<'a, f64>) -> Self {
        let (d, k) = loadings.shape();
        let is_quicker = packed_index(k, 0).pow(2) < 2 * d * k && d > 256;
        Self { rotation, loadings, moments: is_quicker.then(|| Moments::of(loadings)) }
    }

    /// The operations of one evaluation.
    pub(super) fn price(&self) -> usize {
        let (d, k) = self.loadings.shape();
        if self.moments.is_some() { 2 * (packed_index(k, 0) + 1).pow(2) * k } else { 4 * d * k * k }
    }

    pub(super) fn at(&self, turn: Mat<f64>) -> Result<Iterate> {
        let (k, on_loadings) = (turn.ncols(), self.rotation.on_loadings(turn.as_ref())?);
        let (moment, fourths) = match &self.moments {
            Some(moments) => moments.slopes(self.rotation, on_loadings.as_ref()),
            None => self.by_rows(on_loadings.as_ref()),
        };
        let gradient = match self.rotation {
            Rotation::Varimax => {
                let skew = Mat::from_fn(k, k, |a, b| (moment[(a, b)] - moment[(b, a)]) / 2.0);
                linalg::product(turn.as_ref(), skew.as_ref())
            }
            Rotation::Oblimin => {
                let free = linalg::product(on_loadings.as_ref(), moment.transpose());
                Mat::from_fn(k, k, |a, b| turn[(a, b)] * moment[(b, b)] - free[(a, b)])
            }
        };
        let curvatures = (0..k).map(|a| moment[(a, a)] + fourths[a]).collect();
        let criterion = moment.diagonal().column_vector().sum() / 4.0;
        Ok(Iterate { turn, criterion, gradient, curvatures })
    }

    /// Λᵀ ∂Q/∂Λ, from which both projected gradients follow, and each factor's mean of λ⁴.
    fn by_rows(&self, on_loadings: MatRef<'_, f64>) -> (Mat<f64>, Vec<f64>) {
        let pattern = linalg::product(self.loadings, on_loadings);
        let (d, k) = pattern.shape();
        let is_varimax = self.rotation == Rotation::Varimax;
        let sums: Vec<f64> = match is_varimax {
            true => pattern.col_iter().map(|c| c.squared_norm_l2() / d as f64).collect(),
            false => pattern.row_iter().map(|row| row.squared_norm_l2()).collect(),
        };
        let mut fourths = vec![0.0; k];
        let slopes = Mat::from_fn(d, k, |j, a| {
            let (loading, square) = (pattern[(j, a)], pattern[(j, a)].powi(2));
            fourths[a] += square * square / d as f64;
            loading * (sums[if is_varimax { a } else { j }] - square) / d as f64
        });
        (linalg::product(pattern.transpose(), slopes.as_ref()), fourths)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Context;

    #[test]
    fn both_routes_agree_and_match_finite_differences() {
        let mut rng = Context::default().rng(1);
        let rotations = [Rotation::Varimax, Rotation::Oblimin];
        for (rotation, k) in rotations.into_iter().flat_map(|kind| [(kind, 3), (kind, 19)]) {
            let loadings = linalg::random_normal(1000, k, &mut rng);
            // A large oblique turn drawn freely is nearly singular.
            let diagonal = Mat::<f64>::identity(k, k) * if k > 3 { 10.0 } else { 0.0 };
            let turn = rotation.project(diagonal + linalg::random_normal(k, k, &mut rng)).unwrap();
            let direction = linalg::random_normal(k, k, &mut rng);
            let [plain, quick] =
                [Criterion::new, Criterion::for_search].map(|of| of(rotation, loadings.as_ref()));
            let along = |criterion: &Criterion<'_>, step: f64| {
                criterion.at(rotation.project(&turn + step * &direction).unwrap()).unwrap()
            };
            let (one, other) = (along(&plain, 0.0), along(&quick, 0.0));
            assert!(quick.moments.is_some());
            assert!((one.criterion / other.criterion - 1.0).abs() < 1e-11);
            assert!((one.curvatures[1] / other.curvatures[1] - 1.0).abs() < 1e-11);
            assert!((&one.gradient - other.gradient).norm_max() < 1e-11 * one.gradient.norm_max());
            let numeric = (along(&plain, 1e-6).criterion - along(&plain, -1e-6).criterion) / 2e-6;
            let exact = (one.gradient.transpose() * &direction).diagonal().column_vector().sum();
            assert!((numeric / exact - 1.0).abs() < 1e-5, "{rotation:?}: {numeric}, {exact}");
        }
    }
}
