//! Sixteen rows side by side, and the matrix products and small solves on them.
//!
//! Every row has its own k × k system. Laid out in lanes, sixteen of them are solved at the price of
//! one, and a tile's products stay in the first-level cache.

use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub};

use pulp::Simd;

pub(crate) const LANES: usize = 16;

/// One number for each of sixteen rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(align(64))]
pub(crate) struct Lanes(pub [f64; LANES]);

impl Lanes {
    pub(crate) const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub(crate) fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub(crate) fn from_fn(value: impl Fn(usize) -> f64) -> Self {
        let mut lanes = Self::ZERO;
        for lane in 0..LANES {
            lanes[lane] = value(lane);
        }
        lanes
    }

    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        Self::from_fn(|lane| if self[lane] > other[lane] { self[lane] } else { other[lane] })
    }

    #[inline(always)]
    pub(crate) fn sum(&self) -> f64 {
        self.0.iter().sum()
    }
}

impl Index<usize> for Lanes {
    type Output = f64;

    #[inline(always)]
    fn index(&self, lane: usize) -> &f64 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut f64 {
        &mut self.0[lane]
    }
}

macro_rules! lane_by_lane {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|lane| self[lane].$method(other[lane]))
            }
        }

        impl $operator<f64> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                Self::from_fn(|lane| self[lane].$method(other))
            }
        }
    )*};
}

lane_by_lane!(Add add, Sub sub, Mul mul);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Σₐ aₐ bₐ in each lane.
#[inline(always)]
pub(crate) fn dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (a, b) in a.iter().zip(b) {
        sum += *a * *b;
    }
    sum
}

/// `sum` += `factor` · `values`
#[inline(always)]
fn add_multiple<S: Simd, const N: usize>(
    simd: S,
    sum: &mut [f64; N],
    factor: f64,
    values: &[f64; N],
) {
    let factor = simd.splat_f64s(factor);
    for (sum, &values) in S::as_mut_simd_f64s(sum).0.iter_mut().zip(S::as_simd_f64s(values).0) {
        *sum = simd.mul_add_e_f64s(factor, values, *sum);
    }
}

/// Columns of a panel that are multiplied at once: enough independent sums to keep the units busy.
const GROUP: usize = 4;

/// A d × width matrix, packed to multiply tiles from the right.
pub(crate) struct PackedMatrix(Vec<[f64; GROUP]>);

impl PackedMatrix {
    pub(crate) fn new(d: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let padded = |j, c| if c < width { entry(j, c) } else { 0.0 };
        let places = (0..width).step_by(GROUP).flat_map(|first| (0..d).map(move |j| (j, first)));
        Self(places.map(|(j, first)| std::array::from_fn(|c| padded(j, first + c))).collect())
    }

    /// `product` (16 × width) = `cells` (16 × d) × this
    #[inline(always)]
    pub(crate) fn multiply<S: Simd>(&self, simd: S, cells: &[Lanes], product: &mut [Lanes]) {
        for (group, product) in self.0.chunks_exact(cells.len()).zip(product.chunks_mut(GROUP)) {
            let mut sums = [Lanes::ZERO; GROUP];
            for (column, entries) in cells.iter().zip(group) {
                for (sum, &entry) in sums.iter_mut().zip(entries) {
                    add_multiple(simd, &mut sum.0, entry, &column.0);
                }
            }
            for (c, sum) in sums.into_iter().enumerate() {
                if let Some(product) = product.get_mut(c) {
                    *product = sum;
                }
            }
        }
    }
}

/// `fitted` (16 × d) = `offsets` + `intercepts` + `scores` (16 × k) × `loadings`ᵀ, which is stored by rows.
#[inline(always)]
pub(crate) fn expand<S: Simd>(
    simd: S,
    (offsets, intercepts): (Lanes, &[f64]),
    scores: &[Lanes],
    loadings: &[f64],
    fitted: &mut [Lanes],
) {
    let columns = loadings.chunks_exact(scores.len()).zip(intercepts);
    for (fitted, (loadings, &intercept)) in fitted.iter_mut().zip(columns) {
        let mut sum = Lanes::splat(intercept);
        add_multiple(simd, &mut sum.0, 1.0, &offsets.0);
        for (&loading, score) in loadings.iter().zip(scores) {
            add_multiple(simd, &mut sum.0, loading, &score.0);
        }
        *fitted = sum;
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
    #[inline(always)]
    pub(crate) fn add_product<S: Simd>(&mut self, simd: S, cells: &[Lanes], features: &[Lanes]) {
        for (group, features) in self.groups.chunks_exact_mut(self.d).zip(features.chunks(SUMS)) {
            let mut by_row = [[0.0; SUMS]; LANES];
            for (c, feature) in features.iter().enumerate() {
                for (row, &value) in by_row.iter_mut().zip(&feature.0) {
                    row[c] = value;
                }
            }
            for (sums, column) in group.iter_mut().zip(cells) {
                // Two chains of additions, each half as long to wait for.
                let (mut even, mut odd) = (*sums, [0.0; SUMS]);
                for lane in 0..LANES / 2 {
                    add_multiple(simd, &mut even, column[2 * lane], &by_row[2 * lane]);
                    add_multiple(simd, &mut odd, column[2 * lane + 1], &by_row[2 * lane + 1]);
                }
                add_multiple(simd, &mut even, 1.0, &odd);
                *sums = even;
            }
        }
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        let sums = self.groups.as_flattened_mut().iter_mut();
        sums.zip(other.groups.as_flattened()).for_each(|(sum, other)| *sum += other);
    }

    pub(crate) fn get(&self, j: usize, c: usize) -> f64 {
        self.groups[c / SUMS * self.d + j][c % SUMS]
    }
}

/// The place of entry (a, b), b ≤ a, in a lower triangle packed by rows.
#[inline(always)]
pub(crate) fn packed(a: usize, b: usize) -> usize {
    a * (a + 1) / 2 + b
}

/// The entries (a, b) of a packed triangle of this size, in order.
pub(crate) fn triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

/// A pivot below this share of its diagonal entry is rounding error.
const LEAST_PIVOT: f64 = 1e-14;

/// Cholesky's factor L of each lane's packed matrix, in place, with the diagonal inverted.
///
/// A direction that the matrix does not determine gets 0 there, so that solves leave it alone.
#[inline(always)]
pub(crate) fn factor(matrix: &mut [Lanes], size: usize) {
    for a in 0..size {
        let (above, row) = matrix.split_at_mut(packed(a, 0));
        forward(above, &mut row[..a]);
        let diagonal = row[a];
        let pivot = diagonal - dot(&row[..a], &row[..a]);
        row[a] = Lanes::from_fn(|lane| {
            let inverse = 1.0 / pivot[lane].sqrt();
            if pivot[lane] > LEAST_PIVOT * diagonal[lane] { inverse } else { 0.0 }
        });
    }
}

/// `vector` ← L⁻¹ `vector`
#[inline(always)]
pub(crate) fn forward(factor: &[Lanes], vector: &mut [Lanes]) {
    for a in 0..vector.len() {
        let row = &factor[packed(a, 0)..=packed(a, a)];
        vector[a] = (vector[a] - dot(&row[..a], &vector[..a])) * row[a];
    }
}

/// `vector` ← L⁻ᵀ `vector`
#[inline(always)]
pub(crate) fn backward(factor: &[Lanes], vector: &mut [Lanes]) {
    for a in (0..vector.len()).rev() {
        let mut rest = vector[a];
        for c in a + 1..vector.len() {
            rest = rest - factor[packed(c, a)] * vector[c];
        }
        vector[a] = rest * factor[packed(a, a)];
    }
}
