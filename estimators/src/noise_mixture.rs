//! The density, the sampler and the M step of a Gaussian mixture of noise.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::core::NoiseMixture;

/// No proportion falls below this, so that the logarithm of an empty component stays finite.
const MIN_PROPORTION: f64 = 1e-12;

/// One over-relaxed M step changes a proportion or a deviation by at most this factor, which prevents overflow.
const MAX_STEP_FACTOR: f64 = 1e12;

impl NoiseMixture {
    /// The logarithm of the density at `noise`.
    pub fn log_density(&self, noise: f64) -> f64 {
        let largest = self.log_terms(noise).fold(f64::NEG_INFINITY, f64::max);
        largest + self.log_terms(noise).map(|term| (term - largest).exp()).sum::<f64>().ln()
    }

    /// The posterior probability of each component, given `noise`.
    pub(crate) fn responsibilities(&self, noise: f64) -> impl Iterator<Item = f64> {
        let log_density = self.log_density(noise);
        self.log_terms(noise).map(move |term| (term - log_density).exp())
    }

    /// The logarithm of each component's proportion times its density at `noise`.
    fn log_terms(&self, noise: f64) -> impl Iterator<Item = f64> {
        self.components().map(move |(p, mean, deviation)| {
            (p / (deviation * TAU.sqrt())).ln() - 0.5 * ((noise - mean) / deviation).powi(2)
        })
    }

    /// Each component's proportion, mean and standard deviation.
    pub(crate) fn components(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        (0..self.means.len()).map(|c| (self.proportions[c], self.means[c], self.deviations[c]))
    }

    /// Builds a mixture from (weight, mean, standard deviation) triples. The weights are normalised.
    pub(crate) fn from_components(components: impl Iterator<Item = (f64, f64, f64)>) -> Self {
        let (weights, means, deviations): (Vec<f64>, _, _) = components.collect();
        let total: f64 = weights.iter().sum();
        let proportions = weights.iter().map(|p| (p / total).max(MIN_PROPORTION)).collect();
        Self { proportions, means, deviations }
    }

    /// Draws one value: a component by inversion of the cumulative proportions, and then its Gaussian.
    pub(crate) fn draw(&self, rng: &mut ChaCha8Rng) -> f64 {
        let mut remainder: f64 = rng.random();
        let mut chosen = 0;
        for (c, proportion) in self.proportions.iter().enumerate() {
            remainder -= proportion;
            if remainder < 0.0 {
                chosen = c;
                break;
            }
        }
        self.means[chosen] + self.deviations[chosen] * rng.sample::<f64, _>(StandardNormal)
    }

    /// The smallest standard deviation of a component.
    pub(crate) fn min_deviation(&self) -> f64 {
        self.deviations.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The largest root mean square of a component.
    pub(crate) fn max_root_mean_square(&self) -> f64 {
        self.components().map(|(_, mean, deviation)| mean.hypot(deviation)).fold(0.0, f64::max)
    }

    pub(crate) fn mean(&self) -> f64 {
        self.components().map(|(p, mean, _)| p * mean).sum()
    }

    /// The distribution of (noise + `shift`) × `factor`.
    pub(crate) fn shifted_and_scaled(&self, shift: f64, factor: f64) -> Self {
        let means = self.means.iter().map(|mean| (mean + shift) * factor).collect();
        let deviations = self.deviations.iter().map(|deviation| deviation * factor).collect();
        Self { proportions: self.proportions.clone(), means, deviations }
    }

    /// The distribution of the noise plus an independent Gaussian with the standard deviation `added`.
    pub(crate) fn convolved(&self, added: f64) -> Self {
        Self::from_components(
            self.components().map(|(p, mean, deviation)| (p, mean, deviation.hypot(added))),
        )
    }

    /// The same mixture, with the components ordered by their mean square.
    pub(crate) fn sorted(&self) -> Self {
        let mut components: Vec<_> = self.components().collect();
        let root_mean_square = |&(_, mean, deviation): &(f64, f64, f64)| mean.hypot(deviation);
        components.sort_by(|a, b| root_mean_square(a).total_cmp(&root_mean_square(b)));
        Self::from_components(components.into_iter())
    }

    /// The M step of EM, over-relaxed by the factor `relaxation` (1 is plain EM), with no standard
    /// deviation below `floor`. The means stay fixed unless `free_means` is true.
    ///
    /// `statistics` has Σr, Σre and Σre² for each component in turn, where r is its responsibility
    /// for a residual and e is that residual minus the component's mean.
    pub(crate) fn m_step(
        &self,
        statistics: &[f64],
        free_means: bool,
        floor: f64,
        relaxation: f64,
    ) -> Self {
        let total: f64 = statistics.iter().step_by(3).sum();
        // Positive parameters are over-relaxed on the log scale.
        let relax = |old: f64, new: f64| {
            old * (new / old).powf(relaxation).clamp(1.0 / MAX_STEP_FACTOR, MAX_STEP_FACTOR)
        };
        let update = |c: usize| {
            let [mass, first_moment, second_moment] = statistics.as_chunks().0[c];
            if mass <= MIN_PROPORTION * total {
                return (MIN_PROPORTION, self.means[c], self.deviations[c]);
            }
            let shift = if free_means { first_moment / mass } else { 0.0 };
            let target = (second_moment / mass - shift * shift).max(floor * floor).sqrt();
            let deviation =
                if target > floor { relax(self.deviations[c], target).max(floor) } else { floor };
            (
                relax(self.proportions[c], mass / total),
                self.means[c] + relaxation * shift,
                deviation,
            )
        };
        Self::from_components((0..self.means.len()).map(update))
    }

    /// Whether a loaded mixture has parameters that [`NoiseMixture::new`] accepts.
    pub(crate) fn is_valid(&self) -> bool {
        !self.means.is_empty()
            && Self::new(&self.proportions, &self.means, &self.deviations).is_ok()
    }
}
