//! The setting for the row offsets of the Poisson models.

use serde::{Deserialize, Serialize};

use super::description::{SettingKind, SettingType};

/// What a Poisson model adds to every log mean of a row.
///
/// In files and on the command line this is `none`, `auto`, `row-totals` or a column's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Offset {
    /// Nothing, unless the data carries offsets of its own.
    #[default]
    None,
    /// The data's own offsets, or else row totals where `poisson` finds them to be sequencing depth.
    Auto,
    /// The log of the row's total count.
    RowTotals,
    /// The offsets given to [`Data::with_offsets`](crate::Data::with_offsets), known by this column name.
    Column(String),
}

impl From<String> for Offset {
    fn from(text: String) -> Self {
        match text.as_str() {
            "none" => Self::None,
            "auto" => Self::Auto,
            "row-totals" => Self::RowTotals,
            _ => Self::Column(text),
        }
    }
}

impl From<Offset> for String {
    fn from(offset: Offset) -> Self {
        match offset {
            Offset::None => "none".to_owned(),
            Offset::Auto => "auto".to_owned(),
            Offset::RowTotals => "row-totals".to_owned(),
            Offset::Column(name) => name,
        }
    }
}

impl SettingType for Offset {
    fn kind() -> SettingKind {
        SettingKind::Text
    }
}
