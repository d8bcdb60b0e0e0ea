//! The end of a search, restated under the convention that results follow.

use super::adaptive::{Problem, Shape};
use super::coefficients::{free_coefficients, steep_columns};
use super::columns::Columns;
use super::convention;
use super::latent::{Grid, Latent, MarginalLatent};
use super::search;
use super::slope_prior::Penalty;
use super::solution::Solution;
use crate::core::{Report, Result};

/// Starts whose log-likelihoods are this close agree.
const SAME_LIKELIHOOD: f64 = 0.05;

/// How many starts were tried, and how many of them reached the best optimum.
#[derive(Clone, Copy)]
pub(super) struct StartCount {
    pub tried: usize,
    pub agreeing: usize,
}

pub(super) struct Optimum {
    pub columns: Columns,
    pub penalty: Option<Penalty>,
    pub latent: MarginalLatent,
    pub solution: Solution,
    pub starts: StartCount,
    /// For a latent of mean 0 and identity covariance, on its conventional axes.
    pub coefficients: Vec<f64>,
    pub own: Vec<f64>,
    pub law: Latent,
    /// For each independent axis in its new order, the log-likelihood that it gains over the normal.
    pub axis_gains: Vec<f64>,
    /// How many parameters the latent has.
    pub latent_parameters: usize,
    /// How many nodes a row was integrated on.
    nodes: f64,
}

impl Optimum {
    /// The best optimum of `problem` from the `starts`.
    pub(super) fn search(problem: &Problem<'_>, starts: Vec<Vec<f64>>) -> Result<Self> {
        let found = starts.into_iter().map(|start| search::optimum(problem, start));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        found.sort_by(|a, b| a.0.objective().total_cmp(&b.0.objective()));
        let noise = found[0].0.noise.map_or(0.0, |noise| 4.0 * noise.of_log_likelihood);
        let highest = found[0].0.objective() + SAME_LIKELIHOOD + noise;
        let agreeing = found.iter().filter(|other| other.0.objective() <= highest).count();
        let starts = StartCount { tried: found.len(), agreeing };
        let (solution, grid) = found.swap_remove(0);
        Self::new(problem, solution, grid, starts)
    }

    /// The `solution` of `problem`, whose latent the `grid` holds if there is one.
    pub(super) fn new(
        problem: &Problem<'_>,
        solution: Solution,
        grid: Option<Grid>,
        starts: StartCount,
    ) -> Result<Self> {
        let [coefficients, own, of_latent] = problem.parts(&solution.point);
        let rule = solution.nodes_a_row.map(|_| problem.rule);
        let mut law = convention::as_found(problem.shape, of_latent, (problem.rank, grid), rule);
        let mut coefficients = coefficients.to_vec();
        let order = convention::standardise(problem.columns, &mut coefficients, &mut law)?;
        Ok(Self {
            columns: problem.columns.clone(),
            penalty: problem.penalty.cloned(),
            latent: match problem.shape {
                Shape::Normal => MarginalLatent::Normal,
                Shape::Bumps(_) => MarginalLatent::Learned,
                Shape::Independent(_) => MarginalLatent::Independent,
            },
            starts,
            coefficients,
            own: own.to_vec(),
            axis_gains: order.iter().filter_map(|&a| solution.axis_gains.get(a).copied()).collect(),
            latent_parameters: of_latent.len(),
            nodes: solution.nodes_a_row.map_or(law.weights.len() as f64, f64::round),
            law,
            solution,
        })
    }

    pub(super) fn rank(&self) -> usize {
        self.coefficients.len() / self.columns.len() - 1
    }

    /// The coefficients and own parameters as the search left them, from which another can start.
    pub(super) fn start_point(&self) -> Vec<f64> {
        self.solution.point[..self.coefficients.len() + self.own.len()].to_vec()
    }

    /// The items and counts whose slopes are longer than `limit`.
    pub(super) fn steeper_than(&self, limit: f64) -> Vec<usize> {
        let mut steep = steep_columns(&self.coefficients, self.columns.len(), limit);
        steep.retain(|&j| !self.columns[j].is_continuous());
        steep
    }

    /// Records the log-likelihood of so many `rows`, its errors, and the criteria that follow from it.
    pub(super) fn record(&self, report: &mut Report, rows: usize) {
        let solution = &self.solution;
        report.starts = self.starts.tried;
        report.starts_agreeing = self.starts.agreeing;
        report.record("nodes", self.nodes);
        report.record("log_likelihood", solution.log_likelihood);
        report.record("quadrature_error", solution.quadrature_error);
        if let Some(noise) = solution.noise {
            report.record("log_likelihood_error", noise.of_log_likelihood);
            report.record("integration_error", noise.of_estimates);
        }
        let parameters = match self.latent {
            MarginalLatent::Independent => {
                let of_columns = (self.coefficients.len() + self.own.len()) as f64;
                solution.latent_freedom.map(|freedom| of_columns + freedom)
            }
            MarginalLatent::Learned => {
                report.record("bumps", self.latent_parameters as f64);
                None
            }
            _ => Some((free_coefficients(self.columns.len(), self.rank()) + self.own.len()) as f64),
        };
        if let Some(parameters) = parameters {
            report.record("aic", 2.0 * (parameters - solution.log_likelihood));
            report.record("bic", parameters * (rows as f64).ln() - 2.0 * solution.log_likelihood);
        }
    }
}
