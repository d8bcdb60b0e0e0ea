//! The distributions of latents and of noise, before they are scaled.

use std::f64::consts::FRAC_1_SQRT_2;

use latentkit_estimators::choices;
use latentkit_estimators::faer::Mat;
use rand::rngs::{ChaCha8Rng, Xoshiro256PlusPlus};
use rand::{RngExt, SeedableRng};
use rand_distr::{Cauchy, Distribution, Exp1, StandardNormal, StudentT};

const SQRT_3: f64 = 1.732_050_807_568_877_2;

/// Degrees of freedom of `student-t`, and the factor that gives it variance 1.
const STUDENT_DEGREES_OF_FREEDOM: f64 = 5.0;
const STUDENT_SCALE: f64 = 0.774_596_669_241_483_4;

/// One component of a normal mixture.
#[derive(Clone, Copy)]
pub(crate) struct MixtureComponent {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

type Mixture = [MixtureComponent; 2];

const BIMODAL: Mixture = [
    MixtureComponent { weight: 0.8, mean: -0.5, sd: 0.3 },
    MixtureComponent { weight: 0.2, mean: 2.0, sd: 0.3 },
];
pub(crate) const CONTAMINATED: Mixture = [
    MixtureComponent { weight: 0.9, mean: 0.0, sd: 1.0 },
    MixtureComponent { weight: 0.1, mean: 0.0, sd: 10.0 },
];

/// A node of a quadrature rule, with its weight.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub value: f64,
    pub probability: f64,
}

choices! {
    /// A distribution centred on 0, with variance 1 unless it says otherwise.
    pub(crate) enum BaseDistribution {
        #[serde(alias = "normal")]
        Gaussian,
        Uniform,
        Laplace,
        /// Five degrees of freedom.
        StudentT,
        /// An exponential minus its mean.
        Skewed,
        /// ±1.
        Binary,
        /// −0.5 with probability 0.8 and 2 otherwise, plus N(0, 0.3²): variance 1.09.
        Bimodal,
        /// N(0, 1) with probability 0.9 and N(0, 10²) otherwise: variance 10.9.
        Contaminated,
        /// Scale 1, and no variance.
        Cauchy,
    }
}

/// A generator for many draws, seeded from the stream `rng`. It is as portable, and several times as fast.
fn fast_generator(rng: &mut ChaCha8Rng) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::from_rng(rng)
}

/// Fills `draws` with standard normal values, which is where most of a study's time goes.
///
/// The sampler is called with `&mut &mut` generator, a type that no other caller uses. The compiler
/// therefore inlines that instance and keeps the generator in registers, which is twice as fast.
#[inline(never)]
fn fill_normal(draws: &mut [f64], mut rng: Xoshiro256PlusPlus) {
    let mut rng = &mut rng;
    for draw in draws {
        *draw = StandardNormal.sample(&mut rng);
    }
}

impl BaseDistribution {
    /// Fills `draws` with independent values.
    pub(crate) fn fill(self, draws: &mut [f64], rng: &mut ChaCha8Rng) {
        fn fill_with(draws: &mut [f64], mut draw: impl FnMut() -> f64) {
            draws.iter_mut().for_each(|x| *x = draw());
        }
        let rng = &mut fast_generator(rng);
        let sign = |rng: &mut Xoshiro256PlusPlus| f64::from(rng.random::<bool>()) * 2.0 - 1.0;
        let mut mixture = |draws: &mut [f64], components: Mixture| {
            fill_with(draws, || {
                let chosen = components[usize::from(rng.random::<f64>() >= components[0].weight)];
                chosen.mean + chosen.sd * rng.sample::<f64, _>(StandardNormal)
            });
        };
        match self {
            Self::Bimodal => mixture(draws, BIMODAL),
            Self::Contaminated => mixture(draws, CONTAMINATED),
            Self::Gaussian => fill_normal(draws, rng.clone()),
            Self::Uniform => fill_with(draws, || SQRT_3 * (2.0 * rng.random::<f64>() - 1.0)),
            Self::Laplace => {
                fill_with(draws, || FRAC_1_SQRT_2 * sign(rng) * rng.sample::<f64, _>(Exp1))
            }
            Self::Skewed => fill_with(draws, || rng.sample::<f64, _>(Exp1) - 1.0),
            Self::Binary => fill_with(draws, || sign(rng)),
            Self::StudentT => {
                let student = StudentT::new(STUDENT_DEGREES_OF_FREEDOM)
                    .expect("the degrees of freedom must be positive");
                fill_with(draws, || STUDENT_SCALE * student.sample(rng));
            }
            Self::Cauchy => {
                let cauchy = Cauchy::new(0.0, 1.0).expect("the scale is positive");
                fill_with(draws, || cauchy.sample(rng));
            }
        }
    }

    /// Draws an n × d matrix of independent values, column by column.
    pub(crate) fn matrix(self, n: usize, d: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
        let mut draws = Mat::zeros(n, d);
        for j in 0..d {
            self.fill(draws.col_as_slice_mut(j), rng);
        }
        draws
    }

    /// The variance, unless it is infinite.
    pub(crate) fn variance(self) -> Option<f64> {
        let mixture = |components: Mixture| {
            components
                .iter()
                .map(|MixtureComponent { weight, mean, sd }| weight * (mean * mean + sd * sd))
                .sum()
        };
        match self {
            Self::Cauchy => None,
            Self::Bimodal => Some(mixture(BIMODAL)),
            Self::Contaminated => Some(mixture(CONTAMINATED)),
            _ => Some(1.0),
        }
    }

    /// The smallest and largest possible values.
    pub(crate) fn support(self) -> (f64, f64) {
        match self {
            Self::Uniform => (-SQRT_3, SQRT_3),
            Self::Binary => (-1.0, 1.0),
            Self::Skewed => (-1.0, f64::INFINITY),
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    /// Whether E exp(tx) is finite for every t.
    pub(crate) fn has_light_tails(self) -> bool {
        !matches!(self, Self::Laplace | Self::StudentT | Self::Skewed | Self::Cauchy)
    }

    /// The logarithm of the density within the support, up to a constant, and the score ψ = −f′/f.
    pub(crate) fn log_density_and_score(self, x: f64) -> (f64, f64) {
        let mixture = |components: Mixture| {
            let logs = components.map(|MixtureComponent { weight, mean, sd }| {
                (weight / sd).ln() - 0.5 * ((x - mean) / sd).powi(2)
            });
            let largest = logs[0].max(logs[1]);
            let masses = logs.map(|log| (log - largest).exp());
            let scores = components.map(|component| (x - component.mean) / component.sd.powi(2));
            let total = masses[0] + masses[1];
            (largest + total.ln(), (masses[0] * scores[0] + masses[1] * scores[1]) / total)
        };
        let student = |scale: f64, freedom: f64| {
            let width = freedom * scale * scale;
            (
                -0.5 * (freedom + 1.0) * (x * x / width).ln_1p(),
                (freedom + 1.0) * x / (width + x * x),
            )
        };
        match self {
            Self::Gaussian => (-0.5 * x * x, x),
            Self::Uniform | Self::Binary => (0.0, 0.0),
            Self::Laplace => (-x.abs() / FRAC_1_SQRT_2, x.signum() / FRAC_1_SQRT_2),
            Self::StudentT => student(STUDENT_SCALE, STUDENT_DEGREES_OF_FREEDOM),
            Self::Skewed => (-x, 1.0),
            Self::Bimodal => mixture(BIMODAL),
            Self::Contaminated => mixture(CONTAMINATED),
            Self::Cauchy => student(1.0, 1.0),
        }
    }

    /// The Fisher information for location, E ψ². It is infinite, and `None`, if the support has an end.
    pub(crate) fn fisher_information(self) -> Option<f64> {
        const NODES: usize = 2000;
        let square =
            |node: &Node| node.probability * self.log_density_and_score(node.value).1.powi(2);
        self.support().0.is_infinite().then(|| self.quadrature(NODES).iter().map(square).sum())
    }

    /// A quadrature rule of at most `count` nodes, for expectations under the distribution.
    ///
    /// It is the midpoint rule in asinh x, which is fine near 0 and still extends far into the tails.
    pub(crate) fn quadrature(self, count: usize) -> Vec<Node> {
        // The mass beyond the cutoff is negligible.
        let cutoff = match self {
            Self::Binary => {
                return [-1.0, 1.0].map(|value| Node { value, probability: 0.5 }).to_vec();
            }
            Self::Gaussian | Self::Bimodal => 12.0,
            Self::Cauchy => 1e8,
            _ => 1e3,
        };
        let (low, high) = self.support();
        let start = low.max(-cutoff).asinh();
        let end = high.min(cutoff).asinh();
        let node = |index: usize| {
            let t = start + (end - start) * (index as f64 + 0.5) / count as f64;
            let (log_density, _) = self.log_density_and_score(t.sinh());
            Node { value: t.sinh(), probability: log_density.exp() * t.cosh() }
        };
        let nodes: Vec<Node> = (0..count).map(node).filter(|node| node.probability > 0.0).collect();
        let total: f64 = nodes.iter().map(|node| node.probability).sum();
        nodes
            .into_iter()
            .map(|node| Node { probability: node.probability / total, ..node })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::BaseDistribution::*;
    use rand::SeedableRng;

    #[test]
    fn draws_and_nodes_have_the_stated_moments_and_agree_with_each_other() {
        let mut draws = vec![0.0; 200_000];
        for shape in
            [Gaussian, Uniform, Laplace, StudentT, Skewed, Binary, Bimodal, Contaminated, Cauchy]
        {
            shape.fill(&mut draws, &mut super::ChaCha8Rng::seed_from_u64(1));
            let nodes = shape.quadrature(4000);
            let drawn =
                |f: fn(f64) -> f64| draws.iter().map(|&x| f(x)).sum::<f64>() / draws.len() as f64;
            let integral = |f: fn(f64) -> f64| {
                nodes.iter().map(|node| node.probability * f(node.value)).sum::<f64>()
            };
            assert!(
                (drawn(|x| (x - 0.7).tanh()) - integral(|x| (x - 0.7).tanh())).abs() < 0.006,
                "{shape:?}"
            );
            if let Some(variance) = shape.variance() {
                assert!(
                    integral(|x| x).abs() < 1e-5
                        && (integral(|x| x * x) / variance - 1.0).abs() < 1e-5,
                    "{shape:?}"
                );
                assert!((drawn(|x| x * x) / variance - 1.0).abs() < 0.04, "{shape:?}");
            }
        }
    }
}
