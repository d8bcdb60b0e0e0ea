//! Ψ along the lines of a plane, and where it is greatest.

use faer::Mat;

use super::criterion::{Psi, PsiValue};
use crate::core::{Error, Result};

/// Ψ over the lines of a plane, by their angle in degrees. See [`Psi::curve`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PsiCurve {
    /// Evenly spaced angles from 0 to 180, with their values.
    pub points: Vec<(f64, PsiValue)>,
    /// The angles in [0, 180) at which Ψ is greatest, or approaches its supremum. Empty if it is constant.
    pub maxima: Vec<f64>,
    /// The greatest value.
    pub maximum: f64,
}

/// Values that differ by less than this share are equal but for rounding and the rows' tolerance.
const FLAT: f64 = 1e-9;

/// Maxima this close, as a share of the curve's range, tie.
const TIE: f64 = 1e-4;

/// Each narrows the bracket by the golden ratio: from a degree to a millionth of one.
const REFINEMENTS: usize = 30;

/// Only the highest peaks of the grid are refined, since a Monte Carlo curve may have many.
const MOST_PEAKS: usize = 8;

impl Psi {
    /// Ψ at the lines cos θ · `first` + sin θ · `second`, for θ in `steps` equal steps over 180 degrees.
    ///
    /// With orthonormal `first` and `second`, θ is the angle from `first`. The maxima are refined between the steps.
    pub fn curve(&self, first: &[f64], second: &[f64], steps: usize) -> Result<PsiCurve> {
        if !(4..=100_000).contains(&steps) {
            return Err(Error::setting(
                "steps",
                format!("must be from 4 to 100000, and is {steps}"),
            ));
        }
        if first.len() != second.len() {
            return Err(Error::data("the two directions of the plane differ in length"));
        }
        let at = |angle: f64| {
            let (sine, cosine) = angle.to_radians().sin_cos();
            self.at(
                Mat::from_fn(first.len(), 1, |j, _| cosine * first[j] + sine * second[j]).as_ref()
            )
        };
        let angles = (0..=steps).map(|step| 180.0 * step as f64 / steps as f64);
        let points = angles.map(|angle| Ok((angle, at(angle)?))).collect::<Result<Vec<_>>>()?;
        let value = |step: usize| points[step % steps].1.value;
        let lowest = (0..steps).map(value).fold(f64::INFINITY, f64::min);
        let highest = (0..steps).map(value).fold(lowest, f64::max);
        if highest - lowest <= FLAT * (1.0 + highest.abs()) {
            return Ok(PsiCurve { points, maxima: Vec::new(), maximum: highest });
        }

        let is_peak = |&step: &usize| value(step) >= value(step + 1).max(value(step + steps - 1));
        let mut peaks: Vec<usize> = (0..steps).filter(is_peak).collect();
        peaks.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
        let refine = |&step: &usize| {
            let on_grid = (points[step].0, value(step));
            let refined =
                golden_section(on_grid.0, 180.0 / steps as f64, |angle| Ok(at(angle)?.value))?;
            Ok(if refined.1 > on_grid.1 { refined } else { on_grid })
        };
        let peaks = peaks.iter().take(MOST_PEAKS).map(refine).collect::<Result<Vec<_>>>()?;
        let maximum = peaks.iter().map(|peak| peak.1).fold(highest, f64::max);
        let tied = peaks.iter().filter(|peak| maximum - peak.1 <= TIE * (maximum - lowest));
        let mut maxima: Vec<f64> =
            tied.map(|peak| ((peak.0 * 1e4).round() / 1e4).rem_euclid(180.0) + 0.0).collect();
        maxima.sort_by(f64::total_cmp);
        maxima.dedup_by(|a, b| *a - *b < 1e-2);
        Ok(PsiCurve { points, maxima, maximum })
    }
}

/// The highest point of `height` within `radius` of `centre`, if it has one peak there.
fn golden_section(
    centre: f64,
    radius: f64,
    height: impl Fn(f64) -> Result<f64>,
) -> Result<(f64, f64)> {
    let share = 0.5 * (3.0 - 5.0_f64.sqrt());
    // The bracket runs from `near`, the end closer to the best point, to `far`, in either direction.
    let (mut near, mut far) = (centre - radius, centre + radius);
    let start = near + share * (far - near);
    let mut best = (start, height(start)?);
    for _ in 0..REFINEMENTS {
        let angle = best.0 + share * (far - best.0);
        let probe = (angle, height(angle)?);
        if probe.1 > best.1 {
            (near, best) = (best.0, probe);
        } else {
            (near, far) = (angle, near);
        }
    }
    Ok(best)
}
