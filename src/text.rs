//! Lays text out for a terminal, a figure or a shell.

use textwrap::WordSplitter;

/// The width of a paragraph, in characters.
const LINE_WIDTH: usize = 96;

/// Aligns `rows` in columns. The first `text_columns` are aligned left, and the others right.
pub(crate) fn columns(rows: &[Vec<String>], text_columns: usize) -> String {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (j, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            line += &if j < text_columns {
                format!("{cell:<width$}  ")
            } else {
                format!("{cell:>width$}  ")
            };
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}

/// Wraps `text` as one paragraph, with `indent` before each line.
///
/// Lines break only at spaces, so that flags and paths can be copied.
pub(crate) fn paragraph(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(LINE_WIDTH)
        .initial_indent(indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&text.split_whitespace().collect::<Vec<_>>().join(" "), options)
}

/// Formats a blank line, a title and an indented paragraph. An empty `text` gives nothing.
pub(crate) fn section(title: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n{title}\n{}\n", paragraph(text, "  ")) }
}

/// Formats a number with thousands separators, as in 1,000,000.
pub(crate) fn grouped_digits(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped_digits(number / 1000), number % 1000)
    }
}

/// Joins `words` into a command line, quoted so that a POSIX shell splits it into the same words.
pub(crate) fn shell_words(words: &[String]) -> String {
    // With NUL allowed, quoting cannot fail.
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// Truncates `text` to `max_length` characters, of which the last is then an ellipsis.
pub(crate) fn truncated(text: &str, max_length: usize) -> String {
    match text.chars().nth(max_length) {
        Some(_) => text.chars().take(max_length.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// Truncates a name so that it fits beside an axis or in a legend.
pub(crate) fn shortened(name: &str) -> String {
    truncated(name, 18)
}
