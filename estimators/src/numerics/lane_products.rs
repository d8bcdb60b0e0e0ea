//! Matrix products of a tile of sixteen rows.
//!
//! Each keeps up to twelve registers of sums, which leaves AVX2 just enough for the factors.

use pulp::Simd;

use super::lanes::{LANES, Lanes};
use crate::simd;

/// The most columns of a product that are summed at once.
const GROUP: usize = 6;

/// A matrix packed to multiply tiles from the right, in groups of columns of about equal size.
pub(crate) struct PackedMatrix {
    height: usize,
    sizes: Vec<usize>,
    entries: Vec<f64>,
}

impl PackedMatrix {
    pub(crate) fn new(height: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let groups = width.div_ceil(GROUP);
        let (mut sizes, mut entries) = (Vec::new(), Vec::with_capacity(height * width));
        for group in 0..groups {
            let columns = group * width / groups..(group + 1) * width / groups;
            (0..height).for_each(|j| entries.extend(columns.clone().map(|c| entry(j, c))));
            sizes.push(columns.len());
        }
        Self { height, sizes, entries }
    }

    /// `product` = `cells` × this
    pub(crate) fn multiply(&self, cells: &[Lanes], product: &mut [Lanes]) {
        multiply(self, None, cells, product);
    }

    /// `product` = `offsets` + the first row + `cells` × the other rows
    pub(crate) fn multiply_affine(&self, offsets: &Lanes, cells: &[Lanes], product: &mut [Lanes]) {
        multiply(self, Some(offsets), cells, product);
    }
}

#[pulp::with_simd(multiply = simd::arch())]
#[inline(always)]
fn multiply_with<S: Simd>(
    simd: S,
    matrix: &PackedMatrix,
    offsets: Option<&Lanes>,
    cells: &[Lanes],
    product: &mut [Lanes],
) {
    let mut first = 0;
    for &size in &matrix.sizes {
        let (entries, product) =
            (&matrix.entries[first * matrix.height..], &mut product[first..first + size]);
        match size {
            1 => multiply_group::<S, 1>(simd, entries, offsets, cells, product),
            2 => multiply_group::<S, 2>(simd, entries, offsets, cells, product),
            3 => multiply_group::<S, 3>(simd, entries, offsets, cells, product),
            4 => multiply_group::<S, 4>(simd, entries, offsets, cells, product),
            5 => multiply_group::<S, 5>(simd, entries, offsets, cells, product),
            _ => multiply_group::<S, GROUP>(simd, entries, offsets, cells, product),
        }
        first += size;
    }
}

/// Two registers of lanes by `G` columns at a time.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
fn multiply_group<S: Simd, const G: usize>(
    simd: S,
    entries: &[f64],
    offsets: Option<&Lanes>,
    cells: &[Lanes],
    product: &mut [Lanes],
) {
    let all = entries.as_chunks::<G>().0;
    for pair in 0..LANES / S::F64_LANES / 2 {
        let (mut sums, mut rows) = ([[simd.splat_f64s(0.0); 2]; G], all);
        if let Some(offsets) = offsets {
            for c in 0..G {
                for r in 0..2 {
                    let offsets = S::as_simd_f64s(&offsets.0).0[2 * pair + r];
                    sums[c][r] = simd.add_f64s(simd.splat_f64s(all[0][c]), offsets);
                }
            }
            rows = &all[1..];
        }
        for (cells, row) in cells.iter().zip(rows) {
            let cells = &S::as_simd_f64s(&cells.0).0[2 * pair..2 * pair + 2];
            for c in 0..G {
                for r in 0..2 {
                    sums[c][r] = simd.mul_add_e_f64s(simd.splat_f64s(row[c]), cells[r], sums[c][r]);
                }
            }
        }
        for c in 0..G {
            for r in 0..2 {
                S::as_mut_simd_f64s(&mut product[c].0).0[2 * pair + r] = sums[c][r];
            }
        }
    }
}

/// Sums that fill one of the widest vectors.
const SUMS: usize = 8;

/// A d × width matrix of sums over rows.
pub(crate) struct ColumnSums {
    d: usize,
    groups: Vec<[f64; SUMS]>,
}

impl ColumnSums {
    pub(crate) fn new(d: usize, width: usize) -> Self {
        Self { d, groups: vec![[0.0; SUMS]; d * width.div_ceil(SUMS)] }
    }

    /// this += `cells`ᵀ (d × 16) × `features` (16 × width)
    pub(crate) fn add_product(&mut self, cells: &[Lanes], features: &[Lanes]) {
        add_product(self, cells, features);
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        let sums = self.groups.as_flattened_mut().iter_mut();
        sums.zip(other.groups.as_flattened()).for_each(|(sum, other)| *sum += other);
    }

    pub(crate) fn get(&self, j: usize, c: usize) -> f64 {
        self.groups[c / SUMS * self.d + j][c % SUMS]
    }
}

#[pulp::with_simd(add_product = simd::arch())]
#[inline(always)]
fn add_product_with<S: Simd>(simd: S, into: &mut ColumnSums, cells: &[Lanes], features: &[Lanes]) {
    for (sums, features) in into.groups.chunks_exact_mut(into.d).zip(features.chunks(SUMS)) {
        let mut by_row = [[0.0; SUMS]; LANES];
        for (c, feature) in features.iter().enumerate() {
            for (row, &value) in by_row.iter_mut().zip(&feature.0) {
                row[c] = value;
            }
        }
        let done = match (S::F64_LANES, features.len()) {
            (SUMS, _) => add_columns::<S, SUMS, 8>(simd, &by_row, cells, sums),
            (_, ..=4) => add_columns::<S, 4, 8>(simd, &by_row, cells, sums),
            _ => add_columns::<S, SUMS, 5>(simd, &by_row, cells, sums),
        };
        add_columns::<S, SUMS, 1>(simd, &by_row, &cells[done..], &mut sums[done..]);
    }
}

/// Adds to the first `WIDTH` sums of `G` columns at a time, and returns how many columns that took.
#[inline(always)]
fn add_columns<S: Simd, const WIDTH: usize, const G: usize>(
    simd: S,
    by_row: &[[f64; SUMS]; LANES],
    cells: &[Lanes],
    into: &mut [[f64; SUMS]],
) -> usize {
    for (into, cells) in into.as_chunks_mut::<G>().0.iter_mut().zip(cells.as_chunks::<G>().0) {
        let mut sums = [[0.0; WIDTH]; G];
        for c in 0..G {
            sums[c].copy_from_slice(&into[c][..WIDTH]);
        }
        for (lane, row) in by_row.iter().enumerate() {
            let row = S::as_simd_f64s(&row[..WIDTH]).0;
            for c in 0..G {
                for (sum, &row) in S::as_mut_simd_f64s(&mut sums[c]).0.iter_mut().zip(row) {
                    *sum = simd.mul_add_e_f64s(simd.splat_f64s(cells[c][lane]), row, *sum);
                }
            }
        }
        for c in 0..G {
            into[c][..WIDTH].copy_from_slice(&sums[c]);
        }
    }
    cells.len() / G * G
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_match_plain_sums_at_every_width() {
        let entry = |j: usize, c: usize| ((7 * j + 3 * c * c) % 11) as f64 - 4.0;
        let tile = |count: usize| -> Vec<Lanes> {
            (0..count).map(|j| Lanes::from_fn(|l| entry(l, j + count))).collect()
        };
        simd::on_each_arch(|| {
            for (d, width) in (1..15).map(|width| (width * 5 % 19, width)) {
                let (cells, features) = (tile(d), tile(width));
                let (mut plain, mut affine) = (tile(width), tile(width));
                let matrix = PackedMatrix::new(d, width, entry);
                matrix.multiply(&cells, &mut plain);
                matrix.multiply_affine(&features[0], &cells[1..], &mut affine);
                let mut sums = ColumnSums::new(d, width);
                (0..2).for_each(|_| sums.add_product(&cells, &features));
                for c in 0..width {
                    let rest = (1..d).fold(Lanes::ZERO, |sum, j| sum + cells[j] * entry(j, c));
                    assert_eq!(plain[c], rest + cells[0] * entry(0, c));
                    assert_eq!(affine[c], rest + features[0] + entry(0, c));
                    assert!((0..d).all(|j| sums.get(j, c) == 2.0 * (cells[j] * features[c]).sum()));
                }
            }
        });
    }
}
