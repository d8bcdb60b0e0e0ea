//! `table.tex` and `performance.tex`: booktabs tables to `\input` into a paper.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use super::arrangement::StudyReport;
use super::table::{MARKS, Section};

/// Sizes shown, evenly from the smallest to the largest.
const SIZES: usize = 5;

/// A longer table is set in parts of this many lines, between which a page can break.
const LINES: usize = 24;

/// The tables of the metrics, or those `of_estimands`.
pub(super) fn table(report: &StudyReport<'_>, of_estimands: bool) -> String {
    let tables: Vec<String> = report
        .sections(SIZES)
        .iter()
        .filter(|section| section.is_of_estimand == of_estimands)
        .map(in_parts)
        .collect();
    format!(
        "% Needs \\usepackage{{booktabs}}. With graphicx too, a table wider than the line is scaled to fit.\n{}",
        tables.join("\\medskip\n")
    )
}

/// A warning of the characters that pdfLaTeX cannot set, if there are any.
pub(super) fn font_warning(report: &StudyReport<'_>) -> Option<String> {
    let lacking: BTreeSet<char> = (table(report, false) + &table(report, true))
        .split(BEYOND_PDFTEX)
        .skip(1)
        .filter_map(|rest| rest.chars().next())
        .collect();
    let shown: String = lacking.iter().take(12).collect();
    (!shown.is_empty()).then(|| format!("pdfLaTeX's font Computer Modern cannot set {shown}, so table.tex shows their codes; under XeLaTeX or LuaLaTeX it needs a font that has them"))
}

/// What opens a character that only a Unicode engine can set.
const BEYOND_PDFTEX: &str = "\\ifdefined\\Umathcode ";

/// A title, and the rows under it.
type Block<'a> = (&'a str, &'a [Vec<String>]);

fn in_parts(section: &Section) -> String {
    let mut parts: Vec<Vec<Block<'_>>> = vec![Vec::new()];
    for (title, rows) in section
        .blocks
        .iter()
        .flat_map(|(title, rows)| rows.chunks(LINES - 1).map(move |rows| (title.as_str(), rows)))
    {
        match parts.last_mut() {
            Some(part)
                if part.iter().map(|block| block.1.len() + 1).sum::<usize>() + rows.len()
                    < LINES =>
            {
                part.push((title, rows))
            }
            _ => parts.push(vec![(title, rows)]),
        }
    }
    let caption = |at: usize| {
        if at == 0 { section.caption.clone() } else { format!("{}, continued", section.caption) }
    };
    let tables: Vec<String> = parts
        .iter()
        .enumerate()
        .map(|(at, blocks)| tabular(&caption(at), section, blocks))
        .collect();
    let notes: String = section
        .notes
        .iter()
        .map(|note| format!("{{\\footnotesize\\noindent {}\\par}}\n", escape(note)))
        .collect();
    tables.join("\\smallskip\n") + "\\smallskip\n" + &notes
}

fn tabular(caption: &str, section: &Section, blocks: &[Block<'_>]) -> String {
    let columns = section.header.len();
    let spanning = |text: String| format!("\\multicolumn{{{columns}}}{{@{{}}l}}{{{text}}} \\\\\n");
    let headings: Vec<String> = section.header.iter().map(|heading| escape(heading)).collect();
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
            let entries: Vec<String> =
                row[1..].iter().map(|entry| with_minus_signs(entry)).collect();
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

/// An entry is numbers and this program's own words, so each hyphen in it is a minus.
fn with_minus_signs(entry: &str) -> String {
    let (number, marks) = entry.split_at(entry.find(MARKS).unwrap_or(entry.len()));
    let marks = if marks.is_empty() {
        String::new()
    } else {
        format!("\\textsuperscript{{{}}}", escape(marks))
    };
    number.split('-').map(escape).collect::<Vec<_>>().join("$-$") + &marks
}

/// `text` as pdfLaTeX sets it literally, whatever the font encoding.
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
            // Accented Latin letters, less the few that the default encoding lacks.
            ' '..='~' | 'À'..='ÿ' if !"ÐÞðþ".contains(c) => escaped.push(c),
            _ => {
                let code = || {
                    format!("{{{BEYOND_PDFTEX}{c}\\else\\texttt{{U+{:04X}}}\\fi}}", u32::from(c))
                };
                escaped +=
                    &letter(c).or(symbol(c).map(|name| format!("${name}$"))).unwrap_or_else(code);
            }
        }
    }
    escaped
}

/// Punctuation, and letters with an accent, as the default font encoding builds them.
fn letter(c: char) -> Option<String> {
    const NAMED: &str = "ŁL łl ŒOE œoe ıi †dag ‡ddag –textendash —textemdash ‘textquoteleft ’textquoteright \
        “textquotedblleft ”textquotedblright …ldots §S ·textperiodcentered µtextmu £pounds €texteuro";
    const ACCENTS: &str = "\u{300}` \u{301}' \u{302}^ \u{303}~ \u{304}= \u{306}u \u{307}. \u{308}\" \u{30A}r \u{30B}H \u{30C}v \u{323}d \u{326}c \u{327}c";
    let command =
        |list: &'static str, c: char| list.split(' ').find_map(|entry| entry.strip_prefix(c));
    let mut parts = c.nfd();
    match (command(NAMED, c), parts.next()) {
        (Some(name), _) => Some(format!("\\{name}{{}}")),
        (_, Some(base)) if base.is_ascii_alphabetic() => {
            let base = if base == 'i' { "\\i".to_owned() } else { base.to_string() };
            parts.try_fold(base, |inner, accent| {
                Some(format!("\\{}{{{inner}}}", command(ACCENTS, accent)?))
            })
        }
        _ => None,
    }
}

fn symbol(c: char) -> Option<String> {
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
