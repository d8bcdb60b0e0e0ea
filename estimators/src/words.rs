//! Formats numbers and names for messages.

/// A choice is suggested only if it is at least this similar to the unknown name, on a scale from 0 to 1.
const MIN_SIMILARITY: f64 = 0.5;

/// The Jaro–Winkler similarity rewards a shared prefix, but is high even for unrelated names, so it is lowered by this.
const JARO_WINKLER_DISCOUNT: f64 = 0.3;

/// The message for a name that is not among `choices`, with the nearest one if any is near.
pub fn unknown_name(what: &str, name: &str, choices: &[impl AsRef<str>]) -> String {
    let choices: Vec<&str> = choices.iter().map(AsRef::as_ref).collect();
    if choices.is_empty() {
        return format!("unknown {what} `{name}`; there are none to choose from");
    }
    let lower = name.to_lowercase();
    let nearest = choices
        .iter()
        .map(|choice| {
            let by_edits = strsim::normalized_damerau_levenshtein(&lower, choice);
            let by_prefix = strsim::jaro_winkler(&lower, choice) - JARO_WINKLER_DISCOUNT;
            (by_edits.max(by_prefix), choice)
        })
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or(".".to_owned(), |(_, choice)| format!("; did you mean `{choice}`?"));
    format!("unknown {what} `{name}`{hint} The choices are: {}", choices.join(", "))
}

/// Rewords serde's message without Rust's type names, and with the nearest choice.
pub fn reword_serde_error(message: &str) -> String {
    for (opening, what) in [("unknown variant", "value"), ("unknown field", "key")] {
        let mut quoted = message.split('`').skip(1).step_by(2);
        if message.starts_with(opening)
            && let Some(name) = quoted.next()
        {
            return unknown_name(what, name, &quoted.collect::<Vec<_>>());
        }
    }
    message
        .replace("expected usize", "expected a whole number")
        .replace("expected u64", "expected a whole number")
        .replace("expected u32", "expected a whole number")
        .replace("expected f64", "expected a number")
        .replace("expected a boolean", "expected true or false")
}

/// Formats `value` to `digits` significant digits, with an exponent only when it is very large or small.
pub fn significant(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let exponent = value.abs().log10().floor() as i64;
    if (-4..9).contains(&exponent) {
        format!("{value:.*}", (digits as i64 - 1 - exponent).max(0) as usize)
    } else {
        format!("{value:.*e}", digits.saturating_sub(1))
    }
}

/// Puts a user's text in backticks, without control characters and short enough for a terminal.
pub fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    let shown: String =
        text.chars().take(MAX_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(MAX_CHARACTERS).is_some() { "…" } else { "" })
}

/// Lists the first few of `names`, quoted, and counts the rest.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    abbreviated_list(names, ", ", |name| quoted(name.as_ref()))
}

/// Joins the names of the first few `items`, and counts the rest, as in `a, b and 3 more`.
pub(crate) fn abbreviated_list<T>(
    items: &[T],
    separator: &str,
    name: impl Fn(&T) -> String,
) -> String {
    const MAX_SHOWN: usize = 8;
    let shown: Vec<String> = items.iter().take(MAX_SHOWN).map(name).collect();
    match items.len() - shown.len() {
        0 => shown.join(separator),
        rest => format!("{} and {rest} more", shown.join(separator)),
    }
}

/// A count with its noun in the singular or the plural, such as `1 row` or `3 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
