//! Splits the first rows of a text, and chooses the separator that makes most sense of them.
//!
//! Those rows are the preview. The head is the start of the text that has been buffered. A value is
//! a number or a Boolean, and a word is any other text.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;

use csv::ByteRecord;
use latentkit_estimators::Remedy;

use super::error::ReadErrorKind::{Ambiguous, Empty, TooLarge};
use super::error::{ReadError, Result};
use super::field::Field;
use super::input::Text;
use super::levels::Vocabulary;
use super::number::Decimal;
use super::options::{MAX_COLUMNS, Options};
use super::records::{Records, Separator, is_comment};

/// The layout of a file is inferred from at most this many rows.
const MAX_ROWS: usize = 200;

/// One record of the preview.
pub struct PreviewRow {
    pub line: usize,
    pub fields: ByteRecord,
    /// The parsed fields.
    pub cells: Vec<Field>,
    pub follows_blank: bool,
    /// The comment line just above the row.
    pub comment: Option<Vec<u8>>,
}

impl PreviewRow {
    /// Returns the number of fields up to the last that is not empty.
    pub fn filled_width(&self) -> usize {
        (0..self.fields.len()).rfind(|&j| !self.field(j).is_empty()).map_or(0, |last| last + 1)
    }

    /// Returns the parsed field `j`, which is missing beyond the end of the row.
    pub fn cell(&self, j: usize) -> Field {
        self.cells.get(j).copied().unwrap_or(Field::Missing)
    }

    /// Returns the text of field `j`, which is empty beyond the end of the row.
    pub fn field(&self, j: usize) -> &[u8] {
        self.fields.get(j).unwrap_or_default()
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| cell.is_value())
    }
}

/// Returns whether column `j` has a different, non-empty field in each of the `rows` that is not blank.
pub fn is_unique(rows: &[PreviewRow], j: usize) -> bool {
    let mut seen = HashSet::new();
    let mut filled = rows.iter().filter(|row| row.filled_width() > 0);
    filled.all(|row| !row.field(j).is_empty() && seen.insert(row.field(j)))
}

/// Where the table starts in a text, after any lines that are skipped unread.
#[derive(Clone, Copy)]
pub struct Start {
    pub offset: usize,
    pub line: usize,
}

/// The first rows of a text, split by one separator.
pub struct Preview {
    pub separator: Separator,
    /// The rows, without blank lines and comments.
    pub rows: Vec<PreviewRow>,
    /// The most common number of fields among the rows that hold values.
    pub width: usize,
    pub start: Start,
    /// The error that ended the preview early. It matters only if this separator is chosen.
    error: Option<ReadError>,
}

impl Preview {
    /// Splits the first rows by the separator that the options or the file declare, or else by the one that fits best.
    pub fn new(text: &mut Text<'_>, options: &Options) -> Result<Self> {
        let skipped = options.skip.unwrap_or(0);
        text.buffer_lines_after(skipped)?;
        let (start, declared) = find_start(&text.head, skipped);
        let preview = match options.separator.or(declared) {
            Some(separator) => Self::split(text, start, separator, options),
            None => Self::with_guessed_separator(text, start, options)?,
        };
        match preview.error {
            Some(error) => Err(error),
            None if !preview.rows.is_empty() => Ok(preview),
            None if text.rest.is_some() => {
                Err(ReadError::new(Empty, "no table starts in the first lines of this file"))
            }
            None => Err(ReadError::new(Empty, "the file contains no rows: it is empty")),
        }
    }

    /// Makes the preview with the [`best`](Self::best) separator, or as a single column if none
    /// fits.
    ///
    /// If lines such as `1,5` may be one number or two fields, the option for the decimal mark
    /// decides, and it fails without that option.
    fn with_guessed_separator(text: &Text<'_>, start: Start, options: &Options) -> Result<Self> {
        let split = |separator| Self::split(text, start, separator, options);
        // A semicolon leaves a single column intact, with any spaces and decimal commas in it.
        let single_column = || split(Separator::Semicolon);
        let occurs = |separator: &Separator| {
            text.head.contains(&separator.byte()) || *separator == Separator::Spaces
        };
        let preview = Self::best(Separator::ALL.into_iter().filter(occurs).map(split))
            .unwrap_or_else(single_column);
        match (preview.possible_decimal_comma_line(), options.decimal) {
            (Some(_), Some(Decimal::Comma)) => Ok(single_column()),
            (Some(line), None) => {
                let detail = "it is ambiguous: it may contain one number with a decimal comma, or two fields";
                let remedies =
                    ["decimal", "separator"].map(|option| Remedy::option_value(option, "comma"));
                Err(ReadError::new(Ambiguous, detail).at_line(line).with_remedies(remedies))
            }
            _ => Ok(preview),
        }
    }

    /// Splits the first rows from `start` by `separator`, and finds their most common number of
    /// fields. An error is stored in the preview, with the rows before it.
    fn split(text: &Text<'_>, start: Start, separator: Separator, options: &Options) -> Self {
        let mut preview = Self { separator, rows: Vec::new(), width: 0, start, error: None };
        preview.error = preview.read_rows(text, is_comment, options).err();
        // If only a header is left, the other lines may be rows whose ids all start as a comment does.
        if preview.rows.len() == 1 && !preview.rows[0].has_values() {
            preview.error = preview.read_rows(text, |_| false, options).err();
        }
        // A `y` or an `n` above a column of words is its name, and no Boolean.
        if let [first, rest @ ..] = &mut preview.rows[..] {
            for (j, cell) in first.cells.iter_mut().enumerate() {
                if matches!(cell, Field::Boolean(_))
                    && rest.iter().any(|row| row.cell(j) == Field::Word)
                    && !rest.iter().any(|row| row.cell(j).is_value())
                {
                    *cell = Field::Word;
                }
            }
        }
        let has_values = preview.rows.iter().any(PreviewRow::has_values);
        let mut rows_by_width = BTreeMap::new();
        for row in preview.rows.iter().filter(|row| row.has_values() || !has_values) {
            *rows_by_width.entry(row.fields.len()).or_insert(0) += 1;
        }
        preview.width =
            rows_by_width.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        preview
    }

    /// Replaces the rows by those in the head of `text`, leaving out the lines for which `is_comment` holds.
    fn read_rows(
        &mut self,
        text: &Text<'_>,
        is_comment: fn(&[u8]) -> bool,
        options: &Options,
    ) -> Result<()> {
        let is_partial = text.rest.is_some();
        // The last line of a partial head may be cut off.
        let end = memchr::memrchr2(b'\n', b'\r', &text.head)
            .filter(|_| is_partial)
            .unwrap_or(text.head.len());
        let mut records = Records::new(
            &text.head[self.start.offset.min(end)..end],
            self.separator,
            self.start.line,
        );
        let vocabulary = Vocabulary::new(&options.levels);
        let mut follows_blank = false;
        let mut comment = None;
        self.rows.clear();
        while self.rows.len() < MAX_ROWS
            && let Some(is_comment) = records.advance()?.map(is_comment)
        {
            let line = records.line;
            follows_blank |= records.follows_blank;
            if is_comment {
                comment = Some(records.take_line().to_vec());
                continue;
            }
            let mut fields = ByteRecord::new();
            match records.take_fields(&mut fields, MAX_COLUMNS + 1) {
                // The head may end inside a quoted field.
                Err(_) if is_partial && self.rows.len() > 1 => break,
                result => result?,
            }
            if fields.len() > MAX_COLUMNS {
                let detail = format!("it has more than the limit of {MAX_COLUMNS} columns");
                return Err(ReadError::new(TooLarge, detail).at_line(line));
            }
            let cells =
                fields.iter().map(|field| vocabulary.parse(field, &options.missing)).collect();
            let follows_blank = take(&mut follows_blank);
            self.rows.push(PreviewRow {
                line,
                fields,
                cells,
                follows_blank,
                comment: comment.take(),
            });
        }
        Ok(())
    }

    /// Chooses among previews with different separators, of those that give several columns.
    ///
    /// It returns the first with over twice as many values as fields that another separator would
    /// split further, or else the one with most values. Splitting at spaces must give some value.
    fn best(candidates: impl Iterator<Item = Self>) -> Option<Self> {
        let mut best: Option<(usize, Self)> = None;
        for candidate in candidates.filter(|candidate| candidate.width > 1) {
            let mut values = 0;
            let mut unsplit = 0;
            for row in candidate.rows.iter().filter(|row| row.fields.len() > 1) {
                for (cell, field) in row.cells.iter().zip(&row.fields) {
                    values += usize::from(cell.is_value());
                    unsplit += usize::from(*cell == Field::Word && holds_several_cells(field));
                }
            }
            if 2 * unsplit < values {
                return Some(candidate);
            }
            let is_prose = values == 0 && candidate.separator == Separator::Spaces;
            if !is_prose && best.as_ref().is_none_or(|(most, _)| values > *most) {
                best = Some((values, candidate));
            }
        }
        best.map(|(_, preview)| preview)
    }

    /// Returns the first line like `1,5`, if the file may be a single named column of numbers with decimal commas.
    fn possible_decimal_comma_line(&self) -> Option<usize> {
        let [header, rows @ ..] = &self.rows[..] else { return None };
        let is_digits =
            |field: &[u8]| field.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        let may_be_number =
            |row: &PreviewRow| row.fields.len() <= 2 && row.fields.iter().all(is_digits);
        if self.separator != Separator::Comma
            || header.fields.len() != 1
            || !rows.iter().all(may_be_number)
        {
            return None;
        }
        rows.iter().find(|row| row.fields.len() == 2).map(|row| row.line)
    }

    /// Returns for each column whether it has at least as many values as words, among the rows that hold any value.
    pub fn numeric_columns(&self) -> Vec<bool> {
        let rows: Vec<&PreviewRow> = self.rows.iter().filter(|row| row.has_values()).collect();
        let is_numeric = |j: usize| {
            let values = rows.iter().filter(|row| row.cell(j).is_value()).count();
            values > 0 && values >= rows.iter().filter(|row| row.cell(j) == Field::Word).count()
        };
        (0..self.width).map(is_numeric).collect()
    }
}

/// Finds the start of the table after `skip` lines and Excel's `sep=;` line, and the separator that
/// such a line declares.
fn find_start(head: &[u8], skip: usize) -> (Start, Option<Separator>) {
    let next_line = |Start { offset, line }| {
        let rest = &head[offset..];
        let length = match memchr::memchr2(b'\n', b'\r', rest) {
            Some(end) if rest[end..].starts_with(b"\r\n") => end + 2,
            Some(end) => end + 1,
            None => rest.len(),
        };
        Start { offset: offset + length, line: line + 1 }
    };
    let mut start = Start { offset: 0, line: 1 };
    while start.line <= skip && start.offset < head.len() {
        start = next_line(start);
    }
    let declared = head[start.offset..].strip_prefix(b"sep=").and_then(|rest| rest.first());
    match Separator::ALL.into_iter().find(|separator| Some(&separator.byte()) == declared) {
        Some(separator) => (next_line(start), Some(separator)),
        None => (start, None),
    }
}

/// Returns whether another separator would split `field` into cells: it starts with a quoted one,
/// or starts or ends with two values.
fn holds_several_cells(field: &[u8]) -> bool {
    let pieces = field.split(|byte| b",; \t".contains(byte));
    let are_cells: Vec<bool> =
        pieces.map(|piece| piece == b"\"\"" || Field::parse(piece, &[]) != Field::Word).collect();
    let starts_quoted = field.starts_with(b"\"") && are_cells.len() > 1;
    starts_quoted || are_cells.starts_with(&[true; 2]) || are_cells.ends_with(&[true; 2])
}
