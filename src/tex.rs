//! Writes text, names and numbers so that TeX reads them as they are meant.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::iter;

use latentkit_studies::files::number_text;
use unicode_normalization::UnicodeNormalization;

/// The test for a Unicode engine, which precedes each character that pdfLaTeX cannot set.
const IF_UNICODE_ENGINE: &str = "\\ifdefined\\Umathcode ";

/// The source that the user has `marked` as the LaTeX for `text`, or else `text` escaped.
pub(crate) fn marked_or_escaped(text: &str, marked: &BTreeMap<String, String>) -> String {
    match marked.get(text) {
        // A blank line would end a paragraph, which most arguments cannot hold.
        Some(source) => source.replace(char::is_control, " "),
        None => escape(text),
    }
}

/// The characters in the escaped `source` that pdfLaTeX cannot set.
pub(crate) fn missing_characters(source: &str) -> BTreeSet<char> {
    source.split(IF_UNICODE_ENGINE).skip(1).filter_map(|rest| rest.chars().next()).collect()
}

/// Escapes `text` so that pdfLaTeX sets it literally, whatever the font encoding.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '_' | '%' | '&' | '#' | '$' | '{' | '}' => escaped.extend(['\\', c]),
            '\\' => escaped += "\\textbackslash{}",
            '~' => escaped += "\\textasciitilde{}",
            '^' => escaped += "\\textasciicircum{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            '"' => escaped += "\\texttt{\\char34}",
            '`' => escaped += "{`}",
            '-' if escaped.ends_with('-') => escaped += "{}-",
            '²' => escaped += "\\textsuperscript{2}",
            // ASCII and Latin-1 letters pass unchanged, except the few that the default encoding lacks.
            ' '..='~' | 'À'..='ÿ' if !"ÐÞðþ".contains(c) => escaped.push(c),
            _ => match (text_command(c), math_command(c)) {
                (Some(command), _) => escaped += &command,
                (None, Some(command)) => escaped += &format!("${command}$"),
                (None, None) => {
                    let code = u32::from(c);
                    escaped +=
                        &format!("{{{IF_UNICODE_ENGINE}{c}\\else\\texttt{{U+{code:04X}}}\\fi}}");
                }
            },
        }
    }
    escaped
}

/// Returns the text-mode command for a punctuation mark or an accented letter, if the default font encoding has one.
fn text_command(c: char) -> Option<String> {
    // Each entry of these lists is a character followed by the name of its command.
    const NAMED: &str = "ŁL łl ŒOE œoe ıi †dag ‡ddag –textendash —textemdash ‘textquoteleft ’textquoteright \
        “textquotedblleft ”textquotedblright …ldots §S ·textperiodcentered µtextmu £pounds €texteuro";
    const ACCENTS: &str = "\u{300}` \u{301}' \u{302}^ \u{303}~ \u{304}= \u{306}u \u{307}. \u{308}\" \u{30A}r \u{30B}H \u{30C}v \u{323}d \u{326}c \u{327}c";
    let command =
        |list: &'static str, c: char| list.split(' ').find_map(|entry| entry.strip_prefix(c));
    if let Some(name) = command(NAMED, c) {
        return Some(format!("\\{name}{{}}"));
    }
    let mut decomposed = c.nfd();
    let base = decomposed.next().filter(char::is_ascii_alphabetic)?;
    // An accent replaces the dot of an i.
    let mut source = if base == 'i' { "\\i".to_owned() } else { base.to_string() };
    for accent in decomposed {
        source = format!("\\{}{{{source}}}", command(ACCENTS, accent)?);
    }
    Some(source)
}

/// Returns the math-mode source for a Greek letter or a common mathematical symbol.
fn math_command(c: char) -> Option<String> {
    const GREEK: &str = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathnormal{o} pi rho varsigma sigma tau upsilon phi chi psi omega";
    let name = match c {
        'α'..='ω' => GREEK.split(' ').nth(c as usize - 'α' as usize)?,
        '−' => return Some("-".to_owned()),
        '°' => return Some("^\\circ".to_owned()),
        '±' => "pm",
        '≤' => "le",
        '≥' => "ge",
        '√' => "surd",
        'Γ' => "Gamma",
        'Δ' => "Delta",
        'Θ' => "Theta",
        'Λ' => "Lambda",
        'Σ' => "Sigma",
        'Φ' => "Phi",
        'Ψ' => "Psi",
        'Ω' => "Omega",
        _ => return None,
    };
    Some(format!("\\{name}"))
}

/// Spells `name` in ASCII letters, digits, dots and hyphens. A minus sign becomes `m`, and σ becomes `u03c3`.
pub(crate) fn safe_name(name: &str) -> String {
    let mut spelled = String::new();
    for c in name.chars() {
        if c == '-' && !spelled.ends_with(|last: char| last.is_ascii_alphanumeric()) {
            spelled.push('m');
        } else if c.is_alphanumeric() && !c.is_ascii() {
            spelled += &format!("u{:04x}", u32::from(c));
        } else {
            spelled.push(c);
        }
    }
    let words = spelled.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// Joins the [`safe_name`]s of `parts` with dots into the name of a column. A number is added if
/// that is among the `used` names, which it then joins.
pub(crate) fn unique_name(parts: &[&str], used: &mut HashSet<String>) -> String {
    let parts: Vec<String> = parts.iter().map(|part| safe_name(part)).collect();
    let stem = parts.join(".").trim_matches('.').to_owned();
    let copies = (2..).map(|copy| format!("{stem}-{copy}"));
    let mut candidates = iter::once(stem.clone()).chain(copies);
    candidates.find(|name| used.insert(name.clone())).unwrap_or_default()
}

/// A number as a field of a table for pgfplots, which needs `nan` for a missing value.
pub(crate) fn number_field(value: f64) -> String {
    if value.is_nan() { "nan".to_owned() } else { number_text(value) }
}
