//! The distributions of the supervised model's latents.

use std::f64::consts::FRAC_1_SQRT_2;

use latentkit_estimators::choices;
use latentkit_estimators::faer::Mat;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use statrs::distribution::{ContinuousCDF, Normal};

use super::copula::Copula;
use crate::models::distributions::Shape;

choices! {
    /// The shape of each latent.
    pub(crate) enum Latent {
        Binary,
        Uniform,
        Laplace,
        #[serde(alias = "normal")]
        Gaussian,
        /// An exponential less its mean.
        Skewed,
        /// Uniform, and equally correlated unless the model says otherwise.
        Correlated,
        /// Bounded, with a polynomial log density.
        Polynomial,
    }
}

impl Latent {
    /// n × d draws, each with mean 0 and variance 1, that are independent unless a `copula` joins them.
    pub(super) fn draw(
        self,
        (n, d): (usize, usize),
        copula: Option<&Copula>,
        log_density: &[f64],
        rng: &mut ChaCha8Rng,
    ) -> Mat<f64> {
        if let Some(copula) = copula {
            let (normal, quantile) = (copula.draw((n, d), rng), self.quantile(log_density));
            return Mat::from_fn(n, d, |i, j| quantile(normal[(i, j)]));
        }
        let shape = match self {
            Self::Binary => Shape::Binary,
            Self::Uniform | Self::Correlated => Shape::Uniform,
            Self::Laplace => Shape::Laplace,
            Self::Gaussian => Shape::Gaussian,
            Self::Skewed => Shape::Skewed,
            Self::Polynomial => {
                let density = PolynomialDensity::new(log_density);
                return Mat::from_fn(n, d, |_, _| density.standardised(density.draw(rng)));
            }
        };
        shape.matrix((n, d), rng)
    }

    /// The rising map from a standard normal value to one of this shape.
    fn quantile(self, log_density: &[f64]) -> Box<dyn Fn(f64) -> f64 + '_> {
        let below = |g: f64| Normal::standard().cdf(g);
        match self {
            Self::Binary => Box::new(f64::signum),
            Self::Uniform | Self::Correlated => {
                Box::new(move |g| 12.0_f64.sqrt() * (below(g) - 0.5))
            }
            Self::Laplace => {
                Box::new(move |g| (FRAC_1_SQRT_2 * (2.0 * below(-g.abs())).ln()).copysign(g))
            }
            Self::Gaussian => Box::new(|g| g),
            Self::Skewed => Box::new(move |g| -below(-g).ln() - 1.0),
            Self::Polynomial => {
                let density = PolynomialDensity::new(log_density);
                let masses = density.masses_up_to_each_cell();
                Box::new(move |g| {
                    let wanted = below(g) * masses[masses.len() - 1];
                    let cell = masses.partition_point(|&mass| mass < wanted);
                    density.standardised(midpoint(cell as u32))
                })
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

fn midpoint(cell: u32) -> f64 {
    -1.0 + 2.0 / f64::from(CELLS) * (f64::from(cell) + 0.5)
}

impl<'a> PolynomialDensity<'a> {
    fn new(coefficients: &'a [f64]) -> Self {
        let step = 2.0 / f64::from(CELLS);
        let nodes = || (0..CELLS).map(midpoint);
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

    fn standardised(&self, t: f64) -> f64 {
        (t - self.mean) / self.deviation
    }

    /// Up to a common factor.
    fn masses_up_to_each_cell(&self) -> Vec<f64> {
        let add = |total: &mut f64, t: f64| {
            *total += (polynomial(self.coefficients, t) - self.ceiling).exp();
            Some(*total)
        };
        (0..CELLS).map(midpoint).scan(0.0, add).collect()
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
        let (n, rng) = (40_000, &mut ChaCha8Rng::seed_from_u64(1));
        let chain = Copula::new(Dependence::Chain, 3, (-0.7, &[])).unwrap();
        for latent in [Binary, Uniform, Laplace, Gaussian, Skewed, Polynomial] {
            let [alone, joined] = [None, chain.as_ref()]
                .map(|copula| latent.draw((n, 3), copula, &[-3.0, 0.0, 4.0], rng));
            let mean = |z: &Mat<f64>, of: fn(f64) -> f64| {
                z.col(2).iter().map(|&z| of(z)).sum::<f64>() / n as f64
            };
            for z in [&alone, &joined] {
                assert!(mean(z, |z| z).abs() < 0.02, "{latent:?}");
                assert!((mean(z, |z| z * z) - 1.0).abs() < 0.04, "{latent:?}");
            }
            let bent = |z: f64| (z - 0.7).tanh();
            assert!((mean(&alone, bent) - mean(&joined, bent)).abs() < 0.015, "{latent:?}");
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
