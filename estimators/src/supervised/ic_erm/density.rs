//! The learned density of each component: a mixture of Gaussians.

use std::ops::Range;

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::simd;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterRanges;
use crate::supervised::engine::register::{Register, registers, registers_mut};

/// Gaussians in a mixture.
const BUMPS: usize = 6;

/// The least standard deviation of a bump, against a component's 1. Without it a discrete latent's
/// likelihood has no bound.
const NARROWEST: f32 = 0.05;

/// The standard deviation that bumps start with.
const BROAD: f64 = 0.5;

const EM_STEPS: usize = 25;

/// A component is sharp if its fitted density beats a broad one by this many nats a row.
/// A uniform's does so by about 0.15, and a binary one's by 2.
const SHARP: f64 = 0.5;

/// A gap has less than this share of the density at two bumps that each have more than this weight.
const GAP: f64 = 0.05;

/// How a component's values are spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Modality {
    Smooth,
    /// Sharp but in one piece, as continuous latents look under a deep mixing.
    Peaked,
    /// Sharp, and parted by a gap, as a discrete latent is.
    Clustered,
}

/// The first of `values`, which are in random order: enough to place bumps by.
fn sample(values: &[f64]) -> &[f64] {
    &values[..values.len().min(1000)]
}

/// A mixture of Gaussians.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Density {
    weights: [f64; BUMPS],
    means: [f64; BUMPS],
    deviations: [f64; BUMPS],
}

impl Density {
    /// Equal, broad bumps at evenly spaced quantiles of standardised `values`.
    pub(super) fn spread_over(values: &[f64]) -> Self {
        let (mut values, count) = (sample(values).to_vec(), sample(values).len());
        let quantile = |bump: usize| {
            *values.select_nth_unstable_by((2 * bump + 1) * count / (2 * BUMPS), f64::total_cmp).1
        };
        let means = std::array::from_fn(quantile);
        Self { weights: [1.0 / BUMPS as f64; BUMPS], means, deviations: [BROAD; BUMPS] }
    }

    /// The mixture that EM reaches on standardised `values`.
    pub(super) fn fit(values: &[f64]) -> Self {
        let narrowed: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        let mut batch = Batch::new(values.len(), 1);
        batch.resize(values.len());
        (0..EM_STEPS).fold(Self::spread_over(values), |density, _| {
            let (cells, live) = batch.unit_mut(0);
            cells[..narrowed.len()].copy_from_slice(&narrowed);
            let narrow = |values: [f64; BUMPS]| values.map(|value| value as f32);
            let bumps = Bumps {
                weights: narrow(density.weights),
                means: narrow(density.means),
                deviations: narrow(density.deviations),
            };
            density.improved(&score(&bumps, cells, live), values.len() as f64)
        })
    }

    /// How standardised `values` are spread.
    pub(super) fn modality(values: &[f64]) -> Modality {
        let values = sample(values);
        let fitted = Self::fit(values);
        let gain = fitted.log_likelihood(values) - Self::spread_over(values).log_likelihood(values);
        match gain > SHARP * values.len() as f64 {
            false => Modality::Smooth,
            true if fitted.has_gap() => Modality::Clustered,
            true => Modality::Peaked,
        }
    }

    /// Whether the density all but vanishes between two bumps of some weight.
    fn has_gap(&self) -> bool {
        let height = |z: f64| self.log_likelihood(&[z]);
        let heavy = || self.bumps().filter(|&[weight, ..]| weight > GAP).map(|[_, mean, _]| mean);
        let parted = |a: f64, b: f64| height(0.5 * (a + b)) < height(a).min(height(b)) + GAP.ln();
        heavy().any(|a| heavy().any(|b| parted(a, b)))
    }

    /// The sum of the log density over `values`.
    pub(super) fn log_likelihood(&self, values: &[f64]) -> f64 {
        let heights: [f64; BUMPS] = std::array::from_fn(|bump| {
            (self.weights[bump] / self.deviations[bump]).ln() - 0.5 * std::f64::consts::TAU.ln()
        });
        let log_density = |z: &f64| {
            let terms: [f64; BUMPS] = std::array::from_fn(|bump| {
                heights[bump] - 0.5 * ((z - self.means[bump]) / self.deviations[bump]).powi(2)
            });
            let largest = terms.into_iter().fold(f64::MIN, f64::max);
            largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln()
        };
        values.iter().map(log_density).sum()
    }

    /// Each bump's weight, mean and standard deviation.
    pub(super) fn bumps(&self) -> impl Iterator<Item = [f64; 3]> {
        (0..BUMPS).map(|bump| [self.weights[bump], self.means[bump], self.deviations[bump]])
    }

    /// The density of factor · z + offset.
    pub(super) fn moved(&self, (factor, offset): (f64, f64)) -> Self {
        Self {
            weights: self.weights,
            means: self.means.map(|mean| factor * mean + offset),
            deviations: self.deviations.map(|deviation| factor.abs() * deviation),
        }
    }

    /// The step of EM that follows from the `sums` at this mixture.
    fn improved(&self, sums: &Sums, rows: f64) -> Self {
        let mut next = self.clone();
        for bump in 0..BUMPS {
            // A bump with almost no rows stays where it is.
            let count = f64::from(sums.counts[bump]) + 0.01;
            let (first, second) =
                (f64::from(sums.firsts[bump]), f64::from(sums.seconds[bump]) + 0.01);
            let spread = (second / count - (first / count).powi(2)).max(0.0).sqrt();
            next.weights[bump] = count / (rows + 0.01 * BUMPS as f64);
            next.means[bump] += self.deviations[bump] * first / count;
            next.deviations[bump] = (self.deviations[bump] * spread).max(f64::from(NARROWEST));
        }
        next
    }
}

/// Over the rows, each bump's responsibility r, and ru and ru² with u the standardised distance from it.
#[derive(Default)]
struct Sums {
    counts: [f32; BUMPS],
    firsts: [f32; BUMPS],
    seconds: [f32; BUMPS],
}

/// A [`Density`] in single precision.
struct Bumps {
    weights: [f32; BUMPS],
    means: [f32; BUMPS],
    deviations: [f32; BUMPS],
}

/// The densities as a layer in training. Each has its bumps' log weights, their means, and the
/// logarithms of their standard deviations above the floor.
#[derive(Clone)]
pub(super) struct Densities {
    pub at: Range<usize>,
    units: usize,
    /// One for each unit, or one for all.
    count: usize,
}

impl Densities {
    pub(super) fn new(ranges: &mut ParameterRanges, units: usize, count: usize) -> Self {
        Self { at: ranges.take(3 * BUMPS * count), units, count }
    }

    fn start(&self, unit: usize) -> usize {
        self.at.start + 3 * BUMPS * (unit % self.count)
    }

    fn bumps(&self, parameters: &[f32], unit: usize) -> Bumps {
        let (parts, _) = parameters[self.start(unit)..].as_chunks::<BUMPS>();
        let largest = parts[0].into_iter().fold(f32::MIN, f32::max);
        let odds = parts[0].map(|logit| (logit - largest).max(-30.0).exp());
        let total: f32 = odds.iter().sum();
        let deviations = parts[2].map(|excess| NARROWEST + excess.exp());
        Bumps { weights: odds.map(|odds| odds / total), means: parts[1], deviations }
    }

    pub(super) fn read(&self, parameters: &[f32]) -> Vec<Density> {
        let widen = |bumps: Bumps| Density {
            weights: bumps.weights.map(f64::from),
            means: bumps.means.map(f64::from),
            deviations: bumps.deviations.map(f64::from),
        };
        (0..self.count).map(|unit| widen(self.bumps(parameters, unit))).collect()
    }

    pub(super) fn write(&self, densities: &[Density], parameters: &mut [f32]) {
        for (unit, density) in densities.iter().enumerate() {
            let (parts, _) = parameters[self.start(unit)..].as_chunks_mut::<BUMPS>();
            parts[0] = density.weights.map(|weight| weight.ln() as f32);
            parts[1] = density.means.map(|mean| mean as f32);
            parts[2] = density.deviations.map(|s| (s as f32 - NARROWEST).max(0.1 * NARROWEST).ln());
        }
    }

    /// Replaces `components` by the derivatives of minus their log densities, and writes the
    /// gradient, summed over the rows.
    pub(super) fn backward(
        &self,
        parameters: &[f32],
        components: &mut Batch,
        gradient: &mut [f32],
    ) {
        let rows = components.rows() as f32;
        gradient[self.at.clone()].fill(0.0);
        for unit in 0..self.units {
            let bumps = self.bumps(parameters, unit);
            let (values, live) = components.unit_mut(unit);
            let sums = score(&bumps, values, live);
            let (parts, _) = gradient[self.start(unit)..].as_chunks_mut::<BUMPS>();
            for (bump, deviation) in bumps.deviations.into_iter().enumerate() {
                parts[0][bump] += rows * bumps.weights[bump] - sums.counts[bump];
                parts[1][bump] -= sums.firsts[bump] / deviation;
                parts[2][bump] +=
                    (sums.counts[bump] - sums.seconds[bump]) * (1.0 - NARROWEST / deviation);
            }
        }
    }
}

/// Replaces `values` by the derivatives of minus their log density.
#[pulp::with_simd(score = simd::arch())]
#[inline(always)]
fn score_with<S: Simd>(simd: S, bumps: &Bumps, values: &mut [f32], live: &[f32]) -> Sums {
    let zero = Register::splat(simd, 0.0);
    let (mut precisions, mut offsets, mut heights) = ([zero; BUMPS], [zero; BUMPS], [zero; BUMPS]);
    for bump in 0..BUMPS {
        let precision = bumps.deviations[bump].recip();
        precisions[bump] = Register::splat(simd, precision);
        offsets[bump] = Register::splat(simd, -bumps.means[bump] * precision);
        heights[bump] = Register::splat(simd, (bumps.weights[bump] * precision).ln());
    }
    let (mut counts, mut firsts, mut seconds) = ([zero; BUMPS], [zero; BUMPS], [zero; BUMPS]);
    for (value, &live) in registers_mut::<S>(values).iter_mut().zip(registers::<S>(live)) {
        let (mut distances, mut terms) = ([zero; BUMPS], [zero; BUMPS]);
        let mut largest = Register::splat(simd, f32::MIN);
        for bump in 0..BUMPS {
            distances[bump] = Register(simd, *value).mul_add(precisions[bump], offsets[bump]);
            terms[bump] = (distances[bump] * -0.5).mul_add(distances[bump], heights[bump]);
            largest = largest.max(terms[bump]);
        }
        let mut total = zero;
        for term in &mut terms {
            *term = (*term - largest).exp();
            total += *term;
        }
        let (share, mut derivative) = (Register(simd, live) / total, zero);
        for bump in 0..BUMPS {
            let responsibility = terms[bump] * share;
            let pull = responsibility * distances[bump];
            counts[bump] += responsibility;
            firsts[bump] += pull;
            seconds[bump] = pull.mul_add(distances[bump], seconds[bump]);
            derivative = pull.mul_add(precisions[bump], derivative);
        }
        *value = derivative.1;
    }
    let mut sums = Sums::default();
    for bump in 0..BUMPS {
        sums.counts[bump] = counts[bump].sum();
        sums.firsts[bump] = firsts[bump].sum();
        sums.seconds[bump] = seconds[bump].sum();
    }
    sums
}
