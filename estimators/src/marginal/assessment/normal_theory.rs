//! Gaussian columns under a normal latent, against a normal law with any mean and covariance.

use std::f64::consts::TAU;

use faer::{Col, Mat};

use super::chi_square::Test;
use crate::core::{Context, Result};
use crate::marginal::coefficients::free_coefficients;
use crate::marginal::patterns::{Patterns, gram};
use crate::numerics::linalg::{self, Cholesky};

/// EM has found that law when a step gains less than this in the log-likelihood of all rows.
const LEAST_GAIN: f64 = 1e-7;
const MOST_STEPS: usize = 2000;

/// The test of a fit of rank `k` with this `log_likelihood` in working units. `None` if the rows do not determine that law.
pub(crate) fn likelihood_ratio(
    patterns: &Patterns,
    k: usize,
    log_likelihood: f64,
    context: &Context,
) -> Result<Option<Test>> {
    let (d, fewer) = (patterns.columns(), patterns.with_same_moments()?);
    let (patterns, mut last) = (fewer.as_ref().unwrap_or(patterns), f64::NEG_INFINITY);
    let together = gram((patterns.len(), d), &|p, j| f64::from(patterns.is_observed(j, p)));
    let covariances = (0..d)
        .flat_map(|j| together.col_as_slice(j)[j..].iter())
        .filter(|&&rows| rows > 0.0)
        .count();
    let mut law = (Col::zeros(d), Mat::identity(d, d));
    for step in 0..MOST_STEPS {
        context.checkpoint(step, MOST_STEPS)?;
        let Some(reached) = improve(patterns, &mut law) else { break };
        if reached - last < LEAST_GAIN {
            let freedom = covariances.saturating_sub(free_coefficients(d, k));
            return Ok(Some(Test {
                name: "chi_square",
                statistic: 2.0 * (reached - log_likelihood),
                freedom,
            }));
        }
        last = reached;
    }
    Ok(None)
}

/// The inverse of a definite `matrix`, and the log of its determinant.
fn inverted(matrix: Mat<f64>) -> Option<(Mat<f64>, f64)> {
    let (mut inverse, factor) =
        (Mat::identity(matrix.nrows(), matrix.nrows()), Cholesky::new(matrix)?);
    factor.solve(inverse.as_mut());
    factor
        .pivots()
        .all(|pivot| pivot > 1e-12)
        .then(|| (inverse, factor.pivots().map(f64::ln).sum()))
}

/// One step of EM on the mean and covariance. Returns the log-likelihood before it.
fn improve(patterns: &Patterns, (mean, covariance): &mut (Col<f64>, Mat<f64>)) -> Option<f64> {
    let (d, (precision, log_determinant)) = (patterns.columns(), inverted(covariance.clone())?);
    let mut filled = Mat::from_fn(d, patterns.len(), |j, p| {
        if patterns.is_observed(j, p) { patterns.values[(j, p)] - mean[j] } else { 0.0 }
    });
    let (mut unseen, mut deviance) = (Mat::<f64>::zeros(d, d), log_determinant);
    for (p, share) in patterns.shares.iter().enumerate() {
        let gaps: Vec<usize> = (0..d).filter(|&j| !patterns.is_observed(j, p)).collect();
        deviance += share * (d - gaps.len()) as f64 * TAU.ln();
        if gaps.is_empty() {
            continue;
        }
        let (given, log_precision) =
            inverted(Mat::from_fn(gaps.len(), gaps.len(), |a, b| precision[(gaps[a], gaps[b])]))?;
        let pulls: Vec<f64> =
            gaps.iter().map(|&j| linalg::inner(precision.col(j), filled.col(p))).collect();
        for (a, b) in (0..gaps.len()).flat_map(|a| (0..gaps.len()).map(move |b| (a, b))) {
            filled[(gaps[a], p)] -= given[(a, b)] * pulls[b];
            unseen[(gaps[a], gaps[b])] += share * given[(a, b)];
        }
        deviance += share * log_precision;
    }
    let squares = gram((patterns.len(), d), &|p, j| filled[(j, p)] * patterns.shares[p].sqrt());
    deviance += (0..d).map(|j| linalg::inner(precision.col(j), squares.col(j))).sum::<f64>();
    let shift = Col::from_fn(d, |j| patterns.mean(|p| filled[(j, p)]));
    *covariance = Mat::from_fn(d, d, |i, j| squares[(i, j)] + unseen[(i, j)] - shift[i] * shift[j]);
    *mean += shift;
    Some(-0.5 * patterns.rows as f64 * deviance)
}
