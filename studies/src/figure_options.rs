//! How a study is drawn and tabulated. None of it changes a row.

use std::collections::BTreeMap;

use latentkit_estimators::choices;
use serde::{Deserialize, Serialize};

choices! {
    /// How an axis is spaced.
    pub enum Scale {
        /// Equal differences take equal distances.
        Linear,
        /// Equal ratios take equal distances.
        Log,
    }
}

/// How a study is drawn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FigureOptions {
    /// What runs along the horizontal axis: `n`, `scenario` or a swept parameter. If it is empty, the report chooses.
    pub x: String,
    /// The metrics to draw. Empty means all.
    pub metrics: Vec<String>,
    /// The number of panels in a row. With 0, the report chooses.
    pub columns: usize,
    /// The spacing of the horizontal axis.
    pub x_scale: Option<Scale>,
    /// The spacing of the vertical axis.
    pub y_scale: Option<Scale>,
    /// The ends of the horizontal axis.
    pub x_limits: Option<(f64, f64)>,
    /// The ends of the vertical axis.
    pub y_limits: Option<(f64, f64)>,
    /// The name of the horizontal axis.
    pub x_label: Option<String>,
    /// The name of the vertical axis.
    pub y_label: Option<String>,
    /// For an estimator's id, or its id and swept values, its name in figures and tables.
    pub legend: BTreeMap<String, String>,
    /// Curves to draw over the results.
    pub curve: Vec<Overlay>,
}

/// A curve of the user's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overlay {
    /// Its name in the legend.
    pub label: String,
    /// Its points, as the axes show them.
    pub points: Vec<(f64, f64)>,
    /// The only scenario whose panels get it.
    pub scenario: Option<String>,
    /// The only metric whose panels get it.
    pub metric: Option<String>,
}

/// How a study's tables are laid out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableOptions {
    /// Put estimators in columns and sizes in rows, as they are whenever the figure's axis is not n.
    pub estimators_across: bool,
    /// A fixed number of decimals, in place of those that the standard error leaves meaningful.
    pub decimals: Option<u8>,
    /// Leave out the standard errors.
    pub means_only: bool,
    /// The sizes that get a column. Empty means as many as fit.
    pub sizes: Vec<usize>,
}

/// Replaces each run of line breaks and other control characters in `label` by a space.
pub(crate) fn on_one_line(label: &str) -> String {
    let is_break = |c: char| c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c);
    label.split(is_break).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
