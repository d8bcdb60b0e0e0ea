//! The options of the table readers, and the limits on a table's size.

use latentkit_estimators::{Absent, memory};

use super::error::{ReadError, ReadErrorKind, Result};
use super::field::Field;
use super::number::Decimal;
use super::records::Separator;

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 1_000_000;

/// Fails if a table has more than [`MAX_COLUMNS`] in the shape in which it is fitted.
pub(super) fn require_column_limit(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        let detail = format!("the table has {columns} columns, and the limit is {MAX_COLUMNS}");
        return Err(ReadError::new(ReadErrorKind::TooLarge, detail));
    }
    Ok(())
}

/// How to read a table. Whatever is left unset is guessed from the file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The separator between fields.
    pub separator: Option<Separator>,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// Whether the file has a line of column names.
    pub header: Option<bool>,
    /// The number of lines to skip at the top.
    pub skip: Option<usize>,
    /// Further codes for a missing cell.
    pub missing: Vec<String>,
    /// The column that labels the rows, or `none`.
    pub id: Option<String>,
    /// The only columns to use, as names, positions and ranges.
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
    /// The value of a cell that is not listed. By default it is zero in Matrix Market and in a long table
    /// of counts that lists no zero, and missing in any other long table.
    pub absent: Option<Absent>,
    /// Scales of answers in words, each with its levels from lowest to highest.
    pub levels: Vec<Vec<String>>,
    /// The types of feature to read from a 10x sample, or `all`. The default is gene expression alone.
    pub features: Vec<String>,
    /// The type of data that the estimator models, if the table is to be fitted.
    pub(crate) fitted_as: Option<FittedAs>,
    /// Columns that another option or a setting names, which are therefore never taken for ids.
    pub(crate) required: Vec<String>,
    /// Columns to leave out because they are the targets of a supervised fit.
    pub(crate) targets: Vec<String>,
    /// The option through which the user gave `columns`, if it has another name.
    pub(crate) chosen_by: Option<&'static str>,
    /// Whether rows may be short and columns blank, as in a triangle of a symmetric matrix.
    pub(crate) is_triangle: bool,
    /// The columns of an earlier table, which this one must supply in the same order.
    pub(crate) expected: Option<Expected>,
    /// The id column of an earlier table. A column of that name holds this table's ids too.
    pub(crate) known_id: Option<String>,
    /// Whether to keep columns of class names, if they are selected or the table has nothing else.
    pub(crate) encode_classes: bool,
    /// The bytes that the matrix may take. The default is what the system has free.
    pub(crate) memory: Option<u64>,
}

/// The type of data that an estimator models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FittedAs {
    Counts,
    Binary,
    /// The estimator chooses its family from the data.
    Any,
    /// Continuous values.
    Measurements,
}

impl Options {
    /// Returns whether 0 is among the codes for a missing cell.
    pub(super) fn zero_is_missing(&self) -> bool {
        self.missing.iter().any(|code| Field::parse(code.as_bytes(), &[]).number() == Some(0.0))
    }

    /// Returns the name of the option that selects this table's columns, for messages.
    pub(super) fn columns_option(&self) -> &'static str {
        self.chosen_by.unwrap_or("columns")
    }

    /// Fails unless `count` values of `f64` fit in memory. `purpose` words what they are needed for.
    pub(super) fn require_memory(
        &self,
        count: f64,
        purpose: impl FnOnce() -> String,
    ) -> Result<()> {
        let checked = match self.memory {
            Some(limit) => memory::require_within(8.0 * count, limit, purpose),
            None => memory::require(8.0 * count, purpose),
        };
        checked.map_err(|error| ReadError::new(ReadErrorKind::Memory, error.to_string()))
    }
}

/// The columns that a table must have. They are found by name, or by position if either side has no names.
#[derive(Clone, Debug)]
pub struct Expected {
    pub names: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
}
