//! The way out of false solutions: the rotation of a pair of sources that raises their negentropy most.
//!
//! Cumulants and logcosh are blind to some shapes, such as three symmetric modes, and the likelihood
//! only climbs locally. A histogram sees any shape, so doubtful pairs are tried at a range of angles.

use std::f64::consts::FRAC_PI_2;

use faer::{Mat, MatRef};

use super::histogram::Histogram;
use crate::core::{Context, Result};
use crate::ica::unmixing::{nearest_orthogonal, turn_columns};
use crate::ica::whitening::White;
use crate::numerics::linalg;

/// The pairs are tried on at most this many evenly spaced rows.
const ROWS: usize = 4096;

/// The quarter turn is divided into so many steps. The likelihood finds the rest of the way.
const ANGLES: usize = 8;

const MAX_SWEEPS: usize = 4;

/// A pair's log-likelihood under histograms of n rows varies by about 2 n^¼ from one angle to
/// another by chance. A rotation must gain this many times n^¼.
const LEAST_GAIN: f64 = 7.0;

/// Orthogonal directions near `directions` in which some of the `pairs` are turned, if any gains by it.
pub(super) fn improve(
    white: &White,
    directions: MatRef<'_, f64>,
    pairs: &[(usize, usize)],
    context: &Context,
) -> Result<Option<Mat<f64>>> {
    let mut directions = nearest_orthogonal(directions)?;
    let mut sources = linalg::product(white.spaced_rows(ROWS, 0).transpose(), directions.as_ref());
    let least_gain = LEAST_GAIN * (sources.nrows() as f64).powf(-0.75);
    let mut has_turned = false;
    for sweep in 0..MAX_SWEEPS {
        let mut is_settled = true;
        for &(a, b) in pairs {
            context.checkpoint(sweep, MAX_SWEEPS)?;
            if let Some(angle) =
                best_angle(sources.col_as_slice(a), sources.col_as_slice(b), least_gain)
            {
                turn_columns(&mut sources, a, b, angle);
                turn_columns(&mut directions, a, b, angle);
                is_settled = false;
                has_turned = true;
            }
        }
        if is_settled {
            break;
        }
    }
    Ok(has_turned.then_some(directions))
}

/// The angle at which two sources have the most negentropy, if that is `least_gain` more than now.
fn best_angle(first: &[f64], second: &[f64], least_gain: f64) -> Option<f64> {
    let along = |angle: f64| {
        let (sine, cosine) = angle.sin_cos();
        let source: Vec<f64> =
            first.iter().zip(second).map(|(x, y)| cosine * x + sine * y).collect();
        Histogram::new(&source).negentropy()
    };
    let negentropy = |angle: f64| along(angle) + along(angle + FRAC_PI_2);
    let level = negentropy(0.0) + least_gain;
    let angles = (1..ANGLES).map(|step| FRAC_PI_2 * step as f64 / ANGLES as f64);
    let better = angles.map(|angle| (angle, negentropy(angle))).filter(|(_, found)| *found > level);
    better.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(angle, _)| angle)
}
