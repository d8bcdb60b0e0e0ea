//! A study's figure: a panel for each scenario and metric, and a curve for each estimator.

use latentkit_studies::figure_options::{Overlay, Scale};
use latentkit_studies::{Goal, MetricInfo, MetricKind, NULL_ENCODER};

use super::arrangement::{Curve, Group, Spot, StudyReport};
use crate::figure::{Axis, Figure, Mark, Panel, Series, colour_of};

/// More panels than this cannot be read; `wide.csv` has every curve.
const MOST_PANELS: usize = 48;

/// Up to this many swept values each get a tick.
const MOST_TICKS: usize = 5;

/// The band is the mean ± this many Monte Carlo standard errors.
const BAND: f64 = 2.0;

/// The estimators of one category stand side by side over this share of the way to the next.
const CATEGORY_WIDTH: f64 = 0.55;

pub(super) fn figure(report: &StudyReport<'_>) -> Figure {
    let design = report.design;
    let metrics = drawn_metrics(report);

    let mut panels = Vec::new();
    for &metric in &metrics {
        let mut row: Vec<Panel> = report
            .groups
            .iter()
            .take(MOST_PANELS / metrics.len())
            .map(|group| panel(report, group, metric))
            .collect();
        if metric.kind != MetricKind::Objective {
            share_the_vertical_axis(&mut row);
        }
        panels.extend(row);
    }
    let any =
        |mark| panels.iter().flat_map(|panel| &panel.series).any(|series| series.mark == mark);
    let spread = if any(Mark::LineAndMarkers) { "bands" } else { "bars" };
    let mut note =
        format!("Means over replicates, with {spread} of ±{BAND} Monte Carlo standard errors.");
    let has_null = report.curves.iter().any(|curve| curve.id == NULL_ENCODER);
    if has_null {
        note +=
            " The null encoder is no estimator: it gives the mean of the true latents for each.";
    } else if any(Mark::Level) || any(Mark::Dotted) {
        note += " Dotted lines: the limits as n grows.";
    }
    if panels.len() < metrics.len() * report.groups.len() {
        note += &format!(
            " Only {} of the {} panels are shown.",
            panels.len(),
            metrics.len() * report.groups.len()
        );
    }
    let columns = match (design.figure.columns, metrics.len(), report.groups.len()) {
        (0, 2.., groups @ 2..=5) => groups,
        (chosen, ..) => chosen,
    };
    Figure { title: design.title.clone(), note, columns, panels, ..Figure::default() }
}

fn drawn_metrics<'a>(report: &StudyReport<'a>) -> Vec<&'a MetricInfo> {
    let design = report.design;
    let chosen = design
        .figure
        .metrics
        .iter()
        .filter_map(|name| design.metrics.iter().find(|metric| metric.name == *name));
    let mut metrics = Some(chosen.collect::<Vec<_>>())
        .filter(|chosen| !chosen.is_empty())
        .unwrap_or_else(|| design.metrics.iter().collect());
    metrics.retain(|&metric| {
        report.groups.iter().any(|group| report.curves_in(group, metric).next().is_some())
    });
    metrics
}

/// The first metric against the median time of a fit, if the times are known.
pub(super) fn time_figure(report: &StudyReport<'_>) -> Option<Figure> {
    let metric = *drawn_metrics(report)
        .first()
        .filter(|_| report.summary.iter().any(|line| line.seconds > 0.0))?;
    let panel = |group: &Group<'_>| {
        let (y, shown) = vertical(report, metric, true);
        let series = |curve: &Curve<'_>| {
            let lines =
                group.places.iter().filter_map(|spot| report.summary_at(spot, curve, metric));
            Series {
                points: lines.map(|line| (line.seconds, shown(line.mean))).collect(),
                ..styled(report, curve)
            }
        };
        Panel {
            title: group.title.clone(),
            x: Axis::log("seconds for a fit"),
            y,
            series: report.curves_in(group, metric).map(series).collect(),
            ..Panel::default()
        }
    };
    let mut panels: Vec<Panel> = report.groups.iter().take(MOST_PANELS).map(panel).collect();
    share_the_vertical_axis(&mut panels);
    let charged = if report.results.charges_shared_work_once() { "the first" } else { "each" };
    let note = format!(
        "Median times and mean results, a point for each {}. Work that estimators share is charged to {charged}.",
        report.axis
    );
    Some(Figure { title: report.design.title.clone(), note, panels, ..Figure::default() })
}

/// An estimator has one colour in every study. Its markers and dashes tell it apart within one, as colours do the values of its sweep.
fn styled(report: &StudyReport<'_>, curve: &Curve<'_>) -> Series {
    let style = report.curves.iter().position(|other| other.name == curve.name).unwrap_or(0);
    Series {
        label: curve.label.clone(),
        style,
        colour: (curve.name == curve.id).then(|| colour_of(curve.id)),
        ..Series::default()
    }
}

/// The axis of `metric`, and how a value is shown on it. Where the rate of its fall matters, that is `as_error`.
fn vertical(
    report: &StudyReport<'_>,
    metric: &MetricInfo,
    as_error: bool,
) -> (Axis, impl Fn(f64) -> f64 + use<>) {
    let options = &report.design.figure;
    let is_flipped =
        metric.goal == Some(Goal::One) && as_error && options.y_scale != Some(Scale::Linear);
    let axis = match metric.goal {
        _ if is_flipped => Axis::log(&format!("1 − {}", metric.label)),
        Some(Goal::Zero) => Axis::log(&metric.label),
        _ => Axis::linear(&metric.label),
    };
    let axis = axis.at_most(if is_flipped { 1.0 - metric.range.0 } else { metric.range.1 });
    (
        axis.restyled(
            options.y_scale.map(|scale| scale == Scale::Log),
            options.y_limits,
            options.y_label.as_deref(),
        ),
        move |value| if is_flipped { 1.0 - value } else { value },
    )
}

fn share_the_vertical_axis(panels: &mut [Panel]) {
    let values = panels.iter().flat_map(Panel::heights);
    let (low, high) =
        values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), y| (low.min(y), high.max(y)));
    for panel in panels {
        panel.y = panel.y.clone().covering(low, high);
    }
}

fn panel<'a>(report: &StudyReport<'a>, group: &Group<'a>, metric: &MetricInfo) -> Panel {
    let (x, options) = (Horizontal::of(report, group), &report.design.figure);
    let ((y, shown), curves) = (
        vertical(report, metric, report.axis == "n"),
        report.curves_in(group, metric).collect::<Vec<_>>(),
    );
    // A line between categories would suggest that something lies between them.
    let (mark, gap) = match x.has_categories {
        false => (Mark::LineAndMarkers, 0.0),
        true => (Mark::Markers, CATEGORY_WIDTH / curves.len() as f64),
    };
    let mut series = Vec::new();
    for (place, &curve) in curves.iter().enumerate() {
        let shift = gap * (place as f64 - (curves.len() - 1) as f64 / 2.0);
        let mut spots: Vec<(f64, &Spot<'a>)> =
            group.places.iter().map(|spot| (x.position(&spot.at) + shift, spot)).collect();
        spots.sort_by(|a, b| a.0.total_cmp(&b.0));
        let limit = |&(x, spot): &(f64, &Spot<'a>)| {
            Some((x, report.verdict_of(spot.cell, report.arm_at(spot, curve)?, metric)?.limit?))
        };
        let points: Vec<(f64, f64)> = spots.iter().filter_map(limit).collect();
        if points.iter().any(|point| point.1 > 0.0) && (report.axis == "n" || !x.has_categories) {
            series.push(Series {
                label: String::new(),
                mark: if report.axis == "n" { Mark::Level } else { Mark::Dotted },
                points,
                ..styled(report, curve)
            });
        }
        let lines = || {
            spots.iter().filter_map(|&(x, spot)| Some((x, report.summary_at(spot, curve, metric)?)))
        };
        series.push(Series {
            mark: if curve.id == NULL_ENCODER && !x.has_categories { Mark::Dotted } else { mark },
            points: lines().map(|(x, line)| (x, shown(line.mean))).collect(),
            band: lines()
                .map(|(x, line)| {
                    (x, shown(line.mean) - BAND * line.mcse, shown(line.mean) + BAND * line.mcse)
                })
                .collect(),
            ..styled(report, curve)
        });
    }
    let is_here = |curve: &&Overlay| {
        curve.metric.iter().all(|name| *name == metric.name)
            && curve
                .scenario
                .iter()
                .all(|name| group.places.iter().any(|spot| spot.cell.scenario == *name))
    };
    let overlay = |(at, curve): (usize, &Overlay)| Series {
        label: curve.label.clone(),
        style: 100 + 2 * at,
        colour: Some("#555555".to_owned()),
        mark: Mark::Line,
        points: curve.points.clone(),
        band: Vec::new(),
    };
    series
        .extend(options.curve.iter().enumerate().filter(|(_, curve)| is_here(curve)).map(overlay));
    let (log, limits) = if x.has_categories {
        (None, None)
    } else {
        (options.x_scale.map(|scale| scale == Scale::Log), options.x_limits)
    };
    Panel {
        title: group.title.clone(),
        x: x.axis.restyled(log, limits, options.x_label.as_deref()),
        y,
        series,
        labels: Vec::new(),
    }
}

/// A panel's horizontal axis, and where each value falls on it.
struct Horizontal<'a> {
    axis: Axis,
    positions: Vec<(&'a str, f64)>,
    has_categories: bool,
}

impl<'a> Horizontal<'a> {
    fn of(report: &'a StudyReport<'_>, group: &'a Group<'_>) -> Self {
        let label = if report.axis == "n" { "sample size n" } else { report.axis };
        let values = report.axis_values();
        let numbers: Option<Vec<f64>> = values.iter().map(|at| at.parse().ok()).collect();
        let numbers = match (numbers, group.places.as_slice()) {
            (_, [only]) if report.design.figure.curve.is_empty() => {
                return Self::of_categories(label, &[&only.at]);
            }
            (None, _) => return Self::of_categories(label, &values),
            (Some(numbers), _) => numbers,
        };
        let axis = match *numbers {
            _ if report.axis == "n" => Axis::log(label),
            [low, .., high] if low > 0.0 && high / low >= 50.0 => Axis::log(label),
            _ if group.places.len() <= MOST_TICKS && report.design.figure.curve.is_empty() => {
                let tick = |spot: &Spot<'_>| Some((spot.at.parse().ok()?, spot.at.clone()));
                Axis::with_ticks(label, group.places.iter().filter_map(tick).collect())
            }
            _ => Axis::linear(label),
        };
        Self { axis, positions: values.into_iter().zip(numbers).collect(), has_categories: false }
    }

    fn of_categories(label: &str, names: &[&'a str]) -> Self {
        Self {
            axis: Axis::categories(label, names.iter().map(|&name| name.to_owned()).collect()),
            positions: names.iter().copied().zip((0..).map(f64::from)).collect(),
            has_categories: true,
        }
    }

    fn position(&self, at: &str) -> f64 {
        self.positions.iter().find(|(known, _)| *known == at).map_or(f64::NAN, |found| found.1)
    }
}
