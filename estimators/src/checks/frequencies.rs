//! Detection of a table of distinct response patterns, with a column that counts each pattern.

use std::collections::HashSet;

use super::suspicion::Suspicion;
use crate::core::{Data, Place, Remedy, Warning, WarningKind};

/// The usual headings of a column of frequencies.
const HEADINGS: [&str; 5] = ["freq", "frequency", "count", "counts", "n"];

/// The range of an item is less than this.
const MAX_ITEM_RANGE: f64 = 10.0;

/// If chance alone would repeat this many pairs of rows, it is suspicious that none is repeated.
const MIN_EXPECTED_REPEATS: f64 = 4.0;

/// Suspects that one column counts how often each response pattern in the other columns occurs.
/// This is the project's own heuristic.
///
/// The candidate is the first column whose name is among [`HEADINGS`], or else the one with the
/// widest range. It must not be negative, all cells must be integers, the other columns must have
/// ranges below both its own and [`MAX_ITEM_RANGE`], and their rows must all be distinct.
///
/// The suspicion is certain if the name matched and uniformly random patterns would have given at
/// least [`MIN_EXPECTED_REPEATS`] pairs of equal rows. If the name did not match, it is raised only
/// with that many expected pairs and a range of at least [`MAX_ITEM_RANGE`].
pub(super) fn find_frequency_column(data: &Data<'_>, names: &[String]) -> Option<Suspicion> {
    let (n, d) = data.shape();
    let range = |j: usize| data.summaries()[j].max - data.summaries()[j].min;
    let by_heading = (0..d).find(|&j| HEADINGS.contains(&names[j].to_lowercase().as_str()));
    let column = by_heading.or((0..d).max_by(|&a, &b| range(a).total_cmp(&range(b))))?;
    let items: Vec<usize> = (0..d).filter(|&j| j != column).collect();
    let are_items = items.iter().all(|&j| range(j) < MAX_ITEM_RANGE && range(j) < range(column));
    if !(d > 2 && are_items && data.summaries()[column].min >= 0.0) {
        return None;
    }
    let mut patterns = HashSet::new();
    for row in data.values().row_iter() {
        let are_integers = row.iter().all(|y| y.is_nan() || y.fract() == 0.0);
        let pattern: Vec<u64> = items.iter().map(|&j| row[j].to_bits()).collect();
        if !are_integers || !patterns.insert(pattern) {
            return None;
        }
    }
    let possible_patterns: f64 = items.iter().map(|&j| range(j) + 1.0).product();
    let lacks_repeats = (n * n) as f64 / (2.0 * possible_patterns) >= MIN_EXPECTED_REPEATS;
    if by_heading.is_none() && !(lacks_repeats && range(column) >= MAX_ITEM_RANGE) {
        return None;
    }
    let detail = "every row of the other columns is different, so this looks like a count of each pattern and not like a variable";
    let warning = Warning::new(WarningKind::Input, Place::columns([column]), detail)
        .with_remedy(Remedy::UseAsFrequencies(names[column].clone()));
    Some(Suspicion::new(warning, by_heading.is_some() && lacks_repeats))
}
