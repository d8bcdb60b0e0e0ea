//! ERM, then the smallest parallelepiped that holds the representation (after Ahuja et al., 2023).
//!
//! Model: as in ERM, with latents that may be correlated, but whose support is a box: each takes its
//! whole range, whatever the others are. With h the whitened representation, it minimises over W
//!
//! ```text
//! Σᵢ log range(wᵢ·h) − log |det W|
//! ```
//!
//! which is the logarithm of the parallelepiped's volume. The latents are Wh.

use faer::MatRef;
use pulp::Simd;

use super::axes::minimise_contrast;
use super::fit::ErmFit;
use super::settings::ErmSupport;
use super::training::Trained;
use super::whitening::Whitening;
use crate::core::{Context, Place, Report, Result, WarningKind};
use crate::numerics::linalg;
use crate::simd;
use crate::supervised::head::mean;

/// The schedule of the soft range's inverse temperature. At the last value the range depends on the
/// rows within about a fifteenth of a standard deviation of each end, which is about the network's error.
const SHARPNESS: &[f64] = &[2.0, 5.0, 15.0];

/// The grid on a pair of latents has about this many rows per cell, and at most this many bins a side.
const ROWS_PER_CELL: f64 = 50.0;
const MAX_BINS: usize = 10;

/// A box with less than this fraction of its cells occupied has empty corners.
const MIN_OCCUPANCY: f64 = 0.9;

/// A latent has no edge if the density in this outer fraction at each end of its range is less than
/// `MIN_EDGE_DENSITY` times its mean density. That ratio is 1 for a uniform, and about 0.05 for a Gaussian.
const EDGE_FRACTION: f64 = 0.1;
const MIN_EDGE_DENSITY: f64 = 0.15;

impl ErmSupport {
    /// Whitens the representation, and changes to the basis in which its bounding box is smallest.
    pub(super) fn second_step(&self, trained: &Trained, context: &Context) -> Result<ErmFit> {
        let whitening = Whitening::new(trained)?;
        let whitened = whitening.whitened();
        let rows = trained.examples.training(&whitened);
        let axes = minimise_contrast(rows, log_soft_range, &[SHARPNESS], self.starts, context)?;
        let mut report = trained.report.clone();
        report.add_step("the search for the smallest box", axes.stop);
        report.starts = self.starts;
        report.starts_agreeing = axes.starts_agreeing;
        let latents = linalg::product(rows, axes.directions.as_ref());
        check_corners(latents.as_ref(), &mut report);
        check_edges(latents.as_ref(), &mut report);
        ErmFit::from_whitened(trained, whitening, axes.directions.transpose(), report, context)
    }
}

/// Returns the logarithm of the smoothed range of `values` v, and overwrites them with its
/// gradient. With β = `sharpness`, that range is (log mean exp(βv) + log mean exp(−βv)) / β.
#[pulp::with_simd(log_soft_range = simd::arch())]
#[inline(always)]
pub(super) fn log_soft_range_with<S: Simd>(_: S, values: &mut [f64], sharpness: f64) -> f64 {
    let (min, max) = min_and_max(values.iter());
    let mut low_weights = vec![0.0; values.len()];
    let mut high_weights = vec![0.0; values.len()];
    for ((value, low), high) in values.iter().zip(&mut low_weights).zip(&mut high_weights) {
        *low = simd::exp::<S>(sharpness * (min - value));
        *high = simd::exp::<S>(sharpness * (value - max));
    }
    let low_total: f64 = low_weights.iter().sum();
    let high_total: f64 = high_weights.iter().sum();
    let count = values.len() as f64;
    let range = max - min + (low_total * high_total / (count * count)).ln() / sharpness;
    let low_factor = (low_total * range).recip();
    let high_factor = (high_total * range).recip();
    for ((value, low), high) in values.iter_mut().zip(&low_weights).zip(&high_weights) {
        *value = high * high_factor - low * low_factor;
    }
    range.ln()
}

#[inline(always)]
fn min_and_max<'a>(values: impl Iterator<Item = &'a f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(min, max), &value| (min.min(value), max.max(value)))
}

/// Records how well the `latents` fill their bounding box, and warns if that occupancy is below
/// `MIN_OCCUPANCY`. It does nothing for a single latent.
///
/// Each pair's box is cut into a grid, and the occupancy is the fraction of its cells that hold a
/// row, averaged over the pairs. Bins that one latent alone leaves empty, as a discrete one does,
/// are not counted. This check is the project's own heuristic.
fn check_corners(latents: MatRef<'_, f64>, report: &mut Report) {
    let (n, rank) = latents.shape();
    if rank < 2 {
        return;
    }
    let bins = ((n as f64 / ROWS_PER_CELL).sqrt() as usize).clamp(2, MAX_BINS);
    let mut binned: Vec<Vec<usize>> = Vec::new();
    for latent in latents.col_iter() {
        let (min, max) = min_and_max(latent.iter());
        let bin =
            |value: &f64| (((value - min) / (max - min) * bins as f64) as usize).min(bins - 1);
        binned.push(latent.iter().map(bin).collect());
    }
    let occupied_cells = |a: usize, b: usize| {
        let mut cells = vec![false; bins * bins];
        binned[a].iter().zip(&binned[b]).for_each(|(i, j)| cells[i * bins + j] = true);
        cells.iter().filter(|&&cell| cell).count() as f64
    };
    let occupied_bins: Vec<f64> = (0..rank).map(|a| occupied_cells(a, a)).collect();
    let mut fractions = Vec::new();
    for b in 0..rank {
        for a in 0..b {
            fractions.push(occupied_cells(a, b) / (occupied_bins[a] * occupied_bins[b]));
        }
    }
    let occupancy = mean(&fractions);
    report.record("box_fill", occupancy);
    if occupancy < MIN_OCCUPANCY {
        let detail = format!(
            "pairs of latents fill only {:.0}% of their bounding box, so its edges do not \
                identify them; they may be so correlated that the corners are empty",
            100.0 * occupancy
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}

/// Records the mean edge density of the `latents`, and warns if it is below `MIN_EDGE_DENSITY` for
/// more than one. A latent's edge density is the share of its rows in the outer `EDGE_FRACTION` at
/// both ends of its range, divided by the share that a uniform distribution has there.
///
/// Latents that taper off can still fill their box, which the search has drawn tight around them.
/// This check is the project's own heuristic.
fn check_edges(latents: MatRef<'_, f64>, report: &mut Report) {
    let (n, rank) = latents.shape();
    let mut densities = Vec::new();
    for latent in latents.col_iter() {
        let (min, max) = min_and_max(latent.iter());
        let margin = EDGE_FRACTION * (max - min);
        let interior = min + margin..max - margin;
        let near_edges = latent.iter().filter(|value| !interior.contains(value)).count();
        densities.push(near_edges as f64 / (2.0 * EDGE_FRACTION * n as f64));
    }
    report.record("edge_density", mean(&densities));
    let without_edge = densities.iter().filter(|&&density| density < MIN_EDGE_DENSITY).count();
    if without_edge > 1 {
        let detail = format!(
            "{without_edge} of the {rank} latents have thin tails and no sharp boundary, \
                so no bounding box identifies them; they may be unbounded"
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}
