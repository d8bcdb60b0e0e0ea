//! The distributions of the supervised model's latents.

use std::f64::consts::FRAC_1_SQRT_2;

use latentkit_estimators::choices;
use latentkit_estimators::faer::Mat;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, Normal};

use super::copula::Copula;
use crate::models::distributions::BaseDistribution;

choices! {
    /// The marginal distribution of each latent.
    pub(crate) enum Latent {
        Binary,
        Uniform,
        Laplace,
        #[serde(alias = "normal")]
        Gaussian,
        /// An exponential minus its mean.
        Skewed,
        /// Uniform, and equally correlated unless the model says otherwise.
        Correlated,
        /// Bounded, with a polynomial log density.
        Polynomial,
    }
}

impl Latent {
    /// Draws n × d values with mean 0 and variance 1, whose columns are independent unless there is a
    /// `copula`. `log_density` has the coefficients of the polynomial distribution.
    pub(super) fn draw(
        self,
        n: usize,
        d: usize,
        copula: Option<&Copula>,
        log_density: &[f64],
        rng: &mut ChaCha8Rng,
    ) -> Mat<f64> {
        if let Some(copula) = copula {
            let normal = copula.draw(n, d, rng);
            let transform = self.normal_transform(log_density);
            return Mat::from_fn(n, d, |i, j| transform(normal[(i, j)]));
        }
        let distribution = match self {
            Self::Binary => BaseDistribution::Binary,
            Self::Uniform | Self::Correlated => BaseDistribution::Uniform,
            Self::Laplace => BaseDistribution::Laplace,
            Self::Gaussian => BaseDistribution::Gaussian,
            Self::Skewed => BaseDistribution::Skewed,
            Self::Polynomial => {
                let density = PolynomialDensity::new(log_density);
                return Mat::from_fn(n, d, |_, _| density.standardise(density.draw(rng)));
            }
        };
        distribution.matrix(n, d, rng)
    }

    /// The increasing map F⁻¹(Φ(g)) from a standard normal value g to one of this distribution.
    pub(super) fn normal_transform(self, log_density: &[f64]) -> Box<dyn Fn(f64) -> f64 + '_> {
        let normal_cdf = |g: f64| Normal::standard().cdf(g);
        match self {
            Self::Binary => Box::new(f64::signum),
            Self::Uniform | Self::Correlated => {
                Box::new(move |g| 12.0_f64.sqrt() * (normal_cdf(g) - 0.5))
            }
            Self::Laplace => {
                Box::new(move |g| (FRAC_1_SQRT_2 * (2.0 * normal_cdf(-g.abs())).ln()).copysign(g))
            }
            Self::Gaussian => Box::new(|g| g),
            Self::Skewed => Box::new(move |g| -normal_cdf(-g).ln() - 1.0),
            Self::Polynomial => {
                let density = PolynomialDensity::new(log_density);
                let masses = density.cumulative_masses();
                Box::new(move |g| {
                    let wanted = normal_cdf(g) * masses[masses.len() - 1];
                    let cell = masses.partition_point(|&mass| mass < wanted);
                    density.standardise(midpoint(cell as u32))
                })
            }
        }
    }
}

/// The density on [−1, 1] whose logarithm is a₁t + a₂t² + … plus a constant.
struct PolynomialDensity<'a> {
    coefficients: &'a [f64],
    /// The polynomial is nowhere above this.
    upper_bound: f64,
    mean: f64,
    deviation: f64,
}

/// The cells of the midpoint rule on [−1, 1], which gives the moments and the quantiles.
const GRID_CELLS: u32 = 20_000;

/// The centre of the grid cell with this index.
fn midpoint(cell: u32) -> f64 {
    -1.0 + 2.0 / f64::from(GRID_CELLS) * (f64::from(cell) + 0.5)
}

impl<'a> PolynomialDensity<'a> {
    /// Computes the mean, the standard deviation and a bound on the polynomial with these
    /// `coefficients` a₁, a₂, …, on the grid of the midpoint rule.
    fn new(coefficients: &'a [f64]) -> Self {
        let step = 2.0 / f64::from(GRID_CELLS);
        let nodes = || (0..GRID_CELLS).map(midpoint);
        // This bounds the derivative, and so how far the polynomial can rise between two nodes.
        let max_slope: f64 =
            coefficients.iter().zip(1..).map(|(a, power)| a.abs() * f64::from(power)).sum();
        let highest = nodes().map(|t| polynomial(coefficients, t)).fold(f64::MIN, f64::max);
        let moment = |power: i32| -> f64 {
            nodes().map(|t| t.powi(power) * (polynomial(coefficients, t) - highest).exp()).sum()
        };
        let mean = moment(1) / moment(0);
        let deviation = (moment(2) / moment(0) - mean * mean).sqrt();
        Self { coefficients, upper_bound: highest + max_slope * step, mean, deviation }
    }

    fn standardise(&self, t: f64) -> f64 {
        (t - self.mean) / self.deviation
    }

    /// The distribution function at the end of each cell, up to a common factor.
    fn cumulative_masses(&self) -> Vec<f64> {
        let add = |total: &mut f64, t: f64| {
            *total += (polynomial(self.coefficients, t) - self.upper_bound).exp();
            Some(*total)
        };
        (0..GRID_CELLS).map(midpoint).scan(0.0, add).collect()
    }

    /// Draws a value on [−1, 1] by rejection sampling from the uniform distribution.
    fn draw(&self, rng: &mut ChaCha8Rng) -> f64 {
        loop {
            let t = rng.random_range(-1.0..1.0);
            if rng.random::<f64>() < (polynomial(self.coefficients, t) - self.upper_bound).exp() {
                return t;
            }
        }
    }
}

/// Evaluates a₁t + a₂t² + … by Horner's rule.
fn polynomial(coefficients: &[f64], t: f64) -> f64 {
    coefficients.iter().rev().fold(0.0, |value, a| (value + a) * t)
}

#[cfg(test)]
mod tests {
    use latentkit_estimators::mcc_spearman;
    use rand::SeedableRng;

    use super::*;
    use crate::models::supervised::copula::Dependence;

    #[test]
    fn the_moments_of_a_linear_log_density_match_their_closed_form() {
        let density = PolynomialDensity::new(&[2.0]);
        assert!((density.mean - (1.0 / 2.0_f64.tanh() - 0.5)).abs() < 1e-7);
        assert!((density.deviation.powi(2) - (0.25 - 2.0_f64.sinh().powi(-2))).abs() < 1e-7);
    }

    #[test]
    fn a_copula_keeps_every_shape_and_gives_its_rank_correlation() {
        use Latent::*;
        let n = 40_000;
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let chain = Copula::new(Dependence::Chain, 3, -0.7, &[]).unwrap();
        for latent in [Binary, Uniform, Laplace, Gaussian, Skewed, Polynomial] {
            let [alone, joined] = [None, chain.as_ref()]
                .map(|copula| latent.draw(n, 3, copula, &[-3.0, 0.0, 4.0], rng));
            let mean = |z: &Mat<f64>, of: fn(f64) -> f64| {
                z.col(2).iter().map(|&z| of(z)).sum::<f64>() / n as f64
            };
            for z in [&alone, &joined] {
                assert!(mean(z, |z| z).abs() < 0.02, "{latent:?}");
                assert!((mean(z, |z| z * z) - 1.0).abs() < 0.04, "{latent:?}");
            }
            let nonlinear = |z: f64| (z - 0.7).tanh();
            assert!(
                (mean(&alone, nonlinear) - mean(&joined, nonlinear)).abs() < 0.015,
                "{latent:?}"
            );
            let with_first = |z: &Mat<f64>, j| {
                mcc_spearman(z.subcols(0, 1), z.subcols(j, 1)).unwrap().pairs[0].2
            };
            assert!(with_first(&alone, 1).abs() < 0.02, "{latent:?}");
            for (j, rho) in [(1, -0.7_f64), (2, 0.49)] {
                let expected =
                    if latent == Binary { 2.0 * rho.asin() } else { 6.0 * (rho / 2.0).asin() };
                let found = with_first(&joined, j);
                assert!((found - expected / std::f64::consts::PI).abs() < 0.02, "{latent:?}");
            }
        }
    }
}
