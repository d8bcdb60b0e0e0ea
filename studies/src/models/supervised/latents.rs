//! The distributions of the supervised model's latents.

use latentkit_estimators::choices;
use latentkit_estimators::faer::Mat;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::models::distributions::Shape;

choices! {
    /// The shape of the latents. All but `Correlated` are independent and identically distributed.
    pub(crate) enum Latent {
        Binary,
        Uniform,
        Laplace,
        #[serde(alias = "normal")]
        Gaussian,
        /// Each is uniform, and a Gaussian copula with one correlation for all pairs joins them.
        Correlated,
        /// Bounded, with a polynomial log density.
        Polynomial,
    }
}

impl Latent {
    /// n × d draws, each with mean 0 and variance 1.
    pub(super) fn draw(
        self,
        (n, d): (usize, usize),
        correlation: f64,
        log_density: &[f64],
        rng: &mut ChaCha8Rng,
    ) -> Mat<f64> {
        let mut independent = |shape: Shape, columns: usize| {
            let mut draws = Mat::zeros(n, columns);
            (0..columns).for_each(|j| shape.fill(draws.col_as_slice_mut(j), rng));
            draws
        };
        match self {
            Self::Binary => independent(Shape::Binary, d),
            Self::Uniform => independent(Shape::Uniform, d),
            Self::Laplace => independent(Shape::Laplace, d),
            Self::Gaussian => independent(Shape::Gaussian, d),
            Self::Correlated => {
                let (draws, normal) = (independent(Shape::Gaussian, d + 1), Normal::standard());
                let (common, own) = (correlation.sqrt(), (1.0 - correlation).sqrt());
                let share = |i, j| normal.cdf(common * draws[(i, d)] + own * draws[(i, j)]);
                Mat::from_fn(n, d, |i, j| 12.0_f64.sqrt() * (share(i, j) - 0.5))
            }
            Self::Polynomial => {
                let density = PolynomialDensity::new(log_density);
                Mat::from_fn(n, d, |_, _| (density.draw(rng) - density.mean) / density.deviation)
            }
        }
    }
}

/// The density on [−1, 1] whose logarithm is a₁t + a₂t² + … plus a constant.
struct PolynomialDensity<'a> {
    coefficients: &'a [f64],
    /// The polynomial is nowhere above this.
    ceiling: f64,
    mean: f64,
    deviation: f64,
}

/// Cells of the midpoint rule for the moments.
const CELLS: u32 = 20_000;

impl<'a> PolynomialDensity<'a> {
    fn new(coefficients: &'a [f64]) -> Self {
        let step = 2.0 / f64::from(CELLS);
        let nodes = || (0..CELLS).map(|cell| -1.0 + step * (f64::from(cell) + 0.5));
        let steepest: f64 =
            coefficients.iter().zip(1..).map(|(a, power)| a.abs() * f64::from(power)).sum();
        let highest = nodes().map(|t| polynomial(coefficients, t)).fold(f64::MIN, f64::max);
        let moment = |power: i32| -> f64 {
            nodes().map(|t| t.powi(power) * (polynomial(coefficients, t) - highest).exp()).sum()
        };
        let mean = moment(1) / moment(0);
        let deviation = (moment(2) / moment(0) - mean * mean).sqrt();
        Self { coefficients, ceiling: highest + steepest * step, mean, deviation }
    }

    /// By rejection.
    fn draw(&self, rng: &mut ChaCha8Rng) -> f64 {
        loop {
            let t = rng.random_range(-1.0..1.0);
            if rng.random::<f64>() < (polynomial(self.coefficients, t) - self.ceiling).exp() {
                return t;
            }
        }
    }
}

fn polynomial(coefficients: &[f64], t: f64) -> f64 {
    coefficients.iter().rev().fold(0.0, |value, a| (value + a) * t)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn the_moments_of_a_linear_log_density_match_their_closed_form() {
        let density = PolynomialDensity::new(&[2.0]);
        assert!((density.mean - (1.0 / 2.0_f64.tanh() - 0.5)).abs() < 1e-7);
        assert!((density.deviation.powi(2) - (0.25 - 2.0_f64.sinh().powi(-2))).abs() < 1e-7);
    }

    #[test]
    fn every_shape_is_standardised_and_only_one_is_correlated() {
        use Latent::*;
        let n = 40_000;
        for latent in [Binary, Uniform, Laplace, Gaussian, Correlated, Polynomial] {
            let z = latent.draw((n, 2), 0.7, &[-3.0, 0.0, 4.0], &mut ChaCha8Rng::seed_from_u64(1));
            let moments = z.transpose() * &z / n as f64;
            // Spearman's correlation under a Gaussian copula.
            let joined = 6.0 / std::f64::consts::PI * 0.35_f64.asin();
            let expected = if latent == Correlated { joined } else { 0.0 };
            assert!((z.col(0).sum() / n as f64).abs() < 0.02, "{latent:?}");
            assert!((moments[(0, 0)] - 1.0).abs() < 0.04, "{latent:?}");
            assert!((moments[(0, 1)] - expected).abs() < 0.02, "{latent:?}");
        }
    }
}
