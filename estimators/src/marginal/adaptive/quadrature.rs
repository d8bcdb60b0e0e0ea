//! Adaptive quadrature as a [`Quadrature`].
//!
//! A deterministic rule is refined by raising each row's order until the next order agrees with it. *Random
//! nodes*, which are randomised Sobol points, are multiplied until their Monte Carlo error moves the slopes
//! by a small fraction of a standard error. A *descent* is one minimisation between two refinements, and a
//! *pattern* is a distinct row.

use std::f64::consts::TAU;

use faer::MatRef;

use super::integrand::Integrand;
use super::integrator::{Integrator, ROW_ACCURACY};
use super::monte_carlo::NodeErrors;
use super::posterior::Estimate;
use super::preconditioner::{self, COARSE_SOBOL_LEVEL};
use crate::core::{Result, Stop};
use crate::marginal::driver::{Exactness, Iterate, Quadrature, Refinement};
use crate::marginal::latent::LatentModel;
use crate::marginal::preconditioner::{Information, Preconditioner};
use crate::marginal::problem::{Problem, slope_limit_penalty};
use crate::marginal::rotations::RotationBasis;
use crate::marginal::rule::Rule;
use crate::marginal::solution::{ACCURACY, COARSE_ACCURACY, MonteCarloError, Solution};

/// The first descent on deterministic rules needs no better accuracy than this.
const INITIAL_ACCURACY: f64 = 1e-3;

/// Under a normal latent, random nodes should move the slopes by less than this many standard errors. Their
/// variance then grows by 0.5%.
const NORMAL_TARGET: f64 = 0.07;
/// The same target under a learned latent, whose integrals are harder. The variance then grows by 9%.
const LEARNED_TARGET: f64 = 0.3;

/// On random nodes the tolerance is this many times looser under a normal latent, since converging far
/// below the Monte Carlo error gains nothing.
const NORMAL_TOLERANCE_FACTOR: f64 = 100.0;
/// The same factor under a learned latent, whose tolerance is already looser.
const LEARNED_TOLERANCE_FACTOR: f64 = 10.0;

/// No descent on random nodes stops further from its optimum than this many standard errors.
const LOOSEST_TOLERANCE: f64 = 1.0;

/// The errors of Sobol nodes fall about as this power of their number.
const CONVERGENCE_RATE: f64 = 0.75;

/// The number of random nodes that a typical row starts with.
const INITIAL_NODES: f64 = 32.0;
/// The largest factor by which one refinement multiplies the random nodes.
const MAX_GROWTH: f64 = 4.0;

/// The error of a row's log-likelihood that is assumed on those first nodes.
const INITIAL_ROW_ERROR: f64 = 0.3;

/// Once it has been measured, a descent allows for this many standard deviations of the objective.
const ERROR_DEVIATIONS: f64 = 3.0;

/// The target for the Monte Carlo standard deviation of the reported log-likelihood.
const LOG_LIKELIHOOD_TARGET: f64 = 0.1;
/// The largest factor by which the nodes grow to meet that target.
const MAX_FINAL_GROWTH: f64 = 16.0;

/// A typical row may have all of `max_nodes` if there are at most this many patterns.
const FEW_PATTERNS: f64 = 800.0;
/// With more patterns it may have fewer, down to this fraction of `max_nodes`.
const MIN_NODE_FRACTION: f64 = 1.0 / 32.0;

/// Log ratios of densities are capped here, so that their exponentials have a finite sum.
const MAX_LOG_RATIO: f64 = 100.0;

pub(crate) struct AdaptiveQuadrature<'a> {
    problem: &'a Problem<'a>,
    pub(super) integrator: Integrator<'a>,
    information: Information,
    /// How far the error of the current nodes may move the objective.
    objective_error: f64,
    /// The random nodes of a typical row, and whether they are expected to meet the target.
    random_nodes: f64,
    expects_to_finish: bool,
}

impl<'a> AdaptiveQuadrature<'a> {
    /// The quadrature for a search of `problem` that starts at `point`.
    pub(crate) fn new(problem: &'a Problem<'a>, point: &[f64]) -> Result<Self> {
        let Problem { rule, criteria, context, .. } = *problem;
        Ok(Self {
            problem,
            integrator: Integrator::new(
                &Integrand::at(problem, point)?,
                rule,
                criteria.max_nodes,
                context.seed(),
                context,
            ),
            information: preconditioner::choose_information(problem, point.len()),
            objective_error: INITIAL_ROW_ERROR / problem.rows().sqrt(),
            random_nodes: INITIAL_NODES,
            expects_to_finish: false,
        })
    }

    /// The log-likelihood of all rows at `point`. The integrator's `mean` for a row lacks the terms that no
    /// parameter affects and the normalising constant of the latent's density, which this adds.
    fn total_log_likelihood(&self, mean: f64, point: &[f64]) -> f64 {
        let Problem { columns, patterns, layout, latent, .. } = self.problem;
        let constant =
            columns.omitted_log_likelihood(patterns) - latent.log_mass(layout.latent(point));
        self.problem.rows() * (mean + constant)
    }

    /// The largest change in any row's log-likelihood that the next order of a deterministic rule may make.
    /// It is the criteria's accuracy, scaled by [`ROW_ACCURACY`] / [`ACCURACY`] under a normal latent.
    fn row_accuracy(&self) -> f64 {
        let factor = if self.problem.latent.is_normal() { ROW_ACCURACY / ACCURACY } else { 1.0 };
        self.problem.criteria.accuracy * factor
    }

    /// The most random nodes that a typical row may have: `max_nodes` × [`FEW_PATTERNS`] / patterns, with
    /// that fraction kept between [`MIN_NODE_FRACTION`] and 1.
    fn max_random_nodes(&self) -> f64 {
        let fraction =
            (FEW_PATTERNS / self.problem.patterns.len() as f64).clamp(MIN_NODE_FRACTION, 1.0);
        self.problem.criteria.max_nodes as f64 * fraction
    }

    /// Fits the random nodes to the posteriors of `integrand`, and gives each row its number of them.
    fn place_random_nodes(&mut self, integrand: &Integrand<'_>) -> Result<()> {
        self.integrator.adapt(integrand)?;
        self.integrator.allocate(self.problem.patterns, self.random_nodes);
        Ok(())
    }

    /// Raises each row's deterministic rule to [`Self::row_accuracy`], and records the log-likelihood, its
    /// error and the nodes per row in `solution`. Asks for another descent if any order rose and the slopes
    /// are not diverging.
    fn refine_orders(&mut self, solution: &mut Solution) -> Result<Refinement> {
        let accuracy = self.row_accuracy();
        let check = self
            .integrator
            .raise_orders(&Integrand::at(self.problem, &solution.point)?, accuracy)?;
        self.objective_error = check.error;
        solution.quadrature_error = check.error;
        solution.log_likelihood = self.total_log_likelihood(check.log_likelihood, &solution.point);
        solution.nodes_per_row = Some(self.integrator.nodes_per_row(self.problem.patterns));
        let goes_on = check.has_raised_order && solution.stop != Stop::Diverging;
        Ok(if goes_on { Refinement::Refined } else { Refinement::Finished })
    }

    /// Measures the Monte Carlo error of the slopes at `solution`, and multiplies the random nodes towards
    /// its target.
    ///
    /// The nodes should grow by (error / target)^(1 / [`CONVERGENCE_RATE`]), rounded to a power of 2, and
    /// by at least [`MAX_GROWTH`] after a stalled descent. They grow by at most `MAX_GROWTH` at once, up to
    /// [`Self::max_random_nodes`], and the tolerance of the next descent is set. If the last descent was
    /// meant to be final and no growth is needed or allowed, it records the log-likelihood and the errors,
    /// and finishes.
    ///
    /// A fit at low accuracy, or one that diverges, finishes at once. Of those only a pilot fit records its
    /// log-likelihood.
    fn refine_random_nodes(
        &mut self,
        solution: &mut Solution,
        preconditioner: &Preconditioner,
    ) -> Result<Refinement> {
        let Problem { patterns, criteria, latent, .. } = *self.problem;
        let point = solution.point.clone();
        let integrand = Integrand::at(self.problem, &point)?;
        let nodes = self.random_nodes;
        if criteria.is_pilot {
            self.integrator.allocate(patterns, MAX_GROWTH * nodes);
            let (mean, _) = self.integrator.fresh_log_likelihood(&integrand);
            solution.log_likelihood = self.total_log_likelihood(mean, &point);
        }
        solution.nodes_per_row = Some(self.integrator.nodes_per_row(patterns));
        if criteria.accuracy >= COARSE_ACCURACY || solution.stop == Stop::Diverging {
            return Ok(Refinement::Finished);
        }

        let errors = NodeErrors::measure(&self.integrator, &integrand);
        let slope_error = errors.slope_error(self.problem, preconditioner);
        let target = if latent.is_normal() { NORMAL_TARGET } else { LEARNED_TARGET };
        let mut growth =
            (slope_error / target).powf(CONVERGENCE_RATE.recip()).max(1.0).log2().round().exp2();
        if solution.stop == Stop::Stalled {
            // On too few nodes the gradient is not that of any function, and a descent goes in circles.
            growth = growth.max(MAX_GROWTH);
        }
        let wanted = (nodes * growth).min(self.max_random_nodes().log2().floor().exp2()).max(nodes);
        if self.expects_to_finish && wanted == nodes {
            self.record_axis_statistics(&integrand, solution);
            let log_likelihood = self.record_log_likelihood(&integrand, &errors, solution)?;
            solution.monte_carlo_error =
                Some(MonteCarloError { slopes: slope_error, target, log_likelihood });
            return Ok(Refinement::Finished);
        }

        self.expects_to_finish = wanted <= MAX_GROWTH * nodes;
        self.random_nodes = wanted.min(MAX_GROWTH * nodes);
        self.objective_error = ERROR_DEVIATIONS * errors.mean_log_likelihood;
        let factor =
            if latent.is_normal() { NORMAL_TOLERANCE_FACTOR } else { LEARNED_TOLERANCE_FACTOR };
        solution.tolerance = factor * criteria.tolerance;
        if !self.expects_to_finish {
            solution.tolerance = solution.tolerance.max(slope_error.min(LOOSEST_TOLERANCE));
        }
        self.place_random_nodes(&integrand)?;
        Ok(Refinement::Refined)
    }

    /// Records the log-likelihood on fresh random nodes, more of them than the search had if its `errors`
    /// call for that. Returns the standard deviation of the result.
    fn record_log_likelihood(
        &mut self,
        integrand: &Integrand<'_>,
        errors: &NodeErrors,
        solution: &mut Solution,
    ) -> Result<f64> {
        let rows = self.problem.rows();
        let excess = rows * errors.mean_log_likelihood / LOG_LIKELIHOOD_TARGET;
        let growth = excess.powf(CONVERGENCE_RATE.recip()).clamp(1.0, MAX_FINAL_GROWTH);
        let nodes =
            (self.random_nodes * growth).min(self.max_random_nodes()).max(self.random_nodes);
        self.integrator.allocate(self.problem.patterns, nodes);
        let (mean, deviation) = self.integrator.fresh_log_likelihood(integrand);
        solution.log_likelihood = self.total_log_likelihood(mean, integrand.point);
        solution.quadrature_error = errors.per_row;
        self.problem
            .context
            .checkpoint(solution.iterations, self.problem.criteria.max_iterations)?;
        Ok(rows * deviation)
    }

    /// For independent axes, records their densities' degrees of freedom, and the log-likelihood
    /// that would be lost if each axis alone were standard normal.
    fn record_axis_statistics(&self, integrand: &Integrand<'_>, solution: &mut Solution) {
        let LatentModel::Independent(basis) = self.problem.latent else { return };
        let coefficients = integrand.layout.latent(integrand.point);
        let axes: Vec<_> =
            self.problem.latent.axes(coefficients).iter().map(|axis| axis.tabulated()).collect();
        solution.axis_gains =
            self.integrator.mean(integrand.patterns, axes.len(), |row, p, gains| {
                self.integrator.integrate(row, integrand, p);
                for (a, axis) in axes.iter().enumerate() {
                    // The ratio of the two marginal likelihoods is the posterior mean of the ratio of the densities.
                    let ratio = |u: f64| {
                        (-0.5 * (u * u + TAU.ln()) - axis.log_density(u)).min(MAX_LOG_RATIO).exp()
                    };
                    let mean: f64 = row
                        .nodes()
                        .col(a)
                        .iter()
                        .zip(&row.weights)
                        .map(|(&u, weight)| weight * ratio(u))
                        .sum();
                    gains[a] = -self.problem.rows() * mean.max(f64::MIN_POSITIVE).ln();
                }
            });
        let information = self.integrator.empirical_information(integrand, COARSE_SOBOL_LEVEL);
        solution.latent_degrees_of_freedom = basis.degrees_of_freedom(information, coefficients);
    }
}

impl Quadrature for AdaptiveQuadrature<'_> {
    fn prepare(&mut self, solution: &mut Solution) -> Result<bool> {
        let criteria = self.problem.criteria;
        let is_random = self.problem.rule == Rule::Sobol;
        solution.tolerance =
            if is_random && !criteria.is_pilot { LOOSEST_TOLERANCE } else { criteria.tolerance };
        let integrand = Integrand::at(self.problem, &solution.point)?;
        if is_random {
            self.place_random_nodes(&integrand)?;
        } else {
            let accuracy = self.row_accuracy().max(INITIAL_ACCURACY);
            self.objective_error = self.integrator.raise_orders(&integrand, accuracy)?.error;
        }
        Ok(true)
    }

    fn evaluate(&self, point: Vec<f64>) -> Option<Iterate> {
        let Problem { patterns, layout, latent, .. } = *self.problem;
        let integrand = Integrand::at(self.problem, &point).ok()?;
        let width = layout.block_size();
        let gradient_start = 1 + width * width;
        let mut means =
            self.integrator.mean(patterns, gradient_start + point.len(), |row, p, output| {
                self.integrator.integrate(row, &integrand, p);
                output[0] = row.jackknifed_log_likelihood();
                row.write_moments_and_gradient(&integrand, Estimate::Jackknifed, &mut output[1..]);
            });
        drop(integrand);
        let mut gradient = means.split_off(gradient_start);
        let objective = slope_limit_penalty(layout, &point, &mut gradient)
            + latent.penalty(layout.latent(&point), &mut gradient[layout.latent_start()..])
            + self.problem.prior_penalty(&point, &mut gradient)
            - means[0];
        if !(objective + gradient.iter().sum::<f64>()).is_finite() {
            return None;
        }
        if latent.is_normal() {
            // The likelihood is invariant to rotations, so the gradient along them is quadrature noise.
            RotationBasis::at(layout, &point).ok()?.project_out(&mut gradient);
        }
        let moments = MatRef::from_column_major_slice(&means[1..], width, width).to_owned();
        Some(Iterate { point, objective, gradient, posterior_moments: Some(moments) })
    }

    fn exactness(&self) -> Exactness {
        Exactness::Inexact { objective_error: self.objective_error, information: self.information }
    }

    fn preconditioner(&self, iterate: &Iterate) -> Result<Preconditioner> {
        preconditioner::build(self.problem, &self.integrator, self.information, iterate)
    }

    fn refine(
        &mut self,
        solution: &mut Solution,
        preconditioner: &Preconditioner,
    ) -> Result<Refinement> {
        match self.problem.rule {
            Rule::Sobol => self.refine_random_nodes(solution, preconditioner),
            Rule::Hermite | Rule::Exact => self.refine_orders(solution),
        }
    }
}
