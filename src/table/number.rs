//! Parses a number in any common notation: with a decimal point or comma, thousands separators,
//! a currency or percent sign, an exponent, or brackets for a negative value.

/// The mark between a number's integer part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decimal {
    /// 1.5
    Point,
    /// 1,5
    Comma,
}

impl Decimal {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Point { "point" } else { "comma" }
    }

    pub(crate) fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// What the notation of one number reveals about the file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MarkEvidence {
    /// Nothing, as with `12`.
    None,
    /// The number is valid only with this decimal mark, as `0,5` and `1,234,567` are.
    Certain(Decimal),
    /// The number was read with the decimal `mark`, which may be a thousands separator instead, as in `1,234`.
    Ambiguous { mark: Decimal, as_thousands: f64 },
}

/// Returns the value of `text` and its evidence on the decimal mark, or `None` if it is not a
/// number. It accepts a decimal point or comma, thousands separators, and an exponent or a percent
/// sign, which divides by 100. A number such as `1,234` is read as a decimal, and its evidence is
/// ambiguous.
pub fn parse(text: &str) -> Option<(f64, MarkEvidence)> {
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let text: String = text.chars().map(to_ascii).collect();
    let (sign, text) = split_sign(&text);
    let (mantissa, exponent) = match (text.strip_suffix('%'), text.split_once(['e', 'E'])) {
        (Some(percent), _) => (percent.trim_end(), Some("-2")),
        (None, Some((mantissa, exponent))) => (mantissa, Some(exponent)),
        (None, None) => (text, None),
    };

    // The last point or comma is the decimal mark, unless it is repeated and so separates thousands.
    let mut integer = mantissa;
    let mut fraction = "";
    let mut decimal = None;
    if let Some(index) = mantissa.rfind(['.', ',']) {
        let mark = if mantissa.as_bytes()[index] == b'.' { Decimal::Point } else { Decimal::Comma };
        if mantissa[..index].contains(mark.symbol()) {
            decimal = Some(mark.other());
        } else {
            integer = &mantissa[..index];
            fraction = &mantissa[index + 1..];
            decimal = Some(mark);
        }
    }

    let is_separator = |c: char| c == ' ' || decimal.is_some_and(|mark| c == mark.other().symbol());
    let is_leading_group = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
    let mut groups = integer.split(is_separator);
    let first_group = groups.next()?;
    let is_well_grouped = first_group == integer
        || (is_leading_group(first_group) && groups.all(|group| group.len() == 3));
    let mut digits: String = integer.chars().filter(|&c| !is_separator(c)).collect();
    if !is_well_grouped || !digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
    {
        return None;
    }

    digits.extend([".", fraction, "e", exponent.unwrap_or("0")]);
    let value = sign * fast_float2::parse::<f64, _>(&digits).ok()?;
    let evidence = match decimal {
        None => MarkEvidence::None,
        Some(mark) if exponent.is_none() && fraction.len() == 3 && is_leading_group(integer) => {
            MarkEvidence::Ambiguous { mark, as_thousands: (1000.0 * value).round() }
        }
        Some(mark) => MarkEvidence::Certain(mark),
    };
    Some((value, evidence))
}

/// Returns ±1, and `text` without its sign and currency symbol. Brackets and a trailing minus also negate.
fn split_sign(text: &str) -> (f64, &str) {
    let text = text.trim_matches(['$', ' ']);
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negated = in_brackets.or(text.strip_prefix('-')).or(text.strip_suffix('-'));
    let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
    (if negated.is_some() { -1.0 } else { 1.0 }, unsigned.trim_matches(['$', ' ']))
}

/// Maps a character to the ASCII one that has the same role in a number.
fn to_ascii(c: char) -> char {
    match c {
        '−' | '–' => '-',
        // Swiss numbers have apostrophes between thousands.
        '\'' | '’' => ' ',
        '€' | '£' | '¥' => '$',
        // These are the full-width forms of ASCII.
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}
