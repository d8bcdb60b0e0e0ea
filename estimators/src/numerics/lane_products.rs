//! Matrix products with tiles. A tile is a matrix of sixteen rows, stored as a slice with one
//! [`Lanes`] for each column.
//!
//! Each kernel keeps up to twelve registers of sums, which leaves AVX2 just enough for the
//! operands.

use pulp::Simd;

use super::lanes::{LANES, Lanes};
use crate::simd;

/// The most columns of a product that are summed at once.
const MAX_GROUP_COLUMNS: usize = 6;

/// A matrix packed to multiply tiles from the right, in groups of columns of about equal size.
pub(crate) struct PackedMatrix {
    height: usize,
    /// The number of columns in each group.
    group_sizes: Vec<usize>,
    /// The groups one after another, each stored row by row.
    entries: Vec<f64>,
}

impl PackedMatrix {
    /// Packs the `height` × `width` matrix whose entry in row j and column c is `entry(j, c)`.
    pub(crate) fn new(height: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let groups = width.div_ceil(MAX_GROUP_COLUMNS);
        let mut group_sizes = Vec::new();
        let mut entries = Vec::with_capacity(height * width);
        for group in 0..groups {
            let columns = group * width / groups..(group + 1) * width / groups;
            (0..height).for_each(|j| entries.extend(columns.clone().map(|c| entry(j, c))));
            group_sizes.push(columns.len());
        }
        Self { height, group_sizes, entries }
    }

    /// Sets `product` to the tile `cells` times this matrix.
    pub(crate) fn multiply(&self, cells: &[Lanes], product: &mut [Lanes]) {
        multiply(self, None, cells, product);
    }

    /// Sets `product[c] = offsets + B[0, c] + Σⱼ cells[j] · B[j + 1, c]`, where B is this matrix.
    /// Its first row thus holds intercepts, and `offsets` has one value for each row of the tile.
    pub(crate) fn multiply_affine(&self, offsets: &Lanes, cells: &[Lanes], product: &mut [Lanes]) {
        multiply(self, Some(offsets), cells, product);
    }
}

/// Sets `product` to the tile `cells` times `matrix`, one group of columns at a time. With
/// `offsets` it is the affine product of [`PackedMatrix::multiply_affine`].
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
    for &size in &matrix.group_sizes {
        let entries = &matrix.entries[first * matrix.height..];
        let product = &mut product[first..first + size];
        match size {
            1 => multiply_group::<S, 1>(simd, entries, offsets, cells, product),
            2 => multiply_group::<S, 2>(simd, entries, offsets, cells, product),
            3 => multiply_group::<S, 3>(simd, entries, offsets, cells, product),
            4 => multiply_group::<S, 4>(simd, entries, offsets, cells, product),
            5 => multiply_group::<S, 5>(simd, entries, offsets, cells, product),
            _ => multiply_group::<S, MAX_GROUP_COLUMNS>(simd, entries, offsets, cells, product),
        }
        first += size;
    }
}

/// Sets `product[c] = Σⱼ cells[j] · B[j, c]` for the `G` columns of the matrix B that is stored row
/// by row in `entries`. With `offsets`, the first row of B holds intercepts, which are added along
/// with the offsets, and `cells` multiplies the remaining rows.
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
        let mut sums = [[simd.splat_f64s(0.0); 2]; G];
        let mut rows = all;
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

/// The columns of a [`ColumnSums`] are stored in groups that fill one AVX-512 register.
const SUMS_PER_GROUP: usize = 8;

/// The matrix CᵀF, accumulated over tiles of rows, where C holds cells of the data and F holds
/// features of the same rows. Entry (j, c) is the sum over the rows of column j times feature c.
pub(crate) struct ColumnSums {
    height: usize,
    groups: Vec<[f64; SUMS_PER_GROUP]>,
}

impl ColumnSums {
    /// A matrix of zeros, for `height` data columns and `width` features.
    pub(crate) fn new(height: usize, width: usize) -> Self {
        Self {
            height,
            groups: vec![[0.0; SUMS_PER_GROUP]; height * width.div_ceil(SUMS_PER_GROUP)],
        }
    }

    /// Adds the transpose of the tile `cells` times the tile `features`.
    pub(crate) fn add_product(&mut self, cells: &[Lanes], features: &[Lanes]) {
        add_product(self, cells, features);
    }

    /// Adds the sums that were accumulated over other rows.
    pub(crate) fn merge(&mut self, other: &Self) {
        let sums = self.groups.as_flattened_mut().iter_mut();
        sums.zip(other.groups.as_flattened()).for_each(|(sum, other)| *sum += other);
    }

    /// The sum for data column `j` and feature `c`.
    pub(crate) fn get(&self, j: usize, c: usize) -> f64 {
        self.groups[c / SUMS_PER_GROUP * self.height + j][c % SUMS_PER_GROUP]
    }
}

/// Adds `cells`ᵀ `features` to `into`. Each group of [`SUMS_PER_GROUP`] features is first
/// transposed, so that one row's features fill a register.
#[pulp::with_simd(add_product = simd::arch())]
#[inline(always)]
fn add_product_with<S: Simd>(simd: S, into: &mut ColumnSums, cells: &[Lanes], features: &[Lanes]) {
    for (sums, features) in
        into.groups.chunks_exact_mut(into.height).zip(features.chunks(SUMS_PER_GROUP))
    {
        let mut feature_rows = [[0.0; SUMS_PER_GROUP]; LANES];
        for (c, feature) in features.iter().enumerate() {
            for (row, &value) in feature_rows.iter_mut().zip(&feature.0) {
                row[c] = value;
            }
        }
        let done = match (S::F64_LANES, features.len()) {
            (SUMS_PER_GROUP, _) => {
                add_columns::<S, SUMS_PER_GROUP, 8>(simd, &feature_rows, cells, sums)
            }
            (_, ..=4) => add_columns::<S, 4, 8>(simd, &feature_rows, cells, sums),
            _ => add_columns::<S, SUMS_PER_GROUP, 5>(simd, &feature_rows, cells, sums),
        };
        add_columns::<S, SUMS_PER_GROUP, 1>(simd, &feature_rows, &cells[done..], &mut sums[done..]);
    }
}

/// Computes `into[j][c] += Σᵢ cells[j][i] · feature_rows[i][c]` over the sixteen rows i of a tile,
/// for the first `WIDTH` features c.
///
/// It takes the data columns j in whole groups of `G`, and returns how many columns that covers.
/// The caller must handle the fewer than `G` that remain.
#[inline(always)]
fn add_columns<S: Simd, const WIDTH: usize, const G: usize>(
    simd: S,
    feature_rows: &[[f64; SUMS_PER_GROUP]; LANES],
    cells: &[Lanes],
    into: &mut [[f64; SUMS_PER_GROUP]],
) -> usize {
    for (into, cells) in into.as_chunks_mut::<G>().0.iter_mut().zip(cells.as_chunks::<G>().0) {
        let mut sums = [[0.0; WIDTH]; G];
        for c in 0..G {
            sums[c].copy_from_slice(&into[c][..WIDTH]);
        }
        for (lane, row) in feature_rows.iter().enumerate() {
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
            for (height, width) in (1..15).map(|width| (width * 5 % 19, width)) {
                let cells = tile(height);
                let features = tile(width);
                let mut plain = tile(width);
                let mut affine = tile(width);
                let matrix = PackedMatrix::new(height, width, entry);
                matrix.multiply(&cells, &mut plain);
                matrix.multiply_affine(&features[0], &cells[1..], &mut affine);
                let mut sums = ColumnSums::new(height, width);
                (0..2).for_each(|_| sums.add_product(&cells, &features));
                for c in 0..width {
                    let rest = (1..height).fold(Lanes::ZERO, |sum, j| sum + cells[j] * entry(j, c));
                    assert_eq!(plain[c], rest + cells[0] * entry(0, c));
                    assert_eq!(affine[c], rest + features[0] + entry(0, c));
                    assert!(
                        (0..height).all(|j| sums.get(j, c) == 2.0 * (cells[j] * features[c]).sum())
                    );
                }
            }
        });
    }
}
