//! What the user has said about a table.

use super::cell::Decimal;
use super::records::Separator;

/// The most columns that a table may have.
pub const MOST_COLUMNS: usize = 1_000_000;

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
    /// The columns of an earlier table, which this one must supply in the same order.
    pub(crate) expected: Option<Expected>,
    /// The id column of an earlier table, which is this one's too if it has it.
    pub(crate) known_id: Option<String>,
    /// Whether to turn columns of class names into 0 and 1, if they are chosen or there is nothing else.
    pub(crate) encode_classes: bool,
    /// The bytes that the matrix may take; by default, what the system has free.
    pub(crate) memory: Option<u64>,
}

/// Columns to be found by name or, where either table has no names, by position.
#[derive(Clone, Debug)]
pub struct Expected {
    pub names: Vec<String>,
    /// Whether the names came from a header.
    pub named: bool,
    /// Whether a header that has none of the names may be matched by position.
    pub may_be_renamed: bool,
}
