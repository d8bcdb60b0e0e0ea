//! The columns' parameters: their steps, and the freedom to trade them against the scores.

use faer::Mat;

use super::lanes::{self, LANES, Lanes, packed, triangle};
use super::problem::{Problem, Totals};
use crate::Result;
use crate::numerics::linalg::{self, Eigen, Svd};

/// V and b.
#[derive(Clone, Debug)]
pub(crate) struct Columns {
    pub loadings: Mat<f64>,
    pub intercepts: Vec<f64>,
}

/// V, b and U, the last with k entries a tile.
#[derive(Clone)]
pub(crate) struct State {
    pub columns: Columns,
    pub scores: Vec<Lanes>,
}

/// Each column's curvature as LLᵀ. In the coordinates Lᵀθ, Newton's step is minus the gradient.
///
/// Here the lanes hold columns. A vector in these coordinates is flat, and padded with zeros.
pub(crate) struct Metric {
    width: usize,
    ridge: f64,
    factors: Vec<Lanes>,
}

impl Metric {
    /// Needs the `totals` of a pass that added up a curvature.
    pub(crate) fn new(problem: &Problem<'_>, totals: &Totals) -> Self {
        let (d, width, ridge) = (problem.tiles.columns, problem.width(), problem.ridge);
        let mut factors = Vec::new();
        for first in (0..d).step_by(LANES) {
            let start = factors.len();
            factors.extend(triangle(width).map(|(a, b)| {
                let penalty = if a == b && a < problem.rank { ridge } else { 0.0 };
                across(first, d, |j| totals.curvature.get(j, packed(a, b)) + penalty)
            }));
            lanes::factor(&mut factors[start..], width);
        }
        Self { width, ridge, factors }
    }

    /// The objective's gradient at `columns`, whose pass gave `totals`.
    pub(crate) fn gradient(&self, columns: &Columns, totals: &Totals) -> Vec<f64> {
        let (d, k) = columns.loadings.shape();
        let penalty = |j, a| if a < k { self.ridge * columns.loadings[(j, a)] } else { 0.0 };
        let (mut gradient, mut block) = (Vec::new(), Vec::new());
        for (first, factor) in self.blocks() {
            block.clear();
            block.extend(
                (0..self.width)
                    .map(|a| across(first, d, |j| totals.gradient.get(j, a) + penalty(j, a))),
            );
            lanes::forward(factor, &mut block);
            gradient.extend(block.iter().flat_map(|lanes| lanes.0));
        }
        gradient
    }

    /// `columns` moved by `length` times `step`.
    pub(crate) fn moved(&self, columns: &Columns, step: &[f64], length: f64) -> Columns {
        let (d, k) = columns.loadings.shape();
        let (mut moved, mut block) = (columns.clone(), Vec::new());
        for ((first, factor), step) in self.blocks().zip(step.chunks(self.width * LANES)) {
            block.clear();
            block.extend(step.as_chunks().0.iter().map(|&step| Lanes(step) * length));
            lanes::backward(factor, &mut block);
            for (a, changes) in block.iter().enumerate() {
                let parameters =
                    if a < k { moved.loadings.col_as_slice_mut(a) } else { &mut moved.intercepts };
                parameters[first..d].iter_mut().zip(changes.0).for_each(|(x, change)| *x += change);
            }
        }
        moved
    }

    /// The fall in the objective that Newton's step for this `gradient` predicts.
    pub(crate) fn gain(gradient: &[f64]) -> f64 {
        0.5 * gradient.iter().map(|slope| slope * slope).sum::<f64>()
    }

    fn blocks(&self) -> impl Iterator<Item = (usize, &[Lanes])> {
        (0..).step_by(LANES).zip(self.factors.chunks(packed(self.width, 0)))
    }
}

/// The `value`s of the sixteen columns from `first`, with zeros beyond the last.
fn across(first: usize, d: usize, value: impl Fn(usize) -> f64) -> Lanes {
    Lanes::from_fn(|l| if first + l < d { value(first + l) } else { 0.0 })
}

/// The singular value decomposition of the low-rank part of X, once its mean row has gone into the intercepts.
pub(crate) struct Axes {
    pub basis: Mat<f64>,
    pub singular_values: Vec<f64>,
    pub intercepts: Vec<f64>,
    /// Centred scores times this are coordinates in `basis`.
    to_basis: Mat<f64>,
    mean_scores: Vec<f64>,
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
        for (a, b) in triangle(k) {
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

    /// Refactors X without changing it: with the least ridge term, or else with orthonormal loadings.
    ///
    /// Only the ridge curves the objective along these moves, so gradient steps would crawl there.
    pub(crate) fn rebalance(&mut self, problem: &Problem<'_>) -> Result<()> {
        if problem.ridge == 0.0 {
            let basis = linalg::orthonormalise(self.columns.loadings.as_ref());
            let to_basis = linalg::product(self.columns.loadings.transpose(), basis.as_ref());
            self.map_scores(&vec![0.0; problem.rank], &to_basis);
            self.columns.loadings = basis;
            return Ok(());
        }
        let counts: Vec<Lanes> = problem.tiles.iter().map(|tile| tile.margin.counts).collect();
        let axes = self.axes(&counts, problem.intercept)?;
        // A component left at exactly zero could never grow again.
        let least = f64::EPSILON * (axes.singular_values[0] + f64::EPSILON);
        let lengths: Vec<f64> = axes.singular_values.iter().map(|s| s.max(least).sqrt()).collect();
        let inverses: Vec<f64> = lengths.iter().map(|length| length.recip()).collect();
        self.map_scores(
            &axes.mean_scores,
            &linalg::scale_columns(axes.to_basis.as_ref(), &inverses),
        );
        let loadings = linalg::scale_columns(axes.basis.as_ref(), &lengths);
        self.columns = Columns { loadings, intercepts: axes.intercepts };
        Ok(())
    }

    /// U ← (U − 1 `origin`ᵀ) `matrix`
    fn map_scores(&mut self, origin: &[f64], matrix: &Mat<f64>) {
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
