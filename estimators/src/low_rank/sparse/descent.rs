//! L-BFGS on all the rows and columns at once.
//!
//! It is written out here because its memory has to outlive each renewal of the metric and each rebalancing, and
//! argmin's can only start afresh.

use std::collections::VecDeque;

use pulp::Simd;

use super::balance::Balance;
use super::means::Precision;
use super::metric::Metric;
use super::problem::{Law, Problem, Side};
use crate::core::{Absent, Error, Result, Stop};
use crate::low_rank::shared::{StoppingRule, Termination};
use crate::simd;

/// Pairs of a step and its change in the gradient that are remembered.
const MEMORY: usize = 6;

/// The curvature changes fastest at first, so the rounds between renewals start short and double.
const FIRST_ROUND: usize = 4;
const LONGEST_ROUND: usize = 24;

/// Each row's and column's own Newton step misses what they can gain together, so the gain of this many
/// iterations is held to the tolerance as well.
const WINDOW: usize = 5;

/// Below this relative gain, single precision cannot tell a step from rounding.
const SINGLE_UNTIL: f64 = 1e-7;

const MOST_SHORTENINGS: usize = 30;

struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    /// Their product.
    curvature: f64,
}

struct Descent<'a> {
    problem: &'a Problem<'a>,
    point: &'a mut Vec<f64>,
    objective: f64,
    gradient: Vec<f64>,
    precision: Precision,
    metric: Metric,
    history: VecDeque<Pair>,
    /// What the metric's inverse is multiplied by. Both sides reach for the same gain, so it starts at a half.
    reach: f64,
}

/// Improves `point`. `floor` is the objective below which the tolerance stops being relative.
pub(super) fn descend(
    problem: &Problem<'_>,
    point: &mut Vec<f64>,
    stopping: StoppingRule,
    floor: f64,
) -> Result<Termination> {
    let mut descent = Descent::from(problem, point)?;
    let (mut trail, mut renewal, mut round) = (vec![descent.objective], 0, FIRST_ROUND);
    let mut failures = 0;
    loop {
        let iterations = trail.len() - 1;
        problem.context.checkpoint(iterations, stopping.max_iterations)?;
        let magnitude = descent.objective.abs() + floor;
        let lately = (trail[iterations.saturating_sub(WINDOW)] - descent.objective) / magnitude;
        let is_slow = iterations >= WINDOW && lately <= stopping.tolerance;
        let is_last = is_slow || iterations >= stopping.max_iterations || failures > 0;
        if descent.precision == Precision::Single
            && (is_last || (iterations >= WINDOW && lately < SINGLE_UNTIL))
        {
            descent.precision = Precision::Double;
            descent.evaluate();
        }
        if iterations >= renewal || failures > 0 {
            descent.renew()?;
            (renewal, round) = (iterations + round, (2 * round).min(LONGEST_ROUND));
        }
        if is_last {
            // No loss is negative, so one that has reached 0 is least, however undetermined the rest.
            let is_perfect = descent.objective <= problem.rounding(0.0);
            let own = if is_perfect { 0.0 } else { descent.newton_gain() / magnitude };
            let stop = match own <= stopping.tolerance {
                true if is_slow || failures > 1 => Some(Stop::Converged),
                _ if iterations >= stopping.max_iterations => Some(Stop::IterationLimit),
                _ => (failures > 1).then_some(Stop::Stalled),
            };
            if let Some(stop) = stop {
                descent.rebalance()?;
                let (objective, change) = (descent.objective, own.max(lately));
                return Ok(Termination {
                    objective,
                    stop,
                    iterations,
                    change,
                    gain: trail[0] - objective,
                });
            }
        }
        if descent.step() {
            failures = 0;
            trail.push(descent.objective);
        } else {
            (failures, descent.reach) = (failures + 1, 0.5);
            descent.history.clear();
        }
    }
}

impl<'a> Descent<'a> {
    /// Starts with a step of the rows alone, since a start says little of them.
    fn from(problem: &'a Problem<'a>, point: &'a mut Vec<f64>) -> Result<Self> {
        let has_tiles = (problem.form.law, problem.table.absent()) == (Law::Poisson, Absent::Zero);
        let precision = if has_tiles { Precision::Single } else { Precision::Double };
        let (metric, gradient) =
            (Metric::at(problem, point, precision, &[Side::Rows]), vec![0.0; point.len()]);
        let history = VecDeque::new();
        let mut descent = Self {
            problem,
            point,
            objective: 0.0,
            gradient,
            precision,
            metric,
            history,
            reach: 1.0,
        };
        descent.evaluate();
        if !descent.objective.is_finite() {
            return Err(Error::numerical("the objective overflowed"));
        }
        let mut direction = descent.direction();
        problem.sides_mut(&mut direction).1.fill(0.0);
        descent.search(direction);
        descent.history.clear();
        descent.reach = 0.5;
        Ok(descent)
    }

    fn evaluate(&mut self) {
        self.objective = self.problem.evaluate(self.point, self.precision, &mut self.gradient);
    }

    /// Moves to the least penalties that leave X as it is. The loss stays, and its gradient moves along.
    fn rebalance(&mut self) -> Result<()> {
        let (problem, balance) = (self.problem, Balance::at(self.problem, self.point)?);
        // The penalties' gradient is taken out by adding it to the negative.
        self.gradient.iter_mut().for_each(|slope| *slope = -*slope);
        self.objective -= problem.penalise(self.point, &mut self.gradient);
        self.gradient.iter_mut().for_each(|slope| *slope = -*slope);
        balance.move_point(problem, self.point);
        balance.move_slopes(problem, &mut self.gradient);
        self.objective += problem.penalise(self.point, &mut self.gradient);
        problem.context.map_if(problem.parts.len() > 1, &mut self.history, |pair| {
            balance.move_point(problem, &mut pair.step);
            balance.move_slopes(problem, &mut pair.change);
        });
        Ok(())
    }

    fn renew(&mut self) -> Result<()> {
        self.rebalance()?;
        self.metric =
            Metric::at(self.problem, self.point, self.precision, &[Side::Rows, Side::Columns]);
        Ok(())
    }

    /// What the rows' and columns' own Newton steps would gain.
    fn newton_gain(&self) -> f64 {
        let mut step = self.gradient.clone();
        self.metric.solve(self.problem, &mut step);
        0.5 * dot(&step, &self.gradient)
    }

    /// The step to subtract, by the two-loop recursion.
    fn direction(&self) -> Vec<f64> {
        let (mut direction, mut shares) = (self.gradient.clone(), Vec::new());
        for pair in self.history.iter().rev() {
            let share = dot(&pair.step, &direction) / pair.curvature;
            add_multiple(&mut direction, -share, &pair.change);
            shares.push(share);
        }
        self.metric.solve(self.problem, &mut direction);
        direction.iter_mut().for_each(|x| *x *= self.reach);
        for (pair, share) in self.history.iter().zip(shares.into_iter().rev()) {
            let back = dot(&pair.change, &direction) / pair.curvature;
            add_multiple(&mut direction, share - back, &pair.step);
        }
        direction
    }

    /// False if no step gains anything.
    fn step(&mut self) -> bool {
        self.search(self.direction())
    }

    /// Subtracts as much of `direction` as lowers the objective enough, and remembers the step.
    fn search(&mut self, mut direction: Vec<f64>) -> bool {
        let (slope, rounding) =
            (dot(&direction, &self.gradient), self.problem.rounding(self.objective));
        let spare = (self.history.len() >= MEMORY).then(|| self.history.pop_front()).flatten();
        let (mut trial, mut gradient) = spare.map_or_else(
            || (direction.clone(), direction.clone()),
            |pair| (pair.step, pair.change),
        );
        let mut length = 1.0;
        for _ in (0..MOST_SHORTENINGS).take_while(|_| slope > f64::EPSILON * rounding) {
            trial
                .iter_mut()
                .zip(self.point.iter().zip(&direction))
                .for_each(|(new, (x, p))| *new = x - length * p);
            let objective = self.problem.evaluate(&trial, self.precision, &mut gradient);
            let gain = self.objective - objective;
            if gain + rounding >= 1e-4 * length * slope {
                direction.iter_mut().for_each(|p| *p *= -length);
                self.gradient.iter_mut().zip(&gradient).for_each(|(old, new)| *old = new - *old);
                let change = std::mem::replace(&mut self.gradient, gradient);
                (*self.point, self.objective) = (trial, objective);
                self.remember(direction, change);
                return true;
            }
            let of_parabola = 0.5 * length * slope / (length * slope - gain);
            length *= if of_parabola.is_nan() { 0.1 } else { of_parabola.clamp(0.1, 0.5) };
        }
        false
    }

    fn remember(&mut self, step: Vec<f64>, change: Vec<f64>) {
        let (curvature, mut solved) = (dot(&step, &change), change.clone());
        self.metric.solve(self.problem, &mut solved);
        let reach = curvature / dot(&solved, &change);
        if curvature > 0.0 && reach.is_finite() {
            self.reach = reach;
            self.history.push_back(Pair { step, change, curvature });
        }
    }
}

#[pulp::with_simd(dot = simd::arch())]
#[inline(always)]
fn dot_with<S: Simd>(_: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, rest_a), (b, rest_b), mut sums) =
        (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            sums[lane] = simd::fma::<S>(a[lane], b[lane], sums[lane]);
        }
    }
    sums.into_iter().chain(rest_a.iter().zip(rest_b).map(|(a, b)| a * b)).sum()
}

#[pulp::with_simd(add_multiple = simd::arch())]
#[inline(always)]
fn add_multiple_with<S: Simd>(_: S, sum: &mut [f64], factor: f64, terms: &[f64]) {
    for (sum, &term) in sum.iter_mut().zip(terms) {
        *sum = simd::fma::<S>(factor, term, *sum);
    }
}
