//! The Gram matrix MᵀM of centred data, summed a block of rows at a time.
//!
//! As in a BLAS kernel, a block is first packed into panels of contiguous columns. It is centred on
//! the way, and the one packed copy serves as both factors. Only the lower triangle is computed, in
//! tiles that fill the registers.
//!
//! In single precision each 64-bit slot of a panel holds one column's cells from two rows, so the
//! same tiles do twice the work. A block's sums are then added to the total in double precision.
//!
//! A narrow table with contiguous columns is not packed, since that would cost more than its products.

use faer::{ContiguousFwd, Mat, MatRef};
use pulp::Simd;

use super::lanes::{lower_triangle, packed_index};
use super::vector::simd_dot;
use crate::core::{DenseRef, blocks};
use crate::simd;

/// What is subtracted from the cells of a matrix: one value for each column, or one for each row.
#[derive(Clone, Copy)]
pub(crate) enum Centre<'a> {
    OfColumns(&'a [f64]),
    OfRows(&'a [f64]),
}

impl<'a> Centre<'a> {
    /// The same centring for the transposed matrix.
    pub(crate) fn transpose(self) -> Self {
        match self {
            Self::OfColumns(centre) => Self::OfRows(centre),
            Self::OfRows(centre) => Self::OfColumns(centre),
        }
    }

    /// The centring of the submatrix that starts at row `first`.
    pub(crate) fn skip_rows(self, first: usize) -> Self {
        if let Self::OfRows(centre) = self { Self::OfRows(&centre[first..]) } else { self }
    }
}

/// Rows in a block: two panels of them stay in a first-level cache of 32 KB.
pub(crate) const BLOCK_ROWS: usize = 80;

/// Columns in a panel: three registers of AVX-512, or six of AVX2.
const PANEL: usize = 24;

/// A block of a narrow table has about this many cells, which stay in the first-level cache.
const NARROW_BLOCK_CELLS: usize = 4096;

/// One row of a panel, aligned to a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct PanelRow([f64; PANEL]);

/// A running sum of Gram matrices.
pub(crate) struct GramSum {
    columns: usize,
    /// The number of unused positions before the first column. With the incomplete panel first, no
    /// tile is cut short.
    padding: usize,
    /// The square block of sums for each pair of panels, in packed lower-triangular order. Each
    /// block is stored by columns.
    blocks: Vec<[PanelRow; PANEL]>,
    /// Work space for the centred block of rows.
    packed: Vec<PanelRow>,
}

impl GramSum {
    /// A sum of zero, for a matrix with this many columns.
    pub(crate) fn new(columns: usize) -> Self {
        let panels = columns.div_ceil(PANEL);
        let blocks = vec![[PanelRow([0.0; PANEL]); PANEL]; packed_index(panels, 0)];
        Self { columns, padding: panels * PANEL - columns, blocks, packed: Vec::new() }
    }

    /// Adds MᵀM, where M is `values` minus `centre`.
    pub(crate) fn add<'a>(&mut self, values: impl Into<DenseRef<'a>>, centre: Centre<'_>) {
        let values = values.into();
        if let (DenseRef::Double(values), Centre::OfColumns(centre)) = (values, centre)
            && self.columns <= PANEL
            && let Some(columns) = values.try_as_col_major()
        {
            return add_narrow_columns(&mut self.blocks[0][self.padding..], columns, centre);
        }
        let height = if values.is_single() { 2 * BLOCK_ROWS } else { BLOCK_ROWS };
        for rows in blocks(0..values.shape().0, height) {
            let centre = centre.skip_rows(rows.start);
            match values.rows(rows) {
                DenseRef::Double(block) => add_block(self, block, centre),
                DenseRef::Single(block) => add_single_block(self, block, centre),
            }
        }
    }

    /// Adds a sum that was accumulated over other rows.
    pub(crate) fn merge(mut self, other: Self) -> Self {
        for (sums, other) in self.blocks.iter_mut().flatten().zip(other.blocks.iter().flatten()) {
            sums.0.iter_mut().zip(&other.0).for_each(|(sum, other)| *sum += other);
        }
        self
    }

    /// Unpacks the sum into a full symmetric matrix.
    pub(crate) fn finish(self) -> Mat<f64> {
        let mut gram = Mat::zeros(self.columns, self.columns);
        for ((a, b), block) in lower_triangle(self.columns.div_ceil(PANEL)).zip(&self.blocks) {
            for (j, column) in (b * PANEL..).zip(block).filter(|&(j, _)| j >= self.padding) {
                for (i, &sum) in (a * PANEL..).zip(&column.0).filter(|&(i, _)| i >= j) {
                    gram[(i - self.padding, j - self.padding)] = sum;
                    gram[(j - self.padding, i - self.padding)] = sum;
                }
            }
        }
        gram
    }

    /// Centres the `block`, and copies it into `packed` as consecutive panels of [`PANEL`] columns,
    /// each stored row by row.
    #[inline(always)]
    fn pack(&mut self, block: MatRef<'_, f64>, centre: Centre<'_>) {
        let n = block.nrows();
        let first_width = PANEL - self.padding;
        self.packed.resize(self.columns.div_ceil(PANEL) * n, PanelRow([0.0; PANEL]));
        if let Some(block) = block.try_as_row_major() {
            for (i, row) in block.row_iter().enumerate() {
                let (head, tail) = row.as_slice().split_at(first_width);
                let (first, rest) = self.packed[i..].split_at_mut(1);
                let first = &mut first[0].0[self.padding..];
                let full_panels = tail.as_chunks::<PANEL>().0;
                match centre {
                    Centre::OfColumns(centre) => {
                        subtract(first, head, centre);
                        let pairs =
                            full_panels.iter().zip(centre[first_width..].as_chunks::<PANEL>().0);
                        for (index, (values, centre)) in pairs.enumerate() {
                            subtract(&mut rest[(index + 1) * n - 1].0, &{ *values }, &{ *centre });
                        }
                    }
                    Centre::OfRows(centre) => {
                        let centre = [centre[i]; PANEL];
                        subtract(first, head, &centre);
                        for (index, values) in full_panels.iter().enumerate() {
                            subtract(&mut rest[(index + 1) * n - 1].0, &{ *values }, &centre);
                        }
                    }
                }
            }
            return;
        }
        for (j, column) in block.col_iter().enumerate() {
            let panel = (j + self.padding) / PANEL;
            let offset = (j + self.padding) % PANEL;
            let cells = self.packed[panel * n..][..n].iter_mut().zip(column.iter());
            match centre {
                Centre::OfColumns(centre) => {
                    let centre = centre[j];
                    cells.for_each(|(into, y)| into.0[offset] = y - centre);
                }
                Centre::OfRows(centre) => {
                    cells.zip(centre).for_each(|((into, y), centre)| into.0[offset] = y - centre);
                }
            }
        }
    }

    /// Like [`pack`](Self::pack) in single precision, with two consecutive rows in each row of a
    /// panel. An odd last row is paired with zeros.
    #[inline(always)]
    fn pack_pairs(&mut self, block: MatRef<'_, f32>, centre: Centre<'_>) {
        let (n, d) = block.shape();
        let pairs = n.div_ceil(2);
        self.packed.resize(d.div_ceil(PANEL) * pairs, PanelRow([0.0; PANEL]));
        let (Centre::OfColumns(centres) | Centre::OfRows(centres)) = centre;
        let is_by_column = matches!(centre, Centre::OfColumns(_));
        let count = if is_by_column { d } else { n };
        let centres: Vec<f32> = centres[..count].iter().map(|&centre| centre as f32).collect();

        let mut first_unpacked = 0;
        if let Some(block) = block.try_as_row_major()
            && is_by_column
        {
            first_unpacked = n / 2;
            for pair in 0..n / 2 {
                let upper = block.row(2 * pair).as_slice();
                let lower = block.row(2 * pair + 1).as_slice();
                let head = PANEL - self.padding;
                let into = &mut self.packed[pair].0[self.padding..];
                interleave(into, &upper[..head], &lower[..head], &centres[..head]);
                for (panel, start) in (1..).zip((head..d).step_by(PANEL)) {
                    let columns = start..start + PANEL;
                    let into = &mut self.packed[panel * pairs + pair].0;
                    interleave(
                        into,
                        &upper[columns.clone()],
                        &lower[columns.clone()],
                        &centres[columns],
                    );
                }
            }
        }
        for j in 0..d {
            let column = block.col(j);
            let centred = |i: usize| column[i] - centres[if is_by_column { j } else { i }];
            let panel = &mut self.packed[(j + self.padding) / PANEL * pairs..][..pairs];
            for (pair, into) in panel.iter_mut().enumerate().skip(first_unpacked) {
                let lower = if 2 * pair + 1 < n { centred(2 * pair + 1) } else { 0.0 };
                into.0[(j + self.padding) % PANEL] = pulp::cast([centred(2 * pair), lower]);
            }
        }
    }
}

/// Sets slot j of `into` to the pair of `upper[j]` and `lower[j]`, each less `centre[j]`.
#[inline(always)]
fn interleave(into: &mut [f64], upper: &[f32], lower: &[f32], centre: &[f32]) {
    let into: &mut [[f32; 2]] = pulp::bytemuck::cast_slice_mut(into);
    for (((slot, upper), lower), centre) in into.iter_mut().zip(upper).zip(lower).zip(centre) {
        *slot = [upper - centre, lower - centre];
    }
}

/// Sets `into` to `values` minus `centre`.
#[inline(always)]
fn subtract(into: &mut [f64], values: &[f64], centre: &[f64]) {
    for ((x, y), c) in into.iter_mut().zip(values).zip(centre) {
        *x = y - c;
    }
}

/// Walks through the next block of rows, asking the CPU to cache it while this one is multiplied.
struct Prefetcher {
    address: *const u8,
    /// The bytes to advance by after each request.
    step: usize,
}

impl Prefetcher {
    /// Starts at the rows that follow `block`, if those are contiguous. That hides the wait for
    /// memory, which is a fifth of the time at 100 columns.
    #[inline(always)]
    fn after<S: Simd, T>(block: MatRef<'_, T>) -> Self {
        let (n, d) = block.shape();
        if block.col_stride() != 1 {
            return Self { address: block.as_ptr().cast(), step: 0 };
        }
        let passes =
            packed_index(d.div_ceil(PANEL), 0) * PANEL / if S::F64_LANES == 8 { 8 } else { 2 };
        let address = block.as_ptr().wrapping_offset(n as isize * block.row_stride()).cast();
        // A packed row takes 8d bytes. Half as much again covers the tiles that the diagonal leaves out.
        Self { address, step: (12 * d).div_ceil(passes).min(64) }
    }

    /// Requests the current address, and advances.
    #[inline(always)]
    fn fetch(&mut self) {
        simd::prefetch(self.address);
        self.address = self.address.wrapping_add(self.step);
    }
}

/// Adds the lower triangle of the Gram matrix of at most [`PANEL`] contiguous `columns`, less their
/// `centre`, by dot products. `sums` holds the columns of that triangle, each at the end of its row.
#[pulp::with_simd(add_narrow_columns = simd::arch())]
#[inline(always)]
fn add_narrow_columns_with<S: Simd>(
    simd: S,
    sums: &mut [PanelRow],
    columns: MatRef<'_, f64, usize, usize, ContiguousFwd, isize>,
    centre: &[f64],
) {
    let (n, d) = columns.shape();
    let height = (NARROW_BLOCK_CELLS / d).next_multiple_of(32);
    let mut centred = Mat::<f64>::zeros(height.min(n), d);
    for rows in blocks(0..n, height) {
        for (j, centre) in centre[..d].iter().enumerate() {
            let cells = &columns.col(j).as_slice()[rows.clone()];
            for (into, y) in centred.col_as_slice_mut(j).iter_mut().zip(cells) {
                *into = y - centre;
            }
        }
        for (i, j) in lower_triangle(d) {
            let first = &centred.col_as_slice(i)[..rows.len()];
            let second = &centred.col_as_slice(j)[..rows.len()];
            sums[j].0[PANEL - d + i] += simd_dot(simd, first, second);
        }
    }
}

/// Adds to `sum` the Gram matrix of one `block` of at most [`BLOCK_ROWS`] rows.
#[pulp::with_simd(add_block = simd::arch())]
#[inline(always)]
fn add_block_with<S: Simd>(simd: S, sum: &mut GramSum, block: MatRef<'_, f64>, centre: Centre<'_>) {
    sum.pack(block, centre);
    add_packed::<S, false>(simd, sum, block.nrows(), Prefetcher::after::<S, f64>(block));
}

/// Adds the Gram matrix of one `block` of at most twice [`BLOCK_ROWS`] rows in single precision.
#[pulp::with_simd(add_single_block = simd::arch())]
#[inline(always)]
fn add_single_block_with<S: Simd>(
    simd: S,
    sum: &mut GramSum,
    block: MatRef<'_, f32>,
    centre: Centre<'_>,
) {
    sum.pack_pairs(block, centre);
    add_packed::<S, true>(simd, sum, block.nrows().div_ceil(2), Prefetcher::after::<S, f32>(block));
}

/// Adds the products of every pair of packed panels, each of `n` rows, to the lower triangle.
#[inline(always)]
fn add_packed<S: Simd, const SINGLE: bool>(
    simd: S,
    sum: &mut GramSum,
    n: usize,
    mut prefetcher: Prefetcher,
) {
    for ((a, b), block_sums) in lower_triangle(sum.columns.div_ceil(PANEL)).zip(&mut sum.blocks) {
        let panels = [&sum.packed[a * n..][..n], &sum.packed[b * n..][..n]];
        let step = S::F64_LANES.max(4);
        for first in (if b == 0 { sum.padding / step * step } else { 0 }..PANEL).step_by(step) {
            let sums = &mut block_sums[first..];
            // With AVX2, three registers by four columns would need all sixteen, and be spilled.
            match (if a == b { PANEL - first } else { PANEL }, step) {
                (8, 8) => add_tile::<S, SINGLE, 8, 8>(simd, panels, first, sums, &mut prefetcher),
                (16, 8) => add_tile::<S, SINGLE, 16, 8>(simd, panels, first, sums, &mut prefetcher),
                (_, 8) => add_tile::<S, SINGLE, 24, 8>(simd, panels, first, sums, &mut prefetcher),
                (4, _) => add_tile::<S, SINGLE, 4, 4>(simd, panels, first, sums, &mut prefetcher),
                (8, _) => add_tile::<S, SINGLE, 8, 4>(simd, panels, first, sums, &mut prefetcher),
                (12, _) => add_tile::<S, SINGLE, 12, 2>(simd, panels, first, sums, &mut prefetcher),
                (16, _) => add_tile::<S, SINGLE, 16, 2>(simd, panels, first, sums, &mut prefetcher),
                (20, _) => add_tile::<S, SINGLE, 20, 2>(simd, panels, first, sums, &mut prefetcher),
                _ => add_tile::<S, SINGLE, 24, 2>(simd, panels, first, sums, &mut prefetcher),
            }
        }
    }
}

/// Returns `sums` + `factor` × `values`. If `SINGLE`, each `f64` stands for a pair of `f32`.
#[inline(always)]
fn multiply_add<S: Simd, const SINGLE: bool>(
    simd: S,
    factor: f64,
    values: S::f64s,
    sums: S::f64s,
) -> S::f64s {
    let factors = simd.splat_f64s(factor);
    if SINGLE {
        // Without vector registers there is one `f32` in a register, and two in a slot.
        if S::F32_LANES == 1 {
            let [a, b, c] = [factors, values, sums].map(pulp::bytemuck::cast::<_, [f32; 2]>);
            return pulp::bytemuck::cast([a[0] * b[0] + c[0], a[1] * b[1] + c[1]]);
        }
        let cast = pulp::bytemuck::cast::<S::f64s, S::f32s>;
        pulp::bytemuck::cast(simd.mul_add_e_f32s(cast(factors), cast(values), cast(sums)))
    } else {
        simd.mul_add_e_f64s(factors, values, sums)
    }
}

/// The microkernel, which adds one tile of `left`ᵀ `right` to `into`, for two packed panels.
///
/// It computes `into[c][r] += Σᵢ left[i][r] · right[i][first + c]`, for r among the last `ROWS`
/// columns of a panel and c below the number of lanes in a register (at least 4). The sums for
/// `COLUMNS` values of c are held in registers at a time. The `prefetcher` advances once for each
/// row i in each such sweep.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
fn add_tile<S: Simd, const SINGLE: bool, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    [left, right]: [&[PanelRow]; 2],
    first: usize,
    into: &mut [PanelRow],
    prefetcher: &mut Prefetcher,
) {
    for index in (0..S::F64_LANES.max(4)).step_by(COLUMNS) {
        let offset = (first + index).min(PANEL - COLUMNS);
        let mut sums = [[0.0; ROWS]; COLUMNS];
        for (left, right) in left.iter().zip(right) {
            prefetcher.fetch();
            let left = S::as_simd_f64s(&left.0[PANEL - ROWS..]).0;
            // The loop over the shorter side goes inside, so that its operands stay in registers.
            if COLUMNS * S::F64_LANES < ROWS {
                for r in 0..left.len() {
                    for c in 0..COLUMNS {
                        let sum = &mut S::as_mut_simd_f64s(&mut sums[c]).0[r];
                        *sum = multiply_add::<S, SINGLE>(simd, right.0[offset + c], left[r], *sum);
                    }
                }
            } else {
                for c in 0..COLUMNS {
                    for r in 0..left.len() {
                        let sum = &mut S::as_mut_simd_f64s(&mut sums[c]).0[r];
                        *sum = multiply_add::<S, SINGLE>(simd, right.0[offset + c], left[r], *sum);
                    }
                }
            }
        }
        for c in 0..COLUMNS {
            if SINGLE {
                for slot in &mut sums[c] {
                    let [upper, lower]: [f32; 2] = pulp::cast(*slot);
                    *slot = f64::from(upper + lower);
                }
            }
            let into = S::as_mut_simd_f64s(&mut into[index + c].0[PANEL - ROWS..]).0;
            for (into, &sum) in into.iter_mut().zip(S::as_simd_f64s(&sums[c]).0) {
                *into = simd.add_f64s(*into, sum);
            }
        }
    }
}
