//! The distinction between major and minor factors, by a heuristic of this project's own.
//!
//! Real tables have many small factors, from shared wording, batches or a nonlinear link, and with
//! enough rows all of them are significant. Their variances are small and decay gradually, whereas
//! the last major factor is large and is followed by an eigenvalue gap.
//!
//! Factor r explains the variance vᵣ, in units of one standardised column. Its *gap ratio* is
//! gᵣ = vᵣ / vᵣ₊₁, and its *prominence* is vᵣ gᵣ, which is large if the factor is both large and
//! followed by a gap.

use super::next_factor::NextFactor;

/// The prominence of a major factor, as a share of the total variance. A factor with 3% of the variance
/// needs to be twice as large as the next. Shares from 5% to 7% did equally well in simulations.
const PROMINENT_SHARE: f64 = 0.06;

/// Among thousands of columns, no factor may reach that share. The variance of this many columns is
/// then enough.
const PROMINENT_COLUMNS: f64 = 10.0;

/// That exception does not hold if another factor is this many times as prominent, as true factors are
/// beside the curvature of a log link. The first factor is not compared, since it dominates most real tables.
const MAX_PROMINENCE_RATIO: f64 = 30.0;

/// Under a general factor, a second factor with this share of the variance begins a group of major ones.
const GROUP_SHARE: f64 = 0.04;

/// This ratio of consecutive variances ends such a group, if parallel analysis retains all of it.
const CLEAR_GAP_RATIO: f64 = 1.5;

/// This ratio is assumed after the last factor that could be tested.
const UNTESTED_GAP_RATIO: f64 = 2.0;

/// Counts the major factors among the tested `factors`, in descending order, of a table with d
/// `columns`. `retained` is the number of factors that parallel analysis retains.
///
/// With at most one significant factor, the result is their number. Otherwise the first of these
/// rules that applies decides, where r ranges over the significant factors from the second on:
///
/// - The result is the last r whose prominence is at least min(0.06 d, max(10, P/30)), where P is
///   the greatest prominence among them.
/// - The result is the r with the largest gap ratio, if v₂ ≥ 0.04 d, or if r ≤ `retained` and
///   gᵣ ≥ 1.5. This finds a group of small factors under one general factor.
/// - The result is 1.
///
/// The numerator of gᵣ is corrected for the upward bias of a sample eigenvalue, and the denominator
/// is not. If factor r + 1 was not tested, gᵣ is taken to be 2.
pub(super) fn count_major_factors(
    factors: &[NextFactor],
    retained: usize,
    columns: usize,
) -> usize {
    let significant = factors.iter().take_while(|factor| factor.is_significant()).count();
    if significant <= 1 {
        return significant;
    }
    let variance = |rank: usize| factors[rank - 1].variance();
    let gap_ratio = |rank: usize| match factors.get(rank) {
        Some(next) => variance(rank) / next.apparent_variance().max(f64::EPSILON),
        None => UNTESTED_GAP_RATIO,
    };
    let prominence = |rank: usize| variance(rank) * gap_ratio(rank);

    let total = columns as f64;
    let greatest = (2..=significant).map(prominence).fold(0.0, f64::max);
    let min_prominence =
        (PROMINENT_SHARE * total).min(PROMINENT_COLUMNS.max(greatest / MAX_PROMINENCE_RATIO));
    if let Some(rank) = (2..=significant).rfind(|&rank| prominence(rank) >= min_prominence) {
        return rank;
    }

    // Correlated factors appear as one general factor and a group of small ones of about equal size.
    let group_end = (2..=significant).max_by(|&a, &b| gap_ratio(a).total_cmp(&gap_ratio(b)));
    let is_major = |&end: &usize| {
        variance(2) >= GROUP_SHARE * total || (end <= retained && gap_ratio(end) >= CLEAR_GAP_RATIO)
    };
    group_end.filter(is_major).unwrap_or(1)
}
