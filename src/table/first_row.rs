//! Tells a header of numbers (years, wavelengths, pandas' 0, 1, 2) from a first row of data.

use std::collections::HashSet;

use super::cell::{Field, Spelling};
use super::preview::{Record, is_distinct};

pub enum FirstRow {
    Names,
    Data,
    /// Data, though a header could look the same.
    LikelyData,
    Ambiguous,
}

/// Judges `row` against the `body` below it. It `has_words` if some stand above columns of numbers.
pub fn judge(row: &Record, body: &[Record], has_words: bool) -> FirstRow {
    let numbers: Vec<(usize, f64)> =
        (0..row.cells.len()).filter_map(|j| Some((j, row.cell(j).number()?))).collect();
    let count = numbers.len();
    let steps: Vec<f64> = numbers.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
    let is_ordered =
        count >= 2 && (steps.iter().all(|&s| s > 0.0) || steps.iter().all(|&s| s < 0.0));
    let is_bare =
        |&(j, _): &(usize, f64)| matches!(row.cell(j), Field::Number(_, Spelling::Neutral));
    let is_even = is_ordered && steps.iter().all(|&s| s == steps[0]) && numbers.iter().all(is_bare);
    let counts_from = |first: f64| is_even && steps[0] == 1.0 && numbers[0].1 == first;

    let far = numbers.iter().filter(|&&(j, value)| is_far(value, body, j)).count();
    let is_apart = is_ordered && 2 * far > count;
    let fractions =
        body.iter().flat_map(|row| &row.cells).filter(|cell| cell.is_fractional()).count();
    let is_unlike = is_apart || (body.len() >= 3 && 4 * fractions > 3 * count * body.len());
    let has_corner = row.field(0).is_empty() && is_distinct(body, 0);
    let rises = |row: &&Record| row.cells.iter().filter_map(|cell| cell.number()).is_sorted();
    let is_rare = 2 * body.iter().filter(rises).count() < body.len();
    let is_long_count = (counts_from(0.0) && count >= 5) || (counts_from(1.0) && count >= 8);

    // Numbers in no order are names, such as genes' ids, if they stand out as a row of data seldom does.
    let distinct: HashSet<u64> = numbers.iter().map(|(_, value)| value.to_bits()).collect();
    let are_like_ids = count >= 2
        && 2 * far > count
        && distinct.len() == count
        && numbers
            .iter()
            .all(|number| is_bare(number) && number.1.fract() == 0.0 && number.1 >= 0.0);

    if (are_like_ids && heads_its_column(row, body))
        || (is_even && count >= 3 && (is_unlike || has_corner || has_words))
        || (is_apart && (has_corner || has_words))
        || (has_corner
            && count >= 2
            && (counts_from(0.0) || 2 * far > count || body[0].cell(0) == Field::Word))
        || (is_long_count && is_rare)
    {
        FirstRow::Names
    } else if has_words
        || ((is_apart || are_like_ids) && count >= 3)
        || (counts_from(0.0) && (is_unlike || far > 0))
    {
        FirstRow::Ambiguous
    } else if (counts_from(0.0) || counts_from(1.0)) && count >= 3 && is_rare && body.len() >= 10 {
        FirstRow::LikelyData
    } else {
        FirstRow::Data
    }
}

/// Whether the first field of `row` is a word without a digit above ids that all have one, as `cell` above `c0`.
fn heads_its_column(row: &Record, body: &[Record]) -> bool {
    let has_digit = |row: &Record| row.field(0).iter().any(u8::is_ascii_digit);
    row.cell(0) == Field::Word && !has_digit(row) && body.iter().all(has_digit)
}

/// Whether `value` lies outside the range of column `j` by at least that range's own width.
fn is_far(value: f64, body: &[Record], j: usize) -> bool {
    let column = || body.iter().filter_map(|row| row.cell(j).number());
    let low = column().fold(f64::INFINITY, f64::min);
    let high = column().fold(f64::NEG_INFINITY, f64::max);
    // A sparse column is often constant in its first rows, and a 1 above its zeros is no name.
    let width = if high > low { high - low } else { 2.0 * high.abs().max(1.0) };
    column().count() >= 5 && (low - value).max(value - high) >= width
}
