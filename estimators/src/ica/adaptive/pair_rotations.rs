//! The escape from spurious solutions: rotating a pair of sources to the angle of greatest
//! negentropy.
//!
//! Cumulants and logcosh are blind to some shapes, such as three symmetric modes, and the
//! likelihood is only maximised locally. A histogram detects any shape, so unseparated pairs are
//! tried at a range of angles.

use std::f64::consts::FRAC_PI_2;

use faer::{Mat, MatRef};

use super::histogram::Histogram;
use crate::core::{Context, Result};
use crate::ica::unmixing::{nearest_orthogonal, rotate_columns};
use crate::ica::whitening::Whitened;
use crate::numerics::linalg;

/// The pairs are tried on at most this many evenly spaced rows.
const MAX_ROWS: usize = 4096;

/// The right angle is divided into this many steps. Maximising the likelihood then refines the
/// angle.
const ANGLES: usize = 8;

/// The most passes through the pairs.
const MAX_SWEEPS: usize = 4;

/// A pair's log-likelihood under histograms of n rows varies by about 2 n^¼ from one angle to
/// another by chance. A rotation must gain this many times n^¼.
const MIN_GAIN: f64 = 7.0;

/// Orthogonalises `directions`, and rotates each of the `pairs` to its best angle. Returns `None`
/// if no rotation gains significantly.
pub(super) fn maximise_negentropy(
    whitened: &Whitened,
    directions: MatRef<'_, f64>,
    pairs: &[(usize, usize)],
    context: &Context,
) -> Result<Option<Mat<f64>>> {
    let mut directions = nearest_orthogonal(directions)?;
    let mut sources =
        linalg::product(whitened.spaced_rows(MAX_ROWS, 0).transpose(), directions.as_ref());
    let min_gain = MIN_GAIN * (sources.nrows() as f64).powf(-0.75);
    let mut has_rotated = false;
    for sweep in 0..MAX_SWEEPS {
        let mut has_converged = true;
        for &(a, b) in pairs {
            context.checkpoint(sweep, MAX_SWEEPS)?;
            if let Some(angle) =
                best_angle(sources.col_as_slice(a), sources.col_as_slice(b), min_gain)
            {
                rotate_columns(&mut sources, a, b, angle);
                rotate_columns(&mut directions, a, b, angle);
                has_converged = false;
                has_rotated = true;
            }
        }
        if has_converged {
            break;
        }
    }
    Ok(has_rotated.then_some(directions))
}

/// The rotation of two sources that maximises the sum of their negentropies, if it gains more than
/// `min_gain`.
fn best_angle(first: &[f64], second: &[f64], min_gain: f64) -> Option<f64> {
    let source_negentropy = |angle: f64| {
        let (sine, cosine) = angle.sin_cos();
        let source: Vec<f64> =
            first.iter().zip(second).map(|(x, y)| cosine * x + sine * y).collect();
        Histogram::new(&source).negentropy()
    };
    let negentropy = |angle: f64| source_negentropy(angle) + source_negentropy(angle + FRAC_PI_2);
    let threshold = negentropy(0.0) + min_gain;
    let angles = (1..ANGLES).map(|step| FRAC_PI_2 * step as f64 / ANGLES as f64);
    let better =
        angles.map(|angle| (angle, negentropy(angle))).filter(|(_, found)| *found > threshold);
    better.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(angle, _)| angle)
}
