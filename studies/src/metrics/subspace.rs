//! Distances to the true subspace. Between two dimensions, they measure how far the smaller lies outside the larger.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Result, principal_angles, subspace_error};

use super::metric::{BuiltIn, Goal, MetricKind, Scored};

pub(super) static SUBSPACE_ERROR: BuiltIn = BuiltIn {
    name: "subspace_error",
    kind: MetricKind::SubspaceError,
    label: "subspace error",
    goal: Some(Goal::Zero),
    score: |scored| Some(largest_sine(scored.sample.basis()?, scored.fit.basis()?)),
    ..BuiltIn::SHARE
};

pub(super) static MEAN_SQUARED_SINE: BuiltIn = BuiltIn {
    name: "mean_squared_sine",
    label: "mean squared sine",
    goal: Some(Goal::Zero),
    score: |scored| Some(squared_sines(scored)?.map(|(sum, count, _)| sum / count)),
    ..BuiltIn::SHARE
};

/// ‖P̂ − P‖, the Frobenius norm of the difference of the projectors. Each dimension that only one has adds 1 to its square.
pub(super) static FROBENIUS_ERROR: BuiltIn = BuiltIn {
    name: "frobenius_error",
    label: "Frobenius error",
    goal: Some(Goal::Zero),
    range: (0.0, f64::MAX),
    score: |scored| {
        Some(squared_sines(scored)?.map(|(sum, _, unshared)| (2.0 * sum + unshared).sqrt()))
    },
    ..BuiltIn::SHARE
};

fn largest_sine(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    if truth.ncols() == estimate.ncols() {
        return subspace_error(truth, estimate);
    }
    Ok(principal_angles(truth, estimate)?.last().map_or(0.0, |angle| angle.sin()))
}

/// The sum of the squared sines of the principal angles, their number, and the difference in dimension.
fn squared_sines(scored: &Scored<'_>) -> Option<Result<(f64, f64, f64)>> {
    let (truth, estimate) = (scored.sample.basis()?, scored.fit.basis()?);
    let unshared = truth.ncols().abs_diff(estimate.ncols()) as f64;
    Some(principal_angles(truth, estimate).map(|angles| {
        (angles.iter().map(|angle| angle.sin().powi(2)).sum(), angles.len() as f64, unshared)
    }))
}
