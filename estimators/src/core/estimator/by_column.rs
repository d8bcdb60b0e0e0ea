//! Settings with the role [`Role::ByColumn`], which must follow the columns.

use super::interface::Estimator;
use crate::core::data::{Classification, ColumnKind, Domain};
use crate::core::message::{Error, Result};
use crate::core::settings::Role;
use crate::words::unknown_name;

/// The word for the columns that a list leaves out, if it gives none.
const OPEN: &str = "auto";

/// An entry of such a list.
pub(crate) struct ColumnEntry<'a> {
    pub column: Option<&'a str>,
    pub value: &'a str,
}

impl<'a> ColumnEntry<'a> {
    pub(crate) fn of(text: &'a str) -> Self {
        let (column, value) = text
            .rsplit_once(':')
            .map_or((None, text), |(column, value)| (Some(column.trim()), value));
        Self { column, value: value.trim() }
    }
}

impl Classification {
    /// The values of the table, to an estimator that gives each column the family of its kind:
    /// [`Domain::Counts`] for items and counts that are whole numbers from 0, and otherwise [`Domain::Real`].
    pub fn domain(&self) -> Domain {
        let is_discrete = !self.columns().contains(&ColumnKind::Continuous);
        if is_discrete && self.has_only_count_values() { Domain::Counts } else { Domain::Real }
    }
}

impl dyn Estimator + '_ {
    /// The entries of the setting that is given column by column, if it is a list.
    fn column_list(&self) -> Option<Vec<String>> {
        self.settings().value(&self.name_of(Role::ByColumn)?)
    }

    /// A copy for columns of these `names`, if a setting names any: it then has a word for each column.
    #[doc(hidden)]
    pub fn for_columns(&self, names: &[String]) -> Result<Option<Box<dyn Estimator>>> {
        let list = self.column_list().unwrap_or_default();
        let (named, others): (Vec<_>, Vec<_>) =
            list.iter().map(|text| ColumnEntry::of(text)).partition(|entry| entry.column.is_some());
        if named.is_empty() {
            return Ok(None);
        }
        let refusal = |detail: String| {
            Error::setting(&self.name_of(Role::ByColumn).unwrap_or_default(), detail)
        };
        if others.len() > 1 {
            return Err(refusal(
                "beside entries that name their columns, one word may stand for the rest"
                    .to_owned(),
            ));
        }
        let mut words = vec![None; names.len()];
        for (name, value) in named.iter().filter_map(|entry| Some((entry.column?, entry.value))) {
            let j = names
                .iter()
                .position(|known| known == name)
                .ok_or_else(|| refusal(unknown_name("column", name, names)))?;
            if words[j].replace(value).is_some() {
                return Err(refusal(format!("the column `{name}` is named twice")));
            }
        }
        let rest = others.first().map_or(OPEN, |entry| entry.value);
        let words: Vec<&str> = words.into_iter().map(|word| word.unwrap_or(rest)).collect();
        self.with_role(Role::ByColumn, words).map(Some)
    }

    /// For each of so many `columns`, whether the rows' offsets bear on it.
    pub(crate) fn offset_columns(&self, columns: usize) -> Vec<bool> {
        let takes_them = |j: usize| {
            self.narrowed(&[j], columns).ok().flatten().is_none_or(|alone| alone.accepts().offsets)
        };
        if self.name_of(Role::ByColumn).is_some() {
            (0..columns).map(takes_them).collect()
        } else {
            vec![true; columns]
        }
    }

    /// A copy for the `kept` of so many `columns`, if a setting has a word for each.
    pub(crate) fn narrowed(
        &self,
        kept: &[usize],
        columns: usize,
    ) -> Result<Option<Box<dyn Estimator>>> {
        let list = self.column_list().filter(|list| list.len() == columns);
        list.map(|list| {
            self.with_role(Role::ByColumn, kept.iter().map(|&j| &list[j]).collect::<Vec<_>>())
        })
        .transpose()
    }
}
