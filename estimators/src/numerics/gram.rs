//! The Gram matrix MᵀM of centred data, summed a block of rows at a time.
//!
//! A block is centred as it is packed into panels, and the one packed copy serves as both factors.
//! Only the lower triangle is worked, in tiles that fill the registers.

use faer::{Mat, MatRef};
use pulp::Simd;

use super::lanes::{packed, triangle};
use crate::core::blocks;
use crate::simd;

/// What is taken from each cell of a matrix.
#[derive(Clone, Copy)]
pub(crate) enum Centre<'a> {
    OfColumns(&'a [f64]),
    OfRows(&'a [f64]),
}

impl<'a> Centre<'a> {
    pub(crate) fn transpose(self) -> Self {
        match self {
            Self::OfColumns(centre) => Self::OfRows(centre),
            Self::OfRows(centre) => Self::OfColumns(centre),
        }
    }

    /// That of the rows from `first` on.
    pub(crate) fn below(self, first: usize) -> Self {
        if let Self::OfRows(centre) = self { Self::OfRows(&centre[first..]) } else { self }
    }
}

/// Rows in a block: two panels of them stay in a first-level cache of 32 KB.
pub(crate) const BLOCK_ROWS: usize = 80;

/// Columns in a panel: three registers of AVX-512, or six of AVX2.
const PANEL: usize = 24;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([f64; PANEL]);

/// A running sum of Gram matrices.
pub(crate) struct GramSum {
    columns: usize,
    /// The unused places before the first column. With the short panel first, no tile is cut short.
    gap: usize,
    /// The squares of sums for each pair of panels, by rows of the lower triangle. A strip is a column.
    squares: Vec<[Strip; PANEL]>,
    packed: Vec<Strip>,
}

impl GramSum {
    pub(crate) fn new(columns: usize) -> Self {
        let panels = columns.div_ceil(PANEL);
        let squares = vec![[Strip([0.0; PANEL]); PANEL]; packed(panels, 0)];
        Self { columns, gap: panels * PANEL - columns, squares, packed: Vec::new() }
    }

    /// Adds MᵀM, for M = `values` less `centre`.
    pub(crate) fn add(&mut self, values: MatRef<'_, f64>, centre: Centre<'_>) {
        for rows in blocks(0..values.nrows(), BLOCK_ROWS) {
            add_block(self, values.subrows(rows.start, rows.len()), centre.below(rows.start));
        }
    }

    pub(crate) fn absorb(mut self, other: Self) -> Self {
        for (sums, other) in self.squares.iter_mut().flatten().zip(other.squares.iter().flatten()) {
            sums.0.iter_mut().zip(&other.0).for_each(|(sum, other)| *sum += other);
        }
        self
    }

    /// The whole symmetric matrix.
    pub(crate) fn finish(self) -> Mat<f64> {
        let mut whole = Mat::zeros(self.columns, self.columns);
        for ((a, b), square) in triangle(self.columns.div_ceil(PANEL)).zip(&self.squares) {
            for (j, strip) in (b * PANEL..).zip(square).filter(|&(j, _)| j >= self.gap) {
                for (i, &sum) in (a * PANEL..).zip(&strip.0).filter(|&(i, _)| i >= j) {
                    let (i, j) = (i - self.gap, j - self.gap);
                    (whole[(i, j)], whole[(j, i)]) = (sum, sum);
                }
            }
        }
        whole
    }

    /// Writes the centred `block` panel by panel.
    #[inline(always)]
    fn pack(&mut self, block: MatRef<'_, f64>, centre: Centre<'_>) {
        let (n, short) = (block.nrows(), PANEL - self.gap);
        self.packed.resize(self.columns.div_ceil(PANEL) * n, Strip([0.0; PANEL]));
        if let Some(block) = block.try_as_row_major() {
            for (i, row) in block.row_iter().enumerate() {
                let (head, whole) = row.as_slice().split_at(short);
                let (first, rest) = self.packed[i..].split_at_mut(1);
                let (first, whole) = (&mut first[0].0[self.gap..], whole.as_chunks::<PANEL>().0);
                match centre {
                    Centre::OfColumns(centre) => {
                        subtract(first, head, centre);
                        let pairs = whole.iter().zip(centre[short..].as_chunks::<PANEL>().0);
                        for (at, (values, centre)) in pairs.enumerate() {
                            subtract(&mut rest[(at + 1) * n - 1].0, &{ *values }, &{ *centre });
                        }
                    }
                    Centre::OfRows(centre) => {
                        let centre = [centre[i]; PANEL];
                        subtract(first, head, &centre);
                        for (at, values) in whole.iter().enumerate() {
                            subtract(&mut rest[(at + 1) * n - 1].0, &{ *values }, &centre);
                        }
                    }
                }
            }
            return;
        }
        for (j, column) in block.col_iter().enumerate() {
            let (panel, place) = ((j + self.gap) / PANEL, (j + self.gap) % PANEL);
            let cells = self.packed[panel * n..][..n].iter_mut().zip(column.iter());
            match centre {
                Centre::OfColumns(centre) => {
                    let centre = centre[j];
                    cells.for_each(|(into, y)| into.0[place] = y - centre);
                }
                Centre::OfRows(centre) => {
                    cells.zip(centre).for_each(|((into, y), centre)| into.0[place] = y - centre);
                }
            }
        }
    }
}

#[inline(always)]
fn subtract(into: &mut [f64], values: &[f64], centre: &[f64]) {
    for ((x, y), c) in into.iter_mut().zip(values).zip(centre) {
        *x = y - c;
    }
}

/// The memory to ask for next, and the bytes to move on by.
struct Ahead {
    address: *const u8,
    step: usize,
}

impl Ahead {
    #[inline(always)]
    fn fetch(&mut self) {
        simd::prefetch(self.address);
        self.address = self.address.wrapping_add(self.step);
    }
}

#[pulp::with_simd(add_block = simd::arch())]
#[inline(always)]
fn add_block_with<S: Simd>(simd: S, sum: &mut GramSum, block: MatRef<'_, f64>, centre: Centre<'_>) {
    sum.pack(block, centre);
    let (n, d) = block.shape();
    // Fetching the next block meanwhile hides the wait for memory, which is a fifth of the time at 100 columns.
    let mut ahead = Ahead { address: block.as_ptr().cast(), step: 0 };
    if block.col_stride() == 1 {
        let sweeps = packed(d.div_ceil(PANEL), 0) * PANEL / if S::F64_LANES == 8 { 8 } else { 2 };
        let address = block.as_ptr().wrapping_offset(n as isize * block.row_stride()).cast();
        ahead = Ahead { address, step: (12 * d).div_ceil(sweeps).min(64) };
    }
    for ((a, b), square) in triangle(sum.columns.div_ceil(PANEL)).zip(&mut sum.squares) {
        let panels = (&sum.packed[a * n..][..n], &sum.packed[b * n..][..n]);
        let step = S::F64_LANES.max(4);
        for first in (if b == 0 { sum.gap / step * step } else { 0 }..PANEL).step_by(step) {
            let sums = &mut square[first..];
            // With AVX2, three registers by four columns would need all sixteen, and be spilled.
            match (if a == b { PANEL - first } else { PANEL }, step) {
                (8, 8) => add_tile::<S, 8, 8>(simd, panels, first, sums, &mut ahead),
                (16, 8) => add_tile::<S, 16, 8>(simd, panels, first, sums, &mut ahead),
                (_, 8) => add_tile::<S, 24, 8>(simd, panels, first, sums, &mut ahead),
                (4, _) => add_tile::<S, 4, 4>(simd, panels, first, sums, &mut ahead),
                (8, _) => add_tile::<S, 8, 4>(simd, panels, first, sums, &mut ahead),
                (12, _) => add_tile::<S, 12, 2>(simd, panels, first, sums, &mut ahead),
                (16, _) => add_tile::<S, 16, 2>(simd, panels, first, sums, &mut ahead),
                (20, _) => add_tile::<S, 20, 2>(simd, panels, first, sums, &mut ahead),
                _ => add_tile::<S, 24, 2>(simd, panels, first, sums, &mut ahead),
            }
        }
    }
}

/// Adds the products of the last `DOWN` columns of one panel with a register's width of the other's,
/// from `first` and `ACROSS` at a time.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
fn add_tile<S: Simd, const DOWN: usize, const ACROSS: usize>(
    simd: S,
    (down, across): (&[Strip], &[Strip]),
    first: usize,
    into: &mut [Strip],
    ahead: &mut Ahead,
) {
    for at in (0..S::F64_LANES.max(4)).step_by(ACROSS) {
        let place = (first + at).min(PANEL - ACROSS);
        let mut sums = [[0.0; DOWN]; ACROSS];
        for (down, across) in down.iter().zip(across) {
            ahead.fetch();
            let down = S::as_simd_f64s(&down.0[PANEL - DOWN..]).0;
            if ACROSS * S::F64_LANES < DOWN {
                for r in 0..down.len() {
                    for c in 0..ACROSS {
                        let sum = &mut S::as_mut_simd_f64s(&mut sums[c]).0[r];
                        *sum = simd.mul_add_e_f64s(
                            simd.splat_f64s(across.0[place + c]),
                            down[r],
                            *sum,
                        );
                    }
                }
            } else {
                for c in 0..ACROSS {
                    for r in 0..down.len() {
                        let sum = &mut S::as_mut_simd_f64s(&mut sums[c]).0[r];
                        *sum = simd.mul_add_e_f64s(
                            simd.splat_f64s(across.0[place + c]),
                            down[r],
                            *sum,
                        );
                    }
                }
            }
        }
        for c in 0..ACROSS {
            let into = S::as_mut_simd_f64s(&mut into[at + c].0[PANEL - DOWN..]).0;
            for (into, &sum) in into.iter_mut().zip(S::as_simd_f64s(&sums[c]).0) {
                *into = simd.add_f64s(*into, sum);
            }
        }
    }
}
