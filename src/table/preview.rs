//! The first rows of a file, cut by the separator that makes most sense of them.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;

use csv::ByteRecord;

use super::answers::Vocabulary;
use super::cell::{Decimal, Field};
use super::options::{MOST_COLUMNS, Options};
use super::records::{Records, Separator, is_comment};
use super::refusal::{Refusal, Result, refuse};
use super::source::Text;

const MOST_ROWS: usize = 200;

pub struct Record {
    pub line: usize,
    pub fields: ByteRecord,
    pub cells: Vec<Field>,
    pub follows_blank: bool,
    /// The comment line just above it.
    pub comment: Option<Vec<u8>>,
}

impl Record {
    /// The number of fields up to the last that is not empty.
    pub fn filled_width(&self) -> usize {
        (0..self.fields.len()).rfind(|&j| !self.field(j).is_empty()).map_or(0, |last| last + 1)
    }

    pub fn cell(&self, j: usize) -> Field {
        self.cells.get(j).copied().unwrap_or(Field::Missing)
    }

    pub fn field(&self, j: usize) -> &[u8] {
        self.fields.get(j).unwrap_or_default()
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| cell.is_value())
    }
}

/// Whether no two of `rows` agree in column `j`, and none but an empty row is blank there.
pub fn is_distinct(rows: &[Record], j: usize) -> bool {
    let mut seen = HashSet::new();
    let mut filled = rows.iter().filter(|row| row.filled_width() > 0);
    filled.all(|row| !row.field(j).is_empty() && seen.insert(row.field(j)))
}

pub struct Preview {
    pub separator: Separator,
    /// Without blank lines and comments.
    pub rows: Vec<Record>,
    /// The usual number of fields in a row of values.
    pub width: usize,
    /// The offset and the line at which the table's part of the text starts.
    pub top: (usize, usize),
    /// The refusal that cut the sample short.
    fault: Option<Refusal>,
}

impl Preview {
    pub fn of(text: &Text<'_>, options: &Options) -> Result<Self> {
        let (top, declared) = top(text, options.skip.unwrap_or(0));
        let cut = |separator| Self::cut(text, top, separator, options);
        let sample = match options.separator.or(declared) {
            Some(separator) => cut(separator),
            None => {
                let is_possible = |separator: &Separator| {
                    text.head.contains(&separator.byte()) || *separator == Separator::Spaces
                };
                let candidates = Separator::ALL.into_iter().filter(is_possible).map(cut);
                let sample = Self::best(candidates).unwrap_or_else(|| cut(Separator::Semicolon));
                match (sample.may_be_one_column(), options.decimal) {
                    (Some(_), Some(Decimal::Comma)) => cut(Separator::Semicolon),
                    (Some(line), None) => {
                        return refuse(format!(
                            "line {line} is ambiguous: it may hold one number with a decimal comma or two fields; give `--decimal comma` or `--separator comma`"
                        ));
                    }
                    _ => sample,
                }
            }
        };
        match sample.fault {
            Some(fault) => Err(fault),
            None if sample.rows.is_empty() && text.rest.is_some() => {
                refuse("no table starts in the first lines of this file")
            }
            None if sample.rows.is_empty() => refuse("the file holds no rows: it is empty"),
            None => Ok(sample),
        }
    }

    fn cut(text: &Text<'_>, top: (usize, usize), by: Separator, options: &Options) -> Self {
        let mut sample = Self { separator: by, rows: Vec::new(), width: 0, top, fault: None };
        sample.fault = sample.fill(text, is_comment, options).err();
        // Every id may open as a comment does.
        if sample.rows.len() == 1 && !sample.rows[0].has_values() {
            sample.fault = sample.fill(text, |_| false, options).err();
        }
        // A `y` above words is their name.
        if let [first, rest @ ..] = &mut sample.rows[..] {
            let is_name = |j: usize| {
                rest.iter().any(|row| row.cell(j) == Field::Word)
                    && !rest.iter().any(|row| row.cell(j).is_value())
            };
            first
                .cells
                .iter_mut()
                .zip(0..)
                .filter(|(cell, j)| matches!(cell, Field::Answer(_)) && is_name(*j))
                .for_each(|(cell, _)| *cell = Field::Word);
        }
        let any_values = sample.rows.iter().any(Record::has_values);
        let mut widths = BTreeMap::new();
        for row in sample.rows.iter().filter(|row| row.has_values() || !any_values) {
            *widths.entry(row.fields.len()).or_insert(0) += 1;
        }
        sample.width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(w, _)| w);
        sample
    }

    fn fill(
        &mut self,
        text: &Text<'_>,
        is_comment: fn(&[u8]) -> bool,
        options: &Options,
    ) -> Result<()> {
        let end = text
            .rest
            .as_ref()
            .and(memchr::memrchr2(b'\n', b'\r', &text.head))
            .unwrap_or(text.head.len());
        let mut records =
            Records::new(&text.head[self.top.0.min(end)..end], self.separator, self.top.1);
        let (mut follows_blank, mut comment) = (false, None);
        let vocabulary = Vocabulary::new(&options.levels);
        self.rows.clear();
        while self.rows.len() < MOST_ROWS
            && let Some(is_comment) = records.advance()?.map(is_comment)
        {
            let (line, mut fields) = (records.line, ByteRecord::new());
            follows_blank |= records.follows_blank;
            if is_comment {
                comment = Some(records.take_line().to_vec());
                continue;
            }
            match records.take_fields(&mut fields, MOST_COLUMNS + 1) {
                // The head may end inside a quoted cell.
                Err(_) if text.rest.is_some() && self.rows.len() > 1 => break,
                Ok(()) if fields.len() > MOST_COLUMNS => {
                    return refuse(format!(
                        "line {line} has more than the limit of {MOST_COLUMNS} columns"
                    ));
                }
                taken => taken?,
            }
            let cells =
                fields.iter().map(|field| vocabulary.field(field, &options.missing)).collect();
            self.rows.push(Record {
                line,
                fields,
                cells,
                follows_blank: take(&mut follows_blank),
                comment: comment.take(),
            });
        }
        Ok(())
    }

    /// The first candidate that yields values and leaves few numbers joined, or else the most fruitful.
    fn best(candidates: impl Iterator<Item = Self>) -> Option<Self> {
        let mut best: Option<(usize, Self)> = None;
        for candidate in candidates.filter(|candidate| candidate.width > 1) {
            let (values, joined) = candidate.values_and_joined();
            if 2 * joined < values {
                return Some(candidate);
            }
            let is_prose = values == 0 && candidate.separator == Separator::Spaces;
            if !is_prose && best.as_ref().is_none_or(|(most, _)| values > *most) {
                best = Some((values, candidate));
            }
        }
        best.map(|(_, sample)| sample)
    }

    /// How many cells are values, and how many are numbers still joined by another separator.
    fn values_and_joined(&self) -> (usize, usize) {
        let rows = || self.rows.iter().filter(|row| row.fields.len() > 1);
        let cells = || rows().flat_map(|row| row.cells.iter().zip(&row.fields));
        (
            cells().filter(|(cell, _)| cell.is_value()).count(),
            cells().filter(|(cell, field)| **cell == Field::Word && is_joined(field)).count(),
        )
    }

    /// The first line like `1,5` under a single name.
    fn may_be_one_column(&self) -> Option<usize> {
        let [name, rows @ ..] = &self.rows[..] else { return None };
        let is_digits = |field: &[u8]| field.iter().all(|b| b.is_ascii_digit() || *b == b'-');
        let is_decimal = |row: &Record| row.fields.len() <= 2 && row.fields.iter().all(is_digits);
        let may_be = self.separator == Separator::Comma
            && name.fields.len() == 1
            && rows.iter().all(is_decimal);
        rows.iter().find(|row| may_be && row.fields.len() == 2).map(|row| row.line)
    }

    /// Which columns hold mostly values, among the rows that have any.
    pub fn numeric_columns(&self) -> Vec<bool> {
        let rows: Vec<&Record> = self.rows.iter().filter(|row| row.has_values()).collect();
        let is_numeric = |j: usize| {
            let values = rows.iter().filter(|row| row.cell(j).is_value()).count();
            values > 0 && values >= rows.iter().filter(|row| row.cell(j) == Field::Word).count()
        };
        (0..self.width).map(is_numeric).collect()
    }
}

/// The offset and line after `skip` lines and Excel's `sep=;` line, with the separator that it declares.
fn top(text: &Text<'_>, skip: usize) -> ((usize, usize), Option<Separator>) {
    let head = &text.head[..];
    let after_line = |start: usize| match memchr::memchr2(b'\n', b'\r', &head[start..]) {
        Some(end) => start + end + if head[start + end..].starts_with(b"\r\n") { 2 } else { 1 },
        None => head.len(),
    };
    let (mut start, mut line) = (0, 1);
    while line <= skip && start < head.len() {
        (start, line) = (after_line(start), line + 1);
    }
    let declared = head[start..].strip_prefix(b"sep=").and_then(|rest| rest.first());
    match Separator::ALL.into_iter().find(|separator| Some(&separator.byte()) == declared) {
        Some(separator) => ((after_line(start), line + 1), Some(separator)),
        None => ((start, line), None),
    }
}

/// Whether a word is several cells that another separator would part: it opens with a quoted cell,
/// or has two values side by side.
fn is_joined(field: &[u8]) -> bool {
    let pieces = field.split(|byte| b",; \t".contains(byte));
    let are_cells: Vec<bool> =
        pieces.map(|piece| piece == b"\"\"" || Field::of(piece, &[]) != Field::Word).collect();
    let opens_quoted = field.starts_with(b"\"") && are_cells.len() > 1;
    opens_quoted || are_cells.starts_with(&[true; 2]) || are_cells.ends_with(&[true; 2])
}
