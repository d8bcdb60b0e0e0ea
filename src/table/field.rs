//! Interprets one field of a text table: as a value, or as a label.

use std::borrow::Cow;

use latentkit_studies::files::needs_apostrophe;

use super::error::{ReadError, ReadErrorKind};
use super::number::{self, MarkEvidence};

/// The prefix of a field that holds a workbook's numeric cell, in Rust's notation whatever the decimal mark.
///
/// Unicode reserves this character and the next for use inside a program.
pub const TYPED_NUMBER: &str = "\u{FDD0}";

/// The prefix of a field that holds the reference of a workbook's formula that has no value.
pub const UNCALCULATED: &str = "\u{FDD1}";

const MISSING: [&str; 10] = ["", "na", "nan", "?", ".", "n/a", "#n/a", "<na>", "null", "-nan"];
const TRUE: [&str; 3] = ["y", "yes", "true"];
const FALSE: [&str; 3] = ["n", "no", "false"];

/// The content of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Missing,
    Number(f64, MarkEvidence),
    /// A word for yes or no.
    Boolean(bool),
    /// Any other text.
    Word,
}

impl Field {
    /// Parses `field`, with `missing` as further codes for a missing cell.
    pub fn parse(field: &[u8], missing: &[String]) -> Self {
        // The commonest spellings are matched first, without decoding.
        match field {
            b"" | b"?" | b"NA" => Self::Missing,
            b"y" | b"Y" | b"yes" | b"Yes" | b"TRUE" | b"True" if missing.is_empty() => {
                Self::Boolean(true)
            }
            b"n" | b"N" | b"no" | b"No" | b"FALSE" | b"False" if missing.is_empty() => {
                Self::Boolean(false)
            }
            _ if field.starts_with(UNCALCULATED.as_bytes()) => Self::Missing,
            _ if field.starts_with(TYPED_NUMBER.as_bytes()) => to_text(field)
                .parse()
                .map_or(Self::Word, |value| Self::Number(value, MarkEvidence::None)),
            _ => Self::parse_text(&to_text(field), missing),
        }
    }

    /// Classifies trimmed `text`, ignoring case: as a built-in or a further `missing` code, a
    /// Boolean, a number (perhaps infinite), or else a word.
    fn parse_text(text: &str, missing: &[String]) -> Self {
        let text = text.trim_matches(is_padding);
        let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is_among(&MISSING) || missing.iter().any(|code| code.eq_ignore_ascii_case(text)) {
            Self::Missing
        } else if is_among(&TRUE) || is_among(&FALSE) {
            Self::Boolean(is_among(&TRUE))
        } else if is_among(&["inf", "+inf", "-inf", "infinity", "-infinity"]) {
            let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
            Self::Number(sign * f64::INFINITY, MarkEvidence::None)
        } else {
            number::parse(text)
                .map_or(Self::Word, |(value, evidence)| Self::Number(value, evidence))
        }
    }

    /// Returns whether the field is a number or a Boolean.
    pub fn is_value(self) -> bool {
        matches!(self, Self::Number(..) | Self::Boolean(_))
    }

    pub fn number(self) -> Option<f64> {
        if let Self::Number(value, _) = self { Some(value) } else { None }
    }

    /// Returns whether the field is a number that is not an integer.
    pub fn is_fractional(self) -> bool {
        self.number().is_some_and(|value| value.fract() != 0.0)
    }
}

/// Decodes a field, without the prefix [`TYPED_NUMBER`].
pub fn to_text(field: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(field.strip_prefix(TYPED_NUMBER.as_bytes()).unwrap_or(field))
}

/// Decodes a label, without the apostrophe that keeps a spreadsheet from taking it for a formula.
pub fn to_label(field: &[u8]) -> Cow<'_, str> {
    to_text(
        field.strip_prefix(b"'").filter(|rest| needs_apostrophe(&to_text(rest))).unwrap_or(field),
    )
}

/// Decodes a column name, putting it on one line with single ordinary spaces.
pub fn to_name(field: &[u8]) -> String {
    let label = to_label(field);
    let words = label.split(|c: char| is_padding(c) || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Returns whether `c` is white space, or invisible like NUL and the zero-width spaces.
pub fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\0' | '\u{200B}' | '\u{FEFF}')
}

/// Makes the error for a formula without a value, in the cell with this `reference`.
pub fn uncalculated_formula(reference: &str) -> ReadError {
    let detail = "its formula has never been calculated, so it has no value; open the workbook in a spreadsheet, \
                  recalculate it and save it";
    ReadError::new(ReadErrorKind::InvalidCell, detail).at_item(format!("cell {reference}"))
}
