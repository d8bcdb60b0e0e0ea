//! The learned marginal density of each latent, which is a mixture of Gaussians.

use std::ops::Range;

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::simd;
use crate::supervised::affine::ScaleShift;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterLayout;
use crate::supervised::engine::register::{Register, registers, registers_mut};

/// The number of Gaussians in a mixture.
pub(super) const GAUSSIANS: usize = 6;

/// The lower bound on a Gaussian's standard deviation, where the latent's own is 1. Without it the
/// likelihood of a discrete latent is unbounded.
const MIN_DEVIATION: f32 = 0.05;

/// The standard deviation that every Gaussian starts with.
const INITIAL_DEVIATION: f64 = 0.5;

const EM_STEPS: usize = 25;

/// Each Gaussian is given this fraction of a row in the M step, so that an empty one stays in place.
const PSEUDO_COUNT: f64 = 0.01;

/// A density is sharp if EM improves on the broad initial mixture by this many nats per row.
/// A uniform latent gains about 0.15, and a binary one 2.
const SHARP_GAIN: f64 = 0.5;

/// Two Gaussians are separate clusters if each has more than the first of these as its weight, and
/// the density midway between them is less than the second times the density at either.
const MIN_CLUSTER_WEIGHT: f64 = 0.05;
const MAX_VALLEY_RATIO: f64 = 0.05;

/// The shape of a latent's distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Modality {
    Smooth,
    /// It is sharp but connected, as continuous latents look under a deep mixing.
    Peaked,
    /// It is sharp and has separate clusters, as a discrete latent does.
    Clustered,
}

/// The first 1000 of `values`. The rows are in random order, so this is a random subsample.
fn subsample(values: &[f64]) -> &[f64] {
    &values[..values.len().min(1000)]
}

/// A univariate mixture of Gaussians.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct GaussianMixture<T = f64> {
    pub weights: [T; GAUSSIANS],
    pub means: [T; GAUSSIANS],
    pub deviations: [T; GAUSSIANS],
}

impl<T: Copy> GaussianMixture<T> {
    /// Converts every parameter to another precision.
    fn cast<U>(&self, convert: fn(T) -> U) -> GaussianMixture<U> {
        GaussianMixture {
            weights: self.weights.map(convert),
            means: self.means.map(convert),
            deviations: self.deviations.map(convert),
        }
    }
}

impl GaussianMixture {
    pub(super) const STANDARD_NORMAL: Self = Self {
        weights: [1.0 / GAUSSIANS as f64; GAUSSIANS],
        means: [0.0; GAUSSIANS],
        deviations: [1.0; GAUSSIANS],
    };

    /// Places broad Gaussians of equal weight at evenly spaced quantiles of standardised `values`.
    pub(super) fn from_quantiles(values: &[f64]) -> Self {
        let mut values = subsample(values).to_vec();
        let count = values.len();
        let quantile = |g: usize| {
            *values.select_nth_unstable_by((2 * g + 1) * count / (2 * GAUSSIANS), f64::total_cmp).1
        };
        Self {
            weights: [1.0 / GAUSSIANS as f64; GAUSSIANS],
            means: std::array::from_fn(quantile),
            deviations: [INITIAL_DEVIATION; GAUSSIANS],
        }
    }

    /// Fits a mixture to standardised `values` by EM.
    pub(super) fn fit(values: &[f64]) -> Self {
        let rounded: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let mut batch = Batch::new(values.len(), 1);
        batch.resize(values.len());
        let mut mixture = Self::from_quantiles(values);
        for _ in 0..EM_STEPS {
            let (cells, mask) = batch.unit_mut_and_mask(0);
            cells[..rounded.len()].copy_from_slice(&rounded);
            let statistics = e_step(&mixture.cast(|value| value as f32), cells, mask);
            mixture.m_step(&statistics, values.len() as f64);
        }
        mixture
    }

    /// Updates the parameters from the `statistics` that the E step found at their present values.
    fn m_step(&mut self, statistics: &SufficientStatistics, rows: f64) {
        for g in 0..GAUSSIANS {
            let count = f64::from(statistics.counts[g]) + PSEUDO_COUNT;
            let sum = f64::from(statistics.sums[g]);
            let squares = f64::from(statistics.squares[g]) + PSEUDO_COUNT;
            let relative_deviation = (squares / count - (sum / count).powi(2)).max(0.0).sqrt();
            self.weights[g] = count / (rows + PSEUDO_COUNT * GAUSSIANS as f64);
            self.means[g] += self.deviations[g] * sum / count;
            self.deviations[g] =
                (self.deviations[g] * relative_deviation).max(MIN_DEVIATION.into());
        }
    }

    /// Classifies the distribution of standardised `values` by a mixture fitted to a subsample.
    ///
    /// It is `Smooth` unless EM gains more than `SHARP_GAIN` nats per row over the initial mixture
    /// of `from_quantiles`. Otherwise it is `Clustered` if the mixture has separate clusters, and
    /// `Peaked` if not. This rule is the project's own heuristic.
    pub(super) fn modality(values: &[f64]) -> Modality {
        let values = subsample(values);
        let fitted = Self::fit(values);
        let broad = Self::from_quantiles(values);
        let gain = fitted.log_likelihood(values) - broad.log_likelihood(values);
        match gain > SHARP_GAIN * values.len() as f64 {
            false => Modality::Smooth,
            true if fitted.has_separate_clusters() => Modality::Clustered,
            true => Modality::Peaked,
        }
    }

    /// Whether there are two Gaussians with weights above `MIN_CLUSTER_WEIGHT`, such that the
    /// density midway between their means is below `MAX_VALLEY_RATIO` times the density at each
    /// mean.
    fn has_separate_clusters(&self) -> bool {
        let log_density = |z: f64| self.log_likelihood(&[z]);
        let are_separate = |a: f64, b: f64| {
            log_density(0.5 * (a + b)) < log_density(a).min(log_density(b)) + MAX_VALLEY_RATIO.ln()
        };
        let heavy = (0..GAUSSIANS).filter(|&g| self.weights[g] > MIN_CLUSTER_WEIGHT);
        let means: Vec<f64> = heavy.map(|g| self.means[g]).collect();
        means.iter().any(|&a| means.iter().any(|&b| are_separate(a, b)))
    }

    /// The sum of the log density over `values`.
    pub(super) fn log_likelihood(&self, values: &[f64]) -> f64 {
        let log_peaks: [f64; GAUSSIANS] = std::array::from_fn(|g| {
            (self.weights[g] / self.deviations[g]).ln() - 0.5 * std::f64::consts::TAU.ln()
        });
        let log_density = |z: &f64| {
            let terms: [f64; GAUSSIANS] = std::array::from_fn(|g| {
                log_peaks[g] - 0.5 * ((z - self.means[g]) / self.deviations[g]).powi(2)
            });
            let largest = terms.into_iter().fold(f64::MIN, f64::max);
            largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln()
        };
        values.iter().map(log_density).sum()
    }

    /// The density of `map` applied to a variable that has this density.
    pub(super) fn rescale(&self, map: ScaleShift) -> Self {
        Self {
            weights: self.weights,
            means: self.means.map(|mean| map.scale * mean + map.shift),
            deviations: self.deviations.map(|deviation| map.scale.abs() * deviation),
        }
    }
}

/// Each Gaussian's sums of r, ru and ru² over the rows, where r is its responsibility for a row and
/// u is that row's z-score under it.
#[derive(Default)]
struct SufficientStatistics {
    counts: [f32; GAUSSIANS],
    sums: [f32; GAUSSIANS],
    squares: [f32; GAUSSIANS],
}

/// The trainable form of the latents' densities. Each mixture has three blocks of parameters: the
/// logits of its weights, its means, and the logarithms of its standard deviations' excess over
/// their lower bound.
#[derive(Clone)]
pub(super) struct TrainableDensities {
    pub range: Range<usize>,
    units: usize,
    /// The number of mixtures, which is `units`, or 1 if all units share one.
    mixtures: usize,
}

impl TrainableDensities {
    pub(super) fn new(layout: &mut ParameterLayout, units: usize, mixtures: usize) -> Self {
        Self { range: layout.allocate(3 * GAUSSIANS * mixtures), units, mixtures }
    }

    /// The index of the first parameter of the mixture of `unit`.
    fn offset(&self, unit: usize) -> usize {
        self.range.start + 3 * GAUSSIANS * (unit % self.mixtures)
    }

    /// Converts the unconstrained parameters of `unit` to its mixture.
    fn mixture(&self, parameters: &[f32], unit: usize) -> GaussianMixture<f32> {
        // The floor on the relative logits keeps every weight's logarithm finite.
        const MIN_LOGIT: f32 = -30.0;
        let (blocks, _) = parameters[self.offset(unit)..].as_chunks::<GAUSSIANS>();
        let largest = blocks[0].into_iter().fold(f32::MIN, f32::max);
        let odds = blocks[0].map(|logit| (logit - largest).max(MIN_LOGIT).exp());
        let total: f32 = odds.iter().sum();
        let deviations = blocks[2].map(|log_excess| MIN_DEVIATION + log_excess.exp());
        GaussianMixture { weights: odds.map(|odds| odds / total), means: blocks[1], deviations }
    }

    /// Reads the mixtures out of `parameters` in double precision.
    pub(super) fn read(&self, parameters: &[f32]) -> Vec<GaussianMixture> {
        (0..self.mixtures).map(|unit| self.mixture(parameters, unit).cast(f64::from)).collect()
    }

    /// Writes `mixtures` into `parameters`. A standard deviation at its bound is raised by a tenth.
    pub(super) fn write(&self, mixtures: &[GaussianMixture], parameters: &mut [f32]) {
        let log_excess = |s: f64| (s as f32 - MIN_DEVIATION).max(0.1 * MIN_DEVIATION).ln();
        for (unit, mixture) in mixtures.iter().enumerate() {
            let (blocks, _) = parameters[self.offset(unit)..].as_chunks_mut::<GAUSSIANS>();
            blocks[0] = mixture.weights.map(|weight| weight.ln() as f32);
            blocks[1] = mixture.means.map(|mean| mean as f32);
            blocks[2] = mixture.deviations.map(log_excess);
        }
    }

    /// Differentiates the negative log-likelihood of `latents`. It overwrites them with the gradient
    /// with respect to them, and writes that of the parameters, summed over the rows, into `gradient`.
    pub(super) fn backward(&self, parameters: &[f32], latents: &mut Batch, gradient: &mut [f32]) {
        let rows = latents.rows() as f32;
        gradient[self.range.clone()].fill(0.0);
        for unit in 0..self.units {
            let mixture = self.mixture(parameters, unit);
            let (values, mask) = latents.unit_mut_and_mask(unit);
            let SufficientStatistics { counts, sums, squares } = e_step(&mixture, values, mask);
            let (blocks, _) = gradient[self.offset(unit)..].as_chunks_mut::<GAUSSIANS>();
            for (g, deviation) in mixture.deviations.into_iter().enumerate() {
                blocks[0][g] += rows * mixture.weights[g] - counts[g];
                blocks[1][g] -= sums[g] / deviation;
                blocks[2][g] += (counts[g] - squares[g]) * (1.0 - MIN_DEVIATION / deviation);
            }
        }
    }
}

/// The E step: returns the sufficient statistics of `values` under `mixture`. `mask` is 1 for a
/// real row and 0 for padding. It also overwrites each value z with −d log q(z)/dz for the
/// mixture's density q, which the same responsibilities give.
#[pulp::with_simd(e_step = simd::arch())]
#[inline(always)]
fn e_step_with<S: Simd>(
    simd: S,
    mixture: &GaussianMixture<f32>,
    values: &mut [f32],
    mask: &[f32],
) -> SufficientStatistics {
    let zero = Register::splat(simd, 0.0);
    let mut scales = [zero; GAUSSIANS];
    let mut shifts = [zero; GAUSSIANS];
    let mut log_peaks = [zero; GAUSSIANS];
    for g in 0..GAUSSIANS {
        let scale = mixture.deviations[g].recip();
        scales[g] = Register::splat(simd, scale);
        shifts[g] = Register::splat(simd, -mixture.means[g] * scale);
        log_peaks[g] = Register::splat(simd, (mixture.weights[g] * scale).ln());
    }
    let mut counts = [zero; GAUSSIANS];
    let mut sums = [zero; GAUSSIANS];
    let mut squares = [zero; GAUSSIANS];
    for (value, &mask) in registers_mut::<S>(values).iter_mut().zip(registers::<S>(mask)) {
        let mut z_scores = [zero; GAUSSIANS];
        let mut terms = [zero; GAUSSIANS];
        let mut largest = Register::splat(simd, f32::MIN);
        for g in 0..GAUSSIANS {
            z_scores[g] = Register(simd, *value).mul_add(scales[g], shifts[g]);
            terms[g] = (z_scores[g] * -0.5).mul_add(z_scores[g], log_peaks[g]);
            largest = largest.max(terms[g]);
        }
        let mut total = zero;
        for term in &mut terms {
            *term = (*term - largest).exp();
            total += *term;
        }
        let normaliser = Register(simd, mask) / total;
        let mut derivative = zero;
        for g in 0..GAUSSIANS {
            let responsibility = terms[g] * normaliser;
            let weighted_z = responsibility * z_scores[g];
            counts[g] += responsibility;
            sums[g] += weighted_z;
            squares[g] = weighted_z.mul_add(z_scores[g], squares[g]);
            derivative = weighted_z.mul_add(scales[g], derivative);
        }
        *value = derivative.1;
    }
    let mut statistics = SufficientStatistics::default();
    for g in 0..GAUSSIANS {
        statistics.counts[g] = counts[g].sum();
        statistics.sums[g] = sums[g].sum();
        statistics.squares[g] = squares[g].sum();
    }
    statistics
}
