//! Streams the rows of a text table into a matrix.

use std::mem::take;

use csv::ByteRecord;
use latentkit_estimators::words::counted;

use super::answers::{Answers, Vocabulary};
use super::cell::{self, Decimal, Field, UNCALCULATED};
use super::columns::{Plan, Purpose};
use super::decimal::Marks;
use super::digits::whole_field;
use super::footer::{self, Footer, is_total};
use super::header::Header;
use super::long::{self, Keys};
use super::options::Options;
use super::preview::Preview;
use super::records::{Records, Separator, fields_of, is_comment};
use super::refusal::{Refusal, Result, refuse};
use super::sheet::{Ids, Sheet};
use super::source::Text;
use super::storage::Storage;
use super::tally::Tally;
use super::variables::{self, Findings};

/// The rows by which a table of three or four columns is judged to be a long one.
const LONG_SAMPLE: usize = 3000;

/// The room, in numbers, that doubling the list of held lines takes for each one that it has, beside their fields.
const HELD_NUMBERS: f64 = 24.0;

/// The room, in numbers, for a row's id or keys and its line.
const LABEL_NUMBERS: f64 = 6.0;

struct Body<'a> {
    options: &'a Options,
    separator: Separator,
    header: Header,
    plan: Plan,
    /// Whether the first column holds words, so that a word alone on a line may be a row.
    opens_with_text: bool,
    /// Every column that is read, text too, until its kind is known.
    sheet: Sheet,
    tallies: Vec<Tally>,
    vocabulary: Vocabulary,
    /// One for each column, if any levels were declared.
    answers: Vec<Answers>,
    keys: [Keys; 2],
    /// The lines of a long table whose row or column is missing: the first, and how many.
    unplaced: Option<(usize, usize)>,
    marks: Marks,
}

pub fn read(mut text: Text<'_>, options: &Options) -> Result<Sheet> {
    let sample = Preview::of(&text, options)?;
    let mut header = Header::find(&sample, options)?;
    let (above, rows) = sample.rows.split_at(header.first_row);
    let Some(first) = rows.first() else {
        return refuse("the file has a header and no rows of data");
    };
    let named = header.names.is_some();
    let plan = Plan::new(header.names.take(), header.width, rows, options)?;
    let names: Vec<String> = (0..header.width)
        .filter(|&j| plan.roles[j].is_read())
        .map(|j| plan.names[j].clone())
        .collect();
    let lines = memchr::memchr_iter(b'\n', &text.head).count() as f64 / text.head.len() as f64;
    let expected =
        text.size.filter(|_| text.rest.is_some()).map_or(0.0, |size| size as f64 * lines);
    options.require_memory(expected * names.len() as f64, || {
        format!("a table of about {expected:.0} rows × {} columns", names.len())
    })?;
    // Room that is never used costs nothing, and growing would copy the matrix.
    let mut values = Vec::new();
    values.try_reserve_exact((1.05 * expected) as usize * names.len()).ok();
    let separated = (header.width > 1 && !text.is_sheet)
        .then(|| format!("{}-separated", sample.separator.name()));
    let remarks = take(&mut text.remarks)
        .into_iter()
        .chain(separated)
        .chain(header.remarks.drain(..))
        .collect();
    let ids = plan.roles.contains(&Purpose::Id).then(Ids::default);
    let sheet = Sheet {
        storage: Storage::Dense(values),
        names,
        named,
        ids,
        remarks,
        cautions: [take(&mut text.cautions), take(&mut header.cautions)].concat(),
        ..Sheet::default()
    };
    let is_alone = plan.roles.iter().filter(|role| role.is_read()).count() == 1;
    let tally = |&role| Tally::new(options.encode_classes && (is_alone || role == Purpose::Chosen));
    let (separator, marks, tallies) =
        (sample.separator, Marks::new(options.decimal), plan.roles.iter().map(tally).collect());
    let opens_with_text = first.cell(0) == Field::Word;
    let answers =
        vec![Answers::default(); if options.levels.is_empty() { 0 } else { header.width }];
    let mut body = Body {
        options,
        separator,
        header,
        plan,
        opens_with_text,
        sheet,
        tallies,
        vocabulary: Vocabulary::new(&options.levels),
        answers,
        keys: Default::default(),
        unplaced: None,
        marks,
    };

    let all = text.into_stream(sample.top.0);
    body.read_all(
        Records::new(all, separator, sample.top.1),
        above.last().map_or(0, |row| row.line),
    )?;
    let findings = Findings {
        tallies: &body.tallies,
        answers: &body.answers,
        vocabulary: &body.vocabulary,
        decimal: body.marks.decimal(),
    };
    let sheet = variables::pick(body.sheet, &body.plan, &findings, options)?;
    if options.long.is_some() { long::widen(sheet, body.keys, options) } else { Ok(sheet) }
}

impl Body<'_> {
    /// Reads the records that start after the line `last_above`.
    fn read_all(&mut self, mut records: Records<'_>, last_above: usize) -> Result<()> {
        let (mut held, mut record, mut odd, mut places, mut comments) =
            (Vec::new(), ByteRecord::new(), Vec::new(), Vec::new(), 0);
        // A key or an id is a field of its own. After the last of those, the line may be plain numbers.
        let from = self
            .plan
            .roles
            .iter()
            .rposition(|role| !matches!(role, Purpose::Open | Purpose::Chosen))
            .map_or(0, |j| j + 1);
        let (width, index) = (
            self.plan.roles.len(),
            usize::from(self.sheet.named && self.plan.named.first() == Some(&false)),
        );
        let may_be_long = self.options.long.is_none() && (3..=4).contains(&(width - index));
        let has_own_gaps = self
            .options
            .missing
            .iter()
            .any(|text| matches!(Field::of(text.as_bytes(), &[]), Field::Answer(_)));
        let mut plain = vec![0.0; width - from];
        while let Some((is_comment, has_hash)) =
            records.advance()?.map(|text| (is_comment(text), text[0] == b'#'))
        {
            let (line, is_sampled) = (records.line, may_be_long && self.sheet.rows < LONG_SAMPLE);
            record.clear();
            if is_comment {
                record = fields_of(records.take_line(), self.separator);
            } else {
                records.take_fields(&mut record, from)?;
                // Between commas, a decimal comma can stand only inside quotes.
                let decimal = self
                    .marks
                    .decimal()
                    .filter(|&mark| mark == Decimal::Point || self.separator != Separator::Comma);
                let may_be_plain = line > last_above
                    && held.is_empty()
                    && !is_sampled
                    && !has_own_gaps
                    && self.answers.is_empty()
                    && !record.iter().any(is_total);
                if may_be_plain && records.take_plain(decimal, &mut plain, &mut odd) {
                    self.row(line, &record, (&plain, &odd))?;
                    continue;
                }
                records.take_fields(&mut record, width + (1 << 16))?;
            }
            // Two stray quotation marks make one row of all the lines between them.
            let separators =
                || memchr::memchr_iter(self.separator.byte(), record.as_slice()).count();
            if records.breaks > 0
                && line > last_above
                && separators() + 1 >= self.header.least_fields
                && self.separator != Separator::Spaces
            {
                self.caution_once("a quoted cell", format!("line {line}: a quoted cell runs over lines that look like rows; is a quotation mark misplaced?"));
            }
            let has_values = || record.iter().skip(1).any(|field| Field::of(field, &[]).is_value());
            let is_hashed_id =
                is_comment && self.opens_with_text && record.len() == width && has_values();
            if line <= last_above
                || (is_comment && !is_hashed_id)
                || (has_hash && record.len() < self.header.least_fields)
            {
                comments += usize::from(has_hash && self.sheet.rows > 0);
                continue;
            } else if is_hashed_id {
                self.caution_once("is read as a row", format!("line {line} opens as a comment does, but is read as a row, since it has an id and values"));
            }
            match footer::of(
                &record,
                &self.header,
                (self.sheet.ids.is_some(), self.opens_with_text),
                |field| self.vocabulary.field(field, &self.options.missing),
            ) {
                // Where rows have ids, a row without one is a spreadsheet's blank line.
                Some(Footer::Bare) if self.sheet.ids.is_some() || self.options.long.is_some() => {}
                Some(footer) if held.len() < LONG_SAMPLE || footer == Footer::Bare => {
                    if held.len() == held.capacity() {
                        let numbers = held.len() as f64 * (HELD_NUMBERS + 3.0 * width as f64);
                        self.options.require_memory(numbers, || {
                            format!("holding over {} lines without values", held.len())
                        })?;
                    }
                    held.push((Some(footer), line, record.clone()))
                }
                _ => {
                    held.drain(..)
                        .try_for_each(|(_, line, record)| self.row(line, &record, (&[], &[])))?;
                    self.row(line, &record, (&[], &[]))?;
                    places.extend(is_sampled.then(|| {
                        [index, index + 1].map(|j| record.get(j).unwrap_or_default().to_vec())
                    }));
                }
            }
        }
        if long::are_places(&places) {
            let names = self.plan.names[index..index + 3].join(",");
            self.sheet.cautions.push(format!("each line looks like one cell, with its row and its column; if so, give `--long {names}`"));
        }
        self.finish(held, comments)
    }

    /// Takes in or passes over the `held` records at the end, and says what was skipped.
    fn finish(
        &mut self,
        mut held: Vec<(Option<Footer>, usize, ByteRecord)>,
        comments: usize,
    ) -> Result<()> {
        self.settle()?;
        footer::settle(&mut held);
        let mut bare = 0;
        for (footer, line, record) in held {
            match footer {
                Some(Footer::Bare) => bare += 1,
                Some(Footer::Note) => {
                    self.sheet.remarks.push(format!("line {line} skipped as a note"))
                }
                Some(Footer::Total)
                    if footer::sums_up(&record, &self.sheet, &self.plan, &self.marks) =>
                {
                    self.sheet.remarks.push(format!("line {line} skipped as totals"))
                }
                _ => self.row(line, &record, (&[], &[]))?,
            }
        }
        self.settle()?;
        if let Some((first, count)) = self.unplaced {
            self.sheet.cautions.push(format!(
                "{} left out, from line {first}, since the row or the column is given as missing",
                counted(count, "line")
            ));
        }
        let skipped = [(bare, "empty last row"), (comments, "comment line")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let skipped = skipped.map(|(count, what)| format!("{} skipped", counted(count, what)));
        self.sheet.remarks.extend(self.marks.remarks().chain(skipped));
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let width = self.sheet.columns();
        self.marks.settle(self.separator, self.sheet.storage.dense_mut(), width)
    }

    fn caution_once(&mut self, words: &str, caution: String) {
        if !self.sheet.cautions.iter().any(|said| said.contains(words)) {
            self.sheet.cautions.push(caution);
        }
    }

    /// Takes in the fields of `record`, and then the `plain` cells, of which some are `odd`.
    fn row(
        &mut self,
        line: usize,
        record: &ByteRecord,
        (plain, odd): (&[f64], &[(usize, u8)]),
    ) -> Result<()> {
        self.make_room()?;
        let (width, from) = (self.plan.roles.len(), self.plan.roles.len() - plain.len());
        if (record.len() + plain.len() < self.header.least_fields && !self.options.is_triangle)
            || record.iter().skip(width).any(|field| !field.is_empty())
        {
            return Err(self.misshapen(line, record.len()));
        }
        if !record.as_slice().is_ascii() {
            self.require_calculated(record)?;
        }
        let mut fields = record.iter().zip(&self.plan.roles);
        if self.options.long.is_some()
            && fields
                .any(|(field, role)| matches!(role, Purpose::Key(_)) && long::is_missing_key(field))
        {
            self.unplaced.get_or_insert((line, 0)).1 += 1;
            return Ok(());
        }
        (0..from).for_each(|j| self.absorb(j, line, record.get(j).unwrap_or_default()));
        self.sheet.storage.dense_mut().extend_from_slice(plain);
        for &(at, byte) in odd {
            let tally = &mut self.tallies[from + at];
            if byte > b'Z' {
                tally.answer(byte == b'y', line, &[byte])
            } else {
                tally.missing()
            };
        }
        let row = self.sheet.rows;
        if self.sheet.lines.last().is_none_or(|&(first, its)| its + row - first != line) {
            self.sheet.lines.push((row, line));
        }
        self.sheet.rows += 1;
        if self.marks.is_overdue() { self.settle() } else { Ok(()) }
    }

    fn require_calculated(&self, record: &ByteRecord) -> Result<()> {
        for (field, role) in record.iter().zip(&self.plan.roles) {
            if let Some(place) = field.strip_prefix(UNCALCULATED.as_bytes())
                && (role.is_read() || *role == Purpose::Id)
            {
                return refuse(cell::uncalculated(&cell::decoded(place)));
            }
        }
        Ok(())
    }

    fn absorb(&mut self, j: usize, line: usize, field: &[u8]) {
        if let (Some(answers), Purpose::Open | Purpose::Chosen) =
            (self.answers.get_mut(j), self.plan.roles[j])
        {
            answers.push(line, field, &self.vocabulary, &self.options.missing);
        }
        let (tally, values) = (&mut self.tallies[j], self.sheet.storage.dense_mut());
        let value = match (self.plan.roles[j], &mut self.sheet.ids) {
            (Purpose::Id, Some(ids)) => return ids.push(&cell::label(field)),
            (Purpose::Key(side), _) => self.keys[side].number(field),
            (role, _) if !role.is_read() => return,
            _ => match whole_field(field, self.marks.decimal())
                .unwrap_or_else(|| Field::of(field, &self.options.missing))
            {
                Field::Missing => tally.missing(),
                Field::Answer(yes) => tally.answer(yes, line, field),
                Field::Word => tally.word(line, field),
                Field::Number(value, spelling) => self
                    .marks
                    .read((value, spelling), (line, field), values)
                    .unwrap_or_else(|| tally.misfit(line, field)),
            },
        };
        values.push(value);
    }

    /// Grows the matrix by half when it is full, unless memory has run out.
    fn make_room(&mut self) -> Result<()> {
        let (width, rows, values) =
            (self.sheet.columns(), self.sheet.rows, self.sheet.storage.dense_mut());
        if values.capacity() - values.len() >= width {
            return Ok(());
        }
        let what = || format!("a table of more than {rows} rows × {width} columns");
        let allowed = self
            .options
            .memory
            .map_or(usize::MAX, |bytes| (bytes as usize / 8).saturating_sub(values.len()));
        let growth = (values.len() / 2).min(allowed).max(width);
        let has_labels = self.sheet.ids.is_some() || self.options.long.is_some();
        let labels = if has_labels { LABEL_NUMBERS * (growth / width) as f64 } else { 0.0 };
        self.options.require_memory((values.len() + growth) as f64 + labels, what)?;
        values
            .try_reserve_exact(growth)
            .or_else(|_| refuse(format!("{} does not fit in memory", what())))
    }

    fn misshapen(&self, line: usize, found: usize) -> Refusal {
        let width = self.plan.roles.len();
        let others = if self.sheet.named { "the header has" } else { "the other rows have" };
        let hint = match (found > width, self.separator) {
            (true, Separator::Comma) => "; a cell that holds a comma, decimal or not, needs quotes",
            (true, Separator::Spaces) => "; a cell that holds a space needs quotes",
            (false, Separator::Spaces) => "; write NA for a missing cell",
            (false, _) => "; a missing cell needs its separator too",
            (true, _) => "",
        };
        Refusal(format!("line {line} has {} where {others} {width}{hint}", counted(found, "field")))
    }
}
