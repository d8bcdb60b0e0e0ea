//! Finds the column names and the first row of data among the first lines of a text.
//!
//! A value is a number or a Boolean, and a word is any other text. A column is numeric if it holds
//! mostly values. The preview is the first rows of the file, split into fields. All the rules here
//! are our own heuristics.

use std::collections::HashSet;

use latentkit_estimators::words::counted;
use latentkit_estimators::{Remedy, Warning};

use super::error::ReadErrorKind::{Ambiguous, Malformed};
use super::error::{ReadError, Result, guess_warning};
use super::field::{Field, to_name};
use super::id_names::may_name_an_id;
use super::numeric_header::{self, FirstRow};
use super::options::Options;
use super::preview::{Preview, PreviewRow, is_unique};
use super::records::{Separator, split_line};

/// The header is sought among this many rows, which allows for titles and notes above it.
const MAX_TITLE_ROWS: usize = 60;

/// At most this many rows of units or descriptions are skipped below a header.
const MAX_UNIT_ROWS: usize = 2;

/// The layout of the top of a table.
pub struct Header {
    /// The name of each column, which may be empty. It is `None` if the file has no header.
    pub names: Option<Vec<String>>,
    /// The number of columns.
    pub width: usize,
    /// The fewest fields that a row may have.
    pub min_fields: usize,
    /// The position in the preview of the first row of data.
    pub first_data_row: usize,
    /// Whether each column holds mostly values.
    pub is_numeric: Vec<bool>,
    pub remarks: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Header {
    /// Skips titles, finds the header if there is one, and skips rows of units below it.
    /// `options.header` overrides the guess of whether there is a header, and `options.skip` turns
    /// off the search for titles. If no header row is found by guessing, the names may come from a
    /// comment. The file's last row is never taken for units.
    pub fn find(preview: &Preview, options: &Options) -> Result<Self> {
        let search = HeaderSearch::new(preview);
        let rows = &preview.rows;
        let after_titles = match options.skip {
            Some(_) => 0,
            None => rows.iter().position(|row| !search.is_title(row)).unwrap_or(0),
        };
        let mut warnings = Vec::new();
        let header_row = match (options.header, options.skip) {
            (Some(false), _) => None,
            (Some(true), Some(_)) => Some(0),
            (Some(true), None) => search.best_row_of_names().or(Some(after_titles)),
            (None, _) => search.guess_header_row(after_titles, &mut warnings)?,
        };

        let mut remarks = Vec::new();
        if let Some(last_title) = rows[..header_row.unwrap_or(after_titles)].last() {
            remarks.push(format!("titles skipped up to line {}", last_title.line));
        }
        let mut first_data_row = after_titles;
        let mut names = None;
        if let Some(index) = header_row {
            first_data_row = index + 1;
            // The last row of the file is never taken for units.
            while first_data_row <= index + MAX_UNIT_ROWS
                && let [row, _, ..] = &rows[first_data_row..]
                && search.is_unit_row(row)
            {
                remarks.push(format!("line {} skipped as units or descriptions", row.line));
                first_data_row += 1;
            }
            names = Some(column_names(&rows[index], &rows[first_data_row..], preview.width)?);
            let counts = search.count_cells(&rows[index]);
            if counts.values > counts.words {
                remarks
                    .push(format!("the numbers on line {} read as column names", rows[index].line));
            }
        } else if options.header.is_none() {
            names = search.names_in_comment(&rows[after_titles]);
        }
        if names.is_none() {
            remarks.push("no header".to_owned());
        }
        let name_count = names.as_ref().map(Vec::len);
        Ok(Self {
            names,
            width: name_count.unwrap_or(preview.width),
            min_fields: name_count
                .unwrap_or_else(|| filled_width(&rows[first_data_row..], preview.width)),
            first_data_row,
            is_numeric: search.is_numeric,
            remarks,
            warnings,
        })
    }
}

/// Returns the number of columns up to the last that is ever filled, among the `rows` that have `width` fields.
fn filled_width(rows: &[PreviewRow], width: usize) -> usize {
    rows.iter()
        .filter(|row| row.fields.len() == width)
        .map(PreviewRow::filled_width)
        .max()
        .unwrap_or(0)
}

/// Returns the names in `header` for the `body` below it, whose rows have `width` fields.
///
/// Trailing columns without a name or data are dropped. R omits the name of its column of row
/// names, so an empty one is inserted.
///
/// It fails if one name is lacking and the first column does not look like row names, which are
/// unique and not fractional.
fn column_names(header: &PreviewRow, body: &[PreviewRow], width: usize) -> Result<Vec<String>> {
    let mut names: Vec<String> = header.fields.iter().map(to_name).collect();
    let named = header.filled_width();
    let filled = filled_width(body, width);
    let lacks_one_name = names.len() < width && filled == named + 1;
    if !lacks_one_name {
        names.truncate(named.max(filled));
        return Ok(names);
    }
    if !is_unique(body, 0) || body.iter().any(|row| row.cell(0).is_fractional()) {
        let detail = format!(
            "the header is incomplete: it has {} for rows of {filled} fields, and the first field does not look like a row name",
            counted(named, "name")
        );
        let remedy = Remedy::option_value("skip", header.line);
        return Err(ReadError::new(Malformed, detail).at_line(header.line).with_remedies([remedy]));
    }
    names.truncate(named);
    names.insert(0, String::new());
    Ok(names)
}

/// The numbers of words and values that one row has in the numeric columns.
struct CellCounts {
    words: usize,
    distinct_words: usize,
    values: usize,
}

/// Recognises a header by its words above columns that otherwise hold values.
struct HeaderSearch<'a> {
    preview: &'a Preview,
    is_numeric: Vec<bool>,
    numeric_count: usize,
    /// Whether each column holds Booleans. In any other column, a `y` is a name.
    is_boolean: Vec<bool>,
}

impl<'a> HeaderSearch<'a> {
    /// Finds which columns of the `preview` are numeric, and which have more Booleans than numbers.
    fn new(preview: &'a Preview) -> Self {
        let is_numeric = preview.numeric_columns();
        let is_boolean = |j: usize| {
            let cells = || preview.rows.iter().map(|row| row.cell(j));
            cells().filter(|cell| matches!(cell, Field::Boolean(_))).count()
                > cells().filter_map(Field::number).count()
        };
        Self {
            preview,
            numeric_count: is_numeric.iter().filter(|&&is_numeric| is_numeric).count(),
            is_numeric,
            is_boolean: (0..preview.width).map(is_boolean).collect(),
        }
    }

    /// Returns the position of the header, or `None` if the row at `after_titles` is already data.
    ///
    /// It tries the best row of words, then a row of words just above `after_titles`, and then that
    /// row itself. A doubtful guess adds to `warnings`, and an ambiguous row is an error.
    fn guess_header_row(
        &self,
        after_titles: usize,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<usize>> {
        if let Some(index) = self.best_row_of_names() {
            return Ok(Some(index));
        } else if self.follows_row_of_words(after_titles) {
            return Ok(Some(after_titles - 1));
        }
        let line = self.preview.rows[after_titles].line;
        match self.classify_first_row(after_titles) {
            FirstRow::Names => Ok(Some(after_titles)),
            FirstRow::Data => Ok(None),
            FirstRow::LikelyData => {
                let detail = format!(
                    "line {line} counts the columns, and is read as data although it may be a header"
                );
                warnings.push(guess_warning(detail, Remedy::option_value("header", "yes")));
                Ok(None)
            }
            FirstRow::Ambiguous => Err(ReadError::new(
                Ambiguous,
                "it is ambiguous: it may be a header or a row of data",
            )
            .at_line(line)
            .with_remedies(["yes", "no"].map(|answer| Remedy::option_value("header", answer)))),
        }
    }

    /// Counts the words and values of `row` in the numeric columns. A row that is one field short
    /// is aligned right, as R's headers are.
    fn count_cells(&self, row: &PreviewRow) -> CellCounts {
        let shift = usize::from(row.fields.len() + 1 == self.preview.width && row.fields.len() > 1);
        let mut words = Vec::new();
        let mut values = 0;
        for j in (shift..self.preview.width).filter(|&j| self.is_numeric[j]) {
            match row.cell(j - shift) {
                Field::Missing => {}
                Field::Number(..) => values += 1,
                Field::Boolean(_) if self.is_boolean[j] => values += 1,
                Field::Boolean(_) | Field::Word => words.push(row.field(j - shift)),
            }
        }
        CellCounts {
            words: words.len(),
            distinct_words: words.iter().collect::<HashSet<_>>().len(),
            values,
        }
    }

    /// Returns whether `row` is a title above the table. A blank row after line 1 is one.
    ///
    /// Otherwise it must start with a word. That word must stand alone above a numeric first
    /// column, or the row must have an unusual number of fields and values in at most half of the
    /// numeric columns.
    fn is_title(&self, row: &PreviewRow) -> bool {
        if row.filled_width() == 0 {
            return row.line > 1;
        }
        let width = self.preview.width;
        let is_single_field = row.filled_width() == 1 && width > 1 && self.is_numeric[0];
        let has_other_shape =
            row.fields.len() != width && 2 * self.count_cells(row).values <= self.numeric_count;
        row.cell(0) == Field::Word && (is_single_field || has_other_shape)
    }

    /// Returns whether the line directly above row `index` has several fields and no number, so
    /// that it is a header even if its length is wrong. It is false for a space-separated file.
    fn follows_row_of_words(&self, index: usize) -> bool {
        let rows = &self.preview.rows;
        self.preview.separator != Separator::Spaces
            && index > 0
            && !rows[index].follows_blank
            && rows[index - 1].filled_width() > 1
            && rows[index - 1].cells.iter().all(|cell| cell.number().is_none())
    }

    /// Returns whether `row` holds units or descriptions. The numeric columns must have no values
    /// in it, and at least half of them must have words. It also needs two such words, or one if
    /// some field starts with `(` or `[`.
    fn is_unit_row(&self, row: &PreviewRow) -> bool {
        let CellCounts { words, values, .. } = self.count_cells(row);
        let has_brackets =
            row.fields.iter().any(|field| matches!(field.first(), Some(b'(' | b'[')));
        values == 0 && 2 * words >= self.numeric_count && words + usize::from(has_brackets) > 1
    }

    /// Returns the position of the likeliest header, or `None` if no row qualifies. This is the
    /// project's own heuristic.
    ///
    /// It searches at most [`MAX_TITLE_ROWS`] rows, and stops at the first full row that has values
    /// in most numeric columns and words in none. A candidate has words in most numeric columns.
    /// The *header width* is the table's width or one field fewer, and at least two fields. In a
    /// table of several columns, a row of another width is skipped as prose if it has one field or
    /// the separator is spaces.
    ///
    /// Candidates are ranked by having the header width, then by their distinct words, and then,
    /// unless the separator is spaces, by their filled fields after the first. A tie goes to the
    /// later row if it follows a blank line or a title, or if the separator is spaces.
    ///
    /// Without numeric columns, the header is the first row of full width, unless each of its
    /// fields recurs below.
    fn best_row_of_names(&self) -> Option<usize> {
        let rows = &self.preview.rows;
        let width = self.preview.width;
        if self.numeric_count == 0 {
            // In a table of words, the first full row is the header unless each of its fields recurs below.
            let index = rows.iter().position(|row| row.fields.len() == width)?;
            let recurs =
                |j: usize| rows[index + 1..].iter().any(|row| row.field(j) == rows[index].field(j));
            return (!(0..width).all(recurs)).then_some(index);
        }
        let is_space_separated = self.preview.separator == Separator::Spaces;
        let mut best = None;
        for (index, row) in rows.iter().enumerate().take(MAX_TITLE_ROWS) {
            let CellCounts { words, distinct_words, values } = self.count_cells(row);
            let is_data =
                words == 0 && 2 * values > self.numeric_count && row.fields.len() >= width;
            if is_data {
                break;
            }
            let has_header_width =
                (width - 1..=width).contains(&row.fields.len()) && row.fields.len() > 1;
            let is_prose =
                !has_header_width && width > 1 && (is_space_separated || row.fields.len() == 1);
            if words <= values || 2 * words <= self.numeric_count || is_prose {
                continue;
            }
            // A row of group headings above the names leaves some columns blank.
            let filled = row.fields.iter().skip(1).filter(|field| !field.is_empty()).count();
            let score =
                (has_header_width, distinct_words, if is_space_separated { 0 } else { filled });
            let wins_ties = row.follows_blank
                || is_space_separated
                || self.is_title(&rows[index.saturating_sub(1)]);
            if best.is_none_or(|(_, best_score)| {
                score > best_score || (score == best_score && wins_ties)
            }) {
                best = Some((index, score));
            }
        }
        best.map(|(index, _)| index)
    }

    /// Decides whether the row `index`, which is not mostly words, is a header or the first row of data.
    ///
    /// It is a header if a field is a usual name for ids, if it has words and no values in the
    /// numeric columns, or if it has a blank above unique ids followed by words that do not recur.
    /// Otherwise [`numeric_header::classify`] decides from the pattern of its numbers.
    fn classify_first_row(&self, index: usize) -> FirstRow {
        let row = &self.preview.rows[index];
        let body = &self.preview.rows[index + 1..];
        if body.is_empty() || self.numeric_count == 0 {
            return FirstRow::Data;
        }
        let CellCounts { words, values, .. } = self.count_cells(row);
        let names_an_id =
            |j: usize| row.cell(j) == Field::Word && may_name_an_id(&to_name(row.field(j)));
        let is_unrepeated_word = |j: usize| {
            row.cell(j) == Field::Word && body.iter().all(|below| below.field(j) != row.field(j))
        };
        // pandas writes a column of class names like this: under its name, beside an index that has none.
        let is_pandas_header = || {
            row.field(0).is_empty()
                && is_unique(body, 0)
                && (1..row.fields.len()).all(is_unrepeated_word)
        };
        if (0..row.fields.len()).any(names_an_id)
            || (words > 0 && values == 0)
            || is_pandas_header()
        {
            FirstRow::Names
        } else {
            numeric_header::classify(row, body, words > 0)
        }
    }

    /// Returns the names in a `#` comment above the first row, which is where `numpy.savetxt` puts the header.
    fn names_in_comment(&self, first_row: &PreviewRow) -> Option<Vec<String>> {
        let comment = first_row.comment.as_ref()?.strip_prefix(b"#")?;
        let fields = split_line(comment, self.preview.separator);
        let is_name =
            |field: &[u8]| Field::parse(field, &[]).number().is_none() && !field.ends_with(b":");
        (fields.len() == self.preview.width && fields.iter().all(is_name))
            .then(|| fields.iter().map(to_name).collect())
    }
}
