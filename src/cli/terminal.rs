//! Results go to standard output; progress, notes and warnings to standard error.
//!
//! Nothing uses `println!`, which panics on a closed pipe.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::failure::{Failure, Outcome};

/// Writes results to standard output.
pub(crate) fn write_results(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    fill(&mut out).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::Other(format!("cannot write to standard output: {error}")),
    })
}

/// Prints `text` and a line end to standard output.
pub(crate) fn print(text: &str) -> Outcome {
    write_results(|out| writeln!(out, "{}", printable(text.trim_end())))
}

/// Tells the user something on standard error.
pub(crate) fn note(text: &str) {
    // With standard error gone, there is nobody left to tell.
    drop(writeln!(io::stderr(), "{}", printable(text)));
}

pub(crate) fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// Names come from users' files, and must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// A bar with the time left, drawn only on a terminal. Clear it with `finish_and_clear`.
pub(crate) fn progress_bar(length: u64, message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}%  {eta} left")
        .map_or_else(|_| ProgressStyle::default_bar(), |style| style.progress_chars("=> "));
    let bar = ProgressBar::with_draw_target(Some(length), ProgressDrawTarget::stderr_with_hz(5));
    let bar = bar.with_style(style).with_message(message.to_owned());
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(500));
    }
    bar
}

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

/// `text` broken into lines of about 96 characters, each after `indent`.
pub(crate) fn paragraph(text: &str, indent: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < 96 => {
                *line += &format!(" {word}")
            }
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}
