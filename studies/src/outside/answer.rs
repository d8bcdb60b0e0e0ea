//! Parses the answers of an outside program, which are lines of the form `key value`.

use std::collections::HashSet;

use latentkit_estimators::Estimate;
use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::words::quoted;

/// The characters of a program's own warning or error message that are kept.
const MAX_MESSAGE_CHARS: usize = 500;

/// The characters of an unexpected line that are quoted.
const MAX_QUOTED_CHARS: usize = 80;

/// The result of parsing. The error says what is wrong with the answer.
pub(super) type Parsed<T> = Result<T, String>;

/// One line of an answer.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub key: &'a str,
    pub value: &'a str,
}

impl<'a> Line<'a> {
    pub(super) fn split(line: &'a str) -> Self {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        Self { key, value: value.trim() }
    }

    /// The value of a `warning` or `error` line, cut to a length that a table can hold.
    pub(super) fn message(self) -> String {
        self.value.chars().take(MAX_MESSAGE_CHARS).collect()
    }

    /// The complaint that this line does not belong in the answer.
    pub(super) fn unexpected(self) -> String {
        let start: String = self.value.chars().take(MAX_QUOTED_CHARS).collect();
        let line = quoted(format!("{} {start}", self.key).trim());
        format!("unexpected line {line}; print anything else to standard error")
    }
}

/// Refuses an answer in which a key repeats. `warning` may repeat freely, and `estimate` and
/// `parameter` may repeat under different names.
pub(super) fn refuse_duplicates(lines: &[Line<'_>]) -> Parsed<()> {
    let mut seen = HashSet::new();
    for &Line { key, value } in lines {
        let subject = match key {
            "warning" => continue,
            "estimate" | "parameter" => format!("{key} {}", parse_estimate(value)?.full_name()),
            _ => key.to_owned(),
        };
        if let Some(subject) = seen.replace(subject) {
            return Err(format!("it has more than one {} line", quoted(&subject)));
        }
    }
    Ok(())
}

pub(super) fn parse_finite(word: &str) -> Parsed<f64> {
    let number = word.parse().ok().filter(|value: &f64| value.is_finite());
    number.ok_or_else(|| format!("{} is not a finite number", quoted(word)))
}

/// Parses a finite number, or a missing value as Python or R prints it, which becomes NaN.
pub(super) fn parse_finite_or_missing(word: &str) -> Parsed<f64> {
    if word == "NA" || word.eq_ignore_ascii_case("nan") { Ok(f64::NAN) } else { parse_finite(word) }
}

/// Parses the value of `line` as the entries of a matrix, column by column.
pub(super) fn parse_matrix(
    line: Line<'_>,
    rows: usize,
    columns: usize,
    parse_entry: fn(&str) -> Parsed<f64>,
) -> Parsed<Mat<f64>> {
    let entries: Vec<f64> =
        line.value.split_ascii_whitespace().map(parse_entry).collect::<Parsed<_>>()?;
    if Some(entries.len()) != rows.checked_mul(columns) {
        return Err(format!(
            "`{}` has {} numbers, and {rows} × {columns} are needed",
            line.key,
            entries.len()
        ));
    }
    Ok(MatRef::from_column_major_slice(&entries, rows, columns).to_owned())
}

/// Parses `NAME value [standard_error [low high]]`.
pub(super) fn parse_estimate(text: &str) -> Parsed<Estimate> {
    let mut words = text.split_whitespace();
    let name = words.next().unwrap_or_default();
    match words.map(parse_finite_or_missing).collect::<Parsed<Vec<f64>>>()?[..] {
        [value] if !value.is_nan() => Ok(Estimate::new(name, value)),
        [value, error] if !(value.is_nan() || error < 0.0) => {
            Ok(Estimate::new(name, value).with_standard_error(error))
        }
        [value, error, low, high] if !(value.is_nan() || error < 0.0 || low > high) => {
            Ok(Estimate::new(name, value).with_standard_error(error).with_interval(low, high))
        }
        _ => Err(format!(
            "{} must be a name and a value, optionally followed by a standard error, and \
                then optionally by the low and high ends of an interval",
            quoted(text)
        )),
    }
}
