//! The E step for Gaussian-mixture noise on one tile, which is a block of sixteen rows with one row in
//! each SIMD lane.
//!
//! It runs as several short loops over the columns: one long loop would wait on each exponential in turn.

use std::f64::consts::TAU;

use pulp::Simd;

use crate::core::NoiseMixture;
use crate::low_rank::dense::{CellBuffers, Tile};
use crate::numerics::lanes::{LANES, Lanes};
use crate::simd;

/// A component of the mixture, whose log density times its proportion is `log_constant` − `precision` (r −
/// `mean`)²/2.
#[derive(Clone, Copy)]
pub(super) struct Component {
    log_constant: f64,
    mean: f64,
    precision: f64,
}

impl Component {
    /// Returns the logarithm of the component's proportion times its density at `residual`.
    #[inline(always)]
    fn log_density(self, residual: Lanes) -> Lanes {
        let deviation = residual - self.mean;
        deviation * deviation * (-0.5 * self.precision) + self.log_constant
    }
}

/// Converts the components of `noise` to the form that the E step takes.
pub(super) fn components(noise: &NoiseMixture) -> Vec<Component> {
    let convert = |(proportion, mean, deviation): (f64, f64, f64)| Component {
        log_constant: (proportion / (deviation * TAU.sqrt())).ln(),
        mean,
        precision: deviation.powi(-2),
    };
    noise.components().map(convert).collect()
}

/// A cell's density is at most 8 times its largest component's, so this many such ratios multiply without overflow.
const MAX_FACTORS: usize = 256;

/// Log ratios are clamped here, which keeps negligible ones out of the slow subnormal range.
const MIN_LOG_RATIO: f64 = -200.0;

/// Returns each row's weighted negative log-likelihood at the residuals e = y − `cells.fitted`.
///
/// With r_c a cell's weight times the responsibility of component c, it writes the slope −Σ
/// r_c(e − μ_c)/σ_c² and EM's curvature Σ r_c/σ_c² to `cells`. Its `tallies` receive each row's sums of
/// r_c, r_c(e − μ_c) and r_c(e − μ_c)² for each component.
#[pulp::with_simd(e_step = simd::arch())]
#[inline(always)]
pub(super) fn e_step_with<S: Simd>(
    _: S,
    components: &[Component],
    tile: &Tile<'_>,
    cells: &mut CellBuffers,
) -> Lanes {
    let d = tile.values.len();
    cells.tallies.resize(3 * components.len(), Lanes::ZERO);
    cells.scratch.resize((components.len() + 1) * d, Lanes::ZERO);
    let (densities, ratios) = cells.scratch.split_at_mut(d);
    let largest = match *components {
        [a, b] => density_ratios_of_two::<S>([a, b], tile, &cells.fitted, ratios, densities),
        _ => density_ratios::<S>(components, tile, &cells.fitted, ratios, densities),
    };
    let log_likelihood = largest + sum_log_densities::<S>(tile, densities);

    cells.slopes.fill(Lanes::ZERO);
    cells.curvatures.fill(Lanes::ZERO);
    let tallies = cells.tallies.as_chunks_mut::<3>().0;
    for ((&component, ratios), tally) in components.iter().zip(ratios.chunks_exact(d)).zip(tallies)
    {
        let mut sums = [Lanes::ZERO; 3];
        let inputs = residuals(tile, &cells.fitted).zip(ratios.iter().zip(&*densities));
        for ((residual, (&ratio, &weight_over_density)), (slope, curvature)) in
            inputs.zip(cells.slopes.iter_mut().zip(&mut cells.curvatures))
        {
            let responsibility = ratio * weight_over_density;
            let deviation = residual - component.mean;
            let moment = responsibility * deviation;
            *slope = *slope - moment * component.precision;
            *curvature += responsibility * component.precision;
            sums = [sums[0] + responsibility, sums[1] + moment, sums[2] + moment * deviation];
        }
        *tally = sums;
    }
    Lanes::ZERO - log_likelihood
}

/// Yields the residuals y − x of each column of a tile.
#[inline(always)]
fn residuals<'a>(tile: &Tile<'a>, fitted: &'a [Lanes]) -> impl Iterator<Item = Lanes> + use<'a> {
    tile.values.iter().zip(fitted).map(|(&y, &x)| y - x)
}

/// Returns exp(max(`logarithm`, [`MIN_LOG_RATIO`])) in each lane.
#[inline(always)]
fn clamped_exp<S: Simd>(logarithm: Lanes) -> Lanes {
    let mut ratio = logarithm.max(Lanes::splat(MIN_LOG_RATIO));
    for l in 0..LANES {
        ratio[l] = simd::exp::<S>(ratio[l]);
    }
    ratio
}

/// Writes each component's density divided by the cell's largest to `ratios`, one component after another,
/// and each cell's sum of these to `densities`.
///
/// Returns each row's weighted sum of the largest log densities. This is the log-sum-exp trick.
#[inline(always)]
fn density_ratios<S: Simd>(
    components: &[Component],
    tile: &Tile<'_>,
    fitted: &[Lanes],
    ratios: &mut [Lanes],
    densities: &mut [Lanes],
) -> Lanes {
    let d = fitted.len();
    let mut total = Lanes::ZERO;
    for (j, (residual, &w)) in residuals(tile, fitted).zip(tile.weights).enumerate() {
        let mut largest = Lanes::splat(f64::MIN);
        for component in components {
            largest = largest.max(component.log_density(residual));
        }
        for (c, component) in components.iter().enumerate() {
            ratios[c * d + j] = component.log_density(residual) - largest;
        }
        total += w * largest;
    }
    densities.fill(Lanes::ZERO);
    for ratios in ratios.chunks_exact_mut(d) {
        for (ratio, density) in ratios.iter_mut().zip(&mut *densities) {
            *ratio = clamped_exp::<S>(*ratio);
            *density += *ratio;
        }
    }
    total
}

/// Does what [`density_ratios`] does with one exponential for each cell, since the larger of two ratios is 1.
#[inline(always)]
fn density_ratios_of_two<S: Simd>(
    components: [Component; 2],
    tile: &Tile<'_>,
    fitted: &[Lanes],
    ratios: &mut [Lanes],
    densities: &mut [Lanes],
) -> Lanes {
    let (firsts, seconds) = ratios.split_at_mut(fitted.len());
    let mut total = Lanes::ZERO;
    for ((residual, &w), log_ratio) in residuals(tile, fitted).zip(tile.weights).zip(&mut *firsts) {
        let first = components[0].log_density(residual);
        let second = components[1].log_density(residual);
        *log_ratio = first - second;
        total += w * first.max(second);
    }
    for ((first, second), density) in firsts.iter_mut().zip(seconds).zip(densities) {
        let log_ratio = *first;
        let smaller = clamped_exp::<S>(Lanes::from_fn(|l| -log_ratio[l].abs()));
        *first = Lanes::from_fn(|l| if log_ratio[l] > 0.0 { 1.0 } else { smaller[l] });
        *second = Lanes::from_fn(|l| if log_ratio[l] > 0.0 { smaller[l] } else { 1.0 });
        *density = smaller + 1.0;
    }
    total
}

/// Returns Σⱼ wⱼ ln pⱼ for each row, where p is `densities` and w holds the tile's weights. Replaces
/// each pⱼ by wⱼ/pⱼ.
#[inline(always)]
fn sum_log_densities<S: Simd>(tile: &Tile<'_>, densities: &mut [Lanes]) -> Lanes {
    // With weights of 0 and 1, one logarithm serves a whole run of cells.
    let run = if tile.rows.is_unweighted { MAX_FACTORS } else { 1 };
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
