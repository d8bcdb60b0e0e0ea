//! The axes that a fit with independent latents starts from, by Jacobi rotations as in Comon's ICA.
//!
//! The contrast is skewness²/12 + kurtosis²/48, which approximates the negentropy. FastICA's contrasts
//! are even, and a few binary columns leave little of a latent's shape but its skewness.

use std::f64::consts::FRAC_PI_2;

use faer::{Mat, MatRef};

use crate::core::Result;
use crate::numerics::linalg::{self, Eigen};

/// Each pair of axes is tried at this many angles within 90 degrees.
const ANGLES: u32 = 360;
const MAX_SWEEPS: usize = 30;

/// Whitening takes no variance as less than this fraction of the largest.
const MIN_RELATIVE_VARIANCE: f64 = 1e-6;

/// The k × k rotation after which the P × k `scores`, with these `weights`, are furthest from Gaussian.
pub(crate) fn least_gaussian_axes(scores: MatRef<'_, f64>, weights: &[f64]) -> Result<Mat<f64>> {
    let k = scores.ncols();
    let mut whitened = whiten(scores, weights)?;
    let mut rotation = Mat::identity(k, k);
    for _ in 0..MAX_SWEEPS {
        let mut has_rotated = false;
        for (a, b) in (0..k).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let angle = best_angle(whitened.col_as_slice(a), whitened.col_as_slice(b), weights);
            has_rotated |= angle != 0.0;
            let (sin, cos) = angle.sin_cos();
            for matrix in [&mut whitened, &mut rotation] {
                for mut row in matrix.row_iter_mut() {
                    (row[a], row[b]) = (cos * row[a] + sin * row[b], cos * row[b] - sin * row[a]);
                }
            }
        }
        if !has_rotated {
            break;
        }
    }
    Ok(rotation)
}

/// Centres the `scores`, and multiplies them by the inverse symmetric root of their covariance.
fn whiten(scores: MatRef<'_, f64>, weights: &[f64]) -> Result<Mat<f64>> {
    let (count, k) = scores.shape();
    let mean =
        |a: usize| scores.col(a).iter().zip(weights).map(|(u, weight)| u * weight).sum::<f64>();
    let means: Vec<f64> = (0..k).map(mean).collect();
    let centred = Mat::from_fn(count, k, |p, a| scores[(p, a)] - means[a]);
    let weighted = Mat::from_fn(count, k, |p, a| weights[p] * centred[(p, a)]);
    let covariance = linalg::product(weighted.transpose(), centred.as_ref());
    let Eigen { values, vectors } = linalg::symmetric_eigen(covariance.as_ref())?;
    let scales: Vec<f64> = values
        .iter()
        .map(|value| value.max(MIN_RELATIVE_VARIANCE * values[0]).powf(-0.5))
        .collect();
    let whitening = linalg::product(
        linalg::scale_columns(vectors.as_ref(), &scales).as_ref(),
        vectors.transpose(),
    );
    Ok(linalg::product(centred.as_ref(), whitening.as_ref()))
}

/// The angle by which to rotate the whitened axes `x` and `y`, so that the sum of their contrasts is
/// largest. It is the best of [`ANGLES`] evenly spaced ones from −45° to 45°, with moments under the rows'
/// `weights`.
fn best_angle(x: &[f64], y: &[f64], weights: &[f64]) -> f64 {
    let mixed_moment = |x_power: i32, y_power: i32| -> f64 {
        let terms = x.iter().zip(y).zip(weights);
        terms.map(|((x, y), weight)| weight * x.powi(x_power) * y.powi(y_power)).sum()
    };
    // The moment of x cos θ + y sin θ is a binomial sum of the mixed moments.
    let expansion = |order: i32, binomials: &[f64]| -> Vec<f64> {
        binomials
            .iter()
            .zip(0..)
            .map(|(binomial, power)| binomial * mixed_moment(order - power, power))
            .collect()
    };
    let third = expansion(3, &[1.0, 3.0, 3.0, 1.0]);
    let fourth = expansion(4, &[1.0, 4.0, 6.0, 4.0, 1.0]);
    let contrast = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let moment = |terms: &[f64]| {
            terms.iter().zip(0..).fold(0.0, |sum, (term, power)| sum * cos + term * sin.powi(power))
        };
        moment(&third).powi(2) / 12.0 + (moment(&fourth) - 3.0).powi(2) / 48.0
    };
    let angles = (0..ANGLES).map(|step| FRAC_PI_2 * (f64::from(step) / f64::from(ANGLES) - 0.5));
    let contrasts = angles.map(|angle| (contrast(angle) + contrast(angle + FRAC_PI_2), angle));
    contrasts.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, angle)| angle)
}
