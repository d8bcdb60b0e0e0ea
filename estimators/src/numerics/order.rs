//! Order statistics.

/// The empirical quantile at `probability`, which is the order statistic at or below it, with no
/// interpolation. It is 0 if there are no `values`, which are left reordered.
pub(crate) fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((probability * last as f64) as usize, f64::total_cmp).1
}
