//! Row offsets of the Poisson models.

use serde::{Deserialize, Serialize};

use super::absent::Absent;
use super::data::Data;
use super::description::{SettingKind, SettingType};
use super::error::{Error, Result};
use super::place::Place;

/// What a Poisson model adds to every log mean of a row.
///
/// In files and on the command line this is `none`, `row-totals` or a column's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Offset {
    /// Nothing, unless the data carries offsets of its own.
    #[default]
    None,
    /// The log of the row's total count.
    RowTotals,
    /// The offsets given to [`Data::with_offsets`], known by this column name.
    Column(String),
}

impl From<String> for Offset {
    fn from(text: String) -> Self {
        match text.as_str() {
            "none" => Self::None,
            "row-totals" => Self::RowTotals,
            _ => Self::Column(text),
        }
    }
}

impl From<Offset> for String {
    fn from(offset: Offset) -> Self {
        match offset {
            Offset::None => "none".to_owned(),
            Offset::RowTotals => "row-totals".to_owned(),
            Offset::Column(name) => name,
        }
    }
}

impl Offset {
    /// The offsets of `data`'s rows, if there are any.
    pub(crate) fn resolve(&self, data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        match (self, data.offsets()) {
            (Self::RowTotals, Some(_)) => {
                Err(Error::setting("offset", "`row-totals` would override the data's own offsets"))
            }
            (Self::RowTotals, None) => log_row_totals(data).map(Some),
            (Self::Column(name), None) => Err(Error::setting(
                "offset",
                format!("the offsets `{name}` were not given with the data"),
            )),
            (_, offsets) => Ok(offsets.map(<[f64]>::to_vec)),
        }
    }

    /// What a fit on `data` must remember, so that it scores new rows only with their offsets.
    pub(crate) fn as_fitted(&self, data: &Data<'_>) -> Self {
        match (self, data.offsets()) {
            (Self::None, Some(_)) => Self::Column("offset".to_owned()),
            _ => self.clone(),
        }
    }
}

fn log_row_totals(data: &Data<'_>) -> Result<Vec<f64>> {
    let totals: Vec<f64> = match data.sparse() {
        Some(table) => {
            let is_whole = |i: usize| match table.absent() {
                Absent::Zero => table.hidden_in(i).is_none(),
                Absent::Missing => table.row(i).1.len() == data.columns(),
            };
            let total = |i: usize| if is_whole(i) { table.row(i).1.iter().sum() } else { f64::NAN };
            (0..data.rows()).map(total).collect()
        }
        None => data.values().row_iter().map(|row| row.iter().sum()).collect(),
    };
    let unusable: Vec<usize> =
        (0..totals.len()).filter(|&i| totals[i].is_nan() || totals[i] <= 0.0).collect();
    if !unusable.is_empty() {
        let detail = "`offset=row-totals` needs complete rows with a positive total; give the offsets as a column, or drop these rows";
        return Err(Error::data(detail).at(Place::rows(unusable)));
    }
    Ok(totals.into_iter().map(f64::ln).collect())
}

impl SettingType for Offset {
    fn kind() -> SettingKind {
        SettingKind::Text
    }
}
