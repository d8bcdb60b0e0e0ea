//! What a cell is when a sparse table does not list it.

use crate::core::settings::choices;

choices! {
    /// What a cell is when a sparse table does not list it.
    pub enum Absent {
        /// It is 0, as in a table of counts.
        Zero,
        /// It was not observed, as in a table of ratings.
        Missing,
    }
}

impl Absent {
    /// The cell as a dense matrix holds it: 0 or NaN.
    pub fn value(self) -> f64 {
        if self == Self::Zero { 0.0 } else { f64::NAN }
    }

    /// Whether `value` is that cell.
    #[inline]
    pub(crate) fn is(self, value: f64) -> bool {
        if self == Self::Zero { value == 0.0 } else { value.is_nan() }
    }
}
