//! The grid as a [`Quadrature`]. It is checked against a finer and a wider one, and grows until they agree.
//!
//! A *pattern* is a distinct row. The alternative to the grid is adaptive quadrature, which gives each
//! pattern its own Gauss-Hermite or Sobol nodes.

use std::cell::OnceCell;

use super::likelihood::GridLikelihood;
use super::posterior::posterior_deviations;
use super::preconditioner;
use crate::core::{Result, Stop};
use crate::likelihood::Family;
use crate::marginal::driver::{Exactness, Iterate, Quadrature, Refinement};
use crate::marginal::latent::{Grid, GridPrior, MAX_GRID_RANK};
use crate::marginal::preconditioner::Preconditioner;
use crate::marginal::problem::Problem;
use crate::marginal::rule::{Rule, sobol_node_factor};
use crate::marginal::solution::{COARSE_ACCURACY, MAX_QUADRATURE_ERROR, Solution};

/// A grid needs a node in each posterior standard deviation, over this many deviations of the latent.
const LATENT_RANGE: f64 = 10.0;

/// At each rank, a grid is faster than adaptive quadrature while the narrowest posterior needs no more nodes than this.
const MAX_NODES: [f64; MAX_GRID_RANK] = [600.0, 8000.0, 30_000.0];

/// A learned latent needs many adaptive nodes, so the grid stays faster while a typical row of counts needs no more than this.
const MAX_TYPICAL_NODES: [f64; MAX_GRID_RANK] = [600.0, 2000.0, 150_000.0];

/// The cost of one cell on its row's Sobol nodes. The unit of these costs is one grid node of one complete
/// pattern.
const SOBOL_CELL_COST: f64 = 48.0;
/// What each column adds to the cost of a grid node when cells are missing.
const MISSING_COLUMN_COST: f64 = 0.06;
/// A pass over the patterns that costs no more than this is cheap under either quadrature.
const CHEAP_PASS: f64 = 2e6;

pub(crate) struct GridQuadrature<'a> {
    problem: &'a Problem<'a>,
    family: Family,
    pub grid: Grid,
    /// The latent on that grid, which is tabulated when it is first needed.
    prior: OnceCell<GridPrior>,
}

impl<'a> GridQuadrature<'a> {
    pub(crate) fn new(problem: &'a Problem<'a>, family: Family, grid: Grid) -> Self {
        Self { problem, family, grid, prior: OnceCell::new() }
    }

    /// The problem's likelihood with the latent discretised as in `prior`.
    fn likelihood_under<'b>(&'b self, prior: &'b GridPrior) -> GridLikelihood<'b> {
        let Problem { patterns, layout, context, .. } = *self.problem;
        GridLikelihood { family: self.family, patterns, layout, prior, context }
    }

    /// The likelihood on the current grid.
    fn likelihood(&self) -> GridLikelihood<'_> {
        self.likelihood_under(
            self.prior.get_or_init(|| GridPrior::new(self.grid, self.problem.latent.sieve())),
        )
    }

    /// Each pattern's log-likelihood at `point`, on any `grid`.
    fn log_likelihoods(&self, grid: Grid, point: &[f64]) -> Vec<f64> {
        let prior = GridPrior::new(grid, self.problem.latent.sieve());
        let (posterior, _) = self.likelihood_under(&prior).posterior(point);
        posterior.log_likelihoods(self.problem.context)
    }

    /// Whether the grid may be kept although a few posteriors are too narrow for it, as long as its
    /// measured error is small. That is so for counts, if the latent is a learned mixture or the fit needs
    /// only [`COARSE_ACCURACY`].
    fn tolerates_narrow_rows(&self) -> bool {
        let Problem { latent, criteria, .. } = self.problem;
        self.family.is_log_linear()
            && (latent.sieve().is_some() || criteria.accuracy >= COARSE_ACCURACY)
    }

    /// Whether the posteriors at `point` are so narrow that adaptive quadrature would be faster than any grid.
    ///
    /// By the project's own heuristic, a posterior deviation σ needs ([`LATENT_RANGE`]/σ)ᵏ nodes at rank k.
    /// They are too narrow if the least σ needs over [`MAX_NODES`], unless narrow rows are
    /// [tolerated](Self::tolerates_narrow_rows) and the geometric mean of σ needs at most
    /// [`MAX_TYPICAL_NODES`].
    fn are_posteriors_too_narrow(&self, point: &[f64]) -> bool {
        let Problem { patterns, layout, .. } = *self.problem;
        let deviations = posterior_deviations(self.family, patterns, layout, point);
        let nodes_needed = |deviation: f64| (LATENT_RANGE / deviation).powi(layout.rank as i32);
        let narrowest = deviations.iter().copied().fold(1.0, f64::min);
        let typical = || patterns.mean(|p| deviations[p].ln()).exp();
        nodes_needed(narrowest) > MAX_NODES[layout.rank - 1]
            && !(self.tolerates_narrow_rows()
                && nodes_needed(typical()) <= MAX_TYPICAL_NODES[layout.rank - 1])
    }

    /// The number of grid nodes at which a pass over the patterns costs as much as one on Sobol nodes, or
    /// as [`CHEAP_PASS`] if that is more. It is infinite if adaptive quadrature would not use Sobol nodes.
    fn break_even_nodes(&self) -> f64 {
        let Problem { patterns, rule, .. } = *self.problem;
        if rule != Rule::Sobol {
            return f64::INFINITY;
        }
        let d = patterns.columns() as f64;
        let factors = patterns
            .proportions
            .iter()
            .map(|proportion| sobol_node_factor(proportion * patterns.rows as f64));
        let sobol_cost = SOBOL_CELL_COST * d * factors.sum::<f64>();
        let node_cost = if patterns.is_complete() { 1.0 } else { 1.0 + d * MISSING_COLUMN_COST };
        sobol_cost.max(CHEAP_PASS) / (patterns.len() as f64 * node_cost)
    }

    /// Grows the grid until it has this `accuracy` at the solution's point, or reaches `max_nodes`. Records
    /// the log-likelihood and its error. Returns whether a grid is still faster than adaptive quadrature.
    fn grow(&mut self, solution: &mut Solution, accuracy: f64) -> Result<bool> {
        let Problem { patterns, layout, latent, criteria, context, .. } = *self.problem;
        if self.are_posteriors_too_narrow(&solution.point) {
            return Ok(false);
        }
        let break_even = self.break_even_nodes();
        if self.grid.points().nrows() as f64 > break_even {
            return Ok(false);
        }
        // The mixture's weights sum to 1 only at the exact optimum, and n rows multiply the difference.
        let log_mass = latent.log_mass(layout.latent(&solution.point));
        let mut current = self.log_likelihoods(self.grid, &solution.point);
        loop {
            context.checkpoint(solution.iterations, criteria.max_iterations)?;
            let on_finer = self.log_likelihoods(self.grid.finer(), &solution.point);
            let on_wider = self.log_likelihoods(self.grid.wider(), &solution.point);
            let spacing_error = patterns.mean(|p| (on_finer[p] - current[p]).abs());
            let radius_error = patterns.mean(|p| (on_wider[p] - current[p]).abs());
            solution.quadrature_error = spacing_error + radius_error;
            solution.log_likelihood =
                self.problem.rows() * (patterns.mean(|p| on_finer[p]) - log_mass);

            let needs_width = radius_error > spacing_error;
            let better = if needs_width { self.grid.wider() } else { self.grid.finer() };
            let is_inaccurate = solution.quadrature_error > accuracy;
            if !is_inaccurate || better.points().nrows() > criteria.max_nodes {
                return Ok(true);
            }
            if better.points().nrows() as f64 > break_even {
                return Ok(false);
            }
            *self = Self::new(self.problem, self.family, better);
            current = if needs_width { on_wider } else { on_finer };
        }
    }
}

impl Quadrature for GridQuadrature<'_> {
    fn prepare(&mut self, solution: &mut Solution) -> Result<bool> {
        solution.tolerance = self.problem.criteria.tolerance;
        self.grow(solution, COARSE_ACCURACY)
    }

    fn evaluate(&self, point: Vec<f64>) -> Option<Iterate> {
        let mut gradient = vec![0.0; point.len()];
        let objective = self.likelihood().objective(&point, &mut gradient)
            + self.problem.prior_penalty(&point, &mut gradient);
        objective.is_finite().then_some(Iterate {
            point,
            objective,
            gradient,
            posterior_moments: None,
        })
    }

    fn exactness(&self) -> Exactness {
        // The objective is a small difference of terms that are as large as the constants.
        let patterns = self.problem.patterns;
        let magnitude = patterns.mean(|p| patterns.constants[p].abs()) + patterns.columns() as f64;
        Exactness::Exact { rounding_error: f64::EPSILON * magnitude }
    }

    fn preconditioner(&self, iterate: &Iterate) -> Result<Preconditioner> {
        preconditioner::build(self.problem, self.likelihood(), &iterate.point)
    }

    fn refine(&mut self, solution: &mut Solution, _: &Preconditioner) -> Result<Refinement> {
        if solution.stop == Stop::Diverging {
            return Ok(Refinement::Finished);
        }
        let accuracy = self.problem.criteria.accuracy;
        let searched_on = self.grid;
        let is_fastest = self.grow(solution, accuracy)?;
        let is_too_coarse = self.tolerates_narrow_rows()
            && solution.quadrature_error > MAX_QUADRATURE_ERROR.max(accuracy);
        Ok(if !is_fastest || is_too_coarse {
            Refinement::Unsuitable
        } else if self.grid == searched_on {
            Refinement::Finished
        } else {
            Refinement::Refined
        })
    }
}
