//! Distances to the true subspace. If the dimensions differ, they measure how far the smaller subspace
//! lies outside the larger.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Result, linalg, principal_angles, subspace_error};

use super::metric::{BuiltIn, Goal, MetricKind, OfLoadings, Target};

/// The sine of the largest principal angle.
pub(super) static SUBSPACE_ERROR: BuiltIn = BuiltIn {
    name: "subspace_error",
    kind: MetricKind::SubspaceError,
    label: "subspace error",
    goal: Some(Goal::Zero),
    score: |scored| Some(largest_sine(scored.sample.basis()?, scored.fit.basis()?)),
    of_loadings: Some(OfLoadings { target: Target::Subspace, value: largest_sine }),
    ..BuiltIn::DEFAULTS
};

/// The mean of the squared sines of the principal angles.
pub(super) static MEAN_SQUARED_SINE: BuiltIn = BuiltIn {
    name: "mean_squared_sine",
    label: "mean squared sine",
    goal: Some(Goal::Zero),
    score: |scored| Some(mean_squared_sine(scored.sample.basis()?, scored.fit.basis()?)),
    of_loadings: Some(OfLoadings { target: Target::Subspace, value: mean_squared_sine }),
    is_squared: true,
    ..BuiltIn::DEFAULTS
};

/// ‖P̂ − P‖, the Frobenius norm of the difference of the projectors.
pub(super) static FROBENIUS_ERROR: BuiltIn = BuiltIn {
    name: "frobenius_error",
    label: "Frobenius error",
    goal: Some(Goal::Zero),
    range: (0.0, f64::MAX),
    score: |scored| Some(projector_distance(scored.sample.basis()?, scored.fit.basis()?)),
    of_loadings: Some(OfLoadings { target: Target::Subspace, value: projector_distance }),
    ..BuiltIn::DEFAULTS
};

/// The largest row norm of V̂R − V, for orthonormal bases and the Procrustes rotation R. It is the
/// ℓ₂,∞ error, which shows a single badly estimated variable.
pub(super) static ROW_ERROR: BuiltIn = BuiltIn {
    name: "row_error",
    label: "largest row error",
    goal: Some(Goal::Zero),
    range: (0.0, 2.0),
    score: |scored| Some(largest_row_error(scored.sample.basis()?, scored.fit.basis()?)),
    of_loadings: Some(OfLoadings { target: Target::Subspace, value: largest_row_error }),
    ..BuiltIn::DEFAULTS
};

/// With V̂ᵀV = USWᵀ, the matrix R = UWᵀ brings V̂R nearest to V. If the dimensions differ, the larger
/// basis is the one that is rotated.
fn largest_row_error(truth: MatRef<'_, f64>, estimate: MatRef<'_, f64>) -> Result<f64> {
    let mut bases = [
        linalg::orthonormal_basis(truth, "the true basis")?,
        linalg::orthonormal_basis(estimate, "the estimate")?,
    ];
    bases.sort_by_key(|basis| basis.ncols());
    let [smaller, larger] = bases;
    let svd = linalg::thin_svd(linalg::product(larger.transpose(), smaller.as_ref()).as_ref())?;
    let rotation = linalg::product(svd.left.as_ref(), svd.right.transpose());
    let errors = linalg::product(larger.as_ref(), rotation.as_ref()) - smaller;
    Ok(errors.row_iter().map(|row| row.norm_l2()).fold(0.0, f64::max))
}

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

#[cfg(test)]
mod tests {
    use latentkit_estimators::faer::mat;

    use super::*;

    #[test]
    fn the_row_error_ignores_the_basis_and_finds_the_worst_row() {
        let truth = mat![[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]];
        // These columns span (1, 0, 0) and (0, 0.8, 0.6).
        let estimate = mat![[2.0, -1.0], [0.8, 2.4], [0.6, 1.8]];
        let error = largest_row_error(truth.as_ref(), estimate.as_ref()).unwrap();
        assert!((error - 0.6).abs() < 1e-14);
        assert!(largest_row_error(truth.as_ref(), truth.subcols(1, 1)).unwrap() < 1e-14);
    }
}
