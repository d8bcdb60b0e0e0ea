//! The pictures of a fit: its loadings, its scores and its latent distribution.

use std::collections::BTreeSet;

use latentkit_estimators::faer::{ColRef, Mat, MatRef};
use latentkit_estimators::{LatentPlots, Result, Uncertainty};

use super::words::FitReport;
use super::{curves, walk};
use crate::figure::{Axis, COLOURS, Figure, Mark, Panel, Series};
use crate::pipeline::Colouring;
use crate::text::shortened;

const MOST_PANELS: usize = 12;

/// More variables than this are drawn as a curve, by their position.
const MOST_NAMED: usize = 60;

/// Beyond so many a curve shows nothing, unless neighbours load alike. Each component then has its few strongest.
const MOST_UNORDERED: usize = 500;
const STRONGEST: usize = 12;

const MOST_POINTS: usize = 3000;

const SOLID: usize = 1;
const GREY: usize = 7;

/// The figures of `model`, each with a name fit for a file. `scores` has a row for each row of `data`'s table.
pub(super) fn all(
    report: &FitReport<'_>,
    scores: Option<&Mat<f64>>,
) -> Result<Vec<(&'static str, Figure)>> {
    let FitReport { model, data, uncertainty, colouring, .. } = *report;
    let by_default = Colouring::of_first_category(data);
    let turned = |(nodes, weights): (MatRef<'_, f64>, &[f64])| {
        let turned = model.rotated().and_then(|rotated| rotated.scores(nodes).ok());
        of_distribution((turned.as_ref().map_or(nodes, Mat::as_ref), weights))
    };
    let LatentPlots { curves, distribution, .. } = model.fit.latent_plots();
    let figures = [
        (
            "loadings",
            "Loadings",
            model.loadings().map(|l| of_loadings(l, model.variables(), uncertainty)),
        ),
        (
            "scores",
            "Scores",
            scores.map(|scores| of_scores(colouring.or(by_default.as_ref()), scores.as_ref())),
        ),
        (
            "sources",
            "Sources",
            scores
                .filter(|_| model.fit.traits().has_sources)
                .map(|scores| of_sources(scores.as_ref())),
        ),
        ("latent_distribution", "Latent distribution", distribution.map(turned)),
        ("latent_densities", "Latent densities", curves::of_densities(&curves)),
        ("item_curves", "Item curves", curves::of_items(&curves, model.variables(), model.rank())),
    ];
    let titled = |(name, what, figure): (_, &str, Option<Figure>)| {
        let title = format!("{what}: {}, rank {}", model.description.estimator, model.rank());
        Some((name, Figure { title, ..figure? }))
    };
    let walk =
        |(scores, width): (&Mat<f64>, usize)| walk::figure((model, data), scores.as_ref(), width);
    let walk = scores.zip(report.image_width).map(walk).transpose()?;
    Ok(figures.into_iter().filter_map(titled).chain(walk.map(|walk| ("walk", walk))).collect())
}

fn of_loadings(
    loadings: MatRef<'_, f64>,
    names: &[String],
    uncertainty: Option<&Uncertainty>,
) -> Figure {
    let (d, k) = loadings.shape();
    let intervals = uncertainty.and_then(Uncertainty::loading_intervals);
    let ends = |j: usize, a: usize| intervals.map(|(low, high)| (low[(j, a)], high[(j, a)]));
    let reach = intervals
        .map_or(0.0, |(low, high)| low.norm_max().max(high.norm_max()))
        .max(loadings.norm_max());
    let loading = Axis::linear("loading").covering(-reach, reach);
    let zero =
        |mark: Mark| Series { style: GREY, mark, points: vec![(0.0, 0.0)], ..Series::default() };

    let steps = (loadings.subrows(1, d - 1) - loadings.subrows(0, d - 1)).squared_norm_l2();
    let spread =
        |column: ColRef<'_, f64>| column.squared_norm_l2() - column.sum().powi(2) / d as f64;
    let has_only_strongest = d > MOST_UNORDERED && steps > loadings.col_iter().map(spread).sum();
    let by_name = |a: usize| {
        let mut shown: Vec<usize> = (0..d).collect();
        if has_only_strongest {
            shown.sort_by(|&i, &j| loadings[(j, a)].abs().total_cmp(&loadings[(i, a)].abs()));
            shown.truncate(STRONGEST);
            shown.sort_by(|&i, &j| loadings[(j, a)].total_cmp(&loadings[(i, a)]));
        }
        let rows = || shown.iter().rev().zip(0_u32..).map(|(&j, height)| (j, f64::from(height)));
        let stem = |(j, height): (usize, f64)| {
            let (from, to) = ends(j, a).unwrap_or((0.0, loadings[(j, a)]));
            Series {
                style: SOLID,
                mark: Mark::Line,
                points: vec![(from, height), (to, height)],
                ..Series::default()
            }
        };
        let points = rows().map(|(j, height)| (loadings[(j, a)], height)).collect();
        let marks = [
            zero(Mark::Vertical),
            Series { style: SOLID, mark: Mark::Markers, points, ..Series::default() },
        ];
        let names = rows().map(|(j, _)| shortened(&names[j]));
        (
            loading.clone(),
            Axis::categories("", names.collect()),
            rows().map(stem).chain(marks).collect(),
        )
    };
    let by_position = |a: usize| {
        let shown = || (0..d).step_by(d.div_ceil(MOST_POINTS));
        let curve = Series {
            style: SOLID,
            mark: Mark::Line,
            points: shown().map(|j| (j as f64 + 1.0, loadings[(j, a)])).collect(),
            band: shown()
                .filter_map(|j| ends(j, a).map(|(low, high)| (j as f64 + 1.0, low, high)))
                .collect(),
            ..Series::default()
        };
        (Axis::linear("variable"), loading.clone(), vec![zero(Mark::Level), curve])
    };
    let panel = |a: usize| {
        let (x, y, series) =
            if d <= MOST_NAMED || has_only_strongest { by_name(a) } else { by_position(a) };
        Panel { title: format!("c{}", a + 1), x, y, series, ..Panel::default() }
    };
    let notes = [
        has_only_strongest.then(|| format!("The {STRONGEST} strongest of {d} variables in each.")),
        intervals.map(|_| "With 95% bootstrap intervals.".to_owned()),
        (k > MOST_PANELS).then(|| format!("The first {MOST_PANELS} of {k} components.")),
    ];
    let note = notes.into_iter().flatten().collect::<Vec<_>>().join(" ");
    Figure { note, panels: (0..k.min(MOST_PANELS)).map(panel).collect(), ..Figure::default() }
}

/// Pairs of components, or a lone one against the row, coloured by their groups.
fn of_scores(category: Option<&Colouring>, scores: MatRef<'_, f64>) -> Figure {
    let (n, k) = scores.shape();
    let stride = n.div_ceil(MOST_POINTS);
    let levels = category.map_or(&[][..], |category| &category.levels);
    let level = |i: usize| category.and_then(|c| c.codes[i]).unwrap_or(levels.len());
    let axis =
        |a: Option<usize>| Axis::linear(&a.map_or("row".to_owned(), |a| format!("c{}", a + 1)));
    let panel = |across: Option<usize>, up: usize| {
        let x = |i: usize| across.map_or(i as f64 + 1.0, |a| scores[(i, a)]);
        let series = |style: usize| Series {
            label: levels.get(style).map_or(String::new(), |level| shortened(level)),
            style,
            mark: if n > 100 { Mark::Dots } else { Mark::Markers },
            points: (0..n)
                .step_by(stride)
                .filter(|&i| level(i) == style)
                .map(|i| (x(i), scores[(i, up)]))
                .collect(),
            ..Series::default()
        };
        let series = (0..=levels.len()).map(series).collect();
        Panel { x: axis(across), y: axis(Some(up)), series, ..Panel::default() }
    };
    let panels = match k {
        1 => vec![panel(None, 0)],
        _ => (1..k.min(MOST_PANELS))
            .step_by(2)
            .chain((k % 2 == 1 && k < MOST_PANELS).then_some(k - 1))
            .map(|up| panel(Some(up - 1), up))
            .collect(),
    };
    let notes = [
        category.map(|category| format!("Coloured by {}.", category.name)),
        (levels.len() > COLOURS.len())
            .then(|| format!("The colours repeat after {}.", COLOURS.len())),
        (stride > 1).then(|| format!("One row in {stride} is drawn.")),
    ];
    Figure {
        note: notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
        panels,
        ..Figure::default()
    }
}

/// Each source over the rows. A long one keeps the least and greatest value of each stretch, so no spike is lost.
fn of_sources(scores: MatRef<'_, f64>) -> Figure {
    let (n, k) = scores.shape();
    let stride = n.div_ceil(MOST_POINTS / 2);
    let panel = |a: usize| {
        let ends = |first: usize| {
            let by_value = |i: &usize, j: &usize| scores[(*i, a)].total_cmp(&scores[(*j, a)]);
            let rows = || (first..n.min(first + stride)).filter(|&i| !scores[(i, a)].is_nan());
            rows()
                .min_by(by_value)
                .into_iter()
                .chain(rows().max_by(by_value))
                .collect::<BTreeSet<usize>>()
        };
        let points = (0..n)
            .step_by(stride)
            .flat_map(ends)
            .map(|i| (i as f64 + 1.0, scores[(i, a)]))
            .collect();
        let series = vec![Series { style: SOLID, mark: Mark::Trace, points, ..Series::default() }];
        Panel {
            x: Axis::linear(if a + 1 == k.min(2 * MOST_PANELS) { "row" } else { "" }),
            y: Axis::linear(&format!("c{}", a + 1)),
            series,
            ..Panel::default()
        }
    };
    let note = if k > 2 * MOST_PANELS {
        format!("The first {} of {k} components.", 2 * MOST_PANELS)
    } else {
        String::new()
    };
    Figure {
        note,
        is_strips: true,
        panels: (0..k.min(2 * MOST_PANELS)).map(panel).collect(),
        ..Figure::default()
    }
}

/// Each coordinate's marginal density, and for two or more the nodes that hold most of the weight.
fn of_distribution((values, weights): (MatRef<'_, f64>, &[f64])) -> Figure {
    let (k, weight, nodes) = (values.ncols(), |node: usize| weights[node], || 0..weights.len());
    let axis = |a: usize| Axis::linear(&format!("u{}", a + 1));
    let marginal = |a: usize| {
        let mut points: Vec<(f64, f64)> =
            nodes().map(|node| (values[(node, a)], weight(node))).collect();
        points.sort_by(|p, q| p.0.total_cmp(&q.0));
        let series = vec![Series {
            style: SOLID,
            mark: Mark::Line,
            points: density(&points, k),
            ..Series::default()
        }];
        Panel {
            x: axis(a),
            y: Axis::linear("density").covering(0.0, 0.0),
            series,
            ..Panel::default()
        }
    };
    let mut panels: Vec<Panel> = (0..k.min(MOST_PANELS - 1)).map(marginal).collect();
    if k > 1 {
        let mut order: Vec<usize> = nodes().collect();
        order.sort_by(|&p, &q| weight(q).total_cmp(&weight(p)));
        let layer = |style: usize, label: &str| Series {
            label: label.to_owned(),
            style,
            mark: Mark::Markers,
            ..Series::default()
        };
        let mut series =
            vec![layer(6, "the next 45%"), layer(SOLID, "the densest 50% of the weight")];
        let mut heavier = 0.0;
        for node in order.into_iter().take(MOST_POINTS) {
            if heavier < 0.95 {
                series[usize::from(heavier < 0.5)]
                    .points
                    .push((values[(node, 0)], values[(node, 1)]));
            }
            heavier += weight(node);
        }
        panels.push(Panel { x: axis(0), y: axis(1), series, ..Panel::default() });
    }
    Figure { panels, ..Figure::default() }
}

/// A density through sorted `masses` from a grid in `dimensions`, smoothed just enough to hide the grid.
fn density(masses: &[(f64, f64)], dimensions: usize) -> Vec<(f64, f64)> {
    const STEPS: u32 = 200;
    let (Some(&(low, _)), Some(&(high, _))) = (masses.first(), masses.last()) else {
        return Vec::new();
    };
    let width = 0.7 * (high - low) / (masses.len() as f64).powf(1.0 / dimensions as f64);
    let height = |x: f64| {
        let bumps =
            masses.iter().map(|(at, mass)| mass * (-0.5 * ((x - at) / width).powi(2)).exp());
        bumps.sum::<f64>() / (width * std::f64::consts::TAU.sqrt())
    };
    (0..=STEPS)
        .map(|step| low + (high - low) * f64::from(step) / f64::from(STEPS))
        .map(|x| (x, height(x)))
        .collect()
}
