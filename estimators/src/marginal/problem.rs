//! The optimisation problem of one fit.
//!
//! The objective is for one row: minus the mean log-likelihood, plus a row's share of the prior on
//! the slopes, a penalty on slopes beyond a limit, and a term that normalises a learned latent.

use faer::Mat;

use super::approximation::Approximation;
use super::columns::Columns;
use super::latent::LatentModel;
use super::parameters::ParameterLayout;
use super::patterns::Patterns;
use super::rule::Rule;
use super::slope_penalty::SlopePenalty;
use super::solution::Criteria;
use crate::core::Context;

/// Slopes of this norm take a probability from 0.12 to 0.88 in a fifth of a standard deviation.
/// Beyond it a column is in effect a step function, and a quadratic penalty holds its slopes.
pub(super) const SLOPE_LIMIT: f64 = 20.0;

/// The curvature of that penalty.
pub(super) const SLOPE_LIMIT_CURVATURE: f64 = 1e-4;

/// What stays the same throughout a search.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub columns: &'a Columns,
    pub patterns: &'a Patterns,
    pub layout: ParameterLayout,
    pub latent: LatentModel,
    pub penalty: Option<&'a SlopePenalty>,
    /// The rule to use wherever the quadrature is adaptive.
    pub rule: Rule,
    /// What replaces the quadrature, if anything.
    pub approximation: Approximation,
    pub criteria: Criteria,
    pub context: &'a Context,
}

impl Problem<'_> {
    /// The number of rows, n.
    pub(super) fn rows(&self) -> f64 {
        self.patterns.rows as f64
    }

    /// Whether the slopes of any discrete column have a norm above `criteria.max_slope` at `point`.
    pub(super) fn is_diverging(&self, point: &[f64]) -> bool {
        let steep = self.layout.steep_columns(point, self.criteria.max_slope);
        steep.into_iter().any(|j| !self.columns[j].is_continuous())
    }

    /// Minus the log prior density of the slopes, divided by n, or 0 if there is no prior. Adds its
    /// gradient to `gradient`.
    pub(super) fn prior_penalty(&self, point: &[f64], gradient: &mut [f64]) -> f64 {
        let Some(penalty) = self.penalty else { return 0.0 };
        penalty.evaluate(self.layout, point, self.latent.sieve(), self.rows().recip(), gradient)
    }

    /// The prior precision of each coefficient. The list is empty if there is no prior.
    pub(super) fn prior_precisions(&self) -> Vec<f64> {
        self.penalty.map_or(Vec::new(), |penalty| penalty.precisions(self.layout))
    }

    /// Adds the prior precisions, divided by n, to the diagonals of an information matrix's `blocks`, one
    /// for each column.
    pub(super) fn add_prior_precisions(&self, blocks: &mut [Mat<f64>]) {
        for (r, precision) in self.prior_precisions().into_iter().enumerate() {
            let (j, position) = self.layout.locate(r);
            blocks[j][(position, position)] += precision / self.rows();
        }
    }

    /// The indices in the parameter vector of the square roots of noise variances and dispersions.
    pub(super) fn root_indices(&self) -> Vec<usize> {
        let mut roots: Vec<usize> = self.columns.iter().flat_map(|column| column.roots()).collect();
        roots.sort_unstable();
        roots.dedup();
        roots.into_iter().map(|r| self.layout.auxiliary_index(r)).collect()
    }
}

/// The penalty ½c Σⱼ max(‖vⱼ‖ − L, 0)² on the columns' slopes vⱼ, with L = [`SLOPE_LIMIT`] and c =
/// [`SLOPE_LIMIT_CURVATURE`]. Adds its gradient to `gradient`.
pub(super) fn slope_limit_penalty(
    layout: ParameterLayout,
    point: &[f64],
    gradient: &mut [f64],
) -> f64 {
    let mut penalty = 0.0;
    for j in layout.steep_columns(point, SLOPE_LIMIT) {
        let norm = layout.squared_slope_norm(point, j).sqrt();
        let by_norm = SLOPE_LIMIT_CURVATURE * (norm - SLOPE_LIMIT);
        penalty += 0.5 * by_norm * (norm - SLOPE_LIMIT);
        for r in layout.slope_indices(j) {
            gradient[r] += by_norm * point[r] / norm;
        }
    }
    penalty
}
