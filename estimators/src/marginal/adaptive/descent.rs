//! Newton's method in a metric that is renewed now and then, with L-BFGS in between.
//!
//! The nodes move with the parameters, so the gradient is that of the cost only to the error of the
//! quadrature. No line search could end on that; here a step that loses no more than that error is
//! judged by its gradient.

use faer::Mat;

use super::curvature::Curvature;
use super::integral::{Integral, add_multiple};
use super::problem::{Iterate, Problem};
use crate::core::{Error, Result, Stop};
use crate::marginal::coefficients::substitute;
use crate::marginal::metric::Metric;
use crate::marginal::solution::{LOOSEST, Solution};
use crate::numerics::linalg::{self, Eigen};
use crate::numerics::vector::dot;

/// Steps between renewals of the metric, at first and at most.
const ROUNDS: (usize, usize) = (3, 32);

/// The scores' covariance costs only a few steps, and is renewed sooner.
const SHORT_ROUND: usize = 8;

/// A learned latent has long, flat valleys. It has converged when a round's steps gain less log-likelihood
/// on average than this many times the square of the tolerance.
const FLAT_GAIN: f64 = 10.0;

/// A root is lifted to this before a descent, since at 0 it has no slope even if it should grow.
const LEAST_ROOT: f64 = 1e-2;

/// A descent on nodes that stay the same.
pub(super) struct Descent<'a> {
    pub problem: &'a Problem<'a>,
    pub integral: &'a Integral<'a>,
    /// How far the error of the nodes may move the cost.
    pub error: f64,
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

impl Descent<'_> {
    /// A rise in the cost that may be only the error of the quadrature, or rounding.
    fn slack(&self, here: &Iterate) -> f64 {
        self.error + 1e-9 * here.cost.abs()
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
        let map = Mat::from_fn(width, width, |a, c| match (a, c) {
            (_, 0) => moments[(a, 0)],
            (0, _) => 0.0,
            _ => root[(a - 1, c - 1)],
        });
        let mut point = here.point.clone();
        substitute(&mut point[..width * self.problem.columns.len()], map.as_ref());
        if let Some(there) = self
            .problem
            .at(self.integral, point)
            .filter(|there| there.cost <= here.cost + self.slack(here))
        {
            *here = there;
        }
        Ok((map - Mat::<f64>::identity(width, width)).norm_max())
    }

    /// Minimises from `estimate` to its tolerance, and returns the last metric.
    pub(super) fn run(&self, estimate: &mut Solution) -> Result<Metric> {
        let Problem { aims, context, patterns, shape, .. } = *self.problem;
        let (rows, tolerance, mut point) =
            (patterns.rows as f64, estimate.tolerance, estimate.point.clone());
        self.problem.roots().into_iter().for_each(|r| point[r] = point[r].abs().max(LEAST_ROOT));
        let first = self.problem.at(self.integral, point);
        context.checkpoint(estimate.iterations, aims.max_iterations)?;
        let mut here = first.ok_or_else(|| {
            Error::numerical("the likelihood is not finite at the starting point")
        })?;
        let curvature = Curvature::suited_to(self.problem, here.point.len());
        let (mut round, mut least, mut taken) = (ROUNDS.0, (f64::INFINITY, f64::INFINITY), 0);
        let longest = if curvature == Curvature::Scores { SHORT_ROUND } else { ROUNDS.1 };
        loop {
            let is_by_blocks = shape.is_normal() && curvature == Curvature::Complete;
            let is_far = shape.is_normal() && estimate.distance > 1.0;
            let drift = if is_by_blocks || is_far { self.standardise(&mut here)? } else { 0.0 };
            let metric = curvature.metric(self.problem, self.integral, &here.point, &here.gradient);
            context.checkpoint(estimate.iterations, aims.max_iterations)?;
            let metric = metric?;
            let mut steps = Steps::new(self, &metric, curvature, &here);
            estimate.distance =
                rows.sqrt() * largest(&steps.slopes).max(if is_by_blocks { drift } else { 0.0 });
            let gain = rows * (least.0 - here.cost);
            let has_gained = gain > (0.1 * rows * self.slack(&here)).min(0.01)
                || estimate.distance < 0.7 * least.1;
            least = (here.cost.min(least.0), estimate.distance.min(least.1));
            let is_flat = !shape.is_normal()
                && gain < FLAT_GAIN * tolerance * tolerance * f64::from(taken)
                && estimate.distance <= 10.0 * tolerance;
            let stop = if self.problem.is_too_steep(&here.point) {
                Some(Stop::Diverging)
            } else if estimate.distance <= tolerance
                || is_flat
                || (!has_gained && estimate.distance <= LOOSEST.max(3.0 * tolerance))
            {
                Some(Stop::Converged)
            } else if estimate.iterations >= aims.max_iterations {
                Some(Stop::IterationLimit)
            } else {
                (!has_gained).then_some(Stop::Stalled)
            };
            if let Some(stop) = stop {
                (estimate.stop, estimate.point) = (stop, here.point);
                return Ok(metric);
            }

            taken = 0;
            for _ in 0..round.min(aims.max_iterations - estimate.iterations) {
                context.checkpoint(estimate.iterations, aims.max_iterations)?;
                estimate.iterations += 1;
                taken += 1;
                if !steps.take(&mut here) || rows.sqrt() * largest(&steps.slopes) <= 0.7 * tolerance
                {
                    break;
                }
            }
            round = (round + round.div_ceil(2)).min(longest);
        }
    }
}

/// L-BFGS in the coordinates of one metric.
struct Steps<'a> {
    descent: &'a Descent<'a>,
    metric: &'a Metric,
    /// Whether the metric may be off by a factor.
    is_scaled: bool,
    /// The gradient where it stands.
    slopes: Vec<f64>,
    /// Each step, and the change in the gradient over it.
    memory: Vec<(Vec<f64>, Vec<f64>)>,
}

impl<'a> Steps<'a> {
    fn new(
        descent: &'a Descent<'a>,
        metric: &'a Metric,
        curvature: Curvature,
        here: &Iterate,
    ) -> Self {
        let mut slopes = here.gradient.clone();
        metric.to_coordinates(&mut slopes);
        Self {
            descent,
            metric,
            is_scaled: curvature != Curvature::Observed,
            slopes,
            memory: Vec::new(),
        }
    }

    /// Moves `here` by one step, and returns whether one was better.
    fn take(&mut self, here: &mut Iterate) -> bool {
        let Descent { problem, integral, .. } = *self.descent;
        let direction = self.direction();
        let mut step = direction.clone();
        self.metric.to_parameters(&mut step);
        // No parameter has units, and none is trusted to move by more than 2 at once.
        let (longest, fall) = ((2.0 / largest(&step)).min(1.0), dot(&self.slopes, &direction));
        let trial = |cuts: i32| {
            let (length, mut point) = (longest * 0.3_f64.powi(cuts), here.point.clone());
            add_multiple(&mut point, -length, &step);
            let there = problem.at(integral, point)?;
            let (mut slopes, rise) = (there.gradient.clone(), there.cost - here.cost);
            self.metric.to_coordinates(&mut slopes);
            let (gain, slack) =
                (0.5 * length * (fall + dot(&slopes, &direction)), self.descent.slack(here));
            let is_flatter = dot(&slopes, &slopes) < dot(&self.slopes, &self.slopes);
            let is_better = rise < -slack || (rise <= slack && (gain > 0.0 || is_flatter));
            is_better.then_some((length, there, slopes))
        };
        let Some((length, there, slopes)) = (0..10).find_map(trial) else { return false };
        let taken: Vec<f64> = direction.iter().map(|x| -length * x).collect();
        let change: Vec<f64> =
            slopes.iter().zip(&self.slopes).map(|(new, old)| new - old).collect();
        self.memory.extend((dot(&taken, &change) > 0.0).then_some((taken, change)));
        (*here, self.slopes) = (there, slopes);
        true
    }

    /// The inverse Hessian that the memory implies, times the gradient.
    fn direction(&self) -> Vec<f64> {
        let (mut direction, mut shares) = (self.slopes.clone(), Vec::new());
        for (step, change) in self.memory.iter().rev() {
            shares.push(dot(step, &direction) / dot(step, change));
            add_multiple(&mut direction, -shares[shares.len() - 1], change);
        }
        if let Some((step, change)) = self.memory.last().filter(|_| self.is_scaled) {
            let factor = dot(step, change) / dot(change, change);
            direction.iter_mut().for_each(|entry| *entry *= factor);
        }
        for ((step, change), share) in self.memory.iter().zip(shares.iter().rev()) {
            let correction = share - dot(change, &direction) / dot(step, change);
            add_multiple(&mut direction, correction, step);
        }
        direction
    }
}
