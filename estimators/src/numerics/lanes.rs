//! Sixteen rows side by side, and the small solves on them.
//!
//! Every row has its own k × k system. Laid out in lanes, sixteen of them are solved at the price of
//! one, and a tile's products stay in the first-level cache.

use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub};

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
