//! The rows that Ψ averages over: all likely ones, the nodes of a quadrature, or random draws.
//!
//! Ψ is the expected log-likelihood of a row, maximised over the row's scores in a given subspace.

use faer::Mat;
use rand::distr::weighted::WeightedIndex;
use rand::distr::{Distribution, Open01};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use statrs::function::factorial::ln_factorial;

use crate::core::{Context, NoiseMixture, Observation};
use crate::likelihood::Family;
use crate::numerics::linalg;

/// The distribution of a row: a discrete distribution of signals, and that of the cells given the signal.
#[derive(Debug)]
pub(super) struct Population {
    pub observation: Observation,
    /// Each row of this matrix is one signal.
    pub signals: Mat<f64>,
    pub probabilities: Vec<f64>,
}

impl Population {
    /// Returns each signal's component along `normal`, with the signal's probability.
    pub(super) fn projections(&self, normal: [f64; 2]) -> impl Iterator<Item = (f64, f64)> {
        let component = move |x: faer::RowRef<'_, f64>| x[0] * normal[0] + x[1] * normal[1];
        self.signals.row_iter().map(component).zip(self.probabilities.iter().copied())
    }
}

impl Observation {
    /// Returns the scale of the noise, by which rows are divided before they are solved.
    pub(super) fn scale(&self) -> f64 {
        match self {
            Self::Gaussian(scale) | Self::Laplace(scale) => *scale,
            Self::Mixture(noise) => noise.max_root_mean_square(),
            Self::Logistic | Self::Poisson => 1.0,
        }
    }

    /// Returns the part of a cell's log-likelihood that depends on `y` and that the solver's loss leaves out.
    fn saturated_log_likelihood(&self, y: f64) -> f64 {
        if *self == Self::Poisson { Family::Poisson.saturated(y) } else { 0.0 }
    }
}

/// A weighted set of rows that represents the population.
#[derive(Debug)]
pub(super) struct SampleSpace {
    /// The rows, in units of the noise's scale.
    pub rows: Mat<f64>,
    /// The rows' probabilities, which sum to 1.
    pub weights: Vec<f64>,
    /// Each row's saturated log-likelihood. Subtracting the solver's loss from it gives the row's
    /// log-likelihood.
    pub saturated: Vec<f64>,
    pub is_random: bool,
}

/// With more outcomes or nodes than this, Monte Carlo takes over.
const MAX_OUTCOMES: usize = 1 << 18;

/// Outcomes less likely than this are not solved.
const NEGLIGIBLE_PROBABILITY: f64 = 1e-20;

/// Distributions are truncated this many standard deviations from their means.
const TAIL_DEVIATIONS: f64 = 9.0;

/// The quadrature has this many nodes in the narrowest standard deviation. The integrand has kinks, so it takes many.
const NODES_PER_DEVIATION: f64 = 48.0;

impl SampleSpace {
    /// Keeps the outcomes whose relative `probabilities` are not negligible. `cell(outcome,
    /// column)` gives their values.
    fn from_probabilities(
        population: &Population,
        probabilities: &[f64],
        cell: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let total: f64 = probabilities.iter().sum();
        let kept: Vec<usize> = (0..probabilities.len())
            .filter(|&i| probabilities[i] > NEGLIGIBLE_PROBABILITY * total)
            .collect();
        let rows = Mat::from_fn(kept.len(), population.signals.ncols(), |i, j| cell(kept[i], j));
        let saturated = |row: faer::RowRef<'_, f64>| {
            row.iter().map(|&y| population.observation.saturated_log_likelihood(y)).sum()
        };
        Self {
            weights: kept.iter().map(|&i| probabilities[i] / total).collect(),
            saturated: rows.row_iter().map(saturated).collect(),
            rows,
            is_random: false,
        }
    }

    /// Enumerates every likely row of a discrete population. Returns `None` if it is continuous or
    /// has too many outcomes.
    pub(super) fn from_enumeration(population: &Population) -> Option<Self> {
        let (m, d) = population.signals.shape();
        let (sizes, mass): (Vec<usize>, fn(usize, f64) -> f64) = match population.observation {
            Observation::Logistic => {
                (vec![2; d], |y, x| Family::Bernoulli.mean(if y == 1 { x } else { -x }))
            }
            Observation::Poisson => {
                let largest_mean = |j| {
                    population.signals.col(j).iter().fold(0.0, |most: f64, x| most.max(x.exp()))
                };
                let size = |mean: f64| (mean + TAIL_DEVIATIONS * (mean.sqrt() + 1.0)) as usize;
                ((0..d).map(largest_mean).map(size).collect(), |y, x| {
                    (y as f64 * x - x.exp() - ln_factorial(y as u64)).exp()
                })
            }
            _ => return None,
        };
        let count = sizes.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
        let count = count.filter(|&count| count <= MAX_OUTCOMES)?;

        // An outcome's index is a mixed-radix number whose digits are its cells, with the first column lowest.
        let mut probabilities = vec![0.0; count];
        for s in 0..m {
            let mut joint = vec![population.probabilities[s]];
            for (j, &size) in sizes.iter().enumerate() {
                let masses = (0..size).map(|y| mass(y, population.signals[(s, j)]));
                joint = masses.flat_map(|mass| joint.iter().map(move |p| p * mass)).collect();
            }
            probabilities.iter_mut().zip(joint).for_each(|(sum, p)| *sum += p);
        }
        let digit =
            |outcome: usize, j: usize| outcome / sizes[..j].iter().product::<usize>() % sizes[j];
        Some(Self::from_probabilities(population, &probabilities, |outcome, j| {
            digit(outcome, j) as f64
        }))
    }

    /// Builds a quadrature for mixture noise in the plane, or returns `None` if it would need too many nodes.
    ///
    /// Only a row's component along the line's `normal` matters, and that component is again a mixture of Gaussians.
    pub(super) fn from_quadrature(
        population: &Population,
        noise: &NoiseMixture,
        normal: [f64; 2],
    ) -> Option<Self> {
        struct Gaussian {
            weight: f64,
            centre: f64,
            deviation: f64,
        }
        let mut components = Vec::new();
        for (projection, probability) in population.projections(normal) {
            for (p, mean, deviation) in noise.components() {
                for (q, other_mean, other_deviation) in noise.components() {
                    components.push(Gaussian {
                        weight: probability * p * q,
                        centre: projection + normal[0] * mean + normal[1] * other_mean,
                        deviation: (normal[0] * deviation).hypot(normal[1] * other_deviation),
                    });
                }
            }
        }
        let mut low = f64::INFINITY;
        let mut high = f64::NEG_INFINITY;
        for Gaussian { centre, deviation, .. } in &components {
            low = low.min(centre - TAIL_DEVIATIONS * deviation);
            high = high.max(centre + TAIL_DEVIATIONS * deviation);
        }
        let step = noise.min_deviation() / NODES_PER_DEVIATION;
        let count =
            Some((high - low) / step).filter(|&count| count < MAX_OUTCOMES as f64)? as usize + 2;

        let mut densities = vec![0.0; count];
        for Gaussian { weight, centre, deviation } in components {
            let node =
                |side: f64| ((centre + side * TAIL_DEVIATIONS * deviation - low) / step) as usize;
            let first = node(-1.0);
            for (i, density) in (first..).zip(&mut densities[first..=node(1.0)]) {
                let z = (low + i as f64 * step - centre) / deviation;
                *density += weight * (-0.5 * z * z).exp() / deviation;
            }
        }
        Some(Self::from_probabilities(population, &densities, |i, j| {
            (low + i as f64 * step) * normal[j] / noise.max_root_mean_square()
        }))
    }

    /// Draws a Monte Carlo sample of rows.
    pub(super) fn from_draws(population: &Population, draws: usize, context: &Context) -> Self {
        let mut rng = context.rng(0);
        let signals = WeightedIndex::new(&population.probabilities).ok();
        let mut rows = Mat::zeros(draws, population.signals.ncols());
        for i in 0..draws {
            let signal = population
                .signals
                .row(signals.as_ref().map_or(0, |signals| signals.sample(&mut rng)));
            for (y, &x) in rows.row_mut(i).iter_mut().zip(signal.iter()) {
                *y = draw_cell(&population.observation, x, &mut rng);
            }
        }
        let rows = linalg::scale_columns(
            rows.as_ref(),
            &vec![population.observation.scale().recip(); rows.ncols()],
        );
        Self {
            is_random: true,
            ..Self::from_probabilities(population, &vec![1.0; draws], |i, j| rows[(i, j)])
        }
    }
}

/// Draws one cell given its signal `x`.
fn draw_cell(observation: &Observation, x: f64, rng: &mut impl Rng) -> f64 {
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
