//! Numbers and names as they stand in messages.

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
            let similarity = strsim::normalized_damerau_levenshtein(&lower, choice);
            (similarity.max(strsim::jaro_winkler(&lower, choice) - 0.3), choice)
        })
        .filter(|(similarity, _)| *similarity >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or(".".to_owned(), |(_, choice)| format!("; did you mean `{choice}`?"));
    format!("unknown {what} `{name}`{hint} The choices are: {}", choices.join(", "))
}

/// Rewords serde's message without Rust's type names, and with the nearest choice.
pub fn plain_words(message: &str) -> String {
    for (opening, what) in [("unknown variant", "value"), ("unknown field", "key")] {
        let mut quoted = message.split('`').skip(1).step_by(2);
        if let (true, Some(name)) = (message.starts_with(opening), quoted.next()) {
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

/// `value` to `digits` significant digits, with an exponent only when it is very large or small.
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

/// A user's text in backticks, made safe and short enough for a terminal.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let shown: String =
        text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(LONGEST).is_some() { "…" } else { "" })
}

/// The first few of `names`, quoted.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 8;
    let shown: Vec<String> = names.iter().take(MOST).map(|name| quoted(name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// For example `1 row` or `3 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
