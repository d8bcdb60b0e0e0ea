//! Text laid out for a terminal or a shell.

/// `rows` in aligned columns. The first `text_columns` align left, and the rest right.
pub(crate) fn columns(rows: &[Vec<String>], text_columns: usize) -> String {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width =
        |j: usize| rows.iter().filter_map(|row| row.get(j)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..count).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(j, (cell, &width))| match j < text_columns {
                true => format!("{cell:<width$}"),
                false => format!("{cell:>width$}"),
            });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Wraps `text` to lines of at most 96 characters, each of which starts with `indent`.
pub(crate) fn paragraph(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(96)
        .initial_indent(indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let single_line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    textwrap::fill(&single_line, options).trim_end().to_owned()
}

/// `text` under `title`, after a blank line; nothing if there is no text.
pub(crate) fn section(title: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n{title}\n{}\n", paragraph(text, "  ")) }
}

/// 1000000 as 1,000,000.
pub(crate) fn grouped_digits(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped_digits(number / 1000), number % 1000)
    }
}

/// Joins `words` into a command line, quoted so that a POSIX shell reads back the same words.
pub(crate) fn shell_words(words: &[String]) -> String {
    // A NUL byte is the only cause of an error, and it is allowed here.
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// A `name` that fits beside an axis.
pub(crate) fn shortened(name: &str) -> String {
    const LONGEST: usize = 18;
    match name.chars().nth(LONGEST) {
        Some(_) => name.chars().take(LONGEST - 1).chain(['…']).collect(),
        None => name.to_owned(),
    }
}
