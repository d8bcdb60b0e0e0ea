//! Sets tables in LaTeX with booktabs, to be `\input` into a paper.

use std::collections::BTreeMap;

use super::table::{FOOTNOTE_MARKS, TextTable};
use crate::tex::{escape, marked_or_escaped, missing_characters};

/// The number of sample sizes that fit across a page.
pub(super) const MAX_SIZES: usize = 5;

/// A longer table is set in parts of this many lines, between which a page can break.
const MAX_LINES: usize = 24;

/// For a label, the LaTeX that the user gives in its place.
type Marked = BTreeMap<String, String>;

/// A title, and those of its rows that go into one part of a table.
type Block<'a> = (&'a str, &'a [Vec<String>]);

/// Returns the contents of a `.tex` file with the `tables`.
pub(super) fn document(tables: &[TextTable], marked: &Marked) -> String {
    let tables: Vec<String> = tables.iter().map(|table| table_in_parts(table, marked)).collect();
    format!(
        "% Needs \\usepackage{{booktabs}}. With graphicx too, a table wider than the line is scaled to fit.\n{}",
        tables.join("\\medskip\n")
    )
}

/// Returns a warning if the `tables` have characters that pdfLaTeX cannot set.
pub(super) fn font_warning(tables: &[TextTable], marked: &Marked) -> Option<String> {
    let missing = missing_characters(&document(tables, marked));
    let examples: String = missing.iter().take(12).collect();
    (!missing.is_empty()).then(|| format!(
        "pdfLaTeX's font Computer Modern cannot display {examples}, so table.tex shows their codes; under XeLaTeX or \
         LuaLaTeX it needs a font that has them"
    ))
}

/// Sets a table as one or more `tabular`s of at most [`MAX_LINES`] lines, followed by its notes.
fn table_in_parts(table: &TextTable, marked: &Marked) -> String {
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
        source += &tabular(&caption, &table.header, blocks, marked);
        source += "\\smallskip\n";
    }
    for note in &table.notes {
        source += &format!("{{\\footnotesize\\noindent {}\\par}}\n", escape(note));
    }
    source
}

/// Sets one `tabular`, which is scaled down to the line width if graphicx is loaded. Its caption is a
/// paragraph above it, since a long one inside would widen the table.
fn tabular(caption: &str, header: &[String], blocks: &[Block<'_>], marked: &Marked) -> String {
    let label = |text: &str| marked_or_escaped(text, marked);
    let columns = header.len();
    let spanning = |text: String| format!("\\multicolumn{{{columns}}}{{@{{}}l}}{{{text}}} \\\\\n");
    // A caption starts with the metric or the estimand.
    let caption = match caption.rsplit_once(": ") {
        Some((subject, contents)) => format!("{}: {}", label(subject), escape(contents)),
        None => escape(caption),
    };
    let headings: Vec<String> = header.iter().map(|heading| label(heading)).collect();
    let mut body = format!("\\toprule\n{{}}{} \\\\\n\\midrule\n", headings.join(" & "));
    for (index, (title, rows)) in blocks.iter().copied().enumerate() {
        if !title.is_empty() {
            body += if index > 0 { "\\addlinespace\n" } else { "" };
            body += &spanning(format!("\\emph{{{}}}", label(title)));
        }
        for row in rows {
            let entries: Vec<String> = row[1..].iter().map(|entry| escape_entry(entry)).collect();
            let indent = if row[0].starts_with(' ') { "qquad" } else { "quad" };
            body += &format!("\\{indent} {} & {} \\\\\n", label(&row[0]), entries.join(" & "));
        }
    }
    body += "\\bottomrule\n";
    format!(
        "\\begingroup\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}%\n\
         \\noindent {caption}\\par\\nopagebreak\\smallskip\n\
         \\sbox0{{\\begin{{tabular}}{{@{{}}l{}@{{}}}}\n{body}\\end{{tabular}}}}%\n\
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
