//! Minimises on a grid, checks the grid against a finer and a wider one, and repeats until they agree.

use super::likelihood::Likelihood;
use super::metric;
use crate::families::Family;
use crate::interface::{Context, Result, Stop};
use crate::marginal::coefficients::pair_moves;
use crate::marginal::latent::{Grid, Quadrature, Sieve};
use crate::marginal::metric::Metric;
use crate::marginal::patterns::Patterns;
use crate::marginal::solution::{Aims, LOOSEST, ROUGH_ACCURACY, Solution, TOLERABLE};
use crate::numerics::minimise::{Limits, minimise};
use crate::simd::scalar_dot;

/// At ranks 1 to 3, the most nodes at which a shared grid is the quicker way.
const GRID_NODES: [f64; 3] = [600.0, 8000.0, 30_000.0];

/// A learned latent needs many nodes for each row, so the grid stays quicker while a usual row of counts needs this few.
const USUAL_NODES: [f64; 3] = [600.0, 2000.0, 150_000.0];

/// Iterations between renewals of the metric, at first and at most.
const FIRST_ROUND: usize = 8;
const LONGEST_ROUND: usize = 64;

/// What stays the same through a fit.
#[derive(Clone, Copy)]
pub(crate) struct Solver<'a> {
    pub family: Family,
    pub patterns: &'a Patterns,
    pub context: &'a Context,
    /// `None` for the normal latent.
    pub sieve: Option<&'a Sieve>,
    pub aims: Aims,
}

impl<'a> Solver<'a> {
    /// Minimises from `solution`, and returns whether it got there: it gives up once the posteriors outgrow every grid.
    pub(crate) fn solve(&self, solution: &mut Solution, grid: &mut Grid) -> Result<bool> {
        if self.is_outgrown(&solution.point, grid.rank) {
            return Ok(false);
        }
        self.refine(solution, grid, ROUGH_ACCURACY)?;
        loop {
            self.descend(solution, *grid)?;
            if self.is_outgrown(&solution.point, grid.rank) {
                return Ok(false);
            }
            let fitted_on = *grid;
            self.refine(solution, grid, self.aims.accuracy)?;
            if self.is_lenient() && solution.quadrature_error > TOLERABLE.max(self.aims.accuracy) {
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
            && (self.sieve.is_some() || self.aims.accuracy >= ROUGH_ACCURACY)
    }

    fn is_outgrown(&self, point: &[f64], k: usize) -> bool {
        let coefficients = &point[..self.patterns.columns() * (k + 1)];
        let widths: Vec<f64> = self.patterns.posterior_widths(self.family, coefficients).collect();
        // A grid needs a node in each width, over some ten standard deviations of the latent.
        let needs = |width: f64| (10.0 / width).powi(k as i32);
        needs(widths.iter().copied().fold(1.0, f64::min)) > GRID_NODES[k - 1]
            && !(self.is_lenient()
                && needs(self.patterns.mean(|p| widths[p].ln()).exp()) <= USUAL_NODES[k - 1])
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
    fn refine(&self, solution: &mut Solution, grid: &mut Grid, accuracy: f64) -> Result<()> {
        let by_pattern = |grid: Grid| {
            let quadrature = Quadrature::on(grid, self.sieve);
            self.on(&quadrature).posterior(&solution.point).0.log_likelihoods(self.context)
        };
        // The bumps' weights sum to 1 only at the exact optimum, and n rows multiply the gap.
        let roots = &solution.point[self.patterns.columns() * (grid.rank + 1)..];
        let mass: f64 = roots.iter().map(|root| root * root).sum();
        let log_mass = if roots.is_empty() { 0.0 } else { mass.ln() };
        let mut current = by_pattern(*grid);
        loop {
            self.context.checkpoint(solution.iterations, self.aims.max_iterations)?;
            let [finer, wider] = [grid.finer(), grid.wider()].map(|grid| {
                let values = by_pattern(grid);
                (self.patterns.mean(|p| (values[p] - current[p]).abs()), grid, values)
            });
            solution.quadrature_error = finer.0 + wider.0;
            solution.log_likelihood =
                self.patterns.rows as f64 * (self.patterns.mean(|p| finer.2[p]) - log_mass);
            let (_, better, values) = if wider.0 > finer.0 { wider } else { finer };
            let may_grow = || better.points().nrows() <= self.aims.max_nodes;
            if !(solution.quadrature_error > accuracy && may_grow()) {
                return Ok(());
            }
            (*grid, current) = (better, values);
        }
    }

    /// Rounds of L-BFGS, each in the coordinates of a fresh metric, until one finds nothing to do.
    fn descend(&self, solution: &mut Solution, grid: Grid) -> Result<()> {
        let quadrature = Quadrature::on(grid, self.sieve);
        let likelihood = self.on(&quadrature);
        let root_n = (self.patterns.rows as f64).sqrt();
        // Below this slope, what a step could gain is lost in the rounding of the cost's terms.
        let terms = self.patterns.mean(|p| self.patterns.constants[p].abs());
        let least_slope = 4.0 * (f64::EPSILON * (terms + self.patterns.columns() as f64)).sqrt();
        let gradient = (self.aims.tolerance / root_n).max(least_slope.min(LOOSEST / root_n));

        solution.tolerance = self.aims.tolerance;
        let mut round = FIRST_ROUND;
        loop {
            let metric = metric::at(likelihood, &solution.point)?;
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
            let iterations = round.min(self.aims.max_iterations - solution.iterations);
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
        let part = scalar_dot(vector, direction);
        vector.iter_mut().zip(direction).for_each(|(x, y)| *x -= part * y);
    }
}
