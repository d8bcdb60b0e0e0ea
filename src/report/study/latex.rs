//! Sets tables in LaTeX with booktabs, to be `\input` into a paper.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use super::table::{FOOTNOTE_MARKS, TextTable};

/// The number of sample sizes that fit across a page.
pub(super) const MAX_SIZES: usize = 5;

/// A longer table is set in parts of this many lines, between which a page can break.
const MAX_LINES: usize = 24;

/// The test for a Unicode engine, which precedes each character that pdfLaTeX cannot set.
const IF_UNICODE_ENGINE: &str = "\\ifdefined\\Umathcode ";

/// A title, and those of its rows that go into one part of a table.
type Block<'a> = (&'a str, &'a [Vec<String>]);

/// Returns the contents of a `.tex` file with the `tables`.
pub(super) fn document(tables: &[TextTable]) -> String {
    let tables: Vec<String> = tables.iter().map(table_in_parts).collect();
    format!(
        "% Needs \\usepackage{{booktabs}}. With graphicx too, a table wider than the line is scaled to fit.\n{}",
        tables.join("\\medskip\n")
    )
}

/// Returns a warning if the `tables` have characters that pdfLaTeX cannot set.
pub(super) fn font_warning(tables: &[TextTable]) -> Option<String> {
    let source = document(tables);
    let missing: BTreeSet<char> =
        source.split(IF_UNICODE_ENGINE).skip(1).filter_map(|rest| rest.chars().next()).collect();
    let examples: String = missing.iter().take(12).collect();
    (!missing.is_empty()).then(|| format!(
        "pdfLaTeX's font Computer Modern cannot set {examples}, so table.tex shows their codes; under XeLaTeX or \
         LuaLaTeX it needs a font that has them"
    ))
}

/// Sets a table as one or more `tabular`s of at most [`MAX_LINES`] lines, followed by its notes.
fn table_in_parts(table: &TextTable) -> String {
    let line_count =
        |part: &[Block<'_>]| part.iter().map(|(_, rows)| 1 + rows.len()).sum::<usize>();
    let mut parts: Vec<Vec<Block<'_>>> = Vec::new();
    for group in &table.groups {
        for rows in group.rows.chunks(MAX_LINES - 1) {
            match parts.last_mut() {
                Some(part) if line_count(part) + rows.len() < MAX_LINES => {
                    part.push((&group.title, rows))
                }
                _ => parts.push(vec![(&group.title, rows)]),
            }
        }
    }
    let mut source = String::new();
    for (index, blocks) in parts.iter().enumerate() {
        let caption = format!("{}{}", table.caption, if index > 0 { ", continued" } else { "" });
        source += &tabular(&caption, &table.header, blocks);
        source += "\\smallskip\n";
    }
    for note in &table.notes {
        source += &format!("{{\\footnotesize\\noindent {}\\par}}\n", escape(note));
    }
    source
}

/// Sets one `tabular`, which is scaled down to the line width if graphicx is loaded.
fn tabular(caption: &str, header: &[String], blocks: &[Block<'_>]) -> String {
    let columns = header.len();
    let spanning = |text: String| format!("\\multicolumn{{{columns}}}{{@{{}}l}}{{{text}}} \\\\\n");
    let headings: Vec<String> = header.iter().map(|heading| escape(heading)).collect();
    let mut body = format!(
        "\\toprule\n{}{{}}{} \\\\\n\\midrule\n",
        spanning(escape(caption)),
        headings.join(" & ")
    );
    for (index, (title, rows)) in blocks.iter().copied().enumerate() {
        if !title.is_empty() {
            body += if index > 0 { "\\addlinespace\n" } else { "" };
            body += &spanning(format!("\\emph{{{}}}", escape(title)));
        }
        for row in rows {
            let entries: Vec<String> = row[1..].iter().map(|entry| escape_entry(entry)).collect();
            body += &format!("\\quad {} & {} \\\\\n", escape(&row[0]), entries.join(" & "));
        }
    }
    body += "\\bottomrule\n";
    format!(
        "\\begingroup\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}%\n\\sbox0{{\\begin{{tabular}}{{@{{}}l{}@{{}}}}\n{body}\\end{{tabular}}}}%\n\
         \\ifdefined\\resizebox\\ifdim\\wd0>\\linewidth\\sbox2{{\\usebox0}}\\sbox0{{\\resizebox{{\\linewidth}}{{!}}{{\\usebox2}}}}\\fi\\fi\n\
         \\noindent\\usebox0\\par\\endgroup\n",
        "r".repeat(columns - 1)
    )
}

/// Escapes a table entry and raises its footnote marks. It holds no text of the user's, so each hyphen is a minus sign.
fn escape_entry(entry: &str) -> String {
    let (number, marks) = entry.split_at(entry.find(FOOTNOTE_MARKS).unwrap_or(entry.len()));
    let marks = if marks.is_empty() {
        String::new()
    } else {
        format!("\\textsuperscript{{{}}}", escape(marks))
    };
    number.split('-').map(escape).collect::<Vec<_>>().join("$-$") + &marks
}

/// Escapes `text` so that pdfLaTeX sets it literally, whatever the font encoding.
fn escape(text: &str) -> String {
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
