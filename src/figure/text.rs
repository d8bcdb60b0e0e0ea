//! Measures and wraps a figure's text.
//!
//! All lengths in a figure are in *units*, of which the font size is [`FONT_SIZE`]. So lines, markers
//! and margins keep their proportion to the text at any size on paper.

use serde::Serialize;

pub(super) const FONT_SIZE: f64 = 12.0;

/// The distance between the baselines of wrapped text.
pub(super) const LINE_HEIGHT: f64 = 14.5;

/// The size of the title, relative to all other text.
pub(super) const TITLE_SCALE: f64 = 7.0 / 6.0;

/// An equals sign between no-break spaces, which keeps a name such as `n = 100` on one line.
const BOUND_EQUALS: &str = "\u{a0}=\u{a0}";

/// Estimates the width of `text` in DejaVu Sans, which is wider than the fonts of most journals.
pub(super) fn text_width(text: &str) -> f64 {
    let in_ems = |c: char| match c {
        'i' | 'j' | 'l' | 'I' | 'J' | '\'' => 0.29,
        ' ' | '.' | ',' | ':' | ';' | '/' | '|' | '-' | 'f' => 0.34,
        'r' | 't' | '(' | ')' | '[' | ']' | '!' | '²' | '³' | '¹' | '⁰'..='⁹' => 0.41,
        'c' | 's' | 'z' | '_' | '⁻' => 0.54,
        'w' | 'M' | '=' | '+' | '−' | '±' | '<' | '>' | '#' => 0.85,
        'm' | 'W' | '%' | '@' | '…' | '—' | '\u{2e80}'.. => 1.0,
        _ if c.is_uppercase() => 0.72,
        _ => 0.635,
    };
    FONT_SIZE * text.chars().map(in_ems).sum::<f64>()
}

/// A text, and the lines that it is broken into. An empty text has none.
#[derive(Clone, Default, Serialize)]
pub(super) struct Label {
    pub text: String,
    pub lines: Vec<String>,
}

impl Label {
    /// Breaks `text` into lines of at most `width`, at spaces and hyphens where it can.
    pub(super) fn wrapped(text: &str, width: f64) -> Self {
        let mut label = Self::unbroken(text);
        let bound = label.text.replace(" = ", BOUND_EQUALS);
        // The narrowest characters fill a quarter of an em.
        let mut characters = text.chars().count().min((4.0 * width / FONT_SIZE) as usize);
        while label.width() > width && characters > 1 {
            characters -= 1;
            let lines = textwrap::wrap(&bound, characters).into_iter();
            label.lines = lines.map(|line| line.replace(BOUND_EQUALS, " = ")).collect();
        }
        label
    }

    /// Keeps `text` on one line.
    pub(super) fn unbroken(text: &str) -> Self {
        // XML forbids control characters.
        let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        let text = text.replace(is_forbidden, " ");
        Self { lines: (!text.is_empty()).then(|| text.clone()).into_iter().collect(), text }
    }

    pub(super) fn width(&self) -> f64 {
        self.lines.iter().map(|line| text_width(line)).fold(0.0, f64::max)
    }

    pub(super) fn height(&self) -> f64 {
        LINE_HEIGHT * self.lines.len() as f64
    }
}

/// The width of the longest part of `text` that has no space or hyphen to break at.
pub(super) fn longest_word_width(text: &str) -> f64 {
    text.split_inclusive(['-', ' ']).map(|word| text_width(word.trim_end())).fold(0.0, f64::max)
}
