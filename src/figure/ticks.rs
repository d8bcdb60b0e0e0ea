//! Chooses the ticks of an axis: as many as its length has room to label.

use super::axis::{Axis, Scale, Tick};
use super::text::text_width;

/// A linear axis has at most this many intervals between its ticks.
const MAX_INTERVALS: f64 = 8.0;

/// Over more decades than this, a log axis has no ticks between the powers of ten.
const MAX_DETAILED_DECADES: f64 = 7.0;

/// A log axis of fewer decades than this also labels some multiples of the powers of ten.
const FEW_DECADES: f64 = 1.9;

/// The least space between labels that stand side by side.
const HORIZONTAL_SPACE: f64 = 7.0;

/// The least distance between labels that stand above each other.
const VERTICAL_DISTANCE: f64 = 19.0;

/// An axis as it lies on the page.
#[derive(Clone, Copy)]
pub(super) struct Ruler {
    pub scale: Scale,
    pub length: f64,
    pub is_vertical: bool,
}

impl Ruler {
    /// Returns the densest ticks of `axis` whose labels do not collide. Categories keep every label.
    pub(super) fn ticks(self, axis: &Axis) -> Vec<Tick> {
        let Scale { low, high, is_log } = self.scale;
        if !axis.fixed_ticks.is_empty() {
            let strides = 1..=if axis.is_categorical { 1 } else { axis.fixed_ticks.len() };
            return self.densest(strides.map(|stride| thinned(&axis.fixed_ticks, stride)));
        }
        if is_log {
            let decades = high.log10() - low.log10();
            let multiples: &[&[u8]] = if decades < FEW_DECADES { &[&[2, 5], &[3]] } else { &[] };
            let dense = multiples.iter().map(|digits| log_ticks(low, high, digits, 1));
            let sparse = (1..=decades as i32 + 1).map(|stride| log_ticks(low, high, &[], stride));
            let ticks = self.densest(dense.chain(sparse));
            // Limits that the user chose can be too close for two such labels.
            if decades >= 1.0 || labelled(&ticks).count() >= 2 {
                return ticks;
            }
        }
        let least_step = ((high - low) / MAX_INTERVALS).max(f64::from(axis.is_integer));
        let exponent = least_step.log10().floor() as i32;
        let with_steps = |digits: &[f64]| {
            let steps = (exponent..exponent + 3)
                .flat_map(|exponent| {
                    digits.iter().map(move |digit| digit * 10.0_f64.powi(exponent))
                })
                .filter(|&step| step >= least_step);
            self.densest(steps.map(|step| linear_ticks(low, high, step)))
        };
        // One label gives no scale, so a short axis may need a step that is less round.
        let round = with_steps(&[1.0, 2.0, 5.0]);
        if round.len() >= 2 { round } else { with_steps(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]) }
    }

    /// The first of the `candidates` that has room for its labels, or else the last, without the
    /// ticks that lie outside the range.
    fn densest(self, candidates: impl Iterator<Item = Vec<Tick>>) -> Vec<Tick> {
        let mut chosen = Vec::new();
        for candidate in candidates {
            chosen = candidate;
            // A tick on a limit may miss it by rounding.
            chosen.retain(|&(value, _)| (-1e-9..=1.0 + 1e-9).contains(&self.scale.fraction(value)));
            if self.has_room(&chosen) {
                break;
            }
        }
        chosen
    }

    fn has_room(self, ticks: &[Tick]) -> bool {
        labelled(ticks).zip(labelled(ticks).skip(1)).all(|((a, a_label), (b, b_label))| {
            let distance = self.length * (self.scale.fraction(*b) - self.scale.fraction(*a)).abs();
            let side_by_side = text_width(a_label).midpoint(text_width(b_label)) + HORIZONTAL_SPACE;
            distance >= if self.is_vertical { VERTICAL_DISTANCE } else { side_by_side }
        })
    }
}

fn labelled(ticks: &[Tick]) -> impl Iterator<Item = &Tick> {
    ticks.iter().filter(|(_, label)| !label.is_empty())
}

/// Sorts the `ticks`, and keeps the label of every `stride`th.
fn thinned(ticks: &[Tick], stride: usize) -> Vec<Tick> {
    let mut ticks = ticks.to_vec();
    ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, (_, label)) in ticks.iter_mut().enumerate().filter(|(index, _)| index % stride != 0) {
        label.clear();
    }
    ticks
}

/// Returns ticks at the multiples of `step` that cover `low` to `high`. The labels have just enough
/// digits to differ.
fn linear_ticks(low: f64, high: f64, step: f64) -> Vec<Tick> {
    let magnitude = low.abs().max(high.abs());
    // The step has one significant digit.
    let last_place = (1.01 * step).log10().floor();
    let decimals = (-last_place).max(0.0) as usize;
    let tick = |index: u8| {
        let position = ((low / step).floor() + f64::from(index)) * step;
        let label = if position == 0.0 {
            "0".to_owned()
        } else if (1e-4..1e6).contains(&magnitude) {
            format!("{position:.decimals$}")
        } else {
            let digits = ((1.000_001 * position.abs()).log10().floor() - last_place) as usize;
            format!("{position:.digits$e}")
        };
        (position, label.replace('-', "−"))
    };
    (0..MAX_INTERVALS as u8 + 2).map(tick).collect()
}

/// Returns ticks at 1 to 9 times the powers of ten that cover `low` to `high`. Every `stride`th power
/// is labelled, and so are its multiples by `digits`.
fn log_ticks(low: f64, high: f64, digits: &[u8], stride: i32) -> Vec<Tick> {
    let last_digit = if high.log10() - low.log10() > MAX_DETAILED_DECADES { 1 } else { 9 };
    let is_plain = !digits.is_empty() && low >= 1e-3 && high < 1e5;
    let mut ticks = Vec::new();
    for exponent in low.log10().floor() as i32..=high.log10().ceil() as i32 {
        for digit in 1..=last_digit {
            let position = f64::from(digit) * 10.0_f64.powi(exponent);
            let label = if is_plain && (digit == 1 || digits.contains(&digit)) {
                format!("{position:.*}", (-exponent).max(0) as usize)
            } else if digit == 1 && exponent % stride == 0 {
                power_of_ten(exponent)
            } else {
                String::new()
            };
            ticks.push((position, label));
        }
    }
    ticks
}

/// The digits 0 to 9 as superscripts.
const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];

/// Formats a power of ten with Unicode superscripts, as in 10⁻³.
fn power_of_ten(exponent: i32) -> String {
    let superscript = |c: char| c.to_digit(10).map_or('⁻', |digit| SUPERSCRIPTS[digit as usize]);
    "10".chars().chain(exponent.to_string().chars().map(superscript)).collect()
}

/// Sets the label of a tick on an axis of numbers as LaTeX's mathematics.
pub(super) fn number_in_latex(value: f64, label: &str) -> String {
    let label = label.replace('−', "-");
    if label.ends_with(SUPERSCRIPTS) {
        format!("$10^{{{}}}$", value.log10().round() + 0.0)
    } else if let Some((mantissa, exponent)) = label.split_once('e') {
        format!("${mantissa}{{\\cdot}}10^{{{exponent}}}$")
    } else {
        format!("${label}$")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_short_axis_has_enough_labels_to_give_its_scale() {
        let scale = Scale { low: -0.42, high: 0.42, is_log: false };
        let ticks = Ruler { scale, length: 110.0, is_vertical: false }.ticks(&Axis::default());
        assert_eq!(ticks.len(), 3);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn labels_never_collide_and_state_their_values(
            start in -12.0..12.0_f64,
            span in -3.0..3.0_f64,
            length in 60.0..700.0_f64,
            is_log: bool,
        ) {
            let low = 10.0_f64.powf(start);
            let scale = Scale { low, high: low * (1.0 + 10.0_f64.powf(span)), is_log };
            let ruler = Ruler { scale, length, is_vertical: false };
            let ticks = ruler.ticks(&Axis::default());
            prop_assert!(ruler.has_room(&ticks));
            for (value, label) in labelled(&ticks).filter(|(_, label)| !label.ends_with(SUPERSCRIPTS)) {
                let stated: f64 = label.replace('−', "-").parse().unwrap();
                prop_assert!((stated / value - 1.0).abs() < 1e-9, "{label} at {value}");
            }
        }
    }
}
