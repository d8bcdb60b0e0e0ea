//! The factors of X = 1bᵀ + UVᵀ in a dense fit, and the reparametrisations under which X is invariant.
//!
//! The scores U are stored by tiles. A tile is a block of sixteen rows, with one row in each SIMD lane.

use faer::Mat;

use crate::core::Result;
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lanes::{LANES, Lanes, lower_triangle};
use crate::numerics::linalg::{self, Eigen, Svd};

/// The minimum at which an earlier start converged.
#[derive(Clone, Copy)]
pub(crate) struct KnownMinimum<'a> {
    pub columns: &'a ColumnParameters,
    pub objective: f64,
}

/// A start is in the basin of a known minimum once the subspace error between them is at most this.
pub(super) const BASIN_SUBSPACE_ERROR: f64 = 0.02;

/// Its objective must also be at most this fraction above the minimum.
const BASIN_OBJECTIVE_GAP: f64 = 1e-4;

impl KnownMinimum<'_> {
    /// Whether `columns` are taken to be in the basin of attraction of this minimum. By this project's
    /// own heuristic they are if their `objective` is above the minimum's by at most
    /// [`BASIN_OBJECTIVE_GAP`] × `magnitude`, and their subspace error from it is at most
    /// [`BASIN_SUBSPACE_ERROR`]. `magnitude` is about |`objective`|.
    pub(super) fn is_approached_by(
        &self,
        columns: &ColumnParameters,
        objective: f64,
        magnitude: f64,
    ) -> bool {
        (0.0..=BASIN_OBJECTIVE_GAP * magnitude).contains(&(objective - self.objective))
            && columns.is_within(BASIN_SUBSPACE_ERROR, self.columns)
    }
}

/// The parameters V, b and U of a fit in progress.
#[derive(Clone)]
pub(crate) struct Factors {
    pub columns: ColumnParameters,
    /// The scores U, with k entries for each tile.
    pub scores: Vec<Lanes>,
}

/// Collects tiled `scores` of this `rank` into a matrix, with one row for each of the tiled rows at
/// `positions`.
pub(crate) fn gather_scores(scores: &[Lanes], rank: usize, positions: &[usize]) -> Mat<f64> {
    Mat::from_fn(positions.len(), rank, |i, a| {
        scores[positions[i] / LANES * rank + a][positions[i] % LANES]
    })
}

/// The singular value decomposition of UVᵀ, after the mean of the scores has been moved into the intercepts.
pub(crate) struct PrincipalAxes {
    pub basis: Mat<f64>,
    pub singular_values: Vec<f64>,
    pub intercepts: Vec<f64>,
    /// The matrix that takes centred scores to coordinates in `basis`.
    pub(super) to_basis: Mat<f64>,
    pub(super) mean_scores: Vec<f64>,
}

impl Factors {
    /// Computes the singular value decomposition of UVᵀ, with each row of U repeated as often as
    /// `counts` says. With an `intercept`, the mean of the scores is first moved into the intercepts.
    pub(crate) fn principal_axes(
        &self,
        counts: &[Lanes],
        intercept: bool,
    ) -> Result<PrincipalAxes> {
        let ColumnParameters { loadings, intercepts } = &self.columns;
        let (d, k) = loadings.shape();
        let sum_over_rows = |term: &dyn Fn(&[Lanes]) -> Lanes| {
            let mut sum = Lanes::ZERO;
            for (scores, &counts) in self.scores.chunks(k).zip(counts) {
                sum += term(scores) * counts;
            }
            sum.sum()
        };
        let rows = sum_over_rows(&|_| Lanes::splat(1.0)).max(1.0);
        let mean: Vec<f64> =
            (0..k).map(|a| if intercept { sum_over_rows(&|u| u[a]) / rows } else { 0.0 }).collect();
        let mut gram = Mat::zeros(k, k);
        for (a, b) in lower_triangle(k) {
            gram[(a, b)] = sum_over_rows(&|u| (u[a] - mean[a]) * (u[b] - mean[b]));
        }
        linalg::mirror_lower(&mut gram);

        // With V = LSRᵀ, the scores in the basis L are URS. The eigenvectors of their Gram matrix rotate L to the axes.
        let Svd { left, values, right } = linalg::thin_svd(loadings.as_ref())?;
        let to_left = linalg::scale_columns(right.as_ref(), &values);
        let half = linalg::product(to_left.transpose(), gram.as_ref());
        let Eigen { values, vectors } =
            linalg::symmetric_eigen(linalg::product(half.as_ref(), to_left.as_ref()).as_ref())?;
        let shift = |j: usize| (0..k).map(|a| loadings[(j, a)] * mean[a]).sum::<f64>();
        Ok(PrincipalAxes {
            basis: linalg::product(left.as_ref(), vectors.as_ref()),
            singular_values: values.iter().map(|square| square.max(0.0).sqrt()).collect(),
            intercepts: (0..d).map(|j| intercepts[j] + shift(j)).collect(),
            to_basis: linalg::product(to_left.as_ref(), vectors.as_ref()),
            mean_scores: mean,
        })
    }

    /// Replaces the scores U by (U − 1 `origin`ᵀ) `matrix`.
    pub(super) fn map_scores(&mut self, origin: &[f64], matrix: &Mat<f64>) {
        let mut centred = vec![Lanes::ZERO; origin.len()];
        for scores in self.scores.chunks_mut(origin.len()) {
            for (a, &centre) in origin.iter().enumerate() {
                centred[a] = scores[a] - centre;
            }
            for (a, score) in scores.iter_mut().enumerate() {
                let terms = centred.iter().zip(matrix.col_as_slice(a));
                *score = terms.fold(Lanes::ZERO, |sum, (&u, &entry)| sum + u * entry);
            }
        }
    }
}
