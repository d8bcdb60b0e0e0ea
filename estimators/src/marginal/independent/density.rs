//! One axis's density: the exponential of a cubic spline on even knots, with exponential tails beyond them.
//!
//! Third differences of the spline's coefficients are penalised, which leaves every normal density free.

use faer::{ColRef, Mat};
use serde::{Deserialize, Serialize};

use crate::numerics::linalg;

/// The knots span this many standard deviations to each side, and the tails are followed this much further.
const RADIUS: f64 = 6.0;
const TAIL: f64 = 14.0;

/// Points between two knots at which a density is summed.
const POINTS: usize = 8;

/// The weight of half the squared third differences, against the log-likelihood of all rows.
const ROUGHNESS: f64 = 1.0;
const THIRD_DIFFERENCE: [f64; 4] = [-1.0, 3.0, -3.0, 1.0];

/// Each of the four B-splines over an interval, as a cubic in rising powers of the place there.
const BASIS: [[f64; 4]; 4] = [
    [1.0 / 6.0, -0.5, 0.5, -1.0 / 6.0],
    [4.0 / 6.0, 0.0, -1.0, 0.5],
    [1.0 / 6.0, 0.5, 0.5, -0.5],
    [0.0, 0.0, 0.0, 1.0 / 6.0],
];

/// The knots that every axis has in a fit of so many rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Knots {
    intervals: usize,
    rows: f64,
}

impl Knots {
    /// They close up as n^(−1/10), so that they come to hold any density.
    pub(crate) fn for_rows(rows: usize) -> Self {
        let spacing = 0.5 * (rows as f64 / 1000.0).powf(-0.1);
        Self { intervals: (2.0 * RADIUS / spacing).round() as usize, rows: rows as f64 }
    }

    /// The coefficients of one axis.
    pub(crate) fn count(self) -> usize {
        self.intervals + 3
    }

    /// Those of the standard normal.
    pub(crate) fn normal(self) -> Vec<f64> {
        let spacing = 2.0 * RADIUS / self.intervals as f64;
        (0..self.count()).map(|m| -0.5 * ((m as f64 - 1.0) * spacing - RADIUS).powi(2)).collect()
    }

    /// What an axis adds to a row's cost whatever the row: the log of its mass, its roughness, and a pull
    /// to mean 0 and variance 1, which the likelihood leaves open. Adds the slope to `gradient`.
    pub(crate) fn cost(self, coefficients: &[f64], gradient: &mut [f64]) -> f64 {
        let table = Density::of(coefficients).tabulated();
        let mut cost = table.log_mass;
        let means = table.of_basis(|_| 1.0);
        gradient.iter_mut().zip(means).for_each(|(slope, mean)| *slope += mean);
        for (excess, slopes) in table.excess_moments() {
            cost += 0.5 * excess * excess;
            gradient.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += excess * slope);
        }
        for (m, window) in coefficients.windows(4).enumerate() {
            let difference: f64 = window.iter().zip(THIRD_DIFFERENCE).map(|(a, b)| a * b).sum();
            let pull = ROUGHNESS / self.rows * difference;
            cost += 0.5 * pull * difference;
            gradient[m..]
                .iter_mut()
                .zip(THIRD_DIFFERENCE)
                .for_each(|(slope, b)| *slope += pull * b);
        }
        cost
    }

    /// The curvature of the roughness and of that pull, with 1 along the constant, which changes nothing.
    pub(crate) fn stiffness(self, coefficients: &[f64]) -> Mat<f64> {
        let count = self.count();
        let mut sum = Mat::full(count, count, 1.0 / count as f64);
        for (_, slopes) in Density::of(coefficients).tabulated().excess_moments() {
            let column = ColRef::from_slice(&slopes).as_mat();
            linalg::multiply_add(sum.as_mut(), 1.0, column, column.transpose());
        }
        for (m, a, b) in (0..count - 3).flat_map(|m| (0..16).map(move |at| (m, at / 4, at % 4))) {
            sum[(m + a, m + b)] +=
                ROUGHNESS / self.rows * THIRD_DIFFERENCE[a] * THIRD_DIFFERENCE[b];
        }
        sum
    }

    /// How many parameters the axes' `coefficients` amount to under their penalty, given a row's `information` on all parameters, with those last.
    pub(crate) fn freedom(self, mut information: Mat<f64>, coefficients: &[f64]) -> Option<f64> {
        let mut stiffness = Mat::zeros(information.nrows(), coefficients.len());
        let (first, count) = (information.nrows() - coefficients.len(), self.count());
        for (a, axis) in coefficients.chunks(count).enumerate() {
            stiffness
                .submatrix_mut(first + a * count, a * count, count, count)
                .copy_from(self.stiffness(axis));
        }
        let mut penalised = information.subcols_mut(first, coefficients.len());
        penalised += &stiffness;
        (0..first).for_each(|r| information[(r, r)] *= 1.0 + 1e-9);
        linalg::Cholesky::new(information)?.solve(stiffness.as_mut());
        Some((0..coefficients.len()).map(|m| 1.0 - stiffness[(first + m, m)]).sum())
    }
}

/// The law of u, where `location` + `scale` × u has the spline's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Density {
    coefficients: Vec<f64>,
    location: f64,
    scale: f64,
}

/// A density on evenly spaced points.
pub(crate) struct Tabulated {
    spline: Spline,
    pub points: Vec<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    /// The log of the integral of the spline's exponential.
    pub log_mass: f64,
}

impl Density {
    pub(crate) fn of(coefficients: &[f64]) -> Self {
        Self { coefficients: coefficients.to_vec(), location: 0.0, scale: 1.0 }
    }

    /// The law of (u − `mean`)/`deviation`, which may be negative.
    pub(crate) fn moved(self, mean: f64, deviation: f64) -> Self {
        Self { location: self.location + self.scale * mean, scale: self.scale * deviation, ..self }
    }

    /// Whether it is a density, and has the knots of `other`.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.coefficients.len() > 3
            && self.coefficients.len() == other.coefficients.len()
            && self.scale.is_normal()
    }

    pub(crate) fn spline(&self) -> Spline {
        let cubic = |window: &[f64]| {
            [0, 1, 2, 3].map(|power| (0..4).map(|m| window[m] * BASIS[m][power]).sum())
        };
        let cubics: Vec<[f64; 4]> = self.coefficients.windows(4).map(cubic).collect();
        let per_unit = cubics.len() as f64 / (2.0 * RADIUS);
        Spline {
            cubics,
            origin: (self.location + RADIUS) * per_unit,
            stretch: self.scale * per_unit,
            spacing: per_unit.recip(),
        }
    }

    pub(crate) fn tabulated(&self) -> Tabulated {
        let spline = self.spline();
        let step = spline.spacing / POINTS as f64;
        let reach = ((RADIUS + TAIL) / step) as i32;
        let point =
            |at: i32| (f64::from(at) * step.copysign(self.scale) - self.location) / self.scale;
        let points: Vec<f64> = (-reach..=reach).map(point).collect();
        let top = points.iter().map(|&u| spline.at(u)).fold(f64::MIN, f64::max);
        let mut weights: Vec<f64> = points.iter().map(|&u| (spline.at(u) - top).exp()).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Tabulated {
            spline,
            points,
            weights,
            log_mass: top + (total * step / self.scale.abs()).ln(),
        }
    }
}

impl Tabulated {
    pub(crate) fn mean(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.points.iter().zip(&self.weights).map(|(&u, weight)| weight * of(u)).sum()
    }

    /// The log density at `u`.
    pub(crate) fn log_density(&self, u: f64) -> f64 {
        self.spline.at(u) - self.log_mass
    }

    /// The function that takes a chance to the value with that much below it.
    pub(crate) fn quantiles(&self) -> impl Fn(f64) -> f64 + use<> {
        let add = |sum: &mut f64, weight: &f64| {
            *sum += weight;
            Some(*sum)
        };
        let sums: Vec<f64> = [0.0].iter().chain(&self.weights).scan(0.0, add).collect();
        let (first, step) = (self.points[0], self.points[1] - self.points[0]);
        move |chance| {
            let at = sums.partition_point(|&sum| sum < chance).clamp(1, sums.len() - 1);
            let within = (chance - sums[at - 1]) / (sums[at] - sums[at - 1]).max(f64::MIN_POSITIVE);
            first + step * (at as f64 - 1.5 + within.min(1.0))
        }
    }

    /// The mean of each B-spline times `of` u.
    pub(crate) fn of_basis(&self, of: impl Fn(f64) -> f64) -> Vec<f64> {
        let weights: Vec<f64> =
            self.points.iter().zip(&self.weights).map(|(&u, weight)| -weight * of(u)).collect();
        let mut means = vec![0.0; self.spline.cubics.len() + 3];
        self.spline.add_score(&self.points, &weights, &mut means);
        means
    }

    /// The mean, and the mean square less 1, each with its slopes in the coefficients.
    fn excess_moments(&self) -> [(f64, Vec<f64>); 2] {
        [1, 2].map(|power| {
            let moment = self.mean(|u| u.powi(power));
            (moment - f64::from(power - 1), self.of_basis(|u| u.powi(power) - moment))
        })
    }
}

/// A log density, but for its constant.
pub(crate) struct Spline {
    cubics: Vec<[f64; 4]>,
    /// u lies `origin` + `stretch` × u intervals from the first knot.
    origin: f64,
    stretch: f64,
    spacing: f64,
}

impl Spline {
    pub(crate) fn count(&self) -> usize {
        self.cubics.len() + 3
    }

    /// The interval of `u`, its place there, and how far it lies beyond the knots.
    #[inline]
    fn locate(&self, u: f64) -> (usize, f64, f64) {
        let place = self.origin + self.stretch * u;
        let (end, above) = (
            self.cubics.len() as f64 * (1.0 - f64::EPSILON),
            if place > 0.0 { place } else { 0.0 },
        );
        let within = if above < end { above } else { end };
        let interval = within as i32;
        (interval as usize, within - f64::from(interval), (place - within).abs() * self.spacing)
    }

    #[inline]
    pub(crate) fn at(&self, u: f64) -> f64 {
        let (interval, t, beyond) = self.locate(u);
        let cubic = &self.cubics[interval];
        cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3])) - beyond
    }

    /// Adds the weighted slopes of minus the spline at `nodes`, in its coefficients.
    pub(crate) fn add_score(&self, nodes: &[f64], weights: &[f64], score: &mut [f64]) {
        let mut powers = vec![[0.0; 4]; self.cubics.len()];
        for (&u, &weight) in nodes.iter().zip(weights) {
            let (interval, t, _) = self.locate(u);
            let terms = [weight, weight * t, weight * t * t, weight * t * t * t];
            powers[interval].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        for (interval, powers) in powers.iter().enumerate().filter(|(_, powers)| powers[0] != 0.0) {
            for (slope, cubic) in score[interval..].iter_mut().zip(BASIS) {
                *slope -= cubic.iter().zip(powers).map(|(a, b)| a * b).sum::<f64>();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, ContinuousCDF, Normal};

    use super::*;

    #[test]
    fn a_moved_normal_spline_is_that_normal() {
        let table = Density::of(&Knots::for_rows(500).normal()).moved(0.5, -2.0).tabulated();
        let law = Normal::new(0.25, 0.5).unwrap();
        for u in [-1.0, 0.1, 0.25, 1.3] {
            assert!((table.log_density(u) - law.ln_pdf(u)).abs() < 1e-6);
            assert!((table.quantiles()(law.cdf(u)) - u).abs() < 2e-3);
        }
    }
}
