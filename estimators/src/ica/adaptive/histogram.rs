//! A source's values in bins, from which its score function and entropy are estimated at a cost
//! that does not grow with the rows.

use pulp::Simd;

use crate::simd;

/// The bins of a source with at least [`MANY_ROWS`] values. One with fewer has half as many.
const BINS: usize = 256;
const MANY_ROWS: usize = 4000;

/// Values whose bins are found together, in vector registers.
pub(super) const BLOCK: usize = 256;

/// Adding 2⁵² rounds a small non-negative number to a whole one, which then stands in the low bits.
const ROUNDER: f64 = (1_u64 << 52) as f64;

/// Bins of equal width in u = s / (scale + |s|), so that an outlier does not coarsen those of the bulk.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub bins: usize,
    scale: f64,
    lowest: f64,
    /// The bins in a unit of u.
    density: f64,
}

impl Grid {
    /// The grid that spans a centred `source`.
    fn spanning(source: &[f64]) -> Self {
        let extent = measure(source);
        let bins = if source.len() < MANY_ROWS { BINS / 2 } else { BINS };
        let scale = 2.0 * extent.absolute_sum / source.len() as f64;
        let compress = |s: f64| s / (scale + s.abs());
        let lowest = compress(extent.least);
        Self { bins, scale, lowest, density: bins as f64 / (compress(extent.greatest) - lowest) }
    }

    /// The bins' edges in the source's own units, rising.
    fn edges(&self) -> Vec<f64> {
        let edge = |at: usize| {
            let u = self.lowest + at as f64 / self.density;
            self.scale * u / (1.0 - u.abs())
        };
        (0..=self.bins).map(edge).collect()
    }

    /// The greatest width that a bin at the centre can have.
    pub(super) fn resolution(&self) -> f64 {
        2.0 * self.scale / self.bins as f64
    }

    /// Writes the bin of each of the `values`, counted from 1. Beyond the grid it is 0 or `bins` + 1.
    pub(super) fn locate(&self, values: &[f64], places: &mut [u32; BLOCK]) {
        locate(*self, values, places);
    }
}

#[pulp::with_simd(locate = simd::arch())]
#[inline(always)]
fn locate_with<S: Simd>(_: S, grid: Grid, values: &[f64], places: &mut [u32; BLOCK]) {
    let last = (grid.bins + 1) as f64;
    for (place, &s) in places.iter_mut().zip(values) {
        let position = (s / (grid.scale + s.abs()) - grid.lowest) * grid.density + 0.5;
        let position = if position > 0.0 { position } else { 0.0 };
        let position = if position < last { position } else { last };
        *place = (position + ROUNDER).to_bits() as u32;
    }
}

struct Extent {
    least: f64,
    greatest: f64,
    absolute_sum: f64,
}

/// The extent of values that lie on both sides of 0.
#[pulp::with_simd(measure = simd::arch())]
#[inline(always)]
fn measure_with<S: Simd>(simd: S, values: &[f64]) -> Extent {
    let (vectors, rest) = S::as_simd_f64s(values);
    let zero = simd.splat_f64s(0.0);
    let mut least = zero;
    let mut greatest = zero;
    let mut sum = zero;
    for &vector in vectors {
        least = simd.min_f64s(least, vector);
        greatest = simd.max_f64s(greatest, vector);
        // pulp's own absolute value is not inlined under AVX-512.
        sum = simd.add_f64s(sum, simd.max_f64s(vector, simd.sub_f64s(zero, vector)));
    }
    Extent {
        least: rest.iter().copied().fold(simd.reduce_min_f64s(least), f64::min),
        greatest: rest.iter().copied().fold(simd.reduce_max_f64s(greatest), f64::max),
        absolute_sum: simd.reduce_sum_f64s(sum) + rest.iter().map(|s| s.abs()).sum::<f64>(),
    }
}

/// The values of a source with mean 0 and variance 1.
pub(super) struct Histogram {
    pub grid: Grid,
    pub edges: Vec<f64>,
    /// Each bin's share of the values.
    pub shares: Vec<f64>,
    /// How far each bin's mean lies above its lower edge.
    pub offsets: Vec<f64>,
    /// The number of values.
    pub rows: f64,
}

impl Histogram {
    pub(super) fn new(source: &[f64]) -> Self {
        let grid = Grid::spanning(source);
        // Each bin's count and sum.
        let mut totals = vec![[0.0; 2]; grid.bins];
        let mut places = [0; BLOCK];
        for block in source.chunks(BLOCK) {
            grid.locate(block, &mut places);
            for (&s, &place) in block.iter().zip(&places) {
                // Rounding may put an extreme just outside the grid.
                let total = &mut totals[(place as usize).saturating_sub(1).min(grid.bins - 1)];
                total[0] += 1.0;
                total[1] += s;
            }
        }
        let rows = source.len() as f64;
        let edges = grid.edges();
        let offset = |(&[count, sum], edge): (&[f64; 2], &f64)| match count > 0.0 {
            true => sum / count - edge,
            false => 0.0,
        };
        let offsets = totals.iter().zip(&edges).map(offset).collect();
        let shares = totals.iter().map(|[count, _]| count / rows).collect();
        Self { grid, edges, shares, offsets, rows }
    }

    pub(super) fn width(&self, bin: usize) -> f64 {
        self.edges[bin + 1] - self.edges[bin]
    }

    /// The value below which this `share` of the source lies.
    pub(super) fn quantile(&self, share: f64) -> f64 {
        let mut left = share;
        for (bin, &own) in self.shares.iter().enumerate() {
            if own > left {
                return self.edges[bin] + self.width(bin) * left / own;
            }
            left -= own;
        }
        self.edges[self.grid.bins]
    }

    /// The entropy of a standard normal less that of the source.
    ///
    /// It is the plug-in estimate on about 2√n merged bins, with Akaike's penalty for each that is occupied.
    pub(super) fn negentropy(&self) -> f64 {
        let merged = (self.grid.bins as f64 / (2.0 * self.rows.sqrt())).ceil() as usize;
        let mut entropy = -1.0 / self.rows;
        for (group, shares) in self.shares.chunks(merged).enumerate() {
            let share: f64 = shares.iter().sum();
            let width = self.edges[group * merged + shares.len()] - self.edges[group * merged];
            if share > 0.0 {
                entropy += share * (width / share).ln() + 1.0 / self.rows;
            }
        }
        normal_entropy() - entropy
    }
}

/// The entropy of a standard normal.
pub(super) fn normal_entropy() -> f64 {
    0.5 * (1.0 + std::f64::consts::TAU.ln())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uniform_source_has_its_known_quantiles_and_negentropy_on_every_instruction_set() {
        let half_width = 3.0_f64.sqrt();
        let source: Vec<f64> =
            (-10_000..=10_000).map(|i| half_width * f64::from(i) / 1e4).collect();
        let exact = 0.5 * (std::f64::consts::PI * std::f64::consts::E / 6.0).ln();
        simd::on_each_arch(|| {
            let histogram = Histogram::new(&source);
            assert!((histogram.quantile(0.75) - half_width / 2.0).abs() < 1e-3);
            assert!((histogram.negentropy() - exact).abs() < 0.02);
        });
    }
}
