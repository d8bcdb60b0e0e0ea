//! Streams the rows of a text table into a matrix.

use latentkit_estimators::words::counted;

use super::cell::{self, Decimal, Field};
use super::columns::{Plan, Purpose};
use super::decimal::Marks;
use super::digits::take_whole_numbers;
use super::header::Header;
use super::options::Options;
use super::preview::Preview;
use super::records::{Fields, Records, Separator, is_blank, is_comment};
use super::refusal::{Refusal, Result, refuse};
use super::sheet::{Ids, Sheet};
use super::source::Text;
use super::tally::Tally;
use super::{memory, variables};

const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "all",
    "summe",
    "gesamt",
    "totaal",
    "totale",
    "somme",
];

/// A record that is no row if nothing but its like follows it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Footer {
    /// Nothing but separators.
    Bare,
    /// A line of prose.
    Note,
    /// A row labelled as a sum or a mean.
    Total,
}

struct Body<'a> {
    options: &'a Options,
    separator: Separator,
    least_fields: usize,
    plan: Plan,
    /// Every column from this one on is read.
    read_from: usize,
    /// Whether the first column holds words, so that a word alone on a line may be a row.
    opens_with_text: bool,
    /// Every column that is read, text too, until its kind is known.
    sheet: Sheet,
    tallies: Vec<Tally>,
    marks: Marks,
    memory: u64,
    comments: usize,
    /// Whether a quoted cell has been seen to hold what look like rows.
    has_swallowed: bool,
}

pub fn read(text: Text<'_>, options: &Options) -> Result<Sheet> {
    let sample = Preview::of(&text, options)?;
    let header = Header::find(&sample, options)?;
    let rows = &sample.rows[header.first_row..];
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else {
        return refuse("the file has a header and no rows of data");
    };
    let named = header.names.is_some();
    let plan = Plan::new(header.names, header.width, rows, options)?;
    let read = |&j: &usize| plan.roles[j].is_read();
    let names: Vec<String> =
        (0..header.width).filter(read).map(|j| plan.names[j].clone()).collect();

    let memory = options.memory.unwrap_or_else(memory::available);
    if let (Some(size), true) = (text.size, last.start > first.start) {
        let expected = size as f64 * (rows.len() - 1) as f64 / (last.start - first.start) as f64;
        memory::require(expected * names.len() as f64, memory, || {
            format!("a table of about {expected:.0} rows × {} columns", names.len())
        })?;
    }
    let mut remarks = header.remarks;
    if header.width > 1 {
        remarks.insert(0, format!("{}-separated", sample.separator.name()));
    }
    let ids = plan.roles.contains(&Purpose::Id).then(Ids::default);
    let mut body = Body {
        options,
        separator: sample.separator,
        least_fields: header.least_fields,
        opens_with_text: first.cell(0) == Field::Word,
        tallies: vec![Tally::default(); header.width],
        read_from: plan.roles.iter().rposition(|role| !role.is_read()).map_or(0, |j| j + 1),
        plan,
        sheet: Sheet { names, named, ids, remarks, cautions: header.cautions, ..Sheet::default() },
        marks: Marks::new(options.decimal),
        memory,
        comments: 0,
        has_swallowed: false,
    };
    let start = (first.start, first.line);
    body.read_all(Records::new(text.head, text.rest, body.separator, start))?;
    variables::pick(body.sheet, &body.plan, &body.tallies, body.marks.decimal(), options)
}

impl Body<'_> {
    fn read_all(&mut self, mut records: Records<'_>) -> Result<()> {
        let mut held: Vec<(Footer, usize, Vec<u8>)> = Vec::new();
        while let Some((line, record)) = records.advance()? {
            if is_blank(record, self.separator) {
                continue;
            }
            let is_short = || Fields::new(record, self.separator).count() < self.least_fields;
            if is_comment(record) || (record[0] == b'#' && is_short()) {
                self.comments += usize::from(record[0] == b'#');
                continue;
            }
            match self.footer(record) {
                // Where rows have ids, a row without one is a spreadsheet's blank line.
                Some(Footer::Bare) if self.sheet.ids.is_some() => {}
                Some(footer) => held.push((footer, line, record.to_vec())),
                None => {
                    held.drain(..).try_for_each(|(_, line, record)| self.row(line, &record))?;
                    self.row(line, record)?;
                }
            }
        }
        self.settle()?;
        let mut bare = 0;
        for (footer, line, record) in held {
            match footer {
                Footer::Bare => bare += 1,
                Footer::Note => self.sheet.remarks.push(format!("line {line} skipped as a note")),
                Footer::Total if self.sums_up(&record) => {
                    self.sheet.remarks.push(format!("line {line} skipped as totals"));
                }
                Footer::Total => self.row(line, &record)?,
            }
        }
        self.settle()?;
        let skipped = [(bare, "empty last row"), (self.comments, "comment line")];
        let skipped = skipped.into_iter().filter(|(count, _)| *count > 0);
        let skipped = skipped.map(|(count, what)| format!("{} skipped", counted(count, what)));
        self.sheet.remarks.extend(self.marks.remarks().chain(skipped));
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let width = self.sheet.columns();
        self.marks.settle(self.separator, &mut self.sheet.values, width)
    }

    fn footer(&self, record: &[u8]) -> Option<Footer> {
        if matches!(record[0], b'0'..=b'9' | b'-') {
            return None;
        }
        let mut fields = Fields::new(record, self.separator).enumerate();
        let Some((at, first)) = fields.find(|(_, field)| !field.is_empty()) else {
            return Some(Footer::Bare);
        };
        let label = first.strip_suffix(b":").unwrap_or(&first);
        if TOTALS.iter().any(|total| total.as_bytes().eq_ignore_ascii_case(label)) {
            return Some(Footer::Total);
        }
        let mut others = fields.map(|(_, field)| field).peekable();
        let may_be_row = self.opens_with_text && others.peek().is_some();
        let is_word = |field: &[u8]| Field::of(field, &self.options.missing) == Field::Word;
        let is_note = at == 0
            && self.least_fields > 1
            && !may_be_row
            && is_word(&first)
            && others.all(|field| field.is_empty());
        is_note.then_some(Footer::Note)
    }

    /// Whether most numbers in `record` are their column's sum or mean, to a printed precision.
    fn sums_up(&self, record: &[u8]) -> bool {
        let fields = Fields::new(record, self.separator).zip(&self.plan.roles);
        let (mut numbers, mut agreeing) = (0, 0);
        for (j, (field, _)) in fields.filter(|(_, role)| role.is_read()).enumerate() {
            let Field::Number(value, spelling) = Field::of(&field, &[]) else { continue };
            let value = self.marks.value(value, spelling);
            let observed = self.sheet.column(j).filter(|y| !y.is_nan());
            let (count, sum) = observed.fold((0.0, 0.0), |(count, sum), y| (count + 1.0, sum + y));
            let agrees = |total: f64| (value - total).abs() <= 0.02 * total.abs();
            numbers += 1;
            agreeing += usize::from(agrees(sum) || agrees(sum / count));
        }
        self.sheet.rows > 1 && 3 * agreeing > 2 * numbers
    }

    fn row(&mut self, line: usize, record: &[u8]) -> Result<()> {
        self.make_room()?;
        self.cells(line, record)?;
        let row = self.sheet.rows;
        if self.sheet.lines.last().is_none_or(|&(first, its)| its + row - first != line) {
            self.sheet.lines.push((row, line));
        }
        self.sheet.rows += 1;
        if self.marks.is_overdue() { self.settle() } else { Ok(()) }
    }

    /// Two stray quotation marks make one row of all the lines between them.
    fn caution_of_swallowed_rows(&mut self, line: usize, record: &[u8]) {
        if self.has_swallowed || memchr::memchr2(b'\n', b'\r', record).is_none() {
            return;
        }
        let separators = memchr::memchr_iter(self.separator.byte(), record).count();
        if separators + 2 >= 2 * self.least_fields && self.separator != Separator::Spaces {
            self.has_swallowed = true;
            self.sheet.cautions.push(format!(
"line {line}: a quoted cell runs over lines that look like rows; is a quotation mark misplaced?"
));
        }
    }

    fn cells(&mut self, line: usize, record: &[u8]) -> Result<()> {
        self.caution_of_swallowed_rows(line, record);
        let mut fields = Fields::new(record, self.separator);
        // Between commas, a decimal comma can stand only inside quotes.
        let decimal = self
            .marks
            .decimal()
            .filter(|&mark| mark == Decimal::Point || self.separator != Separator::Comma);
        let (width, separator) = (self.plan.roles.len(), self.separator.byte());
        for j in 0..width {
            let (role, values) = (self.plan.roles[j], &mut self.sheet.values);
            if j == self.read_from
                && take_whole_numbers(fields.rest(), separator, width - j, values)
            {
                return Ok(());
            }
            if role.is_read()
                && let Some(value) = fields.plain_number(decimal)
            {
                values.push(value);
                continue;
            }
            let field = match fields.next() {
                None if j < self.least_fields => return Err(self.misshapen(line, record)),
                field => field.unwrap_or_default(),
            };
            self.absorb(j, line, &field);
        }
        if fields.any(|field| !field.is_empty()) {
            return Err(self.misshapen(line, record));
        }
        Ok(())
    }

    /// Takes in a field that is not a plain number.
    fn absorb(&mut self, j: usize, line: usize, field: &[u8]) {
        let (role, tally) = (self.plan.roles[j], &mut self.tallies[j]);
        if let (Purpose::Id, Some(ids)) = (role, &mut self.sheet.ids) {
            ids.push(&cell::decoded(field));
        }
        if !role.is_read() {
            return;
        }
        let value = match Field::of(field, &self.options.missing) {
            Field::Missing => tally.missing(),
            Field::Answer(yes) => tally.answer(yes, line, field),
            Field::Word => tally.word(line, field),
            Field::Number(value, spelling) => self
                .marks
                .read((value, spelling), (line, field), &mut self.sheet.values)
                .unwrap_or_else(|| tally.misfit(line, field)),
        };
        self.sheet.values.push(value);
    }

    /// Grows the matrix by half when it is full, unless memory has run out.
    fn make_room(&mut self) -> Result<()> {
        let (width, rows) = (self.sheet.columns(), self.sheet.rows);
        let values = &mut self.sheet.values;
        if values.capacity() - values.len() >= width {
            return Ok(());
        }
        let what = || format!("a table of more than {rows} rows × {width} columns");
        memory::require((values.len() + width) as f64, self.memory, what)?;
        let free = (self.memory / size_of::<f64>() as u64) as usize - values.len();
        let growth = (values.len() / 2).min(free).max(width);
        values
            .try_reserve_exact(growth)
            .or_else(|_| refuse(format!("{} does not fit in memory", what())))
    }

    fn misshapen(&self, line: usize, record: &[u8]) -> Refusal {
        let (found, width) = (Fields::new(record, self.separator).count(), self.plan.roles.len());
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
