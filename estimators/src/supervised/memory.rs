//! The memory that training a network needs, beyond the two copies of the data that any fit is allowed.

use crate::core::Size;

/// Training holds a weight four times in f32, the fit twice in f64, and its saved form as text and as parsed JSON.
const BYTES_PER_WEIGHT: f64 = 128.0;

/// A last batch may join the one before, which then has up to this many times the usual rows.
const LARGEST_BATCH: f64 = 1.25;

/// The arrays of a row's latents and labels that are held at once: for training, for the head and for the diagnostics.
const ROW_COPIES: f64 = 8.0;

/// The bytes for the rows of a fit of this `size`, and for the factorisation that checks their rank.
pub(super) fn for_examples(size: Size) -> f64 {
    let [n, d, k, tasks] = [size.rows, size.columns, size.rank, size.tasks].map(|x| x as f64);
    8.0 * (n * (d + ROW_COPIES * (k + tasks + 1.0)) + 4.0 * n.min(d).powi(2))
}

/// The bytes for dense layers between these `widths`, trained on batches of `batch_size` of the `rows`.
pub(super) fn for_layers(widths: &[usize], batch_size: usize, rows: usize) -> f64 {
    let weights: f64 = widths.windows(2).map(|pair| pair[0] as f64 * pair[1] as f64).sum();
    let units: f64 = widths.iter().map(|&width| width as f64).sum();
    let batch = (LARGEST_BATCH * batch_size as f64).min(rows as f64);
    // Each unit keeps its sum and its output for every row of a batch, in f32.
    BYTES_PER_WEIGHT * weights + 2.0 * 4.0 * batch * units
}
