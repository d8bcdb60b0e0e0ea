//! Tells the notes, totals and empty lines below a table from its last rows.

use csv::ByteRecord;

use super::cell::Field;
use super::columns::Plan;
use super::decimal::Marks;
use super::header::Header;
use super::sheet::Sheet;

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
pub enum Footer {
    /// Nothing but separators.
    Bare,
    /// A line of prose.
    Note,
    /// Words in the columns of text alone. It is a row, unless it stands among notes.
    Labels,
    /// A row labelled as a sum or a mean.
    Total,
}

pub fn is_total(field: &[u8]) -> bool {
    TOTALS.iter().any(|total| {
        total.as_bytes().eq_ignore_ascii_case(field.strip_suffix(b":").unwrap_or(field))
    })
}

/// What `record` may be, in a table with this `header`. The table `has_ids`, and perhaps `opens_with_text`.
///
/// `read` tells what a field says.
pub fn of(
    record: &ByteRecord,
    header: &Header,
    (has_ids, opens_with_text): (bool, bool),
    read: impl Fn(&[u8]) -> Field,
) -> Option<Footer> {
    let filled = || record.iter().zip(0..).filter(|(field, _)| !field.is_empty());
    let Some((first, at)) = filled().next() else { return Some(Footer::Bare) };
    if is_total(first) {
        return Some(Footer::Total);
    }
    filled().all(|(field, _)| read(field) == Field::Word).then_some(())?;
    let (count, is_numeric) = (filled().count(), |j: usize| header.numeric.get(j) == Some(&true));
    let is_lone = count == 1 && at == 0 && !(opens_with_text && record.len() > 1);
    let is_prose = is_lone
        || (at > 0 && (has_ids || opens_with_text) && 2 * count < record.len())
        || (count < record.len() && filled().any(|(_, j)| is_numeric(j)));
    (header.least_fields > 1 && header.numeric.contains(&true)).then_some(if is_prose {
        Footer::Note
    } else {
        Footer::Labels
    })
}

/// Whether most numbers in `record` are their column's sum or mean, to a printed precision.
pub fn sums_up(record: &ByteRecord, sheet: &Sheet, plan: &Plan, marks: &Marks) -> bool {
    let fields = record.iter().zip(&plan.roles);
    let (mut numbers, mut agreeing) = (0, 0);
    for (j, (field, _)) in fields.filter(|(_, role)| role.is_read()).enumerate() {
        let Field::Number(value, spelling) = Field::of(field, &[]) else { continue };
        let value = marks.value(value, spelling);
        let observed = sheet.column(j).filter(|y| !y.is_nan());
        let (count, sum) = observed.fold((0.0, 0.0), |(count, sum), y| (count + 1.0, sum + y));
        let agrees = |total: f64| (value - total).abs() <= 0.02 * total.abs();
        numbers += 1;
        agreeing += usize::from(agrees(sum) || agrees(sum / count));
    }
    sheet.rows > 1 && 3 * agreeing > 2 * numbers
}

/// Settles the `held` records that end a file: labels among notes are notes, and the others are rows,
/// as are the empty lines above them.
pub fn settle(held: &mut [(Option<Footer>, usize, ByteRecord)]) {
    let first_note = held.iter().position(|record| record.0 == Some(Footer::Note));
    // A note that starts in a later column continues the line above.
    let notes_from = first_note.map_or(held.len(), |at| {
        held[..=at].iter().rposition(|record| !record.2[0].is_empty()).unwrap_or(0)
    });
    let (above, notes) = held.split_at_mut(notes_from);
    let rows = above
        .iter()
        .rposition(|record| record.0 == Some(Footer::Labels))
        .map_or(0, |last| last + 1);
    above[..rows].iter_mut().for_each(|record| record.0 = None);
    notes
        .iter_mut()
        .filter(|record| record.0 == Some(Footer::Labels))
        .for_each(|record| record.0 = Some(Footer::Note));
}
