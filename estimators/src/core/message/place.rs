//! Where in the input an error or a warning points.

use serde::{Deserialize, Serialize, Serializer};

use super::remedy::Remedy;
use crate::words::abbreviated_list;

/// One of the tables that make up a [`Data`](crate::Data).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Input {
    /// The observations.
    Values,
    /// The cell weights.
    Weights,
    /// The labels of a supervised fit.
    Targets,
}

/// The part of the input that a message is about. Indices count from 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Place {
    /// No part in particular.
    #[default]
    Whole,
    /// Rows of a table.
    Rows(Input, #[serde(serialize_with = "serialize_as_empty")] Vec<usize>),
    /// Columns of a table.
    Columns(Input, Vec<usize>),
    /// Cells of a table, as (row, column).
    Cells(Input, #[serde(serialize_with = "serialize_as_empty")] Vec<(usize, usize)>),
    /// A setting, by name.
    Setting(String),
}

/// Serialises any list as an empty one. A saved fit is meant for sharing, so its warnings do not
/// say which rows were incomplete or extreme.
fn serialize_as_empty<T: Serialize, S: Serializer>(
    _: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(std::iter::empty::<T>())
}

/// The names that a message uses for rows and columns, such as a file's line numbers and column names.
pub trait Labels {
    /// The name of a row, such as `line 4`.
    fn row(&self, input: Input, index: usize) -> String {
        format!("{}row {}", prefix(input), index + 1)
    }

    /// The name of a column, such as ``column `age` ``.
    fn column(&self, input: Input, index: usize) -> String {
        format!("{}column {}", prefix(input), index + 1)
    }

    /// The clause that advises `remedy`, or `None` if the reader of the message cannot follow it.
    fn remedy(&self, remedy: &Remedy) -> Option<String> {
        remedy.neutral()
    }
}

/// The word that tells the weights and the targets from the observations, as in `weight row 3`.
fn prefix(input: Input) -> &'static str {
    match input {
        Input::Values => "",
        Input::Weights => "weight ",
        Input::Targets => "target ",
    }
}

/// Names rows and columns by their numbers, counted from 1.
pub(super) struct Numbered;

impl Labels for Numbered {}

impl Place {
    pub(crate) fn rows(rows: impl IntoIterator<Item = usize>) -> Self {
        Self::Rows(Input::Values, rows.into_iter().collect())
    }

    pub(crate) fn columns(columns: impl IntoIterator<Item = usize>) -> Self {
        Self::Columns(Input::Values, columns.into_iter().collect())
    }

    pub(crate) fn cell(row: usize, column: usize) -> Self {
        Self::Cells(Input::Values, vec![(row, column)])
    }

    /// Returns `place: detail`, with rows and columns named by `labels`, or `detail` alone if there
    /// is no place.
    pub(super) fn prefix_to(&self, detail: &str, labels: &dyn Labels) -> String {
        let place = match self {
            Self::Whole => String::new(),
            Self::Setting(name) => format!("setting `{name}`"),
            Self::Rows(input, rows) => abbreviated_list(rows, ", ", |&i| labels.row(*input, i)),
            Self::Columns(input, columns) => {
                abbreviated_list(columns, ", ", |&j| labels.column(*input, j))
            }
            Self::Cells(input, cells) => abbreviated_list(cells, "; ", |&(i, j)| {
                format!("{}, {}", labels.row(*input, i), labels.column(*input, j))
            }),
        };
        if place.is_empty() { detail.to_owned() } else { format!("{place}: {detail}") }
    }
}
