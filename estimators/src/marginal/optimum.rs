//! The best local optimum of several searches, restated under the *identification convention*: the latent
//! has mean 0 and identity covariance, and lies on the principal axes of the slopes. Independent axes are
//! only standardised, signed and sorted.

use super::approximation::Approximation;
use super::columns::Columns;
use super::convention;
use super::latent::{FittedLatent, MarginalLatent};
use super::parameters::ParameterLayout;
use super::problem::Problem;
use super::search;
use super::slope_penalty::SlopePenalty;
use super::solution::Solution;
use crate::core::{Report, Result};
use crate::numerics::multistart::{BestRun, LowestObjective, Multistart, TieBreak};

/// Two starts agree if their objectives differ by no more than this, plus the allowance for Monte Carlo
/// error.
const SAME_LOG_LIKELIHOOD: f64 = 0.05;
/// That allowance, in standard deviations of the log-likelihood's Monte Carlo error.
const ERROR_DEVIATIONS: f64 = 4.0;

/// How many starts were tried, and how many of them reached the best optimum.
#[derive(Clone, Copy)]
pub(super) struct StartCount {
    pub tried: usize,
    pub agreeing: usize,
}

impl<T> From<&BestRun<T>> for StartCount {
    fn from(best: &BestRun<T>) -> Self {
        Self { tried: best.starts_tried, agreeing: best.starts_agreeing }
    }
}

pub(super) struct Optimum {
    pub columns: Columns,
    pub layout: ParameterLayout,
    pub penalty: Option<SlopePenalty>,
    pub latent: MarginalLatent,
    pub starts: StartCount,
    /// The result as the search left it.
    pub solution: Solution,
    /// The columns' parameters and the latent's distribution, under the convention.
    pub point: Vec<f64>,
    pub distribution: FittedLatent,
    /// For each independent axis in the conventional order, the log-likelihood that its density gains over the normal one.
    pub axis_gains: Vec<f64>,
}

impl Optimum {
    /// The best local optimum of `problem` from these `starts`.
    pub(super) fn search(
        problem: &Problem<'_>,
        starts: impl IntoIterator<Item = Vec<f64>>,
    ) -> Result<Self> {
        let margin = |best: &Solution| {
            SAME_LOG_LIKELIHOOD
                + best
                    .monte_carlo_error
                    .map_or(0.0, |error| ERROR_DEVIATIONS * error.log_likelihood)
        };
        let mut multistart =
            Multistart::new(LowestObjective { margin, tie_break: TieBreak::Lowest });
        multistart.extend(starts.into_iter().map(|start| search::local_optimum(problem, start)))?;
        let best = multistart.finish()?;
        let starts = StartCount::from(&best);
        Self::new(problem, best.run, starts)
    }

    /// Builds the optimum from a `solution` of `problem`, restating its parameters under the
    /// constraints that identify the latent's location, scale and axes (see the module
    /// `convention`).
    pub(super) fn new(
        problem: &Problem<'_>,
        solution: Solution,
        starts: StartCount,
    ) -> Result<Self> {
        let layout = problem.layout;
        let adaptive_rule = solution.nodes_per_row.map(|_| problem.rule);
        let (point, latent_parameters) = solution.point.split_at(layout.latent_start());
        let mut point = point.to_vec();
        let mut distribution = FittedLatent::new(
            problem.latent,
            latent_parameters,
            layout.rank,
            solution.grid,
            adaptive_rule,
        );
        let mut axis_gains = Vec::new();
        if problem.latent.kind() == MarginalLatent::Independent {
            let order = convention::standardise_independent_axes(
                problem.columns,
                layout,
                &mut point,
                &mut distribution,
            );
            axis_gains.extend(order.iter().filter_map(|&a| solution.axis_gains.get(a)));
        } else {
            convention::rotate_to_principal_axes(
                problem.columns,
                layout,
                &mut point,
                &mut distribution,
            )?;
        }
        Ok(Self {
            columns: problem.columns.clone(),
            layout,
            penalty: problem.penalty.cloned(),
            latent: problem.latent.kind(),
            starts,
            solution,
            point,
            distribution,
            axis_gains,
        })
    }

    /// The columns' parameters as the search left them, from which another search can start.
    pub(super) fn start_point(&self) -> Vec<f64> {
        self.solution.point[..self.layout.latent_start()].to_vec()
    }

    /// The number of parameters of the latent's distribution.
    pub(super) fn latent_parameter_count(&self) -> usize {
        self.layout.latent(&self.solution.point).len()
    }

    /// The items and counts whose slopes have a norm above `limit`.
    pub(super) fn steep_discrete_columns(&self, limit: f64) -> Vec<usize> {
        let mut steep = self.layout.steep_columns(&self.point, limit);
        steep.retain(|&j| !self.columns[j].is_continuous());
        steep
    }

    /// Records in `report` the numbers of starts and of quadrature nodes, the log-likelihood and its
    /// integration errors, and AIC and BIC for a sample size of `rows`. A learned mixture records its
    /// number of components in place of AIC and BIC. Under an `approximation` its value takes the place
    /// of all but the starts.
    pub(super) fn record_statistics(
        &self,
        report: &mut Report,
        rows: usize,
        approximation: Approximation,
    ) {
        let solution = &self.solution;
        report.starts = self.starts.tried;
        report.starts_agreeing = self.starts.agreeing;
        if let Some(name) = approximation.statistic() {
            report.record(name, solution.log_likelihood);
            return;
        }
        report.record(
            "nodes",
            solution.nodes_per_row.map_or(self.distribution.weights.len() as f64, f64::round),
        );
        report.record("log_likelihood", solution.log_likelihood);
        report.record("quadrature_error", solution.quadrature_error);
        if let Some(error) = solution.monte_carlo_error {
            report.record("log_likelihood_error", error.log_likelihood);
            report.record("integration_error", error.slopes);
        }
        let parameters = match self.latent {
            MarginalLatent::Independent => {
                solution.latent_degrees_of_freedom.map(|count| self.point.len() as f64 + count)
            }
            MarginalLatent::Learned => {
                // Most weights end at 0, so their number is no count of parameters for a criterion.
                report.record("bumps", self.latent_parameter_count() as f64);
                None
            }
            _ => Some(self.layout.free_count() as f64),
        };
        if let Some(parameters) = parameters {
            report.record("aic", 2.0 * (parameters - solution.log_likelihood));
            report.record("bic", parameters * (rows as f64).ln() - 2.0 * solution.log_likelihood);
        }
    }
}
