//! A metric as a manifest stores it: enough to report on its rows without its code.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::metric::{Goal, Metric};
use crate::figure_options::on_one_line;

/// What a report needs to know of a metric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MetricInfo {
    /// The name in files.
    pub name: &'static str,
    /// The name on an axis.
    pub label: &'static str,
    /// The value that it should tend to.
    pub goal: Option<Goal>,
    /// Its least and greatest values.
    pub range: (f64, f64),
    /// What tells one version of its code from another; empty for ours.
    pub fingerprint: &'static str,
}

/// `text` for good, since a row's key holds its metric's name so. Each text is kept once.
fn interned(text: &str) -> &'static str {
    static KEPT: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let text = kept.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    kept.insert(text);
    text
}

impl MetricInfo {
    pub(crate) fn new(
        [name, label, fingerprint]: [&str; 3],
        goal: Option<Goal>,
        range: (f64, f64),
    ) -> Self {
        let [name, label, fingerprint] = [name, &on_one_line(label), fingerprint].map(interned);
        Self {
            name,
            label,
            goal,
            range: (range.0.max(f64::MIN), range.1.min(f64::MAX)),
            fingerprint,
        }
    }

    pub(crate) fn of(metric: &dyn Metric, fingerprint: &str) -> Self {
        Self::new([metric.name(), metric.label(), fingerprint], metric.goal(), metric.range())
    }

    /// The error that `value` stands for, if this metric measures one that should go to 0.
    pub fn error(self, value: f64) -> Option<f64> {
        self.goal.map(|goal| if goal == Goal::Zero { value } else { 1.0 - value })
    }

    /// Whether any fit could score `value`. A mean of correlations can round to just above 1.
    pub(crate) fn allows(self, value: f64) -> bool {
        self.range.0 <= value && value - self.range.1 <= 1e-9 * self.range.1.abs()
    }
}
