//! The quick way through plain numbers, which is where reading spends its time.

use super::cell::Decimal;

const POWERS_OF_TEN: [u32; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];

/// The most digits that an f64 always holds exactly.
const EXACT_DIGITS: u32 = 15;

/// Appends the fields of `text` to `values` if they are `count` whole numbers, as counts and ratings are.
///
/// No branch depends on a number's length, which cannot be predicted.
#[inline]
pub fn take_whole_numbers(text: &[u8], separator: u8, count: usize, values: &mut Vec<f64>) -> bool {
    let is_plain = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(true, |so_far, byte| so_far & (byte.is_ascii_digit() | (*byte == separator)))
    };
    if !text.chunks(32).all(is_plain) {
        return false;
    }
    let start = values.len();
    values.resize(start + count, 0.0);
    let row = &mut values[start..];
    let (mut field, mut number, mut digits, mut is_odd) = (0, 0_i64, 0, false);
    for &byte in text {
        let ends = byte == separator;
        is_odd |= (ends & (digits == 0)) | (digits > EXACT_DIGITS);
        let longer = number.wrapping_mul(10).wrapping_add(i64::from(byte & 0xF));
        (number, digits) = std::hint::select_unpredictable(ends, (0, 0), (longer, digits + 1));
        field += usize::from(ends);
        row[field.min(count - 1)] = number as f64;
    }
    let fits = !is_odd && (1..=EXACT_DIGITS).contains(&digits) && field + 1 == count;
    if !fits {
        values.truncate(start);
    }
    fits
}

/// The number that opens `text`, and its length. Without a `decimal` mark only a whole one is read.
///
/// The caller checks what follows it, and sends anything unusual the slow way.
#[inline]
pub fn leading_number(text: &[u8], decimal: Option<Decimal>) -> Option<(f64, usize)> {
    match (short_number(text, decimal), decimal) {
        (None, Some(Decimal::Point)) => {
            fast_float2::parse_partial(text).ok().filter(|(value, _)| f64::is_finite(*value))
        }
        (short, _) => short,
    }
}

/// Up to seven digits on each side of the mark. Both terms of the division are exact, so the
/// quotient is correctly rounded.
#[inline]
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
#[inline]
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
