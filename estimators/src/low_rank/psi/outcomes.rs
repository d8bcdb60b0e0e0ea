//! The rows that Ψ averages over: all likely ones, the nodes of a quadrature, or random draws.

use faer::Mat;
use rand::distr::{Distribution, Open01, weighted::WeightedIndex};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use statrs::function::factorial::ln_factorial;

use super::{Bernoulli, ExponentialFamily, NoiseMixture, Observation, Psi};
use crate::numerics::linalg;

#[derive(Debug)]
pub(super) struct Outcomes {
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

/// Tails are cut off this many standard deviations out.
const TAIL: f64 = 9.0;

/// Quadrature nodes in the narrowest standard deviation. The integrand has corners, so it takes many.
const NODES: f64 = 48.0;

impl Outcomes {
    /// The rows of `cell(outcome, column)` that have some probability.
    fn weighted(psi: &Psi, probabilities: &[f64], cell: impl Fn(usize, usize) -> f64) -> Self {
        let total: f64 = probabilities.iter().sum();
        let kept: Vec<usize> =
            (0..probabilities.len()).filter(|&i| probabilities[i] > NEGLIGIBLE * total).collect();
        let rows = Mat::from_fn(kept.len(), psi.signals.ncols(), |i, j| cell(kept[i], j));
        let saturated =
            |row: faer::RowRef<'_, f64>| row.iter().map(|&y| psi.observation.saturated(y)).sum();
        Self {
            weights: kept.iter().map(|&i| probabilities[i] / total).collect(),
            saturated: rows.row_iter().map(saturated).collect(),
            rows,
            is_random: false,
        }
    }

    /// Every likely row of a discrete law, unless there are too many.
    pub(super) fn enumerated(psi: &Psi) -> Option<Self> {
        let (m, d) = psi.signals.shape();
        let (sizes, mass): (Vec<usize>, fn(usize, f64) -> f64) = match psi.observation {
            Observation::Logistic => {
                (vec![2; d], |y, x| Bernoulli::mean(if y == 1 { x } else { -x }))
            }
            Observation::Poisson => {
                let largest_mean =
                    |j| psi.signals.col(j).iter().fold(0.0, |most: f64, x| most.max(x.exp()));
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
            let mut joint = vec![psi.probabilities[s]];
            for (j, &size) in sizes.iter().enumerate() {
                let masses = (0..size).map(|y| mass(y, psi.signals[(s, j)]));
                joint = masses.flat_map(|mass| joint.iter().map(move |p| p * mass)).collect();
            }
            probabilities.iter_mut().zip(joint).for_each(|(sum, p)| *sum += p);
        }
        let digit =
            |outcome: usize, j: usize| outcome / sizes[..j].iter().product::<usize>() % sizes[j];
        Some(Self::weighted(psi, &probabilities, |outcome, j| digit(outcome, j) as f64))
    }

    /// Under additive noise in the plane, only a row's component along the line's `normal` matters.
    ///
    /// That component is again a mixture of Gaussians, and these are its nodes, unless they are too many.
    pub(super) fn across_line(psi: &Psi, noise: &NoiseMixture, normal: [f64; 2]) -> Option<Self> {
        let mut components = Vec::new();
        for (across, share) in psi.across(normal) {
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
        Some(Self::weighted(psi, &densities, |i, j| {
            (low + i as f64 * step) * normal[j] / noise.widest()
        }))
    }

    pub(super) fn drawn(psi: &Psi) -> Self {
        let mut rng = psi.context.rng(0);
        let signals = WeightedIndex::new(&psi.probabilities).ok();
        let mut rows = Mat::zeros(psi.draws, psi.signals.ncols());
        for i in 0..psi.draws {
            let signal =
                psi.signals.row(signals.as_ref().map_or(0, |signals| signals.sample(&mut rng)));
            for (y, &x) in rows.row_mut(i).iter_mut().zip(signal.iter()) {
                *y = draw(&psi.observation, x, &mut rng);
            }
        }
        let rows = linalg::scale_columns(
            rows.as_ref(),
            &vec![psi.observation.scale().recip(); rows.ncols()],
        );
        Self { is_random: true, ..Self::weighted(psi, &vec![1.0; psi.draws], |i, j| rows[(i, j)]) }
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
        Observation::Logistic => f64::from(rng.random_bool(Bernoulli::mean(x))),
        Observation::Poisson => {
            rand_distr::Poisson::new(x.exp()).map_or(0.0, |counts| rng.sample(counts))
        }
    }
}
