//! The pictures of functions of the latent: item curves, and the densities of independent axes.

use latentkit_estimators::{Curve, CurveOf};

use crate::figure::{Axis, Figure, Mark, Panel, Series};
use crate::text::shortened;

const MOST_ITEMS: usize = 30;

/// Beyond so many values a legend helps no one.
const MOST_LABELLED: usize = 13;

fn line(label: String, style: usize, points: &[(f64, f64)]) -> Series {
    Series { label, style, mark: Mark::Line, points: points.to_vec(), ..Series::default() }
}

/// Each axis's density, against the standard normal.
pub(super) fn of_densities(curves: &[Curve]) -> Option<Figure> {
    let panel = |curve: &Curve| {
        let CurveOf::Density(a) = curve.of else { return None };
        let normal: Vec<(f64, f64)> = curve
            .points
            .iter()
            .map(|&(u, _)| (u, (-0.5 * u * u).exp() / std::f64::consts::TAU.sqrt()))
            .collect();
        let normal = Series { mark: Mark::Dotted, ..line("normal".to_owned(), 7, &normal) };
        Some(Panel {
            x: Axis::linear(&format!("u{}", a + 1)),
            y: Axis::linear("density").covering(0.0, 0.0),
            series: vec![normal, line("learned".to_owned(), 1, &curve.points)],
            ..Panel::default()
        })
    };
    let panels: Vec<Panel> = curves.iter().filter_map(panel).collect();
    (!panels.is_empty()).then(|| Figure { panels, ..Figure::default() })
}

/// For each item among the `variables`, the chance of each of its values.
pub(super) fn of_items(curves: &[Curve], variables: &[String], rank: usize) -> Option<Figure> {
    let of_level = |curve: &Curve| {
        if let CurveOf::Level(j, level) = curve.of {
            Some((j, level, curve.points.clone()))
        } else {
            None
        }
    };
    let all: Vec<_> = curves.iter().filter_map(of_level).collect();
    let items: Vec<_> = all.chunk_by(|a, b| a.0 == b.0).collect();
    let mut values: Vec<f64> =
        items.iter().take(MOST_ITEMS).flat_map(|item| item.iter().map(|curve| curve.1)).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    let series = |(_, level, points): &(usize, f64, Vec<(f64, f64)>)| {
        let label = if values.len() <= MOST_LABELLED { level.to_string() } else { String::new() };
        line(label, values.partition_point(|value| value < level), points)
    };
    let panels = items.iter().take(MOST_ITEMS).map(|item| Panel {
        title: shortened(&variables[item[0].0]),
        x: Axis::linear("latent"),
        y: Axis::linear("probability").covering(0.0, 1.0),
        series: item.iter().map(series).collect(),
        ..Panel::default()
    });
    let notes = [
        (rank > 1).then(|| "Each along the direction of its own slopes.".to_owned()),
        (items.len() > MOST_ITEMS)
            .then(|| format!("The first {MOST_ITEMS} of {} items.", items.len())),
    ];
    let note = notes.into_iter().flatten().collect::<Vec<_>>().join(" ");
    (!items.is_empty()).then(|| Figure {
        note,
        panels: panels.collect(),
        columns: if items.len() > 12 { 5 } else { 0 },
        ..Figure::default()
    })
}
