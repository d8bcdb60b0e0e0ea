//! Matches the rows or the columns of a table to those of another.
//!
//! Labels must match. Position is used only where one side has no labels, or has nothing but the
//! numbers that a program gives to unlabelled rows and columns.

use latentkit_estimators::words::{counted, listed, quoted};

use super::error::ReadErrorKind::{Ambiguous, Mismatch};
use super::error::{ReadError, Result};
use super::labels::{canonical, folded, unique_positions};

/// How the rows or the columns of a table correspond to those of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// They have the same labels in the same order.
    Same,
    /// They correspond by position, since one side has no real labels.
    Position,
    /// For each label of the other table, its position in this one.
    Order(Vec<usize>),
}

/// How to interpret row labels that are just the sequence 0, 1, 2, … or 1, 2, 3, ….
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// They are labels all the same, as in a column called `id`.
    Labels,
    /// They are row numbers, which another table may refer to or not.
    RowNumbers,
    /// They are a data frame's default index. It is also what a frame gets when its rows have been
    /// reordered, so a permutation of it does not show which rows belong together.
    DefaultIndex,
}

/// The labels of a table's rows.
pub struct RowLabels<'a> {
    /// The name of the table in messages.
    pub table: &'a str,
    /// The label of each row.
    pub labels: Vec<&'a str>,
    /// How to interpret the labels if they are sequential.
    pub counting: Counting,
}

/// Returns whether `labels` are the consecutive integers from `first` on.
pub fn are_sequential_from(
    first: usize,
    labels: impl IntoIterator<Item = impl AsRef<str>>,
) -> bool {
    labels.into_iter().zip(first..).all(|(label, number)| label.as_ref().parse() == Ok(number))
}

/// Returns for each `wanted` label the position of the matching `offered` one, if there is one.
///
/// Identical labels are paired first. Those that are left are paired after normalising Unicode,
/// spaces and the notation of integers ([`canonical`]), and then regardless of case too. A spelling
/// that occurs twice on either side pairs nothing.
fn match_labels(wanted: &[&str], offered: &[&str]) -> Vec<Option<usize>> {
    let mut pairs = vec![None; wanted.len()];
    let mut is_taken = vec![false; offered.len()];
    for spelling in [str::to_owned, canonical, folded] {
        let unpaired = (0..wanted.len()).filter(|&i| pairs[i].is_none());
        let unpaired = unique_positions(unpaired.map(|i| (spelling(wanted[i]), i)));
        if unpaired.is_empty() {
            break;
        }
        let free = (0..offered.len()).filter(|&j| !is_taken[j]);
        let free = unique_positions(free.map(|j| (spelling(offered[j]), j)));
        for (key, position) in &unpaired {
            if let (Some(i), Some(&Some(j))) = (position, free.get(key)) {
                pairs[*i] = Some(j);
                is_taken[j] = true;
            }
        }
    }
    pairs
}

impl RowLabels<'_> {
    /// Returns whether the labels count from 0 or 1, or are V1, V2, …, as the rows of a basis are
    /// if the data had no header.
    fn are_sequential(&self) -> bool {
        let after_v = self.labels.iter().map(|label| label.strip_prefix('V').unwrap_or_default());
        are_sequential_from(0, &self.labels)
            || are_sequential_from(1, &self.labels)
            || are_sequential_from(1, after_v)
    }

    /// Returns whether the labels are sequential and are not declared to be real labels.
    fn are_row_numbers(&self) -> bool {
        self.counting != Counting::Labels && self.are_sequential()
    }

    /// Matches these rows to those of the `reference` table by label. `describe_row` names a row of
    /// the reference for an error.
    ///
    /// If some labels do not match, position is used, provided that one table has only row numbers
    /// and that either no label matches or both tables are sequential. Any other mismatch is an
    /// error, as are different numbers of rows and a permutation of a [`Counting::DefaultIndex`].
    pub fn align_with(
        &self,
        reference: &Self,
        describe_row: impl Fn(usize) -> String,
    ) -> Result<Alignment> {
        let wanted = &reference.labels;
        if self.labels.len() != wanted.len() {
            let detail = format!(
                "it has {}, and {} has {}",
                counted(self.labels.len(), "row"),
                reference.table,
                wanted.len()
            );
            return Err(ReadError::new(Mismatch, detail));
        } else if self.labels == *wanted {
            return Ok(Alignment::Same);
        }
        let matches = match_labels(wanted, &self.labels);
        let numbered_table = [self, reference].into_iter().find(|table| table.are_row_numbers());
        let Some(unmatched) = matches.iter().position(Option::is_none) else {
            if matches.is_sorted() {
                return Ok(Alignment::Same);
            } else if let Some(numbered) = numbered_table
                && numbered.counting == Counting::DefaultIndex
            {
                let detail = format!(
                    "it has the rows of {} in another order, and the index of {} only counts the rows; put both in one \
                     order, or remove the labels from one to match them by position",
                    reference.table, numbered.table
                );
                return Err(ReadError::new(Ambiguous, detail));
            }
            return Ok(Alignment::Order(matches.into_iter().flatten().collect()));
        };
        // Repeated labels match nothing, but are fine if both tables have them in the same order.
        if self
            .labels
            .iter()
            .zip(wanted)
            .all(|(own, other)| own == other || canonical(own) == canonical(other))
        {
            return Ok(Alignment::Same);
        }
        let share_no_label = matches.iter().all(Option::is_none);
        if numbered_table.is_some()
            && (share_no_label || (self.are_sequential() && reference.are_sequential()))
        {
            return Ok(Alignment::Position);
        }
        let detail = format!(
            "its ids differ from those of {}: {} ({} there) has no row of its own here; make them agree, or remove the ids from one table to match the rows by position",
            reference.table,
            quoted(wanted[unmatched]),
            describe_row(unmatched)
        );
        Err(ReadError::new(Mismatch, detail))
    }
}

/// Matches the `offered` columns to the `wanted` ones, leaving out any others. Fails if a wanted one is lacking.
///
/// As an exception, columns are matched by position if one side is called 0, 1, 2, … and no name on
/// the other side is a number.
pub fn align_columns(wanted: &[impl AsRef<str>], offered: &[impl AsRef<str>]) -> Result<Alignment> {
    let wanted: Vec<&str> = wanted.iter().map(AsRef::as_ref).collect();
    let offered: Vec<&str> = offered.iter().map(AsRef::as_ref).collect();
    if wanted == offered {
        return Ok(Alignment::Same);
    }
    let pairs = match_labels(&wanted, &offered);
    let lacking: Vec<&str> = wanted
        .iter()
        .zip(&pairs)
        .filter(|(_, position)| position.is_none())
        .map(|(name, _)| *name)
        .collect();
    if lacking.is_empty() {
        return Ok(Alignment::Order(pairs.into_iter().flatten().collect()));
    }
    // pandas calls columns without names 0, 1, 2, …. If the other side has numbers too, they are real labels.
    let are_unnamed = |numbers: &[&str], names: &[&str]| {
        are_sequential_from(0, numbers) && names.iter().all(|name| name.parse::<f64>().is_err())
    };
    if are_unnamed(&wanted, &offered) || are_unnamed(&offered, &wanted) {
        return Ok(Alignment::Position);
    }
    let detail = format!(
        "it lacks {} that it needs: {}; its columns are {}",
        counted(lacking.len(), "column"),
        listed(&lacking),
        listed(&offered)
    );
    Err(ReadError::new(Mismatch, detail))
}

/// Returns whether any of the `wanted` labels is among the `offered` ones.
pub fn share_a_label(wanted: &[String], offered: &[&str]) -> bool {
    let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
    match_labels(&wanted, offered).iter().any(Option::is_some)
}
