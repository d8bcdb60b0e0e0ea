//! What the user has said about a table.

use latentkit_estimators::{Absent, memory};

use super::cell::{Decimal, Field};
use super::records::Separator;
use super::refusal::{Result, refuse};

/// The most columns that a table may have.
pub const MOST_COLUMNS: usize = 1_000_000;

/// Refuses a table that has, in the shape in which it is fitted, more `columns` than the limit.
pub(super) fn require_columns(columns: usize) -> Result<()> {
    if columns > MOST_COLUMNS {
        return refuse(format!("the table has {columns} columns, and the limit is {MOST_COLUMNS}"));
    }
    Ok(())
}

/// What the user has said about a table. Whatever is left open is guessed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What stands between fields.
    pub separator: Option<Separator>,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// Whether the columns have names.
    pub header: Option<bool>,
    /// Lines to pass over at the top.
    pub skip: Option<usize>,
    /// Further spellings of a missing cell.
    pub missing: Vec<String>,
    /// The column that labels the rows, or `none`.
    pub id: Option<String>,
    /// The only columns to use: names, positions and ranges.
    pub columns: Vec<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// The sheet of a workbook, by name or position.
    pub sheet: Option<String>,
    /// The encoding of a text, such as `windows-1251`.
    pub encoding: Option<String>,
    /// Whether the file has a variable in each row.
    pub transpose: bool,
    /// The columns of a long table that hold a cell's row, its column and its value.
    pub long: Option<[String; 3]>,
    /// What an unlisted cell is. By default it is zero in Matrix Market and in a long table of counts
    /// that lists no zero, and missing in any other long table.
    pub absent: Option<Absent>,
    /// Scales of answers in words, each with its levels from lowest to highest.
    pub levels: Vec<Vec<String>>,
    /// The types of feature to read from a 10x sample, or `all`. By default, gene expression alone.
    pub features: Vec<String>,
    /// What the estimator takes the values for, if they are to be fitted.
    pub(crate) fitted_as: Option<FittedAs>,
    /// Columns that a flag or a setting names, which are therefore never taken for ids.
    pub(crate) required: Vec<String>,
    /// Columns to leave out because they are the targets.
    pub(crate) targets: Vec<String>,
    /// The flag that gave `columns`, where that is not `--columns`.
    pub(crate) chosen_by: Option<&'static str>,
    /// Whether rows may be short and columns blank, as in a triangle of a matrix.
    pub(crate) is_triangle: bool,
    /// The columns of an earlier table, which this one must supply in the same order.
    pub(crate) expected: Option<Expected>,
    /// The id column of an earlier table, which is this one's too if it has it.
    pub(crate) known_id: Option<String>,
    /// Whether to keep columns of class names, if they are chosen or there is nothing else.
    pub(crate) encode_classes: bool,
    /// The bytes that the matrix may take; by default, what the system has free.
    pub(crate) memory: Option<u64>,
}

/// What an estimator takes the values of a table for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FittedAs {
    Counts,
    Binary,
    /// It chooses its family by the data.
    Any,
    Measurements,
}

impl Options {
    /// Whether 0 is among the codes for a missing cell.
    pub(super) fn zero_is_missing(&self) -> bool {
        self.missing.iter().any(|code| Field::of(code.as_bytes(), &[]).number() == Some(0.0))
    }

    /// The flag that picks this table's columns, for messages.
    pub(super) fn columns_flag(&self) -> &'static str {
        self.chosen_by.unwrap_or("--columns")
    }

    /// Refuses `what` if so many `numbers` do not fit in memory.
    pub(super) fn require_memory(&self, numbers: f64, what: impl FnOnce() -> String) -> Result<()> {
        let checked = match self.memory {
            Some(bytes) => memory::require_within(8.0 * numbers, bytes, what),
            None => memory::require(8.0 * numbers, what),
        };
        checked.or_else(|error| refuse(error.to_string()))
    }
}

/// Columns to be found by name or, where either table has no names, by position.
#[derive(Clone, Debug)]
pub struct Expected {
    pub names: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
}
