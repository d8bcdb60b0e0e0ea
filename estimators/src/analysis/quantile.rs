//! The quantile that a Monte Carlo bound takes.

/// The order statistic of `draws` that a further draw stays below with probability `level`.
pub(super) fn upper_quantile(draws: &mut [f64], level: f64) -> f64 {
    draws.sort_unstable_by(f64::total_cmp);
    // The allowance keeps a product that should be whole from rounding up.
    let place = (level * (draws.len() + 1) as f64 * (1.0 - 1e-12)).ceil() as usize;
    draws[place.clamp(1, draws.len()) - 1]
}
