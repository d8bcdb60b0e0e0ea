//! Chooses the range of an axis.

use serde::Serialize;

/// The margin left beyond the data, as a fraction of their range.
const PADDING: f64 = 0.05;

/// The margin left above an upper bound, as a fraction of the range, so that markers on the bound are not clipped.
const BOUND_PADDING: f64 = 0.02;

/// A log axis spans at least this many decades, so that it has labelled ticks.
const MIN_DECADES: f64 = 1.05;

/// The coordinates (x, y), of data or on the page.
pub(crate) type Point = (f64, f64);

/// A position on an axis, with its label. A minor tick has an empty label.
pub(super) type Tick = (f64, String);

/// An axis, whose range follows the data unless limits are set.
#[derive(Clone, Default)]
pub(crate) struct Axis {
    pub(super) label: String,
    is_log: bool,
    /// An interval to include in the range, in addition to the data.
    included: Option<(f64, f64)>,
    /// Ticks to use in place of round numbers.
    pub(super) fixed_ticks: Vec<Tick>,
    /// Whether the fixed ticks name categories, so that none may be left out.
    pub(super) is_categorical: bool,
    /// Whether only whole numbers get ticks.
    pub(super) is_integer: bool,
    /// The range, regardless of the data.
    limits: Option<(f64, f64)>,
    /// The greatest value that the quantity can have.
    upper_bound: Option<f64>,
}

/// Returns the least and the greatest of `values`, ignoring NaN, or (∞, −∞) if there are none.
pub(crate) fn min_max(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (low.min(value), high.max(value))
    })
}

impl Axis {
    pub(crate) fn linear(label: &str) -> Self {
        Self { label: label.to_owned(), ..Self::default() }
    }

    pub(crate) fn log(label: &str) -> Self {
        Self { is_log: true, ..Self::linear(label) }
    }

    /// Makes an axis whose positions 0, 1, 2, … are labelled with `names`.
    pub(crate) fn categorical(label: &str, names: Vec<String>) -> Self {
        let count = names.len() as f64;
        let ticks = (0..).map(f64::from).zip(names).collect();
        Self { is_categorical: true, ..Self::with_ticks(label, ticks) }.including(-0.3, count - 0.7)
    }

    /// Makes an axis of the integers from 0 to `last`.
    pub(crate) fn integers(label: &str, last: usize) -> Self {
        Self { is_integer: true, ..Self::linear(label) }.including(0.0, last as f64)
    }

    /// Makes a linear axis that has only the given ticks.
    pub(crate) fn with_ticks(label: &str, fixed_ticks: Vec<Tick>) -> Self {
        Self { fixed_ticks, ..Self::linear(label) }
    }

    /// Extends the range to include the interval from `low` to `high`.
    pub(crate) fn including(self, low: f64, high: f64) -> Self {
        Self { included: Some((low, high)), ..self }
    }

    /// Ends the range just above `bound`, where padding would otherwise take it further.
    pub(crate) fn bounded_above(self, bound: f64) -> Self {
        Self { upper_bound: Some(bound), ..self }
    }

    /// Applies the user's choice of scale, limits and label. Without `is_log` the scale stays,
    /// except that a lower limit of 0 or less makes it linear. Without `limits` the range follows
    /// the data.
    pub(crate) fn overridden(
        self,
        is_log: Option<bool>,
        limits: Option<(f64, f64)>,
        label: Option<&str>,
    ) -> Self {
        let is_log = is_log.unwrap_or(self.is_log && limits.is_none_or(|(low, _)| low > 0.0));
        Self { is_log, limits, label: label.map_or(self.label, str::to_owned), ..self }
    }

    pub(super) fn is_log(&self) -> bool {
        self.is_log
    }

    /// Returns whether `value` has a position on this scale, with room to pad the range without overflow.
    pub(super) fn can_show(&self, value: f64) -> bool {
        value.abs() < 1e300 && (!self.is_log || value > 1e-300)
    }

    /// Returns the lower and the upper end of the axis for the data `values`.
    ///
    /// Fixed limits are returned as they are. Otherwise the range covers the values and any
    /// included interval, with a margin of [`PADDING`] that is cut short just above any upper
    /// bound. A log axis spans at least [`MIN_DECADES`].
    fn range(&self, values: impl Iterator<Item = f64>) -> (f64, f64) {
        if let Some(limits) = self.limits {
            return limits;
        }
        let to_scale = |value: f64| if self.is_log { value.log10() } else { value };
        let included = self.included.map_or([f64::NAN; 2], <[f64; 2]>::from);
        let shown = values.chain(included).filter(|&value| self.can_show(value));
        let (mut low, mut high) = match min_max(shown.map(to_scale)) {
            (low, high) if low <= high => (low, high),
            _ => (0.0, 1.0),
        };
        let span = high - low;
        let padding = if self.is_log {
            (PADDING * span).max((MIN_DECADES - span) / 2.0)
        } else if span > 1e-9 * high.abs() {
            PADDING * span
        } else if high == 0.0 {
            1.0
        } else {
            PADDING * high.abs()
        };
        low -= padding;
        high += padding;
        let bound = self.upper_bound.map_or(f64::INFINITY, to_scale);
        high -= (high - bound - BOUND_PADDING * (high - low)).max(0.0);
        if self.is_log {
            (10.0_f64.powf(low.min(high - MIN_DECADES)), 10.0_f64.powf(high))
        } else {
            (low, high)
        }
    }
}

/// The range of an axis, which maps values to positions along it.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) struct Scale {
    pub low: f64,
    pub high: f64,
    pub is_log: bool,
}

impl Scale {
    /// The range that `axis` chooses for the data `values`.
    pub(super) fn new(axis: &Axis, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = axis.range(values);
        Self { low, high, is_log: axis.is_log }
    }

    /// The position of `value`, which is 0 at the lower end and 1 at the upper.
    pub(super) fn fraction(self, value: f64) -> f64 {
        let Self { low, high, is_log } = self;
        if is_log {
            (value.ln() - low.ln()) / (high.ln() - low.ln())
        } else {
            (value - low) / (high - low)
        }
    }

    /// Moves `value` to within `margin` times the length of the axis from its ends.
    pub(super) fn clamp(self, value: f64, margin: f64) -> f64 {
        let Self { low, high, is_log } = self;
        if is_log {
            let factor = (high / low).powf(margin);
            value.max(low / factor).min(high * factor)
        } else {
            let distance = (high - low) * margin;
            value.max(low - distance).min(high + distance)
        }
    }
}
