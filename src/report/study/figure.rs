//! Plots a study's results, with a panel for each facet and metric and a curve for each estimator.
//!
//! The horizontal variable is the sample size, a swept parameter or the scenario. A facet is a set
//! of simulation conditions that differ only in that variable. A limit is the value that a metric
//! is expected to approach as the sample size grows.

use std::collections::HashMap;

use latentkit_studies::figure_options::{Colour, Scale};
use latentkit_studies::{Goal, MetricInfo, MetricKind, NULL_ENCODER};

use super::arrangement::{Condition, Curve, Facet, KeyParts, StudyReport, arm_key, key_parts};
use crate::figure::{Axis, Figure, Mark, Panel, Series, min_max};

/// More panels than this cannot be read. `wide.csv` has every curve.
pub(super) const MAX_PANELS: usize = 48;

/// A swept parameter with up to this many values gets a tick at each.
const MAX_LABELLED_VALUES: usize = 5;

/// A swept parameter gets a log axis if its greatest value is at least this many times its least.
const LOG_AXIS_RATIO: f64 = 50.0;

/// The half-width of a band, in Monte Carlo standard errors.
pub(super) const BAND_ERRORS: f64 = 2.0;

/// The estimators of one category are spread over this fraction of the distance to the next category.
const CATEGORY_WIDTH: f64 = 0.55;

/// Curves from the study file have styles from this index on, so that they follow the estimators in the legend.
const FIRST_OVERLAY_STYLE: usize = 100;

/// The colour of the curves from the study file.
const OVERLAY_COLOUR: Colour = Colour([0x55; 3]);

/// The legend entry of the error of an efficient estimator, and its style, which is dashed and follows the estimators'.
const BOUND_LABEL: &str = "Cramér–Rao bound";
const BOUND_STYLE: usize = FIRST_OVERLAY_STYLE - 2;

/// At most this many replicates are drawn behind each mean.
const MAX_DRAWN_REPLICATES: usize = 100;

/// The values of the first replicates, by key and sample size. It is empty unless they are drawn.
type ReplicateValues<'a> = HashMap<(KeyParts<'a>, usize), Vec<f64>>;

/// Plots each metric against the horizontal variable, in at most `max_facets` panels each. The
/// panels of a metric share their vertical axis.
pub(super) fn metric_rows(report: &StudyReport<'_>, max_facets: usize) -> Vec<Vec<Panel>> {
    let mut replicates = ReplicateValues::new();
    if report.options.replicates {
        for row in report.results.rows() {
            let values = replicates.entry((key_parts(row.key), row.n)).or_default();
            values.extend(row.value.filter(|_| values.len() < MAX_DRAWN_REPLICATES));
        }
    }
    let row = |metric: &MetricInfo| {
        let facets = report.facets.iter().take(max_facets);
        let mut row: Vec<Panel> =
            facets.map(|facet| results_panel(report, facet, metric, &replicates)).collect();
        // Objectives of different scenarios are not comparable.
        if metric.kind != MetricKind::Objective {
            share_y_axis(&mut row);
        }
        row
    };
    plotted_metrics(report).into_iter().map(row).collect()
}

/// The curves that have `metric` in `facet`, less those that the options leave out.
fn drawn_curves<'r, 'a>(
    report: &'r StudyReport<'a>,
    facet: &Facet<'a>,
    metric: &MetricInfo,
) -> Vec<&'r Curve<'a>> {
    let mut curves = report.curves_in(facet, metric);
    curves.retain(|curve| report.options.draws_estimator(curve.id));
    curves
}

/// Explains what the `panels` of the metrics show.
pub(super) fn metric_notes(report: &StudyReport<'_>, panels: &[Panel]) -> Vec<String> {
    let has_mark =
        |mark| panels.iter().flat_map(|panel| &panel.series).any(|series| series.mark == mark);
    let intervals = if has_mark(Mark::LineAndMarkers) { "bands" } else { "bars" };
    let has_null_encoder = report.curves.iter().any(|curve| curve.id == NULL_ENCODER);
    let has_limits = !has_null_encoder && (has_mark(Mark::Horizontal) || has_mark(Mark::Dotted));
    let has_more =
        report.design.cells.iter().any(|cell| cell.replicate_count() > MAX_DRAWN_REPLICATES);
    let dots =
        if has_more { format!("the first {MAX_DRAWN_REPLICATES}") } else { "single".to_owned() };
    Figure::default()
        .note(format!("Points are means over replicates, with {intervals} of ±{BAND_ERRORS} Monte Carlo standard errors."))
        .note_if(has_mark(Mark::Dots), format!("Small dots are {dots} replicates."))
        .note_if(has_null_encoder, "The null encoder is a baseline: it estimates each latent by the mean of the true latents.")
        .note_if(has_limits, "Dotted lines are the limits as n grows.")
        .note_if(has_mark(Mark::Trace), "Thin lines are the means that asymptotic theory predicts.")
        .notes
}

/// Plots the first metric against the median time of a fit. Returns `None` if the times are unknown.
pub(super) fn time_figure(report: &StudyReport<'_>) -> Option<Figure> {
    if !report.summary.iter().any(|summary| summary.seconds > 0.0) {
        return None;
    }
    let metric = plotted_metrics(report).first().copied().or(report.design.metrics.first())?;
    if report.facets.iter().all(|facet| report.curves_in(facet, metric).is_empty()) {
        return None;
    }
    let y = MetricAxis::new(report, metric, true);
    let mut panels = Vec::new();
    for facet in report.facets.iter().take(MAX_PANELS) {
        let mut series = Vec::new();
        for curve in drawn_curves(report, facet, metric) {
            let summaries = facet
                .conditions
                .iter()
                .filter_map(|condition| report.summary_at(condition, curve, metric));
            let points =
                summaries.map(|summary| (summary.seconds, y.plotted(summary.mean))).collect();
            series.push(Series { points, ..empty_series(report, curve, Mark::LineAndMarkers) });
        }
        panels.push(Panel::new(
            &facet.title,
            Axis::log("seconds for a fit"),
            y.axis.clone(),
            series,
        ));
    }
    share_y_axis(&mut panels);
    let charged = if report.results.charges_shared_work_once() { "the first" } else { "each" };
    let note = format!(
        "Each point is the median time and the mean result for one {}. Work that estimators share is charged to {charged}.",
        report.x_variable
    );
    Some(Figure::new(&report.design.title, panels).note(note))
}

/// Returns the metrics that the options choose for the figure, or else all, without those that have no values.
pub(super) fn plotted_metrics<'a>(report: &StudyReport<'a>) -> Vec<&'a MetricInfo> {
    let design = report.design;
    let find = |name: &String| design.metrics.iter().find(|metric| metric.name == *name);
    let mut metrics: Vec<&MetricInfo> = report.options.metrics.iter().filter_map(find).collect();
    if metrics.is_empty() && report.chosen_measures().is_empty() {
        metrics.extend(&design.metrics);
    }
    metrics.retain(|metric| {
        report.facets.iter().any(|facet| !report.curves_in(facet, metric).is_empty())
    });
    metrics
}

/// Starts a series with the label, the style and the colour of `curve`.
pub(super) fn empty_series(report: &StudyReport<'_>, curve: &Curve<'_>, mark: Mark) -> Series {
    let style = report.curves.iter().position(|other| other.name == curve.name).unwrap_or(0);
    Series { colour: Some(curve.colour), ..Series::new(mark, style, []).with_label(&curve.label) }
}

/// Gives all `panels` the same vertical range.
pub(super) fn share_y_axis(panels: &mut [Panel]) {
    let (low, high) = min_max(panels.iter().flat_map(Panel::y_values));
    for panel in panels {
        panel.y = panel.y.clone().including(low, high);
    }
}

/// Plots `metric` in `facet`: each estimator's means with their band, limit and prediction, the bound, and any curves from the study file.
fn results_panel<'a>(
    report: &StudyReport<'a>,
    facet: &Facet<'a>,
    metric: &MetricInfo,
    replicates: &ReplicateValues<'_>,
) -> Panel {
    let x = HorizontalAxis::new(report, facet);
    let y = MetricAxis::new(report, metric, report.x_is_sample_size());
    let curves = drawn_curves(report, facet, metric);
    let mut bound: Vec<(f64, f64)> = Vec::new();
    let mut dots = Vec::new();
    let mut series = Vec::new();
    for (index, curve) in curves.iter().enumerate() {
        let mark = match curve.id {
            // A line between categories would suggest that something lies between them.
            _ if x.is_categorical => Mark::Markers,
            NULL_ENCODER => Mark::Dotted,
            _ => Mark::LineAndMarkers,
        };
        let limit_mark = if report.x_is_sample_size() { Mark::Horizontal } else { Mark::Dotted };
        let mut means = empty_series(report, curve, mark);
        let mut limits = empty_series(report, curve, limit_mark).with_label("");
        let mut predicted = empty_series(report, curve, Mark::Trace).with_label("");
        let mut singles = empty_series(report, curve, Mark::Dots).with_label("");
        for (position, condition) in x.place(facet, index, curves.len()) {
            let key = report
                .arm_at(condition, curve)
                .map(|arm| arm_key(condition.cell, arm, &metric.name));
            let values = key.and_then(|key| replicates.get(&(key, condition.n)));
            singles
                .points
                .extend(values.into_iter().flatten().map(|&value| (position, y.plotted(value))));
            if let Some(limit) =
                report.verdict_at(condition, curve, metric).and_then(|verdict| verdict.limit)
            {
                limits.points.push((position, limit));
            }
            if let Some(summary) = report.summary_at(condition, curve, metric) {
                let mean = y.plotted(summary.mean);
                let half_width = BAND_ERRORS * summary.mcse;
                means.points.push((position, mean));
                predicted.points.extend(
                    summary.predicted.is_finite().then(|| (position, y.plotted(summary.predicted))),
                );
                if summary.efficient.is_finite()
                    && !bound.iter().any(|&(known, _)| known == position)
                {
                    bound.push((position, y.plotted(summary.efficient)));
                }
                means.band.push((position, mean - half_width, mean + half_width));
            }
        }
        let has_positive_limit = limits.points.iter().any(|&(_, limit)| limit > 0.0);
        if has_positive_limit && (report.x_is_sample_size() || !x.is_categorical) {
            series.push(limits);
        }
        series.extend((predicted.points.len() > 1 && !x.is_categorical).then_some(predicted));
        series.push(means);
        dots.extend((!singles.points.is_empty()).then_some(singles));
    }
    series.splice(..0, dots);
    if bound.len() > 1 && !x.is_categorical {
        bound.sort_by(|a, b| a.0.total_cmp(&b.0));
        let line = Series::new(Mark::Line, BOUND_STYLE, bound).with_label(BOUND_LABEL);
        series.push(Series { colour: Some(OVERLAY_COLOUR), ..line });
    }
    series.extend(overlays(report, facet, &metric.name));
    Panel::new(&facet.title, x.axis, y.axis, series)
}

/// Returns the curves that the study file adds to the panel of `facet` for the metric or measure `quantity`.
pub(super) fn overlays(report: &StudyReport<'_>, facet: &Facet<'_>, quantity: &str) -> Vec<Series> {
    let has_scenario =
        |name: &String| facet.conditions.iter().any(|condition| condition.cell.scenario == *name);
    let mut series = Vec::new();
    for (index, overlay) in report.options.curve.iter().enumerate() {
        if overlay.metric.as_ref().is_none_or(|name| name == quantity)
            && overlay.scenario.as_ref().is_none_or(has_scenario)
        {
            let line =
                Series::new(Mark::Line, FIRST_OVERLAY_STYLE + 2 * index, overlay.points.clone());
            series.push(Series { colour: Some(OVERLAY_COLOUR), ..line.with_label(&overlay.label) });
        }
    }
    series
}

/// The vertical axis for a metric.
struct MetricAxis {
    axis: Axis,
    /// Whether the axis shows 1 minus the metric.
    is_complement: bool,
}

impl MetricAxis {
    /// Chooses a log axis for a metric whose goal is 0. If the plot `shows_convergence`, a metric whose
    /// goal is 1 is shown as its distance from 1 on a log axis too, so that its rate can be read.
    fn new(report: &StudyReport<'_>, metric: &MetricInfo, shows_convergence: bool) -> Self {
        let options = &report.options;
        let (minimum, maximum) = metric.range;
        let is_complement = metric.goal == Some(Goal::One)
            && shows_convergence
            && options.y_scale != Some(Scale::Linear);
        let axis = if is_complement {
            Axis::log(&format!("1 − {}", metric.label)).bounded_above(1.0 - minimum)
        } else if metric.goal == Some(Goal::Zero) {
            Axis::log(&metric.label).bounded_above(maximum)
        } else {
            Axis::linear(&metric.label).bounded_above(maximum)
        };
        let is_log = options.y_scale.map(|scale| scale == Scale::Log);
        Self {
            axis: axis.overridden(is_log, options.y_limits, report.y_label_for(&metric.name)),
            is_complement,
        }
    }

    /// Converts a value of the metric to the value that is plotted.
    fn plotted(&self, value: f64) -> f64 {
        if self.is_complement { 1.0 - value } else { value }
    }
}

/// A panel's horizontal axis, and the position of each value of the horizontal variable on it.
pub(super) struct HorizontalAxis<'a> {
    pub axis: Axis,
    positions: Vec<(&'a str, f64)>,
    pub is_categorical: bool,
}

impl<'a> HorizontalAxis<'a> {
    /// Chooses the axis for `facet`. It is categorical if the values are not all numbers, or if the
    /// facet has a single value and the study file adds no curves.
    ///
    /// Otherwise it is logarithmic for the sample size and for positive values that span a ratio of
    /// [`LOG_AXIS_RATIO`], and else linear. The study file may override the scale and the limits.
    pub(super) fn new(report: &'a StudyReport<'_>, facet: &'a Facet<'_>) -> Self {
        let options = &report.options;
        let default_label =
            if report.x_is_sample_size() { "sample size n" } else { report.x_variable };
        let label = options.x_label.as_deref().unwrap_or(default_label);
        let has_overlays = !options.curve.is_empty();
        if let [only] = facet.conditions.as_slice()
            && !has_overlays
        {
            return Self::categorical(label, &[&only.x_value]);
        }
        let values = report.x_values();
        let Some(numbers) =
            values.iter().map(|value| value.parse().ok()).collect::<Option<Vec<f64>>>()
        else {
            return Self::categorical(label, &values);
        };
        let has_wide_range =
            matches!(*numbers, [low, .., high] if low > 0.0 && high / low >= LOG_AXIS_RATIO);
        let axis = if report.x_is_sample_size() || has_wide_range {
            Axis::log(label)
        } else if facet.conditions.len() <= MAX_LABELLED_VALUES && !has_overlays {
            let tick = |Condition { x_value, .. }: &Condition<'_>| {
                Some((x_value.parse().ok()?, x_value.clone()))
            };
            Axis::with_ticks(label, facet.conditions.iter().filter_map(tick).collect())
        } else {
            Axis::linear(label)
        };
        let axis = axis.overridden(
            options.x_scale.map(|scale| scale == Scale::Log),
            options.x_limits,
            None,
        );
        Self { axis, positions: values.into_iter().zip(numbers).collect(), is_categorical: false }
    }

    /// Makes an axis with `names` at the positions 0, 1, 2, ….
    fn categorical(label: &str, names: &[&'a str]) -> Self {
        Self {
            axis: Axis::categorical(label, names.iter().map(|&name| name.to_owned()).collect()),
            positions: names.iter().copied().zip((0..).map(f64::from)).collect(),
            is_categorical: true,
        }
    }

    /// Returns the conditions of `facet` from left to right, each with the position of the curve that
    /// has this `index` among `count`. The curves of a category stand side by side.
    pub(super) fn place<'f, 'd>(
        &self,
        facet: &'f Facet<'d>,
        index: usize,
        count: usize,
    ) -> Vec<(f64, &'f Condition<'d>)> {
        let spacing = if self.is_categorical { CATEGORY_WIDTH / count as f64 } else { 0.0 };
        let offset = spacing * (index as f64 - (count - 1) as f64 / 2.0);
        let placed =
            |condition: &'f Condition<'d>| (self.position(&condition.x_value) + offset, condition);
        let mut conditions: Vec<_> = facet.conditions.iter().map(placed).collect();
        conditions.sort_by(|a, b| a.0.total_cmp(&b.0));
        conditions
    }

    /// Returns the position of `value`, or NaN if it is not on the axis.
    fn position(&self, value: &str) -> f64 {
        self.positions
            .iter()
            .find(|(known, _)| *known == value)
            .map_or(f64::NAN, |&(_, position)| position)
    }
}
