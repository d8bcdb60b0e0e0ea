//! Counts, means and ranges of columns, in one pass over the data.

use faer::MatRef;
use pulp::Simd;

use crate::core::context::blocks;
use crate::simd;

/// What the observed cells of a column come to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ColumnSummary {
    pub observed: usize,
    /// Exact for a constant column, so that centring leaves no rounding noise.
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

impl ColumnSummary {
    pub(crate) const EMPTY: Self =
        Self { observed: 0, mean: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    /// Takes in the summary of further rows.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.observed += other.observed;
        self.mean +=
            (other.mean - self.mean) * (other.observed as f64 / self.observed.max(1) as f64);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.min == self.max
    }

    /// The largest absolute value.
    pub(crate) fn magnitude(&self) -> f64 {
        if self.observed == 0 { 0.0 } else { self.min.abs().max(self.max.abs()) }
    }
}

/// The totals of so many lanes fit in the registers of AVX2.
const LANES: usize = 8;

/// Rows that are read together, where they are contiguous.
const ROWS: usize = 16;

/// Running totals, side by side: of eight columns, or of eight interleaved parts of one.
#[derive(Clone, Copy)]
struct Accumulators {
    /// An observed value that sums are taken from, which keeps their digits under a large offset.
    origin: [f64; LANES],
    count: [f64; LANES],
    sum: [f64; LANES],
    min: [f64; LANES],
    max: [f64; LANES],
}

impl Accumulators {
    fn new(origin: [f64; LANES]) -> Self {
        let (min, max) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        Self { origin, count: [0.0; LANES], sum: [0.0; LANES], min, max }
    }

    #[inline(always)]
    fn absorb(&mut self, values: &[f64]) {
        for (lane, &y) in values.iter().enumerate().take(LANES) {
            self.count[lane] += if y.is_nan() { 0.0 } else { 1.0 };
            self.sum[lane] += if y.is_nan() { 0.0 } else { y - self.origin[lane] };
            self.min[lane] = if y < self.min[lane] { y } else { self.min[lane] };
            self.max[lane] = if y > self.max[lane] { y } else { self.max[lane] };
        }
    }

    fn summary(&self, lanes: std::ops::Range<usize>) -> ColumnSummary {
        let count: f64 = self.count[lanes.clone()].iter().sum();
        let sum: f64 = self.sum[lanes.clone()].iter().sum();
        ColumnSummary {
            observed: count as usize,
            mean: self.origin[lanes.start] + sum / count.max(1.0),
            min: self.min[lanes.clone()].iter().copied().fold(f64::INFINITY, f64::min),
            max: self.max[lanes].iter().copied().fold(f64::NEG_INFINITY, f64::max),
        }
    }
}

pub(crate) fn summarise(values: MatRef<'_, f64>) -> Vec<ColumnSummary> {
    let d = values.ncols();
    let origin = |j: usize| values.col(j).iter().copied().find(|y| y.is_finite()).unwrap_or(0.0);
    if let (Some(rows), true) = (values.try_as_row_major(), d >= LANES) {
        // The last group overlaps the one before, so that every group is whole.
        let first = |group: usize| (group * LANES).min(d - LANES);
        let start =
            |group| Accumulators::new(std::array::from_fn(|lane| origin(first(group) + lane)));
        let mut groups: Vec<Accumulators> = (0..d.div_ceil(LANES)).map(start).collect();
        let mut block = Vec::with_capacity(ROWS);
        for at in blocks(0..values.nrows(), ROWS) {
            block.clear();
            block.extend(at.map(|i| rows.row(i).as_slice()));
            absorb_rows(&mut groups, &block, ROWS as isize * values.row_stride());
        }
        let lane = |j: usize| j - first(j / LANES);
        return (0..d).map(|j| groups[j / LANES].summary(lane(j)..lane(j) + 1)).collect();
    } else if let (Some(rows), 2..LANES) = (values.try_as_row_major(), d) {
        let mut lanes = Accumulators::new(std::array::from_fn(|lane| origin(lane.min(d - 1))));
        rows.row_iter().for_each(|row| lanes.absorb(row.as_slice()));
        return (0..d).map(|j| lanes.summary(j..j + 1)).collect();
    }
    let summarise_column = |j: usize| {
        let lanes = Accumulators::new([origin(j); LANES]);
        let lanes = match values.col(j).try_as_col_major() {
            Some(column) => absorb_column(lanes, column.as_slice()),
            None => absorb_column(lanes, &values.col(j).iter().copied().collect::<Vec<f64>>()),
        };
        lanes.summary(0..LANES)
    };
    (0..d).map(summarise_column).collect()
}

/// Of `d` columns with these listed (column, value). Column j is filled up with zeros to `filled(j)` cells.
pub(super) fn summarise_listed(
    cells: impl Iterator<Item = (usize, f64)>,
    d: usize,
    filled: impl Fn(usize) -> usize,
) -> Vec<ColumnSummary> {
    // Each column's summary of its listed cells, with their first value, their sum from it, and their number.
    let mut columns = vec![(ColumnSummary::EMPTY, 0.0, 0.0, 0); d];
    for (j, y) in cells {
        let (column, origin, sum, listed) = &mut columns[j];
        *listed += 1;
        if !y.is_nan() {
            *origin = if column.observed == 0 && y.is_finite() { y } else { *origin };
            *sum += y - *origin;
            column.observed += 1;
            (column.min, column.max) = (column.min.min(y), column.max.max(y));
        }
    }
    let finish =
        |(j, (mut column, origin, sum, listed)): (usize, (ColumnSummary, f64, f64, usize))| {
            column.mean = origin + sum / column.observed.max(1) as f64;
            if let zeros @ 1.. = filled(j).saturating_sub(listed) {
                column.mean =
                    column.mean * column.observed as f64 / (column.observed + zeros) as f64;
                column.observed += zeros;
                (column.min, column.max) = (column.min.min(0.0), column.max.max(0.0));
            }
            column
        };
    columns.into_iter().enumerate().map(finish).collect()
}

/// The next rows begin so many cells `ahead`.
#[pulp::with_simd(absorb_rows = simd::arch())]
#[inline(always)]
fn absorb_rows_with<S: Simd>(_: S, groups: &mut [Accumulators], rows: &[&[f64]], ahead: isize) {
    for (index, group) in groups.iter_mut().enumerate() {
        let (first, mut lanes) = ((index * LANES).min(rows[0].len() - LANES), *group);
        for row in rows {
            simd::prefetch(row[first..].as_ptr().wrapping_offset(ahead).cast());
            lanes.absorb(&row[first..first + LANES]);
        }
        *group = lanes;
    }
}

#[pulp::with_simd(absorb_column = simd::arch())]
#[inline(always)]
fn absorb_column_with<S: Simd>(_: S, start: Accumulators, column: &[f64]) -> Accumulators {
    let (chunks, rest) = column.as_chunks::<LANES>();
    let mut lanes = start;
    for chunk in chunks {
        lanes.absorb(chunk);
    }
    // A copy, so that the tail's variable length does not keep the totals above out of registers.
    let mut totals = std::hint::black_box(lanes);
    totals.absorb(rest);
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use faer::Mat;

    #[test]
    fn every_layout_and_instruction_set_matches_a_plain_loop() {
        let cell = |i: usize, j: usize| {
            if (i + j).is_multiple_of(7) { f64::NAN } else { ((i * 31 + j * 17) % 23) as f64 - 9.0 }
        };
        let by_column = Mat::from_fn(45, 19, cell);
        let by_row = Mat::from_fn(19, 45, |j, i| cell(i, j));
        simd::on_each_arch(|| {
            let narrow = by_row.transpose().subcols(0, 3);
            for values in [by_column.as_ref(), by_row.transpose(), narrow, by_column.reverse_rows()]
            {
                for (j, summary) in summarise(values).into_iter().enumerate() {
                    let seen: Vec<f64> =
                        (0..45).map(|i| cell(i, j)).filter(|y| !y.is_nan()).collect();
                    assert_eq!(summary.observed, seen.len());
                    assert!(
                        (summary.mean - seen.iter().sum::<f64>() / seen.len() as f64).abs() < 1e-13
                    );
                    assert_eq!(summary.min, seen.iter().copied().fold(f64::MAX, f64::min));
                    assert_eq!(summary.max, seen.iter().copied().fold(f64::MIN, f64::max));
                }
            }
        });
    }
}
