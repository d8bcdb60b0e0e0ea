//! The memory that training a network needs, beyond the two copies of the data that any fit is allowed.

use crate::core::Size;

/// Training holds a weight four times in f32, the fit twice in f64, and its saved form as text and as parsed JSON.
const BYTES_PER_WEIGHT: f64 = 128.0;

/// A last batch may join the one before, which then has up to this many times the usual rows.
const LARGEST_BATCH: f64 = 1.25;

/// This many copies of a row's latents and labels are held at once, for training, the head and the diagnostics.
const ROW_COPIES: f64 = 8.0;

/// The eigendecomposition that checks the rank holds this many square matrices.
const SQUARE_COPIES: f64 = 4.0;

/// Estimates the bytes for the inputs, latents and targets of all rows of a fit of this `size`, and
/// for the eigendecomposition that finds the inputs' numerical rank.
pub(super) fn example_bytes(size: Size) -> f64 {
    let per_row = size.columns as f64 + ROW_COPIES * (size.rank as f64 + size.tasks as f64 + 1.0);
    let square = (size.rows.min(size.columns) as f64).powi(2);
    size_of::<f64>() as f64 * (size.rows as f64 * per_row + SQUARE_COPIES * square)
}

/// Estimates the bytes for training dense layers of these `widths` on `rows` rows, in batches of `batch_size`.
pub(super) fn layer_bytes(widths: &[usize], batch_size: usize, rows: usize) -> f64 {
    let weights: f64 = widths.windows(2).map(|pair| pair[0] as f64 * pair[1] as f64).sum();
    let units: f64 = widths.iter().map(|&width| width as f64).sum();
    let batch = (LARGEST_BATCH * batch_size as f64).min(rows as f64);
    // Each unit keeps its pre-activation and its output for every row of a batch.
    BYTES_PER_WEIGHT * weights + 2.0 * size_of::<f32>() as f64 * batch * units
}
