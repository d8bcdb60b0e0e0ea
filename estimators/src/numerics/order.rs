//! Order statistics.

/// The value below which this `share` of `values` lie, or 0 if there are none. It reorders them.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((share * last as f64) as usize, f64::total_cmp).1
}
