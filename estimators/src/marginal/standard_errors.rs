//! Standard errors of the intercepts and slopes under a normal latent, from the observed information.

use faer::Mat;

use super::likelihood::{Likelihood, pair_moves};
use crate::numerics::linalg::{self, Cholesky};

/// The information is a dense matrix, and each of its rows costs a pass over the data.
pub(super) const MOST_COEFFICIENTS: usize = 4000;

/// The step of the differences of the gradient. Natural parameters have no units.
const STEP: f64 = 1e-6;

/// One for each parameter of `point`, whose slopes are on principal axes. `None` if it is no proper maximum.
pub(super) fn at(likelihood: Likelihood<'_>, point: &[f64]) -> Option<Vec<f64>> {
    let (count, width) = (point.len(), likelihood.width());
    let gradient = |shifted: Option<usize>| {
        let (mut moved, mut gradient) = (point.to_vec(), vec![0.0; count]);
        shifted.into_iter().for_each(|r| moved[r] += STEP);
        likelihood.cost(&moved, &mut gradient);
        gradient
    };
    let (here, moved) = (gradient(None), (0..count).map(|r| gradient(Some(r))).collect::<Vec<_>>());
    let information = Mat::from_fn(count, count, |r, s| {
        (moved[r][s] - here[s] + moved[s][r] - here[r]) / (2.0 * STEP)
    });

    // Rotations leave the likelihood alone. The convention rules them out by one constraint for each
    // pair of axes, that their slopes be orthogonal, and the estimate varies only across their gradients.
    let pairs = pair_moves(point, width, 1.0);
    let constraints = Mat::from_fn(count, pairs.len(), |r, pair| pairs[pair][r]);
    let mut along = Mat::zeros(count, count);
    if !pairs.is_empty() {
        let normals = linalg::orthonormalise(constraints.as_ref());
        linalg::multiply(along.as_mut(), normals.as_ref(), normals.transpose());
    }
    let across = Mat::<f64>::identity(count, count) - &along;
    let projected = linalg::product(across.as_ref(), information.as_ref());
    let mut covariance = across.clone();
    Cholesky::new(linalg::product(projected.as_ref(), across.as_ref()) + along)?
        .solve(covariance.as_mut());
    Some(
        (0..count).map(|r| (covariance[(r, r)] / likelihood.patterns.rows as f64).sqrt()).collect(),
    )
}
