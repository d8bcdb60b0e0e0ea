//! Settings with the role [`Role::ByColumn`], which hold a value for each column of the data, such
//! as its likelihood family. Their lists must be resolved against the column names, and cut down
//! when columns are left out.

use super::interface::Estimator;
use crate::core::message::{Error, Result};
use crate::core::settings::Role;
use crate::words::unknown_name;

/// The value for the columns that a list does not name, unless the list gives one.
const DEFAULT_VALUE: &str = "auto";

/// An entry of a list of values for columns: `column:value`, or a value alone.
pub(crate) struct ColumnEntry<'a> {
    pub column: Option<&'a str>,
    pub value: &'a str,
}

impl<'a> ColumnEntry<'a> {
    /// Splits `text` at its last colon, if it has one, and trims both parts.
    pub(crate) fn parse(text: &'a str) -> Self {
        match text.rsplit_once(':') {
            Some((column, value)) => Self { column: Some(column.trim()), value: value.trim() },
            None => Self { column: None, value: text.trim() },
        }
    }
}

impl dyn Estimator + '_ {
    /// The entries of the setting that is given column by column, if it is a list.
    fn column_list(&self) -> Option<Vec<String>> {
        self.settings().value(&self.name_of(Role::ByColumn)?)
    }

    /// Resolves entries of the form `column:value` against the column `names`.
    ///
    /// Returns a copy whose setting has one value for each column, or `None` if no entry names a column.
    ///
    /// The columns that no entry names take the one entry without a name, or else `auto`. An
    /// unknown or repeated column is an error.
    #[doc(hidden)]
    pub fn for_columns(&self, names: &[String]) -> Result<Option<Box<dyn Estimator>>> {
        let list = self.column_list().unwrap_or_default();
        let (named, unnamed): (Vec<_>, Vec<_>) = list
            .iter()
            .map(|text| ColumnEntry::parse(text))
            .partition(|entry| entry.column.is_some());
        if named.is_empty() {
            return Ok(None);
        }
        let setting = self.name_of(Role::ByColumn).unwrap_or_default();
        if unnamed.len() > 1 {
            let detail = "when some entries name their columns, at most one entry may have no column \
                name; it applies to all the other columns";
            return Err(Error::setting(&setting, detail));
        }
        let mut values = vec![None; names.len()];
        for entry in &named {
            let name = entry.column.unwrap_or_default();
            let Some(j) = names.iter().position(|known| known == name) else {
                return Err(Error::setting(&setting, unknown_name("column", name, names)));
            };
            if values[j].replace(entry.value).is_some() {
                return Err(Error::setting(
                    &setting,
                    format!("the column `{name}` is named twice"),
                ));
            }
        }
        let default = unnamed.first().map_or(DEFAULT_VALUE, |entry| entry.value);
        let values: Vec<&str> = values.into_iter().map(|value| value.unwrap_or(default)).collect();
        self.with_role(Role::ByColumn, values).map(Some)
    }

    /// For each of this many `columns`, whether the row offsets apply to it. They do unless the
    /// estimator, given that column's own value of the by-column setting, accepts no offsets.
    pub(crate) fn offset_columns(&self, columns: usize) -> Vec<bool> {
        if self.name_of(Role::ByColumn).is_none() {
            return vec![true; columns];
        }
        let takes_offsets = |j: usize| match self.for_column_subset(&[j], columns) {
            Ok(Some(for_column)) => for_column.accepts().offsets,
            _ => true,
        };
        (0..columns).map(takes_offsets).collect()
    }

    /// Returns a copy whose by-column setting lists only the values of the `kept` columns. It is
    /// `None` unless that setting is a list with one value for each of this many `columns`.
    pub(crate) fn for_column_subset(
        &self,
        kept: &[usize],
        columns: usize,
    ) -> Result<Option<Box<dyn Estimator>>> {
        let Some(list) = self.column_list().filter(|list| list.len() == columns) else {
            return Ok(None);
        };
        let values: Vec<&String> = kept.iter().map(|&j| &list[j]).collect();
        self.with_role(Role::ByColumn, values).map(Some)
    }
}
