//! Finds the column names and the first row of data among the first lines.

use std::collections::HashSet;

use latentkit_estimators::words::counted;

use super::cell::{self, Field};
use super::columns::names_an_id;
use super::first_row::{self, FirstRow};
use super::options::Options;
use super::preview::{Preview, Record, is_distinct};
use super::records::{Separator, fields_of};
use super::refusal::{Result, refuse};

/// Titles and notes above a header may take this many lines.
const MOST_TITLES: usize = 60;

/// Lines of units or descriptions below a header.
const MOST_SUBTITLES: usize = 2;

pub struct Header {
    /// One for each column, some perhaps empty; `None` where the file has no header.
    pub names: Option<Vec<String>>,
    pub width: usize,
    /// The fewest fields that a row may have.
    pub least_fields: usize,
    /// The first row of data in the sample.
    pub first_row: usize,
    /// Which columns hold mostly values.
    pub numeric: Vec<bool>,
    pub remarks: Vec<String>,
    pub cautions: Vec<String>,
}

/// What a row holds in the columns that are otherwise numeric.
#[derive(Clone, Copy)]
struct Content {
    words: usize,
    distinct_words: usize,
    values: usize,
}

struct HeaderSearch<'a> {
    sample: &'a Preview,
    numeric: Vec<bool>,
    numeric_count: usize,
    /// The columns of yes and no. In any other, a `y` is a name.
    answers: Vec<bool>,
}

impl Header {
    pub fn find(sample: &Preview, options: &Options) -> Result<Self> {
        let search = HeaderSearch::new(sample);
        let rows = &sample.rows;
        let top = match options.skip {
            Some(_) => 0,
            None => rows.iter().position(|row| !search.is_title(row)).unwrap_or(0),
        };
        let mut cautions = Vec::new();
        let at = match (options.header, options.skip) {
            (Some(false), _) => None,
            (Some(true), Some(_)) => Some(0),
            (Some(true), None) => search.row_of_words().or(Some(top)),
            (None, _) => match search.row_of_words() {
                Some(at) => Some(at),
                None if search.follows_names(top) => Some(top - 1),
                None => match search.judge(top) {
                    FirstRow::Names => Some(top),
                    FirstRow::Data => None,
                    FirstRow::LikelyData => {
                        cautions.push(format!("line {} counts the columns, and is read as data; if it is a header, give `--header yes`", rows[top].line));
                        None
                    }
                    FirstRow::Ambiguous => {
                        return refuse(format!(
                            "line {} is ambiguous: it may be a header or a row of data; give `--header yes` or `--header no`",
                            rows[top].line
                        ));
                    }
                },
            },
        };

        let mut remarks = Vec::new();
        if let Some(last) = rows[..at.unwrap_or(top)].last() {
            remarks.push(format!("titles skipped up to line {}", last.line));
        }
        let mut first_row = at.map_or(top, |at| at + 1);
        while at.is_some_and(|at| first_row <= at + MOST_SUBTITLES)
            && let [row, _, ..] = &rows[first_row..]
            && search.is_subtitle(row)
        {
            remarks.push(format!("line {} skipped as units or descriptions", row.line));
            first_row += 1;
        }
        let body = &rows[first_row..];
        let usual = body.iter().filter(|row| row.fields.len() == sample.width);
        let used = usual.map(Record::filled_width).max().unwrap_or(0);

        let names = match at {
            Some(at) => Some(names(&rows[at], body, sample.width, used)?),
            None if options.header.is_none() => search.names_in_comment(&rows[top]),
            None => None,
        };
        match at {
            Some(at) if search.content(&rows[at]).values > search.content(&rows[at]).words => {
                remarks.push(format!("the numbers on line {} taken as names", rows[at].line));
            }
            _ if names.is_none() => remarks.push("no header".to_owned()),
            _ => {}
        }
        let (width, least_fields) =
            names.as_ref().map_or((sample.width, used), |names| (names.len(), names.len()));
        Ok(Self {
            names,
            width,
            least_fields,
            first_row,
            numeric: search.numeric,
            remarks,
            cautions,
        })
    }
}

/// The names in `header`, for rows of `width` fields of which the first `used` are ever filled.
fn names(header: &Record, body: &[Record], width: usize, used: usize) -> Result<Vec<String>> {
    let mut names: Vec<String> = header.fields.iter().map(cell::name).collect();
    let named = header.filled_width();
    if names.len() >= width || used != named + 1 {
        names.truncate(named.max(used));
        return Ok(names);
    }
    // R leaves out the name of its column of row names.
    if !is_distinct(body, 0) || body.iter().any(|row| row.cell(0).is_fractional()) {
        return refuse(format!(
            "line {} has {} for rows of {used} fields, and the first field does not look like a row name; complete the header, or pass over it with `--skip {}`",
            header.line,
            counted(named, "name"),
            header.line
        ));
    }
    names.truncate(named);
    names.insert(0, String::new());
    Ok(names)
}

impl<'a> HeaderSearch<'a> {
    fn new(sample: &'a Preview) -> Self {
        let numeric = sample.numeric_columns();
        let holds_answers = |j: usize| {
            let cells = || sample.rows.iter().map(|row| row.cell(j));
            cells().filter(|cell| matches!(cell, Field::Answer(_))).count()
                > cells().filter_map(Field::number).count()
        };
        Self {
            sample,
            numeric_count: numeric.iter().filter(|&&numeric| numeric).count(),
            numeric,
            answers: (0..sample.width).map(holds_answers).collect(),
        }
    }

    fn content(&self, row: &Record) -> Content {
        let shift = usize::from(row.fields.len() + 1 == self.sample.width && row.fields.len() > 1);
        let (mut words, mut values) = (Vec::new(), 0);
        for j in (shift..self.sample.width).filter(|&j| self.numeric[j]) {
            match row.cell(j - shift) {
                Field::Missing => {}
                Field::Number(..) => values += 1,
                Field::Answer(_) if self.answers[j] => values += 1,
                Field::Answer(_) | Field::Word => words.push(row.field(j - shift)),
            }
        }
        let distinct_words = words.iter().collect::<HashSet<_>>().len();
        Content { words: words.len(), distinct_words, values }
    }

    /// Whether `row` is prose: it opens with a word, and has neither the shape nor the values of a row.
    fn is_title(&self, row: &Record) -> bool {
        let (width, values) = (self.sample.width, self.content(row).values);
        if row.filled_width() == 0 {
            return row.line > 1;
        }
        let is_lone = row.filled_width() == 1 && width > 1 && self.numeric[0];
        let is_misshapen = row.fields.len() != width && 2 * values <= self.numeric_count;
        row.cell(0) == Field::Word && (is_lone || is_misshapen)
    }

    /// Whether several words stand right above the row `at`: a header, even if of the wrong length.
    fn follows_names(&self, at: usize) -> bool {
        let rows = &self.sample.rows;
        let are_names = |row: &Record| {
            row.filled_width() > 1 && row.cells.iter().all(|cell| cell.number().is_none())
        };
        self.sample.separator != Separator::Spaces
            && at > 0
            && !rows[at].follows_blank
            && are_names(&rows[at - 1])
    }

    fn is_subtitle(&self, row: &Record) -> bool {
        let Content { words, values, .. } = self.content(row);
        let in_brackets = row.fields.iter().any(|field| matches!(field.first(), Some(b'(' | b'[')));
        values == 0 && 2 * words >= self.numeric_count && words + usize::from(in_brackets) > 1
    }

    /// The row above the data that names most of the numeric columns.
    fn row_of_words(&self) -> Option<usize> {
        let (rows, width) = (&self.sample.rows, self.sample.width);
        if self.numeric_count == 0 {
            let at = rows.iter().position(|row| row.fields.len() == width)?;
            let recurs =
                |j: usize| rows[at + 1..].iter().any(|row| row.field(j) == rows[at].field(j));
            return (!(0..width).all(recurs)).then_some(at);
        }
        let by_spaces = self.sample.separator == Separator::Spaces;
        let mut best: Option<(usize, (bool, usize, usize))> = None;
        for (at, row) in rows.iter().enumerate().take(MOST_TITLES) {
            let Content { words, distinct_words, values } = self.content(row);
            if words == 0 && 2 * values > self.numeric_count && row.fields.len() >= width {
                break;
            }
            let fits = (width - 1..=width).contains(&row.fields.len()) && row.fields.len() > 1;
            let is_prose = !fits && width > 1 && (by_spaces || row.fields.len() == 1);
            if words <= values || 2 * words <= self.numeric_count || is_prose {
                continue;
            }
            // A row of group headings above the names leaves some columns blank.
            let filled = row.fields.iter().skip(1).filter(|field| !field.is_empty()).count();
            let merit = (fits, distinct_words, if by_spaces { 0 } else { filled });
            let wins_ties = row.follows_blank || by_spaces || self.is_title(&rows[at.max(1) - 1]);
            if best.is_none_or(|(_, most)| merit > most || (merit == most && wins_ties)) {
                best = Some((at, merit));
            }
        }
        best.map(|(at, _)| at)
    }

    /// What to make of the row `at`, which is not mostly words.
    fn judge(&self, at: usize) -> FirstRow {
        let (row, body) = (&self.sample.rows[at], &self.sample.rows[at + 1..]);
        let Content { words, values, .. } = self.content(row);
        let names_id =
            |j: usize| row.cell(j) == Field::Word && names_an_id(&cell::name(row.field(j)));
        // pandas writes a column of class names so: under its name, beside an index that has none.
        let names_words = || {
            let is_name = |j: usize| {
                row.cell(j) == Field::Word
                    && body.iter().all(|below| below.field(j) != row.field(j))
            };
            row.field(0).is_empty() && is_distinct(body, 0) && (1..row.fields.len()).all(is_name)
        };
        if body.is_empty() || self.numeric_count == 0 {
            FirstRow::Data
        } else if (0..row.fields.len()).any(names_id) || (words > 0 && values == 0) || names_words()
        {
            FirstRow::Names
        } else {
            first_row::judge(row, body, words > 0)
        }
    }

    /// The header as `numpy.savetxt` writes it, behind a `#`.
    fn names_in_comment(&self, first: &Record) -> Option<Vec<String>> {
        let comment = first.comment.as_ref()?.strip_prefix(b"#")?;
        let fields = fields_of(comment, self.sample.separator);
        let is_name =
            |field: &[u8]| Field::of(field, &[]).number().is_none() && !field.ends_with(b":");
        (fields.len() == self.sample.width && fields.iter().all(is_name))
            .then(|| fields.iter().map(cell::name).collect())
    }
}
