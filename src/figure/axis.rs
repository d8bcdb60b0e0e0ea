//! The range and ticks of an axis.

/// An axis, which fits itself to the data unless given a range.
#[derive(Clone, Default)]
pub(crate) struct Axis {
    label: String,
    log: bool,
    range: Option<(f64, f64)>,
    /// Ticks with their labels, in place of round numbers.
    chosen_ticks: Vec<(f64, String)>,
    /// Ends that hold whatever the data.
    limits: Option<(f64, f64)>,
    /// The greatest value that the quantity can have.
    ceiling: Option<f64>,
}

/// Space left beyond the data, as a share of its span.
const PADDING: f64 = 0.05;

impl Axis {
    pub(crate) fn linear(label: &str) -> Self {
        Self { label: label.to_owned(), ..Self::default() }
    }

    pub(crate) fn log(label: &str) -> Self {
        Self { log: true, ..Self::linear(label) }
    }

    /// An axis whose positions 0, 1, 2, … bear these names.
    pub(crate) fn categories(label: &str, names: Vec<String>) -> Self {
        Self {
            range: Some((-0.3, names.len() as f64 - 0.7)),
            chosen_ticks: (0..).map(f64::from).zip(names).collect(),
            ..Self::linear(label)
        }
    }

    /// An axis of the whole numbers from `first` to `last`, with few enough ticks that their labels do not collide.
    pub(crate) fn whole_numbers(label: &str, first: usize, last: usize) -> Self {
        const MOST_TICKS: usize = 12;
        let mut steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
        let step = steps.find(|step| (last - first) / step < MOST_TICKS).unwrap_or(1);
        let ticks = (first..=last).filter(|value| value % step == 0);
        Self::with_ticks(label, ticks.map(|value| (value as f64, value.to_string())).collect())
            .covering(first as f64, last as f64)
    }

    /// A linear axis with ticks at these values only.
    pub(crate) fn with_ticks(label: &str, ticks: Vec<(f64, String)>) -> Self {
        Self { chosen_ticks: ticks, ..Self::linear(label) }
    }

    /// Shows at least `low` to `high`.
    pub(crate) fn covering(self, low: f64, high: f64) -> Self {
        Self { range: Some((low, high)), ..self }
    }

    /// Ends no further than just above `ceiling`.
    pub(crate) fn at_most(self, ceiling: f64) -> Self {
        Self { ceiling: Some(ceiling), ..self }
    }

    /// This axis with whichever of a spacing, limits and a label are given.
    pub(crate) fn restyled(
        mut self,
        log: Option<bool>,
        limits: Option<(f64, f64)>,
        label: Option<&str>,
    ) -> Self {
        self.log = log.unwrap_or(self.log && limits.is_none_or(|(low, _)| low > 0.0));
        Self { limits, label: label.map_or(self.label, str::to_owned), ..self }
    }

    pub(super) fn label(&self) -> &str {
        &self.label
    }

    /// The ticks that were chosen, with their names.
    pub(super) fn names(&self) -> &[(f64, String)] {
        &self.chosen_ticks
    }

    pub(super) fn is_log(&self) -> bool {
        self.log
    }

    pub(super) fn can_show(&self, value: f64) -> bool {
        value.abs() < 1e300 && (!self.log || value > 1e-300)
    }

    /// The ends of the axis for these values.
    pub(super) fn span(&self, values: impl Iterator<Item = f64>) -> (f64, f64) {
        if let Some(limits) = self.limits {
            return limits;
        }
        let wanted = self.range.into_iter().flat_map(|(low, high)| [low, high]);
        let positions = values
            .chain(wanted)
            .filter(|&value| self.can_show(value))
            .map(|value| if self.log { value.log10() } else { value });
        let (low, high) = positions
            .fold(None, |ends: Option<(f64, f64)>, at| {
                Some(ends.map_or((at, at), |(low, high)| (low.min(at), high.max(at))))
            })
            .unwrap_or((0.0, 1.0));
        let padding = match (self.log, high - low) {
            // A log axis spans a decade at least, so that it has ticks.
            (true, span) => (PADDING * span).max((1.05 - span) / 2.0),
            (false, span) if span > 1e-9 * high.abs() => PADDING * span,
            (false, _) if high == 0.0 => 1.0,
            (false, _) => PADDING * high.abs(),
        };
        let ceiling =
            self.ceiling.map_or(f64::INFINITY, |top| if self.log { top.log10() } else { top });
        let (low, high) = (low - padding, high + padding);
        let excess = (high - ceiling - 0.02 * (high - low)).max(0.0);
        let (low, high) =
            (if self.log { low.min(high - excess - 1.05) } else { low }, high - excess);
        if self.log { (10.0_f64.powf(low), 10.0_f64.powf(high)) } else { (low, high) }
    }

    /// The ticks between `low` and `high`, with their labels. Minor ones have none.
    pub(super) fn ticks(&self, (low, high): (f64, f64)) -> Vec<(f64, String)> {
        let ticks = match (self.chosen_ticks.is_empty(), self.log) {
            (false, _) => self.chosen_ticks.clone(),
            (true, true) => log_ticks(low, high),
            (true, false) => linear_ticks(low, high),
        };
        ticks.into_iter().filter(|(at, _)| (low..=high).contains(at)).collect()
    }
}

fn linear_ticks(low: f64, high: f64) -> Vec<(f64, String)> {
    let steps = kuva::render::render_utils::compute_tick_step(low, high, 5);
    let magnitude = low.abs().max(high.abs());
    let decimals = (0..12)
        .find(|&places| {
            (steps * 10.0_f64.powi(places)).fract().abs() < 1e-6
                && steps * 10.0_f64.powi(places) >= 0.5
        })
        .unwrap_or(12);
    let label = |at: f64| match (1e-4..1e6).contains(&magnitude) || at == 0.0 {
        true => format!("{at:.*}", if at == 0.0 { 0 } else { decimals as usize }),
        false => format!("{at:.*e}", (magnitude / steps).log10().ceil().clamp(1.0, 9.0) as usize),
    };
    let first = (low / steps).ceil();
    (0..12)
        .map(|index| (first + f64::from(index)) * steps + 0.0)
        .map(|at| (at, label(at).replace('-', "−")))
        .collect()
}

fn log_ticks(low: f64, high: f64) -> Vec<(f64, String)> {
    let (first, last) = (low.log10().floor() as i32, high.log10().ceil() as i32);
    let decades = (high / low).log10();
    let every = (decades / 7.0).ceil() as i32;
    let mut ticks = Vec::new();
    for exponent in first..=last {
        for digit in 1..=if decades > 7.0 { 1 } else { 9 } {
            let at = f64::from(digit) * 10.0_f64.powi(exponent);
            let label = match digit {
                1 | 2 | 5 if decades < 1.9 && (-3..=4).contains(&exponent) => {
                    format!("{at:.*}", (-exponent).max(0) as usize)
                }
                1 if exponent % every == 0 => power_of_ten(exponent),
                _ => String::new(),
            };
            ticks.push((at, label));
        }
    }
    ticks
}

fn power_of_ten(exponent: i32) -> String {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raised = exponent
        .to_string()
        .chars()
        .map(|c| c.to_digit(10).map_or('⁻', |digit| DIGITS[digit as usize]))
        .collect::<String>();
    format!("10{raised}")
}
