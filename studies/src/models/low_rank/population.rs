//! The low-rank model's covariance at n = ∞.

use latentkit_estimators::faer::Mat;

use super::parameters::{LowRank, Response};

/// Quadrature nodes for each latent at ranks 1, 2 and 3.
const NODES: [usize; 3] = [2000, 240, 90];

/// Above this many products, a limit is not worth the wait.
const MOST_WORK: usize = 200_000_000;

impl LowRank {
    /// The d × d covariance of a row, or its second moments about zero; `None` if infinite or not computable.
    pub(crate) fn population_covariance(&self, centred: bool) -> Option<Mat<f64>> {
        let d = self.dim;
        if self.has_weights() || d > 2000 {
            return None;
        }
        let (means, mut covariance) = self.moments_of_the_mean()?;
        // The columns are independent given x, so E Var(y | x) adds to the diagonal only.
        for j in 0..d {
            let (mean, square) = (means[j], covariance[(j, j)] + means[j] * means[j]);
            let noise = || Some(self.noise.variance()? * self.noise_scale(j).powi(2));
            covariance[(j, j)] += match self.observation {
                Response::Additive => noise()?,
                Response::Multiplicative => noise()? * square,
                Response::BernoulliMean | Response::BernoulliLogit => mean - square,
                Response::PoissonMean | Response::PoissonLog => mean,
                Response::OrdinalLogit | Response::NegativeBinomialLog => return None,
            };
        }
        Some(Mat::from_fn(d, d, |i, j| {
            covariance[(i, j)] + if centred { 0.0 } else { means[i] * means[j] }
        }))
    }

    /// The mean and covariance of E[y | x].
    fn moments_of_the_mean(&self) -> Option<(Vec<f64>, Mat<f64>)> {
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

        let nodes = self.latent.nodes(*NODES.get(k - 1)?);
        let points = nodes.len().pow(k as u32);
        if points * d * d > MOST_WORK
            || (observation == Response::PoissonLog && !self.latent.has_light_tails())
        {
            return None;
        }
        let (mut means, mut products) = (vec![0.0; d], Mat::<f64>::zeros(d, d));
        for point in 0..points {
            let node = |a: usize| nodes[point / nodes.len().pow(a as u32) % nodes.len()];
            let probability: f64 = (0..k).map(|a| node(a).1).product();
            let mean = |j: usize| {
                observation
                    .mean(self.intercept(j) + (0..k).map(|a| slope(j, a) * node(a).0).sum::<f64>())
            };
            let row: Vec<f64> = (0..d).map(mean).collect();
            for j in 0..d {
                means[j] += probability * row[j];
                products
                    .col_as_slice_mut(j)
                    .iter_mut()
                    .zip(&row)
                    .for_each(|(sum, mean)| *sum += probability * (row[j] * mean));
            }
        }
        let covariance = Mat::from_fn(d, d, |i, j| products[(i, j)] - means[i] * means[j]);
        Some((means, covariance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::data_model::{DataModel, Draw};
    use crate::models::distributions::Shape;
    use crate::models::low_rank::parameters::Subspace;

    #[test]
    fn every_kind_of_observation_has_its_population_moments() {
        let bounded = LowRank::default()
            .dim(4)
            .latent(Shape::Uniform)
            .factor_sd(vec![0.2, 0.1])
            .intercepts(vec![0.5, 0.4]);
        let natural = LowRank::default()
            .dim(4)
            .subspace(Subspace::Fan)
            .slopes(vec![0.3, 0.6])
            .latent(Shape::Bimodal)
            .intercepts(vec![-1.0, 0.3]);
        let models = [
            bounded.clone().noise(Shape::Contaminated).noise_sd(vec![0.01, 0.05]),
            bounded.clone().observation(Response::Multiplicative).noise(Shape::Skewed),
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
