//! The mixture's E step on one tile.
//!
//! It runs as several short loops over the columns: one long loop would wait on each exponential in turn.

use std::f64::consts::TAU;

use pulp::Simd;

use super::dense::{Cells, Tile};
use crate::core::NoiseMixture;
use crate::numerics::lanes::{LANES, Lanes};
use crate::simd;

/// A component's log density is `level` − `precision` (r − `mean`)²/2.
#[derive(Clone, Copy)]
pub(super) struct Term {
    level: f64,
    mean: f64,
    precision: f64,
}

impl Term {
    #[inline(always)]
    fn at(self, residual: Lanes) -> Lanes {
        let gap = residual - self.mean;
        gap * gap * (-0.5 * self.precision) + self.level
    }
}

pub(super) fn terms(noise: &NoiseMixture) -> Vec<Term> {
    let term = |(p, mean, deviation): (f64, f64, f64)| Term {
        level: (p / (deviation * TAU.sqrt())).ln(),
        mean,
        precision: deviation.powi(-2),
    };
    noise.components().map(term).collect()
}

/// A cell's density, relative to its largest term, is at most 8. So many of them multiply without overflow.
const FACTORS: usize = 256;

/// Keeps a share too small to matter out of the slow subnormal range.
const LEAST_LOG_SHARE: f64 = -200.0;

/// Each row's negative log-likelihood. Fills in the cells' slopes, curvatures and tallies.
#[pulp::with_simd(expect = simd::arch())]
#[inline(always)]
pub(super) fn expect_with<S: Simd>(
    _: S,
    terms: &[Term],
    tile: &Tile<'_>,
    cells: &mut Cells,
) -> Lanes {
    let d = tile.values.len();
    cells.tallies.resize(3 * terms.len(), Lanes::ZERO);
    cells.scratch.resize((terms.len() + 1) * d, Lanes::ZERO);
    let (densities, shares) = cells.scratch.split_at_mut(d);
    let largest = match *terms {
        [a, b] => shares_of_two::<S>([a, b], tile, &cells.fitted, shares, densities),
        _ => shares_of_any::<S>(terms, tile, &cells.fitted, shares, densities),
    };
    let log_likelihood = largest + take_logarithms::<S>(tile, densities);

    cells.slopes.fill(Lanes::ZERO);
    cells.curvatures.fill(Lanes::ZERO);
    let tallies = cells.tallies.as_chunks_mut::<3>().0;
    for ((&term, shares), tally) in terms.iter().zip(shares.chunks_exact(d)).zip(tallies) {
        let mut sums = [Lanes::ZERO; 3];
        let inputs = residuals(tile, &cells.fitted).zip(shares.iter().zip(&*densities));
        for ((residual, (&share, &per_share)), (slope, curvature)) in
            inputs.zip(cells.slopes.iter_mut().zip(&mut cells.curvatures))
        {
            let (responsibility, gap) = (share * per_share, residual - term.mean);
            let first = responsibility * gap;
            *slope = *slope - first * term.precision;
            *curvature += responsibility * term.precision;
            sums = [sums[0] + responsibility, sums[1] + first, sums[2] + first * gap];
        }
        *tally = sums;
    }
    Lanes::ZERO - log_likelihood
}

#[inline(always)]
fn residuals<'a>(tile: &Tile<'a>, fitted: &'a [Lanes]) -> impl Iterator<Item = Lanes> + use<'a> {
    tile.values.iter().zip(fitted).map(|(&y, &x)| y - x)
}

#[inline(always)]
fn share_from_log<S: Simd>(logarithm: Lanes) -> Lanes {
    let mut share = logarithm.max(Lanes::splat(LEAST_LOG_SHARE));
    for l in 0..LANES {
        share[l] = simd::exp::<S>(share[l]);
    }
    share
}

/// Writes each term as a share of the cell's largest, term after term, and the shares' sums to `densities`.
///
/// Returns the weighted sum of the largest terms' logarithms.
#[inline(always)]
fn shares_of_any<S: Simd>(
    terms: &[Term],
    tile: &Tile<'_>,
    fitted: &[Lanes],
    shares: &mut [Lanes],
    densities: &mut [Lanes],
) -> Lanes {
    let (d, mut total) = (fitted.len(), Lanes::ZERO);
    for (j, (residual, &w)) in residuals(tile, fitted).zip(tile.weights).enumerate() {
        let mut largest = Lanes::splat(f64::MIN);
        for term in terms {
            largest = largest.max(term.at(residual));
        }
        for (c, term) in terms.iter().enumerate() {
            shares[c * d + j] = term.at(residual) - largest;
        }
        total += w * largest;
    }
    densities.fill(Lanes::ZERO);
    for shares in shares.chunks_exact_mut(d) {
        for (share, density) in shares.iter_mut().zip(&mut *densities) {
            *share = share_from_log::<S>(*share);
            *density += *share;
        }
    }
    total
}

/// [`shares_of_any`] with one exponential a cell, since the larger term's share is 1.
#[inline(always)]
fn shares_of_two<S: Simd>(
    terms: [Term; 2],
    tile: &Tile<'_>,
    fitted: &[Lanes],
    shares: &mut [Lanes],
    densities: &mut [Lanes],
) -> Lanes {
    let (firsts, seconds) = shares.split_at_mut(fitted.len());
    let mut total = Lanes::ZERO;
    for ((residual, &w), lead) in residuals(tile, fitted).zip(tile.weights).zip(&mut *firsts) {
        let (first, second) = (terms[0].at(residual), terms[1].at(residual));
        *lead = first - second;
        total += w * first.max(second);
    }
    for ((first, second), density) in firsts.iter_mut().zip(seconds).zip(densities) {
        let lead = *first;
        let smaller = share_from_log::<S>(Lanes::from_fn(|l| -lead[l].abs()));
        *first = Lanes::from_fn(|l| if lead[l] > 0.0 { 1.0 } else { smaller[l] });
        *second = Lanes::from_fn(|l| if lead[l] > 0.0 { smaller[l] } else { 1.0 });
        *density = smaller + 1.0;
    }
    total
}

/// The weighted sum of the `densities`' logarithms. Leaves weight / density in their place.
#[inline(always)]
fn take_logarithms<S: Simd>(tile: &Tile<'_>, densities: &mut [Lanes]) -> Lanes {
    // With weights of 0 and 1, one logarithm serves a whole run of cells.
    let run = if tile.margin.is_unweighted { FACTORS } else { 1 };
    let mut total = Lanes::ZERO;
    for (densities, weights) in densities.chunks_mut(run).zip(tile.weights.chunks(run)) {
        let mut product = Lanes::splat(1.0);
        for (density, &w) in densities.iter_mut().zip(weights) {
            let old = *density;
            product = product * Lanes::from_fn(|l| if w[l] > 0.0 { old[l] } else { 1.0 });
            *density = Lanes::from_fn(|l| w[l] / old[l]);
        }
        let weight = if run == 1 { weights[0] } else { Lanes::splat(1.0) };
        for l in 0..LANES {
            total[l] += weight[l] * simd::ln::<S>(product[l]);
        }
    }
    total
}
