//! Reads the records of a delimited text one at a time, and tracks their line numbers.
//!
//! The csv crate's parser splits the fields. The buffer is our own, so that a line can go to the fast path unsplit.

use std::io::Read;

use csv::ByteRecord;
use csv_core::{ReadFieldResult, ReaderBuilder};
use latentkit_estimators::Remedy;
use memchr::{memchr_iter, memchr2, memrchr2};

use super::error::ReadErrorKind::{Encoding, Malformed, TooLarge};
use super::error::{ReadError, Result};
use super::fast_path::{self, NonNumber};
use super::number::Decimal;

pub type Stream<'a> = Box<dyn Read + 'a>;

/// The most bytes that one record may have.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The buffer is filled in blocks of at least this size.
const BLOCK_BYTES: usize = 1 << 17;

/// The separator between the fields of a line.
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
    /// All separators. Those least likely to occur inside a cell come first.
    pub(crate) const ALL: [Self; 5] =
        [Self::Tab, Self::Semicolon, Self::Bar, Self::Comma, Self::Spaces];

    pub(crate) fn byte(self) -> u8 {
        b"\t;|, "[self as usize]
    }

    pub(crate) fn name(self) -> &'static str {
        ["tab", "semicolon", "bar", "comma", "space"][self as usize]
    }
}

/// A cursor over the records of a text. Call [`advance`](Self::advance), and then a `take_…` method.
pub struct Records<'a> {
    buffer: Vec<u8>,
    /// The offset in the buffer of the next byte to parse.
    position: usize,
    /// The offset in the buffer after its last complete line.
    lines_end: usize,
    /// The input that has not been buffered yet.
    unread: Option<Stream<'a>>,
    separator: Separator,
    parser: csv_core::Reader,
    /// The parser's output: a field without its quotation marks.
    unquoted: Vec<u8>,
    /// The line on which the current record starts.
    pub line: usize,
    /// The number of line ends inside the quoted fields of the current record.
    pub inner_line_ends: usize,
    has_more_fields: bool,
    /// Whether a blank line precedes the current record.
    pub follows_blank: bool,
}

impl<'a> Records<'a> {
    /// Starts reading `text`, whose first line has the number `line`.
    pub fn new(text: impl Read + 'a, separator: Separator, line: usize) -> Self {
        Self {
            buffer: Vec::new(),
            position: 0,
            lines_end: 0,
            unread: Some(Box::new(text)),
            separator,
            parser: ReaderBuilder::new().delimiter(separator.byte()).build(),
            unquoted: Vec::new(),
            line,
            inner_line_ends: 0,
            has_more_fields: false,
            follows_blank: false,
        }
    }

    /// Reads until the buffer has another complete line, and checks that it is UTF-8. Returns false
    /// at the end of the text.
    ///
    /// `line` is the number of the line at the current position, for errors.
    fn fill_buffer(&mut self, line: usize) -> Result<bool> {
        let old_end = self.lines_end;
        while self.lines_end == old_end
            && let Some(unread) = &mut self.unread
        {
            let start = self.buffer.len();
            let block = start.max(BLOCK_BYTES);
            if unread.take(block as u64).read_to_end(&mut self.buffer)? < block {
                self.unread = None;
                self.buffer.push(b'\n');
            }
            let added = &mut self.buffer[start..];
            let line_end = start + memchr2(b'\n', b'\r', added).unwrap_or(added.len());
            if line_end - self.position > MAX_LINE_BYTES {
                // Only a quoted field makes us read on while complete lines remain.
                return Err(if self.lines_end > self.position {
                    ReadError::new(
                        Malformed,
                        "a quotation mark opens and does not close within 64 MiB",
                    )
                    .at_line(self.line)
                } else {
                    line_too_long(line)
                });
            }
            if self.separator == Separator::Spaces {
                for byte in added.iter_mut() {
                    *byte = if *byte == b'\t' { b' ' } else { *byte };
                }
            }
            self.lines_end = memrchr2(b'\n', b'\r', added).map_or(old_end, |end| start + end + 1);
        }
        if let Err(error) = str::from_utf8(&self.buffer[old_end..self.lines_end]) {
            let valid = &self.buffer[self.position..old_end + error.valid_up_to()];
            return Err(ReadError::new(
                Encoding,
                "it is not UTF-8, although the start of the file was read as UTF-8",
            )
            .at_line(line + count_line_ends(valid))
            .with_remedies([Remedy::option("encoding")]));
        }
        Ok(self.lines_end > old_end)
    }

    /// Returns whether `byte` is white space around a field: a space, or a tab unless tabs
    /// separate.
    fn is_padding(&self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && self.separator != Separator::Tab)
    }

    /// Moves to the next record, past any blank lines, and returns the buffered text from its first byte on.
    pub fn advance(&mut self) -> Result<Option<&[u8]>> {
        let mut line_feeds = 0;
        let mut carriage_returns = 0;
        loop {
            if self.position == self.lines_end {
                self.buffer.drain(..self.position);
                self.position = 0;
                self.lines_end = 0;
                if !self.fill_buffer(
                    self.line + self.inner_line_ends + usize::max(line_feeds, carriage_returns),
                )? {
                    return Ok(None);
                }
            }
            match self.buffer[self.position] {
                b'\n' => line_feeds += 1,
                b'\r' => carriage_returns += 1,
                byte if self.is_padding(byte) => {}
                _ => break,
            }
            self.position += 1;
        }
        let line_ends = if line_feeds > 0 { line_feeds } else { carriage_returns };
        self.line += self.inner_line_ends + line_ends;
        self.inner_line_ends = 0;
        self.has_more_fields = true;
        self.follows_blank = line_ends > 1;
        Ok(Some(&self.buffer[self.position..self.lines_end]))
    }

    /// Takes the rest of the line verbatim, without regard to quotation marks.
    pub fn take_line(&mut self) -> &[u8] {
        let start = self.position;
        self.position += memchr2(b'\n', b'\r', &self.buffer[start..]).unwrap_or(0);
        &self.buffer[start..self.position]
    }

    /// Appends the next fields to `record`, trimmed, until it has `max_fields` or the current record ends.
    pub fn take_fields(&mut self, record: &mut ByteRecord, max_fields: usize) -> Result<()> {
        while self.has_more_fields && record.len() < max_fields {
            self.position += self.buffer[self.position..]
                .iter()
                .take_while(|&&byte| self.is_padding(byte))
                .count();
            if let b'\n' | b'\r' = self.buffer[self.position] {
                // A separator at the end of a line is followed by an empty field, unless it is a space.
                if self.separator != Separator::Spaces {
                    record.push_field(b"");
                }
                self.has_more_fields = false;
                break;
            }
            let text = &self.buffer[self.position..self.lines_end];
            self.unquoted.resize(self.unquoted.len().max(text.len()), 0);
            let (result, consumed, written) = self.parser.read_field(text, &mut self.unquoted);
            let raw = text[..consumed - 1].trim_ascii();
            let is_quoted = raw.len() > 1 && raw[0] == b'"' && raw.ends_with(b"\"");
            let line_ends = if raw.starts_with(b"\"") { count_line_ends(raw) } else { 0 };
            match result {
                ReadFieldResult::Field { record_end } if is_quoted || line_ends == 0 => {
                    record.push_field(if is_quoted {
                        self.unquoted[..written].trim_ascii()
                    } else {
                        raw
                    });
                    // The line end is left for `advance` to count.
                    self.position += consumed - usize::from(record_end);
                    self.has_more_fields = !record_end;
                    self.inner_line_ends += line_ends;
                }
                // The field continues beyond the buffer, so it is parsed again with more text.
                ReadFieldResult::InputEmpty
                    if self.fill_buffer(self.line + self.inner_line_ends)? =>
                {
                    self.parser.reset()
                }
                _ => {
                    return Err(ReadError::new(
                        Malformed,
                        "a quotation mark opens and never closes",
                    )
                    .at_line(self.line));
                }
            }
        }
        Ok(())
    }

    /// Parses the rest of the record as exactly as many plain cells as `values` holds, and lists
    /// the missing and Boolean ones in `non_numbers`. Without a `decimal` mark, numbers must be
    /// integers.
    ///
    /// Returns false, and consumes nothing, if [`fast_path::parse_line`] cannot parse the line.
    pub fn take_numbers(
        &mut self,
        decimal: Option<Decimal>,
        values: &mut [f64],
        non_numbers: &mut Vec<NonNumber>,
    ) -> bool {
        if !self.has_more_fields {
            return false;
        }
        let text = &self.buffer[self.position..self.lines_end];
        let length =
            fast_path::parse_line(text, self.separator.byte(), decimal, values, non_numbers);
        self.position += length.unwrap_or(0);
        length.is_some()
    }
}

/// Counts the line ends in `text`, whether they are LF, CR or CRLF.
pub fn count_line_ends(text: &[u8]) -> usize {
    memchr_iter(b'\n', text).count().max(memchr_iter(b'\r', text).count())
}

/// Returns whether `text` starts like a comment line or a Markdown code fence.
pub fn is_comment(text: &[u8]) -> bool {
    matches!(text, [b'#', b' ' | b'#' | b'\n' | b'\r', ..] | [b'`', b'`', b'`', ..])
}

/// Splits one `line` into fields. Returns no fields if it is not a complete record.
pub fn split_line(line: &[u8], separator: Separator) -> ByteRecord {
    let mut records = Records::new(line, separator, 1);
    let mut record = ByteRecord::new();
    let is_complete = matches!(records.advance(), Ok(Some(_)))
        && records.take_fields(&mut record, usize::MAX).is_ok();
    if is_complete { record } else { ByteRecord::new() }
}

/// Makes the error for a line that exceeds [`MAX_LINE_BYTES`].
pub fn line_too_long(line: usize) -> ReadError {
    let detail = "it is longer than the limit of 64 MiB; if its line ends were lost, restore them, and otherwise save \
                  the table as .npy";
    ReadError::new(TooLarge, detail).at_line(line)
}
