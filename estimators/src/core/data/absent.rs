//! The meaning of a cell that a sparse table does not store.

use crate::core::settings::choices;

choices! {
    /// The meaning of a cell that a sparse table does not store.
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

    /// Whether `value` is what an absent cell stands for, so that it need not be stored.
    #[inline]
    pub(crate) fn is(self, value: f64) -> bool {
        if self == Self::Zero { value == 0.0 } else { value.is_nan() }
    }
}
