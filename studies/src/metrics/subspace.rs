//! Distances to the true subspace. If the dimensions differ, they measure how far the smaller subspace
//! lies outside the larger.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Result, principal_angles, subspace_error};

use super::metric::{BuiltIn, Goal, MetricKind};

/// The sine of the largest principal angle.
pub(super) static SUBSPACE_ERROR: BuiltIn = BuiltIn {
    name: "subspace_error",
    kind: MetricKind::SubspaceError,
    label: "subspace error",
    goal: Some(Goal::Zero),
    score: |scored| Some(largest_sine(scored.sample.basis()?, scored.fit.basis()?)),
    ..BuiltIn::DEFAULTS
};

/// The mean of the squared sines of the principal angles.
pub(super) static MEAN_SQUARED_SINE: BuiltIn = BuiltIn {
    name: "mean_squared_sine",
    label: "mean squared sine",
    goal: Some(Goal::Zero),
    score: |scored| Some(mean_squared_sine(scored.sample.basis()?, scored.fit.basis()?)),
    ..BuiltIn::DEFAULTS
};

/// ‖P̂ − P‖, the Frobenius norm of the difference of the projectors.
pub(super) static FROBENIUS_ERROR: BuiltIn = BuiltIn {
    name: "frobenius_error",
    label: "Frobenius error",
    goal: Some(Goal::Zero),
    range: (0.0, f64::MAX),
    score: |scored| Some(projector_distance(scored.sample.basis()?, scored.fit.basis()?)),
    ..BuiltIn::DEFAULTS
};

/// The sine of the largest principal angle between the column spans.
fn largest_sine(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    if truth.ncols() == estimate.ncols() {
        return subspace_error(truth, estimate);
    }
    Ok(principal_angles(truth, estimate)?.last().map_or(0.0, |angle| angle.sin()))
}

fn mean_squared_sine(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    let angles = principal_angles(truth, estimate)?;
    Ok(sum_of_squared_sines(&angles) / angles.len() as f64)
}

/// The Frobenius distance between the orthogonal projectors on the column spans.
///
/// It is √(2 Σ sin²θ + m), for the principal angles θ and the difference m of the dimensions.
fn projector_distance(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    let extra_dimensions = truth.ncols().abs_diff(estimate.ncols()) as f64;
    Ok((2.0 * sum_of_squared_sines(&principal_angles(truth, estimate)?) + extra_dimensions).sqrt())
}

fn sum_of_squared_sines(angles: &[f64]) -> f64 {
    angles.iter().map(|angle| angle.sin().powi(2)).sum()
}
