//! The Monte Carlo error that randomised Sobol quadrature leaves in the estimates.
//!
//! Each row's nodes come in two independent halves. A *half-difference* is half the difference between the
//! estimates from the two, and is distributed like the error of the estimate from both.

use super::integrand::Integrand;
use super::integrator::Integrator;
use super::posterior::Estimate;
use crate::marginal::preconditioner::Preconditioner;
use crate::marginal::problem::Problem;
use crate::numerics::linalg;

/// The number of Rademacher replicates that estimate the gradient's Monte Carlo error.
const REPLICATES: usize = 8;

/// The bias that the jackknife leaves is taken to be this fraction of what it removed.
const REMAINING_BIAS: f64 = 0.1;

/// The number of Gaussian vectors that estimate the diagonal of the inverse preconditioner.
const PROBES: usize = 64;

/// The Monte Carlo errors of the objective and its gradient.
pub(super) struct NodeErrors {
    /// The mean absolute error of a row's log-likelihood.
    pub per_row: f64,
    /// The standard deviation of the mean log-likelihood.
    pub mean_log_likelihood: f64,
    /// The bias that the jackknife removed from the gradient.
    gradient_bias: Vec<f64>,
    /// Vectors that are distributed like the gradient's error: the rows' half-differences, summed with random signs.
    gradient_replicates: Vec<Vec<f64>>,
}

impl NodeErrors {
    /// Measures the errors in one pass over the rows.
    pub(super) fn measure(integrator: &Integrator<'_>, integrand: &Integrand<'_>) -> Self {
        let patterns = integrand.patterns;
        let count = integrand.parameter_count();
        let means = integrator.mean(patterns, 2 + (1 + REPLICATES) * count, |row, p, output| {
            integrator.integrate(row, integrand, p);
            output[0] = row.half_difference.abs();
            output[1] = patterns.proportions[p] * row.half_difference.powi(2);
            let difference = row.gradient(integrand, Estimate::HalfDifference);
            // The bits of the pattern's hash are the signs of the replicates.
            let signs = (0..REPLICATES)
                .map(|bit| if patterns.hashes[p] >> bit & 1 == 0 { 1.0 } else { -1.0 });
            let factors = [row.half_difference.tanh()].into_iter().chain(signs);
            for (vector, factor) in output[2..].chunks_mut(count).zip(factors) {
                vector
                    .iter_mut()
                    .zip(&difference)
                    .for_each(|(entry, difference)| *entry = factor * difference);
            }
        });
        let (bias, replicates) = means[2..].split_at(count);
        Self {
            per_row: means[0],
            mean_log_likelihood: means[1].sqrt(),
            gradient_bias: bias.to_vec(),
            gradient_replicates: replicates.chunks(count).map(<[f64]>::to_vec).collect(),
        }
    }

    /// The root mean square Monte Carlo error of the slopes, in units of their standard errors.
    ///
    /// An error e in the gradient moves the estimates by P⁻¹e, where the `preconditioner` P stands in for a
    /// row's information. Each slope's mean squared move over the replicates, plus the square of the
    /// remaining bias, is divided by its sampling variance, the diagonal entry of P⁻¹/n for n rows.
    pub(super) fn slope_error(
        &self,
        problem: &Problem<'_>,
        preconditioner: &Preconditioner,
    ) -> f64 {
        let count = self.gradient_bias.len();
        // The mean square of each parameter's move over these steps in preconditioned coordinates.
        let mean_squares = |steps: Vec<Vec<f64>>| {
            let weight = (steps.len() as f64).recip();
            let mut squares = vec![0.0; count];
            for mut step in steps {
                preconditioner.unwhiten_step(&mut step);
                squares
                    .iter_mut()
                    .zip(step)
                    .for_each(|(sum, entry)| *sum += weight * entry * entry);
            }
            squares
        };
        let newton_step = |gradient: &Vec<f64>| {
            let mut step = gradient.clone();
            preconditioner.whiten_gradient(&mut step);
            step
        };
        let probes = linalg::random_normal(count, PROBES, &mut problem.context.rng(0));
        let row_variances =
            mean_squares((0..PROBES).map(|probe| probes.col_as_slice(probe).to_vec()).collect());
        let variances = mean_squares(self.gradient_replicates.iter().map(newton_step).collect());
        let squared_biases = mean_squares(vec![newton_step(&self.gradient_bias)]);

        let layout = problem.layout;
        let slopes = (0..layout.columns).flat_map(|j| layout.slope_indices(j));
        let sum: f64 = slopes
            .map(|r| (variances[r] + REMAINING_BIAS.powi(2) * squared_biases[r]) / row_variances[r])
            .sum();
        (problem.rows() * sum / (layout.columns * layout.rank) as f64).sqrt()
    }
}
