//! The search for the best rotation.
//!
//! Gradient projection, as in R, chooses each start's valley. Where oblimin's factors differ much in size it then
//! crawls, and L-BFGS takes over in coordinates that even out their curvatures.

use faer::Mat;

use super::criterion::{Criterion, Iterate};
use super::kind::{NEGLIGIBLE, Rotation};
use crate::core::{Context, Result};
use crate::numerics::linalg;
use crate::numerics::minimise::{Limits, minimise};

const STARTS: u64 = 10;
const MAX_ITERATIONS: usize = 10_000;

/// Converged when the projected gradient is this small, for loadings whose rows have length 1.
const TOLERANCE: f64 = 1e-7;

/// A later start must be this much better to replace an earlier one.
const SAME_CRITERION: f64 = 1e-10;

/// The operations that oblimin's gradient projection may take in one start.
const PROJECTION_BUDGET: usize = 1 << 28;

/// The operations that L-BFGS may then take in one start. If that stops it short, so many of the best get as
/// much again, and only the best of those goes on to the end.
const SCREENING_BUDGET: usize = 3 << 29;
const FINALISTS: usize = 3;

/// L-BFGS iterations between renewals of its coordinates.
const ROUND: usize = 40;

/// The best of several starts, and whether it converged.
pub(super) fn best(criterion: Criterion<'_>) -> Result<(Iterate, bool)> {
    let (d, k) = criterion.loadings.shape();
    // The criterion's size, which is far above 1 if a few variables have most of the variance.
    let fourths = criterion.loadings.row_iter().map(|row| row.squared_norm_l2().powi(2));
    let size = (fourths.sum::<f64>() / d as f64).max(1.0);
    let (tolerance, all_rounds) = (TOLERANCE * size, MAX_ITERATIONS / ROUND);
    let rounds = (SCREENING_BUDGET / (ROUND * criterion.price())).clamp(2, all_rounds);
    let descend = |start: u64| {
        let draws = linalg::random_normal(k, k, &mut Context::default().rng(start));
        let turn =
            if start == 0 { Mat::identity(k, k) } else { linalg::orthonormalise(draws.as_ref()) };
        if criterion.rotation == Rotation::Varimax {
            return project_gradients(&criterion, turn, MAX_ITERATIONS);
        }
        let steps = (PROJECTION_BUDGET / criterion.price()).min(MAX_ITERATIONS);
        quasi_newton(&criterion, project_gradients(&criterion, turn, steps)?, (tolerance, rounds))
    };
    let mut found = (0..if k > 1 { STARTS } else { 1 }).map(descend).collect::<Result<Vec<_>>>()?;
    if criterion.rotation == Rotation::Oblimin && rounds < all_rounds {
        let mut order: Vec<usize> = (0..found.len()).collect();
        for (kept, rounds) in [(FINALISTS, rounds), (1, all_rounds)] {
            order.sort_by(|&a, &b| found[a].criterion.total_cmp(&found[b].criterion));
            for &start in order.iter().take(kept) {
                found[start] = quasi_newton(&criterion, found[start].clone(), (tolerance, rounds))?;
            }
        }
    }
    let mut best = found.remove(0);
    for other in found {
        if other.criterion < best.criterion - SAME_CRITERION * size {
            best = other;
        }
    }
    let converged = best.gradient.norm_l2() <= 10.0 * TOLERANCE * size;
    Ok((best, converged))
}

fn project_gradients(criterion: &Criterion<'_>, start: Mat<f64>, steps: usize) -> Result<Iterate> {
    let (mut point, mut step) = (criterion.at(start)?, 1.0);
    for _ in 0..steps {
        let slope = point.gradient.squared_norm_l2();
        if slope <= TOLERANCE * TOLERANCE || step < NEGLIGIBLE {
            break;
        }
        let moved = criterion.rotation.project(&point.turn - step * &point.gradient)?;
        match criterion.at(moved) {
            Ok(trial) if trial.criterion <= point.criterion - 0.25 * step * slope => {
                (point, step) = (trial, 1.5 * step);
            }
            _ => step /= 2.0,
        }
    }
    Ok(point)
}

/// Oblique rotations near T: T(I + X) with unit columns, where each column of X is scaled by its curvature.
struct Chart<'a> {
    criterion: &'a Criterion<'a>,
    origin: Mat<f64>,
    scales: Vec<f64>,
    /// The criterion is measured in this unit, so that a step of length 1 is a moderate turn.
    unit: f64,
}

impl<'a> Chart<'a> {
    fn around(criterion: &'a Criterion<'a>, point: &Iterate) -> Self {
        let unit = point.curvatures.iter().copied().fold(f64::INFINITY, f64::min);
        let scales = point.curvatures.iter().map(|curvature| (unit / curvature).sqrt()).collect();
        Self { criterion, origin: point.turn.clone(), scales, unit }
    }

    /// The rotation at `x`, and the inverse lengths of its columns before they were made 1.
    fn turn(&self, x: &[f64]) -> (Mat<f64>, Vec<f64>) {
        let k = self.scales.len();
        let mix =
            Mat::from_fn(k, k, |b, a| if a == b { 1.0 } else { x[a * k + b] * self.scales[a] });
        let moved = linalg::product(self.origin.as_ref(), mix.as_ref());
        let inverses: Vec<f64> = moved.col_iter().map(|column| column.norm_l2().recip()).collect();
        (linalg::scale_columns(moved.as_ref(), &inverses), inverses)
    }

    fn cost(&self, x: &[f64], slopes: &mut [f64]) -> f64 {
        let (k, (turn, inverses)) = (self.scales.len(), self.turn(x));
        let Ok(point) = self.criterion.at(turn) else { return f64::INFINITY };
        let pulled = linalg::product(self.origin.transpose(), point.gradient.as_ref());
        for (at, slope) in slopes.iter_mut().enumerate() {
            let (b, a) = (at % k, at / k);
            *slope = f64::from(a != b) * pulled[(b, a)] * inverses[a] * self.scales[a] / self.unit;
        }
        point.criterion / self.unit
    }
}

fn quasi_newton(
    criterion: &Criterion<'_>,
    mut point: Iterate,
    (tolerance, rounds): (f64, usize),
) -> Result<Iterate> {
    let k = point.turn.ncols();
    for _ in 0..rounds {
        if point.gradient.norm_l2() <= tolerance {
            break;
        }
        let chart = Chart::around(criterion, &point);
        let least = chart.scales.iter().copied().fold(1.0, f64::min);
        let limits =
            Limits { gradient: tolerance * least / (chart.unit * k as f64), iterations: ROUND };
        let cost = &mut |x: &[f64], slopes: &mut [f64]| chart.cost(x, slopes);
        let Ok(found) = minimise(vec![0.0; k * k], limits, &Context::default(), cost) else {
            break;
        };
        let next = criterion.at(chart.turn(&found.point).0)?;
        if next.criterion >= point.criterion && next.gradient.norm_l2() >= point.gradient.norm_l2()
        {
            break;
        }
        point = next;
    }
    Ok(point)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::minimise::gradient_error;

    #[test]
    fn quasi_newton_steps_end_where_gradient_projection_does() {
        let noise = linalg::random_normal(40, 4, &mut Context::default().rng(1));
        let loadings = Mat::from_fn(40, 4, |j, a| {
            f64::from(j % 4 == a) * (0.4 + 0.3 * a as f64) + 0.2 * noise[(j, a)]
        });
        let criterion = Criterion::new(Rotation::Oblimin, loadings.as_ref());
        let start = criterion.at(Mat::identity(4, 4)).unwrap();
        let chart = Chart::around(&criterion, &start);
        let x: Vec<f64> = noise.col_as_slice(0)[..16].iter().map(|x| 0.1 * x).collect();
        assert!(gradient_error(&x, &mut |x, slopes| chart.cost(x, slopes)) < 1e-7);

        let slow = project_gradients(&criterion, start.turn.clone(), MAX_ITERATIONS).unwrap();
        let quick = quasi_newton(&criterion, start, (TOLERANCE, 100)).unwrap();
        assert!((slow.turn - quick.turn).norm_max() < 1e-4);
    }
}
