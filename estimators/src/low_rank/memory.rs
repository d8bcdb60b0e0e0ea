//! The memory that a low-rank fit needs.

use super::dense::MAX_PARTS;
use crate::core::Size;
use crate::numerics::lanes::LANES;

const BYTES_PER_NUMBER: f64 = 8.0;

/// The sparse solver holds this many points for L-BFGS and its work space, and one more for each start.
const SPARSE_WORK_POINTS: f64 = 18.0;

/// Variational EM lists each observed cell with its weight and its site, in this many bytes.
const POSTERIOR_BYTES_PER_CELL: f64 = 70.0;

/// It keeps this many copies of the columns' sums, most of them for the parts of the rows.
const POSTERIOR_COPIES_OF_SUMS: f64 = 10.0;

/// Estimates the bytes that a fit from this many `starts` needs, beyond what every estimator does.
pub(super) fn fit_memory(size: Size, starts: usize) -> f64 {
    let n = size.rows as f64;
    let d = size.columns as f64;
    let k = size.rank.min(size.columns) as f64;
    let triangle = (k + 1.0) * (k + 2.0) / 2.0;
    let solver_numbers = if size.stored_entries.is_some() {
        // The curvatures take several triangles for each row and column while they are summed.
        (n + d) * (k + 4.0) * (SPARSE_WORK_POINTS + starts as f64) + (4.0 * n + 12.0 * d) * triangle
    } else {
        // Each column has a triangle in the rows' products, the preconditioner, the totals and each part's sums.
        let parts = (n / (k + 2.0).powi(2)).clamp(1.0, MAX_PARTS as f64).floor();
        let parallel_starts = size.threads.clamp(1, starts) as f64;
        let triangles = parallel_starts * (d + 2.0 * LANES as f64) * triangle * (3.0 + parts);
        triangles + starts as f64 * d * k + n * d
    };
    let mut bytes = BYTES_PER_NUMBER * solver_numbers;
    if size.missing {
        let cells = size.stored_entries.map_or(n * d, |listed| listed as f64);
        let sums = d * (k + 2.0) * (k + 5.0) / 2.0;
        bytes +=
            POSTERIOR_BYTES_PER_CELL * cells + POSTERIOR_COPIES_OF_SUMS * BYTES_PER_NUMBER * sums;
    }
    bytes
}
