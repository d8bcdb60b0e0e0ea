//! The range that the numbers of a setting must lie in.

use std::fmt;
use std::ops::{Bound, RangeBounds};

/// The finite numbers between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval(pub Bound<f64>, pub Bound<f64>);

impl Interval {
    /// Every finite number.
    pub const FINITE: Self = Self(Bound::Unbounded, Bound::Unbounded);

    /// The interval of a range such as `1..=8` or `0.0..`.
    pub fn from_range<T: Copy + Into<f64>>(range: impl RangeBounds<T>) -> Self {
        Self(range.start_bound().map(|&x| x.into()), range.end_bound().map(|&x| x.into()))
    }

    /// The numbers above `low` and below `high`.
    pub const fn open(low: f64, high: f64) -> Self {
        Self(Bound::Excluded(low), Bound::Excluded(high))
    }
}

impl RangeBounds<f64> for Interval {
    fn start_bound(&self) -> Bound<&f64> {
        self.0.as_ref()
    }

    fn end_bound(&self) -> Bound<&f64> {
        self.1.as_ref()
    }
}

impl fmt::Display for Interval {
    /// Writes what follows `must be`, such as `from 1 to 8` or `above 0`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self(Bound::Included(low), Bound::Included(high)) = *self {
            return write!(f, "from {} to {}", format_end(low), format_end(high));
        }
        let condition = |bound, if_included: &str, if_excluded: &str| match bound {
            Bound::Included(end) => Some(format!("{if_included} {}", format_end(end))),
            Bound::Excluded(end) => Some(format!("{if_excluded} {}", format_end(end))),
            Bound::Unbounded => None,
        };
        match (condition(self.0, "at least", "above"), condition(self.1, "at most", "below")) {
            (Some(lower), Some(upper)) => write!(f, "{lower} and {upper}"),
            (Some(only), None) | (None, Some(only)) => f.write_str(&only),
            (None, None) => f.write_str("finite"),
        }
    }
}

/// Formats an end of an interval, with an exponent if it is very large or small.
fn format_end(end: f64) -> String {
    if end == 0.0 || (1e-4..1e6).contains(&end.abs()) {
        end.to_string()
    } else {
        format!("{end:e}")
    }
}
