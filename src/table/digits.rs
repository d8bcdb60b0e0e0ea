//! The quick way through plain numbers, which is where reading spends its time.

use super::cell::{Decimal, Field, Spelling};

const POWERS_OF_TEN: [u32; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// The value of the letters y and n, and −1 for any other byte. A comparison with each would be mispredicted half the time.
static ANSWERS: [f64; 256] = {
    let mut values = [-1.0; 256];
    (values[b'n' as usize], values[b'y' as usize]) = (0.0, 1.0);
    values
};

/// Fills `values` from the line that opens `text`, and returns its length, if it has just so many plain numbers,
/// gaps and the letters y and n. The gaps and letters are listed in `marks`, by their place and first byte.
///
/// Most files are nothing else, and reading a number finds its end, so this takes half the time of cutting fields first.
pub fn plain_cells(
    text: &[u8],
    (separator, decimal): (u8, Option<Decimal>),
    values: &mut [f64],
    marks: &mut Vec<(usize, u8)>,
) -> Option<usize> {
    let (mut at, last) = (0, values.len().checked_sub(1)?);
    marks.clear();
    for (j, value) in values.iter_mut().enumerate() {
        let first = *text.get(at)?;
        let (number, length) = match first {
            b'+'..=b'9' if first != separator => leading_number(&text[at..], decimal)?,
            _ if ANSWERS[usize::from(first)] >= 0.0 => (ANSWERS[usize::from(first)], 1),
            b'?' => (f64::NAN, 1),
            b'N' if text[at..].starts_with(b"NA") => (f64::NAN, 2),
            _ if separator != b' ' => (f64::NAN, 0),
            _ => return None,
        };
        if first > b'9' || length == 0 {
            marks.push((j, if length == 1 { first } else { b'?' }));
        }
        (*value, at) = (number, at + length + 1);
        let end = *text.get(at - 1)?;
        (if j == last { end == b'\n' || end == b'\r' } else { end == separator }).then_some(())?;
    }
    values.iter().any(|value| !value.is_nan()).then_some(at - 1)
}

/// The whole of `field` as a plain number, if it is one.
pub fn whole_field(field: &[u8], decimal: Option<Decimal>) -> Option<Field> {
    leading_number(field, decimal)
        .filter(|found| found.1 == field.len())
        .map(|found| Field::Number(found.0, Spelling::Neutral))
}

/// The number that opens `text`, and its length. Without a `decimal` mark only a whole one is read.
///
/// The caller checks what follows it, and sends anything unusual the slow way.
#[inline(always)]
fn leading_number(text: &[u8], decimal: Option<Decimal>) -> Option<(f64, usize)> {
    match (short_number(text, decimal), decimal) {
        (None, Some(Decimal::Point)) => {
            fast_float2::parse_partial(text).ok().filter(|(value, _)| f64::is_finite(*value))
        }
        (short, _) => short,
    }
}

/// Up to seven digits on each side of the mark. Both terms of the division are exact, so the
/// quotient is correctly rounded.
#[inline(always)]
fn short_number(text: &[u8], decimal: Option<Decimal>) -> Option<(f64, usize)> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let (whole, count) = run_of_digits(&text[sign..])?;
    let (mut size, mut length) = (f64::from(whole), sign + count);
    if decimal.is_some_and(|mark| text.get(length) == Some(&(mark.symbol() as u8))) {
        let (fraction, count) = run_of_digits(&text[length + 1..])?;
        let unit = f64::from(POWERS_OF_TEN[count]);
        (size, length) = ((size * unit + f64::from(fraction)) / unit, length + 1 + count);
    }
    let has_exponent = text.get(length).is_some_and(|byte| byte | 0x20 == b'e');
    (!has_exponent).then_some((f64::from_bits(size.to_bits() | (sign as u64) << 63), length))
}

/// The value and the length of a run of one to seven digits.
///
/// Eight bytes are looked at as one word, because a loop's exit is mispredicted at every number.
#[inline(always)]
fn run_of_digits(text: &[u8]) -> Option<(u32, usize)> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let bytes = match text.first_chunk() {
        Some(&eight) => u64::from_le_bytes(eight),
        None => text.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let digits = bytes ^ (0x30 * EACH);
    // A byte above 9 gets its top bit set. A carry out of it spoils only the bytes after it.
    let others = (digits.wrapping_add(0x76 * EACH) | digits) & (0x80 * EACH);
    let count = others.trailing_zeros() as usize / 8;
    if !(1..8).contains(&count) {
        return None;
    }
    let digits = digits << (64 - 8 * count);
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours as u32 * 10_000 + (fours >> 32) as u32, count))
}
