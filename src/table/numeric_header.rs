//! Tells a header of numbers (years, wavelengths, gene ids, pandas' 0, 1, 2) from a first row of data.

use std::collections::HashSet;

use super::field::Field;
use super::number::MarkEvidence;
use super::preview::{PreviewRow, is_unique};

/// A column needs this many numbers before a value can be called an outlier in it.
const MIN_OUTLIER_SAMPLE: usize = 5;

/// What the first row of a table is.
pub enum FirstRow {
    Names,
    Data,
    /// Data, although a header could look the same. It deserves a warning.
    LikelyData,
    /// Either. The user has to decide.
    Ambiguous,
}

/// Classifies `row` by the pattern of its numbers, and by how far they differ from the `body` below.
///
/// `has_words` says whether the row also has words above numeric columns.
///
/// The rules are our own heuristics. A number is an outlier if it lies far outside its column of
/// the body. The row is unlike the body if it is monotonic and mostly outliers, or if the body is
/// mostly fractional. It has a blank corner if its first field is empty, above unique ids. The row
/// is `Names` in these cases:
///
/// - It has distinct non-negative integers, mostly outliers, after a heading of the ids.
/// - It is an arithmetic progression of three or more, and is unlike the body or has words or a
///   blank corner.
/// - It is monotonic and mostly outliers, and has words or a blank corner.
/// - It has a blank corner, and counts from 0, is mostly outliers or stands above text ids.
/// - It counts from 0 for five columns or from 1 for eight, and most rows do not ascend.
///
/// Otherwise it is `Ambiguous` if it has words, if it has three or more numbers that are mostly
/// outliers and are monotonic or distinct integers, or if it counts from 0 and differs from the
/// body. A shorter count of three or more, above ten or more rows that mostly do not ascend, is
/// `LikelyData`. Anything else is `Data`.
pub fn classify(row: &PreviewRow, body: &[PreviewRow], has_words: bool) -> FirstRow {
    // The pattern of the row itself.
    let numbers: Vec<f64> = row.cells.iter().filter_map(|cell| cell.number()).collect();
    let count = numbers.len();
    let steps: Vec<f64> = numbers.array_windows().map(|[left, right]| right - left).collect();
    let is_monotonic = count >= 2
        && (steps.iter().all(|&step| step > 0.0) || steps.iter().all(|&step| step < 0.0));
    let has_no_marks = row
        .cells
        .iter()
        .all(|cell| !matches!(cell, Field::Number(_, evidence) if *evidence != MarkEvidence::None));
    let is_arithmetic = is_monotonic && has_no_marks && steps.iter().all(|&step| step == steps[0]);
    let counts_from_zero = is_arithmetic && steps[0] == 1.0 && numbers[0] == 0.0;
    let counts_from_one = is_arithmetic && steps[0] == 1.0 && numbers[0] == 1.0;
    let has_blank_corner = row.field(0).is_empty() && is_unique(body, 0);

    // How it differs from the body.
    let is_outlying =
        |&j: &usize| row.cell(j).number().is_some_and(|value| is_outlier(value, body, j));
    let outliers = (0..row.cells.len()).filter(is_outlying).count();
    let is_mostly_outliers = 2 * outliers > count;
    let is_outlying_sequence = is_monotonic && is_mostly_outliers;
    let fractions =
        body.iter().flat_map(|row| &row.cells).filter(|cell| cell.is_fractional()).count();
    let is_body_fractional = body.len() >= 3 && 4 * fractions > 3 * count * body.len();
    let is_unlike_body = is_outlying_sequence || is_body_fractional;
    let is_ascending =
        |row: &&PreviewRow| row.cells.iter().filter_map(|cell| cell.number()).is_sorted();
    let is_ascending_rare = 2 * body.iter().filter(is_ascending).count() < body.len();

    // Ratings run 1, 2, 3 by chance more often than data run 0, 1, 2, so a count from 1 must be longer.
    let is_long_count = (counts_from_zero && count >= 5) || (counts_from_one && count >= 8);
    let looks_like_ids = count >= 2
        && is_mostly_outliers
        && has_no_marks
        && numbers.iter().all(|&value| value.fract() == 0.0 && value >= 0.0)
        && numbers.iter().map(|value| value.to_bits()).collect::<HashSet<u64>>().len() == count;

    if (looks_like_ids && starts_with_heading_of_ids(row, body))
        || (is_arithmetic && count >= 3 && (is_unlike_body || has_blank_corner || has_words))
        || (is_outlying_sequence && (has_blank_corner || has_words))
        || (has_blank_corner
            && count >= 2
            && (counts_from_zero || is_mostly_outliers || body[0].cell(0) == Field::Word))
        || (is_long_count && is_ascending_rare)
    {
        FirstRow::Names
    } else if has_words
        || ((is_outlying_sequence || looks_like_ids) && count >= 3)
        || (counts_from_zero && (is_unlike_body || outliers > 0))
    {
        FirstRow::Ambiguous
    } else if (counts_from_zero || counts_from_one)
        && count >= 3
        && is_ascending_rare
        && body.len() >= 10
    {
        FirstRow::LikelyData
    } else {
        FirstRow::Data
    }
}

/// Returns whether `row` starts with a word without digits, above ids that all have one, as `cell` above `c0`.
fn starts_with_heading_of_ids(row: &PreviewRow, body: &[PreviewRow]) -> bool {
    let has_digit = |row: &PreviewRow| row.field(0).iter().any(u8::is_ascii_digit);
    row.cell(0) == Field::Word && !has_digit(row) && body.iter().all(has_digit)
}

/// Returns whether `value` lies outside the range of column `j` by at least the width of that
/// range. A constant column c is given the width 2 max(|c|, 1). It is false if `body` has fewer
/// than [`MIN_OUTLIER_SAMPLE`] numbers in that column.
fn is_outlier(value: f64, body: &[PreviewRow], j: usize) -> bool {
    let column = || body.iter().filter_map(|row| row.cell(j).number());
    let low = column().fold(f64::INFINITY, f64::min);
    let high = column().fold(f64::NEG_INFINITY, f64::max);
    // A sparse column is often constant in its first rows, and a 1 above its zeros is no outlier.
    let width = if high > low { high - low } else { 2.0 * high.abs().max(1.0) };
    column().count() >= MIN_OUTLIER_SAMPLE && (low - value).max(value - high) >= width
}
