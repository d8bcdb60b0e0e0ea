//! The shapes of latents and of noise.

use std::f64::consts::FRAC_1_SQRT_2;

use latentkit_estimators::choices;
use latentkit_estimators::faer::Mat;
use rand::rngs::{ChaCha8Rng, Xoshiro256PlusPlus};
use rand::{RngExt, SeedableRng};
use rand_distr::{Cauchy, Distribution, Exp1, StandardNormal, StudentT};
use statrs::distribution::{Continuous, Normal, StudentsT};

const ROOT_3: f64 = 1.732_050_807_568_877_2;

/// Degrees of freedom of `student-t`, and the factor that gives it variance 1.
const FREEDOM: f64 = 5.0;
const STUDENT_SCALE: f64 = 0.774_596_669_241_483_4;

/// Components of the normal mixtures, as (weight, mean, standard deviation).
const BIMODAL: [(f64, f64, f64); 2] = [(0.8, -0.5, 0.3), (0.2, 2.0, 0.3)];
pub(crate) const CONTAMINATED: [(f64, f64, f64); 2] = [(0.9, 0.0, 1.0), (0.1, 0.0, 10.0)];

choices! {
    /// A distribution centred on 0, with variance 1 unless it says otherwise.
    pub(crate) enum Shape {
        #[serde(alias = "normal")]
        Gaussian,
        Uniform,
        Laplace,
        /// Five degrees of freedom.
        StudentT,
        /// An exponential less its mean.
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
fn bulk(rng: &mut ChaCha8Rng) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::from_rng(rng)
}

/// The loop that most of a study's time goes to. The doubled reference gives it a copy of the sampler
/// with no other caller, which is inlined and keeps the generator in registers: twice as fast.
#[inline(never)]
fn fill_normal(draws: &mut [f64], mut rng: Xoshiro256PlusPlus) {
    let mut rng = &mut rng;
    for draw in draws {
        *draw = StandardNormal.sample(&mut rng);
    }
}

impl Shape {
    /// Fills `draws` with independent values.
    pub(crate) fn fill(self, draws: &mut [f64], rng: &mut ChaCha8Rng) {
        fn each(draws: &mut [f64], mut draw: impl FnMut() -> f64) {
            draws.iter_mut().for_each(|x| *x = draw());
        }
        let rng = &mut bulk(rng);
        let sign = |rng: &mut Xoshiro256PlusPlus| f64::from(rng.random::<bool>()) * 2.0 - 1.0;
        let mut mixture = |draws: &mut [f64], parts: [(f64, f64, f64); 2]| {
            each(draws, || {
                let (_, mean, deviation) = parts[usize::from(rng.random::<f64>() >= parts[0].0)];
                mean + deviation * rng.sample::<f64, _>(StandardNormal)
            });
        };
        match self {
            Self::Bimodal => mixture(draws, BIMODAL),
            Self::Contaminated => mixture(draws, CONTAMINATED),
            Self::Gaussian => fill_normal(draws, rng.clone()),
            Self::Uniform => each(draws, || ROOT_3 * (2.0 * rng.random::<f64>() - 1.0)),
            Self::Laplace => each(draws, || FRAC_1_SQRT_2 * sign(rng) * rng.sample::<f64, _>(Exp1)),
            Self::Skewed => each(draws, || rng.sample::<f64, _>(Exp1) - 1.0),
            Self::Binary => each(draws, || sign(rng)),
            Self::StudentT => {
                let student = StudentT::new(FREEDOM).expect("the degrees of freedom are positive");
                each(draws, || STUDENT_SCALE * student.sample(rng));
            }
            Self::Cauchy => {
                let cauchy = Cauchy::new(0.0, 1.0).expect("the scale is positive");
                each(draws, || cauchy.sample(rng));
            }
        }
    }

    /// n × d independent values.
    pub(crate) fn matrix(self, (n, d): (usize, usize), rng: &mut ChaCha8Rng) -> Mat<f64> {
        let mut draws = Mat::zeros(n, d);
        (0..d).for_each(|j| self.fill(draws.col_as_slice_mut(j), rng));
        draws
    }

    pub(crate) fn variance(self) -> Option<f64> {
        let of_mixture = |parts: [(f64, f64, f64); 2]| {
            parts.iter().map(|(p, mean, sd)| p * (mean * mean + sd * sd)).sum()
        };
        match self {
            Self::Cauchy => None,
            Self::Bimodal => Some(of_mixture(BIMODAL)),
            Self::Contaminated => Some(of_mixture(CONTAMINATED)),
            _ => Some(1.0),
        }
    }

    /// The smallest and largest possible values.
    pub(crate) fn support(self) -> (f64, f64) {
        match self {
            Self::Uniform => (-ROOT_3, ROOT_3),
            Self::Binary => (-1.0, 1.0),
            Self::Skewed => (-1.0, f64::INFINITY),
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    /// Whether E exp(tx) is finite for every t.
    pub(crate) fn has_light_tails(self) -> bool {
        !matches!(self, Self::Laplace | Self::StudentT | Self::Skewed | Self::Cauchy)
    }

    /// The density within the support, up to a constant.
    fn density(self, x: f64) -> f64 {
        let normal = Normal::standard();
        let of_mixture = |parts: [(f64, f64, f64); 2]| {
            parts.iter().map(|(p, mean, sd)| p * normal.pdf((x - mean) / sd) / sd).sum()
        };
        let student = |scale: f64, freedom: f64| {
            StudentsT::new(0.0, scale, freedom).map_or(0.0, |t| t.pdf(x))
        };
        match self {
            Self::Gaussian => normal.pdf(x),
            Self::Uniform | Self::Binary => 1.0,
            Self::Laplace => (-x.abs() / FRAC_1_SQRT_2).exp(),
            Self::StudentT => student(STUDENT_SCALE, FREEDOM),
            Self::Skewed => (-x).exp(),
            Self::Bimodal => of_mixture(BIMODAL),
            Self::Contaminated => of_mixture(CONTAMINATED),
            Self::Cauchy => student(1.0, 1.0),
        }
    }

    /// About `count` (value, probability) pairs that stand for the distribution in an integral.
    ///
    /// It is the midpoint rule in asinh x, which is fine near 0 and still reaches far into the tails.
    pub(crate) fn nodes(self, count: usize) -> Vec<(f64, f64)> {
        let reach = match self {
            Self::Binary => return vec![(-1.0, 0.5), (1.0, 0.5)],
            Self::Gaussian | Self::Bimodal => 12.0,
            Self::Cauchy => 1e8,
            _ => 1e3,
        };
        let (low, high) = self.support();
        let (low, high) = (low.max(-reach).asinh(), high.min(reach).asinh());
        let node = |index: usize| {
            let t = low + (high - low) * (index as f64 + 0.5) / count as f64;
            (t.sinh(), self.density(t.sinh()) * t.cosh())
        };
        let nodes: Vec<(f64, f64)> = (0..count).map(node).filter(|(_, mass)| *mass > 0.0).collect();
        let total: f64 = nodes.iter().map(|(_, mass)| mass).sum();
        nodes.into_iter().map(|(x, mass)| (x, mass / total)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Shape::*;
    use rand::SeedableRng;

    #[test]
    fn draws_and_nodes_have_the_stated_moments_and_agree_with_each_other() {
        let mut draws = vec![0.0; 200_000];
        for shape in
            [Gaussian, Uniform, Laplace, StudentT, Skewed, Binary, Bimodal, Contaminated, Cauchy]
        {
            shape.fill(&mut draws, &mut super::ChaCha8Rng::seed_from_u64(1));
            let nodes = shape.nodes(4000);
            let drawn =
                |f: fn(f64) -> f64| draws.iter().map(|&x| f(x)).sum::<f64>() / draws.len() as f64;
            let integral = |f: fn(f64) -> f64| nodes.iter().map(|&(x, p)| p * f(x)).sum::<f64>();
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
