//! Streams the rows of a delimited text into a matrix.
//!
//! A record is a line that has been split into fields. One that may belong to a footer (a blank
//! line, a note or totals) is held back, and becomes a row if an ordinary row follows. A long table
//! has a line for each cell, whose keys are the labels of its row and its column. The fast path
//! parses a line of plain numbers without splitting it first.

use std::mem::{replace, take};

use csv::ByteRecord;
use latentkit_estimators::Remedy;
use latentkit_estimators::words::counted;

use super::column_type::ColumnCounts;
use super::columns::{ColumnPlan, ColumnRole};
use super::decimal::DecimalInference;
use super::error::ReadErrorKind::{Empty, Malformed, Memory};
use super::error::{ReadError, Result, guess_warning, input_warning};
use super::fast_path::{self, NonNumber};
use super::field::{self, Field, UNCALCULATED};
use super::footer::{self, Footer, HeldRecord, is_total_label};
use super::header::Header;
use super::input::Text;
use super::labelled::{Ids, OwnedTable};
use super::levels::{LevelCodes, Vocabulary};
use super::long::{self, Keys};
use super::number::Decimal;
use super::options::Options;
use super::preview::Preview;
use super::records::{Records, Separator, is_comment, split_line};
use super::storage::Storage;
use super::variables::{self, ColumnSummaries};

/// This many rows decide whether a table of three or four columns looks like a long one.
const LONG_SAMPLE_ROWS: usize = 3000;

/// A run of more records than this that look like a footer is taken for rows, unless they are blank.
const MAX_FOOTER_RECORDS: usize = 3000;

/// Fields beyond the table's width are split up to this number, so that an error can count them.
const MAX_EXTRA_FIELDS: usize = 1 << 16;

/// The memory, in values of `f64`, that doubling the list of held records takes for each, apart from its fields.
const HELD_RECORD_SIZE: f64 = 24.0;

/// The memory, in values of `f64`, for a row's id or keys and its line number.
const ROW_LABEL_SIZE: f64 = 6.0;

/// Infers the layout of `text` from its first rows, reads all rows, and keeps the variables.
///
/// A long table is then pivoted to a row for each row key and a column for each column key.
pub fn read(mut text: Text<'_>, options: &Options) -> Result<OwnedTable> {
    let preview = Preview::new(&mut text, options)?;
    let mut header = Header::find(&preview, options)?;
    let (rows_above, rows) = preview.rows.split_at(header.first_data_row);
    if rows.is_empty() {
        return Err(ReadError::new(Empty, "the file has a header and no rows of data"));
    }
    let named = header.names.is_some();
    let plan = ColumnPlan::new(header.names.take(), header.width, rows, options)?;
    let names: Vec<String> =
        plan.read_columns().into_iter().map(|j| plan.names[j].clone()).collect();
    let values = reserve_matrix(&text, names.len(), options)?;

    let mut remarks = take(&mut text.remarks);
    if header.width > 1 && !text.is_from_workbook {
        remarks.push(format!("{}-separated", preview.separator.name()));
    }
    remarks.append(&mut header.remarks);
    let mut warnings = take(&mut text.warnings);
    warnings.append(&mut header.warnings);
    let may_hold_classes =
        |role| options.encode_classes && (names.len() == 1 || role == ColumnRole::Selected);
    let counts = plan.roles.iter().map(|&role| ColumnCounts::new(may_hold_classes(role))).collect();
    let ids = plan.roles.contains(&ColumnRole::Id).then(Ids::default);

    let mut reader = RowReader {
        options,
        separator: preview.separator,
        last_header_line: rows_above.last().map_or(0, |row| row.line),
        first_column_is_text: rows[0].cell(0) == Field::Word,
        table: OwnedTable {
            storage: Storage::Dense(values),
            names,
            named,
            ids,
            remarks,
            warnings,
            ..OwnedTable::default()
        },
        counts,
        vocabulary: Vocabulary::new(&options.levels),
        level_codes: vec![
            LevelCodes::default();
            if options.levels.is_empty() { 0 } else { header.width }
        ],
        header,
        plan,
        keys: Default::default(),
        decimal: DecimalInference::new(options.decimal),
        held: Vec::new(),
        irregularities: Irregularities::default(),
    };
    let stream = text.into_stream(preview.start.offset);
    reader.read_rows(Records::new(stream, preview.separator, preview.start.line))?;
    reader.finish()?;

    let summaries = ColumnSummaries {
        counts: &reader.counts,
        level_codes: &reader.level_codes,
        vocabulary: &reader.vocabulary,
        decimal: reader.decimal.mark(),
    };
    let table = variables::select(reader.table, &reader.plan, &summaries, options)?;
    if options.long.is_some() { long::pivot(table, reader.keys, options) } else { Ok(table) }
}

/// Allocates a matrix of `width` columns for the number of rows that the size of the file suggests.
///
/// Pages that are never touched cost nothing, whereas growing would copy the matrix.
fn reserve_matrix(text: &Text<'_>, width: usize, options: &Options) -> Result<Vec<f64>> {
    let lines_per_byte =
        memchr::memchr_iter(b'\n', &text.head).count() as f64 / text.head.len() as f64;
    let rows = match text.size {
        Some(size) if text.rest.is_some() => size as f64 * lines_per_byte,
        _ => 0.0,
    };
    options.require_memory(rows * width as f64, || {
        format!("a table of about {rows:.0} rows × {width} columns")
    })?;
    let mut values = Vec::new();
    // If this fails, the matrix grows as rows arrive.
    values.try_reserve_exact((1.05 * rows) as usize * width).ok();
    Ok(values)
}

/// The unusual lines that were met, for the remarks and warnings.
#[derive(Default)]
struct Irregularities {
    comment_lines: usize,
    /// The number of lines of a long table whose row or column is given as missing, and the first of them.
    keyless_lines: usize,
    first_keyless_line: Option<usize>,
    has_warned_of_quotes: bool,
    has_warned_of_hash: bool,
}

struct RowReader<'a> {
    options: &'a Options,
    separator: Separator,
    header: Header,
    /// The last line above the data, or 0 if there is none.
    last_header_line: usize,
    plan: ColumnPlan,
    /// Whether the first column holds words, so that a word alone on a line may be a row.
    first_column_is_text: bool,
    /// Every column that is read. Text is held as codes until the column's type is known.
    table: OwnedTable,
    /// The counts of non-numeric cells, for each column of the file.
    counts: Vec<ColumnCounts>,
    vocabulary: Vocabulary,
    /// The codes of declared levels, for each column of the file. It is empty if none were declared.
    level_codes: Vec<LevelCodes>,
    /// The row and column labels of a long table.
    keys: [Keys; 2],
    decimal: DecimalInference,
    /// The records since the last ordinary row, which may be a footer.
    held: Vec<HeldRecord>,
    irregularities: Irregularities,
}

impl RowReader<'_> {
    /// Reads all records. A line of plain numbers takes the fast path, and any other is split into fields.
    ///
    /// It also warns if the table looks like a long one that the user has not declared.
    fn read_rows(&mut self, mut records: Records<'_>) -> Result<()> {
        let width = self.plan.roles.len();
        // Ids, keys and unused columns are always split as fields. The fast path starts after the last of them.
        let is_variable =
            |role: &ColumnRole| matches!(role, ColumnRole::Candidate | ColumnRole::Selected);
        let split_columns =
            self.plan.roles.iter().rposition(|role| !is_variable(role)).map_or(0, |j| j + 1);
        // The fast path knows neither declared levels nor a `y` or an `n` that stands for a missing cell.
        let is_boolean =
            |code: &String| matches!(Field::parse(code.as_bytes(), &[]), Field::Boolean(_));
        let allows_fast_path =
            self.level_codes.is_empty() && !self.options.missing.iter().any(is_boolean);
        // A long table that the user has not declared would have its keys here, after any unnamed index.
        let key_column = usize::from(self.table.named && self.plan.named.first() == Some(&false));
        let may_be_long = self.options.long.is_none() && (3..=4).contains(&(width - key_column));

        let mut key_pairs = Vec::new();
        let mut record = ByteRecord::new();
        let mut numbers = vec![0.0; width - split_columns];
        let mut non_numbers = Vec::new();
        while let Some(text) = records.advance()? {
            let is_comment = is_comment(text);
            let starts_with_hash = text[0] == b'#';
            let line = records.line;
            let samples_keys = may_be_long && self.table.rows < LONG_SAMPLE_ROWS;
            record.clear();
            if is_comment {
                record = split_line(records.take_line(), self.separator);
            } else {
                records.take_fields(&mut record, split_columns)?;
                if allows_fast_path
                    && line > self.last_header_line
                    && self.held.is_empty()
                    && !samples_keys
                    && !record.iter().any(is_total_label)
                    && records.take_numbers(self.unquoted_decimal(), &mut numbers, &mut non_numbers)
                {
                    self.push_row(line, &record, &numbers, &non_numbers)?;
                    continue;
                }
                records.take_fields(&mut record, width + MAX_EXTRA_FIELDS)?;
            }
            if line <= self.last_header_line {
                continue;
            }
            if records.inner_line_ends > 0 {
                self.warn_of_stray_quotes(line, &record);
            }
            if self.skips_as_comment(line, &record, is_comment, starts_with_hash)
                || self.skips_or_holds_footer(line, &record)?
            {
                continue;
            }
            for held in take(&mut self.held) {
                self.push_row(held.line, &held.fields, &[], &[])?;
            }
            self.push_row(line, &record, &[], &[])?;
            if samples_keys {
                key_pairs.push(
                    [key_column, key_column + 1]
                        .map(|j| record.get(j).unwrap_or_default().to_vec()),
                );
            }
        }
        if long::look_like_keys(&key_pairs) {
            let remedy =
                Remedy::option_value("long", self.plan.names[key_column..key_column + 3].join(","));
            let detail = "it may be a long table, since each line looks like one cell with its row and its column";
            self.table.warnings.push(guess_warning(detail, remedy));
        }
        Ok(())
    }

    /// Returns the decimal mark that an unquoted number can have. Between commas, a decimal comma needs quotes.
    fn unquoted_decimal(&self) -> Option<Decimal> {
        self.decimal
            .mark()
            .filter(|&mark| mark == Decimal::Point || self.separator != Separator::Comma)
    }

    /// Warns once if a quoted field that spans lines holds a row's worth of separators, as two
    /// stray quotation marks cause.
    fn warn_of_stray_quotes(&mut self, line: usize, record: &ByteRecord) {
        let quoted_separators =
            memchr::memchr_iter(self.separator.byte(), record.as_slice()).count();
        if quoted_separators + 1 >= self.header.min_fields
            && self.separator != Separator::Spaces
            && !replace(&mut self.irregularities.has_warned_of_quotes, true)
        {
            self.table.warnings.push(input_warning(format!(
                "line {line}: a quoted cell runs over lines that look like rows, so a quotation mark may be misplaced"
            )));
        }
    }

    /// Returns whether to skip `record` as a comment, and counts the comments among the rows.
    ///
    /// `is_comment` says that the line starts like one, as with `# `. It is skipped, unless it has
    /// a text id, the full number of fields and some value, which gives a warning. Any other line
    /// that `starts_with_hash` is skipped only if it has too few fields.
    fn skips_as_comment(
        &mut self,
        line: usize,
        record: &ByteRecord,
        is_comment: bool,
        starts_with_hash: bool,
    ) -> bool {
        let is_row_with_hash_id = is_comment
            && self.first_column_is_text
            && record.len() == self.plan.roles.len()
            && record.iter().skip(1).any(|field| Field::parse(field, &[]).is_value());
        if (is_comment && !is_row_with_hash_id)
            || (starts_with_hash && record.len() < self.header.min_fields)
        {
            self.irregularities.comment_lines +=
                usize::from(starts_with_hash && self.table.rows > 0);
            return true;
        }
        if is_row_with_hash_id && !replace(&mut self.irregularities.has_warned_of_hash, true) {
            self.table.warnings.push(input_warning(format!(
                "line {line} starts as a comment does, but is read as a row, since it has an id and values"
            )));
        }
        false
    }

    /// Drops or holds back `record` if it may belong to a footer, and returns whether it did.
    fn skips_or_holds_footer(&mut self, line: usize, record: &ByteRecord) -> Result<bool> {
        let has_ids = self.table.ids.is_some();
        let parse = |field: &[u8]| self.vocabulary.parse(field, &self.options.missing);
        let Some(kind) =
            footer::classify(record, &self.header, has_ids, self.first_column_is_text, parse)
        else {
            return Ok(false);
        };
        let count = self.held.len();
        if kind == Footer::Blank && (has_ids || self.options.long.is_some()) {
            // Where rows have ids or keys, a record without any is a spreadsheet's blank line.
            return Ok(true);
        } else if kind != Footer::Blank && count >= MAX_FOOTER_RECORDS {
            return Ok(false);
        }
        if count == self.held.capacity() {
            let size = count as f64 * (HELD_RECORD_SIZE + 3.0 * self.plan.roles.len() as f64);
            self.options.require_memory(size, || {
                format!("storing more than {count} lines without values")
            })?;
        }
        self.held.push(HeldRecord { kind: Some(kind), line, fields: record.clone() });
        Ok(true)
    }

    /// Skips or appends the records that are still held at the end of the file, and reports what was skipped.
    fn finish(&mut self) -> Result<()> {
        // The totals can be checked only once the decimal mark is known.
        self.resolve_decimal_mark()?;
        footer::resolve_label_rows(&mut self.held);
        let mut blank_rows = 0;
        for HeldRecord { kind, line, fields } in take(&mut self.held) {
            match kind {
                Some(Footer::Blank) => blank_rows += 1,
                Some(Footer::Note) => {
                    self.table.remarks.push(format!("line {line} skipped as a note"))
                }
                Some(Footer::Total)
                    if footer::matches_totals(&fields, &self.table, &self.plan, &self.decimal) =>
                {
                    self.table.remarks.push(format!("line {line} skipped as totals"));
                }
                _ => self.push_row(line, &fields, &[], &[])?,
            }
        }
        self.resolve_decimal_mark()?;
        if let Some(first) = self.irregularities.first_keyless_line {
            self.table.warnings.push(input_warning(format!(
                "{} left out, from line {first}, since the row or the column is given as missing",
                counted(self.irregularities.keyless_lines, "line")
            )));
        }
        self.table.remarks.extend(self.decimal.remarks());
        for (count, noun) in
            [(blank_rows, "empty last row"), (self.irregularities.comment_lines, "comment line")]
        {
            if count > 0 {
                self.table.remarks.push(format!("{} skipped", counted(count, noun)));
            }
        }
        Ok(())
    }

    /// Settles any numbers such as `1,234` that are still ambiguous, by guessing the decimal mark
    /// from the separator. It fails if no guess is safe.
    fn resolve_decimal_mark(&mut self) -> Result<()> {
        let width = self.table.columns();
        self.decimal.resolve_by_convention(self.separator, self.table.storage.dense_mut(), width)
    }

    /// Appends a row that consists of the fields of `record`, followed by the `numbers` that the fast path parsed.
    ///
    /// `non_numbers` lists those of the `numbers` that were missing or Boolean in the file. It
    /// fails on a wrong number of fields. A line of a long table whose key is missing is counted
    /// and dropped.
    fn push_row(
        &mut self,
        line: usize,
        record: &ByteRecord,
        numbers: &[f64],
        non_numbers: &[NonNumber],
    ) -> Result<()> {
        self.reserve_row()?;
        let width = self.plan.roles.len();
        let is_short =
            record.len() + numbers.len() < self.header.min_fields && !self.options.is_triangle;
        if is_short || record.iter().skip(width).any(|field| !field.is_empty()) {
            return Err(self.wrong_field_count(line, record.len()));
        }
        if !record.as_slice().is_ascii() {
            self.require_calculated_formulas(record)?;
        }
        let is_missing_key = |(field, role): (&[u8], &ColumnRole)| {
            matches!(role, ColumnRole::Key(_)) && long::is_missing_key(field)
        };
        if self.options.long.is_some() && record.iter().zip(&self.plan.roles).any(is_missing_key) {
            self.irregularities.first_keyless_line.get_or_insert(line);
            self.irregularities.keyless_lines += 1;
            return Ok(());
        }

        let split_columns = width - numbers.len();
        for j in 0..split_columns {
            self.push_field(j, line, record.get(j).unwrap_or_default());
        }
        self.table.storage.dense_mut().extend_from_slice(numbers);
        for &(index, byte) in non_numbers {
            let counts = &mut self.counts[split_columns + index];
            if byte == b'?' {
                counts.add_missing();
            } else {
                counts.add_boolean(byte == b'y', line, &[byte]);
            }
        }
        let row = self.table.rows;
        if self
            .table
            .lines
            .last()
            .is_none_or(|&(first_row, first_line)| first_line + row - first_row != line)
        {
            self.table.lines.push((row, line));
        }
        self.table.rows += 1;
        if self.decimal.has_too_many_ambiguous() { self.resolve_decimal_mark() } else { Ok(()) }
    }

    /// Fails if a column that is used holds a workbook's formula without a value.
    fn require_calculated_formulas(&self, record: &ByteRecord) -> Result<()> {
        for (field, role) in record.iter().zip(&self.plan.roles) {
            if let Some(reference) = field.strip_prefix(UNCALCULATED.as_bytes())
                && (role.is_read() || *role == ColumnRole::Id)
            {
                return Err(field::uncalculated_formula(&field::to_text(reference)));
            }
        }
        Ok(())
    }

    /// Stores the `field` of column `j` as its role requires: as an id, a key or a value.
    fn push_field(&mut self, j: usize, line: usize, field: &[u8]) {
        let values = self.table.storage.dense_mut();
        match self.plan.roles[j] {
            ColumnRole::Id => {
                if let Some(ids) = &mut self.table.ids {
                    ids.push(&field::to_label(field));
                }
            }
            ColumnRole::Key(axis) => values.push(self.keys[axis].index_of(field) as f64),
            ColumnRole::Selected | ColumnRole::Candidate => {
                if let Some(codes) = self.level_codes.get_mut(j) {
                    codes.push(line, field, &self.vocabulary, &self.options.missing);
                }
                let counts = &mut self.counts[j];
                let plain_number = fast_path::parse_field(field, self.decimal.mark());
                let value = match plain_number
                    .unwrap_or_else(|| Field::parse(field, &self.options.missing))
                {
                    Field::Missing => counts.add_missing(),
                    Field::Boolean(is_true) => counts.add_boolean(is_true, line, field),
                    Field::Word => counts.add_word(line, field),
                    Field::Number(value, evidence) => self
                        .decimal
                        .observe(value, evidence, line, field, values)
                        .unwrap_or_else(|| counts.add_wrong_mark(line, field)),
                };
                values.push(value);
            }
            ColumnRole::OtherId | ColumnRole::Unused => {}
        }
    }

    /// Makes room for one more row. A full matrix grows by half, unless memory has run out.
    fn reserve_row(&mut self) -> Result<()> {
        let width = self.table.columns();
        let rows = self.table.rows;
        let values = self.table.storage.dense_mut();
        if values.capacity() - values.len() >= width {
            return Ok(());
        }
        let purpose = || format!("a table of more than {rows} rows × {width} columns");
        let allowed = self
            .options
            .memory
            .map_or(usize::MAX, |bytes| (bytes as usize / 8).saturating_sub(values.len()));
        let growth = (values.len() / 2).min(allowed).max(width);
        let has_labels = self.table.ids.is_some() || self.options.long.is_some();
        let label_size = if has_labels { ROW_LABEL_SIZE * (growth / width) as f64 } else { 0.0 };
        self.options.require_memory((values.len() + growth) as f64 + label_size, purpose)?;
        values
            .try_reserve_exact(growth)
            .map_err(|_| ReadError::new(Memory, format!("{} does not fit in memory", purpose())))
    }

    /// Makes the error for a line with too many or too few fields, with a hint at the usual cause.
    fn wrong_field_count(&self, line: usize, count: usize) -> ReadError {
        let width = self.plan.roles.len();
        let reference = if self.table.named { "the header has" } else { "the other rows have" };
        let hint = match (count > width, self.separator) {
            (true, Separator::Comma) => {
                "; a cell that contains a comma, decimal or not, needs quotes"
            }
            (true, Separator::Spaces) => "; a cell that contains a space needs quotes",
            (true, _) => "",
            (false, Separator::Spaces) => "; write NA for a missing cell",
            (false, _) => "; a missing cell needs its separator too",
        };
        ReadError::new(
            Malformed,
            format!("it has {} where {reference} {width}{hint}", counted(count, "field")),
        )
        .at_line(line)
    }
}
