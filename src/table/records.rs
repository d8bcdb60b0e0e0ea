//! The records of a text, one at a time, with their lines. The csv crate cuts their fields.

use std::io::Read;

use csv::ByteRecord;
use csv_core::{ReadFieldResult, ReaderBuilder};
use memchr::{memchr_iter, memchr2, memrchr2};

use super::cell::Decimal;
use super::digits::plain_cells;
use super::refusal::{Result, refuse};

pub type Stream<'a> = Box<dyn Read + 'a>;

/// The most bytes in one record.
pub const LONGEST_LINE: usize = 64 << 20;

/// The refusal of a `line` that has more.
pub fn too_long(line: usize) -> String {
    format!(
        "line {line} is longer than the limit of 64 MiB; if its line ends were lost, restore them, and otherwise save the table as .npy"
    )
}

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
}

pub struct Records<'a> {
    buffer: Vec<u8>,
    at: usize,
    /// The buffer holds whole lines up to here.
    whole: usize,
    rest: Option<Stream<'a>>,
    pub separator: Separator,
    parser: csv_core::Reader,
    field: Vec<u8>,
    /// The line that the current record starts on.
    pub line: usize,
    /// The line ends since the current record started.
    pub breaks: usize,
    /// Whether the current record has more fields.
    is_open: bool,
    /// Whether a blank line stands before the current record.
    pub follows_blank: bool,
}

impl<'a> Records<'a> {
    /// The records of `text`, which starts on `line`.
    pub fn new(text: impl Read + 'a, separator: Separator, line: usize) -> Self {
        let (rest, parser) = (
            Some(Box::new(text) as Stream<'a>),
            ReaderBuilder::new().delimiter(separator.byte()).build(),
        );
        let (buffer, field) = (Vec::new(), Vec::new());
        Self {
            buffer,
            at: 0,
            whole: 0,
            rest,
            separator,
            parser,
            field,
            line,
            breaks: 0,
            is_open: false,
            follows_blank: false,
        }
    }

    /// Reads on until the buffer has another whole line. False at the end of the text.
    ///
    /// `ends_passed` counts the line ends between the start of the current record and the next byte.
    fn extend(&mut self, ends_passed: usize) -> Result<bool> {
        let before = self.whole;
        while let (Some(rest), true) = (&mut self.rest, self.whole == before) {
            let (start, wanted) = (self.buffer.len(), self.buffer.len().max(1 << 17));
            if rest.take(wanted as u64).read_to_end(&mut self.buffer)? < wanted {
                self.rest = None;
                self.buffer.push(b'\n');
            }
            let added = &self.buffer[start..];
            let line_end = start + memchr2(b'\n', b'\r', added).unwrap_or(added.len());
            // Only a quoted cell reads on past the end of a line.
            if line_end - self.at > LONGEST_LINE && self.whole > self.at {
                return refuse(format!(
                    "line {}: a quotation mark opens and does not close within 64 MiB",
                    self.line
                ));
            } else if line_end - self.at > LONGEST_LINE {
                return refuse(too_long(self.line + ends_passed));
            }
            if self.separator == Separator::Spaces {
                self.buffer[start..]
                    .iter_mut()
                    .for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
            }
            self.whole =
                memrchr2(b'\n', b'\r', &self.buffer[start..]).map_or(before, |end| start + end + 1);
        }
        if let Err(fault) = str::from_utf8(&self.buffer[before..self.whole]) {
            let valid = &self.buffer[self.at..before + fault.valid_up_to()];
            let ends = memchr_iter(b'\n', valid).count().max(memchr_iter(b'\r', valid).count());
            return refuse(format!(
                "line {} is not UTF-8, as the rest was taken to be; correct it, or give `--encoding`, such as windows-1252",
                self.line + ends_passed + ends
            ));
        }
        Ok(self.whole > before)
    }

    fn is_padding(&self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && self.separator != Separator::Tab)
    }

    /// Moves to the next record, past any blank lines, and returns the text from there on.
    pub fn advance(&mut self) -> Result<Option<&[u8]>> {
        let (mut feeds, mut returns) = (0, 0);
        loop {
            if self.at == self.whole {
                self.buffer.drain(..self.at);
                (self.at, self.whole) = (0, 0);
                if !self.extend(self.breaks + usize::max(feeds, returns))? {
                    return Ok(None);
                }
            }
            match self.buffer[self.at] {
                b'\n' => feeds += 1,
                b'\r' => returns += 1,
                byte if self.is_padding(byte) => {}
                _ => break,
            }
            self.at += 1;
        }
        let ends = if feeds > 0 { feeds } else { returns };
        (self.line, self.breaks, self.is_open, self.follows_blank) =
            (self.line + self.breaks + ends, 0, true, ends > 1);
        Ok(Some(&self.buffer[self.at..self.whole]))
    }

    /// Takes the rest of the line as it stands, quotation marks and all.
    pub fn take_line(&mut self) -> &[u8] {
        let start = self.at;
        self.at += memchr2(b'\n', b'\r', &self.buffer[start..]).unwrap_or(0);
        &self.buffer[start..self.at]
    }

    /// Appends the record's next fields, trimmed, until `record` has `most` or there are no more.
    pub fn take_fields(&mut self, record: &mut ByteRecord, most: usize) -> Result<()> {
        while self.is_open && record.len() < most {
            self.at +=
                self.buffer[self.at..].iter().take_while(|&&byte| self.is_padding(byte)).count();
            if let b'\n' | b'\r' = self.buffer[self.at] {
                record.extend((self.separator != Separator::Spaces).then_some(b""));
                self.is_open = false;
                break;
            }
            let text = &self.buffer[self.at..self.whole];
            self.field.resize(self.field.len().max(text.len()), 0);
            let (result, read, written) = self.parser.read_field(text, &mut self.field);
            let raw = text[..read - 1].trim_ascii();
            let is_quoted = raw.len() > 1 && raw[0] == b'"' && raw.ends_with(b"\"");
            let breaks = if raw.starts_with(b"\"") {
                memchr_iter(b'\n', raw).count().max(memchr_iter(b'\r', raw).count())
            } else {
                0
            };
            match result {
                ReadFieldResult::Field { record_end } if is_quoted || breaks == 0 => {
                    record.push_field(if is_quoted {
                        self.field[..written].trim_ascii()
                    } else {
                        raw
                    });
                    (self.at, self.is_open) =
                        (self.at + read - usize::from(record_end), !record_end);
                    self.breaks += breaks;
                }
                ReadFieldResult::InputEmpty if self.extend(self.breaks)? => self.parser.reset(),
                _ => {
                    return refuse(format!(
                        "line {}: a quotation mark opens and never closes",
                        self.line
                    ));
                }
            }
        }
        Ok(())
    }

    /// Takes the rest of the record if it is nothing but [`plain_cells`], as many as `values` holds.
    pub fn take_plain(
        &mut self,
        decimal: Option<Decimal>,
        values: &mut [f64],
        marks: &mut Vec<(usize, u8)>,
    ) -> bool {
        let text = self.is_open.then(|| &self.buffer[self.at..self.whole]);
        let length = text
            .and_then(|text| plain_cells(text, (self.separator.byte(), decimal), values, marks));
        self.at += length.unwrap_or(0);
        length.is_some()
    }
}

/// Whether `text` opens with a line that is no part of a table, unless it is a row with such an id. A code fence is one.
pub fn is_comment(text: &[u8]) -> bool {
    matches!(text, [b'#', b' ' | b'#' | b'\n' | b'\r', ..] | [b'`', b'`', b'`', ..])
}

/// The fields of one `line`, or none if it is not a whole record.
pub fn fields_of(line: &[u8], separator: Separator) -> ByteRecord {
    let (mut records, mut record) = (Records::new(line, separator, 1), ByteRecord::new());
    let is_whole = matches!(records.advance(), Ok(Some(_)))
        && records.take_fields(&mut record, usize::MAX).is_ok();
    if is_whole { record } else { ByteRecord::new() }
}
