//! Tests whether an error curve falls to a positive floor.
//!
//! A consistent estimator's squared error falls as v n^(−2r), where r is ½ unless the columns grow with n. A bias
//! adds a constant b. That model is compared with a power law whose exponent is free, since a rate that is
//! merely slow also makes b look positive.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

/// A line through fewer sizes cannot be checked.
const MIN_SIZES: usize = 3;

/// The one-sided level at which the floor counts as positive.
const FLOOR_LEVEL: f64 = 1e-3;

/// The smallest size is left out while the floor model misfits at this level, as it does before the asymptotic regime.
const MISFIT_LEVEL: f64 = 0.01;

/// A floor is found if its model beats the power law by this much in χ², and refuted if it loses by the second.
const FOUND_MARGIN: f64 = 4.0;
const REFUTED_MARGIN: f64 = 2.0;

/// Higher-order terms can mimic a floor that is a smaller fraction of the last squared error than this.
const MIN_FLOOR_SHARE: f64 = 0.2;

/// A mean error counts as at least this uncertain, relatively, so that equal replicates have a finite weight.
const MIN_RELATIVE_ERROR: f64 = 1e-4;

/// The mean error at one sample size.
#[derive(Clone, Copy)]
pub(super) struct CurvePoint {
    pub n: f64,
    pub mean: f64,
    pub mcse: f64,
    pub replicates: usize,
}

/// What a curve shows of a floor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Floor {
    Found,
    /// The error falls more slowly than expected, and a floor would explain that.
    Possible,
    NotSeen,
}

/// A weighted least-squares line.
struct Line {
    intercept: f64,
    slope: f64,
    intercept_variance: f64,
}

impl Line {
    /// Fits the line to `points` (x, y, standard error of y).
    fn fit(points: impl Iterator<Item = (f64, f64, f64)> + Clone) -> Self {
        let sum = |term: &dyn Fn(f64, f64) -> f64| {
            points.clone().map(|(x, y, error)| term(x, y) / (error * error)).sum::<f64>()
        };
        let weight = sum(&|_, _| 1.0);
        let mean_x = sum(&|x, _| x) / weight;
        let spread = sum(&|x, _| (x - mean_x).powi(2));
        let slope = sum(&|x, y| (x - mean_x) * y) / spread;
        Self {
            intercept: sum(&|_, y| y) / weight - slope * mean_x,
            slope,
            intercept_variance: 1.0 / weight + mean_x * mean_x / spread,
        }
    }

    fn at(&self, x: f64) -> f64 {
        self.intercept + self.slope * x
    }
}

impl CurvePoint {
    fn relative_error(&self) -> f64 {
        (self.mcse / self.mean).max(MIN_RELATIVE_ERROR)
    }
}

/// The χ² of the `points` about a curve that gives the logarithm of the mean error at n.
fn chi_square(points: &[CurvePoint], log_curve: impl Fn(f64) -> f64) -> f64 {
    let sum: f64 = points
        .iter()
        .map(|point| ((point.mean.ln() - log_curve(point.n)) / point.relative_error()).powi(2))
        .sum();
    if sum.is_nan() { f64::INFINITY } else { sum }
}

/// Tests the `points`, in ascending order of size, for a floor. The mean error to this `power` is a squared
/// error, and `rate` is r.
pub(super) fn test_for_floor(points: &[CurvePoint], power: f64, rate: f64) -> Floor {
    let [smallest, .., before_last, last] = points else { return Floor::NotSeen };
    // Few replicates estimate their variance poorly, which widens every test alike.
    let freedom = (before_last.replicates + last.replicates - 2) as f64;
    let Ok(student) = StudentsT::new(0.0, 1.0, freedom) else { return Floor::NotSeen };
    let critical = student.inverse_cdf(1.0 - FLOOR_LEVEL);
    let inflation = (critical / Normal::standard().inverse_cdf(1.0 - FLOOR_LEVEL)).powi(2);

    let decay = |n: f64| (n / smallest.n).powf(-2.0 * rate);
    let with_floor = Line::fit(points.iter().map(|point| {
        let square = point.mean.powf(power);
        (decay(point.n), square, power * square * point.relative_error())
    }));
    let floor_misfit = chi_square(points, |n| with_floor.at(decay(n)).ln() / power) / inflation;
    let is_misfit = ChiSquared::new((points.len() - 2) as f64)
        .is_ok_and(|chi| floor_misfit > chi.inverse_cdf(1.0 - MISFIT_LEVEL));
    if is_misfit && points.len() > MIN_SIZES {
        return test_for_floor(&points[1..], power, rate);
    }
    let power_law = Line::fit(
        points.iter().map(|point| (point.n.ln(), point.mean.ln(), point.relative_error())),
    );
    let advantage = chi_square(points, |n| power_law.at(n.ln())) / inflation - floor_misfit;
    let is_positive = with_floor.intercept > critical * with_floor.intercept_variance.sqrt();
    let is_material = with_floor.intercept > MIN_FLOOR_SHARE * last.mean.powf(power);
    if is_positive && is_material && advantage > FOUND_MARGIN {
        Floor::Found
    } else if is_positive && advantage > -REFUTED_MARGIN {
        Floor::Possible
    } else {
        Floor::NotSeen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test_curve(error: impl Fn(f64) -> f64, relative_mcse: f64, rate: f64) -> Floor {
        let point = |n: f64| CurvePoint {
            n,
            mean: error(n),
            mcse: relative_mcse * error(n),
            replicates: 30,
        };
        test_for_floor(&[1e3, 3e3, 1e4, 3e4, 1e5].map(point), 2.0, rate)
    }

    #[test]
    fn a_floor_is_told_from_a_slow_rate() {
        let floored = |n: f64| (0.02_f64.powi(2) + 13.0 / n).sqrt();
        assert_eq!(test_curve(floored, 0.04, 0.5), Floor::Found);
        assert_eq!(test_curve(|n| (13.0 / n).sqrt(), 0.04, 0.5), Floor::NotSeen);
        assert_eq!(test_curve(|n| n.powf(-0.3), 0.02, 0.5), Floor::NotSeen);
        assert_eq!(test_curve(|n| n.powf(-0.25), 0.04, 0.25), Floor::NotSeen);
        // An early excess, as from local minima, is no floor either.
        assert_eq!(test_curve(|n| (13.0 / n + 1e5 / (n * n)).sqrt(), 0.02, 0.5), Floor::NotSeen);
    }
}
