//! Arithmetic on sixteen rows at once, one in each SIMD lane, with a batched Cholesky solver.
//!
//! Every row of a factor model has its own k × k linear system. With each matrix entry stored as a
//! [`Lanes`], sixteen systems are solved with the instructions of one. A block of sixteen rows is
//! called a tile, and its products stay in the first-level cache.

use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub};

/// The number of rows in a tile.
pub(crate) const LANES: usize = 16;

/// One number for each of sixteen rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(align(64))]
pub(crate) struct Lanes(pub [f64; LANES]);

impl Lanes {
    pub(crate) const ZERO: Self = Self([0.0; LANES]);

    /// The same value in every lane.
    #[inline(always)]
    pub(crate) fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// Fills each lane with `value` of its index.
    #[inline(always)]
    pub(crate) fn from_fn(value: impl Fn(usize) -> f64) -> Self {
        let mut lanes = Self::ZERO;
        for lane in 0..LANES {
            lanes[lane] = value(lane);
        }
        lanes
    }

    /// The sixteen `values` of the tile with this `index`.
    #[inline(always)]
    pub(crate) fn load(values: &[f64], index: usize) -> Self {
        Self(values.as_chunks().0[index])
    }

    /// Writes the lanes to the sixteen `values` of the tile with this `index`.
    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f64], index: usize) {
        values.as_chunks_mut().0[index] = self.0;
    }

    /// The larger value in each lane.
    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        Self::from_fn(|lane| if self[lane] > other[lane] { self[lane] } else { other[lane] })
    }

    /// The sum over the lanes.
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

/// Sixteen separate dot products, one in each lane.
#[inline(always)]
pub(crate) fn lane_dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (a, b) in a.iter().zip(b) {
        sum += *a * *b;
    }
    sum
}

/// The index of entry (a, b), with b ≤ a, in a lower triangle that is stored row by row. So
/// `packed_index(k, 0)` is the length of a k × k triangle.
#[inline(always)]
pub(crate) fn packed_index(a: usize, b: usize) -> usize {
    a * (a + 1) / 2 + b
}

/// The positions (a, b) of a lower triangle of this size, in the order of [`packed_index`].
pub(crate) fn lower_triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

/// A pivot below this fraction of its diagonal entry is rounding error.
const MIN_RELATIVE_PIVOT: f64 = 1e-14;

/// Replaces each lane's symmetric `size` × `size` matrix, stored as a lower triangle in the order
/// of [`packed_index`], by its Cholesky factor L. The diagonal holds the reciprocals 1/Lₐₐ.
///
/// Where a pivot is negligible the reciprocal is set to 0, so that solves give 0 in that direction.
#[inline(always)]
pub(crate) fn cholesky_in_place(matrix: &mut [Lanes], size: usize) {
    for a in 0..size {
        let (above, row) = matrix.split_at_mut(packed_index(a, 0));
        forward_substitute(above, &mut row[..a]);
        let diagonal = row[a];
        let pivot = diagonal - lane_dot(&row[..a], &row[..a]);
        row[a] = Lanes::from_fn(|lane| {
            let inverse = 1.0 / pivot[lane].sqrt();
            if pivot[lane] > MIN_RELATIVE_PIVOT * diagonal[lane] { inverse } else { 0.0 }
        });
    }
}

/// Replaces `vector` by L⁻¹ `vector`, for a `factor` L from [`cholesky_in_place`].
#[inline(always)]
pub(crate) fn forward_substitute(factor: &[Lanes], vector: &mut [Lanes]) {
    for a in 0..vector.len() {
        let row = &factor[packed_index(a, 0)..=packed_index(a, a)];
        vector[a] = (vector[a] - lane_dot(&row[..a], &vector[..a])) * row[a];
    }
}

/// Replaces `vector` by L⁻ᵀ `vector`, for a `factor` L from [`cholesky_in_place`].
#[inline(always)]
pub(crate) fn back_substitute(factor: &[Lanes], vector: &mut [Lanes]) {
    for a in (0..vector.len()).rev() {
        let mut rest = vector[a];
        for c in a + 1..vector.len() {
            rest = rest - factor[packed_index(c, a)] * vector[c];
        }
        vector[a] = rest * factor[packed_index(a, a)];
    }
}
