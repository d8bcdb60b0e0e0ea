//! Ordered levels 0, 1, …: logit P(y > c) = x − oᶜ, with cuts 0 = o⁰ < o¹ < …. Two levels are a Bernoulli cell.
//!
//! Between cuts a and b, P = σ(x − a) σ(b − x) (1 − eᵃ⁻ᵇ), which cancels nothing and takes one exponential.

use std::ops::Range;

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::cell_law::{AtNodes, CellLaw, STEP};
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// Logits are cut off here, so that `MOST_FACTORS` chances have a product.
const LARGEST_LOGIT: f64 = 70.0;

pub(crate) struct Graded {
    cuts: Vec<f64>,
    levels: Vec<Level>,
}

/// With e = exp(`middle` − x), the two factors are 1/(1 + e `low`) and e `high`/(`is_capped` + e `high`).
#[derive(Clone, Copy)]
struct Level {
    middle: f64,
    low: f64,
    high: f64,
    is_capped: f64,
    /// 1 − eᵃ⁻ᵇ, and the slope of its logarithm in b.
    room: (f64, f64),
}

impl Level {
    /// σ(x − a) σ(b − x), σ(a − x) and σ(x − b), by way of `exp`.
    #[inline(always)]
    fn at(&self, x: f64, exp: impl Fn(f64) -> f64) -> [f64; 3] {
        let e = exp((self.middle - x).clamp(-LARGEST_LOGIT, LARGEST_LOGIT));
        let (low, high) = (e * self.low, e * self.high);
        let inverse = 1.0 / ((1.0 + low) * (self.is_capped + high));
        [
            high * inverse,
            low * (self.is_capped + high) * inverse,
            self.is_capped * (1.0 + low) * inverse,
        ]
    }
}

impl Graded {
    /// From the cuts after the first; `None` unless they rise from 0.
    pub(crate) fn new(own: &[f64]) -> Option<Self> {
        let cuts = [&[0.0], own].concat();
        let end = |middle: f64, low: f64| Level {
            middle,
            low,
            high: 1.0,
            is_capped: 1.0 - low,
            room: (1.0, 0.0),
        };
        let between = |cuts: &[f64]| {
            let gap = cuts[1] - cuts[0];
            let high = (0.5 * gap).min(LARGEST_LOGIT).exp();
            let room = (-(-gap).exp_m1(), gap.exp_m1().recip());
            Level { middle: cuts[0] + 0.5 * gap, low: high.recip(), high, is_capped: 1.0, room }
        };
        let inner = cuts.windows(2).map(between);
        let levels = [end(0.0, 0.0)].into_iter().chain(inner).chain([end(cuts[own.len()], 1.0)]);
        let levels = levels.collect();
        cuts.is_sorted_by(|a, b| a < b).then_some(Self { cuts, levels })
    }

    /// P(y = `level`) at `x`.
    pub(crate) fn chance(&self, level: usize, x: f64) -> f64 {
        self.levels[level].room.0 * self.levels[level].at(x, f64::exp)[0]
    }

    /// P(y > c) at `x`, for each cut c.
    pub(crate) fn chances_above(&self, x: f64) -> impl Iterator<Item = f64> {
        self.cuts.iter().map(move |cut| 1.0 / (1.0 + (cut - x).exp()))
    }
}

impl CellLaw for Graded {
    fn width(&self) -> usize {
        if self.cuts.len() > 1 { 2 } else { 0 }
    }

    fn own_of(&self, y: f64) -> Range<usize> {
        (y as usize).saturating_sub(2)..(y as usize).min(self.cuts.len() - 1)
    }

    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>) {
        let (level, AtNodes { x, chances, own, .. }) = (self.levels[y as usize], nodes);
        if self.cuts.len() == 1 {
            return binary(level, x, chances);
        }
        // The first cut is the intercept, so level 1 has only the cut above it for its own.
        let (first, second) = own.split_at_mut(x.len());
        graded(level, x, chances, if y < 2.0 { [second, first] } else { [first, second] });
    }

    fn multiplies(&self) -> bool {
        true
    }

    fn guide(&self, y: f64, x: f64) -> Derivatives {
        let level = &self.levels[y as usize];
        let [chance, under, over] = level.at(x, f64::exp);
        Derivatives {
            loss: ((x - level.middle).abs() - LARGEST_LOGIT).max(0.0) * (over - under).abs()
                - chance.ln(),
            slope: over - under,
            curvature: under * (1.0 - under) + over * (1.0 - over),
        }
    }

    fn step(&self) -> f64 {
        STEP * self.cuts.windows(2).map(|cuts| cuts[1] - cuts[0]).fold(1.0, f64::min)
    }

    fn means(&self, x: &mut [f64], levels: &[f64]) {
        let predictors = x.to_vec();
        x.fill(levels[0]);
        for (&cut, levels) in self.cuts.iter().zip(levels.windows(2)) {
            add_step(&predictors, (cut, levels[1] - levels[0]), x);
        }
    }

    fn score_moments(&self, x: f64, _: f64) -> (f64, f64) {
        let add = |(mean, square), (above, c): (f64, u32)| {
            (mean + above, square + f64::from(2 * c + 1) * above)
        };
        let (mean, square) = self.chances_above(x).zip(0..).fold((0.0, 0.0), add);
        (mean, square - mean * mean)
    }

    fn noise(&self, mean: f64) -> f64 {
        crate::likelihood::Family::Bernoulli.response_noise(mean)
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let uniform: f64 = rng.random();
        self.chances_above(x).filter(|&above| uniform < above).count() as f64
    }
}

#[pulp::with_simd(binary = simd::arch())]
#[inline(always)]
fn binary_with<S: Simd>(_: S, level: Level, x: &mut [f64], chances: &mut [f64]) {
    for (x, product) in x.iter_mut().zip(chances) {
        let [chance, under, over] = level.at(
            *x,
            #[inline(always)]
            |x| simd::exp::<S>(x),
        );
        (*x, *product) = (over - under, *product * chance);
    }
}

/// The last two take the slopes in the cuts below and above the level.
#[pulp::with_simd(graded = simd::arch())]
#[inline(always)]
fn graded_with<S: Simd>(
    _: S,
    level: Level,
    x: &mut [f64],
    chances: &mut [f64],
    cuts: [&mut [f64]; 2],
) {
    let ([below, above], (room, pull)) = (cuts, level.room);
    for (((x, product), below), above) in x.iter_mut().zip(chances).zip(below).zip(above) {
        let [chance, under, over] = level.at(
            *x,
            #[inline(always)]
            |x| simd::exp::<S>(x),
        );
        (*x, *product) = (over - under, *product * room * chance);
        (*below, *above) = (under + pull, -over - pull);
    }
}

#[pulp::with_simd(add_step = simd::arch())]
#[inline(always)]
fn add_step_with<S: Simd>(_: S, x: &[f64], step: (f64, f64), means: &mut [f64]) {
    let (cut, height) = step;
    for (mean, x) in means.iter_mut().zip(x) {
        *mean += height / (1.0 + simd::exp::<S>(cut - x));
    }
}
