//! The density, the sampler and the M step of a Gaussian mixture of noise.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::core::NoiseMixture;

/// Keeps the logarithm of a component that has died finite.
const LEAST_PROPORTION: f64 = 1e-12;

impl NoiseMixture {
    /// The logarithm of the density at `noise`.
    pub fn log_density(&self, noise: f64) -> f64 {
        let largest = self.log_terms(noise).fold(f64::NEG_INFINITY, f64::max);
        largest + self.log_terms(noise).map(|term| (term - largest).exp()).sum::<f64>().ln()
    }

    /// Each component's share of the density at `noise`.
    pub(crate) fn responsibilities(&self, noise: f64) -> impl Iterator<Item = f64> {
        let log_density = self.log_density(noise);
        self.log_terms(noise).map(move |term| (term - log_density).exp())
    }

    fn log_terms(&self, noise: f64) -> impl Iterator<Item = f64> {
        self.components().map(move |(p, mean, deviation)| {
            (p / (deviation * TAU.sqrt())).ln() - 0.5 * ((noise - mean) / deviation).powi(2)
        })
    }

    /// Each component's proportion, mean and standard deviation.
    pub(crate) fn components(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        (0..self.means.len()).map(|c| (self.proportions[c], self.means[c], self.deviations[c]))
    }

    /// The mixture of `components`, whose proportions may have any sum.
    pub(crate) fn of(components: impl Iterator<Item = (f64, f64, f64)>) -> Self {
        let (shares, means, deviations): (Vec<f64>, _, _) = components.collect();
        let total: f64 = shares.iter().sum();
        let proportions = shares.iter().map(|p| (p / total).max(LEAST_PROPORTION)).collect();
        Self { proportions, means, deviations }
    }

    pub(crate) fn draw(&self, rng: &mut ChaCha8Rng) -> f64 {
        let mut rest: f64 = rng.random();
        let chosen = self
            .proportions
            .iter()
            .position(|share| {
                rest -= share;
                rest < 0.0
            })
            .unwrap_or(0);
        self.means[chosen] + self.deviations[chosen] * rng.sample::<f64, _>(StandardNormal)
    }

    pub(crate) fn narrowest(&self) -> f64 {
        self.deviations.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The largest root mean square of a component.
    pub(crate) fn widest(&self) -> f64 {
        self.components().map(|(_, mean, deviation)| mean.hypot(deviation)).fold(0.0, f64::max)
    }

    pub(crate) fn mean(&self) -> f64 {
        self.components().map(|(p, mean, _)| p * mean).sum()
    }

    /// The distribution of (noise + `shift`) × `factor`.
    pub(crate) fn mapped(&self, shift: f64, factor: f64) -> Self {
        let means = self.means.iter().map(|mean| (mean + shift) * factor).collect();
        let deviations = self.deviations.iter().map(|deviation| deviation * factor).collect();
        Self { proportions: self.proportions.clone(), means, deviations }
    }

    /// The distribution of the noise plus a Gaussian of standard deviation `blur`.
    pub(crate) fn blurred(&self, blur: f64) -> Self {
        Self::of(self.components().map(|(p, mean, deviation)| (p, mean, deviation.hypot(blur))))
    }

    /// The same mixture, with the components ordered by their mean square.
    pub(crate) fn sorted(&self) -> Self {
        let mut components: Vec<_> = self.components().collect();
        components.sort_by(|a, b| a.1.hypot(a.2).total_cmp(&b.1.hypot(b.2)));
        Self::of(components.into_iter())
    }

    /// The M step from a pass's `tallies`, taken `stride` times over, with no deviation below `floor`.
    pub(crate) fn updated(
        &self,
        tallies: &[f64],
        free_means: bool,
        floor: f64,
        stride: f64,
    ) -> Self {
        let total: f64 = tallies.iter().step_by(3).sum();
        let geometric = |old: f64, new: f64| old * (new / old).powf(stride).clamp(1e-12, 1e12);
        Self::of(self.components().zip(tallies.as_chunks().0).map(
            |(old, &[mass, first, second])| {
                let (p, mean, deviation) = old;
                if mass <= LEAST_PROPORTION * total {
                    return (LEAST_PROPORTION, mean, deviation);
                }
                let shift = if free_means { first / mass } else { 0.0 };
                let spread = (second / mass - shift * shift).max(floor * floor).sqrt();
                let spread =
                    if spread > floor { geometric(deviation, spread).max(floor) } else { floor };
                (geometric(p, mass / total), mean + stride * shift, spread)
            },
        ))
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.means.is_empty()
            && Self::new(&self.proportions, &self.means, &self.deviations).is_ok()
    }
}
