//! The rows that Ψ averages over: all likely ones, the nodes of a quadrature, or random draws.

use faer::Mat;
use rand::distr::weighted::WeightedIndex;
use rand::distr::{Distribution, Open01};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use statrs::function::factorial::ln_factorial;

use crate::core::{Context, NoiseMixture, Observation};
use crate::likelihood::Family;
use crate::numerics::linalg;

/// The law of a row: its signal, and its cells given that.
#[derive(Debug)]
pub(super) struct Population {
    pub observation: Observation,
    /// One signal a row.
    pub signals: Mat<f64>,
    pub probabilities: Vec<f64>,
}

impl Population {
    /// Each signal's component along `normal`, with its probability.
    pub(super) fn across(&self, normal: [f64; 2]) -> impl Iterator<Item = (f64, f64)> {
        let component = move |x: faer::RowRef<'_, f64>| x[0] * normal[0] + x[1] * normal[1];
        self.signals.row_iter().map(component).zip(self.probabilities.iter().copied())
    }
}

impl Observation {
    /// The unit in which rows go to the solver.
    pub(super) fn scale(&self) -> f64 {
        match self {
            Self::Gaussian(scale) | Self::Laplace(scale) => *scale,
            Self::Mixture(noise) => noise.widest(),
            Self::Logistic | Self::Poisson => 1.0,
        }
    }

    /// What the solver's loss leaves out of a cell's log-likelihood, beyond a constant.
    fn saturated(&self, y: f64) -> f64 {
        if *self == Self::Poisson { Family::Poisson.saturated(y) } else { 0.0 }
    }
}

#[derive(Debug)]
pub(super) struct SampleSpace {
    /// In units of the noise's scale.
    pub rows: Mat<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    /// What each row's log-likelihood has beyond minus the solver's loss.
    pub saturated: Vec<f64>,
    pub is_random: bool,
}

const MOST_OUTCOMES: usize = 1 << 18;

/// Outcomes less likely than this are not solved.
const NEGLIGIBLE: f64 = 1e-20;

/// Likelihood are cut off this many standard deviations out.
const TAIL: f64 = 9.0;

/// Quadrature nodes in the narrowest standard deviation. The integrand has corners, so it takes many.
const NODES: f64 = 48.0;

impl SampleSpace {
    /// The rows of `cell(outcome, column)` that have some probability.
    fn weighted(
        law: &Population,
        probabilities: &[f64],
        cell: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let total: f64 = probabilities.iter().sum();
        let kept: Vec<usize> =
            (0..probabilities.len()).filter(|&i| probabilities[i] > NEGLIGIBLE * total).collect();
        let rows = Mat::from_fn(kept.len(), law.signals.ncols(), |i, j| cell(kept[i], j));
        let saturated =
            |row: faer::RowRef<'_, f64>| row.iter().map(|&y| law.observation.saturated(y)).sum();
        Self {
            weights: kept.iter().map(|&i| probabilities[i] / total).collect(),
            saturated: rows.row_iter().map(saturated).collect(),
            rows,
            is_random: false,
        }
    }

    /// Every likely row of a discrete law, unless there are too many.
    pub(super) fn enumerated(law: &Population) -> Option<Self> {
        let (m, d) = law.signals.shape();
        let (sizes, mass): (Vec<usize>, fn(usize, f64) -> f64) = match law.observation {
            Observation::Logistic => {
                (vec![2; d], |y, x| Family::Bernoulli.mean(if y == 1 { x } else { -x }))
            }
            Observation::Poisson => {
                let largest_mean =
                    |j| law.signals.col(j).iter().fold(0.0, |most: f64, x| most.max(x.exp()));
                let size = |mean: f64| (mean + TAIL * (mean.sqrt() + 1.0)) as usize;
                ((0..d).map(largest_mean).map(size).collect(), |y, x| {
                    (y as f64 * x - x.exp() - ln_factorial(y as u64)).exp()
                })
            }
            _ => return None,
        };
        let count = sizes.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
        let count = count.filter(|&count| count <= MOST_OUTCOMES)?;

        // An outcome's number has its cells as digits, the first column's lowest.
        let mut probabilities = vec![0.0; count];
        for s in 0..m {
            let mut joint = vec![law.probabilities[s]];
            for (j, &size) in sizes.iter().enumerate() {
                let masses = (0..size).map(|y| mass(y, law.signals[(s, j)]));
                joint = masses.flat_map(|mass| joint.iter().map(move |p| p * mass)).collect();
            }
            probabilities.iter_mut().zip(joint).for_each(|(sum, p)| *sum += p);
        }
        let digit =
            |outcome: usize, j: usize| outcome / sizes[..j].iter().product::<usize>() % sizes[j];
        Some(Self::weighted(law, &probabilities, |outcome, j| digit(outcome, j) as f64))
    }

    /// Under additive noise in the plane, only a row's component along the line's `normal` matters.
    ///
    /// That component is again a mixture of Gaussians, and these are its nodes, unless they are too many.
    pub(super) fn across_line(
        law: &Population,
        noise: &NoiseMixture,
        normal: [f64; 2],
    ) -> Option<Self> {
        let mut components = Vec::new();
        for (across, share) in law.across(normal) {
            for (p, mean, deviation) in noise.components() {
                components.extend(noise.components().map(|(q, other_mean, other_deviation)| {
                    let centre = across + normal[0] * mean + normal[1] * other_mean;
                    (
                        share * p * q,
                        centre,
                        (normal[0] * deviation).hypot(normal[1] * other_deviation),
                    )
                }));
            }
        }
        let low = components.iter().map(|c| c.1 - TAIL * c.2).fold(f64::INFINITY, f64::min);
        let high = components.iter().map(|c| c.1 + TAIL * c.2).fold(f64::NEG_INFINITY, f64::max);
        let step = noise.narrowest() / NODES;
        let count =
            Some((high - low) / step).filter(|&count| count < MOST_OUTCOMES as f64)? as usize + 2;

        let mut densities = vec![0.0; count];
        for (weight, centre, deviation) in components {
            let node = |side: f64| ((centre + side * TAIL * deviation - low) / step) as usize;
            let first = node(-1.0);
            for (i, density) in (first..).zip(&mut densities[first..=node(1.0)]) {
                let z = (low + i as f64 * step - centre) / deviation;
                *density += weight * (-0.5 * z * z).exp() / deviation;
            }
        }
        Some(Self::weighted(law, &densities, |i, j| {
            (low + i as f64 * step) * normal[j] / noise.widest()
        }))
    }

    pub(super) fn drawn(law: &Population, draws: usize, context: &Context) -> Self {
        let mut rng = context.rng(0);
        let signals = WeightedIndex::new(&law.probabilities).ok();
        let mut rows = Mat::zeros(draws, law.signals.ncols());
        for i in 0..draws {
            let signal =
                law.signals.row(signals.as_ref().map_or(0, |signals| signals.sample(&mut rng)));
            for (y, &x) in rows.row_mut(i).iter_mut().zip(signal.iter()) {
                *y = draw(&law.observation, x, &mut rng);
            }
        }
        let rows = linalg::scale_columns(
            rows.as_ref(),
            &vec![law.observation.scale().recip(); rows.ncols()],
        );
        Self { is_random: true, ..Self::weighted(law, &vec![1.0; draws], |i, j| rows[(i, j)]) }
    }
}

fn draw(observation: &Observation, x: f64, rng: &mut impl Rng) -> f64 {
    match observation {
        Observation::Gaussian(deviation) => x + deviation * rng.sample::<f64, _>(StandardNormal),
        Observation::Laplace(scale) => {
            x + scale * (rng.sample::<f64, _>(Open01) / rng.sample::<f64, _>(Open01)).ln()
        }
        Observation::Mixture(noise) => {
            let mut left: f64 = rng.random();
            let passed = noise.proportions().iter().take_while(|&p| {
                left -= p;
                left >= 0.0
            });
            let c = passed.count().min(noise.means().len() - 1);
            x + noise.means()[c] + noise.deviations()[c] * rng.sample::<f64, _>(StandardNormal)
        }
        Observation::Logistic => f64::from(rng.random_bool(Family::Bernoulli.mean(x))),
        Observation::Poisson => {
            rand_distr::Poisson::new(x.exp()).map_or(0.0, |counts| rng.sample(counts))
        }
    }
}
