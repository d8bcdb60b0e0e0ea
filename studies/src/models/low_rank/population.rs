//! The population covariance of the low-rank model, whose rows y are drawn given the signal x = b +
//! Vu with latents u.

use latentkit_estimators::faer::Mat;

use super::parameters::{LowRank, Response};

/// The quadrature nodes for each latent at ranks 1, 2 and 3. Higher ranks have no limit computed.
const NODES_BY_RANK: [usize; 3] = [2000, 240, 90];

/// Above this many multiplications or columns, a limit takes too long to compute.
const MAX_MULTIPLICATIONS: usize = 200_000_000;
const MAX_COLUMNS: usize = 2000;

impl LowRank {
    /// The d × d covariance of a row, or its second moments about zero if not `centred`. It is `None` if
    /// it is infinite or cannot be computed.
    pub(crate) fn population_covariance(&self, centred: bool) -> Option<Mat<f64>> {
        let d = self.dim;
        if self.has_weights() || d > MAX_COLUMNS {
            return None;
        }
        let (means, mut covariance) = self.moments_of_conditional_mean()?;
        // By the law of total covariance, E Var(y | x) is added. The columns are independent given x, so it is diagonal.
        for j in 0..d {
            let mean = means[j];
            let mean_square = covariance[(j, j)] + mean * mean;
            let noise_variance = || Some(self.noise.variance()? * self.noise_scale(j).powi(2));
            covariance[(j, j)] += match self.observation {
                Response::Additive => noise_variance()?,
                Response::Multiplicative => noise_variance()? * mean_square,
                Response::BernoulliMean | Response::BernoulliLogit => mean - mean_square,
                Response::PoissonMean | Response::PoissonLog => mean,
                Response::OrdinalLogit | Response::NegativeBinomialLog => return None,
            };
        }
        Some(Mat::from_fn(d, d, |i, j| {
            covariance[(i, j)] + if centred { 0.0 } else { means[i] * means[j] }
        }))
    }

    /// The mean and covariance of E[y | x]: in closed form under an identity link, and otherwise by
    /// quadrature over a product grid of the latents.
    fn moments_of_conditional_mean(&self) -> Option<(Vec<f64>, Mat<f64>)> {
        let directions = self.fixed_directions()?;
        let (d, k) = directions.shape();
        let slope = |j: usize, a: usize| directions[(j, a)] * self.latent_scale(a);
        let observation = self.observation;
        if !matches!(observation, Response::BernoulliLogit | Response::PoissonLog) {
            let variance = self.latent.variance()?;
            let covariance = Mat::from_fn(d, d, |i, j| {
                variance * (0..k).map(|a| slope(i, a) * slope(j, a)).sum::<f64>()
            });
            return Some(((0..d).map(|j| self.intercept(j)).collect(), covariance));
        }

        let nodes = self.latent.quadrature(*NODES_BY_RANK.get(k - 1)?);
        let points = nodes.len().pow(k as u32);
        let may_be_infinite = observation == Response::PoissonLog && !self.latent.has_light_tails();
        if points * d * d > MAX_MULTIPLICATIONS || may_be_infinite {
            return None;
        }
        let mut means = vec![0.0; d];
        let mut second_moments = Mat::<f64>::zeros(d, d);
        for point in 0..points {
            // Digit a of `point`, in base `nodes.len()`, selects the node of latent a.
            let node = |a: usize| nodes[point / nodes.len().pow(a as u32) % nodes.len()];
            let probability: f64 = (0..k).map(|a| node(a).probability).product();
            let signal = |j: usize| {
                self.intercept(j) + (0..k).map(|a| slope(j, a) * node(a).value).sum::<f64>()
            };
            let row: Vec<f64> = (0..d).map(|j| observation.mean(signal(j))).collect();
            for j in 0..d {
                means[j] += probability * row[j];
                for (sum, mean) in second_moments.col_as_slice_mut(j).iter_mut().zip(&row) {
                    *sum += probability * (row[j] * mean);
                }
            }
        }
        let covariance = Mat::from_fn(d, d, |i, j| second_moments[(i, j)] - means[i] * means[j]);
        Some((means, covariance))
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
