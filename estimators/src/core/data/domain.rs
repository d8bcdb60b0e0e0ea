//! The set of values that an estimator can model.

/// The values that an estimator can model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Domain {
    /// Any real numbers.
    #[default]
    Real,
    /// The values 0 and 1.
    Binary,
    /// Non-negative integers.
    Counts,
}

impl Domain {
    /// Whether `y` is in the domain or missing. It has no branch on `y`, so that a loop over it is vectorised.
    #[inline]
    pub(crate) fn holds(self, y: f64) -> bool {
        y.is_nan()
            | match self {
                Self::Real => true,
                Self::Binary => (y == 0.0) | (y == 1.0),
                Self::Counts => y == (y as u64) as f64,
            }
    }
}
