//! The one rule by which the rows or the columns of a table are matched to those of another.
//!
//! Labels are matched or refused. Position counts only where one side has no labels, or has
//! nothing but the numbers that a program gives to rows and columns without labels.

use latentkit_estimators::words::{counted, listed, quoted};

use super::labels::{canonical, folded, unique_positions};
use super::refusal::{Result, refuse};

/// How the rows or the columns of a table go with those of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// As they stand, with the same labels.
    Same,
    /// As they stand, since one side has no labels.
    Position,
    /// For each label of the other table, its position in this one.
    Order(Vec<usize>),
}

/// What row labels mean if they only count 0, 1, 2, … or 1, 2, 3, ….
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
    /// What messages call the table.
    pub table: &'a str,
    /// One for each row.
    pub labels: Vec<&'a str>,
    /// What they mean if they only count the rows.
    pub counting: Counting,
}

/// Whether `labels` are the whole numbers from `first` on.
pub fn count_from(first: usize, labels: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    labels.into_iter().zip(first..).all(|(label, number)| label.as_ref().parse() == Ok(number))
}

/// For each `wanted` label, the position of the `offered` one that is the same.
///
/// Labels that are spelled alike are paired first. Those that are left are paired by their canonical
/// spelling, and then in any case. A spelling that occurs twice on either side pairs nothing.
fn pair(wanted: &[&str], offered: &[&str]) -> Vec<Option<usize>> {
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
    fn only_count(&self) -> bool {
        // The rows of a basis are called V1, V2, … if the data had no header.
        let after_v = self.labels.iter().map(|label| label.strip_prefix('V').unwrap_or_default());
        count_from(0, &self.labels) || count_from(1, &self.labels) || count_from(1, after_v)
    }

    fn are_row_numbers(&self) -> bool {
        self.counting != Counting::Labels && self.only_count()
    }

    /// How these rows go with the `leader`'s. `place` words the position of one of the leader's rows.
    pub fn align_with(&self, leader: &Self, place: impl Fn(usize) -> String) -> Result<Alignment> {
        let wanted = &leader.labels;
        if self.labels.len() != wanted.len() {
            let rows = counted(self.labels.len(), "row");
            return refuse(format!("it has {rows}, and {} has {}", leader.table, wanted.len()));
        }
        let is_same =
            |(own, other): (&&str, &&str)| own == other || canonical(own) == canonical(other);
        let pairs = if self.labels == *wanted { Vec::new() } else { pair(wanted, &self.labels) };
        let lost = pairs.iter().position(Option::is_none);
        let is_reordered = lost.is_none() && !pairs.is_sorted();
        if !is_reordered && (lost.is_none() || self.labels.iter().zip(wanted).all(is_same)) {
            return Ok(Alignment::Same);
        }
        let numbered = [self, leader].into_iter().find(|side| side.are_row_numbers());
        let Some(lost) = lost else {
            if let Some(side) = numbered.filter(|side| side.counting == Counting::DefaultIndex) {
                return refuse(format!(
                    "it has the rows of {} in another order, and the index of {} only counts the rows; put both in one order, or take the labels off one to match them by position",
                    leader.table, side.table
                ));
            }
            return Ok(Alignment::Order(pairs.into_iter().flatten().collect()));
        };
        let share_none = pairs.iter().all(Option::is_none);
        if numbered.is_some() && (share_none || (self.only_count() && leader.only_count())) {
            return Ok(Alignment::Position);
        }
        refuse(format!(
            "its ids differ from those of {}: {} ({} there) has no row of its own here; make them agree, or take the ids off one table to match the rows by position",
            leader.table,
            quoted(wanted[lost]),
            place(lost)
        ))
    }
}

/// How the `offered` columns go with the `wanted` ones. Those that are not wanted are left out.
pub fn align_columns(wanted: &[impl AsRef<str>], offered: &[impl AsRef<str>]) -> Result<Alignment> {
    let wanted: Vec<&str> = wanted.iter().map(AsRef::as_ref).collect();
    let offered: Vec<&str> = offered.iter().map(AsRef::as_ref).collect();
    if wanted == offered {
        return Ok(Alignment::Same);
    }
    let pairs = pair(&wanted, &offered);
    let lacking: Vec<&str> =
        wanted.iter().zip(&pairs).filter(|(_, at)| at.is_none()).map(|(name, _)| *name).collect();
    if lacking.is_empty() {
        return Ok(Alignment::Order(pairs.into_iter().flatten().collect()));
    }
    // pandas calls columns without names 0, 1, 2, …. Beside other numbers those are labels.
    let are_unnamed = |numbers: &[&str], names: &[&str]| {
        count_from(0, numbers) && names.iter().all(|name| name.parse::<f64>().is_err())
    };
    if are_unnamed(&wanted, &offered) || are_unnamed(&offered, &wanted) {
        return Ok(Alignment::Position);
    }
    refuse(format!(
        "it lacks {} that it needs: {}; its columns are {}",
        counted(lacking.len(), "column"),
        listed(&lacking),
        listed(&offered)
    ))
}

/// Whether any of the `wanted` labels is among the `offered` ones.
pub fn share_a_label(wanted: &[String], offered: &[&str]) -> bool {
    let wanted: Vec<&str> = wanted.iter().map(String::as_str).collect();
    pair(&wanted, offered).iter().any(Option::is_some)
}
