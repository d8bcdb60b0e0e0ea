//! A study's figure: a panel for each scenario and metric, and a curve for each estimator.

use latentkit_studies::metrics::Metric;

use super::arrangement::{Group, Spot, StudyReport};
use crate::figure::{Axis, Figure, Mark, Panel, Series};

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
    let drawn = |metric: &Metric| design.figure.metrics.contains(metric);
    let mut metrics: Vec<Metric> = design
        .figure
        .metrics
        .iter()
        .copied()
        .filter(|metric| design.metrics.contains(metric))
        .collect();
    if !design.metrics.iter().any(drawn) {
        metrics.clone_from(&design.metrics);
    }
    metrics.retain(|&metric| {
        report.groups.iter().any(|group| report.estimators_in(group, metric).next().is_some())
    });

    let mut panels = Vec::new();
    for &metric in &metrics {
        let mut row: Vec<Panel> = report
            .groups
            .iter()
            .take(MOST_PANELS / metrics.len())
            .map(|group| panel(report, group, metric))
            .collect();
        if metric != Metric::Objective {
            share_the_vertical_axis(&mut row);
        }
        panels.extend(row);
    }
    let any =
        |mark| panels.iter().flat_map(|panel| &panel.series).any(|series| series.mark == mark);
    let spread = if any(Mark::LineAndMarkers) { "bands" } else { "bars" };
    let mut note =
        format!("Means over replicates, with {spread} of ±{BAND} Monte Carlo standard errors.");
    if any(Mark::Level) {
        note += " Dotted lines: population limits.";
    }
    if panels.len() < metrics.len() * report.groups.len() {
        note += &format!(
            " Only {} of the {} panels are shown.",
            panels.len(),
            metrics.len() * report.groups.len()
        );
    }
    let columns = match (design.figure.columns, metrics.len(), report.groups.len()) {
        (0, 2.., groups @ 2..=4) => groups,
        (chosen, ..) => chosen,
    };
    Figure { title: design.title.clone(), note, columns, panels, ..Figure::default() }
}

fn share_the_vertical_axis(panels: &mut [Panel]) {
    let values = panels.iter().flat_map(Panel::heights);
    let (low, high) =
        values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), y| (low.min(y), high.max(y)));
    for panel in panels {
        panel.y = panel.y.clone().covering(low, high);
    }
}

fn panel<'a>(report: &StudyReport<'a>, group: &Group<'a>, metric: Metric) -> Panel {
    let x = Horizontal::of(report, group);
    // Against n, what matters is the rate at which the error falls.
    let as_error =
        metric == Metric::SubspaceError || (report.axis == "n" && metric.error(0.0).is_some());
    let shown = |value: f64| metric.error(value).filter(|_| as_error).unwrap_or(value);
    let y = match metric {
        Metric::Mcc if as_error => Axis::log("1 − MCC"),
        _ if as_error => Axis::log(metric.label()),
        _ => Axis::linear(metric.label()),
    };

    let estimators: Vec<&str> = report.estimators_in(group, metric).collect();
    // A line between categories would suggest that something lies between them.
    let (mark, gap) = match x.has_categories {
        false => (Mark::LineAndMarkers, 0.0),
        true => (Mark::Markers, CATEGORY_WIDTH / estimators.len() as f64),
    };
    let mut series = Vec::new();
    for (place, &estimator) in estimators.iter().enumerate() {
        let shift = gap * (place as f64 - (estimators.len() - 1) as f64 / 2.0);
        let style = report.design.estimators.iter().position(|id| id == estimator).unwrap_or(0);
        let at = |spot: &Spot<'a>| {
            report
                .summary_at(spot, estimator, metric)
                .map(|line| (x.position(&spot.at) + shift, shown(line.mean), BAND * line.mcse))
        };
        let mut curve: Vec<(f64, f64, f64)> = group.places.iter().filter_map(at).collect();
        curve.sort_by(|a, b| a.0.total_cmp(&b.0));
        let limit = report
            .verdict_of(group.places[0].cell, estimator, metric)
            .and_then(|verdict| verdict.limit);
        if let Some(limit) = limit.filter(|&limit| limit > 0.0 && report.axis == "n") {
            series.push(Series {
                style,
                mark: Mark::Level,
                points: vec![(f64::NAN, limit)],
                ..Series::default()
            });
        }
        series.push(Series {
            label: estimator.to_owned(),
            style,
            mark,
            points: curve.iter().map(|&(x, mean, _)| (x, mean)).collect(),
            band: curve.iter().map(|&(x, mean, reach)| (x, mean - reach, mean + reach)).collect(),
        });
    }
    Panel { title: group.title.clone(), x: x.axis, y, series, labels: Vec::new() }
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
            (_, [only]) => return Self::of_categories(label, &[&only.at]),
            (None, _) => return Self::of_categories(label, &values),
            (Some(numbers), _) => numbers,
        };
        let axis = match *numbers {
            _ if report.axis == "n" => Axis::log(label),
            [low, .., high] if low > 0.0 && high / low >= 50.0 => Axis::log(label),
            _ if group.places.len() <= MOST_TICKS => {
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
