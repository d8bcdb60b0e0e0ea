//! Ψ over the one-dimensional subspaces of a plane, and its maxima. Ψ is the expected log-likelihood of
//! a row, maximised over the row's scores in the subspace.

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

/// A curve with a smaller relative range is constant but for rounding and the rows' tolerance.
const CONSTANT_TOLERANCE: f64 = 1e-9;

/// Maxima tie if their values differ by less than this fraction of the curve's range.
const TIE_TOLERANCE: f64 = 1e-4;

/// This many steps narrow a bracket from a degree to a millionth of one.
const GOLDEN_SECTION_STEPS: usize = 30;

/// Only the highest peaks of the grid are refined, since a Monte Carlo curve may have many.
const MAX_PEAKS: usize = 8;

/// The maxima are rounded to this many steps per degree, and merged if they are closer than `SAME_ANGLE` degrees.
const ANGLE_RESOLUTION: f64 = 1e4;
const SAME_ANGLE: f64 = 1e-2;

/// An angle in degrees, with the value of Ψ there.
#[derive(Clone, Copy)]
struct Point {
    angle: f64,
    value: f64,
}

impl Psi {
    /// Evaluates Ψ at the lines cos θ · `first` + sin θ · `second`, for θ in `steps` equal steps over 180 degrees.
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
        if highest - lowest <= CONSTANT_TOLERANCE * (1.0 + highest.abs()) {
            return Ok(PsiCurve { points, maxima: Vec::new(), maximum: highest });
        }

        let is_peak = |&step: &usize| value(step) >= value(step + 1).max(value(step + steps - 1));
        let mut grid_peaks: Vec<usize> = (0..steps).filter(is_peak).collect();
        grid_peaks.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
        let mut peaks = Vec::new();
        for &step in grid_peaks.iter().take(MAX_PEAKS) {
            let on_grid = Point { angle: points[step].0, value: value(step) };
            let refined =
                golden_section(on_grid.angle, 180.0 / steps as f64, |angle| Ok(at(angle)?.value))?;
            peaks.push(if refined.value > on_grid.value { refined } else { on_grid });
        }
        let maximum = peaks.iter().map(|peak| peak.value).fold(highest, f64::max);
        peaks.retain(|peak| maximum - peak.value <= TIE_TOLERANCE * (maximum - lowest));
        // Adding 0 turns −0 into 0.
        let rounded = |peak: &Point| {
            ((peak.angle * ANGLE_RESOLUTION).round() / ANGLE_RESOLUTION).rem_euclid(180.0) + 0.0
        };
        let mut maxima: Vec<f64> = peaks.iter().map(rounded).collect();
        maxima.sort_by(f64::total_cmp);
        maxima.dedup_by(|a, b| *a - *b < SAME_ANGLE);
        Ok(PsiCurve { points, maxima, maximum })
    }
}

/// Maximises `function` within `radius` of `centre` by golden-section search, which assumes one peak there.
fn golden_section(
    centre: f64,
    radius: f64,
    function: impl Fn(f64) -> Result<f64>,
) -> Result<Point> {
    let fraction = 0.5 * (3.0 - 5.0_f64.sqrt());
    let evaluate = |angle: f64| function(angle).map(|value| Point { angle, value });
    // The bracket runs from `near`, the end closer to the best point, to `far`, in either direction.
    let mut near = centre - radius;
    let mut far = centre + radius;
    let mut best = evaluate(near + fraction * (far - near))?;
    for _ in 0..GOLDEN_SECTION_STEPS {
        let probe = evaluate(best.angle + fraction * (far - best.angle))?;
        if probe.value > best.value {
            near = best.angle;
            best = probe;
        } else {
            far = near;
            near = probe.angle;
        }
    }
    Ok(best)
}
