//! The columns' parameters, and the freedom to trade them against the scores.

use faer::Mat;

use crate::core::Result;
use crate::low_rank::shared::ColumnParameters;
use crate::numerics::lanes::{Lanes, lower_triangle};
use crate::numerics::linalg::{self, Eigen, Svd};

/// Where an earlier start converged.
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
    /// Whether `columns`, with an `objective` of this `magnitude`, are heading here.
    pub(super) fn attracts(
        &self,
        columns: &ColumnParameters,
        objective: f64,
        magnitude: f64,
    ) -> bool {
        (0.0..=BASIN_OBJECTIVE_GAP * magnitude).contains(&(objective - self.objective))
            && columns.is_within(BASIN_SUBSPACE_ERROR, self.columns)
    }
}

/// V, b and U, the last with k entries a tile.
#[derive(Clone)]
pub(crate) struct State {
    pub columns: ColumnParameters,
    pub scores: Vec<Lanes>,
}

/// The singular value decomposition of the low-rank part of X, once its mean row has gone into the intercepts.
pub(crate) struct Axes {
    pub basis: Mat<f64>,
    pub singular_values: Vec<f64>,
    pub intercepts: Vec<f64>,
    /// Centred scores times this are coordinates in `basis`.
    pub(super) to_basis: Mat<f64>,
    pub(super) mean_scores: Vec<f64>,
}

impl State {
    /// The axes of the fit, with each tile's rows counted as in `counts`.
    pub(crate) fn axes(&self, counts: &[Lanes], intercept: bool) -> Result<Axes> {
        let k = self.columns.loadings.ncols();
        let sum = |term: &dyn Fn(&[Lanes]) -> Lanes| {
            let terms = self.scores.chunks(k).zip(counts).map(|(u, &counts)| term(u) * counts);
            terms.fold(Lanes::ZERO, |sum, term| sum + term).sum()
        };
        let rows = sum(&|_| Lanes::splat(1.0)).max(1.0);
        let mean: Vec<f64> =
            (0..k).map(|a| if intercept { sum(&|u| u[a]) / rows } else { 0.0 }).collect();
        let mut gram = Mat::zeros(k, k);
        for (a, b) in lower_triangle(k) {
            gram[(a, b)] = sum(&|u| (u[a] - mean[a]) * (u[b] - mean[b]));
        }
        linalg::mirror_lower(&mut gram);

        let Svd { left, values, right } = linalg::thin_svd(self.columns.loadings.as_ref())?;
        let to_left = linalg::scale_columns(right.as_ref(), &values);
        let half = linalg::product(to_left.transpose(), gram.as_ref());
        let Eigen { values, vectors } =
            linalg::symmetric_eigen(linalg::product(half.as_ref(), to_left.as_ref()).as_ref())?;
        let shift = |j: usize| (0..k).map(|a| self.columns.loadings[(j, a)] * mean[a]).sum::<f64>();
        Ok(Axes {
            basis: linalg::product(left.as_ref(), vectors.as_ref()),
            singular_values: values.iter().map(|square| square.max(0.0).sqrt()).collect(),
            intercepts: self
                .columns
                .intercepts
                .iter()
                .zip(0..)
                .map(|(b, j)| b + shift(j))
                .collect(),
            to_basis: linalg::product(to_left.as_ref(), vectors.as_ref()),
            mean_scores: mean,
        })
    }

    /// U ← (U − 1 `origin`ᵀ) `matrix`
    pub(super) fn map_scores(&mut self, origin: &[f64], matrix: &Mat<f64>) {
        let mut old = vec![Lanes::ZERO; origin.len()];
        for scores in self.scores.chunks_mut(origin.len()) {
            old.iter_mut().zip(&*scores).zip(origin).for_each(|((old, &u), &at)| *old = u - at);
            for (a, score) in scores.iter_mut().enumerate() {
                let terms = old.iter().zip(matrix.col_as_slice(a));
                *score = terms.fold(Lanes::ZERO, |sum, (&old, &entry)| sum + old * entry);
            }
        }
    }
}
