//! The rotation criterion Q = ¼ mean over the variables of Σₐ λₐ² rₐ, where λₐ is a variable's
//! rotated loading on factor a.
//!
//! In oblimin rₐ is the sum of the variable's other squared loadings, and in varimax it is the
//! factor's mean square minus λₐ². Both are quartic, so many variables enter only through their
//! fourth moments. The pattern Λ = LT⁻ᵀ holds the rotated loadings, for the d × k loadings L and
//! the rotation matrix T.

use faer::{Mat, MatRef};

use super::kind::Rotation;
use super::moments::{FourthMoments, PatternGradient};
use crate::core::Result;
use crate::numerics::lanes::packed_index;
use crate::numerics::linalg;

/// With no more variables than this, computing the fourth moments never pays.
const FEW_VARIABLES: usize = 256;

/// A rotation matrix T, with the criterion and its gradient there.
#[derive(Clone)]
pub(super) struct Iterate {
    pub matrix: Mat<f64>,
    pub value: f64,
    /// The gradient with respect to T, projected onto the tangent space of the allowed rotations.
    pub gradient: Mat<f64>,
    /// Each factor's mean of λₐ² Σ λ², which approximates oblimin's curvature in its direction.
    pub curvatures: Vec<f64>,
}

/// The criterion for one matrix of loadings, as a function of the rotation.
pub(super) struct Criterion<'a> {
    pub rotation: Rotation,
    pub loadings: MatRef<'a, f64>,
    /// They are present if evaluating from them is faster than from the loadings.
    moments: Option<FourthMoments>,
}

impl<'a> Criterion<'a> {
    /// The criterion evaluated directly from the loadings, which suits a single evaluation.
    pub(super) fn new(rotation: Rotation, loadings: MatRef<'a, f64>) -> Self {
        Self { rotation, loadings, moments: None }
    }

    /// The criterion prepared for many evaluations, from the fourth moments if that is faster.
    pub(super) fn for_search(rotation: Rotation, loadings: MatRef<'a, f64>) -> Self {
        let (d, k) = loadings.shape();
        let is_faster = packed_index(k, 0).pow(2) < 2 * d * k && d > FEW_VARIABLES;
        Self { rotation, loadings, moments: is_faster.then(|| FourthMoments::new(loadings)) }
    }

    /// The approximate number of floating-point operations in one evaluation.
    pub(super) fn flops(&self) -> usize {
        let (d, k) = self.loadings.shape();
        if self.moments.is_some() { 2 * (packed_index(k, 0) + 1).pow(2) * k } else { 4 * d * k * k }
    }

    /// Evaluates the criterion and its projected gradient at the rotation `matrix`.
    pub(super) fn evaluate(&self, matrix: Mat<f64>) -> Result<Iterate> {
        let k = matrix.ncols();
        let transform = self.rotation.loading_transform(matrix.as_ref())?;
        let PatternGradient { product, fourth_powers } = match &self.moments {
            Some(moments) => moments.pattern_gradient(self.rotation, transform.as_ref()),
            None => self.pattern_gradient(transform.as_ref()),
        };
        let gradient = match self.rotation {
            Rotation::Varimax => {
                let skew = Mat::from_fn(k, k, |a, b| (product[(a, b)] - product[(b, a)]) / 2.0);
                linalg::product(matrix.as_ref(), skew.as_ref())
            }
            Rotation::Oblimin => {
                let minus_unprojected = linalg::product(transform.as_ref(), product.transpose());
                Mat::from_fn(k, k, |a, b| {
                    matrix[(a, b)] * product[(b, b)] - minus_unprojected[(a, b)]
                })
            }
        };
        let curvatures = (0..k).map(|a| product[(a, a)] + fourth_powers[a]).collect();
        // Q is homogeneous of degree 4, so Euler's theorem gives it from its gradient.
        let value = product.diagonal().column_vector().sum() / 4.0;
        Ok(Iterate { matrix, value, gradient, curvatures })
    }

    /// Computes Λᵀ ∂Q/∂Λ and each factor's mean of λ⁴ at the pattern Λ = L × `transform`, by a sum
    /// over the variables.
    fn pattern_gradient(&self, transform: MatRef<'_, f64>) -> PatternGradient {
        let pattern = linalg::product(self.loadings, transform);
        let (d, k) = pattern.shape();
        let is_varimax = self.rotation == Rotation::Varimax;
        let sums: Vec<f64> = if is_varimax {
            pattern.col_iter().map(|factor| factor.squared_norm_l2() / d as f64).collect()
        } else {
            pattern.row_iter().map(|variable| variable.squared_norm_l2()).collect()
        };
        let mut fourth_powers = vec![0.0; k];
        let gradient = Mat::from_fn(d, k, |j, a| {
            let square = pattern[(j, a)].powi(2);
            fourth_powers[a] += square * square / d as f64;
            pattern[(j, a)] * (sums[if is_varimax { a } else { j }] - square) / d as f64
        });
        PatternGradient {
            product: linalg::product(pattern.transpose(), gradient.as_ref()),
            fourth_powers,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Context;

    #[test]
    fn the_moments_agree_with_the_direct_sum_and_match_finite_differences() {
        let mut rng = Context::default().rng(1);
        let rotations = [Rotation::Varimax, Rotation::Oblimin];
        for (rotation, k) in rotations.into_iter().flat_map(|kind| [(kind, 3), (kind, 19)]) {
            let loadings = linalg::random_normal(1000, k, &mut rng);
            // A large oblique rotation drawn freely is nearly singular.
            let diagonal = Mat::<f64>::identity(k, k) * if k > 3 { 10.0 } else { 0.0 };
            let matrix =
                rotation.project(diagonal + linalg::random_normal(k, k, &mut rng)).unwrap();
            let direction = linalg::random_normal(k, k, &mut rng);
            let plain = Criterion::new(rotation, loadings.as_ref());
            let quick = Criterion::for_search(rotation, loadings.as_ref());
            let along = |criterion: &Criterion<'_>, step: f64| {
                criterion.evaluate(rotation.project(&matrix + step * &direction).unwrap()).unwrap()
            };
            let one = along(&plain, 0.0);
            let other = along(&quick, 0.0);
            assert!(quick.moments.is_some());
            assert!((one.value / other.value - 1.0).abs() < 1e-11);
            assert!((one.curvatures[1] / other.curvatures[1] - 1.0).abs() < 1e-11);
            assert!((&one.gradient - other.gradient).norm_max() < 1e-11 * one.gradient.norm_max());
            let numeric = (along(&plain, 1e-6).value - along(&plain, -1e-6).value) / 2e-6;
            let exact = (one.gradient.transpose() * &direction).diagonal().column_vector().sum();
            assert!((numeric / exact - 1.0).abs() < 1e-5, "{rotation:?}: {numeric}, {exact}");
        }
    }
}
