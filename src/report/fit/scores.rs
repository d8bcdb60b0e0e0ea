//! Plots the scores of a fit, coloured by group: in pairs, as a histogram, and in a biplot with the loadings.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::significant;

use crate::figure::{
    Annotation, Axis, COLOURS, Figure, GREY, Mark, Panel, Point, SOLID, Series, min_max,
};
use crate::pipeline::Colouring;
use crate::text::shortened;

pub(super) const MAX_COMPONENTS: usize = 12;
pub(super) const MAX_POINTS: usize = 3000;

/// The scores of more rows than this are drawn as small dots.
const MAX_MARKERS: usize = 100;

/// A histogram of n scores has about 2 ∛n bins, by the Rice rule, and at most this many.
const MAX_BINS: usize = 60;

/// A biplot of more rows than this could not be read.
const MAX_BIPLOT_ROWS: usize = 500;

/// A biplot draws at most this many variables.
const MAX_BIPLOT_VARIABLES: usize = 40;

/// A biplot names its rows if there are at most this many.
const MAX_NAMED_ROWS: usize = 50;

/// The axes of a biplot reach this many times as far as its points, which leaves room for their names.
const BIPLOT_REACH: f64 = 1.15;

/// The black style, for the variables of a biplot.
const BLACK: usize = 4;

/// Names component `a`, as c1 for the first.
pub(super) fn component_name(a: usize) -> String {
    format!("c{}", a + 1)
}

/// The groups that the rows are coloured by. Rows without a group form a last one, which has no label.
#[derive(Clone, Copy)]
struct Groups<'a>(Option<&'a Colouring>);

impl<'a> Groups<'a> {
    fn levels(self) -> &'a [String] {
        self.0.map_or(&[], |colouring| &colouring.levels)
    }

    /// The group of row `i`.
    fn of_row(self, i: usize) -> usize {
        self.0.and_then(|colouring| colouring.codes[i]).unwrap_or(self.levels().len())
    }

    fn style(self, group: usize) -> usize {
        if self.0.is_some() { group } else { SOLID }
    }

    /// A series for each group, without points.
    fn series(self, mark: Mark) -> Vec<Series> {
        let labels = self.levels().iter().map(|level| shortened(level)).chain([String::new()]);
        let series = |(group, label)| Series::new(mark, self.style(group), []).with_label(label);
        labels.enumerate().map(series).collect()
    }

    /// A series for each group, with the `point` of each of its `rows`.
    fn scatter(
        self,
        rows: impl ExactSizeIterator<Item = usize>,
        point: impl Fn(usize) -> Point,
    ) -> Vec<Series> {
        let mut series =
            self.series(if rows.len() > MAX_MARKERS { Mark::Dots } else { Mark::Markers });
        for i in rows {
            series[self.of_row(i)].points.push(point(i));
        }
        series
    }

    /// Adds the notes that explain the colours.
    fn explain(self, figure: Figure) -> Figure {
        let Some(colouring) = self.0 else { return figure };
        figure.note(format!("The colours show {}.", colouring.name)).note_if(
            colouring.levels.len() > COLOURS.len(),
            format!("The colours repeat after {}.", COLOURS.len()),
        )
    }
}

/// Plots the scores of successive pairs of components, or the histogram of a single one.
pub(super) fn figure(scores: MatRef<'_, f64>, colouring: Option<&Colouring>) -> Figure {
    let (n, k) = scores.shape();
    let groups = Groups(colouring);
    if k == 1 {
        return groups.explain(Figure::new("Scores", vec![histogram(scores, groups)]));
    }
    let stride = n.div_ceil(MAX_POINTS);
    let panel = |a: usize| {
        let series =
            groups.scatter((0..n).step_by(stride), |i| (scores[(i, a - 1)], scores[(i, a)]));
        Panel::new(
            "",
            Axis::linear(&component_name(a - 1)),
            Axis::linear(&component_name(a)),
            series,
        )
    };
    let mut panels: Vec<Panel> = (1..k.min(MAX_COMPONENTS)).step_by(2).map(panel).collect();
    if k % 2 == 1 && k < MAX_COMPONENTS {
        // The last component has no partner, so it is plotted against the one before it.
        panels.push(panel(k - 1));
    }
    groups.explain(Figure::new("Scores", panels)).note_thinning(stride)
}

/// Plots a histogram of the first column of `scores` for each group, on common bins.
fn histogram(scores: MatRef<'_, f64>, groups: Groups<'_>) -> Panel {
    let scored =
        || scores.col(0).iter().copied().enumerate().filter(|(_, score)| score.is_finite());
    let (mut low, mut high) = min_max(scored().map(|(_, score)| score));
    if low == high {
        let half_width = if low == 0.0 { 0.5 } else { low.abs() / 2.0 };
        low -= half_width;
        high += half_width;
    }
    let bins = ((2.0 * (scored().count() as f64).cbrt()).ceil() as usize).clamp(1, MAX_BINS);
    let width = (high - low) / bins as f64;
    let mut series = groups.series(Mark::Area);
    let mut counts = vec![vec![0.0; bins]; series.len()];
    for (i, score) in scored() {
        counts[groups.of_row(i)][(((score - low) / width) as usize).min(bins - 1)] += 1.0;
    }
    for (series, counts) in series.iter_mut().zip(&counts) {
        if counts.iter().any(|&count| count > 0.0) {
            let tops = counts.iter().enumerate().flat_map(|(bin, &count)| {
                [bin, bin + 1].map(|edge| (low + width * edge as f64, count))
            });
            series.points = [(low, 0.0)].into_iter().chain(tops).chain([(high, 0.0)]).collect();
        }
    }
    let tallest = counts.iter().flatten().copied().fold(1.0, f64::max);
    let y = Axis::integers("rows", 0).overridden(None, Some((0.0, 1.05 * tallest)), None);
    Panel::new("", Axis::linear(&component_name(0)), y, series)
}

/// Plots the first two components of a small table: a point for each row, which `row_name` names,
/// and a line to the loadings of each of the `variables`. Of many variables, it draws those with
/// the longest lines. Returns `None` for a table of many rows.
///
/// Both axes have one scale, so that angles are true, and the loadings are scaled to reach as far as
/// the scores do.
pub(super) fn biplot(
    scores: MatRef<'_, f64>,
    loadings: MatRef<'_, f64>,
    variables: &[String],
    row_name: impl Fn(usize) -> String,
    colouring: Option<&Colouring>,
) -> Option<Figure> {
    let (n, k) = scores.shape();
    let d = loadings.nrows();
    if k < 2 || loadings.ncols() < 2 || n > MAX_BIPLOT_ROWS {
        return None;
    }
    let largest = |matrix: MatRef<'_, f64>| {
        min_max((0..2).flat_map(|a| matrix.col(a).iter().map(|value| value.abs()))).1
    };
    let reach = largest(scores);
    let factor = Some(reach / largest(loadings)).filter(|factor| factor.is_normal())?;
    let row_point = |i: usize| (scores[(i, 0)], scores[(i, 1)]);
    let tip = |j: usize| (factor * loadings[(j, 0)], factor * loadings[(j, 1)]);

    let length = |j: usize| loadings[(j, 0)].hypot(loadings[(j, 1)]);
    let mut drawn: Vec<usize> = (0..d).collect();
    drawn.sort_by(|&a, &b| length(b).total_cmp(&length(a)));
    drawn.truncate(MAX_BIPLOT_VARIABLES);
    drawn.sort_unstable();

    let groups = Groups(colouring);
    let mut series = Vec::from(
        [Mark::Horizontal, Mark::Vertical].map(|mark| Series::new(mark, GREY, [(0.0, 0.0)])),
    );
    series.extend(groups.scatter(0..n, row_point));
    let lines = drawn.iter().flat_map(|&j| [(0.0, 0.0), tip(j)]);
    series.push(Series::new(Mark::Segments, BLACK, lines));
    let variable =
        |j: usize| Annotation { text: shortened(&variables[j]), point: tip(j), style: BLACK };
    let row = |i: usize| Annotation {
        text: shortened(&row_name(i)),
        point: row_point(i),
        style: groups.style(groups.of_row(i)),
    };
    let named_rows = (0..n).filter(|_| n <= MAX_NAMED_ROWS);
    let annotations = drawn.iter().copied().map(variable).chain(named_rows.map(row)).collect();

    let limits = Some((-BIPLOT_REACH * reach, BIPLOT_REACH * reach));
    let [x, y] = [0, 1].map(|a| Axis::linear(&component_name(a)).overridden(None, limits, None));
    let panel = Panel { annotations, ..Panel::new("", x, y, series) };
    let mut note = format!(
        "Points are the rows' scores, and lines are {} times the variables' loadings.",
        significant(factor, 3)
    );
    if drawn.len() < d {
        note += &format!(" Only the {} longest of the {d} lines are drawn.", drawn.len());
    }
    Some(
        groups
            .explain(Figure { aspect: Some(1.0), ..Figure::new("Biplot", vec![panel]) }.note(note)),
    )
}
