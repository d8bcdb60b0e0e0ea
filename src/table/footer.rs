//! Tells the notes, totals and empty lines below a table from its last rows.
//!
//! A record that looks like one of those is held back. It becomes a row after all if an ordinary row follows.

use csv::ByteRecord;

use super::columns::ColumnPlan;
use super::decimal::DecimalInference;
use super::field::Field;
use super::header::Header;
use super::labelled::OwnedTable;

#[rustfmt::skip]
const TOTAL_LABELS: [&str; 12] = [
    "total", "totals", "grand total", "sum", "mean", "average", "all", "summe", "gesamt", "totaal", "totale", "somme",
];

/// A printed total may differ from the exact one by this fraction, since it and the cells were rounded.
const TOTAL_TOLERANCE: f64 = 0.02;

/// The kinds of record that may stand below a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Footer {
    /// Nothing but separators.
    Blank,
    /// A line of prose.
    Note,
    /// Words in the text columns and nothing else. It is a row, unless it stands among notes.
    LabelsOnly,
    /// A row that is labelled as a sum or a mean.
    Total,
}

/// A record that is held back until it is known whether the table has ended.
pub struct HeldRecord {
    /// What it appears to be, or `None` once it is known to be a row.
    pub kind: Option<Footer>,
    pub line: usize,
    pub fields: ByteRecord,
}

/// Returns whether `field` is one of the [`TOTAL_LABELS`], in any case and perhaps with a colon.
pub fn is_total_label(field: &[u8]) -> bool {
    let label = field.strip_suffix(b":").unwrap_or(field);
    TOTAL_LABELS.iter().any(|total| total.as_bytes().eq_ignore_ascii_case(label))
}

/// Returns the kind of footer that `record` may be, or `None` if it is an ordinary row. `parse`
/// interprets a field.
///
/// An empty record is `Blank`, and one that starts with a label such as "total" is `Total`. In a
/// table of several columns, some numeric, a record of nothing but words is `LabelsOnly`, or a
/// `Note` in these cases:
///
/// - It is a lone word in the first column, unless `first_column_is_text` and separators follow.
/// - Its first field and most others are empty, although the table `has_ids` or
///   `first_column_is_text`.
/// - It has an empty field, and a word in a numeric column.
pub fn classify(
    record: &ByteRecord,
    header: &Header,
    has_ids: bool,
    first_column_is_text: bool,
    parse: impl Fn(&[u8]) -> Field,
) -> Option<Footer> {
    let filled = || record.iter().enumerate().filter(|(_, field)| !field.is_empty());
    let Some((first_column, first_field)) = filled().next() else { return Some(Footer::Blank) };
    if is_total_label(first_field) {
        return Some(Footer::Total);
    }
    // Words stand out from the rows only in a table of several columns, some of them numeric.
    if !filled().all(|(_, field)| parse(field) == Field::Word)
        || header.min_fields <= 1
        || !header.is_numeric.contains(&true)
    {
        return None;
    }
    let count = filled().count();
    let is_lone_word =
        count == 1 && first_column == 0 && !(first_column_is_text && record.len() > 1);
    let lacks_label =
        first_column > 0 && (has_ids || first_column_is_text) && 2 * count < record.len();
    let has_word_in_numeric_column =
        count < record.len() && filled().any(|(j, _)| header.is_numeric.get(j) == Some(&true));
    Some(if is_lone_word || lacks_label || has_word_in_numeric_column {
        Footer::Note
    } else {
        Footer::LabelsOnly
    })
}

/// Returns whether over two thirds of the numbers in `record` are within [`TOTAL_TOLERANCE`] of the
/// sum or the mean of their column in `table`, which must have at least two rows.
pub fn matches_totals(
    record: &ByteRecord,
    table: &OwnedTable,
    plan: &ColumnPlan,
    decimal: &DecimalInference,
) -> bool {
    let read_fields = record.iter().zip(&plan.roles).filter(|(_, role)| role.is_read());
    let mut numbers = 0;
    let mut matching = 0;
    for (j, (field, _)) in read_fields.enumerate() {
        let Field::Number(value, evidence) = Field::parse(field, &[]) else { continue };
        let value = decimal.interpret(value, evidence);
        let observed = table.column(j).filter(|y| !y.is_nan());
        let sum: f64 = observed.clone().sum();
        let mean = sum / observed.count() as f64;
        let matches = |total: f64| (value - total).abs() <= TOTAL_TOLERANCE * total.abs();
        numbers += 1;
        matching += usize::from(matches(sum) || matches(mean));
    }
    table.rows > 1 && 3 * matching > 2 * numbers
}

/// Decides whether each [`Footer::LabelsOnly`] record that is `held` at the end of a file is a note
/// or a row, and updates its kind.
///
/// From the first note on, such records are notes. Any before the first note is a row, and so are
/// all the held records that precede it.
pub fn resolve_label_rows(held: &mut [HeldRecord]) {
    let notes_start = match held.iter().position(|record| record.kind == Some(Footer::Note)) {
        // A note that starts in a later column continues the line above.
        Some(first_note) => {
            held[..=first_note].iter().rposition(|record| !record.fields[0].is_empty()).unwrap_or(0)
        }
        None => held.len(),
    };
    let has_only_labels = |record: &HeldRecord| record.kind == Some(Footer::LabelsOnly);
    let rows_end = held[..notes_start].iter().rposition(has_only_labels).map_or(0, |last| last + 1);
    for record in &mut held[..rows_end] {
        record.kind = None;
    }
    for record in held[notes_start..].iter_mut().filter(|record| has_only_labels(record)) {
        record.kind = Some(Footer::Note);
    }
}
