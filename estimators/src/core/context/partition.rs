//! Divides work into parts whose sizes do not depend on the number of threads.

use std::ops::Range;

/// Work below this many arithmetic operations is not worth handing to another thread.
const MIN_PARALLEL_WORK: usize = 1 << 20;

/// Splits `0..length` into at most `max_parts` equal parts, given the operations that each item takes.
///
/// The number of parts is a power of two, which divides evenly among the usual numbers of cores.
pub(crate) fn split(length: usize, work_per_item: usize, max_parts: usize) -> Vec<Range<usize>> {
    let worthwhile = length.saturating_mul(work_per_item) / MIN_PARALLEL_WORK;
    let parts = 1 << worthwhile.min(max_parts).min(length).max(1).ilog2();
    (0..parts).map(|part| part * length / parts..(part + 1) * length / parts).collect()
}

/// Cuts `range` into consecutive blocks of at most `size`.
pub(crate) fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..(start + size).min(end))
}
