//! The axes that a fit with independent latents starts from.

use std::f64::consts::FRAC_PI_2;

use faer::{Mat, MatRef};

use crate::core::Result;
use crate::numerics::linalg::{self, Eigen};

/// Each pair of axes is tried at this many angles of a quarter turn.
const ANGLES: u32 = 360;
const MOST_SWEEPS: usize = 30;

/// The k × k rotation after which the P × k `scores` of rows with these `shares` are furthest from Gaussian.
///
/// The measure is skewness²/12 + kurtosis²/48, which approximates the negentropy. FastICA's contrasts
/// are even, and a few binary columns leave little of a latent's shape but its skewness.
pub(crate) fn least_gaussian_axes(scores: MatRef<'_, f64>, shares: &[f64]) -> Result<Mat<f64>> {
    let (count, k) = scores.shape();
    let mean = |a: usize| scores.col(a).iter().zip(shares).map(|(u, share)| u * share).sum::<f64>();
    let means: Vec<f64> = (0..k).map(mean).collect();
    let centred = Mat::from_fn(count, k, |p, a| scores[(p, a)] - means[a]);
    let weighted = Mat::from_fn(count, k, |p, a| shares[p] * centred[(p, a)]);
    let Eigen { values, vectors } =
        linalg::symmetric_eigen(linalg::product(weighted.transpose(), centred.as_ref()).as_ref())?;
    let scales: Vec<f64> =
        values.iter().map(|value| value.max(1e-6 * values[0]).powf(-0.5)).collect();
    let whitening = linalg::product(
        linalg::scale_columns(vectors.as_ref(), &scales).as_ref(),
        vectors.transpose(),
    );

    let (mut white, mut rotation) =
        (linalg::product(centred.as_ref(), whitening.as_ref()), Mat::identity(k, k));
    for _ in 0..MOST_SWEEPS {
        let mut has_turned = false;
        for (a, b) in (0..k).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let angle = best_angle([a, b].map(|c| white.col_as_slice(c)), shares);
            has_turned |= angle != 0.0;
            let (sin, cos) = angle.sin_cos();
            for matrix in [&mut white, &mut rotation] {
                for mut row in matrix.row_iter_mut() {
                    (row[a], row[b]) = (cos * row[a] + sin * row[b], cos * row[b] - sin * row[a]);
                }
            }
        }
        if !has_turned {
            break;
        }
    }
    Ok(rotation)
}

fn best_angle([x, y]: [&[f64]; 2], shares: &[f64]) -> f64 {
    let moment = |order: i32, of_y: i32| -> f64 {
        x.iter()
            .zip(y)
            .zip(shares)
            .map(|((x, y), share)| share * x.powi(order - of_y) * y.powi(of_y))
            .sum()
    };
    let terms = |order: i32, binomials: &[f64]| -> Vec<f64> {
        binomials.iter().zip(0..).map(|(binomial, of_y)| binomial * moment(order, of_y)).collect()
    };
    let (third, fourth) = (terms(3, &[1.0, 3.0, 3.0, 1.0]), terms(4, &[1.0, 4.0, 6.0, 4.0, 1.0]));
    let along = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let moment = |terms: &[f64]| {
            terms.iter().zip(0..).fold(0.0, |sum, (term, power)| sum * cos + term * sin.powi(power))
        };
        moment(&third).powi(2) / 12.0 + (moment(&fourth) - 3.0).powi(2) / 48.0
    };
    let angles = (0..ANGLES).map(|step| FRAC_PI_2 * (f64::from(step) / f64::from(ANGLES) - 0.5));
    let contrasts = angles.map(|angle| (along(angle) + along(angle + FRAC_PI_2), angle));
    contrasts.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |best| best.1)
}
