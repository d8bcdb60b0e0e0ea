//! `table.tex`: booktabs tables to `\input` into a paper.

use super::arrangement::StudyReport;
use super::table::{MARK, Section};

/// Sizes shown: the smallest, a middle one and the largest.
const SIZES: usize = 3;

pub(super) fn table(report: &StudyReport<'_>) -> String {
    let tables: Vec<String> = report.sections(SIZES).iter().map(tabular).collect();
    format!(
        "% Needs \\usepackage{{booktabs}}. With graphicx too, a table wider than the line is scaled to fit.\n{}",
        tables.join("\\medskip\n")
    )
}

fn tabular(section: &Section) -> String {
    let columns = section.header.len();
    let spanning = |text: String| format!("\\multicolumn{{{columns}}}{{@{{}}l}}{{{text}}} \\\\\n");
    let headings: Vec<String> = section.header.iter().map(|heading| escape(heading)).collect();
    let mut body = format!(
        "\\toprule\n{}{{}}{} \\\\\n\\midrule\n",
        spanning(escape(&section.caption)),
        headings.join(" & ")
    );
    for (index, (title, rows)) in section.blocks.iter().enumerate() {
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
    body.extend(section.footnote().map(|footnote| spanning(escape(&footnote))));
    format!(
        "\\begingroup\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}%\n\\sbox0{{\\begin{{tabular}}{{@{{}}l{}@{{}}}}\n{body}\\end{{tabular}}}}%\n\
         \\ifdefined\\resizebox\\ifdim\\wd0>\\linewidth\\sbox2{{\\usebox0}}\\sbox0{{\\resizebox{{\\linewidth}}{{!}}{{\\usebox2}}}}\\fi\\fi\n\
         \\noindent\\usebox0\\par\\endgroup\n",
        "r".repeat(columns - 1)
    )
}

/// An entry is numbers and this program's own words, so each hyphen in it is a minus.
fn with_minus_signs(entry: &str) -> String {
    entry.split('-').map(escape).collect::<Vec<_>>().join("$-$")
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
            MARK => escaped += "\\textsuperscript{\\dag}",
            // Accented Latin letters, less the few that the default encoding lacks.
            ' '..='~' | 'À'..='ÿ' if !"ÐÞðþ".contains(c) => escaped.push(c),
            _ => {
                escaped += &symbol(c).map_or_else(
                    || format!("\\texttt{{U+{:04X}}}", u32::from(c)),
                    |name| format!("${name}$"),
                )
            }
        }
    }
    escaped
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
