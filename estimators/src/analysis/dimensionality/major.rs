//! Tells major factors from minor ones.
//!
//! Real tables have many small factors, from shared wording, batches or a nonlinear link, and with
//! enough rows all of them are significant. They are small and they fade gradually, whereas the last
//! major factor is large and is followed by a drop. A factor's *prominence* joins the two signs: it is
//! its variance times the ratio of its variance to the next factor's.

use super::next_factor::NextFactor;

/// The prominence of a major factor, as a share of the total variance. A factor with 3% of the variance
/// needs to be twice as large as the next. Shares from 5% to 7% did equally well in simulations.
const PROMINENT_SHARE: f64 = 0.06;

/// Among thousands of columns, no factor may reach that share. This many columns' worth is then enough,
const PROMINENT_COLUMNS: f64 = 10.0;

/// unless another is this many times as prominent, as true factors are beside the curvature of a log
/// link. The first factor does not count here, since it dwarfs the others in most real tables.
const DWARFED: f64 = 30.0;

/// Under a general factor, a second factor with this share of the variance begins a group of major ones.
const GROUP_SHARE: f64 = 0.04;

/// The drop that ends such a group, if parallel analysis retains all of it.
const CLEAR_DROP: f64 = 1.5;

/// The drop that is supposed after the last factor that could be tested.
const UNTESTED_DROP: f64 = 2.0;

/// The number of major factors among the tested `factors` of a table with this many `columns`.
///
/// Parallel analysis has `retained` some of them.
pub(super) fn count(factors: &[NextFactor], retained: usize, columns: usize) -> usize {
    let significant = factors.iter().take_while(|factor| factor.is_significant()).count();
    if significant <= 1 {
        return significant;
    }
    let variance = |rank: usize| factors[rank - 1].variance();
    let drop_after = |rank: usize| match factors.get(rank) {
        Some(next) => variance(rank) / next.apparent_variance().max(f64::EPSILON),
        None => UNTESTED_DROP,
    };
    let prominence = |rank: usize| variance(rank) * drop_after(rank);

    let total = columns as f64;
    let greatest = (2..=significant).map(prominence).fold(0.0, f64::max);
    let least_prominence = (PROMINENT_SHARE * total).min(PROMINENT_COLUMNS.max(greatest / DWARFED));
    if let Some(rank) = (2..=significant).rfind(|&rank| prominence(rank) >= least_prominence) {
        return rank;
    }

    // Correlated factors appear as one general factor and a group of small ones of about equal size.
    let group_end = (2..=significant).max_by(|&a, &b| drop_after(a).total_cmp(&drop_after(b)));
    let is_major = |&end: &usize| {
        variance(2) >= GROUP_SHARE * total || (end <= retained && drop_after(end) >= CLEAR_DROP)
    };
    group_end.filter(is_major).unwrap_or(1)
}
