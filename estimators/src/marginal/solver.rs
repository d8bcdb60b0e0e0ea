//! Minimises on a grid, checks the grid against a finer and a wider one, and repeats until they agree.

use super::information::Information;
use super::latent::{Grid, Quadrature, Sieve};
use super::likelihood::{Likelihood, pair_moves};
use super::patterns::Patterns;
use crate::families::Family;
use crate::interface::{Context, Result, Stop};
use crate::numerics::minimise::{Limits, minimise};

/// A grid is accurate when a better one moves a row's log-likelihood by less than this, on average.
pub(super) const ACCURACY: f64 = 1e-5;

/// The accuracy that will do while the parameters are still far from their optimum.
pub(super) const ROUGH_ACCURACY: f64 = 0.03;

/// Rounding may excuse a fit this many standard errors from its optimum. Further off, it has stalled.
pub(super) const LOOSEST: f64 = 0.1;

/// Iterations between renewals of the metric, at first and at most.
const FIRST_ROUND: usize = 8;
const LONGEST_ROUND: usize = 64;

/// What stays the same through a fit.
#[derive(Clone, Copy)]
pub(super) struct Solver<'a> {
    pub family: Family,
    pub patterns: &'a Patterns,
    pub context: &'a Context,
    /// `None` for the normal latent.
    pub sieve: Option<&'a Sieve>,
    /// In standard errors.
    pub tolerance: f64,
    pub accuracy: f64,
    pub max_iterations: usize,
    pub max_nodes: usize,
}

/// Where a fit stands.
pub(super) struct Solution {
    pub point: Vec<f64>,
    pub grid: Grid,
    pub iterations: usize,
    pub stop: Stop,
    /// The estimated distance to the optimum, in standard errors.
    pub distance: f64,
    /// The mean change in a row's log-likelihood on a better grid.
    pub quadrature_error: f64,
    /// Taken on the finer grid.
    pub log_likelihood: f64,
    /// The mean number of nodes, where each row has its own.
    pub nodes_a_row: Option<f64>,
}

impl Solution {
    pub(super) fn starting_at(point: Vec<f64>, grid: Grid, iterations: usize) -> Self {
        let unknown = f64::INFINITY;
        Self {
            point,
            grid,
            iterations,
            stop: Stop::IterationLimit,
            distance: unknown,
            quadrature_error: unknown,
            log_likelihood: -unknown,
            nodes_a_row: None,
        }
    }
}

impl<'a> Solver<'a> {
    /// Minimises from `solution`. It gives up once the posteriors `outgrow` every grid.
    pub(super) fn solve(
        &self,
        mut solution: Solution,
        outgrow: &dyn Fn(&[f64]) -> bool,
    ) -> Result<Solution> {
        self.refine(&mut solution, ROUGH_ACCURACY)?;
        loop {
            self.descend(&mut solution)?;
            if outgrow(&solution.point) {
                return Ok(solution);
            }
            let fitted_on = solution.grid;
            self.refine(&mut solution, self.accuracy)?;
            if solution.grid == fitted_on {
                return Ok(solution);
            }
        }
    }

    fn on(&self, quadrature: &'a Quadrature) -> Likelihood<'a> {
        Likelihood {
            family: self.family,
            patterns: self.patterns,
            quadrature,
            context: self.context,
        }
    }

    /// Improves the grid until it has `accuracy` at the current point, or may grow no more.
    fn refine(&self, solution: &mut Solution, accuracy: f64) -> Result<()> {
        let by_pattern = |grid: Grid| {
            let quadrature = Quadrature::on(grid, self.sieve);
            self.on(&quadrature).posterior(&solution.point).0.log_likelihoods(self.context)
        };
        // The bumps' weights sum to 1 only at the exact optimum, and n rows multiply the gap.
        let roots = &solution.point[self.patterns.columns() * (solution.grid.rank + 1)..];
        let mass: f64 = roots.iter().map(|root| root * root).sum();
        let log_mass = if roots.is_empty() { 0.0 } else { mass.ln() };
        let mut current = by_pattern(solution.grid);
        loop {
            self.context.checkpoint(solution.iterations, self.max_iterations)?;
            let [finer, wider] = [solution.grid.finer(), solution.grid.wider()].map(|grid| {
                let values = by_pattern(grid);
                (self.patterns.mean(|p| (values[p] - current[p]).abs()), grid, values)
            });
            solution.quadrature_error = finer.0 + wider.0;
            solution.log_likelihood =
                self.patterns.rows as f64 * (self.patterns.mean(|p| finer.2[p]) - log_mass);
            let (_, grid, values) = if wider.0 > finer.0 { wider } else { finer };
            let may_grow = || grid.points().nrows() <= self.max_nodes;
            if !(solution.quadrature_error > accuracy && may_grow()) {
                return Ok(());
            }
            (solution.grid, current) = (grid, values);
        }
    }

    /// Rounds of L-BFGS, each in the coordinates of a fresh metric, until one finds nothing to do.
    fn descend(&self, solution: &mut Solution) -> Result<()> {
        let quadrature = Quadrature::on(solution.grid, self.sieve);
        let likelihood = self.on(&quadrature);
        let root_n = (self.patterns.rows as f64).sqrt();
        // Below this slope, what a step could gain is lost in the rounding of the cost's terms.
        let terms = self.patterns.mean(|p| self.patterns.constants[p].abs());
        let least_slope = 4.0 * (f64::EPSILON * (terms + self.patterns.columns() as f64)).sqrt();
        let gradient = (self.tolerance / root_n).max(least_slope.min(LOOSEST / root_n));

        let mut round = FIRST_ROUND;
        loop {
            let metric = Information::at(likelihood, &solution.point)?;
            let turns = match self.sieve {
                None => rotations(&solution.point, likelihood.width(), &metric),
                Some(_) => Vec::new(),
            };
            let moved = |step: &[f64]| {
                let mut point = step.to_vec();
                metric.to_parameters(&mut point);
                point.iter_mut().zip(&solution.point).for_each(|(x, origin)| *x += origin);
                point
            };
            let iterations = round.min(self.max_iterations - solution.iterations);
            let origin = vec![0.0; solution.point.len()];
            let found = minimise(
                origin,
                Limits { gradient, iterations },
                self.context,
                &mut |step, slope| {
                    let cost = likelihood.cost(&moved(step), slope);
                    metric.to_coordinates(slope);
                    remove_parts(slope, &turns);
                    cost
                },
            )?;
            solution.point = moved(&found.point);
            solution.iterations += found.iterations;
            (solution.stop, solution.distance) = (found.stop, found.gradient * root_n);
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
fn rotations(point: &[f64], width: usize, metric: &Information) -> Vec<Vec<f64>> {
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
        let part: f64 = vector.iter().zip(direction).map(|(x, y)| x * y).sum();
        vector.iter_mut().zip(direction).for_each(|(x, y)| *x -= part * y);
    }
}
