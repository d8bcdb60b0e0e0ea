//! The population of the low-rank model, whose rows y are drawn given the signal x = b + Vu with latents u.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::linalg;
use statrs::function::logistic::logistic;

use super::parameters::{LowRank, Response};
use crate::models::population::{Moments, Patterns};

/// The quadrature nodes for each latent at ranks 1, 2 and 3, for moments and for patterns. Higher ranks have neither.
const MOMENT_NODES: [usize; 3] = [2000, 240, 90];
const PATTERN_NODES: [usize; 3] = [160, 60, 28];

/// For a bounded function, nodes with a lower probability than this are left out.
const MIN_NODE_PROBABILITY: f64 = 1e-10;

/// Above this many multiplications, columns or patterns, the work takes too long.
const MAX_MULTIPLICATIONS: usize = 200_000_000;
const MAX_COLUMNS: usize = 2000;
const MAX_PATTERNS: usize = 4096;

/// The distribution of the signal, discretised on a product grid of the latents.
pub(super) struct SignalGrid {
    /// The latents at each node, before they are scaled.
    pub latents: Mat<f64>,
    /// The signal at each node, one a row.
    pub signals: Mat<f64>,
    pub probabilities: Vec<f64>,
}

impl LowRank {
    /// The grid with this `count` of nodes for each latent under the `directions` V, less the nodes whose
    /// probability is at most `negligible`.
    fn pruned_grid(&self, directions: &Mat<f64>, count: usize, negligible: f64) -> SignalGrid {
        let nodes = self.latent.quadrature(count);
        // Digit a of a point, in base `nodes.len()`, selects the node of latent a.
        let node = |point: usize, a: usize| nodes[point / nodes.len().pow(a as u32) % nodes.len()];
        let probability =
            |point: usize| (0..self.rank).map(|a| node(point, a).probability).product::<f64>();
        let points: Vec<usize> = (0..nodes.len().pow(self.rank as u32))
            .filter(|&point| probability(point) > negligible)
            .collect();
        let latents = Mat::from_fn(points.len(), self.rank, |q, a| node(points[q], a).value);
        let signals = Mat::from_fn(points.len(), self.dim, |q, j| {
            let term = |a: usize| directions[(j, a)] * self.latent_scale(a) * latents[(q, a)];
            self.intercept(j) + (0..self.rank).map(term).sum::<f64>()
        });
        SignalGrid {
            latents,
            signals,
            probabilities: points.into_iter().map(probability).collect(),
        }
    }

    /// A grid for the expectations of bounded functions, under the `directions` V. There is none above rank 3.
    pub(super) fn signal_grid(&self, directions: &Mat<f64>) -> Option<SignalGrid> {
        Some(self.pruned_grid(directions, *PATTERN_NODES.get(self.rank - 1)?, MIN_NODE_PROBABILITY))
    }

    /// The d × d covariance of a row, or its second moments about zero if not `centred`. It is `None` if
    /// it is infinite or cannot be computed.
    pub(crate) fn population_covariance(&self, centred: bool) -> Option<Mat<f64>> {
        let Moments { means, covariance } = self.population_moments(&self.fixed_directions()?)?;
        Some(Mat::from_fn(self.dim, self.dim, |i, j| {
            covariance[(i, j)] + if centred { 0.0 } else { means[i] * means[j] }
        }))
    }

    /// The moments of a complete row under the `directions` V.
    ///
    /// By the law of total covariance, they are those of E[y | x] plus E Var(y | x). The columns are
    /// independent given x, so the latter is diagonal.
    pub(super) fn population_moments(&self, directions: &Mat<f64>) -> Option<Moments> {
        if self.has_weights() || self.dim > MAX_COLUMNS {
            return None;
        }
        let has_link = !self.observation.has_noise_term()
            && !matches!(self.observation, Response::BernoulliMean | Response::PoissonMean);
        if has_link {
            return self.moments_by_quadrature(directions);
        }
        self.latent.variance()?;
        let loadings = self.loadings_along(directions);
        let means: Vec<f64> = (0..self.dim).map(|j| self.intercept(j)).collect();
        let mut covariance = linalg::product(loadings.as_ref(), loadings.transpose());
        for (j, &mean) in means.iter().enumerate() {
            let mean_square = covariance[(j, j)] + mean * mean;
            let noise_variance = || Some(self.noise.variance()? * self.noise_scale(j).powi(2));
            covariance[(j, j)] += match self.observation {
                Response::Additive => noise_variance()?,
                Response::Multiplicative => noise_variance()? * mean_square,
                Response::BernoulliMean => mean - mean_square,
                _ => mean,
            };
        }
        Some(Moments { means, covariance })
    }

    fn moments_by_quadrature(&self, directions: &Mat<f64>) -> Option<Moments> {
        let d = self.dim;
        let count = *MOMENT_NODES.get(self.rank - 1)?;
        let is_log_linear =
            matches!(self.observation, Response::PoissonLog | Response::NegativeBinomialLog);
        let may_be_infinite = is_log_linear && !self.latent.has_light_tails();
        let points = self.latent.quadrature(count).len().pow(self.rank as u32);
        if points * d * d > MAX_MULTIPLICATIONS || may_be_infinite {
            return None;
        }
        let negligible = if is_log_linear { 0.0 } else { f64::EPSILON };
        let SignalGrid { mut signals, probabilities, .. } =
            self.pruned_grid(directions, count, negligible);
        let mut means = vec![0.0; d];
        let mut noise = vec![0.0; d];
        for j in 0..d {
            for (cell, probability) in signals.col_as_slice_mut(j).iter_mut().zip(&probabilities) {
                let (mean, variance) = self.mean_and_variance(*cell);
                means[j] += probability * mean;
                noise[j] += probability * variance;
                *cell = probability.sqrt() * mean;
            }
        }
        let products = linalg::product(signals.transpose(), signals.as_ref());
        let covariance = Mat::from_fn(d, d, |i, j| {
            products[(i.max(j), i.min(j))] - means[i] * means[j] + f64::from(i == j) * noise[j]
        });
        Some(Moments { means, covariance })
    }

    /// The mean and the variance of a discrete cell with this `signal`.
    fn mean_and_variance(&self, signal: f64) -> (f64, f64) {
        let mean = self.observation.mean(signal);
        match self.observation {
            Response::BernoulliMean | Response::BernoulliLogit => (mean, mean * (1.0 - mean)),
            Response::NegativeBinomialLog => (mean, mean + self.dispersion * mean * mean),
            Response::OrdinalLogit => {
                let levels = self.level_probabilities(signal).into_iter().zip(0..);
                let (first, second) =
                    levels.fold((0.0, 0.0), |(first, second), (probability, level)| {
                        (
                            first + probability * f64::from(level),
                            second + probability * f64::from(level * level),
                        )
                    });
                (first, second - first * first)
            }
            _ => (mean, mean),
        }
    }

    /// The probability of each level of a binary or ordinal cell with this `signal`.
    fn level_probabilities(&self, signal: f64) -> Vec<f64> {
        let mut at_least = vec![1.0];
        if self.observation == Response::OrdinalLogit {
            at_least.extend(self.thresholds.iter().map(|threshold| logistic(signal + threshold)));
        } else {
            at_least.push(self.observation.mean(signal));
        }
        at_least.push(0.0);
        at_least.windows(2).map(|pair| pair[0] - pair[1]).collect()
    }

    /// All patterns of a few complete binary or ordinal columns. Digit j of a pattern's number is its value in column j.
    pub(super) fn population_patterns(&self) -> Option<Patterns> {
        let levels = match self.observation {
            Response::BernoulliLogit | Response::BernoulliMean => 2,
            Response::OrdinalLogit => self.thresholds.len() + 1,
            _ => return None,
        };
        let count = levels.checked_pow(u32::try_from(self.dim).ok()?)?;
        if count > MAX_PATTERNS || self.has_missing_cells() {
            return None;
        }
        let grid = self.signal_grid(&self.fixed_directions()?)?;
        let mut probabilities = vec![0.0; count];
        for (signal, &probability) in grid.signals.row_iter().zip(&grid.probabilities) {
            let mut joint = vec![probability];
            for &x in signal.iter() {
                let with_level = |level: f64| joint.iter().map(move |earlier| earlier * level);
                joint = self.level_probabilities(x).into_iter().flat_map(with_level).collect();
            }
            probabilities.iter_mut().zip(joint).for_each(|(sum, term)| *sum += term);
        }
        let values = Mat::from_fn(count, self.dim, |pattern, j| {
            (pattern / levels.pow(j as u32) % levels) as f64
        });
        Some(Patterns { values, probabilities })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::data_model::{DataModel, Draw};
    use crate::models::distributions::BaseDistribution;
    use crate::models::low_rank::parameters::Subspace;

    #[test]
    fn every_kind_of_observation_has_its_population_moments() {
        let bounded = LowRank::default()
            .dim(4)
            .latent(BaseDistribution::Uniform)
            .factor_sd(vec![0.2, 0.1])
            .intercepts(vec![0.5, 0.4]);
        let natural = LowRank::default()
            .dim(4)
            .subspace(Subspace::Fan)
            .slopes(vec![0.3, 0.6])
            .latent(BaseDistribution::Bimodal)
            .intercepts(vec![-1.0, 0.3]);
        let models = [
            bounded.clone().noise(BaseDistribution::Contaminated).noise_sd(vec![0.01, 0.05]),
            bounded.clone().observation(Response::Multiplicative).noise(BaseDistribution::Skewed),
            bounded.clone().observation(Response::BernoulliMean),
            bounded.observation(Response::PoissonMean),
            natural.clone().observation(Response::BernoulliLogit),
            natural.observation(Response::PoissonLog),
        ];
        for model in models {
            let n = 200_000;
            let sample = model.sample(&Draw { n, seed: 1, truth_seed: 2, latents: false }).unwrap();
            let found = sample.values().transpose() * sample.values() / n as f64;
            let wanted = model.population_covariance(false).unwrap();
            assert!((found - &wanted).norm_max() < 0.02 * wanted.norm_max(), "{model:?}");
        }
    }
}
