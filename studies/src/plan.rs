//! The limit, variance, efficiency and rows needed of each estimator in a study.

use crate::design::Design;
use crate::theory_record::CellTheory;

/// What asymptotic theory says of a study. It needs no replicates.
#[derive(Clone, Debug)]
pub struct Plan {
    design: Design,
    cells: Vec<CellTheory>,
}

/// One line of `theory.csv`: an estimator in a scenario.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Theory<'a> {
    /// The scenario's name.
    pub scenario: &'a str,
    /// The values of the swept parameters.
    pub swept: &'a [String],
    /// The estimator's id.
    pub estimator: &'a str,
    /// The error that `limit` and `rows_needed` refer to: `subspace_error`, or `amari_distance` for a square mixing.
    pub metric: &'a str,
    /// The error as n → ∞.
    pub limit: Option<f64>,
    /// The standard error of the limit, which is 0 if it is exact.
    pub limit_se: Option<f64>,
    /// The limit of n E Σ sin²θ, over the principal angles between the estimate and its own limit. For a
    /// square mixing it is n times the mean squared off-diagonal gain.
    pub variance: Option<f64>,
    /// The variance of an efficient estimator that knows the forms of the model's distributions.
    pub bound: Option<f64>,
    /// The bound over the variance, and at most 1. An estimator whose limit is positive has none.
    pub efficiency: Option<f64>,
    /// The fewest rows at which the mean error is at most `target_error`.
    pub rows_needed: Option<u64>,
    /// The error that `rows_needed` is for.
    pub target_error: f64,
    /// Why some values are missing.
    pub reasons: Vec<&'a str>,
}

impl Theory<'_> {
    /// Whether no number of rows is enough, because the limit is not below the target.
    pub fn is_out_of_reach(&self) -> bool {
        self.limit.is_some_and(|limit| limit >= self.target_error)
    }
}

impl Plan {
    /// The error that the rows needed are for, unless another is stated.
    pub const DEFAULT_ERROR: f64 = 0.05;

    pub(crate) fn new(design: Design, cells: Vec<CellTheory>) -> Self {
        Self { design, cells }
    }

    /// The design of the study.
    #[doc(hidden)]
    pub fn design(&self) -> &Design {
        &self.design
    }

    /// The theory of each estimator in each scenario.
    pub fn rows(&self) -> Vec<Theory<'_>> {
        let mut rows = Vec::new();
        for (cell, theory) in self.design.cells.iter().zip(&self.cells) {
            for (arm, own) in cell.estimators.iter().zip(&theory.arms) {
                // The bound holds for consistent estimators only.
                let is_biased = own.limit.is_some_and(|limit| limit > 0.0);
                let ratio =
                    theory.bound.zip(own.variance).map(|(bound, variance)| bound / variance);
                let mut reasons = vec![own.reason.as_str(), theory.no_bound.as_str()];
                reasons.retain(|reason| !reason.is_empty());
                rows.push(Theory {
                    scenario: &cell.scenario,
                    swept: cell.swept_values(arm),
                    estimator: &arm.id,
                    metric: &theory.metric,
                    limit: own.limit,
                    limit_se: own.limit_se,
                    variance: own.variance,
                    bound: theory.bound,
                    efficiency: ratio.filter(|_| !is_biased).map(|ratio| ratio.min(1.0)),
                    rows_needed: own.rows_needed,
                    target_error: theory.target_error,
                    reasons,
                });
            }
        }
        rows
    }
}
