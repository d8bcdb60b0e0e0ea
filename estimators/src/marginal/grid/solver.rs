//! Minimises on a grid, checks the grid against a finer and a wider one, and repeats until they agree.

use super::likelihood::Likelihood;
use super::metric;
use crate::core::{Result, Stop};
use crate::likelihood::Family;
use crate::marginal::adaptive::Problem;
use crate::marginal::coefficients::pair_moves;
use crate::marginal::latent::{Grid, Quadrature};
use crate::marginal::metric::Metric;
use crate::marginal::rule::Rule;
use crate::marginal::solution::{LOOSEST, ROUGH_ACCURACY, Solution, TOLERABLE};
use crate::numerics::minimise::{Limits, minimise};
use crate::numerics::vector::dot;

/// At ranks 1 to 3, the most nodes at which a shared grid is the quicker way.
const GRID_NODES: [f64; 3] = [600.0, 8000.0, 30_000.0];

/// A learned latent needs many nodes for each row, so the grid stays quicker while a usual row of counts needs this few.
const USUAL_NODES: [f64; 3] = [600.0, 2000.0, 150_000.0];

/// Costs in units of one grid node of one complete pattern: that of a cell on its row's Sobol nodes,
/// what each column adds to a grid node when cells are missing, and a pass that is cheap either way.
const SOBOL_COST: f64 = 48.0;
const MISSING_COST: f64 = 0.06;
const CHEAP_PASS: f64 = 2e6;

/// Iterations between renewals of the metric, at first and at most.
const FIRST_ROUND: usize = 8;
const LONGEST_ROUND: usize = 64;

/// What stays the same through a fit.
#[derive(Clone, Copy)]
pub(crate) struct Solver<'a> {
    pub family: Family,
    pub problem: &'a Problem<'a>,
}

impl<'a> Solver<'a> {
    /// Minimises from `solution`, and returns whether it got there: it gives up once the posteriors outgrow every grid.
    pub(crate) fn solve(&self, solution: &mut Solution, grid: &mut Grid) -> Result<bool> {
        if self.is_outgrown(&solution.point, grid.rank)
            || !self.refine(solution, grid, ROUGH_ACCURACY)?
        {
            return Ok(false);
        }
        loop {
            self.descend(solution, *grid)?;
            if solution.stop == Stop::Diverging {
                return Ok(true);
            }
            if self.is_outgrown(&solution.point, grid.rank) {
                return Ok(false);
            }
            let fitted_on = *grid;
            if !self.refine(solution, grid, self.problem.aims.accuracy)? {
                return Ok(false);
            }
            if self.is_lenient()
                && solution.quadrature_error > TOLERABLE.max(self.problem.aims.accuracy)
            {
                return Ok(false);
            }
            if *grid == fitted_on {
                return Ok(true);
            }
        }
    }

    /// Whether the grid is kept although a few rows may be too narrow for it: in a learned fit of counts, and in
    /// the rough one that starts it. The measured error then decides.
    fn is_lenient(&self) -> bool {
        self.family.is_log_linear()
            && (self.problem.shape.sieve().is_some()
                || self.problem.aims.accuracy >= ROUGH_ACCURACY)
    }

    fn is_outgrown(&self, point: &[f64], k: usize) -> bool {
        let coefficients = &point[..self.problem.patterns.columns() * (k + 1)];
        let widths: Vec<f64> =
            self.problem.patterns.posterior_widths(self.family, coefficients).collect();
        // A grid needs a node in each width, over some ten standard deviations of the latent.
        let needs = |width: f64| (10.0 / width).powi(k as i32);
        needs(widths.iter().copied().fold(1.0, f64::min)) > GRID_NODES[k - 1]
            && !(self.is_lenient()
                && needs(self.problem.patterns.mean(|p| widths[p].ln()).exp())
                    <= USUAL_NODES[k - 1])
    }

    /// The size of grid that costs as much as Sobol nodes for each row, where those are the other way.
    fn affordable_nodes(&self) -> f64 {
        let Problem { patterns, rule, .. } = *self.problem;
        if rule != Rule::Sobol {
            return f64::INFINITY;
        }
        let count = patterns.len() as f64;
        let d = patterns.columns() as f64;
        // A pattern of many rows gets more Sobol nodes, and missing cells make each grid node dearer.
        let weight = |share: &f64| (share * patterns.rows as f64).powf(2.0 / 3.0);
        let sobol = SOBOL_COST * d * patterns.shares.iter().map(weight).sum::<f64>();
        let node = if patterns.is_complete() { 1.0 } else { 1.0 + d * MISSING_COST };
        sobol.max(CHEAP_PASS) / (count * node)
    }

    fn on(&self, quadrature: &'a Quadrature) -> Likelihood<'a> {
        Likelihood {
            family: self.family,
            patterns: self.problem.patterns,
            quadrature,
            context: self.problem.context,
        }
    }

    /// Improves the grid until it has `accuracy` at the current point, or may grow no more.
    /// Returns whether it is still the quicker way.
    fn refine(&self, solution: &mut Solution, grid: &mut Grid, accuracy: f64) -> Result<bool> {
        let affordable = self.affordable_nodes();
        if grid.points().nrows() as f64 > affordable {
            return Ok(false);
        }
        let by_pattern = |grid: Grid| {
            let quadrature = Quadrature::on(grid, self.problem.shape.sieve());
            self.on(&quadrature).posterior(&solution.point).0.log_likelihoods(self.problem.context)
        };
        // The bumps' weights sum to 1 only at the exact optimum, and n rows multiply the gap.
        let roots = &solution.point[self.problem.patterns.columns() * (grid.rank + 1)..];
        let mass: f64 = roots.iter().map(|root| root * root).sum();
        let log_mass = if roots.is_empty() { 0.0 } else { mass.ln() };
        let mut current = by_pattern(*grid);
        loop {
            self.problem
                .context
                .checkpoint(solution.iterations, self.problem.aims.max_iterations)?;
            let [finer, wider] = [grid.finer(), grid.wider()].map(|grid| {
                let values = by_pattern(grid);
                (self.problem.patterns.mean(|p| (values[p] - current[p]).abs()), grid, values)
            });
            solution.quadrature_error = finer.0 + wider.0;
            solution.log_likelihood = self.problem.patterns.rows as f64
                * (self.problem.patterns.mean(|p| finer.2[p]) - log_mass);
            let (_, better, values) = if wider.0 > finer.0 { wider } else { finer };
            let may_grow = || better.points().nrows() <= self.problem.aims.max_nodes;
            if !(solution.quadrature_error > accuracy && may_grow()) {
                return Ok(true);
            } else if better.points().nrows() as f64 > affordable {
                return Ok(false);
            }
            (*grid, current) = (better, values);
        }
    }

    /// Rounds of L-BFGS, each in the coordinates of a fresh metric, until one finds nothing to do.
    fn descend(&self, solution: &mut Solution, grid: Grid) -> Result<()> {
        let quadrature = Quadrature::on(grid, self.problem.shape.sieve());
        let likelihood = self.on(&quadrature);
        let root_n = (self.problem.patterns.rows as f64).sqrt();
        // Below this slope, what a step could gain is lost in the rounding of the cost's terms.
        let terms = self.problem.patterns.mean(|p| self.problem.patterns.constants[p].abs());
        let least_slope =
            4.0 * (f64::EPSILON * (terms + self.problem.patterns.columns() as f64)).sqrt();
        let gradient =
            (self.problem.aims.tolerance / root_n).max(least_slope.min(LOOSEST / root_n));

        solution.tolerance = self.problem.aims.tolerance;
        let mut round = FIRST_ROUND;
        loop {
            let metric = metric::at(likelihood, &solution.point, &self.problem.prior_precisions())?;
            let turns = match self.problem.shape.sieve() {
                None => rotations(&solution.point, likelihood.width(), &metric),
                Some(_) => Vec::new(),
            };
            let moved = |step: &[f64]| {
                let mut point = step.to_vec();
                metric.to_parameters(&mut point);
                point.iter_mut().zip(&solution.point).for_each(|(x, origin)| *x += origin);
                point
            };
            let iterations = round.min(self.problem.aims.max_iterations - solution.iterations);
            let origin = vec![0.0; solution.point.len()];
            let found = minimise(
                origin,
                Limits { gradient, iterations },
                self.problem.context,
                &mut |step, slope| {
                    let point = moved(step);
                    let cost =
                        likelihood.cost(&point, slope) + self.problem.add_penalty(&point, slope);
                    metric.to_coordinates(slope);
                    remove_parts(slope, &turns);
                    cost
                },
            )?;
            solution.point = moved(&found.point);
            solution.iterations += found.iterations;
            (solution.stop, solution.distance) = (found.stop, found.gradient * root_n);
            if self.problem.is_too_steep(&solution.point) {
                solution.stop = Stop::Diverging;
                return Ok(());
            }
            let is_stuck = found.stop == Stop::Stalled && found.iterations <= 4;
            if found.iterations == 0 || is_stuck {
                return Ok(());
            }
            round = (2 * round).min(LONGEST_ROUND);
        }
    }
}

/// Orthonormal directions, in the metric's coordinates, that must be barred to keep a step from
/// rotating the slopes. Under a normal latent, rotating them only chases the error of the grid.
fn rotations(point: &[f64], width: usize, metric: &Metric) -> Vec<Vec<f64>> {
    let mut turns: Vec<Vec<f64>> = Vec::new();
    for mut turn in pair_moves(point, width, -1.0) {
        metric.to_coordinates(&mut turn);
        remove_parts(&mut turn, &turns);
        let length = turn.iter().map(|x| x * x).sum::<f64>().sqrt();
        if length.is_normal() {
            turns.push(turn.iter().map(|x| x / length).collect());
        }
    }
    turns
}

fn remove_parts(vector: &mut [f64], orthonormal: &[Vec<f64>]) {
    for direction in orthonormal {
        let part = dot(vector, direction);
        vector.iter_mut().zip(direction).for_each(|(x, y)| *x -= part * y);
    }
}
