//! The `[figure]` and `[table]` of a study file.

use std::collections::BTreeMap;

use latentkit_estimators::{Result, Settings, choices};
use serde::{Deserialize, Serialize};

use super::measure::Measure;
use super::values::{Colours, FontSize, Length, Wording};

/// The size of a figure's text in points, which most journals accept.
const DEFAULT_FONT_SIZE: f64 = 8.0;

/// The least width of a panel, and that of the labels beside the first, in multiples of the font size.
const MIN_PANEL_EMS: f64 = 7.0;
const LABEL_EMS: f64 = 5.0;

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
    /// The metrics and performance measures to draw. Empty means every metric.
    pub metrics: Vec<String>,
    /// The estimands, or families of them, whose measures and intervals are drawn. Empty means all.
    pub estimands: Vec<String>,
    /// The ids of the estimators to draw. Empty means all.
    pub estimators: Vec<String>,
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
    /// The name of the vertical axis, for the first metric or measure that is drawn.
    pub y_label: Option<String>,
    /// For an estimator's id, or its id and swept values, its name in figures and tables.
    pub legend: BTreeMap<String, String>,
    /// Curves to draw over the results.
    pub curve: Vec<Overlay>,
    /// The width of the whole figure on paper.
    pub width: Option<Length>,
    /// The height of each panel's plotting area, as a multiple of its width.
    pub aspect: Option<f64>,
    /// The size of the text.
    pub font_size: Option<FontSize>,
    /// The text above the panels.
    pub title: Option<Wording>,
    /// The text under the legend.
    pub caption: Option<Wording>,
    /// The colours of the curves.
    #[serde(alias = "colors")]
    pub colours: Option<Colours>,
    /// Whether greys replace the colours.
    #[serde(alias = "greyscale")]
    pub grayscale: bool,
    /// Whether each replicate's value is drawn behind the means.
    pub replicates: bool,
    /// For a label as it is shown, the LaTeX that replaces it in `.tex` files.
    pub latex: BTreeMap<String, String>,
}

impl FigureOptions {
    /// The size of the text, in points.
    pub fn font_points(&self) -> f64 {
        self.font_size.map_or(DEFAULT_FONT_SIZE, f64::from)
    }

    /// The least width in points that holds the chosen number of `columns` of panels, or else one.
    pub fn min_width(&self) -> f64 {
        self.font_points() * (LABEL_EMS + MIN_PANEL_EMS * self.columns.max(1) as f64)
    }

    /// A copy in which `changes` replace the options of the same names. They are not checked
    /// against each other. A list of `metrics`, `estimators` or `colours` may be one text, with commas.
    pub fn updated(&self, changes: &Settings) -> Result<Self> {
        let mut canonical = Settings::default();
        for name in changes.names() {
            let key = match name {
                "colors" => "colours",
                "greyscale" => "grayscale",
                _ => name,
            };
            canonical = match changes.value::<String>(name) {
                Some(text)
                    if ["metrics", "estimators", "colours"].contains(&key)
                        && !text.contains('(') =>
                {
                    canonical.with_value(key, text.split(',').map(str::trim).collect::<Vec<_>>())
                }
                _ => canonical.with_value(key, changes.value::<serde_json::Value>(name)),
            };
        }
        canonical.apply(self)
    }

    /// Whether the estimator with this `id` is drawn.
    pub fn draws_estimator(&self, id: &str) -> bool {
        self.estimators.is_empty() || self.estimators.iter().any(|drawn| drawn == id)
    }

    /// The performance measures among those to draw. A name in `metrics` that one of the study's
    /// own metrics has, as `is_metric` tells, stands for that metric.
    pub fn measures(&self, is_metric: impl Fn(&str) -> bool) -> Vec<Measure> {
        let names = self.metrics.iter().filter(|name| !is_metric(name));
        names.filter_map(|name| Measure::named(name)).collect()
    }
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
    /// The metrics that get a table in LaTeX. Empty means all.
    pub metrics: Vec<String>,
    /// Whether the LaTeX tables have the verdicts, as they do unless this is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<bool>,
    /// The performance measures that get a column. Empty means the first six.
    pub measures: Vec<String>,
}

/// Replaces each run of line breaks and other control characters in `label` by a space.
pub(crate) fn on_one_line(label: &str) -> String {
    let is_break = |c: char| c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c);
    label.split(is_break).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
