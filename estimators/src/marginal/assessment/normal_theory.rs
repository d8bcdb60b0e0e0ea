//! The likelihood-ratio test of Gaussian columns under a normal latent, against the saturated model of any mean and covariance.

use std::f64::consts::TAU;

use faer::{Col, Mat};

use super::chi_square::ChiSquareTest;
use crate::core::{Context, Result};
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::{Patterns, gram};
use crate::numerics::linalg::{self, Cholesky};

/// EM has fitted the saturated model when a step gains less than this in the log-likelihood of all rows.
const MIN_GAIN: f64 = 1e-7;
const MAX_STEPS: usize = 2000;

/// A matrix in working units counts as singular if a Cholesky pivot is no larger than this.
const MIN_PIVOT: f64 = 1e-12;

/// The test of a fit that has this `log_likelihood` on the standardised values in `patterns`. The saturated
/// model is fitted by EM. `None` if its covariance becomes singular or EM does not converge.
pub(super) fn likelihood_ratio_test(
    patterns: &Patterns,
    layout: ParameterLayout,
    log_likelihood: f64,
    context: &Context,
) -> Result<Option<ChiSquareTest>> {
    let d = patterns.columns();
    let sigma_points = patterns.sigma_points()?;
    let patterns = sigma_points.as_ref().unwrap_or(patterns);
    let together = gram(patterns.len(), d, &|p, j| f64::from(patterns.is_observed(j, p)));
    let lower_triangle = (0..d).flat_map(|j| &together.col_as_slice(j)[j..]);
    let observed_covariances = lower_triangle.filter(|&&count| count > 0.0).count();
    let mut mean = Col::zeros(d);
    let mut covariance = Mat::identity(d, d);
    let mut previous = f64::NEG_INFINITY;
    for step in 0..MAX_STEPS {
        context.checkpoint(step, MAX_STEPS)?;
        let Some(saturated) = em_step(patterns, &mut mean, &mut covariance) else { break };
        if saturated - previous < MIN_GAIN {
            // The saturated model's d means cancel the fit's d noise variances.
            let degrees_of_freedom =
                observed_covariances.saturating_sub(layout.free_coefficient_count());
            return Ok(Some(ChiSquareTest {
                name: "chi_square",
                statistic: 2.0 * (saturated - log_likelihood),
                degrees_of_freedom,
            }));
        }
        previous = saturated;
    }
    Ok(None)
}

/// The inverse of a positive definite `matrix` and the log of its determinant, or `None` if it is singular.
fn inverse_and_log_determinant(matrix: Mat<f64>) -> Option<(Mat<f64>, f64)> {
    let mut inverse = Mat::identity(matrix.nrows(), matrix.nrows());
    let factor = Cholesky::new(matrix)?;
    factor.solve(inverse.as_mut());
    factor
        .pivots()
        .all(|pivot| pivot > MIN_PIVOT)
        .then(|| (inverse, factor.pivots().map(f64::ln).sum()))
}

/// One step of EM for the `mean` and `covariance` of Gaussian rows with missing cells. Returns the
/// log-likelihood before the step, or `None` if the covariance is singular.
fn em_step(patterns: &Patterns, mean: &mut Col<f64>, covariance: &mut Mat<f64>) -> Option<f64> {
    let d = patterns.columns();
    let (precision, log_determinant) = inverse_and_log_determinant(covariance.clone())?;
    let mut imputed = Mat::from_fn(d, patterns.len(), |j, p| {
        if patterns.is_observed(j, p) { patterns.values[(j, p)] - mean[j] } else { 0.0 }
    });
    let mut imputation_covariance = Mat::<f64>::zeros(d, d);
    let mut deviance = log_determinant;
    for (p, proportion) in patterns.proportions.iter().enumerate() {
        let missing: Vec<usize> = (0..d).filter(|&j| !patterns.is_observed(j, p)).collect();
        deviance += proportion * (d - missing.len()) as f64 * TAU.ln();
        if missing.is_empty() {
            continue;
        }
        // Given the observed cells, the missing ones have this block of the precision.
        let block =
            Mat::from_fn(missing.len(), missing.len(), |a, b| precision[(missing[a], missing[b])]);
        let (conditional_covariance, block_log_determinant) = inverse_and_log_determinant(block)?;
        let gradient: Vec<f64> =
            missing.iter().map(|&j| linalg::column_dot(precision.col(j), imputed.col(p))).collect();
        for (a, &i) in missing.iter().enumerate() {
            for (b, &j) in missing.iter().enumerate() {
                imputed[(i, p)] -= conditional_covariance[(a, b)] * gradient[b];
                imputation_covariance[(i, j)] += proportion * conditional_covariance[(a, b)];
            }
        }
        deviance += proportion * block_log_determinant;
    }
    let squares = patterns.mean_outer_product(d, |p, j| imputed[(j, p)]);
    deviance += (0..d).map(|j| linalg::column_dot(precision.col(j), squares.col(j))).sum::<f64>();
    let shift = Col::from_fn(d, |j| patterns.mean(|p| imputed[(j, p)]));
    *covariance = Mat::from_fn(d, d, |i, j| {
        squares[(i, j)] + imputation_covariance[(i, j)] - shift[i] * shift[j]
    });
    *mean += shift;
    Some(-0.5 * patterns.rows as f64 * deviance)
}
