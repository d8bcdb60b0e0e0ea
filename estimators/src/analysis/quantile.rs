//! The order statistic that gives a Monte Carlo bound.

/// Sorts the n `draws`, and returns the ⌈`level` (n + 1)⌉-th smallest, which a further draw stays
/// below with a probability of at least `level`. If there are too few draws for that, it returns
/// the largest.
pub(super) fn upper_quantile(draws: &mut [f64], level: f64) -> f64 {
    draws.sort_unstable_by(f64::total_cmp);
    // The last factor keeps a product that should be an integer from being rounded up.
    let position = (level * (draws.len() + 1) as f64 * (1.0 - 1e-12)).ceil() as usize;
    draws[position.clamp(1, draws.len()) - 1]
}
