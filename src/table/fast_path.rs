//! The fast path for plain numbers, which is where reading spends its time.
//!
//! Each function declines anything unusual, which the caller then gives to the general parser in `number`.

use super::field::Field;
use super::number::{Decimal, MarkEvidence};

const POWERS_OF_TEN: [u32; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// The values of the letters y and n, and −1 for any other byte. A branch on the letter would be
/// mispredicted half the time.
static BOOLEAN_VALUES: [f64; 256] = {
    let mut values = [-1.0; 256];
    values[b'n' as usize] = 0.0;
    values[b'y' as usize] = 1.0;
    values
};

/// The position of a cell that is not a number, with `y`, `n`, or `?` if it is missing.
pub type NonNumber = (usize, u8);

/// Parses the first line of `text` into `values`, and returns its length without the line end.
/// `non_numbers` is replaced by a list of the cells that are Boolean or missing.
///
/// Returns `None` unless the line has exactly as many cells as `values`, not all missing. Each must
/// be a plain number, `y` (1), `n` (0), or `?`, `NA` or empty (NaN). Without a `decimal` mark,
/// numbers must be integers. Parsing a number also finds its end, so this takes half the time of
/// splitting the fields first.
pub fn parse_line(
    text: &[u8],
    separator: u8,
    decimal: Option<Decimal>,
    values: &mut [f64],
    non_numbers: &mut Vec<NonNumber>,
) -> Option<usize> {
    let last = values.len().checked_sub(1)?;
    let mut offset = 0;
    non_numbers.clear();
    for (j, value) in values.iter_mut().enumerate() {
        let first = *text.get(offset)?;
        let (number, length) = match first {
            b'+'..=b'9' if first != separator => leading_number(&text[offset..], decimal)?,
            _ if BOOLEAN_VALUES[usize::from(first)] >= 0.0 => {
                (BOOLEAN_VALUES[usize::from(first)], 1)
            }
            b'?' => (f64::NAN, 1),
            b'N' if text[offset..].starts_with(b"NA") => (f64::NAN, 2),
            _ if separator != b' ' => (f64::NAN, 0),
            _ => return None,
        };
        if first > b'9' || length == 0 {
            non_numbers.push((j, if length == 1 { first } else { b'?' }));
        }
        *value = number;
        offset += length + 1;
        let terminator = *text.get(offset - 1)?;
        let is_terminated = if j == last {
            terminator == b'\n' || terminator == b'\r'
        } else {
            terminator == separator
        };
        if !is_terminated {
            return None;
        }
    }
    values.iter().any(|value| !value.is_nan()).then_some(offset - 1)
}

/// Parses `field` if all of it is one plain number. Without a `decimal` mark only an integer is
/// read.
pub fn parse_field(field: &[u8], decimal: Option<Decimal>) -> Option<Field> {
    let (value, length) = leading_number(field, decimal)?;
    (length == field.len()).then_some(Field::Number(value, MarkEvidence::None))
}

/// Returns the number at the start of `text`, and its length. Without a `decimal` mark only an integer is read.
#[inline(always)]
fn leading_number(text: &[u8], decimal: Option<Decimal>) -> Option<(f64, usize)> {
    match (short_number(text, decimal), decimal) {
        (None, Some(Decimal::Point)) => {
            fast_float2::parse_partial(text).ok().filter(|(value, _)| f64::is_finite(*value))
        }
        (short, _) => short,
    }
}

/// Like [`leading_number`], for a number with up to seven digits on each side of the mark and no exponent.
///
/// Both operands of the division are exact, so the quotient is correctly rounded.
#[inline(always)]
fn short_number(text: &[u8], decimal: Option<Decimal>) -> Option<(f64, usize)> {
    let sign_length = usize::from(text.first() == Some(&b'-'));
    let (integer, integer_length) = leading_digits(&text[sign_length..])?;
    let mut magnitude = f64::from(integer);
    let mut length = sign_length + integer_length;
    if decimal.is_some_and(|mark| text.get(length) == Some(&(mark.symbol() as u8))) {
        let (fraction, fraction_length) = leading_digits(&text[length + 1..])?;
        let scale = f64::from(POWERS_OF_TEN[fraction_length]);
        magnitude = (magnitude * scale + f64::from(fraction)) / scale;
        length += 1 + fraction_length;
    }
    // Setting bit 0x20 turns `E` into `e`. The sign bit is set without a branch.
    let has_exponent = text.get(length).is_some_and(|byte| byte | 0x20 == b'e');
    (!has_exponent)
        .then_some((f64::from_bits(magnitude.to_bits() | (sign_length as u64) << 63), length))
}

/// Returns the value and the length of the run of one to seven digits at the start of `text`.
///
/// Eight bytes are processed as one word (SWAR), because a loop's exit is mispredicted at every number.
#[inline(always)]
fn leading_digits(text: &[u8]) -> Option<(u32, usize)> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let bytes = match text.first_chunk() {
        Some(&eight) => u64::from_le_bytes(eight),
        None => text.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let digits = bytes ^ (0x30 * EACH_BYTE);
    // A byte above 9 gets its top bit set. A carry out of it spoils only the bytes after it.
    let non_digits = (digits.wrapping_add(0x76 * EACH_BYTE) | digits) & (0x80 * EACH_BYTE);
    let length = non_digits.trailing_zeros() as usize / 8;
    if !(1..8).contains(&length) {
        return None;
    }
    // Pad with leading zeros, and then combine neighbours into groups of two, four and eight digits.
    let digits = digits << (64 - 8 * length);
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours as u32 * 10_000 + (fours >> 32) as u32, length))
}
