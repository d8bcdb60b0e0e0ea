//! Where in the input an error or a warning points.

use serde::{Deserialize, Serialize, Serializer};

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
    Rows(Input, #[serde(serialize_with = "withheld")] Vec<usize>),
    /// Columns of a table.
    Columns(Input, Vec<usize>),
    /// Cells of a table, as (row, column).
    Cells(Input, #[serde(serialize_with = "withheld")] Vec<(usize, usize)>),
    /// A setting, by name.
    Setting(String),
}

/// A saved fit is meant for sharing, so its warnings do not say which rows were incomplete or extreme.
fn withheld<T: Serialize, S: Serializer>(_: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(std::iter::empty::<T>())
}

/// The words for rows and columns in a message, such as a file's line numbers and column names.
pub trait Labels {
    /// For example `line 4`.
    fn row(&self, input: Input, index: usize) -> String {
        format!("{}row {}", prefix(input), index + 1)
    }

    /// For example ``column `age` ``.
    fn column(&self, input: Input, index: usize) -> String {
        format!("{}column {}", prefix(input), index + 1)
    }
}

fn prefix(input: Input) -> &'static str {
    match input {
        Input::Values => "",
        Input::Weights => "weight ",
        Input::Targets => "target ",
    }
}

/// Rows and columns by their number, counted from 1.
pub(crate) struct Numbered;

impl Labels for Numbered {}

const MOST_LISTED: usize = 8;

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

    /// `detail`, led by the place where there is one.
    pub(crate) fn introduce(&self, detail: &str, labels: &dyn Labels) -> String {
        let place = match self {
            Self::Whole => String::new(),
            Self::Setting(name) => format!("setting `{name}`"),
            Self::Rows(input, rows) => list(rows, ", ", |&i| labels.row(*input, i)),
            Self::Columns(input, columns) => list(columns, ", ", |&j| labels.column(*input, j)),
            Self::Cells(input, cells) => list(cells, "; ", |&(i, j)| {
                format!("{}, {}", labels.row(*input, i), labels.column(*input, j))
            }),
        };
        if place.is_empty() { detail.to_owned() } else { format!("{place}: {detail}") }
    }
}

fn list<T>(items: &[T], separator: &str, name: impl Fn(&T) -> String) -> String {
    let shown: Vec<String> = items.iter().take(MOST_LISTED).map(name).collect();
    match items.len() - shown.len() {
        0 => shown.join(separator),
        rest => format!("{} and {rest} more", shown.join(separator)),
    }
}
