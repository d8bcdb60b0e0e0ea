//! Standard errors of the intercepts and slopes under a normal latent, from the observed information.

use faer::Mat;

use super::likelihood::{Likelihood, pair_moves};
use crate::interface::{Result, Turn};
use crate::numerics::linalg::{self, Cholesky};

/// The information is a dense matrix, and each of its rows costs a pass over the data.
pub(super) const MOST_COEFFICIENTS: usize = 4000;

/// The step of the differences of the gradient. Natural parameters have no units.
const STEP: f64 = 1e-6;

/// A row's mean information at `point`, by differences of the gradient on a grid.
pub(super) fn on_grid(likelihood: Likelihood<'_>, point: &[f64]) -> Result<Mat<f64>> {
    let count = point.len();
    let gradient = |shifted: Option<usize>| {
        likelihood.context.checkpoint(0, 0)?;
        let (mut moved, mut gradient) = (point.to_vec(), vec![0.0; count]);
        shifted.into_iter().for_each(|r| moved[r] += STEP);
        likelihood.cost(&moved, &mut gradient);
        Ok(gradient)
    };
    let (here, moved) =
        (gradient(None)?, (0..count).map(|r| gradient(Some(r))).collect::<Result<Vec<_>>>()?);
    Ok(Mat::from_fn(count, count, |r, s| {
        (moved[r][s] - here[s] + moved[s][r] - here[r]) / (2.0 * STEP)
    }))
}

/// d × (k + 1): the errors of the slopes, on principal axes or after `turn`, and last of the intercepts.
///
/// `None` if the `information` at `point` shows no proper maximum.
pub(super) fn of(
    information: Mat<f64>,
    point: &[f64],
    k: usize,
    turn: Option<&dyn Turn>,
) -> Result<Option<Mat<f64>>> {
    let (count, width) = (point.len(), k + 1);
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
    let gauged =
        linalg::product(projected.as_ref(), across.as_ref()) + along * information.norm_max();
    let Some(factor) = Cholesky::new(gauged) else { return Ok(None) };
    // The covariance is RᵀR, so each row of R is an independent error of all the parameters.
    let mut root = across;
    factor.forward(root.as_mut());
    let mut variances = Mat::<f64>::zeros(count / width, width);
    for error in root.row_iter() {
        let slopes = Mat::from_fn(count / width, k, |j, a| error[j * width + 1 + a]);
        let slopes =
            turn.iter().try_fold(slopes, |slopes, turn| turn.differential(slopes.as_ref()))?;
        variances += Mat::from_fn(count / width, width, |j, c| {
            if c < k { slopes[(j, c)] } else { error[j * width] }.powi(2)
        });
    }
    Ok(Some(Mat::from_fn(count / width, width, |j, c| variances[(j, c)].sqrt())))
}
