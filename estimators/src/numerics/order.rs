//! Order statistics.

/// The empirical quantile at `probability` p, with no interpolation: the value at index ⌊p(n − 1)⌋
/// of the n sorted `values`, or 0 if there are none. The values are left reordered.
pub(crate) fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((probability * last as f64) as usize, f64::total_cmp).1
}
