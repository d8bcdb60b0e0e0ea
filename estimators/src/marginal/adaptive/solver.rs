//! Newton's method on the observed information, with L-BFGS between its renewals.
//!
//! The nodes move with the parameters, so the gradient is that of the cost only to the error of the
//! quadrature. No line search could end on that; here a step that loses no more than that error is
//! judged by its gradient.

use faer::{ColRef, Mat, MatRef};

use super::integral::{Integral, ROW_ACCURACY, Sums};
use super::row::Integrand;
use crate::families::Family;
use crate::interface::{Error, Result, Stop};
use crate::marginal::information::Information;
use crate::marginal::likelihood::{pair_moves, wall};
use crate::marginal::patterns::Patterns;
use crate::marginal::solver::{ACCURACY, LOOSEST, Solution, Solver};
use crate::numerics::linalg::{self, Eigen};

/// At ranks 1 to 3, the most nodes at which a shared grid is the quicker way.
const GRID_NODES: [f64; 3] = [600.0, 8000.0, 30_000.0];

/// Beyond this many parameters the information is not formed, and each column has a block of its own.
const MOST_DENSE: usize = 1000;

/// The information that guides the steps is taken over about this many patterns.
const SAMPLE: usize = 2048;

/// Steps between renewals of the information, at first and at most.
const ROUNDS: (usize, usize) = (2, 32);

/// A row's information on a parameter counts as at least this. A learned latent has nearly flat directions.
const FLOOR: [f64; 2] = [1e-4, 1e-2];

/// Whether the posteriors under `coefficients` are too narrow for a grid.
pub(crate) fn is_needed(family: Family, patterns: &Patterns, coefficients: &[f64]) -> bool {
    let k = coefficients.len() / patterns.columns() - 1;
    let narrowest = patterns.posterior_widths(family, coefficients).fold(1.0, f64::min);
    // A grid needs a node in each width, over some ten standard deviations of the latent.
    (10.0 / narrowest).powi(k as i32) > GRID_NODES[k - 1]
}

struct Iterate {
    point: Vec<f64>,
    cost: f64,
    gradient: Vec<f64>,
    moments: Mat<f64>,
}

struct Newton<'a> {
    solver: &'a Solver<'a>,
    integral: Integral<'a>,
    count: usize,
    /// The mean error of a row's log-likelihood.
    error: f64,
}

/// Minimises from `estimate`, raising the rows' orders until the optimum has the solver's accuracy.
pub(crate) fn solve(solver: &Solver<'_>, mut estimate: Solution) -> Result<Solution> {
    let Solver { family, patterns, .. } = *solver;
    let count = patterns.columns() * (estimate.grid.rank + 1);
    let integrand =
        Integrand { family, patterns, coefficients: &estimate.point[..count], bumps: None };
    let mut newton = Newton {
        solver,
        integral: Integral::new(integrand, solver.max_nodes, solver.context),
        count,
        error: 0.0,
    };
    let accuracy =
        solver.accuracy * if solver.sieve.is_some() { 1.0 } else { ROW_ACCURACY / ACCURACY };
    newton.refine(&mut estimate, accuracy.max(1e-3));
    loop {
        newton.descend(&mut estimate)?;
        if !newton.refine(&mut estimate, accuracy) {
            estimate.nodes_a_row = Some(newton.integral.nodes(patterns));
            return Ok(estimate);
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_multiple(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

impl Newton<'_> {
    fn with<T>(
        solver: &Solver<'_>,
        count: usize,
        point: &[f64],
        work: impl FnOnce(Integrand<'_>) -> T,
    ) -> T {
        let (coefficients, roots) = point.split_at(count);
        let bumps = solver.sieve.map(|sieve| sieve.with_roots(roots));
        work(Integrand {
            family: solver.family,
            patterns: solver.patterns,
            coefficients,
            bumps: bumps.as_ref(),
        })
    }

    fn refine(&mut self, estimate: &mut Solution, accuracy: f64) -> bool {
        let (has_risen, error, log_likelihood) =
            Self::with(self.solver, self.count, &estimate.point, |at| {
                self.integral.refine(at, accuracy)
            });
        let roots = &estimate.point[self.count..];
        let log_mass = if roots.is_empty() { 0.0 } else { dot(roots, roots).ln() };
        estimate.log_likelihood = log_likelihood - self.solver.patterns.rows as f64 * log_mass;
        (estimate.quadrature_error, self.error) = (error, error);
        has_risen
    }

    fn at(&self, point: Vec<f64>) -> Iterate {
        let Sums { log_likelihood, mut gradient, moments } =
            Self::with(self.solver, self.count, &point, |at| self.integral.sums(at));
        let (coefficients, roots) = point.split_at(self.count);
        add_multiple(&mut gradient[self.count..], 2.0, roots);
        let cost =
            wall(coefficients, moments.nrows(), &mut gradient) + dot(roots, roots) - log_likelihood;
        Iterate { point, cost, gradient, moments }
    }

    fn information(&self, point: &[f64], width: usize) -> Result<Information> {
        let (patterns, size) = (self.solver.patterns, point.len());
        if size > MOST_DENSE {
            let columns = Self::with(self.solver, self.count, point, |at| {
                self.integral.complete_information(at)
            });
            return Information::of_blocks(
                columns.into_iter().chain((self.count..size).map(|_| Mat::full(1, 1, 4.0))),
            );
        }
        let stride = patterns.len().div_ceil(SAMPLE);
        let mut matrix =
            Self::with(self.solver, self.count, point, |at| self.integral.information(at, stride));
        (self.count..size).for_each(|r| matrix[(r, r)] += 2.0);
        // Rotations leave a normal latent's likelihood alone, so they are given a curvature of 1.
        for turn in
            pair_moves(&point[..self.count], width, -1.0).iter().filter(|_| size == self.count)
        {
            let column = ColRef::from_slice(turn).as_mat();
            linalg::multiply_add(
                matrix.as_mut(),
                dot(turn, turn).max(f64::EPSILON).recip(),
                column,
                column.transpose(),
            );
        }
        // Away from the optimum some curvatures are negative, and their size still gives the scale of a step.
        let Eigen { values, vectors } = linalg::symmetric_eigen(matrix.as_ref())?;
        let least = FLOOR[usize::from(size > self.count)].max(1e-13 * values[0]);
        let sizes: Vec<f64> = values.iter().map(|value| value.abs().max(least)).collect();
        let definite = linalg::product(
            linalg::scale_columns(vectors.as_ref(), &sizes).as_ref(),
            vectors.transpose(),
        );
        Information::exactly(definite)
    }

    /// Moves the mean and covariance that the rows' latents have into the coefficients, which is an EM
    /// step for those. Narrow posteriors leave little else to move them. Returns how far they were from 0 and I.
    fn standardise(&self, here: &mut Iterate) -> Result<f64> {
        let (moments, width) = (&here.moments, here.moments.nrows());
        let covariance = Mat::from_fn(width - 1, width - 1, |a, b| {
            moments[(a + 1, b + 1)] - moments[(a + 1, 0)] * moments[(b + 1, 0)]
        });
        let Eigen { values, vectors } = linalg::symmetric_eigen(covariance.as_ref())?;
        let roots: Vec<f64> = values.iter().map(|value| value.max(0.0).sqrt()).collect();
        let root = linalg::product(
            linalg::scale_columns(vectors.as_ref(), &roots).as_ref(),
            vectors.transpose(),
        );
        let map = Mat::from_fn(width, width, |c, a| match (c, a) {
            (0, _) => moments[(a, 0)],
            (_, 0) => 0.0,
            _ => root[(c - 1, a - 1)],
        });
        let old = MatRef::from_column_major_slice(&here.point, width, self.count / width);
        let moved = linalg::product(map.as_ref(), old);
        let there = self.at(moved.col_iter().flat_map(|column| column.iter().copied()).collect());
        if there.cost <= here.cost + self.slack(here) {
            *here = there;
        }
        Ok((map - Mat::<f64>::identity(width, width)).norm_max())
    }

    /// A rise in the cost that may be only the error of the quadrature, or rounding.
    fn slack(&self, here: &Iterate) -> f64 {
        self.error + 1e-9 * here.cost.abs()
    }

    fn descend(&self, estimate: &mut Solution) -> Result<()> {
        let Solver { tolerance, max_iterations, context, .. } = *self.solver;
        let (root_n, width) = ((self.solver.patterns.rows as f64).sqrt(), estimate.grid.rank + 1);
        let (mut here, mut round) = (self.at(estimate.point.clone()), ROUNDS.0);
        if !here.cost.is_finite() {
            return Err(Error::numerical("the likelihood is not finite at the starting point"));
        }
        let mut least = (f64::INFINITY, f64::INFINITY);
        estimate.stop = loop {
            let is_by_blocks = self.solver.sieve.is_none() && here.point.len() > MOST_DENSE;
            let is_far = self.solver.sieve.is_none() && estimate.distance > 1.0;
            let drift = if is_by_blocks || is_far { self.standardise(&mut here)? } else { 0.0 };
            let information = self.information(&here.point, width)?;
            let whitened = |at: &Iterate| {
                let mut gradient = at.gradient.clone();
                information.to_coordinates(&mut gradient);
                gradient
            };
            let distance =
                |slopes: &[f64]| root_n * slopes.iter().fold(0.0, |most: f64, g| most.max(g.abs()));
            let mut slopes = whitened(&here);
            estimate.distance =
                distance(&slopes).max(if is_by_blocks { root_n * drift } else { 0.0 });
            let has_gained =
                here.cost < least.0 - self.slack(&here) || estimate.distance < 0.7 * least.1;
            least = (here.cost, estimate.distance);
            if estimate.distance <= tolerance || (!has_gained && estimate.distance <= LOOSEST) {
                break Stop::Converged;
            } else if estimate.iterations >= max_iterations {
                break Stop::IterationLimit;
            } else if !has_gained {
                break Stop::Stalled;
            }

            let mut memory = Vec::new();
            for _ in 0..round.min(max_iterations - estimate.iterations) {
                context.checkpoint(estimate.iterations, max_iterations)?;
                estimate.iterations += 1;
                let direction = two_loop(&slopes, &memory);
                let mut step = direction.clone();
                information.to_parameters(&mut step);
                // No coefficient has units, and none is trusted to move by more than 2 at once.
                let longest =
                    (2.0 / step.iter().fold(0.0, |most: f64, x| most.max(x.abs()))).min(1.0);
                let trial = |cuts: i32| {
                    let (length, mut point) = (longest * 0.3_f64.powi(cuts), here.point.clone());
                    add_multiple(&mut point, -length, &step);
                    let there = self.at(point);
                    let (new, rise) = (whitened(&there), there.cost - here.cost);
                    let is_better = rise <= -1e-4 * length * dot(&slopes, &direction)
                        || (rise <= self.slack(&here) && dot(&new, &new) < dot(&slopes, &slopes));
                    is_better.then_some((length, there, new))
                };
                let Some((length, there, new)) = (0..10).find_map(trial) else { break };
                let taken: Vec<f64> = direction.iter().map(|x| -length * x).collect();
                let change: Vec<f64> =
                    new.iter().zip(&slopes).map(|(new, old)| new - old).collect();
                memory.extend((dot(&taken, &change) > 0.0).then_some((taken, change)));
                (here, slopes) = (there, new);
                if distance(&slopes) <= 0.3 * tolerance {
                    break;
                }
            }
            round = (round + round.div_ceil(2)).min(ROUNDS.1);
        };
        estimate.point = here.point;
        Ok(())
    }
}

/// The inverse Hessian that the pairs of steps and changes in the gradient imply, times `gradient`.
fn two_loop(gradient: &[f64], memory: &[(Vec<f64>, Vec<f64>)]) -> Vec<f64> {
    let (mut direction, mut shares) = (gradient.to_vec(), Vec::new());
    for (step, change) in memory.iter().rev() {
        shares.push(dot(step, &direction) / dot(step, change));
        add_multiple(&mut direction, -shares[shares.len() - 1], change);
    }
    for ((step, change), share) in memory.iter().zip(shares.iter().rev()) {
        let correction = share - dot(change, &direction) / dot(step, change);
        add_multiple(&mut direction, correction, step);
    }
    direction
}
