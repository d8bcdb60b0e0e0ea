//! What one field says: a number in any common spelling, a yes or no, nothing, or a word.

use std::borrow::Cow;

use latentkit_studies::files::needs_apostrophe;

/// The mark between a number's whole part and its fraction.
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

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    pub(crate) fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// What a number's spelling says of the file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// Nothing, as with `12`.
    Neutral,
    /// That it is this one, as with `0,5` or `1,234,567`.
    Needs(Decimal),
    /// That it is this one, or else the number is the one given here, as with `1,234`.
    Either(Decimal, f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Missing,
    Number(f64, Spelling),
    Answer(bool),
    Word,
}

/// Opens a field that holds a workbook's own number. Unicode reserves it for use inside a program.
pub const TYPED_NUMBER: &str = "\u{FDD0}";

/// Opens a field that holds the place of a workbook's formula that has no value.
pub const UNCALCULATED: &str = "\u{FDD1}";

/// The refusal of the formula at `place`.
pub fn uncalculated(place: &str) -> String {
    format!(
        "cell {place}: its formula has never been calculated, so it has no value; open the workbook in a spreadsheet, recalculate it and save it"
    )
}

const MISSING: [&str; 10] = ["", "na", "nan", "?", ".", "n/a", "#n/a", "<na>", "null", "-nan"];
const YES: [&str; 3] = ["y", "yes", "true"];
const NO: [&str; 3] = ["n", "no", "false"];

impl Field {
    /// Reads `field`, with `missing` as further spellings of a missing cell.
    pub fn of(field: &[u8], missing: &[String]) -> Self {
        match field {
            b"" | b"?" | b"NA" => Self::Missing,
            b"y" | b"Y" | b"yes" | b"Yes" | b"TRUE" | b"True" if missing.is_empty() => {
                Self::Answer(true)
            }
            b"n" | b"N" | b"no" | b"No" | b"FALSE" | b"False" if missing.is_empty() => {
                Self::Answer(false)
            }
            _ if field.starts_with(UNCALCULATED.as_bytes()) => Self::Missing,
            _ if field.starts_with(TYPED_NUMBER.as_bytes()) => decoded(field)
                .parse()
                .map_or(Self::Word, |value| Self::Number(value, Spelling::Neutral)),
            _ => Self::of_text(&decoded(field), missing),
        }
    }

    fn of_text(text: &str, missing: &[String]) -> Self {
        let text = text.trim_matches(is_padding);
        let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if among(&MISSING) || missing.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            Self::Missing
        } else if among(&YES) || among(&NO) {
            Self::Answer(among(&YES))
        } else if among(&["inf", "+inf", "-inf", "infinity", "-infinity"]) {
            let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
            Self::Number(sign * f64::INFINITY, Spelling::Neutral)
        } else {
            number(text).unwrap_or(Self::Word)
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number(..) | Self::Answer(_))
    }

    pub fn number(self) -> Option<f64> {
        if let Self::Number(value, _) = self { Some(value) } else { None }
    }

    pub fn is_fractional(self) -> bool {
        self.number().is_some_and(|value| value.fract() != 0.0)
    }
}

/// A field as text.
pub fn decoded(field: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(field.strip_prefix(TYPED_NUMBER.as_bytes()).unwrap_or(field))
}

/// A field as a label, without the apostrophe that keeps a spreadsheet from taking it for a formula.
pub fn label(field: &[u8]) -> Cow<'_, str> {
    decoded(
        field.strip_prefix(b"'").filter(|rest| needs_apostrophe(&decoded(rest))).unwrap_or(field),
    )
}

/// A field as a name: on one line, with single ordinary spaces.
pub fn name(field: &[u8]) -> String {
    let text = label(field);
    let words = text.split(|c: char| is_padding(c) || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

pub fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\0' | '\u{200B}' | '\u{FEFF}')
}

/// The ASCII character that `c` stands for in a number.
fn plain(c: char) -> char {
    match c {
        '−' | '–' => '-',
        '\'' | '’' => ' ',
        '€' | '£' | '¥' => '$',
        '！'..='～' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}

fn number(text: &str) -> Option<Field> {
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let text: String = text.chars().map(plain).collect();
    let bare = |text| str::trim_matches(text, ['$', ' ']);
    let text = bare(&text);
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negated = in_brackets.or(text.strip_prefix('-')).or(text.strip_suffix('-'));
    let text = bare(negated.or(text.strip_prefix('+')).unwrap_or(text));
    let (text, exponent) = match (text.strip_suffix('%'), text.split_once(['e', 'E'])) {
        (Some(percent), _) => (percent.trim_end(), Some("-2")),
        (None, Some((digits, exponent))) => (digits, Some(exponent)),
        (None, None) => (text, None),
    };

    let last = text.rfind(['.', ',']).map(|at| match text.as_bytes()[at] {
        b'.' => (at, Decimal::Point),
        _ => (at, Decimal::Comma),
    });
    let (whole, fraction, mark) = match last {
        None => (text, "", None),
        Some((at, mark)) if text[..at].contains(mark.symbol()) => (text, "", Some(mark.other())),
        Some((at, mark)) => (&text[..at], &text[at + 1..], Some(mark)),
    };
    let is_grouping = |c: char| c == ' ' || mark.is_some_and(|mark| c == mark.other().symbol());
    let leads_groups = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
    let mut groups = whole.split(is_grouping);
    let first = groups.next()?;
    let well_grouped = first == whole || (leads_groups(first) && groups.all(|g| g.len() == 3));
    let mut digits: String = whole.chars().filter(|&c| !is_grouping(c)).collect();
    if !well_grouped || !digits.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
        return None;
    }

    digits.extend([".", fraction, "e", exponent.unwrap_or("0")]);
    let sign = if negated.is_some() { -1.0 } else { 1.0 };
    let value = sign * fast_float2::parse::<f64, _>(&digits).ok()?;
    let spelling = match mark {
        None => Spelling::Neutral,
        Some(mark) if exponent.is_none() && fraction.len() == 3 && leads_groups(whole) => {
            Spelling::Either(mark, (1000.0 * value).round())
        }
        Some(mark) => Spelling::Needs(mark),
    };
    Some(Field::Number(value, spelling))
}
