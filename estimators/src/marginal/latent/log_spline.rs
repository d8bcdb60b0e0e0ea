//! The density of one independent axis: the exponential of a cubic spline on even knots, with exponential tails beyond them.
//!
//! Third differences of the spline's coefficients are penalised, which leaves every normal density free.

use faer::{ColRef, Mat};
use serde::{Deserialize, Serialize};

use crate::numerics::linalg;

/// The knots span this many standard deviations to each side of 0.
const RADIUS: f64 = 6.0;
/// The tails are integrated this many standard deviations beyond the knots.
const TAIL: f64 = 14.0;

/// The spacing of the knots for 1,000 rows. It shrinks as n^(−1/10), so that the splines come to hold any density.
const SPACING: f64 = 0.5;
const SPACING_EXPONENT: f64 = -0.1;

/// A density is tabulated at this many points between two knots.
const POINTS_PER_INTERVAL: usize = 8;

/// The weight of half the squared third differences, against the log-likelihood of all rows.
const ROUGHNESS_WEIGHT: f64 = 1.0;
const THIRD_DIFFERENCE: [f64; 4] = [-1.0, 3.0, -3.0, 1.0];

/// The relative ridge that keeps the information on the columns' parameters invertible.
const RIDGE: f64 = 1e-9;

/// The four B-splines that are not 0 on an interval, as cubics in rising powers of the position there.
const B_SPLINES: [[f64; 4]; 4] = [
    [1.0 / 6.0, -0.5, 0.5, -1.0 / 6.0],
    [4.0 / 6.0, 0.0, -1.0, 0.5],
    [1.0 / 6.0, 0.5, 0.5, -0.5],
    [0.0, 0.0, 0.0, 1.0 / 6.0],
];

/// The B-spline basis that every axis has in a fit of so many rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplineBasis {
    intervals: usize,
    rows: f64,
}

impl SplineBasis {
    pub(super) fn for_rows(rows: usize) -> Self {
        let spacing = SPACING * (rows as f64 / 1000.0).powf(SPACING_EXPONENT);
        Self { intervals: (2.0 * RADIUS / spacing).round() as usize, rows: rows as f64 }
    }

    /// The number of coefficients of one axis.
    pub(super) fn size(self) -> usize {
        self.intervals + 3
    }

    /// The coefficients of the standard normal density.
    pub(super) fn normal_coefficients(self) -> Vec<f64> {
        let spacing = 2.0 * RADIUS / self.intervals as f64;
        (0..self.size()).map(|m| -0.5 * ((m as f64 - 1.0) * spacing - RADIUS).powi(2)).collect()
    }

    /// What one axis adds to the objective: ln ∫ exp(spline) + ½ (E u)² + ½ (E u² − 1)² + λ/(2n) Σ (third
    /// differences of the `coefficients`)², with λ = [`ROUGHNESS_WEIGHT`] and n rows. The moments fix the
    /// location and scale, which the likelihood leaves open. Adds the gradient to `gradient`.
    pub(super) fn penalty(self, coefficients: &[f64], gradient: &mut [f64]) -> f64 {
        let density = LogSpline::new(coefficients).tabulated();
        let mut penalty = density.log_mass;
        for (derivative, mean) in gradient.iter_mut().zip(density.basis_means(|_| 1.0)) {
            *derivative += mean;
        }
        for (error, error_gradient) in density.moment_errors() {
            penalty += 0.5 * error * error;
            for (derivative, by_coefficient) in gradient.iter_mut().zip(error_gradient) {
                *derivative += error * by_coefficient;
            }
        }
        for (m, window) in coefficients.windows(4).enumerate() {
            let difference: f64 = window.iter().zip(THIRD_DIFFERENCE).map(|(a, b)| a * b).sum();
            let by_difference = ROUGHNESS_WEIGHT / self.rows * difference;
            penalty += 0.5 * by_difference * difference;
            for (derivative, weight) in gradient[m..].iter_mut().zip(THIRD_DIFFERENCE) {
                *derivative += by_difference * weight;
            }
        }
        penalty
    }

    /// The Gauss-Newton Hessian of the penalties on roughness and on the moments. It has a curvature
    /// of 1 along a constant shift of the coefficients, which leaves the density unchanged.
    pub(super) fn penalty_hessian(self, coefficients: &[f64]) -> Mat<f64> {
        let size = self.size();
        let mut hessian = Mat::full(size, size, 1.0 / size as f64);
        for (_, gradient) in LogSpline::new(coefficients).tabulated().moment_errors() {
            let gradient = ColRef::from_slice(&gradient).as_mat();
            linalg::multiply_add(hessian.as_mut(), 1.0, gradient, gradient.transpose());
        }
        for m in 0..self.intervals {
            for (a, left) in THIRD_DIFFERENCE.into_iter().enumerate() {
                for (b, right) in THIRD_DIFFERENCE.into_iter().enumerate() {
                    hessian[(m + a, m + b)] += ROUGHNESS_WEIGHT / self.rows * left * right;
                }
            }
        }
        hessian
    }

    /// The effective number of the `coefficients` of all axes, tr(I − (J + S)⁻¹S) for the penalty's
    /// Hessian S. J is a row's `information` on all parameters, with the coefficients last.
    ///
    /// `None` if J + S is not positive definite.
    pub(crate) fn degrees_of_freedom(
        self,
        mut information: Mat<f64>,
        coefficients: &[f64],
    ) -> Option<f64> {
        let first = information.nrows() - coefficients.len();
        let size = self.size();
        let mut penalty = Mat::zeros(information.nrows(), coefficients.len());
        for (a, axis) in coefficients.chunks(size).enumerate() {
            penalty
                .submatrix_mut(first + a * size, a * size, size, size)
                .copy_from(self.penalty_hessian(axis));
        }
        let mut penalised = information.subcols_mut(first, coefficients.len());
        penalised += &penalty;
        for r in 0..first {
            information[(r, r)] *= 1.0 + RIDGE;
        }
        linalg::Cholesky::new(information)?.solve(penalty.as_mut());
        Some((0..coefficients.len()).map(|m| 1.0 - penalty[(first + m, m)]).sum())
    }
}

/// The density of u, where the log density of `location` + `scale` × u is the spline with these coefficients.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogSpline {
    coefficients: Vec<f64>,
    location: f64,
    scale: f64,
}

impl LogSpline {
    pub(super) fn new(coefficients: &[f64]) -> Self {
        Self { coefficients: coefficients.to_vec(), location: 0.0, scale: 1.0 }
    }

    /// The density of (u − `mean`)/`deviation`. The deviation may be negative.
    pub(crate) fn standardised(self, mean: f64, deviation: f64) -> Self {
        Self { location: self.location + self.scale * mean, scale: self.scale * deviation, ..self }
    }

    /// Whether a loaded spline has a finite, non-zero scale and at least four coefficients, as many
    /// as `other` has.
    pub(super) fn is_valid_beside(&self, other: &Self) -> bool {
        self.coefficients.len() > 3
            && self.coefficients.len() == other.coefficients.len()
            && self.scale.is_normal()
    }

    /// The spline as one cubic polynomial for each interval.
    pub(super) fn polynomial(&self) -> PiecewiseCubic {
        let cubic = |window: &[f64]| {
            [0, 1, 2, 3].map(|power| (0..4).map(|m| window[m] * B_SPLINES[m][power]).sum())
        };
        let cubics: Vec<[f64; 4]> = self.coefficients.windows(4).map(cubic).collect();
        let intervals_per_unit = cubics.len() as f64 / (2.0 * RADIUS);
        PiecewiseCubic {
            cubics,
            origin: (self.location + RADIUS) * intervals_per_unit,
            scale: self.scale * intervals_per_unit,
            spacing: intervals_per_unit.recip(),
        }
    }

    /// The density tabulated on evenly spaced points, with its normalising constant from the sum over them.
    pub(crate) fn tabulated(&self) -> TabulatedDensity {
        let spline = self.polynomial();
        let step = spline.spacing / POINTS_PER_INTERVAL as f64;
        let last = ((RADIUS + TAIL) / step) as i32;
        let point =
            |i: i32| (f64::from(i) * step.copysign(self.scale) - self.location) / self.scale;
        let points: Vec<f64> = (-last..=last).map(point).collect();
        let peak = points.iter().map(|&u| spline.at(u)).fold(f64::MIN, f64::max);
        let mut weights: Vec<f64> = points.iter().map(|&u| (spline.at(u) - peak).exp()).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let log_mass = peak + (total * step / self.scale.abs()).ln();
        TabulatedDensity { spline, points, weights, log_mass }
    }
}

/// A density on evenly spaced points, with weights that sum to 1.
pub(crate) struct TabulatedDensity {
    spline: PiecewiseCubic,
    points: Vec<f64>,
    weights: Vec<f64>,
    /// The log of the integral of the spline's exponential.
    pub log_mass: f64,
}

impl TabulatedDensity {
    /// The expected value of `function`.
    pub(crate) fn mean(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.points.iter().zip(&self.weights).map(|(&u, weight)| weight * function(u)).sum()
    }

    pub(crate) fn log_density(&self, u: f64) -> f64 {
        self.spline.at(u) - self.log_mass
    }

    /// The inverse of the distribution function, with each point's weight spread evenly about it.
    pub(super) fn quantile_function(&self) -> impl Fn(f64) -> f64 + use<> {
        let mut cumulative = vec![0.0];
        for (i, weight) in self.weights.iter().enumerate() {
            cumulative.push(cumulative[i] + weight);
        }
        let first = self.points[0];
        let step = self.points[1] - first;
        move |probability| {
            let i =
                cumulative.partition_point(|&sum| sum < probability).clamp(1, cumulative.len() - 1);
            let weight = (cumulative[i] - cumulative[i - 1]).max(f64::MIN_POSITIVE);
            let fraction = (probability - cumulative[i - 1]) / weight;
            first + step * (i as f64 - 1.5 + fraction.min(1.0))
        }
    }

    /// The expected value of each B-spline times `function`.
    pub(super) fn basis_means(&self, function: impl Fn(f64) -> f64) -> Vec<f64> {
        let minus_weights: Vec<f64> = self
            .points
            .iter()
            .zip(&self.weights)
            .map(|(&u, weight)| -weight * function(u))
            .collect();
        let mut means = vec![0.0; self.spline.coefficient_count()];
        self.spline.subtract_basis_sums(&self.points, &minus_weights, &mut means);
        means
    }

    /// E u and E u² − 1, each with its gradient in the spline's coefficients.
    fn moment_errors(&self) -> [(f64, Vec<f64>); 2] {
        [1, 2].map(|power| {
            let moment = self.mean(|u| u.powi(power));
            (moment - f64::from(power - 1), self.basis_means(|u| u.powi(power) - moment))
        })
    }
}

/// An unnormalised log density, which is cubic between knots and falls linearly beyond them.
pub(crate) struct PiecewiseCubic {
    cubics: Vec<[f64; 4]>,
    /// A value u lies `origin` + `scale` × u intervals from the first knot.
    origin: f64,
    scale: f64,
    spacing: f64,
}

/// Where a value lies among the knots.
struct Position {
    interval: usize,
    /// From 0 to 1 within the interval.
    fraction: f64,
    /// The distance beyond the outermost knot, or 0.
    overshoot: f64,
}

impl PiecewiseCubic {
    pub(super) fn coefficient_count(&self) -> usize {
        self.cubics.len() + 3
    }

    /// The interval between knots that holds `u`, or the nearest one, and the position of `u` relative to
    /// it.
    #[inline]
    fn locate(&self, u: f64) -> Position {
        let position = self.origin + self.scale * u;
        let end = self.cubics.len() as f64 * (1.0 - f64::EPSILON);
        // Unlike `clamp`, these comparisons also take a NaN into range.
        let above_start = if position > 0.0 { position } else { 0.0 };
        let clamped = if above_start < end { above_start } else { end };
        let interval = clamped as i32;
        Position {
            interval: interval as usize,
            fraction: clamped - f64::from(interval),
            overshoot: (position - clamped).abs() * self.spacing,
        }
    }

    /// The value at `u`.
    #[inline]
    pub(super) fn at(&self, u: f64) -> f64 {
        let Position { interval, fraction: t, overshoot } = self.locate(u);
        let cubic = &self.cubics[interval];
        cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3])) - overshoot
    }

    /// Subtracts Σ weight × Bₘ(node), over the `nodes` and their `weights`, from entry m of `sums`, for
    /// each B-spline Bₘ. A node beyond the knots counts as at the outermost one.
    pub(super) fn subtract_basis_sums(&self, nodes: &[f64], weights: &[f64], sums: &mut [f64]) {
        let mut power_sums = vec![[0.0; 4]; self.cubics.len()];
        for (&u, &weight) in nodes.iter().zip(weights) {
            let Position { interval, fraction: t, .. } = self.locate(u);
            let terms = [weight, weight * t, weight * t * t, weight * t * t * t];
            power_sums[interval].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        for (interval, powers) in
            power_sums.iter().enumerate().filter(|(_, powers)| powers[0] != 0.0)
        {
            for (sum, cubic) in sums[interval..].iter_mut().zip(B_SPLINES) {
                *sum -= cubic.iter().zip(powers).map(|(a, b)| a * b).sum::<f64>();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, ContinuousCDF, Normal};

    use super::*;

    #[test]
    fn a_shifted_and_scaled_normal_spline_is_that_normal_density() {
        let standard = LogSpline::new(&SplineBasis::for_rows(500).normal_coefficients());
        let density = standard.standardised(0.5, -2.0).tabulated();
        let normal = Normal::new(0.25, 0.5).unwrap();
        for u in [-1.0, 0.1, 0.25, 1.3] {
            assert!((density.log_density(u) - normal.ln_pdf(u)).abs() < 1e-6);
            assert!((density.quantile_function()(normal.cdf(u)) - u).abs() < 2e-3);
        }
    }
}
