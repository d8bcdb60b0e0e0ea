//! A source's values in bins, from which its score function and entropy are estimated at a cost
//! that does not grow with the rows.

use pulp::Simd;

use crate::simd;

/// The bins of a source with at least [`MANY_ROWS`] values. One with fewer has half as many.
const BINS: usize = 256;
const MANY_ROWS: usize = 4000;

/// The number of values whose bins are found in one call of the vector kernel.
pub(super) const BLOCK_VALUES: usize = 256;

/// Adding 2⁵² rounds a small non-negative number to an integer, which can then be read from the low
/// bits.
const ROUNDING_SHIFT: f64 = (1_u64 << 52) as f64;

/// Bins of equal width in u = s / (scale + |s|), so that an outlier does not coarsen those of the bulk.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub bins: usize,
    scale: f64,
    /// The lower edge of the first bin, on the scale of u.
    min_u: f64,
    /// The number of bins in a unit of u.
    bins_per_unit: f64,
}

impl Grid {
    /// The grid from the minimum to the maximum of a centred `source`, with twice its mean absolute
    /// value as the scale.
    fn spanning(source: &[f64]) -> Self {
        let extent = extent(source);
        let bins = if source.len() < MANY_ROWS { BINS / 2 } else { BINS };
        let scale = 2.0 * extent.absolute_sum / source.len() as f64;
        let compress = |s: f64| s / (scale + s.abs());
        let min_u = compress(extent.min);
        Self { bins, scale, min_u, bins_per_unit: bins as f64 / (compress(extent.max) - min_u) }
    }

    /// The bins' edges in the source's own units, in ascending order.
    fn edges(&self) -> Vec<f64> {
        let edge = |index: usize| {
            let u = self.min_u + index as f64 / self.bins_per_unit;
            self.scale * u / (1.0 - u.abs())
        };
        (0..=self.bins).map(edge).collect()
    }

    /// An upper bound on the width of a bin near s = 0, in the source's own units.
    pub(super) fn resolution(&self) -> f64 {
        2.0 * self.scale / self.bins as f64
    }

    /// Writes the bin of each of the `values`, counted from 1. Beyond the grid it is 0 or `bins` + 1.
    pub(super) fn locate(&self, values: &[f64], indices: &mut [u32; BLOCK_VALUES]) {
        locate(*self, values, indices);
    }
}

/// The kernel of [`Grid::locate`], which has no branches.
#[pulp::with_simd(locate = simd::arch())]
#[inline(always)]
fn locate_with<S: Simd>(_: S, grid: Grid, values: &[f64], indices: &mut [u32; BLOCK_VALUES]) {
    let last = (grid.bins + 1) as f64;
    for (index, &s) in indices.iter_mut().zip(values) {
        let position = (s / (grid.scale + s.abs()) - grid.min_u) * grid.bins_per_unit + 0.5;
        let position = if position > 0.0 { position } else { 0.0 };
        let position = if position < last { position } else { last };
        *index = (position + ROUNDING_SHIFT).to_bits() as u32;
    }
}

struct Extent {
    min: f64,
    max: f64,
    absolute_sum: f64,
}

/// The minimum, the maximum and the sum of absolute values, for values that lie on both sides of 0.
#[pulp::with_simd(extent = simd::arch())]
#[inline(always)]
fn extent_with<S: Simd>(simd: S, values: &[f64]) -> Extent {
    let (vectors, rest) = S::as_simd_f64s(values);
    let zero = simd.splat_f64s(0.0);
    let mut min = zero;
    let mut max = zero;
    let mut sum = zero;
    for &vector in vectors {
        min = simd.min_f64s(min, vector);
        max = simd.max_f64s(max, vector);
        // pulp's own absolute value is not inlined under AVX-512.
        sum = simd.add_f64s(sum, simd.max_f64s(vector, simd.sub_f64s(zero, vector)));
    }
    Extent {
        min: rest.iter().copied().fold(simd.reduce_min_f64s(min), f64::min),
        max: rest.iter().copied().fold(simd.reduce_max_f64s(max), f64::max),
        absolute_sum: simd.reduce_sum_f64s(sum) + rest.iter().map(|s| s.abs()).sum::<f64>(),
    }
}

/// The histogram of a source with mean 0 and variance 1.
pub(super) struct Histogram {
    pub grid: Grid,
    pub edges: Vec<f64>,
    /// The proportion of the values in each bin.
    pub proportions: Vec<f64>,
    /// How far each bin's mean lies above its lower edge.
    pub offsets: Vec<f64>,
    /// The number of values.
    pub rows: f64,
}

impl Histogram {
    /// Bins the values of a `source` on a grid that spans them.
    pub(super) fn new(source: &[f64]) -> Self {
        let grid = Grid::spanning(source);
        // Each bin's count and sum.
        let mut totals = vec![[0.0; 2]; grid.bins];
        let mut indices = [0; BLOCK_VALUES];
        for block in source.chunks(BLOCK_VALUES) {
            grid.locate(block, &mut indices);
            for (&s, &index) in block.iter().zip(&indices) {
                // Rounding may put an extreme just outside the grid.
                let total = &mut totals[(index as usize).saturating_sub(1).min(grid.bins - 1)];
                total[0] += 1.0;
                total[1] += s;
            }
        }
        let rows = source.len() as f64;
        let edges = grid.edges();
        let offset = |(&[count, sum], edge): (&[f64; 2], &f64)| {
            if count > 0.0 { sum / count - edge } else { 0.0 }
        };
        let offsets = totals.iter().zip(&edges).map(offset).collect();
        let proportions = totals.iter().map(|[count, _]| count / rows).collect();
        Self { grid, edges, proportions, offsets, rows }
    }

    pub(super) fn width(&self, bin: usize) -> f64 {
        self.edges[bin + 1] - self.edges[bin]
    }

    /// The value below which this `proportion` of the source lies, interpolated within its bin.
    pub(super) fn quantile(&self, proportion: f64) -> f64 {
        let mut remaining = proportion;
        for (bin, &bin_proportion) in self.proportions.iter().enumerate() {
            if bin_proportion > remaining {
                return self.edges[bin] + self.width(bin) * remaining / bin_proportion;
            }
            remaining -= bin_proportion;
        }
        self.edges[self.grid.bins]
    }

    /// The entropy of a standard normal less that of the source.
    ///
    /// It is the plug-in estimate on about 2√n merged bins, with Akaike's penalty for each that is occupied.
    pub(super) fn negentropy(&self) -> f64 {
        let bins_per_group = (self.grid.bins as f64 / (2.0 * self.rows.sqrt())).ceil() as usize;
        let mut entropy = -1.0 / self.rows;
        for (group, proportions) in self.proportions.chunks(bins_per_group).enumerate() {
            let proportion: f64 = proportions.iter().sum();
            let width = self.edges[group * bins_per_group + proportions.len()]
                - self.edges[group * bins_per_group];
            if proportion > 0.0 {
                entropy += proportion * (width / proportion).ln() + 1.0 / self.rows;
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
