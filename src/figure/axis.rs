//! Chooses the range and the ticks of an axis.

/// The margin left beyond the data, as a fraction of their range.
const PADDING: f64 = 0.05;

/// The margin left above an upper bound, as a fraction of the range, so that markers on the bound are not clipped.
const BOUND_PADDING: f64 = 0.02;

/// A log axis spans at least this many decades, so that it has labelled ticks.
const MIN_DECADES: f64 = 1.05;

/// A log axis labels at most this many powers of ten. Over more decades it has no minor ticks.
const MAX_LABELLED_DECADES: f64 = 7.0;

/// A linear axis has at most this many ticks, so that their labels do not collide.
const MAX_TICKS: usize = 12;

/// The coordinates (x, y), of data or on the page.
pub(crate) type Point = (f64, f64);

/// A position on an axis, with its label. A minor tick has an empty label.
type Tick = (f64, String);

/// An axis, whose range follows the data unless limits are set.
#[derive(Clone, Default)]
pub(crate) struct Axis {
    pub(super) label: String,
    is_log: bool,
    /// An interval to include in the range, in addition to the data.
    included: Option<(f64, f64)>,
    /// Ticks to use in place of round numbers.
    pub(super) fixed_ticks: Vec<Tick>,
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
        Self::with_ticks(label, (0..).map(f64::from).zip(names).collect())
            .including(-0.3, count - 0.7)
    }

    /// Makes an axis of the integers from 0 to `last`, with ticks at the multiples of 1, 2, 5, 10, 20, ….
    pub(crate) fn integers(label: &str, last: usize) -> Self {
        let mut steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
        let step = steps.find(|step| last / step < MAX_TICKS).unwrap_or(1);
        let ticks = (0..=last).step_by(step).map(|value| (value as f64, value.to_string()));
        Self::with_ticks(label, ticks.collect()).including(0.0, last as f64)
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
    pub(super) fn range(&self, values: impl Iterator<Item = f64>) -> (f64, f64) {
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

    /// Returns the ticks between `low` and `high`.
    pub(super) fn ticks(&self, low: f64, high: f64) -> Vec<Tick> {
        let mut ticks = if !self.fixed_ticks.is_empty() {
            self.fixed_ticks.clone()
        } else if self.is_log {
            log_ticks(low, high)
        } else {
            linear_ticks(low, high)
        };
        ticks.retain(|(position, _)| (low..=high).contains(position));
        ticks
    }
}

/// Returns [`MAX_TICKS`] ticks at round numbers from `low` on, about five of them up to `high`. The
/// caller drops those beyond. The labels have just enough digits to differ.
fn linear_ticks(low: f64, high: f64) -> Vec<Tick> {
    let step = kuva::render::render_utils::compute_tick_step(low, high, 5);
    let magnitude = low.abs().max(high.abs());
    let shows_step = |&decimals: &i32| {
        let scaled = step * 10.0_f64.powi(decimals);
        scaled >= 0.5 && scaled.fract().abs() < 1e-6
    };
    let decimals = (0..12).find(shows_step).unwrap_or(12) as usize;
    let mantissa_decimals = (magnitude / step).log10().ceil().clamp(1.0, 9.0) as usize;
    let tick = |index: usize| {
        let position = ((low / step).ceil() + index as f64) * step;
        let label = if position == 0.0 {
            "0".to_owned()
        } else if (1e-4..1e6).contains(&magnitude) {
            format!("{position:.decimals$}")
        } else {
            format!("{position:.mantissa_decimals$e}")
        };
        (position, label.replace('-', "−"))
    };
    (0..MAX_TICKS).map(tick).collect()
}

/// Returns ticks at 1 to 9 times the powers of ten that cover `low` to `high`. The powers are
/// labelled, and on an axis of under 1.9 decades so are 2 and 5 times them.
///
/// Over more than [`MAX_LABELLED_DECADES`], only the powers have ticks and only some have labels.
fn log_ticks(low: f64, high: f64) -> Vec<Tick> {
    let decades = (high / low).log10();
    let label_stride = (decades / MAX_LABELLED_DECADES).ceil() as i32;
    let last_digit = if decades > MAX_LABELLED_DECADES { 1 } else { 9 };
    let mut ticks = Vec::new();
    for exponent in low.log10().floor() as i32..=high.log10().ceil() as i32 {
        for digit in 1..=last_digit {
            let position = f64::from(digit) * 10.0_f64.powi(exponent);
            let label = match digit {
                1 | 2 | 5 if decades < 1.9 && (-3..=4).contains(&exponent) => {
                    format!("{position:.*}", (-exponent).max(0) as usize)
                }
                1 if exponent % label_stride == 0 => power_of_ten(exponent),
                _ => String::new(),
            };
            ticks.push((position, label));
        }
    }
    ticks
}

/// Formats a power of ten with Unicode superscripts, as in 10⁻³.
fn power_of_ten(exponent: i32) -> String {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let superscript = |c: char| c.to_digit(10).map_or('⁻', |digit| DIGITS[digit as usize]);
    "10".chars().chain(exponent.to_string().chars().map(superscript)).collect()
}
