//! Groups the equal rows of a table, so that a fit to discrete data visits each response pattern once.

use std::collections::HashMap;

use faer::MatRef;

use crate::core::Context;

/// The rows that are hashed together, column by column. They stay in the cache whatever the table's layout.
const BLOCK_ROWS: usize = 512;

/// With fewer blocks than this, threads cost more than they save.
const MIN_PARALLEL_BLOCKS: usize = 16;

/// A set of equal rows.
#[derive(Clone, Copy)]
pub(crate) struct RowGroup {
    pub first_row: usize,
    pub count: usize,
    /// A hash of the row's values, which no other group has. It does not depend on the order of
    /// the rows, barring a collision, so it can order the groups or seed a group's random draws.
    pub hash: u64,
}

/// The partition of a table's rows into sets of equal rows.
pub(crate) struct DistinctRows {
    /// The groups in order of first appearance.
    pub groups: Vec<RowGroup>,
    /// For each row, the position of its group in `groups`.
    pub group_of_row: Vec<usize>,
}

impl DistinctRows {
    /// Groups the rows that are equal in every one of the `tables`, such as values, weights and
    /// offsets. The tables have the same number of rows. NaN equals NaN, and −0 equals 0.
    pub(crate) fn new(tables: &[MatRef<'_, f64>], context: &Context) -> Self {
        let columns = || tables.iter().flat_map(|table| table.col_iter());
        let are_equal = |a: usize, b: usize| {
            columns().all(|column| canonical_bits(column[a]) == canonical_bits(column[b]))
        };
        let hashes = hash_rows(tables, context);
        let mut groups: Vec<RowGroup> = Vec::new();
        let mut group_of_hash: HashMap<u64, usize> = HashMap::new();
        let mut group_of_row = Vec::with_capacity(hashes.len());
        for (row, mut hash) in hashes.into_iter().enumerate() {
            let group = loop {
                let group = *group_of_hash.entry(hash).or_insert(groups.len());
                if group == groups.len() {
                    groups.push(RowGroup { first_row: row, count: 0, hash });
                    break group;
                }
                if are_equal(groups[group].first_row, row) {
                    break group;
                }
                // Another pattern has this hash, so probe the next.
                hash = hash.wrapping_add(1);
            };
            groups[group].count += 1;
            group_of_row.push(group);
        }
        Self { groups, group_of_row }
    }
}

/// Hashes each row by folding its values into 1 with [`mix`], from the first table's first column on.
fn hash_rows(tables: &[MatRef<'_, f64>], context: &Context) -> Vec<u64> {
    let rows = tables.first().map_or(0, |table| table.nrows());
    let mut hashes = vec![1; rows];
    let blocks = hashes.chunks_mut(BLOCK_ROWS).enumerate();
    context.map_if(rows > MIN_PARALLEL_BLOCKS * BLOCK_ROWS, blocks, |(block, hashes)| {
        for column in tables.iter().flat_map(|table| table.col_iter()) {
            let values = column.subrows(block * BLOCK_ROWS, hashes.len());
            for (hash, &value) in hashes.iter_mut().zip(values.iter()) {
                *hash = mix(*hash, canonical_bits(value));
            }
        }
    });
    hashes
}

/// The bits of `value`, with one pattern for every NaN and one for both zeros.
fn canonical_bits(value: f64) -> u64 {
    // Adding 0 turns −0 into 0.
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

/// Mixes a `word` into a `hash` by a folded multiplication with 2⁶⁴ over the golden ratio.
/// These hashes seed random draws, so a change here changes results.
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

#[cfg(test)]
mod tests {
    use faer::{Mat, mat};

    use super::*;

    #[test]
    fn rows_are_grouped_if_they_are_equal_in_every_table() {
        let values = mat![[0.0, f64::NAN], [1.0, 2.0], [-0.0, -f64::NAN], [1.0, 2.0], [2.0, 1.0]];
        let offsets = mat![[0.0], [0.0], [0.0], [0.5], [0.0]];
        let distinct = DistinctRows::new(&[values.as_ref(), offsets.as_ref()], &Context::default());
        assert_eq!(distinct.group_of_row, [0, 1, 0, 2, 3]);
        let groups: Vec<_> = distinct.groups.iter().map(|g| (g.first_row, g.count)).collect();
        assert_eq!(groups, [(0, 2), (1, 1), (3, 1), (4, 1)]);
    }

    #[test]
    fn rows_with_the_same_hash_stay_apart() {
        // The second cell of the second row cancels the difference that the first cell made.
        let state = |first: f64| mix(1, first.to_bits());
        let cancelling = f64::from_bits(state(1.0) ^ state(2.0));
        let values = mat![[1.0, 0.0], [2.0, cancelling], [2.0, cancelling]];
        let hashes = hash_rows(&[values.as_ref()], &Context::default());
        assert_eq!(hashes[0], hashes[1]);
        assert_eq!(
            DistinctRows::new(&[values.as_ref()], &Context::default()).group_of_row,
            [0, 1, 1]
        );
    }

    #[test]
    fn groups_span_the_blocks_of_a_long_table() {
        let values = Mat::from_fn(10_000, 2, |i, j| (i % (3 + 2 * j)) as f64);
        let distinct = DistinctRows::new(&[values.as_ref()], &Context::default());
        assert!(distinct.group_of_row.iter().enumerate().all(|(i, &group)| group == i % 15));
    }
}
