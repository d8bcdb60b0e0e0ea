//! The criterion Q = ¼ mean over the variables of Σₐ λₐ² rₐ.
//!
//! In oblimin rₐ is the sum of the variable's other squared loadings, and in varimax it is the factor's mean square
//! less λₐ². Both are quartic, so many variables enter only through their fourth moments.

use faer::{Mat, MatRef};

use super::kind::Rotation;
use crate::interface::{Result, blocks};
use crate::numerics::gram::{BLOCK_ROWS, Centre, GramSum};
use crate::numerics::lanes::{packed, triangle};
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
    /// With z the packed triangle of a row's outer product: the mean of (z, 1)(z, 1)ᵀ, if that is the quicker way.
    moments: Option<Mat<f64>>,
}

impl<'a> Criterion<'a> {
    pub(super) fn new(rotation: Rotation, loadings: MatRef<'a, f64>) -> Self {
        Self { rotation, loadings, moments: None }
    }

    /// For many evaluations.
    pub(super) fn for_search(rotation: Rotation, loadings: MatRef<'a, f64>) -> Self {
        let (d, k) = loadings.shape();
        let is_quicker = packed(k, 0).pow(2) < 2 * d * k && d > 256;
        Self { rotation, loadings, moments: is_quicker.then(|| fourth_moments(loadings)) }
    }

    /// The operations of one evaluation.
    pub(super) fn price(&self) -> usize {
        let (d, k) = self.loadings.shape();
        self.moments.as_ref().map_or(4 * d * k * k, |moments| 2 * moments.nrows().pow(2) * k)
    }

    pub(super) fn at(&self, turn: Mat<f64>) -> Result<Iterate> {
        let (k, on_loadings) = (turn.ncols(), self.rotation.on_loadings(turn.as_ref())?);
        let (moment, fourths) = match &self.moments {
            Some(moments) => self.by_moments(moments.as_ref(), on_loadings.as_ref()),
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

    /// The same. A squared loading is z·sₐ, with sₐ from column a of `on_loadings`.
    fn by_moments(
        &self,
        moments: MatRef<'_, f64>,
        on_loadings: MatRef<'_, f64>,
    ) -> (Mat<f64>, Vec<f64>) {
        let (k, last) = (on_loadings.ncols(), moments.nrows() - 1);
        let mut squares = Mat::zeros(last, k);
        for a in 0..k {
            for (entry, (i, j)) in squares.col_as_slice_mut(a).iter_mut().zip(triangle(k)) {
                *entry = if i == j { 1.0 } else { 2.0 } * on_loadings[(i, a)] * on_loadings[(j, a)];
            }
        }
        // Column a is the mean of (z, 1) λₐ².
        let weighted = linalg::product(moments.subcols(0, last), squares.as_ref());
        let all = linalg::product(weighted.as_ref(), Mat::ones(k, 1).as_ref());
        let mut slopes = Mat::<f64>::zeros(k, k);
        for a in 0..k {
            let (whole, times) = match self.rotation {
                Rotation::Varimax => (moments.col(last), weighted[(last, a)]),
                Rotation::Oblimin => (all.col(0), 1.0),
            };
            for (at, (i, j)) in triangle(k).enumerate() {
                let entry = times * whole[at] - weighted[(at, a)];
                slopes[(i, a)] += entry * on_loadings[(j, a)];
                slopes[(j, a)] += if i == j { 0.0 } else { entry * on_loadings[(i, a)] };
            }
        }
        let fourth = |a: usize| linalg::inner(squares.col(a), weighted.col(a).subrows(0, last));
        (linalg::product(on_loadings.transpose(), slopes.as_ref()), (0..k).map(fourth).collect())
    }
}

fn fourth_moments(loadings: MatRef<'_, f64>) -> Mat<f64> {
    let (d, k) = loadings.shape();
    let (mut sum, zeros) = (GramSum::new(packed(k, 0) + 1), vec![0.0; packed(k, 0) + 1]);
    for rows in blocks(0..d, BLOCK_ROWS) {
        let of_row =
            |j| triangle(k).map(move |(a, b)| loadings[(j, a)] * loadings[(j, b)]).chain([1.0]);
        let products: Vec<f64> = rows.clone().flat_map(of_row).collect();
        let products = MatRef::from_row_major_slice(&products, rows.len(), zeros.len());
        sum.add(products, Centre::OfColumns(&zeros));
    }
    sum.finish() / d as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interface::Context;

    #[test]
    fn both_routes_agree_and_match_finite_differences() {
        let mut rng = Context::default().rng(1);
        let loadings = linalg::random_normal(300, 3, &mut rng);
        for rotation in [Rotation::Varimax, Rotation::Oblimin] {
            let turn = rotation.project(linalg::random_normal(3, 3, &mut rng)).unwrap();
            let direction = linalg::random_normal(3, 3, &mut rng);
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
