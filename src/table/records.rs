//! Cuts text into records, and records into fields.

use std::borrow::Cow;
use std::io::Read;

use memchr::{memchr, memchr2, memchr3};

use super::cell::Decimal;
use super::digits::leading_number;
use super::refusal::{Result, refuse};
use super::source::{LONGEST_LINE, Stream};

/// What stands between fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Separator {
    /// A tab.
    Tab,
    /// `;`
    Semicolon,
    /// `|`
    Bar,
    /// `,`
    Comma,
    /// Any run of spaces and tabs.
    Spaces,
}

impl Separator {
    /// Those least likely to occur inside a cell come first.
    pub(crate) const ALL: [Self; 5] =
        [Self::Tab, Self::Semicolon, Self::Bar, Self::Comma, Self::Spaces];

    pub(crate) fn byte(self) -> u8 {
        b"\t;|, "[self as usize]
    }

    pub(crate) fn name(self) -> &'static str {
        ["tab", "semicolon", "bar", "comma", "space"][self as usize]
    }

    fn find(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Spaces => memchr2(b' ', b'\t', text),
            _ => memchr(self.byte(), text),
        }
    }

    /// `text` without the padding that may open a field.
    #[inline]
    fn unpadded(self, mut text: &[u8]) -> &[u8] {
        while let [first, rest @ ..] = text
            && (*first == b' ' || (*first == b'\t' && self != Self::Tab))
        {
            text = rest;
        }
        text
    }

    /// Whether a field starts right after `before`, the record so far.
    fn ends(self, before: &[u8]) -> bool {
        if self == Self::Spaces {
            return before.last().is_none_or(u8::is_ascii_whitespace);
        }
        let is_padding = |byte: u8| byte != self.byte() && byte.is_ascii_whitespace();
        before.iter().rfind(|&&byte| !is_padding(byte)).is_none_or(|&byte| byte == self.byte())
    }
}

/// A line that is no part of the table, whatever its fields. A code fence is one.
pub fn is_comment(record: &[u8]) -> bool {
    matches!(record, [b'#'] | [b'#', b' ' | b'#', ..] | [b'`', b'`', b'`', ..])
}

/// Whether a record holds nothing, not even a separator.
pub fn is_blank(record: &[u8], separator: Separator) -> bool {
    separator.unpadded(record).is_empty()
}

/// Where the first record of some text ends.
pub struct Extent {
    pub length: usize,
    /// The length with the line end.
    pub consumed: usize,
    pub lines: usize,
}

/// The first record of `text`, which starts on `line`; `None` if more text is needed to tell.
pub fn extent(text: &[u8], ended: bool, by: Separator, line: usize) -> Result<Option<Extent>> {
    let (mut at, mut lines) = (0, 1);
    while let Some(found) = memchr3(b'\n', b'\r', b'"', &text[at..]) {
        at += found;
        if text[at] != b'"' {
            let consumed = match text[at..] {
                [b'\r'] if !ended => return Ok(None),
                [b'\r', b'\r', b'\n', ..] => at + 3,
                [b'\r', b'\n', ..] => at + 2,
                _ => at + 1,
            };
            return Ok(Some(Extent { length: at, consumed, lines }));
        }
        at += 1;
        if is_comment(text) || !by.ends(&text[..at - 1]) {
            continue;
        }
        let unclosed = || refuse(format!("line {line}: a quotation mark opens and never closes"));
        let Some(length) = closing_quote(&text[at..]) else {
            return if ended { unclosed() } else { Ok(None) };
        };
        let breaks = line_breaks(&text[at..at + length]);
        at += length + 1;
        let ends_field = text.get(at).is_none_or(|&b| b == by.byte() || b.is_ascii_whitespace());
        if breaks > 0 && !ends_field {
            return unclosed();
        }
        lines += breaks;
    }
    let length = text.len();
    Ok((ended && length > 0).then_some(Extent { length, consumed: length, lines }))
}

/// The position of the first quotation mark that is not doubled.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

fn line_breaks(text: &[u8]) -> usize {
    let breaks = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(breaks).count()
}

/// The records of a stream, one at a time.
pub struct Records<'a> {
    buffer: Vec<u8>,
    start: usize,
    rest: Option<Stream<'a>>,
    separator: Separator,
    line: usize,
}

impl<'a> Records<'a> {
    /// Starts at `start` in `head`, where `line` begins.
    pub fn new(
        head: Vec<u8>,
        rest: Option<Stream<'a>>,
        separator: Separator,
        (start, line): (usize, usize),
    ) -> Self {
        Self { buffer: head, start, rest, separator, line }
    }

    /// The next record and the line that it starts on.
    pub fn advance(&mut self) -> Result<Option<(usize, &[u8])>> {
        loop {
            let (start, line) = (self.start, self.line);
            let found = extent(&self.buffer[start..], self.rest.is_none(), self.separator, line)?;
            if let Some(found) = found {
                self.start += found.consumed;
                self.line += found.lines;
                return Ok(Some((line, &self.buffer[start..start + found.length])));
            }
            let Some(rest) = &mut self.rest else { return Ok(None) };
            self.buffer.drain(..start);
            self.start = 0;
            if self.buffer.len() > LONGEST_LINE {
                return refuse(format!(
                    "line {line} is longer than the limit of {} MiB; is a quotation mark left open?",
                    LONGEST_LINE >> 20
                ));
            }
            let wanted = self.buffer.len().max(1 << 17);
            self.buffer.reserve(wanted);
            if rest.take(wanted as u64).read_to_end(&mut self.buffer)? < wanted {
                self.rest = None;
            }
        }
    }
}

/// The fields of one record, trimmed and unquoted.
pub struct Fields<'a> {
    /// `None` after the last field.
    rest: Option<&'a [u8]>,
    separator: Separator,
}

impl<'a> Fields<'a> {
    pub fn new(record: &'a [u8], separator: Separator) -> Self {
        let mut fields = Self { rest: None, separator };
        fields.resume(record);
        fields
    }

    #[inline]
    fn resume(&mut self, text: &'a [u8]) {
        let text = self.separator.unpadded(text);
        self.rest = (self.separator != Separator::Spaces || !text.is_empty()).then_some(text);
    }

    /// The text from the next field on.
    pub fn rest(&self) -> &'a [u8] {
        self.rest.unwrap_or_default()
    }

    /// Takes the next field if it is a plain number, with the file's `decimal` mark or none.
    #[inline]
    pub fn plain_number(&mut self, decimal: Option<Decimal>) -> Option<f64> {
        let (text, separator) = (self.rest?, self.separator.byte());
        let (value, length) = leading_number(text, decimal)?;
        match text.get(length) {
            None => self.rest = None,
            Some(&next) if next == separator => self.resume(&text[length + 1..]),
            Some(_) => return None,
        }
        Some(value)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Cow<'a, [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = self.rest.take()?;
        let inside = text.strip_prefix(b"\"").and_then(|rest| Some(&rest[..closing_quote(rest)?]));
        let skipped = inside.map_or(0, |inside| inside.len() + 2);
        let end = self.separator.find(&text[skipped..]).map(|at| skipped + at);
        if let Some(end) = end {
            self.resume(&text[end + 1..]);
        }
        let field = text[..end.unwrap_or(text.len())].trim_ascii();
        Some(match inside {
            Some(inside) if field.len() == skipped => unescaped(inside.trim_ascii()),
            _ => Cow::Borrowed(field),
        })
    }
}

fn unescaped(inside: &[u8]) -> Cow<'_, [u8]> {
    if !inside.contains(&b'"') {
        return Cow::Borrowed(inside);
    }
    let mut is_second = true;
    let once = inside.iter().copied().filter(|&byte| {
        is_second ^= byte == b'"';
        byte != b'"' || is_second
    });
    Cow::Owned(once.collect())
}
