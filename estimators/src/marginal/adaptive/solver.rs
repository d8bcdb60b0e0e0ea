//! Descents on better and better nodes, until those are good enough at the optimum.

use super::descent::Descent;
use super::integral::{Gaps, Integral, ROW_ACCURACY};
use super::prior::Shape;
use super::problem::Problem;
use crate::core::{Result, Stop};
use crate::marginal::metric::Metric;
use crate::marginal::rule::Rule;
use crate::marginal::solution::{ACCURACY, Noise, ROUGH_ACCURACY, Solution};
use crate::numerics::linalg;

/// Random nodes should move the slopes by less than so many standard errors, under a normal latent
/// and under a learned one, whose integrals are harder. The variance then grows by 0.5% and by 9%.
const AIM: [f64; 2] = [0.07, 0.3];

/// With random nodes, following the optimum much more closely than they fix it gains nothing. The tolerance is this many times looser.
const RANDOM_SLACK: [f64; 2] = [100.0, 10.0];

/// The bias that the jackknife leaves is taken for this share of what it removed.
const BIAS_LEFT: f64 = 0.1;

/// The random vectors that measure the standard errors under a metric.
const PROBES: usize = 64;

/// The errors of Sobol nodes fall about as this power of their number.
const RATE: f64 = 0.75;

/// A usual row's nodes at first, and the most by which they grow at once.
const FIRST_NODES: f64 = 32.0;
const MOST_GROWTH: f64 = 4.0;

/// The aim for the standard deviation of the reported log-likelihood.
const LIKELIHOOD_AIM: f64 = 0.1;

/// A usual row may have `max_nodes` where there are this few patterns, and a 32nd of it where there are many.
const FEW_PATTERNS: f64 = 800.0;

impl Problem<'_> {
    /// Minimises from `estimate`.
    pub(crate) fn solve(&self, mut estimate: Solution) -> Result<Solution> {
        let limits = (self.aims.max_nodes, self.context.seed());
        let mut integral =
            Integral::new(&self.model(&estimate.point)?, self.rule, limits, self.context);
        match self.rule {
            Rule::Sobol => self.on_random_nodes(&mut integral, &mut estimate)?,
            _ => self.on_fixed_rules(&mut integral, &mut estimate)?,
        }
        estimate.nodes_a_row.get_or_insert(integral.nodes(self.patterns));
        Ok(estimate)
    }

    fn on_fixed_rules(&self, integral: &mut Integral<'_>, estimate: &mut Solution) -> Result<()> {
        let accuracy =
            self.aims.accuracy * if self.shape.is_normal() { ROW_ACCURACY / ACCURACY } else { 1.0 };
        let (_, mut error, _) =
            integral.refine(&self.model(&estimate.point)?, accuracy.max(1e-3))?;
        estimate.tolerance = self.aims.tolerance;
        loop {
            Descent { problem: self, integral, error }.run(estimate)?;
            let (has_risen, left, mean) =
                integral.refine(&self.model(&estimate.point)?, accuracy)?;
            (error, estimate.quadrature_error, estimate.log_likelihood) =
                (left, left, self.total(mean, &estimate.point));
            if !has_risen || estimate.stop == Stop::Diverging {
                return Ok(());
            }
        }
    }

    fn on_random_nodes(&self, integral: &mut Integral<'_>, estimate: &mut Solution) -> Result<()> {
        let (rows, kind) = (self.patterns.rows as f64, usize::from(!self.shape.is_normal()));
        let (aim, tightest) = (AIM[kind], RANDOM_SLACK[kind] * self.aims.tolerance);
        let most = self.aims.max_nodes as f64
            * (FEW_PATTERNS / self.patterns.len() as f64).clamp(1.0 / 32.0, 1.0);
        let (mut nodes, mut error, mut is_last) = (FIRST_NODES, 0.3 / rows.sqrt(), false);
        estimate.tolerance = if self.aims.is_pilot { self.aims.tolerance } else { 1.0 };
        let (gaps, of_estimates) = loop {
            integral.adapt(&self.model(&estimate.point)?)?;
            integral.allot(self.patterns, nodes);
            let metric = Descent { problem: self, integral, error }.run(estimate)?;
            if self.aims.is_pilot {
                integral.allot(self.patterns, MOST_GROWTH * nodes);
                let (mean, _) = integral.fresh_log_likelihood(&self.model(&estimate.point)?);
                estimate.log_likelihood = self.total(mean, &estimate.point);
            }
            if self.aims.accuracy >= ROUGH_ACCURACY || estimate.stop == Stop::Diverging {
                return Ok(());
            }
            let gaps = integral.gaps(&self.model(&estimate.point)?);
            let of_estimates = self.in_standard_errors(&gaps, &metric);
            let growth = (of_estimates / aim).powf(RATE.recip()).max(1.0).log2().round().exp2();
            // Nodes too few for the gradient to be that of any cost leave a descent going in circles.
            let growth =
                if estimate.stop == Stop::Stalled { growth.max(MOST_GROWTH) } else { growth };
            let wanted = (nodes * growth).min(most.log2().floor().exp2()).max(nodes);
            if is_last && wanted == nodes {
                break (gaps, of_estimates);
            }
            is_last = wanted <= MOST_GROWTH * nodes;
            nodes = wanted.min(MOST_GROWTH * nodes);
            estimate.tolerance =
                if is_last { tightest } else { tightest.max(of_estimates.min(1.0)) };
            error = 3.0 * gaps.of_mean;
        };
        estimate.nodes_a_row = Some(integral.nodes(self.patterns));
        self.assess(
            integral,
            estimate,
            gaps,
            (nodes, most),
            Noise { of_estimates, aim, of_log_likelihood: 0.0 },
        )
    }

    /// How far the errors of the gradient move the slopes: the root mean square, in their standard errors.
    fn in_standard_errors(&self, gaps: &Gaps, metric: &Metric) -> f64 {
        let (count, width) = (gaps.bias.len(), self.rank + 1);
        let mean_squares = |whitened: Vec<Vec<f64>>| {
            let (mut squares, share) = (vec![0.0; count], (whitened.len() as f64).recip());
            for mut moves in whitened {
                metric.to_parameters(&mut moves);
                squares.iter_mut().zip(moves).for_each(|(sum, step)| *sum += share * step * step);
            }
            squares
        };
        let whitened = |gradient: &Vec<f64>| {
            let mut gradient = gradient.clone();
            metric.to_coordinates(&mut gradient);
            gradient
        };
        let probes = linalg::random_normal(count, PROBES, &mut self.context.rng(0));
        let of_one_row =
            mean_squares((0..PROBES).map(|probe| probes.col_as_slice(probe).to_vec()).collect());
        let (noise, bias) = (
            mean_squares(gaps.noises.iter().map(whitened).collect()),
            mean_squares(vec![whitened(&gaps.bias)]),
        );
        let slopes = (0..self.columns.len() * width).filter(|r| r % width > 0);
        let sum: f64 =
            slopes.map(|r| (noise[r] + BIAS_LEFT.powi(2) * bias[r]) / of_one_row[r]).sum();
        (self.patterns.rows as f64 * sum / (self.columns.len() * self.rank) as f64).sqrt()
    }

    /// Takes the log-likelihood on new nodes, more than the `nodes` of the search if it needs them, up to `most`.
    fn assess(
        &self,
        integral: &mut Integral<'_>,
        estimate: &mut Solution,
        gaps: Gaps,
        (nodes, most): (f64, f64),
        noise: Noise,
    ) -> Result<()> {
        let (rows, model) = (self.patterns.rows as f64, self.model(&estimate.point)?);
        if let Shape::Independent(knots) = self.shape {
            let latent = self.parts(&estimate.point)[2];
            estimate.axis_gains = integral.gains_over_normal(&model, latent.chunks(knots.count()));
            estimate.latent_freedom = knots.freedom(integral.score_covariance(&model, 1), latent);
        }
        let growth = (rows * gaps.of_mean / LIKELIHOOD_AIM).powf(RATE.recip()).clamp(1.0, 16.0);
        integral.allot(self.patterns, (nodes * growth).min(most).max(nodes));
        let (mean, deviation) = integral.fresh_log_likelihood(&model);
        (estimate.log_likelihood, estimate.quadrature_error) =
            (self.total(mean, &estimate.point), gaps.of_rows);
        estimate.noise = Some(Noise { of_log_likelihood: rows * deviation, ..noise });
        self.context.checkpoint(estimate.iterations, self.aims.max_iterations)
    }
}
