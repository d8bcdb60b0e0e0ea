//! Counts, means and ranges of columns, in one pass over the data.

use std::array;

use faer::MatRef;
use pulp::Simd;

use super::dense::DenseRef;
use crate::core::context::blocks;
use crate::simd;

/// The count, mean and range of a column's observed cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ColumnSummary {
    pub observed: usize,
    /// The mean is exact for a constant column, so that centring leaves no rounding noise.
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

impl ColumnSummary {
    pub(crate) const EMPTY: Self =
        Self { observed: 0, mean: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    /// Merges in the summary of further rows of the same column.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.observed += other.observed;
        self.mean +=
            (other.mean - self.mean) * (other.observed as f64 / self.observed.max(1) as f64);
        self.include_in_range(other.min, other.max);
    }

    fn include_in_range(&mut self, min: f64, max: f64) {
        self.min = self.min.min(min);
        self.max = self.max.max(max);
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.min == self.max
    }

    /// The largest absolute value.
    pub(crate) fn magnitude(&self) -> f64 {
        if self.observed == 0 { 0.0 } else { self.min.abs().max(self.max.abs()) }
    }
}

/// The totals of this many lanes fit in the registers of AVX2.
const LANES: usize = 8;

/// This many rows of a row-major matrix are read together.
const BLOCK_ROWS: usize = 16;

/// Running totals in SIMD lanes. The lanes are either eight columns, or eight interleaved parts of one column.
#[derive(Clone, Copy)]
struct Accumulators {
    /// An observed value that is subtracted before summing, which avoids cancellation under a large mean.
    origin: [f64; LANES],
    count: [f64; LANES],
    sum: [f64; LANES],
    min: [f64; LANES],
    max: [f64; LANES],
}

impl Accumulators {
    fn new(origin: [f64; LANES]) -> Self {
        Self {
            origin,
            count: [0.0; LANES],
            sum: [0.0; LANES],
            min: [f64::INFINITY; LANES],
            max: [f64::NEG_INFINITY; LANES],
        }
    }

    /// Adds `values[i]` to the count, sum and range of lane i. NaN is skipped, without a branch.
    #[inline(always)]
    fn add<T: Copy + Into<f64>>(&mut self, values: &[T]) {
        for (lane, &y) in values.iter().enumerate().take(LANES) {
            let y: f64 = y.into();
            self.count[lane] += if y.is_nan() { 0.0 } else { 1.0 };
            self.sum[lane] += if y.is_nan() { 0.0 } else { y - self.origin[lane] };
            self.min[lane] = if y < self.min[lane] { y } else { self.min[lane] };
            self.max[lane] = if y > self.max[lane] { y } else { self.max[lane] };
        }
    }

    /// Combines the totals of these `lanes`, which belong to one column.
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

/// Summarises every column of a dense matrix, reading along memory whatever its layout.
pub(crate) fn summarise<'a>(values: impl Into<DenseRef<'a>>) -> Vec<ColumnSummary> {
    match values.into() {
        DenseRef::Double(values) => summarise_matrix(values),
        DenseRef::Single(values) => summarise_matrix(values),
    }
}

/// Computes the summaries in the order in which the `values` lie in memory, eight cells at a time.
fn summarise_matrix<T: Copy + Into<f64>>(values: MatRef<'_, T>) -> Vec<ColumnSummary> {
    let (n, d) = values.shape();
    let origin = |j: usize| {
        values.col(j).iter().map(|&y| y.into()).find(|y: &f64| y.is_finite()).unwrap_or(0.0)
    };
    match values.try_as_row_major() {
        // Wide rows: each group of eight columns has its own accumulators.
        Some(rows) if d >= LANES => {
            let new_group = |group: usize| {
                Accumulators::new(array::from_fn(|lane| origin(first_column(group, d) + lane)))
            };
            let mut groups: Vec<Accumulators> = (0..d.div_ceil(LANES)).map(new_group).collect();
            let mut block = Vec::with_capacity(BLOCK_ROWS);
            for block_rows in blocks(0..n, BLOCK_ROWS) {
                block.clear();
                block.extend(block_rows.map(|i| rows.row(i).as_slice()));
                accumulate_rows(&mut groups, &block, BLOCK_ROWS as isize * values.row_stride());
            }
            let lane = |j: usize| j - first_column(j / LANES, d);
            (0..d).map(|j| groups[j / LANES].summary(lane(j)..lane(j) + 1)).collect()
        }
        // Narrow rows: each column has one lane.
        Some(rows) if d >= 2 => {
            let mut lanes = Accumulators::new(array::from_fn(|lane| origin(lane.min(d - 1))));
            rows.row_iter().for_each(|row| lanes.add(row.as_slice()));
            (0..d).map(|j| lanes.summary(j..j + 1)).collect()
        }
        // Any other layout: all lanes work on one column at a time.
        _ => {
            let summarise_column = |j: usize| {
                let start = Accumulators::new([origin(j); LANES]);
                let lanes = match values.col(j).try_as_col_major() {
                    Some(column) => accumulate_column(start, column.as_slice()),
                    None => {
                        accumulate_column(start, &Vec::from_iter(values.col(j).iter().copied()))
                    }
                };
                lanes.summary(0..LANES)
            };
            (0..d).map(summarise_column).collect()
        }
    }
}

/// The first column of a `group` of eight among `d`. The last group overlaps the one before, so that it is full too.
#[inline(always)]
fn first_column(group: usize, d: usize) -> usize {
    (group * LANES).min(d - LANES)
}

/// Summarises `d` columns from their stored (column, value) `entries`.
///
/// Column j is padded with implicit zeros until it has `padded_length(j)` cells.
pub(super) fn summarise_entries(
    entries: impl Iterator<Item = (usize, f64)>,
    d: usize,
    padded_length: impl Fn(usize) -> usize,
) -> Vec<ColumnSummary> {
    #[derive(Clone)]
    struct Totals {
        summary: ColumnSummary,
        /// The first observed value, which is subtracted before summing.
        origin: f64,
        sum: f64,
        entries: usize,
    }

    let empty = Totals { summary: ColumnSummary::EMPTY, origin: 0.0, sum: 0.0, entries: 0 };
    let mut columns = vec![empty; d];
    for (j, y) in entries {
        let totals = &mut columns[j];
        totals.entries += 1;
        if y.is_nan() {
            continue;
        }
        if totals.summary.observed == 0 && y.is_finite() {
            totals.origin = y;
        }
        totals.sum += y - totals.origin;
        totals.summary.observed += 1;
        totals.summary.include_in_range(y, y);
    }
    let mut summaries = Vec::with_capacity(d);
    for (j, Totals { mut summary, origin, sum, entries }) in columns.into_iter().enumerate() {
        summary.mean = origin + sum / summary.observed.max(1) as f64;
        let zeros = padded_length(j).saturating_sub(entries);
        if zeros > 0 {
            summary.mean =
                summary.mean * summary.observed as f64 / (summary.observed + zeros) as f64;
            summary.observed += zeros;
            summary.include_in_range(0.0, 0.0);
        }
        summaries.push(summary);
    }
    summaries
}

/// Adds the cells of a block of `rows` to the counts, sums and ranges of their columns, which
/// `groups` holds eight at a time. It prefetches the next block, which begins `ahead` cells later.
#[pulp::with_simd(accumulate_rows = simd::arch())]
#[inline(always)]
fn accumulate_rows_with<S: Simd, T: Copy + Into<f64>>(
    _: S,
    groups: &mut [Accumulators],
    rows: &[&[T]],
    ahead: isize,
) {
    for (index, group) in groups.iter_mut().enumerate() {
        let first = first_column(index, rows[0].len());
        let mut lanes = *group;
        for row in rows {
            simd::prefetch(row[first..].as_ptr().wrapping_offset(ahead).cast());
            lanes.add(&row[first..first + LANES]);
        }
        *group = lanes;
    }
}

/// Returns the totals `start` with the cells of one contiguous `column` added, cell i to lane i mod
/// 8.
#[pulp::with_simd(accumulate_column = simd::arch())]
#[inline(always)]
fn accumulate_column_with<S: Simd, T: Copy + Into<f64>>(
    _: S,
    start: Accumulators,
    column: &[T],
) -> Accumulators {
    let (chunks, rest) = column.as_chunks::<LANES>();
    let mut lanes = start;
    for chunk in chunks {
        lanes.add(chunk);
    }
    // A copy, so that the tail's variable length does not keep the totals above out of registers.
    let mut totals = std::hint::black_box(lanes);
    totals.add(rest);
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
