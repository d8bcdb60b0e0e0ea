//! Chooses the figures of a fit, and plots its loadings and sources.

use latentkit_estimators::faer::{ColRef, Mat, MatRef};
use latentkit_estimators::{Context, LatentPlots, Result, StandardErrors, Uncertainty};

use super::report::FitReport;
use super::scores::{MAX_COMPONENTS, MAX_POINTS, biplot, component_name};
use super::{curves, traversal};
use crate::figure::{Axis, Figure, GREY, Mark, Panel, SOLID, Series};
use crate::pipeline::Colouring;
use crate::text::shortened;

/// The 97.5% quantile of the standard normal distribution.
const Z_975: f64 = 1.96;

const MAX_SOURCES: usize = 24;

/// The loadings of more variables than this are drawn as a curve over their positions, without names.
const MAX_NAMED_VARIABLES: usize = 60;

/// Over more variables than this a curve is noise, unless neighbours load alike. Only the largest
/// loadings are then shown.
const MAX_UNORDERED_VARIABLES: usize = 500;
const LARGEST_LOADINGS: usize = 12;

impl FitReport<'_> {
    /// Plots the loadings, the scores and any learned latent distribution. Each figure comes with
    /// the stem of its file name.
    pub fn figures(&self, context: &Context) -> Result<Vec<(&'static str, Figure)>> {
        all(self, self.scores(context)?.as_ref())
    }
}

/// Returns the figures that apply to a fit, each with the stem of its file name. `scores` has a row
/// for each row of the file.
pub(super) fn all(
    report: &FitReport<'_>,
    scores: Option<&Mat<f64>>,
) -> Result<Vec<(&'static str, Figure)>> {
    let FitReport { model, data, uncertainty, colouring, .. } = *report;
    let scores = scores.map(Mat::as_ref);
    let mut figures = Vec::new();
    if let Some(loadings) = model.loadings() {
        let errors = model.error_bars.get().and_then(|bars| bars.reported.as_ref());
        let intervals = Intervals::new(loadings, uncertainty, errors);
        figures.push(("loadings", loadings_figure(loadings, model.variables(), intervals)));
    }
    if let Some(scores) = scores {
        let default_colouring = Colouring::from_first_category(data);
        let colouring = colouring.or(default_colouring.as_ref());
        figures.push(("scores", super::scores::figure(scores, colouring)));
        let row_name =
            |i: usize| report.row_names.get(i).cloned().unwrap_or_else(|| data.row_name(i));
        let biplot = |loadings| biplot(scores, loadings, model.variables(), row_name, colouring);
        figures.extend(model.loadings().and_then(biplot).map(|figure| ("biplot", figure)));
        if model.fit.traits().has_sources {
            figures.push(("sources", sources_figure(scores)));
        }
    }
    let LatentPlots { curves, distribution, .. } = model.fit.latent_plots();
    if let Some((nodes, weights)) = distribution {
        let rotated = model.rotated().and_then(|rotation| rotation.scores(nodes).ok());
        let nodes = rotated.as_ref().map_or(nodes, Mat::as_ref);
        figures.push(("latent_distribution", curves::distribution_figure(nodes, weights)));
    }
    if let Some(figure) = curves::densities_figure(&curves) {
        figures.push(("latent_densities", figure));
    }
    if let Some(figure) = curves::item_curves_figure(&curves, model.variables(), model.rank()) {
        figures.push(("item_curves", figure));
    }
    if let (Some(scores), Some(width)) = (scores, report.image_width) {
        figures.push(("walk", traversal::figure(model, data, scores, width)?));
    }
    for (_, figure) in &mut figures {
        figure.title += &format!(": {}, rank {}", model.description.estimator, model.rank());
    }
    Ok(figures)
}

/// The 95% intervals of the loadings. A blank one is NaN.
struct Intervals {
    low: Mat<f64>,
    high: Mat<f64>,
    note: &'static str,
}

impl Intervals {
    /// The bootstrap's intervals if it was run, and otherwise those that any standard `errors` give.
    fn new(
        loadings: MatRef<'_, f64>,
        bootstrap: Option<&Uncertainty>,
        errors: Option<&StandardErrors>,
    ) -> Option<Self> {
        if let Some((low, high)) = bootstrap.and_then(Uncertainty::loading_intervals) {
            let note = "The intervals are 95% bootstrap intervals.";
            return Some(Self { low: low.to_owned(), high: high.to_owned(), note });
        }
        let half_widths = errors.filter(|errors| errors.has_any())?.loadings() * Z_975;
        let note = "The intervals are ±1.96 standard errors, where those exist.";
        Some(Self { low: loadings - &half_widths, high: loadings + half_widths, note })
    }

    fn at(&self, j: usize, a: usize) -> Option<(f64, f64)> {
        Some((self.low[(j, a)], self.high[(j, a)])).filter(|(low, high)| low <= high)
    }
}

/// Plots the loadings of each component on a common scale, with their `intervals` if there are any.
///
/// Up to [`MAX_NAMED_VARIABLES`] variables get a dot plot with their `names`, and more get a curve
/// over their positions. Above [`MAX_UNORDERED_VARIABLES`], if adjacent variables have unrelated
/// loadings, the dot plot shows only the [`LARGEST_LOADINGS`] in absolute value.
fn loadings_figure(
    loadings: MatRef<'_, f64>,
    names: &[String],
    intervals: Option<Intervals>,
) -> Figure {
    let (d, k) = loadings.shape();
    let interval = |j: usize, a: usize| intervals.as_ref()?.at(j, a);
    let ends = (0..d * k).filter_map(|index| interval(index % d, index / d));
    let largest = ends.map(|(low, high)| high.max(-low)).fold(loadings.norm_max(), f64::max);
    let loading_axis = Axis::linear("loading").including(-largest, largest);
    let zero_line = |mark: Mark| Series::new(mark, GREY, [(0.0, 0.0)]);
    let shows_only_largest = d > MAX_UNORDERED_VARIABLES && are_neighbours_unrelated(loadings);

    // Each variable has a marker, and a line along its interval, or from zero in a figure without intervals.
    let dot_plot = |a: usize| {
        let mut variables: Vec<usize> = (0..d).collect();
        if shows_only_largest {
            variables.sort_by(|&i, &j| loadings[(j, a)].abs().total_cmp(&loadings[(i, a)].abs()));
            variables.truncate(LARGEST_LOADINGS);
            variables.sort_by(|&i, &j| loadings[(j, a)].total_cmp(&loadings[(i, a)]));
        }
        // The axis runs upwards, and the first variable belongs at the top.
        variables.reverse();
        let mut series = Vec::new();
        let mut markers = Series::new(Mark::Markers, SOLID, []);
        for (&j, y) in variables.iter().zip((0..).map(f64::from)) {
            let ends =
                if intervals.is_some() { interval(j, a) } else { Some((0.0, loadings[(j, a)])) };
            series.extend(
                ends.map(|(from, to)| Series::new(Mark::Line, SOLID, [(from, y), (to, y)])),
            );
            markers.points.push((loadings[(j, a)], y));
        }
        series.extend([zero_line(Mark::Vertical), markers]);
        let name_axis =
            Axis::categorical("", variables.iter().map(|&j| shortened(&names[j])).collect());
        Panel::new(component_name(a), loading_axis.clone(), name_axis, series)
    };
    let curve_plot = |a: usize| {
        let variables = (0..d).step_by(d.div_ceil(MAX_POINTS));
        let points = variables.clone().map(|j| (j as f64 + 1.0, loadings[(j, a)]));
        let band =
            variables.filter_map(|j| interval(j, a).map(|(low, high)| (j as f64 + 1.0, low, high)));
        let series = vec![
            zero_line(Mark::Horizontal),
            Series::new(Mark::Line, SOLID, points).with_band(band),
        ];
        Panel::new(component_name(a), Axis::linear("variable"), loading_axis.clone(), series)
    };
    let panel = |a: usize| {
        if d <= MAX_NAMED_VARIABLES || shows_only_largest { dot_plot(a) } else { curve_plot(a) }
    };
    Figure::new("Loadings", (0..k.min(MAX_COMPONENTS)).map(panel).collect())
        .note_if(
            shows_only_largest,
            format!("Each panel shows the {LARGEST_LOADINGS} strongest of {d} variables."),
        )
        .note_if(intervals.is_some(), intervals.as_ref().map_or("", |intervals| intervals.note))
        .note_limit(MAX_COMPONENTS, k, "components")
}

/// Returns whether the loadings of adjacent variables have an autocorrelation below 0.5, that is, a
/// von Neumann ratio above 1.
fn are_neighbours_unrelated(loadings: MatRef<'_, f64>) -> bool {
    let d = loadings.nrows();
    let squared_differences =
        (loadings.subrows(1, d - 1) - loadings.subrows(0, d - 1)).squared_norm_l2();
    let squared_deviations =
        |column: ColRef<'_, f64>| column.squared_norm_l2() - column.sum().powi(2) / d as f64;
    squared_differences > loadings.col_iter().map(squared_deviations).sum()
}

/// Plots each column of `scores`, an estimated independent source, against the row number. A long
/// series is reduced to the extremes of each block of rows, so that no spike is lost.
fn sources_figure(scores: MatRef<'_, f64>) -> Figure {
    let (n, k) = scores.shape();
    let shown = k.min(MAX_SOURCES);
    let block = n.div_ceil(MAX_POINTS / 2);
    let panel = |a: usize| {
        let by_score = |i: &usize, j: &usize| scores[(*i, a)].total_cmp(&scores[(*j, a)]);
        let mut extremes = Vec::new();
        for start in (0..n).step_by(block) {
            let rows = (start..n.min(start + block)).filter(|&i| !scores[(i, a)].is_nan());
            if let (Some(lowest), Some(highest)) =
                (rows.clone().min_by(by_score), rows.max_by(by_score))
            {
                extremes.extend([lowest.min(highest), lowest.max(highest)]);
            }
        }
        extremes.dedup();
        let trace = Series::new(
            Mark::Trace,
            SOLID,
            extremes.into_iter().map(|i| (i as f64 + 1.0, scores[(i, a)])),
        );
        let x = Axis::linear(if a + 1 == shown { "row" } else { "" });
        Panel::new("", x, Axis::linear(&component_name(a)), vec![trace])
    };
    Figure { is_stacked: true, ..Figure::new("Sources", (0..shown).map(panel).collect()) }
        .note_limit(MAX_SOURCES, k, "components")
}
