//! Plots functions of the latents: their distribution, their densities, and item response curves.

use std::f64::consts::TAU;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Curve, CurveKind};

use crate::figure::{Axis, COLOURS, Figure, GREY, Mark, Panel, Point, SOLID, Series};
use crate::text::shortened;

const MAX_ITEMS: usize = 30;
const MAX_MARGINALS: usize = 11;
const MAX_NODES: usize = 3000;

/// The style of light, hollow markers.
const HOLLOW: usize = 6;

/// Makes the axis of latent `a`, which is labelled u1 for the first.
fn latent_axis(a: usize) -> Axis {
    Axis::linear(&format!("u{}", a + 1))
}

/// Makes a panel of densities of latent `a`.
fn density_panel(a: usize, series: Vec<Series>) -> Panel {
    Panel::new("", latent_axis(a), Axis::linear("density").including(0.0, 0.0), series)
}

/// Plots each learned density among the `curves` against the standard normal density, if there are any.
pub(super) fn densities_figure(curves: &[Curve]) -> Option<Figure> {
    let mut panels = Vec::new();
    for curve in curves {
        if let CurveKind::Density(a) = curve.kind {
            let normal = curve.points.iter().map(|&(u, _)| (u, (-0.5 * u * u).exp() / TAU.sqrt()));
            let normal = Series::new(Mark::Dotted, GREY, normal).with_label("normal");
            let learned =
                Series::new(Mark::Line, SOLID, curve.points.clone()).with_label("learned");
            panels.push(density_panel(a, vec![normal, learned]));
        }
    }
    (!panels.is_empty()).then(|| Figure::new("Latent densities", panels))
}

/// Plots the probability of each response category against the latent, with a panel for each item among the `curves`.
///
/// An item is a binary or ordinal column, and `variables` has the names of all columns. A `rank`
/// above 1 only adds a note. Returns `None` if there are no such curves.
pub(super) fn item_curves_figure(
    curves: &[Curve],
    variables: &[String],
    rank: usize,
) -> Option<Figure> {
    // Each entry is a column, one of its categories, and that category's curve. A column's curves are adjacent.
    let mut responses: Vec<(usize, f64, &[Point])> = Vec::new();
    for curve in curves {
        if let CurveKind::Level(j, category) = curve.kind {
            responses.push((j, category, &curve.points));
        }
    }
    let items: Vec<_> = responses.chunk_by(|(a, ..), (b, ..)| a == b).collect();
    let shown = &items[..items.len().min(MAX_ITEMS)];
    let mut categories: Vec<f64> =
        shown.iter().copied().flatten().map(|&(_, category, _)| category).collect();
    categories.sort_by(f64::total_cmp);
    categories.dedup();

    let series = |&(_, category, points): &(usize, f64, &[Point])| {
        // A legend is of no use once the colours repeat.
        let label =
            if categories.len() <= COLOURS.len() { category.to_string() } else { String::new() };
        let style = categories.partition_point(|&other| other < category);
        Series::new(Mark::Line, style, points.to_vec()).with_label(label)
    };
    let panels = shown.iter().map(|item| {
        let (j, ..) = item[0];
        let y = Axis::linear("probability").including(0.0, 1.0);
        Panel::new(
            shortened(&variables[j]),
            Axis::linear("latent"),
            y,
            item.iter().map(series).collect(),
        )
    });
    let columns = if items.len() > 12 { 5 } else { 0 };
    let figure = Figure { columns, ..Figure::new("Item curves", panels.collect()) }
        .note_if(rank > 1, "Each item is shown along the direction of its own slopes.")
        .note_limit(MAX_ITEMS, items.len(), "items");
    (!items.is_empty()).then_some(figure)
}

/// Plots a discrete latent distribution, which has the support points in the rows of `nodes` and
/// the probabilities `weights`.
///
/// Each coordinate gets a smoothed marginal density. A further panel shows the first two
/// coordinates of the most probable points, which hold 50% and 95% of the probability.
pub(super) fn distribution_figure(nodes: MatRef<'_, f64>, weights: &[f64]) -> Figure {
    let rank = nodes.ncols();
    let mut panels = Vec::new();
    for a in 0..rank.min(MAX_MARGINALS) {
        let mut masses: Vec<Point> =
            nodes.col(a).iter().copied().zip(weights.iter().copied()).collect();
        masses.sort_by(|p, q| p.0.total_cmp(&q.0));
        panels.push(density_panel(
            a,
            vec![Series::new(Mark::Line, SOLID, kernel_density(&masses, rank))],
        ));
    }
    if rank > 1 {
        let mut heaviest_first: Vec<usize> = (0..weights.len()).collect();
        heaviest_first.sort_by(|&p, &q| weights[q].total_cmp(&weights[p]));
        let mut inner =
            Series::new(Mark::Markers, SOLID, []).with_label("the densest 50% of the probability");
        let mut outer = Series::new(Mark::Markers, HOLLOW, []).with_label("the next 45%");
        let mut cumulative = 0.0;
        for node in heaviest_first.into_iter().take(MAX_NODES) {
            let point = (nodes[(node, 0)], nodes[(node, 1)]);
            if cumulative < 0.5 {
                inner.points.push(point);
            } else if cumulative < 0.95 {
                outer.points.push(point);
            }
            cumulative += weights[node];
        }
        panels.push(Panel::new("", latent_axis(0), latent_axis(1), vec![outer, inner]));
    }
    Figure::new("Latent distribution", panels)
}

/// Returns 201 points (x, Σᵢ wᵢ φ((x − xᵢ) / h) / h) of a Gaussian kernel density estimate, evenly
/// spaced over the range of `masses`, which are the (xᵢ, wᵢ) in ascending order.
///
/// The m masses are one coordinate of a grid in `dimensions` dimensions. The bandwidth h is 0.7
/// times the grid's approximate spacing, `range / m^(1 / dimensions)`. That factor is a heuristic,
/// just large enough to smooth the grid out.
fn kernel_density(masses: &[Point], dimensions: usize) -> Vec<Point> {
    const STEPS: u32 = 200;
    let (Some(&(low, _)), Some(&(high, _))) = (masses.first(), masses.last()) else {
        return Vec::new();
    };
    let bandwidth = 0.7 * (high - low) / (masses.len() as f64).powf(1.0 / dimensions as f64);
    let point = |step: u32| {
        let x = low + (high - low) * f64::from(step) / f64::from(STEPS);
        let kernels = masses
            .iter()
            .map(|(position, weight)| weight * (-0.5 * ((x - position) / bandwidth).powi(2)).exp());
        (x, kernels.sum::<f64>() / (bandwidth * TAU.sqrt()))
    };
    (0..=STEPS).map(point).collect()
}
