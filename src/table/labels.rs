//! Decides when two spellings are the same label, and looks labels up by that rule.
//!
//! There are three levels, each of which merges more spellings: [`normalized`], [`canonical`] and [`folded`].

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::field::is_padding;

/// 2⁵³. Every integer below this is an exact `f64`.
const EXACT_INTEGERS: f64 = 9_007_199_254_740_992.0;

/// Removes the differences that cannot be seen: converts `label` to Unicode NFC, with single ordinary spaces.
pub fn normalized(label: &str) -> Cow<'_, str> {
    if label.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Cow::Borrowed(label);
    }
    let words: Vec<&str> = label.split(is_padding).filter(|word| !word.is_empty()).collect();
    Cow::Owned(words.join(" ").nfc().collect())
}

/// Returns the plain digits of `label` if it is an integer in a form such as `00101`, `101.0` or R's `1e+05`.
fn integer_digits(label: &str) -> Option<String> {
    let (digits, fraction) = label.split_once('.').unwrap_or((label, ""));
    let is_plain = !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && fraction.bytes().all(|byte| byte == b'0');
    if is_plain {
        // Long ids have more digits than an f64, so they stay text.
        let significant = digits.trim_start_matches('0');
        return Some(if significant.is_empty() { "0" } else { significant }.to_owned());
    }
    let value: f64 = label.parse().ok()?;
    let is_written_by_a_program = label.starts_with('-') || label.contains("e+");
    // Adding 0 turns −0 into 0.
    (is_written_by_a_program && value.fract() == 0.0 && value.abs() < EXACT_INTEGERS)
        .then(|| (value + 0.0).to_string())
}

/// Normalises `label` and writes an integer in plain digits, which undoes what programs do to a
/// label when they save it.
pub fn canonical(label: &str) -> String {
    let label = normalized(label);
    integer_digits(&label).unwrap_or_else(|| label.into_owned())
}

/// Returns the canonical spelling in lower case.
pub fn folded(label: &str) -> String {
    canonical(label).to_lowercase()
}

/// Maps each key to its position, or to `None` if the key occurs more than once.
pub fn unique_positions<K: std::hash::Hash + Eq>(
    keys: impl Iterator<Item = (K, usize)>,
) -> HashMap<K, Option<usize>> {
    let mut positions = HashMap::new();
    for (key, position) in keys {
        positions.entry(key).and_modify(|known| *known = None).or_insert(Some(position));
    }
    positions
}

/// Finds a label as it is spelled, or else by its canonical spelling if only one label has that.
///
/// Case matters, since a label in another case may be a new one.
pub struct LabelIndex {
    exact: HashMap<String, usize>,
    /// Built on the first lookup that `exact` cannot answer.
    canonical: OnceCell<HashMap<String, Option<usize>>>,
}

impl LabelIndex {
    pub fn new(exact: HashMap<String, usize>) -> Self {
        Self { exact, canonical: OnceCell::new() }
    }

    pub fn from_labels(labels: &[String]) -> Self {
        Self::new(labels.iter().cloned().zip(0..).collect())
    }

    /// Returns the position of `label`.
    pub fn find(&self, label: &str) -> Option<usize> {
        if let Some(&position) = self.exact.get(label) {
            return Some(position);
        }
        let by_canonical = self.canonical.get_or_init(|| {
            unique_positions(
                self.exact.iter().map(|(known, &position)| (canonical(known), position)),
            )
        });
        *by_canonical.get(&canonical(label))?
    }
}
