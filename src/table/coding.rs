//! Describes a column of labels, which is held as integer codes until a model encodes it.

use serde::{Deserialize, Serialize};

/// A column of classes has at most this many distinct values.
pub const MAX_CLASSES: usize = 250;

/// The type that labels had before they were converted to text, so that they can be returned in that type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LabelType {
    /// Text, or any type that is not listed here.
    #[default]
    Text,
    /// Integers.
    Integer,
    /// Floating-point numbers.
    Real,
    /// `False` and `True`.
    Boolean,
}

/// The labels of a column whose cells hold 1 for the first label, 2 for the second, and so on.
///
/// Counting from 1 leaves 0 to the cells that a sparse table does not list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coding {
    /// The labels, of which some may not occur.
    pub labels: Vec<String>,
    /// Whether their order was declared.
    pub is_ordered: bool,
    /// Their type before they were converted to text.
    pub label_type: LabelType,
}

impl Coding {
    /// Makes a coding of text labels in no particular order.
    pub(crate) fn from_words(labels: Vec<String>) -> Self {
        Self { labels, ..Self::default() }
    }

    /// Returns the label that the code in `cell` stands for.
    pub(crate) fn label(&self, cell: f64) -> Option<&str> {
        self.labels.get((cell as usize).checked_sub(1)?).map(String::as_str)
    }
}
